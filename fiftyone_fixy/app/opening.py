"""Keeps a dataset with runs fit to show: the unlisted operator that the App calls as its view changes."""

from typing import Any

import fiftyone as fo
import fiftyone.operators as foo

from ..dataset.reading import Layout
from ..dataset.reading.schema import MEDIA_3D
from ..dataset.review.thumbnails import add_thumbnails, cover_new_samples
from ..dataset.review.workspace import colours
from ..dataset.runs import RunRecord, list_records, load_run
from ..run.options import ASSERTIONS_TASK
from .operator import update_app
from .sight import latest, run_in_sight

TILES_AFTER_A_RUN = 100  # each costs reading a cloud


class PrepareApp(foo.Operator):
    @property
    def config(self) -> foo.OperatorConfig:
        return foo.OperatorConfig("prepare_app", "Fixy: prepare the App", unlisted=True, on_dataset_open=True)

    def execute(self, ctx: Any) -> None:
        changes: dict[str, Any] = {"reload": "samples"} if cover_new_samples(ctx.dataset) else {}
        if runs := [run for run in list_records(ctx.dataset) if run.complete]:
            changes |= _showing(ctx.dataset, run_in_sight(ctx, runs) or latest(runs))
        if changes:
            update_app(ctx, **changes)


def after_a_run(dataset: fo.Dataset, key: str) -> dict[str, Any]:
    """The changes that show a new run's fields in the App."""
    cover_new_samples(dataset)
    run = load_run(dataset, key)
    if run.task != ASSERTIONS_TASK:
        add_thumbnails(dataset, key, Layout.from_dict(run.layout), TILES_AFTER_A_RUN)
    return _showing(dataset, run) | {"reload": "dataset"}


def _showing(dataset: fo.Dataset, run: RunRecord) -> dict[str, Any]:
    layout = Layout.from_dict(run.layout)
    scheme, media = colours(dataset, run.key, layout), dataset.group_media_types or {}
    if media.get(layout.group_slice, dataset.media_type) not in MEDIA_3D:
        del scheme["opacity"]  # which suits solid boxes, and would fade outlines on a picture
    return {"suspects": {"key": run.key, "slice": layout.group_slice, "colours": scheme}}
