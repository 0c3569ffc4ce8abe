"""A finding and its fix as a check writes them, in terms of a scene's rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from ..geometry import NDArrayFloat, NDArrayInt, NDArrayObject
from ..loa import Observations
from ..scene import NONE, TrackedScene
from .surroundings import view_quality


class Edits(NamedTuple):
    """Proposed edits of one sort, a row for each box as it should be afterwards."""

    action: Literal["add", "change", "delete"]
    frame: NDArrayInt
    shape: NDArrayFloat  # (n, 7) in the coordinates of each frame
    label: Sequence[str] | NDArrayObject
    target: NDArrayInt | None = None  # rows of the labels to change or delete
    identity_from: int = NONE  # the row of the label whose track id they take

    @classmethod
    def delete(cls, boxes: Observations) -> "Edits":
        return cls("delete", boxes.frame, boxes.shape, boxes.label, boxes.rows)

    @classmethod
    def change(
        cls,
        boxes: Observations,
        shape: NDArrayFloat | None = None,
        label: str | None = None,
        identity_from: int = NONE,
    ) -> "Edits":
        """What is not given stays as it is."""
        labels = boxes.label if label is None else [label] * len(boxes)
        shape = boxes.shape if shape is None else shape
        return cls("change", boxes.frame, shape, labels, boxes.rows, identity_from)


@dataclass(frozen=True)
class Draft:
    reason: str
    label: str
    rows: NDArrayInt  # its boxes
    frame: NDArrayInt  # (f,) the frames concerned, with...
    shape: NDArrayFloat  # (f, 7) ...the object's box in each...
    clarity: NDArrayFloat  # (f,) ...and how well each shows the mistake: the best is the key frame
    explains: NDArrayInt  # rows whose oddities have this one cause, so later checks discount them
    edits: tuple[Edits, ...] = ()
    harm: float | None = None  # 0 to 1, or None to measure it from the edits. Priority is score times harm.
    excuses: NDArrayInt | None = None  # rows at which it accounts for missing labels; None for `explains`

    @classmethod
    def on(cls, boxes: Observations, reason: str, *edits: Edits, **more: Any) -> "Draft":
        """About these boxes, and shown where they are best seen. Keywords set any other field."""
        usual: dict[str, Any] = {
            "label": str(boxes.label[0]),
            "frame": boxes.frame,
            "shape": boxes.shape,
            "clarity": view_quality(boxes.scene, boxes.rows),
            "explains": boxes.rows,
        }
        return cls(reason=reason, rows=boxes.rows, edits=edits, **(usual | more))


def frames_phrase(frames: NDArrayInt) -> str:
    first, last = int(frames.min()), int(frames.max())
    return f"frame {first}" if first == last else f"frames {first}-{last}"


def range_phrase(scene: TrackedScene, shape: NDArrayFloat) -> str:
    """Such as ", as near as 12 m"; nothing where the sensor's place is unknown."""
    nearest = np.hypot(shape[:, 0], shape[:, 1]).min()
    return f", {'as near as' if len(shape) > 1 else 'at'} {nearest:.0f} m" if scene.has_viewpoint else ""
