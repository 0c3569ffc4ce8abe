"""Printing. Users' text is never read as markup or as a terminal's control codes."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table
from rich.text import Text

if TYPE_CHECKING:
    from ..scene import Finding

CONTROL_CODES = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
PIPE_WIDTH = 1000  # wide enough that a finding is one line, for grep
WIDE_TERMINAL = 140


def printable(text: object) -> str:
    return CONTROL_CODES.sub(lambda code: repr(code[0])[1:-1], str(text))


def say(text: object) -> None:
    print(printable(text), flush=True)


def warn(text: object) -> None:
    print(printable(text), file=sys.stderr)


def wants_progress() -> bool | None:
    """FiftyOne's `progress` argument: its own setting on a terminal, and no bars in a log."""
    return None if sys.stdout.isatty() else False


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, str], None]]:
    """Gives a function that takes the fraction done and a label."""
    with Progress(transient=True, disable=wants_progress() is False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda fraction, label: bar.update(task, total=1, completed=fraction, description=label)


def show_findings(findings: Iterable["Finding"]) -> None:
    rows = [[printable(cell) for cell in _cells(finding)] for finding in findings]
    console = Console(width=None if sys.stdout.isatty() else PIPE_WIDTH)
    layout = _wide_table if console.width >= WIDE_TERMINAL else _stacked_table
    with console.capture() as drawn:
        console.print(layout(rows) if rows else "No findings")
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()), flush=True)


def _cells(finding: "Finding") -> tuple[object, ...]:
    first, last = finding.frames
    frames = f"{first}-{last}" if last > first else first
    return f"{finding.score:.2f}", finding.kind, finding.label, finding.scene, frames, finding.reason


def _wide_table(rows: list[list[str]]) -> Table:
    names = ("Score", "Kind", "Class", "Scene", "Frames", "Reason")
    columns = [Column(name, overflow="fold", no_wrap=name in ("Score", "Kind", "Frames")) for name in names]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for cells in rows:
        table.add_row(*map(Text, cells))
    return table


def _stacked_table(rows: list[list[str]]) -> Table:
    """Each reason goes below its finding, where a column would leave it a few words a line."""
    table = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for score, kind, label, scene, frames, reason in rows:
        table.add_row(score, Text.assemble((kind, "bold"), f"  {label}  {scene}:{frames}\n{reason}"))
    return table
