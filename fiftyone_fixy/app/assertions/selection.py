"""The operator `select_for_labeling`."""

from collections.abc import Iterator
from typing import Any

import fiftyone.operators as foo
from fiftyone.operators import types

from ...dataset.assertions.target import checkable_fields
from ...monitoring import Round, select_for_labeling
from ...monitoring.batch import assertion_keys
from ..forms import HALF, choose
from ..outcome import refusal, report

SAMPLING = {"random": "Random", "uncertainty": "Uncertainty"}
STRATEGIES = {"bal": "BAL: the assertions that improve most", "uniform": "Uniform over assertions"} | SAMPLING

_ARGUMENTS = ("strategy", "fallback", "assertions_key", "field", "threshold", "key", "seed")


class SelectForLabeling(foo.Operator):
    @property
    def config(self) -> foo.OperatorConfig:
        return foo.OperatorConfig(
            name="select_for_labeling",
            label="Fixy: select for labeling",
            description="Chooses the next samples to label, from where assertions fire",
            dynamic=True,
            execute_as_generator=True,
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Round:
        """Takes the arguments of the function `select_for_labeling`."""
        return select_for_labeling(*args, **kwargs)

    def resolve_input(self, ctx: Any) -> types.Property:
        inputs, runs = types.Object(), assertion_keys(ctx.dataset)
        inputs.view_target(ctx, action_description="Choose from")
        inputs.int(
            "budget",
            label="Samples to choose",
            default=100,
            min=1,
            required=True,
            view=types.View(space=HALF),
        )
        strategies = STRATEGIES if runs else SAMPLING
        choose(inputs, "strategy", strategies, label="Strategy", default=next(iter(strategies)), space=HALF)
        if not runs:
            inputs.view("hint", types.Notice(label="For BAL, first run “Fixy: run assertions”."))
        if runs and ctx.params.get("strategy") not in SAMPLING:
            default = "assertions" if "assertions" in runs else runs[-1]
            choose(
                inputs,
                "assertions_key",
                runs,
                label="Assertions on the latest model",
                default=default,
                space=HALF,
            )
            choose(inputs, "fallback", SAMPLING, label="Fall back to", default="random", space=HALF)
        elif ctx.params.get("strategy") == "uncertainty" and (fields := checkable_fields(ctx.dataset)):
            default = next((name for name in fields if "pred" in name.lower()), fields[0])
            choose(inputs, "field", fields, label="Model's output", default=default, space=HALF)
            hint = types.View(
                label="Least certain confidence", placeholder="0.5, or 0 for logits", space=HALF
            )
            inputs.float("threshold", view=hint)
        inputs.str("key", label="Key of this series of rounds", default="labeling")
        return types.Property(inputs, view=types.View(label=self.config.label))

    def execute(self, ctx: Any) -> Iterator[Any]:
        arguments = {name: ctx.params[name] for name in _ARGUMENTS if ctx.params.get(name) not in (None, "")}
        try:
            chosen = select_for_labeling(ctx.target_view(), ctx.params.get("budget"), **arguments)
        except Exception as error:  # the App shows nothing at all when a generator raises
            yield refusal(ctx, error)
            return
        yield ctx.ops.reload_dataset()
        yield ctx.ops.set_view(chosen.view)
        yield report(ctx, "These samples are next", str(chosen))
