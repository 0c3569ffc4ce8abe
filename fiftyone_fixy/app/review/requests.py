"""The one operator through which the panel reads and writes."""

import json
from collections import Counter
from collections.abc import Callable, Collection
from hashlib import blake2b
from typing import Any, TypeVar

import fiftyone as fo
import fiftyone.operators as foo
from fiftyone.operators.executor import ExecutionContext

from ...acceptance.report import report_text
from ...acceptance.spot_check.drawing import ID_PREFIX
from ...dataset.review import views
from ...dataset.review.counts import count_by_attributes, groupable_fields
from ...dataset.review.findings import findings_showing_in
from ...dataset.runs import list_records, list_runs
from ...errors import FixyError
from ...review import Entry, Review
from ...review.outlines import Plain
from ...review.picture import Picture
from ...scene import Finding
from ..sight import usual_run
from . import packing, spot_checks

MAX_BREAKDOWN_ROWS = 500
KEPT = 8  # reviews, and pictures

T = TypeVar("T")

_reviews: dict[tuple[int, str, str | None], Review] = {}
_pictures: dict[tuple[Review, str], Picture] = {}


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
            reply = ACTIONS[action](_review(ctx.dataset, key, auditor), **params) if key else {}
        except FixyError as error:
            reply = {"problem": str(error)}
        # As text, since FiftyOne's encoder visits every value in Python.
        return {"json": json.dumps(reply | {"keys": keys, "key": key}, default=str)}


def _review(dataset: fo.Dataset, key: str, auditor: str | None) -> Review:
    """Kept between requests, for the verdicts that it has matched and the scenes that it has listed."""
    name = id(dataset), key, auditor
    return _keep(_reviews, name, _reviews.get(name) or Review(dataset, key, auditor))


def _picture(review: Review, address: Plain, afresh: bool = False) -> Picture:
    """Kept for the requests that follow the first, so that they get the same frames without reading them."""
    name = review, address["id"]
    kept = None if afresh else _pictures.get(name)
    return _keep(_pictures, name, kept or review.picture(_finding(review, address)))


def _keep(latest: dict[Any, T], name: Any, value: T) -> T:
    latest.pop(name, None)
    latest[name] = value
    for oldest in list(latest)[:-KEPT]:
        latest.pop(oldest, None)
    return value


def page(
    review: Review,
    limit: int,
    offset: int,
    learn: bool,
    min_score: float,
    order: Any = "priority",
    shown: Collection[str] = (),
    since: str | None = None,
    **filters: str | None,
) -> Plain:
    """`shown` are the ids of the rows that the panel has, and `since` the pulse of the last page it got."""
    stamp, judged = review.current_run().stamp, [entry for entry in review.judged() if entry.still_found]
    said = sorted((entry.finding.id, entry.fixed, [v.id for v in entry.verdicts]) for entry in judged)
    if (pulse := blake2b(repr((stamp, said)).encode(), digest_size=8).hexdigest()) == since:
        return {"pulse": pulse}
    chosen: Plain = {f"{name}s": value for name, value in filters.items()}
    entries = review.queue(limit + 1, offset, learn=learn, order=order, min_score=min_score, **chosen)
    return {
        "rows": list(map(_row, entries[:limit])),
        "judged": [_row(entry) for entry in judged if entry.finding.id in shown],
        "more": len(entries) > limit,
        "tally": review.tally() | {"fixed": sum(entry.fixed for entry in review.judged())},
        "stamp": stamp,
        "pulse": pulse,
    }


def summary(review: Review) -> Plain:
    totals: dict[str, Counter[str]] = {name: Counter() for name in ("kind", "label", "scene")}
    for values, count in count_by_attributes(review.dataset, review.key, list(totals)).items():
        for total, value in zip(totals.values(), values, strict=True):
            total[value] += count.findings
    fields = [field for field in groupable_fields(review.dataset) if field not in ("kind", "class", "scene")]
    return {name: sorted(total.items()) for name, total in totals.items()} | {
        "total": totals["kind"].total(),
        "fields": fields,
        "auditor": review.auditor,
    }


def findings_in(review: Review, sample_id: str) -> Plain:
    found = findings_showing_in(
        review.dataset, review.key, sample_id, review.current_run().layout.group_slice
    )
    judged = {entry.finding.id: entry for entry in review.judged() if entry.still_found}
    return {"rows": [_row(judged.get(finding.id) or Entry(finding)) for finding in found]}


def pictures(review: Review, findings: list[Plain]) -> Plain:
    def describe(address: Plain) -> Plain:
        try:
            return packing.picture(_picture(review, address, afresh=True), review.current_run().model)
        except FixyError as error:
            return {"problem": str(error)}

    return {"pictures": list(map(describe, findings))}


def sensors(review: Review, finding: Plain, frames: list[int]) -> Plain:
    picture = _picture(review, finding)
    return {"frames": [packing.sensors(picture, frame) for frame in frames]}


def whole_track(review: Review, finding: Plain) -> Plain:
    return packing.whole_track(_picture(review, finding))


def decide(
    review: Review,
    finding: Plain,
    status: str,
    verdict: str,
    seen: list[str],
    query: Plain | None,
    **remarks: Any,
) -> Plain:
    found = _finding(review, finding)
    review.decide(found, status, known=seen, id=str(verdict), **remarks)
    return {"row": _row(review.entry(found)), "page": query and page(review, **query)}


def undo(review: Review, finding: Plain, verdict: str, query: Plain | None) -> Plain:
    found = _finding(review, finding)
    review.undo(verdict)
    return {"row": _row(review.entry(found)), "page": query and page(review, **query)}


def locate(review: Review, finding: Plain, shown: fo.DatasetView) -> Plain:
    layout = review.current_run().layout
    return views.locate(review.dataset, review.key, layout, _finding(review, finding), shown)


def track_view(review: Review, finding: Plain) -> Plain:
    run, found = review.current_run(), _finding(review, finding)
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
    *(page, summary, findings_in, pictures, sensors, whole_track, decide, undo),
    *spot_checks.HANDLERS,
    *(locate, track_view, relabel_view, breakdown, export, report),
)
ACTIONS = {handler.__name__: handler for handler in _HANDLERS}


def _finding(review: Review, address: Plain) -> Finding:
    if address["id"].startswith(ID_PREFIX):
        return spot_checks.drawn_object(review, address["id"])
    finding = review.finding(address["id"], address["sample_id"])
    if finding.reason != address["reason"]:
        raise FixyError("A new run has changed this finding. Look at it again")
    return finding


def _row(entry: Entry) -> Plain:
    score = entry.finding.score
    learned_score = score if entry.learned_score is None else entry.learned_score
    return packing.row(entry) | {"score": score, "learned_score": learned_score, "fixed": entry.fixed}
