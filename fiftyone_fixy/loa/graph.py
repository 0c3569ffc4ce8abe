"""The factor graph: an incidence of factors on observations, which is all that scoring needs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..geometry import NDArrayFloat, NDArrayInt
from ..scene import Evidence
from .batches import Groups
from .factors import Factors
from .rule import FittedRule, Rule

_VAST = 1e300  # finite, so that a weight of 0 silences it


class Factor(NamedTuple):
    """One node of the graph."""

    feature: str
    value: object
    log_value: float
    rows: tuple[int, ...]  # the observations it touches


@dataclass(frozen=True)
class Scores:
    """Scores of m tracks, observations or other sets of boxes, under a rule with k features."""

    rule: Rule
    total: NDArrayFloat  # (m,) before the link; -inf where a factor rules it out
    score: NDArrayFloat  # (m,)
    contributions: NDArrayFloat  # (m, k)
    values: NDArrayFloat  # (m, k) the mean measured value, or NaN

    def evidence(self, position: int) -> tuple[Evidence, ...]:
        """What drove one score, strongest first."""
        values, parts = self.values[position].tolist(), self.contributions[position].tolist()
        found = [
            Evidence(feature.name, value if abs(value) < np.inf else None, feature.unit, max(part, -99.0))
            for feature, value, part in zip(self.rule.features, values, parts, strict=True)
            if part
        ]
        return tuple(sorted(found, key=lambda evidence: -abs(evidence.contribution)))


class FactorGraph:
    """A rule compiled over some tracks of one scene."""

    def __init__(self, rule: Rule, fitted: FittedRule, tracks: Groups) -> None:
        self.rule, self.fitted, self.tracks = rule, fitted, tracks
        measured = (Factors.measure(feature, tracks) for feature in rule.features)
        self._nodes = [(f, f.log_values(fitted.learned.get(f.feature.id, {}))) for f in measured]

    @property
    def factors(self) -> list[Factor]:
        """Every factor and the observations it touches, for inspection."""
        found = []
        for factors, log_values in self._nodes:
            name, (factor, slot) = factors.feature.name, factors.on_boxes
            touched = Groups.of(self.tracks.boxes.scene, self.tracks.boxes.rows[slot], factor)
            for position, number in enumerate(np.unique(factor)):
                rows = tuple(touched.rows_of(position).tolist())
                found.append(Factor(name, factors.values[number], float(log_values[number]), rows))
        return found

    def rows(self, label_ids: Iterable[str]) -> NDArrayInt:
        """The scene's rows for these boxes, as `score` takes them."""
        stored = self.tracks.boxes.scene.scene.boxes.label_id
        return np.flatnonzero(np.isin(stored.astype(str), list(label_ids)))

    def score_tracks(self) -> Scores:
        return self._scores([factors.on_tracks for factors, _ in self._nodes], len(self.tracks), self.tracks)

    def score_observations(self) -> Scores:
        """In the order of `tracks.boxes`."""
        boxes = self.tracks.boxes
        return self._scores([factors.on_boxes for factors, _ in self._nodes], len(boxes), boxes)

    def score(self, rows: Sequence[int] | NDArrayInt) -> Scores:
        """Any one set of observations, such as a bundle, by every factor that touches it, each once."""
        inside = np.isin(self.tracks.boxes.rows, rows)
        touching = [np.unique(f.on_boxes[0][inside[f.on_boxes[1]]]) for f, _ in self._nodes]
        group = Groups.of(self.tracks.boxes.scene, np.asarray(rows), np.zeros(len(rows), int))
        return self._scores([(factor, np.zeros_like(factor)) for factor in touching], 1, group)

    def _scores(self, incidences: list[tuple[NDArrayInt, NDArrayInt]], size: int, batch: object) -> Scores:
        sums, counts, values = np.zeros((3, len(incidences), size))
        for column, (factors, log_values) in enumerate(self._nodes):
            weight = self.fitted.weights.get(factors.feature.id, factors.feature.weight)
            # A factor of weight 0 is a pure filter, and a filter holds whatever its weight.
            weighted = np.where(log_values == -np.inf, log_values, weight * log_values.clip(-_VAST, _VAST))
            numeric = factors.values.ndim == 1 and factors.values.dtype.kind in "biuf"
            measured, speaks = (
                factors.values if numeric else np.full(len(weighted), np.nan),
                ~np.isnan(weighted),
            )
            factor, unit = incidences[column]
            if factor is unit:  # each has one factor of its own, so there is nothing to sum
                sums[column], count = np.where(speaks, weighted, 0), speaks
                values[column] = np.where(speaks, measured, np.nan)
            else:
                factor, unit = factor[speaks[factor]], unit[speaks[factor]]
                sums[column], count = (
                    np.bincount(unit, weighted[factor], size),
                    np.bincount(unit, minlength=size),
                )
                values[column] = np.bincount(unit, measured[factor], size) / np.where(count, count, np.nan)
            counts[column] = count * (weight != 0)
        contributions = sums / np.maximum(counts.sum(axis=0) if self.rule.equal_weights else counts, 1)
        total = self.fitted.bias + contributions.sum(axis=0)
        if self.rule.equal_weights:
            total[~counts.any(axis=0)] = -np.inf  # a mean of nothing is no score
        score = np.where(np.isneginf(total), 0.0, self.rule.objective(self.rule.link(total), batch))
        return Scores(self.rule, total, score, contributions.T, values.T)
