"""Rigid transforms between frames of reference. Name each `target_from_source`, so that chains read right."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from .arrays import NDArrayFloat, NDArrayInt
from .boxes import transform_boxes


@dataclass(frozen=True, eq=False)
class SE3:
    """One rigid transform, or a stack of them that applies row by row."""

    matrix: NDArrayFloat  # (4, 4) or (n, 4, 4)

    @classmethod
    def identity(cls) -> "SE3":
        return cls(np.eye(4))

    @classmethod
    def from_rotation(cls, rotation: ArrayLike, translation: ArrayLike = (0, 0, 0)) -> "SE3":
        """From (..., 3, 3) and (..., 3): turn first, then shift."""
        matrix = np.zeros((*np.shape(rotation)[:-2], 4, 4))
        matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = rotation, translation, 1
        return cls(matrix)

    @classmethod
    def from_quaternion(cls, xyzw: ArrayLike, translation: ArrayLike = (0, 0, 0)) -> "SE3":
        """From (..., 4) with the scalar last, as FiftyOne and SciPy have it."""
        return cls.from_rotation(Rotation.from_quat(xyzw).as_matrix(), translation)

    @property
    def rotation(self) -> NDArrayFloat:
        """(..., 3, 3)."""
        return self.matrix[..., :3, :3]

    @property
    def translation(self) -> NDArrayFloat:
        """(..., 3): the source's origin in the target frame."""
        return self.matrix[..., :3, 3]

    @property
    def quaternion(self) -> NDArrayFloat:
        """(..., 4) x, y, z, w."""
        return np.asarray(Rotation.from_matrix(self.rotation).as_quat())

    def __getitem__(self, rows: int | slice | NDArrayInt) -> "SE3":
        return SE3(self.matrix[rows])

    def __matmul__(self, other: "SE3") -> "SE3":
        """`a_from_b @ b_from_c` is `a_from_c`."""
        return SE3(self.matrix @ other.matrix)

    def inverse(self) -> "SE3":
        back = np.swapaxes(self.rotation, -1, -2)
        return SE3.from_rotation(back, -np.einsum("...ij,...j->...i", back, self.translation))

    def transform_points(self, points: NDArrayFloat) -> NDArrayFloat:
        """(..., 3) points in the target frame."""
        if self.matrix.ndim == 2:  # a product is several times quicker on a whole cloud
            return points @ self.rotation.T + self.translation
        return np.asarray(np.einsum("...ij,...j->...i", self.rotation, points) + self.translation)

    def transform_boxes(self, boxes: NDArrayFloat) -> NDArrayFloat:
        """(n, 7) boxes in the target frame, still upright."""
        return transform_boxes(boxes, self.matrix)

    def untransform_boxes(self, boxes: NDArrayFloat) -> NDArrayFloat:
        """Undoes `transform_boxes` exactly. The inverse transform does not where the frames tilt."""
        turn, back = self.rotation, np.zeros_like(self.matrix)
        back[..., 0, 0], back[..., 0, 1] = turn[..., 1, 1], -turn[..., 0, 1]
        back[..., 1, 0], back[..., 1, 1] = -turn[..., 1, 0], turn[..., 0, 0]
        moved = transform_boxes(boxes, back * np.sign(turn[..., 2:3, 2:3]))
        moved[:, :3] = np.einsum("...ji,...j->...i", turn, boxes[:, :3] - self.translation)
        return moved
