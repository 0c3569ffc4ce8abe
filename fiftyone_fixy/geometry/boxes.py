"""Upright boxes as rows of an (n, 7) array: centre x, y, z, length, width, height, yaw.

Units are metres and radians, z is up, and length lies along the heading.
"""

from collections.abc import Sequence

import numpy as np
import shapely

from .arrays import NDArrayBool, NDArrayComplex, NDArrayFloat

X, Y, Z, LENGTH, WIDTH, HEIGHT, YAW = range(7)
SIZE = slice(LENGTH, HEIGHT + 1)


def wrap_angle(angle: NDArrayFloat, period: float = 2 * np.pi) -> NDArrayFloat:
    """The equal angle nearest to zero. A period of pi ignores which end is the front."""
    return angle - period * np.rint(angle / period)


def ground_position(boxes: NDArrayFloat) -> NDArrayComplex:
    """Centres as complex numbers x + iy, in which a rotation is a product."""
    position = np.empty(boxes.shape[:-1], complex)
    position.real, position.imag = boxes[..., X], boxes[..., Y]
    return position[()]


def half_angle(boxes: NDArrayFloat) -> NDArrayFloat:
    """Half the angle that each box spans on the ground, seen from the origin."""
    position = ground_position(boxes)
    aspect = boxes[:, YAW] - np.angle(position)
    across = np.abs(np.sin(aspect)) * boxes[:, LENGTH] + np.abs(np.cos(aspect)) * boxes[:, WIDTH]
    return np.arctan2(across / 2, np.abs(position))


def footprint_corners(boxes: NDArrayFloat) -> NDArrayFloat:
    """(n, 4, 2) corners on the ground, clockwise from the front left."""
    local = np.outer(boxes[:, LENGTH], [1, 1, -1, -1]) + 1j * np.outer(boxes[:, WIDTH], [1, -1, -1, 1])
    corners = local / 2 * np.exp(1j * boxes[:, YAW, None]) + ground_position(boxes)[:, None]
    return np.stack([corners.real, corners.imag], axis=-1)


def transform_boxes(boxes: NDArrayFloat, target_from_source: NDArrayFloat) -> NDArrayFloat:
    """The boxes after one (4, 4) rigid transform, or after (n, 4, 4), one each."""
    turn, shift = target_from_source[..., :3, :3], target_from_source[..., :3, 3]
    cos, sin = np.cos(boxes[:, YAW]), np.sin(boxes[:, YAW])
    moved = boxes.copy()
    moved[:, :3] = np.einsum("...ij,...j->...i", turn, boxes[:, :3]) + shift
    moved[:, YAW] = np.arctan2(
        turn[..., 1, 0] * cos + turn[..., 1, 1] * sin, turn[..., 0, 0] * cos + turn[..., 0, 1] * sin
    )
    return moved


def within_area(
    boxes: NDArrayFloat, range_m: float | None, region: Sequence[Sequence[float]] | None
) -> NDArrayBool:
    """Which centres lie within a range of the origin and in a polygon. None sets no limit."""
    inside = np.abs(ground_position(boxes)) <= (np.inf if range_m is None else range_m)
    if region is not None:
        inside &= shapely.intersects_xy(shapely.Polygon(region), boxes[:, X], boxes[:, Y])
    return inside
