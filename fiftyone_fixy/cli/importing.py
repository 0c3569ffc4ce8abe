"""`fixy import`: a command for each registered format, whose options follow from its reader's signature."""

import inspect
import shlex
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperGroup

from .datasets import connect
from .terminal import say, wants_progress


class FormatCommands(TyperGroup):
    """Loads the formats only once they are asked for, so that other commands start quickly."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_formats())

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return _command(cmd_name, _formats()[cmd_name]) if cmd_name in _formats() else None


cli = typer.Typer(
    cls=FormatCommands, no_args_is_help=True, help="Turn labels and detector results into a FiftyOne dataset."
)


def _formats() -> dict[str, Any]:
    from ..formats import FORMATS

    return {name: format for format in FORMATS.values() for name in (format.name, *format.aliases)}


def _command(command_name: str, format: Any) -> Any:
    from ..formats.arguments import ResultPaths

    parameters, helps = format.signature.parameters, format.helps
    metavars = {list: "NAME", dict: "OURS=YOURS", ResultPaths: "[FIELD=]PATH"}  # of options that may repeat

    def run(**given: Any) -> None:
        given = {**format.from_text(given), "name": given["name"]}
        connect()
        count, name = len(format.run_import(**given, progress=wants_progress())), given["name"]
        say(f"Imported {count:,} frames as {name!r}. Next: fixy audit {shlex.quote(name)}")

    def for_typer(parameter: inspect.Parameter) -> inspect.Parameter:
        text, kind, flag = helps[parameter.name]
        if parameter.default is parameter.empty:
            return parameter.replace(annotation=Annotated[str, Argument(help=text)])
        flags = [flag] if flag else []
        if kind in metavars:
            option = Option(*flags, metavar=metavars[kind], help=f"{text} May be repeated.")
            return parameter.replace(annotation=Annotated[list[str] | None, option], default=None)
        if parameter.default is False:  # needs no --no-... form
            flags = [f"--{parameter.name.replace('_', '-')}"]
        return parameter.replace(annotation=Annotated[kind | None, Option(*flags, help=text)])

    shown = [for_typer(parameter) for name, parameter in parameters.items() if helps[name].kind]
    run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    single = typer.Typer(add_completion=False)
    single.command(command_name, help=inspect.getdoc(format.read))(run)
    return typer.main.get_command(single)
