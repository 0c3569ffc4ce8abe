"""The fields that reviewing adds to a dataset. Runs never touch them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import fiftyone as fo
import fiftyone.core.odm as foo
from pymongo import IndexModel

from ...errors import FixyError
from ...phrases import counted
from ..fields import mark_in, stored_schema
from ..names import MARK
from ..runs import refresh

# By the ending of its name, the attribute that finds a field's records, and what they are.
_PARTS = {
    "verdicts": ("id", "Auditors' verdicts on the findings that were plainest here"),
    "spares": ("id", "This frame's part of each verdict on it, in case the key frame is deleted"),
    "tagged": ("verdict", "The tags that verdicts added here, so that undo removes no others"),
    "applied": ("verdict", "Proposed fixes that were applied here, with what they replaced"),
}

Paths = dict[str, dict[str, str]]  # by part and key

_held_paths = ContextVar[tuple[fo.Dataset, Paths] | None]("review paths", default=None)
_indexed: dict[str, list[str]] = {}  # by collection, the indexes that this process last saw to


def workspace_name(key: str) -> str:
    return f"{key}-review"  # the App garbles a space when it puts the name in its address


def thumbnail_field(key: str) -> str:
    return f"{key}_thumbnail"


def _mark(key: str, name: str) -> dict[str, Any]:
    """For a field's `info`. It stays with the field when that is renamed or copied."""
    return {"review": key, "name": name}


def review_paths(dataset: fo.Dataset, part: str) -> dict[str, str]:
    """By key, where its records of one kind are now, whether or not its run still exists.

    A renamed field is followed. A copy has the mark too, and is the user's while the original is there.
    """
    return all_review_paths(dataset)[part]


def all_review_paths(dataset: fo.Dataset) -> Paths:
    """Those of every part."""
    if (held := _held_paths.get()) and held[0] is dataset:
        return held[1]
    found: Paths = {part: {} for part in _PARTS}
    for path, info in stored_schema(dataset).items():
        key = (mark := mark_in(info)).get("review", "")
        for part, paths in found.items() if key else ():
            if mark == _mark(key, f"{key}_{part}") and (key not in paths or path == mark["name"]):
                paths[key] = path
    return found


@contextmanager
def declared(dataset: fo.Dataset, key: str) -> Iterator[None]:
    """Declares the key's fields, and spares the body from asking the database again where they are."""
    token = _held_paths.set((dataset, _declare(dataset, key)))
    try:
        yield
    finally:
        _held_paths.reset(token)


def declare(dataset: fo.Dataset, key: str) -> dict[str, str]:
    """Returns the key's path for each part."""
    return {part: paths[key] for part, paths in _declare(dataset, key).items()}


def _declare(dataset: fo.Dataset, key: str) -> Paths:
    if (held := _held_paths.get()) and held[0] is dataset and key in held[1]["verdicts"]:
        return held[1]
    found = all_review_paths(dataset)
    if missing := {
        f"{key}_{part}": {"ftype": fo.ListField, "subfield": fo.DictField, "description": description}
        for part, (_, description) in _PARTS.items()
        if key not in found[part]
    }:
        add_fields(dataset, key, missing)
        found = all_review_paths(dataset)
    paths = {part: found[part][key] for part in _PARTS}
    if not dataset.get_field_schema().keys() >= set(paths.values()):  # another process declared them
        refresh(dataset)
    indexes = [f"{paths[part]}.{indexed}" for part, (indexed, _) in _PARTS.items()]
    if missing or _indexed.get(dataset._sample_collection_name) != indexes:
        ensure_indexes(dataset, indexes)
        _indexed[dataset._sample_collection_name] = indexes
    return found


def add_fields(dataset: fo.Dataset, key: str, options: dict[str, dict[str, Any]]) -> None:
    """Declares those that are missing.

    Each is one atomic update: `add_sample_field` can lose a field while another thread reloads the
    dataset, as the App's server does at every request.
    """
    schema = stored_schema(dataset)
    for name in options.keys() & schema.keys():
        if mark_in(schema[name]) != _mark(key, name):
            raise FixyError(f"Reviewing {key!r} would overwrite your field {name!r}. Rename that field")
    missing = [name for name in options if name not in schema]
    for name in missing:
        field = foo.create_field(name, info={MARK: _mark(key, name)}, **options[name])
        document = foo.SampleFieldDocument.from_field(field).to_dict()
        dataset._sample_collection.database.datasets.update_one(
            {"_id": dataset._doc.id, "sample_fields.name": {"$ne": name}},
            {"$push": {"sample_fields": document}},
        )
    if missing or not all(map(dataset.has_sample_field, options)):
        refresh(dataset)


def ensure_indexes(dataset: fo.Dataset, paths: list[str]) -> None:
    """Sparse, so that they cost nothing on the samples that hold no record."""
    collection = dataset._sample_collection
    indexed = {index["key"][0][0] for index in collection.index_information().values()}
    if missing := [IndexModel(path, sparse=True) for path in paths if path not in indexed]:
        collection.create_indexes(missing)


def label_fields(dataset: fo.Dataset) -> list[str]:
    """The paths of the Detections fields, the oldest first."""
    return list(dataset.get_field_schema(embedded_doc_type=fo.Detections, flat=True))


def count_verdicts(dataset: fo.Dataset, key: str) -> int:
    return _count(dataset._root_dataset, "verdicts", key)


def human_work(dataset: fo.Dataset) -> list[str]:
    """What people decided here, in words such as "12 verdicts". Deleting the dataset would lose it."""
    work = []
    for part, nouns in (("verdicts", ("verdict",)), ("applied", ("applied fix", "applied fixes"))):
        if count := sum(_count(dataset, part, key) for key in review_paths(dataset, part)):
            work.append(counted(count, *nouns))
    return work


def _count(dataset: fo.Dataset, part: str, key: str) -> int:
    found, ids = all_review_paths(dataset), set()
    for field in filter(
        None, (found[p].get(key) for p in ((part, "spares") if part == "verdicts" else (part,)))
    ):
        path = f"{field}.{_PARTS[part][0]}"
        ids.update(dataset._sample_collection.distinct(path, {path: {"$gt": ""}}))
    return len(ids)


def delete_review(dataset: fo.Dataset, key: str) -> None:
    """Removes the verdicts, thumbnails and workspace of a key. Tags stay, and fixes stay revertible."""
    dataset = refresh(dataset._root_dataset)
    parts = [part for part in _PARTS if part != "applied" or not _count(dataset, part, key)]
    ours = [path for part in parts if (path := review_paths(dataset, part).get(key))]
    if mark_in(stored_schema(dataset).get(thumbnails := thumbnail_field(key))) == _mark(key, thumbnails):
        ours.append(thumbnails)
    if ours:
        dataset.delete_sample_fields(ours)
    name = workspace_name(key)
    if dataset.has_workspace(name) and '"review"' in dataset.load_workspace(name).to_json():
        dataset.delete_workspace(name)
