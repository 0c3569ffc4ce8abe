"""Lidar points from a sample's file, read only when asked for."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...errors import FixyError
from ...geometry import Array

UNREADABLE_CLOUDS = "point clouds that could not be read"
OFF_CENTRE_M = 50.0


def read_points(filepath: str) -> Array | None:
    """(n, 3) finite points of a .pcd file, or of the clouds in a .fo3d scene as the viewer places them.

    None where there is no such file or it holds no points.
    """
    suffix = os.path.splitext(filepath)[1].lower()
    if suffix not in (".pcd", ".fo3d") or not os.path.isfile(filepath):
        return None
    path = Path(filepath)
    try:
        if suffix == ".pcd":
            points = _read_pcd(path)
        else:
            points = np.vstack([np.empty((0, 3)), *_clouds(json.loads(path.read_bytes()), path.parent)])
    except Exception as error:  # the parsers raise whatever the damage happens to lead to
        raise FixyError(f"Cannot read the point cloud {filepath}: {error}") from error
    return points if len(points) else None


@dataclass
class SceneClouds:
    """A scene's PointLoader. It counts unreadable files and carries on."""

    filepaths: list[str]
    counts: Counter[str]
    world_from_sensor: Array | None = None  # (f, 4, 4), where the boxes were stored in world coordinates
    _lacking: set[int] = field(default_factory=set)

    def __call__(self, frame: int) -> Array | None:
        if frame in self._lacking:
            return None
        try:
            points = read_points(self.filepaths[frame])
        except FixyError:
            self.counts[UNREADABLE_CLOUDS] += 1
            points = None
        if points is None:
            self._lacking.add(frame)
        elif self.world_from_sensor is not None:
            points = _in_sensor_frame(points, self.world_from_sensor[frame])
        return points


def _in_sensor_frame(points: Array, world_from_sensor: Array) -> Array:
    """Beside world boxes, a cloud is in the world too, unless it plainly lies around the origin instead."""
    ego = world_from_sensor[:3, 3]
    middle = np.median(points[:: len(points) // 1000 + 1], axis=0)
    if np.linalg.norm(middle - ego) > max(OFF_CENTRE_M, float(np.linalg.norm(middle))):
        return points
    return (points - ego) @ world_from_sensor[:3, :3]


def _read_pcd(path: Path) -> Array:
    from pypcd4 import PointCloud  # slow to import, and many runs read no cloud

    cloud = PointCloud.from_path(path)
    points = cloud.numpy(("x", "y", "z")).astype(float)
    if len(points) < cloud.metadata.points:
        raise ValueError(f"it ends after {len(points)} of {cloud.metadata.points} points")
    return points[np.isfinite(points.sum(axis=1))]


def _clouds(node: dict[str, Any], folder: Path) -> Iterator[Array]:
    """The points of a .fo3d node and of all below it, in its parent's coordinates."""
    clouds = [cloud for child in node.get("children") or () for cloud in _clouds(child, folder)]
    if node.get("pcdPath") and (path := folder / node["pcdPath"]).is_file():
        points = _read_pcd(path)
        if node.get("centerGeometry") and len(points):
            points -= (points.min(axis=0) + points.max(axis=0)) / 2
        clouds.append(points)
    for points in clouds:
        turn = Rotation.from_quat(node.get("quaternion") or (0, 0, 0, 1)).as_matrix()
        yield (points * (node.get("scale") or 1)) @ turn.T + (node.get("position") or 0)
