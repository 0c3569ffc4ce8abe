"""A spinning lidar: the points it returns, and a quick estimate of how many fall on each thing."""

from dataclasses import dataclass

import numpy as np

from ..geometry import HEIGHT, LENGTH, WIDTH, YAW, expand_ranges, footprint_corners, ground_position
from ..geometry.arrays import NDArrayComplex, NDArrayFloat, NDArrayInt
from .traffic import BUSH, SENSOR_HEIGHT_M, Traffic

_COLUMNS = 900
_COLUMN_RAD = 2 * np.pi / _COLUMNS
_BEAM_STEP = 0.009
_BEAM_SLOPES = np.arange(-0.33, 0.06, _BEAM_STEP)  # rise per metre
_SKIN_M = 0.06  # labels are drawn a little outside the surface
_INTO_LEAVES_M = 0.3  # how far a ray gets into a bush, on average
_FRAMES_AT_ONCE = 256


def expected_points(traffic: Traffic, occlusion: bool) -> NDArrayFloat:
    """About how many returns each row gets, given what stands in front of it."""
    points = np.zeros(len(traffic.frame))
    for first in range(0, len(traffic.world_from_lidar), _FRAMES_AT_ONCE):
        start, stop = np.searchsorted(traffic.frame, [first, first + _FRAMES_AT_ONCE])
        shape, frame = traffic.shape[start:stop], traffic.frame[start:stop] - first
        box, column = _columns_on(shape)
        range_m = np.abs(ground_position(shape))
        top = np.minimum((shape[:, HEIGHT] - SENSOR_HEIGHT_M) / range_m, _BEAM_SLOPES[-1])[box]
        bottom = np.maximum(-SENSOR_HEIGHT_M / range_m, _BEAM_SLOPES[0])[box]
        if occlusion:
            bottom = np.maximum(bottom, _skyline(frame[box] * _COLUMNS + column, range_m[box], top))
        points[start:stop] = np.bincount(box, np.maximum(top - bottom, 0) / _BEAM_STEP, len(shape))
    return points


def _skyline(cell: NDArrayInt, range_m: NDArrayFloat, top: NDArrayFloat) -> NDArrayFloat:
    """The steepest top among the nearer rows of the same cell."""
    order = np.argsort(cell + range_m / (range_m.max(initial=0) + 1))
    # Lifting each cell above the last lets one running maximum serve them all.
    lift = cell[order] * 10.0
    skyline = np.full(len(cell), -np.inf)
    skyline[order[1:]] = np.maximum.accumulate(top[order] + lift)[:-1] - lift[1:]
    return skyline


def _columns_on(shape: NDArrayFloat) -> tuple[NDArrayInt, NDArrayInt]:
    """Every pair of a box and a column of beams that points at it."""
    centre, corners = ground_position(shape), footprint_corners(shape)
    spread = np.angle((corners[..., 0] + 1j * corners[..., 1]) / centre[:, None])
    bearings = (np.angle(centre)[:, None] + spread) / _COLUMN_RAD
    first, last = np.ceil(bearings.min(axis=1)).astype(int), np.floor(bearings.max(axis=1)).astype(int)
    box, column = expand_ranges(first, last - first + 1)
    return box, column % _COLUMNS


@dataclass(frozen=True)
class SimulatedLidar:
    """A scene's PointLoader. Clouds are cast when asked for, and are the same each time."""

    traffic: Traffic
    range_m: float
    seed: int

    def __call__(self, frame: int) -> NDArrayFloat:
        start, stop = np.searchsorted(self.traffic.frame, [frame, frame + 1])
        shape = self.traffic.shape[start:stop]
        box, column = _columns_on(shape)
        direction = np.exp(1j * _COLUMN_RAD * np.arange(_COLUMNS))
        ground_m = np.where(_BEAM_SLOPES < 0, -SENSOR_HEIGHT_M / _BEAM_SLOPES, np.inf)
        hit_m = np.tile(ground_m, (_COLUMNS, 1))
        rng, onto_m = np.random.default_rng([self.seed, frame]), _distance_to(shape[box], direction[column])
        leafy = self.traffic.kind[start:stop][box] == BUSH
        onto_m[leafy] += rng.exponential(_INTO_LEAVES_M, onto_m[leafy].shape)
        np.minimum.at(hit_m, column, onto_m)

        column, beam = np.nonzero((hit_m < self.range_m + 5) & (rng.random(hit_m.shape) > 0.05))
        hit_m = hit_m[column, beam] + rng.normal(0, 0.015, len(beam))
        place = hit_m * direction[column]
        return np.column_stack([place.real, place.imag, hit_m * _BEAM_SLOPES[beam]]).astype(np.float32)


def _distance_to(shape: NDArrayFloat, direction: NDArrayComplex) -> NDArrayFloat:
    """(n, beams) ground distance at which each beam of a column enters its box, or inf."""
    to_box = np.exp(-1j * shape[:, YAW])
    centre, ray = ground_position(shape) * to_box, direction * to_box
    half = shape[:, [LENGTH, WIDTH]] / 2 - _SKIN_M
    with np.errstate(divide="ignore"):
        sides = [(centre.real + sign * half[:, 0]) / ray.real for sign in (-1, 1)]
        ends = [(centre.imag + sign * half[:, 1]) / ray.imag for sign in (-1, 1)]
    enter = np.maximum(np.minimum(*sides), np.minimum(*ends))[:, None]
    leave = np.minimum(np.maximum(*sides), np.maximum(*ends))[:, None]
    at_roof = (shape[:, HEIGHT, None] - _SKIN_M - SENSOR_HEIGHT_M) / _BEAM_SLOPES
    enter = np.where(_BEAM_SLOPES < 0, np.maximum(enter, at_roof), enter)
    leave = np.where(_BEAM_SLOPES < 0, leave, np.minimum(leave, at_roof))
    return np.where(enter <= leave, enter, np.inf)
