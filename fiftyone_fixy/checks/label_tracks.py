"""The labels as tracks."""

import numpy as np

from ..geometry import HEIGHT, LENGTH, NDArrayFloat
from ..loa import Groups
from ..scene import TrackedScene

SIZE = slice(LENGTH, HEIGHT + 1)


def label_tracks(scene: TrackedScene, usable_only: bool = False) -> Groups:
    rows = scene.by_track[(scene.human & scene.usable if usable_only else scene.human)[scene.by_track]]
    return Groups.in_order(scene, rows, scene.track[rows])


def median_log_size(tracks: Groups) -> NDArrayFloat:
    """(tracks, 3)."""
    return np.column_stack([tracks.median(side) for side in np.log(tracks.boxes.shape[:, SIZE]).T])
