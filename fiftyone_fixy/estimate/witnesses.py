"""The detectors and the lidar, each as readings. Nothing else in the estimate tells one from another."""

from dataclasses import replace

import numpy as np

from ..geometry import SIZE, NDArrayFloat, NDArrayInt, ground_position
from ..scene import NONE, TrackedScene, once_per_scene
from ..tracking import Calibration
from ..tracking.pairing import best_of_each
from .matching import USUAL_RANK, detections
from .readings import CONDITIONS, SIZES, Readings
from .tracks import label_tracks

FIT = "lidar_fit"
"""A scene's (n, 3, 7) column: the box that a label's points call for, its error, and its track's error."""

_COPY_M = 2e-3  # a label this near a prediction was copied from it, and at most rounded
_USUAL_RANGE_M, _FAR_M = 25.0, 100.0
_UNSEEN_RANK = 0.3  # an object that the detector misses is about as hard to see as one that it ranks so
_BLUR_POWERS = np.array([1, 1, 0.8, 0.4, 0.4, 0.4, 1])  # few points blur a box's place more than its size
_FOREIGN = 2.5  # how much worse a detector places what it takes for something else, as a cluster does


@once_per_scene
def read_witnesses(scene: TrackedScene, calibration: Calibration) -> dict[str, Readings]:
    """By the name under which each one's noise is learned. No field of a dataset starts with "$"."""
    found, source = {}, scene.scene.boxes.source
    seen = np.flatnonzero(~scene.human)
    seen = seen[
        best_of_each(scene.leader[seen] * len(scene.scene.sources) + source[seen], _rank(scene, seen))
    ]
    # Agreement counts only between independent sources, and detectors read the same points.
    label, stored = label_of(scene)[scene.leader[seen]], ground_position(scene.scene.boxes.shape)
    seen = seen[(label == NONE) | (np.abs(stored[label] - stored[seen]) > _COPY_M)]
    share = 1 / np.bincount(scene.leader[seen], minlength=len(scene)).clip(1)
    for number in np.unique(source[seen]).tolist():
        rows = seen[source[seen] == number]
        own = scene.scene.sources[number]
        name = calibration.fitted_field(scene.scene, number) if own.stored else f"${own.field}"
        found[name] = _boxes(scene, rows, share, calibration)
    if FIT in scene.columns:
        rows = np.flatnonzero(~np.isnan(scene.columns[FIT][:, 0, 0]))
        fit, usual = scene.columns[FIT][rows].transpose(1, 0, 2), np.zeros((len(rows), CONDITIONS))
        step_s, each = _step_s(scene, rows), np.ones(len(rows))
        found[FIT] = Readings("lidar", rows, fit[0], fit[1], fit[2], usual, each, step_s, tells_front=False)
    return found


@once_per_scene
def label_of(scene: TrackedScene) -> NDArrayInt:
    """For each box, the label of its object in its frame, or NONE."""
    labels, label = label_tracks(scene).boxes.rows, np.full(len(scene) + 1, NONE)
    label[detections(scene)[labels]] = label[labels] = labels
    return label[:-1]


def about_labels(scene: TrackedScene, readings: Readings) -> Readings:
    """Those of labelled objects, by the labels' rows."""
    label = label_of(scene)[readings.rows]
    return replace(readings.take(label != NONE), rows=label[label != NONE])


def label_conditions(scene: TrackedScene, rows: NDArrayInt) -> NDArrayFloat:
    """A label has no confidence, but what is faint to a detector is so to whoever drew the label."""
    found = detections(scene)[rows]
    missed = np.where(scene.watched[rows], _UNSEEN_RANK, USUAL_RANK)
    return _conditions(scene, rows, np.where(found == NONE, missed, _rank(scene, found)))


def usual_errors(size: NDArrayFloat) -> tuple[NDArrayFloat, NDArrayFloat]:
    """(m, 7) a good detector's error in one box and over a track, for (m, 3) sizes. Sides as log ratios."""
    length, width, height = size.T
    squat = (width / length).clip(max=1)  # the heading of something round is barely observable
    sides = np.full(size.shape, 0.04)
    sigma = np.column_stack(
        [0.04 + 0.02 * length, 0.04 + 0.015 * width, 0.04 * height, sides, 0.2 * squat**2]
    )
    return sigma, sigma * [0.8, 0.7, 0.7, 1.5, 1.5, 1.5, 0.7]


def _boxes(scene: TrackedScene, rows: NDArrayInt, share: NDArrayFloat, calibration: Calibration) -> Readings:
    """One source's boxes. Faint and far ones rest on few points."""
    shape, lead, rank = scene.shape[rows], scene.leader[rows], _rank(scene, rows)
    blur = np.exp(1.8 * (USUAL_RANK - rank)) * (0.65 + _range_m(scene, rows) / 70)
    label = label_of(scene)[lead]
    foreign = ~calibration.stands_for[scene.class_index[rows], scene.class_index[label]] & (label != NONE)
    scale = np.exp(np.log(blur * np.where(foreign | scene.sensed[rows], _FOREIGN, 1))[:, None] * _BLUR_POWERS)
    scale[:, SIZES] *= shape[:, SIZE]
    sigma, lasting = (error * scale for error in usual_errors(shape[:, SIZE]))
    own, conditions = scene.scene.sources[scene.scene.boxes.source[rows[0]]], _conditions(scene, rows, rank)
    called, step_s = "detector" if own.stored else own.field, _step_s(scene, rows)
    return Readings(called, lead, shape, sigma, lasting, conditions, share[lead], step_s, own.stored)


def _step_s(scene: TrackedScene, rows: NDArrayInt) -> float:
    time_s = np.unique(scene.time_s[rows])
    return float(np.median(np.diff(time_s))) if len(time_s) > 1 else scene.step_s


def _rank(scene: TrackedScene, rows: NDArrayInt) -> NDArrayFloat:
    return np.nan_to_num(scene.rank[rows], nan=USUAL_RANK)


def _range_m(scene: TrackedScene, rows: NDArrayInt) -> NDArrayFloat:
    range_m = np.hypot(*scene.shape[rows, :2].T).clip(max=_FAR_M)
    return np.where(scene.has_viewpoint, range_m, _USUAL_RANGE_M)


def _conditions(scene: TrackedScene, rows: NDArrayInt, rank: NDArrayFloat) -> NDArrayFloat:
    hidden = np.nan_to_num(scene.columns["occlusion"][rows])
    return np.column_stack([_range_m(scene, rows) / _USUAL_RANGE_M - 1, USUAL_RANK - rank, hidden])
