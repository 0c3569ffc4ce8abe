"""How alike boxes are, row by row of two (n, 7) arrays. An IoU is on the ground plane."""

import numpy as np

from .arrays import NDArrayFloat
from .boxes import HEIGHT, LENGTH, WIDTH, YAW, Z, footprint_corners, ground_position, wrap_angle

_ROUNDING_M2 = 1e-10


def footprint_iou(first: NDArrayFloat, second: NDArrayFloat) -> NDArrayFloat:
    """The exact IoU."""
    offset = ground_position(second) - ground_position(first)
    reach_m = sum(np.hypot(boxes[:, LENGTH], boxes[:, WIDTH]) for boxes in (first, second)) / 2
    near, shared = np.abs(offset) < reach_m, np.zeros(len(first))
    own, other = first[near], second[near]
    centre = offset[near] * np.exp(-1j * own[:, YAW])
    other = np.column_stack([centre.real, centre.imag, other[:, Z:YAW], other[:, YAW] - own[:, YAW]])
    shared[near] = _area_within(footprint_corners(other).T, own[:, [LENGTH, WIDTH]].T[:, None] / 2)
    return _over_union(shared, first, second).clip(max=1)


def _area_within(corners: NDArrayFloat, half: NDArrayFloat) -> NDArrayFloat:
    """Of (2, 4, n) clockwise outlines, within rectangles about the origin with (2, 1, n) half sides.

    An outline that is pressed into its rectangle encloses just what they share. Edges that coincide need no
    special case, and it is many times as quick as intersecting polygons.
    """
    edges = corners[:, [1, 2, 3, 0]] - corners
    # A pressed edge bends only where it crosses the line of one of the rectangle's sides.
    crossings = [(side - corners) / np.where(edges == 0, 1, edges) for side in (-half, half)]
    shares = np.sort(np.concatenate([np.zeros_like(corners[:1]), *crossings]).clip(0, 1), axis=0)
    bends = corners[:, :, None] + edges[:, :, None] * shares.swapaxes(0, 1)
    x, y = bends.reshape(2, 4 * len(shares), half.shape[-1]).clip(-half, half)
    area = (x * (np.roll(y, 1, axis=0) - np.roll(y, -1, axis=0))).sum(axis=0) / 2
    return np.where(area < _ROUNDING_M2, 0, area)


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
