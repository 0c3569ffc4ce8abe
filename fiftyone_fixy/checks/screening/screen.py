"""What the checks of whole frames and drives share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from ...geometry import NDArrayFloat, NDArrayInt, NDArrayObject, ground_position
from ...loa import FactorGraph, FittedRule, Groups, Observations
from ...scene import TrackedScene
from ...tracking import Calibration
from ..check import Check, Stage
from ..drafts import Draft, Edits, frames_phrase

_BEST_SEEN_M = 12.0
_FADING_M = 30.0  # so much further away, a metre's error is as hard to see as none
_MOST_LISTED = 3  # runs of frames; more of them have one cause, and are one finding


@dataclass(frozen=True)
class Fault:
    """One cause, with what was measured about it and what would mend it."""

    reason: str
    facts: dict[str, float]
    rows: NDArrayInt  # its stored boxes
    frame: NDArrayInt  # (n,) where it shows, with...
    shape: NDArrayFloat  # (n, 7) ...the box to look at...
    label: NDArrayObject  # (n,) ...its class...
    error_m: NDArrayFloat  # (n,) ...and how wrong that is
    edits: tuple[Edits, ...] = ()

    @property
    def frames(self) -> NDArrayInt:
        """Those that it spoils."""
        return np.unique(np.concatenate([self.frame, *(edits.frame for edits in self.edits)]))

    @classmethod
    def on(
        cls, boxes: Observations, error_m: NDArrayFloat, reason: str, facts: dict[str, float], *edits: Edits
    ) -> "Fault":
        return cls(reason, facts, boxes.rows, boxes.frame, boxes.shape, boxes.label, error_m, edits)


class Screen(Check):
    """Runs before anything is learned from a scene, so it has only the calibration to go by."""

    fatal = True

    @classmethod
    def faults(cls, scene: TrackedScene, calibration: Calibration) -> list[Fault]:
        raise NotImplementedError

    @classmethod
    def as_candidates(cls, scene: TrackedScene, faults: Sequence[Fault]) -> Groups:
        rows = np.concatenate([np.zeros(0, int), *(fault.rows for fault in faults)])
        owner = np.repeat(np.arange(len(faults)), [len(fault.rows) for fault in faults])
        facts = {id: np.array([fault.facts.get(id, np.nan) for fault in faults]) for id in cls.rule.ids}
        return Groups.in_order(scene, rows, owner).knowing(**facts, fault=np.array(faults, object))

    @classmethod
    def likely(cls, scene: TrackedScene, faults: Sequence[Fault]) -> list[Fault]:
        """Those that are more likely than not."""
        graph = FactorGraph(cls.rule, FittedRule(cls.rule.bias), cls.as_candidates(scene, faults))
        return [fault for fault, total in zip(faults, graph.score_tracks().total, strict=True) if total > 0]

    def candidates(self, scene: TrackedScene) -> Groups:
        """None, in a scene that has been screened."""
        return self.as_candidates(scene, [])

    def draft(self, candidate: Groups) -> Draft:
        fault = cast(Fault, candidate["fault"])
        range_m = np.abs(ground_position(fault.shape)) * candidate.boxes.scene.has_viewpoint
        clarity = np.tanh(fault.error_m) - np.abs(range_m - _BEST_SEEN_M) / _FADING_M
        unasked = [label for label in set(fault.label) if not self.settings.audits(label)]
        clarity[np.isin(fault.label, unasked)] = -np.inf
        label = str(fault.label[clarity.argmax()])
        shown, harm = (fault.frame, fault.shape, clarity), 1.0 if self.stage == Stage.SCENE else None
        return Draft(fault.reason, label, fault.rows, *shown, fault.rows[:0], fault.edits, harm)


def merged_if_many(faults: list[Fault], what: str) -> list[Fault]:
    """`what` is a clause that says what happened in each place."""
    if len(faults) <= _MOST_LISTED:
        return faults
    rows, frame, shape, label, error_m = (
        np.concatenate([getattr(fault, name) for fault in faults])
        for name in ("rows", "frame", "shape", "label", "error_m")
    )
    reason = f"In {len(faults)} places within {frames_phrase(frame)}, {what}."
    facts = {id: float(np.median([fault.facts[id] for fault in faults])) for id in faults[0].facts}
    edits = tuple(edits for fault in faults for edits in fault.edits)
    return [Fault(reason, facts, np.unique(rows), frame, shape, label, error_m, edits)]


def runs_of(frames: NDArrayInt, step: int = 1) -> list[NDArrayInt]:
    """Ascending numbers, cut wherever two are more than a step apart."""
    return np.split(frames, np.flatnonzero(np.diff(frames) > step) + 1) if len(frames) else []
