"""Edits to one raw list of boxes, and their undoing. An edit writes only what it means to change."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from bson import ObjectId
from scipy.spatial.transform import Rotation

from ..names import RunFields
from ..reading.values import Document, new_detection

MACHINE_MARK = {"drawn_by": "fixy"}
UNCHANGED = 1e-6  # metres or radians

_IDS_AND_TAGS = {"_id", "_cls", "tags"}


class BoxEdit(NamedTuple):
    """A proposal, resolved against the labels as they are."""

    action: str
    label_id: str | None
    names: Document  # the class and track ids, where the box is to have others
    was: Document  # its upright shape before and after, in the field's own axes
    wanted: Document


def apply_edit(boxes: list[Document], edit: BoxEdit) -> Document:
    """Edits the list, and returns what undoing that needs. Raises LookupError if the target is gone."""
    if edit.label_id is None:
        after = edit.names | edit.wanted | MACHINE_MARK
        boxes.append(new_detection(ObjectId()) | after)
        return {"action": "add", "id": boxes[-1]["_id"], "after": after}
    if (position := _position(boxes, edit.label_id)) is None:
        raise LookupError(edit.label_id)
    box = boxes[position]
    if edit.action == "delete":
        return {"action": "delete", "id": box["_id"], "before": boxes.pop(position), "position": position}
    wanted = edit.names | _reshaped(box, edit)
    after = {name: value for name, value in wanted.items() if box.get(name) != value}
    before = {name: box[name] for name in after if name in box}
    box.update(after)
    return {"action": "change", "id": box["_id"], "before": before, "after": after}


def is_undone(boxes: list[Document], undo: Document) -> bool:
    """Whether the list is as if the edit had not been made."""
    position = _position(boxes, undo["id"])
    if undo["action"] != "change":
        return (position is None) == (undo["action"] == "add")
    return position is not None and all(
        boxes[position].get(n) == undo["before"].get(n) for n in undo["after"]
    )


def undo_edit(boxes: list[Document], undo: Document, computed: set[str], own_tags: Collection[str]) -> bool:
    """Says whether it is undone now. A box that somebody has since worked on is left as it is.

    Neither the dataset's `computed` attributes nor `own_tags` are work.
    """
    if is_undone(boxes, undo):
        return True
    if undo["action"] == "delete":
        # The values of a run that has been deleted would look like the user's, and block its key.
        stale = {name for key in undo["runs"] for name in RunFields(key).on_boxes} - computed
        boxes.insert(undo["position"], {n: value for n, value in undo["before"].items() if n not in stale})
        return True
    position = _position(boxes, undo["id"])
    if position is None or any(boxes[position].get(name) != value for name, value in undo["after"].items()):
        return False
    box = boxes[position]
    if undo["action"] == "change":
        for name in undo["after"].keys() - undo["before"].keys():
            del box[name]
        box.update(undo["before"])
        return True
    gained = box.keys() - undo["after"].keys() - _IDS_AND_TAGS - computed
    tagged = set(box.get("tags") or ()) - set(own_tags)
    if tagged or any(box[name] not in (None, [], {}) for name in gained):
        return False
    del boxes[position]
    return True


def _position(boxes: list[Document], label_id: Any) -> int | None:
    wanted = (str(label_id), ObjectId(label_id) if ObjectId.is_valid(label_id) else label_id)
    return next((place for place, box in enumerate(boxes) if box and box.get("_id") in wanted), None)


def _reshaped(box: Document, edit: BoxEdit) -> Document:
    """The parts of the shape that change. A tilted box turns about its own axis, and keeps its tilt."""
    old, new = edit.was, edit.wanted
    values = {
        name: new[name] for name in ("location", "dimensions") if math.dist(old[name], new[name]) > UNCHANGED
    }
    yaw, angles = new["rotation"][2], box.get("rotation") or [0.0, 0.0, 0.0]
    turned = abs(math.remainder(yaw - old["rotation"][2], math.tau)) > UNCHANGED
    if not (box.get("quaternion") or angles[0] or angles[1]):
        return values | ({"rotation": [*angles[:2], yaw]} if turned else {})

    rotation = (
        Rotation.from_quat(box["quaternion"]) if box.get("quaternion") else Rotation.from_euler("XYZ", angles)
    )
    axes = rotation.as_matrix().T
    upright = int(np.abs(axes[:, 2]).argmax())
    order = [axis for axis in range(3) if axis != upright] + [upright]  # of length, width and height
    if "dimensions" in values:
        values["dimensions"] = [new["dimensions"][order.index(axis)] for axis in range(3)]
    if turned:
        up, ahead, heading = axes[upright], axes[order[0]], np.array([math.cos(yaw), math.sin(yaw), 0.0])
        heading[2] = -(heading @ up) / up[2]  # into the plane that the box stands on
        angle = math.atan2(np.cross(ahead, heading) @ up, ahead @ heading)
        rotation = Rotation.from_rotvec(angle * up) * rotation
        if box.get("quaternion"):
            values["quaternion"] = rotation.as_quat().tolist()
        if upright == 2 and box.get("rotation"):
            values["rotation"] = [*angles[:2], math.remainder(angles[2] + angle, math.tau)]
        elif box.get("rotation"):
            values["rotation"] = rotation.as_euler("XYZ").tolist()
    return values
