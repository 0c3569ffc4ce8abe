"""Printing. Users' text is never read as markup or as a terminal's control codes."""

import re
import shlex
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table
from rich.text import Text

from ..errors import Job, Mention, worded
from ..options import AuditOptions
from ..options.text import class_map_as_text

if TYPE_CHECKING:
    from ..scene import Finding

CONTROL_CODES = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
PIPE_WIDTH = 1000  # wide enough that a finding is one line, for grep
WIDE_TERMINAL = 140
_FLAGS = {"scene_map": "--scene", "kinds": "--kind", "out_field": "OUT_FIELD"}
_COMMANDS = {"compute_fixy": "fixy audit", "mend_labels": "fixy mend", "check_gate": "fixy gate"}


def as_flag(part: Mention | Job) -> str | None:
    """The command line's spelling of what a message names."""
    if isinstance(part, Job):
        return _COMMANDS.get(part.name)
    known = AuditOptions.described().get(part.name)
    flag = known.flag if known else _FLAGS.get(part.name, f"--{part.name.replace('_', '-')}")
    on, _, off = flag.partition("/")
    if part.value is False:
        return f"{'pass ' * part.asks}{off or on.replace('--', '--no-', 1)}"
    if part.value is ... or part.value is True:
        return f"{'pass ' * part.asks}{on}"
    given = class_map_as_text(part.value) if isinstance(part.value, dict) else part.value
    values = given if isinstance(given, list | tuple) else [given]
    texts = ["" if value is None else str(value) for value in values or [None]]
    return "pass " * part.asks + " ".join(f"{on} {shlex.quote(text)}" for text in texts)


def printable(text: object) -> str:
    return CONTROL_CODES.sub(lambda code: repr(code[0])[1:-1], worded(text, as_flag))


def say(text: object) -> None:
    print(printable(text), flush=True)


def warn(text: object) -> None:
    print(printable(text), file=sys.stderr)


def wants_progress() -> bool | None:
    """FiftyOne's `progress` argument: its own setting on a terminal, and no bars in a log."""
    return None if sys.stdout.isatty() else False


def take_steps(plan_job: Callable[[], Iterable[Any]]) -> Any:
    """Plans a job and takes its steps under a progress bar. Returns what they return."""
    from ..run.progress import follow

    with Progress(transient=True, disable=wants_progress() is False) as bar:
        task = bar.add_task("Listing the scenes", total=None)
        steps: Any = iter(plan_job())
        return follow(
            steps, lambda step: bar.update(task, total=1, completed=step.fraction, description=step.label)
        )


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
