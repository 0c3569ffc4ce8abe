"""Queries on a run's stored findings, each of which reads little more than it returns."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import fiftyone as fo
from bson import ObjectId

from ...scene import Finding
from ..names import RunFields
from ..records import LIGHT_FIELDS, from_record
from .fields import ensure_indexes

FIRST_BATCH = 200


@dataclass(frozen=True)
class Selection:
    """Which findings to take. None takes all."""

    kind: Collection[str] | None = None
    label: Collection[str] | None = None
    scene: Collection[str] | None = None
    min_score: float = 0.0

    @property
    def choices(self) -> dict[str, list[str]]:
        given = {"kind": self.kind, "label": self.label, "scene": self.scene}
        return {name: list(values) for name, values in given.items() if values is not None}

    def holds(self, finding: Finding) -> bool:
        chosen = all(getattr(finding, name) in values for name, values in self.choices.items())
        return chosen and finding.score >= self.min_score


def stream_findings(
    dataset: fo.Dataset, key: str, selection: Selection, order: str
) -> Iterator[tuple[float, list[Finding]]]:
    """Each key frame's selected findings, without boxes and proposals, by falling "priority" or "score".

    They come with a value that none of them exceeds.
    """
    names = RunFields(key)
    ceiling = names.score if order == "score" else names.queue_score
    ensure_indexes(dataset, [f"{names.findings}.{name}" for name in selection.choices])
    query: dict[str, Any] = {names.queue_score: {"$gte": 0}, names.findings: {"$exists": True}}
    conditions: dict[str, Any] = {name: {"$in": values} for name, values in selection.choices.items()}
    if selection.min_score:
        conditions["score"] = {"$gte": selection.min_score}
    if conditions:
        query[names.findings] = {"$elemMatch": conditions}
    light = [f"{names.findings}.{name}" for name in LIGHT_FIELDS]
    cursor = dataset._sample_collection.find(query, [ceiling, *light], allow_disk_use=True)
    with cursor.sort(ceiling, -1).batch_size(FIRST_BATCH):
        for sample in cursor:
            yield sample.get(ceiling) or 0.0, list(filter(selection.holds, _findings_of(sample, names)))


def findings_keyed_in(dataset: fo.Dataset, key: str, sample_ids: Iterable[str]) -> list[Finding]:
    ids = [ObjectId(sample_id) for sample_id in set(sample_ids) if ObjectId.is_valid(sample_id)]
    return _find(dataset, key, {"_id": {"$in": ids}})


def findings_during(
    dataset: fo.Dataset, key: str, scene: str, kinds: Collection[str], span_s: tuple[float, float]
) -> list[Finding]:
    """The findings of the key frames that hold one of this scene, these kinds and this time."""
    field = RunFields(key).findings
    ensure_indexes(dataset, [f"{field}.scene"])
    during = {"span_s.0": {"$lte": span_s[1]}, "span_s.1": {"$gte": span_s[0]}}
    wanted = {"scene": scene, "kind": {"$in": list(kinds)}, **during}
    return _find(dataset, key, {field: {"$elemMatch": wanted}})


def findings_showing_in(
    dataset: fo.Dataset, key: str, sample_id: str, group_slice: str | None
) -> list[Finding]:
    """The findings keyed in a sample, or in its group's audited slice, and then those with a box there."""
    names, collection = RunFields(key), dataset._sample_collection
    sample = collection.find_one({"_id": ObjectId(sample_id)}, [names.tracks, dataset.group_field or "_id"])
    if sample is not None and group_slice is not None:
        group = dataset.group_field
        sibling = {f"{group}._id": sample[group]["_id"], f"{group}.name": group_slice}
        sample = collection.find_one(sibling, [names.tracks])
    if sample is None:
        return []
    here = str(sample["_id"])
    ensure_indexes(dataset, [f"{names.findings}.track"])
    on_its_tracks = {f"{names.findings}.track": {"$in": sample.get(names.tracks) or []}}
    found = _find(dataset, key, {"$or": [{"_id": sample["_id"]}, on_its_tracks]})
    showing = [f for f in found if f.sample_id == here or any(box.sample_id == here for box in f.boxes)]
    return sorted(showing, key=lambda finding: (finding.sample_id != here, -finding.priority))


def _find(dataset: fo.Dataset, key: str, query: dict[str, Any]) -> list[Finding]:
    names = RunFields(key)
    samples = dataset._sample_collection.find(query, [names.findings])
    return [finding for sample in samples for finding in _findings_of(sample, names)]


def _findings_of(sample: dict[str, Any], names: RunFields) -> list[Finding]:
    return [
        from_record(record | {"sample_id": str(sample["_id"])}) for record in sample.get(names.findings) or ()
    ]
