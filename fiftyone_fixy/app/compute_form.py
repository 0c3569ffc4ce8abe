"""The form of `compute_fixy`, prefilled from the run under its key or else from the dataset."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from fiftyone.operators import types

from ..dataset.names import RunFields
from ..dataset.provenance import stored_stages
from ..dataset.reading.guess import field_choices
from ..dataset.runs import RunRecord, list_records
from ..engine import Settings
from ..errors import FixyError
from ..extensions import SPECS, extension_names
from .arguments import BUILT_IN_SPECS, FIELDS, earlier_arguments, guess_fields
from .forms import (
    HALF,
    INFERRED,
    ORDER_FIELDS,
    THIRD,
    answer,
    checkbox,
    choose,
    choose_field,
    notice,
    section,
)
from .replacing import announce_rerun
from .sight import choose_target, run_in_sight

DASK_VARIABLE = "DASK_SCHEDULER_ADDRESS"
TASKS = {"labels": "Labels", "predictions": "Predictions"}
PRIORITIES = {"near": "Near objects", "moving": "Moving objects"}
KEY_OF_TASK = {"labels": "fixy", "predictions": "fixy_model"}  # a key holds one task
TIME_UNITS = {"s": "Seconds", "ms": "Milliseconds", "us": "Microseconds", "ns": "Nanoseconds"}

_NUMBER, _TEXT = types.Number(float=True), types.String()


def fill_compute_form(ctx: Any, inputs: types.Object) -> None:
    choices, runs = field_choices(ctx.dataset), list_records(ctx.dataset)
    if not choices["boxes"]:
        raise FixyError("This dataset has no Detections field. Fixy needs 3D boxes.")
    task = ctx.params.get("task")
    in_sight = run_in_sight(ctx, [run for run in runs if run.task in TASKS and task in (None, run.task)])
    default_key = in_sight.key if in_sight else KEY_OF_TASK.get(task, "fixy")
    key = ctx.params.get("key") or default_key
    run, earlier = next((run for run in runs if run.key == key), None), earlier_arguments(ctx.dataset, key)
    values = {"task": task or "labels"} | (earlier or guess_fields(ctx.view, {}))
    assertion_keys = [run.key for run in runs if run.task not in TASKS]
    left_out, stages = split_flagged(stored_stages(ctx.dataset, key), assertion_keys)

    choose_target(ctx, inputs, "Audit", stages)
    boxes, chosen = choices["boxes"], values["pred_field"]
    choose_field(inputs, "label_field", boxes, "Labels", values["label_field"], HALF)
    choose(inputs, "pred_field", boxes, several=True, label="Predictions", default=chosen, space=HALF)
    for kind, label in ORDER_FIELDS.items():
        choose_field(inputs, f"{kind}_field", choices[kind], label, values[f"{kind}_field"], THIRD)
    choose(inputs, "task", TASKS, label="Find mistakes in", default=values["task"], space=THIRD)
    specs = [*BUILT_IN_SPECS, *extension_names(SPECS)]
    spec = values["spec"] if values.get("spec") in specs else "default"
    choose(inputs, "spec", specs, label="Ranking", default=spec, space=THIRD)
    inputs.str("key", label="Key", default=default_key, view=types.View(space=THIRD))
    if answer(ctx, inputs, "task") == "predictions" and assertion_keys:
        label = "Leave out what these assertions flagged"
        choose_field(inputs, "exclude_flagged", assertion_keys, label, left_out, 2 * HALF)
    if run and announce_rerun(ctx, inputs, run, earlier, ("task", *FIELDS)):
        add_rerun_options(inputs, run, specs)
    section(inputs, "advanced", "Advanced", advanced_options(earlier, choices["slices"]))


def split_flagged(stages: Sequence[str], assertion_keys: Sequence[str]) -> tuple[str | None, list[str]]:
    """The run of assertions whose flagged boxes a view hides, and the view's other stages."""
    for key in assertion_keys:
        hiding = [
            stage for stage in stages if "FilterLabels" in stage and f'.{RunFields(key).issue}"' in stage
        ]
        if hiding:
            return key, [stage for stage in stages if stage not in hiding]
    return None, list(stages)


def add_rerun_options(inputs: types.Object, run: RunRecord, specs: Sequence[str]) -> None:
    for name, what in (("spec", "ranking"), ("bundler", "bundler")):
        if isinstance(own := run.settings.get(name), dict) and own["own"] not in specs:
            text = f"That run used your own {what} ({own['own']}), which only Python can pass again."
            notice(inputs, f"own_{name}", text, types.Warning)
    if run.given_model:
        checkbox(inputs, "keep_model", "Judge by the saved model that the run was given", True)
    checkbox(inputs, "changed_only", "Keep the learned model, and redo only the scenes that changed")


def advanced_options(earlier: Mapping[str, Any], slices: Sequence[str]) -> types.Object:
    inputs = types.Object()
    values = {"use_lidar": Settings.use_lidar, "min_score": Settings.min_score, **earlier}
    add = partial(_add_input, inputs, values)

    def add_names(name: str, label: str) -> None:
        view = types.AutocompleteView(label=label, space=HALF)
        inputs.list(name, types.String(), view=view, default=values.get(name) or [])

    add(_TEXT, "guideline", "Guideline file", "none: the path of a YAML file")
    add(_NUMBER, "max_range_m", "Range, in metres", "any")
    add(_TEXT, "region", "Region, as corners in metres", "0,0 50,-30 50,30")
    add_names("classes", "Only these label classes")
    add_names("class_map", "Classes that correspond, as predicted=label")
    first = values.get("prioritize", [])
    choose(inputs, "prioritize", PRIORITIES, several=True, label="Put first", default=first, space=HALF)
    add(_NUMBER, "min_score", "Lowest score to keep")
    add_reading_options(inputs, earlier, slices)
    add(_TEXT, "id_attr", "Attribute with track ids", "infer")
    add(_TEXT, "model", "Saved model file", "none: learn from this data")
    add(types.Number(int=True), "num_workers", "Local processes", "by the dataset's size")
    checkbox(inputs, "use_lidar", "Use the lidar's points", values["use_lidar"])
    description = f"Uses the scheduler named by `{DASK_VARIABLE}` where the operator runs"
    description += "" if DASK_VARIABLE in os.environ else ". It is not set for this App"
    checkbox(inputs, "dask", "Run on Dask", description=description)
    return inputs


def add_reading_options(inputs: types.Object, earlier: Mapping[str, Any], slices: Sequence[str]) -> None:
    """Those that audits and assertions share."""
    values = {"ignore_attr": "ignore", **earlier}
    values["ignore_attr"] = values["ignore_attr"] or ""  # None would be left out, and mean the default
    values["in_world"] = str(values.get("in_world")).lower()
    add = partial(_add_input, inputs, values)

    def add_choice(name: str, label: str, choices: dict[str, str]) -> None:
        default = values[name] if values.get(name) in choices else ""
        choose(inputs, name, INFERRED | choices, label=label, default=default, space=HALF)

    add_choice("time_unit", "Time unit", TIME_UNITS)
    add(_NUMBER, "fps", "Frames a second", "if time counts frames")
    add(_TEXT, "ignore_attr", "Attribute that marks ignored boxes", "none")
    add(_TEXT, "sensor_frame", "The boxes' frame among the transforms", "infer")
    add_choice("in_world", "The boxes' coordinates", {"false": "The sensor's", "true": "The world's"})
    if len(slices) > 1:
        add_choice("group_slice", "Group slice", {name: name for name in slices})


def reading_arguments(answers: Mapping[str, Any]) -> dict[str, Any]:
    """A choice's values are text, and an empty one is None."""
    arguments = {name: None if value == "" else value for name, value in answers.items()}
    if arguments.get("in_world") in ("true", "false"):
        arguments["in_world"] = arguments["in_world"] == "true"
    return arguments


def _add_input(
    inputs: types.Object, values: Mapping[str, Any], kind: Any, name: str, label: str, hint: str | None = None
) -> None:
    view = types.View(label=label, placeholder=hint, space=HALF)
    inputs.define_property(name, kind, view=view, default=values.get(name))
