"""Tags findings' samples and boxes, and remembers which verdicts each tag is owed to.

A tag goes when the last verdict that claims it does. One that was there before is never claimed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

import fiftyone as fo

from ...errors import FixyError
from ...scene import Finding
from ..fields import check_writable
from ..reading.values import Document
from ..records import check_version
from .fields import label_fields, review_paths
from .rewriting import labels_in, rewrite_samples
from .verdicts import Verdict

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

    def add(tags: list[str], target: Target, ledgers: Document) -> None:
        if tag not in tags:
            tags.append(tag)
        for claims in ledgers.values():
            claims[:] = [claim for claim in claims if not _is_on(claim, target, tag)]

    check_taggable(dataset, findings)
    _retag(dataset, _targets(dataset, findings), add)


def claim_tag(dataset: fo.Dataset, verdict: Verdict, finding: Finding) -> None:
    key, tag = verdict.key, verdict.tag

    def claim(tags: list[str], target: Target, ledgers: Document) -> None:
        if tag in tags and not _is_claimed(ledgers, target, tag):
            return
        if tag not in tags:
            tags.append(tag)
        if (own := _claim(verdict.id, target, tag)) not in ledgers[key]:
            ledgers[key].append(own)

    _retag(dataset, _targets(dataset, [finding]), claim)


def release_tag(dataset: fo.Dataset, verdict: Verdict) -> None:
    key, tag = verdict.key, verdict.tag

    def release(tags: list[str], target: Target, ledgers: Document) -> None:
        if (own := _claim(verdict.id, target, tag)) in ledgers.get(key, ()):
            ledgers[key].remove(own)
            if tag in tags and not _is_claimed(ledgers, target, tag):
                tags.remove(tag)

    # The claims say where they are, so this holds after a rename or a merge, which changes samples' ids.
    if field := review_paths(dataset, "tagged").get(key):
        hosts = dataset._sample_collection.distinct("_id", {f"{field}.verdict": verdict.id})
        _retag(dataset, dict.fromkeys(map(str, hosts)), release)


def samples_of(finding: Finding) -> set[str]:
    """Every sample that a labeller has to visit."""
    return {finding.sample_id, *(each.sample_id for each in finding.boxes + finding.proposals)}


def _targets(dataset: fo.Dataset, findings: list[Finding]) -> dict[str, set[Target]]:
    targets: dict[str, set[Target]] = defaultdict(set)
    for finding in findings:
        for sample_id in samples_of(finding):
            targets[sample_id].add(THE_SAMPLE)
        for box in finding.boxes:
            if not dataset._is_frame_field(box.field):
                targets[box.sample_id].add((box.field, box.label_id))
    return targets


def _retag(
    dataset: fo.Dataset,
    targets: Mapping[str, set[Target] | None],
    retag: Callable[[list[str], Target, Document], None],
) -> None:
    """`targets` are by sample id. None stands for whatever is claimed there."""
    ledger_of = review_paths(dataset, "tagged")
    other_labels = fo.Classification, fo.Classifications, fo.Detection
    fields = [*dataset.get_field_schema(embedded_doc_type=other_labels), *label_fields(dataset)]

    def change(sample: Document) -> None:
        ledgers = {key: sample.get(field) or [] for key, field in ledger_of.items()}
        claims = [claim for claims in ledgers.values() for claim in claims]
        labels = {(f, str(label["_id"])): label for f in fields for label in labels_in(sample, f)[::-1]}
        for claim in claims:
            check_version("tag", claim.get("version"), CLAIM_VERSION)
            if claim["field"] not in (None, *fields):  # renamed since
                claim["field"] = next((f for f in fields if (f, claim["label_id"]) in labels), claim["field"])
        claimed = {(claim["field"], claim["label_id"]) for claim in claims}
        for target in targets[str(sample["_id"])] or claimed:
            # A box that has been deleted still has a claim to release.
            holder = sample if target == THE_SAMPLE else labels.get(target, {})  # type: ignore[arg-type]
            tags = holder.get("tags") or []
            retag(tags, target, ledgers)
            if tags:
                holder["tags"] = tags
        sample.update({field: ledgers[key] or None for key, field in ledger_of.items()})

    rewrite_samples(dataset, targets, ["tags", *fields, *ledger_of.values()], change)


def _claim(verdict_id: str, target: Target, tag: str) -> Document:
    field, label_id = target
    return {"version": CLAIM_VERSION, "verdict": verdict_id, "tag": tag, "field": field, "label_id": label_id}


def _is_on(claim: Document, target: Target, tag: str) -> bool:
    return (claim["tag"], claim["field"], claim["label_id"]) == (tag, *target)


def _is_claimed(ledgers: Document, target: Target, tag: str) -> bool:
    return any(_is_on(claim, target, tag) for claims in ledgers.values() for claim in claims)
