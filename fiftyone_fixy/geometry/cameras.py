"""A calibrated camera, and where points and boxes fall in its image."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import NDArrayFloat
from .boxes import HEIGHT, Z, footprint_corners
from .poses import SE3

NEAR_PLANE_M = 0.1  # closer than this to the lens, a projection runs off to infinity
_WIDEST_RAY_RAD = np.radians(89.9)

BOX_EDGES = np.array(
    [(0, 1), (1, 2), (2, 3), (3, 0), (4, 5), (5, 6), (6, 7), (7, 4), (0, 4), (1, 5), (2, 6), (3, 7)]
)
"""(12, 2) rows of `box_corners`. Edges 0, 4, 8 and 9 frame the front."""


def box_corners(boxes: NDArrayFloat) -> NDArrayFloat:
    """(n, 8, 3): the floor's corners clockwise from the front left, then the roof's."""
    height = boxes[:, Z, None] + boxes[:, HEIGHT, None] * np.repeat([-0.5, 0.5], 4)
    return np.dstack([np.tile(footprint_corners(boxes), (1, 2, 1)), height])


@dataclass(frozen=True, eq=False)
class PinholeCamera:
    """A camera whose x is right, y down and z forward, placed against the frame that boxes are in."""

    intrinsics: NDArrayFloat  # (3, 3), in pixels
    size_px: tuple[int, int]  # width, height
    camera_from_frame: SE3
    distortion: tuple[float, ...] = ()  # OpenCV's k1, k2, p1, p2, k3 to k6; for a fisheye, k1 to k4
    fisheye: bool = False

    def project(self, points: NDArrayFloat) -> NDArrayFloat:
        """(..., 2) pixels of (..., 3) points, also beyond the image's border. NaN where it cannot see."""
        seen = self.camera_from_frame.transform_points(points)
        ahead = (seen[..., 2] > NEAR_PLANE_M) & (
            np.hypot(seen[..., 0], seen[..., 1]) <= self._reach * seen[..., 2]
        )
        return np.where(ahead[..., None], self._pixels(seen), np.nan)

    def project_edges(self, boxes: NDArrayFloat) -> NDArrayFloat:
        """(n, 12, 2, 2) pixels of both ends of each of BOX_EDGES, cut where it passes behind the camera.

        An edge that is wholly behind is NaN.
        """
        ends = self.camera_from_frame.transform_points(box_corners(boxes))[:, BOX_EDGES]
        depth, others = ends[..., 2:], ends[:, :, ::-1]
        behind = depth < NEAR_PLANE_M
        crossing = behind & ~behind[:, :, ::-1]
        share = np.divide(
            NEAR_PLANE_M - depth, others[..., 2:] - depth, out=np.zeros_like(depth), where=crossing
        )
        return np.where(behind & ~crossing, np.nan, self._pixels(ends + share * (others - ends)))

    def project_boxes(self, boxes: NDArrayFloat, least_inside: float = 0.0) -> NDArrayFloat:
        """(n, 4) left, top, right and bottom of each box, cut to the image.

        NaN unless more than the share `least_inside` of the uncut rectangle lies in the image.
        """
        ends = self.project_edges(boxes).reshape(-1, 24, 2)
        low, high = np.fmin.reduce(ends, axis=1), np.fmax.reduce(ends, axis=1)
        cut = np.hstack([low.clip(0, self.size_px), high.clip(0, self.size_px)])
        inside = (cut[:, 2:] - cut[:, :2]).prod(axis=1) > least_inside * (high - low).prod(axis=1)
        return np.where(inside[:, None], cut, np.nan)

    def relative(self, corners_px: NDArrayFloat) -> NDArrayFloat:
        """(n, 4) corners as FiftyOne's left, top, width and height, from 0 to 1."""
        low, high = corners_px[:, :2], corners_px[:, 2:]
        return np.asarray(np.hstack([low, high - low]) / np.tile(self.size_px, 2))

    def _pixels(self, seen: NDArrayFloat) -> NDArrayFloat:
        plane: NDArrayFloat = seen[..., :2] / np.maximum(seen[..., 2:], NEAR_PLANE_M)
        if self.fisheye or any(self.distortion):
            radius = np.linalg.norm(plane, axis=-1, keepdims=True)
            plane = self._distort(plane * (self._reach / np.maximum(radius, self._reach)))
        return plane @ self.intrinsics[:2, :2].T + self.intrinsics[:2, 2]

    def _distort(self, plane: NDArrayFloat) -> NDArrayFloat:
        """OpenCV's lens models, on the plane one metre ahead."""
        square = (plane**2).sum(axis=-1, keepdims=True)
        if self.fisheye:
            radius = np.sqrt(square).clip(np.finfo(float).tiny)
            angle = np.arctan(radius)
            return np.asarray(plane * angle * np.polyval([*self.distortion[::-1], 1], angle**2) / radius)
        k1, k2, p1, p2, k3, k4, k5, k6 = (*self.distortion, *[0.0] * 8)[:8]
        radial = np.polyval([k3, k2, k1, 1], square) / np.polyval([k6, k5, k4, 1], square)
        return np.asarray(plane * (radial + 2 * (plane @ [p2, p1])[..., None]) + square * [p2, p1])

    @cached_property
    def _reach(self) -> float:
        """The tangent of the widest ray. Beyond it, a lens model folds points back into the image."""
        tangents = np.tan(np.linspace(0, _WIDEST_RAY_RAD, 900))
        bent = self._distort(np.outer(tangents, [1, 0]))[:, 0]
        folds = np.flatnonzero(np.diff(bent) <= 0)
        return float(tangents[folds[0] if len(folds) else -1])
