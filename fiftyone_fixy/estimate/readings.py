"""What a witness says about objects, and the seven channels in which a box can be wrong."""

from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import Self

from ..geometry import SIZE, YAW, NDArrayBool, NDArrayFloat, NDArrayInt, wrap_angle

ALONG, ACROSS, UP, LONG, WIDE, TALL, TURN = range(7)
"""A box less another: metres in the object's own axes, log ratios of the sides, and radians."""
SHIFTS, SIZES = slice(ALONG, UP + 1), slice(LONG, TALL + 1)

POSITION, ELEVATION, DIMENSIONS, HEADING = range(4)
ASPECT_OF = np.array([POSITION, POSITION, ELEVATION, DIMENSIONS, DIMENSIONS, DIMENSIONS, HEADING])
"""Channels that go wrong together form an aspect. The same holds for the columns of a box."""
ASPECTS = np.eye(4)[ASPECT_OF].T
"""(4, 7): sums channels by aspect."""

CONDITIONS = 3
"""What makes a view poor, each about 0 for a usual one: its range, a low confidence, and occlusion."""

_VAGUEST = 1e3
_PADDING_M = 0.25  # nobody sends back a few centimetres, however small the object
_TURN_COST = (0.35, 1.2)  # of a radian, for something round and for something long
_ROUND_AND_LONG = (1.2, 2.1)  # the longer side over the shorter


@dataclass(frozen=True)
class Readings:
    """Where one witness puts some objects.

    Errors are one sigma: along, across and up, then length, width and height, in metres, and yaw in radians.
    Infinity says nothing. Its usual offset from the labels, and factors on both errors, are learned.
    """

    called: str  # in findings
    rows: NDArrayInt  # (m,) boxes of the scene, each at most once, that give the object and the frame
    shape: NDArrayFloat  # (m, 7) in the coordinates of each frame
    sigma: NDArrayFloat  # (m, 7) the error of one reading
    lasting: NDArrayFloat  # (m, 7) the error that all readings of a track share
    conditions: NDArrayFloat  # (m, CONDITIONS)
    share: NDArrayFloat  # (m,) of a full say: witnesses that err alike divide one among them
    step_s: float  # the usual time between its readings of an object
    tells_front: bool

    def take(self, places: NDArrayInt | NDArrayBool) -> Self:
        places = np.flatnonzero(places) if places.dtype == bool else places
        columns = {
            name: v.take(places, axis=0) for name, v in vars(self).items() if isinstance(v, np.ndarray)
        }
        return replace(self, **columns)  # type: ignore[arg-type]

    def errors(self) -> tuple[NDArrayFloat, NDArrayFloat]:
        """(7, m) `sigma` and `lasting` in the channels' units."""
        unit = np.ones((7, len(self.rows)))
        unit[SIZES] = self.shape[:, SIZE].T
        return self.sigma.T.clip(max=_VAGUEST) / unit, self.lasting.T.clip(max=_VAGUEST) / unit


def difference(first: NDArrayFloat, second: NDArrayFloat, axis: NDArrayFloat) -> NDArrayFloat:
    """(7, m) by channel, of two (m, 7) arrays of boxes. ALONG is the direction `axis`."""
    apart = (first - second).T.copy()
    moved = (apart[ALONG] + 1j * apart[ACROSS]) * np.exp(-1j * axis)
    apart[ALONG], apart[ACROSS], apart[TURN] = moved.real, moved.imag, wrap_angle(apart[YAW])
    apart[SIZES] = np.log(first[:, SIZE] / second[:, SIZE]).T
    return apart


def elongation(size: NDArrayFloat) -> NDArrayFloat:
    """From 0 for something round, such as a person, to 1 for a car. `size` is (3, n)."""
    return np.interp(np.maximum(size[0] / size[1], size[1] / size[0]), _ROUND_AND_LONG, (0, 1))


def by_shape(size: NDArrayFloat, if_round: float, if_long: float) -> NDArrayFloat:
    return if_round + (if_long - if_round) * elongation(size)


def costs(size: NDArrayFloat) -> NDArrayFloat:
    """(7, n) the overlap that a unit of error loses, as minus its logarithm."""
    cost = np.ones((7, size.shape[1]))
    cost[SHIFTS], cost[TURN] = 2 / (size + _PADDING_M), by_shape(size, *_TURN_COST)
    return cost


def loss_by_aspect(weighed: NDArrayFloat) -> NDArrayFloat:
    """(4, n) from (7, n) errors times their costs."""
    loss = np.sqrt(ASPECTS @ weighed**2)
    loss[DIMENSIONS] = np.abs(weighed[SIZES]).sum(axis=0)
    return loss


def misfit(squared_sigmas: NDArrayFloat) -> NDArrayFloat:
    """Minus the log likelihood of a heavy-tailed error (Student's, with 4 degrees), but for a constant."""
    return 2.5 * np.log1p(squared_sigmas / 4)
