"""Feeds a dataset to the checker, for assertions and corrections alike."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import fields
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from fiftyone.core.collections import SampleCollection
from fiftyone.core.utils import ProgressBar

from ..assertions import Checker, Frame, Outputs, Report
from ..dataset.assertions.cameras import CameraReader
from ..dataset.assertions.labels import LabelReader
from ..dataset.assertions.sequences import Sequences, StoredFrame, StoredSequence
from ..dataset.assertions.target import find_target
from ..dataset.reading import Layout
from ..errors import FixyError
from ..run.progress import Progress, Step
from .catalog import attributes_of, resolve, usual_names

EDITED = "frames skipped because they were edited during the run"

Result = TypeVar("Result")
Steps = Generator[Step, None, Result]

_NOT_OPTIONS = ("label_field", "pred_fields", "id_attr", "scene_expression")
_OPTIONS = [field.name for field in fields(Layout) if field.name not in _NOT_OPTIONS]


class Feed:
    """Making one checks the input, and writes nothing."""

    def __init__(
        self,
        samples: SampleCollection,
        field: str,
        assertions: Any = None,
        *,
        min_confidence: float | None = None,
        camera_field: str | None = None,
        camera_slice: str | None = None,
        input_fields: Sequence[str] = (),
        **reading: Any,
    ) -> None:
        if unknown := sorted(reading.keys() - set(_OPTIONS)):
            raise FixyError(f"There is no option {unknown[0]!r}. Those for reading are {', '.join(_OPTIONS)}")
        layout, with_camera = Layout(**reading), camera_field is not None
        self.target = find_target(samples, field, layout.group_slice)
        if assertions is None and not self.target.dimensions:
            raise FixyError(
                f"{field!r} holds classifications, and the built-in assertions need boxes. "
                "Pass others, such as consistency('label', within_s=30)"
            )
        self.checker = Checker(
            resolve(usual_names(with_camera) if assertions is None else assertions, with_camera)
        )
        self.names = [check.name for check in self.checker.assertions]
        self.reader = LabelReader(attributes_of(self.checker.assertions), min_confidence, layout.ignore_attr)
        self.sequences = Sequences(samples, self.target, layout, self.reader, input_fields)
        if camera_field is not None:
            self.sequences.cameras = CameraReader(
                self.target, self.sequences.layout, camera_field, camera_slice
            )
        self._stored: WeakKeyDictionary[Outputs, StoredFrame] = WeakKeyDictionary()
        timed = all(check.before_s or check.after_s for check in self.checker.assertions)
        if timed and not any(sequence.sequential for sequence in self.sequences.all):
            raise FixyError(
                f"{', '.join(self.names)} can only follow frames in order: pass scene_field and time_field"
            )

    def stored_as(self, frame: Frame) -> StoredFrame:
        return self._stored[frame.output]

    def reports(
        self, sequence: StoredSequence, paths: Sequence[str] = ()
    ) -> Iterator[tuple[StoredFrame, Report | None]]:
        """Every frame of a sequence, with its report unless its field is None."""
        waiting: deque[StoredFrame] = deque()
        for frame, output in self.sequences.frames(sequence, paths):
            if output is None:
                yield frame, None
                continue
            self._stored[output] = frame
            waiting.append(frame)
            reports = self.checker.step(output, frame.time_s, frame.input, frame.pose, frame.camera)
            for report in reports if sequence.sequential else reports + self.checker.flush():
                yield waiting.popleft(), report
        for report in self.checker.flush():
            yield waiting.popleft(), report

    def step(self, done: int) -> Step:
        total = len(self.sequences.all)
        return Step(done / (total + 1), f"Checked {done:,} of {total:,} sequences")


def with_progress(steps: Steps[Result], progress: Progress) -> Result:
    """Takes all the steps under FiftyOne's progress bar, and returns what they return."""
    with ProgressBar(total=100, progress=progress, iters_str="percent") as bar, closing(steps):
        while True:
            try:
                bar.set_iteration(int(100 * next(steps).fraction))
            except StopIteration as end:
                bar.set_iteration(100)
                return end.value
