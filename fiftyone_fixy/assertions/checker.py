"""Runs assertions over a stream. Batch runs feed it too, which is why both flag the same."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any
from zlib import crc32

import numpy as np

from ..errors import FixyError
from ..geometry import NDArrayFloat, NDArrayInt, transform_boxes
from ..tracking.forward import ForwardTracker
from .frames import Camera, Frame, Outputs, Window
from .hits import Assertion, Hit, assertion
from .presence import BRIEF_S, SLACK_S

_LONGEST_STEP_S = 1.0


@dataclass(frozen=True)
class Report:
    """The verdict on one frame."""

    frame: Frame
    severity: dict[str, float | None]  # by assertion: the sum over its hits, or None if it raised
    hits: list[Hit]


class Checker:
    """Takes frames in order of time, and reports on each as soon as every window around it is full."""

    def __init__(self, assertions: Iterable[Assertion | Callable[[Window], Any]]) -> None:
        self.assertions = tuple(a if isinstance(a, Assertion) else assertion(a) for a in assertions)
        names = [a.name for a in self.assertions]
        if not names:
            raise FixyError("name at least one assertion")
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise FixyError(f"two assertions are named {repeated[0]!r}: give one of them another name")
        self.delay_s = max(a.after_s for a in self.assertions)
        self.checked = 0
        self.fired = Counter(dict.fromkeys(names, 0))  # frames, by assertion
        self.raised: Counter[str] = Counter()
        self.first_error: dict[str, str] = {}
        self._history_s = max(a.before_s for a in self.assertions)
        self._taken = 0
        self._start_sequence()

    def _start_sequence(self) -> None:
        self._frames: list[Frame] = []
        self._judged = 0  # how many of those have been reported
        self._tracker: ForwardTracker | None = None
        self._form: tuple[int, bool] | None = None

    @property
    def rates(self) -> dict[str, float]:
        """The share of the frames reported so far on which each assertion fired."""
        return {name: count / max(self.checked, 1) for name, count in self.fired.items()}

    @property
    def errors(self) -> dict[str, str]:
        """By the name of each assertion that raised: how often, and its first error."""
        return {
            name: f"raised on {count} of {self.checked} frames, first {self.first_error[name]}"
            for name, count in self.raised.items()
        }

    def step(
        self,
        output: Outputs,
        time_s: float,
        input: Any = None,
        pose: NDArrayFloat | None = None,
        camera: Camera | None = None,
    ) -> list[Report]:
        """Takes the next frame. Returns the reports on the frames that are now `delay_s` old."""
        if not (isinstance(time_s, Real) and math.isfinite(time_s)):
            raise FixyError(f"time_s must be a number of seconds, not {time_s!r}")
        if self._frames and time_s <= self._frames[-1].time_s:
            raise FixyError(
                f"time_s must rise, but {time_s} follows {self._frames[-1].time_s}; "
                "call flush() before a new sequence"
            )
        if not len(output) and self._form and np.shape(output.box) != (0, self._form[0]):
            # Nothing in an empty output says whether it is of 2D or 3D boxes.
            output = Outputs([], np.zeros((0, self._form[0])), attributes=output.attributes)
        track = self._track(output, time_s, pose)
        track.flags.writeable = False
        self._frames.append(Frame(self._taken, time_s, output, track, input, pose, camera))
        self._taken += 1
        return self._report_until(time_s - self.delay_s + SLACK_S)

    def flush(self) -> list[Report]:
        """Ends the sequence, and reports on the frames still waiting."""
        reports = self._report_until(math.inf)
        self._start_sequence()
        return reports

    def _track(self, output: Outputs, time_s: float, pose: NDArrayFloat | None) -> NDArrayInt:
        if output.box is None or (self._tracker is None and not len(output)):
            return np.zeros(len(output), int)
        form = output.box.shape[1], pose is not None
        if self._tracker is None:
            lifetime_s = _LONGEST_STEP_S + max(BRIEF_S, *(a.gap_s for a in self.assertions))
            self._tracker, self._form = ForwardTracker(lifetime_s, form[0] == 4, form[1]), form
        if form != self._form:
            raise FixyError(
                "a sequence's boxes must be all 2D or all 3D, with a pose on every frame or on none"
            )
        boxes = output.box if pose is None or form[0] == 4 else transform_boxes(output.box, pose)
        class_code = np.array([crc32(str(label).casefold().encode()) for label in output.label], int)
        return self._tracker.step(boxes, class_code, time_s)

    def _report_until(self, time_s: float) -> list[Report]:
        times = [frame.time_s for frame in self._frames]
        ready = max(bisect_right(times, time_s), self._judged)
        reports = [self._judge(position, times) for position in range(self._judged, ready)]
        stale = _reach_back(times, min(ready, len(times) - 1), self._history_s) if times else 0
        del self._frames[:stale]
        self._judged = ready - stale
        return reports

    def _judge(self, position: int, times: list[float]) -> Report:
        report = Report(self._frames[position], {}, [])
        for check in self.assertions:
            start = _reach_back(times, position, check.before_s)
            stop = bisect_left(times, times[position] + check.after_s - SLACK_S, position) + 1
            window = Window(tuple(self._frames[start:stop]), position - start)
            try:
                hits = [hit for hit in check(window) if not _is_ignored(hit, report.frame)]
            except Exception as error:  # one user's mistake must not stop the other assertions
                self.raised[check.name] += 1
                self.first_error.setdefault(check.name, f"{type(error).__name__}: {error}")
                report.severity[check.name] = None
                continue
            report.severity[check.name] = float(sum(hit.severity for hit in hits))
            report.hits.extend(hits)
            self.fired[check.name] += bool(hits)
        self.checked += 1
        return report


def _reach_back(times: list[float], position: int, span_s: float) -> int:
    """The latest frame that is at least `span_s` older, or the first."""
    return max(bisect_right(times, times[position] - span_s + SLACK_S, hi=position + 1) - 1, 0)


def _is_ignored(hit: Hit, now: Frame) -> bool:
    sightings = [*((now, row) for row in hit.rows), *hit.neighbours]
    return any(frame.output.ignored[row] for frame, row in sightings)
