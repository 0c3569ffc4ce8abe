"""The operator `delete_results`."""

from contextlib import suppress
from typing import Any

import fiftyone.core.odm as foo
from fiftyone.operators import types

from ..dataset.provenance import run_field_names
from ..dataset.review.fields import count_verdicts, workspace_name
from ..dataset.runs import list_runs, load_run
from ..errors import FixyError
from ..phrases import counted
from ..run.runs import delete_results, load_results
from .forms import choose, notice, wait_for
from .operator import FormOperator, Outcome
from .sight import choose_run, is_view_of_run, when

ATTEMPTS = 5
FATES = {"keep": "Keep them for a later run", "delete": "Delete them too"}


class DeleteResults(FormOperator):
    NAME, LABEL, VERB = "delete_results", "Fixy: delete results", "Delete"
    DESCRIPTION = "Removes a run's fields, indexes, saved view and model"

    def __call__(self, samples: Any, key: str = "fixy", verdicts: str | None = None) -> None:
        delete_results(samples, key, verdicts)

    def fill(self, ctx: Any, inputs: types.Object) -> None:
        run, findings = load_run(ctx.dataset, choose_run(ctx, inputs)), "its findings"
        with suppress(FixyError):  # a damaged run can be deleted too
            findings = "its " + counted(len(load_results(ctx.dataset, run.key, True).findings), "finding")
        text = f"This removes “{run.key}” ({when(run)}) and {findings} from the whole dataset."
        notice(inputs, "notice", f"{text} Labels, predictions and tags stay.")
        if held := count_verdicts(ctx.dataset, run.key):
            label = f"The run holds auditors' verdicts ({held:,}). What should become of them?"
            choose(inputs, "verdicts", FATES, label=label)
            if not ctx.params.get("verdicts"):
                wait_for(inputs, "Say what should become of the verdicts")

    def act(self, ctx: Any) -> Outcome:
        key = ctx.params.get("key") or "fixy"
        gone, in_view = sorted(run_field_names(ctx.dataset, key)), is_view_of_run(ctx, key)
        for _ in range(ATTEMPTS):  # another request that reloads the dataset meanwhile can put fields back
            delete_results(ctx.dataset, key, ctx.params.get("verdicts"))
            if key not in list_runs(ctx.dataset):
                break
        else:
            raise FixyError("The App was reading the dataset, and some fields are left. Delete again")
        # A view, filter or workspace that has gone would replace the App with an error page.
        update: dict[str, Any] = {"gone": gone, **({"view": []} if in_view else {"reload": "dataset"})}
        if ctx.request_params.get("workspace_name") == workspace_name(key):
            update["spaces"] = foo.default_workspace_factory().to_dict()
        return Outcome(update=update)
