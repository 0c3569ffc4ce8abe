"""What an assertion looks at: a window of frames, each with the model's input and output."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import FixyError
from ..geometry import Column, NDArrayBool, NDArrayFloat, NDArrayInt, PinholeCamera

Identifier = str | Callable[["Frame"], Any]
""""track", "label", an attribute's name, or a function that gives a value for each output of a frame."""


class Outputs:
    """A model's output for one frame, as read-only columns with a row for each box or classification.

    `box` is (n, 7) for 3D boxes (centre x, y, z, length, width, height, yaw), (n, 4) for 2D boxes
    (left, top, width, height, from 0 to 1), and None for classifications. Rows that are `ignored`
    count as present but are never reported.
    """

    def __init__(
        self,
        label: Any,
        box: Any = None,
        confidence: Any = None,
        attributes: Mapping[str, Any] | None = None,
        ignored: Any = None,
    ) -> None:
        count = len(label)
        self.label = _column("label", label, object, count)
        self.confidence = _column("confidence", _or(confidence, np.nan, count), float, count)
        self.ignored = _column("ignored", _or(ignored, False, count), bool, count)
        self.attributes = {name: _column(name, v, object, count) for name, v in (attributes or {}).items()}
        self.box = None if box is None else _boxes(box, count)

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: NDArrayInt | NDArrayBool | slice) -> "Outputs":
        """The rows at these positions, or under this mask."""
        return Outputs(
            self.label[rows],
            None if self.box is None else self.box[rows],
            self.confidence[rows],
            {name: values[rows] for name, values in self.attributes.items()},
            self.ignored[rows],
        )


def _or(values: Any, default: Any, count: int) -> Any:
    return [default] * count if values is None else values


def _column(name: str, values: Any, dtype: type, count: int) -> Column:
    if len(values) != count:
        raise FixyError(f"{name} has {len(values)} values for {count} labels")
    column = np.fromiter(values, object, count) if dtype is object else np.array(values, dtype)
    column.flags.writeable = False
    return column


def _boxes(values: Any, count: int) -> NDArrayFloat | None:
    box = _column("box", values, float, count)
    if not count and box.ndim == 1:
        return None
    if box.ndim != 2 or box.shape[1] not in (4, 7):
        raise FixyError(f"box must have the shape (n, 4) for 2D or (n, 7) for 3D, not {box.shape}")
    if not usable_boxes(box).all():
        raise FixyError("every box needs finite numbers and sizes above zero")
    return box


def usable_boxes(box: NDArrayFloat) -> NDArrayBool:
    """Which 2D or 3D boxes are finite and have a size."""
    size = box[:, 2:] if box.shape[1] == 4 else box[:, 3:6]
    return np.asarray(np.isfinite(box).all(axis=1) & (size > 0).all(axis=1))


@dataclass(frozen=True)
class Camera:
    """A camera's 2D detections at the time of a lidar frame."""

    output: Outputs
    calibration: PinholeCamera

    def project(self, points: NDArrayFloat) -> NDArrayFloat:
        """From (n, 3) points to (n, 2) in the image, from 0 to 1. NaN where it cannot see."""
        return self.calibration.project(points) / np.array(self.calibration.size_px)


@dataclass(frozen=True, eq=False)
class Frame:
    """One input and the model's output for it."""

    number: int  # counts the frames given to the checker
    time_s: float
    output: Outputs
    track: NDArrayInt  # (n,) equal for boxes of one object; classifications all have track 0
    input: Any = None
    pose: NDArrayFloat | None = None  # (4, 4), from the boxes' frame to the world
    camera: Camera | None = None
    _rows: dict[Identifier, dict[Hashable, list[int]]] = field(default_factory=dict, repr=False)

    def values(self, name: Identifier) -> list[Any]:
        """Each output's value of an identifier or attribute; None where it has none."""
        if callable(name):
            return list(name(self))
        columns = {**self.output.attributes, "track": self.track, "label": self.output.label}
        return columns[name].tolist() if name in columns else [None] * len(self.output)

    def rows_by(self, identifier: Identifier = "track") -> dict[Hashable, list[int]]:
        """The rows of the outputs under each value of an identifier."""
        if identifier not in self._rows:
            rows: dict[Hashable, list[int]] = {}
            for row, value in enumerate(self.values(identifier)):
                if value is not None:
                    rows.setdefault(value, []).append(row)
            self._rows[identifier] = rows
        return self._rows[identifier]


@dataclass(frozen=True)
class Window:
    """The frame being judged, with those around it in order of time."""

    frames: tuple[Frame, ...]
    position: int  # of the frame being judged

    @property
    def now(self) -> Frame:
        return self.frames[self.position]

    @property
    def before(self) -> tuple[Frame, ...]:
        return self.frames[: self.position]

    @property
    def after(self) -> tuple[Frame, ...]:
        return self.frames[self.position + 1 :]

    @property
    def inputs(self) -> list[Any]:
        return [frame.input for frame in self.frames]

    @property
    def outputs(self) -> list[Outputs]:
        return [frame.output for frame in self.frames]
