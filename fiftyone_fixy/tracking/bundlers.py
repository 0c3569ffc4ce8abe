"""Bundlers: which boxes show the same object."""

from typing import NamedTuple

import numpy as np

from ..geometry import HEIGHT, LENGTH, WIDTH, Z, aligned_iou, footprint_iou, ground_position, nearby_pairs
from ..geometry.arrays import NDArrayBool, NDArrayFloat, NDArrayInt, NDArrayObject

_PADDING_M = 0.4  # about a detector's error on a person
_FURTHEST_CENTRES_M = 4.5  # of two boxes on one object
_LONGEST_M = 40.0  # a tram
_STACKED = 0.4  # of two heights together: centres further apart lie one above the other


class BoxBatch(NamedTuple):
    """Boxes as a bundler sees them: each attribute is a column with a row for each pair."""

    x: NDArrayFloat
    y: NDArrayFloat
    z: NDArrayFloat
    length: NDArrayFloat
    width: NDArrayFloat
    height: NDArrayFloat
    yaw: NDArrayFloat
    label: NDArrayObject
    confidence: NDArrayFloat

    @property
    def shape(self) -> NDArrayFloat:
        return np.column_stack(self[:7])


def compute_iou(box1: BoxBatch, box2: BoxBatch) -> NDArrayFloat:
    """Intersection over union on the ground plane, row by row. Single boxes give one number."""
    iou = footprint_iou(box1.shape, box2.shape)
    return iou if np.ndim(box1.x) else iou[0]


class Bundler:
    """Subclass this and write `is_associated` to replace the default association."""

    search_radius_m = 8.0
    """Only boxes whose centres are this close are compared."""

    links_frames = True
    """Whether neighbouring frames are linked by this bundler too, or by the motion model."""

    one_at_a_time = False
    """Set this where `is_associated` cannot work on columns."""

    def is_associated(self, box1: BoxBatch, box2: BoxBatch) -> NDArrayBool:
        """For each pair of boxes, whether they show one object."""
        raise NotImplementedError(f"{type(self).__name__} must define is_associated(box1, box2)")

    def is_continued(self, earlier: BoxBatch, later: BoxBatch) -> NDArrayBool:
        """The same for boxes in neighbouring frames, given in world coordinates."""
        return self.is_associated(earlier, later)


class OverlapBundler(Bundler):
    """The paper's association: boxes that overlap, within a frame and from one frame to the next."""

    def __init__(self, min_iou: float = 0.3, min_step_iou: float = 0.05) -> None:
        self.min_iou, self.min_step_iou = min_iou, min_step_iou

    def is_associated(self, box1: BoxBatch, box2: BoxBatch) -> NDArrayBool:
        return compute_iou(box1, box2) > self.min_iou

    def is_continued(self, earlier: BoxBatch, later: BoxBatch) -> NDArrayBool:
        return compute_iou(earlier, later) > self.min_step_iou


def bundler_pairs(
    bundler: Bundler,
    boxes: BoxBatch,
    frame: NDArrayInt,
    first: NDArrayInt,
    second: NDArrayInt,
    frames_later: int = 0,
) -> tuple[NDArrayInt, NDArrayInt, NDArrayFloat]:
    """The rows, from `first` and from `second`, that a bundler associates, and how alike they are."""
    shape = boxes.shape
    position = ground_position(shape)
    i, j = nearby_pairs(
        position[first], frame[first] + frames_later, position[second], frame[second], bundler.search_radius_m
    )
    i, j = first[i], second[j]
    i, j = i[i != j], j[i != j]
    decide = bundler.is_continued if frames_later else bundler.is_associated

    def at(rows: NDArrayInt) -> BoxBatch:
        return BoxBatch._make(column[rows] for column in boxes)

    if bundler.one_at_a_time:
        same = np.array([decide(at(a), at(b)) for a, b in zip(i, j, strict=True)], bool)
    else:
        same = np.asarray(decide(at(i), at(j)), bool)
    i, j = i[same], j[same]
    return i, j, affinity(shape[i], shape[j]) + 1 / (2 + np.abs(position[i] - position[j]))


def affinity(first: NDArrayFloat, second: NDArrayFloat) -> NDArrayFloat:
    """Overlap of padded boxes, so that small objects match as readily as large ones."""
    padding = np.zeros(7)
    padding[[LENGTH, WIDTH]] = _PADDING_M
    one_level = np.abs(first[:, Z] - second[:, Z]) < first[:, HEIGHT] + second[:, HEIGHT]
    return aligned_iou(first + padding, second + padding) * one_level


def are_stacked(first: NDArrayFloat, second: NDArrayFloat) -> NDArrayBool:
    """Whether one of two boxes that overlap on the ground lies above the other, as on a shelf or a lorry."""
    return np.abs(first[:, Z] - second[:, Z]) > _STACKED * (first[:, HEIGHT] + second[:, HEIGHT])


def overlapping_pairs(
    shape: NDArrayFloat, frame: NDArrayInt, first: NDArrayInt, second: NDArrayInt
) -> tuple[NDArrayInt, NDArrayInt, NDArrayFloat]:
    """The rows of `first` and of `second` whose padded boxes overlap in one frame, and their affinity."""
    position = ground_position(shape)
    i, j = nearby_pairs(position[first], frame[first], position[second], frame[second], _FURTHEST_CENTRES_M)
    i, j = first[i], second[j]
    for own, others, order in ((first, second, 1), (second, first, -1)):
        # The ends of a long vehicle lie further from its centre.
        if len(long := own[shape[own, LENGTH] > 2 * _FURTHEST_CENTRES_M]):
            a, b = nearby_pairs(position[long], frame[long], position[others], frame[others], _LONGEST_M / 2)
            a, b = long[a], others[b]
            apart_m, longer = np.abs(position[a] - position[b]), shape[a, LENGTH] - shape[b, LENGTH]
            new = (apart_m > _FURTHEST_CENTRES_M) & (apart_m < shape[a, LENGTH] / 2) & (longer > 0)
            i, j = (np.append(rows, more[new]) for rows, more in zip((i, j), (a, b)[::order], strict=True))
    reach = (shape[i, LENGTH] + shape[j, LENGTH]) / 2 + 2 * _PADDING_M
    near = (i != j) & (np.abs(position[i] - position[j]) < reach)
    i, j = i[near], j[near]
    alike = affinity(shape.take(i, axis=0), shape.take(j, axis=0))
    return i[alike > 0], j[alike > 0], alike[alike > 0]
