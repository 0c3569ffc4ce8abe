"""What a box's neighbours say about it: whether it is hidden, afloat, or on top of a label."""

import numpy as np

from ..geometry import HEIGHT, LENGTH, WIDTH, YAW, Z, aligned_iou, expand_ranges, ground_position, half_angle
from ..geometry.arrays import NDArrayBool, NDArrayFloat, NDArrayInt
from ..loa import Groups
from ..scene import NONE, TrackedScene
from ..tracking.bundlers import are_stacked, overlapping_pairs

_BEARINGS = 360
_RAYS = (-0.7, 0.0, 0.7)  # across a box, as shares of its half width
_SCREEN_HEIGHT_M, _WALL_HEIGHT_M = 1.2, 2.2  # a roof lidar sees partly over a car, but not over a bus
_HIDDEN_BY = [0.7, 0.3]  # the share of a box that a screen hides, and what a wall adds
_SLOPE_OVER_M = 20.0
_GROUND_RIDGE = np.diag(
    [1.0, 0.3, 0.3]
)  # in boxes: keeps the plane near the usual ground where there are few
_EGO_RADIUS_M = 0.7
_BEST_SEEN_M = 12.0  # any nearer, a roof lidar cuts off an object's foot
_FADING_M = 30.0  # so much further is as bad as being hidden


class Horizon:
    """On each bearing of each frame, the range of the nearest low screen and of the nearest high wall."""

    def __init__(self, scene: TrackedScene, solid: NDArrayBool) -> None:
        self.known = scene.has_viewpoint
        self.nearest_m = np.full((2, len(scene.frame_time_s), _BEARINGS), np.inf, np.float32)
        for nearest_m, least_height_m in zip(self.nearest_m, (_SCREEN_HEIGHT_M, _WALL_HEIGHT_M), strict=True):
            rows = np.flatnonzero(solid & (scene.shape[:, HEIGHT] > least_height_m))
            distance, bearing, half = _silhouettes(scene.shape[rows])
            box, cell = expand_ranges(
                np.rint(bearing - half).astype(int), np.rint(2 * half).astype(int).clip(1)
            )
            place = scene.frame[rows][box] * _BEARINGS + cell % _BEARINGS
            np.minimum.at(nearest_m.ravel(), place, distance.astype(np.float32)[box])

    def occlusion(self, shape: NDArrayFloat, frame: NDArrayInt) -> NDArrayFloat:
        """How hidden each box is, from 0 to 1."""
        distance, bearing, half = _silhouettes(shape)
        cells = np.floor(bearing[:, None] + half[:, None] * _RAYS).astype(int) % _BEARINGS
        hidden = self.nearest_m[:, frame[:, None], cells] < (distance - 1 - shape[:, LENGTH] / 4)[:, None]
        return _HIDDEN_BY @ hidden.mean(axis=2) * (1.0 if self.known else np.nan)


def _silhouettes(shape: NDArrayFloat) -> tuple[NDArrayFloat, NDArrayFloat, NDArrayFloat]:
    """Range, bearing and half the width as seen from the origin, the last two in cells."""
    position, cells = ground_position(shape), _BEARINGS / (2 * np.pi)
    return np.abs(position), np.angle(position) * cells, half_angle(shape) * cells


def height_above_ground(scene: TrackedScene, solid: NDArrayBool, ground_m: float) -> NDArrayFloat:
    """How far each box's floor lies above a plane through those of the other solid boxes in its frame."""
    floor = scene.shape[:, Z] - scene.shape[:, HEIGHT] / 2
    place = scene.shape[:, :2]
    if not scene.has_viewpoint and len(scene):
        place, ground_m = place - np.median(place, axis=0), float(np.median(floor))
    floor, frames = floor - ground_m, len(scene.frame_time_s)
    terms = np.column_stack([np.ones(len(floor)), place / _SLOPE_OVER_M])
    rows = np.flatnonzero(solid)
    own, frame = terms[rows], scene.frame[rows]

    def per_frame(values: NDArrayFloat) -> NDArrayFloat:
        return np.column_stack([np.bincount(frame, column, frames) for column in values.T])

    normal = per_frame((own[:, :, None] * own[:, None]).reshape(-1, 9)).reshape(-1, 3, 3)
    inverse = np.linalg.inv(normal + _GROUND_RIDGE)
    plane = np.einsum("fij,fj->fi", inverse, per_frame(own * floor[rows, None]))
    above = floor - np.einsum("ni,ni->n", plane[scene.frame], terms)
    leverage = np.einsum("ni,ni->n", np.einsum("nij,nj->ni", inverse[frame], own), own)
    above[rows] /= np.sqrt(1 - leverage)
    return above


def share_inside_labels(tracks: Groups, among: NDArrayBool) -> NDArrayFloat:
    """For each box of the tracks `among`, the most of its footprint that another track's label covers."""
    scene, rows = tracks.boxes.scene, tracks.boxes.rows
    if not among.any():
        return np.zeros(len(rows))
    i, j, _ = overlapping_pairs(
        scene.shape, scene.frame, rows[among[tracks.group]], np.flatnonzero(scene.human)
    )
    rival = (scene.track[i] != scene.track[j]) & ~are_stacked(scene.shape[i], scene.shape[j])
    i, j = i[rival], j[rival]
    iou = aligned_iou(scene.shape[j], scene.shape[i])
    own, other = (scene.shape[side, LENGTH] * scene.shape[side, WIDTH] for side in (i, j))
    share = np.zeros(len(scene))
    np.maximum.at(share, i, iou * (own + other) / (1 + iou) / own)
    return share[rows]


def covers_ego(scene: TrackedScene, shape: NDArrayFloat) -> NDArrayBool:
    """Whether the sensor is within the footprint of each of these (n, 7) boxes."""
    ego = ground_position(shape) * np.exp(-1j * shape[:, YAW])
    along, across = np.abs(ego.real) - shape[:, LENGTH] / 2, np.abs(ego.imag) - shape[:, WIDTH] / 2
    return (np.maximum(along, across) < _EGO_RADIUS_M) & scene.has_viewpoint


def view_quality(scene: TrackedScene, rows: NDArrayInt) -> NDArrayFloat:
    """Clarity for a mistake that is the same in every frame: near, unhidden and detected is best."""
    distance = np.hypot(*scene.shape[rows, :2].T) * scene.has_viewpoint
    hidden, detected = np.nan_to_num(scene.columns["occlusion"][rows]), scene.partner[rows] != NONE
    return detected - hidden - np.abs(distance - _BEST_SEEN_M) / _FADING_M
