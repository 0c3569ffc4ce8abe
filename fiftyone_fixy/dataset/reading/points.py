"""Lidar points from a sample's file, read only when asked for."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ...errors import FixyError
from ...geometry import NDArrayFloat
from ...scene.counts import AuditCount
from ...sensors import cloud_files, read_cloud

OFF_CENTRE_M = 50.0


@dataclass
class SceneClouds:
    """A scene's PointLoader. It counts unreadable files and carries on."""

    filepaths: list[str]
    counts: Counter[str]
    world_from_sensor: NDArrayFloat | None = None  # (f, 4, 4), where the boxes were stored in the world
    faults: list[str] = field(default_factory=list)  # each names an unreadable file and its cause
    _lacking: set[int] = field(default_factory=set)

    def __call__(self, frame: int) -> NDArrayFloat | None:
        if frame in self._lacking:
            return None
        try:
            cloud = read_cloud(path := self.filepaths[frame])
            if cloud is None and cloud_files(path):
                raise FixyError(f"Cannot read the point cloud {path}: it holds no points")
        except FixyError as error:
            self.counts[AuditCount.UNREADABLE_CLOUDS] += 1
            self.faults.append(str(error))
            cloud = None
        if cloud is None:
            self._lacking.add(frame)
            return None
        if self.world_from_sensor is None:
            return cloud.points
        return _in_sensor_frame(cloud.points, self.world_from_sensor[frame])


def _in_sensor_frame(points: NDArrayFloat, world_from_sensor: NDArrayFloat) -> NDArrayFloat:
    """Beside world boxes, a cloud is in the world too, unless it plainly lies around the origin instead."""
    ego = world_from_sensor[:3, 3]
    middle = np.median(points[:: len(points) // 1000 + 1], axis=0)
    if np.linalg.norm(middle - ego) > max(OFF_CENTRE_M, float(np.linalg.norm(middle))):
        return points
    return (points - ego) @ world_from_sensor[:3, :3]
