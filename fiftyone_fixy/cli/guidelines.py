"""`fixy guideline`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from ..errors import FixyError
from .auditing import check_folders
from .datasets import load_samples
from .options import Dataset, Fps, PoseField, SceneField, TimeField, View, Where, field


def guideline(
    dataset: Dataset,
    output: Annotated[
        Path | None, Option(dir_okay=False, help="Write this file instead of printing.")
    ] = None,
    view: View = None,
    where: Where = None,
    label_field: Annotated[str | None, field("The trusted labels.")] = None,
    scene_field: SceneField = None,
    time_field: TimeField = None,
    pose_field: PoseField = None,
    fps: Fps = None,
) -> None:
    """Draft the labelling rules, as YAML, from labels that you trust."""
    check_folders(output)
    if output and output.exists():
        raise FixyError(f"{output} exists, and may hold your edits. Choose another name")
    samples = load_samples(dataset, view, where)

    from ..app.arguments import from_text, guess_fields
    from ..run.guidelines import draft_guideline

    given = {"label_field": label_field, "scene_field": scene_field, "time_field": time_field}
    given = {name: value for name, value in (given | {"pose_field": pose_field}).items() if value is not None}
    arguments = from_text(guess_fields(samples, given) | given)
    del arguments["pred_field"]
    text = draft_guideline(samples, fps=fps, **arguments)
    if output:
        output.write_text(text, encoding="utf-8")
    else:
        sys.stdout.write(text)
