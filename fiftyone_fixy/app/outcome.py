"""How operators show their progress, their refusals and their results."""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any, TypeVar

from fiftyone.operators import types

from ..errors import FixyError
from ..run.steps import Step
from .forms import show_message

T = TypeVar("T")

logger = logging.getLogger(__name__)


def perform(
    ctx: Any, start: Callable[[], Generator[Step, None, T]], title: str, describe: Callable[[T], str] = str
) -> Iterator[Any]:
    """Takes the steps, then shows the description of what they return."""
    try:
        with closing(start()) as steps:
            while True:
                step = next(steps)
                if ctx.delegated:
                    ctx.set_progress(progress=step.fraction, label=step.label)
                else:
                    yield ctx.ops.set_progress(progress=step.fraction, label=step.label)
    except StopIteration as end:
        text = describe(end.value)
    except Exception as error:  # the App shows nothing at all when a generator raises
        yield refusal(ctx, error)
        return
    if ctx.delegated:
        ctx.set_progress(progress=1, label=text)
    else:
        yield ctx.ops.reload_dataset()
        yield report(ctx, title, text)


def refusal(ctx: Any, error: Exception) -> Any:
    """Shows the error in the App, and raises it for any other caller."""
    if ctx.delegated or "spaces" not in ctx.request_params:  # only the App sends its layout
        raise error
    if not isinstance(error, FixyError):
        logger.error("The operator failed", exc_info=error)
        error = FixyError(f"{error!r}. The App's log has the traceback")
    return show_message(ctx, "Fixy could not run", (types.Error, str(error)))


def report(ctx: Any, title: str, text: str) -> Any:
    """The text is a headline, then remarks that each start a line with a dash."""
    headline, *remarks = text.split("\n- ")
    return show_message(ctx, title, (types.Success, headline), *((types.Notice, r) for r in remarks))
