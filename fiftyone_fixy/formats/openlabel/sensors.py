"""An OpenLABEL sequence's poses, and the files and calibration of its streams."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas as pd

from ...geometry import SE3, NDArrayFloat, PinholeCamera
from ...scene import CameraStream
from ..arguments import IMAGE_LABEL_FIELD
from ..cameras import CORNERS, Shot, camera_stream, image_detections, image_size, pinhole
from ..json_files import Json, finite, reading, text
from ..paths import inside
from ..recording import stored_attributes
from .document import STREAM_ATTRIBUTES, Element, OpenLabelFile, own_attributes

# Some files, such as OSDaR23, give a camera the vehicle's axes: x ahead, y left and z up.
_OPTICAL_FROM_BODY = SE3.from_rotation([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
_UPRIGHT = np.cos(np.radians(45))  # no camera looks further up than this


@dataclass(frozen=True)
class DataRoot:
    delivery: Path  # which no stream's file may lead out of
    start: Path = Path()  # within it, where their paths start

    @cached_property
    def by_name(self) -> dict[str, Path]:
        return {path.name: path for path in sorted(self.delivery.rglob("[!.]*.*"), reverse=True)}


class FileFrame(NamedTuple):
    file: OpenLabelFile
    number: int
    placed: dict[str | None, SE3]  # the boxes' frame from each coordinate system

    def __str__(self) -> str:
        return f"{self.file.path}, frame {self.number}"

    def sensor_file(self, stream: str, root: DataRoot) -> Path | None:
        if not (uri := self.file.stream(stream, self.number)["uri"]):
            return None
        name = unquote(urlsplit(uri).path) if uri.startswith("http") and "://" in uri else uri
        path = Path(os.path.normpath(inside(root.delivery, f"{root.start}/{name.removeprefix('file://')}")))
        if self.file.as_delivered and not path.is_file() and name in root.by_name:  # TUMTraf gives no folder
            return inside(root.delivery, str(root.by_name[name]))
        return path


def world_poses(frames: list[FileFrame]) -> SE3 | None:
    """Against the outermost system that the frames' own transforms link to, if the sensor moves in it."""
    with reading(frames[0].file.path):
        systems = frames[0].file.section("coordinate_systems")
        ends = {end for frame in frames for pair in frame.file.transforms(frame.number) for end in pair}
        sensors = {name for name, system in systems.items() if str(system["type"]).startswith("sensor")}
        sensors |= frames[0].file.section("streams").keys()
        reached = list(max(frames, key=lambda frame: len(frame.placed)).placed)
        outer = [name for name in reached[1:] if name in ends - sensors]
        if not outer:
            return None
        stated = [name for name in outer if systems.get(name, {}).get("type") == "scene_cs"]
    world, unknown = (stated or outer)[-1], np.full((4, 4), np.nan)
    poses = np.array([f.placed[world].inverse().matrix if world in f.placed else unknown for f in frames])
    # A mount that every frame repeats would make a moving vehicle seem parked.
    moves = not np.allclose(np.nanmin(poses, axis=0), np.nanmax(poses, axis=0), rtol=0, atol=1e-6)
    return SE3(poses) if stated or moves else None


def cameras(frames: list[FileFrame], root: DataRoot) -> Iterator[CameraStream]:
    for name in frames[0].file.streams_of_type("camera"):
        shots: dict[int, Shot] = {}
        rows = []
        for position, frame in enumerate(frames):
            with reading(f"{frame}, stream {name}"):
                image = frame.sensor_file(name, root)
                if image and image.is_file() and (camera := calibration(frame, name, image)):
                    shots[position] = camera, image
                    rows += [row | {"frame": position} for row in _image_boxes(frame, name)]
        if shots:
            drawn = image_detections(pd.DataFrame(rows, dtype=object), np.ones(len(frames), bool))
            yield camera_stream(name, shots, len(frames), {IMAGE_LABEL_FIELD: drawn} if rows else {})


def calibration(frame: FileFrame, name: str, image: Path | None = None) -> PinholeCamera | None:
    lens = frame.file.stream(name, frame.number)["stream_properties"].get("intrinsics_pinhole") or {}
    # The second names are those of Vicomtech's library, on which the standard was modelled.
    matrix = lens.get("camera_matrix") or lens.get("camera_matrix_3x4")
    terms = lens.get("distortion_coeffs") or lens.get("distortion_coeffs_1xN") or []
    if not matrix or name not in frame.placed:
        return None
    placed = frame.placed[name].inverse()
    if placed.rotation[2, 2] > _UPRIGHT:
        placed = _OPTICAL_FROM_BODY @ placed
    stated = int(lens.get("width_px") or 0), int(lens.get("height_px") or 0)
    if not (size_px := stated if all(stated) else image and image_size(image)):
        return None
    distortion = tuple(finite(terms, len(terms)).tolist()[:8])
    return pinhole(finite(matrix, 9, 12).reshape(3, -1), size_px, placed, distortion=distortion)


def camera_of(bbox: Element) -> str | None:
    named = own_attributes(bbox.data)
    return bbox.system or next((named[name] for name in STREAM_ATTRIBUTES if name in named), None)


def corners_of(bbox: Element) -> NDArrayFloat:
    centre, size = finite(bbox.data["val"], 4).reshape(2, 2)
    return np.concatenate([centre - size / 2, centre + size / 2])


def _image_boxes(frame: FileFrame, camera: str) -> Iterator[Json]:
    for element in frame.file.elements(frame.number, "bbox"):
        if camera_of(element) == camera:
            row = stored_attributes(frame.file.attributes(frame.number, element), True, "openlabel")
            label = text(frame.file.section("objects")[element.uid]["type"], "an object's type")
            corners = dict(zip(CORNERS, corners_of(element), strict=True))
            yield row | corners | {"label": label, "original_id": element.uid}
