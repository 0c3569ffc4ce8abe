"""Declares, guards and removes a run's fields.

Each carries a mark in its `info`. That mark, and not the name, tells a run's field from a user's, so
the answer stays right after a crash, and in a view's clone, which loses its runs.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, count
from typing import Any

import fiftyone as fo
from fiftyone.core.odm import create_field, get_db_conn

from ..errors import FixyError
from .names import MARK, RunFields
from .reading.layout import FRAMES
from .reading.values import Document

Schema = dict[str, fo.Field]

_ATTEMPTS = 5


def run_schema(dataset: fo.Dataset, key: str, label_fields: Sequence[str], extra: Sequence[str]) -> Schema:
    """The fields that a run writes, by path."""
    names = RunFields(key)
    schema: Schema = {}

    def add(path: str, kind: type[fo.Field], description: str | None, **details: Any) -> None:
        if path in schema:
            raise FixyError(f"The run would write two things to the field {path!r}")
        info = {MARK: {"key": key, "name": _leaf(path)}}
        schema[path] = create_field(_leaf(path), kind, description=description, info=info, **details)

    add(names.score, fo.FloatField, "The highest score in this sample")
    add(names.issues, fo.ListField, "The kinds of finding in this sample", subfield=fo.StringField)
    add(names.tracks, fo.ListField, "The tracks in this sample", subfield=fo.StringField)
    add(names.findings, fo.ListField, "The findings that are plainest here", subfield=fo.DictField)
    add(names.queue_score, fo.FloatField, "The top finding that is plainest here")
    add(names.stamp, fo.StringField, "A digest of what this sample was scored from")
    add(names.proposals, fo.EmbeddedDocumentField, "Suggested boxes", embedded_doc_type=fo.Detections)
    add(f"{names.proposals}.detections.action", fo.StringField, "Whether to add a label or change one")
    add(f"{names.proposals}.detections.finding", fo.StringField, "The id of the finding that it mends")
    add(f"{names.proposals}.detections.target", fo.StringField, "The id of the label to change")
    add(f"{names.proposals}.detections.{names.issue}", fo.StringField, "The kind of that finding")
    add(f"{names.proposals}.detections.{names.reason}", fo.StringField, "Why it is proposed")
    for name in extra:
        add(name, fo.FloatField, None)
    for label_field in label_fields:
        root, _ = dataset._get_label_field_root(label_field)
        add(f"{root}.{names.score}", fo.FloatField, "0 to 1; higher is more likely a mistake")
        add(f"{root}.{names.track}", fo.StringField, "Shared by the boxes of one object")
        add(f"{root}.{names.issue}", fo.StringField, "The kind of this box's top finding")
        add(f"{root}.{names.reason}", fo.StringField, "Why this box is suspected")
    return schema


def check_free(dataset: fo.Dataset, key: str, schema: Schema) -> None:
    """Refuses paths that are read-only or hold something of the user's."""
    declared = declared_fields(dataset)
    check_writable(dataset, schema)
    for path in schema:
        if path in declared and _owner(path, declared[path]) != key:
            raise _overwrite_error(key, path)
    # Labels may hold attributes that the schema does not list.
    unlisted = [path for path in schema if path not in declared and path.rpartition(".")[0] in declared]
    if path_in_use := _first_in_use(dataset, unlisted):
        raise _overwrite_error(key, path_in_use)


def declare(dataset: fo.Dataset, schema: Schema) -> None:
    for on_samples, on_frames in _until_stored(dataset, list(schema), declared=True):
        for nested in (False, True):  # a field must exist before its attributes
            dataset._merge_sample_field_schema({p: schema[p] for p in on_samples if ("." in p) == nested})
        if on_frames:
            dataset._merge_frame_field_schema({path: schema[FRAMES + path] for path in on_frames})


def removable_paths(dataset: fo.Dataset, key: str) -> list[str]:
    """The run's own fields, wherever they are now. Refuses if one is read-only."""
    paths = [path for path, field in declared_fields(dataset).items() if _owner(path, field) == key]
    check_writable(dataset, paths)
    return paths


def remove(dataset: fo.Dataset, paths: Iterable[str]) -> None:
    """Deletes fields with their values and indexes."""
    for on_samples, on_frames in _until_stored(dataset, list(paths), declared=False):
        if on_frames:
            dataset.delete_frame_fields(on_frames)
        if on_samples:
            dataset.delete_sample_fields(on_samples)


def _until_stored(
    dataset: fo.Dataset, paths: list[str], declared: bool
) -> Iterator[tuple[list[str], list[str]]]:
    """Gives the paths that are still to be declared or removed, until the database has them so.

    FiftyOne loses a change of schema if another thread reloads the dataset, as the App's server often does.
    """
    for attempt in count():
        now = declared_fields(dataset)
        if not (left := [path for path in paths if (path in now) != declared]):
            return
        if attempt == _ATTEMPTS:
            raise FixyError(f"The change to the field {left[0]!r} keeps being undone. Try again")
        yield _split(dataset, left)
        dataset.save()
        dataset._reload(hard=True)


def declared_fields(dataset: fo.Dataset) -> Schema:
    on_frames = dataset.get_frame_field_schema(flat=True) or {}
    return dict(dataset.get_field_schema(flat=True)) | {FRAMES + p: f for p, f in on_frames.items()}


def stored_schema(dataset: fo.Dataset) -> dict[str, Document]:
    """Each top-level field's `info` as the database has it now, whichever process declared it."""
    document = dataset_document(dataset, ["sample_fields.name", "sample_fields.info"])
    return {field["name"]: field.get("info") or {} for field in document["sample_fields"]}


def dataset_document(dataset: fo.Dataset, paths: list[str]) -> Document:
    if (document := get_db_conn().datasets.find_one({"_id": dataset._doc.id}, paths)) is None:
        raise FixyError(f"The dataset {dataset._doc.name!r} has been deleted")
    return dict(document)


def mark_in(info: Document | None) -> Document:
    """Empty for a field of the user's."""
    return mark if isinstance(mark := (info or {}).get(MARK), dict) else {}


def with_attributes(dataset: fo.Dataset, fields: Sequence[str]) -> list[str]:
    """These paths, and all that are declared inside them."""
    inside = tuple(f"{field}." for field in fields)
    return [*fields, *(path for path in dataset.get_field_schema(flat=True) if path.startswith(inside))]


def check_writable(dataset: fo.Dataset, paths: Iterable[str]) -> None:
    for path in paths:
        for part in accumulate(path.split("."), "{}.{}".format):
            if getattr(dataset.get_field(part), "read_only", False):
                raise FixyError(
                    f"The field {part!r} is read-only, and Fixy has to change {path!r}. "
                    f"Set read_only to False on dataset.get_field({part!r}) and save it, or work on a clone"
                )


def _owner(path: str, field: fo.Field) -> str | None:
    # A copy of a field keeps the mark but not the name, and is the user's.
    mark = mark_in(field.info)
    return mark.get("key") if mark.get("name") == _leaf(path) else None


def _first_in_use(dataset: fo.Dataset, paths: list[str]) -> str | None:
    on_samples, on_frames = _split(dataset, paths)
    for collection, prefix, group in (
        (dataset._sample_collection, "", on_samples),
        (dataset._frame_collection, FRAMES, on_frames),
    ):
        # One scan for the usual answer, which is no.
        if group and (hit := collection.find_one({"$or": [{p: {"$exists": True}} for p in group]}, ["_id"])):
            return next(
                (prefix + p for p in group if collection.find_one(hit | {p: {"$exists": True}})), None
            )
    return None


def _overwrite_error(key: str, path: str) -> FixyError:
    return FixyError(
        f"The key {key!r} would overwrite {path!r}, which is not one of this run's fields. "
        "Choose another key, or rename that field"
    )


def _split(dataset: fo.Dataset, paths: Iterable[str]) -> tuple[list[str], list[str]]:
    """Sample paths, and frame paths without their prefix."""
    on_samples: list[str] = []
    on_frames: list[str] = []
    for path in paths:
        rest, is_frame_field = dataset._handle_frame_field(path)
        (on_frames if is_frame_field else on_samples).append(rest)
    return on_samples, on_frames


def _leaf(path: str) -> str:
    return path.rpartition(".")[2]
