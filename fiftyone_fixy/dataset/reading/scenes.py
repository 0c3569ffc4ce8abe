"""Reads one planned scene."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from bson import ObjectId
from pymongo.collection import Collection

from ...collector import collector_paused
from ...geometry import SE3, Column, NDArrayBool, NDArrayInt, ground_position
from ...scene import NO_IDENTITY, Boxes, Frames, Scene
from ...sensors import cloud_stamp
from .boxes import NO_CLASS, FieldBoxes, FieldReader, box_paths
from .cameras import read_cameras
from .documents import fetch_batches, labels_of, visible_ids
from .identities import choose_attribute
from .plan import ScenePlan
from .points import SceneClouds
from .poses import fill_gaps
from .stored import SkippedBox, StoredScene
from .values import Document, dig

BEYOND_LIDAR_M = 300.0
FRAME_NUMBER_FIELD = "frame"
DELETED_SAMPLES = "samples deleted during the run"
FLAT_BOXES = "2D boxes skipped"
WEAK_BOXES = "predictions under min_confidence, taken as absent"
BROKEN_BOXES = "broken boxes skipped"
UNLABELLED_FRAMES = "frames not labelled yet"
FILLED_POSES = "missing poses interpolated"
SCENES_WITHOUT_POSES = "scenes without poses"
KITTI_ZOO_BOXES = "boxes read in the KITTI zoo's axes"


@collector_paused()
def read_scene(collection: Collection, piece: ScenePlan) -> StoredScene:
    """The whole scene, with what the view hides marked as out of view."""
    layout, contents, counts = piece.layout, piece.contents, Counter[str]()
    rows, samples, fields = _read_columns(collection, piece)
    counts[DELETED_SAMPLES] = int(piece.in_view.sum() - piece.in_view[rows].sum())
    piece = piece.take(rows)
    sample_ids, visible = piece.sample_ids, visible_ids(collection, piece)

    boxes, position, classes = _merge(fields, piece, sample_ids, visible)
    id_attrs = [choose_attribute({n: ids[0] for n, ids in f.ids.items()}, layout.id_attr) for f in fields]
    boxes = replace(boxes, identity=_identities(fields, id_attrs))
    usable, weak, flat = (
        np.concatenate([vars(f)[name] for f in fields]) for name in ("usable", "weak", "flat")
    )
    lost = np.flatnonzero(~usable & boxes.in_view)
    skipped = zip(
        *(c[lost].tolist() for c in (boxes.frame, boxes.source, position, boxes.label_id)), strict=True
    )
    for cause, which in ((WEAK_BOXES, weak), (FLAT_BOXES, flat & ~weak), (BROKEN_BOXES, ~flat & ~weak)):
        counts[cause] = int(which[lost].sum())
    zoo = np.array([field.axes.kitti_zoo for field in fields])
    counts[KITTI_ZOO_BOXES] = int((zoo[boxes.source] & usable & boxes.in_view).sum())
    order = np.flatnonzero(usable)[np.argsort(boxes.frame[usable], kind="stable")]
    boxes = boxes.take(order)

    frames = _frames(piece, samples, np.column_stack([field.lengths >= 0 for field in fields]), counts)
    if layout.in_world and contents.as_stored:
        frames = replace(frames, world_from_frame=None)
    elif layout.in_world:
        frames, boxes = _out_of_world(frames, boxes)
    stored_from_scene = frames.world_from_frame if layout.in_world else None
    in_world = bool(layout.in_world) and stored_from_scene is None
    filepaths = [sample.get("filepath") or "" for sample in samples]
    stamps = np.array([cloud_stamp(path) if contents.clouds else 0 for path in filepaths], np.int64)
    frames = replace(frames, cloud_stamp=stamps if stamps.any() else None)
    cameras = read_cameras(collection, piece, samples, in_world, counts)
    counts += Counter()  # drops the zeros
    return StoredScene(
        scene=Scene(
            name=piece.name,
            sources=layout.sources,
            classes=classes,
            frames=frames,
            boxes=boxes,
            sequential=piece.sequential,
            in_world=in_world,
            load_points=SceneClouds(filepaths, counts, stored_from_scene) if stamps.any() else None,
            sensor_origin=piece.rig.sensor_origin(samples[0]) if samples and not in_world else None,
            cameras=cameras,
            inputs=[
                {name: s[path] for name, path in contents.inputs.items()} for s in samples if contents.inputs
            ],
        ),
        plan=piece,
        sample_ids=sample_ids,
        last_modified_at=[sample.get("last_modified_at") for sample in samples],
        position=position[order],
        skipped=[SkippedBox(*box) for box in skipped],
        counts=counts,
        stored_from_scene=stored_from_scene,
        axes=fields[0].axes,
        id_attr=id_attrs[0],
        ids={
            name: (np.pad(codes, (0, len(usable) - len(codes)), constant_values=NO_IDENTITY)[order], values)
            for name, (codes, values) in fields[0].ids.items()
        },
        stored_labels=_stored_labels(collection, piece) if piece.stages.edits else None,
    )


def _stored_labels(collection: Collection, piece: ScenePlan) -> dict[Any, str]:
    field = piece.layout.sources[0].field
    paths = [f"{field}.detections.{name}" for name in ("_id", "label")]
    samples = collection.find({"_id": {"$in": piece.sample_ids}}, paths)
    boxes = (box for sample in samples for box in labels_of(sample, field) or ())
    return {box.get("_id"): str(box.get("label") or NO_CLASS) for box in boxes}


def _read_columns(
    collection: Collection, piece: ScenePlan
) -> tuple[list[int], list[Document], list[FieldBoxes]]:
    """The rows that still exist, their samples without the boxes, and each source's boxes."""
    layout, contents = piece.layout, piece.contents
    asked = [contents, *[replace(contents, attributes=())] * len(layout.pred_fields)]
    readers = {
        source.field: FieldReader(wanted, layout.ignore_attr, layout.id_attr)
        for source, wanted in zip(layout.sources, asked, strict=False)
    }
    rows, samples = [], []
    paths = ["filepath", "last_modified_at", _number_field(piece), *piece.rig.paths]
    paths += contents.inputs.values()
    of_video = {"filepath": piece.video.filepath} if piece.video else {}
    for batch in fetch_batches(collection, piece, [*paths, *box_paths(layout, contents)]):
        rows += [row for row, _ in batch]
        for field, reader in readers.items():
            reader.add([labels_of(sample, contents.path(field), contents.list_name) for _, sample in batch])
        samples += [{path: dig(document, path) for path in paths} | of_video for _, document in batch]
    return rows, samples, [reader.finish() for reader in readers.values()]


def _number_field(piece: ScenePlan) -> str:
    return "frame_number" if piece.video else FRAME_NUMBER_FIELD


def _merge(
    fields: list[FieldBoxes],
    piece: ScenePlan,
    sample_ids: list[ObjectId],
    visible: dict[tuple[ObjectId, int], set[ObjectId]] | None,
) -> tuple[Boxes, NDArrayInt, tuple[str, ...]]:
    """Every stored box, source after source, with its position and the scene's classes."""

    def joined(name: str) -> Column:
        return np.concatenate([getattr(field, name) for field in fields])

    frame, label_id = joined("frame"), joined("label_id")
    source = np.repeat(np.arange(len(fields)), [len(field.shape) for field in fields])
    in_view = piece.in_view[frame]
    if visible is not None:
        rows = np.flatnonzero(in_view)
        places = zip(frame[rows].tolist(), source[rows].tolist(), label_id[rows], strict=True)
        shown = ((label, visible.get((sample_ids[f], s))) for f, s, label in places)
        in_view[rows] = [ids is None or label in ids for label, ids in shown]
    classes = sorted(
        {field.classes[c] for field in fields for c in np.unique(field.class_code[field.usable])}
    )
    code_of = {name: code for code, name in enumerate(classes)}
    boxes = Boxes(
        frame=frame,
        source=source,
        shape=joined("shape"),
        class_code=np.concatenate(
            [np.array([code_of.get(n, -1) for n in f.classes], int)[f.class_code] for f in fields]
        ),
        confidence=joined("confidence"),
        identity=np.full(len(frame), NO_IDENTITY),
        label_id=label_id,
        ignored=joined("ignored"),
        in_view=in_view,
        attributes={
            name: np.concatenate([values, np.full(len(frame) - len(values), None)])
            for name, values in fields[0].attributes.items()
        },
    )
    return boxes, joined("position"), tuple(classes)


def _identities(fields: list[FieldBoxes], id_attrs: list[str | None]) -> NDArrayInt:
    """Codes that differ between sources, since a tracker's id 3 is not the labellers' id 3."""
    columns, taken = [], 0
    for field, name in zip(fields, id_attrs, strict=True):
        codes, values = field.ids[name] if name else (np.full(len(field.shape), NO_IDENTITY), [])
        columns.append(np.where(codes == NO_IDENTITY, NO_IDENTITY, codes + taken))
        taken += len(values)
    return np.concatenate(columns)


def _frames(piece: ScenePlan, samples: list[Document], known: NDArrayBool, counts: Counter[str]) -> Frames:
    if piece.layout.label_field:
        counts[UNLABELLED_FRAMES] = int((~known[:, 0] & piece.in_view).sum())
    poses = piece.rig.poses(samples if piece.contents.dimensions == 3 else [{}] * len(samples))
    lacking = np.isnan(poses[:, 0, 0])
    filled = fill_gaps(poses, piece.time_s) if piece.sequential or not lacking.any() else None
    if filled is not None:
        counts[FILLED_POSES] = int((lacking & piece.in_view).sum())
    elif piece.layout.pose_field and piece.sequential and piece.contents.dimensions == 3:
        counts[SCENES_WITHOUT_POSES] = 1
    sample_ids = [piece.video.sample_id] * len(piece) if piece.video else piece.sample_ids
    numbers = [sample[_number_field(piece)] for sample in samples]
    number = np.array(numbers, int) if all(isinstance(each, int) for each in numbers) else None
    return Frames(
        np.array(list(map(str, sample_ids)), object), piece.time_s, known, piece.in_view, filled, number
    )


def _out_of_world(frames: Frames, boxes: Boxes) -> tuple[Frames, Boxes]:
    """World boxes as the sensor saw them. Poses that put it nowhere near them are placeholders."""
    if frames.world_from_frame is None or not len(boxes):
        return frames, boxes
    shape = SE3(frames.world_from_frame[boxes.frame]).untransform_boxes(boxes.shape)
    if np.median(np.abs(ground_position(shape))) > BEYOND_LIDAR_M:
        return replace(frames, world_from_frame=None), boxes
    return frames, replace(boxes, shape=shape)
