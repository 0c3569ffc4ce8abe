"""Marking a queue against the planted errors, and the figures that follow."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..geometry import Array
from .mistakes import LABEL_KINDS
from .planting import PlantedError

CUTOFFS = (1, 5, 10)
PER_CLASS = 10
ALL_KINDS = "all"


class Suspect(NamedTuple):
    """An entry in any method's queue."""

    kind: str
    label: str
    priority: float  # comparable across scenes
    sample_id: str
    location: Sequence[float]


@dataclass(frozen=True)
class Trial:
    """One method's queue for one scene, best first, and what was planted there."""

    queue: list[Suspect]
    errors: list[PlantedError]

    def of_kind(self, kind: str) -> "Trial":
        if kind == ALL_KINDS:
            return self
        return Trial([s for s in self.queue if s.kind == kind], [e for e in self.errors if e.kind == kind])

    def found(self) -> list[PlantedError | None]:
        """For each entry, the error that it shows and no earlier entry has shown."""
        waiting = defaultdict(list)
        for error in self.errors:
            for sample_id in set(error.sample_id):
                waiting[sample_id].append(error)
        found: list[PlantedError | None] = []
        for suspect in self.queue:
            shown = [error for error in waiting[suspect.sample_id] if error.shown_by(suspect)]
            best = max(shown, key=lambda error: error.kind == suspect.kind, default=None)
            if best is not None:
                for sample_id in set(best.sample_id):
                    waiting[sample_id].remove(best)
            found.append(best)
        return found

    def hits(self) -> Array:
        return np.array([error is not None for error in self.found()], bool)

    def found_in_top_of_each_class(self) -> set[PlantedError]:
        seen: dict[str, int] = defaultdict(int)
        top = []
        for suspect in self.queue:
            seen[suspect.label] += 1
            if seen[suspect.label] <= PER_CLASS:
                top.append(suspect)
        return {error for error in Trial(top, self.errors).found() if error}


@dataclass(frozen=True)
class Measures:
    """One method's figures, each from 0 to 1. Kinds and classes without planted errors are absent."""

    precision_at: dict[int, float]  # in a scene's own queue
    recall: float  # among the top of each class in each scene
    recall_by_class: dict[str, float]
    average_precision: dict[str, float]  # of one queue over all scenes; by kind, and for ALL_KINDS
    curve: tuple[Array, Array]  # recall and precision down that queue, over all plantings


def measure(plantings: Sequence[Sequence[Trial]]) -> Measures:
    """From a trial for each scene of each planting."""
    trials = [trial for planting in plantings for trial in planting]
    # As in the paper: scenes without errors are left out, and a short queue is judged on what it holds.
    hits = [trial.hits() for trial in trials if trial.errors]
    precision_at = {k: _mean(_mean(queue[:k]) for queue in hits) for k in CUTOFFS}

    recalled = defaultdict(list)
    for trial in trials:
        found = trial.found_in_top_of_each_class()
        for error in trial.errors:
            recalled[error.label].append(error in found)

    average_precision = {}
    for kind in (ALL_KINDS, *LABEL_KINDS):
        chosen = [[trial.of_kind(kind) for trial in planting] for planting in plantings]
        curves = [_curve(planting) for planting in chosen if any(trial.errors for trial in planting)]
        if curves:
            average_precision[kind] = _mean(
                float(np.diff(recall, prepend=0) @ precision) for recall, precision in curves
            )
    return Measures(
        precision_at,
        _mean(hit for marks in recalled.values() for hit in marks),
        {label: _mean(recalled[label]) for label in sorted(recalled)},
        average_precision,
        _curve(trials),
    )


def _curve(trials: Sequence[Trial]) -> tuple[Array, Array]:
    priority = np.array([suspect.priority for trial in trials for suspect in trial.queue])
    place = np.concatenate([np.arange(len(trial.queue)) for trial in trials])
    found = np.concatenate([trial.hits() for trial in trials])[np.lexsort((place, -priority))].cumsum()
    return found / sum(len(trial.errors) for trial in trials), found / np.arange(1, len(found) + 1)


def _mean(values: Iterable[float]) -> float:
    listed = list(values)
    return float(np.mean(listed)) if listed else 0.0
