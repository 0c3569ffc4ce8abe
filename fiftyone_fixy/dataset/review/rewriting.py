"""Changes raw samples without overwriting what somebody else writes meanwhile."""

from collections.abc import Callable, Iterable
from datetime import datetime, timezone
from typing import Any

import bson
import fiftyone as fo
from bson import ObjectId
from bson.raw_bson import DEFAULT_RAW_BSON_OPTIONS, RawBSONDocument
from pymongo import UpdateOne

from ...collector import collector_paused
from ...errors import FixyError
from ..reading.values import Document, dig

ATTEMPTS = 20
BATCH_SAMPLES = 100


def rewrite_samples(
    dataset: fo.Dataset, sample_ids: Iterable[str], paths: Iterable[str], change: Callable[[Document], object]
) -> None:
    """Lets `change` edit these fields of each sample in place, and stores the result atomically.

    A sample that changed after it was read is read again, so `change` must do nothing the second time.
    """
    fields = sorted({path.partition(".")[0] for path in paths})
    update_samples(dataset, sample_ids, fields, lambda read: _update(read, fields, change))


def update_samples(
    dataset: fo.Dataset,
    sample_ids: Iterable[str],
    paths: list[str],
    update_for: Callable[[RawBSONDocument], UpdateOne | None],
) -> None:
    """Reads these paths of each sample and writes its update, again and again while one does not match."""
    collection, ids = dataset._sample_collection, sorted(map(ObjectId, set(sample_ids)))
    undecoded = collection.with_options(DEFAULT_RAW_BSON_OPTIONS)
    for start in range(0, len(ids), BATCH_SAMPLES):
        batch = {"_id": {"$in": ids[start : start + BATCH_SAMPLES]}}
        for _ in range(ATTEMPTS):
            with collector_paused():
                updates = list(map(update_for, undecoded.find(batch, paths, batch_size=BATCH_SAMPLES + 1)))
            wanted = [update for update in updates if update is not None]
            if not wanted or collection.bulk_write(wanted, ordered=False).matched_count == len(wanted):
                break
        else:
            raise FixyError("Something else keeps changing these samples. Try again once it has finished")
    reload_samples(dataset, ids)


def touched() -> dict[str, datetime]:
    """The App saves a whole sample unless this has changed since it read it, which would erase a record."""
    return {"last_modified_at": datetime.now(timezone.utc)}


def read_samples(
    dataset: fo.Dataset, sample_ids: Iterable[str], paths: list[str], **options: Any
) -> dict[str, Document]:
    """These paths of the samples that exist, by id. The options are those of pymongo's `find`."""
    query = {"_id": {"$in": list(map(ObjectId, filter(ObjectId.is_valid, set(sample_ids))))}}
    return {str(sample["_id"]): sample for sample in dataset._sample_collection.find(query, paths, **options)}


def reload_samples(dataset: fo.Dataset, sample_ids: Iterable[Any]) -> None:
    """Brings this process's Sample objects up to date after a raw write."""
    fo.Sample._reload_docs(dataset._sample_collection_name, sample_ids=list(sample_ids), hard=True)


def labels_in(document: Document, field: str) -> list[Document]:
    """The labels of a field, be it Detections, Classifications or a single label."""
    value = dig(document, field) or {}
    labels = value.get("detections") or value.get("classifications") or [value]
    return [label for label in labels if label and "_id" in label]


def _update(
    read: RawBSONDocument, fields: list[str], change: Callable[[Document], object]
) -> UpdateOne | None:
    edited = bson.decode(read.raw)
    change(edited)
    # Compared as bytes, since NaN does not equal itself.
    values = RawBSONDocument(bson.encode({field: edited.get(field) for field in fields}))
    changed = [f for f in fields if bson.encode({f: values[f]}) != bson.encode({f: read.get(f)})]
    if not changed:
        return None
    as_read = {"_id": read["_id"]} | {field: {"$eq": read.get(field)} for field in fields}
    return UpdateOne(as_read, {"$set": {field: values[field] for field in changed} | touched()}, hint="_id_")
