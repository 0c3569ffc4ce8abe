"""The cameras that took a picture with a scene's frames, and the 2D boxes on those pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..geometry import NDArrayBool, NDArrayFloat, NDArrayInt, NDArrayObject, PinholeCamera


@dataclass(frozen=True)
class ImageDetections:
    """One field of 2D boxes on one camera: a row for each, in order of frame."""

    known: NDArrayBool  # (f,) False where the field is None, which differs from empty
    frame: NDArrayInt  # (n,) row in Frames
    label: NDArrayObject  # (n,) str
    corners_px: NDArrayFloat  # (n, 4) left, top, right, bottom
    confidence: NDArrayFloat  # (n,) NaN where absent
    ignored: NDArrayBool  # (n,) a region that nobody labels, not an object
    attributes: Mapping[str, NDArrayObject] = field(default_factory=dict)  # (n,) by name, for importing


@dataclass(frozen=True)
class CameraStream:
    """One camera over a scene. Each sequence has an entry for each frame, None where it has no picture."""

    name: str  # its group slice
    calibration: Sequence[PinholeCamera | None]  # against the frame of Scene.boxes; one object while it holds
    image_path: Sequence[str | None]
    # By field. One that is named like a source of the scene holds that source's boxes: no second opinion.
    detections: Mapping[str, ImageDetections] = field(default_factory=dict)

    def ignore_regions(self, frame: int) -> NDArrayFloat:
        """(n, 4) corners in pixels, from every field."""
        regions = [d.corners_px[d.ignored & (d.frame == frame)] for d in self.detections.values()]
        return np.concatenate([np.empty((0, 4)), *regions])
