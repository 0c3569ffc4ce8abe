"""How alike boxes are, row by row of two (n, 7) arrays. An IoU is on the ground plane."""

import numpy as np
import shapely

from .arrays import NDArrayFloat
from .boxes import HEIGHT, LENGTH, WIDTH, YAW, Z, footprint_corners, ground_position, wrap_angle


def footprint_iou(first: NDArrayFloat, second: NDArrayFloat) -> NDArrayFloat:
    """The exact IoU."""
    # Working about the first centre keeps precision at UTM-sized coordinates.
    origin = np.zeros_like(first)
    origin[:, :2] = first[:, :2]
    shapes = [shapely.polygons(footprint_corners(boxes - origin)) for boxes in (first, second)]
    return _over_union(shapely.area(shapely.intersection(*shapes)), first, second)


def aligned_iou(first: NDArrayFloat, second: NDArrayFloat) -> NDArrayFloat:
    """The IoU once both are turned to their mean heading: far quicker, and close for one object."""
    turn = wrap_angle(second[:, YAW] - first[:, YAW], np.pi)
    crosswise = np.abs(turn) > np.pi / 4
    heading = first[:, YAW] + wrap_angle(turn, np.pi / 2) / 2
    offset = (ground_position(second) - ground_position(first)) * np.exp(-1j * heading)
    length = np.where(crosswise, second[:, WIDTH], second[:, LENGTH])
    width = np.where(crosswise, second[:, LENGTH], second[:, WIDTH])
    shared = _shared(first[:, LENGTH], length, offset.real) * _shared(first[:, WIDTH], width, offset.imag)
    return _over_union(shared, first, second)


def box_fit(first: NDArrayFloat, second: NDArrayFloat) -> NDArrayFloat:
    """From 0 to 1: the IoU, times that of their heights, times how far their headings agree."""
    level = _shared(first[:, HEIGHT], second[:, HEIGHT], first[:, Z] - second[:, Z])
    level = level / (first[:, HEIGHT] + second[:, HEIGHT] - level)
    return footprint_iou(first, second) * level * (1 + np.cos(first[:, YAW] - second[:, YAW])) / 2


def box_offset_m(first: NDArrayFloat, second: NDArrayFloat) -> NDArrayFloat:
    """About how far a corner of one lies from the same corner of the other."""
    change = second - first
    swing_m = first[:, LENGTH] * np.sin(change[:, YAW] / 2)
    return np.sqrt(np.square(change[:, :YAW]) @ [1, 1, 1, 0.25, 0.25, 0.25] + swing_m**2)


def _shared(first: NDArrayFloat, second: NDArrayFloat, offset: NDArrayFloat) -> NDArrayFloat:
    return np.clip((first + second) / 2 - np.abs(offset), 0, np.minimum(first, second))


def _over_union(shared: NDArrayFloat, first: NDArrayFloat, second: NDArrayFloat) -> NDArrayFloat:
    return shared / (first[:, LENGTH] * first[:, WIDTH] + second[:, LENGTH] * second[:, WIDTH] - shared)
