"""How one scene's labels are tied into tracks, and which ids new boxes and new tracks get."""

import math
from collections.abc import Iterable
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from bson import ObjectId
from pymongo.collection import Collection

from ...geometry import NDArrayInt, NDArrayObject, ground_position, transform_boxes
from ...scene import NO_IDENTITY, NONE
from ...tracking.identities import tracks_from_ids
from ..names import RunFields
from ..reading import StoredScene, fetch_frames
from ..reading.documents import labels_of
from ..reading.values import Document


def audited_tracks(collection: Collection, stored: StoredScene, key: str) -> NDArrayObject:
    """(n,) the track that the run gave each label, or None. The labels are the first source."""
    field, name, boxes = stored.scene.sources[0].field, RunFields(key).track, stored.scene.boxes
    paths = [f"{field}.detections.{attribute}" for attribute in ("_id", name)]
    tracks = {
        (frame, label.get("_id")): label.get(name)
        for frame, sample in fetch_frames(collection, stored.plan, paths)
        for label in labels_of(sample, field) or ()
    }
    found = np.array(list(map(tracks.get, zip(boxes.frame.tolist(), boxes.label_id, strict=True))), object)
    found[~stored.scene.human] = None
    return found


class TrackIds:
    """An attribute whose values follow no object is never copied, or the labels would look tracked."""

    def __init__(
        self, collection: Collection, stored: StoredScene, key: str, replaced: Iterable[Document] = ()
    ) -> None:
        """New numbers avoid those in use, and those of the `replaced` boxes, which a revert brings back."""
        self._collection, self._stored, self._key, self._numbers = collection, stored, key, {}
        scene, replaced = stored.scene, list(replaced)
        tracks = {name: self._tracks_by(codes) for name, (codes, _) in stored.ids.items()}
        self._following = [n for n, track in tracks.items() if not scene.sequential or (track != NONE).any()]
        self._unique = [
            name
            for name, (codes, values) in stored.ids.items()
            if name not in self._following and (codes != NO_IDENTITY).sum() == len(values)
        ]
        for name, (_, values) in stored.ids.items():
            used = [*values, *(box.get(name) for box in replaced)]
            if numbers := [n for n in used if isinstance(n, int | float) and math.isfinite(n)]:
                self._numbers[name] = count(int(max(numbers)) + 1)

        self.tracked = stored.id_attr in self._following
        self._track = tracks.get(stored.id_attr or "", np.full(len(scene.boxes), NONE))
        named = self._track != NONE
        self.per_class = len(np.unique(self._track[named])) > len(np.unique(scene.boxes.identity[named]))

    def track_of(self, row: int) -> NDArrayInt:
        """The labels on this one's object in order of time: by their ids, or else as the run linked them."""
        if self._track[row] != NONE:
            return np.flatnonzero(self._track == self._track[row])
        if self._audited[row] is None:
            return np.array([row])
        return np.flatnonzero((self._audited == self._audited[row]) & (self._track == NONE))

    def of_label(self, row: int) -> Document:
        """The ids that put a box on this label's track."""
        columns = ((name, *self._stored.ids[name]) for name in self._following)
        return {name: values[codes[row]] for name, codes, values in columns if codes[row] != NO_IDENTITY}

    def of_new_track(self) -> Document:
        return {name: self._unused(name) for name in self._following}

    def of_new_box(self) -> Document:
        """Those that every box has for itself. One that counts a frame's boxes is left unset."""
        return {name: self._unused(name) for name in self._unique}

    def _unused(self, name: str) -> Any:
        if name in self._numbers:
            return next(self._numbers[name])
        if isinstance(example := self._stored.ids[name][1][0], dict):
            return example | {"_id": ObjectId()}
        return ObjectId() if isinstance(example, ObjectId) else str(ObjectId())

    def _tracks_by(self, codes: NDArrayInt) -> NDArrayInt:
        scene = self._stored.scene
        boxes, poses = scene.boxes, scene.frames.world_from_frame
        if not scene.sequential:
            return np.full(len(boxes), NONE)
        world = boxes.shape if poses is None else transform_boxes(boxes.shape, poses[boxes.frame])
        time_s = scene.frames.time_s[boxes.frame]
        return tracks_from_ids(codes, boxes.class_code, boxes.frame, time_s, ground_position(world))[0]

    @cached_property
    def _audited(self) -> NDArrayObject:
        return audited_tracks(self._collection, self._stored, self._key)
