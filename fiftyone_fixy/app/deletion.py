"""The operator `delete_results`."""

from typing import Any

import fiftyone.operators as foo
from fiftyone.operators import types

from ..dataset.review.fields import count_verdicts
from ..errors import FixyError
from ..run import delete_results
from .forms import choose, choose_run
from .outcome import refusal

FATES = {"keep": "Keep them for a later run", "delete": "Delete them too"}


class DeleteResults(foo.Operator):
    @property
    def config(self) -> foo.OperatorConfig:
        return foo.OperatorConfig(
            name="delete_results",
            label="Fixy: delete results",
            description="Removes a run's fields, indexes, saved view and model",
            dynamic=True,
        )

    def __call__(self, samples: Any, key: str = "fixy", verdicts: str | None = None) -> None:
        delete_results(samples, key, verdicts)

    def resolve_input(self, ctx: Any) -> types.Property:
        inputs = types.Object()
        if key := choose_run(ctx, inputs):
            notice = "This removes the run from the whole dataset. Labels, predictions and tags stay."
            inputs.view("notice", types.Notice(label=notice))
            if held := count_verdicts(ctx.dataset, key):
                label = f"The run holds auditors' verdicts ({held:,}). What should become of them?"
                choose(inputs, "verdicts", FATES, label=label, required=True)
        return types.Property(
            inputs, view=types.PromptView(label=self.config.label, submit_button_label="Delete")
        )

    def execute(self, ctx: Any) -> None:
        key = ctx.params.get("key") or "fixy"
        try:
            delete_results(ctx.dataset, key, ctx.params.get("verdicts"))
        except FixyError as error:
            refusal(ctx, error)
            return
        # A view or filter on a field that has gone would replace the App with an error page.
        if f"{key}_" in str(ctx.request_params.get("view")):
            ctx.ops.clear_view()
        if f"{key}_" in str(ctx.request_params.get("filters")):
            ctx.ops.clear_sidebar_filters()
        ctx.ops.reload_dataset()
