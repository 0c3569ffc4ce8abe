"""Reads stored findings in order, leaving the sorting and filtering to the database."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from fiftyone.core.collections import SampleCollection
from pymongo.collection import Collection
from pymongo.errors import CursorNotFound

from ..scene import Finding
from .names import RunFields
from .reading import Layout, Plan, ScenePlan
from .reading.plan import Pipeline
from .reading.views import as_shown, samples_in_view
from .records import from_record
from .runs import list_runs, serialize_stages

BATCH = 200
MAX_SELECTED = 400_000  # ids in a view: a query holds 16 MB
WIDENED = "The view holds only key frames, so their scenes were scored again, to keep each finding whole."


@dataclass(frozen=True)
class FindingQuery:
    """A run's findings in a dataset or view, with conditions on their records."""

    collection: Collection
    key: str
    shown: Pipeline | None = None  # gives the key frames that a view shows; None for all
    conditions: Pipeline = field(default_factory=list)
    order: str = "priority"  # or "score"

    @classmethod
    def of(cls, samples: SampleCollection, key: str, layout: Layout) -> "FindingQuery":
        return cls(samples._root_dataset._sample_collection, key, _shown(samples, key, layout))

    def read(self, skip: int = 0, limit: int | None = None) -> Iterator[Finding]:
        """Highest first. The server drops a cursor that idles, so reading then starts again."""
        records = self._records(self._floor(skip, limit))
        rest: Pipeline = [{"$skip": skip}]
        while limit != 0:
            cut = [] if limit is None else [{"$limit": limit}]
            with suppress(CursorNotFound):
                for finding in map(from_record, self._run([*records, {"$sort": self._sort}, *rest, *cut])):
                    yield finding
                    limit = limit and limit - 1
                    last = getattr(finding, self.order)
                    tied = {self.order: last, "id": {"$gt": finding.id}}
                    rest = [{"$match": {"$or": [{self.order: {"$lt": last}}, tied]}}]
                return

    def top(self, n: int, per: str) -> Iterator[Finding]:
        """The first n for each value of a record's attribute."""
        first = {"$topN": {"n": n, "sortBy": self._sort, "output": "$$ROOT"}}
        best = {"$group": {"_id": f"${per}", "best": first}}
        unpack: Pipeline = [{"$unwind": "$best"}, {"$replaceWith": "$best"}, {"$sort": self._sort}]
        return map(from_record, self._run([*self._records(), best, *unpack]))

    def count_kinds(self) -> dict[str, int]:
        rows = self._run([*self._records(), {"$group": {"_id": "$kind", "n": {"$sum": 1}}}])
        return {row["_id"]: row["n"] for row in sorted(rows, key=lambda row: (-row["n"], row["_id"]))}

    @property
    def _sort(self) -> dict[str, int]:
        return {self.order: -1, "id": 1}

    def _records(self, floor: float = 0) -> Pipeline:
        names = RunFields(self.key)
        key_frames = [
            {"$match": {names.queue_score: {"$gte": floor}}},
            {"$project": {"found": f"${names.findings}"}},
        ]
        conditions = [{"$match": condition} for condition in self.conditions]
        return [*(self.shown or key_frames), {"$unwind": "$found"}, {"$replaceWith": "$found"}, *conditions]

    def _floor(self, skip: int, limit: int | None) -> float:
        """The first n findings lie on the first n key frames, which the index gives at once."""
        if limit is None or self.shown or self.conditions or self.order != "priority":
            return 0
        names = RunFields(self.key)
        score = names.queue_score
        key_frames = {score: {"$gte": 0}, names.findings: {"$exists": True}}  # cameras have the score too
        nth = skip + limit - 1
        last = self.collection.find_one(key_frames, {score: 1, "_id": 0}, sort=[(score, -1)], skip=nth)
        return last[score] if last else 0

    def _run(self, pipeline: Pipeline) -> Iterator[dict[str, Any]]:
        with self.collection.aggregate(pipeline, allowDiskUse=True, batchSize=BATCH) as cursor:
            yield from cursor


def widen_key_frames(samples: SampleCollection, plan: Plan, key: str) -> Plan | None:
    """A view of nothing but key frames, such as a queue, stands for their scenes. None for any other view.

    A scene comes as far as it was scored under this key before, or whole if it never was.
    """
    collection, stages = samples._root_dataset._sample_collection, "".join(serialize_stages(samples))
    if all(piece.in_view.all() or piece.video for piece in plan.scenes):
        return None

    def only_key_frames(names: RunFields) -> bool:
        shown = (piece.take(piece.in_view).sample_ids for piece in plan.scenes)
        return not any(
            collection.find_one({"_id": {"$in": ids}, names.findings: None}, ["_id"]) for ids in shown
        )

    def widened(piece: ScenePlan) -> ScenePlan:
        query = {"_id": {"$in": piece.sample_ids}, RunFields(key).score: {"$ne": None}}
        scored = {sample["_id"] for sample in collection.find(query, ["_id"], hint="_id_")}
        before = np.array([not scored or sample_id in scored for sample_id in piece.sample_ids])
        return replace(piece, in_view=piece.in_view | before)

    if not any(only_key_frames(RunFields(k)) for k in list_runs(samples) if k == key or f"{k}_" in stages):
        return None
    return replace(plan, scenes=list(map(widened, plan.scenes)), notes=[*plan.notes, WIDENED])


def pin_view(samples: SampleCollection, plan: Plan, key: str) -> SampleCollection:
    """The samples that a run scored. A view such as "not scored yet" no longer holds them once it ends."""
    if not any(f"{key}_" in stage for stage in serialize_stages(samples)):
        return samples
    dataset, group_slice = samples._root_dataset, plan.layout.group_slice
    shown = ([p.video.sample_id] if p.video else p.take(p.in_view).sample_ids for p in plan.scenes)
    scored = {sample_id for ids in shown for sample_id in ids}
    if samples_in_view(samples.view(), group_slice) in (scored, None):
        return samples  # with its label filters, which a list of samples would lose
    flat = dataset.select_group_slices(group_slice) if dataset.group_field else dataset
    return flat.select(sorted(map(str, scored))) if len(scored) <= MAX_SELECTED else flat


def _shown(samples: SampleCollection, key: str, layout: Layout) -> Pipeline | None:
    """The records of a view's samples, but for those whose key box it hides."""
    if not samples.view()._stages:
        return None
    view, names = samples.view(), RunFields(key)
    filtered = {path.removesuffix(".detections") for path in view._get_filtered_fields() or ()}
    lists = [f"${source.field}.detections._id" for source in layout.sources if source.field in filtered]
    label_ids = {"$concatArrays": [{"$ifNull": [ids, []]} for ids in lists]}

    # The view may leave out the run's fields, so the records come from the dataset.
    stored = [
        {"$match": {names.queue_score: {"$gte": 0}}},
        {"$project": {"found": f"${names.findings}", "labels": label_ids}},
    ]
    lookup = {"from": view._root_dataset._sample_collection_name, "localField": "_id", "foreignField": "_id"}
    key_box = {
        "$convert": {"input": {"$last": {"$first": "$$this.boxes"}}, "to": "objectId", "onError": None}
    }
    hidden = {"$in": [key_box, {"$setDifference": ["$stored.labels", "$labels"]}]}
    return [
        *as_shown(view, layout),
        {"$group": {"_id": "$_id", "labels": {"$first": label_ids}}},  # a view may hold a sample twice
        {"$lookup": lookup | {"pipeline": stored, "as": "stored"}},
        {"$unwind": "$stored"},
        {"$project": {"found": {"$filter": {"input": "$stored.found", "cond": {"$not": hidden}}}}},
    ]
