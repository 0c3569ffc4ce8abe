"""Starting a spot check and judging its objects. The panel calls the same methods."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from math import isclose
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import fiftyone as fo
import numpy as np

from ...collector import collector_on_new_objects
from ...dataset.deliveries.archive import STAGING, list_deliveries
from ...dataset.fields import check_writable
from ...dataset.lifecycle import holding
from ...dataset.review import fields
from ...dataset.review.labels import look_at
from ...dataset.review.origins import source_frames
from ...dataset.review.spot_checks import (
    Draw,
    digest_labels,
    list_draws,
    on_current_track,
    read_labels,
    save_draw,
)
from ...dataset.review.verdicts import Verdict, add_verdict, new_id, read_verdicts
from ...errors import FixyError, pass_option
from ...review.review import Review, check_note, load_review
from ...review.verdicts import CONFIRMED, DISMISSED, DISPUTED, SKIPPED, UNREVIEWED, Entry, oldest_first
from ...scene import BoxRef
from .decision import ACCEPT, UNDECIDED, Decision, decide, outcome_of, urn_of, verdicts_of
from .drawing import make_draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure

THRESHOLD = 0.05
FAULTY = "Judged faulty in the spot check."
MOST_SKIPS = 2  # an object that an auditor skips this often is not shown to them again
AT_WORK = timedelta(minutes=5)  # since their last verdict, an auditor is left a share of the objects


class SpotCheck:
    """One auditor's handle on a spot check. Every call sees everybody's verdicts.

    Its objects are entries, as in the queue: "confirmed" is faulty and "dismissed" is sound.
    """

    def __init__(self, review: Review, draw: Draw) -> None:
        self.review, self.draw, self._verdicts = review, draw, dict[str, Verdict]()
        self._subject = f"spot check {draw.id}: {review.current_run().audited_field}"
        self._objects = {drawn.finding.id: drawn for drawn in draw.objects}
        self._given: set[str] = set()

    def entries(self) -> list[Entry]:
        """Every object, in the order drawn."""
        self._verdicts, said = read_verdicts(self.review.dataset, self._verdicts), defaultdict(list)
        for verdict in oldest_first(self._verdicts.values()):
            if verdict.subject.startswith(f"spot check {self.draw.id}:"):
                said[verdict.finding.id].append(verdict)
        return [Entry(drawn.finding, tuple(said.get(name, ()))) for name, drawn in self._objects.items()]

    def entry(self, object_id: str) -> Entry:
        """The object as it can be shown now."""
        for entry in (entry for entry in self.entries() if entry.finding.id == object_id):
            return replace(
                entry, finding=on_current_track(self.review.dataset, self.review.key, entry.finding)
            )
        raise FixyError(f"Spot check {self.draw.number} has no such object")

    def next(self, go_on: bool = False) -> Entry | None:
        """The object to judge. None once there is a decision, unless you `go_on` to narrow the interval."""
        ahead = self.ahead(go_on)
        return self.entry(ahead[0].finding.id) if ahead else None

    def ahead(self, go_on: bool = False) -> list[Entry]:
        """The objects to judge, in order. Open ones come back once they alone hold up accepting."""
        entries = self.entries()
        verdicts = verdicts_of(entries)
        if self.is_superseded or not (go_on or outcome_of(self.draw, verdicts) == UNDECIDED):
            return []
        again = [
            entry
            for entry in self.left_open()
            if sum(v.status == SKIPPED and v.auditor == self.review.auditor for v in entry.verdicts)
            < MOST_SKIPS
        ]
        there = source_frames(self.review.dataset, (entry.finding.sample_id for entry in again))
        again = [entry for entry in again if entry.finding.sample_id in there]
        verdicts[[entry in again for entry in entries[: len(verdicts)]]] = 0
        return again + self.waiting() if outcome_of(self.draw, verdicts) == ACCEPT else self.waiting() + again

    def waiting(self) -> list[Entry]:
        """The objects that nobody has seen. Auditors who work at the same time get different ones first."""
        entries, since = self.entries(), datetime.now(timezone.utc) - AT_WORK
        others = {v.auditor for entry in entries for v in entry.verdicts if v.time > since}
        team = sorted(others | {self.review.auditor})
        there = source_frames(self.review.dataset, (entry.finding.sample_id for entry in entries))
        unseen = [
            (n, e) for n, e in enumerate(entries) if e.verdict == UNREVIEWED and e.finding.sample_id in there
        ]
        own = [e for n, e in unseen[: 2 * len(team)] if team[n % len(team)] == self.review.auditor]
        return own + [entry for _, entry in unseen if entry not in own]

    def left_open(self) -> list[Entry]:
        """The objects that were skipped or are disputed, the longest untouched first."""
        entries = [entry for entry in self.entries() if entry.verdict in (SKIPPED, DISPUTED)]
        return sorted(entries, key=lambda entry: entry.verdicts[-1].time)

    def faults(self) -> list[Entry]:
        """The objects that were judged faulty, named as they were then."""
        return [
            replace(entry, finding=replace(entry.finding, reason=FAULTY), still_found=False)
            for entry in self.entries()
            if entry.verdict == CONFIRMED
        ]

    def judge(self, entry: Entry, faulty: bool, note: str = "") -> None:
        """Replaces the verdicts that the entry shows. One that came in since and differs makes a dispute."""
        if not isinstance(faulty, bool | np.bool_):
            raise FixyError(f"faulty is True or False, not {faulty!r}")
        if not faulty and self.has_changed(entry):
            raise FixyError(
                "This object's labels have changed since the draw, so they no longer show that it was sound. "
                "Judge it faulty if the change mended a mistake. Otherwise skip it, or revert the change"
            )
        self._record(entry, CONFIRMED if faulty else DISMISSED, note)

    def skip(self, entry: Entry, note: str = "") -> None:
        """Leaves it open, which counts against either decision. A verdict that was given stands."""
        self._record(entry, SKIPPED, note)

    def adjust(self, entry: Entry, sample_id: str, **box: Any) -> Entry:
        """Judges it faulty, and corrects it as `Review.adjust` does. Returns the entry with its fix."""
        now = self._own(entry)
        self._check_current()
        adjusted = self.review.adjust(replace(now.finding, reason=FAULTY), sample_id, **box)
        if now.verdict != CONFIRMED:
            self._record(entry, CONFIRMED, "")
        return adjusted

    def undo(self) -> Entry:
        """Takes back this auditor's latest verdict. It stays on record, and the object comes up again."""
        own = [
            (verdict.time, verdict.id, entry.finding.id)
            for entry in self.entries()
            for verdict in entry.standing
            if verdict.auditor == self.review.auditor and verdict.status != UNREVIEWED
        ]
        if not own:
            raise FixyError(f"{self.review.auditor} has no verdict to take back in this spot check")
        _, verdict_id, object_id = max(own)
        self._record(replace(self.entry(object_id), verdicts=(self._verdicts[verdict_id],)), UNREVIEWED, "")
        return self.entry(object_id)

    def has_changed(self, entry: Entry) -> bool:
        """Whether its labels differ from those at the draw."""
        drawn, run = self._objects[self._own(entry).finding.id], self.review.current_run()
        stored = read_labels(self.review.dataset, run.surroundings.scene_of(drawn.finding))
        return digest_labels(stored, [drawn.finding])[0] != drawn.digest

    def plot(self, entry: Entry, frame: int | None = None) -> "Figure":
        """As `Review.plot`."""
        return self.review.plot(self._own(entry), frame)

    def decision(self) -> Decision:
        """With the outcome of every other spot check of this delivery, so that none is passed over."""
        others = (SpotCheck(self.review, d) for d in _current_draws(self.review) if d.id != self.draw.id)
        caveats = [
            f"Spot check {other.draw.number} says “{decide(other.draw, other.entries()).title}”."
            for other in others
        ]
        if self.is_superseded:
            earlier = decide(self.draw, self.entries(), ["The redelivery needs a spot check of its own."])
            return replace(earlier, title=f"Before the latest redelivery. {earlier.title}", superseded=True)
        return decide(self.draw, self.entries(), caveats)

    @property
    def is_superseded(self) -> bool:
        return self.draw.id not in {draw.id for draw in _current_draws(self.review)}

    def _own(self, entry: Entry) -> Entry:
        if not isinstance(entry, Entry):
            raise FixyError(f"Pass an entry of the spot check, not a {type(entry).__name__}")
        return self.entry(entry.finding.id)

    def _check_current(self) -> None:
        if self.is_superseded:
            raise FixyError("A redelivery has replaced the labels that this spot check drew. Start a new one")

    def _record(self, entry: Entry, status: str, note: str) -> None:
        review, now = self.review, self._own(entry)
        check_note(note)
        self._check_current()
        known = {verdict.id for verdict in entry.verdicts} | (self._given if status != UNREVIEWED else set())
        replaced = [v for v in now.verdicts if v.id in known and (status != SKIPPED or v.status == SKIPPED)]
        verdict = Verdict(
            id=new_id(),
            key=review.key,
            status=status,
            auditor=review.auditor,
            time=datetime.now(timezone.utc),
            tag=review.tag,
            replaces=tuple(verdict.id for verdict in replaced),
            subject=self._subject,
            finding=replace(now.finding, boxes=_ends(now.finding.boxes), proposals=()),  # the draw has all
            seen=look_at(review.dataset, now.finding.boxes[:1], review.current_run().layout.id_attr),
            note=note.strip(),
        )
        fields.declare(review.dataset, review.key)
        check_writable(review.dataset, [fields.review_paths(review.dataset, "verdicts")[review.key]])
        add_verdict(review.dataset, verdict)
        self._given.add(verdict.id)


def start_spot_check(
    dataset: fo.Dataset,
    threshold: float = THRESHOLD,
    *,
    key: str = "fixy",
    seed: int = 0,
    auditor: str | None = None,
    again: bool = False,
) -> SpotCheck:
    """Draws the objects to judge, or resumes this delivery's spot check if it has these settings.

    Args:
        threshold: the highest share of faulty objects to accept
        again: start another although there is one. Each decision then names the others.
    """
    if not (isinstance(threshold, Real) and 0 < threshold < 1):
        raise FixyError(f"threshold is a share between 0 and 1, such as 0.05 for 5%, not {threshold!r}")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise FixyError(f"seed is a whole number from 0, not {seed!r}")
    review = load_review(dataset, key, auditor=auditor)
    run = review.current_run()
    if not (run.audits_labels and run.layout.label_field):
        raise FixyError(f"The run {key!r} does not audit labels, so it cannot have a spot check")
    with collector_on_new_objects(), holding(dataset, key):
        if not again and (latest := latest_spot_check(review)):
            if isclose(latest.draw.threshold, threshold) and latest.draw.seed == seed:
                return latest
            raise FixyError(
                f"This delivery has a spot check with threshold={latest.draw.threshold:g} and "
                f"seed={latest.draw.seed}. Go on with that one, or ",
                pass_option("again", True),
                " to start another beside it",
            )
        number = max((draw.number for draw in list_draws(dataset, key)), default=0) + 1
        draw = make_draw(review, number, float(threshold), int(seed))
        if urn_of(draw).verdicts_to_accept(np.zeros(0), draw.threshold) is None:
            raise FixyError(
                f"Even a faultless delivery would take over {len(draw.objects):,} verdicts to pass "
                f"threshold={threshold:g}. Choose a higher one"
            )
        save_draw(dataset, key, draw)
    return SpotCheck(review, draw)


def load_spot_check(
    dataset: fo.Dataset, key: str = "fixy", *, number: int | None = None, auditor: str | None = None
) -> SpotCheck:
    """This delivery's latest spot check, or any one by its number."""
    review = load_review(dataset, key, auditor=auditor)
    draws = {draw.number: draw for draw in list_draws(dataset, key)}
    if number in draws:
        return SpotCheck(review, draws[number])
    if number is not None:
        raise FixyError(f"The run {key!r} has no spot check {number!r}. Its numbers are {list(draws)}")
    if (latest := latest_spot_check(review)) is None:
        raise FixyError(f"The run {key!r} has no spot check of this delivery. Start one, with a threshold")
    return latest


def latest_spot_check(review: Review) -> SpotCheck | None:
    draws = _current_draws(review)
    return SpotCheck(review, draws[-1]) if draws else None


def current_faults(review: Review) -> list[Entry]:
    """The faulty objects of all this delivery's spot checks, each once."""
    faults = (fault for draw in _current_draws(review) for fault in SpotCheck(review, draw).faults())
    return list(
        {frozenset(fault.finding.boxes) or fault.finding.location: fault for fault in faults}.values()
    )


def _ends(boxes: tuple[BoxRef, ...]) -> tuple[BoxRef, ...]:
    """A verdict keeps spares on its boxes' frames, so that it outlives its key frame."""
    return tuple(dict.fromkeys([*boxes[:2], *boxes[-1:]]))


def _current_draws(review: Review) -> list[Draw]:
    """Those made since the latest redelivery."""
    deliveries = list_deliveries(review.dataset, review.current_run().audited_field)
    since = max((delivery.replaced_at for delivery in deliveries if delivery.state != STAGING), default="")
    return [draw for draw in list_draws(review.dataset, review.key) if draw.time > since]
