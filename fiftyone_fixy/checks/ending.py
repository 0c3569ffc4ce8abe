"""Where label tracks begin and end: far off, at the edge of view, or behind something."""

import numpy as np

from ..geometry import NDArrayFloat
from ..loa import Contrast, Groups, ObservationFeature, Rule
from ..scene import TrackedScene
from .check import Signal
from .label_tracks import label_tracks
from .plausibility import CLASS, OCCLUSION, PLACE, apparent_size
from .registry import register

_APPARENT_SIZE = ObservationFeature(
    lambda box: np.log(apparent_size(box.scene, box.shape)), id="apparent_size", distribution=Contrast()
)


def track_ends(tracks: Groups) -> NDArrayFloat:
    """Which boxes open or close their track; NaN in the scene's own first and last frames."""
    scene = tracks.boxes.scene
    place = (np.cumsum(scene.labelled) - 1)[tracks.boxes.frame]
    ends = (np.diff(tracks.group, prepend=-1) != 0) | (np.diff(tracks.group, append=-1) != 0)
    return np.where((place > 0) & (place < scene.labelled.sum() - 1) & scene.scene.sequential, ends, np.nan)


@register
class Ending(Signal):
    """The log odds that a track begins or ends at a label like this one."""

    name = "ending"
    per_box = True
    learning = "weights"
    rule = Rule([CLASS, *PLACE, _APPARENT_SIZE, OCCLUSION], bias=-3.0)

    def candidates(self, scene: TrackedScene) -> Groups:
        rows = np.flatnonzero(scene.human)
        return Groups.of(scene, rows, rows)

    def targets(self, candidates: Groups) -> NDArrayFloat:
        scene = candidates.boxes.scene
        tracks = label_tracks(scene)
        rows = tracks.boxes.rows
        return np.where(scene.usable[rows], track_ends(tracks), np.nan)[np.argsort(rows)]
