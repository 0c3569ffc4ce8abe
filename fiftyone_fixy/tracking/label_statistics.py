"""What a drive's labels are like as a whole, and what those of sound drives have in common."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from typing_extensions import Self

from ..geometry import HEIGHT, LENGTH, YAW, NDArrayBool, NDArrayFloat, NDArrayObject, Z, ground_position
from ..scene import Scene
from .bundlers import overlapping_pairs
from .coverage import covered_frames
from .pairing import greedy_pairs

SURE_RANK = 0.5  # a detector's surer half
LEVEL_GROUND_M = 30.0  # further off, slopes and the vehicle's pitch hide how high boxes stand

_SQUARELY = 0.4  # affinity from which a prediction shows how its detector names and places a label
_RANK_WEIGHT = 0.3  # in affinity: of two predictions on a label, the surer is its match
_CAR_LENGTH_M = 4.0
_SIZE_FACTOR = (0.3, 4.0)  # a detector's error grows with the root of an object's length, within these
_KERB_M, _REWEIGHTINGS = 0.2, 4  # floors much further than a kerb from the plane count for little
_LEVEL_PRIOR_M2 = 4.0  # boxes must spread over more ground than this to show a slope
_MAD_TO_SIGMA = 1.48


@dataclass(frozen=True)
class Counts:
    """Over some labelled frames, by folded class."""

    frames: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    sure: Counter[str] = field(default_factory=Counter)  # a detector's surer predictions
    confirmed: Counter[str] = field(default_factory=Counter)  # those of them that overlap a label

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(own + vars(other)[name] for name, own in vars(self).items()))


@dataclass(frozen=True)
class LabelStatistics:
    """Of one drive's frames in view that somebody labelled, or of a sample of them."""

    counts: Counts
    interval_s: float  # the usual time between frames that hold a label; 0 if they are not a sequence
    matches: Counter[tuple[str, str]]  # the predicted and the labelled class, where one lies squarely on one
    errors_m: NDArrayFloat  # between those two centres, as if on a car
    floor_m: float  # of the ground under the sensor, going by the labels; may be NaN
    log_sizes: dict[str, NDArrayFloat]  # (3,) the median length, width and height

    @classmethod
    def take(
        cls,
        scene: Scene,
        names: NDArrayObject,
        prepared: tuple[NDArrayFloat, NDArrayFloat, NDArrayBool],
        stride: int,
    ) -> Self:
        """Of every `stride`th frame. `prepared` is what a calibration gives, and `names` each box's class."""
        (shape, rank, related), boxes, human = prepared, scene.boxes, scene.human
        filled = np.unique(boxes.frame[human & boxes.usable])
        covered = covered_frames(scene, Counter())[:, [source.human for source in scene.sources]].any(axis=1)
        frames = np.flatnonzero(covered & scene.frames.in_view)[::stride]
        sampled = boxes.usable & np.isin(boxes.frame, frames)
        labels, found = np.flatnonzero(human & sampled), np.flatnonzero(related & sampled)
        i, j, alike = overlapping_pairs(shape, boxes.frame, labels, found)
        sure = found[~(rank[found] < SURE_RANK)]
        confirmed = np.intersect1d(sure, j)
        chosen = greedy_pairs(i, j, alike + _RANK_WEIGHT * np.nan_to_num(rank[j]))
        i, j = (side[chosen[alike[chosen] > _SQUARELY]] for side in (i, j))
        size_factor = np.sqrt(np.clip(shape[j, LENGTH] / _CAR_LENGTH_M, *_SIZE_FACTOR))
        steps_s = np.diff(scene.frames.time_s[filled]) if scene.sequential else ()
        return cls(
            counts=(
                counts := Counts(len(frames), *(Counter(names[rows]) for rows in (labels, sure, confirmed)))
            ),
            interval_s=float(np.median(steps_s)) if len(steps_s) else 0.0,
            matches=Counter(zip(names[j], names[i], strict=True)),
            errors_m=np.abs(ground_position(shape[i] - shape[j])) / size_factor,
            floor_m=np.nan if scene.in_world else ground_under_sensor_m(shape[labels]),
            log_sizes={
                n: np.log(np.median(shape[labels[names[labels] == n], LENGTH:YAW], 0)) for n in counts.labels
            },
        )


@dataclass(frozen=True)
class LabelProfile:
    """The labels of the drives that a model learned from, to hold other drives against."""

    drives: int
    drives_with: dict[str, int]  # by class
    longest_interval_s: float  # of any drive's usual ones
    fewest_labels: float  # in a frame of the emptiest drive
    sure: dict[str, int]
    confirmed: dict[str, int]
    floor_m: tuple[float, ...]  # the median drive's, and their spread; empty if none is known
    log_sizes: dict[str, NDArrayFloat]  # (2, 3) the same for each class

    @classmethod
    def of(cls, statistics: Sequence[LabelStatistics]) -> Self | None:
        drives = [drive for drive in statistics if drive.counts.labels]
        if not drives:
            return None
        floors = [drive.floor_m for drive in drives if np.isfinite(drive.floor_m)]
        drives_with = Counter(name for drive in drives for name in drive.log_sizes)
        counts = sum((drive.counts for drive in drives), Counts())
        return cls(
            drives=len(drives),
            drives_with=dict(drives_with),
            longest_interval_s=max(drive.interval_s for drive in drives),
            fewest_labels=min(drive.counts.labels.total() / drive.counts.frames for drive in drives),
            sure=dict(counts.sure),
            confirmed=dict(counts.confirmed),
            floor_m=tuple(_median_and_spread(floors).tolist()) if floors else (),
            log_sizes={
                name: _median_and_spread(
                    [drive.log_sizes[name] for drive in drives if name in drive.log_sizes]
                )
                for name in drives_with
            },
        )


def ground_under_sensor_m(boxes: NDArrayFloat) -> float:
    """By a plane through the near boxes' floors, since roads slope and sensors tilt. NaN if none is near."""
    boxes = boxes[np.abs(ground_position(boxes)) < LEVEL_GROUND_M]
    if not len(boxes):
        return np.nan
    design, floors = np.column_stack([np.ones(len(boxes)), boxes[:, :Z]]), floor_m(boxes)
    plane = np.array([np.median(floors), 0, 0])
    for _ in range(_REWEIGHTINGS):
        weighted = design.T / (1 + ((floors - design @ plane) / _KERB_M) ** 2)
        level = np.diag([0, 1, 1]) * _LEVEL_PRIOR_M2 * weighted[0].sum()
        plane = np.linalg.solve(weighted @ design + level, weighted @ floors)
    return float(plane[0])


def floor_m(boxes: NDArrayFloat) -> NDArrayFloat:
    return boxes[:, Z] - boxes[:, HEIGHT] / 2


def _median_and_spread(values: Sequence[float] | Sequence[NDArrayFloat]) -> NDArrayFloat:
    median = np.median(values, axis=0)
    return np.stack([median, _MAD_TO_SIGMA * np.median(np.abs(values - median), axis=0)])
