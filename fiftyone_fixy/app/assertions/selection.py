"""The operator `select_for_labeling`."""

from typing import Any

from fiftyone.operators import types

from ...dataset.runs import list_records, stages_for_the_app
from ...run.labeling import Round, select_for_labeling
from ...run.results import ASSERTIONS_TASK
from ..forms import HALF, answer, choose, notice
from ..operator import FormOperator, Outcome
from ..sight import choose_target, latest, remember, remembered, target_view
from .form import likely_output

SAMPLING = {"random": "Random", "uncertainty": "Uncertainty"}
STRATEGIES = {"bal": "BAL: the assertions that improve most", "uniform": "Uniform over assertions"} | SAMPLING
USUAL_BUDGET = 100

_ARGUMENTS = ("strategy", "fallback", "assertions_key", "field", "threshold", "key", "seed")


class SelectForLabeling(FormOperator):
    NAME, LABEL = "select_for_labeling", "Fixy: select for labeling"
    DESCRIPTION = "Chooses the next samples to label, from where assertions fire"

    def __call__(self, *args: Any, **kwargs: Any) -> Round:
        """Takes the arguments of the function `select_for_labeling`."""
        return select_for_labeling(*args, **kwargs)

    def fill(self, ctx: Any, inputs: types.Object) -> None:
        runs = [run for run in list_records(ctx.dataset) if run.task == ASSERTIONS_TASK]
        earlier = remembered(ctx, self.NAME)

        def add(name: str, choices: Any, label: str, usual: str) -> None:
            default = earlier[name] if earlier.get(name) in choices else usual
            choose(inputs, name, choices, label=label, default=default, space=HALF)

        choose_target(ctx, inputs, "Choose from", earlier.get("stages", ()))
        view = types.View(label="Samples to choose", space=HALF)
        inputs.int("budget", default=earlier.get("budget", USUAL_BUDGET), min=1, required=True, view=view)
        strategies = STRATEGIES if runs else SAMPLING
        add("strategy", strategies, "Strategy", next(iter(strategies)))
        strategy = answer(ctx, inputs, "strategy")
        if not runs:
            notice(inputs, "hint", "For BAL, first run “Fixy: run assertions”.")
        if runs and strategy not in SAMPLING:
            keys, label = [run.key for run in runs], "Assertions on the latest model"
            choose(inputs, "assertions_key", keys, label=label, default=latest(runs).key, space=HALF)
            add("fallback", SAMPLING, "Fall back to", "random")
        elif strategy == "uncertainty":
            fields, likely = likely_output(ctx)
            add("field", fields, "Model's output", likely)
            view = types.View(
                label="Least certain confidence", placeholder="0.5, or 0 for logits", space=HALF
            )
            inputs.float("threshold", view=view, default=earlier.get("threshold"))
        inputs.str("key", label="Key of this series of rounds", default=earlier.get("key") or "labeling")

    def act(self, ctx: Any) -> Outcome:
        arguments = {name: ctx.params[name] for name in _ARGUMENTS if ctx.params.get(name) not in (None, "")}
        samples = target_view(ctx, remembered(ctx, self.NAME).get("stages", ()))
        chosen = select_for_labeling(samples, ctx.params.get("budget"), **arguments)
        remember(ctx, self.NAME, samples)
        return Outcome("These samples are next", str(chosen), {"view": stages_for_the_app(chosen.view)})
