"""The vendor's own boxes: a delivery's labels with every applied fix taken back, in memory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import fiftyone as fo
from bson import ObjectId, json_util

from ...scene import Finding
from ..names import RunFields
from ..reading import Layout, ScenePlan
from ..reading.documents import projection_of
from ..reading.plan import ViewStages
from ..reading.values import Document, dig
from ..review.counts import count_boxes
from ..review.edits import undo_edit
from ..review.fields import review_paths
from ..review.rewriting import labels_in, read_samples
from ..review.surroundings import Surroundings
from ..runs import find_run


def delivered_boxes(
    dataset: fo.Dataset, label_field: str, sample_ids: Iterable[str], earlier_field: str | None = None
) -> dict[str, list[Document]]:
    """By sample id. With `earlier_field`, those of that delivery in the samples where it was replaced."""
    wanted, boxes = set(sample_ids), {}
    ledgers = ledger_paths(dataset, label_field) if wanted else []
    if earlier_field:
        paths = [f"{earlier_field}.{part}" for part in ("_cls", "detections", "applied")]
        for sample_id, sample in read_samples(dataset, wanted, paths).items():
            if sample.get(earlier_field):
                boxes[sample_id] = _unfixed(sample, earlier_field, [f"{earlier_field}.applied"])
    for sample_id, sample in read_samples(dataset, wanted - boxes.keys(), [label_field, *ledgers]).items():
        boxes[sample_id] = _unfixed(sample, label_field, ledgers)
    return boxes


def count_delivered(
    dataset: fo.Dataset, key: str, label_field: str, paths: Mapping[str, str]
) -> dict[str, Counter[str]]:
    """For each of these named paths, `count_boxes` as if no fix had been applied."""
    counts = {name: Counter(count_boxes(dataset, key, label_field, path)) for name, path in paths.items()}
    on_boxes = f"{label_field}.detections."
    for sample, delivered in _fixed_samples(dataset, key, label_field, paths.values()):
        for name, path in paths.items():
            for sign, boxes in ((1, delivered), (-1, labels_in(sample, label_field))):
                for box in boxes:
                    value = dig(box if path.startswith(on_boxes) else sample, path.removeprefix(on_boxes))
                    counts[name]["" if value is None else str(value)] += sign
    return {name: +count for name, count in counts.items()}


class DeliveredSurroundings(Surroundings):
    """Shows a finding's frames with the vendor's boxes, whatever fixes have been applied there."""

    def __init__(self, dataset: fo.Dataset, key: str, layout: Layout, most_frames: int) -> None:
        """`most_frames` is that of the windows that will be asked for."""
        super().__init__(dataset, key, layout)
        self._field, self._frames = layout.sources[0].field, most_frames
        query = _with_fixes(ledger_paths(dataset, self._field))
        self._fixed = {str(sample["_id"]) for sample in dataset._sample_collection.find(query, ["_id"])}

    def scene_of(self, finding: Finding) -> ScenePlan:
        plan, boxes = super().scene_of(finding), f"{self._field}.detections"
        ids = list(map(str, plan.sample_ids)) if self._fixed else []
        key = ids.index(finding.sample_id) if finding.sample_id in ids else 0
        fixed = self._fixed.intersection(ids[max(key - self._frames, 0) : key + self._frames])
        branches = [
            {"case": {"$eq": ["$_id", ObjectId(sample_id)]}, "then": {"$literal": delivered}}
            for sample_id, delivered in delivered_boxes(self._dataset, self._field, fixed).items()
        ]
        edit = {"$set": {boxes: {"$switch": {"branches": branches, "default": f"${boxes}"}}}}
        return replace(plan, stages=ViewStages([edit])) if branches else plan


def added_ids(dataset: fo.Dataset, label_field: str, sample_ids: Iterable[str]) -> set[str]:
    """The boxes of these samples that fixes drew."""
    ledgers = ledger_paths(dataset, label_field)
    samples = read_samples(dataset, sample_ids if ledgers else (), ledgers).values()
    return {str(u["id"]) for sample in samples for u in _undos(sample, ledgers) if u["action"] == "add"}


def ledger_paths(dataset: fo.Dataset, label_field: str) -> list[str]:
    """The fields that record fixes to these labels."""
    return [
        path
        for key, path in review_paths(dataset, "applied").items()
        if (run := find_run(dataset, key)) is None or run.layout.get("label_field") == label_field
    ]


def _fixed_samples(
    dataset: fo.Dataset, key: str, label_field: str, paths: Iterable[str]
) -> Iterator[tuple[Document, list[Document]]]:
    """Audited samples that fixes have edited, each with its delivered boxes."""
    if ledgers := ledger_paths(dataset, label_field):
        query = {RunFields(key).score: {"$gte": 0}} | _with_fixes(ledgers)
        for sample in dataset._sample_collection.find(query, projection_of([label_field, *ledgers, *paths])):
            yield sample, _unfixed(sample, label_field, ledgers)


def _with_fixes(ledgers: list[str]) -> Document:
    return {"$or": [{f"{path}.verdict": {"$gt": ""}} for path in ledgers]} if ledgers else {"_id": None}


def _unfixed(sample: Document, field: str, ledgers: list[str]) -> list[Document]:
    boxes = [dict(box) for box in labels_in(sample, field)]
    for undo in _undos(sample, ledgers):
        if undo["action"] == "add":  # however much it has been worked on since
            boxes = [box for box in boxes if box["_id"] != ObjectId(undo["id"])]
        else:
            undo_edit(boxes, undo | {"runs": ()}, set(), ())
    return boxes


def _undos(sample: Document, ledgers: list[str]) -> Iterator[Document]:
    """The newest first."""
    records = [record for path in ledgers for record in dig(sample, path) or ()]
    for record in sorted(records, key=lambda record: record.get("fix", ""))[::-1]:
        undos = json_util.loads(record["undo"])
        yield from reversed(undos) if isinstance(undos, list) else [undos]
