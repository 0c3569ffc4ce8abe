"""The boxes of a finding's picture: which are the object's own, what they are called, and where to look."""

from itertools import pairwise
from typing import Any

import numpy as np

from ..dataset.reading import StoredScene
from ..dataset.review.surroundings import NearbyFrames
from ..geometry import SE3, YAW, box_offset_m, footprint_iou, ground_position, wrap_angle
from ..geometry.arrays import NDArrayBool, NDArrayFloat, NDArrayInt
from ..scene import NO_IDENTITY, Finding, Proposal

NEIGHBOURS_M = 22.0
TWIN_IOU = 0.3  # two objects never overlap this much, so such a box is a second one on the suspect's
SAME_OBJECT_M = 2.0  # from the focus, for an added box among many
UNMOVED_M = 0.01

Plain = dict[str, Any]


def add_outlines(
    frames: list[Plain], finding: Finding, window: NearbyFrames, key_from_frame: SE3, mended: bool
) -> None:
    """Gives each frame its "boxes", "proposals", "focus", "ego" and "seen"."""
    assert window.stored is not None
    stored, key_frame = window.stored, window.sample_ids.index(finding.sample_id)
    scene, boxes = stored.scene, stored.scene.boxes
    shapes = key_from_frame[boxes.frame].transform_boxes(boxes.shape)
    refs = list(map(scene.box_ref, range(len(boxes))))
    own_refs, suspect_refs = {label.box for label in window.own}, set(finding.boxes)
    own, suspect = (np.array([ref in chosen for ref in refs], bool) for chosen in (own_refs, suspect_refs))
    twin = _twins(shapes, boxes.frame * len(scene.sources) + boxes.source, own & suspect) & ~suspect
    own |= twin
    ids = [_track_id(stored, row, window.original_ids.get(ref)) for row, ref in enumerate(refs)]

    def place(box: Finding | Proposal) -> NDArrayFloat:
        shape = stored.to_sensor(box.sample_id, np.array([box.shape]))
        return key_from_frame[window.sample_ids.index(box.sample_id)].transform_boxes(shape)[0]

    frame_of, row_of = dict(zip(window.sample_ids, frames, strict=True)), {r: n for n, r in enumerate(refs)}
    for proposal in (proposal for proposal in finding.proposals if proposal.sample_id in frame_of):
        shape, target = place(proposal), row_of.get(proposal.target) if proposal.target else None
        if mended:
            if proposal.action == "add":
                here = boxes.frame == window.sample_ids.index(proposal.sample_id)
                rows = np.flatnonzero(here & scene.human)
                own[rows] |= footprint_iou(shapes[rows], np.tile(shape, (len(rows), 1))) > TWIN_IOU
            continue
        donor = row_of.get(proposal.identity_from) if proposal.identity_from else None
        before = (
            None if target is None else (scene.classes[boxes.class_code[target]], ids[target], shapes[target])
        )
        name = _fix_words(proposal, shape, "" if donor is None else ids[donor], before)
        mine = not window.is_wide or (target is not None and bool(own[target]))
        entry = {"name": f"fix: {name}", "action": proposal.action, "shape": rounded(shape), "own": mine}
        frame_of[proposal.sample_id]["proposals"].append(entry)

    focus = _follow(frames, key_frame, place(finding), shapes[own], boxes.frame[own])
    near = np.abs(ground_position(shapes) - ground_position(focus)[boxes.frame]) < NEIGHBOURS_M
    for row in np.flatnonzero(near | own).tolist():
        human, confidence = scene.sources[boxes.source[row]].human, boxes.confidence[row]
        name = scene.classes[boxes.class_code[row]] + ids[row]
        frames[boxes.frame[row]]["boxes"].append(
            {
                "source": int(boxes.source[row]),
                "name": f"{name} (ignored)" if boxes.ignored[row] else name,
                "confidence": None if human or np.isnan(confidence) else round(float(confidence), 2),
                "shape": rounded(shapes[row]),
                "ignored": bool(boxes.ignored[row]),
                "own": bool(own[row]),
                "suspect": bool(suspect[row]),
                "twin": bool(twin[row]),
            }
        )
    for frame, shape, move in zip(frames, focus, key_from_frame.matrix, strict=True):
        frame["focus"] = rounded(shape)
        frame["ego"] = (
            None if scene.in_world else rounded(np.r_[move[:2, 3], np.arctan2(move[1, 0], move[0, 0])])
        )
        _keep_near(frame, shape)
        frame["seen"] = any(box["own"] for box in frame["boxes"] + frame["proposals"])
    if not (key := frames[key_frame])["seen"]:  # a gap, such as a flicker's
        key["proposals"].append({"name": f"no {finding.label} here", "shape": key["focus"], "own": True})
        key["seen"] = True


def rounded(values: NDArrayFloat) -> list[float]:
    return values.round(3).tolist()


def _twins(shapes: NDArrayFloat, lists: NDArrayInt, suspect: NDArrayBool) -> NDArrayBool:
    """(n,) which boxes lie on a suspect of their own frame and source."""
    rows = np.flatnonzero(suspect)
    which, beside = np.nonzero(lists[rows, None] == lists)
    overlapping = footprint_iou(shapes[rows[which]], shapes[beside]) > TWIN_IOU
    return np.isin(np.arange(len(shapes)), beside[overlapping])


def _follow(
    frames: list[Plain], key_frame: int, key_shape: NDArrayFloat, shapes: NDArrayFloat, frame_of: NDArrayInt
) -> NDArrayFloat:
    """(f, 7): where to look in each frame. Outwards from the key frame, the nearest own box."""
    focus = np.tile(key_shape, (len(frames), 1))
    for outwards in (range(key_frame, len(frames)), range(key_frame, -1, -1)):
        for before, frame in pairwise([key_frame, *outwards]):
            last = focus[frame] = focus[before]
            proposed = [proposal["shape"] for proposal in frames[frame]["proposals"] if proposal["own"]]
            if len(choices := np.array([*shapes[frame_of == frame], *proposed])):
                nearest = choices[np.abs(ground_position(choices) - ground_position(last)).argmin()]
                focus[frame, :3] = nearest[:3]
                focus[frame, YAW] += wrap_angle(nearest[YAW] - last[YAW], np.pi)
    return focus


def _keep_near(frame: Plain, focus: NDArrayFloat) -> None:
    """Of a fix for a whole frame or drive, only the part round the focus is drawn."""
    kept = []
    for proposal in frame["proposals"]:
        distance_m = np.hypot(*(focus - proposal["shape"])[:2])
        proposal["own"] |= bool(proposal["action"] == "add" and distance_m < SAME_OBJECT_M)
        if proposal["own"] or distance_m < NEIGHBOURS_M:
            kept.append(proposal)
    frame["proposals"] = kept


def _fix_words(
    proposal: Proposal, shape: NDArrayFloat, track: str, before: tuple[str, str, NDArrayFloat] | None
) -> str:
    """From what it changes, whatever the kind. `before` is its target's class, id and shape."""
    if proposal.action == "add":
        return f"add {proposal.label}{track}"
    if before is None:
        return proposal.action
    old_class, old_track, old_shape = before
    if proposal.action == "delete":
        return f"delete {old_class}{old_track}"
    changes = ["redraw"] if box_offset_m(shape[None], old_shape[None])[0] > UNMOVED_M else []
    if proposal.label != old_class or track not in ("", old_track):
        changes.append(f"make it {proposal.label}{track}")
    return ", ".join(changes) or ("as it is" if track else "new id")


def _track_id(stored: StoredScene, row: int, text: str | None) -> str:
    """The end of a box's name. `text` is the source's own id, if it has one."""
    if text is None:
        if stored.id_attr is None or (code := stored.ids[stored.id_attr][0][row]) == NO_IDENTITY:
            return ""
        value = stored.ids[stored.id_attr][1][code]
        text = str(value["_id"] if isinstance(value, dict) else value)
    return f" #{text}" if len(text) <= 8 else f" #…{text[-4:]}"
