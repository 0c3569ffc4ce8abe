"""Keeps a dataset with runs fit to show: the unlisted operator that the App calls on opening one."""

from typing import Any

import fiftyone as fo
import fiftyone.operators as foo

from ..dataset.review.thumbnails import cover_new_samples
from ..dataset.review.workspace import proposal_colours
from ..dataset.runs import list_runs
from .operator import update_app


class PrepareApp(foo.Operator):
    @property
    def config(self) -> foo.OperatorConfig:
        return foo.OperatorConfig("prepare_app", "Fixy: prepare the App", unlisted=True, on_dataset_open=True)

    def execute(self, ctx: Any) -> None:
        covered = cover_new_samples(ctx.dataset)
        colours = proposal_colours(ctx.dataset, list_runs(ctx.dataset))
        if covered or colours:
            update_app(ctx, colours=colours, reload="samples" if covered else None)


def after_a_run(dataset: fo.Dataset) -> dict[str, Any]:
    """The changes that show a new run's fields in the App."""
    cover_new_samples(dataset)
    return {"colours": proposal_colours(dataset, list_runs(dataset)), "reload": "dataset"}
