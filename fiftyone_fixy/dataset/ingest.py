"""Making a new dataset from scenes, all or nothing, with raw inserts."""

import random
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import fiftyone as fo
import fiftyone.core.utils as fou
import numpy as np
from bson import ObjectId

from ..errors import FixyError
from ..scene import Scene
from .collector import collector_paused
from .ingest_documents import Camera, Document, camera_documents, lidar_documents
from .ingest_media import MediaFolder

LIDAR_SLICE, CAMERA_SLICE = "lidar", "camera"
RESERVED_ATTRIBUTES = {*dir(fo.Detection), "location", "dimensions", "rotation", "quaternion", "instance"}
RESERVED_FIELDS = {
    *dir(fo.Sample),
    "id",
    "filepath",
    "tags",
    "metadata",
    "created_at",
    "last_modified_at",
    "media_type",
}
RESERVED_FIELDS |= {"scene", "frame", "frames", "timestamp", "pose", "sample_token"}
RESERVED_FIELDS |= {"group", "intrinsics", "extrinsics"}

_FIELD_TYPES = {bool: fo.BooleanField, int: fo.IntField, float: fo.FloatField, str: fo.StringField}


@dataclass(frozen=True)
class Drive:
    """A scene, and what a format knows beyond it. A value of None is left unset."""

    scene: Scene  # its `load_points` may give intensity as a fourth column
    sample_fields: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # a value for each frame
    box_attributes: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # a value for each box
    camera: Camera | None = None
    cloud_paths: Sequence[Path | None] = ()  # .pcd files to use where they are


def ingest_scenes(
    scenes: Iterable[Scene | Drive],
    name: str | None = None,
    *,
    overwrite: bool = False,
    media_dir: str | Path | None = None,
    progress: Any = False,
    count: int | None = None,
    info: Mapping[str, Any] | None = None,
) -> fo.Dataset:
    """A new dataset with a sample for each frame; persistent if it is named.

    Scenes are taken one at a time, `count` of them if known. Their ids are kept where they are
    ObjectIds. Media files go in a new folder inside `media_dir`.
    """
    with _all_or_nothing(name, overwrite, media_dir) as (dataset, media):
        with fou.ProgressBar(total=count, progress=progress, iters_str="scenes") as bar:
            for scene in bar(scenes):
                with collector_paused():
                    _insert(dataset, media, scene if isinstance(scene, Drive) else Drive(scene))
        dataset.info.update(info or {})
        dataset.save()
        dataset.reload()
        if dataset.has_field("scene"):
            dataset.create_index([("scene", 1), ("timestamp", 1)])
    return dataset


def check_name(name: str | None, overwrite: bool) -> None:
    """Refuses a name that cannot be given to a new dataset."""
    if name is None or (overwrite and fo.dataset_exists(name)):
        return
    if fo.dataset_exists(name):
        raise FixyError(
            f"A dataset named {name!r} exists. Choose another name, or replace it with overwrite=True "
            "(--overwrite)."
        )
    try:
        fo.core.dataset._validate_dataset_name(name)
    except ValueError as error:
        raise FixyError(f"Cannot name a dataset {name!r}: {error}") from error


@contextmanager
def _all_or_nothing(
    name: str | None, overwrite: bool, media_dir: str | Path | None
) -> Iterator[tuple[fo.Dataset, MediaFolder]]:
    check_name(name, overwrite)
    draft = f"{fou.to_slug(name or 'scenes')[:60]}-{uuid.uuid4().hex[:8]}"
    folder = Path(media_dir or Path(fo.config.default_dataset_dir, "fixy")).expanduser().resolve() / draft
    # Until it is whole it is not persistent, so FiftyOne clears it away even if this process is killed.
    dataset = fo.Dataset(f"importing-{draft}" if name else draft)
    try:
        folder.mkdir(parents=True)
        yield dataset, MediaFolder(folder)
        check_name(name, overwrite)
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        dataset.delete()
        if isinstance(error, OSError):
            raise FixyError(f"Nothing was imported: {error}") from error
        raise
    if name is not None:
        dataset.persistent = True
        if overwrite and fo.dataset_exists(name):
            fo.delete_dataset(name)
        dataset.name = name


def _insert(dataset: fo.Dataset, media: MediaFolder, drive: Drive) -> None:
    scene = drive.scene
    shared = [
        {"scene": scene.name, "frame": frame, "timestamp": time_s}
        for frame, time_s in enumerate(scene.frames.time_s.tolist())
    ]
    for name, values in drive.sample_fields.items():
        for document, value in zip(shared, values, strict=True):
            document[name] = value
    clouds = media.write_views(scene, drive.cloud_paths)
    slices = {LIDAR_SLICE: lidar_documents(scene, drive.box_attributes, clouds)}
    if drive.camera is not None:
        paths = media.find_images(drive.camera.image_paths, drive.camera.size_px)
        slices[CAMERA_SLICE] = camera_documents(drive.camera, slices[LIDAR_SLICE], paths)
        for frame in range(len(shared)):
            group = ObjectId()
            for name, documents in slices.items():
                documents[frame]["group"] = {"_cls": "Group", "_id": group, "name": name}

    now = datetime.now(timezone.utc)
    own = {"tags": [], "_dataset_id": dataset._doc.id, "created_at": now, "last_modified_at": now}
    samples = [
        {**own, "_rand": 0.999 + 0.001 * random.random(), **fields, **document}
        for documents in slices.values()
        for fields, document in zip(shared, documents, strict=True)
    ]
    _declare(dataset, drive, shared)
    if samples:
        dataset._sample_collection.insert_many(samples)


def _declare(dataset: fo.Dataset, drive: Drive, shared: list[Document]) -> None:
    """Raw inserts do not extend the schema, and a sample with an undeclared field cannot be loaded."""
    scene, camera = drive.scene, drive.camera
    if dataset.media_type is None and camera is None:
        dataset.media_type = "3d"
    elif dataset.media_type is None:
        dataset.add_group_field("group", default=LIDAR_SLICE)
        dataset.add_group_slice(LIDAR_SLICE, "3d")
        dataset.add_group_slice(CAMERA_SLICE, "image")

    declared = dataset.get_field_schema(flat=True)

    def declare(path: str, values: Iterable[Any]) -> None:
        example = None if path in declared else next((value for value in values if value is not None), None)
        if type(example) in _FIELD_TYPES:
            dataset.add_sample_field(path, _FIELD_TYPES[type(example)])

    for name in shared[0] if shared else ():
        declare(name, (document[name] for document in shared))
    embedded: dict[str, Any] = {source.field: fo.Detections for source in scene.sources}
    if scene.frames.world_from_frame is not None:
        embedded["pose"] = fo.StaticTransform
    if camera is not None:
        embedded |= {"intrinsics": fo.PinholeCameraIntrinsics, "extrinsics": fo.StaticTransform}
        embedded |= dict.fromkeys(camera.fields, fo.Detections)
    for name, kind in embedded.items():
        if name not in declared:
            dataset.add_sample_field(name, fo.EmbeddedDocumentField, embedded_doc_type=kind)

    # Only declared attributes get a filter in the App's sidebar.
    for position, source in enumerate(scene.sources):
        rows = np.flatnonzero(scene.boxes.source == position).tolist()
        declare(f"{source.field}.detections.ignore", [True] if scene.boxes.ignored[rows].any() else [])
        for name, values in drive.box_attributes.items():
            declare(f"{source.field}.detections.{name}", (values[row] for row in rows))
    for name, boxes in camera.fields.items() if camera else ():
        declare(f"{name}.detections.ignore", [True] if boxes.ignored.any() else [])
