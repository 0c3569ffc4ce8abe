"""Making a new dataset from scenes, all or nothing, with raw inserts."""

import logging
import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from operator import length_hint
from pathlib import Path
from typing import Any

import fiftyone as fo
from bson import ObjectId

from ...collector import collector_paused
from ...errors import FixyError
from ...phrases import counted
from ...scene import Scene
from ..percent import percent_bar
from ..source_copy import SOURCE_COPY_FIELD, SourceFiles, drop_marks, save_copy
from .documents import LIDAR_SLICE, camera_documents, lidar_documents
from .draft import all_or_nothing
from .media import MediaFolder
from .replacing import LabelDigest, check_name
from .schema import Schema

__all__ = ["Drive", "check_name", "ingest_scenes"]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Drive:
    """A scene, and what a format knows beyond it. A value of None is left unset."""

    scene: Scene  # its `load_points` may give intensity as a fourth column
    sample_fields: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # a value for each frame
    cloud_paths: Sequence[Path | None] = ()  # .pcd files to use where they are
    source: SourceFiles | None = None
    temporary_images: bool = False  # the cameras' files move into the dataset's folder
    labels_only: bool = False  # nobody will see or edit it, so it gets no 3D scene, cloud or digest


def ingest_scenes(
    scenes: Iterable[Scene | Drive],
    name: str | None = None,
    *,
    overwrite: bool = False,
    force: bool = False,
    media_dir: str | Path | None = None,
    progress: Any = False,
    count: int | None = None,
    info: Mapping[str, Any] | None = None,
) -> fo.Dataset:
    """A new dataset with a sample for each frame; persistent if it is named, grouped if it has cameras.

    Scenes are taken one at a time, `count` of them if known. Their ids are kept where they are
    ObjectIds. Media files go in a new folder inside `media_dir`.
    """
    with all_or_nothing(name, overwrite, force, media_dir) as draft:
        dataset, media, schema, digest = draft.dataset, MediaFolder(draft.folder), Schema(), LabelDigest()
        total, done = count or length_hint(scenes) or math.inf, 0
        with percent_bar(progress) as report:

            def report_within_scene(share: float) -> None:
                report((done + share) / total)

            waiting = iter(scenes)
            while True:
                with collector_paused():  # also while a scene's files are parsed
                    if (scene := next(waiting, None)) is None:
                        break
                    drive = scene if isinstance(scene, Drive) else Drive(scene)
                    samples = _samples(drive, media, report_within_scene)
                    schema.observe(samples)
                    if not drive.labels_only:
                        digest.add(samples)
                    _insert(dataset, samples)
                done += 1
        if dataset._sample_collection.find_one({}, ["_id"]) is None:
            raise FixyError("Nothing was imported: the source holds no frames")
        if not schema.has_boxes:
            logger.warning("The source holds no boxes, so the dataset has frames but nothing to audit")
        schema.declare(dataset)
        dataset.info.update({**(info or {}), **digest.as_info()})
        dataset.save()
        return draft.publish()


def _samples(drive: Drive, media: MediaFolder, report: Callable[[float], None]) -> list[dict[str, Any]]:
    scene = replace(drive.scene, cameras=()) if drive.labels_only else drive.scene
    scene = media.take_images(scene) if drive.temporary_images else scene
    shared = [
        {"scene": scene.name, "frame": frame, "timestamp": time_s}
        for frame, time_s in enumerate(scene.frames.time_s.tolist())
    ]
    for name, values in drive.sample_fields.items():
        for fields, value in zip(shared, values, strict=True):
            if value is not None:
                fields[name] = value
    unwritten = [f"/{frame}.fo3d" for frame in range(len(shared))]
    views = unwritten if drive.labels_only else media.write_views(scene, drive.cloud_paths, report)
    lidar = lidar_documents(scene, views)
    samples = [fields | document for fields, document in zip(shared, lidar, strict=True)]
    if drive.source is not None:
        path = save_copy(media.source_folder, drive.source, samples)
        for sample in samples:
            sample[SOURCE_COPY_FIELD] = str(path)
    if proposed := drop_marks(samples):  # the copy has them, so that an export takes them out of the files
        logger.warning(
            "Scene %r: left out %s", scene.name, counted(proposed, "proposed box", "proposed boxes")
        )

    slices = {LIDAR_SLICE: dict(enumerate(samples))} if scene.cameras else {}
    for camera in scene.cameras:
        images = camera_documents(camera, lidar, media.blank_image)
        slices[camera.name] = {frame: shared[frame] | image for frame, image in images.items()}
        samples += slices[camera.name].values()
    groups = [ObjectId() for _ in shared]
    for name, members in slices.items():
        for frame, sample in members.items():
            sample["group"] = {"_cls": "Group", "_id": groups[frame], "name": name}
    return samples


def _insert(dataset: fo.Dataset, samples: list[dict[str, Any]]) -> None:
    now = datetime.now(timezone.utc)
    own = {"tags": [], "_dataset_id": dataset._doc.id, "created_at": now, "last_modified_at": now}
    if samples:
        dataset._sample_collection.insert_many(
            {**own, "_rand": 0.999 + 0.001 * random.random(), **sample} for sample in samples
        )
