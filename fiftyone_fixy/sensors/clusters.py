"""Groups of points that stand on the ground, at several degrees of closeness, and their outlines."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import label

from ..geometry import LENGTH, WIDTH, YAW, X, expand_ranges, ground_position
from ..geometry.arrays import NDArrayComplex, NDArrayFloat, NDArrayInt
from .interior import outside_m
from .sweep import BODY_M, CLEARANCE_M, Sweep

CELL_M = 0.16  # near the sensor
WIDENING_M = 70.0  # cells are twice as wide at this range, and four times as deep, as points thin out
MERGES = (1, 3)  # cells to a side: a fine grid parts a car from a hedge, a coarse one keeps it whole
BANDS_M = np.array([0.6, 1.0, 1.4, BODY_M, 2.5, 3.2])  # the tops of the layers in which points are counted
CEILING_M = 4.5
FEWEST_POINTS = 4
AREA_POWER = 0.7
ON_EDGE_M = 0.08  # how far a flat side's points scatter


@dataclass(frozen=True)
class Columns:
    """The occupied cells of the finest grid."""

    position: NDArrayComplex  # (c,) the mean of its points
    layers: NDArrayInt  # (c, len(BANDS_M) + 1) how many points it has in each layer
    low_m: NDArrayFloat  # (c,) its lowest point above the ground...
    high_m: NDArrayFloat  # (c,) ...and its highest under CEILING_M
    cluster: NDArrayInt  # (len(MERGES), c) on each grid, numbered from 0 without a break
    points: NDArrayInt  # (c,) how many in all

    def around(
        self, boxes: NDArrayFloat, margin_m: float
    ) -> tuple[NDArrayInt, NDArrayInt, NDArrayComplex, NDArrayFloat]:
        """Pairs of one of the (m, 7) boxes and a column near it, box by box.

        Also the column's place in the box's axes, and how far outside it lies.
        """
        order = np.argsort(self.position.real)
        radius_m = np.hypot(boxes[:, LENGTH], boxes[:, WIDTH]) / 2 + margin_m
        start, stop = np.searchsorted(self.position.real[order], boxes[:, X] + np.outer([-1, 1], radius_m))
        box, slot = expand_ranges(start, stop - start)
        column = order.take(slot)
        offset = self.position.take(column) - ground_position(boxes).take(box)
        abreast = np.flatnonzero(np.abs(offset.imag) < (radius_m + margin_m).take(box))
        box, column = box.take(abreast), column.take(abreast)
        local = offset.take(abreast) * np.exp(-1j * boxes[:, YAW]).take(box)
        out_m = outside_m(local, boxes.take(box, axis=0))
        near = np.flatnonzero(out_m < margin_m)
        return box[near], column[near], local[near], out_m[near]


def find_columns(sweep: Sweep, reach_m: float) -> Columns:
    standing = (sweep.height_m > CLEARANCE_M) & (sweep.height_m < CEILING_M) & (sweep.range_m < reach_m)
    points = np.flatnonzero(standing)
    x, y, height_m = sweep.x.take(points), sweep.y.take(points), sweep.height_m.take(points)
    scale = (1 / CELL_M) / (1 + sweep.range_m.take(points) / WIDENING_M)
    row, column = (np.floor(axis * scale).astype(np.int32) for axis in (x, y))
    row, column = row - row.min(initial=0), column - column.min(initial=0)
    shape = row.max(initial=0) + 1, column.max(initial=0) + 1
    cell = row * shape[1] + column

    occupied = np.zeros(shape, bool)
    occupied.ravel()[cell[height_m < BODY_M]] = True
    cells = np.flatnonzero(occupied)
    numbers = np.full(occupied.size, -1, np.int32)
    numbers[cells] = np.arange(len(cells))
    own = numbers.take(cell)
    kept = np.flatnonzero(own >= 0)
    own, x, y, height_m = own.take(kept).astype(np.intp), x.take(kept), y.take(kept), height_m.take(kept)

    depth = len(BANDS_M) + 1
    layer = np.searchsorted(BANDS_M, np.arange(0.05, CEILING_M + 0.1, 0.1)).take((height_m * 10).astype(int))
    layers = np.bincount(own * depth + layer, minlength=len(cells) * depth).reshape(-1, depth)
    count = np.bincount(own)
    position = np.column_stack([np.bincount(own, x) / count, np.bincount(own, y) / count]).view(complex)[:, 0]
    low_m, high_m = np.full(len(cells), CEILING_M, "f4"), np.zeros(len(cells), "f4")
    np.minimum.at(low_m, own, height_m)
    np.maximum.at(high_m, own, height_m)
    row, column = np.divmod(cells, shape[1])
    cluster = np.array([_connected(row // merge, column // merge) for merge in MERGES])
    return Columns(position, layers, low_m, high_m, cluster, count)


def _connected(row: NDArrayInt, column: NDArrayInt) -> NDArrayInt:
    grid = np.zeros((row.max(initial=0) + 1, column.max(initial=0) + 1), bool)
    grid[row, column] = True
    return label(grid, np.ones((3, 3)))[0][row, column] - 1


@dataclass(frozen=True)
class Runs:
    """Groups that lie end to end along the last axis of an array."""

    starts: NDArrayInt  # (k,)
    count: NDArrayInt  # (k,)

    @staticmethod
    def of(group: NDArrayInt) -> "Runs":
        """From each member's group, in ascending order."""
        return Runs(*np.unique(group, return_index=True, return_counts=True)[1:])

    def reduce(self, how: np.ufunc, values: np.ndarray) -> np.ndarray:
        return how.reduceat(values, self.starts, axis=-1)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """From a value for each group to one for each member."""
        return np.repeat(values, self.count, axis=-1)


@dataclass(frozen=True)
class Clusters(Runs):
    """Runs of `member`, no two the same."""

    member: NDArrayInt  # rows of Columns
    parent: NDArrayInt  # (k,) its number on the coarsest grid


def find_clusters(columns: Columns, longest_m: float) -> Clusters:
    """Those with a few points that are no longer than this."""
    members, counts = [], []
    points, finer = columns.points, np.zeros(len(columns.position), int)
    for cluster in columns.cluster:
        order, count = np.argsort(cluster.astype(np.uint16), kind="stable"), np.bincount(cluster)
        starts, place = np.cumsum(count) - count, columns.position[order]
        across = [
            np.maximum.reduceat(a, starts) - np.minimum.reduceat(a, starts) for a in (place.real, place.imag)
        ]
        wanted = (np.bincount(cluster, points) >= FEWEST_POINTS) & (np.maximum(*across) < longest_m)
        wanted &= count > finer[order[starts]]
        finer = count[cluster]
        members.append(order[np.repeat(wanted, count)])
        counts.append(count[wanted])
    member, count = np.concatenate(members), np.concatenate(counts)
    starts = np.cumsum(count) - count
    return Clusters(starts, count, member, columns.cluster[-1][member[starts]])


def hugging(
    runs: Runs, place: NDArrayComplex, points: NDArrayInt, headings: NDArrayFloat
) -> tuple[NDArrayFloat, NDArrayFloat, NDArrayFloat]:
    """How closely each run of columns hugs the sides of a rectangle that face the origin, from 0 to 1.

    For (h,) headings: (h, k), and the (2, h, k) least and greatest coordinates along and across each.
    """
    x, y = place.real.astype("f4"), place.imag.astype("f4")
    cos, sin = (turn(headings).astype("f4")[:, None] for turn in (np.cos, np.sin))
    turned = np.array([x * cos + y * sin, y * cos - x * sin])
    low, high = runs.reduce(np.minimum, turned), runs.reduce(np.maximum, turned)
    near = np.where(low > 0, low, np.where(high < 0, high, np.inf))
    off_m = np.abs(turned - runs.spread(near)).min(axis=0)
    weight = np.sqrt(points).astype("f4")
    fit = runs.reduce(np.add, weight / (1 + off_m / ON_EDGE_M)) / runs.reduce(np.add, weight)
    # A rounded nose hugs a corner at 45° as well as any, but that rectangle is larger.
    area = (high - low + 2 * CELL_M).prod(axis=0)
    return fit * (area.min(axis=0) / area) ** AREA_POWER, low, high
