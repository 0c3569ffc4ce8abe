"""Which points lie in a box."""

import numpy as np

from ..geometry import HEIGHT, LENGTH, WIDTH, YAW, X, Z, ground_position
from ..geometry.arrays import NDArrayBool, NDArrayComplex, NDArrayFloat, NDArrayInt


def in_box_axes(places: NDArrayComplex, boxes: NDArrayFloat) -> NDArrayComplex:
    """Along + i across, from the centre of one (7,) box, or of (n, 7), one for each place."""
    return (places - ground_position(boxes)) * np.exp(-1j * boxes[..., YAW])


def outside_m(local: NDArrayComplex, boxes: NDArrayFloat) -> NDArrayFloat:
    """How far such places lie beyond their box's footprint. Negative inside it."""
    return np.maximum(np.abs(local.real) - boxes[..., LENGTH] / 2, np.abs(local.imag) - boxes[..., WIDTH] / 2)


def interior_points(points: NDArrayFloat, boxes: NDArrayFloat, margin_m: float = 0.0) -> NDArrayBool:
    """Which of the (n, 3) points lie in one (7,) box, or each in its own of (n, 7)."""
    over_footprint = outside_m(in_box_axes(ground_position(points), boxes), boxes) <= margin_m
    return over_footprint & (np.abs(points[:, Z] - boxes[..., Z]) <= boxes[..., HEIGHT] / 2 + margin_m)


def count_points(points: NDArrayFloat, boxes: NDArrayFloat) -> NDArrayInt:
    """How many of the (n, 3) points lie in each of the (m, 7) boxes, those of the ground included."""
    x = np.ascontiguousarray(points[:, X])
    near = (np.abs(x - float(box[X])) <= np.hypot(box[LENGTH], box[WIDTH]) / 2 for box in boxes)
    return np.array(
        [interior_points(points[rows], box).sum() for rows, box in zip(near, boxes, strict=True)], int
    )
