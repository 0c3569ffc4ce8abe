"""The operators `run_assertions` and `correct_predictions`."""

from collections.abc import Iterator
from typing import Any

import fiftyone.operators as foo
from fiftyone.operators import types

from ...dataset.fields import FRAMES
from ...monitoring import Corrections, correct_predictions, run_assertions
from ...monitoring.batch import assertion_steps
from ...monitoring.catalog import usual_names
from ...monitoring.corrections import USUAL_RULES, correction_steps
from ...run import Results
from ..forms import HALF
from ..outcome import perform
from .form import add_assertions, add_reading, add_sections, to_arguments

_LONG_JOB = {
    "dynamic": True,
    "execute_as_generator": True,
    "allow_delegated_execution": True,
    "disable_schema_validation": True,  # the functions' own messages name the cause
}


class RunAssertions(foo.Operator):
    @property
    def config(self) -> foo.OperatorConfig:
        description = "Flags flickers, blips and other inconsistencies in a model's output, without labels"
        return foo.OperatorConfig("run_assertions", "Fixy: run assertions", description, **_LONG_JOB)

    def __call__(self, *args: Any, **kwargs: Any) -> Results:
        """Takes the arguments of the function `run_assertions`."""
        return run_assertions(*args, **kwargs)

    def resolve_input(self, ctx: Any) -> types.Property:
        inputs = types.Object()
        if add_reading(ctx, inputs, "Check"):
            add_assertions(ctx, inputs, "assertions", "Assertions", usual_names(with_camera=False))
            inputs.str("key", label="Key", default="assertions")
            add_sections(ctx, inputs)
        return types.Property(inputs, view=types.View(label=self.config.label))

    def execute(self, ctx: Any) -> Iterator[Any]:
        def start() -> Any:
            return assertion_steps(ctx.target_view(), **to_arguments(ctx.params, "assertions"))

        def describe(results: Results) -> str:
            fields = ", ".join(f"{results.key}_{name}" for name in results.record.settings["assertions"])
            return f"{results.summary}\n- Sort by {fields}, or open the Fixy review panel."

        yield from perform(ctx, start, "The assertions have run", describe)


class CorrectPredictions(foo.Operator):
    @property
    def config(self) -> foo.OperatorConfig:
        description = "Copies a model's output to a new field, with flickers filled and blips dropped"
        return foo.OperatorConfig(
            "correct_predictions", "Fixy: correct predictions", description, **_LONG_JOB
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Corrections:
        """Takes the arguments of the function `correct_predictions`."""
        return correct_predictions(*args, **kwargs)

    def resolve_input(self, ctx: Any) -> types.Property:
        inputs = types.Object()
        if field := add_reading(ctx, inputs, "Correct"):
            add_assertions(ctx, inputs, "rules", "Apply the corrections of", USUAL_RULES)
            usual = f"{field.removeprefix(FRAMES)}_corrected"
            inputs.str("out_field", view=types.View(label="New field", placeholder=usual, space=HALF))
            again = types.CheckboxView(space=HALF)
            inputs.bool("overwrite", label="Replace earlier corrections in it", default=False, view=again)
            add_sections(ctx, inputs)
        return types.Property(inputs, view=types.View(label=self.config.label))

    def execute(self, ctx: Any) -> Iterator[Any]:
        def start() -> Any:
            return correction_steps(ctx.target_view(), **to_arguments(ctx.params, "rules"))

        yield from perform(ctx, start, "The corrections are written")
