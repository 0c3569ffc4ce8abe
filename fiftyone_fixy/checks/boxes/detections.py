"""The detectors as a witness: which prediction shows each label's object, even one the label has left."""

import numpy as np

from ...geometry import LENGTH, NDArrayFloat, NDArrayInt, ground_position, nearby_pairs, sum_by
from ...loa import Groups
from ...scene import NONE, TrackedScene
from ...scene.tracked import once_per_scene
from ...tracking.joining import adopt_predictions
from ...tracking.pairing import best_of_each, greedy_pairs
from ..label_tracks import SIZE
from ..norms import Norms
from .readings import SIZES, Readings

_USUAL_RANK = 0.8  # of a prediction that lies on a label
_BESIDE_M = 4.0  # how far a whole track may lie from its object
_COPY_M = 2e-3  # a label this near a prediction was copied from it, and at most rounded
_BLUR_POWERS = np.array([1, 1, 0.8, 0.4, 0.4, 0.4, 1])  # few points blur a box's place more than its size
_FOREIGN = 2.5  # how much worse a detector places an object that it takes for something else


@once_per_scene
def detections(scene: TrackedScene) -> NDArrayInt:
    """For each label's row, that of the prediction on its object, or NONE."""
    found = scene.partner.copy()
    if scene.scene.sequential and scene.leads.any() and scene.human.any():
        _follow_chains(scene, found)
    return found


def _follow_chains(scene: TrackedScene, found: NDArrayInt) -> None:
    """Gives labels the unmatched predictions whose chain they match earlier or later, or run beside."""
    labels, rank = np.flatnonzero(scene.human), np.nan_to_num(scene.rank, nan=_USUAL_RANK)
    owner = adopt_predictions(scene.chain, scene.track, scene.partner, scene.leads, scene.time_s)
    free = np.flatnonzero(scene.leads & (scene.partner == NONE))
    adopted, strays = free[owner[free] != NONE], free[owner[free] == NONE]
    frames = len(scene.frame_time_s)
    _, i, j = np.intersect1d(
        scene.track[labels] * frames + scene.frame[labels],
        owner[adopted] * frames + scene.frame[adopted],
        return_indices=True,
    )
    i, j = labels[i], adopted[j]
    surer = (found[i] == NONE) | (rank[j] > rank[found[i]] + 0.2)
    found[i[surer]] = j[surer]

    lone, position = labels[found[labels] == NONE], ground_position(scene.shape)
    i, j = nearby_pairs(position[lone], scene.frame[lone], position[strays], scene.frame[strays], _BESIDE_M)
    i, j = lone[i], strays[j]
    near = np.abs(position[i] - position[j]) < 1 + 0.7 * scene.shape[i, LENGTH]
    near &= scene.columns["meant_class"][j] == scene.class_index[i]
    i, j = i[near], j[near]
    _, one, pair = np.unique(
        scene.track[i] * len(scene) + scene.chain[j], return_index=True, return_inverse=True
    )
    track, chain, together = scene.track[i[one]], scene.chain[j[one]], np.bincount(pair)
    lengths = np.bincount(scene.track[labels])[track], np.bincount(scene.chain[scene.leads])[chain]
    alongside = np.flatnonzero((2 * together > lengths[1]) & (4 * together > lengths[0]))
    merit = sum_by(pair, rank[j])[alongside]
    kept = np.isin(pair, alongside[greedy_pairs(track[alongside], chain[alongside], merit)])
    i, j = i[kept], j[kept]
    best = best_of_each(i, rank[j])
    found[i[best]] = j[best]


def usual_errors(size: NDArrayFloat) -> tuple[NDArrayFloat, NDArrayFloat]:
    """(m, 7) a good detector's error in one box and over a track, for (m, 3) sizes. Sides as log ratios."""
    length, width, height = size.T
    squat = (width / length).clip(max=1)  # the heading of something round is barely observable
    sides = np.full(size.shape, 0.04)
    sigma = np.column_stack(
        [0.04 + 0.02 * length, 0.04 + 0.015 * width, 0.04 * height, sides, 0.2 * squat**2]
    )
    return sigma, sigma * [0.8, 0.7, 0.7, 1.5, 1.5, 1.5, 0.7]


def blur_of(scene: TrackedScene, rows: NDArrayInt) -> NDArrayFloat:
    """Each prediction's error against a good one's. Faint and far ones rest on few points."""
    range_m = np.hypot(*scene.shape[rows, :2].T).clip(max=100) if scene.has_viewpoint else 25.0
    return np.exp(1.8 * (_USUAL_RANK - np.nan_to_num(scene.rank[rows], nan=_USUAL_RANK))) * (
        0.65 + range_m / 70
    )


def read_detections(tracks: Groups, norms: Norms) -> Readings:
    scene = tracks.boxes.scene
    found = detections(scene)[tracks.boxes.rows]
    rows, found = tracks.boxes.rows[found != NONE], found[found != NONE]
    stored = ground_position(scene.scene.boxes.shape)
    # Agreement counts only between independent sources.
    independent = np.abs(stored[rows] - stored[found]) > _COPY_M
    rows, found = rows[independent], found[independent]

    shape, blur = scene.shape[found], blur_of(scene, found)
    blur[~norms.calibration.stands_for[scene.class_index[found], scene.class_index[rows]]] *= _FOREIGN
    scale = np.exp(np.log(blur)[:, None] * _BLUR_POWERS)
    scale[:, SIZES] *= shape[:, SIZE]
    sigma, lasting = (error * scale for error in usual_errors(shape[:, SIZE]))
    return Readings(rows, shape, sigma, lasting)
