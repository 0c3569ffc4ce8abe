"""Where nobody is meant to label, so that no fix adds a box there."""

import numpy as np

from ..geometry import NDArrayBool, NDArrayFloat, NDArrayInt, expand_ranges, ground_position, nearby_pairs
from ..scene import NONE, CameraStream, TrackedScene
from .drafts import Edits

_SAME_PLACE_M = 1.0
_INSIDE = 0.5  # of a box's picture, as in KITTI's own evaluation


def is_ignored(scene: TrackedScene, frame: NDArrayInt, shape: NDArrayFloat) -> NDArrayBool:
    """Which of these (n, 7) boxes lie on an ignored box, or in a camera's ignored region."""
    found = np.zeros(len(frame), bool)
    if len(frame) and len(rows := np.flatnonzero(scene.scene.boxes.ignored)):
        rows = rows[(scene.frame[rows] >= frame.min()) & (scene.frame[rows] <= frame.max())]
        places = ground_position(shape), frame, ground_position(scene.shape[rows]), scene.frame[rows]
        found[nearby_pairs(*places, _SAME_PLACE_M)[0]] = True
    for camera in scene.scene.cameras:
        for field in camera.detections.values():
            regions = np.flatnonzero(field.ignored)
            start, stop = (np.searchsorted(field.frame[regions], frame, side) for side in ("left", "right"))
            box, slot = expand_ranges(start, stop - start)
            if len(box):
                own, region = _pictured(camera, frame, shape)[box], field.corners_px[regions[slot]]
                shared = np.minimum(own[:, 2:], region[:, 2:]) - np.maximum(own[:, :2], region[:, :2])
                found[box[shared.clip(0).prod(axis=1) > _INSIDE * (own[:, 2:] - own[:, :2]).prod(axis=1)]] = (
                    True
                )
    return found


def _pictured(camera: CameraStream, frame: NDArrayInt, shape: NDArrayFloat) -> NDArrayFloat:
    """(n, 4) corners in pixels; NaN out of the picture."""
    corners_px, lenses = np.full((len(frame), 4), np.nan), [camera.calibration[number] for number in frame]
    for lens in {id(lens): lens for lens in lenses if lens}.values():
        through = np.array([other is lens for other in lenses])
        corners_px[through] = lens.project_boxes(shape[through])
    return corners_px


def additions(
    scene: TrackedScene,
    frame: NDArrayInt,
    shape: NDArrayFloat,
    label: str,
    seen: NDArrayInt,
    identity_from: int = NONE,
) -> Edits:
    """Adds these boxes, less the ignored. Frames with a prediction among `seen` are known not to be."""
    kept = np.isin(frame, scene.frame[seen])
    kept[~kept] = ~is_ignored(scene, frame[~kept], shape[~kept])
    return Edits("add", frame[kept], shape[kept], [label] * int(kept.sum()), identity_from=identity_from)
