"""Whether a redelivery fixed a mistake, left it or caused it, going by the vendor's boxes.

A score can cross the line by itself, so it never makes a mistake fixed or newly broken.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..checks.broken_rule import rule_of
from ..checks.registry import fatal_kinds
from ..collector import collector_paused
from ..dataset.deliveries.archive import FIXED, LAPSED, STILL_WRONG, Delivery, PastMistake
from ..dataset.deliveries.comparing import ROUNDING_M, Labels, differ, share_kept, shortfalls
from ..dataset.deliveries.delivered import delivered_boxes
from ..dataset.fix_basis import same_place
from ..dataset.review.extent import samples_of
from ..dataset.review.labels import shortened
from ..dataset.review.origins import source_frames
from ..review.matching import match_finding
from ..review.review import Review
from ..scene import Finding
from .gate import reporting_settings
from .spot_check.drawing import LABELLED

_LEFT_WHEN_MENDED = 1 / 3  # of a box's offset from its proposal, which is itself only an estimate
_MENDED_SHARE = 0.95  # of a fix
_BETTERED_SHARE = 0.5  # of a fix, where the audit no longer has the least suspicion
_CAUSED_SHARE = 0.2  # of what is wrong now


class SceneDeliveries:
    """One scene's labels as the vendor delivered them, before and now, where some findings lie."""

    def __init__(self, review: Review, replaced: Delivery, findings: Sequence[Finding]) -> None:
        dataset, run = review.dataset, review.current_run()
        wanted = set().union(*(samples_of(shortened(finding)) for finding in findings))
        wanted |= {p.identity_from.sample_id for f in findings for p in f.proposals if p.identity_from}
        if whole := [finding for finding in findings if _needs_whole_tracks(finding)]:
            wanted |= set(map(str, run.surroundings.scene_of(whole[0]).sample_ids))
        with collector_paused():
            boxes = (delivered_boxes(dataset, run.audited_field, wanted, f) for f in (replaced.field, None))
            self.before, self.now = (Labels(own, list(wanted), run.layout.id_attr) for own in boxes)
        guideline = reporting_settings(run.record.settings).guideline
        self._ruled = guideline.attribute_names if guideline else ()

    def is_gone(self, finding: Finding, suspected: bool) -> bool:
        """Whether an earlier mistake is. `suspected` says that the audit finds it again, however faintly."""
        then, now = shortfalls(finding, self.before, self.now)
        if len(then) and np.average(now <= _LEFT_WHEN_MENDED * then, weights=then) >= _MENDED_SHARE:
            return True
        if suspected:
            return False
        if finding.kind in fatal_kinds():
            return self.has_changed(finding) and len(self.now.frame) > len(self.before.frame) / 2
        if len(then):
            return bool(np.average(now < then - ROUNDING_M, weights=then) >= _BETTERED_SHARE)
        may_go = finding.kind == LABELLED  # an auditor's "faulty" may mean that there is no such object
        return self.has_changed(finding) and (may_go or share_kept(finding, self.before, self.now) > 0.5)

    def has_changed(self, finding: Finding) -> bool:
        """In what its fix asks for or, with none, in anything."""
        then, now = shortfalls(finding, self.before, self.now)
        if len(then):
            return not (np.abs(now - then) <= ROUNDING_M).all()
        return differ(finding, self.before, self.now, self._ruled if rule_of(finding) else ())

    def was_caused(self, finding: Finding) -> bool:
        """Whether the labels of a present finding were better before."""
        now, then = shortfalls(finding, self.now, self.before)
        if len(now):
            worse = now - np.nan_to_num(then)
            return worse[np.abs(worse) > ROUNDING_M].sum() > _CAUSED_SHARE * now.sum()
        return differ(finding, self.now, self.before, self._ruled if rule_of(finding) else ())


def by_scene(
    review: Review, replaced: Delivery, findings: Iterable[Finding]
) -> Iterator[tuple[SceneDeliveries, list[Finding]]]:
    """One scene at a time. Findings whose key frame has been deleted are left out."""
    findings, scenes = list(findings), defaultdict(list)
    there = source_frames(review.dataset, (finding.sample_id for finding in findings))
    for finding in (finding for finding in findings if finding.sample_id in there):
        scenes[finding.scene].append(finding)
    return ((SceneDeliveries(review, replaced, own), own) for own in scenes.values())


def with_outcomes(
    review: Review, replaced: Delivery, mistakes: Sequence[PastMistake], found: Iterable[Finding]
) -> list[PastMistake]:
    """`found` is all that the audit of the new labels reports."""
    suspects, confirmed, outcomes = SameMistakes(found), {m.finding for m in mistakes if m.confirmed}, {}
    for deliveries, findings in by_scene(review, replaced, (mistake.finding for mistake in mistakes)):
        for finding in findings:
            suspected = finding.kind != LABELLED and bool(suspects.of(finding))
            if deliveries.is_gone(finding, suspected):
                outcomes[finding] = FIXED
            elif suspected or finding in confirmed or deliveries.has_changed(finding):
                outcomes[finding] = STILL_WRONG
    return [replace(mistake, outcome=outcomes.get(mistake.finding, LAPSED)) for mistake in mistakes]


class SameMistakes:
    """Finds an earlier mistake among present findings, also what is left of it under another kind."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self._scenes: dict[str, list[Finding]] = defaultdict(list)
        for finding in findings:
            self._scenes[finding.scene].append(finding)

    def of(self, earlier: Finding) -> list[Finding]:
        first, last = earlier.span_s
        during = [f for f in self._scenes[earlier.scene] if f.span_s[0] <= last and first <= f.span_s[1]]
        if earlier.kind == LABELLED:
            own = set(earlier.boxes)
            return [f for f in during if f.kind not in fatal_kinds() and not own.isdisjoint(f.boxes)]
        return match_finding(earlier, (), during) or [f for f in during if _add_the_same(earlier, f)]

    def has_same_kind(self, earlier: Finding) -> bool:
        return any(finding.kind == earlier.kind for finding in self.of(earlier))


def _add_the_same(one: Finding, other: Finding) -> bool:
    added = [[p for p in finding.proposals if p.action == "add"] for finding in (one, other)]
    if not all(added) or other.kind in fatal_kinds():
        return False
    frame_of = {p.sample_id: frame for frame, p in enumerate(added[0] + added[1])}
    shapes = [np.array([p.shape for p in own]) for own in added]
    frames = [np.array([frame_of[p.sample_id] for p in own]) for own in added]
    return len(same_place(shapes[0], frames[0], shapes[1], frames[1])[0]) > 0


def _needs_whole_tracks(finding: Finding) -> bool:
    """A spot check's object may have been lengthened, and a new id is new only beside the old one."""
    starts_track = finding.kind == "id_switch" and not any(p.identity_from for p in finding.proposals)
    return starts_track or finding.kind == LABELLED
