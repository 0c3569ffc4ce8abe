"""The form of `compute_fixy`, prefilled from the run under its key or else from the dataset."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fiftyone.operators import types

from ..dataset.names import RunFields
from ..dataset.provenance import stored_stages
from ..dataset.reading.guess import field_choices
from ..dataset.reading.schema import slices_of
from ..dataset.runs import RunRecord, list_records
from ..errors import FixyError, pass_option
from ..extensions import SPECS, extension_names
from ..options import AuditOptions, Described
from ..options.text import BUILT_IN_SPECS
from ..run.options import FIELDS, earlier_answers, guess_fields
from .forms import HALF, THIRD, OptionInputs, answer, checkbox, choose_field, notice, section
from .replacing import announce_rerun
from .sight import choose_target, run_in_sight

DASK_VARIABLE = "DASK_SCHEDULER_ADDRESS"
KEY_OF_TASK = {"labels": "fixy", "predictions": "fixy_model"}  # a key holds one task
USE_CAMERAS, USUAL_CAMERA_MODEL = "use_camera_model", "facebook/detr-resnet-50"
_FOR_RERUNS = ("changed_only", "relearn")


def fill_compute_form(ctx: Any, inputs: types.Object) -> None:
    choices, runs = field_choices(ctx.dataset), list_records(ctx.dataset)
    if not choices["boxes"]:
        raise FixyError("This dataset has no Detections field. Fixy needs 3D boxes.")
    task = ctx.params.get("task")
    audits = [run for run in runs if run.task in KEY_OF_TASK]
    in_sight = run_in_sight(ctx, [run for run in audits if task in (None, run.task)])
    default_key = in_sight.key if in_sight else KEY_OF_TASK.get(task, "fixy")
    key = ctx.params.get("key") or default_key
    run, earlier = next((run for run in runs if run.key == key), None), earlier_answers(ctx.dataset, key)
    assertion_keys = [run.key for run in runs if run not in audits]
    left_out, stages = split_flagged(stored_stages(ctx.dataset, key), assertion_keys)

    specs, described = [*BUILT_IN_SPECS, *extension_names(SPECS)], on_a_form(AuditOptions.described())
    described["spec"] = replace(described["spec"], choices={name: name for name in specs}, default="default")
    values = {"task": task or "labels"} | (earlier or guess_fields(ctx.view, {})) | {"key": default_key}
    if values.get("spec") not in specs:
        values.pop("spec", None)
    options = OptionInputs(described, values, choices)

    choose_target(ctx, inputs, "Audit", stages)
    options.add(inputs, FIELDS[:2], HALF)
    options.add(inputs, (*FIELDS[2:], "task", "spec", "key"), THIRD)
    if answer(ctx, inputs, "task") == "predictions" and assertion_keys:
        label = "Leave out what these assertions flagged"
        choose_field(inputs, "exclude_flagged", assertion_keys, label, left_out, 2 * HALF)
    if slices_of(ctx.dataset, "image") and answer(ctx, inputs, "task") == "labels":
        _add_camera_model(ctx, inputs, options)
    if run and announce_rerun(ctx, inputs, run, earlier, ("task", *FIELDS)):
        _warn_of_own_code(inputs, run, specs)
        options.add(inputs, _FOR_RERUNS[: 1 + run.given_model])
    advanced = types.Object()
    rest = [name for name in described if name not in (*inputs.properties, *_FOR_RERUNS, "camera_model")]
    options.add(advanced, sorted(rest, key=lambda name: described[name].group != "reporting"), HALF)
    section(inputs, "advanced", "Advanced", advanced)


def _add_camera_model(ctx: Any, inputs: types.Object, options: OptionInputs) -> None:
    earlier, text = options.values.get("camera_model"), options.described["camera_model"].help
    label = "Ask a camera model about the leading findings"
    checkbox(inputs, USE_CAMERAS, label, bool(earlier), description=f"{text} The first use downloads it.")
    if answer(ctx, inputs, USE_CAMERAS):
        replace(options, values={"camera_model": earlier or USUAL_CAMERA_MODEL}).add(inputs, ["camera_model"])


def on_a_form(described: Mapping[str, Described]) -> dict[str, Described]:
    """A Dask client runs what its scheduler sends, so the address never comes from a request."""
    shown = {name: each for name, each in described.items() if each.group != "python"}
    if "dask" in shown:
        text = f"Uses the scheduler named by {DASK_VARIABLE} where the operator runs"
        text += "." if DASK_VARIABLE in os.environ else ". It is not set for this App."
        shown["dask"] = replace(shown["dask"], type=bool, default=False, help=text)
    return shown


def dask_scheduler(wanted: Any) -> str | None:
    if not wanted:
        return None
    if wanted is not True or not os.environ.get(DASK_VARIABLE):
        where = f"To run on Dask, set {DASK_VARIABLE} where the operator runs and "
        raise FixyError(where, pass_option("dask", True))
    return os.environ[DASK_VARIABLE]


def split_flagged(stages: Sequence[str], assertion_keys: Sequence[str]) -> tuple[str | None, list[str]]:
    """The run of assertions whose flagged boxes a view hides, and the view's other stages."""
    for key in assertion_keys:
        hiding = [
            stage for stage in stages if "FilterLabels" in stage and f'.{RunFields(key).issue}"' in stage
        ]
        if hiding:
            return key, [stage for stage in stages if stage not in hiding]
    return None, list(stages)


def _warn_of_own_code(inputs: types.Object, run: RunRecord, specs: Sequence[str]) -> None:
    for name, what in (("spec", "ranking"), ("bundler", "bundler")):
        if isinstance(own := run.settings.get(name), dict) and own["own"] not in specs:
            text = f"That run used your own {what} ({own['own']}), which only Python can pass again."
            notice(inputs, f"own_{name}", text, types.Warning)
