"""Reads a few labels as they are now, to tell later whether somebody has edited them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import fiftyone as fo
import numpy as np
from bson import ObjectId

from ...geometry import NDArrayFloat
from ...scene import BoxRef
from ..reading import read_shapes
from ..reading.identities import Identities
from ..reading.values import dig
from .rewriting import labels_in


class SeenBox(NamedTuple):
    box: BoxRef
    names: str  # its class and track ids, only ever compared
    shape: tuple[float, ...]


def look_at(dataset: fo.Dataset, boxes: Iterable[BoxRef], id_attr: str | None) -> tuple[SeenBox, ...]:
    """Those that are gone or not 3D are left out."""
    wanted: dict[tuple[str, str], set[str]] = defaultdict(set)
    for box in boxes:
        wanted[box.sample_id, box.field].add(box.label_id)
    if not wanted:
        return ()
    query = {"_id": {"$in": [ObjectId(sample_id) for sample_id, _ in wanted]}}
    fields = sorted({field for _, field in wanted})
    found = [
        (BoxRef(str(sample["_id"]), field, str(label["_id"])), label)
        for sample in dataset._sample_collection.find(query, fields)
        for field in fields
        for label in labels_in(sample, field)
        if str(label["_id"]) in wanted.get((str(sample["_id"]), field), ())
    ]
    shapes, usable = read_shapes([label for _, label in found])
    seen = []
    for row in np.flatnonzero(usable):
        box, label = found[row]
        values = (
            dig(label, f"{name}._id") or label.get(name)
            for name in ("label", *Identities.attributes(id_attr))
        )
        names = " ".join(str(value) for value in values if value is not None)
        seen.append(SeenBox(box, names, tuple(shapes[row].round(6).tolist())))
    return tuple(seen)


def shapes_in(dataset: fo.Dataset, field: str, sample_ids: Iterable[str]) -> dict[str, NDArrayFloat]:
    """The (n, 7) boxes of each sample that still exists and has been labelled."""
    query = {"_id": {"$in": [ObjectId(sample_id) for sample_id in set(sample_ids)]}, field: {"$ne": None}}
    boxes = {}
    for sample in dataset._sample_collection.find(query, [field]):
        shapes, usable = read_shapes(labels_in(sample, field))
        boxes[str(sample["_id"])] = shapes[usable]
    return boxes
