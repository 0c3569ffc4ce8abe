"""`fixy export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .datasets import load_samples
from .options import Dataset, Fps, PoseField, SceneField, TimeField, View, Where, field
from .terminal import say


def export(
    dataset: Dataset,
    path: Annotated[Path, Argument(help="A folder, or a file for a table.")],
    format: Annotated[str, Option(help="Such as kitti, nuscenes, supervisely, openlabel or table.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files of the same names.")] = False,
    from_scratch: Annotated[
        bool, Option("--from-scratch", help="Write only what the dataset holds, even if it was imported.")
    ] = False,
    view: View = None,
    where: Where = None,
    label_field: Annotated[str | None, field("The boxes to export.")] = None,
    scene_field: SceneField = None,
    time_field: TimeField = None,
    pose_field: PoseField = None,
    fps: Fps = None,
) -> None:
    """Write the labels, with the fixes that were applied, in a vendor's format."""
    from ..formats import export_labels

    given = {"label_field": label_field, "scene_field": scene_field, "time_field": time_field}
    layout = {
        name: value or None
        for name, value in (given | {"pose_field": pose_field, "fps": fps}).items()
        if value is not None
    }
    samples = load_samples(dataset, view, where)
    say(str(export_labels(samples, path, format, overwrite=overwrite, from_scratch=from_scratch, **layout)))
