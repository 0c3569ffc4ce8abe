"""The operator `compute_fixy`."""

from collections.abc import Generator, Mapping
from typing import Any

import fiftyone.operators as foo
from fiftyone.operators import types

from ..dataset.provenance import stored_stages
from ..dataset.reading.guess import guess_layout
from ..dataset.runs import list_runs
from ..errors import FixyError, Message
from ..options import AuditOptions
from ..run.assertions import exclude_flagged
from ..run.audit import Audit
from ..run.compute import compute_fixy
from ..run.progress import Progress, Step
from ..run.results import Results
from .compute_form import USE_CAMERAS, USUAL_CAMERA_MODEL, dask_scheduler, fill_compute_form, split_flagged
from .forms import flat_answers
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
        progress: Progress = None,
        **options: Any,
    ) -> Any:
        """Takes `compute_fixy`'s arguments and returns its results or, with `delegate`, schedules it."""
        params = {"pred_field": pred_field, "label_field": label_field, **options}
        if not delegate:
            return compute_fixy(chosen(samples, params), **to_arguments(params), progress=progress)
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
        _, stages = split_flagged(stored_stages(ctx.dataset, key), list_runs(ctx.dataset))
        samples = target_view(
            ctx, stages, arguments.get("group_slice") or guess_layout(ctx.dataset).group_slice
        )
        audit = Audit(chosen(samples, ctx.params), **arguments)
        yield from audit
        return Outcome("Fixy has finished", describe(audit.results), after_a_run(ctx.dataset, key))


def chosen(samples: Any, params: Mapping[str, Any]) -> Any:
    key = params.get("exclude_flagged") if params.get("task") == "predictions" else None
    return exclude_flagged(samples, key) if key else samples


def to_arguments(params: Mapping[str, Any]) -> dict[str, Any]:
    answers = flat_answers(params)
    for name in ("exclude_flagged", "view_target"):
        answers.pop(name, None)
    if USE_CAMERAS in answers:  # the App keeps the answers to inputs that have left the form
        wanted = answers.pop(USE_CAMERAS) and answers.get("task") != "predictions"
        answers["camera_model"] = (answers.get("camera_model") or USUAL_CAMERA_MODEL) if wanted else None
    return dict(AuditOptions.from_text(answers | {"dask": dask_scheduler(answers.get("dask"))}))


def describe(results: Results) -> Message:
    advice = f"\n- Next: run “Fixy: review findings”, or open the saved view “{results.queue_name}”."
    return Message(results.summary.message, advice if results.findings else "")
