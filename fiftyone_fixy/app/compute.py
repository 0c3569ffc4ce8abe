"""The operator `compute_fixy`."""

import os
from collections.abc import Generator, Iterator, Mapping
from typing import Any

import fiftyone.operators as foo
from fiftyone.operators import types

from ..errors import FixyError
from ..monitoring import exclude_flagged
from ..run import Audit, Results, compute_fixy
from ..run.steps import Step
from .arguments import from_text
from .compute_form import DASK_VARIABLE, compute_form
from .outcome import perform


class ComputeFixy(foo.Operator):
    @property
    def config(self) -> foo.OperatorConfig:
        return foo.OperatorConfig(
            name="compute_fixy",
            label="Fixy: find mistakes",
            description="Ranks the likely mistakes in 3D labels or predictions",
            dynamic=True,
            execute_as_generator=True,
            allow_delegated_execution=True,
            disable_schema_validation=True,  # compute_fixy's own messages name the cause
        )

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

    def resolve_input(self, ctx: Any) -> types.Property:
        return types.Property(compute_form(ctx), view=types.View(label=self.config.label))

    def execute(self, ctx: Any) -> Iterator[Any]:
        def steps() -> Generator[Step, None, Results]:
            audit = Audit(chosen(ctx.target_view(), ctx.params), **to_arguments(ctx.params))
            yield from audit
            return audit.results

        return perform(ctx, steps, "Fixy has finished", describe)


def chosen(samples: Any, params: Mapping[str, Any]) -> Any:
    key = params.get("exclude_flagged") if params.get("task") == "predictions" else None
    return exclude_flagged(samples, key) if key else samples


def to_arguments(params: Mapping[str, Any]) -> dict[str, Any]:
    arguments = {**params, **(params.get("advanced") or {})}
    for name in ("advanced", "view_target", "rerun", "exclude_flagged"):
        arguments.pop(name, None)
    if coordinates := arguments.pop("coordinates", None):
        arguments["in_world"] = coordinates == "world"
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
    return f"{results.summary}\n- Next: open the saved view “{results.queue_name}” or the Fixy review panel."
