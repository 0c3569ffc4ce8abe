"""How likely it is that two pieces of track are one object."""

from typing import NamedTuple

import numpy as np
from typing_extensions import Self

from ..geometry import HEIGHT, LENGTH, YAW, Z, ground_position, wrap_angle
from ..geometry.arrays import NDArrayBool, NDArrayComplex, NDArrayFloat, NDArrayInt

TOP_SPEED_MPS = 45.0
UNKNOWN_VARIANCE = 1e4
"""The velocity variance of a piece that has one box."""

_NEWCOMERS_PER_M2 = (1 / 500, 1 / 2500)  # people, who come in crowds, and longer objects
_TAIL_DEGREES = 10.0  # of Student's t, for errors in velocity
_CLASS_CHANGE_COST = 3.0  # log odds
_HEADING_ERROR_RAD = 0.08  # turns a driving object's speed into sideways motion
_VELOCITY_LAG_S = 0.15  # an end's velocity is that of a moment before
_SIZE_SPREAD = np.array([0.14, 0.11, 0.09])  # of one object's log length, width and height between boxes
_ELONGATED = 0.5  # log of length over width; the heading of anything rounder is barely observable
_HEADING_SPREAD_RAD, _WILD_HEADINGS = (0.1, 0.4), (0.06, 0.4)  # of elongated objects, and of round ones
_TURN_RATE, _LONGEST_TURN_S = 0.12, 2.0  # rad/s, and for how long
_ANY_HEADING_RAD, _SUREST_HEADING = 0.8, 2.5  # the spread between strangers, and the most that a match gains
_SAME_SIZE = 1.5  # log odds of one object, given exactly one size
_SIZE_DEGREES, _CLIMB_DEGREES = 5, 3  # of Student's t
_CAR_LENGTH_M, _NOISE_BY_LENGTH = 4.0, (0.3, 4)  # a centre's variance grows with length, within these factors
_HEIGHT_NOISE_M, _HEAVE_MPS, _ROAD_SLOPE = 0.3, 0.4, 0.04


class _Gait(NamedTuple):
    """A way of moving, with spreads along and across the heading."""

    shares: tuple[float, float]  # of objects the size of a person, and of longer ones
    speed_mps: tuple[float, float]
    acceleration_mps2: tuple[float, float]


_GAITS = (
    _Gait((0.35, 0.55), (0.15, 0.15), (0.02, 0.02)),  # standing
    _Gait((0.64, 0.15), (1.3, 1.0), (0.4, 0.4)),  # walking or creeping
    _Gait((0.01, 0.30), (11.0, 0.9), (1.8, 1.2)),  # driving
)
_PERSON_LENGTH_M = 1.3


class Ends(NamedTuple):
    """The state at one end of each of n pieces of track, in a frame fixed to the ground."""

    time_s: NDArrayFloat
    position: NDArrayComplex  # complex
    position_variance: NDArrayFloat  # m², for each axis
    velocity: NDArrayComplex  # complex
    velocity_variance: NDArrayFloat  # (m/s)², for each axis
    yaw: NDArrayFloat
    z: NDArrayFloat
    log_size: NDArrayFloat  # (n, 3)
    class_code: NDArrayInt

    @classmethod
    def of_boxes(
        cls,
        boxes: NDArrayFloat,
        time_s: NDArrayFloat,
        class_code: NDArrayInt,
        noise_m: NDArrayFloat | float = 0.2,
    ) -> Self:
        """Single (n, 7) boxes. `noise_m` is the error in the centre of a car-sized box."""
        count = len(boxes)
        return cls(
            time_s,
            ground_position(boxes),
            np.square(noise_m) * np.clip(boxes[:, LENGTH] / _CAR_LENGTH_M, *_NOISE_BY_LENGTH),
            np.zeros(count, complex),
            np.full(count, UNKNOWN_VARIANCE),
            boxes[:, YAW],
            boxes[:, Z],
            np.log(boxes[:, LENGTH : HEIGHT + 1]),
            class_code,
        )

    def take(self, rows: NDArrayInt | NDArrayBool) -> Self:
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return type(self)._make([column.take(rows, axis=0) for column in self])  # far quicker than indexing


def link_evidence(earlier: Ends, later: Ends, drift_mps: float = 0.0) -> NDArrayFloat:
    """Row by row, the log odds that `later` continues `earlier` rather than being a new object.

    `drift_mps` is how fast the ground itself may seem to move, where the ego's motion is a guess.
    """
    dt = later.time_s - earlier.time_s
    changed = _CLASS_CHANGE_COST * (earlier.class_code != later.class_code)
    return _motion_evidence(earlier, later, dt, drift_mps) + _look_evidence(earlier, later, dt) - changed


def _motion_evidence(earlier: Ends, later: Ends, dt: NDArrayFloat, drift_mps: float) -> NDArrayFloat:
    """Each end's velocity and the step between them are three readings of one unknown velocity."""
    heading = earlier.yaw + wrap_angle(later.yaw - earlier.yaw, np.pi) / 2
    to_local = np.exp(-1j * heading)
    step = (later.position - earlier.position) / dt * to_local
    step_variance = (earlier.position_variance + later.position_variance) / dt**2 + drift_mps**2
    density = np.zeros((3, len(dt)))  # of all three readings together, and of each end's alone
    small = earlier.log_size[:, 0] + later.log_size[:, 0] < 2 * np.log(_PERSON_LENGTH_M)
    velocities = np.array([earlier.velocity * to_local, later.velocity * to_local, step])
    by_axis = velocities.real.copy(), velocities.imag.copy()
    end_variance = np.array([earlier.velocity_variance, later.velocity_variance])
    noise, lag_s2 = np.array([step_variance] * 3), (dt / 2 + _VELOCITY_LAG_S) ** 2
    for gait in _GAITS:
        misfit, spread = np.zeros_like(density), np.ones_like(density)
        for axis, readings in enumerate(by_axis):
            prior: NDArrayFloat | float = gait.speed_mps[axis] ** 2 + drift_mps**2
            if axis and gait is _GAITS[-1]:
                prior = prior + (_HEADING_ERROR_RAD * step.real) ** 2
            noise[:2] = end_variance + gait.acceleration_mps2[axis] ** 2 * lag_s2
            pull, alone = readings / noise, prior + noise[:2]
            precision = (1 / noise).sum(axis=0) + 1 / prior
            misfit[0] += (pull * readings).sum(axis=0) - pull.sum(axis=0) ** 2 / precision
            spread[0] *= noise.prod(axis=0) * prior * precision
            misfit[1:] += readings[:2] ** 2 / alone
            spread[1:] *= alone
        density += (
            np.where(small, *gait.shares)
            / np.sqrt(spread)
            * (1 + misfit / _TAIL_DEGREES) ** -(_TAIL_DEGREES / 2 + 1.5)
        )
    joint, apart_before, apart_after = density
    newcomers = 2 * np.pi * dt**2 * np.where(small, *_NEWCOMERS_PER_M2)
    return np.log(joint / (apart_before * apart_after * newcomers))


def _look_evidence(earlier: Ends, later: Ends, dt: NDArrayFloat) -> NDArrayFloat:
    """Size, heading and height above the ground change little."""
    resized = np.square(later.log_size - earlier.log_size) @ _SIZE_SPREAD**-2
    size = _SAME_SIZE - (_SIZE_DEGREES + 1) / 2 * np.log1p(resized / _SIZE_DEGREES)
    elongated = earlier.log_size[:, 0] - earlier.log_size[:, 1] > _ELONGATED
    spread = np.where(elongated, *_HEADING_SPREAD_RAD) + _TURN_RATE * np.minimum(dt, _LONGEST_TURN_S)
    wild = np.where(elongated, *_WILD_HEADINGS)
    turned = wrap_angle(later.yaw - earlier.yaw, np.pi) / spread
    heading = np.log(
        wild + (1 - wild) * np.minimum(_ANY_HEADING_RAD / spread, _SUREST_HEADING) * np.exp(-(turned**2) / 2)
    )
    moved_m = np.abs(later.position - earlier.position)
    climb = (later.z - earlier.z) / (_HEIGHT_NOISE_M + _HEAVE_MPS * dt + _ROAD_SLOPE * moved_m)
    return size + heading - (_CLIMB_DEGREES + 1) / 2 * np.log1p(climb**2 / _CLIMB_DEGREES)
