"""The operator `mend_labels`."""

from collections.abc import Generator
from typing import Any

from fiftyone.operators import types

from ...dataset.provenance import stored_stages
from ...dataset.runs import load_run
from ...options import MendOptions
from ...review.mending import Mending, check_out_field, mend_labels
from ...run.progress import Step
from ..compute_form import dask_scheduler, on_a_form
from ..forms import HALF, OptionInputs, answer, flat_answers, notice, section
from ..operator import FormOperator, Outcome
from ..sight import choose_run, choose_target, target_view

_IN_FRONT = ("key", "out_field", "overwrite")


class MendLabels(FormOperator):
    NAME, LABEL, VERB, LONG = "mend_labels", "Fixy: mend labels", "Mend", True
    DESCRIPTION = "Copies the labels to a new field, with gaps filled, ghosts dropped and boxes tightened"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Takes the arguments of the function `mend_labels`."""
        return mend_labels(*args, **kwargs)

    def fill(self, ctx: Any, inputs: types.Object) -> None:
        key = choose_run(ctx, inputs)
        choose_target(ctx, inputs, "Mend", stored_stages(ctx.dataset, key))
        usual = _usual_field(ctx, key)
        described = on_a_form(MendOptions.described())
        inputs.str("out_field", view=types.View(label=described["out_field"].title, placeholder=usual))
        options, advanced = OptionInputs(described, {}), types.Object()
        if check_out_field(ctx.dataset, name := answer(ctx, inputs, "out_field") or usual, key):
            notice(inputs, "taken", f"This mends the labels in “{name}” afresh.")
            options.add(inputs, ["overwrite"])
        options.add(advanced, [name for name in described if name not in _IN_FRONT], HALF)
        section(inputs, "advanced", "Advanced", advanced)

    def act(self, ctx: Any) -> Generator[Step, None, Outcome]:
        answers, key = flat_answers(ctx.params), ctx.params.get("key") or "fixy"
        answers["out_field"] = answers.get("out_field") or _usual_field(ctx, key)
        options = MendOptions.from_text(answers | {"dask": dask_scheduler(answers.get("dask"))})
        group_slice = load_run(ctx.dataset, key).layout.get("group_slice")
        samples = target_view(ctx, stored_stages(ctx.dataset, key), group_slice)
        mended = yield from Mending(samples, **dict(options))
        return Outcome("The labels are mended", mended, {"reload": "dataset"})


def _usual_field(ctx: Any, key: str) -> str:
    labels = load_run(ctx.dataset, key).layout.get("label_field") or "labels"
    return f"{labels.replace('.', '_')}_mended"
