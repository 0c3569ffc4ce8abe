"""Which verdicts stand on which of a run's findings."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import fiftyone as fo

from ..dataset.reading import Layout
from ..dataset.review.adjusting import Adjustment, GivenBox
from ..dataset.review.findings import findings_during, findings_keyed_in
from ..dataset.review.labels import boxes_concerned, look_at
from ..dataset.review.ledger import Ledger
from ..dataset.review.verdicts import (
    CONFIRMED,
    DISMISSED,
    DISPUTED,
    SKIPPED,
    STATUSES,
    UNREVIEWED,
    Verdict,
    read_verdicts,
    standing_on,
)
from ..scene import Finding
from .matching import is_as_seen, is_unchanged, match_finding

__all__ = ["CONFIRMED", "DISMISSED", "DISPUTED", "SKIPPED", "STATUSES", "UNREVIEWED", "Entry", "Verdict"]

RELABEL_TAG = "relabel"
DRAWN_KINDS = ("labelled_object", "unlabelled_object")  # a spot check's, which no run reports


@dataclass(frozen=True)
class Entry:
    """A finding, with all that auditors have said about it."""

    finding: Finding  # with the fix as it has been adjusted
    verdicts: tuple[Verdict, ...] = field(default=(), repr=False)  # oldest first, replaced ones included
    learned_score: float | None = None  # the score as re-ranking sees it
    still_found: bool = True  # False if the latest run no longer reports it
    applied: bool = False  # its fix was applied, and has not been reverted
    fixed: bool = False  # and is still in the labels
    unadjusted: Finding | None = field(default=None, repr=False, compare=False)

    def with_verdicts(self, verdicts: Iterable[Verdict]) -> "Entry":
        entry = replace(self, finding=self.as_found, verdicts=tuple(verdicts), unadjusted=None)
        if (adjustment := entry.adjustment) is None:
            return entry
        adjusted = replace(entry.finding, proposals=adjustment.proposals, basis=adjustment.basis)
        return replace(entry, finding=adjusted, unadjusted=entry.finding)

    @property
    def as_found(self) -> Finding:
        """The finding with the run's own fix."""
        return self.unadjusted or self.finding

    @property
    def standing(self) -> list[Verdict]:
        """The verdicts that no later one replaced. Several, if auditors decided unaware of each other."""
        replaced = {earlier for verdict in self.verdicts for earlier in verdict.replaces}
        return [verdict for verdict in self.verdicts if verdict.id not in replaced]

    @property
    def confirmations(self) -> list[Verdict]:
        return [verdict for verdict in self.standing if verdict.status == CONFIRMED]

    @property
    def note(self) -> str:
        return "\n".join(dict.fromkeys(verdict.note for verdict in self.standing if verdict.note))

    @property
    def corrected_class(self) -> str | None:
        return next((verdict.label for verdict in reversed(self.confirmations) if verdict.label), None)

    @property
    def adjustment(self) -> Adjustment | None:
        """A confirmation covers no adjustment that its auditor did not see."""
        verdicts = reversed(self.confirmations or self.standing)
        return next((verdict.adjustment for verdict in verdicts if verdict.adjustment), None)

    @property
    def adjustments(self) -> tuple[GivenBox, ...]:
        """The boxes that were given to `Review.adjust`, oldest first."""
        return adjustment.boxes if (adjustment := self.adjustment) else ()

    @property
    def verdict(self) -> str:
        """One of STATUSES. Auditors who ask for different classes or boxes are in dispute too."""
        said, confirmations = {verdict.status for verdict in self.standing}, self.confirmations
        classes = {verdict.label for verdict in confirmations if verdict.label}
        boxes = {verdict.adjustment.boxes for verdict in confirmations if verdict.adjustment}
        if {CONFIRMED, DISMISSED} <= said or len(classes) > 1 or len(boxes) > 1:
            return DISPUTED
        return next((status for status in (CONFIRMED, DISMISSED, SKIPPED) if status in said), UNREVIEWED)


@dataclass
class VerdictBook:
    """Reads verdicts for one state of a run. Each is matched once, since neither it nor the run changes."""

    dataset: fo.Dataset
    key: str
    subject: str
    ledger: Ledger
    audited_at: datetime
    labels: Layout | None  # where the run audits labels

    def __post_init__(self) -> None:
        self._verdicts: dict[str, Verdict] = {}
        self._matches: dict[str, list[Finding]] = {}

    def entries(self, finding: Finding | None = None) -> list[Entry]:
        """Every finding that has a verdict now, whoever gave it. Or only this one."""
        self._verdicts = by_id = read_verdicts(self.dataset, self._verdicts)
        standing = standing_on(self.dataset, self.subject, by_id)
        if unmatched := [verdict for verdict in standing if verdict.id not in self._matches]:
            self._match(unmatched)

        def is_wanted(found: Finding) -> bool:
            return finding is None or (found.id, found.location) == (finding.id, finding.location)

        if not (standing := [v for v in standing if any(map(is_wanted, [v.finding, *self._matches[v.id]]))]):
            return []
        fixes = {fix.verdict: fix for fix in self.ledger.fixes() if fix.whole}
        findings = {}
        names: dict[Hashable, set[str]] = defaultdict(set)
        for verdict in standing:
            matches = self._matches[verdict.id]
            if (fix := fixes.get(verdict.id)) and fix.in_effect:
                # What an audit finds in the mended labels is new, and nobody has judged it.
                matches = [f for f in matches if f.basis == (fix.finding and fix.finding.basis)]
            for found in filter(is_wanted, matches or [verdict.finding]):
                identity = found.id, found.location, bool(matches)
                findings[identity] = found
                names[identity] |= {verdict.id, *verdict.replaces}
        entries = [
            Entry(
                found,
                still_found=identity[-1],
                applied=any(name in fixes for name in names[identity]),
                fixed=any(fixes[name].in_effect for name in names[identity] if name in fixes),
            ).with_verdicts(oldest_first(by_id[n] for n in names[identity] if n in by_id))
            for identity, found in findings.items()
        ]
        return sorted(entries, key=lambda entry: entry.verdicts[-1].time)

    def remember(self, verdict: Verdict, entry: Entry) -> None:
        """Saves reading and matching one that was just given."""
        self._verdicts[verdict.id] = verdict
        self._matches[verdict.id] = [entry.as_found] if entry.still_found else []

    def _match(self, verdicts: Sequence[Verdict]) -> None:
        keyed: dict[str, list[Finding]] = defaultdict(list)
        for finding in findings_keyed_in(self.dataset, self.key, (v.finding.sample_id for v in verdicts)):
            keyed[finding.sample_id].append(finding)
        changed = defaultdict(list)
        for verdict in verdicts:
            judged = verdict.finding
            self._matches[verdict.id] = [f for f in keyed[judged.sample_id] if is_unchanged(verdict, f)]
            if not self._matches[verdict.id] and judged.kind not in DRAWN_KINDS:
                changed[judged.scene].append(verdict)
        for scene, in_scene in changed.items():
            times = [time for verdict in in_scene for time in verdict.finding.span_s]
            kinds = {verdict.finding.kind for verdict in in_scene}
            during = findings_during(self.dataset, self.key, scene, kinds, (min(times), max(times)))
            for verdict in in_scene:
                self._matches[verdict.id] = match_finding(
                    verdict.finding, verdict.seen, during + keyed[verdict.finding.sample_id]
                )
        mended = {box.label_id for fix in self.ledger.fixes() for box in fix.labels}
        for verdict in (verdict for verdict in verdicts if verdict.status == DISMISSED):
            self._matches[verdict.id] = [
                f for f in self._matches[verdict.id] if self._covers(verdict, f, mended)
            ]

    def _covers(self, dismissal: Verdict, finding: Finding, mended: set[str]) -> bool:
        """Labels that were fine then may have been spoilt since. What fixes did to them is no damage."""
        if self.labels is None or (field := self.labels.label_field) is None:
            return True
        judged = dismissal.finding
        same_basis = finding.basis is not None and finding.basis == judged.basis
        if is_unchanged(dismissal, finding) and (same_basis or dismissal.time > self.audited_at):
            return True
        then = [
            seen for seen in dismissal.seen if seen.box.field == field and seen.box.label_id not in mended
        ]
        named = [box for box in boxes_concerned(finding) if box.field == field and box.label_id not in mended]
        now = look_at(self.dataset, named, self.labels.id_attr, field, then)
        return is_as_seen(dismissal, finding, then, now, named)


def oldest_first(verdicts: Iterable[Verdict]) -> tuple[Verdict, ...]:
    return tuple(sorted(verdicts, key=lambda verdict: (verdict.time, verdict.id)))
