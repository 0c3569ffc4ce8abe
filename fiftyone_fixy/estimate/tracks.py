"""The labels as tracks."""

import numpy as np

from ..loa import Groups
from ..scene import TrackedScene


def label_tracks(scene: TrackedScene, usable_only: bool = False) -> Groups:
    """Less the labels of bad frames, which are no evidence about their neighbours."""
    kept = scene.human & (scene.usable if usable_only else ~scene.columns.get("in_bad_frame", np.False_))
    rows = scene.by_track[kept[scene.by_track]]
    return Groups.in_order(scene, rows, scene.track[rows])
