"""The user's track ids, under whichever attribute they are kept."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import count
from typing import Any

import numpy as np
from bson import ObjectId

from ...geometry import NDArrayInt
from ...scene import NO_IDENTITY
from .values import Document, attribute

# In order of trust. `index` comes last because it often merely counts the boxes of a frame.
USUAL_ID_ATTRIBUTES = ("instance", "track_id", "tracking_id", "instance_token", "instance_id", "index")


class Identities:
    """Collects one field's ids, batch by batch."""

    def __init__(self, id_attr: str | None) -> None:
        self._id_attr = id_attr
        self._size = 0
        self._codes: dict[str, list[tuple[int, NDArrayInt]]] = defaultdict(list)  # batches, by first row
        self._keys: dict[str, dict[Hashable, int]] = defaultdict(lambda: defaultdict(count().__next__))

    @staticmethod
    def attributes(id_attr: str | None) -> tuple[str, ...]:
        return tuple(dict.fromkeys([id_attr, *USUAL_ID_ATTRIBUTES])) if id_attr else USUAL_ID_ATTRIBUTES

    def add(self, detections: list[Document]) -> None:
        present = {self._id_attr}.union(*detections)
        for name in self.attributes(self._id_attr):
            if name in present:
                values = attribute(detections, name)
                plain = set(map(type, values)) == {int} and -1 not in values
                keys = values if plain else map(track_key, values)
                code_of = self._keys[name]
                codes = [NO_IDENTITY if key is None else code_of[key] for key in keys]
                self._codes[name].append((self._size, np.array(codes, int)))
        self._size += len(detections)

    def columns(self) -> dict[str, tuple[NDArrayInt, list[Any]]]:
        """For each attribute in use: every box's code or NO_IDENTITY, and the stored value of each code."""
        columns = {}
        for name in self.attributes(self._id_attr):
            if self._keys.get(name):
                codes = np.full(self._size, NO_IDENTITY)
                for start, batch in self._codes[name]:
                    codes[start : start + len(batch)] = batch
                columns[name] = codes, [_stored(name, key) for key in self._keys[name]]
        return columns


def choose_attribute(codes: dict[str, NDArrayInt], id_attr: str | None) -> str | None:
    """The attribute that tracks objects: the user's choice, or the first whose values mostly recur.

    An `instance` that only ties a box to its camera images, new in each frame, thus yields to `index`.
    """
    if id_attr in codes:
        return id_attr
    identified = max((int((column != NO_IDENTITY).sum()) for column in codes.values()), default=0)
    for name, column in codes.items():
        uses = np.bincount(column[column != NO_IDENTITY])
        if 2 * uses[uses > 1].sum() >= identified:
            return name
    return next(iter(codes), None)


def track_key(value: Any) -> Hashable:
    """None for what names no track: -1, NaN, an empty string, a list."""
    if isinstance(value, dict):
        value = value.get("_id")
    if isinstance(value, int | float):
        return value if value == value and value != -1 else None
    return value if isinstance(value, str | ObjectId) and value != "" else None


def _stored(name: str, key: Hashable) -> Any:
    return {"_id": key, "_cls": "Instance"} if name == "instance" and isinstance(key, ObjectId) else key
