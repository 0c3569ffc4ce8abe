"""Which run and which samples a form is about, from what the App shows and what was done last."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from fiftyone.operators import types

from ..dataset.names import RunFields
from ..dataset.provenance import build_view, mentions, result_field_names, run_field_names
from ..dataset.runs import RunRecord, list_records, serialize_stages, stages_for_the_app
from ..dataset.shown import Shown
from ..errors import FixyError, Job
from .forms import choose

SAME_AS_BEFORE, OWN_FILTERS = "SAME_AS_BEFORE", "OWN_FILTERS"  # targets beside FiftyOne's
_STORE = "fixy_forms"


def is_view_of_run(ctx: Any, key: str) -> bool:
    """Whether the view bar, without the sidebar, depends on the run."""
    named = ctx.request_params.get("view_name") == RunFields(key).queue_view
    return named or mentions(ctx.request_params.get("view"), run_field_names(ctx.dataset, key))


def run_in_sight(ctx: Any, runs: Sequence[RunRecord]) -> RunRecord | None:
    """The one whose queue the grid shows, or that it is filtered or sorted by, or else the panel's."""
    shown = [run for run in runs if is_view_of_run(ctx, run.key)]
    stages = stages_for_the_app(ctx.view)
    shown += [run for run in runs if mentions(stages, run_field_names(ctx.dataset, run.key))]
    if shown:
        return shown[0]
    in_panels = set(_panel_keys(ctx.request_params.get("spaces") or {}))
    return next((run for run in runs if run.key in in_panels), None)


def latest(runs: Sequence[RunRecord]) -> RunRecord:
    return max(runs, key=lambda run: run.finished_at or "")


def usual_run(runs: Sequence[RunRecord]) -> RunRecord:
    return next((run for run in runs if run.key == "fixy"), None) or latest(runs)


def choose_run(ctx: Any, inputs: types.Object, former_keys: Sequence[str] = ()) -> str:
    """Adds the choice of a run as `key`, and returns it. `former_keys` name runs that have gone."""
    runs = list_records(ctx.dataset)
    labels = {run.key: f"{run.key} · {run.task} · {when(run)}" for run in runs}
    labels |= {key: f"{key} · deleted" for key in former_keys if key not in labels}
    if not labels:
        raise FixyError("This dataset has no Fixy results. Run ", Job("compute_fixy"), " first.")
    key = ctx.params.get("key") or (
        (run_in_sight(ctx, runs) or usual_run(runs)).key if runs else former_keys[0]
    )
    choose(inputs, "key", labels, label="Run", default=key)
    return str(key)


def when(run: RunRecord) -> str:
    if run.finished_at is None:
        return "unfinished"
    return f"{datetime.fromisoformat(run.finished_at).astimezone():%Y-%m-%d %H:%M %Z}"


def choose_target(ctx: Any, inputs: types.Object, verb: str, before: Sequence[str] = ()) -> None:
    """A view of Fixy's own results is for looking at them, so the default leaves that part of it out.

    If nothing else narrows it, the default is what was taken before. `before` holds the serialized stages
    of that; with none, it is the dataset.
    """
    target = inputs.view_target(ctx, action_description=verb)
    results, shown = result_field_names(ctx.dataset), _shown(ctx)
    in_sight = shown.mentions(results) or mentions(stages_for_the_app(ctx.view), results)
    if target.default != "CURRENT_VIEW" or not in_sight:
        return

    def offer(value: str, label: str, description: str) -> None:
        target.default = value
        target.type.values.append(value)
        target.view.add_choice(value, label=label, description=description)

    if shown.without(results).is_narrowed:
        if shown.mentions(results):
            offer(OWN_FILTERS, "Your own filters", f"{verb} the current view, less its filters on results")
    elif before and not mentions(before, results):
        offer(SAME_AS_BEFORE, "As before", f"{verb} the view taken last time")
    else:
        target.default = target.type.values[0]


def target_view(ctx: Any, before: Sequence[str] = (), group_slice: str | None = None) -> Any:
    """`group_slice` is the one that the job is about, whichever is on show."""
    target = ctx.request_params.get("view_target")
    if target == SAME_AS_BEFORE:
        return build_view(ctx.dataset, before)
    if target == OWN_FILTERS:
        return _shown(ctx).without(result_field_names(ctx.dataset)).view(group_slice)
    if target == "CURRENT_VIEW":
        return _shown(ctx).view(group_slice)
    if target == "DATASET":
        return Shown(ctx.dataset, [], {}, {}).view(group_slice)
    return ctx.target_view()


def _shown(ctx: Any) -> Shown:
    return Shown.of(ctx.dataset, ctx.request_params)


def remember(ctx: Any, form: str, samples: Any) -> None:
    """Keeps the answers that no run's record holds. They only prefill a form, so they may be lost."""
    ctx.store(_STORE).set(form, json.dumps({**ctx.params, "stages": serialize_stages(samples)}))


def remembered(ctx: Any, form: str) -> dict[str, Any]:
    return json.loads(ctx.store(_STORE).get(form) or "{}")


def _panel_keys(space: Mapping[str, Any]) -> Iterator[str]:
    if space.get("type") == "review":
        yield (space.get("state") or {}).get("key", "")
    for child in space.get("children") or ():
        yield from _panel_keys(child)
