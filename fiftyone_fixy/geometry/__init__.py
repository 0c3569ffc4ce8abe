"""Boxes, overlap, poses and cameras, as plain arrays."""

from .arrays import (
    Column,
    NDArrayBool,
    NDArrayComplex,
    NDArrayFloat,
    NDArrayInt,
    NDArrayObject,
    distinct,
    sum_by,
)
from .boxes import (
    HEIGHT,
    LENGTH,
    SIZE,
    WIDTH,
    YAW,
    X,
    Y,
    Z,
    footprint_corners,
    ground_position,
    half_angle,
    transform_boxes,
    within_area,
    wrap_angle,
)
from .cameras import BOX_EDGES, PinholeCamera, box_corners
from .neighbours import expand_ranges, nearby_pairs, pairs_by_frame
from .overlap import aligned_iou, box_fit, box_offset_m, footprint_iou
from .poses import SE3
from .rectangles import rectangle_iou, share_covered
