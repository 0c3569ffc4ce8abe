"""`fixy export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..errors import FixyError
from .datasets import load_samples
from .options import Dataset, Fps, Key, PoseField, SceneField, TimeField, View, Where, field
from .terminal import say, wants_progress


def export(
    dataset: Dataset,
    path: Annotated[Path, Argument(help="A folder, or a file for a table.")],
    format: Annotated[str, Option(help="Such as cvat, supervisely, openlabel, kitti, nuscenes or table.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files of the same names.")] = False,
    from_scratch: Annotated[
        bool, Option("--from-scratch", help="Write only what the view holds, even if it was imported.")
    ] = False,
    findings: Annotated[
        str | None,
        Option(metavar="confirmed|N", help="Mark the confirmed findings, or the first N, for the labellers."),
    ] = None,
    key: Key = "fixy",
    clouds: Annotated[bool, Option(help="Write the clouds too, where the format needs its own.")] = True,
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
    layout: dict[str, Any] = {
        name: value or None
        for name, value in (given | {"pose_field": pose_field, "fps": fps}).items()
        if value is not None
    }
    samples = load_samples(dataset, view, where)
    marked = () if findings is None else _chosen_findings(load_samples(dataset), key, findings)
    options: dict[str, Any] = {
        "overwrite": overwrite,
        "from_scratch": from_scratch,
        "findings": marked,
        "clouds": clouds,
    }
    say(export_labels(samples, path, format, progress=wants_progress(), **options, **layout))


def _chosen_findings(dataset: Any, key: str, which: str) -> list[Any]:
    from ..review import load_review

    if which != "confirmed" and not (which.isdecimal() and int(which)):
        raise FixyError(f"--findings takes 'confirmed' or a number from 1 up, not {which!r}")
    review = load_review(dataset, key)
    if which != "confirmed":
        return review.queue(int(which), verdicts=("unreviewed", "confirmed"))
    if not (confirmed := review.to_relabel()):
        raise FixyError(
            "No confirmed finding is left to mark. Confirm some, or mark the first with --findings N."
        )
    return confirmed
