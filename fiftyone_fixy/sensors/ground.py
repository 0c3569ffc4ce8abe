"""The ground under one cloud, as a smooth surface through the lowest points of a grid."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter
from typing_extensions import Self

from ..geometry import NDArrayFloat, NDArrayInt

CELL_M = 2.0
# From coarse to fine: the side of a window in cells, and how far above and below the last surface a cell's
# lowest point may lie. Those further up are on objects; those further down are reflections.
REFINEMENTS = ((15, 1.0, 3.0), (9, 0.3, 1.5), (5, 0.2, 0.6), (3, 0.15, 0.3))
PLANE_CELLS = 500
PLANE_TOLERANCES_M = (1.5, 0.6, 0.3)


@dataclass(frozen=True)
class Ground:
    """Square grids around the origin. Places beyond them take the nearest cell."""

    z: NDArrayFloat  # (side, side)
    support: NDArrayFloat  # (side, side) the share of the cells nearby in which the ground was seen

    @classmethod
    def fit(cls, x: NDArrayFloat, y: NDArrayFloat, z: NDArrayFloat, reach_m: float) -> Self:
        side = 2 * int(reach_m / CELL_M) + 4
        lowest = np.full((side, side), np.inf, z.dtype)
        np.minimum.at(lowest.ravel(), _cells(x, y, side), z)
        lowest[[0, -1]] = lowest[:, [0, -1]] = np.inf  # the rim holds all that is out of reach
        surface = _plane(lowest)
        for window, above_m, below_m in REFINEMENTS:
            rise = lowest - surface
            seen = (rise < above_m) & (rise > -below_m)
            total, support = uniform_filter(np.array([np.where(seen, rise, 0), seen]), (0, window, window))
            surface += total / (support + 0.3 / window**2)
        return cls(surface, uniform_filter(seen.astype("f4"), 5))

    def z_at(self, x: NDArrayFloat, y: NDArrayFloat) -> NDArrayFloat:
        return self.z.take(_cells(x, y, len(self.z)))

    def support_at(self, x: NDArrayFloat, y: NDArrayFloat) -> NDArrayFloat:
        return self.support.take(_cells(x, y, len(self.z)))


def _cells(x: NDArrayFloat, y: NDArrayFloat, side: int) -> NDArrayInt:
    row, column = ((axis / CELL_M + side / 2).clip(0, side - 1).astype(np.int32) for axis in (x, y))
    return row * side + column


def _plane(lowest: NDArrayFloat) -> NDArrayFloat:
    """(side, side) heights of the plane that most of the low cells lie on, near ones counting most."""
    cells = np.flatnonzero(np.isfinite(lowest))
    if not len(cells):
        return np.zeros_like(lowest)
    row, column = np.divmod(cells[:: len(cells) // PLANE_CELLS + 1], len(lowest))
    steps = np.arange(len(lowest)) - len(lowest) / 2
    z, terms = lowest[row, column], np.array([np.ones(len(row)), steps[row], steps[column]])
    nearness = 1 / (10 + np.hypot(terms[1], terms[2])) ** 2
    level, slopes = np.sort(z)[len(z) // 4], np.zeros(2)
    for tolerance_m in PLANE_TOLERANCES_M:
        rise = z - level - slopes @ terms[1:]
        weighted = (
            terms * nearness / (1 + ((rise / np.where(rise > 0, tolerance_m, 2 * tolerance_m)) ** 2) ** 2)
        )
        step = np.linalg.solve(weighted @ terms.T + np.diag([1e-9, 0.1, 0.1]), weighted @ rise)
        level, slopes = level + step[0], slopes + step[1:]
    return (level + slopes[0] * steps[:, None] + slopes[1] * steps).astype(lowest.dtype)
