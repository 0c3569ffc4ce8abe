"""Applied fixes. Each sample keeps a record of what a fix replaced there, written in the same update.

A fix spans many samples, so its records are PENDING while it is being written or taken back, and it is
whole if any of them is APPLIED. A record goes only once it is undone; until then it is KEPT.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import fiftyone as fo
from bson import ObjectId, json_util

from ...collector import collector_paused
from ...scene import BoxRef, Finding
from ..claims import hold_claim
from ..fields import check_writable, stored_schema, with_attributes
from ..reading import StoredScene
from ..reading.identities import track_key
from ..reading.values import Document, dig
from ..records import check_version, from_record, to_record
from ..runs import computed_attributes, find_run, list_runs, refresh
from .edits import MACHINE_MARK, BoxEdit, apply_edit, is_undone, undo_edit
from .fields import declare, label_fields, review_paths
from .rewriting import reload_samples, rewrite_samples, touched
from .verdicts import Verdict, new_id, read_verdicts

EDIT_VERSION = 2  # version 1 has a record for each box, with only the verdict, the finding's id and the undo
PENDING, APPLIED, KEPT = "pending", "applied", "kept"
_NO_IDS = {"label", *MACHINE_MARK}
FIELD_TOKEN = "fixy_fixed"  # in the label field's `info`, which a rename keeps


class EditedMeanwhileError(Exception):
    """A sample changed between reading its scene and writing the fixes."""


class NewFix(NamedTuple):
    verdict: Verdict
    finding: Finding
    edits: dict[str, list[BoxEdit]]  # by sample id


@dataclass
class AppliedFix:
    """The records of one fix, over all of its samples."""

    id: str
    key: str
    verdict: str
    finding: Finding | None  # without its lists; None in version 1
    samples: set[str] = field(default_factory=set)
    states: set[str] = field(default_factory=set)
    boxes: int = 0
    boxes_undone: int = 0  # back as they were, by hand or by a merge
    labels: set[BoxRef] = field(default_factory=set)  # those that it added, changed or deleted
    # The values that it took off boxes and put on them, track ids among them, with their sample and name.
    freed: set[tuple[str, str, Hashable]] = field(default_factory=set)
    taken: set[tuple[str, str, Hashable]] = field(default_factory=set)

    @property
    def whole(self) -> bool:
        return APPLIED in self.states

    @property
    def in_effect(self) -> bool:
        return self.whole and 2 * self.boxes_undone < max(self.boxes, 1)


class Ledger:
    """Reads and writes a dataset's applied fixes. It reads again only the samples that have changed."""

    def __init__(self, dataset: fo.Dataset) -> None:
        self._dataset, self._collection = dataset, dataset._sample_collection
        self._read: dict[tuple[Any, ...], list[AppliedFix]] = {}
        self._prepared: dict[tuple[str, str], tuple[str, str | None, list[str]]] = {}  # while editing

    def fixes(self) -> list[AppliedFix]:
        """Those of every key, the oldest first."""
        read: dict[tuple[Any, ...], list[AppliedFix]] = {}
        for key, path in review_paths(self._dataset, "applied").items():
            paths = ["last_modified_at", f"{path}.state", f"{path}.field"]
            hosts = list(self._collection.find({f"{path}.verdict": {"$gt": ""}}, paths))
            versions = {host["_id"]: (key, repr(host)) for host in hosts}
            read |= {version: self._read[version] for version in versions.values() if version in self._read}
            if changed := [host for host, version in versions.items() if version not in read]:
                finder = _FieldFinder(self._dataset)
                fields = {finder.field_of(record, key) for host in hosts for record in host[path]} - {None}
                with collector_paused():
                    for sample in self._collection.find({"_id": {"$in": changed}}, [path, *fields]):
                        parts = [_part(sample, record, key, finder) for record in sample.get(path) or ()]
                        read[versions[sample["_id"]]] = parts
        self._read, fixes = read, dict[str, AppliedFix]()
        for part in (part for parts in read.values() for part in parts):
            fix = fixes.setdefault(part.id, AppliedFix(part.id, part.key, part.verdict, part.finding))
            fix.samples |= part.samples
            fix.states |= part.states
            fix.labels |= part.labels
            fix.freed |= part.freed
            fix.taken |= part.taken
            fix.boxes, fix.boxes_undone = fix.boxes + part.boxes, fix.boxes_undone + part.boxes_undone
        return sorted(fixes.values(), key=lambda fix: fix.id)

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Makes the body the only one that applies or reverts."""
        busy = "Somebody else is applying or reverting fixes here. Try again after that"
        with hold_claim(self._collection.database, str(self._dataset._doc.id), "(fixes)", busy):
            refresh(self._dataset)
            self._prepared.clear()
            yield

    def take_back_unfinished(self) -> None:
        """Undoes what a stopped apply left half-written, and finishes a stopped revert."""
        self.revert([fix for fix in self.fixes() if PENDING in fix.states and not fix.whole])

    def replaced_in(self, stored: StoredScene) -> Iterator[Document]:
        """What reverting would bring back of this scene's boxes."""
        for path in review_paths(self._dataset, "applied").values():
            query = {"_id": {"$in": stored.sample_ids}, path: {"$ne": None}}
            for sample in self._collection.find(query, [path]):
                yield from (undo.get("before", {}) for record in sample[path] for undo in _undos(record))

    def apply(self, key: str, stored: StoredScene, fixes: Sequence[NewFix]) -> None:
        """Writes them all, with one update for each sample. The samples must be as `stored` read them."""
        labels = stored.scene.sources[0].field
        if (key, labels) not in self._prepared:
            path = declare(self._dataset, key)["applied"]
            check_writable(self._dataset, [*with_attributes(self._dataset, [labels]), path])
            self._prepared[key, labels] = path, _mark_field(self._dataset, labels), list_runs(self._dataset)
        path, token, runs = self._prepared[key, labels]
        as_read = dict(zip(stored.sample_ids, stored.last_modified_at, strict=True))
        parts: dict[str, list[tuple[Document, list[BoxEdit]]]] = defaultdict(list)
        for verdict, finding, by_sample in fixes:
            brief = to_record(replace(finding, boxes=(), proposals=(), evidence=()))
            header: Document = {"version": EDIT_VERSION, "state": PENDING, "field": [labels, token]}
            header |= {"fix": new_id(), "verdict": verdict.id, "tag": verdict.tag, "finding": brief}
            for sample_id, edits in by_sample.items():
                parts[sample_id].append((header, edits))
        ids = {header["fix"] for headers in parts.values() for header, _ in headers}

        def change(sample: Document) -> None:
            records = sample[path] = sample.get(path) or []
            if any(record.get("fix") in ids for record in records):
                return
            if sample.get("last_modified_at") != as_read[sample["_id"]] or dig(sample, labels) is None:
                raise EditedMeanwhileError
            for header, edits in parts[str(sample["_id"])]:
                try:
                    undos = [apply_edit(_boxes(sample, labels), edit) for edit in edits]
                except LookupError:
                    raise EditedMeanwhileError from None
                records.append(header | {"runs": runs, "undo": _as_text(undos)})

        rewrite_samples(self._dataset, parts, [labels, path, "last_modified_at"], change)
        self._set_state(path, parts, ids, APPLIED)

    def revert(self, fixes: Sequence[AppliedFix]) -> tuple[Counter[str], Counter[str]]:
        """By fix id, how many boxes were put back, and how many stay as they are."""
        if not fixes:
            return Counter(), Counter()
        dataset, finder, ids = self._dataset, _FieldFinder(self._dataset), {fix.id for fix in fixes}
        paths, samples = review_paths(dataset, "applied"), set().union(*(fix.samples for fix in fixes))
        claims = list(review_paths(dataset, "tagged").values())
        computed, edited = computed_attributes(dataset), set[str]()
        for key, path in paths.items():
            holding = {f"{path}.verdict": {"$in": [fix.verdict for fix in fixes]}}
            hosts = self._collection.find(holding, [f"{path}.field"])
            edited.update(
                filter(None, (finder.field_of(record, key) for host in hosts for record in host[path]))
            )
        check_writable(dataset, [*with_attributes(dataset, list(edited)), *paths.values()])
        for path in paths.values():
            self._set_state(path, samples, ids, PENDING)
        outcomes: dict[Any, list[tuple[str, bool]]] = {}

        def change(sample: Document) -> None:
            records = [(record, key) for key, path in paths.items() for record in sample.get(path) or ()]
            own_tags = {r.get("tag") for path in (*claims, *paths.values()) for r in sample.get(path) or ()}
            results, deleted, finished = list[tuple[str, bool]](), set[Any](), set[int]()
            # The newest first, since it may have edited what an earlier one wrote.
            for record, key in sorted(records, key=lambda pair: pair[0].get("fix", ""))[::-1]:
                undos, labels = _undos(record), finder.field_of(record, key)
                if _id_of(record) in ids and record.get("state") == PENDING:
                    boxes = _boxes(sample, labels) if labels and dig(sample, labels) else None
                    undone = [
                        boxes is not None
                        and undo["id"] not in deleted  # by a later fix, whose revert will bring it back
                        and undo_edit(boxes, undo | {"runs": record.get("runs", [key])}, computed, own_tags)
                        for undo in reversed(undos)
                    ][::-1]
                    results += [(_id_of(record), done) for done in undone]
                    undos = [undo for undo, done in zip(undos, undone, strict=True) if not done]
                    if undos:
                        record.update(version=EDIT_VERSION, state=KEPT, undo=_as_text(undos))
                    else:
                        finished.add(id(record))
                deleted |= {undo["id"] for undo in undos if undo["action"] == "delete"}
            for path in paths.values():
                sample[path] = [r for r in sample.get(path) or () if id(r) not in finished] or None
            outcomes[sample["_id"]] = results or outcomes.get(sample["_id"], [])

        rewrite_samples(dataset, samples, [*edited, *paths.values(), *claims], change)
        results = [result for results in outcomes.values() for result in results]
        restored = Counter(fix for fix, done in results if done)
        return restored, Counter(fix for fix, done in results if not done)

    def _set_state(self, path: str, sample_ids: Collection[str], ids: set[str], state: str) -> None:
        hosts, named = list(map(ObjectId, sample_ids)), {"$in": list(ids)}
        self._collection.update_many(
            {"_id": {"$in": hosts}, path: {"$type": "array"}},
            {"$set": {f"{path}.$[own].state": state, **touched()}},
            array_filters=[{"$or": [{"own.fix": named}, {"own.fix": None, "own.verdict": named}]}],
            hint="_id_",
        )
        reload_samples(self._dataset, hosts)


class _FieldFinder:
    """Tells which field a record's boxes are in now."""

    def __init__(self, dataset: fo.Dataset) -> None:
        self._dataset, self.candidates = dataset, label_fields(dataset)
        self._marked, self._audited = _marked_fields(stored_schema(dataset)), dict[str, str | None]()

    def field_of(self, record: Document, key: str) -> str | None:
        name, token = record.get("field") or (self._audited_by(key), None)
        name = self._marked.get(token, name)
        return name if name in self.candidates else None

    def _audited_by(self, key: str) -> str | None:
        if key not in self._audited:
            if run := find_run(self._dataset, key):
                self._audited[key] = run.layout.get("label_field")
            else:
                subjects = (v.subject for v in read_verdicts(self._dataset, {}).values() if v.key == key)
                self._audited[key] = next(subjects, "").partition(": ")[2]
        return self._audited[key]


def _marked_fields(schema: Mapping[str, Document]) -> dict[str | None, str]:
    """By token, the first field that has it. Copies of a field have it too, and come later."""
    return {info[FIELD_TOKEN]: name for name, info in reversed(list(schema.items())) if FIELD_TOKEN in info}


def _mark_field(dataset: fo.Dataset, labels: str) -> str | None:
    """A token by which the field is known whatever it is renamed to. A nested one is known by name alone."""
    schema = stored_schema(dataset)
    if labels not in schema:
        return None
    if _marked_fields(schema).get(token := schema[labels].get(FIELD_TOKEN)) != labels:
        dataset._sample_collection.database.datasets.update_one(
            {"_id": dataset._doc.id, "sample_fields.name": labels},
            {"$set": {"sample_fields.$.info": schema[labels] | {FIELD_TOKEN: (token := str(ObjectId()))}}},
        )
        refresh(dataset)
    return token


def _part(sample: Document, record: Document, key: str, fields: _FieldFinder) -> AppliedFix:
    undos, labels = [undo for undo in _undos(record) if undo.get("after") != {}], fields.field_of(record, key)
    boxes = _boxes(sample, labels) if labels else []
    finding = from_record(record["finding"]) if isinstance(record["finding"], dict) else None
    state, undone = record.get("state", APPLIED), sum(is_undone(boxes, undo) for undo in undos)
    sample_id = str(sample["_id"])
    freed, taken = (
        {
            (sample_id, name, track_key(value))
            for undo in undos
            for name, value in undo.get(side, {}).items()
            if name not in _NO_IDS and track_key(value) is not None
        }
        for side in ("before", "after")
    )
    written = {BoxRef(sample_id, labels or "", str(undo["id"])) for undo in undos}
    fix = _id_of(record), key, record["verdict"], finding
    return AppliedFix(*fix, {sample_id}, {state}, len(undos), undone, written, freed, taken)


def _id_of(record: Document) -> str:
    return record.get("fix") or record["verdict"]


def _as_text(undos: list[Document]) -> str:
    """Or FiftyOne would take the raw boxes for documents of its own."""
    return json.dumps(undos, default=json_util.default)


def _undos(record: Document) -> list[Document]:
    check_version("applied fix", record.get("version"), EDIT_VERSION)
    undos = json_util.loads(record["undo"])
    return undos if isinstance(undos, list) else [undos]


def _boxes(sample: Document, field: str) -> list[Document]:
    container = dig(sample, field) or {}
    container["detections"] = container.get("detections") or []
    return container["detections"]
