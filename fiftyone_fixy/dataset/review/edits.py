"""Applies proposals to the labels. Each sample keeps what was replaced, written in the same update."""

from collections import Counter, defaultdict
from typing import Any

import fiftyone as fo
from bson import ObjectId, json_util

from ...scene import Finding, Proposal
from ..reading import ScenePlan, StoredScene, read_scene
from ..reading.shapes import SHAPE_ATTRIBUTES
from ..reading.values import Document, dig
from ..records import check_version
from ..runs import list_runs
from .fields import check_writable, review_fields, reviewed_keys
from .rewriting import rewrite_samples
from .verdicts import Verdict

EDIT_VERSION = 1


def applied_verdicts(dataset: fo.Dataset) -> set[str]:
    """The ids of the verdicts whose proposals are in the labels."""
    paths = [f"{review_fields(key).applied}.verdict" for key in reviewed_keys(dataset)]
    return {v for path in paths for v in dataset._sample_collection.distinct(path, {path: {"$gt": ""}})}


def _new_identity(stored: StoredScene) -> Document:
    """Ids for a new track, of the kinds that the labels use."""
    identity: Document = {}
    for name, (_, values) in stored.ids.items():
        if numbers := [value for value in values if isinstance(value, int | float)]:
            identity[name] = int(max(numbers)) + 1
        elif isinstance(values[0], dict):
            identity[name] = values[0] | {"_id": ObjectId()}
        else:
            identity[name] = ObjectId() if isinstance(values[0], ObjectId) else str(ObjectId())
    return identity


def apply_finding(dataset: fo.Dataset, verdict: Verdict, finding: Finding, scene: ScenePlan) -> None:
    stored = read_scene(dataset._sample_collection, scene)  # whole, so that a new track's id is unused
    field, ledger = stored.scene.sources[0].field, review_fields(verdict.key).applied
    identity = _new_identity(stored)
    _check_editable(dataset, field, ledger)
    proposals = defaultdict(list)
    for proposal in finding.proposals:
        proposals[proposal.sample_id].append(proposal)

    def change(sample: Document) -> None:
        edits = sample.get(ledger) or []
        if dig(sample, field) is None or any(
            edit["finding"] == finding.id and edit["verdict"] == verdict.id for edit in edits
        ):
            return
        boxes = _boxes(sample, field)
        for proposal in proposals[str(sample["_id"])]:
            attributes = stored.box_attributes(proposal)
            if proposal.action == "add" and proposal.identity_from is None:
                attributes |= identity
            elif proposal.action == "change":
                attributes = _mended_by(finding.kind, attributes)
            if undo := _apply(boxes, proposal, attributes):
                header = {"version": EDIT_VERSION, "verdict": verdict.id, "finding": finding.id}
                # As text, or FiftyOne would take the raw boxes for documents of its own.
                sample[ledger] = edits = [*edits, header | {"undo": json_util.dumps(undo)}]

    rewrite_samples(dataset, proposals, [field, ledger], change)


def revert(dataset: fo.Dataset, verdict: Verdict, field: str) -> int:
    """Takes back a verdict's edits. Returns how many boxes were left, having been edited since."""
    ledger = review_fields(verdict.key).applied
    _check_editable(dataset, field, ledger)
    left: Counter[ObjectId] = Counter()
    runs = [*list_runs(dataset), *dataset.list_evaluations()]

    def change(sample: Document) -> None:
        edits = sample.get(ledger) or []
        for edit in edits:
            check_version("applied fix", edit.get("version"), EDIT_VERSION)
        if undos := [
            json_util.loads(edit["undo"]) for edit in reversed(edits) if edit["verdict"] == verdict.id
        ]:
            left[sample["_id"]] = sum(not _revert(_boxes(sample, field), undo, runs) for undo in undos)
            sample[ledger] = [edit for edit in edits if edit["verdict"] != verdict.id] or None

    hosts = dataset._sample_collection.distinct("_id", {f"{ledger}.verdict": verdict.id})
    rewrite_samples(dataset, map(str, hosts), [field, ledger], change)
    return left.total()


def _check_editable(dataset: fo.Dataset, field: str, ledger: str) -> None:
    inside = [path for path in dataset.get_field_schema(flat=True) if path.startswith(f"{field}.")]
    check_writable(dataset, [field, *inside, ledger])


def _mended_by(kind: str, attributes: Document) -> Document:
    """The shape, or else the class and ids. The rest may have been edited since the run read it."""
    redraws = kind == "bad_box"
    return {name: value for name, value in attributes.items() if (name in SHAPE_ATTRIBUTES) == redraws}


def _boxes(sample: Document, field: str) -> list[Document]:
    container = dig(sample, field) or {}
    container["detections"] = container.get("detections") or []
    return container["detections"]


def _position(boxes: list[Document], label_id: Any) -> int | None:
    return next(
        (place for place, box in enumerate(boxes) if box and str(box.get("_id")) == str(label_id)), None
    )


def _apply(boxes: list[Document], proposal: Proposal, attributes: Document) -> Document | None:
    """Edits the list, and returns what undoing that needs."""
    if proposal.target is None:
        boxes.append({**fo.Detection().to_dict(), **attributes})
        return {"action": "add", "id": boxes[-1]["_id"], "after": attributes}
    if (position := _position(boxes, proposal.target.label_id)) is None:
        return None
    box = boxes[position]
    if proposal.action == "delete":
        return {"action": "delete", "id": box["_id"], "before": boxes.pop(position), "position": position}
    after = {name: value for name, value in attributes.items() if box.get(name) != value}
    before = {name: box[name] for name in after if name in box}
    box.update(after)
    return {"action": "change", "id": box["_id"], "before": before, "after": after}


def _revert(boxes: list[Document], undo: Document, runs: list[str]) -> bool:
    position = _position(boxes, undo["id"])
    if undo["action"] == "delete":
        if position is None:
            boxes.insert(undo["position"], undo["before"])
        return True
    if position is None:
        return bool(undo["action"] == "add")
    box = boxes[position]
    if any(box.get(name) != value for name, value in undo["after"].items()):
        return False
    if undo["action"] == "add":
        if _gained_attributes(box, undo["after"], runs):
            return False
        del boxes[position]
    else:
        for name in undo["after"].keys() - undo["before"].keys():
            del box[name]
        box.update(undo["before"])
    return True


def _gained_attributes(box: Document, written: Document, runs: list[str]) -> bool:
    """Tags do not count, nor does what the runs with these keys computed."""
    prefixes = tuple(f"{key}_" for key in runs)
    gained = box.keys() - written.keys() - {"_id", "_cls", "tags"}
    return any(box[name] not in (None, [], {}) and not f"{name}_".startswith(prefixes) for name in gained)
