"""The text files of KITTI tracking: objects, calibration and GPS/IMU readings."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from ..errors import FixyError
from ..geometry import Array
from .assembly import rigid_transforms

CORNERS = ["left", "top", "right", "bottom"]
MAX_FRAMES = 200_000
_NUMBERS = ["frame", "identity", "truncated", "occluded", "alpha", *CORNERS]
_NUMBERS += ["height", "width", "length", "x", "y", "z", "rotation_y", "confidence"]
_OXTS_VALUES = 30
_EARTH_RADIUS_M = 6378137.0
# The tracking benchmark's name for each matrix, the object benchmark's, and its columns.
_MATRICES = [("P2", "P2", 4), ("R_rect", "R0_rect", 3), ("Tr_velo_cam", "Tr_velo_to_cam", 4)]
_MATRICES += [("Tr_imu_velo", "Tr_imu_to_velo", 4)]

Row = tuple[int, list[str]]  # a line's number and its cells


class Calibration(NamedTuple):
    projection: Array  # (3, 4) from the rectified frame, in which labels are given, to the left colour image
    rectified_from_lidar: Array  # (4, 4)
    lidar_from_imu: Array  # (4, 4)


def read_objects(path: Path) -> pd.DataFrame:
    """A label or result file in KITTI's own axes, indexed by line number."""
    rows = _data_rows(path)
    count = 18 if rows and len(rows[0][1]) >= 18 else 17
    _check_counts(path, rows, count)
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


def read_calibration(path: Path) -> Calibration:
    rows = {cells[0].rstrip(":").casefold(): (line, cells[1:]) for line, cells in _rows(path)}
    matrices = []
    for name, other_name, columns in _MATRICES:
        row = rows.get(name.casefold()) or rows.get(other_name.casefold())
        if row is None:
            raise FixyError(f"{path} has no {name} line: it is cut short, or is not a KITTI calibration")
        _check_counts(path, [row], 3 * columns)
        matrix = np.eye(4)
        matrix[:3, :columns] = _numbers(path, [row], 3 * columns).reshape(3, columns)
        scale = np.linalg.det(matrix)
        if not (scale > 0 if name == "P2" else abs(scale - 1) < 0.01):
            raise FixyError(f"{path}, line {row[0]}: {name} is not a valid transform")
        matrices.append(matrix)
    projection, rectify, camera_from_lidar, lidar_from_imu = matrices
    return Calibration(projection[:3], rectify @ camera_from_lidar, lidar_from_imu)


def read_imu_poses(path: Path) -> Array:
    """(f, 4, 4) from the IMU to east, north and up, in metres from where the drive began."""
    rows = _data_rows(path)
    if not rows:
        raise FixyError(f"{path} is empty")
    _check_counts(path, rows, _OXTS_VALUES)
    readings = _numbers(path, [(line, cells[:6]) for line, cells in rows], 6)
    if (off_earth := np.abs(readings[:, 0]) >= 90).any():
        raise FixyError(f"{path}, line {rows[off_earth.argmax()][0]}: the first value is not a latitude")
    latitude, longitude = np.radians(readings[:, :2].T)
    scale_m = _EARTH_RADIUS_M * np.cos(latitude[0])  # Mercator, true to scale at the start
    place = np.column_stack([scale_m * longitude, scale_m * np.arctanh(np.sin(latitude)), readings[:, 2]])
    return rigid_transforms(Rotation.from_euler("xyz", readings[:, 3:]), place - place[0])


def _rows(path: Path) -> Iterator[Row]:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FixyError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error
    except OSError as error:
        raise FixyError(f"Cannot read {path}: {error.strerror}") from error
    for number, line in enumerate(text.replace('"', "").split("\n"), 1):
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
    rows = list(_rows(path))
    for position, (_, cells) in enumerate(rows):
        numeric = [_is_number(cell) for cell in cells]
        if numeric[0] or sum(numeric) > 5:
            return rows[position:]
    if rows:
        raise FixyError(f"{path}, line {rows[0][0]}: expected rows of numbers in KITTI's tracking format")
    return rows


def _check_counts(path: Path, rows: list[Row], count: int) -> None:
    for line, cells in rows:
        if len(cells) != count:
            raise FixyError(
                f"{path}, line {line}: expected {count} values but found {len(cells)}. "
                "The file is cut short, or is not in KITTI's tracking format."
            )


def _numbers(path: Path, rows: list[Row], count: int) -> Array:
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
