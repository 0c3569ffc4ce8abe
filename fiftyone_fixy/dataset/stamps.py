"""Tells whether a scene's stored results are up to date.

A stamp is a digest of all that they depend on, written with them. Times of change would not do:
a tag or a verdict moves them, and a raw edit does not.
"""

import json
import re
from collections import Counter
from hashlib import blake2b

import bson
import numpy as np
from bson import ObjectId
from pymongo.collection import Collection

from ..geometry import NDArrayBool
from ..scene.counts import AuditCount
from .names import RunFields
from .reading import StoredScene

_NOT_DATA = ("in_view", "cloud_stamp")  # another machine may lack the clouds, or have copies


def scene_stamp(stored: StoredScene, recipe: str) -> str:
    """`recipe` stands for everything but the scene: the model and the settings."""
    view = stored.scene.frames.in_view.tobytes() + stored.scene.boxes.in_view.tobytes()
    clouds = stored.scene.frames.cloud_stamp
    recipe += repr((stored.skipped, None if clouds is None else clouds.tolist()))
    return data_stamp(stored) + blake2b(recipe.encode() + view, digest_size=8).hexdigest()


def data_stamp(stored: StoredScene) -> str:
    """The part of a stamp that depends on the scene alone, whatever the view and the recipe."""
    scene, digest = stored.scene, blake2b(digest_size=8)
    on_images = [table for camera in scene.cameras for table in camera.detections.values()]
    lenses = dict.fromkeys(lens for camera in scene.cameras for lens in camera.calibration if lens)
    tables = scene.frames, scene.boxes, *on_images
    columns = [column for table in tables for name, column in vars(table).items() if name not in _NOT_DATA]
    columns += [matrix for lens in lenses for matrix in (lens.intrinsics, lens.camera_from_frame.matrix)]
    for column in (*columns, scene.sensor_origin):
        if isinstance(column, np.ndarray) and column.dtype != object:
            digest.update(np.ascontiguousarray(column).tobytes())
    for values in (*scene.boxes.attributes.values(), *(table.label for table in on_images)):
        digest.update(repr(values.tolist()).encode())
    names = [scene.name, scene.classes, stored.sample_ids, scene.boxes.label_id.tolist(), scene.inputs]
    track_ids = [values for _, values in stored.ids.values()]
    digest.update(bson.encode({"names": names, "tracks": track_ids}))
    return digest.hexdigest()


def with_counts(stamp: str, counts: Counter[str]) -> str:
    """The stamp as it is written: followed by what the gate must know of that scene's audit."""
    return stamp + json.dumps({each.name: int(counts[each]) for each in AuditCount if counts[each]})


def stamped_counts(collection: Collection, stored: StoredScene, key: str) -> Counter[AuditCount] | None:
    """The highest of each among the samples in view. None if a release before 0.3 scored any of them."""
    frames, counts = stored.scene.frames, Counter[AuditCount]()
    shown = {"_id": {"$in": list(map(ObjectId, set(frames.sample_id[frames.in_view])))}}
    for stamp in stored.plan.samples(collection).distinct(RunFields(key).stamp, shown):
        _, brace, rest = (stamp or "").partition("{")
        if not brace:
            return None
        written = json.loads(brace + rest)
        counts |= Counter({each: written.get(each.name, 0) for each in AuditCount})
    return counts


def is_stamped(collection: Collection, stored: StoredScene, key: str, stamp: str) -> bool:
    """Whether every sample in view carries this stamp or, given a `data_stamp`, one that starts with it."""
    frames, field = stored.scene.frames, RunFields(key).stamp
    other = {
        "_id": {"$in": list(map(ObjectId, set(frames.sample_id[frames.in_view])))},
        field: {"$not": re.compile(f"^{stamp}")},
    }
    return stored.plan.samples(collection).find_one(other, ["_id"], hint="_id_") is None


def count_unset(collection: Collection, stored: StoredScene, frames: NDArrayBool, field: str) -> int:
    """How many of these frames, (f,), have no value in one of a run's fields."""
    ids = [stored.sample_ids[frame] for frame in np.flatnonzero(frames)]
    return collection.count_documents({"_id": {"$in": ids}, field: None}, hint="_id_")
