"""Distributions that give a factor directly: hand-written ones, and curves learned from both sides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry import NDArrayFloat

_KNOT_QUANTILES = (0.005, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 0.995)


@dataclass(frozen=True)
class HandWritten:
    """A score from 0 to 1 that needs no learning: `score(values)`, or the values themselves."""

    score: Callable[[NDArrayFloat], NDArrayFloat] | None = None


@dataclass(frozen=True)
class LogScore:
    """A hand-written factor on the log scale, such as log odds: `score(batch)`, or the values."""

    score: Callable[..., NDArrayFloat] | None = None


class PriorCurve:
    """Hand-written log odds: a broken line through (value, log odds) points, level beyond them."""

    def __init__(self, *points: tuple[float, float]) -> None:
        self.curve = Curve(*np.array(points, float).T)


@dataclass(frozen=True)
class Curve:
    """Log odds as a broken line through knots, level beyond them."""

    knots: NDArrayFloat
    log_odds: NDArrayFloat

    def at(self, values: NDArrayFloat) -> NDArrayFloat:
        return np.interp(values, self.knots, self.log_odds)

    def basis(self, values: NDArrayFloat) -> NDArrayFloat:
        """(n, knots) such that `basis @ log_odds` is the curve; zeros for a missing value."""
        known = np.flatnonzero(~np.isnan(values))
        place = np.interp(values[known], self.knots, np.arange(len(self.knots)))
        left = place.astype(int)
        basis = np.zeros((len(values), len(self.knots) + 1))
        basis[known, left], basis[known, left + 1] = 1 + left - place, place - left
        return basis[:, :-1]


@dataclass(frozen=True)
class Contrast:
    """Learns a curve from both sides: the candidates that the other source confirms, and the rest.

    `prior` lists (value, log odds) points of the curve to assume while there are few examples, and
    `freedom` is how far, in log odds, learning is expected to move it. With `levels`, the values
    are whole numbers without an order, such as classes. With `on`, the curve lies over `on(batch)`
    instead of the values, for a measurement that is best shown on one scale and judged on another.
    """

    prior: Sequence[tuple[float, float]] = ((0.0, 0.0),)
    freedom: float = 1.0
    levels: bool = False
    on: Callable[..., NDArrayFloat] | None = None

    def start(self, values: NDArrayFloat) -> Curve:
        """The prior curve, with knots where these values lie."""
        at, log_odds = np.array(self.prior, float).T
        knots = at if len(at) > 1 or not len(values) else at[:0]
        if self.levels and len(values):
            knots = np.arange(values.max() + 2.0)
        elif len(values):
            spots = np.quantile(values, _KNOT_QUANTILES)
            # Knots that nearly coincide would let rounding bend the curve.
            grain = max(np.ptp(np.append(spots, knots)), 1e-3) / 64
            knots = np.append(knots, np.round(spots / grain) * grain)
        knots = np.unique(knots)
        return Curve(knots, np.interp(knots, at, log_odds))

    def precision(self, curve: Curve) -> NDArrayFloat:
        """The prior's penalty on moving the curve: it bends more readily as a whole than at one knot."""
        size = len(curve.knots)
        if self.levels:
            return np.eye(size) / self.freedom**2
        # A random walk along the values, with a pull toward keeping its slope.
        span = np.diff(curve.knots) / np.maximum(np.ptp(curve.knots), 1e-9)
        span = (span + 1 / size) / 2
        steps = np.diff(np.eye(size), axis=0) / np.sqrt(span)[:, None]
        bends = np.diff(steps / np.sqrt(span)[:, None], axis=0)
        return (0.05 * np.eye(size) + 0.3 * steps.T @ steps + 0.3 * bends.T @ bends) / self.freedom**2
