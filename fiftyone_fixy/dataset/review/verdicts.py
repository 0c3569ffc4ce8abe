"""Verdicts, as versioned records on their findings' key frames. They are added and removed, never edited."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import fiftyone as fo
from bson import ObjectId

from ...errors import FixyError
from ...scene import BoxRef, Finding
from ..records import check_version, from_record, to_record
from .fields import review_fields, reviewed_keys
from .labels import SeenBox
from .rewriting import reload_samples

VERDICT_VERSION = 1


@dataclass(frozen=True)
class Verdict:
    """One decision by one auditor."""

    id: str
    key: str  # of the run under which it was given
    status: str  # "confirmed", "dismissed" or "skipped"
    auditor: str
    time: datetime
    tag: str  # what a confirmation adds to the samples and boxes
    replaces: tuple[str, ...]  # the finding's earlier verdicts that the auditor knew of
    subject: str  # what the run audits; runs with the same subject share verdicts
    finding: Finding  # as it was then
    seen: tuple[SeenBox, ...]  # and so were its boxes


def new_id() -> str:
    return str(ObjectId())


def add_verdict(dataset: fo.Dataset, verdict: Verdict) -> None:
    field, host = review_fields(verdict.key).verdicts, ObjectId(verdict.finding.sample_id)
    appended = {"$concatArrays": [{"$ifNull": [f"${field}", []]}, {"$literal": [_to_record(verdict)]}]}
    unless_there = {"_id": host, f"{field}.id": {"$ne": verdict.id}}  # a request may be sent twice
    collection = dataset._sample_collection
    written = collection.update_one(unless_there, [{"$set": {field: appended}}])
    if not written.matched_count and not collection.find_one({"_id": host}, ["_id"]):
        raise FixyError("The finding's key frame has been deleted")
    reload_samples(dataset, [host])


def remove_verdict(dataset: fo.Dataset, verdict: Verdict) -> None:
    field, host = review_fields(verdict.key).verdicts, ObjectId(verdict.finding.sample_id)
    holding = {"_id": host, f"{field}.id": verdict.id}
    dataset._sample_collection.update_one(holding, {"$pull": {field: {"id": verdict.id}}})
    reload_samples(dataset, [host])


def read_verdicts(dataset: fo.Dataset, known: dict[str, Verdict]) -> dict[str, Verdict]:
    """Every verdict of every key, by id. Those in `known` are not fetched again."""
    collection, verdicts = dataset._sample_collection, {}
    for key in reviewed_keys(dataset):
        field, hosts_of_new = review_fields(key).verdicts, set()
        for host in collection.find({f"{field}.id": {"$gt": ""}}, [f"{field}.id"]):
            for record in host[field]:
                if record["id"] in known:
                    verdicts[record["id"]] = known[record["id"]]
                else:
                    hosts_of_new.add(host["_id"])
        for host in collection.find({"_id": {"$in": list(hosts_of_new)}}, [field]):
            for record in host.get(field) or ():
                verdicts[record["id"]] = _from_record(record, key, str(host["_id"]))
    return verdicts


_TEXTS = ("id", "status", "auditor", "tag", "subject")


def _to_record(verdict: Verdict) -> dict[str, Any]:
    return {
        "version": VERDICT_VERSION,
        **{name: getattr(verdict, name) for name in _TEXTS},
        "time": verdict.time.isoformat(),
        "replaces": list(verdict.replaces),
        "finding": to_record(verdict.finding),
        "seen": [[*seen.box, seen.names, list(seen.shape)] for seen in verdict.seen],
    }


def _from_record(record: dict[str, Any], key: str, host_id: str) -> Verdict:
    check_version("verdict", record.get("version"), VERDICT_VERSION)
    return Verdict(
        **{name: record[name] for name in _TEXTS},
        key=key,
        time=datetime.fromisoformat(record["time"]),
        replaces=tuple(record["replaces"]),
        # Importing into a dataset that has samples already gives the new ones other ids.
        finding=replace(from_record(record["finding"]), sample_id=host_id),
        seen=tuple(SeenBox(BoxRef(*box), names, tuple(shape)) for *box, names, shape in record["seen"]),
    )
