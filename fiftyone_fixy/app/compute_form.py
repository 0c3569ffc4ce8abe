"""The form of `compute_fixy`, prefilled from the run under its key or else from the dataset."""

import os
from typing import Any

from fiftyone.operators import types

from ..dataset.reading import field_choices
from ..dataset.runs import list_runs, load_run
from ..engine import Settings
from ..extensions import SPECS, extension_names
from .arguments import BUILT_IN_SPECS, earlier_arguments, guess_fields
from .forms import HALF, THIRD, block, choose

DASK_VARIABLE = "DASK_SCHEDULER_ADDRESS"
NO_FIELD = {"": "(none)"}
INFERRED = {"": "(infer)"}
TASKS = {"labels": "Labels", "predictions": "Predictions"}
PRIORITIES = {"near": "Near objects", "moving": "Moving objects"}
KEY_OF_TASK = {"labels": "fixy", "predictions": "fixy_model"}  # a key holds one task


def compute_form(ctx: Any) -> types.Object:
    inputs, choices = types.Object(), field_choices(ctx.dataset)
    if not choices["boxes"]:
        block(inputs, "This dataset has no Detections field. Fixy needs 3D boxes.")
        return inputs
    default_key = KEY_OF_TASK.get(ctx.params.get("task"), "fixy")
    earlier = earlier_arguments(ctx.dataset, ctx.params.get("key") or default_key)
    values = {"task": "labels", "key": default_key} | (earlier or guess_fields(ctx.view, {}))

    def add_field(name: str, kind: str, label: str, space: int) -> None:
        fields = NO_FIELD | {field: field for field in [*choices[kind], values[name]] if field}
        choose(inputs, name, fields, label=label, default=values[name] or "", space=space)

    inputs.view_target(ctx, action_description="Audit")
    add_field("label_field", "boxes", "Labels", HALF)
    boxes, chosen = choices["boxes"], values["pred_field"]
    choose(inputs, "pred_field", boxes, several=True, label="Predictions", default=chosen, space=HALF)
    add_field("scene_field", "scene", "Scene", THIRD)
    add_field("time_field", "time", "Time", THIRD)
    add_field("pose_field", "pose", "Ego pose", THIRD)
    choose(inputs, "task", TASKS, label="Find mistakes in", default=values["task"], space=THIRD)
    specs = [*BUILT_IN_SPECS, *extension_names(SPECS)]
    spec = values["spec"] if values.get("spec") in specs else "default"
    choose(inputs, "spec", specs, label="Ranking", default=spec, space=THIRD)
    inputs.str("key", label="Key", default=default_key, view=types.View(space=THIRD))
    if ctx.params.get("task") == "predictions" and (checked := assertion_runs(ctx.dataset)):
        runs = NO_FIELD | {key: key for key in checked}
        choose(inputs, "exclude_flagged", runs, label="Leave out what these assertions flagged", default="")
    if earlier:
        notice = "This replaces the key's results on the chosen samples. Verdicts stay."
        inputs.view("rerun", types.Notice(label=notice))
        label = "Keep the learned model, and redo only the scenes that changed"
        inputs.bool("changed_only", label=label, default=False, view=types.CheckboxView())

    advanced = advanced_options(earlier, choices["slices"])
    # A folded section has no inputs to supply their defaults, so it carries them itself.
    defaults = {name: each.default for name, each in advanced.properties.items() if each.default is not None}
    view = types.ObjectView(label="Advanced", collapsible=True)
    inputs.define_property("advanced", advanced, view=view, default=defaults)
    return inputs


def assertion_runs(dataset: Any) -> list[str]:
    return [key for key in list_runs(dataset) if load_run(dataset, key).task == "assertions"]


def advanced_options(earlier: dict[str, Any], slices: list[str]) -> types.Object:
    inputs = types.Object()
    values: dict[str, Any] = {"use_lidar": Settings.use_lidar, "min_score": Settings.min_score}
    values |= {"ignore_attr": "ignore", "in_world": None} | earlier
    values["ignore_attr"] = values["ignore_attr"] or ""  # None would be left out, and mean the default

    def add(kind: Any, name: str, label: str, hint: str | None = None, space: int = HALF) -> None:
        view = types.View(label=label, placeholder=hint, space=space)
        inputs.define_property(name, kind, view=view, default=values.get(name))

    def add_names(name: str, label: str) -> None:
        view = types.AutocompleteView(label=label, space=HALF)
        inputs.list(name, types.String(), view=view, default=values.get(name) or [])

    def add_choice(name: str, label: str, choices: dict[str, str]) -> None:
        choose(inputs, name, INFERRED | choices, label=label, default=values.get(name) or "", space=HALF)

    number, text = types.Number(float=True), types.String()
    add(number, "max_range_m", "Range, in metres", "any")
    add(text, "region", "Region, as corners in metres", "0,0 50,-30 50,30")
    add_names("classes", "Only these label classes")
    add_names("class_map", "Classes that correspond, as predicted=label")
    first = values.get("prioritize", [])
    choose(inputs, "prioritize", PRIORITIES, several=True, label="Put first", default=first, space=HALF)
    add(number, "min_score", "Lowest score to keep")
    units = {"s": "Seconds", "ms": "Milliseconds", "us": "Microseconds", "ns": "Nanoseconds"}
    add_choice("time_unit", "Time unit", units)
    add(number, "fps", "Frames a second", "if time counts frames")
    add(text, "id_attr", "Attribute with track ids", "infer")
    add(text, "ignore_attr", "Attribute that marks ignored boxes", "none")
    add(text, "sensor_frame", "The boxes' frame among the transforms", "infer")
    values["coordinates"] = {True: "world", False: "sensor"}.get(values["in_world"])
    add_choice("coordinates", "The boxes' coordinates", {"sensor": "The sensor's", "world": "The world's"})
    if len(slices) > 1:
        add_choice("group_slice", "Group slice", {name: name for name in slices})
    add(text, "model", "Saved model file", "none: learn from this data")
    add(types.Number(int=True), "num_workers", "Local processes", "by the dataset's size")
    inputs.bool(
        "use_lidar", label="Count lidar points", default=values["use_lidar"], view=types.CheckboxView()
    )
    inputs.bool(
        "dask",
        label="Run on Dask",
        description=f"Uses the scheduler named by `{DASK_VARIABLE}` where the operator runs"
        + ("" if DASK_VARIABLE in os.environ else ". It is not set for this App"),
        default=False,
        view=types.CheckboxView(),
    )
    return inputs
