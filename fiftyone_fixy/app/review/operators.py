"""The operators that go with the panel: its workspace, the export, and applying proposals."""

import os
from pathlib import Path
from typing import Any

import fiftyone as fo
from fiftyone.operators import types

from ...dataset.queue_view import queue_view
from ...dataset.review.fields import review_paths
from ...dataset.review.workspace import colours
from ...dataset.runs import list_runs, stages_for_the_app
from ...errors import FixyError, pass_option
from ...phrases import counted
from ...review import FixReport, Review, create_workspace, load_review
from ...review.verdicts import CONFIRMED
from ..forms import answer, checkbox, notice, wait_for
from ..operator import FormOperator, Outcome
from ..sight import choose_run, remember, remembered

REASONS_LISTED = 10


class OpenReviewWorkspace(FormOperator):
    NAME, LABEL, VERB = "open_review_workspace", "Fixy: review findings", "Open"
    DESCRIPTION = "Opens the queue of findings beside the grid"

    def fill(self, ctx: Any, inputs: types.Object) -> None:
        _choose_review(ctx, inputs)
        checkbox(inputs, "thumbnails", "Draw point clouds in the grid (adds a field of thumbnails)", True)
        checkbox(inputs, "save_colors", "Keep the colours as this dataset's default")

    def act(self, ctx: Any) -> Outcome:
        dataset, review = ctx.dataset, _choose_review(ctx, types.Object())
        options = {name: ctx.params[name] for name in ("thumbnails", "save_colors") if name in ctx.params}
        name, layout = create_workspace(dataset, review.key, **options), review.current_run().layout
        update = {
            "run": review.key,
            "colours": colours(dataset, review.key, layout),
            "spaces": dataset.load_workspace(name).to_dict(),
            "view": stages_for_the_app(queue_view(dataset, review.key, layout.group_slice)),
        }
        return Outcome(update=update)


class ExportConfirmed(FormOperator):
    NAME, LABEL, VERB = "export_confirmed", "Fixy: export confirmed findings", "Export"
    DESCRIPTION = "Writes the confirmed findings to a CSV or JSON file"

    def __call__(self, dataset: fo.Dataset, path: str, key: str = "fixy", overwrite: bool = False) -> int:
        if Path(path).expanduser().exists() and not overwrite:
            raise FixyError(f"{path} exists. Choose another name, or ", pass_option("overwrite", True))
        return load_review(dataset, key).export(path, overwrite)

    def fill(self, ctx: Any, inputs: types.Object) -> None:
        earlier = remembered(ctx, f"{self.NAME}/{_choose_review(ctx, inputs).key}")
        where = "A .csv or .json path on the machine that serves the App"
        inputs.str("path", label="File", description=where, default=earlier.get("path"))
        checkbox(inputs, "overwrite", "Replace the file even if it is not an earlier export")
        if not (path := answer(ctx, inputs, "path")):
            wait_for(inputs, "Name a file")
        elif os.path.isfile(os.path.expanduser(path)):
            text = "That file exists. If it is an earlier export of this dataset, it is replaced."
            notice(inputs, "taken", text)

    def act(self, ctx: Any) -> Outcome:
        path, review = Path(ctx.params["path"]).expanduser().absolute(), _choose_review(ctx, types.Object())
        number = review.export(path, bool(ctx.params.get("overwrite")))
        remember(ctx, f"{self.NAME}/{review.key}", ctx.dataset)
        return Outcome("Exported", f"Wrote {counted(number, 'finding')} to “{path}”.")


class ApplyProposals(FormOperator):
    NAME, LABEL, VERB = "apply_proposals", "Fixy: apply or revert proposed fixes", "Change the labels"
    DESCRIPTION = "Edits the labels as the confirmed findings propose, or puts them back"

    def __call__(self, dataset: fo.Dataset, key: str = "fixy", revert: bool = False) -> FixReport:
        review = load_review(dataset, key)
        return review.revert_proposals() if revert else review.apply_proposals()

    def fill(self, ctx: Any, inputs: types.Object) -> None:
        review = self._choose(ctx, inputs)
        counts, labels = {"apply": 0, "revert": review.applied_count()}, "the labels"
        if review.key in list_runs(ctx.dataset):
            if not review.current_run().audits_labels:
                raise FixyError("This run does not audit labels, so it has no fixes for them")
            counts["apply"] = sum(e.still_found and not e.applied for e in review.judged(CONFIRMED))
            labels += f" in {review.current_run().audited_field}"
        actions = types.RadioGroup()
        actions.add_choice(
            "apply", label=f"Apply the fixes of {counted(counts['apply'], 'confirmed finding')}"
        )
        actions.add_choice(
            "revert", label=f"Revert {counted(counts['revert'], 'applied fix', 'applied fixes')}"
        )
        inputs.enum("action", actions.values(), default="apply", view=actions, label="What to do")
        checkbox(inputs, "agreed", f"Yes, change {labels}")
        if not counts.get(action := answer(ctx, inputs, "action")):
            notice(inputs, "nothing", f"There is nothing to {action}.")
        if not ctx.params.get("agreed"):
            wait_for(inputs, "Tick the box to agree")

    def act(self, ctx: Any) -> Outcome:
        revert = ctx.params.get("action") == "revert"
        report = self(ctx.dataset, self._choose(ctx, types.Object()).key, revert)
        lines = [
            f"Findings {'reverted' if revert else 'applied'}: {len(report.done):,}. Boxes: {report.boxes:,}."
        ]
        for finding, reason in report.left[:REASONS_LISTED]:
            where = f"{finding.kind.replace('_', ' ')} in “{finding.scene}”, frame {finding.frames[0]}"
            lines.append(f"Left the {where}: {reason}.")
        if len(report.left) > REASONS_LISTED:
            lines.append(f"And {len(report.left) - REASONS_LISTED:,} more were left as they were.")
        return Outcome("Proposed fixes", "\n- ".join(lines), {"reload": "dataset"})

    def _choose(self, ctx: Any, inputs: types.Object) -> Review:
        """Fixes can be reverted after their run has been deleted."""
        return load_review(ctx.dataset, choose_run(ctx, inputs, list(review_paths(ctx.dataset, "applied"))))


def _choose_review(ctx: Any, inputs: types.Object) -> Review:
    return load_review(ctx.dataset, choose_run(ctx, inputs))
