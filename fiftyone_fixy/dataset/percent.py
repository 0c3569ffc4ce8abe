"""Progress for jobs that know only what share of their work is done."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def percent_bar(progress: Any) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the share. `progress` is True, False or a callback, as in FiftyOne."""
    from fiftyone.core.utils import ProgressBar

    with ProgressBar(total=100, progress=progress, iters_str="%") as bar:

        def report(share: float) -> None:
            if (percent := min(int(100 * share), 99)) > bar.iteration:
                bar.set_iteration(percent)

        yield report
        bar.set_iteration(100)
