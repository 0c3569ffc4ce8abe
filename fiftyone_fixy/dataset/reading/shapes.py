"""Between FiftyOne's cuboids and upright boxes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...geometry import HEIGHT, LENGTH, WIDTH, YAW, NDArrayBool, NDArrayFloat, NDArrayInt, Z, wrap_angle
from .values import Document, column, rows_where, vectors

SHAPE_ATTRIBUTES = ("location", "dimensions", "rotation", "quaternion")
MAX_EXTENT_M = 1e3
MAX_COORDINATE_M = 1e8


@dataclass(frozen=True)
class Axes:
    """How a field writes its boxes."""

    kitti_zoo: bool = False
    quaternions: bool = False
    legacy: bool = False  # the dataset has the viewer draw each box half its second dimension lower in y

    def attributes(self, shape: NDArrayFloat) -> dict[str, Any]:
        """The attributes of a detection that reads back as this upright box."""
        x, y, z, length, width, height, yaw = shape.tolist()
        dimensions = [length, width, height]
        if self.kitti_zoo:
            z, dimensions, yaw = z - (height - width) / 2, [height, length, -width], yaw + np.pi / 2
        y += self.legacy * dimensions[1] / 2
        attributes = {"location": [x, y, z], "dimensions": dimensions, "rotation": [0.0, 0.0, yaw]}
        if self.quaternions:
            attributes["quaternion"] = Rotation.from_euler("z", yaw).as_quat().tolist()
        return attributes


def read_shapes(detections: list[Document]) -> tuple[NDArrayFloat, NDArrayBool]:
    """(n, 7) upright boxes from raw detections, and (n,) which of them are usable."""
    shapes, _ = undo_kitti_zoo(read_cuboids(detections))
    return shapes, usable(shapes)


def read_cuboids(detections: list[Document]) -> NDArrayFloat:
    """(n, 7) boxes as the viewer draws them, stood upright. NaN marks what is missing or malformed."""
    shapes = np.empty((len(detections), 7))
    shapes[:, :3] = vectors(column(detections, "location"), 3)
    shapes[:, 3:6] = vectors(column(detections, "dimensions"), 3)
    angles = vectors(column(detections, "rotation"), 3, absent=0)
    shapes[:, YAW] = np.where(np.isfinite(angles).all(axis=1), angles[:, 2], np.nan)

    # As in the viewer, a quaternion overrides the Euler angles.
    overridden = np.array(rows_where(column(detections, "quaternion")), int)
    shapes[overridden, YAW] = np.nan
    tilted = np.flatnonzero(angles[:, :2].any(axis=1) & np.isfinite(shapes[:, YAW]))
    if len(tilted):
        _stand_up(shapes, tilted, Rotation.from_euler("XYZ", angles[tilted]))
    quaternions = vectors([detections[row]["quaternion"] for row in overridden], 4)
    if (sound := is_quaternion(quaternions)).any():
        _stand_up(shapes, overridden[sound], Rotation.from_quat(quaternions[sound]))
    shapes[:, YAW] = wrap_angle(shapes[:, YAW])
    return shapes


def undo_kitti_zoo(shapes: NDArrayFloat) -> tuple[NDArrayFloat, bool]:
    """The true boxes, where most were written by the zoo's KITTI converter, and whether they were.

    It stores [height, length, -width] a quarter turn off, and lifts the floor by half the width.
    """
    footprint = (shapes[:, LENGTH] > 0) & (shapes[:, WIDTH] > 0)
    odd = footprint & (shapes[:, HEIGHT] < 0)
    if 2 * odd.sum() <= footprint.sum():
        return shapes, False
    height, length, width = np.abs(shapes[odd, 3:6]).T
    shapes = shapes.copy()
    shapes[odd, 3:6] = np.column_stack([length, width, height])
    shapes[odd, Z] += (height - width) / 2
    shapes[odd, YAW] = wrap_angle(shapes[odd, YAW] - np.pi / 2)
    return shapes, True


def usable(shapes: NDArrayFloat) -> NDArrayBool:
    """(n,) bool. Every comparison is false for NaN."""
    placed = (np.abs(shapes[:, :3]) < MAX_COORDINATE_M).all(axis=1)
    sized = ((shapes[:, 3:6] > 0) & (shapes[:, 3:6] < MAX_EXTENT_M)).all(axis=1)
    return placed & sized & np.isfinite(shapes[:, YAW])


def is_2d(detection: Document) -> bool:
    return not detection.get("location") and not detection.get("dimensions")


def in_image(detection: Document) -> bool:
    """KITTI's image boxes also carry a place and size in the camera's axes, but no cuboid's rotation."""
    turned = detection.get("rotation") or detection.get("quaternion")
    return is_2d(detection) or bool(detection.get("bounding_box") and not turned)


def is_quaternion(quaternions: NDArrayFloat) -> NDArrayBool:
    largest = np.abs(quaternions).max(axis=1)
    return (largest > 1e-6) & (largest < 1e6)


def _stand_up(shapes: NDArrayFloat, rows: NDArrayInt, rotations: Rotation) -> None:
    """Height is the extent along the box's most vertical axis; what tilt remains is dropped."""
    turns = rotations.as_matrix()
    vertical = np.abs(turns[:, 2]).argmax(axis=1)
    order = np.array([[1, 2, 0], [0, 2, 1], [0, 1, 2]])[vertical]
    shapes[rows, 3:6] = np.take_along_axis(shapes[rows, 3:6], order, axis=1)
    ahead = turns[np.arange(len(rows)), :, order[:, 0]]
    shapes[rows, YAW] = np.arctan2(ahead[:, 1], ahead[:, 0])
