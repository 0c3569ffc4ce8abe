"""What a spot check's verdicts show, in figures and in words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...dataset.review.spot_checks import Draw
from ...geometry import NDArrayFloat
from ...phrases import counted
from ...review.verdicts import CONFIRMED, DISMISSED, UNREVIEWED, Entry
from .betting import CONFIDENCE, Urn

ACCEPT, REJECT, UNDECIDED = "accept", "reject", "undecided"
_ENOUGH = 30  # verdicts; with fewer, an estimate would mislead
BLIND_SPOTS = (
    "It cannot see unlabelled objects that no witness saw or the audit did not report, labels outside "
    "the audit's view, classes and range, or mistakes that the auditor overlooks."
)


@dataclass(frozen=True)
class Decision:
    outcome: str  # "accept", "reject" or "undecided"
    threshold: float
    share: float | None  # of faulty objects: an estimate, unlike the interval
    low: float
    high: float
    judged: int
    faulty: int
    open: int  # skipped or disputed
    more: int | None  # about how many verdicts a decision still takes; None if judging on will not bring one
    title: str
    lines: tuple[str, ...]  # the result, and then its small print
    exact: bool = False  # every object has been judged
    superseded: bool = False  # by a redelivery

    def __str__(self) -> str:
        return "\n".join([self.title, *self.lines])


def urn_of(draw: Draw) -> Urn:
    weight, unlabelled = zip(*((drawn.weight, drawn.unlabelled) for drawn in draw.objects), strict=True)
    return Urn(np.array(weight), np.array(unlabelled), draw.total_weight, draw.labelled, draw.unlabelled)


def verdicts_of(entries: Sequence[Entry]) -> NDArrayFloat:
    """As an urn takes them. `entries` are in the order drawn; whatever precedes the last verdict is open."""
    said = [entry.verdict for entry in entries]
    reached = max((n + 1 for n, verdict in enumerate(said) if verdict != UNREVIEWED), default=0)
    return np.array([{CONFIRMED: 1, DISMISSED: 0}.get(verdict, np.nan) for verdict in said[:reached]])


def outcome_of(draw: Draw, verdicts: NDArrayFloat) -> str:
    urn, threshold = urn_of(draw), draw.threshold
    if (share := urn.exact_share(verdicts)) is not None:
        return ACCEPT if share <= threshold else REJECT
    accepted, rejected = urn.within(verdicts, threshold).any(), urn.above(verdicts, threshold).any()
    return UNDECIDED if accepted == rejected else ACCEPT if accepted else REJECT


def decide(draw: Draw, entries: Sequence[Entry], caveats: Sequence[str] = ()) -> Decision:
    urn, threshold, verdicts = urn_of(draw), draw.threshold, verdicts_of(entries)
    faulty, judged = int(np.nansum(verdicts)), int(np.isfinite(verdicts).sum())
    outcome, share = outcome_of(draw, verdicts), urn.exact_share(verdicts)
    if share is not None:
        exact, low, high = True, share, share
    else:
        exact, (low, high), share = False, urn.interval(verdicts), urn.estimate(verdicts)
        share = None if share is None else min(max(share, low), high)
    more = 0 if outcome != UNDECIDED else urn.verdicts_to_decide(verdicts, threshold) or None
    limit, left_open = f"{100 * threshold:g}%", len(verdicts) - judged
    hindrance = "settle those left open" if left_open else "too close to call"
    title = {
        ACCEPT: f"Accept: at most {limit} of the objects are faulty",
        REJECT: f"Reject: more than {limit} of the objects are faulty",
        UNDECIDED: f"Undecided at {limit}: " + (f"judge about {more:,} more" if more else hindrance),
    }[outcome]

    lines = []
    if exact:
        lines.append(f"Exactly {share:.1%} are faulty. Judged: all {judged:,}, of which {faulty:,} faulty.")
    elif judged:
        estimate = f" The estimate is {share:.1%}." if judged >= _ENOUGH else ""
        lines.append(
            f"With {CONFIDENCE:.0%} confidence, {low:.1%} to {high:.1%} are faulty.{estimate} "
            f"Judged: {judged:,}, of which {faulty:,} faulty."
        )
    if outcome == UNDECIDED and (least := urn.verdicts_to_accept(np.nan_to_num(verdicts), threshold)):
        lines.append(
            f"Accepting takes {counted(least, 'more verdict')} if all are sound. "
            f"The nearer the truth is to {limit}, the longer it takes."
        )
    if left_open:
        lines.append(f"Left open, which counts against either decision: {left_open:,}.")
    if revised := sum(map(_was_revised, entries)):
        lines.append(f"Objects whose verdict was changed or taken back: {revised:,}.")
    lines += [*caveats, *draw.caveats]
    lines.append(
        f"Spot check {draw.number} was drawn on {draw.time[:10]} with seed {draw.seed}, from "
        f"{draw.labelled:,} labelled objects and {draw.unlabelled:,} that may lack labels. "
        "Suspects are drawn more often, and weighed less to match."
    )
    return Decision(
        outcome,
        threshold,
        share,
        low,
        high,
        judged,
        faulty,
        left_open,
        more,
        title,
        (*lines, BLIND_SPOTS),
        exact,
    )


def _was_revised(entry: Entry) -> bool:
    standing = {verdict.status for verdict in entry.standing}
    return bool({verdict.status for verdict in entry.verdicts} & {CONFIRMED, DISMISSED} - standing)
