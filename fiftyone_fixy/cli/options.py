"""Flags that several commands share, and those that derive from the models of options."""

import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any

from typer import Argument, Option

from ..options import AuditOptions, Options
from .terminal import say

Command = Callable[..., None]

_PANELS = {
    "fields": "Fields (guessed if left out; '' for none)",
    "reading": "Reading (inferred if left out)",
    "reporting": "What to report",
    "running": "Running",
}


def flag_for(name: str, model: type[Options] = AuditOptions) -> Any:
    """The annotation of a command's parameter. Its value is None where the flag is left out."""
    own = model.described()[name]
    help, metavar, kind = own.help, own.metavar, own.type
    if own.choices and kind is not bool:
        metavar = "|".join(own.choices)
    if kind is list:
        help, metavar, kind = f"{help} Repeat for several.", metavar or "NAME", list[str]
    default: str | bool = str(own.default) if own.default and own.group in ("reading", "reporting") else False
    panel = _PANELS[own.group]
    flag = Option(own.flag, help=help, metavar=metavar, show_default=default, rich_help_panel=panel)
    return Annotated[kind | None, flag]


def with_flags(model: type[Options], without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Lets Typer see the model's options in place of the command's `**options`."""

    def add_flags(command: Command) -> Command:
        parameters = inspect.signature(command).parameters
        *own, rest = parameters.values()
        flags = [
            inspect.Parameter(name, rest.KEYWORD_ONLY, default=None, annotation=flag_for(name, model))
            for group in _PANELS
            for name, each in model.described().items()
            if each.group == group and name not in (*parameters, *without)
        ]
        command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
        return command

    return add_flags


def field(description: str) -> Any:
    return Option(help=description, rich_help_panel=_PANELS["fields"])


Dataset = Annotated[str, Argument(help="The dataset's name.")]
Key = Annotated[str, Option(help=AuditOptions.described()["key"].help)]
View = Annotated[str | None, Option(help="Only this saved view.", rich_help_panel="Samples")]
Where = Annotated[
    list[str] | None,
    Option(metavar="FIELD=VALUE", help="Only samples with this value or tag.", rich_help_panel="Samples"),
]
Strings = list[str] | None

SceneField: Any = flag_for("scene_field")
TimeField: Any = flag_for("time_field")
PoseField: Any = flag_for("pose_field")
NumWorkers: Any = flag_for("num_workers")
Fps: Any = flag_for("fps")


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """Those that were not left out."""
    return {name: value for name, value in flags.items() if value is not None}


def with_guesses(samples: Any, model: type[Options], answers: dict[str, Any]) -> dict[str, Any]:
    """Python's keywords, from the answers and else a guess at the fields, which it prints."""
    from ..run.options import FIELDS, guess_fields

    if not answers.keys() >= set(FIELDS):
        answers = guess_fields(samples, answers) | answers
    options = dict(model.from_text(answers))
    shown = {name: options[name] for name in FIELDS} | {"pred_field": ", ".join(options["pred_field"])}
    say("; ".join(f"{name}: {value or 'none'}" for name, value in shown.items()))
    return options
