"""Shows how far a run has come."""

import logging
from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple, TypeVar

from fiftyone.core.utils import ProgressBar

Result = TypeVar("Result")
Progress = bool | Callable[[ProgressBar], None] | None

# Under FiftyOne's logger, which prints, and whose level users already know how to set.
logger = logging.getLogger("fiftyone.fixy")


class Step(NamedTuple):
    fraction: float  # 0 to 1
    label: str


def run_steps(steps: Generator[Step, None, Result], n_samples: int, progress: Progress) -> Result:
    """Takes all the steps under FiftyOne's progress bar, and returns what they return."""
    with ProgressBar(total=n_samples, progress=progress) as bar, closing(steps):
        while True:
            try:
                bar.set_iteration(round(next(steps).fraction * n_samples))
            except StopIteration as end:
                bar.set_iteration(n_samples)
                return end.value
