"""Verdicts, as versioned records on their findings' key frames. They are added and removed, never edited.

Each other frame of the finding holds a spare: the verdict, cut down to that frame. They stand in for a
record whose key frame has been deleted.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any

import fiftyone as fo
from bson import ObjectId
from pydantic import PlainSerializer, PlainValidator, TypeAdapter, ValidationError
from pymongo import UpdateOne

from ...errors import FixyError
from ...scene import BoxRef, Finding, Proposal
from ..reading.values import Document
from ..records import check_version, from_record, to_record
from .adjusting import Adjustment
from .fields import all_review_paths, label_fields
from .labels import SeenBox, boxes_concerned, shortened
from .rewriting import labels_in, reload_samples, touched

VERDICT_VERSION = 3  # version 1 has no note or label, and version 2 nothing after those

STATUSES = ("unreviewed", "confirmed", "dismissed", "skipped", "disputed")
UNREVIEWED, CONFIRMED, DISMISSED, SKIPPED, DISPUTED = STATUSES

_StoredFinding = Annotated[
    Finding, PlainValidator(from_record), PlainSerializer(lambda finding: to_record(shortened(finding)))
]
_StoredBox = Annotated[
    SeenBox,
    PlainValidator(lambda row: SeenBox(BoxRef(*row[:3]), row[3], tuple(row[4]), *row[5:])),
    PlainSerializer(lambda s: [*s.box, s.names, list(s.shape), s.track_id, s.labeller, s.label]),
]


@dataclass(frozen=True)
class Verdict:
    """One decision by one auditor."""

    id: str
    key: str  # of the run under which it was given
    status: str  # "confirmed", "dismissed" or "skipped"; "unreviewed" for an adjustment that decides nothing
    auditor: str
    time: datetime
    tag: str  # what a confirmation adds to the samples and boxes
    replaces: tuple[str, ...]  # the finding's earlier verdicts that the auditor knew of
    subject: str  # what the run audits; runs with the same subject share verdicts
    finding: _StoredFinding  # as it was then
    seen: tuple[_StoredBox, ...]  # and so were its boxes
    note: str = ""
    label: str | None = None  # the class that the auditor says the object has
    adjustment: Adjustment | None = None
    adjusts: bool = False  # it was made by adjusting, and the auditor's next step takes its place
    whole_tracks: bool = False  # `seen` has every label of the finding's tracks


_RECORD = TypeAdapter(Verdict)


def new_id() -> str:
    return str(ObjectId())


def add_verdict(dataset: fo.Dataset, verdict: Verdict, with_spares: bool = True) -> None:
    """Doing it again changes nothing, since a request may be sent twice."""
    paths, collection = all_review_paths(dataset), dataset._sample_collection

    def appended(part: str, sample_id: str, record: Document) -> UpdateOne:
        field = paths[part][verdict.key]
        values = {field: {"$concatArrays": [{"$ifNull": [f"${field}", []]}, {"$literal": [record]}]}}
        unless_there = {"_id": ObjectId(sample_id), f"{field}.id": {"$ne": verdict.id}}
        return UpdateOne(unless_there, [{"$set": values | touched()}], hint="_id_")

    host, spares = verdict.finding.sample_id, spares_of(verdict) if with_spares else {}
    written = collection.bulk_write([appended("verdicts", host, _to_record(verdict))])
    if not written.matched_count and not collection.find_one({"_id": ObjectId(host)}, ["_id"]):
        raise FixyError("The finding's key frame has been deleted")
    if spares:
        collection.bulk_write([appended("spares", *spare) for spare in spares.items()], ordered=False)
    reload_samples(dataset, [host, *spares])


def remove_verdict(dataset: fo.Dataset, verdict: Verdict) -> None:
    paths, collection = all_review_paths(dataset), dataset._sample_collection
    for field in (paths[part][verdict.key] for part in ("spares", "verdicts")):  # or spares would revive it
        hosts = collection.distinct("_id", holding := {f"{field}.id": verdict.id})
        collection.update_many(holding, {"$pull": {field: {"id": verdict.id}}, "$set": touched()})
        reload_samples(dataset, hosts)


def read_verdicts(dataset: fo.Dataset, known: dict[str, Verdict]) -> dict[str, Verdict]:
    """Every verdict of every key, by id. Those in `known` are not fetched again."""
    paths, collection, verdicts, new = all_review_paths(dataset), dataset._sample_collection, {}, []
    for key, field in paths["verdicts"].items():
        ids, hosts_of_new = [], set()
        for host in collection.find({f"{field}.id": {"$gt": ""}}, [f"{field}.id"]):
            for name in (record["id"] for record in host[field]):
                ids.append(name)
                if name in known and known[name].finding.sample_id == str(host["_id"]):
                    verdicts[name] = known[name]
                else:
                    hosts_of_new.add(host["_id"])
        for host in collection.find({"_id": {"$in": list(hosts_of_new)}}, [field]) if hosts_of_new else ():
            new += [(_from_record(record, key), str(host["_id"])) for record in host.get(field) or ()]
        # Spares are many, so they are searched only at first and once a record has gone.
        none_gone = known and {v.id for v in known.values() if v.key == key}.issubset(ids)
        if (spares := paths["spares"].get(key)) and not none_gone:
            new += _recovered(dataset, key, spares, ids)
    return verdicts | {verdict.id: verdict for verdict in _relocated(dataset, new)}


def standing_on(dataset: fo.Dataset, subject: str, verdicts: dict[str, Verdict]) -> list[Verdict]:
    """Those that no other replaces, and that were given on this subject, even if it was renamed since."""
    replaced = {earlier for verdict in verdicts.values() for earlier in verdict.replaces}
    own_task, own_fields = _parts(subject)

    def concerns(verdict: Verdict) -> bool:
        task, fields = _parts(verdict.subject)
        if verdict.subject == subject or task != own_task or all(map(dataset.has_field, fields)):
            return verdict.subject == subject
        return task == "labels" or any(box.field in own_fields for box in verdict.finding.boxes)

    return [verdict for verdict in verdicts.values() if verdict.id not in replaced and concerns(verdict)]


def _parts(subject: str) -> tuple[str, list[str]]:
    task, _, fields = subject.partition(": ")
    return task, fields.split(", ")


def spares_of(verdict: Verdict) -> dict[str, Document]:
    """Their records, by sample id."""
    return {sample_id: _to_record(spare) for sample_id, spare in _spares(verdict)}


def _spares(verdict: Verdict) -> Iterator[tuple[str, Verdict]]:
    finding, adjustment = replace(shortened(verdict.finding), evidence=()), verdict.adjustment
    refitted = adjustment.proposals if adjustment else ()
    lists: list[tuple[Any, ...]] = [finding.boxes, finding.proposals, refitted, verdict.seen]
    by_frame: dict[str, tuple[list[Any], ...]] = defaultdict(lambda: ([], [], [], []))
    for number, items in enumerate(lists):
        for item in items:
            by_frame[item.sample_id][number].append(item)
    for sample_id, own in by_frame.items():
        boxes, proposals, adjusted, seen = map(tuple, own)
        if sample_id != finding.sample_id and (boxes or proposals or adjusted):
            cut = replace(finding, boxes=boxes, proposals=proposals)
            fit = adjustment and replace(adjustment, proposals=adjusted)
            yield sample_id, replace(verdict, finding=cut, seen=seen, adjustment=fit, whole_tracks=False)


def _recovered(dataset: fo.Dataset, key: str, field: str, ids: list[str]) -> Iterator[tuple[Verdict, str]]:
    """The verdicts that have spares but are not among `ids`, each keyed in the first frame that remains."""
    spares, whole, lost = defaultdict(list), set(ids), {"id": {"$gt": "", "$nin": ids}}
    for host in dataset._sample_collection.find({field: {"$elemMatch": lost}}, [field]):
        for record in (record for record in host[field] if record["id"] not in whole):
            spares[record["id"]].append((str(host["_id"]), _from_record(record, key)))
    for hosted in spares.values():
        hosted.sort(key=lambda pair: pair[0])
        (host_id, first), parts = hosted[0], [part for _, part in hosted]
        own = (seen.shape for seen in first.seen if seen.box in first.finding.boxes)
        x, y, z, *_, yaw = next((p.shape for p in first.finding.proposals), next(own, first.finding.shape))
        finding = replace(
            first.finding,
            sample_id=host_id,
            location=(x, y, z),
            yaw=yaw,
            boxes=tuple(box for part in parts for box in part.finding.boxes),
            proposals=tuple(proposal for part in parts for proposal in part.finding.proposals),
        )
        adjusted = tuple(p for part in parts if part.adjustment for p in part.adjustment.proposals)
        fit = first.adjustment and replace(first.adjustment, proposals=adjusted)
        yield (
            replace(first, finding=finding, seen=tuple(s for p in parts for s in p.seen), adjustment=fit),
            host_id,
        )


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
    found = _find_again(dataset, boxes | {seen.box for verdict, _ in lost.values() for seen in verdict.seen})
    moved = {old.sample_id: new.sample_id for old, new in found.items()}

    def relocated(proposals: tuple[Proposal, ...]) -> tuple[Proposal, ...]:
        return tuple(
            p._replace(
                sample_id=moved.get(p.sample_id, p.sample_id),
                target=p.target and found.get(p.target, p.target),
                identity_from=p.identity_from and found.get(p.identity_from, p.identity_from),
            )
            for p in proposals
        )

    for verdict, host_id in lost.values():
        finding, own = verdict.finding, tuple(found.get(box, box) for box in verdict.finding.boxes)
        if fit := verdict.adjustment:
            given = tuple(
                box._replace(sample_id=moved.get(box.sample_id, box.sample_id)) for box in fit.boxes
            )
            fit = replace(fit, boxes=given, proposals=relocated(fit.proposals))
        yield replace(
            verdict,
            finding=replace(finding, sample_id=host_id, boxes=own, proposals=relocated(finding.proposals)),
            seen=tuple(replace(seen, box=found.get(seen.box, seen.box)) for seen in verdict.seen),
            adjustment=fit,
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


def _to_record(verdict: Verdict) -> dict[str, Any]:
    return {"version": VERDICT_VERSION, **_RECORD.dump_python(verdict, mode="json", exclude={"key"})}


def _from_record(record: dict[str, Any], key: str) -> Verdict:
    check_version("verdict", record.get("version"), VERDICT_VERSION)
    try:
        return _RECORD.validate_python(record | {"key": key})
    except ValidationError as error:
        raise FixyError(f"The stored verdict {record.get('id')} is damaged: {error}") from None
