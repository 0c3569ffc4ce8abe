"""Looks at a few frames before a run: are the boxes 3D, which frame are they in, are the poses sound?"""

from dataclasses import dataclass, replace

import numpy as np
from bson import ObjectId
from pymongo.collection import Collection

from ...errors import FixyError, Mention, Message, pass_option
from ...geometry import HEIGHT, NDArrayBool, NDArrayFloat, Y, Z, ground_position, transform_boxes
from .boxes import box_paths
from .documents import fetch_by_id, labels_of
from .layout import Layout
from .mixups import check_not_swapped
from .plan import ScenePlan
from .rig import Rig
from .scenes import BEYOND_LIDAR_M
from .shapes import in_image, is_2d, read_shapes
from .values import Document, attribute, column, dig, vectors

PAIRS = 16
PAIR_SPAN_S = 0.5
MIN_EGO_STEP_M = 1.5
STILL_M = 0.5
MIN_STILL_SHARE = 0.2
MIN_STILL_BOXES = 5
FAR_FROM_ORIGIN_M = 50.0
EMPTY_SURROUNDINGS_M = 150.0
MAX_USUAL_HEIGHT_M = 20.0
MAX_COMPARED_BOXES = 300


@dataclass(frozen=True)
class _Glimpses:
    """Pairs of frames a moment apart: rows 0 and 1, rows 2 and 3, and so on."""

    documents: list[Document]
    shapes: list[NDArrayFloat]

    def still_share(self, poses: NDArrayFloat, moved: bool = True) -> float:
        """The share of boxes that stay put while the ego drives, after the poses or as they are stored."""
        still = []
        for first in range(0, len(self.shapes), 2):
            pair = first, first + 1
            if np.linalg.norm(poses[first, :3, 3] - poses[first + 1, :3, 3]) > MIN_EGO_STEP_M:
                shapes = (transform_boxes(self.shapes[n], poses[n] if moved else np.eye(4)) for n in pair)
                before, after = (ground_position(boxes[:MAX_COMPARED_BOXES]) for boxes in shapes)
                still += (np.abs(before[:, None] - after).min(axis=1, initial=np.inf) < STILL_M).tolist()
        return float(np.mean(still)) if still else 0.0


def survey(
    collection: Collection, scenes: list[ScenePlan], others: Document | None
) -> tuple[Layout, list[str]]:
    """The layout with the boxes' frame settled, and notes on it. Raises where there is nothing to audit.

    `others` is a query for further samples to consult, where the scenes are only part of a dataset.
    """
    layout, rig = scenes[0].layout, scenes[0].rig
    notes = _check_boxes(collection, scenes)
    documents = _pairs(collection, scenes)
    if others is not None and layout.in_world is None:
        # An ego that waits at the origin cannot show that boxes are in the world, but other drives can.
        documents += [twin for document in _strided(collection, others, scenes[0]) for twin in [document] * 2]
    shapes = []
    for document in documents:
        found = [read_shapes(labels_of(document, source.field) or []) for source in layout.sources]
        shapes.append(np.concatenate([boxes[usable] for boxes, usable in found]))
    glimpses = _Glimpses(documents, shapes)

    if rig.pose_field:
        rig = _settle_sensor(rig, glimpses, notes)
    poses = rig.poses(documents)
    if rig.pose_field and np.isnan(poses).all() and any(dig(d, rig.pose_field) for d in documents):
        raise FixyError(
            Mention("pose_field", rig.pose_field),
            " holds no rigid transforms. "
            "It must hold StaticTransforms or 4x4 matrices, from the boxes' frame to the world.",
        )
    in_world = layout.in_world
    if in_world is None and (in_world := _in_world(glimpses, poses)):
        notes.append(
            Message(
                "The boxes appear to be in world coordinates. ",
                pass_option("in_world", False),
                " if they are not.",
            )
        )
    if not rig.pose_field and not in_world and any(scene.sequential for scene in scenes):
        notes.append(
            Message(
                "No poses: motion was measured relative to the sensor. ",
                pass_option("pose_field"),
                " if there are any.",
            )
        )
    return replace(layout, in_world=in_world, sensor_frame=rig.sensor_frame), notes


def _spread(scenes: list[ScenePlan], masks: list[NDArrayBool], number: int) -> list[tuple[ScenePlan, int]]:
    """Evenly spaced frames among those under each scene's mask."""
    ends = np.cumsum([mask.sum() for mask in masks])
    picks = np.unique(np.linspace(0, ends[-1] - 1, number).astype(int)) if ends[-1] else np.empty(0, int)
    owners = np.searchsorted(ends, picks, side="right")
    return [
        (scenes[n], np.flatnonzero(masks[n])[pick - ends[n]]) for n, pick in zip(owners, picks, strict=True)
    ]


def _fetch(collection: Collection, frames: list[tuple[ScenePlan, int]]) -> list[Document]:
    """In one query. A sample that is gone comes as an empty document."""
    if not frames:
        return []
    ids, like = [scene.take([row]).sample_ids[0] for scene, row in frames], frames[0][0]
    found = fetch_by_id(collection, ids, like.stages, _paths(like))
    return [found.get(sample_id, {}) for sample_id in ids]


def _paths(scene: ScenePlan) -> list[str]:
    return [*scene.rig.paths, *box_paths(scene.layout, scene.contents)]


def _pairs(collection: Collection, scenes: list[ScenePlan]) -> list[Document]:
    frames = []
    for scene, row in _spread(scenes, [scene.box_counts.sum(axis=1) > 0 for scene in scenes], PAIRS):
        later = min(int(np.searchsorted(scene.time_s, scene.time_s[row] + 0.9 * PAIR_SPAN_S)), len(scene) - 1)
        frames += [(scene, row), (scene, later if scene.sequential else row)]
    return _fetch(collection, frames)


def _strided(collection: Collection, query: Document, like: ScenePlan) -> list[Document]:
    """Evenly spaced samples, found in one walk along the index of ids."""
    stride, ids = collection.estimated_document_count() // (2 * PAIRS), list[ObjectId]()
    while len(ids) < 2 * PAIRS:
        after = {"_id": {"$gt": ids[-1]}} if ids else {}
        if not (found := collection.find_one(query | after, {"_id": True}, sort=[("_id", 1)], skip=stride)):
            break
        ids.append(found["_id"])
    return list(fetch_by_id(collection, ids, like.stages, _paths(like)).values())


def _check_boxes(collection: Collection, scenes: list[ScenePlan]) -> list[str]:
    layout, notes, has_id_attr, seen = scenes[0].layout, [], False, {}
    for n, source in enumerate(layout.sources):
        frames = _spread(scenes, [scene.box_counts[:, n] > 0 for scene in scenes], PAIRS)
        boxes = [box for d in _fetch(collection, frames) for box in labels_of(d, source.field) or ()]
        seen[source.field] = boxes
        named = Mention("label_field" if source.human else "pred_field", source.field)
        _check_slice(collection, scenes[0].rig, named, boxes)
        if not boxes:
            notes.append(f"The field {source.field!r} holds no boxes in these scenes.")
            continue
        _check_3d(collection, named, source.field, boxes)
        if layout.id_attr and not has_id_attr:
            has_id_attr = any(value is not None for value in attribute(boxes, layout.id_attr))
            has_id_attr = has_id_attr or _any_box(collection, source.field, {layout.id_attr: {"$ne": None}})
    if layout.id_attr and not has_id_attr:
        raise FixyError(
            Mention("id_attr", layout.id_attr),
            ": no box has that attribute. ",
            pass_option("id_attr", None),
            " to infer ids.",
        )
    return notes + check_not_swapped(layout, seen)


def _check_slice(collection: Collection, rig: Rig, named: Mention, boxes: list[Document]) -> None:
    """A camera's boxes are in another slice than the 3D ones, so they would pass for no labels at all."""
    if not rig.group_field:
        return
    if boxes and rig.group_slice in rig.cameras and all(map(in_image, boxes)):
        raise FixyError(named, f" holds 2D boxes in the slice {rig.group_slice!r}. Fixy needs 3D boxes.")
    name, boxed = f"{rig.group_field}.name", {f"{named.value}.detections.0": {"$exists": True}}
    if boxes or collection.find_one(boxed | {name: rig.group_slice}, ["_id"]):
        return
    if elsewhere := collection.find_one(boxed, [name]):
        raise FixyError(
            named,
            f" has boxes in the slice {dig(elsewhere, name)!r}, and none in {rig.group_slice!r}, "
            "which is audited. Choose a field of 3D boxes in that slice.",
        )


def _check_3d(collection: Collection, named: Mention, field: str, boxes: list[Document]) -> None:
    shapes, usable = read_shapes(boxes)
    sized = {
        "location.2": {"$type": "number"},
        "dimensions.0": {"$gt": 0},
        "dimensions.2": {"$type": "number"},
        "$or": [{"rotation": {"$in": [None, []]}}, {"rotation": {"$size": 3}}, {"quaternion": {"$size": 4}}],
    }
    if not usable.any() and not _any_box(collection, field, sized):
        problem = "only 2D boxes" if all(map(is_2d, boxes)) else "no usable 3D boxes"
        raise FixyError(
            named,
            f" holds {problem}. Each box needs a 3D location and positive dimensions, "
            "and its rotation, if any, must be three angles.",
        )
    if usable.any() and (height := np.median(shapes[usable, HEIGHT])) > MAX_USUAL_HEIGHT_M:
        raise FixyError(
            named, f" holds boxes that are usually {height:.0f} high. Fixy needs sizes in metres."
        )
    angles = vectors(column(boxes, "rotation"), 3, absent=0)[usable]
    about_y = (np.abs(angles[:, 1]) > 0.2) & (angles[:, 0] == 0) & (angles[:, 2] == 0)
    if 2 * about_y.sum() > len(about_y) and np.ptp(shapes[usable, Z]) > 2 * np.ptp(shapes[usable, Y]):
        raise FixyError(
            named,
            " holds boxes that turn about the y axis, as in a camera's coordinates. "
            "Fixy needs coordinates in which z points up.",
        )


def _any_box(collection: Collection, field: str, condition: Document) -> bool:
    """Asked of the whole collection before a refusal, since the frames looked at may be the odd ones."""
    query = {f"{field}.detections": {"$elemMatch": condition}}
    return collection.find_one(query, {"_id": True}) is not None


def _settle_sensor(rig: Rig, glimpses: _Glimpses, notes: list[str]) -> Rig:
    """Names suggest which frame the boxes are in; parked objects overrule them where they can."""
    frames = next(filter(None, map(rig.frames, glimpses.documents)), None)
    if frames and rig.sensor_frame is not None and rig.sensor_frame not in frames:
        raise FixyError(
            Mention("sensor_frame", rig.sensor_frame),
            f": no transforms lead from it to {rig.pose_field!r}. "
            f"Frames that do: {[name for name in frames if name]}.",
        )
    if not frames or len(frames) == 1 or rig.sensor_frame is not None:
        return rig
    suggested, other = (replace(rig, sensor_frame=name) for name in frames[:2])
    shares = [glimpses.still_share(option.poses(glimpses.documents)) for option in (suggested, other)]
    rig = other if _clearly_stiller(shares[1], shares[0]) else suggested
    notes.append(
        Message(
            f"Took the boxes to be in the frame {rig.sensor_frame!r}. ",
            pass_option("sensor_frame"),
            " if they are not.",
        )
    )
    return rig


def _in_world(glimpses: _Glimpses, poses: NDArrayFloat) -> bool:
    """World boxes lie out of any lidar's reach, or gather around the ego, or stand still as stored."""
    seen = [n for n, shapes in enumerate(glimpses.shapes) if len(shapes)]
    if not seen:
        return False
    places = [ground_position(glimpses.shapes[n]) for n in seen]
    egos = poses[seen, 0, 3] + 1j * poses[seen, 1, 3]
    from_origin = np.array([np.median(np.abs(place)) for place in places])
    from_ego = np.array([np.median(np.abs(place - ego)) for place, ego in zip(places, egos, strict=True)])
    if np.quantile(from_origin, 0.75) > BEYOND_LIDAR_M:
        return True
    if np.isnan(egos).all():
        return bool(np.quantile([np.abs(place).min() for place in places], 0.9) > EMPTY_SURROUNDINGS_M)
    posed, stored = glimpses.still_share(poses), glimpses.still_share(poses, moved=False)
    if _clearly_stiller(posed, stored):
        return False
    if (far := np.abs(egos) > FAR_FROM_ORIGIN_M).any():
        ratio = from_ego[far].sum() / max(from_origin[far].sum(), 1e-9)
        if not 0.5 < ratio < 2:
            return bool(ratio <= 0.5)
    # A car or two may well keep pace with the ego; a whole street does not.
    still_boxes = stored * float(np.mean([len(place) for place in places]))
    return _clearly_stiller(stored, posed) and still_boxes >= MIN_STILL_BOXES


def _clearly_stiller(share: float, other: float) -> bool:
    return share >= MIN_STILL_SHARE and share > 3 * other
