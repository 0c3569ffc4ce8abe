"""Records and withdraws verdicts, and keeps the tags in step with those that stand."""

from dataclasses import replace

import fiftyone as fo

from ..dataset.fields import check_writable
from ..dataset.review import fields, tags
from ..dataset.review.verdicts import Verdict, add_verdict, remove_verdict
from ..errors import FixyError
from .verdicts import CONFIRMED, Entry


def record_verdict(dataset: fo.Dataset, entry: Entry, verdict: Verdict) -> None:
    """Doing it again finishes an attempt that failed halfway."""
    fields.declare(dataset, verdict.key)
    entry = _without(entry, verdict)
    after = replace(entry, verdicts=(*entry.verdicts, verdict))
    _check(dataset, entry, after, verdict)
    add_verdict(dataset, verdict)  # before the tags: a crash then leaves none that nothing accounts for
    _move_tags(dataset, entry, after)


def withdraw_verdict(dataset: fo.Dataset, entry: Entry, verdict: Verdict) -> None:
    fields.declare(dataset, verdict.key)
    after = _without(entry, verdict)
    _check(dataset, entry, after, verdict)
    _move_tags(dataset, entry, after)
    remove_verdict(dataset, verdict)


def _without(entry: Entry, verdict: Verdict) -> Entry:
    return replace(entry, verdicts=tuple(other for other in entry.verdicts if other.id != verdict.id))


def _confirmations(entry: Entry) -> dict[str, Verdict]:
    return {verdict.id: verdict for verdict in entry.confirmations}


def _check(dataset: fo.Dataset, before: Entry, after: Entry, verdict: Verdict) -> None:
    check_writable(dataset, [fields.review_paths(dataset, p)[verdict.key] for p in ("verdicts", "tagged")])
    held, due = _confirmations(before).keys(), _confirmations(after).keys()
    if held != due:
        tags.check_taggable(dataset, [before.finding])
    if before.applied and (after.verdict != CONFIRMED or not held <= due):
        raise FixyError("This finding's proposal is in the labels. Revert it before changing the verdict")


def _move_tags(dataset: fo.Dataset, before: Entry, after: Entry) -> None:
    held, due = _confirmations(before), _confirmations(after)
    for verdict in (due[name] for name in due.keys() - held.keys()):
        tags.claim_tag(dataset, verdict, after.finding)
    for verdict in (held[name] for name in held.keys() - due.keys()):
        tags.release_tag(dataset, verdict)
