"""One scene's frames and boxes, as NumPy columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from typing_extensions import Self

from ..geometry import NDArrayBool, NDArrayFloat, NDArrayInt, NDArrayObject
from .cameras import CameraStream
from .findings import BoxRef

NO_IDENTITY = -1

PointLoader = Callable[[int], NDArrayFloat | None]
"""From a frame number to its (n, 3) lidar points in the boxes' frame, or None where there are none."""


@dataclass(frozen=True)
class Source:
    """A field of boxes: the human labels, or one detector's predictions."""

    field: str
    human: bool
    stored: bool = True  # False for what a witness, such as the lidar, finds during an audit


@dataclass(frozen=True)
class Frames:
    """A row for each sample, in order of time."""

    sample_id: NDArrayObject  # (f,) str objects
    time_s: NDArrayFloat  # (f,) strictly increasing, from any origin
    known: NDArrayBool  # (f, sources) False where the field is None, which differs from empty
    in_view: NDArrayBool  # (f,) the others are context, never reported or learned from
    world_from_frame: NDArrayFloat | None = None  # (f, 4, 4)
    number: NDArrayInt | None = None  # (f,) the source's own frame numbers, where every sample has one
    cloud_stamp: NDArrayInt | None = None  # (f,) changes with a cloud's files, and is 0 where there are none

    def __len__(self) -> int:
        return len(self.time_s)


@dataclass(frozen=True)
class Boxes:
    """A row for each usable box, in order of frame."""

    frame: NDArrayInt  # (n,) row in Frames
    source: NDArrayInt  # (n,) position in Scene.sources
    shape: NDArrayFloat  # (n, 7) finite, sizes positive; see geometry.boxes. For assertions, see Outputs.box
    class_code: NDArrayInt  # (n,) position in Scene.classes
    confidence: NDArrayFloat  # (n,) float on any scale, NaN where absent
    identity: NDArrayInt  # (n,) equal where the user's track id is equal, or NO_IDENTITY
    label_id: NDArrayObject  # (n,) objects whose str() is the label's id
    ignored: NDArrayBool  # (n,) present, but never reported or learned from
    in_view: NDArrayBool  # (n,) False where the view hides the box or its frame
    # (n,) by name, None where a box has no value. Only those that the run asked for are read.
    attributes: Mapping[str, NDArrayObject] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def usable(self) -> NDArrayBool:
        """(n,) bool: may be learned from and reported."""
        return self.in_view & ~self.ignored

    def take(self, rows: NDArrayInt | NDArrayBool) -> Self:
        """The boxes at these positions, or under this mask."""
        columns = {name: values[rows] for name, values in vars(self).items() if name != "attributes"}
        return type(self)(**columns, attributes={name: v[rows] for name, v in self.attributes.items()})

    @classmethod
    def concatenate(cls, parts: Sequence["Boxes"]) -> Self:
        """One part after another, with the first's attributes. The caller restores the order of frames."""
        columns = {
            n: np.concatenate([vars(p)[n] for p in parts]) for n in vars(parts[0]) if n != "attributes"
        }
        attributes = {
            name: np.concatenate([part.attributes.get(name, np.full(len(part), None)) for part in parts])
            for name in parts[0].attributes
        }
        return cls(**columns, attributes=attributes)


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
    sensor_origin: NDArrayFloat | None = None  # (3,) where rays start, in the boxes' frame; None if unknown
    cameras: tuple[CameraStream, ...] = ()
    inputs: Sequence[Mapping[str, Any]] = ()  # by frame, what assertions are shown of its sample

    @property
    def human(self) -> NDArrayBool:
        """(n,) bool: which boxes are human labels."""
        return np.array([source.human for source in self.sources], bool)[self.boxes.source]

    def class_names(self, rows: NDArrayInt | slice = slice(None)) -> NDArrayObject:
        """Of these boxes, as the user spells them."""
        return np.array(self.classes, object)[self.boxes.class_code[rows]]

    @property
    def grounded(self) -> bool:
        """Whether motion over the ground is known, and not estimated."""
        return self.in_world or self.frames.world_from_frame is not None

    def box_ref(self, row: int) -> BoxRef:
        sample_id, source = self.frames.sample_id[self.boxes.frame[row]], self.sources[self.boxes.source[row]]
        return BoxRef(sample_id, source.field, str(self.boxes.label_id[row]))
