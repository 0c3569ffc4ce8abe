"""Whether a drive's labels make more sense after a correction, going by no detector."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...geometry import HEIGHT, LENGTH, SIZE, WIDTH, YAW, Z, ground_position, transform_boxes
from ...geometry.arrays import NDArrayFloat, NDArrayInt
from ...loa import Groups, PriorCurve
from ...sensors.clusters import Columns, find_columns
from ...sensors.ground import Ground
from ...sensors.sweep import Sweep
from ...tracking.alignment import Alignment
from ...tracking.label_statistics import LEVEL_GROUND_M, LabelProfile, floor_m, ground_under_sensor_m
from ...tracking.registration import FramedBoxes

CONVINCING = 3.0  # log odds that overturn the presumption that a drive's labels are right

_CLEAR_LEAD = 0.5  # log odds by which a correction must beat its rivals to be offered as the fix
_MOVING_MPS, _MOVED_M = 2.0, 4.0  # faster than a poor estimate of the ego's motion drifts
_ALONG_RAD, _TURNED_RAD = 0.35, 0.06  # a heading near enough to the way of travel; a change that shows
_DIVERSE = 0.9  # the length of the mean of unit headings, below which traffic is not all one way
_STILL_M, _STILLER, _STILLER_M = 0.3, 1.5, 0.05  # a parked object's wander; a ratio and a change that show
_VEHICLE_M, _OBLONG = 3.0, 1.5  # the long side, and the ratio of sides, from which a box has a plain axis
_FEWEST_OBJECTS = 4
_LEAST_LOG_SIZE, _OTHER_UNITS = 0.1, 0.5  # logs of a size over the usual one, from which each is tried
_SPREADS = 2.0  # how many of their spreads sound drives lie from the usual one
_CLOUDS, _CLOUDS_TRIED, _MOST_POINTS = 3, 12, 20_000
_REACH_M = 60.0
_OPEN_GROUND = 0.2  # the share of the ground around a box that is seen, where the lidar reaches it
_PADDING_M = 0.1  # points that near are the box's
_FULLER, _FEW_POINTS = 1.3, 3  # a ratio of points that shows, and a count that may be chance
_HALF_HEIGHT_SLACK = 0.2  # wide, since the ground is only roughly known
_QUARTER_TURNS = (np.pi, np.pi / 2, -np.pi / 2)
_SHIFT_STEPS_M, _COMPASS = (1.0, 1.0, 1.0, 0.5, 0.25), 1j ** np.arange(4)
_LAGS_TRIED = (1, -1, 2, -2, 3, -3)


def _either_way(*points: tuple[float, float]) -> PriorCurve:
    return PriorCurve(*((-value, -odds) for value, odds in points[::-1]), *points)


# Each cue's wording, unit and log odds. Above zero, the corrected labels make more sense.
CUES = {
    "travel": ("objects that would head the way they move", "", _either_way((1, 0.7), (3, 3.3), (15, 15))),
    "stillness": ("parked objects that would stand stiller", "", _either_way((1, 0.5), (10, 7))),
    "proportions": ("vehicles that would be longer than wide", "", _either_way((1, 0.7), (8, 6))),
    "points": ("objects that would hold more points", "", _either_way((1, 0.7), (8, 7))),
    "blank": ("objects that would fill the blank frames at one end", "", _either_way((0, 0), (3, 2.5))),
    "ground": ("would stand nearer to the ground by", "m", _either_way((0.15, 0), (0.35, 3), (0.6, 7))),
    "sizes": ("would be nearer to the usual size by", "%", _either_way((6, 0), (12, 3), (25, 7))),
}


EMPTY_BOXES = PriorCurve((0.2, -9), (0.5, 0), (0.8, 6))  # by the share of near objects without points


def log_odds(cues: dict[str, float]) -> float:
    return float(sum(CUES[id][2].curve.at(np.array(value)) for id, value in cues.items()))


def net_votes(votes: NDArrayFloat) -> float:
    """Those for less those against, and less again as far as they are split. NaN abstains."""
    signs = np.sign(np.nan_to_num(votes))
    return float(signs.sum() * abs(signs.sum()) / max(np.abs(signs).sum(), 1))


class Diagnosis(NamedTuple):
    correction: Alignment
    cues: dict[str, float]
    sure: bool  # no other correction explains the drive about as well


class Physics:
    """Of some tracks of labels. `profile` is what sound drives are like, if that is known."""

    def __init__(self, tracks: Groups, profile: LabelProfile | None) -> None:
        self.tracks, self.profile, self.scene = tracks, profile, tracks.boxes.scene
        self.drawn = FramedBoxes(tracks.boxes.shape, tracks.boxes.frame)
        # Poses that never move may be placeholders, and estimated ones follow the labels wherever they are.
        travelled_m = np.abs(self.scene.world_from_frame[:, :2, 3]).max(initial=0)
        self.anchored = self.scene.scene.frames.world_from_frame is not None and travelled_m > _MOVED_M

    def cues(self, correction: Alignment, alone: bool = False) -> dict[str, float]:
        """Those that the correction bears on, and that have something to say. `alone` asks no other drive."""
        after = self.drawn.moved(correction)
        after = after._replace(frame=after.frame.clip(0, len(self.scene.frame_time_s) - 1))
        changed = (np.abs(after.shape - self.drawn.shape).max(axis=0, initial=0) > 1e-6).tolist()
        displaced = bool(any(changed[:Z]) or correction.lag_frames)
        asked: dict[str, tuple[bool, Callable[[FramedBoxes], float]]] = {
            "travel": (changed[YAW] and (self.anchored or not displaced), self._travel),
            "stillness": (displaced and self.anchored, self._stillness),
            "proportions": (any(changed[SIZE]), self._proportions),
            "points": (displaced and bool(self._clouds), self._points),
            "blank": (bool(correction.lag_frames), lambda _: self._filling_blanks(correction.lag_frames)),
            "ground": ((changed[Z] or changed[HEIGHT]) and (not alone or bool(self._clouds)), self._ground),
            "sizes": (any(changed[SIZE]) and not alone, self._sizes),
        }
        measured = {id: cue(after) for id, (bears, cue) in asked.items() if bears}
        return {id: value for id, value in measured.items() if abs(value) > 0}

    def weigh(self, correction: Alignment, alone: bool = False) -> Diagnosis:
        return Diagnosis(correction, self.cues(correction, alone), sure=True)

    def diagnose(self) -> Diagnosis:
        """The change that these cues alone call for, one aspect at a time."""
        found = self._improved(Diagnosis(Alignment(), {}, sure=True), self._gross_options(), alone=True)
        if found.correction.swap_sides:
            # The outline may be right, with its front on a side. Only traffic tells.
            turned = (replace(found.correction, heading_rad=turn) for turn in _QUARTER_TURNS[1:])
            lead = log_odds(found.cues) - max(log_odds(self.cues(rival, alone=True)) for rival in turned)
            found = found._replace(sure=found.sure and lead > _CLEAR_LEAD)
        compared = self.cues(found.correction) if found.correction else {}
        # Other drives that speak against what this one shows by itself have the same fault.
        if log_odds(compared) < log_odds(found.cues):
            return self._improved(found, [self._to_ground], alone=True)
        return self._improved(found._replace(cues=compared), [self._to_usual_size, self._to_ground])

    def _improved(
        self, found: Diagnosis, aspects: Iterable[Callable[[Alignment], list[dict]]], alone: bool = False
    ) -> Diagnosis:
        for options in aspects:
            tried = [
                self.weigh(replace(found.correction, **option), alone) for option in options(found.correction)
            ]
            tried.sort(key=lambda option: -log_odds(option.cues))
            odds = [*(log_odds(option.cues) for option in tried), -np.inf]
            if odds[0] > log_odds(found.cues) + CONVINCING:
                found = tried[0]._replace(sure=found.sure and odds[0] - odds[1] > _CLEAR_LEAD)
        return found

    def _gross_options(self) -> Iterator[Callable[[Alignment], list[dict]]]:
        yield lambda _: [{"mirror": True}, *({"lag_frames": lag} for lag in _LAGS_TRIED), *self._to_points()]
        turns = [{"heading_rad": turn} for turn in _QUARTER_TURNS]
        yield lambda _: [
            *turns,
            {"negate_heading": True},
            {"negate_heading": True, "heading_rad": -np.pi / 2},
        ]
        yield lambda _: [{"swap_sides": True}, {"swap_height": True}]

    def _to_points(self) -> list[dict]:
        """Quarter turns about the sensor, and the nearby shift at which boxes hold the most points."""
        if not self._clouds:
            return []

        def fullness(shift: complex) -> float:
            held = self._points_held(self.drawn.moved(Alignment(shift_m=(shift.real, shift.imag, 0.0))))
            return float(np.nansum(np.log(held + _FEW_POINTS)))

        best = 0j
        for step_m in _SHIFT_STEPS_M:
            best = max((best, *(best + step_m * _COMPASS).tolist()), key=fullness)
            if not best:
                break
        return [{"shift_m": (best.real, best.imag, 0.0)}, *({"turn_rad": turn} for turn in _QUARTER_TURNS)]

    def _to_usual_size(self, so_far: Alignment) -> list[dict]:
        excess = self._size_excess(self.drawn.moved(so_far))[0]
        if not np.abs(excess).max() > _LEAST_LOG_SIZE:
            return []
        sized = {"size_scale": tuple(np.exp(-excess).tolist())}
        in_other_units = sized | {"range_scale": float(np.exp(-np.median(excess)))}
        return [sized, in_other_units] if np.abs(excess).min() > _OTHER_UNITS else [sized]

    def _to_ground(self, so_far: Alignment) -> list[dict]:
        height_m = self._above_ground_m(self.drawn.moved(so_far))[0]
        if not np.isfinite(height_m):
            return []
        # A box's centre taken for its floor, or the reverse, is the usual cause.
        halves = height_m / float(np.median(so_far.apply(self.drawn.shape)[:, HEIGHT]))
        if abs(abs(halves) - 0.5) < _HALF_HEIGHT_SLACK:
            return [{"lift": float(np.copysign(0.5, -height_m))}]
        return [{"shift_m": (0.0, 0.0, -height_m)}]

    def empty_share(self) -> float:
        """Of the near objects in plain view, those whose boxes hold next to no points. NaN without clouds."""
        counts = self._points_held(self.drawn)
        reached = self.tracks.any(self._ground_under(self.drawn)[1] > _OPEN_GROUND)
        counts = counts[np.isfinite(counts) & reached]
        return float(np.mean(counts < _FEW_POINTS)) if len(counts) >= _FEWEST_OBJECTS else np.nan

    def _world(self, boxes: FramedBoxes) -> NDArrayFloat:
        return transform_boxes(boxes.shape, self.scene.world_from_frame[boxes.frame])

    def _travel(self, after: FramedBoxes) -> float:
        tracks, errors = self.tracks, []
        for boxes in (self.drawn, after):
            world = self._world(boxes)
            step = np.diff(ground_position(world), prepend=0)
            step[tracks.starts] = 0
            along = tracks.sum(step * np.exp(-1j * world[:, YAW]))
            moving = np.abs(along) > np.maximum(_MOVED_M, _MOVING_MPS * tracks.duration_s)
            errors.append(np.where(moving, np.abs(np.angle(along)), np.nan))
        votes = (errors[0] - errors[1]) * (np.minimum(*errors) < _ALONG_RAD)
        voting = np.abs(votes) > _TURNED_RAD
        # Seen from a vehicle that may itself be moving, one-way traffic could be going either way.
        heading = tracks.first(np.exp(1j * self.drawn.shape[:, YAW]))[voting]
        return (
            net_votes(votes[voting]) if self.anchored or abs(heading.sum()) < _DIVERSE * len(heading) else 0.0
        )

    def _stillness(self, after: FramedBoxes) -> float:
        tracks, wander_m = self.tracks, []
        for boxes in (self.drawn, after):
            position = ground_position(self._world(boxes))
            wander_m.append(
                tracks.mean(np.abs(position - (tracks.sum(position) / tracks.count)[tracks.group]))
            )
        least, most = np.minimum(*wander_m), np.maximum(*wander_m)
        shows = (least < _STILL_M) & (most > np.maximum(_STILLER * least, least + _STILLER_M))
        return net_votes((wander_m[0] - wander_m[1])[shows])

    def _filling_blanks(self, lag: int) -> float:
        """Labels that were put so many frames late leave as many empty at the drive's start."""
        inward = self.scene.frame[self.scene.human]
        inward = inward if lag > 0 else len(self.scene.frame_time_s) - 1 - inward
        return float((inward == abs(lag)).sum() * (inward.min() == abs(lag)))

    def _proportions(self, after: FramedBoxes) -> float:
        def plain(shape: NDArrayFloat) -> NDArrayInt:
            longest = shape[:, LENGTH] > _OBLONG * shape[:, WIDTH : HEIGHT + 1].max(axis=1)
            return self.tracks.first(longest * (shape[:, LENGTH] > _VEHICLE_M)).astype(int)

        swapped = (np.sort(after.shape[:, SIZE]) / np.sort(self.drawn.shape[:, SIZE])).std() < 1e-6
        return net_votes(1.0 * (plain(after.shape) - plain(self.drawn.shape))) if swapped else 0.0

    def _sizes(self, after: FramedBoxes) -> float:
        (drawn, spread), (corrected, _) = self._size_excess(self.drawn), self._size_excess(after)
        beyond = [(np.abs(excess) - _SPREADS * spread).clip(0).max() for excess in (drawn, corrected)]
        return 100 * float(beyond[0] - beyond[1])

    def _size_excess(self, boxes: FramedBoxes) -> NDArrayFloat:
        """(2, 3) how much larger than usual the median object is, as logs, and how much drives differ."""
        known = self.profile.log_sizes if self.profile else {}
        names = [*self.scene.classes, None]
        classes = self.scene.class_index[self.tracks.first(self.tracks.boxes.rows)]
        usual = np.array([known.get(names[number], np.full((2, 3), np.nan)) for number in classes])
        usual[:, 0] = np.log(self.tracks.first(boxes.shape)[:, SIZE]) - usual[:, 0]
        usual = usual[np.isfinite(usual[:, 0, 0])]
        return np.median(usual, axis=0) if len(usual) >= _FEWEST_OBJECTS else np.full((2, 3), np.nan)

    def _ground(self, after: FramedBoxes) -> float:
        (drawn, spread_m), (corrected, _) = self._above_ground_m(self.drawn), self._above_ground_m(after)
        beyond = (np.abs([drawn, corrected]) - _SPREADS * spread_m).clip(0)
        return float(beyond[0] - beyond[1])

    def _above_ground_m(self, boxes: FramedBoxes) -> tuple[float, float]:
        """The median object's, by the points or else by the other drives, and how much drives differ."""
        ground_m, seen = self._ground_under(boxes)
        heights_m = self.tracks.mean(np.where(seen > _OPEN_GROUND, floor_m(boxes.shape) - ground_m, np.nan))
        if np.isfinite(heights_m).sum() >= _FEWEST_OBJECTS:
            return float(np.nanmedian(heights_m)), 0.0
        near = self.tracks.any(np.abs(ground_position(boxes.shape)) < LEVEL_GROUND_M)
        if (
            not (self.profile and self.profile.floor_m and self.scene.has_viewpoint)
            or near.sum() < _FEWEST_OBJECTS
        ):
            return np.nan, 0.0
        usual_m, spread_m = self.profile.floor_m
        return ground_under_sensor_m(boxes.shape) - usual_m, spread_m

    def _points(self, after: FramedBoxes) -> float:
        ratio = np.log(
            (self._points_held(after) + _FEW_POINTS) / (self._points_held(self.drawn) + _FEW_POINTS)
        )
        return net_votes(ratio[np.abs(ratio) > np.log(_FULLER)])

    def _points_held(self, boxes: FramedBoxes) -> NDArrayFloat:
        """By each track's boxes, on average; NaN for a track that is near in none of the clouds."""
        held = np.full(len(boxes.frame), np.nan)
        near = (np.abs(ground_position(boxes.shape)) < LEVEL_GROUND_M) | (not self.scene.has_viewpoint)
        for frame, (centre, _, columns) in self._clouds.items():
            rows = np.flatnonzero((boxes.frame == frame) & near)
            box, column, _, _ = columns.around(boxes.shape[rows] - centre, _PADDING_M)
            held[rows] = np.bincount(box, columns.points[column], len(rows))
        return self.tracks.mean(held)

    def _ground_under(self, boxes: FramedBoxes) -> NDArrayFloat:
        """(2, boxes) its height, and the share of it that the lidar saw nearby. NaN without a cloud."""
        found = np.full((2, len(boxes.frame)), np.nan)
        for frame, (centre, ground, _) in self._clouds.items():
            x, y = (boxes.shape[boxes.frame == frame] - centre)[:, :Z].T
            found[:, boxes.frame == frame] = ground.z_at(x, y) + centre[Z], ground.support_at(x, y)
        return found

    @cached_property
    def _clouds(self) -> dict[int, tuple[NDArrayFloat, Ground, Columns]]:
        """A (7,) offset, the ground and what stands on it, in a few full frames from all over the drive."""
        load, clouds = self.scene.scene.load_points, dict[int, tuple[NDArrayFloat, Ground, Columns]]()
        frames, counts = np.unique(self.drawn.frame, return_counts=True)
        parts = np.array_split(np.arange(len(frames)), min(_CLOUDS_TRIED, len(frames)))
        fullest = [int(frames[part[counts[part].argmax()]]) for part in parts]
        stride = _CLOUDS_TRIED // _CLOUDS
        for frame in (frame for first in range(stride) for frame in fullest[first::stride]):
            if load and len(clouds) < _CLOUDS and (points := load(frame)) is not None and len(points):
                points = points[:: len(points) // _MOST_POINTS + 1, :3]
                centre = np.median(points, axis=0).astype(float)
                sweep = Sweep.of(points, centre, _REACH_M)
                clouds[frame] = np.pad(centre, (0, 4)), sweep.ground, find_columns(sweep, _REACH_M)
        return clouds
