"""Records and withdraws verdicts, and keeps the tags in step with those that stand."""

from collections.abc import Iterable
from dataclasses import replace

import fiftyone as fo

from ..dataset.fields import check_writable
from ..dataset.review import fields, tags
from ..dataset.review.extent import RUINED_DRIVE, concerns_many
from ..dataset.review.labels import MAX_COPIED, boxes_concerned, labels_on_tracks, look_at, places_of
from ..dataset.review.verdicts import Verdict, add_verdict, remove_verdict
from ..errors import FixyError
from .run import ReviewedRun
from .verdicts import CONFIRMED, DISMISSED, Entry


def record_verdict(run: ReviewedRun, entry: Entry, verdict: Verdict) -> tuple[Verdict, Entry]:
    """Stores it with the labels as they are now, and returns that and the entry afterwards.

    Doing it again finishes an attempt that failed halfway.
    """
    entry = without(entry, [verdict])
    verdict = _with_labels(run, entry.with_verdicts([*entry.verdicts, verdict]), verdict)
    after = entry.with_verdicts([*entry.verdicts, verdict])
    _check(run.dataset, entry, after, verdict)
    # Before the tags: a crash then leaves none that nothing accounts for.
    add_verdict(run.dataset, verdict, with_spares=verdict.status != CONFIRMED)
    run.verdicts.remember(verdict, entry)
    _move_tags(run.dataset, entry, after)
    return verdict, after


def withdraw_verdict(run: ReviewedRun, entry: Entry, verdict: Verdict) -> Entry:
    after = without(entry, [verdict])
    _check(run.dataset, entry, after, verdict)
    _move_tags(run.dataset, entry, after)
    remove_verdict(run.dataset, verdict)
    return after


def without(entry: Entry, verdicts: Iterable[Verdict]) -> Entry:
    ids = {verdict.id for verdict in verdicts}
    return entry.with_verdicts(other for other in entry.verdicts if other.id not in ids)


def check_not_applied(entry: Entry) -> None:
    if entry.applied:
        raise FixyError("This finding's proposal is in the labels. Revert it before changing the verdict")


def _with_labels(run: ReviewedRun, entry: Entry, verdict: Verdict) -> Verdict:
    """A dismissal keeps its whole tracks, to tell later whether a longer finding on them is new damage."""
    finding, field = entry.finding, run.audited_field
    proposed = {proposal.sample_id for proposal in finding.proposals}  # these show the object's path already
    boxes = [box for box in boxes_concerned(finding) if box.field == field or box.sample_id not in proposed]
    whole = False
    if verdict.status == DISMISSED and run.audits_labels and not concerns_many(finding):
        frames = run.surroundings.scene_of(finding).sample_ids
        rest = labels_on_tracks(
            run.dataset, verdict.key, [box for box in boxes if box.field == field], frames
        )
        boxes, whole = [*boxes, *rest[:MAX_COPIED]], len(rest) <= MAX_COPIED
    seen = look_at(run.dataset, boxes, run.layout.id_attr, field, places_of(finding))
    return replace(verdict, seen=seen, whole_tracks=whole)


def _confirmations(entry: Entry) -> dict[str, Verdict]:
    return {verdict.id: verdict for verdict in entry.confirmations}


def _check(dataset: fo.Dataset, before: Entry, after: Entry, verdict: Verdict) -> None:
    paths = fields.declare(dataset, verdict.key)
    check_writable(dataset, [paths[part] for part in ("verdicts", "spares", "tagged")])
    held, due = _confirmations(before).keys(), _confirmations(after).keys()
    if held != due:
        tags.check_taggable(dataset, [before.finding])
    if after.verdict != CONFIRMED or not held <= due:
        check_not_applied(before)


def _move_tags(dataset: fo.Dataset, before: Entry, after: Entry) -> None:
    held, due = _confirmations(before), _confirmations(after)
    for verdict in (due[name] for name in due.keys() - held.keys()):
        tags.claim_tag(dataset, verdict, after.finding)
    for verdict in (held[name] for name in held.keys() - due.keys()):
        tags.release_tag(dataset, verdict)


def audit_if_due(run: ReviewedRun, before: Entry, after: Entry) -> None:
    """A ruined drive is audited no further until somebody denies that it is ruined."""
    denied = [any(verdict.status == DISMISSED for verdict in entry.standing) for entry in (before, after)]
    if before.finding.kind == RUINED_DRIVE and before.still_found and denied[0] != denied[1]:
        run.audit_changes(
            f"The verdict is stored, but the drive {before.finding.scene!r} was not audited again"
        )
