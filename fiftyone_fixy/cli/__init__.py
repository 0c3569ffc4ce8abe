"""The `fixy` command. Commands import what they need when they run, so that `--help` is quick."""

import sys
from typing import Annotated

import typer

from .. import __version__
from ..errors import FixyError, Message
from . import auditing, deliveries, exporting, guidelines, importing, mending, starting
from .terminal import warn

cli = typer.Typer(name="fixy", no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    *(starting.demo, starting.install, auditing.audit, auditing.gate, auditing.findings, auditing.evaluate),
    mending.mend,
    *(guidelines.guideline, exporting.export, deliveries.spot_check, deliveries.report, deliveries.rework),
):
    cli.command()(command)
cli.add_typer(importing.cli, name="import")


def show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@cli.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=show_version, help="Print the version.")
    ] = False,
) -> None:
    """Find mistakes in 3D box labels on lidar sequences."""


def main(arguments: list[str] | None = None) -> None:
    try:
        cli(arguments, prog_name="fixy")
    except (FixyError, OSError) as error:
        warn(Message("Error: ", getattr(error, "message", str(error))))
        sys.exit(1)
