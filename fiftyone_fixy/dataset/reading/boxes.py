"""One field's raw detections, batch by batch, into columns."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import numpy as np

from ...geometry import NDArrayBool, NDArrayFloat, NDArrayInt, NDArrayObject, Y
from .identities import USUAL_ID_ATTRIBUTES, Identities
from .layout import Contents, Layout
from .shapes import SHAPE_ATTRIBUTES, Axes, is_2d, read_cuboids, undo_kitti_zoo, usable
from .values import Document, attribute, column, is_set, rows_where, vectors

NO_CLASS = "unnamed"

_SHAPES = {3: SHAPE_ATTRIBUTES, 2: ("bounding_box",), 0: ()}


@dataclass(frozen=True)
class FieldBoxes:
    """A row for each stored box of one field, usable or not, in order of frame and position."""

    lengths: NDArrayInt  # (f,) of each frame's list, or -1 where the field is None
    label_id: NDArrayObject
    shape: NDArrayFloat  # (n, 7) cuboids, (n, 4) left, top, width and height, or (n, 0) for classifications
    usable: NDArrayBool
    weak: NDArrayBool  # under the floor of confidence, and so not usable
    flat: NDArrayBool  # a 2D box among 3D ones
    class_code: NDArrayInt  # position in `classes`
    confidence: NDArrayFloat
    ignored: NDArrayBool
    classes: list[str]
    attributes: dict[str, NDArrayObject]
    ids: dict[str, tuple[NDArrayInt, list[Any]]]  # see Identities.columns
    axes: Axes

    @property
    def frame(self) -> NDArrayInt:
        return np.repeat(np.arange(len(self.lengths)), self.lengths.clip(0))

    @property
    def position(self) -> NDArrayInt:
        sizes = self.lengths.clip(0)
        return np.arange(len(self.shape)) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def label_paths(fields: Iterable[str], contents: Contents, named: Iterable[str | None]) -> list[str]:
    """The paths to fetch, with these attributes. Masks and the other attributes stay in the database."""
    names = ["_id", "label", "confidence", *_SHAPES[contents.dimensions]]
    names += [path for name in named if name for path in (name, f"attributes.{name}")]
    return [f"{contents.labels_path(field)}.{name}" for field in fields for name in names]


def box_paths(layout: Layout, contents: Contents) -> list[str]:
    fields = [source.field for source in layout.sources]
    ids = [f"{contents.labels_path(field)}.{name}" for field in fields for name in USUAL_ID_ATTRIBUTES]
    usual = label_paths(fields, contents, [layout.id_attr, layout.ignore_attr])
    named = dict.fromkeys(spelling for name in contents.attributes for spelling in _spellings(name))
    return [*ids, *usual, *label_paths(fields[:1], contents, named)]


def _spellings(name: str) -> list[str]:
    """An attribute as a vendor names it, and as imports store it: "is parked" or isParked as is_parked."""
    plain = re.sub(r"\W+", "_", name).strip("_") or name
    return list(dict.fromkeys([name, plain, re.sub(r"(?<=[a-z])(?=[A-Z])", "_", plain).casefold()]))


class FieldReader:
    """Turns each batch into columns at once, so that a scene's documents are never all in memory."""

    def __init__(self, contents: Contents, ignore_attr: str | None, id_attr: str | None = None) -> None:
        self._contents, self._ignore_attr, self._quaternions = contents, ignore_attr, False
        self._identities = Identities(id_attr)
        self._class_codes: dict[str, int] = defaultdict(count().__next__)
        self._attributes: dict[str, list[Any]] = {name: [] for name in contents.attributes}
        self._batches: list[dict[str, Any]] = []

    def add(self, frames: list[list[Document] | None]) -> None:
        boxes = list(chain.from_iterable(filter(None, frames)))
        self._identities.add(boxes)
        self._quaternions = self._quaternions or any(column(boxes, "quaternion"))
        for name, values in self._attributes.items():
            spelt = zip(*(attribute(boxes, spelling) for spelling in _spellings(name)), strict=True)
            values += (_comparable(next((v for v in own if v is not None), None)) for own in spelt)
        ids, flat = column(boxes, "_id"), np.zeros(len(boxes), bool)
        shape: NDArrayFloat = np.empty((len(boxes), 0))
        if self._contents.dimensions == 2:
            shape = vectors(column(boxes, "bounding_box"), 4)
        elif self._contents.dimensions == 3:
            shape = read_cuboids(boxes)
            if self._contents.legacy:
                shape[:, Y] -= vectors(column(boxes, "dimensions"), 3)[:, 1] / 2
            flat = np.isnan(shape[:, 0])
            flat[flat] = [is_2d(boxes[row]) for row in np.flatnonzero(flat)]
        shape[[label_id is None for label_id in ids]] = np.nan  # nothing could point at it
        classes = [self._class_codes[str(name or NO_CLASS)] for name in column(boxes, "label")]
        batch = {
            "lengths": np.array([-1 if frame is None else len(frame) for frame in frames], int),
            "label_id": np.fromiter(ids, object, len(ids)),
            "shape": shape,
            "flat": flat,
            "class_code": np.array(classes, int),
            "confidence": confidences(boxes),
            "ignored": self._ignored(boxes),
        }
        self._batches.append(batch)

    def finish(self) -> FieldBoxes:
        if not self._batches:
            self.add([])
        columns = {
            name: np.concatenate([batch[name] for batch in self._batches]) for name in self._batches[0]
        }
        self._batches.clear()
        shape, kitti_zoo = columns.pop("shape"), False
        if self._contents.dimensions == 3:
            shape, kitti_zoo = undo_kitti_zoo(shape)
            sound = usable(shape)
        else:
            sound = np.isfinite(shape).all(axis=1) & (shape[:, 2:] > 0).all(axis=1)
        weak = self._contents.is_weak(columns["confidence"])
        return FieldBoxes(
            **columns,
            shape=shape,
            usable=sound & ~weak,
            weak=weak,
            classes=list(self._class_codes),
            attributes={name: np.fromiter(v, object, len(v)) for name, v in self._attributes.items()},
            ids=self._identities.columns(),
            axes=Axes(kitti_zoo, self._quaternions, self._contents.legacy),
        )

    def _ignored(self, boxes: list[Document]) -> NDArrayBool:
        ignored = np.zeros(len(boxes), bool)
        values = attribute(boxes, self._ignore_attr) if self._ignore_attr else []
        ignored[[row for row in rows_where(values) if is_set(values[row])]] = True
        return ignored


def confidences(labels: list[Document]) -> NDArrayFloat:
    """(n,) finite, or NaN."""
    confidence = vectors(column(labels, "confidence"), 1)[:, 0]
    return np.where(np.isfinite(confidence), confidence, np.nan)


def _comparable(value: Any) -> Any:
    """A value that can be compared and counted."""
    if isinstance(value, dict) and value.get("_cls") == "Instance":
        return value.get("_id")
    if isinstance(value, list):
        return tuple(map(_comparable, value))
    return None if value != value else value
