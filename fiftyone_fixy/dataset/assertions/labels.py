"""Raw labels of any kind as an assertion's outputs. The stream and the batch run both come this way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import fiftyone as fo
import numpy as np

from ...assertions import Outputs
from ...assertions.frames import usable_boxes
from ...errors import FixyError
from ..reading import read_shapes
from ..reading.boxes import NO_CLASS
from ..reading.shapes import SHAPE_ATTRIBUTES, is_2d
from ..reading.values import Document, attribute, is_set, vectors

LIST_NAMES = {fo.Detections: "detections", fo.Classifications: "classifications", fo.Classification: None}


@dataclass(frozen=True)
class LabelReader:
    """What to take from each label, and which labels to leave out."""

    attributes: tuple[str, ...] = ()
    min_confidence: float | None = None
    ignore_attr: str | None = "ignore"

    def __post_init__(self) -> None:
        floor = self.min_confidence
        if floor is not None and not (isinstance(floor, Real) and math.isfinite(floor)):
            raise FixyError(f"min_confidence must be a number or None, not {floor!r}")
        for name in self.attributes:
            if not isinstance(name, str) or not name or name.startswith("$") or "." in name:
                raise FixyError(f"{name!r} is not the name of a label's attribute")

    @property
    def names(self) -> list[str]:
        """What a label is read for. Masks and its other attributes stay in the database."""
        named = [name for name in (*self.attributes, self.ignore_attr) if name]
        usual = ["_id", "label", "confidence", "bounding_box", *SHAPE_ATTRIBUTES]
        return [*usual, *named, *(f"attributes.{name}" for name in named)]

    def too_weak(self, labels: Sequence[Document]) -> Any:
        """(n,) bool. A label with no confidence is never too weak."""
        return _confidence(labels) < (-np.inf if self.min_confidence is None else self.min_confidence)

    def read(
        self, labels: list[Document], dimensions: int, hidden: Sequence[bool] | None = None
    ) -> tuple[Outputs, list[int]]:
        """The sound labels that are confident enough, and their positions in the list."""
        box, kept = None, ~self.too_weak(labels)
        if dimensions == 3:
            box, usable = read_shapes(labels)
            kept &= usable
        elif dimensions == 2:
            box = vectors([label.get("bounding_box") for label in labels], 4)
            kept &= usable_boxes(box)
        rows = np.flatnonzero(kept).tolist()
        labels = [labels[row] for row in rows]
        flags = attribute(labels, self.ignore_attr) if self.ignore_attr else [None] * len(rows)
        output = Outputs(
            [str(label.get("label") or NO_CLASS) for label in labels],
            None if box is None else box[rows],
            _confidence(labels),
            {name: [_plain(value) for value in attribute(labels, name)] for name in self.attributes},
            [
                bool(hidden and hidden[row]) or bool(flag and is_set(flag))
                for row, flag in zip(rows, flags, strict=True)
            ],
        )
        return output, rows

    def read_live(self, output: Any) -> Outputs:
        """What a predict function returned."""
        if isinstance(output, Outputs):
            return (
                output
                if self.min_confidence is None
                else output.take(~(output.confidence < self.min_confidence))
            )
        kind = next((kind for kind in LIST_NAMES if isinstance(output, kind)), None)
        if kind is None:
            raise FixyError(
                "An output must be Detections, Classifications, a Classification or assertions.Outputs, "
                f"not {type(output).__name__}"
            )
        labels = listed(output.to_dict(), LIST_NAMES[kind]) or []
        if kind is not fo.Detections:
            return self.read(labels, 0)[0]
        return self.read(labels, 2 if labels and all(map(_in_image, labels)) else 3)[0]


def listed(value: Any, list_name: str | None) -> list[Document] | None:
    """The labels in a field's raw value, or None where the field is None."""
    if not isinstance(value, dict):
        return None
    return [value] if list_name is None else [label for label in value.get(list_name) or () if label]


def _in_image(label: Document) -> bool:
    """KITTI's image boxes also carry a place and size in the camera's axes, but no cuboid's rotation."""
    return is_2d(label) or bool(
        label.get("bounding_box") and not (label.get("rotation") or label.get("quaternion"))
    )


def _confidence(labels: Sequence[Document]) -> Any:
    confidence = vectors([label.get("confidence") for label in labels], 1)[:, 0]
    return np.where(np.isfinite(confidence), confidence, np.nan)


def _plain(value: Any) -> Any:
    """A value that can be compared and counted."""
    if isinstance(value, dict) and value.get("_cls") == "Instance":
        return value.get("_id")
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return None if value != value else value
