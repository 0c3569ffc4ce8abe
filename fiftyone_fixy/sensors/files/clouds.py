"""One way to read a cloud, whatever its file."""

import json
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from scipy.spatial.transform import Rotation

from ...errors import FixyError
from ...geometry import NDArrayFloat
from .pcd import parse_pcd
from .ply import parse_ply
from .records import WANTED, Columns

CLOUD_SUFFIXES = (".pcd", ".ply", ".bin", ".npy")
SCENE_SUFFIX = ".fo3d"
MOST_CHANNELS = 32  # numbers for one point; an array with longer rows has a point in each column


@dataclass(frozen=True)
class Cloud:
    """The finite points of one sweep, in the precision that they were saved in."""

    points: NDArrayFloat  # (n, 3)
    intensity: NDArrayFloat | None = None  # (n,)

    def with_intensity(self) -> NDArrayFloat:
        """(n, 4), or (n, 3) where there is none."""
        return self.points if self.intensity is None else np.column_stack([self.points, self.intensity])

    def placed(self, linear: NDArrayFloat, shift: NDArrayFloat) -> "Cloud":
        """After a (3, 3) matrix and then a (3,) shift."""
        if not shift.any() and np.array_equal(linear, np.eye(3)):
            return self
        return replace(self, points=(linear @ self.points.T + shift[:, None]).T)


def read_cloud(path: str | os.PathLike[str], floats_per_point: int | None = None) -> Cloud | None:
    """A .pcd, .ply, .bin or .npy file, or the clouds of a .fo3d scene as FiftyOne's viewer places them.

    None where the file is absent, of another kind or without points. A damaged one is a FixyError.
    A .bin sweep has no header: `floats_per_point` defaults to nuScenes' 5 for .pcd.bin, else KITTI's 4.
    """
    path = Path(path)
    if not path.is_file():
        return None
    if path.suffix.lower() != SCENE_SUFFIX:
        return _read_file(path, floats_per_point)
    with _naming(path):
        clouds = list(_scene_clouds(json.loads(path.read_bytes()), path.parent))
    if len(clouds) < 2:
        return clouds[0] if clouds else None
    return Cloud(np.vstack([cloud.points for cloud in clouds]))


def cloud_stamp(path: str) -> int:
    """A number that changes when any file of this cloud does, and is 0 where there is no cloud to read."""
    try:
        if path.lower().endswith(CLOUD_SUFFIXES):
            status = os.stat(path)
            return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        if not path.lower().endswith(SCENE_SUFFIX):
            return 0
        with open(path, "rb") as file:
            content = file.read()
    except (FileNotFoundError, NotADirectoryError):
        return 0
    except OSError:
        return 1  # reading it will name the cause
    if b'Path"' not in content and content.rstrip().endswith(b"}"):  # the usual scene without assets
        return 0
    try:
        names = _named_clouds(content)
    except (ValueError, TypeError, AttributeError):
        return 1
    stamps = [cloud_stamp(os.path.join(os.path.dirname(path), name)) for name in names]
    return hash((crc32(content), *stamps)) if any(stamps) else 0


def cloud_files(path: str) -> list[Path]:
    """The file itself, or the clouds that a .fo3d scene names; those that exist."""
    files = [Path(path)] if path.lower().endswith(CLOUD_SUFFIXES) else []
    if path.lower().endswith(SCENE_SUFFIX) and os.path.isfile(path):
        with _naming(Path(path)):
            files = [Path(path).parent / name for name in _named_clouds(Path(path).read_bytes())]
    return [file for file in files if file.is_file()]


def _named_clouds(scene: bytes) -> list[str]:
    nodes = [json.loads(scene)]
    for node in nodes:
        nodes += node.get("children") or ()
    return [name for name in map(_asset, nodes) if name and name.lower().endswith(CLOUD_SUFFIXES)]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except FixyError:
        raise
    except (OSError, EOFError, ValueError, TypeError, AttributeError, struct.error) as error:
        raise FixyError(f"Cannot read the point cloud {path}: {error}") from error


def _read_file(path: Path, floats_per_point: int | None = None, even_a_mesh: bool = True) -> Cloud | None:
    suffix = path.suffix.lower()
    if suffix not in CLOUD_SUFFIXES:
        return None
    with _naming(path):
        content = path.read_bytes()
        if suffix == ".pcd":
            columns = parse_pcd(content)
        elif suffix == ".ply":
            columns, is_mesh = parse_ply(content)
            if is_mesh and not even_a_mesh:
                return None
        elif suffix == ".npy":
            columns = _parse_array(content)
        else:
            usual = 5 if path.name.lower().endswith(".pcd.bin") else 4
            columns = _parse_sweep(content, floats_per_point or usual)
    precision = np.result_type(np.float32, *(columns[axis].dtype.type for axis in "xyz"))
    # Each coordinate stays contiguous, which is how nearly every step reads them.
    rows = np.array([columns[name] for name in WANTED if name in columns], precision)
    if not (finite := np.isfinite(rows[:3])).all():
        rows = rows[:, finite.all(axis=0)]
    return Cloud(rows[:3].T, rows[3] if len(rows) > 3 else None) if rows.size else None


def _parse_sweep(content: bytes, floats_per_point: int) -> Columns:
    if len(content) % (4 * floats_per_point):
        raise ValueError(f"its {len(content)} bytes are not whole points of {floats_per_point} floats")
    return dict(zip(WANTED, np.frombuffer(content, "<f4").reshape(-1, floats_per_point).T, strict=False))


def _parse_array(content: bytes) -> Columns:
    array = np.load(BytesIO(content), allow_pickle=False)
    if set("xyz") <= set(names := array.dtype.names or ()):
        return {name: array[name].ravel() for name in WANTED if name in names}
    if array.ndim != 2 or array.dtype.kind not in "fiu" or array.shape[1] < 3:
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not a row of x, y, z for a point")
    if 3 <= len(array) <= MOST_CHANNELS < array.shape[1]:  # as nuScenes' devkit keeps them
        array = array.T
    return dict(zip(WANTED, array.T, strict=False))


def _asset(node: dict[str, Any]) -> str | None:
    return node.get("pcdPath") or node.get("plyPath")


def _scene_clouds(node: dict[str, Any], folder: Path) -> Iterator[Cloud]:
    """The clouds of a .fo3d node and of all below it, in its parent's coordinates."""
    clouds = [cloud for child in node.get("children") or () for cloud in _scene_clouds(child, folder)]
    name = _asset(node)
    # A mesh, such as a model of the ego vehicle, is no lidar return.
    if (
        name
        and (folder / name).is_file()
        and (own := _read_file(folder / name, None, node.get("isPointCloud", False)))
    ):
        if node.get("centerGeometry"):
            own = own.placed(np.eye(3), -(own.points.min(axis=0) + own.points.max(axis=0)) / 2)
        clouds.append(own)
    linear = Rotation.from_quat(node.get("quaternion") or (0, 0, 0, 1)).as_matrix() * (node.get("scale") or 1)
    for cloud in clouds:
        yield cloud.placed(linear, np.array(node.get("position") or (0, 0, 0), float))
