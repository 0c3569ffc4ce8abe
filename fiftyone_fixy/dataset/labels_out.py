"""Any dataset's labels for an export: whole cuboids with every attribute, scene by scene."""

import logging
import math
from collections.abc import Container, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..errors import FixyError
from ..geometry import SE3, NDArrayFloat, PinholeCamera
from ..scene.findings import Vector
from ..sensors import cloud_files
from .reading import Layout, ScenePlan, StoredScene, fetch_frames, read_scene
from .reading.documents import labels_of, visible_ids
from .reading.identities import track_key
from .reading.shapes import SHAPE_ATTRIBUTES, read_cuboids, undo_kitti_zoo
from .reading.values import Document, dig, numbers
from .source_copy import SOURCE_COPY_FIELD

if TYPE_CHECKING:
    from fiftyone.core.collections import SampleCollection

logger = logging.getLogger(__name__)

_NOT_ATTRIBUTES = {*SHAPE_ATTRIBUTES, "label", "confidence", "original_id", "source_id", "index", "instance"}
_NOT_ATTRIBUTES |= {"attributes", "tags", "bounding_box", "mask", "mask_path"}


@dataclass(frozen=True, eq=False)
class Cuboid:
    label: str
    centre: Vector
    size: Vector  # along its own x, y and z
    angles: Vector  # FiftyOne's: about its own x, then y, then z
    track: Hashable  # None without one
    original_id: str | None
    source_id: str | None
    confidence: float | None
    attributes: Mapping[str, Any]  # JSON values

    @property
    def turn(self) -> Rotation:
        return Rotation.from_euler("XYZ", self.angles)

    @property
    def pose(self) -> SE3:
        return SE3.from_rotation(self.turn.as_matrix(), self.centre)

    @property
    def upright(self) -> NDArrayFloat:
        """(7,) for formats that have no roll or pitch."""
        stored = {"location": list(self.centre), "dimensions": list(self.size), "rotation": list(self.angles)}
        return np.asarray(read_cuboids([stored])[0])


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    number: int  # the source's, or else its position in the scene
    time_s: float
    stamp: float  # its time as stored, in any unit
    file: str | None  # the source's name for it
    cloud: Path | None
    world_from_frame: SE3 | None
    boxes: list[Cuboid] | None  # None where it is not labelled
    source_copy: str | None

    @property
    def file_name(self) -> str | None:
        """Without any folder."""
        return self.file and (PureWindowsPath(self.file).name or None)


@dataclass(frozen=True)
class LabelledScene:
    name: str
    frames: list[LabelledFrame]  # those in view
    cameras: list[PinholeCamera]


def cuboid_of(box: Document, id_attr: str | None = "index", computed: Container[str] = ()) -> Cuboid | None:
    """None for a box without a 3D shape. The `computed` attributes are left out."""
    centre, size = numbers(box.get("location")), numbers(box.get("dimensions"))
    angles = numbers(box.get("rotation") or [0, 0, 0])
    if box.get("quaternion"):  # overrides the angles, as in the viewer
        turn = numbers(box["quaternion"])
        sound = len(turn) == 4 and np.linalg.norm(turn) > 0
        angles = Rotation.from_quat(turn).as_euler("XYZ") if sound else turn[:0]
    shape = [tuple(part.tolist()) for part in (centre, size, angles)]
    if not all(len(part) == 3 and all(map(math.isfinite, part)) for part in shape):
        return None
    values = {name: dig(entry, "value") for name, entry in (box.get("attributes") or {}).items()} | box
    attributes = {
        name: plain
        for name, value in values.items()
        if not (name in _NOT_ATTRIBUTES or name in computed or name == id_attr or name.startswith("_"))
        if (plain := _plain(value)) is not None
    }
    track = track_key(values.get(id_attr)) if id_attr else None
    ids = [None if box.get(name) is None else str(box[name]) for name in ("original_id", "source_id")]
    label, confidence = str(box.get("label") or "unnamed"), _plain(box.get("confidence"))
    return Cuboid(label, shape[0], shape[1], shape[2], track, ids[0], ids[1], confidence, attributes)


def read_labels(samples: "SampleCollection", given: Mapping[str, Any]) -> Iterator[LabelledScene]:
    """What a dataset or view holds. Fields that are not `given` are those of an audit, or else guessed."""
    from .reading.listing import REPEATED_FRAMES
    from .reading.planning import plan_scenes
    from .runs import computed_attributes

    plan, dataset = plan_scenes(samples, _layout(samples, given)), samples._root_dataset
    if repeated := plan.counts[REPEATED_FRAMES]:
        raise FixyError(f"{repeated} frames have the scene and time of another. Leave them out with a view.")
    computed = computed_attributes(dataset)
    for piece in plan.scenes:
        stored = read_scene(dataset._sample_collection, piece)
        named = list(_frames(dataset._sample_collection, piece, stored, computed))
        lenses = (next(filter(None, camera.calibration), None) for camera in stored.scene.cameras)
        cameras = [lens for lens in lenses if lens]
        if piece.sequential:
            yield LabelledScene(piece.name, [frame for _, frame in named], cameras)
        else:
            yield from (LabelledScene(name, [frame], cameras) for name, frame in named)


def _layout(samples: "SampleCollection", given: Mapping[str, Any]) -> Layout:
    from .reading.guess import guess_layout
    from .runs import list_records

    used = [Layout.from_dict(run.layout) for run in list_records(samples)]
    fields = ("label_field", "scene_field", "time_field", "pose_field")
    usable = [
        layout
        for layout in used
        if layout.label_field and all(samples.has_field(path) for f in fields if (path := getattr(layout, f)))
    ]
    if unknown := sorted(given.keys() - Layout().to_dict().keys()):
        raise FixyError(f"An export takes no argument {unknown[0]!r}")
    base = usable[0] if usable else guess_layout(samples)
    clock = {"time_unit": None, "fps": None} if given.keys() & {"time_field", "time_unit", "fps"} else {}
    layout = Layout.from_dict(base.to_dict() | clock | dict(given) | {"pred_fields": ()})
    if layout.label_field is None:
        raise FixyError("No field of 3D labels was found. Name the one to export with label_field.")
    return layout


def _frames(
    collection: Any, piece: ScenePlan, stored: StoredScene, computed: set[str]
) -> Iterator[tuple[str, LabelledFrame]]:
    """Those in view, each with a name for it as a scene of its own."""
    layout, frames, visible = piece.layout, stored.scene.frames, visible_ids(collection, piece)
    field = layout.sources[0].field
    row_of = {sample_id: row for row, sample_id in enumerate(stored.sample_ids)}
    paths = [field, "filepath", "source_file", SOURCE_COPY_FIELD, layout.scene_field, layout.time_field]
    rising = frames.number is not None and frames.number[0] >= 0 and (np.diff(frames.number) > 0).all()
    numbered = frames.number is not None and (rising or not piece.sequential)
    shapeless = 0
    for _, sample in fetch_frames(collection, piece.take(piece.in_view), filter(None, paths)):
        row, boxes = row_of[sample["_id"]], None
        pose = None if frames.world_from_frame is None else SE3(frames.world_from_frame[row])
        if (listed := labels_of(sample, field)) is not None:
            shown = None if visible is None else visible.get((sample["_id"], 0))
            read = [
                cuboid_of(b, stored.id_attr, computed) for b in listed if shown is None or b["_id"] in shown
            ]
            boxes = [_in_sensor_axes(box, stored, pose) for box in read if box]
            shapeless += len(read) - len(boxes)
        clouds = cloud_files(sample.get("filepath") or "")
        cloud = clouds[0] if len(clouds) == 1 else None
        time_s, stamp = float(frames.time_s[row]) * piece.sequential, dig(sample, layout.time_field or "")
        position = row if piece.sequential else 0
        yield (
            str(dig(sample, layout.scene_field or "") or sample["_id"]),
            LabelledFrame(
                number=int(frames.number[row]) if frames.number is not None and numbered else position,
                time_s=time_s,
                stamp=stamp if isinstance(stamp, int | float) and not layout.fps else time_s,
                file=_text(sample.get("source_file")) or (cloud.name if cloud else None),
                cloud=cloud,
                world_from_frame=pose,
                boxes=boxes,
                source_copy=_text(sample.get(SOURCE_COPY_FIELD)),
            ),
        )
    if shapeless:
        logger.warning("Scene %r: left out %d labels that have no 3D shape", piece.name, shapeless)


def _in_sensor_axes(box: Cuboid, stored: StoredScene, world_from_frame: SE3 | None) -> Cuboid:
    if stored.axes.legacy:
        x, y, z = box.centre
        box = replace(box, centre=(x, y - box.size[1] / 2, z))
    if stored.axes.kitti_zoo:
        x, y, z, length, width, height, yaw = undo_kitti_zoo(box.upright[None])[0][0].tolist()
        box = replace(box, centre=(x, y, z), size=(length, width, height), angles=(0.0, 0.0, yaw))
    if stored.stored_from_scene is not None and world_from_frame is not None:
        pose = world_from_frame.inverse() @ box.pose
        angles = Rotation.from_matrix(pose.rotation).as_euler("XYZ")
        box = replace(box, centre=tuple(pose.translation.tolist()), angles=tuple(angles.tolist()))
    return box


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _plain(value: Any) -> Any:
    """As JSON, or None for what no label format holds."""
    if isinstance(value, list):
        return value if all(isinstance(item, str | int | float) for item in map(_plain, value)) else None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int) else None
