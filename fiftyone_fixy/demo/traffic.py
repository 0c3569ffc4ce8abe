"""A winding street and all that stands or moves along it.

Things keep to lanes, and each lane moves as one, so nothing collides and only the stretch of a
lane near the ego is ever computed.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..geometry import Column, NDArrayComplex, NDArrayFloat, NDArrayInt, expand_ranges, wrap_angle

CLASSES = ("car", "truck", "cyclist", "pedestrian")
CAR, TRUCK, CYCLIST, PEDESTRIAN, BUSH, POLE, BUILDING = range(7)
TYPICAL_SIZE_M = np.array(
    [
        [4.4, 1.85, 1.55],
        [7.8, 2.4, 3.1],
        [1.8, 0.65, 1.7],
        [0.7, 0.65, 1.72],
        [2.6, 1.3, 1.3],
        [0.35, 0.35, 2.6],
        [14.0, 5.0, 6.0],
    ]
)
_SIZE_SPREAD = np.array([0.06, 0.1, 0.05, 0.07, 0.2, 0.15, 0.25])
SENSOR_HEIGHT_M = 1.8

_STREET_OBJECTS = 60  # any more stand in rows on a square around the street
_MAX_SQUEEZE = 0.25  # how much shorter than the road a lane may be on the inside of a bend


class Lane(NamedTuple):
    offset_m: float  # to the left of the ego's path
    mix: dict[int, float]  # the share of each kind of thing
    speed_m_s: float  # negative against the ego
    per_m: float  # things per metre


class Traffic(NamedTuple):
    """The truth: a row for each thing in range in each frame, in order of frame."""

    frame: NDArrayInt
    thing: NDArrayInt  # equal for one thing
    kind: NDArrayInt  # a position in CLASSES, or beyond it for scenery
    shape: NDArrayFloat  # (n, 7) in the lidar's frame
    world_from_lidar: NDArrayFloat  # (f, 4, 4)


@dataclass(frozen=True)
class _Road:
    along_m: NDArrayFloat
    position: NDArrayComplex
    heading: NDArrayFloat

    def place(
        self, along_m: NDArrayFloat, offset_m: NDArrayFloat | float
    ) -> tuple[NDArrayComplex, NDArrayFloat]:
        """The complex world position and the road's heading there."""
        heading = np.interp(along_m, self.along_m, self.heading)
        centre = np.interp(along_m, self.along_m, self.position)
        return centre + 1j * offset_m * np.exp(1j * heading), heading


def simulate_traffic(rng: np.random.Generator, time_s: NDArrayFloat, objects: int, range_m: float) -> Traffic:
    ego_speed_m_s = rng.uniform(5, 10)
    ego_m = _travel(rng, time_s, ego_speed_m_s, unevenness=0.9)
    lanes = _lanes(ego_speed_m_s, objects, range_m)
    reach_m = 1.5 * range_m + 10
    widest_m = max(abs(lane.offset_m) for lane in lanes if BUILDING not in lane.mix)
    road = _road(rng, -reach_m - 20, ego_m[-1] + reach_m + 20, _MAX_SQUEEZE / widest_m)
    ego_position, ego_heading = road.place(ego_m, 0.0)

    parts = []
    for number, lane in enumerate(lanes):
        travel_m = ego_m if lane.offset_m == 0 else _travel(rng, time_s, lane.speed_m_s, unevenness=0.3)
        frame, thing, kind, size, along_m, offset_m, turn = _populate(
            rng, lane, time_s, travel_m, ego_m, reach_m
        )
        position, heading = road.place(along_m, offset_m)
        local = (position - ego_position[frame]) * np.exp(-1j * ego_heading[frame])
        yaw = wrap_angle(heading + turn - ego_heading[frame])
        shape = np.column_stack([local.real, local.imag, size[:, 2] / 2 - SENSOR_HEIGHT_M, size, yaw])
        keep = np.abs(local) <= range_m
        parts.append((frame[keep], thing[keep] * len(lanes) + number, kind[keep], shape[keep]))

    frame, thing, kind, shape = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.argsort(frame, kind="stable")
    thing = np.unique(thing, return_inverse=True)[1]
    return Traffic(frame[order], thing[order], kind[order], shape[order], _poses(ego_position, ego_heading))


def _lanes(ego_speed_m_s: float, objects: int, range_m: float) -> list[Lane]:
    vehicles, walkers = {CAR: 0.88, TRUCK: 0.12}, {PEDESTRIAN: 1.0}
    per_m = min(objects, _STREET_OBJECTS) / (2 * range_m)
    lanes = [
        Lane(0.0, vehicles, ego_speed_m_s, 0.06 * per_m),
        Lane(3.5, vehicles, -9.0, 0.12 * per_m),
        Lane(-3.4, vehicles, ego_speed_m_s + 2.5, 0.08 * per_m),
        Lane(-5.8, {CYCLIST: 1.0}, 4.5, 0.1 * per_m),
        Lane(6.8, vehicles, 0.0, 0.2 * per_m),
        Lane(-8.0, vehicles, 0.0, 0.2 * per_m),
        Lane(9.2, walkers, 1.3, 0.07 * per_m),
        Lane(10.4, walkers, -1.4, 0.06 * per_m),
        Lane(-10.3, walkers, -1.2, 0.07 * per_m),
        Lane(-11.4, walkers, 0.0, 0.05 * per_m),
        Lane(12.2, {BUSH: 0.5, POLE: 0.5}, 0.0, 0.05),
        Lane(-13.0, {BUSH: 0.5, POLE: 0.5}, 0.0, 0.05),
    ]
    rows_m = np.arange(15.5, range_m, 2.6)
    if objects <= _STREET_OBJECTS or not len(rows_m):
        return lanes + [Lane(offset_m, {BUILDING: 1.0}, 0.0, 0.03) for offset_m in (20.0, -21.0)]
    per_m = (objects - _STREET_OBJECTS) / (4 * np.sqrt(range_m**2 - rows_m**2).sum())
    return lanes + [Lane(row, {CAR: 0.2, PEDESTRIAN: 0.8}, 0.0, per_m) for row in (*rows_m, *-rows_m)]


def _travel(
    rng: np.random.Generator, time_s: NDArrayFloat, speed_m_s: float, unevenness: float
) -> NDArrayFloat:
    """The distance covered at a speed that swells and ebbs."""
    swell, rate, phase = rng.uniform([0.3 * unevenness, 0.15, 0], [unevenness, 0.3, 2 * np.pi])
    return speed_m_s * (time_s + swell / rate * (np.sin(rate * time_s + phase) - np.sin(phase)))


def _road(rng: np.random.Generator, start_m: float, end_m: float, max_curvature: float) -> _Road:
    step_m = 0.5
    along_m = np.arange(start_m, end_m + step_m, step_m)
    swing, bend, phase, bearing = rng.uniform([0.5, 0.6, 0, 0], [0.9, 1, 2 * np.pi, 2 * np.pi])
    heading = bearing + swing * np.sin(bend * max_curvature / swing * along_m + phase)
    steps = np.exp(1j * heading) * step_m
    return _Road(along_m, np.cumsum(steps) - steps / 2, heading)


def _populate(
    rng: np.random.Generator,
    lane: Lane,
    time_s: NDArrayFloat,
    travel_m: NDArrayFloat,
    ego_m: NDArrayFloat,
    reach_m: float,
) -> tuple[Column, ...]:
    """For each thing near the ego in each frame: frame, thing, kind, size, place on the road and turn."""
    ego_in_lane_m = ego_m - travel_m
    first_m, last_m = ego_in_lane_m.min() - reach_m, ego_in_lane_m.max() + reach_m
    count = int((last_m - first_m) * lane.per_m * 1.5) + 8
    kind = rng.choice(list(lane.mix), count, p=list(lane.mix.values()))
    spread = rng.normal(size=(count, 3)).clip(-2, 2) * [0.6, 0.4, 0.6] + rng.normal(size=(count, 1)) * 0.6
    size = TYPICAL_SIZE_M[kind] * np.exp(spread * _SIZE_SPREAD[kind, None])

    room_m = (size[:, 0] + 0.7 + 0.5 * abs(lane.speed_m_s)) / (1 - _MAX_SQUEEZE)
    room_m += rng.exponential(max(1 / max(lane.per_m, 1e-9) - room_m.mean(), 0), count)
    home_m = first_m + np.cumsum(room_m) - room_m / 2
    if lane.offset_m == 0:
        home_m += np.sign(home_m) * 10  # the ego's own place

    starts = np.searchsorted(home_m, ego_in_lane_m - reach_m)
    frame, thing = expand_ranges(starts, np.searchsorted(home_m, ego_in_lane_m + reach_m) - starts)
    along_m = home_m[thing] + travel_m[frame]
    offset_m = lane.offset_m + rng.uniform(-0.15, 0.15, count)[thing]
    if lane.speed_m_s:
        phase = rng.uniform(0.4, 0.9, count)[thing] * time_s[frame] + rng.uniform(0, 2 * np.pi, count)[thing]
        along_m += 0.2 * abs(lane.speed_m_s) * np.sin(phase)
        offset_m += 0.12 * np.sin(0.7 * phase)
        turn = np.full(count, 0.0 if lane.speed_m_s > 0 else np.pi)
    else:
        parked = rng.normal(np.pi * (lane.offset_m > 0), 0.03, count)
        turn = np.where(kind == PEDESTRIAN, rng.uniform(-np.pi, np.pi, count), parked)
    return frame, thing, kind[thing], size[thing], along_m, offset_m, turn[thing]


def _poses(position: NDArrayComplex, heading: NDArrayFloat) -> NDArrayFloat:
    poses = np.tile(np.eye(4), (len(heading), 1, 1))
    poses[:, 0, 0] = poses[:, 1, 1] = np.cos(heading)
    poses[:, 1, 0], poses[:, 0, 1] = np.sin(heading), -np.sin(heading)
    poses[:, 0, 3], poses[:, 1, 3], poses[:, 2, 3] = position.real, position.imag, SENSOR_HEIGHT_M
    return poses
