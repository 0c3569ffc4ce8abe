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
    match: dict[str, Any] = {"_id": document_id}
    if last_modified_at is not None:
        match["last_modified_at"] = last_modified_at
    # Without $literal, a string that starts with $ would be read as a path.
    changes: dict[str, Any] = {
        name: "$$REMOVE" if value is None else {"$literal": value} for name, value in (values or {}).items()
    }
    for path, entries in (labels or {}).items():
        if entries:
            match[path] = {"$type": "array"}
            changes[path] = _merge_list(f"${path}", entries, clear)
    for path, (label_id, attributes) in (single or {}).items():
        match[f"{path}._id"] = label_id
        changes[path] = _merge(f"${path}", {"$literal": attributes}, clear)
    changes["last_modified_at"] = datetime.now(timezone.utc)
    # Encoded now, so that the objects can go. Without the hint, the server would try the index on
    # last_modified_at for each update, which doubles its time.
    return UpdateOne(match, [{"$set": RawBSONDocument(bson.encode(changes))}], hint="_id_")


def write_updates(collection: Collection, updates: Sequence[UpdateOne]) -> int:
    """Returns how many were skipped because their document was edited or deleted."""
    if not updates:
        return 0
    # A database that crashed and came back between two calls would otherwise lose the first unnoticed.
    durable = collection.with_options(
        write_concern=WriteConcern(**collection.write_concern.document | {"j": True})
    )
    try:
        return len(updates) - durable.bulk_write(list(updates), ordered=False).matched_count
    except BulkWriteError as error:
        if not (failures := error.details["writeErrors"]):
            raise
        sample_id, cause = failures[0]["op"]["q"]["_id"], failures[0]["errmsg"]
        raise FixyError(f"The database refused the results for sample {sample_id}: {cause}") from None
    except DocumentTooLarge:
        raise FixyError(
            "One sample's results pass MongoDB's limit of 16 MB. Raise ", Mention("min_score")
        ) from None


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
