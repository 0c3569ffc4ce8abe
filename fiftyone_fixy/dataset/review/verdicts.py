"""Verdicts, as versioned records on their findings' key frames. They are added and removed, never edited."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Any

import fiftyone as fo
from bson import ObjectId

from ...errors import FixyError
from ...scene import BoxRef, Finding
from ..records import check_version, from_record, to_record
from .fields import label_fields, review_paths
from .labels import SeenBox, boxes_concerned, shortened
from .rewriting import labels_in, reload_samples

VERDICT_VERSION = 2  # version 1 has no note or label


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
    note: str = ""
    label: str | None = None  # the class that the auditor says the object has


def new_id() -> str:
    return str(ObjectId())


def add_verdict(dataset: fo.Dataset, verdict: Verdict) -> None:
    field, host = review_paths(dataset, "verdicts")[verdict.key], ObjectId(verdict.finding.sample_id)
    appended = {"$concatArrays": [{"$ifNull": [f"${field}", []]}, {"$literal": [_to_record(verdict)]}]}
    unless_there = {"_id": host, f"{field}.id": {"$ne": verdict.id}}  # a request may be sent twice
    collection = dataset._sample_collection
    written = collection.update_one(unless_there, [{"$set": {field: appended, **_touched()}}])
    if not written.matched_count and not collection.find_one({"_id": host}, ["_id"]):
        raise FixyError("The finding's key frame has been deleted")
    reload_samples(dataset, [host])


def remove_verdict(dataset: fo.Dataset, verdict: Verdict) -> None:
    field, host = review_paths(dataset, "verdicts")[verdict.key], ObjectId(verdict.finding.sample_id)
    holding = {"_id": host, f"{field}.id": verdict.id}
    dataset._sample_collection.update_one(holding, {"$pull": {field: {"id": verdict.id}}, "$set": _touched()})
    reload_samples(dataset, [host])


def read_verdicts(dataset: fo.Dataset, known: dict[str, Verdict]) -> dict[str, Verdict]:
    """Every verdict of every key, by id. Those in `known` are not fetched again."""
    collection, verdicts, new = dataset._sample_collection, {}, []
    for key, field in review_paths(dataset, "verdicts").items():
        hosts_of_new = set()
        for host in collection.find({f"{field}.id": {"$gt": ""}}, [f"{field}.id"]):
            for record in host[field]:
                if record["id"] in known:
                    verdicts[record["id"]] = known[record["id"]]
                else:
                    hosts_of_new.add(host["_id"])
        for host in collection.find({"_id": {"$in": list(hosts_of_new)}}, [field]):
            new += [(_from_record(record, key), str(host["_id"])) for record in host.get(field) or ()]
    return verdicts | {verdict.id: verdict for verdict in _relocated(dataset, new)}


def _touched() -> dict[str, datetime]:
    """The App saves a whole sample unless this has changed since it read it, which would erase a verdict."""
    return {"last_modified_at": datetime.now(timezone.utc)}


def _relocated(dataset: fo.Dataset, hosted: list[tuple[Verdict, str]]) -> Iterator[Verdict]:
    """Merging gives samples new ids, and fields are renamed. Boxes keep their ids, which tell the way."""
    lost = {}
    for verdict, host_id in hosted:
        fields = {box.field for box in verdict.finding.boxes}
        if verdict.finding.sample_id == host_id and all(map(dataset.has_field, fields)):
            yield verdict
        else:
            lost[verdict.id] = verdict, host_id
    boxes = {box for verdict, _ in lost.values() for box in boxes_concerned(verdict.finding)}
    found = _find_again(dataset, boxes)
    moved = {old.sample_id: new.sample_id for old, new in found.items()}
    for verdict, host_id in lost.values():
        finding = verdict.finding
        proposals = tuple(
            p._replace(
                sample_id=moved.get(p.sample_id, p.sample_id),
                target=p.target and found.get(p.target, p.target),
                identity_from=p.identity_from and found.get(p.identity_from, p.identity_from),
            )
            for p in finding.proposals
        )
        own = tuple(found.get(box, box) for box in finding.boxes)
        yield replace(
            verdict,
            finding=replace(finding, sample_id=host_id, boxes=own, proposals=proposals),
            seen=tuple(replace(seen, box=found.get(seen.box, seen.box)) for seen in verdict.seen),
        )


def _find_again(dataset: fo.Dataset, boxes: set[BoxRef]) -> dict[BoxRef, BoxRef]:
    fields, wanted = label_fields(dataset), {box.label_id for box in boxes if ObjectId.is_valid(box.label_id)}
    if not (fields and wanted):
        return {}
    paths = [f"{field}.detections._id" for field in fields]
    query = {"$or": [{path: {"$in": list(map(ObjectId, wanted))}} for path in paths]}
    places = defaultdict(list)
    for sample in dataset._sample_collection.find(query, paths):
        for field in fields:
            for label in labels_in(sample, field):
                places[str(label["_id"])].append(BoxRef(str(sample["_id"]), field, str(label["_id"])))
    return {
        box: max(
            places[box.label_id], key=lambda now: (now.field == box.field, now.sample_id == box.sample_id)
        )
        for box in boxes
        if box.label_id in places
    }


_PLAIN = ("id", "status", "auditor", "tag", "subject", "note", "label")


def _to_record(verdict: Verdict) -> dict[str, Any]:
    return {
        "version": VERDICT_VERSION,
        **{name: getattr(verdict, name) for name in _PLAIN},
        "time": verdict.time.isoformat(),
        "replaces": list(verdict.replaces),
        "finding": to_record(shortened(verdict.finding)),
        "seen": [[*s.box, s.names, list(s.shape), s.track_id, s.labeller] for s in verdict.seen],
    }


def _from_record(record: dict[str, Any], key: str) -> Verdict:
    check_version("verdict", record.get("version"), VERDICT_VERSION)
    return Verdict(
        **{name: record[name] for name in _PLAIN if name in record},
        key=key,
        time=datetime.fromisoformat(record["time"]),
        replaces=tuple(record["replaces"]),
        finding=from_record(record["finding"]),
        seen=tuple(SeenBox(BoxRef(*row[:3]), row[3], tuple(row[4]), *row[5:]) for row in record["seen"]),
    )
