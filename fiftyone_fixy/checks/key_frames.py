"""Which frames show an object well enough for a finding to open on."""

import numpy as np

from ..geometry import NDArrayFloat, NDArrayInt
from ..scene import TrackedScene
from .lidar import RAYS

_MOSTLY_INSIDE = 0.8  # of a box's outline
_DECISIVE = 10.0  # more than any other difference in a draft's clarity


def in_picture(scene: TrackedScene, frame: NDArrayInt, shape: NDArrayFloat) -> NDArrayFloat:
    """The clarity that each of these (n, 7) boxes gains by lying in some camera's picture."""
    shown = np.zeros(len(frame), bool)
    for camera in scene.scene.cameras:
        rest = np.flatnonzero(~shown & np.array([camera.image_path[n] is not None for n in frame], bool))
        if len(rest):
            shown[rest] = ~np.isnan(camera.project(frame[rest], shape[rest], _MOSTLY_INSIDE)[:, 0])
    return _DECISIVE * shown


def with_points(scene: TrackedScene, rows: NDArrayInt) -> NDArrayFloat:
    """The clarity that these boxes lose where the lidar is known not to hit them."""
    return (
        -2 * _DECISIVE * (scene.columns[RAYS][rows, 0] == 0) if RAYS in scene.columns else np.zeros(len(rows))
    )
