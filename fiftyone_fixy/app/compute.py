"""The operator `compute_fixy`."""

import os
from collections.abc import Generator, Mapping
from typing import Any

import fiftyone.operators as foo
from fiftyone.operators import types

from ..dataset.provenance import stored_stages
from ..dataset.runs import list_runs
from ..errors import FixyError
from ..run.assertions import exclude_flagged
from ..run.audit import Audit
from ..run.compute import compute_fixy
from ..run.progress import Step
from ..run.results import Results
from ..run.runs import load_results
from .arguments import from_text
from .compute_form import DASK_VARIABLE, fill_compute_form, reading_arguments, split_flagged
from .opening import after_a_run
from .operator import FormOperator, Outcome
from .sight import target_view


class ComputeFixy(FormOperator):
    NAME, LABEL, LONG = "compute_fixy", "Fixy: find mistakes", True
    DESCRIPTION = "Ranks the likely mistakes in 3D labels or predictions"

    def __call__(
        self,
        samples: Any,
        pred_field: Any = "predictions",
        label_field: str | None = "ground_truth",
        *,
        delegate: bool = False,
        **options: Any,
    ) -> Any:
        """Takes `compute_fixy`'s arguments and returns its results or, with `delegate`, schedules it."""
        params = {"pred_field": pred_field, "label_field": label_field, **options}
        if not delegate:
            return compute_fixy(chosen(samples, params), **to_arguments(params))
        for name in ("spec", "bundler", "model"):
            if not isinstance(params.get(name), str | None):
                raise FixyError(f"A delegated run is stored as text, so its {name} cannot be an object")
        # Refuses bad input now, not in the queue.
        Audit(chosen(samples, params), **to_arguments(params | {"dask": False}))
        context = {"view": samples.view(), "group_slice": samples.group_slice}
        params["view_target"] = "CURRENT_VIEW"
        return foo.execute_operator(self.uri, context, params=params, request_delegation=True)

    def fill(self, ctx: Any, inputs: types.Object) -> None:
        fill_compute_form(ctx, inputs)

    def act(self, ctx: Any) -> Generator[Step, None, Outcome]:
        arguments, key = to_arguments(ctx.params), ctx.params.get("key") or "fixy"
        if ctx.params.get("keep_model") and not arguments.get("model") and key in list_runs(ctx.dataset):
            arguments["model"] = load_results(ctx.dataset, key, allow_incomplete=True).model
        _, stages = split_flagged(stored_stages(ctx.dataset, key), list_runs(ctx.dataset))
        audit = Audit(chosen(target_view(ctx, stages), ctx.params), **arguments)
        yield from audit
        return Outcome("Fixy has finished", describe(audit.results), after_a_run(ctx.dataset))


def chosen(samples: Any, params: Mapping[str, Any]) -> Any:
    key = params.get("exclude_flagged") if params.get("task") == "predictions" else None
    return exclude_flagged(samples, key) if key else samples


def to_arguments(params: Mapping[str, Any]) -> dict[str, Any]:
    arguments = {**params, **reading_arguments(params.get("advanced") or {})}
    for name in ("advanced", "keep_model", "exclude_flagged"):
        arguments.pop(name, None)
    if arguments.get("min_score") in (None, ""):
        arguments.pop("min_score", None)
    arguments["dask"] = dask_scheduler(arguments.get("dask"))
    return from_text(arguments)


def dask_scheduler(wanted: Any) -> str | None:
    """A Dask client runs what its scheduler sends, so the address never comes from a request."""
    if not wanted:
        return None
    if wanted is not True or not os.environ.get(DASK_VARIABLE):
        raise FixyError(f"To run on Dask, set {DASK_VARIABLE} where the operator runs and pass dask=True")
    return os.environ[DASK_VARIABLE]


def describe(results: Results) -> str:
    if not results.findings:
        return str(results.summary)
    advice = f"Next: run “Fixy: review findings”, or open the saved view “{results.queue_name}”."
    return f"{results.summary}\n- {advice}"
