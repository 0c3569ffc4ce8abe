"""A second table, with a row for the lidar and for each camera: where it is, its lens and its images."""

import csv
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from ...errors import FixyError
from ...geometry import SE3, PinholeCamera
from ...scene import CameraStream
from ..arguments import Table, some
from ..cameras import Shot, camera_stream, image_size, pinhole
from ..json_files import reading
from ..paths import cloud_stem
from ..recording import CENTRE
from .columns import QUATERNION, plain_name, read_numbers, refuse, tidy
from .files import read_typed

logger = logging.getLogger(__name__)

LIDAR = "lidar"
_LENS, _DISTORTION = ["fx", "fy", "cx", "cy"], ["k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"]
_TEXTS = ["sensor", "scene", "image"]
_NUMBERS = ["frame", *CENTRE, *QUATERNION, *_LENS, *_DISTORTION]
_PLACEHOLDER = re.compile(r"\{(scene|file|frame)(?::(0\d)d?)?\}")
_UNTURNED = dict(zip(QUATERNION, [0, 0, 0, 1], strict=True))
_OFF_AXIS = np.cos(np.radians(60))

Row = dict[str, Any]  # the cells that are filled


class Sensors:
    """A row holds for every scene and frame that it does not name. A narrower one overrides its cells."""

    def __init__(self, table: Table, encoding: str, scenes: list[str]) -> None:
        path = Path("The sensors") if isinstance(table, pd.DataFrame) else Path(table).expanduser()
        self._name, self._folder = str(path), path.absolute().parent
        rows = _typed(table if isinstance(table, pd.DataFrame) else _read(path, encoding), self._name)
        where = f"{path}, row"
        refuse(rows["sensor"].isna(), where, "sensor is empty")
        refuse(rows["scene"].notna() & ~rows["scene"].isin(scenes), where, "has no boxes", rows["scene"])
        refuse(rows.duplicated(["sensor", "scene", "frame"]), where, "is given twice", rows["sensor"])
        refuse(rows["sensor"].eq(LIDAR) & rows["frame"].notna(), where, "a lidar's mount cannot have a frame")
        self._rows: dict[tuple[str, str | None, float | None], Row] = {}
        for record in rows.to_dict("records"):
            row = {str(name): cell for name, cell in record.items() if not pd.isna(cell)}
            self._rows[row["sensor"], row.get("scene"), row.get("frame")] = row
        self._cameras = [name for name in rows["sensor"].unique() if name != LIDAR]

    def mount(self, scene: str) -> SE3 | None:
        """From the lidar to the boxes' frame."""
        row = self._row(LIDAR, scene, None)
        with reading(f"{self._name}, sensor {LIDAR!r}"):
            return _pose(row if row.keys() & {*QUATERNION} else row | _UNTURNED) if row else None

    def cameras(self, scene: str, frames: pd.DataFrame) -> Iterator[CameraStream]:
        for name in self._cameras:
            with reading(f"{self._name}, sensor {name!r} in scene {scene!r}"):
                shots = self._shots(name, scene, frames)
            if shots:
                yield camera_stream(name, shots, len(frames))

    def _shots(self, name: str, scene: str, frames: pd.DataFrame) -> dict[int, Shot]:
        shots: dict[int, Shot] = {}
        lenses: dict[tuple[Any, ...], PinholeCamera] = {}
        absent = []
        for frame, (number, file) in enumerate(zip(frames["frame"], frames["source_file"], strict=True)):
            if "image" not in (row := self._row(name, scene, number)):
                continue
            values = {
                "scene": scene,
                "frame": number,
                "file": cloud_stem(file) if isinstance(file, str) else "",
            }
            path = self._folder / _filled_in(row["image"], values)
            if not path.is_file():
                absent.append(path)
                continue
            if (key := tuple(row.get(column) for column in _NUMBERS[1:])) not in lenses:
                lenses[key] = _camera(row, image_size(path))
            shots[frame] = lenses[key], path
        if not shots and not absent and self._row(name, scene, None):
            raise ValueError(f"it has no image. A row for the lidar is named {LIDAR!r}")
        if absent and not shots:
            raise ValueError(f"none of its images is there, such as {absent[0]}")
        if absent:
            logger.warning("Scene %r lacks %d images, such as %s", scene, len(absent), absent[0])
        return shots

    def _row(self, sensor: str, scene: str, frame: int | None) -> Row:
        keys = [(None, None), (scene, None), (None, frame), (scene, frame)][: 2 if frame is None else 4]
        return {name: cell for key in keys for name, cell in self._rows.get((sensor, *key), {}).items()}


def _read(path: Path, encoding: str) -> pd.DataFrame:
    if path.suffix.lower() in (".parquet", ".pq", ".feather"):
        return read_typed(path)
    try:
        return pd.read_csv(path, sep=None, engine="python", dtype=str, encoding=encoding, na_filter=False)
    except (OSError, ValueError, LookupError, csv.Error) as error:
        raise FixyError(f"Cannot read {path}: {error}") from error


def _typed(raw: pd.DataFrame, name: str) -> pd.DataFrame:
    raw = raw.rename(columns=plain_name).set_axis(range(1, len(raw) + 1))
    known = [*_TEXTS, *_NUMBERS]
    unknown = [column for column in raw if column not in known and not column.startswith("unnamed")]
    if unknown or "sensor" not in raw or raw.columns.has_duplicates:
        raise FixyError(
            f"{name} has the columns {some(raw)}. It needs sensor, and may have: {some(known[1:])}"
        )
    cells = {column: tidy(own, column in _TEXTS) for column, own in raw.reindex(columns=known).items()}
    comma = any(cells[column].astype("string").str.contains(",").any() for column in _NUMBERS)
    cells |= {column: read_numbers(cells[column], comma, f"{name}, row") for column in _NUMBERS}
    return pd.DataFrame(cells).dropna(how="all")


def _filled_in(pattern: str, values: Row) -> str:
    return _PLACEHOLDER.sub(lambda m: str(values[m[1]]).zfill(int(m[2] or 0)), pattern)


def _pose(row: Row) -> SE3:
    quaternion = [row[name] for name in QUATERNION]
    if abs(np.linalg.norm(quaternion) - 1) > 0.02:
        raise ValueError(f"{some(QUATERNION)} are not a unit quaternion")
    return SE3.from_rotation(Rotation.from_quat(quaternion).as_matrix(), [row[name] for name in CENTRE])


def _camera(row: Row, size_px: tuple[int, int]) -> PinholeCamera:
    pose, (fx, fy, cx, cy) = _pose(row), (row[name] for name in _LENS)
    # The usual slips, a vehicle's axes or the inverse transform, turn a camera skyward or on its side.
    right_up, _, ahead_up = pose.rotation[2]
    if ahead_up > _OFF_AXIS or abs(right_up) > _OFF_AXIS:
        raise ValueError(
            "it looks up or lies on its side. Give its pose in the boxes' frame, with its x to the right "
            "of the image, y down and z ahead"
        )
    if not (0 < cx < size_px[0] and 0 < cy < size_px[1]):
        raise ValueError(f"cx and cy lie outside its images of {size_px[0]} by {size_px[1]} pixels")
    lens = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    return pinhole(lens, size_px, pose.inverse(), distortion=tuple(row.get(n, 0.0) for n in _DISTORTION))
