"""How these operators show their progress, their refusals and their results."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from fiftyone.operators import types

from ...errors import FixyError
from ...monitoring.feed import Steps
from ..forms import show_message


def perform(
    ctx: Any, start: Callable[[], Steps[Any]], title: str, describe: Callable[[Any], str] = str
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
    except FixyError as error:
        yield refusal(ctx, error)
        return
    if ctx.delegated:
        ctx.set_progress(progress=1, label=text)
    else:
        yield ctx.ops.reload_dataset()
        yield report(ctx, title, text)


def refusal(ctx: Any, error: FixyError) -> Any:
    if ctx.delegated or not ctx.request_params.get("prompt_id"):
        raise error
    # The App would fold the message away under a traceback.
    return show_message(ctx, "Fixy could not run", types.Error(label=str(error)))


def report(ctx: Any, title: str, text: str) -> Any:
    """The text is a headline, then remarks that each start a line with a dash."""
    headline, *remarks = text.split("\n- ")
    return show_message(ctx, title, types.Success(label=headline), *(types.Notice(label=r) for r in remarks))
