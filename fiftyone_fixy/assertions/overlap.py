"""Overlap that treats 2D and 3D boxes alike."""

import numpy as np

from ..geometry import (
    HEIGHT,
    LENGTH,
    WIDTH,
    NDArrayFloat,
    NDArrayInt,
    Z,
    footprint_iou,
    ground_position,
)
from ..tracking.forward import pairs_within


def shared_area(first: NDArrayFloat, second: NDArrayFloat) -> NDArrayFloat:
    """Of 2D boxes, along the last axis."""
    low = np.maximum(first[..., :2], second[..., :2])
    high = np.minimum(first[..., :2] + first[..., 2:], second[..., :2] + second[..., 2:])
    return np.clip(high - low, 0, None).prod(axis=-1)


def area(boxes: NDArrayFloat) -> NDArrayFloat:
    return boxes[..., 2] * boxes[..., 3]


def box_iou(first: NDArrayFloat, second: NDArrayFloat) -> NDArrayFloat:
    """Row by row: in the image for 2D boxes, and on the ground for 3D boxes that share some height."""
    if first.shape[1] == 4:
        shared = shared_area(first, second)
        return shared / (area(first) + area(second) - shared)
    level = np.abs(first[:, Z] - second[:, Z]) < (first[:, HEIGHT] + second[:, HEIGHT]) / 2
    return footprint_iou(first, second) * level


def near_pairs(first: NDArrayFloat, second: NDArrayFloat) -> tuple[NDArrayInt, NDArrayInt]:
    """Positions (i, j) of the boxes whose centres are close enough for a large overlap."""
    if first.shape[1] == 4:
        centres = [ground_position(boxes[:, :2] + boxes[:, 2:] / 2) for boxes in (first, second)]
        return pairs_within(centres[0], np.hypot(first[:, 2], first[:, 3]), centres[1])
    diagonal = np.hypot(first[:, LENGTH], first[:, WIDTH])
    return pairs_within(ground_position(first), diagonal * 0.75, ground_position(second))
