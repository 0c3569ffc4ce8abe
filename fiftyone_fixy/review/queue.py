"""Puts a run's findings in the order in which an auditor should see them."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import islice

from ..dataset.review.findings import Selection, findings_keyed_in, stream_findings
from ..scene import Finding
from .learning import in_learned_order, lessons_of
from .run import ReviewedRun
from .verdicts import UNREVIEWED, Entry


def queue_page(
    run: ReviewedRun, selection: Selection, statuses: Collection[str], rows: slice, order: str, learn: bool
) -> list[Entry]:
    dataset, key, entries = run.dataset, run.record.key, run.verdicts.entries()
    judged = {entry.finding.id: entry for entry in entries if entry.still_found}
    lessons = lessons_of(run, entries) if learn and set(statuses) == {UNREVIEWED} else None

    def is_wanted(finding: Finding) -> bool:
        return (judged[finding.id].verdict if finding.id in judged else UNREVIEWED) in statuses

    ordered: Iterable[Finding]
    if UNREVIEWED in statuses:
        stream = stream_findings(dataset, key, selection, order)
        ordered = in_learned_order(((top, filter(is_wanted, group)) for top, group in stream), lessons, order)
    else:
        chosen = (e.finding for e in judged.values() if e.verdict in statuses and selection.holds(e.finding))
        ordered = sorted(chosen, key=lambda finding: (-getattr(finding, order), finding.id))
    page = list(islice(ordered, rows.start, rows.stop))
    whole = {f.id: f for f in findings_keyed_in(dataset, key, (f.sample_id for f in page))}
    return [
        replace(
            judged.get(f.id) or Entry(whole[f.id]),
            learned_score=(lessons.rescored(f) if lessons else f).score,
        )
        for f in page
        if f.id in whole
    ]
