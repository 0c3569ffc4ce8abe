"""Applies what the verdicts so far teach to findings that were scored before them."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

from ..dataset.review.findings import Selection, stream_findings
from ..dataset.runs import dataset_id
from ..engine import Model
from ..engine.lessons import Lessons
from ..errors import FixyError
from ..scene import Finding
from .run import ReviewedRun
from .verdicts import CONFIRMED, DISMISSED, Entry

MIN_LOOKAHEAD = 500  # findings from this far down the queue can rise to the top
MAX_LOOKAHEAD = 10_000  # and one can sink this far


def lessons_of(run: ReviewedRun, entries: Sequence[Entry]) -> Lessons:
    """Those that the run's model brought from other datasets, and those of these entries."""
    decided = (entry for entry in entries if entry.verdict in (CONFIRMED, DISMISSED))
    latest = [(max(entry.verdicts, key=attrgetter("time")), entry.verdict == CONFIRMED) for entry in decided]
    verdicts = [(v.finding, confirmed) for v, confirmed in sorted(latest, key=lambda pair: pair[0].time)]
    return (run.model.lessons if run.model else Lessons()).taught(dataset_id(run.dataset), verdicts)


def taught_model(run: ReviewedRun) -> Model:
    if run.model is None:
        raise FixyError(f"The run {run.record.key!r} has no model to save. Run the audit again")
    return replace(run.model, lessons=lessons_of(run, run.verdicts.entries()))


def standing_findings(run: ReviewedRun, min_score: float) -> Iterator[Finding]:
    """Those that score so much once the verdicts are heeded. None that was confirmed sinks."""
    entries = run.verdicts.entries()
    lessons, verdict = lessons_of(run, entries), {e.finding.id: e.verdict for e in entries if e.still_found}
    taught = lessons.examples or (run.model and run.model.lessons.examples)
    selection = Selection(min_score=0.0 if taught else min_score)
    for _, findings in stream_findings(run.dataset, run.record.key, selection, "score"):
        for finding in (f for f in findings if verdict.get(f.id) != DISMISSED):
            score = lessons.rescored(finding).score
            if verdict.get(finding.id) == CONFIRMED:
                score = max(score, Lessons().rescored(finding).score)
            if score >= min_score:
                yield finding


def in_learned_order(
    stream: Iterable[tuple[float, Iterable[Finding]]], lessons: Lessons | None, by: str = "priority"
) -> Iterator[Finding]:
    """Findings by priority or score, as stored or else after the lessons, reading no more than it must.

    The stream gives groups in falling order of a number that none of theirs exceeds.
    """
    waiting: list[tuple[float, int, Finding]] = []
    lookahead, arrivals = MIN_LOOKAHEAD if lessons and lessons.examples else 0, 0
    for ceiling, findings in stream:
        while len(waiting) > lookahead and (-waiting[0][0] >= ceiling or len(waiting) > MAX_LOOKAHEAD):
            yield heapq.heappop(waiting)[-1]
        for finding in findings:
            rank = getattr(lessons.rescored(finding) if lessons else finding, by)
            heapq.heappush(waiting, (-rank, arrivals := arrivals + 1, finding))
    while waiting:
        yield heapq.heappop(waiting)[-1]
