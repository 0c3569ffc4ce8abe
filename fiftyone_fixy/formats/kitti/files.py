"""The text files of KITTI: objects, calibration and GPS/IMU readings."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from ...errors import FixyError
from ...geometry import SE3, NDArrayBool, NDArrayFloat
from ..cameras import CORNERS, LEAST_FOCAL_PX, rigid
from ..json_files import read_text, reading
from ..recording import MAX_FRAMES

_NUMBERS = ["frame", "identity", "truncated", "occluded", "alpha", *CORNERS]
_NUMBERS += ["height", "width", "length", "x", "y", "z", "rotation_y", "confidence"]
FPS = 10
CLOCK_SLACK = 0.15  # KITTI's own drives come out at 9.6 to 10 frames a second
OXTS_VALUES = 30
EARTH_RADIUS_M = 6378137.0
# The tracking benchmark's name for each matrix, the object benchmark's, and its columns.
_MATRICES = [("P2", "P2", 4), ("P3", "P3", 4), ("R_rect", "R0_rect", 3), ("Tr_velo_cam", "Tr_velo_to_cam", 4)]
_MATRICES += [("Tr_imu_velo", "Tr_imu_to_velo", 4)]
_ROUGHLY_DOWN = np.cos(np.radians(45))

Row = tuple[int, list[str]]  # a line's number and its cells


class KittiCalibration(NamedTuple):
    projections: dict[int, NDArrayFloat]  # (3, 4) by real camera, from the labels' rectified frame
    rectified_from_lidar: SE3
    lidar_from_imu: SE3 | None


def is_dont_care(objects: pd.DataFrame) -> NDArrayBool:
    return np.array([label.casefold() == "dontcare" for label in objects["label"].tolist()], bool)


def read_objects(path: Path, tracking: bool = True) -> pd.DataFrame:
    """A label or result file in KITTI's own axes, indexed by line number."""
    rows = _data_rows(path)
    plain = 17 if tracking else 15  # the object benchmark has no frame and no track id
    count = plain + bool(rows and len(rows[0][1]) > plain)
    _check_counts(path, rows, count)
    if not tracking:
        rows, count = [(line, ["0", "-1", *cells]) for line, cells in rows], count + 2
    labels = [cells.pop(2) for _, cells in rows]
    objects = pd.DataFrame(_numbers(path, rows, count - 1), [line for line, _ in rows], _NUMBERS[: count - 1])
    frame, identity = objects["frame"], objects["identity"]
    for problem, wrong in [
        ("the first value is not a frame number", (frame % 1 != 0) | ~frame.between(0, MAX_FRAMES - 1)),
        ("the track id must be a whole number", (identity % 1 != 0) | (identity.abs() > 2**53)),
        ("the class is missing", np.array(labels) == ""),
    ]:
        if wrong.any():
            raise FixyError(f"{path}, line {objects.index[wrong][0]}: {problem}")
    objects = objects.assign(label=labels, frame=frame.astype(int), identity=identity.clip(lower=-1))
    return objects.reindex(columns=["label", *_NUMBERS])


def read_calibration(path: Path, with_imu: bool = False) -> KittiCalibration:
    rows = {cells[0].rstrip(":").casefold(): (line, cells[1:]) for line, cells in split_lines(path)}
    matrices = {}
    for name, other_name, columns in _MATRICES[: None if with_imu else -1]:
        row = rows.get(name.casefold()) or rows.get(other_name.casefold())
        if row is None and name != "P3":
            raise FixyError(f"{path} has no {name} line: it is cut short, or is not a KITTI calibration")
        if row is None:
            continue
        _check_counts(path, [row], 3 * columns)
        matrix = np.eye(4)
        matrix[:3, :columns] = _numbers(path, [row], 3 * columns).reshape(3, columns)
        if not name.startswith("P"):
            with reading(f"{path}, line {row[0]}: {name} is not a valid transform"):
                matrices[name] = rigid(matrix).matrix
        elif min(matrix[0, 0], matrix[1, 1]) >= LEAST_FOCAL_PX:  # else it stands in for a lacking camera
            matrices[name] = matrix
    rectified_from_lidar = SE3(matrices["R_rect"] @ matrices["Tr_velo_cam"])
    if -rectified_from_lidar.rotation[1, 2] < _ROUGHLY_DOWN:
        raise FixyError(
            f"{path}: this calibration cannot be right, as it does not turn the lidar's z into the camera's "
            "-y, which is up in KITTI's labels. For a camera that looks along the lidar's x, Tr_velo_cam is "
            "0 -1 0 0 0 0 -1 0 1 0 0 0. Import boxes that are in the lidar's own axes as a table."
        )
    return KittiCalibration(
        {camera: matrices[f"P{camera}"][:3] for camera in (2, 3) if f"P{camera}" in matrices},
        rectified_from_lidar,
        SE3(matrices["Tr_imu_velo"]) if with_imu else None,
    )


def read_oxts(*paths: Path) -> tuple[SE3, NDArrayFloat]:
    """From the IMU to east, north and up, in metres from where the drive began; and its (n,) speeds."""
    readings = np.vstack(list(map(_imu_readings, paths)))
    latitude, longitude = np.radians(readings[:, :2].T)
    scale_m = EARTH_RADIUS_M * np.cos(latitude[0])  # Mercator, true to scale at the start
    place = np.column_stack([scale_m * longitude, scale_m * np.arctanh(np.sin(latitude)), readings[:, 2]])
    turns = Rotation.from_euler("xyz", readings[:, 3:6]).as_matrix()
    return SE3.from_rotation(turns, place - place[0]), np.hypot(readings[:, 6], readings[:, 7])


def _imu_readings(path: Path) -> NDArrayFloat:
    """(n, 8): latitude, longitude, altitude, roll, pitch, yaw, and the speeds north and east."""
    rows = _data_rows(path)
    if not rows:
        raise FixyError(f"{path} is empty")
    _check_counts(path, rows, OXTS_VALUES)
    readings = _numbers(path, [(line, cells[:8]) for line, cells in rows], 8)
    if (off_earth := np.abs(readings[:, 0]) >= 90).any():
        raise FixyError(f"{path}, line {rows[off_earth.argmax()][0]}: the first value is not a latitude")
    return readings


def split_lines(path: Path) -> Iterator[Row]:
    for number, line in enumerate(read_text(path).replace('"', "").split("\n"), 1):
        line = line.rstrip(";, \t")
        cells = line.split()
        if ";" in line or "," in line:
            # As a spreadsheet saves it. Commas are decimal marks where something else parts the cells.
            parted = ";" in line or (len(cells) > 2 and not re.search(r",\s|\s,|,\S*,", line))
            line = line.replace(",", ".") if parted else line.replace(",", ";")
            cells = [cell.strip() for cell in line.split(";")] if ";" in line else line.split()
        if cells and not cells[0].startswith("#"):
            yield number, cells


def _data_rows(path: Path) -> list[Row]:
    """The rows below any title or header."""
    rows = list(split_lines(path))
    for position, (_, cells) in enumerate(rows):
        numeric = [_is_number(cell) for cell in cells]
        if numeric[0] or sum(numeric) > 5:
            return rows[position:]
    if rows:
        raise FixyError(f"{path}, line {rows[0][0]}: expected rows of numbers in KITTI's format")
    return rows


def _check_counts(path: Path, rows: list[Row], count: int) -> None:
    for line, cells in rows:
        if len(cells) != count:
            raise FixyError(
                f"{path}, line {line}: expected {count} values but found {len(cells)}. "
                "The file is cut short, or is not in KITTI's format."
            )


def _numbers(path: Path, rows: list[Row], count: int) -> NDArrayFloat:
    try:
        values = np.array([cells for _, cells in rows], float).reshape(len(rows), count)
        if np.isfinite(values).all():
            return values
    except ValueError:
        pass
    line, cell = next((line, cell) for line, cells in rows for cell in cells if not _is_number(cell))
    raise FixyError(f"{path}, line {line}: {cell!r} is not a number")


def _is_number(cell: str) -> bool:
    try:
        return bool(np.isfinite(float(cell)))
    except ValueError:
        return False
