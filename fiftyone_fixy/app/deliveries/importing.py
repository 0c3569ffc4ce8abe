"""The operators `import_labels` and `load_redelivery`, whose inputs follow from each format's reader."""

import inspect
from collections.abc import Generator, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import fiftyone as fo
from fiftyone.operators import types

from ...acceptance.comparison import Rework
from ...acceptance.rework import load_redelivery, redelivery_steps
from ...errors import FixyError, Mention
from ...formats import FORMATS, LabelFormat
from ...options import Described, split_pairs
from ...phrases import counted
from ...run.progress import Step
from ..forms import (
    HALF,
    OptionInputs,
    answer,
    checkbox,
    choose,
    literal,
    notice,
    section,
    wait_for,
)
from ..opening import after_a_run
from ..operator import FormOperator, Outcome, steps_of
from ..sight import choose_run, remember, remembered

ON_THE_SERVER = "A path on the machine that serves the App"
YES_OR_NO = {"true": "Yes", "false": "No"}
A_DATASET = "dataset"  # in place of a format


class ImportLabels(FormOperator):
    NAME, LABEL, VERB, LONG = "import_labels", "Fixy: import labels", "Import", True
    DESCRIPTION = "Makes a dataset of a delivery's labels, point clouds and images"

    def __call__(self, source: Any, name: str, format: str, **options: Any) -> fo.Dataset:
        """Takes the arguments of that format's import function."""
        return _format(format).run_import(source, name, **options)

    def fill(self, ctx: Any, inputs: types.Object) -> None:
        format = _choose_files(ctx, inputs, list(FORMATS), {})
        inputs.str("name", label="Name of the new dataset")
        if (name := ctx.params.get("name")) and fo.dataset_exists(name):
            notice(inputs, "taken", f"A dataset named “{name}” exists.")
            checkbox(inputs, "overwrite", "Replace it, once the new one is whole")
            if ctx.params.get("overwrite"):
                checkbox(inputs, "force", "Even if that drops its verdicts, fixes and edits")
        if format:
            _add_options(inputs, format, [*_reader_options(format), "media_dir"], {})
        if not (format and name and ctx.params.get("source")):
            wait_for(inputs, "Give the format, the files and a name")

    def act(self, ctx: Any) -> Generator[Step, None, Outcome]:
        answers, format = ctx.params, _format(ctx.params.get("format"))
        given = _arguments(format, [*_reader_options(format), "media_dir"], answers)
        given |= {name: bool(answers.get(name)) for name in ("overwrite", "force")}
        run = partial(format.run_import, answers.get("source"), answers.get("name"), **given)
        dataset = yield from steps_of(lambda note: run(progress=note), "Importing")
        text = (
            f"Imported {counted(len(dataset), 'frame')} as “{dataset.name}”.\n- Next: “Fixy: find mistakes”."
        )
        return Outcome("The labels are imported", text, {"dataset": dataset.name})


class LoadRedelivery(FormOperator):
    NAME, LABEL, VERB, LONG = "load_redelivery", "Fixy: load a redelivery", "Load", True
    DESCRIPTION = "Puts corrected labels in place of the audited ones, and says what they fixed and broke"

    def __call__(self, *args: Any, **kwargs: Any) -> Rework:
        """Takes the arguments of the function `load_redelivery`."""
        return load_redelivery(*args, **kwargs)

    def fill(self, ctx: Any, inputs: types.Object) -> None:
        choose_run(ctx, inputs)
        earlier = remembered(ctx, self.NAME) or {"format": remembered(ctx, "export_labels").get("format")}
        format = _choose_files(ctx, inputs, [*FORMATS, A_DATASET], earlier)
        view = types.AutocompleteView(label="Scenes that were renamed, as theirs=ours")
        inputs.list("scene_map", types.String(), view=view, default=earlier.get("scene_map") or [])
        if format:
            _add_options(inputs, format, _reader_options(format), earlier.get("advanced") or {})
        elif answer(ctx, inputs, "format") == A_DATASET:
            others = [name for name in fo.list_datasets() if name != ctx.dataset.name]
            choose(inputs, "dataset", others, label="Dataset", space=HALF)
            inputs.str("label_field", view=types.View(label="Its labels", placeholder="as here", space=HALF))
        notice(inputs, "notice", "The present labels are kept in a field of their own, and verdicts stay.")
        if not ctx.params.get("source" if format else "dataset"):
            wait_for(inputs, "Give the format and the files")

    def act(self, ctx: Any) -> Generator[Step, None, Outcome]:
        answers, key = ctx.params, ctx.params.get("key") or "fixy"
        if answers.get("format") == A_DATASET:
            given = {
                "source": fo.load_dataset(answers["dataset"]),
                "label_field": answers.get("label_field") or None,
            }
        else:
            format = _format(answers.get("format"))
            given = _arguments(format, _reader_options(format), answers)
            given |= {"source": answers.get("source"), "format": format.name}
        scene_map = dict(split_pairs(Mention("scene_map"), answers.get("scene_map") or ()))
        rework = yield from redelivery_steps(ctx.dataset, key=key, scene_map=scene_map, **given)
        remember(ctx, self.NAME, ctx.dataset)
        return Outcome("The redelivery is compared", _describe(rework), after_a_run(ctx.dataset, key))


def _describe(rework: Rework) -> str:
    outcomes = f"{len(rework.fixed):,} fixed, {len(rework.still_wrong):,} still wrong"
    lines = [f"Delivery {rework.delivery}: {outcomes}, {len(rework.newly_broken):,} newly broken."]
    if rework.unchanged:
        lines.append("These labels were there already, so nothing was loaded.")
    elif rework.earlier_field:
        lines.append(f"The earlier labels are in “{rework.earlier_field}”.")
    return "\n- ".join([*lines, "The review panel's first filter lists each of the three."])


def _format(name: Any) -> LabelFormat:
    if name not in FORMATS:
        raise FixyError(Mention("format"), f" must be one of {', '.join(FORMATS)}, not {name!r}")
    return FORMATS[name]


def _choose_files(
    ctx: Any, inputs: types.Object, formats: Iterable[str], earlier: Mapping[str, Any]
) -> LabelFormat | None:
    choose(inputs, "format", formats, label="Format", default=earlier.get("format"))
    if (name := answer(ctx, inputs, "format")) not in FORMATS:
        return None
    what = next(iter(FORMATS[name].helps.values())).text
    inputs.str("source", label="Files", description=literal(f"{what} {ON_THE_SERVER}."))
    return FORMATS[name]


def _reader_options(format: LabelFormat) -> list[str]:
    return [name for name in list(inspect.signature(format.read).parameters)[1:] if format.helps[name].kind]


def _arguments(format: LabelFormat, names: list[str], answers: Mapping[str, Any]) -> dict[str, Any]:
    """The options that differ from the importer's own defaults."""
    given = {name: value for name, value in (answers.get("advanced") or {}).items() if name in names}
    for name, value in given.items():
        if format.helps[name].kind is bool and value in YES_OR_NO:
            given[name] = value == "true"
    parameters = format.signature.parameters
    return {
        name: value for name, value in format.from_text(given).items() if value != parameters[name].default
    }


def _add_options(
    inputs: types.Object, format: LabelFormat, names: list[str], earlier: Mapping[str, Any]
) -> None:
    described, advanced = {}, types.Object()
    for name in names:
        text, kind, _ = format.helps[name]
        default, title = format.signature.parameters[name].default, name.replace("_", " ").capitalize()
        collected = kind if kind in (str, int, float, bool) else list
        described[name] = Described("reading", title, text, default, collected)
        if kind is bool and default is None:
            described[name] = replace(described[name], choices=YES_OR_NO, empty="infer")
    OptionInputs(described, earlier, explained=True).add(advanced, names, HALF)
    section(inputs, "advanced", "Options of this format", advanced)
