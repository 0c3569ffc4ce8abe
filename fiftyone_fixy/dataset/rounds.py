"""Rounds of labeling. They are kept in two sample fields, so that they survive clones and exports."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import fiftyone as fo
import numpy as np
from bson import ObjectId
from fiftyone.core.collections import SampleCollection

from ..errors import FixyError
from ..geometry import NDArrayFloat
from .fields import declare
from .queue_view import slice_view
from .reading.boxes import confidences
from .reading.documents import labels_of
from .reading.schema import slice_query
from .reading.target import Target
from .reading.views import samples_in_view
from .records import check_version
from .runs import refresh
from .updates import Update, write_updates

VERSION = 1

_OURS = "fixy_rounds"


class Rounds:
    """Refuses, on being made, fields that it may not write."""

    def __init__(self, dataset: fo.Dataset, key: str) -> None:
        self._dataset = refresh(dataset)
        self.round_field, self.reason_field = f"{key}_round", f"{key}_chosen_by"
        self._marks = [self._mark(key, name) for name in (self.round_field, self.reason_field)]
        self.history: list[dict[str, Any]] = list(self._marks[0].get("rounds", ()))

    def _mark(self, key: str, name: str) -> dict[str, Any]:
        field = self._dataset.get_field(name)
        if field is None:
            return {"version": VERSION, "name": name}
        mark = (field.info or {}).get(_OURS)
        if not isinstance(mark, dict) or mark.get("name") != name:
            raise FixyError(f"The key {key!r} would overwrite your field {name!r}. Choose another key")
        check_version("round of labeling", mark.get("version"), VERSION)
        if field.read_only:
            raise FixyError(f"The field {name!r} is read-only, so no round can be added")
        return dict(mark)

    def pool(
        self, samples: SampleCollection, group_slice: str | None, fields: Sequence[str]
    ) -> tuple[list[ObjectId], NDArrayFloat]:
        """The samples in view that no round has chosen, and their values of these fields, or 0."""
        chosen = samples_in_view(samples.view(), group_slice)
        query = slice_query(self._dataset, group_slice) | {self.round_field: None}
        ids, values = [], []
        for sample in self._dataset._sample_collection.find(query, ["_id", *fields], sort=[("_id", 1)]):
            if chosen is None or sample["_id"] in chosen:
                ids.append(sample["_id"])
                values.append([sample.get(name) or 0.0 for name in fields])
        return ids, np.array(values, float).reshape(len(ids), len(fields))

    def add(self, reasons: Mapping[ObjectId, str], record: dict[str, Any]) -> int:
        """Stores a round and returns its number, from 1."""
        fields = {
            self.round_field: fo.IntField(description="The round of labeling that chose this sample"),
            self.reason_field: fo.StringField(description="The assertion or sampling that chose it"),
        }
        for (name, field), mark in zip(fields.items(), self._marks, strict=True):
            field.name, field.info = name, {_OURS: mark}
        declare(self._dataset, fields)
        # The record comes first, so that a round that is cut short never shares its number.
        self.history.append(record)
        declared = self._dataset.get_field(self.round_field)
        declared.info = declared.info | {_OURS: self._marks[0] | {"rounds": self.history}}
        declared.save()
        number = len(self.history)
        updates = [
            Update(sample_id, {self.round_field: number, self.reason_field: reason})
            for sample_id, reason in reasons.items()
        ]
        write_updates(self._dataset._sample_collection, updates)
        self._dataset._reload_docs(hard=True)
        return number

    def view(self, number: int, group_slice: str | None) -> fo.DatasetView:
        return slice_view(self._dataset, group_slice).match({self.round_field: number})


def firing_rates(target: Target, fields: Sequence[str]) -> list[float | None]:
    """For each severity field, the share of the dataset's checked frames on which it is above 0."""
    rates = []
    for name in fields:
        checked = target.collection.count_documents({name: {"$gte": 0}})
        rates.append(target.collection.count_documents({name: {"$gt": 0}}) / checked if checked else None)
    return rates


def confidences_by_sample(target: Target) -> dict[ObjectId, NDArrayFloat]:
    """By sample, the confidences of its labels."""
    contents, found = target.contents, defaultdict(list)
    owner = "_sample_id" if contents.in_video else "_id"
    for document in target.collection.find(
        target.query, [owner, f"{contents.labels_path(target.field)}.confidence"]
    ):
        labels = labels_of(document, contents.path(target.field), contents.list_name)
        found[document[owner]].append(confidences(labels or []))
    return {sample_id: np.concatenate(parts) for sample_id, parts in found.items()}
