"""The files of a KITTI raw drive: its tracklets, and the times, poses and cameras beside them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from ...errors import FixyError
from ...geometry import SE3, NDArrayFloat
from ...scene import CameraStream
from ..cameras import camera_stream, image_size, pinhole, rigid
from ..clock import parse_stamp
from ..folders import files_by_stem
from ..json_files import finite, read_text, reading
from ..kitti.files import read_oxts, split_lines

LABELS, FRAME_LIST = "tracklet_labels.xml", "frame_list.txt"
CLOUDS, TIMES = "velodyne_points/data", "velodyne_points/timestamps.txt"
POSE = ("tx", "ty", "tz", "rx", "ry", "rz")
# Which of a tracklet's sizes lie along its own x, y and z. Only KITTI's position is on the box's floor.
SIZES_BY_WRITER = {"kitti": "lwh", "cvat": "whl", "datumaro": "hwl"}
_CAMERAS = {"camera": "02", "camera_right": "03"}


def load_tracklets(path: Path) -> Element:
    """What stands before the root is passed over: some writers' declarations are not valid XML."""
    head, root, rest = read_text(path).partition("<boost_serialization")
    if not root:
        raise FixyError(f"{path} has no <boost_serialization>: it is not a file of tracklets")
    try:
        return ElementTree.fromstring("\n" * head.count("\n") + root + rest)
    except ElementTree.ParseError as error:
        raise FixyError(f"{path}: {error}. The file is cut short, or is not XML.") from error


def items_of(parent: Element, name: str) -> list[Element]:
    """Of the list `name`. Its count goes unread: people who delete an item leave that as it was."""
    if (listed := parent.find(name)) is None:
        raise KeyError(name)
    return listed.findall("item")


def text_of(parent: Element, name: str) -> str:
    if not (text := (parent.findtext(name) or "").strip()):
        raise KeyError(name)
    return text


def frame_stems(folder: Path, clouds: Sequence[str], frames: int) -> dict[int, str]:
    """By the number that tracklets know a frame by. `frames` is how many they need."""
    if (path := folder / FRAME_LIST).is_file():
        stems = {}
        for number, line in enumerate(read_text(path).splitlines(), 1):
            if found := re.fullmatch(r"\s*(\d{1,9})\s+(.+?)\s*", line):
                stems[int(found[1])] = found[2]
            elif line.strip() and not line.lstrip().startswith("#"):
                raise FixyError(f"{path}, line {number}: expected a frame's number and its name")
        return dict(sorted(stems.items()))
    if not all(re.fullmatch(r"0{4}\d{6}", stem) for stem in clouds):
        return dict(enumerate(clouds))
    return {number: f"{number:010}" for number in range(max([frames, *(int(stem) + 1 for stem in clouds)]))}


def read_stamps(folder: Path, numbers: Sequence[int]) -> list[float | None]:
    lines = dict(enumerate(read_text(path).splitlines())) if (path := folder / TIMES).is_file() else {}
    return [parse_stamp(lines[n].strip()) if n in lines else None for n in numbers] if lines else []


def read_poses(folder: Path, stems: Sequence[str]) -> SE3 | None:
    files, mount = files_by_stem(folder / "oxts" / "data", [".txt"]), _calibration(folder, "imu_to_velo")
    if mount is None or not stems or not set(stems) <= files.keys():
        return None
    return read_oxts(*(files[stem] for stem in stems))[0] @ _transform(mount).inverse()


def read_cameras(folder: Path, stems: Sequence[str]) -> Iterator[CameraStream]:
    mount, lenses = _calibration(folder, "velo_to_cam"), _calibration(folder, "cam_to_cam")
    for name, number in _CAMERAS.items():
        images = files_by_stem(folder / f"image_{number}" / "data", [".png", ".jpg"])
        if mount and lenses and (own := {n: images[stem] for n, stem in enumerate(stems) if stem in images}):
            with reading(lenses):
                placed = SE3.from_rotation(_matrix(lenses, "R_rect_00", 3)) @ _transform(mount)
                camera = pinhole(_matrix(lenses, f"P_rect_{number}", 4), image_size(own[min(own)]), placed)
            yield camera_stream(name, {n: (camera, image) for n, image in own.items()}, len(stems))


def _calibration(folder: Path, kind: str) -> Path | None:
    """KITTI keeps them in the day's folder."""
    return next(filter(Path.is_file, (at / f"calib_{kind}.txt" for at in (folder, folder.parent))), None)


def _matrix(path: Path, name: str, columns: int) -> NDArrayFloat:
    rows = {cells[0].rstrip(":"): cells[1:] for _, cells in split_lines(path)}
    return finite(rows[name], 3 * columns).reshape(3, columns)


def _transform(path: Path) -> SE3:
    with reading(path):
        return rigid(np.hstack([_matrix(path, "R", 3), _matrix(path, "T", 1)]))
