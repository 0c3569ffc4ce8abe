"""Measures of label tracks that several checks share."""

import numpy as np
from scipy.special import expit

from ..geometry import SIZE, NDArrayBool, NDArrayFloat
from ..loa import Groups
from ..scene import NONE, TrackedScene, once_per_scene

_BARELY = 0.5  # plain predictions with a label, for each without one
_GLIMPSE_S = 2.0  # its labels cover less than this of plain sightings, and leave more


def median_log_size(tracks: Groups) -> NDArrayFloat:
    """(tracks, 3)."""
    return np.column_stack([tracks.median(side) for side in np.log(tracks.boxes.shape[:, SIZE]).T])


@once_per_scene
def barely_labelled(scene: TrackedScene) -> NDArrayBool:
    """Whether each box is on a track whose labels cover little of what a detector sees of it."""
    plain = np.where(
        scene.leads & scene.usable & scene.labelled[scene.frame], expit(scene.columns["plausibility"]), 0
    )
    bare, covered = (
        np.bincount(scene.track, plain * side, len(scene))
        for side in (scene.partner == NONE, scene.partner != NONE)
    )
    glimpse = _GLIMPSE_S / scene.label_step_s
    barely = scene.human & (covered < np.minimum(_BARELY * bare, glimpse)) & (bare > glimpse)
    return barely[scene.track]
