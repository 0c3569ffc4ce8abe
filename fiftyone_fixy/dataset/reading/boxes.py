"""One field's raw detections, batch by batch, into columns."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import numpy as np

from ...geometry import Array
from .identities import Identities
from .layout import Layout
from .shapes import SHAPE_ATTRIBUTES, Axes, is_2d, read_cuboids, undo_kitti_zoo, usable
from .values import Document, attribute, column, is_set, rows_where, vectors

NO_CLASS = "unnamed"


@dataclass(frozen=True)
class FieldBoxes:
    """A row for each stored box of one field, usable or not, in order of frame and position."""

    lengths: Array  # (f,) int: of each frame's list, or -1 where the field is None
    label_id: Array
    shape: Array
    usable: Array
    flat: Array  # bool: a 2D box
    class_code: Array  # position in `classes`
    confidence: Array
    ignored: Array
    classes: list[str]
    ids: dict[str, tuple[Array, list[Any]]]  # see Identities.columns
    axes: Axes

    @property
    def frame(self) -> Array:
        return np.repeat(np.arange(len(self.lengths)), self.lengths.clip(0))

    @property
    def position(self) -> Array:
        sizes = self.lengths.clip(0)
        return np.arange(len(self.shape)) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def box_paths(layout: Layout) -> list[str]:
    """The paths to fetch. Masks and the user's other attributes stay in the database."""
    named = [name for name in (layout.id_attr, layout.ignore_attr) if name]
    attributes = ["_id", "label", "confidence", *SHAPE_ATTRIBUTES, *Identities.attributes(None), *named]
    attributes += [f"attributes.{name}" for name in named]
    return [f"{source.field}.detections.{name}" for source in layout.sources for name in attributes]


class FieldReader:
    """Turns each batch into columns at once, so that a scene's documents are never all in memory."""

    def __init__(self, layout: Layout) -> None:
        self._ignore_attr = layout.ignore_attr
        self._identities = Identities(layout.id_attr)
        self._class_codes: dict[str, int] = defaultdict(count().__next__)
        self._quaternions = False
        self._batches: list[dict[str, Array]] = []
        self.add([])

    def add(self, frames: list[list[Document] | None]) -> None:
        boxes = list(chain.from_iterable(filter(None, frames)))
        self._identities.add(boxes)
        self._quaternions = self._quaternions or any(column(boxes, "quaternion"))
        ids = column(boxes, "_id")
        shape = read_cuboids(boxes)
        shape[[label_id is None for label_id in ids]] = np.nan  # nothing could point at it
        flat = np.isnan(shape[:, 0])
        flat[flat] = [is_2d(boxes[row]) for row in np.flatnonzero(flat)]
        confidence = vectors(column(boxes, "confidence"), 1)[:, 0]
        self._batches.append(
            {
                "lengths": np.array([-1 if frame is None else len(frame) for frame in frames], int),
                "label_id": np.fromiter(ids, object, len(ids)),
                "shape": shape,
                "flat": flat,
                "class_code": np.array(
                    [self._class_codes[str(name or NO_CLASS)] for name in column(boxes, "label")], int
                ),
                "confidence": np.where(np.isfinite(confidence), confidence, np.nan),
                "ignored": self._ignored(boxes),
            }
        )

    def finish(self) -> FieldBoxes:
        columns = {
            name: np.concatenate([batch[name] for batch in self._batches]) for name in self._batches[0]
        }
        self._batches.clear()
        columns["shape"], kitti_zoo = undo_kitti_zoo(columns["shape"])
        return FieldBoxes(
            **columns,
            usable=usable(columns["shape"]),
            classes=list(self._class_codes),
            ids=self._identities.columns(),
            axes=Axes(kitti_zoo, self._quaternions),
        )

    def _ignored(self, boxes: list[Document]) -> Array:
        ignored = np.zeros(len(boxes), bool)
        values = attribute(boxes, self._ignore_attr) if self._ignore_attr else []
        ignored[[row for row in rows_where(values) if is_set(values[row])]] = True
        return ignored
