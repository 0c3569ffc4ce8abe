"""Gives a finding the auditor's boxes. All of one auditor's steps are kept in one verdict."""

from collections.abc import Callable, Sequence

from ..dataset.connection import collection_of
from ..dataset.review.adjusting import GivenBox
from ..dataset.review.extent import concerns_many
from ..dataset.review.fixing import SceneFixer
from ..dataset.review.verdicts import Verdict
from ..errors import FixyError
from .deciding import check_not_applied, record_verdict, withdraw_verdict, without
from .run import ReviewedRun
from .verdicts import CONFIRMED, DISPUTED, DRAWN_KINDS, UNREVIEWED, Entry


def own_steps(entry: Entry, auditor: str) -> Verdict | None:
    """The verdict that holds this auditor's latest steps."""
    return next((v for v in reversed(entry.standing) if v.adjusts and v.auditor == auditor), None)


def set_boxes(
    run: ReviewedRun,
    entry: Entry,
    boxes: Sequence[GivenBox],
    auditor: str,
    new_verdict: Callable[..., Verdict],
) -> Entry:
    """The entry with these boxes in place of its own, and the same status."""
    if not run.audits_labels:
        raise FixyError(f"The run {run.record.key!r} does not audit labels, so it has no fixes for them")
    if concerns_many(entry.as_found):
        raise FixyError("This finding is about a whole frame or drive. Only one object's fix can be adjusted")
    if entry.verdict == DISPUTED:
        raise FixyError("Auditors disagree about this finding. Confirm or dismiss it, and then adjust it")
    check_not_applied(entry)
    earlier = own_steps(entry, auditor)
    beneath = without(entry, [earlier] if earlier else [])
    if earlier and tuple(boxes) == beneath.adjustments:
        return withdraw_verdict(run, entry, earlier)

    adjustment = None
    if boxes:
        plan = run.surroundings.scene_of(entry.finding)
        fixer = SceneFixer(collection_of(plan), run.read_boxes(plan), run.record.key)
        adjustment = fixer.adjust(entry.as_found, boxes)
    # A spot check's object is adjusted only once it is found faulty.
    if entry.verdict == CONFIRMED or entry.finding.kind in DRAWN_KINDS:
        said = {"status": CONFIRMED, "note": entry.note, "label": entry.corrected_class}
        replaced = entry.verdicts
    else:
        said, replaced = {"status": UNREVIEWED}, tuple(v for v in entry.verdicts if v.status == UNREVIEWED)
    verdict = new_verdict(entry, [v.id for v in replaced], adjustment=adjustment, adjusts=True, **said)
    after = record_verdict(run, entry, verdict)[1]
    return withdraw_verdict(run, after, earlier) if earlier else after
