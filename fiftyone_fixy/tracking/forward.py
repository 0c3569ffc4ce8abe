"""Tracking one frame at a time, never looking ahead, in memory bounded by a lifetime."""

from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..geometry import NDArrayComplex, NDArrayFloat, NDArrayInt
from .motion import TOP_SPEED_MPS, Ends, link_evidence
from .pairing import greedy_pairs

_DRIFT_MPS = 6.0
_SETTLED_VARIANCE = 10.0
_MISS_COST = 1.0
_MOST_MISSES_COUNTED = 5


class _Tracks(NamedTuple):
    """What a constant-velocity filter keeps beside each track's `Ends`."""

    number: NDArrayInt
    covariance: NDArrayFloat  # of position with velocity
    missed: NDArrayInt  # frames since its last box


class _Ground:
    """Upright (n, 7) boxes. Variances are in metres squared."""

    def __init__(self, fixed_to_ground: bool) -> None:
        self.drift_mps = 0.0 if fixed_to_ground else _DRIFT_MPS
        self.acceleration = 3.0 if fixed_to_ground else 6.0

    def observe(self, boxes: NDArrayFloat, time_s: NDArrayFloat, class_code: NDArrayInt) -> Ends:
        return Ends.of_boxes(boxes, time_s, class_code)

    def flow(self, recent: Ends) -> complex:
        """How the ground seems to move where there are no poses: as most objects do."""
        velocity = recent.velocity[recent.velocity_variance < _SETTLED_VARIANCE]
        if not self.drift_mps or not len(velocity):
            return 0
        return complex(np.median(velocity.real), np.median(velocity.imag))

    def reach(self, tracks: Ends, dt: NDArrayFloat) -> NDArrayFloat:
        return 2.5 + dt * np.minimum(4 * np.sqrt(tracks.velocity_variance), TOP_SPEED_MPS)

    def evidence(self, tracks: Ends, boxes: Ends) -> NDArrayFloat:
        flow = boxes.velocity
        steadied = boxes.position - flow * (boxes.time_s - tracks.time_s)
        return link_evidence(
            tracks._replace(velocity=tracks.velocity - flow),
            boxes._replace(position=steadied, velocity=flow * 0),
            self.drift_mps,
        )


class _Image:
    """(n, 4) boxes of left, top, width and height. Variances are in box sizes squared."""

    acceleration = 4.0
    _NOISE = 0.08
    _SPEED = 3.0

    def observe(self, boxes: NDArrayFloat, time_s: NDArrayFloat, class_code: NDArrayInt) -> Ends:
        centre, zeros = boxes[:, :2] + boxes[:, 2:] / 2, np.zeros(len(boxes))
        return Ends(
            time_s=time_s,
            position=centre[:, 0] + 1j * centre[:, 1],
            position_variance=zeros + self._NOISE**2,
            velocity=zeros.astype(complex),
            velocity_variance=zeros + self._SPEED**2,
            yaw=zeros,
            z=zeros,
            log_size=np.log(boxes[:, 2:]),
            class_code=class_code,
        )

    def flow(self, recent: Ends) -> complex:
        """Parallax leaves no motion that the objects of an image share."""
        return 0

    def reach(self, tracks: Ends, dt: NDArrayFloat) -> NDArrayFloat:
        return np.exp(tracks.log_size.max(axis=1)) * (0.7 + 4 * dt * np.sqrt(tracks.velocity_variance))

    def evidence(self, tracks: Ends, boxes: Ends) -> NDArrayFloat:
        dt = boxes.time_s - tracks.time_s
        miss = boxes.position - tracks.position - tracks.velocity * dt
        width, height = np.exp(np.maximum(tracks.log_size, boxes.log_size)).T
        variance = (
            2 * self._NOISE**2 + tracks.velocity_variance * dt**2 + (self.acceleration * dt**2 / 2) ** 2
        )
        moved = ((miss.real / width) ** 2 + (miss.imag / height) ** 2) / variance
        resized = np.square(boxes.log_size - tracks.log_size).sum(axis=1) / (0.15 + 0.3 * dt) ** 2
        changed = 3.0 * (tracks.class_code != boxes.class_code)
        return 4.0 - np.log(variance) - 3.5 * (np.log1p(moved / 5) + np.log1p(resized / 5)) - changed


class ForwardTracker:
    """Numbers the objects of one sequence. A track ends once it has gone unseen for `lifetime_s`."""

    def __init__(self, lifetime_s: float, in_image: bool = False, fixed_to_ground: bool = True) -> None:
        self._lifetime_s = lifetime_s
        self._space = _Image() if in_image else _Ground(fixed_to_ground)
        self._ends = self._space.observe(np.ones((0, 4 if in_image else 7)), np.zeros(0), np.zeros(0, int))
        self._tracks = _Tracks(np.zeros(0, int), np.zeros(0), np.zeros(0, int))
        self._started = 0

    def __len__(self) -> int:
        """How many tracks are alive."""
        return len(self._tracks.number)

    def step(self, boxes: NDArrayFloat, class_code: NDArrayInt, time_s: float) -> NDArrayInt:
        """The track number of each box in the next frame, whose time must be later than the last."""
        alive = time_s - self._ends.time_s <= self._lifetime_s
        ends, tracks = self._ends.take(alive), _Tracks._make(column[alive] for column in self._tracks)
        seen = self._space.observe(boxes, np.full(len(boxes), time_s), class_code)
        seen.velocity[:] = self._space.flow(ends.take(tracks.missed == 0))
        old, new = self._match(ends, tracks.missed, seen, time_s)

        number, covariance = np.full(len(boxes), -1), np.zeros(len(boxes))
        number[new] = tracks.number[old]
        newcomers = np.flatnonzero(number < 0)
        number[newcomers] = self._started + np.arange(len(newcomers))
        self._started += len(newcomers)
        filtered, covariance[new] = self._filter(ends.take(old), tracks.covariance[old], seen.take(new))
        state = Ends._make(column.copy() for column in seen)
        for column, values in zip(state, filtered, strict=True):
            column[new] = values

        unseen = np.ones(len(tracks.number), bool)
        unseen[old] = False
        self._ends = Ends._make(map(np.concatenate, zip(ends.take(unseen), state, strict=True)))
        self._tracks = _Tracks(
            np.append(tracks.number[unseen], number),
            np.append(tracks.covariance[unseen], covariance),
            np.append(tracks.missed[unseen] + 1, np.zeros(len(boxes), int)),
        )
        return number

    def _match(
        self, ends: Ends, missed: NDArrayInt, seen: Ends, time_s: float
    ) -> tuple[NDArrayInt, NDArrayInt]:
        dt = time_s - ends.time_s
        i, j = pairs_within(ends.position + ends.velocity * dt, self._space.reach(ends, dt), seen.position)
        if not len(i):
            return i, j
        cost = _MISS_COST * (missed[i] > 0) + np.log(missed[i].clip(1, _MOST_MISSES_COUNTED))
        merit = self._space.evidence(ends.take(i), seen.take(j)) - cost
        i, j, merit = (column[merit > 0] for column in (i, j, merit))
        chosen = greedy_pairs(i, j, merit)
        return i[chosen], j[chosen]

    def _filter(self, ends: Ends, covariance: NDArrayFloat, seen: Ends) -> tuple[Ends, NDArrayFloat]:
        """One Kalman step, alike on both axes."""
        dt = seen.time_s - ends.time_s
        noise = self._space.acceleration**2 * 0.2 * dt
        velocity_variance = ends.velocity_variance + noise
        position_variance = ends.position_variance + dt * (
            2 * covariance + dt * (ends.velocity_variance + noise / 3)
        )
        covariance = covariance + dt * (ends.velocity_variance + noise / 2)
        total = position_variance + seen.position_variance
        miss = seen.position - ends.position - ends.velocity * dt
        doubt = seen.position_variance / total
        return seen._replace(
            position=seen.position - miss * doubt,
            position_variance=position_variance * doubt,
            velocity=ends.velocity + miss * covariance / total,
            velocity_variance=velocity_variance - covariance**2 / total,
            log_size=(ends.log_size + seen.log_size) / 2,
        ), covariance * doubt


def pairs_within(
    centres: NDArrayComplex, radius: NDArrayFloat, points: NDArrayComplex
) -> tuple[NDArrayInt, NDArrayInt]:
    """Positions (i, j) of each complex centre and the points within its own radius."""
    if len(centres) * len(points) < 10_000:
        i, j = np.nonzero(np.abs(points - centres[:, None]) <= radius[:, None])
        return i, j
    near = KDTree(np.c_[points.real, points.imag]).query_ball_point(np.c_[centres.real, centres.imag], radius)
    return np.repeat(np.arange(len(near)), list(map(len, near))), np.fromiter(chain.from_iterable(near), int)
