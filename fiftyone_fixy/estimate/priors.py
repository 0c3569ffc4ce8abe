"""What is known of an object before any witness is asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..geometry import SIZE, YAW, NDArrayComplex, NDArrayFloat, NDArrayInt, ground_position, sum_by
from ..scene import TrackedScene
from ..tracking import Calibration
from .readings import Readings, by_shape
from .spread import Spread
from .timeline import Timeline

_TRAVEL_MPS = 1.0  # slower than this may be a standing object's drift
_TRAVEL_REACH_S = 0.4  # the way is taken from this long before to this long after
_TRAVEL_NOISE_M, _REAL_TRAVEL_M = 0.25, 4.0
_SLIP_RAD = (0.15, 0.05)  # between heading and travel, of something round and of something long
_SUREST_FRONT = 4.0  # log odds
_FRONT_PRIOR_READINGS = 3
_LANE_M, _LANE_LOG_ODDS, _LANE_PRIOR_BOXES = 2.5, 2.5, 5
_MOST_NEIGHBOURS = 2_000


class Classes(Protocol):
    """What the estimate needs to know of the label classes. Every array has a row for each."""

    @property
    def tracks(self) -> NDArrayFloat: ...
    @property
    def votes(self) -> NDArrayFloat: ...
    @property
    def log_size(self) -> NDArrayFloat: ...
    @property
    def size_scale(self) -> NDArrayFloat: ...
    def size_likelihood(self, log_size: NDArrayFloat) -> NDArrayFloat: ...


@dataclass(frozen=True)
class Priors:
    """By class, as learned from the labels."""

    calibration: Calibration
    classes: Classes
    standing: Spread  # of a label track's height above the ground
    label_tracks: NDArrayInt

    def likeliest_classes(
        self, scene: TrackedScene, readings: Sequence[Readings], object_of: NDArrayInt
    ) -> NDArrayInt:
        """Among the label classes that the witnesses' class stands for, the likeliest at each object's size.

        `object_of` numbers the object of each box of the scene.
        """
        rows, size, sigma = (
            np.concatenate(parts)
            for parts in zip(*((r.rows, r.shape[:, SIZE], r.sigma[:, 0]) for r in readings), strict=True)
        )
        own, count = object_of[rows], object_of.max() + 1
        votes = np.zeros((count, len(self.label_tracks)))
        np.add.at(votes, (own, scene.class_index[rows]), sigma**-1)
        called = votes.argmax(axis=1)
        meant = self.calibration.stands_for[called] & (self.label_tracks > 0)
        share = sigma**-4 / sum_by(own, sigma**-4)[own]
        log_size = np.column_stack([sum_by(own, share * side, count) for side in np.log(size).T])
        likelihood = self.classes.size_likelihood(log_size)
        likelihood += np.log(self.classes.tracks * self.classes.votes[:, called].T + 1e-9)
        by_size = np.where(meant, likelihood, -np.inf).argmax(axis=1)
        likeliest = np.where(meant.sum(axis=1) < 2, self.calibration.usual_label[called], by_size)
        # A cluster is given one of the labels' classes to begin with.
        return np.where(sum_by(own, ~scene.sensed[rows], count) == 0, called, likeliest)


@dataclass(frozen=True)
class Travel:
    """What moves over the ground points the way that it goes. (n,) each."""

    speed_mps: NDArrayFloat
    heading: NDArrayFloat
    precision: NDArrayFloat  # of that as the object's heading; 0 where it stands
    lasting: NDArrayFloat  # the variance that does not average out
    front: NDArrayFloat  # the log odds that its front leads

    @classmethod
    def along(
        cls,
        line: Timeline,
        path: NDArrayComplex,
        size: NDArrayFloat,
        step_s: float,
        blur: NDArrayFloat | float,
    ) -> "Travel":
        first, last = line.around(max(round(_TRAVEL_REACH_S / step_s), 1))
        way, span_s = path[last] - path[first], line.time_s[last] - line.time_s[first]
        distance = np.abs(way) + 1e-9
        moving = distance > _TRAVEL_MPS * np.maximum(span_s, 0.5)
        lasting, speed = by_shape(size, *_SLIP_RAD) ** 2, distance / (span_s + 0.1)
        # A chord over a long time cuts corners.
        noise = (_TRAVEL_NOISE_M * blur / distance) ** 2 + (0.04 * span_s) ** 2
        # Things do reverse, at up to about a third of their length a second.
        sure = (speed * 3 / (1 + size[0])).clip(max=_SUREST_FRONT)
        # A standing object's boxes jump about too, but get nowhere.
        net_m = np.abs(line.sum(line.step(path) * moving))
        sure *= line.each((net_m / _REAL_TRAVEL_M).clip(max=1) ** 2)
        return cls(speed, np.angle(way), moving / (lasting + noise), lasting, moving * sure)


def front_vote(line: Timeline, log_odds: NDArrayFloat) -> NDArrayFloat:
    """(tracks,) from what one witness says in each frame. It errs alike along a track, so it has one say."""
    return line.sum(log_odds) / (line.sum((log_odds != 0) * 1.0) + _FRONT_PRIOR_READINGS)


def lane_log_odds(scene: TrackedScene, frame: int, box: NDArrayFloat) -> float:
    """That this box faces the right way, by the labels in its lane at about that time."""
    labels = np.flatnonzero(scene.human)
    here = np.searchsorted(scene.frame[labels], frame)
    others = scene.shape[labels[max(here - _MOST_NEIGHBOURS // 2, 0) : here + _MOST_NEIGHBOURS // 2]]
    aside_m = ((ground_position(others) - ground_position(box)) * np.exp(-1j * box[YAW])).imag
    in_lane = np.exp(-((aside_m / _LANE_M) ** 2))
    alike = np.cos(others[:, YAW] - box[YAW])
    agree = in_lane @ (alike * alike**2)  # a cube of negative numbers takes many times as long
    return _LANE_LOG_ODDS * float(agree / (in_lane.sum() + _LANE_PRIOR_BOXES))
