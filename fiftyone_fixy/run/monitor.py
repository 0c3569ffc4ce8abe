"""Assertions on a model while it runs."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

import fiftyone as fo
import numpy as np

from ..assertions import Camera, Checker, Outputs, Report
from ..assertions.catalog import attributes_of, resolve
from ..dataset.reading import Contents
from ..dataset.reading.boxes import FieldReader
from ..dataset.reading.cameras import pinhole_camera
from ..dataset.reading.documents import labels_of
from ..dataset.reading.rig import Rig
from ..dataset.reading.shapes import in_image
from ..dataset.reading.target import LIST_NAMES
from ..errors import FixyError
from ..geometry import SE3, PinholeCamera
from .progress import logger

_OPENCV_FROM_OPENGL = SE3(np.diag([1.0, -1, -1, 1]))


class Monitor:
    """Checks one stream, a frame at a time. It flags what `run_assertions` would, `delay_s` later.

    It holds only the frames that its assertions' windows need. Use one for each stream, from one thread.

    Args:
        assertions: names, functions or `Assertion`s. By default the built-in ones that apply.
        on_hit: called with the `Report` of each frame on which an assertion fired
        min_confidence: less confident labels count as absent
        camera: for `sensor_agreement`, a projector whose reference frame is that of the 3D boxes
        image_size: that camera's width and height, in pixels
        ignore_attr: labels with this attribute set are never reported
    """

    def __init__(
        self,
        assertions: Any = None,
        on_hit: Callable[[Report], Any] | None = None,
        *,
        min_confidence: float | None = None,
        camera: fo.CameraProjector | None = None,
        image_size: tuple[int, int] | None = None,
        ignore_attr: str | None = "ignore",
    ) -> None:
        if (camera is None) != (image_size is None):
            raise FixyError("Pass camera and image_size together")
        self._calibration = _calibration(camera, image_size) if image_size else None
        self._checker = Checker(resolve(assertions, with_camera=camera is not None))
        attributes = attributes_of(self._checker.assertions)
        self._contents = Contents(attributes=attributes, min_confidence=min_confidence)
        self._ignore_attr, self._on_hit = ignore_attr, on_hit
        self._warned: set[str] = set()

    @property
    def delay_s(self) -> float:
        """A frame is reported with the first frame that is at least this much later."""
        return self._checker.delay_s

    @property
    def rates(self) -> dict[str, float]:
        """The share of the frames reported so far on which each assertion fired."""
        return self._checker.rates

    @property
    def errors(self) -> dict[str, str]:
        """By the name of each assertion that raised: how often, and its first error."""
        return self._checker.errors

    def step(
        self,
        output: Any,
        time_s: float | None = None,
        *,
        input: Any = None,
        pose: Any = None,
        camera_output: Any = None,
    ) -> list[Report]:
        """Takes the next frame, and returns the reports that are now due.

        Args:
            output: `Detections`, `Classifications`, a `Classification` or `Outputs`. None is passed over.
            time_s: the frame's time; by default the clock's
            input: whatever the assertions should see as the model's input
            pose: a `StaticTransform` between 3D boxes' frame and the world, or a 4x4 matrix to the world
            camera_output: the camera's 2D detections at this time
        """
        if output is None:
            return []
        matrix = None
        if pose is not None:
            stored = pose.to_dict() if isinstance(pose, fo.StaticTransform) else np.asarray(pose).tolist()
            (matrix,) = Rig("pose").poses([{"pose": stored}])
            if np.isnan(matrix).any():
                raise FixyError("pose must be a StaticTransform or a rigid 4x4 matrix")
        camera = None
        if camera_output is not None:
            if self._calibration is None:
                raise FixyError("camera_output needs a Monitor that was given camera and image_size")
            camera = Camera(_outputs(camera_output, Contents(), None), self._calibration)
        time_s = time.perf_counter() if time_s is None else time_s
        output = _outputs(output, self._contents, self._ignore_attr)
        return self._announce(self._checker.step(output, time_s, input, matrix, camera))

    def flush(self) -> list[Report]:
        """Ends a sequence and returns the reports still due. The next frame starts another."""
        return self._announce(self._checker.flush())

    def wrap(self, predict: Callable[..., Any]) -> Callable[..., Any]:
        """A predict function that also feeds this monitor. It takes `step`'s keywords for itself."""

        @wraps(predict)
        def monitored(
            input: Any,
            *args: Any,
            time_s: Any = None,
            pose: Any = None,
            camera_output: Any = None,
            **kwargs: Any,
        ) -> Any:
            output = predict(input, *args, **kwargs)
            self.step(output, time_s, input=input, pose=pose, camera_output=camera_output)
            return output

        return monitored

    def _announce(self, reports: list[Report]) -> list[Report]:
        for name in self._checker.raised.keys() - self._warned:
            self._warned.add(name)
            logger.warning("The assertion %s %s", name, self.errors[name])
        for report in reports:
            if report.hits and self._on_hit is not None:
                self._on_hit(report)
        return reports


def _calibration(projector: fo.CameraProjector, size_px: tuple[int, int]) -> PinholeCamera:
    mount = projector.camera_to_reference
    place = SE3.identity() if mount is None else SE3(mount.transform_matrix).inverse()
    if projector.camera_convention == "opengl":
        place = _OPENCV_FROM_OPENGL @ place
    return pinhole_camera(projector.intrinsics.to_dict(), size_px, place)


def _outputs(output: Any, contents: Contents, ignore_attr: str | None) -> Outputs:
    """What a predict function returned, read as it would be from a dataset."""
    if isinstance(output, Outputs):
        return (
            output if contents.min_confidence is None else output.take(~contents.is_weak(output.confidence))
        )
    kind = next((kind for kind in LIST_NAMES if isinstance(output, kind)), None)
    if kind is None:
        raise FixyError(
            "An output must be Detections, Classifications, a Classification or assertions.Outputs, "
            f"not {type(output).__name__}"
        )
    labels = labels_of({"output": output.to_dict()}, "output", LIST_NAMES[kind]) or []
    dimensions = 0 if kind is not fo.Detections else 2 if labels and all(map(in_image, labels)) else 3
    reader = FieldReader(replace(contents, dimensions=dimensions), ignore_attr)
    reader.add([labels])
    read = reader.finish()
    rows = np.flatnonzero(read.usable)
    return Outputs(
        [read.classes[code] for code in read.class_code[rows]],
        read.shape[rows] if dimensions else None,
        read.confidence[rows],
        {name: values[rows] for name, values in read.attributes.items()},
        read.ignored[rows],
    )
