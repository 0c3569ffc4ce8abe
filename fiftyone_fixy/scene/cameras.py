"""The cameras that took a picture with a scene's frames, and the 2D boxes on those pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..geometry import PinholeCamera, pairs_by_frame, share_covered
from ..geometry.arrays import NDArrayBool, NDArrayFloat, NDArrayInt, NDArrayObject

_INSIDE = 0.5  # of a box's picture, as in KITTI's own evaluation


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

    def regions(self) -> "ImageDetections":
        """Only the ignore regions."""
        names = "frame", "label", "corners_px", "confidence", "ignored"
        return ImageDetections(self.known, **{name: vars(self)[name][self.ignored] for name in names})


@dataclass(frozen=True)
class CameraStream:
    """One camera over a scene. Each sequence has an entry for each frame, None where it has no picture."""

    name: str  # its group slice
    calibration: Sequence[PinholeCamera | None]  # against the frame of Scene.boxes; one object while it holds
    image_path: Sequence[str | None]
    # By field. One that is named like a source of the scene holds that source's boxes: no second opinion.
    detections: Mapping[str, ImageDetections] = field(default_factory=dict)

    def project(self, frame: NDArrayInt, shape: NDArrayFloat, least_inside: float = 0.0) -> NDArrayFloat:
        """(n, 4) corners in pixels of (n, 7) boxes, each through its frame's lens; NaN out of the picture."""
        corners_px = np.full((len(frame), 4), np.nan)
        lenses = {lens: number for number, lens in enumerate(dict.fromkeys(self.calibration))}
        through = np.array([lenses[lens] for lens in self.calibration], int)[frame]
        for lens, number in lenses.items():
            if lens and len(rows := np.flatnonzero(through == number)):
                corners_px[rows] = lens.project_boxes(shape[rows], least_inside)
        return corners_px

    def ignores(self, frame: NDArrayInt, shape: NDArrayFloat) -> NDArrayBool:
        """Which of these (n, 7) boxes appear mostly inside an ignore region, of any field."""
        found = np.zeros(len(frame), bool)
        if tables := [table.regions() for table in self.detections.values() if table.ignored.any()]:
            corners_px = self.project(frame, shape)
            for table in tables:
                box, region = pairs_by_frame(frame, table.frame)
                inside = share_covered(corners_px[box], table.corners_px[region])
                found[box[inside > _INSIDE]] = True
        return found
