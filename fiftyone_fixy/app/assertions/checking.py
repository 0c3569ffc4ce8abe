"""The operators `run_assertions` and `correct_predictions`."""

from collections.abc import Generator
from typing import Any

from fiftyone.operators import types

from ...assertions.catalog import assertion_names, usual_names
from ...dataset.fields import FRAMES
from ...dataset.provenance import stored_stages
from ...dataset.runs import RunRecord, list_records
from ...errors import Message
from ...phrases import counted
from ...run.assertions import AssertionRun, run_assertions
from ...run.corrections import USUAL_RULES, CorrectionRun, Corrections, check_out_field, correct_predictions
from ...run.progress import Step
from ...run.results import ASSERTIONS_TASK, Results
from ..forms import answer, checkbox, notice, wait_for
from ..opening import after_a_run
from ..operator import FormOperator, Outcome, from_the_app
from ..replacing import announce_rerun
from ..sight import choose_target, remember, remembered, run_in_sight, target_view
from .form import add_assertions, add_reading, add_sections, consistency_rule, to_arguments


class RunAssertions(FormOperator):
    NAME, LABEL, LONG = "run_assertions", "Fixy: run assertions", True
    DESCRIPTION = "Flags flickers, blips and other inconsistencies in a model's output, without labels"

    def __call__(self, *args: Any, **kwargs: Any) -> Results:
        """Takes the arguments of the function `run_assertions`."""
        return run_assertions(*args, **kwargs)

    def fill(self, ctx: Any, inputs: types.Object) -> None:
        runs = list_records(ctx.dataset)
        in_sight = run_in_sight(ctx, [run for run in runs if run.task == ASSERTIONS_TASK])
        default_key = in_sight.key if in_sight else "assertions"
        key = ctx.params.get("key") or default_key
        run = next((run for run in runs if run.key == key), None)
        earlier = _answers_of(run) if run and run.task == ASSERTIONS_TASK else {}
        choose_target(ctx, inputs, "Check", stored_stages(ctx.dataset, key))
        add_reading(ctx, inputs, earlier)
        add_assertions(ctx, inputs, "assertions", "Assertions", usual_names(with_camera=False), earlier)
        inputs.str("key", label="Key", default=default_key)
        bound = ("field", "scene_field", "time_field", "pose_field")
        if run and announce_rerun(ctx, inputs, run, earlier, bound) and earlier:
            _warn_of_losses(ctx, inputs, run, earlier)
        add_sections(ctx, inputs, earlier)

    def act(self, ctx: Any) -> Generator[Step, None, Outcome]:
        samples = target_view(ctx, stored_stages(ctx.dataset, ctx.params.get("key") or "assertions"))
        results = yield from AssertionRun(samples, **to_arguments(ctx.params, "assertions"))
        fields = ", ".join(f"{results.key}_{name}" for name in results.record.settings["assertions"])
        text = Message(results.summary.message, f"\n- Sort by {fields}, or run “Fixy: review findings”.")
        return Outcome("The assertions have run", text, after_a_run(ctx.dataset, results.key))


def _answers_of(run: RunRecord) -> dict[str, Any]:
    """The form's answers that repeat a run, as far as it did not use the user's own code."""
    offered = {name.replace("-", "_"): name for name in assertion_names()}
    arguments = run.settings.get("arguments", {})
    own = {
        "field": run.label_fields[0],
        "assertions": [offered[name] for name in run.settings["assertions"] if name in offered],
        "camera_classes": arguments.get("sensor_agreement", {}).get("classes"),
        "consistency": next((rule for rule in arguments.values() if "identifier" in rule), None),
    }
    return run.layout | run.settings | own


def _warn_of_losses(ctx: Any, inputs: types.Object, run: RunRecord, earlier: dict[str, Any]) -> None:
    rule = consistency_rule({"consistency": ctx.params.get("consistency", earlier.get("consistency"))})
    kept = {name.replace("-", "_") for name in answer(ctx, inputs, "assertions") or ()}
    kept |= {each.name for each in rule}
    counts = run.summary.get("findings", {})
    if lost := [name for name in run.settings["assertions"] if name not in kept]:
        losses = ", ".join(f"{name} ({counted(counts.get(name, 0), 'finding')})" for name in lost)
        notice(inputs, "lost", f"That run also checked {losses}. Those findings will go.", types.Warning)


class CorrectPredictions(FormOperator):
    NAME, LABEL, LONG = "correct_predictions", "Fixy: correct predictions", True
    DESCRIPTION = "Copies a model's output to a new field, with flickers filled and blips dropped"

    def __call__(self, *args: Any, **kwargs: Any) -> Corrections:
        """Takes the arguments of the function `correct_predictions`."""
        return correct_predictions(*args, **kwargs)

    def fill(self, ctx: Any, inputs: types.Object) -> None:
        earlier = remembered(ctx, self.NAME)
        choose_target(ctx, inputs, "Correct", earlier.get("stages", ()))
        field = add_reading(ctx, inputs, earlier)
        add_assertions(ctx, inputs, "rules", "Apply the corrections of", USUAL_RULES, earlier)
        usual = f"{field.removeprefix(FRAMES)}_corrected"
        view = types.View(label="New field", placeholder=usual)
        inputs.str("out_field", view=view, default=earlier.get("out_field"))
        name = str(answer(ctx, inputs, "out_field") or usual).removeprefix(FRAMES)
        if check_out_field(ctx.dataset, field, name):
            notice(inputs, "taken", f"“{name}” exists. Replacing it also undoes any edits made in it.")
            checkbox(inputs, "overwrite", "Replace the earlier corrections")
            if from_the_app(ctx) and not ctx.params.get("overwrite"):
                wait_for(inputs, "Name another field, or agree to replace this one")
        add_sections(ctx, inputs, earlier)

    def act(self, ctx: Any) -> Generator[Step, None, Outcome]:
        samples = target_view(ctx, remembered(ctx, self.NAME).get("stages", ()))
        corrections = yield from CorrectionRun(samples, **to_arguments(ctx.params, "rules"))
        remember(ctx, self.NAME, samples)
        return Outcome("The corrections are written", str(corrections), {"reload": "dataset"})
