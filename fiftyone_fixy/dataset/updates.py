"""Updates that put values on labels by their ids, so that no concurrent edit is lost or misread."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from typing import Any

import bson
from bson.raw_bson import RawBSONDocument
from pymongo import UpdateOne, WriteConcern
from pymongo.collection import Collection
from pymongo.errors import BulkWriteError, DocumentTooLarge

from ..errors import FixyError, Mention

Attributes = Mapping[str, Any]
LabelValues = tuple[Any, Attributes]  # a label's stored id, and what to set on it


def keyed_update(
    document_id: Any,
    *,
    labels: Mapping[str, Sequence[LabelValues]] | None = None,
    single: Mapping[str, LabelValues] | None = None,
    values: Attributes | None = None,
    clear: Sequence[str] = (),
    last_modified_at: datetime | None = None,
) -> UpdateOne:
    """One atomic change to a sample or frame.

    Args:
        labels: by the path of a list of labels, what to set on some of them, in their stored order
        single: the same for fields that hold one label
        values: top-level fields to set, or to remove where the value is None
        clear: attributes to remove first from each label that is named
        last_modified_at: as it was read; a document that was edited since is left alone
    """
    # Without $literal, a string that starts with $ would be read as a path.
    changes: dict[str, Any] = {n: {"$literal": v} for n, v in (values or {}).items() if v is not None}
    as_read: list[dict[str, Any]] = []
    if last_modified_at is not None:
        as_read.append({"$eq": ["$last_modified_at", last_modified_at]})
    for path, entries in (labels or {}).items():
        if entries:
            as_read.append({"$isArray": f"${path}"})
            _put(changes, path, _merge_list(f"${path}", entries, clear))
    for path, (label_id, attributes) in (single or {}).items():
        as_read.append({"$eq": [f"${path}._id", {"$literal": label_id}]})
        _put(changes, path, _merge(f"${path}", {"$literal": attributes}, clear))
    changes["last_modified_at"] = datetime.now(timezone.utc)
    changed = _merge("$$ROOT", changes, [name for name, value in (values or {}).items() if value is None])
    # The conditions stay out of the filter: the server finds a document by its id alone without planning,
    # which saves a quarter of its time. Encoded now, so that the objects can go.
    document = RawBSONDocument(bson.encode({"$cond": [{"$and": as_read}, changed, "$$ROOT"]}))
    return UpdateOne({"_id": document_id}, [{"$replaceWith": document}])


def write_updates(collection: Collection, updates: Sequence[UpdateOne]) -> int:
    """Returns how many were skipped because their document was edited or deleted."""
    if not updates:
        return 0
    # A database that crashed and came back between two calls would otherwise lose the first unnoticed.
    durable = collection.with_options(
        write_concern=WriteConcern(**collection.write_concern.document | {"j": True})
    )
    try:
        return len(updates) - durable.bulk_write(list(updates), ordered=False).modified_count
    except BulkWriteError as error:
        if not (failures := error.details["writeErrors"]):
            raise
        sample_id, cause = failures[0]["op"]["q"]["_id"], failures[0]["errmsg"]
        raise FixyError(f"The database refused the results for sample {sample_id}: {cause}") from None
    except DocumentTooLarge:
        raise FixyError(
            "One sample's results pass MongoDB's limit of 16 MB. Raise ", Mention("min_score")
        ) from None


def _put(changes: dict[str, Any], path: str, value: Any) -> None:
    """Sets a dotted path, keeping what else its parents hold."""
    *parents, name = path.split(".")
    for depth, parent in enumerate(parents, 1):
        stored = "$" + ".".join(parents[:depth])
        changes = changes.setdefault(parent, {"$mergeObjects": [stored, {}]})["$mergeObjects"][1]
    changes[name] = value


def _merge_list(stored: str, entries: Sequence[LabelValues], clear: Sequence[str]) -> dict[str, Any]:
    ids, attributes = zip(*entries, strict=True)
    if len(set(ids)) < len(ids):
        return _merge_list_with_repeats(stored, entries, clear)
    own = {"$arrayElemAt": [{"$literal": attributes}, "$$at"]}
    merged = {
        "$let": {
            "vars": {"at": {"$indexOfArray": [{"$literal": ids}, "$$this._id"]}},
            "in": {"$cond": [{"$lt": ["$$at", 0]}, "$$this", _merge("$$this", own, clear)]},
        }
    }
    return {"$map": {"input": stored, "in": merged}}


def _merge_list_with_repeats(
    stored: str, entries: Sequence[LabelValues], clear: Sequence[str]
) -> dict[str, Any]:
    """Copied labels share an id. The nth label with an id takes the nth entry with it."""

    def with_same_id(items: Any) -> dict[str, Any]:
        return {"$filter": {"input": items, "cond": {"$eq": ["$$this._id", "$$label._id"]}}}

    listed = {"$literal": [{"_id": label_id, **attributes} for label_id, attributes in entries]}
    nth = {"$size": with_same_id({"$slice": [stored, "$$place"]})}
    merged = {
        "$let": {
            "vars": {"own": {"$arrayElemAt": [with_same_id(listed), nth]}},
            "in": {"$cond": ["$$own", _merge("$$label", "$$own", clear), "$$label"]},
        }
    }
    each = {"$let": {"vars": {"label": {"$arrayElemAt": [stored, "$$place"]}}, "in": merged}}
    return {"$map": {"input": {"$range": [0, {"$size": stored}]}, "as": "place", "in": each}}


def _merge(label: Any, attributes: Any, clear: Sequence[str]) -> dict[str, Any]:
    for name in clear:
        label = {"$unsetField": {"field": name, "input": label}}
    return {"$mergeObjects": [label, attributes]}
