"""Rectangles in an image, as (..., 4) left, top, right and bottom. Two arrays are compared row by row."""

import numpy as np

from .arrays import NDArrayFloat


def rectangle_iou(first: NDArrayFloat, second: NDArrayFloat) -> NDArrayFloat:
    shared = _shared_area(first, second)
    return np.asarray(shared / (_area(first) + _area(second) - shared))


def share_covered(rectangles: NDArrayFloat, covers: NDArrayFloat) -> NDArrayFloat:
    return np.asarray(_shared_area(rectangles, covers) / _area(rectangles))


def _area(corners: NDArrayFloat) -> NDArrayFloat:
    return np.asarray(np.abs((corners[..., 2:] - corners[..., :2]).prod(axis=-1)).clip(np.finfo(float).tiny))


def _shared_area(first: NDArrayFloat, second: NDArrayFloat) -> NDArrayFloat:
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    return np.asarray(sides.clip(0).prod(axis=-1))
