"""Boxes, overlap and poses, as plain arrays."""

from .arrays import NDArrayBool, NDArrayComplex, NDArrayFloat, NDArrayInt, NDArrayObject
from .boxes import (
    HEIGHT,
    LENGTH,
    WIDTH,
    YAW,
    Array,
    X,
    Y,
    Z,
    footprint_corners,
    ground_position,
    half_angle,
    transform_boxes,
    wrap_angle,
)
from .neighbours import expand_ranges, nearby_pairs
from .overlap import aligned_iou, footprint_iou

__all__ = [
    "HEIGHT",
    "LENGTH",
    "WIDTH",
    "YAW",
    "Array",
    "NDArrayBool",
    "NDArrayComplex",
    "NDArrayFloat",
    "NDArrayInt",
    "NDArrayObject",
    "X",
    "Y",
    "Z",
    "aligned_iou",
    "expand_ranges",
    "footprint_corners",
    "footprint_iou",
    "ground_position",
    "half_angle",
    "nearby_pairs",
    "transform_boxes",
    "wrap_angle",
]
