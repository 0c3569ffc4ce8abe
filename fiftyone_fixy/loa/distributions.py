"""Distributions: what is learned about a feature's values.

A fitted distribution gives the share of training values that are no more likely than a value.
Unlike a density that lies in (0, 1] whatever the unit, so objectives can invert it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates
from typing_extensions import Self

from ..geometry import Column, NDArrayFloat

_MOST_KEPT = 2000
_GRID_CELLS = {1: 256, 2: 64}


def _thinned(values: Column) -> Column:
    return values[:: -(-len(values) // _MOST_KEPT)]


def _levels(density: NDArrayFloat) -> NDArrayFloat:
    return np.quantile(density, np.linspace(0, 1, min(len(density), 200)))


def _share(log_density: NDArrayFloat, levels: NDArrayFloat, count: int) -> NDArrayFloat:
    """Below the least likely training value the share goes on falling, so outliers keep an order."""
    share = np.searchsorted(levels, log_density + 1e-9, "right") / len(levels)
    beyond = 1 / (count + 1) / (1 + np.maximum(levels[0] - log_density, 0))
    return np.clip(share, beyond, count / (count + 1))


def _bandwidth(values: NDArrayFloat) -> NDArrayFloat:
    """Silverman's rule on a robust spread, with a floor for values that are all alike."""
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    spread = np.where(high > low, np.minimum((high - low) / 1.35, values.std(axis=0)), values.std(axis=0))
    return np.maximum(spread * len(values) ** (-1 / (4 + values.shape[1])), 0.01 * np.abs(middle) + 1e-6)


@dataclass(frozen=True)
class GridDensity:
    """A kernel density in one or two dimensions, binned and smoothed on a grid."""

    origin: NDArrayFloat
    cell: NDArrayFloat
    log_density: NDArrayFloat
    levels: NDArrayFloat
    count: int

    @classmethod
    def fit(cls, values: Column) -> Self:
        bandwidth, cells = _bandwidth(values), _GRID_CELLS[values.shape[1]]
        low, high = np.quantile(values, [0.001, 0.999], axis=0) + np.outer([-4, 4], bandwidth)
        counts, _ = np.histogramdd(values, cells, list(zip(low, high, strict=True)))
        cell = (high - low) / cells
        smooth = gaussian_filter(counts, np.maximum(bandwidth / cell, 0.7), mode="constant", truncate=6)
        log_density = np.log(smooth / (len(values) * cell.prod()) + 1e-12 / (high - low).prod())
        rough = cls(low + cell / 2, cell, log_density, np.zeros(1), len(values))
        return cls(rough.origin, cell, log_density, _levels(rough.log_density_at(values)), len(values))

    def log_density_at(self, values: NDArrayFloat) -> NDArrayFloat:
        place = (values.reshape(len(values), len(self.cell)) - self.origin) / self.cell
        outside = np.abs(place - place.clip(0, len(self.log_density) - 1)).sum(axis=1)
        return map_coordinates(self.log_density, place.T, order=1, mode="nearest") - outside

    def probability(self, values: Column) -> NDArrayFloat:
        return _share(self.log_density_at(values), self.levels, self.count)


@dataclass(frozen=True)
class SampledDensity:
    """A kernel density in three dimensions or more, over a bounded sample."""

    points: NDArrayFloat
    bandwidth: NDArrayFloat
    levels: NDArrayFloat

    @classmethod
    def fit(cls, values: Column) -> Self:
        points = _thinned(values)
        rough = cls(points, _bandwidth(points), np.zeros(1))
        return cls(points, rough.bandwidth, _levels(rough.log_density_at(points)))

    def log_density_at(self, values: NDArrayFloat) -> NDArrayFloat:
        from sklearn.neighbors import KernelDensity  # slow to import, and seldom needed

        return (
            KernelDensity(rtol=1e-3).fit(self.points / self.bandwidth).score_samples(values / self.bandwidth)
        )

    def probability(self, values: Column) -> NDArrayFloat:
        return _share(self.log_density_at(values), self.levels, len(self.points))


@dataclass(frozen=True)
class Frequencies:
    """How often each value occurs."""

    values: tuple[str, ...]
    chances: NDArrayFloat  # one more than `values`: the last is for any other

    def probability(self, values: Column) -> NDArrayFloat:
        known = {value: position for position, value in enumerate(self.values)}
        distinct, inverse = np.unique(values.astype(str), return_inverse=True)
        return self.chances[[known.get(value, -1) for value in distinct]][inverse]


@dataclass(frozen=True)
class Sample:
    """Training values for a user's fitting function, which is code and so cannot be saved."""

    values: NDArrayFloat


class Distribution:
    """How to learn from a feature's values. Missing values never reach it."""

    def fit(self, values: Column) -> Any:
        """The learned state, as one of this module's dataclasses."""
        raise NotImplementedError

    def probability(self, fitted: Any, values: Column) -> NDArrayFloat:
        return fitted.probability(values)


class KDE(Distribution):
    """A kernel density estimate of numbers or vectors."""

    def fit(self, values: Column) -> GridDensity | SampledDensity:
        values = values.reshape(len(values), -1).astype(float)
        return (GridDensity if values.shape[1] in _GRID_CELLS else SampledDensity).fit(values)


class Categorical(Distribution):
    """The chance of each of a few values, with room for one never seen."""

    def fit(self, values: Column) -> Frequencies:
        distinct, counts = np.unique(values.astype(str), return_counts=True)
        return Frequencies(tuple(map(str, distinct)), np.append(counts, 0.5) / (len(values) + 0.5))


class Bernoulli(Categorical):
    """The chance of true or false."""

    def fit(self, values: Column) -> Frequencies:
        return super().fit(values.astype(bool))

    def probability(self, fitted: Frequencies, values: Column) -> NDArrayFloat:
        return fitted.probability(values.astype(bool))


class Custom(Distribution):
    """A user's fitting function: from training values to a density function, or an object with `pdf`."""

    def __init__(self, fitting_function: Callable[[NDArrayFloat], Any]) -> None:
        self.fitting_function = fitting_function

    def fit(self, values: Column) -> Sample:
        return Sample(_thinned(values))

    def probability(self, fitted: Sample, values: Column) -> NDArrayFloat:
        model = self.fitting_function(fitted.values)
        density = getattr(model, "pdf", model)
        usual, given = (np.log(np.maximum(density(batch), 1e-300)) for batch in (fitted.values, values))
        return _share(given, _levels(usual), len(usual))
