"""What the latest redelivery fixed, what is still wrong and what it broke."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import fiftyone as fo
import pandas as pd

from ..checks.registry import fatal_kinds
from ..dataset.deliveries import archive
from ..dataset.deliveries.archive import AUDITED, FIXED, STAGING, STILL_WRONG, Delivery, PastMistake
from ..dataset.deliveries.delivered import added_ids, count_delivered
from ..dataset.review.origins import origins_of
from ..errors import FixyError
from ..phrases import counted
from ..review.review import Review, load_review
from ..review.verdicts import CONFIRMED, DISMISSED, DISPUTED, SKIPPED, UNREVIEWED, Entry
from ..run.runs import load_results
from ..scene import Finding
from .outcomes import SameMistakes, by_scene, with_outcomes
from .spot_check import current_faults

LIKELY = 0.5  # from this score up, a finding that nobody has decided counts as a mistake
NEWLY_BROKEN = "newly_broken"
OUTCOMES = (FIXED, STILL_WRONG, NEWLY_BROKEN)


@dataclass(frozen=True)
class Rework:
    """The latest delivery beside the one before it, in the frames that were redelivered."""

    delivery: int  # 1 if nothing has been redelivered
    fixed: list[Finding]  # as they were found before
    still_wrong: list[Finding]
    newly_broken: list[Finding]
    trend: pd.DataFrame  # a row for each delivery
    earlier_field: str | None = None  # holds the labels that were replaced
    frames: int = 0
    fixes_replaced: int = 0  # applied fixes that went with those labels
    unchanged: bool = False  # the labels that were to be loaded were there already
    mistakes: Mapping[Finding, PastMistake] = field(default_factory=dict, repr=False)  # fixed or standing

    def outcome_of(self, finding: Finding) -> str | None:
        """One of OUTCOMES, or None for what is no mistake or was not redelivered."""
        return self._outcomes.get((finding.id, finding.location))

    def track_ids(self, finding: Finding) -> str:
        """Of a finding that has an outcome, as the vendor's files spell them."""
        return ", ".join(self.mistakes[finding].track_ids)

    @property
    def standing(self) -> list[PastMistake]:
        """Every mistake of the present labels, redelivered or not."""
        return [mistake for finding, mistake in self.mistakes.items() if self.outcome_of(finding) != FIXED]

    @cached_property
    def _outcomes(self) -> dict[tuple[str, tuple[float, ...]], str]:
        return {(f.id, f.location): name for name in OUTCOMES for f in getattr(self, name)}

    def __str__(self) -> str:
        lines = ["These labels are in the dataset already, so nothing was loaded."] * self.unchanged
        if self.earlier_field is None:
            lines.append("Nothing has been redelivered.")
        else:
            counts = ", ".join(f"{len(getattr(self, name)):,} {name.replace('_', ' ')}" for name in OUTCOMES)
            fixes = counted(self.fixes_replaced, "applied fix", "applied fixes")
            lines.append(f"Delivery {self.delivery}, {counted(self.frames, 'frame')}: {counts}.")
            kept = f", with {fixes}" * bool(self.fixes_replaced)
            lines.append(f"The earlier labels are in {self.earlier_field!r}{kept}.")
        trend = self.trend.astype(object).replace({pd.NA: ""}).reset_index()
        return "\n".join([*lines, trend.to_string(index=False)])


def compare_deliveries(dataset: fo.Dataset, key: str = "fixy") -> Rework:
    """What the latest redelivery changed, with the verdicts as they are now."""
    return rework_of(load_review(dataset, key))


def latest_redelivery(review: Review) -> Delivery | None:
    """The labels that it replaced. It is cheap, and differs whenever a redelivery has come or finished."""
    deliveries = _replaced(review)
    return deliveries[-1] if deliveries else None


def rework_of(review: Review) -> Rework:
    dataset, run, earlier = review.dataset, review.current_run(), _replaced(review)
    if earlier and earlier[-1].state != AUDITED:
        raise FixyError(
            "Loading the latest redelivery was stopped before its audit ended. Load it again to finish"
        )
    boxes = count_delivered(dataset, review.key, run.audited_field, {"all": "_none"})["all"].total()
    entries = _present_mistakes(review)
    if not earlier:
        mistakes = _described(review, entries)
        trend = _trend({1: _figures(boxes, mistakes)})
        return Rework(1, [], [], [], trend, mistakes={mistake.finding: mistake for mistake in mistakes})

    last = earlier[-1]
    samples, before, fixes = archive.read_replaced(dataset, last)
    if any(mistake.outcome is None for mistake in before):  # as release 0.2 stored them
        before = with_outcomes(review, last, before, load_results(dataset, review.key).findings)
    redelivered = [entry for entry in entries if entry.finding.sample_id in samples]
    past, present = _sort_out(review, last, before, redelivered)
    kept = [e for e in entries if e.finding in present or e.finding.sample_id not in samples]
    standing = _described(review, kept) + [mistake for mistake in past if mistake.outcome == STILL_WRONG]
    outcomes = {mistake.finding: mistake.outcome for mistake in past} | present
    fixed, still_wrong, newly_broken = ([f for f, o in outcomes.items() if o == name] for name in OUTCOMES)
    figures = _figures(boxes, standing) | {name: list(outcomes.values()).count(name) for name in OUTCOMES}
    trend = _trend({delivery.number: delivery.figures for delivery in earlier} | {last.number + 1: figures})
    return Rework(
        *(last.number + 1, fixed, still_wrong, newly_broken, trend, last.field, len(samples), fixes),
        mistakes={mistake.finding: mistake for mistake in past + standing},
    )


def _replaced(review: Review) -> list[Delivery]:
    deliveries = archive.list_deliveries(review.dataset, review.current_run().audited_field)
    return [delivery for delivery in deliveries if delivery.state != STAGING]


def _present_mistakes(review: Review) -> list[Entry]:
    """The queue's, and then the faulty objects of spot checks that those do not already cover."""
    undecided = review.queue(
        None, verdicts=(UNREVIEWED, SKIPPED, DISPUTED), min_score=LIKELY, learn=False, order="score"
    )
    entries = review.to_hand_off() + undecided
    ours = added_ids(
        review.dataset, review.current_run().audited_field, (e.finding.sample_id for e in entries)
    )
    entries = [e for e in entries if not any(box.label_id in ours for box in e.finding.boxes[:1])]
    listed, ids = SameMistakes(entry.finding for entry in entries), {entry.finding.id for entry in entries}
    faults = [fault for fault in current_faults(review) if fault.finding.id not in ids]
    covered = {finding for fault in faults for finding in listed.of(fault.finding)}
    # An auditor has seen that the object is faulty, which counts for more than the score.
    entries = [e for e in entries if e.verdict == CONFIRMED or e.finding not in covered]
    confirmed = {entry.finding for entry in entries}
    return entries + [fault for fault in faults if confirmed.isdisjoint(listed.of(fault.finding))]


def _sort_out(
    review: Review, replaced: Delivery, before: Sequence[PastMistake], now: Sequence[Entry]
) -> tuple[list[PastMistake], dict[Finding, str]]:
    """The earlier mistakes that no present one repeats, and the outcome of each present one."""
    reported = {
        entry.finding
        for entry in now
        if (entry.still_found and entry.finding.score >= LIKELY)
        or any(verdict.time.isoformat() > replaced.replaced_at for verdict in entry.confirmations)
    }
    # The others only have a verdict on the earlier labels.
    inherited = SameMistakes(e.finding for e in now if e.finding not in reported)
    gone = {finding for m in before if m.outcome == FIXED for finding in inherited.of(m.finding)}
    gone |= {e.finding for e in now if not e.still_found and e.finding not in reported}
    findings = [entry.finding for entry in now if entry.finding not in gone]

    standing, dismissed = SameMistakes(findings), SameMistakes(e.finding for e in review.judged(DISMISSED))
    listed = {m.finding: standing.of(m.finding) for m in before if m.outcome in OUTCOMES}
    old = {finding for earlier, again in listed.items() for finding in again if finding.kind == earlier.kind}
    # What lay under a fault of the whole drive cannot be known.
    ruined = {mistake.finding.scene for mistake in before if mistake.finding.kind == "bad_scene"}
    new = (f for f in findings if f not in old and (f.scene not in ruined or f.kind in fatal_kinds()))
    caused = {f for scene, own in by_scene(review, replaced, new) for f in own if scene.was_caused(f)}
    past = [
        mistake
        for mistake in before
        if mistake.finding in listed
        and caused.issuperset(listed[mistake.finding])
        and (mistake.outcome == FIXED or not dismissed.has_same_kind(mistake.finding))
    ]
    return past, {finding: NEWLY_BROKEN if finding in caused else STILL_WRONG for finding in findings}


def _described(review: Review, entries: Sequence[Entry]) -> list[PastMistake]:
    """A fix may have changed the ids that the vendor knows, so those are taken from before it."""
    seen = [s for e in entries if e.fixed or not e.still_found for v in e.confirmations for s in v.seen]
    origins = origins_of(review.dataset, review.current_run().layout, [e.finding for e in entries], seen)
    return [
        PastMistake(entry.finding, entry.verdict == CONFIRMED, tuple(origin.track_ids))
        for entry, origin in zip(entries, origins, strict=True)
    ]


def _figures(boxes: int, mistakes: Sequence[PastMistake]) -> dict[str, int]:
    return {"boxes": boxes, "mistakes": len(mistakes), "confirmed": sum(m.confirmed for m in mistakes)}


def _trend(figures: Mapping[int, Mapping[str, Any]]) -> pd.DataFrame:
    columns = ["boxes", "mistakes", "confirmed", *OUTCOMES]
    trend = pd.DataFrame.from_dict(dict(figures), orient="index").reindex(columns=columns).astype("Int64")
    trend.insert(2, "per_1000_boxes", (1000 * trend["mistakes"] / trend["boxes"].clip(lower=1)).round(2))
    return trend.rename_axis("delivery")
