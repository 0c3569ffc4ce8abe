"""`fixy spot-check`, `fixy report` and `fixy rework`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from ..errors import FixyError
from ..options import split_pairs
from .auditing import GATE_FAILED
from .datasets import load_samples
from .options import Dataset, Key, Strings
from .terminal import say, show_findings, take_steps

_FLAGS = {"false": False, "true": True}
_PARSERS: dict[type, Any] = {str: str, int: int, float: float, bool: lambda text: _FLAGS[text.lower()]}


def spot_check(
    dataset: Dataset,
    threshold: Annotated[
        float | None, Option(help="Start one that accepts up to this share of faulty objects, such as 0.05.")
    ] = None,
    key: Key = "fixy",
    seed: Annotated[int, Option(help="Of the draw.")] = 0,
    again: Annotated[bool, Option("--again", help="Start another although there is one.")] = False,
) -> None:
    """Show the spot check's decision. Exit with status 3 unless it accepts. Judging is done in the panel."""
    samples = load_samples(dataset)

    from ..acceptance.spot_check import load_spot_check, start_spot_check

    if threshold is None and (again or seed):
        raise FixyError("--again and --seed start a spot check, which needs --threshold")
    if threshold is None:
        check = load_spot_check(samples, key)
    else:
        check = start_spot_check(samples, threshold, key=key, seed=seed, again=again)
    say(decision := check.decision())
    if decision.outcome != "accept":
        raise Exit(GATE_FAILED)


def report(
    dataset: Dataset,
    output: Annotated[Path, Argument(dir_okay=False, help="The .html file to write.")] = Path("report.html"),
    key: Key = "fixy",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a file that is no such report.")] = False,
) -> None:
    """Write a report for the vendor: the decision, the rates, and each confirmed finding."""
    samples = load_samples(dataset)

    from ..acceptance.report import write_report

    say(f"Wrote {output}, with {write_report(samples, output, key, overwrite):,} confirmed findings.")


def rework(
    dataset: Dataset,
    source: Annotated[
        str | None,
        Argument(help="The redelivered files or, with no --format, a dataset. Leave it out to only compare."),
    ] = None,
    format: Annotated[str | None, Option(help="Of the files, as for `fixy import`.")] = None,
    key: Key = "fixy",
    scene: Annotated[
        Strings, Option(metavar="THEIRS=OURS", help="A scene that was renamed. May be repeated.")
    ] = None,
    label_field: Annotated[str | None, Option(help="The other dataset's labels, if named otherwise.")] = None,
    option: Annotated[
        Strings, Option(metavar="NAME=VALUE", help="An argument of the importer. May be repeated.")
    ] = None,
    top: Annotated[int | None, Option(min=1, help="List only so many of each outcome.")] = None,
) -> None:
    """Load a redelivery, and show what it fixed, what is still wrong and what it broke."""
    samples = load_samples(dataset)

    from ..acceptance.comparison import OUTCOMES, compare_deliveries
    from ..acceptance.rework import redelivery_steps

    if source is None:
        result = compare_deliveries(samples, key)
    else:
        named: dict[str, Any] = {
            "key": key,
            "label_field": label_field,
            "scene_map": dict(split_pairs("--scene", scene or ())),
        }
        named |= _import_options(format, split_pairs("--option", option or ()))
        other = source if format else load_samples(source)
        result = take_steps(lambda: redelivery_steps(samples, other, format, **named))
    for outcome in OUTCOMES:
        if findings := getattr(result, outcome):
            listed = findings[:top]
            say(f"{outcome.replace('_', ' ').capitalize()}{f', the first {top}' * (listed != findings)}:")
            show_findings(replace(f, label=_with_tracks(f.label, result.track_ids(f))) for f in listed)
    say(result)


def _with_tracks(label: str, track_ids: str) -> str:
    return f"{label}, track {track_ids}" if track_ids else label


def _import_options(format: str | None, pairs: Any) -> dict[str, Any]:
    """Text as the importer's arguments take it. Those that take several values gather their repeats."""
    from ..formats import FORMATS

    # The first two are the source and the dataset's name, which are not options.
    helps = list(FORMATS[format].helps.items())[2:] if format in FORMATS else []
    kinds = {name: each.kind for name, each in helps}
    options: dict[str, Any] = {}
    for name, text in pairs:
        try:
            if (kind := kinds[name]) not in _PARSERS:
                options.setdefault(name, []).append(text)
            else:
                options[name] = _PARSERS[kind](text)
        except (KeyError, ValueError):
            raise FixyError(
                f"The importer takes no {name}={text}. See fixy import {format or 'FORMAT'} --help"
            ) from None
    return FORMATS[format].from_text(options) if format and options else {}
