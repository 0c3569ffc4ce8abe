"""From the part of an object that the lidar saw to its likeliest class and its whole box.

A part is given by its (2, k) least and greatest coordinates, about the sensor, along and across some heading.
"""

from typing import NamedTuple

import numpy as np

from ..geometry import NDArrayComplex, NDArrayFloat

SIZE_SPREAD = 0.15  # of the log of a side, within a class
CROSSWISE_COST = 0.7  # log odds against an object's length lying across the line of sight
EDGE_ON = 0.15  # the sine of the angle within which a side may extend either way


class ClassSizes(NamedTuple):
    size: NDArrayFloat  # (c, 3) usual length, width and height
    share: NDArrayFloat  # (c,) of the labelled objects


def class_costs(
    low: NDArrayFloat, high: NDArrayFloat, top_m: NDArrayFloat, classes: ClassSizes
) -> NDArrayFloat:
    """(2, c, k) minus the log likelihood of each class, with its length along the heading and across it."""
    sight = _sight(low, high)
    sides = np.array([classes.size[:, [0, 1]], classes.size[:, [1, 0]]])[..., None]
    excess = np.log((high - low) / sides) / SIZE_SPREAD
    # Too large is decisive. Too small counts only as far as that side is turned to the sensor.
    cost = np.where(excess > 0, excess**2 / 2, np.log1p(excess**2 / 2) * sight[::-1] ** 2).sum(axis=2)
    tall = np.log(top_m / classes.size[:, 2, None]) / SIZE_SPREAD
    cost += np.log1p(tall**2 / 2) * np.where(tall > 0, 1.5, 0.7)  # branches add height, occlusion takes it
    return cost - np.log(classes.share)[:, None] / 2 + CROSSWISE_COST * sight[::-1, None] ** 2


def grown_centre(low: NDArrayFloat, high: NDArrayFloat, size: NDArrayFloat) -> NDArrayComplex:
    """(k,) in the same axes, once each part has grown away from the sensor to this (2, k) size."""
    away = np.sign(low + high) * np.minimum(_sight(low, high) / EDGE_ON, 1)
    along, across = (low + high + away * (size - (high - low))) / 2
    return along + 1j * across


def _sight(low: NDArrayFloat, high: NDArrayFloat) -> NDArrayFloat:
    """(2, k) how far each axis points at the sensor."""
    return np.abs(low + high) / (np.hypot(*(low + high)) + 1e-6)
