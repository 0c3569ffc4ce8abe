"""What the panel's spot check asks of the server. Each request is answered with the whole state."""

from dataclasses import asdict, replace

from ...acceptance.spot_check import SpotCheck, latest_spot_check, start_spot_check
from ...errors import FixyError
from ...review import Review
from ...review.outlines import Plain
from ...review.verdicts import CONFIRMED, SKIPPED
from ...scene import Finding
from . import packing


def spot_check(review: Review, mode: str, first: str | None = None) -> Plain:
    """`mode` is "decide", "go_on" past a decision, or "revisit". `first` is the id of the object to show."""
    if (check := latest_spot_check(review)) is None:
        return {"decision": None, "rows": []}
    decision, left_open = check.decision(), check.left_open()
    ahead = left_open if mode == "revisit" and left_open else check.ahead(mode == "go_on")
    ids = [drawn.finding.id for drawn in check.draw.objects if drawn.finding.id == first]
    ids = list(dict.fromkeys([*ids, *(entry.finding.id for entry in ahead[:2])]))[:2]
    rows = [packing.row(check.entry(object_id)) | {"drawn": True} for object_id in ids]
    for row in rows[:1]:
        row["changed"] = check.has_changed(check.entry(ids[0]))
    return {"decision": asdict(decision), "rows": rows, "left_open": len(left_open)}


def spot_start(review: Review, mode: str, threshold: float, again: bool) -> Plain:
    start_spot_check(review.dataset, threshold, key=review.key, again=again)
    return spot_check(review, mode)


def spot_judge(review: Review, mode: str, finding: Plain, status: str, seen: list[str], note: str) -> Plain:
    check = latest(review)
    entry = check.entry(finding["id"])
    entry = replace(entry, verdicts=tuple(verdict for verdict in entry.verdicts if verdict.id in seen))
    if status == SKIPPED:
        check.skip(entry, note)
    else:
        check.judge(entry, status == CONFIRMED, note)
    return spot_check(review, mode)


def spot_undo(review: Review, mode: str) -> Plain:
    return spot_check(review, mode, latest(review).undo().finding.id)


HANDLERS = spot_check, spot_start, spot_judge, spot_undo


def drawn_object(review: Review, object_id: str) -> Finding:
    return latest(review).entry(object_id).finding


def latest(review: Review) -> SpotCheck:
    if (check := latest_spot_check(review)) is None:
        raise FixyError("The spot check has been deleted, or its labels redelivered. Start a new one")
    return check
