"""The lidar and the camera should see the same objects."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..errors import FixyError
from .frames import Window
from .hits import Assertion, Drop, Hit
from .overlap import image_iou

_LEAST_IN_IMAGE = 0.5


def sensor_agreement(
    min_iou: float = 0.1, classes: Iterable[str] | None = None, name: str = "sensor_agreement"
) -> Assertion:
    """A lidar box that, projected into the camera, overlaps no 2D detection by `min_iou`.

    `classes` are the lidar's classes that the camera's detector knows. A run on a dataset reads
    them from its detections by default, and a monitor takes all. The severity
    is 1 for no overlap and falls as the IoU nears `min_iou`. The correction drops the lidar box.
    """
    if not 0 < min_iou <= 1:
        raise FixyError(f"min_iou must lie above 0 and at most at 1, not {min_iou!r}")
    classes = None if classes is None else [classes] if isinstance(classes, str) else sorted(classes)
    known = None if classes is None else [name.casefold() for name in classes]

    def check(window: Window) -> Iterator[Hit]:
        output, camera = window.now.output, window.now.camera
        if camera is None or output.box is None or not len(output):
            return
        if output.box.shape[1] != 7:
            raise ValueError("it needs 3D boxes")
        outline = camera.calibration.relative(camera.calibration.project_boxes(output.box, _LEAST_IN_IMAGE))
        seen = np.zeros((0, 4)) if camera.output.box is None else camera.output.box.reshape(-1, 4)
        iou = image_iou(outline[:, None], seen).max(axis=1, initial=0)
        for row in np.flatnonzero(np.isfinite(outline[:, 0]) & (iou < min_iou)).tolist():
            if known is None or str(output.label[row]).casefold() in known:
                reason = (
                    f"The camera sees nothing where the lidar sees {output.label[row]} (IoU {iou[row]:.2f})"
                )
                yield Hit(float(1 - iou[row] / min_iou / 2), [row], reason, [Drop(row)])

    return Assertion(check, name, needs_camera=True, arguments={"classes": classes})


def without_classes(agreement: Assertion, classes: Sequence[str]) -> Assertion:
    """The same `sensor_agreement`, which abstains on these classes."""

    def check(window: Window) -> Iterator[Hit]:
        label = window.now.output.label
        return (hit for hit in agreement.function(window) if label[hit.rows[0]] not in classes)

    return replace(agreement, function=check)
