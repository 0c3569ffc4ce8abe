"""Pieces of operators' forms and outputs."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fiftyone.operators import types

from ..options import Described

THIRD, HALF = 4, 6  # of a form's twelve columns
NO_FIELD = {"": "(none)"}
INFERRED = {"": "(infer)"}
_TYPED = {str: types.String(), float: types.Number(float=True), int: types.Number(int=True)}


@dataclass(frozen=True)
class OptionInputs:
    """Makes inputs of described options."""

    described: Mapping[str, Described]
    values: Mapping[str, Any]  # to prefill, as text
    offered: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the dataset's own choices, by kind
    explained: bool = False  # for titles that say too little alone

    def add(self, inputs: types.Object, names: Iterable[str], space: int | None = None) -> None:
        for name in names:
            option = self.described[name]
            if option.offers != "slices" or len(self.offered.get("slices", ())) > 1:
                self._add(inputs, name, option, self.values.get(name, option.default), space)

    def _add(self, inputs: types.Object, name: str, option: Described, value: Any, space: int | None) -> None:
        label, choices = option.title, dict(option.choices)
        description = literal(option.help) if self.explained else None
        if option.offers:
            own = (value or ()) if option.type is list else [value]
            choices = {each: each for each in [*self.offered[option.offers], *own] if each}
        if option.type is list and (choices or option.offers):
            choose(inputs, name, choices, several=True, label=label, default=list(value or ()), space=space)
        elif option.type is list:
            view = types.AutocompleteView(label=label, description=literal(option.help), space=space)
            inputs.list(name, types.String(), view=view, default=list(value or ()))
        elif choices or option.offers:
            choices = ({"": f"({option.empty})"} if option.empty else {}) | choices
            text = str(value).lower() if isinstance(value, bool) else value or ""
            choose(inputs, name, choices, label=label, default=text, space=space, description=description)
        elif option.type is bool:
            checkbox(inputs, name, label, bool(value), description=literal(option.help))
        else:
            if value is None and option.default is not None and option.type is str:
                value = ""  # None would be left out, and mean the default
            view = types.View(
                label=label, description=description, placeholder=option.empty or None, space=space
            )
            inputs.define_property(name, _TYPED[option.type], view=view, default=value)


def flat_answers(params: Mapping[str, Any]) -> dict[str, Any]:
    """With those of the advanced section beside the rest."""
    return {name: value for name, value in params.items() if name != "advanced"} | (
        params.get("advanced") or {}
    )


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
    view = types.DropdownView(space=space, placeholder=labels.get("", ""))  # what shows for an empty value
    if several:
        view = types.AutocompleteView(space=space, allow_user_input=False, allow_duplicates=False)
    for value, label in labels.items():
        view.add_choice(value, label=label)
    if several:
        inputs.list(name, types.Enum(list(labels)), view=view, **options)
    else:
        inputs.enum(name, list(labels), view=view, **options)


def choose_field(
    inputs: types.Object, name: str, fields: Iterable[str], label: str, default: str | None, space: int
) -> None:
    """Adds the choice of one of these fields, or of none."""
    offered = NO_FIELD | {each: each for each in [*fields, default] if each}
    choose(inputs, name, offered, label=label, default=default or "", space=space)


def checkbox(inputs: types.Object, name: str, label: str, default: bool = False, **options: Any) -> None:
    inputs.bool(name, label=label, default=default, view=types.CheckboxView(), **options)


def section(inputs: types.Object, name: str, label: str, content: types.Object) -> None:
    """A folded section has no inputs on show to supply their defaults, so it carries them itself."""
    defaults = {key: each.default for key, each in content.properties.items() if each.default is not None}
    view = types.ObjectView(label=label, collapsible=True)
    inputs.define_property(name, content, view=view, default=defaults)


def answer(ctx: Any, inputs: types.Object, name: str) -> Any:
    """The App asks for a form before it has taken up the defaults."""
    return ctx.params.get(name, inputs.properties[name].default)


def notice(inputs: types.Object, name: str, text: str, alert: type = types.Notice) -> None:
    inputs.view(name, alert(label=literal(text)))


def wait_for(inputs: types.Object, reason: str) -> None:
    """Disables the form's button, without an error on show: nothing is wrong yet."""
    inputs.view("waiting", types.HiddenView(), invalid=True, error_message=reason)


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
