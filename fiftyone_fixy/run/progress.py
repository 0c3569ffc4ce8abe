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
    with ProgressBar(total=n_samples, progress=progress) as bar:
        result = follow(steps, lambda step: bar.set_iteration(round(step.fraction * n_samples)))
        bar.set_iteration(n_samples)
    return result


def follow(steps: Generator[Step, None, Result], show: Callable[[Step], object]) -> Result:
    with closing(steps):
        while True:
            try:
                show(next(steps))
            except StopIteration as end:
                return end.value
