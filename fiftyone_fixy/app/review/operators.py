"""The operators that go with the panel: its workspace, the export, and applying proposals."""

from pathlib import Path
from typing import Any

import fiftyone as fo
import fiftyone.operators as foo
from fiftyone.operators import types
from fiftyone.operators.executor import ExecutionContext

from ...dataset.queue_view import queue_view
from ...dataset.review.workspace import colours
from ...dataset.runs import list_runs
from ...errors import FixyError
from ...review import FixReport, Review, create_workspace, load_review
from ...review.handoff import check_format
from ..forms import block, choose_run, default_key


class OpenReviewWorkspace(foo.Operator):
    @property
    def config(self) -> foo.OperatorConfig:
        return foo.OperatorConfig(
            name="open_review_workspace",
            label="Fixy: review findings",
            description="Opens the queue of findings beside the grid",
            dynamic=True,
        )

    def resolve_input(self, ctx: ExecutionContext) -> types.Property:
        inputs = types.Object()
        if _choose_run(ctx, inputs):
            _checkbox(
                inputs, "thumbnails", True, "Draw point clouds in the grid (adds a field of thumbnails)"
            )
            _checkbox(inputs, "save_colors", False, "Keep the colours as this dataset's default")
        return _form(inputs, "Review findings", "Open")

    def execute(self, ctx: ExecutionContext) -> None:
        dataset, review = ctx.dataset, _review(ctx)
        options = {name: ctx.params[name] for name in ("thumbnails", "save_colors") if name in ctx.params}
        name, layout = create_workspace(dataset, review.key, **options), review.current_run().layout
        ctx.trigger("set_color_scheme", colours(review.key, layout))
        ctx.ops.set_spaces(name=name)
        ctx.ops.set_view(queue_view(dataset, review.key, layout.group_slice))


class ExportConfirmed(foo.Operator):
    @property
    def config(self) -> foo.OperatorConfig:
        return foo.OperatorConfig(
            name="export_confirmed",
            label="Fixy: export confirmed findings",
            description="Writes the confirmed findings to a CSV or JSON file",
            dynamic=True,
        )

    def __call__(self, dataset: fo.Dataset, path: str, key: str = "fixy", overwrite: bool = False) -> int:
        if problem := _path_problem(path, overwrite):
            raise FixyError(problem)
        return load_review(dataset, key).export(path)

    def resolve_input(self, ctx: ExecutionContext) -> types.Property:
        inputs = types.Object()
        if _choose_run(ctx, inputs):
            field = inputs.str(
                "path",
                required=True,
                label="File",
                description="A .csv or .json path on the machine that serves the App",
            )
            _checkbox(inputs, "overwrite", False, "Replace the file if it exists")
            path = ctx.params.get("path")
            if path and (problem := _path_problem(path, ctx.params.get("overwrite"))):
                field.invalid, field.error_message = True, problem
        return _form(inputs, "Export confirmed findings", "Export")

    def execute(self, ctx: ExecutionContext) -> dict[str, Any]:
        path = Path(ctx.params["path"]).expanduser().absolute()
        return {"exported": _review(ctx).export(path), "path": str(path)}

    def resolve_output(self, ctx: ExecutionContext) -> types.Property:
        outputs = types.Object()
        outputs.int("exported", label="Findings exported")
        outputs.str("path", label="File")
        return types.Property(outputs)


class ApplyProposals(foo.Operator):
    @property
    def config(self) -> foo.OperatorConfig:
        return foo.OperatorConfig(
            name="apply_proposals",
            label="Fixy: apply or revert proposed fixes",
            description="Edits the labels as the confirmed findings propose, or puts them back",
            dynamic=True,
        )

    def __call__(self, dataset: fo.Dataset, key: str = "fixy", revert: bool = False) -> FixReport:
        review = load_review(dataset, key)
        return review.revert_proposals() if revert else review.apply_proposals()

    def resolve_input(self, ctx: ExecutionContext) -> types.Property:
        inputs, reverting = types.Object(), ctx.params.get("action") == "revert"
        if review := _choose_run(ctx, inputs):
            actions = types.RadioGroup()
            actions.add_choice(
                "apply", label=f"Apply the fixes of {review.tally()['confirmed']} confirmed findings"
            )
            actions.add_choice("revert", label="Revert the fixes applied so far")
            inputs.enum("action", actions.values(), default="apply", view=actions, label="What to do")
            field = review.current_run().audited_field
            agreed = _checkbox(inputs, "agreed", False, f"Yes, change the labels in {field}")
            agreed.invalid = not ctx.params.get("agreed")
            if not review.current_run().audits_labels:
                block(inputs, "This run does not audit labels, so it has no fixes for them")
        return _form(inputs, "Proposed fixes", "Revert" if reverting else "Apply")

    def execute(self, ctx: ExecutionContext) -> dict[str, Any]:
        report = self(ctx.dataset, _review(ctx).key, revert=ctx.params.get("action") == "revert")
        ctx.ops.reload_dataset()
        left = [f"{f.kind} in {f.scene}, frame {f.frames[0]}: {reason}" for f, reason in report.left]
        return {"done": len(report.done), "left": left}

    def resolve_output(self, ctx: ExecutionContext) -> types.Property:
        outputs = types.Object()
        outputs.int(
            "done", label="Findings reverted" if ctx.params.get("action") == "revert" else "Findings applied"
        )
        if ctx.results.get("left"):
            outputs.list("left", types.String(), label="Left as they were")
        return types.Property(outputs)


def _review(ctx: ExecutionContext) -> Review:
    return load_review(ctx.dataset, ctx.params.get("key") or default_key(list_runs(ctx.dataset)))


def _choose_run(ctx: ExecutionContext, inputs: types.Object) -> Review | None:
    """Blocks the form, with the reason, if the chosen run cannot be reviewed."""
    try:
        return _review(ctx) if choose_run(ctx, inputs) else None
    except FixyError as error:
        block(inputs, str(error))
        return None


def _path_problem(name: str, overwrite: bool) -> str | None:
    path = Path(name).expanduser()
    try:
        check_format(path.suffix.lower().lstrip("."))
    except FixyError as error:
        return str(error)
    return f"{path} exists. Choose another name, or overwrite it" if path.exists() and not overwrite else None


def _checkbox(inputs: types.Object, name: str, default: bool, label: str) -> types.Property:
    return inputs.bool(name, default=default, label=label, view=types.CheckboxView())


def _form(inputs: types.Object, title: str, verb: str) -> types.Property:
    return types.Property(inputs, view=types.PromptView(label=title, submit_button_label=verb))
