"""One scene's frames and boxes, as NumPy columns."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np
from typing_extensions import Self

from ..geometry import Array

NO_IDENTITY = -1

PointLoader = Callable[[int], Array | None]
"""From a frame number to its (n, 3) lidar points in the boxes' frame, or None where there are none."""


@dataclass(frozen=True)
class Source:
    """A field of boxes: the human labels, or one detector's predictions."""

    field: str
    human: bool


@dataclass(frozen=True)
class Frames:
    """A row for each sample, in order of time."""

    sample_id: Array  # (f,) str objects
    time_s: Array  # (f,) strictly increasing, from any origin
    known: Array  # (f, sources) bool: False where the field is None, which differs from empty
    in_view: Array  # (f,) bool: the others are context, never reported or learned from
    world_from_frame: Array | None = None  # (f, 4, 4)

    def __len__(self) -> int:
        return len(self.time_s)


@dataclass(frozen=True)
class Boxes:
    """A row for each usable box, in order of frame."""

    frame: Array  # (n,) int: row in Frames
    source: Array  # (n,) int: position in Scene.sources
    shape: Array  # (n, 7) finite, sizes positive; see geometry.boxes
    class_code: Array  # (n,) int: position in Scene.classes
    confidence: Array  # (n,) float on any scale, NaN where absent
    identity: Array  # (n,) int: equal where the user's track id is equal, or NO_IDENTITY
    label_id: Array  # (n,) objects whose str() is the label's id
    ignored: Array  # (n,) bool: present, but never reported or learned from
    in_view: Array  # (n,) bool: False where the view hides the box or its frame

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def usable(self) -> Array:
        """(n,) bool: may be learned from and reported."""
        return self.in_view & ~self.ignored

    def take(self, rows: Array) -> Self:
        """The boxes at these positions, or under this mask."""
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))


@dataclass(frozen=True)
class Scene:
    """One drive. At most one source is human."""

    name: str
    sources: tuple[Source, ...]
    classes: tuple[str, ...]  # as the user spells them
    frames: Frames
    boxes: Boxes
    sequential: bool = True  # False for a batch of unrelated frames, which are never linked
    in_world: bool = False  # the boxes' origin is a fixed place, not the sensor, and there are no poses
    load_points: PointLoader | None = None

    @property
    def human(self) -> Array:
        """(n,) bool: which boxes are human labels."""
        return np.array([source.human for source in self.sources], bool)[self.boxes.source]


def are_key_frames(filled: Array) -> bool:
    """Whether these frames, (f,) bool, come at a steady stride with others between them."""
    strides = np.diff(np.flatnonzero(filled))
    if len(strides) < 2:
        return False
    usual = np.median(strides)
    return bool(usual >= 2 and np.mean(np.abs(strides - usual) <= usual // 4) >= 2 / 3)
