"""Each earlier delivery's labels, in a field of their own whose `info` holds that delivery's record.

New labels are first written there and then change places with the live ones, in one command to the database.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from hashlib import blake2b
from itertools import count
from pathlib import Path
from typing import Any

import fiftyone as fo
from bson import ObjectId
from pydantic import TypeAdapter
from pymongo import UpdateOne

from ...collector import collector_paused
from ...errors import FixyError
from ..fields import check_writable, mark_in, stored_schema, with_attributes
from ..names import MARK, RunFields
from ..provenance import result_field_names
from ..reading import Layout
from ..reading.values import Document, dig
from ..records import check_version
from ..review.labels import shortened
from ..review.rewriting import BATCH_SAMPLES, labels_in
from ..review.spot_checks import StoredFinding
from ..runs import computed_attributes, list_runs, refresh
from ..source_copy import SOURCE_COPY_FIELD
from .comparing import same_boxes
from .delivered import delivered_boxes, ledger_paths
from .pairing import continue_tracks, kept_tracks, take_over_ids, untracked_frames

DELIVERY_VERSION = 2  # in version 1, mistakes have no track ids or outcome
STAGING, LOADED, AUDITED = "staging", "loaded", "audited"
FIXED, STILL_WRONG, LAPSED = "fixed", "still_wrong", "lapsed"  # the last: unconfirmed, and no longer found


@dataclass(frozen=True)
class PastMistake:
    """A finding that stood when its labels were replaced."""

    finding: StoredFinding
    confirmed: bool
    track_ids: tuple[str, ...] = ()
    outcome: str | None = None  # once the new labels have been audited


@dataclass(frozen=True)
class Delivery:
    """Labels that a redelivery has replaced."""

    field: str  # where they are now
    label_field: str  # where they were
    number: int  # from 1
    figures: dict[str, Any]  # its row of the trend
    replaced_at: str  # ISO 8601
    next_digest: str = ""  # of the labels that replaced them
    state: str = STAGING  # of those


_DELIVERY, _MISTAKES = TypeAdapter(Delivery), TypeAdapter(list[PastMistake])


@dataclass(frozen=True)
class Redelivery:
    source: fo.Dataset
    field: str
    frames: Mapping[ObjectId, ObjectId]  # from the source's samples to the dataset's

    def batches(self) -> Iterator[dict[ObjectId, Document]]:
        """Its samples by the dataset's ids, without what runs wrote on their boxes."""
        ids, results = sorted(self.frames, key=self.frames.__getitem__), result_field_names(self.source)
        for start in range(0, len(ids), BATCH_SAMPLES):
            query = {"_id": {"$in": ids[start : start + BATCH_SAMPLES]}}
            samples = list(self.source._sample_collection.find(query, [self.field, SOURCE_COPY_FIELD]))
            for box in (box for sample in samples if results for box in labels_in(sample, self.field)):
                for name in results & box.keys():
                    del box[name]
            yield {self.frames[sample["_id"]]: sample for sample in samples}

    def is_loaded(self, dataset: fo.Dataset, label_field: str) -> bool:
        """Whether these are the dataset's labels as delivered, or its latest redelivery, since edited."""
        computed = computed_attributes(dataset) | computed_attributes(self.source)
        earlier, digest, same = list_deliveries(dataset, label_field), blake2b(digest_size=8), True
        for batch in self.batches():
            own = delivered_boxes(dataset, label_field, map(str, batch) if same else ())
            same = same and all(
                same_boxes(labels_in(s, self.field), own[str(i)], computed) for i, s in batch.items()
            )
            if not (same or earlier):
                return False
            digest.update(self.digest(batch))
        if earlier and earlier[-1].next_digest == digest.hexdigest():
            return True
        unset = {"_id": {"$in": list(self.frames.values())}, label_field: None}
        return same and dataset._sample_collection.find_one(unset, ["_id"]) is None

    def digest(self, batch: Mapping[ObjectId, Document]) -> bytes:
        """What to hash: the same for another import of the same files, whose boxes have other ids."""
        frames = (labels_in(sample, self.field) for _, sample in sorted(batch.items()))
        values = ([sorted(i for i in box.items() if i[0] != "_id") for box in boxes] for boxes in frames)
        return "".join(map(repr, values)).encode()


def list_deliveries(dataset: fo.Dataset, label_field: str) -> list[Delivery]:
    """The oldest first. Their fields may have been renamed; a copy of one is the user's."""
    found: dict[int, Delivery] = {}
    for name, info in stored_schema(dataset).items():
        if "delivery" in (mark := mark_in(info)):
            values = json.loads(mark["delivery"])
            check_version("delivery", values.pop("version", None), DELIVERY_VERSION)
            delivery = _DELIVERY.validate_python(values | {"field": name})
            if delivery.label_field == label_field or not dataset.has_field(delivery.label_field):
                found.setdefault(delivery.number, replace(delivery, label_field=label_field))
    return [found[number] for number in sorted(found)]


def declare(
    dataset: fo.Dataset, labels: str, new: Redelivery, number: int, figures: dict[str, Any]
) -> Delivery:
    """Adds the field that will hold the present labels. Its record comes first, for a retry to go by."""
    check_writable(dataset, with_attributes(dataset, [labels]))
    stem = f"{labels.replace('.', '_')}_v{number}"
    name = next(name for n in count() if not dataset.has_field(name := stem + "_" * n))
    delivery = Delivery(name, labels, number, figures, datetime.now(timezone.utc).isoformat())
    _declare_attributes(dataset, labels, new)
    if new.source.has_field(SOURCE_COPY_FIELD) and not dataset.has_field(SOURCE_COPY_FIELD):
        dataset.add_sample_field(SOURCE_COPY_FIELD, fo.StringField)
    dataset.add_sample_field(
        name,
        fo.EmbeddedDocumentField,
        embedded_doc_type=fo.Detections,
        description=f"The labels of delivery {number}, where a redelivery replaced them",
        info=_info(delivery),
    )
    return delivery


def stage(
    dataset: fo.Dataset,
    layout: Layout,
    new: Redelivery,
    delivery: Delivery,
    mistakes: Iterable[PastMistake],
    moved: tuple[Path, Path] | None,
) -> Delivery:
    """Writes the new labels beside the live ones. `moved` is from where to where their files' copy went."""
    labels, collection, records = delivery.label_field, dataset._sample_collection, _records(mistakes)
    tracks = kept_tracks(dataset, layout, set(new.frames.values()))
    computed, untracked = computed_attributes(dataset), untracked_frames(new.source, new.field, layout)
    untracked = {own for theirs, own in new.frames.items() if theirs in untracked}
    digest, writing = blake2b(digest_size=8), None
    with collector_paused(), ThreadPoolExecutor(1) as writer:  # a batch is written while the next is compared
        for batch in new.batches():
            digest.update(new.digest(batch))
            updates = []
            for own in collection.find({"_id": {"$in": list(batch)}}, [labels]):
                sample = batch[sample_id := own["_id"]]
                boxes = labels_in(sample, new.field)
                if sample_id in tracks:
                    continue_tracks(boxes, tracks[sample_id])
                staged: Document = {}  # a frame that has not changed stays, with its results
                if dig(own, labels) is None or not same_boxes(boxes, labels_in(own, labels), computed):
                    take_over_ids(boxes, labels_in(own, labels), layout.id_attr, sample_id in untracked)
                    staged["labels"] = dig(sample, new.field)
                if copy := sample.get(SOURCE_COPY_FIELD):
                    staged[SOURCE_COPY_FIELD] = copy.replace(*map(str, moved), 1) if moved else copy
                kept = {"_cls": "Detections", "detections": [], "mistakes": records.get(str(sample_id), [])}
                updates.append(
                    UpdateOne({"_id": sample_id}, {"$set": {delivery.field: kept | {"staged": staged}}})
                )
            if writing:
                writing.result()
            writing = writer.submit(collection.bulk_write, updates) if updates else None
    if writing:
        writing.result()
    return set_state(dataset, replace(delivery, next_digest=digest.hexdigest()), LOADED)


def swap(dataset: fo.Dataset, delivery: Delivery) -> None:
    """Makes the staged labels live. Applied fixes' records go with the labels that they were made on."""
    field, labels, runs = delivery.field, delivery.label_field, list_runs(dataset)
    ledgers = ledger_paths(dataset, labels)
    kept = {"_cls": "Detections", "detections": [], "mistakes": f"${field}.mistakes"}
    applied = {"$concatArrays": [{"$ifNull": [f"${path}", []]} for path in ledgers]}
    carried = {"applied": applied, SOURCE_COPY_FIELD: f"${SOURCE_COPY_FIELD}"}
    values: Document = {
        field: {"$mergeObjects": [kept, f"${labels}", carried]},
        labels: {"$ifNull": [f"${field}.staged.labels", f"${labels}"]},
        SOURCE_COPY_FIELD: f"${field}.staged.{SOURCE_COPY_FIELD}",
        "last_modified_at": datetime.now(timezone.utc),
    }
    stale = [f"{field}.detections.{name}" for key in runs for name in RunFields(key).on_boxes]
    stale += ledgers
    for stamp in (RunFields(key).stamp for key in runs):
        values[stamp] = {"$cond": [f"${field}.staged.labels", "$$REMOVE", f"${stamp}"]}
    dataset._sample_collection.update_many(
        {f"{field}.staged": {"$exists": True}}, [{"$set": values}, {"$unset": stale}]
    )
    _hide_in_app(refresh(dataset), field)
    dataset._reload_docs(hard=True)


def set_state(dataset: fo.Dataset, delivery: Delivery, state: str) -> Delivery:
    field, delivery = refresh(dataset).get_field(delivery.field), replace(delivery, state=state)
    field.info = _info(delivery)
    field.save()
    return delivery


def read_replaced(dataset: fo.Dataset, delivery: Delivery) -> tuple[set[str], list[PastMistake], int]:
    """The samples whose labels were replaced, the mistakes there, and how many fixes were applied."""
    field, samples, mistakes, fixes = delivery.field, set(), [], set()
    paths = [f"{field}.mistakes", f"{field}.applied.verdict"]
    for sample in dataset._sample_collection.find({f"{field}.mistakes": {"$exists": True}}, paths):
        samples.add(str(sample["_id"]))
        mistakes += sample[field]["mistakes"]
        fixes |= {record["verdict"] for record in sample[field].get("applied") or ()}
    return samples, _MISTAKES.validate_python(mistakes), len(fixes)


def store_outcomes(dataset: fo.Dataset, delivery: Delivery, mistakes: Iterable[PastMistake]) -> None:
    """So that later edits of the labels are not put down to the vendor."""
    path, records = f"{delivery.field}.mistakes", _records(mistakes)
    if updates := [
        UpdateOne({"_id": ObjectId(host)}, {"$set": {path: own}}) for host, own in records.items()
    ]:
        dataset._sample_collection.bulk_write(updates)
        dataset._reload_docs(hard=True)


def dataset_id(dataset: fo.Dataset) -> str:
    return str(dataset._doc.id)


def lacks_results(dataset: fo.Dataset, key: str, delivery: Delivery) -> bool:
    """Whether any sample that the run had scored has not been scored since its labels were replaced."""
    names = RunFields(key)
    query = {f"{delivery.field}.mistakes": {"$exists": True}, names.score: {"$ne": None}, names.stamp: None}
    return dataset._sample_collection.find_one(query, ["_id"]) is not None


def _info(delivery: Delivery) -> dict[str, Any]:
    return {MARK: {"delivery": json.dumps({"version": DELIVERY_VERSION, **_DELIVERY.dump_python(delivery)})}}


def _records(mistakes: Iterable[PastMistake]) -> dict[str, list[Document]]:
    """By key frame."""
    records: dict[str, list[Document]] = {}
    for record in _MISTAKES.dump_python([replace(m, finding=shortened(m.finding)) for m in mistakes]):
        records.setdefault(record["finding"]["sample_id"], []).append(record)
    return records


def _declare_attributes(dataset: fo.Dataset, labels: str, new: Redelivery) -> None:
    """Those that only the redelivery has. One of another type would make the samples unloadable."""
    results = result_field_names(new.source)
    for path, field in new.source.get_field_schema(flat=True).items():
        if not path.startswith(f"{new.field}.") or not results.isdisjoint(path.split(".")[1:]):
            continue
        path = labels + path.removeprefix(new.field)
        if (own := dataset.get_field(path)) is None:
            dataset._merge_sample_field_schema({path: field.copy()}, recursive=False)
        elif not isinstance(field, type(own)) and (type(own), type(field)) != (fo.FloatField, fo.IntField):
            raise FixyError(
                f"{path!r} is a {type(own).__name__} here, but a {type(field).__name__} in the redelivery. "
                "Rename or convert one of them"
            )


def _hide_in_app(dataset: fo.Dataset, field: str) -> None:
    """Or the viewer would draw every object twice."""
    active = dataset.app_config.active_fields or fo.DatasetAppConfig.default_active_fields(dataset)
    active.paths = [path for path in active.paths if path != field] + [field] * bool(active.exclude)
    dataset.app_config.active_fields = active
    dataset.save()
