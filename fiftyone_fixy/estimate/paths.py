"""The smooth path that lies nearest to an object's readings."""

from typing import NamedTuple

import numpy as np

from ..geometry import YAW, NDArrayFloat, NDArrayInt, Z, distinct, ground_position, sum_by, wrap_angle
from ..scene import TrackedScene
from ..tracking.ego import DRIFT_MPS
from .priors import Travel
from .readings import ACROSS, ALONG, TURN, UP
from .timeline import Timeline
from .weighing import Weighed

# A path has four series: along and across the object's usual axis, up, and the heading.
_CHANNELS = [ALONG, ACROSS, UP, TURN]
_MANOEUVRE = np.array([[1.0], [0.4], [0.05], [0.03]])  # the variance that a second adds to their speeds
_STANDING_SHARE = 0.05  # of that, for an object that stands
_STANDING_MPS, _MOVING_MPS, _ANY_MPS = 0.5, 2.0, 50.0
_CREEP = np.array([[0.1], [0.1], [0.12], [0.015]])  # of one that stands, in a second
_PER_METRE = np.array([[1.0], [1.0], [0.03], [0.05]])  # how far each series may go as it travels
_SHAKE = np.array([[0.03], [0.01], [0.015], [0.003]])  # of the poses, from frame to frame
_SHAKE_PER_M = np.array([[0], [0.001], [0.0017], [0]])  # and by range, as they turn and pitch
_OUTLIER = 2.5  # squared sigmas, at which a reading counts half
_CONTAGION = 0.6  # a reading that is far off in one respect is a poor guide in any
_SKID_RAD = 0.2  # travel that is so far off the axis counts half
_TRAVEL_BLUR = 0.7  # a fitted path is surer than a label's
_OFFSET_LASTS = 0.2  # metres or radians, times seconds
_NO_READING = 1e-2  # the precision that is left in a gap
_ROUNDS = 3


class Path(NamedTuple):
    centre: NDArrayFloat  # (n, 3)
    heading: NDArrayFloat  # (n,) of either end
    doubt: NDArrayFloat  # (4, n) about one sigma
    travel: Travel


def sums_by(group: NDArrayInt, values: NDArrayFloat, groups: int) -> NDArrayFloat:
    """(k, groups) from (k, m) values."""
    return np.array([sum_by(group, row, groups) for row in values])


def fit_path(
    scene: TrackedScene,
    line: Timeline,
    slot: NDArrayInt,
    readings: Weighed,
    aligned: NDArrayFloat,
    axis: NDArrayFloat,
    size: NDArrayFloat,
) -> Path:
    """Over the ground, by reweighted least squares. `axis` is a first heading in each of the n slots."""
    slots, usual = len(line.track), line.each(np.exp(0.5j * np.angle(line.sum(np.exp(2j * axis)))))
    along, world = np.cos(axis - np.angle(usual)) ** 2, readings.world
    position = ground_position(world) / usual[slot]
    heading = axis[slot] + wrap_angle(world[:, YAW] - axis[slot], np.pi)
    seen = np.array([position.real, position.imag, world[:, Z], heading])
    variance = _turned(readings.variance.T[_CHANNELS], along[slot])
    weight = aligned / variance

    # The solver finds the way from a first path, so that large coordinates lose nothing.
    read = distinct(slot)
    mean = sums_by(slot, weight * seen, slots)[:, read] / sums_by(slot, weight, slots)[:, read]
    start = np.array([np.interp(line.slot, read, series) for series in mean])
    seen -= start[:, slot]
    seen -= _lasting_offset(line, slot, seen, variance, readings)
    steps, jumps = line.step(start), line.second_difference(start)

    range_m = np.zeros(slots)
    range_m[slot] = np.hypot(*scene.shape[readings.rows, :Z].T) * scene.has_viewpoint
    shake = (_SHAKE + _SHAKE_PER_M * range_m) ** 2
    manoeuvre = _turned(_MANOEUVRE * line.shorter_s**2 * line.longer_s, along)
    creep = _CREEP**2 + (_PER_METRE * DRIFT_MPS * (not scene.scene.grounded)) ** 2
    speed, (by_travel, toward) = np.full(slots, _ANY_MPS), np.zeros((2, 4, slots))
    for _ in range(_ROUNDS):
        step_weight = line.follows / ((creep + (_PER_METRE * speed) ** 2) * line.dt_s)
        bend = manoeuvre * (_STANDING_SHARE + (speed / _MOVING_MPS).clip(max=1) ** 2) + shake
        pooled = sums_by(slot, weight, slots) + by_travel
        pull = sums_by(slot, weight * seen, slots) + by_travel * toward
        pull += np.roll(steps * step_weight, -1, axis=1) - steps * step_weight
        moved = line.smooth(pooled, pull, step_weight, 1 / bend, -jumps)

        misfit = (seen - moved[:, slot]) ** 2 / variance
        weight = 1 / (variance * (1 + (misfit + _CONTAGION * misfit.sum(axis=0)) / _OUTLIER))
        path = start + moved
        position = (path[0] + 1j * path[1]) * usual
        travel = Travel.along(line, position, size.T, scene.step_s, _TRAVEL_BLUR)
        speed = travel.speed_mps**3 / (travel.speed_mps**2 + _STANDING_MPS**2)
        skid = wrap_angle(travel.heading - path[-1], np.pi)
        toward[-1] = moved[-1] + skid
        by_travel[-1] = scene.scene.grounded * travel.precision / (2 + 2 * (skid / _SKID_RAD) ** 2)

    # A smoothing spline in effect averages so many readings.
    near = line.blur(sums_by(slot, 1 / variance, slots), 1).clip(_NO_READING)
    averaged = np.maximum((1 + 64 / (near * bend)) ** 0.25, np.sqrt(1 + 4 * step_weight / near))
    doubt = 1 / np.sqrt(near * averaged)
    return Path(np.column_stack([position.real, position.imag, path[2]]), path[-1], doubt, travel)


def _turned(variance: NDArrayFloat, along: NDArrayFloat) -> NDArrayFloat:
    """From an object's own axes to its usual ones. `along` is the squared cosine between them."""
    variance[:2] = variance[:2] * along + variance[1::-1] * (1 - along)
    return variance


def _lasting_offset(
    line: Timeline, slot: NDArrayInt, seen: NDArrayFloat, variance: NDArrayFloat, readings: Weighed
) -> NDArrayFloat:
    """(4, m) what the sensors are off by beside an object's labels, and so also where it has none.

    A large offset is likelier the labels' own mistake, so beyond their ends it soon fades.
    """
    number, labelled = line.track[slot], np.zeros(len(line.track), bool)
    labelled[slot[readings.is_label]] = True
    weight = (labelled[slot] & ~readings.is_label) / (variance + seen**2)
    offset, total = (sums_by(number, values, len(line.starts)) for values in (weight * seen, weight))
    offset = (offset / (total + 1e-9))[:, number] * ~readings.is_label
    time_s, labels_s = line.time_s[slot], np.where(labelled, line.time_s, np.nan)
    first_s, last_s = (end.reduceat(labels_s, line.starts)[number] for end in (np.fmin, np.fmax))
    beyond_s = np.nan_to_num(np.abs(time_s - time_s.clip(first_s, last_s)))
    return offset * np.exp(-np.abs(offset) * beyond_s / _OFFSET_LASTS)
