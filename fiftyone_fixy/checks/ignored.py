"""Where nobody is meant to label, so that no fix adds a box there."""

import numpy as np

from ..geometry import NDArrayBool, NDArrayFloat, NDArrayInt, ground_position, nearby_pairs
from ..scene import NONE, TrackedScene
from .drafts import Edits

_SAME_PLACE_M = 1.0


def is_ignored(scene: TrackedScene, frame: NDArrayInt, shape: NDArrayFloat) -> NDArrayBool:
    """Which of these (n, 7) boxes lie on an ignored box, or in a camera's ignored region."""
    found = np.zeros(len(frame), bool)
    if len(frame) and len(rows := np.flatnonzero(scene.scene.boxes.ignored)):
        rows = rows[(scene.frame[rows] >= frame.min()) & (scene.frame[rows] <= frame.max())]
        places = ground_position(shape), frame, ground_position(scene.shape[rows]), scene.frame[rows]
        found[nearby_pairs(*places, _SAME_PLACE_M)[0]] = True
    for camera in scene.scene.cameras:
        found |= camera.ignores(frame, shape)
    return found


def additions(
    scene: TrackedScene,
    frame: NDArrayInt,
    shape: NDArrayFloat,
    label: str,
    seen: NDArrayInt,
    identity_from: int = NONE,
) -> Edits:
    """Adds these boxes, less the ignored. Frames with a prediction among `seen` are known not to be."""
    kept = np.bincount(scene.frame[seen], minlength=len(scene.frame_time_s))[frame] > 0
    kept[~kept] = ~is_ignored(scene, frame[~kept], shape[~kept])
    return Edits("add", frame[kept], shape[kept], [label] * int(kept.sum()), identity_from=identity_from)
