"""The key frames of each sensor in nuScenes tables: where it was, and its file."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ...errors import FixyError, Mention, pass_option
from ...geometry import SE3, NDArrayInt
from ...scene import CameraStream
from ..arguments import choose, some
from ..cameras import Shot, camera_stream, image_size, pinhole
from ..json_files import Records, finite, reading
from ..paths import inside

_USUAL_LIDARS = ("LIDAR_TOP", "LIDAR_CONCAT")


class SensorData:
    def __init__(self, folder: Path, table: Callable[[str], Records], samples: Records, lidar: str | None):
        data = table("sample_data")
        self._folder = folder
        self._data = data.take(np.flatnonzero([key is True for key in data.get("is_key_frame")]))
        self._mounts = self._data.follow("calibrated_sensor_token", table("calibrated_sensor"))
        self._egos = table("ego_pose")
        sensors, sample_row = self._mounts.follow("sensor_token", table("sensor")), samples.rows_by_token
        self._rows: dict[str, dict[int, int]] = defaultdict(dict)  # of the data, by channel and sample
        channels = sensors.texts("channel")
        for row, (channel, token) in enumerate(zip(channels, self._data.texts("sample_token"), strict=True)):
            if token in sample_row:
                self._rows[channel][sample_row[token]] = row

        modality = dict(zip(channels, sensors.get("modality"), strict=True))
        lidars = [name for name in self._rows if "lidar" in str(modality[name] or name).casefold()]
        self._cameras = sorted(name for name in self._rows if modality[name] == "camera")
        lidar = _choose_lidar(lidar, sorted(lidars), data.path)
        for sample in range(len(samples)):
            if sample not in self._rows[lidar]:
                raise samples.fault(sample, f"it has no {lidar} key frame in {data.path.name}")
        rows = [self._rows[lidar][sample] for sample in range(len(samples))]
        self.world_from_lidar = self._poses(rows)
        # The format demands poses, so tools without any write the identity, which would park the vehicle.
        egos = self._data.take(rows).follow("ego_pose_token", self._egos).poses()
        self.located = np.asarray((egos.matrix != np.eye(4)).any(axis=(1, 2)))
        self.sweeps = self._data.take(rows).texts("filename")
        # A sweep that merges several lidars is given in the vehicle's frame, where no ray starts.
        self.at_the_sensor = np.asarray(self._mounts.take(rows).poses().translation.any(axis=1))

    def file(self, name: str) -> Path:
        # These large folders are often linked in from other disks.
        path = inside(self._folder.parent, name, follow_links=True)
        # Lyft's download from Kaggle has train_lidar beside train_data, where the tables say lidar.
        split = self._folder.name.removesuffix("data")
        return path if path.exists() else inside(self._folder.parent, split + name, follow_links=True)

    def cameras(self, samples: NDArrayInt) -> list[CameraStream]:
        """Each image is placed by the pose at its own time, which differs from the sweep's."""
        streams = []
        for channel in self._cameras:
            shots = {
                frame: shot
                for frame, sample in enumerate(samples.tolist())
                if sample in self._rows[channel] and (shot := self._shot(self._rows[channel][sample], sample))
            }
            streams += [camera_stream(channel, shots, len(samples))] if shots else []
        return streams

    def _shot(self, row: int, sample: int) -> Shot | None:
        record, matrix = self._data.records[row], self._mounts.records[row].get("camera_intrinsic")
        with reading(f"{self._data.path}, token {record.get('token')}"):
            if not matrix or not (path := self.file(record["filename"])).is_file():
                return None
            stated = int(record.get("width") or 0), int(record.get("height") or 0)
            camera_from_lidar = self._poses([row])[0].inverse() @ self.world_from_lidar[sample]
            size_px = stated if all(stated) else image_size(path)
            # T4 keeps raw images, and OpenCV's terms for them. Those past the eighth are for tilted sensors.
            terms = finite(self._mounts.records[row].get("camera_distortion") or (), 0, 4, 5, 8, 12, 14)
            if terms[8:].any():
                raise FixyError(
                    f"{self._mounts.path}: only 8 terms of camera_distortion are known. ",
                    pass_option("camera", False),
                    ".",
                )
            lens = finite(matrix, 9).reshape(3, 3)
            return pinhole(lens, size_px, camera_from_lidar, distortion=tuple(terms[:8].tolist())), path

    def _poses(self, rows: list[int]) -> SE3:
        """World from sensor."""
        egos = self._data.take(rows).follow("ego_pose_token", self._egos)
        return egos.poses() @ self._mounts.take(rows).poses()


def _choose_lidar(wanted: str | None, lidars: list[str], path: Path) -> str:
    if wanted is not None:
        return choose(wanted, lidars, "lidar channel")[0]
    if not lidars:
        raise FixyError(f"{path} has no key frames of a lidar")
    usual = [name for name in _USUAL_LIDARS if name in lidars]
    if not usual and len(lidars) > 1:
        raise FixyError(
            f"{path} has several lidars ({some(lidars)}). Choose one with ", Mention("channel"), "."
        )
    return (usual or lidars)[0]
