"""One scene on its way through the engine. Fitting and scoring take the same steps."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from typing_extensions import Self

from ..checks import Norms, Scorer, Settings, Signal
from ..checks.area import keep_to_what_is_asked
from ..checks.screening import Fault
from ..geometry import NDArrayInt
from ..loa import FactorGraph, FittedRule, Groups, Rule, Scores
from ..scene import NONE, Boxes, Frames, Scene, Source, TrackedScene
from ..tracking import Bundler, Calibration
from ..tracking.associate import associate_and_count
from .spec import resolve_spec


def bundler_of(settings: Settings) -> Bundler | None:
    return settings.bundler or resolve_spec(settings.spec).bundler


class Analysis:
    def __init__(
        self,
        scene: Scene,
        calibration: Calibration,
        settings: Settings,
        tracking: tuple[TrackedScene, Counter[str]] | None = None,
    ) -> None:
        """`tracking` is what `associate_and_count` gives, where that has been done already."""
        self.given, self.calibration, self.settings = scene, calibration, settings
        self.ruined = False  # one cause spoils the whole drive, so nothing else is sought or learned in it
        tracked, self.counts = tracking or associate_and_count(scene, calibration, bundler_of(settings))
        if not settings.use_lidar:
            tracked = replace(tracked, scene=replace(tracked.scene, load_points=None))
        self.scene = _with_ignore_regions(tracked)
        if settings.max_range_m is not None and not self.scene.has_viewpoint:
            self.counts["scenes in which the sensor's place is unknown, so max_range_m could not apply"] += 1
        self._candidates: dict[str, Groups] = {}

    @classmethod
    def without_boxes(cls, calibration: Calibration, settings: Settings, sources: Sequence[Source]) -> Self:
        """A scene from which learning gives the priors."""
        frames = Frames(
            np.array([""], object), np.zeros(1), np.ones((1, len(sources)), bool), np.ones(1, bool)
        )
        rows, flags = np.zeros(0, int), np.zeros(0, bool)
        boxes = Boxes(
            rows, rows, np.zeros((0, 7)), rows, np.zeros(0), rows, np.zeros(0, object), flags, flags
        )
        return cls(Scene("", tuple(sources), (), frames, boxes), calibration, settings)

    def measure(self, norms: Norms) -> None:
        norms.add_columns(self.scene)
        self.counts |= keep_to_what_is_asked(self.scene, self.settings)

    def candidates(self, scorer: Scorer) -> Groups:
        if scorer.name not in self._candidates:
            self._candidates[scorer.name] = scorer.candidates(self.scene)
        return self._candidates[scorer.name]

    def keep_candidates(self, name: str, candidates: Groups) -> None:
        self._candidates[name] = candidates

    def release(self) -> None:
        """What a scene remembers refers back to it, so its arrays would else wait for the collector."""
        for scene in (self.scene, *(candidates.boxes.scene for candidates in self._candidates.values())):
            scene.remembered.clear()

    def add_sightings(self, scene: TrackedScene, place: NDArrayInt) -> None:
        """Goes on with a scene that has more boxes. `place` gives each former row's new number."""
        in_view = self.given.frames.in_view[scene.frame]
        in_view[place] = self.given.boxes.in_view
        frames = replace(scene.scene.frames, in_view=self.given.frames.in_view)
        self.scene = scene
        self.given = replace(scene.scene, frames=frames, boxes=replace(scene.scene.boxes, in_view=in_view))
        # Only screening has candidates so early.
        for name, kept in self._candidates.items():
            faults = np.array([_renumbered(fault, np.append(place, NONE)) for fault in kept["fault"]], object)
            self._candidates[name] = Groups.in_order(scene, place[kept.boxes.rows], kept.group).knowing(
                **{**kept.facts, "fault": faults}
            )

    def add_signal(self, signal: Signal, fitted: FittedRule) -> None:
        candidates = self.candidates(signal)
        total = rate(signal, signal.rule, fitted, candidates).total
        column = np.full(len(self.scene), np.nan)
        column[candidates.boxes.rows] = total if signal.per_box else total[candidates.group]
        self.scene.columns[signal.name] = column


def _renumbered(fault: Fault, place: NDArrayInt) -> Fault:
    edits = tuple(
        each._replace(
            target=None if each.target is None else place[each.target],
            identity_from=int(place[each.identity_from]),
        )
        for each in fault.edits
    )
    return replace(fault, rows=place[fault.rows], edits=edits)


def _with_ignore_regions(tracked: TrackedScene) -> TrackedScene:
    """Marks as ignored the predictions that match no label and appear in a camera's ignore region."""
    scene, ignored = tracked.scene, tracked.scene.boxes.ignored.copy()
    for camera in scene.cameras:
        rows = np.flatnonzero(~tracked.human & (tracked.partner[tracked.leader] == NONE) & ~ignored)
        ignored[rows] = camera.ignores(tracked.frame[rows], tracked.shape[rows])
    if np.array_equal(ignored, scene.boxes.ignored):
        return tracked
    return replace(tracked, scene=replace(scene, boxes=replace(scene.boxes, ignored=ignored)))


def by_box(scorer: Scorer, rule: Rule) -> bool:
    """The paper's mean is taken over whole tracks."""
    return scorer.per_box and not rule.equal_weights


def rate(scorer: Scorer, rule: Rule, fitted: FittedRule, candidates: Groups) -> Scores:
    graph = FactorGraph(rule, fitted, candidates)
    return graph.score_observations() if by_box(scorer, rule) else graph.score_tracks()
