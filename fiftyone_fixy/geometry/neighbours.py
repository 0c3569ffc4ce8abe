"""Finding the pairs worth comparing, without comparing all pairs."""

import numpy as np
from scipy.spatial import KDTree

from .boxes import Array


def nearby_pairs(
    first: Array, first_frame: Array, second: Array, second_frame: Array, radius_m: float
) -> tuple[Array, Array]:
    """Positions (i, j) of the complex points that share a frame number and lie within the radius."""
    if not len(first) or not len(second):
        return np.zeros(0, int), np.zeros(0, int)

    def tree(points: Array, frame: Array) -> KDTree:
        # Frames are stacked further apart than the radius, so one query serves them all.
        stacked = np.column_stack([points.real, points.imag, frame * (2.0 * radius_m)])
        return KDTree(stacked, balanced_tree=False, compact_nodes=False)

    pairs = tree(first, first_frame).sparse_distance_matrix(
        tree(second, second_frame), radius_m, output_type="ndarray"
    )
    order = np.argsort(pairs["i"] * len(second) + pairs["j"])
    return pairs["i"][order], pairs["j"][order]
