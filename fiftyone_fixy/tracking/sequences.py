"""Whether numbered frames follow one another, or are a shuffled batch."""

import numpy as np

from ..geometry import SIZE, NDArrayFloat, NDArrayInt, ground_position, nearby_pairs, transform_boxes
from ..scene import Scene
from .pairing import best_of_each

_FEWEST_FRAMES, _FEWEST_BOXES, _MOST_FRAMES = 12, 40, 60
_REACH_M = 25.0
_STILL_M, _CARRIED_SIZE = 0.4, 0.005  # a usual step this short, or a log size this alike, is no chance
_SIZE_SPREAD, _STEP_M, _SPEED_MPS = 0.05, 1.0, 10.0  # the scales on which two boxes are unlike
_UNLIKE = 4.0  # of those, from which they are plainly two objects
_MORE_ALIKE = 0.85  # how much more alike neighbouring frames are than distant ones, at the least


def is_shuffled(scene: Scene, rows: NDArrayInt) -> bool:
    """Whether these boxes find no better likeness in the next frame than in a distant one."""
    frames, place = np.unique(scene.boxes.frame[rows], return_inverse=True)
    if len(frames) < _FEWEST_FRAMES or len(rows) < _FEWEST_BOXES:
        return False
    shape, poses = scene.boxes.shape[rows], scene.frames.world_from_frame
    shape = shape if poses is None else transform_boxes(shape, poses[scene.boxes.frame[rows]])
    step_m = _STEP_M + _SPEED_MPS * float(np.median(np.diff(scene.frames.time_s[frames])))
    asking = np.flatnonzero(place % (1 + len(frames) // _MOST_FRAMES) == 0)

    def likest(lag: int) -> NDArrayFloat:
        """(3, n) how unlike each box's best match is so many frames on, and its step and change of size."""
        position = ground_position(shape)
        i, j = nearby_pairs(position[asking], (place[asking] + lag) % len(frames), position, place, _REACH_M)
        moved_m = np.abs(position[asking[i]] - position[j])
        resized = np.linalg.norm(np.log(shape[asking[i], SIZE] / shape[j, SIZE]), axis=1)
        unlike = np.hypot(moved_m / step_m, resized / _SIZE_SPREAD).clip(max=_UNLIKE)
        best, found = best_of_each(i, -unlike), np.full((3, len(asking)), _UNLIKE)
        found[:, i[best]] = unlike[best], moved_m[best], resized[best]
        return found

    unlike, moved_m, resized = likest(1)
    if np.median(moved_m) < _STILL_M or np.median(resized) < _CARRIED_SIZE:
        return False
    distant = np.mean([likest(len(frames) // part)[0] for part in (2, 3)])
    return bool(unlike.mean() > _MORE_ALIKE * distant)
