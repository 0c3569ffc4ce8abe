"""Intersection over union on the ground plane, row by row of two (n, 7) arrays."""

import numpy as np
import shapely

from .boxes import LENGTH, WIDTH, YAW, Array, footprint_corners, ground_position, wrap_angle


def footprint_iou(first: Array, second: Array) -> Array:
    """The exact IoU."""
    # Working about the first centre keeps precision at UTM-sized coordinates.
    origin = np.zeros_like(first)
    origin[:, :2] = first[:, :2]
    shapes = [shapely.polygons(footprint_corners(boxes - origin)) for boxes in (first, second)]
    return _over_union(shapely.area(shapely.intersection(*shapes)), first, second)


def aligned_iou(first: Array, second: Array) -> Array:
    """The IoU once both are turned to their mean heading: far quicker, and close for one object."""
    turn = wrap_angle(second[:, YAW] - first[:, YAW], np.pi)
    crosswise = np.abs(turn) > np.pi / 4
    heading = first[:, YAW] + wrap_angle(turn, np.pi / 2) / 2
    offset = (ground_position(second) - ground_position(first)) * np.exp(-1j * heading)
    length = np.where(crosswise, second[:, WIDTH], second[:, LENGTH])
    width = np.where(crosswise, second[:, LENGTH], second[:, WIDTH])
    shared = _shared(first[:, LENGTH], length, offset.real) * _shared(first[:, WIDTH], width, offset.imag)
    return _over_union(shared, first, second)


def _shared(first: Array, second: Array, offset: Array) -> Array:
    return np.clip((first + second) / 2 - np.abs(offset), 0, np.minimum(first, second))


def _over_union(shared: Array, first: Array, second: Array) -> Array:
    return shared / (first[:, LENGTH] * first[:, WIDTH] + second[:, LENGTH] * second[:, WIDTH] - shared)
