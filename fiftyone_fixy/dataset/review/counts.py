"""Counts a run's findings in the database."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import fiftyone as fo

from ...errors import FixyError
from ..names import MARK, RunFields
from ..reading.values import dig
from .rewriting import read_samples

_GROUPABLE = (fo.StringField, fo.IntField, fo.BooleanField, fo.DateField, fo.FloatField, fo.DateTimeField)
_UNIQUE_OR_DERIVED = ("filepath", "created_at", "last_modified_at", "metadata")


class Count(NamedTuple):
    findings: int
    score_sum: float
    boxes: int = 0  # the audited boxes of the samples in this group


def count_by_attributes(dataset: fo.Dataset, key: str, attributes: list[str]) -> dict[tuple[str, ...], Count]:
    """The findings of each combination of, say, kind and label."""
    field = RunFields(key).findings
    group = {"_id": [f"${field}.{name}" for name in attributes]}
    pipeline = [
        {"$match": {RunFields(key).queue_score: {"$gte": 0}}},
        {"$project": {f"{field}.{name}": True for name in (*attributes, "score")}},
        {"$unwind": f"${field}"},
        {"$group": group | {"findings": {"$sum": 1}, "score_sum": {"$sum": f"${field}.score"}}},
    ]
    rows = dataset._sample_collection.aggregate(pipeline, allowDiskUse=True)
    return {tuple(row["_id"]): Count(row["findings"], row["score_sum"]) for row in rows}


def count_by_field(dataset: fo.Dataset, key: str, path: str, audited: str | None) -> dict[Hashable, Count]:
    """The findings by their key frame's value of a field. A list counts under each of its items."""
    if not _is_groupable(dataset.get_field(path)):
        raise FixyError(
            f"Cannot break findings down by {path!r}. Use 'kind', 'class', 'scene' or a sample field "
            f"of plain values, such as {groupable_fields(dataset)}"
        )
    names = RunFields(key)
    totals = {
        "findings": _size(names.findings),
        "score_sum": {"$sum": f"${names.findings}.score"},
        "boxes": _size(f"{audited}.detections") if audited else {"$literal": 0},
    }
    pipeline = [
        {"$match": {names.score: {"$gte": 0}}},
        {"$project": {"value": f"${path}", **totals}},
        {"$unwind": {"path": "$value", "preserveNullAndEmptyArrays": True}},
        {"$group": {"_id": "$value", **{name: {"$sum": f"${name}"} for name in totals}}},
    ]
    rows = dataset._sample_collection.aggregate(pipeline, allowDiskUse=True)
    return {row["_id"]: Count(row["findings"], row["score_sum"], row["boxes"]) for row in rows}


def count_boxes(dataset: fo.Dataset, key: str, audited: str, path: str = "_none") -> dict[str, int]:
    """The audited boxes by the value at a path, of the sample or of the box. None counts as ""."""
    boxes = f"{audited}.detections"
    pipeline = [
        {"$match": {RunFields(key).score: {"$gte": 0}}},
        {"$project": {f"{boxes}._id": True, path: True}},
        {"$unwind": f"${boxes}"},
        {"$group": {"_id": f"${path}", "boxes": {"$sum": 1}}},
    ]
    rows = dataset._sample_collection.aggregate(pipeline, allowDiskUse=True)
    return {"" if row["_id"] is None else str(row["_id"]): row["boxes"] for row in rows}


def field_values(dataset: fo.Dataset, path: str, sample_ids: Iterable[str]) -> dict[str, list[Hashable]]:
    """The groups of `count_by_field` that each of these samples counts under."""
    values = {name: dig(sample, path) for name, sample in read_samples(dataset, sample_ids, [path]).items()}
    return {name: (value or [None]) if isinstance(value, list) else [value] for name, value in values.items()}


def groupable_fields(dataset: fo.Dataset) -> list[str]:
    """The fields worth offering in a menu."""
    paths = []
    for name, field in dataset.get_field_schema().items():
        if name in _UNIQUE_OR_DERIVED or MARK in (field.info or {}):
            continue
        if getattr(field, "document_type", None) is fo.Classification:
            paths.append(f"{name}.label")
        elif _is_groupable(field) and not isinstance(field, fo.FloatField):
            paths.append(name)
    return paths


def _is_groupable(field: fo.Field | None) -> bool:
    return isinstance(field.field if isinstance(field, fo.ListField) else field, _GROUPABLE)


def _size(path: str) -> dict[str, Any]:
    return {"$size": {"$ifNull": [f"${path}", []]}}
