"""The lidar as a witness: the box that each label's points call for."""

import numpy as np

from ...loa import Groups
from ..lidar import FIT
from ..norms import Norms
from .readings import Readings


def read_points(tracks: Groups, norms: Norms) -> Readings:
    fits = tracks.boxes.scene.columns.get(FIT, np.zeros((0, 3, 7)))
    rows = np.flatnonzero(~np.isnan(fits[:, 0, 0]))
    return Readings(rows, fits[rows, 0], fits[rows, 1], fits[rows, 2])
