"""Pieces of operators' forms and outputs."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from fiftyone.operators import types

from ..run import list_runs

THIRD, HALF = 4, 6  # of a form's twelve columns


def choose(
    inputs: types.Object,
    name: str,
    choices: Mapping[str, str] | Iterable[str],
    *,
    several: bool = False,
    space: int | None = None,
    **options: Any,
) -> None:
    """Adds a choice among values, or of labels by value."""
    labels = choices if isinstance(choices, Mapping) else {value: value for value in choices}
    view = types.DropdownView(space=space)
    if several:
        view = types.AutocompleteView(space=space, allow_user_input=False, allow_duplicates=False)
    for value, label in labels.items():
        view.add_choice(value, label=label)
    if several:
        inputs.list(name, types.Enum(list(labels)), view=view, **options)
    else:
        inputs.enum(name, list(labels), view=view, **options)


def default_key(keys: list[str]) -> str:
    return "fixy" if "fixy" in keys or not keys else keys[0]


def choose_run(ctx: Any, inputs: types.Object) -> str | None:
    """Adds the choice of a run as `key` and returns it. With no run, the form says so and is blocked."""
    keys = list_runs(ctx.dataset)
    if not keys:
        block(inputs, "This dataset has no Fixy results. Run “Fixy: find mistakes” first.")
        return None
    default = default_key(keys)
    choose(inputs, "key", keys, label="Run", default=default)
    return str(ctx.params.get("key") or default)


def literal(text: str) -> str:
    """Alerts and descriptions are read as Markdown, and users' text must stay text."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)


def block(inputs: types.Object, reason: str) -> None:
    """Shows why the form cannot be submitted."""
    inputs.view("blocked", types.Warning(label=literal(reason)), invalid=True, error_message=reason)


def show_message(ctx: Any, title: str, *messages: tuple[type, str]) -> Any:
    """Each message is a kind of alert and its text."""
    outputs = types.Object()
    outputs.view("title", types.Header(label=title))
    for number, (alert, text) in enumerate(messages):
        outputs.view(f"message_{number}", alert(label=literal(text)))
    return ctx.ops.show_output(types.Property(outputs).to_json(), {})
