"""One cloud, made ready for questions: thinned, centred on the sensor, sorted by bearing, with its ground."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from typing_extensions import Self

from ..geometry import LENGTH, WIDTH, YAW, expand_ranges, ground_position
from ..geometry.arrays import NDArrayBool, NDArrayComplex, NDArrayFloat, NDArrayInt
from .ground import Ground

BEARINGS = 1440
BEYOND_ALL_M = 1e4  # some writers mark a missing return with a huge number
DENSE_POINTS, DENSE_WITHIN_M = 120_000, 28.0  # such a cloud has more points than needed within this range
BODY_M = 1.9  # higher points may be of branches and roofs, which hang over things
CLEARANCE_M = 0.25  # above the ground, which kerbs and grass stay under


@dataclass(frozen=True)
class Sweep:
    """Each array of points has shape (n,). Boxes given to its methods are about the sensor too."""

    x: NDArrayFloat
    y: NDArrayFloat
    z: NDArrayFloat
    range_m: NDArrayFloat  # along the ground
    height_m: NDArrayFloat  # above the ground
    first_at: NDArrayInt  # (BEARINGS + 1,) where each bearing's points start
    ground: Ground

    @classmethod
    def of(cls, points: NDArrayFloat, origin: NDArrayFloat, reach_m: float) -> Self:
        """From (n, 3) points and the sensor's (3,) place among them."""
        x, y, z = (_about(points[:, axis], float(origin[axis])) for axis in range(3))
        # Points crowd with the square of their nearness, so this leaves near surfaces evenly covered.
        dense_m2 = DENSE_WITHIN_M**2 * len(x) / DENSE_POINTS
        kept = np.flatnonzero(x * x + y * y > _draws(len(x).bit_length())[: len(x)] * dense_m2)
        bearing = _bearing_bins(np.arctan2(y.take(kept), x.take(kept))).astype(np.uint16) % BEARINGS
        order = np.argsort(bearing, kind="stable")
        kept = kept.take(order)
        x, y, z = x.take(kept), y.take(kept), z.take(kept)
        ground = Ground.fit(x, y, z, reach_m)
        first_at = np.searchsorted(bearing.take(order), np.arange(BEARINGS + 1, dtype=np.uint16))
        return cls(x, y, z, np.sqrt(x * x + y * y), z - ground.z_at(x, y), first_at, ground)

    def toward(self, boxes: NDArrayFloat, margin_m: float = 0.0) -> tuple[NDArrayInt, NDArrayInt]:
        """Every pair of one of the (m, 7) boxes and a point at one of its bearings, box by box."""
        centre = ground_position(boxes)
        sides = boxes[:, LENGTH, None] / 2 + margin_m, boxes[:, WIDTH, None] / 2 + margin_m
        corners = (sides[0] * [1, 1, -1, -1] + sides[1] * [1j, -1j, 1j, -1j]) * np.exp(
            1j * boxes[:, YAW, None]
        )
        spread = np.angle((corners + centre[:, None]) * centre.conj()[:, None])
        first, last = (
            np.floor(_bearing_bins(np.angle(centre) + edge)).astype(int)
            for edge in (spread.min(axis=1), spread.max(axis=1))
        )
        count = len(self.x)
        start, stop = (
            self.first_at[edge % BEARINGS] + edge // BEARINGS * count for edge in (first, last + 1)
        )
        around = np.ptp(spread, axis=1) >= np.pi  # the sensor is inside
        box, point = expand_ranges(start, np.where(around, count, stop - start))
        return box, point % max(count, 1)

    def is_open(self, places: NDArrayComplex) -> NDArrayBool:
        """Whether the rays reach past each place before anything that stands on the ground stops them."""
        standing = (self.height_m > CLEARANCE_M) & (self.height_m < BODY_M)
        starts = self.first_at[:-1:2].clip(max=len(self.x) - 1)
        blocked_m = np.minimum.reduceat(np.where(standing, self.range_m, np.inf), starts)
        open_m = np.minimum(blocked_m, np.maximum.reduceat(self.range_m, starts)) * (
            np.diff(self.first_at[::2]) > 0
        )
        return np.abs(places) < open_m[_bearing_bins(np.angle(places)).astype(int) % BEARINGS // 2]

    def in_axes_of(self, boxes: NDArrayFloat, box: NDArrayInt, point: NDArrayInt) -> NDArrayFloat:
        """(3, pairs) each point along, across and above the centre of its box."""
        count = np.bincount(box, minlength=len(boxes))
        terms = np.array([*boxes[:, :3].T, np.cos(boxes[:, YAW]), np.sin(boxes[:, YAW])], "f4")
        x, y, z, cos, sin = np.repeat(terms, count, axis=1)
        x, y = self.x.take(point) - x, self.y.take(point) - y
        return np.array([x * cos + y * sin, y * cos - x * sin, self.z.take(point) - z])


def _about(values: NDArrayFloat, origin: float) -> NDArrayFloat:
    return (values - origin if origin else values).clip(-BEYOND_ALL_M, BEYOND_ALL_M).astype("f4", copy=False)


def _bearing_bins(bearing: NDArrayFloat) -> NDArrayFloat:
    return (bearing + np.pi) * (BEARINGS / (2 * np.pi))


@cache
def _draws(bits: int) -> NDArrayFloat:
    return np.random.default_rng(0).random(1 << bits, "f4")
