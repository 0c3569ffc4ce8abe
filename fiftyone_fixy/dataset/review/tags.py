"""Tags findings' samples and boxes, and remembers which verdicts each tag is owed to.

A tag goes when the last verdict that claims it does. One that was there before is never claimed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

import bson
import fiftyone as fo
from bson import ObjectId
from bson.raw_bson import RawBSONDocument
from pymongo import UpdateOne

from ...errors import FixyError
from ...scene import Finding
from ..fields import check_writable
from ..reading.values import Document
from ..records import check_version
from .extent import samples_of
from .fields import label_fields, review_paths
from .rewriting import labels_in, touched, update_samples
from .verdicts import Verdict, spares_of

CLAIM_VERSION = 1

Target = tuple[str | None, str | None]  # a box's field and id; both None for the sample itself
THE_SAMPLE: Target = (None, None)


def check_tag(tag: str) -> None:
    if not isinstance(tag, str) or not tag.strip():
        raise FixyError(f"tag must be some text, not {tag!r}")


def check_taggable(dataset: fo.Dataset, findings: Iterable[Finding]) -> None:
    fields = {box.field for finding in findings for box in finding.boxes}
    check_writable(dataset, ["tags", *fields, *(f"{field}.detections.tags" for field in fields)])


def add_tag(dataset: fo.Dataset, findings: list[Finding], tag: str) -> None:
    """Tags for good: no undo of a verdict will take these away."""

    def add(tags: list[str] | None, target: Target, ledgers: Document) -> None:
        if tags is not None and tag not in tags:
            tags.append(tag)
        for claims in ledgers.values():
            claims[:] = [claim for claim in claims if not _is_on(claim, target, tag)]

    check_taggable(dataset, findings)
    _retag(dataset, _targets(dataset, findings), add)


def claim_tag(dataset: fo.Dataset, verdict: Verdict, finding: Finding) -> None:
    """Also stores the verdict's spares, which go on the same samples."""
    key, tag = verdict.key, verdict.tag

    def claim(tags: list[str] | None, target: Target, ledgers: Document) -> None:
        if tags is None or (tag in tags and not _is_claimed(ledgers, target, tag)):
            return
        if tag not in tags:
            tags.append(tag)
        if (own := _claim(verdict.id, target, tag)) not in ledgers[key]:
            ledgers[key].append(own)

    field, spares = review_paths(dataset, "spares")[key], spares_of(verdict)
    targets = {sample_id: set[Target]() for sample_id in spares} | _targets(dataset, [finding])
    _retag(dataset, targets, claim, (field, spares))


def release_tag(dataset: fo.Dataset, verdict: Verdict) -> None:
    key, tag = verdict.key, verdict.tag

    def release(tags: list[str] | None, target: Target, ledgers: Document) -> None:
        if (own := _claim(verdict.id, target, tag)) in ledgers.get(key, ()):
            ledgers[key].remove(own)
            if tags and tag in tags and not _is_claimed(ledgers, target, tag):
                tags.remove(tag)

    # The claims say where they are, so this holds after a rename or a merge, which changes samples' ids.
    if field := review_paths(dataset, "tagged").get(key):
        hosts = dataset._sample_collection.distinct("_id", {f"{field}.verdict": verdict.id})
        _retag(dataset, dict.fromkeys(map(str, hosts)), release)


def restore_tags(dataset: fo.Dataset, sample_ids: Iterable[str]) -> int:
    """Puts back those that verdicts claim in these samples, and says how many were missing."""
    restored = set()

    def restore(tags: list[str] | None, target: Target, ledgers: Document) -> None:
        for claim in (claim for claims in ledgers.values() for claim in claims):
            if tags is not None and claim["tag"] not in tags and _is_on(claim, target, claim["tag"]):
                tags.append(claim["tag"])
                restored.add((claim["verdict"], target))

    _retag(dataset, dict.fromkeys(filter(ObjectId.is_valid, sample_ids)), restore)
    return len(restored)


def _targets(dataset: fo.Dataset, findings: list[Finding]) -> dict[str, set[Target]]:
    targets: dict[str, set[Target]] = defaultdict(set)
    for finding in findings:
        for sample_id in samples_of(finding):
            targets[sample_id].add(THE_SAMPLE)
        on_frames = set(filter(dataset._is_frame_field, {box.field for box in finding.boxes}))
        for box in (box for box in finding.boxes if box.field not in on_frames):
            targets[box.sample_id].add((box.field, box.label_id))
    return targets


def _retag(
    dataset: fo.Dataset,
    targets: Mapping[str, set[Target] | None],
    retag: Callable[[list[str] | None, Target, Document], None],
    spares: tuple[str, Mapping[str, Document]] | None = None,
) -> None:
    """`targets` are by sample id, and None stands for whatever is claimed there.

    Only ids and tags are read, and only the tags that change are written. A deleted box's tags are None.
    """
    ledger_of = review_paths(dataset, "tagged")
    fields = sorted({field for own in targets.values() for field, _ in own or () if field})
    if None in targets.values():
        others = fo.Classification, fo.Classifications, fo.Detection
        fields = [*dataset.get_field_schema(embedded_doc_type=others), *label_fields(dataset)]
    roots = {field: root for field in fields if (root := _root_of(dataset, field))}

    def update_for(read: RawBSONDocument) -> UpdateOne | None:
        sample = bson.decode(read.raw)
        ledgers = {
            key: [dict(claim) for claim in sample.get(field) or ()] for key, field in ledger_of.items()
        }
        claims = [claim for claims in ledgers.values() for claim in claims]
        labels = {(f, str(label["_id"])): label for f in roots for label in labels_in(sample, f)[::-1]}
        for claim in claims:
            check_version("tag", claim.get("version"), CLAIM_VERSION)
            if claim["field"] not in (None, *roots) and not _root_of(
                dataset, claim["field"]
            ):  # renamed since
                claim["field"] = next((f for f in roots if (f, claim["label_id"]) in labels), claim["field"])
        change, own = _Change(sample), targets[sample_id := str(sample["_id"])]
        for target in {(claim["field"], claim["label_id"]) for claim in claims} if own is None else own:
            holder = sample if target == THE_SAMPLE else labels.get(target)  # type: ignore[arg-type]
            retag(tags := list(holder.get("tags") or ()) if holder else None, target, ledgers)
            if holder and tags != (holder.get("tags") or []):
                change.set_tags(holder, tags, target[0], roots.get(target[0] or ""))
        for key, field in ledger_of.items():
            change.set_field(field, ledgers[key] or None)
        if spares and sample_id in spares[1]:
            change.append(spares[0], spares[1][sample_id])
        return change.update()

    paths = [f"{root}.{name}" for root in roots.values() for name in ("_id", "tags")]
    paths += [f"{spares[0]}.id"] if spares else []
    update_samples(dataset, targets, ["tags", *paths, *ledger_of.values()], update_for)


class _Change:
    """An update to one sample that matches only while what it replaces is as it was read."""

    def __init__(self, sample: Document) -> None:
        self._sample, self._values, self._pushed = sample, dict[str, object](), dict[str, Document]()
        self._conditions: list[Document] = []
        self._filters: list[Mapping[str, object]] = []

    def set_field(self, field: str, value: object) -> None:
        self._conditions.append({field: {"$eq": self._sample.get(field)}})
        if value != self._sample.get(field):
            self._values[field] = value

    def append(self, field: str, record: Document) -> None:
        """Unless the list has a record with its id."""
        if (listed := self._sample.get(field)) is None:
            self.set_field(field, [record])
        elif all(other["id"] != record["id"] for other in listed):
            self._conditions.append({f"{field}.id": {"$ne": record["id"]}, field: {"$type": "array"}})
            self._pushed[field] = record

    def set_tags(self, holder: Document, tags: object, field: str | None, root: str | None) -> None:
        as_read = {"_id": holder["_id"], "tags": {"$eq": holder.get("tags")}}
        if root is None:
            self.set_field("tags", tags)
        elif root == field:  # the field holds one label
            self._conditions.append({f"{root}.{name}": value for name, value in as_read.items()})
            self._values[f"{root}.tags"] = tags
        else:
            self._conditions.append({root: {"$elemMatch": as_read}})
            self._values[f"{root}.$[{(box := f'box{len(self._filters)}')}].tags"] = tags
            self._filters.append({f"{box}.{name}": value for name, value in as_read.items()})

    def update(self) -> UpdateOne | None:
        if not (self._values or self._pushed):
            return None
        match, values = {"_id": self._sample["_id"], "$and": self._conditions}, self._values | touched()
        change = {"$set": values} | ({"$push": self._pushed} if self._pushed else {})
        return UpdateOne(match, change, array_filters=self._filters or None, hint="_id_")


def _root_of(dataset: fo.Dataset, field: str) -> str | None:
    """The path of the field's list of labels, or of its one label. None if there is no such field."""
    if (kind := getattr(dataset.get_field(field), "document_type", None)) is None:
        return None
    return f"{field}.{name}" if (name := getattr(kind, "_LABEL_LIST_FIELD", None)) else field


def _claim(verdict_id: str, target: Target, tag: str) -> Document:
    field, label_id = target
    return {"version": CLAIM_VERSION, "verdict": verdict_id, "tag": tag, "field": field, "label_id": label_id}


def _is_on(claim: Document, target: Target, tag: str) -> bool:
    return (claim["tag"], claim["field"], claim["label_id"]) == (tag, *target)


def _is_claimed(ledgers: Document, target: Target, tag: str) -> bool:
    return any(_is_on(claim, target, tag) for claims in ledgers.values() for claim in claims)
