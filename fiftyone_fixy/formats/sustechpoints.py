"""SUSTechPOINTS: a scene's `lidar`, `label`, `camera` and `calib` folders."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..dataset.cuboids import Cuboid
from ..dataset.reading.timeline import natural_key
from ..dataset.source_copy import MARKS
from ..scene import CameraStream
from ..sensors import CLOUD_SUFFIXES
from .axes import Axes, geometry_values
from .cameras import Shot, camera_stream, image_size, pinhole, rigid
from .edits import SceneEdits, attributes_of, changed_attributes
from .folder_writing import (
    added_by_frame,
    delivered_file,
    delivered_folder,
    files_in,
    pcd_of,
    track_name,
    track_names,
)
from .folders import SceneFiles, SceneFolders, files_by_stem
from .frame_names import frame_stems
from .json_files import Json, finite, read_json, reading, text
from .output import Output
from .recording import BoxField, attribute_name, stored_attributes
from .registry import LabelFormat

AXES = Axes("XYZ")  # as in three.js
_OWN_KEYS = ("psr", "obj_type", "obj_id")
_NOTE = "obj_attr"  # the one attribute that the tool shows and saves, so it carries the marks
_MARK = re.compile(rf"(?:^|, )({'|'.join(MARKS)}): ")
_BY_MACHINE = "annotator"  # the tool's interpolation overwrites a box that has one
_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")


class SustechScenes(SceneFolders):
    """SUSTechPOINTS scenes, with their cameras."""

    format = "sustechpoints"
    patterns = ("label/[!.]*.json", "lidar/[!.]*.pcd", "lidar/[!.]*.bin")
    expected = "SUSTechPOINTS scene: a folder with label/*.json, or with lidar"

    def read_scene(self, name: str, folder: Path, human: bool) -> SceneFiles:
        clouds = files_by_stem(folder / "lidar", CLOUD_SUFFIXES)
        labels = files_by_stem(folder / "label", [".json"])
        stems = sorted({*clouds, *labels}, key=natural_key)
        rows, shapes = [], []
        for frame, stem in enumerate(stems):
            for position, record in enumerate(_load(labels[stem])[1] if stem in labels else ()):
                with reading(f"{labels[stem]}, object {position + 1}"):
                    shapes.append(geometry_values(record["psr"], "scale"))
                    row = {"frame": frame, "label": text(record["obj_type"], "its obj_type")}
                    track = record.get("obj_id")
                    row |= {"original_id": None if track in (None, "") else str(track)}
                    rows.append(_attributes(record, human) | row | {"source_id": str(position)})
        table = pd.DataFrame(rows or {"frame": []}, dtype=object)
        table = table.assign(**AXES.columns(np.array(shapes))) if rows else table
        paths = [clouds.get(stem, folder / "lidar" / f"{stem}.pcd") for stem in stems]
        known = np.array([stem in labels for stem in stems], bool)
        return SceneFiles(stems, paths, BoxField(table, known), list(labels.values()))

    def cameras(self, folder: Path, scene: SceneFiles) -> Sequence[CameraStream]:
        streams = {path.name: dict(_shots(path, scene.keys)) for path in sorted(folder.glob("camera/[!.]*"))}
        return [camera_stream(name, shots, len(scene.keys)) for name, shots in streams.items() if shots]


def _load(path: Path) -> tuple[Any, list[Json]]:
    """The file's content, and its list of boxes, which newer versions of the tool put under `objs`."""
    content = read_json(path)
    with reading(path):
        records = content["objs"] if isinstance(content, dict) else content
        if not isinstance(records, list):
            raise ValueError("expected a list of objects")
    return content, records


def _attributes(record: Json, human: bool) -> Json:
    given = {k: v for k, v in record.items() if k not in _OWN_KEYS and not isinstance(v, dict) and v != ""}
    if isinstance(given.get(_NOTE), str):
        note, *marks = _MARK.split(given[_NOTE])
        given |= {_NOTE: note or None, **dict(zip(marks[::2], marks[1::2], strict=True))}
    return stored_attributes(given, human, "sustechpoints")


def _shots(camera: Path, stems: Sequence[Any]) -> Iterator[tuple[int, Shot]]:
    """A frame's own calibration overrides the scene's."""
    images, calib = files_by_stem(camera, _IMAGE_SUFFIXES), camera.parent.parent / "calib" / "camera"
    whole = files_by_stem(calib, [".json"]).get(camera.name)
    by_frame = files_by_stem(calib / camera.name, [".json"])
    for frame, stem in enumerate(stems):
        if stem in images and (path := by_frame.get(stem, whole)):
            with reading(path):
                given = read_json(path)
                placed = rigid(
                    finite(given.get("lidar_to_camera") or given["extrinsic"], 12, 16).reshape(-1, 4)
                )
                if given.get("rect"):  # as converted from KITTI
                    placed = rigid(finite(given["rect"], 16).reshape(4, 4)) @ placed
                lens = finite(given["intrinsic"], 9, 12).reshape(3, -1)
                camera_model = pinhole(lens, image_size(images[stem]), placed)
            yield frame, (camera_model, images[stem])


def write_sustechpoints(scenes: Iterable[SceneEdits], output: Output) -> None:
    for edits in scenes:
        frames, added = edits.scene.frames, added_by_frame(edits)
        tracks = track_names(edits, one_class=False)
        if edits.source:
            stems = [edits.source.notes["frames"][str(frame.number)] for frame in frames]
        else:
            stems = frame_stems(frames)
        with files_in(output, delivered_folder(edits, output)) as put:
            for frame, stem in zip(frames, stems, strict=True):
                delivered = delivered_file(edits, name := f"label/{stem}.json")
                if delivered is None and frame.boxes is None:
                    continue
                records: list[Json] = []
                content, records = _load(delivered) if delivered else (records, records)
                places = [(frame.number, str(position)) for position in range(len(records))]
                kept = [
                    _describe(record, edits.before[place], new, tracks[new])
                    for record, place in zip(records, places, strict=True)
                    if (new := edits.after.get(place))
                ]
                records[:] = kept + [_describe({}, None, new, tracks[new]) for new in added[frame.number]]
                put(name, json.dumps(content, indent=2).encode())
                if edits.source is None and output.with_clouds:
                    put(f"lidar/{stem}.pcd", pcd_of(frame))


def _describe(record: Json, old: Cuboid | None, new: Cuboid, track: str | None) -> Json:
    """Writes what differs from the old box."""
    AXES.describe(record.setdefault("psr", {}), "scale", old, new)
    record["obj_type"] = new.label
    if old is None or track_name(old) != track:
        record["obj_id"] = track or ""
    spelling = {attribute_name(name, "sustechpoints"): name for name in record}
    changed = changed_attributes(old, new)
    if changed.keys() & {_NOTE, *MARKS}:
        now = attributes_of(new)
        parts = [str(now.get(_NOTE, "")), *(f"{mark}: {now[mark]}" for mark in MARKS if mark in now)]
        changed[_NOTE] = ", ".join(filter(None, parts)) or None
    if old is None or (old.centre, old.angles, old.size) != (new.centre, new.angles, new.size):
        changed[_BY_MACHINE] = None
    for name, value in changed.items():
        if value is None:
            record.pop(spelling.get(name, name), None)
        elif name not in (*MARKS, *_OWN_KEYS):
            record[spelling.get(name, name)] = value
    return record


FORMAT = LabelFormat("sustechpoints", SustechScenes, write_sustechpoints, holds_marks=True)
