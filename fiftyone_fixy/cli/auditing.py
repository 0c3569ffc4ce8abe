"""`fixy audit`, `fixy gate`, `fixy findings` and `fixy evaluate`."""

import sys
from contextlib import ExitStack
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from ..aside import write_text, written_aside
from ..errors import FixyError
from ..options import AuditOptions, FitOptions
from .datasets import load_samples
from .options import Dataset, Key, NumWorkers, Strings, View, Where, given, with_flags, with_guesses
from .terminal import say, show_findings, take_steps, wants_progress, warn

GATE_FAILED = 3  # the exit status; 1 is bad input and 2 a wrong command line
WAIVE_HELP = "Pass without a check that the gate could not make, by the name that it gives. May be repeated."
TABLE_ROWS = 20
PLOT_SUFFIXES = (".png", ".pdf", ".svg", ".jpg")


def gating(description: str, **more: Any) -> Any:
    return Option(help=description, rich_help_panel="Gate", **more)


@with_flags(AuditOptions)
def audit(
    dataset: Dataset,
    key: Key = "fixy",
    top: Annotated[int, Option(min=0, help="How many findings to print.")] = 10,
    view: View = None,
    where: Where = None,
    fail_above: Annotated[
        float | None, gating("Exit with status 3 if findings score this or more.", min=0, max=1)
    ] = None,
    allow: Annotated[int | None, gating("How many such findings still pass. 0 if left out.", min=0)] = None,
    waive: Annotated[Strings, gating(WAIVE_HELP, metavar="CHECK")] = None,
    save_model: Annotated[Path | None, Option(help="Save the model here.", dir_okay=False)] = None,
    **flags: Any,
) -> None:
    """Find the likely mistakes in a dataset, and store them in it."""
    if (allow is not None or waive) and fail_above is None:
        raise FixyError("--allow and --waive belong to the gate, so give --fail-above too")
    check_folders(save_model)
    samples = load_samples(dataset, view, where)

    from ..dataset.runs import find_run
    from ..run.options import ASSERTIONS_TASK, earlier_answers
    from ..run.runs import load_results

    if fail_above is not None and (run := find_run(samples, key)) and run.task == ASSERTIONS_TASK:
        say(f"The key {key!r} holds a run of assertions, which is judged as it is stored.")
        return apply_gate(load_results(samples, key), fail_above, allow, waive)
    described, answers = AuditOptions.described(), given(flags) | {"key": key}
    earlier = earlier_answers(samples, key)
    kept = {n: value for n, value in earlier.items() if flags["changed_only"] or described[n].carries_over}
    if answers.keys() & {"fps", "time_unit"}:  # either replaces the other
        kept |= {"fps": None, "time_unit": None}
    options = with_guesses(samples, AuditOptions, kept | answers)
    if fail_above is not None:  # the gate counts stored findings
        options["min_score"] = min(options["min_score"], fail_above)
    results = run_audit(samples, top, **options)
    if save_model and results.model:
        write_text(save_model, results.model.to_json())
    if fail_above is not None:
        apply_gate(results, fail_above, allow, waive)


def run_audit(samples: Any, top: int, **arguments: Any) -> Any:
    from ..run.audit import Audit

    results = take_steps(lambda: Audit(samples, **arguments))
    say(results.summary)
    if top:
        show_findings(results.top(top))
    return results


def gate(
    dataset: Dataset,
    key: Key = "fixy",
    fail_above: Annotated[
        float, Option(min=0, max=1, help="Count the findings that score this or more.")
    ] = 0.8,
    allow: Annotated[int, Option(min=0, help="How many such findings still pass.")] = 0,
    waive: Annotated[Strings, Option(metavar="CHECK", help=WAIVE_HELP)] = None,
    view: View = None,
    where: Where = None,
) -> None:
    """Judge a stored audit or run of assertions. Exit with status 3 if it fails."""
    samples = load_samples(dataset, view, where)

    from ..run.runs import load_results

    apply_gate(load_results(samples, key), fail_above, allow, waive)


def apply_gate(results: Any, fail_above: float, allow: int | None, waive: Strings) -> None:
    from ..acceptance.gate import check_gate

    if not (report := check_gate(results, fail_above, allow or 0, waive=waive or ())):
        warn(report)
        raise Exit(GATE_FAILED)
    say(report)


class FindingsFormat(str, Enum):
    table = "table"
    csv = "csv"
    json = "json"


def findings(
    dataset: Dataset,
    key: Key = "fixy",
    top: Annotated[int | None, Option(min=1, help="Only so many. A table has 20 by default.")] = None,
    kind: Annotated[Strings, Option(metavar="NAME", help="Only this kind. Repeat for several.")] = None,
    classes: Annotated[
        Strings, Option("--class", metavar="NAME", help="Only this class. Repeat for several.")
    ] = None,
    scene: Annotated[Strings, Option(metavar="NAME", help="Only this scene. Repeat for several.")] = None,
    min_score: Annotated[float | None, Option(min=0, max=1, help="Only this score or more.")] = None,
    order: Annotated[str, Option(metavar="priority|score", help="What comes first.")] = "priority",
    format: Annotated[
        FindingsFormat | None, Option(help="By default a table, or what --output ends in.")
    ] = None,
    output: Annotated[Path | None, Option(dir_okay=False, help="Write a .csv or .json file.")] = None,
    view: View = None,
    where: Where = None,
) -> None:
    """List the stored findings, the most harmful first."""
    style = format.value if format else output.suffix.lower()[1:] if output else "table"
    if output and style not in ("csv", "json"):
        raise FixyError("--output must end in .csv or .json, or come with --format csv or json")
    check_folders(output)
    samples = load_samples(dataset, view, where)

    from ..dataset.runs import dataset_of
    from ..review.handoff import write_findings
    from ..review.tagging import check_kinds
    from ..run.runs import load_results

    results = load_results(samples, key)
    check_kinds(results, kind)
    chosen = results.findings.where(kinds=kind, labels=classes, scenes=scene, min_score=min_score)
    chosen = chosen.sorted_by(order)
    if style == "table":
        show_findings(chosen[: top or TABLE_ROWS])
        if top is None and (total := len(chosen)) > TABLE_ROWS:
            say(f"The first {TABLE_ROWS} of {total:,}. --top shows more.")
        return
    with ExitStack() as stack:
        draft = output and stack.enter_context(written_aside(output))
        file = stack.enter_context(draft.open("w", encoding="utf-8", newline="")) if draft else sys.stdout
        write_findings(dataset_of(samples), results.layout, chosen[:top] if top else chosen, file, style)


@with_flags(FitOptions, without=["task", "camera_model"])
def evaluate(
    dataset: Dataset,
    seed: Annotated[int, Option(min=0, help="Chooses the errors.")] = 0,
    rate: Annotated[float, Option(min=0, max=1, help="The share of tracks that get an error.")] = 0.2,
    plantings: Annotated[int, Option(min=1, help="How many times to plant and audit.")] = 3,
    kind: Annotated[Strings, Option(metavar="NAME", help="Plant only this kind. Repeat for several.")] = None,
    smooth: Annotated[
        float | None, Option(min=0, max=1, show_default="0.5", help="The share of errors that are smooth.")
    ] = None,
    without: Annotated[
        Strings, Option(metavar="detector|lidar|camera", help="Also rank without this. Repeat for several.")
    ] = None,
    max_boxes: Annotated[int | None, Option(min=1, help="Use a sample of about this many boxes.")] = None,
    num_workers: NumWorkers = None,
    plot: Annotated[Path | None, Option(dir_okay=False, help="Draw the report in this image file.")] = None,
    json: Annotated[Path | None, Option(dir_okay=False, help="Write the report to this file.")] = None,
    view: View = None,
    where: Where = None,
    **flags: Any,
) -> None:
    """Plant errors in a copy of the labels, and measure how well they are found."""
    if plot and plot.suffix.lower() not in PLOT_SUFFIXES:
        raise FixyError(f"--plot must end in one of {', '.join(PLOT_SUFFIXES)}")
    check_folders(plot, json)
    samples = load_samples(dataset, view, where)

    from ..run.evaluate import evaluate

    own = {
        "kinds": kind,
        "smooth": smooth,
        "without": without,
        "max_boxes": max_boxes,
        "num_workers": num_workers,
    }
    arguments = with_guesses(samples, FitOptions, given(flags)) | given(own)
    report = evaluate(
        samples, seed=seed, rate=rate, plantings=plantings, progress=wants_progress(), **arguments
    )
    say(report)
    if json:
        write_text(json, report.to_json())
    if plot:
        report.plot(plot)


def check_folders(*outputs: Path | None) -> None:
    """Before the work, not after it."""
    for output in filter(None, outputs):
        if not output.parent.is_dir():
            raise FixyError(f"Cannot write {output}: there is no folder {output.parent}")
