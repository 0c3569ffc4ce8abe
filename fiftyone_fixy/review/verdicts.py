"""Which verdicts stand on which of a run's findings."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

import fiftyone as fo

from ..dataset.review.findings import findings_during, findings_keyed_in
from ..dataset.review.labels import look_at
from ..dataset.review.ledger import Ledger
from ..dataset.review.verdicts import Verdict, read_verdicts
from ..scene import Finding
from .matching import is_unchanged, match_finding

RELABEL_TAG = "relabel"

STATUSES = ("unreviewed", "confirmed", "dismissed", "skipped", "disputed")
UNREVIEWED, CONFIRMED, DISMISSED, SKIPPED, DISPUTED = STATUSES


@dataclass(frozen=True)
class Entry:
    """A finding, with all that auditors have said about it."""

    finding: Finding
    verdicts: tuple[Verdict, ...] = field(default=(), repr=False)  # oldest first, replaced ones included
    learned_score: float | None = None  # the score as re-ranking sees it
    still_found: bool = True  # False if the latest run no longer reports it
    applied: bool = False  # its fix was applied, and has not been reverted
    fixed: bool = False  # and is still in the labels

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
    def verdict(self) -> str:
        """One of STATUSES."""
        said = {verdict.status for verdict in self.standing}
        if {CONFIRMED, DISMISSED} <= said:
            return DISPUTED
        return next((status for status in (CONFIRMED, DISMISSED, SKIPPED) if status in said), UNREVIEWED)


class VerdictBook:
    """Reads verdicts for one state of a run. Each is matched once, since neither it nor the run changes."""

    def __init__(self, dataset: fo.Dataset, key: str, subject: str, ledger: Ledger) -> None:
        self._dataset, self._key, self._subject, self._ledger = dataset, key, subject, ledger
        self._verdicts: dict[str, Verdict] = {}
        self._matches: dict[str, list[Finding]] = {}

    def entries(self) -> list[Entry]:
        """Every finding that has a verdict now, whoever gave it."""
        self._verdicts = by_id = read_verdicts(self._dataset, self._verdicts)
        replaced = {earlier for verdict in by_id.values() for earlier in verdict.replaces}
        standing = [v for v in by_id.values() if v.id not in replaced and self._concerns(v)]
        self._match([verdict for verdict in standing if verdict.id not in self._matches])
        fixes = {fix.verdict: fix for fix in self._ledger.fixes() if fix.whole}
        findings = {}
        names: dict[Hashable, set[str]] = defaultdict(set)
        for verdict in standing:
            matches = self._matches[verdict.id]
            if (fix := fixes.get(verdict.id)) and fix.in_effect:
                # What an audit finds in the mended labels is new, and nobody has judged it.
                matches = [f for f in matches if f.basis == (fix.finding and fix.finding.basis)]
            for finding in matches or [verdict.finding]:
                identity = finding.id, finding.location, bool(matches)
                findings[identity] = finding
                names[identity] |= {verdict.id, *verdict.replaces}
        entries = [
            Entry(
                finding,
                oldest_first(by_id[n] for n in names[identity] if n in by_id),
                still_found=identity[-1],
                applied=any(name in fixes for name in names[identity]),
                fixed=any(fixes[name].in_effect for name in names[identity] if name in fixes),
            )
            for identity, finding in findings.items()
        ]
        return sorted(entries, key=lambda entry: entry.verdicts[-1].time)

    def _concerns(self, verdict: Verdict) -> bool:
        """Whether it was given on what this run audits, which may have been renamed since."""
        if verdict.subject == self._subject:
            return True
        (task, fields), (own_task, own_fields) = _parts(verdict.subject), _parts(self._subject)
        if task != own_task or all(map(self._dataset.has_field, fields)):
            return False
        return task == "labels" or any(box.field in own_fields for box in verdict.finding.boxes)

    def _match(self, verdicts: Sequence[Verdict]) -> None:
        keyed: dict[str, list[Finding]] = defaultdict(list)
        for finding in findings_keyed_in(self._dataset, self._key, (v.finding.sample_id for v in verdicts)):
            keyed[finding.sample_id].append(finding)
        changed = defaultdict(list)
        for verdict in verdicts:
            if same := [f for f in keyed[verdict.finding.sample_id] if is_unchanged(verdict, f)]:
                self._matches[verdict.id] = same
            else:
                changed[verdict.finding.scene].append(verdict)
        for scene, in_scene in changed.items():
            times = [time for verdict in in_scene for time in verdict.finding.span_s]
            kinds = {verdict.finding.kind for verdict in in_scene}
            during = findings_during(self._dataset, self._key, scene, kinds, (min(times), max(times)))
            for verdict in in_scene:
                self._matches[verdict.id] = match_finding(
                    verdict.finding, verdict.seen, during + keyed[verdict.finding.sample_id]
                )
            self._lapse([v for v in in_scene if v.status == DISMISSED and self._is_on_a_label(v.finding)])

    def _is_on_a_label(self, finding: Finding) -> bool:
        return any(self._subject == f"labels: {box.field}" for box in finding.boxes[:1])

    def _lapse(self, dismissals: Sequence[Verdict]) -> None:
        """A label that was fine when it was dismissed may have been redrawn or renamed badly since."""
        key_boxes = [box for v in dismissals for finding in self._matches[v.id] for box in finding.boxes[:1]]
        now = {seen.box: seen.shape for seen in look_at(self._dataset, key_boxes, None)}
        for verdict in dismissals:
            redrawn = {seen.box for seen in verdict.seen if now.get(seen.box, seen.shape) != seen.shape}
            self._matches[verdict.id] = [
                finding
                for finding in self._matches[verdict.id]
                if redrawn.isdisjoint(finding.boxes[:1]) and finding.label == verdict.finding.label
            ]


def _parts(subject: str) -> tuple[str, list[str]]:
    task, _, fields = subject.partition(": ")
    return task, fields.split(", ")


def oldest_first(verdicts: Iterable[Verdict]) -> tuple[Verdict, ...]:
    return tuple(sorted(verdicts, key=lambda verdict: (verdict.time, verdict.id)))
