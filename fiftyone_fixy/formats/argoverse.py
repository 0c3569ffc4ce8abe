"""The Argoverse 2 sensor dataset, with boxes and points in the vehicle's frame."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation, Slerp

from ..errors import FixyError
from ..geometry import SE3, NDArrayFloat, NDArrayInt
from ..scene import CameraStream
from ..sensors import Cloud
from .arguments import LABEL_FIELD, Cameras, Help, Lidar, Results, Scenes, choose
from .cameras import camera_stream, pinhole
from .json_files import reading
from .paths import PathLike, folder_at, inside
from .recording import BoxField, Recording, attribute_name, covered_by, cuboid_columns, uncovered
from .registry import LabelFormat
from .results import ResultSets
from .table.files import read_typed

_ANNOTATIONS, _POSES, _SWEEPS = "annotations.feather", "city_SE3_egovehicle.feather", "sensors/lidar"
_QUATERNION, _PLACE = ["qx", "qy", "qz", "qw"], ["tx_m", "ty_m", "tz_m"]
_SIZE = ["length_m", "width_m", "height_m"]
_RENAMED = {"category": "label", "track_uuid": "original_id", "score": "confidence"}
_SAME_MOMENT_NS = 50_000_000  # half the time between sweeps


class Logs:
    """Argoverse 2 sensor logs, with their poses, lidar and cameras."""

    def __init__(
        self,
        source: Annotated[PathLike, Help("A log's folder, or a folder of logs or of splits.")],
        *,
        results: Results = (),
        scenes: Scenes = None,
        lidar: Lidar = True,
        camera: Cameras = True,
    ) -> None:
        self._folders = _logs_in(folder_at(source))
        self.names = choose(scenes, sorted(self._folders), "log")
        self._results = ResultSets(results, sorted(self._folders))
        self._result_logs = {field: _logs_in(folder_at(path)) for field, path in self._results.paths.items()}
        self._lidar, self._camera = lidar, camera

    def __iter__(self) -> Iterator[Recording]:
        return map(self._recording, self.names)

    def _recording(self, name: str) -> Recording:
        log = self._folders[name]
        sweeps, labels = _by_time(log / _SWEEPS, "*.feather"), _cuboids(log)
        stamps = np.array(sorted({*sweeps, *([] if labels is None else labels["frame"])}), np.int64)
        files = [f"{stamp}.feather" for stamp in stamps]
        frames = pd.DataFrame({"frame": range(len(stamps)), "timestamp": stamps / 1e9, "source_file": files})

        def placed(rows: pd.DataFrame | None) -> BoxField | None:
            if rows is None:
                return None
            frame = pd.Index(stamps).get_indexer(rows["frame"])
            return BoxField(rows.assign(frame=frame)[frame >= 0], covered_by(frame[frame >= 0], len(stamps)))

        def results(field: str) -> BoxField | None:
            logs = self._result_logs[field]
            return placed(_cuboids(logs[name])) if name in logs else None

        trip, mounts, labelled = _Trip(log), _mounts(log), placed(labels) or uncovered(len(stamps))
        return Recording(
            name,
            frames,
            {LABEL_FIELD: labelled, **self._results.of_scene(name, frames, results)},
            trip.at(stamps),
            [sweeps.get(stamp) for stamp in stamps.tolist()] if self._lidar else (),
            _read_sweep,
            mounts["up_lidar"].translation.tolist() if "up_lidar" in mounts else None,
            list(_cameras(log, mounts, trip, stamps)) if self._camera else (),
        )


FORMAT = LabelFormat("argoverse", Logs)


def _logs_in(root: Path) -> dict[str, Path]:
    for folders in ([root], root.glob("*"), root.glob("*/*")):
        marks = (_ANNOTATIONS, _POSES, _SWEEPS)
        if logs := {log.name: log for log in folders if any((log / mark).exists() for mark in marks)}:
            return logs
    raise FixyError(f"{root} holds no Argoverse 2 log: a folder with {_ANNOTATIONS} or {_POSES}")


def _by_time(folder: Path, pattern: str) -> dict[int, Path]:
    named = (path for path in folder.glob(pattern) if path.stem.isdecimal())
    return {int(path.stem): inside(folder, path.name) for path in named}


def _table(log: Path, name: str) -> pd.DataFrame | None:
    table = read_typed(inside(log, name)) if (log / name).exists() else None
    return None if table is None or table.empty else table


def _numbers(table: pd.DataFrame, names: list[str]) -> NDArrayFloat:
    numbers = np.column_stack([table[name].to_numpy(float) for name in names])
    if not (sound := np.isfinite(numbers).all(axis=1)).all():
        raise ValueError(f"row {sound.argmin()} has no number for one of {', '.join(names)}")
    return numbers


def _cuboids(log: Path) -> pd.DataFrame | None:
    """With the sweep's time in nanoseconds as the frame."""
    if (table := _table(log, _ANNOTATIONS)) is None:
        return None
    with reading(log / _ANNOTATIONS):
        turn = Rotation.from_quat(_numbers(table, _QUATERNION))
        shape = cuboid_columns(_numbers(table, _PLACE), _numbers(table, _SIZE), turn)
        if table["category"].isna().any():
            raise ValueError(f"row {table['category'].isna().argmax()} has no category")
        if not pd.api.types.is_integer_dtype(table["timestamp_ns"]):
            raise ValueError("timestamp_ns must be whole numbers, or it lacks the digits that name a sweep")
        rest = table.drop(columns=["timestamp_ns", "log_id", *_QUATERNION, *_PLACE, *_SIZE], errors="ignore")
        rest = rest.rename(columns=lambda name: _RENAMED.get(name) or attribute_name(name, "argoverse"))
        return rest.assign(frame=table["timestamp_ns"].astype(np.int64), **shape)


def _read_sweep(path: Path) -> Cloud:
    with reading(path):
        table = read_typed(path)
        intensity = table["intensity"].to_numpy(np.float32) if "intensity" in table else None
        return Cloud(table[["x", "y", "z"]].to_numpy(np.float32), intensity)


def _mounts(log: Path) -> dict[str, SE3]:
    """Vehicle from sensor, by the sensor's name."""
    name = "calibration/egovehicle_SE3_sensor.feather"
    if (table := _table(log, name)) is None:
        return {}
    with reading(log / name):
        poses = SE3.from_quaternion(_numbers(table, _QUATERNION), _numbers(table, _PLACE))
        return {sensor: poses[row] for row, sensor in enumerate(table["sensor_name"])}


class _Trip:
    """The vehicle's poses in the city."""

    def __init__(self, log: Path) -> None:
        self._path, self._table = log / _POSES, _table(log, _POSES)

    def at(self, stamps_ns: NDArrayInt) -> SE3 | None:
        """NaN outside the recorded time."""
        if self._table is None or len(self._table) < 2 or not len(stamps_ns):
            return None
        with reading(self._path):
            table = self._table.drop_duplicates("timestamp_ns").sort_values("timestamp_ns")
            recorded = table["timestamp_ns"].to_numpy(np.int64)
            known, asked = recorded - recorded[0], stamps_ns - recorded[0]  # small enough for floats
            turn = Slerp(known, Rotation.from_quat(_numbers(table, _QUATERNION)))(asked.clip(0, known[-1]))
            place = [np.interp(asked, known, axis, np.nan, np.nan) for axis in _numbers(table, _PLACE).T]
        return SE3.from_rotation(turn.as_matrix(), np.column_stack(place))


def _cameras(log: Path, mounts: dict[str, SE3], trip: _Trip, stamps: NDArrayInt) -> Iterator[CameraStream]:
    """Each sweep's nearest image, placed by the pose at its own time. The images are undistorted already."""
    name = "calibration/intrinsics.feather"
    lenses = _table(log, name)
    for lens in [] if lenses is None else lenses.to_dict("records"):
        with reading(log / name):
            sensor = lens["sensor_name"]
            images = _by_time(inside(log / "sensors/cameras", sensor), "*.jpg")
            if not images or sensor not in mounts:
                continue
            taken = np.array(sorted(images), np.int64)
            taken = taken[pd.Index(taken).get_indexer(stamps, "nearest")]
            then, now = trip.at(taken), trip.at(stamps)
            moved = (then.inverse() @ now).matrix if then and now else np.full((len(stamps), 4, 4), np.nan)
            moved[~np.isfinite(moved).all(axis=(1, 2))] = np.eye(4)
            placed = mounts[sensor].inverse() @ SE3(moved)
            matrix = np.array(
                [[lens["fx_px"], 0, lens["cx_px"]], [0, lens["fy_px"], lens["cy_px"]], [0, 0, 1]]
            )
            size_px = int(lens["width_px"]), int(lens["height_px"])
            shots = {
                frame: (pinhole(matrix, size_px, placed[frame]), images[taken[frame]])
                for frame in np.flatnonzero(np.abs(taken - stamps) <= _SAME_MOMENT_NS).tolist()
            }
        if shots:
            yield camera_stream(sensor, shots, len(stamps))
