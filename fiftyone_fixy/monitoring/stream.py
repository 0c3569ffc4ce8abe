"""Assertions on a model while it runs."""

import time
from collections.abc import Callable
from functools import wraps
from typing import Any

import fiftyone as fo
import numpy as np

from ..assertions import Camera, Checker, Report
from ..dataset.assertions.cameras import projection
from ..dataset.assertions.labels import LabelReader
from ..dataset.reading.rig import Rig
from ..errors import FixyError
from ..run.progress import logger
from .catalog import attributes_of, resolve, usual_names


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
        self._project = projection(camera, *image_size) if image_size else None
        with_camera = camera is not None
        self._checker = Checker(
            resolve(usual_names(with_camera) if assertions is None else assertions, with_camera)
        )
        self._reader = LabelReader(attributes_of(self._checker.assertions), min_confidence, ignore_attr)
        self._on_hit = on_hit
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
            if self._project is None:
                raise FixyError("camera_output needs a Monitor that was given camera and image_size")
            camera = Camera(LabelReader().read_live(camera_output), self._project)
        time_s = time.perf_counter() if time_s is None else time_s
        return self._announce(
            self._checker.step(self._reader.read_live(output), time_s, input, matrix, camera)
        )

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
