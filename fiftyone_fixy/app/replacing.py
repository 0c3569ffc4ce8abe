"""What a form says when its key already holds a run."""

from collections.abc import Mapping, Sequence
from typing import Any

from fiftyone.operators import types

from ..dataset.runs import RunRecord
from .forms import answer, block, notice
from .operator import from_the_app
from .sight import when

_NEW_KEY = "Choose another key, or delete those results first."


def announce_rerun(
    ctx: Any, inputs: types.Object, run: RunRecord, earlier: Mapping[str, Any], bound: Sequence[str]
) -> bool:
    """Says what will be replaced, or blocks the form where it cannot be. Returns whether it can.

    `earlier` holds the run's answers, or nothing if another form made it. Those `bound` cannot change.
    """
    if not from_the_app(ctx):  # a script's parameters lack the form's defaults, and the run checks them
        return True
    if not earlier:
        block(inputs, f"The key “{run.key}” holds a run on {run.task}. {_NEW_KEY}")
        return False
    for name in (name for name in bound if name in inputs.properties):
        if _as_text(answer(ctx, inputs, name)) != (was := _as_text(earlier[name])):
            label = inputs.properties[name].view.label
            block(inputs, f"The key “{run.key}” holds a run with “{label}” set to {was}. {_NEW_KEY}")
            return False
    text = f"This replaces the findings of “{run.key}” ({when(run)}) on the chosen samples. Verdicts stay."
    notice(inputs, "rerun", text)
    return True


def _as_text(value: str | Sequence[str] | None) -> str:
    return (value if isinstance(value, str) else ", ".join(sorted(value or ()))) or "(none)"
