"""Marking a queue against the planted errors, and the figures that follow."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..geometry import NDArrayBool, NDArrayFloat, NDArrayInt
from ..scene import Proposal
from .damage import ID_DAMAGE, Repair
from .habits import HABITS
from .mistakes import LABEL_KINDS
from .planting import PlantedError

CUTOFFS = (1, 5, 10)
PER_CLASS = 10
ALL_KINDS = "all"
VERDICTS_PER_ERROR = 2


class Suspect(NamedTuple):
    """An entry in any method's queue."""

    kind: str
    label: str
    priority: float  # comparable across scenes
    sample_id: str
    location: Sequence[float]
    proposals: Sequence[Proposal] = ()
    harm: float = 1.0  # weighs it where damage is counted, and not where errors are


@dataclass(frozen=True)
class Trial:
    """One method's queue for one scene, best first, and what was planted there."""

    queue: list[Suspect]
    errors: list[PlantedError]
    damage: float = 0.0
    undone: Sequence[float] = ()  # by each entry

    def audited(self, repair: Repair) -> "Trial":
        """With what an auditor achieves who confirms each entry that shows an error, and applies its fix."""
        undone = []
        for suspect, first in zip(self.queue, self.found, strict=True):
            right = first or any(error.shown_by(suspect) for error in self._errors_in[suspect.sample_id])
            ids = first and first.kind == suspect.kind == "id_switch" and suspect.proposals
            undone.append(ID_DAMAGE if ids else repair.apply(suspect.proposals) if right else 0.0)
        wrong_ids = sum(error.kind == "id_switch" for error in self.errors)
        queue = [suspect._replace(proposals=()) for suspect in self.queue]  # most of its size, and now spent
        return Trial(queue, self.errors, repair.damage_at_first + ID_DAMAGE * wrong_ids, undone)

    @cached_property
    def _errors_in(self) -> dict[str, list[PlantedError]]:
        errors = defaultdict(list)
        for error in self.errors:
            for sample_id in set(error.sample_id):
                errors[sample_id].append(error)
        return errors

    def of_kind(self, kind: str) -> "Trial":
        if kind == ALL_KINDS:
            return self
        return Trial([s for s in self.queue if s.kind == kind], [e for e in self.errors if e.kind == kind])

    @cached_property
    def found(self) -> list[PlantedError | None]:
        """For each entry, the error that it shows and no earlier entry has shown."""
        waiting = set(self.errors)
        found: list[PlantedError | None] = [None] * len(self.queue)
        for place, suspect in enumerate(self.queue):
            there = self._errors_in.get(suspect.sample_id)
            if there and (shown := [e for e in there if e in waiting and e.shown_by(suspect)]):
                found[place] = best = max(shown, key=lambda error: error.kind == suspect.kind)
                waiting.remove(best)
        return found

    def hits(self) -> NDArrayBool:
        return np.array([error is not None for error in self.found], bool)

    def found_in_top_of_each_class(self) -> set[PlantedError]:
        seen: dict[str, int] = defaultdict(int)
        top = []
        for suspect in self.queue:
            seen[suspect.label] += 1
            if seen[suspect.label] <= PER_CLASS:
                top.append(suspect)
        return {error for error in Trial(top, self.errors).found if error}


@dataclass(frozen=True)
class Figures:
    """One method's figures, each from 0 to 1. Kinds and classes without planted errors are absent."""

    precision_at: dict[int, float]  # in a scene's own queue
    recall: float  # among the top of each class in each scene
    recall_by_class: dict[str, float]
    average_precision: dict[str, float]  # of one queue over all scenes; by kind, and for ALL_KINDS
    curve: tuple[NDArrayFloat, NDArrayFloat]  # recall and precision down that queue, over all plantings
    # After 0, 1, 2, ... verdicts down that queue, up to VERDICTS_PER_ERROR for each error.
    damage_undone: NDArrayFloat
    recall_by_habit: dict[str, float]  # within as many verdicts


def measure(plantings: Sequence[Sequence[Trial]]) -> Figures:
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
    verdicts = round(VERDICTS_PER_ERROR * sum(len(trial.errors) for trial in trials) / len(plantings))
    by_habit = defaultdict(list)
    for planting in plantings:
        shown = [error for trial in planting for error in trial.found]
        reached = {shown[place] for place in _order(planting)[:verdicts]}
        for error in (error for trial in planting for error in trial.errors):
            by_habit[error.habit].append(error in reached)
    return Figures(
        precision_at,
        _mean(hit for marks in recalled.values() for hit in marks),
        {label: _mean(recalled[label]) for label in sorted(recalled)},
        average_precision,
        _curve(trials),
        np.mean([_damage_undone(planting, verdicts) for planting in plantings], axis=0),
        {habit: _mean(by_habit[habit]) for habit in HABITS if habit in by_habit},
    )


def _order(trials: Sequence[Trial], by_harm: bool = False) -> NDArrayInt:
    """Of one queue over all scenes, as positions in their queues laid end to end."""
    priority = np.array([s.priority * (s.harm if by_harm else 1) for trial in trials for s in trial.queue])
    place = np.concatenate([np.arange(len(trial.queue)) for trial in trials])
    return np.lexsort((place, -priority))


def _damage_undone(trials: Sequence[Trial], verdicts: int) -> NDArrayFloat:
    undone = np.concatenate([np.resize(trial.undone, len(trial.queue)) for trial in trials])
    total = np.cumsum([0, *undone[_order(trials, by_harm=True)], *np.zeros(verdicts)])[: verdicts + 1]
    return total / max(sum(trial.damage for trial in trials), 1e-9)


def _curve(trials: Sequence[Trial]) -> tuple[NDArrayFloat, NDArrayFloat]:
    found = np.concatenate([trial.hits() for trial in trials])[_order(trials)].cumsum()
    return found / sum(len(trial.errors) for trial in trials), found / np.arange(1, len(found) + 1)


def _mean(values: Iterable[float]) -> float:
    listed = list(values)
    return float(np.mean(listed)) if listed else 0.0
