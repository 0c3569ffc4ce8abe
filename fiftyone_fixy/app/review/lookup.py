"""What the panel's requests share: reviews, pictures and redeliveries kept between them."""

from hashlib import blake2b
from typing import Any, TypeVar

import fiftyone as fo

from ...acceptance.comparison import OUTCOMES, Rework, latest_redelivery, rework_of
from ...errors import FixyError
from ...review import Entry, Review
from ...review.outlines import Plain
from ...review.picture import Picture
from . import spot_checks

KEPT = 8  # of each

T = TypeVar("T")

_reviews: dict[tuple[int, str, str | None], Review] = {}
_pictures: dict[tuple[Review, str], Picture] = {}
_reworks: dict[tuple[Review, str], Rework] = {}


def review_of(dataset: fo.Dataset, key: str, auditor: str | None) -> Review:
    """Kept for the verdicts that it has matched and the scenes that it has listed."""
    name = id(dataset), key, auditor
    return _keep(_reviews, name, _reviews.get(name) or Review(dataset, key, auditor))


def picture_of(review: Review, address: Plain, entry: Entry | None = None) -> Picture:
    """With an entry it is drawn afresh. It is kept, so that the requests that follow get the same frames."""
    name = review, address["id"]
    if entry is None and name in _pictures:
        return _keep(_pictures, name, _pictures[name])
    entry, run = entry or entry_at(review, address), review.current_run()
    mended = entry.fixed or address.get("outcome") == "fixed"
    picture = Picture(entry.finding, run.surroundings.window(entry.finding), run.layout.sources, mended)
    return _keep(_pictures, name, picture)


def rework(review: Review) -> Rework | None:
    """None if nothing has been redelivered."""
    if latest_redelivery(review) is None:
        return None
    name = review, pulse_of(review, review.judged())
    return _keep(_reworks, name, _reworks.get(name) or rework_of(review))


def pulse_of(review: Review, judged: list[Entry]) -> str:
    """Changes with the run, its verdicts and fixes, and each redelivery."""
    said = sorted((entry.finding.id, entry.fixed, [v.id for v in entry.verdicts]) for entry in judged)
    state = review.current_run().stamp, latest_redelivery(review), said
    return blake2b(repr(state).encode(), digest_size=8).hexdigest()


def entry_at(review: Review, address: Plain) -> Entry:
    """A finding of the run, a judged or redelivered one that is found no more, or a spot check's object."""
    wanted = address["id"], address["sample_id"]
    judged = [entry for entry in review.judged() if (entry.finding.id, entry.finding.sample_id) == wanted]
    if address.get("drawn"):
        return judged[0] if judged else Entry(spot_checks.drawn_object(review, address["id"]))
    if address.get("outcome") in OUTCOMES and (outcomes := rework(review)):
        listed = getattr(outcomes, address["outcome"])
        judged += [Entry(f, still_found=False) for f in listed if (f.id, f.sample_id) == wanted]
    for entry in sorted(judged, key=lambda entry: not entry.still_found):
        if entry.finding.reason == address["reason"]:
            return entry
    if (finding := review.finding(*wanted)).reason != address["reason"]:
        raise FixyError("A new run has changed this finding. Look at it again")
    return Entry(finding)


def _keep(latest: dict[Any, T], name: Any, value: T) -> T:
    latest.pop(name, None)
    latest[name] = value
    for oldest in list(latest)[:-KEPT]:
        latest.pop(oldest, None)
    return value
