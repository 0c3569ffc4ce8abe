"""Tolerances: how far values usually stray, for each class."""

from dataclasses import dataclass
from math import lgamma

import numpy as np
from scipy.special import ndtri
from typing_extensions import Self

from ..geometry import NDArrayFloat, NDArrayInt


@dataclass(frozen=True)
class Spread:
    """A robust centre and scale for each class (row) and quantity (column). Mistakes barely move them."""

    centre: NDArrayFloat
    scale: NDArrayFloat

    @classmethod
    def fit(
        cls,
        values: NDArrayFloat,
        classes: NDArrayInt,
        count: int,
        prior: NDArrayFloat,
        *,
        trust: float,
        quantile: float = 0.8,
    ) -> Self:
        """From (n, k) values, some NaN. The prior scale, and then the pool's, count as `trust` values."""

        def estimate(values: NDArrayFloat, fallback: NDArrayFloat) -> tuple[NDArrayFloat, NDArrayFloat]:
            centre, scale = np.zeros(len(fallback)), fallback.copy()
            for axis, column in enumerate(values.T):
                column = column[~np.isnan(column)]
                if len(column):
                    centre[axis] = np.median(column)
                    own = np.quantile(np.abs(column - centre[axis]), quantile) / ndtri((1 + quantile) / 2)
                    share = (len(column) - 1) / (len(column) - 1 + trust)
                    scale[axis] = share * own + (1 - share) * fallback[axis]
            return centre, scale

        _, pool = estimate(values, np.asarray(prior, float))
        by_class = [estimate(values[classes == number], pool) for number in range(count)]
        return cls(*(np.array(part) for part in zip(*by_class, strict=True)))


def log_student(deviation: NDArrayFloat, scale: NDArrayFloat, degrees: float = 4.0) -> NDArrayFloat:
    """The log density of a heavy-tailed error."""
    constant = lgamma((degrees + 1) / 2) - lgamma(degrees / 2) - 0.5 * np.log(degrees * np.pi)
    return constant - np.log(scale) - (degrees + 1) / 2 * np.log1p((deviation / scale) ** 2 / degrees)
