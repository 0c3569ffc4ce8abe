"""The operator `export_labels`."""

from collections.abc import Generator
from typing import Any

from fiftyone.operators import types

from ...dataset.reading.guess import field_choices, guess_layout
from ...dataset.runs import list_records
from ...formats import FORMATS, export_labels
from ...review import Entry, load_review
from ...review.verdicts import CONFIRMED, UNREVIEWED
from ...run.progress import Step
from ..forms import HALF, answer, checkbox, choose, wait_for
from ..operator import FormOperator, Outcome, steps_of
from ..sight import choose_run, choose_target, remember, remembered, run_in_sight, target_view, usual_run
from .importing import ON_THE_SERVER

MARKS = {"none": "None", "confirmed": "The confirmed ones", "first": "The first of the queue"}
USUAL_FIRST = 20


class ExportLabels(FormOperator):
    NAME, LABEL, VERB, LONG = "export_labels", "Fixy: export labels", "Export", True
    DESCRIPTION = "Writes the labels, with the fixes that were applied, in a labelling tool's format"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Takes the arguments of the function `export_labels`."""
        return export_labels(*args, **kwargs)

    def fill(self, ctx: Any, inputs: types.Object) -> None:
        earlier = remembered(ctx, self.NAME)
        audits = [run for run in list_records(ctx.dataset) if run.task == "labels" and run.complete]
        layout = (run_in_sight(ctx, audits) or usual_run(audits)).layout if audits else {}
        labels = layout.get("label_field") or guess_layout(ctx.dataset).label_field

        choose_target(ctx, inputs, "Export", earlier.get("stages", ()))
        writable = [name for name, format in FORMATS.items() if format.write]
        choose(inputs, "format", writable, label="Format", default=earlier.get("format"), space=HALF)
        boxes = field_choices(ctx.dataset)["boxes"]
        choose(inputs, "label_field", boxes, label="Labels", default=labels, space=HALF)
        where = f"A folder, or a file for a table. {ON_THE_SERVER}."
        inputs.str("path", label="Write to", description=where, default=earlier.get("path"))
        format = FORMATS.get(answer(ctx, inputs, "format"))
        if audits and format and format.holds_marks:
            default = earlier.get("marks") or "none"
            choose(inputs, "marks", MARKS, label="Findings to mark for the labellers", default=default)
            if answer(ctx, inputs, "marks") == "first":
                inputs.int("first", label="How many", min=1, default=earlier.get("first") or USUAL_FIRST)
            if answer(ctx, inputs, "marks") != "none":
                choose_run(ctx, inputs)
        checkbox(inputs, "clouds", "Include the point clouds, where the format holds them", True)
        checkbox(inputs, "overwrite", "Replace files of the same names")
        checkbox(inputs, "from_scratch", "Write only what the dataset holds, even if it was imported")
        if not (format and answer(ctx, inputs, "path")):
            wait_for(inputs, "Give the format and a path")

    def act(self, ctx: Any) -> Generator[Step, None, Outcome]:
        stages = remembered(ctx, self.NAME).get("stages", ())
        samples = target_view(ctx, stages, guess_layout(ctx.dataset).group_slice)
        names = ("path", "format", "label_field", "clouds", "overwrite", "from_scratch")
        given = {name: ctx.params[name] for name in names if ctx.params.get(name) not in (None, "")}
        given["findings"] = _marked(ctx)
        summary = yield from steps_of(
            lambda note: export_labels(samples, **given, progress=note), "Exporting"
        )
        remember(ctx, self.NAME, samples)
        return Outcome("The labels are exported", summary)


def _marked(ctx: Any) -> list[Entry]:
    """The App keeps the answers to inputs that have left the form, so the format has the last word."""
    format, marks = FORMATS.get(ctx.params.get("format")), ctx.params.get("marks") or "none"
    if marks == "none" or not (format and format.holds_marks):
        return []
    review = load_review(ctx.dataset, ctx.params.get("key") or "fixy")
    if marks == "confirmed":
        return review.to_relabel()
    entries = review.queue(ctx.params.get("first") or USUAL_FIRST, verdicts=(UNREVIEWED, CONFIRMED))
    return [entry for entry in entries if not entry.fixed]
