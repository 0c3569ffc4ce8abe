"""Tells whether a scene's stored results are up to date.

A stamp is a digest of all that they depend on, written with them. Times of change would not do:
a tag or a verdict moves them, and a raw edit does not.
"""

from hashlib import blake2b

import bson
import numpy as np
from pymongo.collection import Collection

from .names import RunFields
from .reading import StoredScene


def scene_stamp(stored: StoredScene, recipe: str) -> str:
    """`recipe` stands for everything but the scene: the model and the settings."""
    scene = stored.scene
    digest = blake2b(recipe.encode(), digest_size=8)
    on_images = [table for camera in scene.cameras for table in camera.detections.values()]
    lenses = dict.fromkeys(lens for camera in scene.cameras for lens in camera.calibration if lens)
    columns = [column for table in (scene.frames, scene.boxes, *on_images) for column in vars(table).values()]
    columns += [matrix for lens in lenses for matrix in (lens.intrinsics, lens.camera_from_frame.matrix)]
    for column in (*columns, scene.sensor_origin):
        if isinstance(column, np.ndarray) and column.dtype != object:
            digest.update(np.ascontiguousarray(column).tobytes())
    for values in (*scene.boxes.attributes.values(), *(table.label for table in on_images)):
        digest.update(repr(values.tolist()).encode())
    names = [scene.name, scene.classes, stored.sample_ids, scene.boxes.label_id.tolist(), stored.skipped]
    track_ids = [values for _, values in stored.ids.values()]
    digest.update(bson.encode({"names": names, "tracks": track_ids}))
    return digest.hexdigest()


def is_stamped(collection: Collection, stored: StoredScene, key: str, stamp: str) -> bool:
    """Whether every sample in view carries this stamp."""
    ids = [stored.sample_ids[frame] for frame in np.flatnonzero(stored.scene.frames.in_view)]
    return (
        collection.find_one({"_id": {"$in": ids}, RunFields(key).stamp: {"$ne": stamp}}, ["_id"], hint="_id_")
        is None
    )
