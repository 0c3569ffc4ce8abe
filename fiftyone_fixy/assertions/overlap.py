"""Overlap that treats 2D and 3D boxes alike."""

import numpy as np

from ..geometry import HEIGHT, LENGTH, WIDTH, Z, footprint_iou, ground_position, rectangle_iou
from ..geometry.arrays import NDArrayFloat, NDArrayInt
from ..tracking.forward import pairs_within


def image_iou(first: NDArrayFloat, second: NDArrayFloat) -> NDArrayFloat:
    """Of (..., 4) left, top, width and height."""
    corners = (np.concatenate([b[..., :2], b[..., :2] + b[..., 2:]], axis=-1) for b in (first, second))
    return rectangle_iou(*corners)


def box_iou(first: NDArrayFloat, second: NDArrayFloat) -> NDArrayFloat:
    """Row by row: in the image for 2D boxes, and on the ground for 3D boxes that share some height."""
    if first.shape[1] == 4:
        return image_iou(first, second)
    level = np.abs(first[:, Z] - second[:, Z]) < (first[:, HEIGHT] + second[:, HEIGHT]) / 2
    return footprint_iou(first, second) * level


def near_pairs(first: NDArrayFloat, second: NDArrayFloat) -> tuple[NDArrayInt, NDArrayInt]:
    """Positions (i, j) of the boxes whose centres are close enough for a large overlap."""
    if first.shape[1] == 4:
        centres = [ground_position(boxes[:, :2] + boxes[:, 2:] / 2) for boxes in (first, second)]
        return pairs_within(centres[0], np.hypot(first[:, 2], first[:, 3]), centres[1])
    diagonal = np.hypot(first[:, LENGTH], first[:, WIDTH])
    return pairs_within(ground_position(first), diagonal * 0.75, ground_position(second))
