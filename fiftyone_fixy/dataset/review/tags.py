"""Tags findings' samples and boxes, and remembers which verdicts each tag is owed to.

A tag goes when the last verdict that claims it does. One that was there before is never claimed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import fiftyone as fo

from ...errors import FixyError
from ...scene import Finding
from ..reading.values import Document
from ..records import check_version
from .fields import check_writable, review_fields, reviewed_keys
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
    _retag(dataset._root_dataset, findings, add)


def claim_tag(dataset: fo.Dataset, verdict: Verdict) -> None:
    key, tag = verdict.key, verdict.tag

    def claim(tags: list[str], target: Target, ledgers: Document) -> None:
        if tag in tags and not _is_claimed(ledgers, target, tag):
            return
        if tag not in tags:
            tags.append(tag)
        if (own := _claim(verdict.id, target, tag)) not in ledgers[key]:
            ledgers[key].append(own)

    _retag(dataset, [verdict.finding], claim)


def release_tag(dataset: fo.Dataset, verdict: Verdict) -> None:
    key, tag = verdict.key, verdict.tag

    def release(tags: list[str], target: Target, ledgers: Document) -> None:
        if (own := _claim(verdict.id, target, tag)) in ledgers[key]:
            ledgers[key].remove(own)
            if tag in tags and not _is_claimed(ledgers, target, tag):
                tags.remove(tag)

    _retag(dataset, [verdict.finding], release)


def samples_of(finding: Finding) -> set[str]:
    """Every sample that a labeller has to visit."""
    return {
        finding.sample_id,
        *(box.sample_id for box in finding.boxes),
        *(p.sample_id for p in finding.proposals),
    }


def _retag(
    dataset: fo.Dataset, findings: list[Finding], retag: Callable[[list[str], Target, Document], None]
) -> None:
    targets: dict[str, set[Target]] = defaultdict(set)
    for finding in findings:
        for sample_id in samples_of(finding):
            targets[sample_id].add(THE_SAMPLE)
        for box in finding.boxes:
            if not dataset._is_frame_field(box.field):
                targets[box.sample_id].add((box.field, box.label_id))
    ledger_of = {key: review_fields(key).tagged for key in reviewed_keys(dataset)}

    def change(sample: Document) -> None:
        ledgers = {key: sample.get(field) or [] for key, field in ledger_of.items()}
        for claims in ledgers.values():
            for claim in claims:
                check_version("tag", claim.get("version"), CLAIM_VERSION)
        for target, holder in _holders(sample, targets[str(sample["_id"])]):
            tags = holder.get("tags") or []
            retag(tags, target, ledgers)
            if tags:
                holder["tags"] = tags
        sample.update({field: ledgers[key] or None for key, field in ledger_of.items()})

    label_fields = {field for wanted in targets.values() for field, _ in wanted if field}
    rewrite_samples(dataset, targets, ["tags", *label_fields, *ledger_of.values()], change)


def _holders(sample: Document, targets: set[Target]) -> Iterator[tuple[Target, Document]]:
    for field, label_id in targets:
        if field is None:
            yield THE_SAMPLE, sample
        else:
            # A box that has been deleted still has a claim to release.
            found = (label for label in labels_in(sample, field) if str(label["_id"]) == label_id)
            yield (field, label_id), next(found, {})


def _claim(verdict_id: str, target: Target, tag: str) -> Document:
    field, label_id = target
    return {"version": CLAIM_VERSION, "verdict": verdict_id, "tag": tag, "field": field, "label_id": label_id}


def _is_on(claim: Document, target: Target, tag: str) -> bool:
    return (claim["tag"], claim["field"], claim["label_id"]) == (tag, *target)


def _is_claimed(ledgers: Document, target: Target, tag: str) -> bool:
    return any(_is_on(claim, target, tag) for claims in ledgers.values() for claim in claims)
