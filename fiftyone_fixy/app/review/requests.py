"""The one operator through which the panel reads and writes."""

import json
from collections import Counter
from collections.abc import Callable, Collection
from datetime import datetime, timedelta, timezone
from typing import Any

import fiftyone as fo
import fiftyone.operators as foo
from fiftyone.operators.executor import ExecutionContext

from ...acceptance.comparison import OUTCOMES
from ...acceptance.report import report_text
from ...dataset.review import views
from ...dataset.review.counts import count_by_attributes, groupable_fields
from ...dataset.review.extent import samples_of
from ...dataset.review.findings import Selection, findings_showing_in
from ...dataset.runs import list_records, list_runs
from ...errors import FixyError
from ...review import Entry, Review
from ...review.outlines import Plain
from ...review.verdicts import CONFIRMED
from ..sight import usual_run
from . import fixing, packing, spot_checks
from .lookup import entry_at, pulse_of, review_of, rework

MAX_BREAKDOWN_ROWS = 500
LOADING_S = 10  # how long before a sample is on show the App may have read it
_FILTERS = ("kind", "label", "scene")
APPLIED = "applied"  # a choice of the filter by verdict, as each of a redelivery's outcomes is


class ReviewRequest(foo.Operator):
    @property
    def config(self) -> foo.OperatorConfig:
        return foo.OperatorConfig(name="review_request", label="Fixy: review request", unlisted=True)

    def execute(self, ctx: ExecutionContext) -> Plain:
        params = dict(ctx.params)
        action, key, keys = params.pop("action", None), params.pop("key", None), list_runs(ctx.dataset)
        if action == "page" and key not in keys:
            key = usual_run(list_records(ctx.dataset)).key if keys else None
        try:
            if action not in ACTIONS:
                raise FixyError(f"The panel asked for {action!r}, which this release lacks. Reload the page")
            if action == "locate":
                params["shown"] = ctx.view
            auditor = str(params.pop("auditor", None) or "").strip() or None
            reply = ACTIONS[action](review_of(ctx.dataset, key, auditor), **params) if key else {}
        except FixyError as error:
            reply = {"problem": str(error)}
        # As text, since FiftyOne's encoder visits every value in Python.
        return {"json": json.dumps(reply | {"keys": keys, "key": key}, default=str)}


def page(
    review: Review,
    limit: int,
    offset: int,
    learn: bool,
    min_score: float,
    order: Any = "priority",
    verdict: str | None = None,
    shown: Collection[str] = (),
    since: str | None = None,
    **filters: str | None,
) -> Plain:
    """`shown` are the ids of the rows that the panel has, and `since` the pulse of the last page it got."""
    run, judged = review.current_run(), review.judged()
    if (pulse := pulse_of(review, judged)) == since:
        return {"pulse": pulse}
    if verdict in (APPLIED, *OUTCOMES):
        wanted = {name: [value] for name in _FILTERS if (value := filters.get(name))}
        chosen = Selection(**wanted, min_score=min_score)
        entries = [entry for entry in _listed(review, judged, verdict) if chosen.holds(entry.finding)]
        entries.sort(key=lambda entry: (-getattr(entry.finding, order), entry.finding.id))
        entries = entries[offset : offset + limit + 1]
    else:
        named: Plain = {f"{name}s": filters.get(name) for name in _FILTERS}
        options: Plain = {"verdicts": verdict, "learn": learn, "order": order, "min_score": min_score}
        entries = review.queue(limit + 1, offset, **options, **named)
    outcome = verdict if verdict in OUTCOMES else None
    return {
        "rows": [_row(entry) | {"outcome": outcome} for entry in entries[:limit]],
        "judged": [_row(e) for e in judged if e.finding.id in shown and (e.still_found or e.applied)],
        "more": len(entries) > limit,
        "tally": review.tally() | {"fixed": sum(entry.fixed for entry in judged)},
        "stamp": run.stamp,
        "pulse": pulse,
    }


def _listed(review: Review, judged: list[Entry], choice: str) -> list[Entry]:
    """These include findings that the run no longer has."""
    if choice == APPLIED:
        return [entry for entry in judged if entry.applied]
    by_finding = {(entry.finding.id, entry.finding.reason): entry for entry in judged}
    findings = getattr(rework(review), choice, [])
    return [by_finding.get((finding.id, finding.reason)) or Entry(finding) for finding in findings]


def summary(review: Review) -> Plain:
    totals: dict[str, Counter[str]] = {name: Counter() for name in _FILTERS}
    for values, count in count_by_attributes(review.dataset, review.key, list(totals)).items():
        for total, value in zip(totals.values(), values, strict=True):
            total[value] += count.findings
    fields = [field for field in groupable_fields(review.dataset) if field not in ("kind", "class", "scene")]
    outcomes = rework(review)
    return {name: sorted(total.items()) for name, total in totals.items()} | {
        "total": totals["kind"].total(),
        "outcome": [(name, len(getattr(outcomes, name))) for name in OUTCOMES if outcomes],
        "fields": fields,
        "auditor": review.auditor,
    }


def findings_in(review: Review, sample_id: str) -> Plain:
    dataset, key, layout = review.dataset, review.key, review.current_run().layout
    here = views.audited_sample(dataset, layout, sample_id)
    judged = {entry.finding.id: entry for entry in review.judged() if entry.still_found}
    rows = [
        _row(judged.get(found.id) or Entry(found)) | {"labels": views.selection_of(dataset, key, found, here)}
        for found in findings_showing_in(dataset, key, here, layout.group_slice)
    ]
    return {"rows": rows}


def keep_tags(review: Review, sample_id: str, open_s: float) -> Plain:
    """Annotate saves a box as it loaded it, `open_s` ago, without the tags that verdicts have added since."""
    here = views.audited_sample(review.dataset, review.current_run().layout, sample_id)
    loaded = datetime.now(timezone.utc) - timedelta(seconds=open_s + LOADING_S)
    since = (e for e in review.judged(CONFIRMED) if any(v.time > loaded for v in e.confirmations))
    return {"restored": any(here in samples_of(e.finding) for e in since) and review.restore_tags([here])}


def decide(
    review: Review,
    finding: Plain,
    status: str,
    verdict: str,
    seen: list[str],
    query: Plain | None,
    **remarks: Any,
) -> Plain:
    found = entry_at(review, finding).finding
    review.decide(found, status, known=seen, id=str(verdict), **remarks)
    return {"row": _row(review.entry(found)), "page": query and page(review, **query)}


def undo(review: Review, finding: Plain, verdict: str, query: Plain | None) -> Plain:
    found = entry_at(review, finding).finding
    review.undo(verdict)
    return {"row": _row(review.entry(found)), "page": query and page(review, **query)}


def locate(review: Review, finding: Plain, shown: fo.DatasetView) -> Plain:
    layout = review.current_run().layout
    return views.locate(review.dataset, review.key, layout, entry_at(review, finding).finding, shown)


def track_view(review: Review, finding: Plain) -> Plain:
    run, found = review.current_run(), entry_at(review, finding).finding
    view = views.track_view(review.dataset, review.key, found, run.surroundings.scene_of(found))
    return views.for_the_app(view, run.layout)


def relabel_view(review: Review) -> Plain:
    return views.for_the_app(review.relabel_view(), review.current_run().layout)


def breakdown(review: Review, by: str) -> Plain:
    table = review.breakdown(by)
    rows = table.head(MAX_BREAKDOWN_ROWS).rename_axis("value").reset_index()
    return {
        "rows": json.loads(rows.to_json(orient="records", date_format="iso")),
        "left_out": len(table) - len(rows),
    }


def export(review: Review, format: str) -> Plain:
    return {"text": review.export_text(format)[0]}


def report(review: Review) -> Plain:
    return {"text": report_text(review)[0]}


_HANDLERS: tuple[Callable[..., Plain], ...] = (
    *(page, summary, findings_in, keep_tags, decide, undo),
    *fixing.HANDLERS,
    *spot_checks.HANDLERS,
    *(locate, track_view, relabel_view, breakdown, export, report),
)
ACTIONS = {handler.__name__: handler for handler in _HANDLERS}


def _row(entry: Entry) -> Plain:
    score = entry.finding.score
    learned_score = score if entry.learned_score is None else entry.learned_score
    return packing.row(entry) | {
        "score": score,
        "learned_score": learned_score,
        "fixed": entry.fixed,
        "applied": entry.applied,
    }
