"""Shows how far a run has come."""

import logging
from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple

from fiftyone.core.utils import ProgressBar

from .summary import Summary

Progress = bool | Callable[[ProgressBar], None] | None

# Under FiftyOne's logger, which prints, and whose level users already know how to set.
logger = logging.getLogger("fiftyone.fixy")


class Step(NamedTuple):
    fraction: float  # 0 to 1
    label: str


def run_steps(steps: Generator[Step, None, None], n_samples: int, progress: Progress) -> None:
    """To the end, under FiftyOne's progress bar."""
    with ProgressBar(total=n_samples, progress=progress) as bar, closing(steps):
        for step in steps:
            bar.set_iteration(round(step.fraction * n_samples))


def show_summary(summary: Summary, progress: Progress) -> None:
    if progress is not False:
        logger.info("%s", summary)
