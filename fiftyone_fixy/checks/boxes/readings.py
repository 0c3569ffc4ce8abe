"""What a witness says about labels, and the seven channels in which a box can be wrong."""

from typing import NamedTuple

import numpy as np

from ...geometry import NDArrayFloat, NDArrayInt

ALONG, ACROSS, UP, LONG, WIDE, TALL, TURN = range(7)
"""A label less the truth: metres in the object's own axes, log ratios of the sides, and radians."""
SHIFTS, SIZES = slice(ALONG, UP + 1), slice(LONG, TALL + 1)

POSITION, ELEVATION, DIMENSIONS, HEADING = range(4)
ASPECT_OF = np.array([POSITION, POSITION, ELEVATION, DIMENSIONS, DIMENSIONS, DIMENSIONS, HEADING])
"""Channels that go wrong together form an aspect."""
ASPECTS = np.eye(4)[ASPECT_OF].T
"""(4, 7): sums channels by aspect."""


class Readings(NamedTuple):
    """Where one witness puts the objects of some labels.

    Errors are one sigma: along, across and up, then length, width and height, in metres, and yaw in radians.
    Infinity says nothing. Each class's usual offset, and a factor on both errors, are learned.
    """

    rows: NDArrayInt  # (m,) of the labels, each at most once
    shape: NDArrayFloat  # (m, 7) in the coordinates of each frame
    sigma: NDArrayFloat  # (m, 7) the error of one reading
    lasting: NDArrayFloat  # (m, 7) the error that all readings of a track share

    def take(self, places: NDArrayInt) -> "Readings":
        return Readings(self.rows[places], self.shape[places], self.sigma[places], self.lasting[places])


def misfit(squared_sigmas: NDArrayFloat) -> NDArrayFloat:
    """Minus the log likelihood of a heavy-tailed error (Student's, with 4 degrees), but for a constant."""
    return 2.5 * np.log1p(squared_sigmas / 4)
