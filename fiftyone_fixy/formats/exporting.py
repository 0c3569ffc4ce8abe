"""`export_labels`."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from ..dataset.labels_out import LabelledScene, read_labels
from ..dataset.source_copy import SourceCopy, load_copy
from ..errors import FixyError
from .arguments import some
from .edits import SceneEdits
from .output import output_at
from .paths import PathLike
from .registry import FORMATS, LabelFormat

logger = logging.getLogger(__name__)


@dataclass
class ExportSummary:
    path: Path
    format: str
    scenes: int = 0
    boxes: int = 0
    # Against the imported files, for the scenes that went back into their own format.
    compared_scenes: int = 0
    changed: int = 0
    added: int = 0
    deleted: int = 0

    def count(self, edits: SceneEdits) -> None:
        self.scenes += 1
        self.boxes += len(edits.after) + len(edits.added)
        if edits.source:
            self.compared_scenes += 1
            self.changed += sum(map(edits.is_changed, edits.after))
            self.added += len(edits.added)
            self.deleted += len(edits.before) - len(edits.after)

    def __str__(self) -> str:
        written = f"Wrote {self.boxes:,} boxes of {self.scenes:,} scenes to {self.path} as {self.format}."
        edits = f"{self.changed:,} changed, {self.added:,} added, {self.deleted:,} deleted"
        return f"{written} Since the import: {edits}." if self.compared_scenes else written


def export_labels(
    samples: Any,
    path: PathLike,
    format: str,
    *,
    overwrite: bool = False,
    from_scratch: bool = False,
    **layout: Any,
) -> ExportSummary:
    """Writes the 3D labels of a dataset or view, without its clouds and images.

    Scenes that were imported from this format are written as their own files, changed only where
    their labels were.

    Args:
        samples: any dataset or view
        path: a folder; or a file, for a table or for one scene in OpenLABEL
        format: "kitti", "nuscenes", "supervisely", "openlabel" or "table"
        overwrite: whether to replace files of the same names. No other file is ever touched.
        from_scratch: whether to write only what the dataset holds, even for an imported scene
        **layout: `label_field`, `scene_field`, `time_field`, `pose_field`, `fps` and the like, as
            for `compute_fixy`. By default they are those of the dataset's audit, or else guessed.
    """
    writable = {name: f for f in FORMATS.values() for name in (f.name, *f.aliases) if f.write}
    if format not in writable or not (write := writable[format].write):
        raise FixyError(f"Labels cannot be exported as {format!r}. Choose from: {some(writable)}")
    chosen, target = writable[format], Path(path).expanduser().absolute()
    summary = ExportSummary(target, chosen.name)

    def scenes() -> Iterator[SceneEdits]:
        for scene in read_labels(samples, layout):
            source = None if from_scratch else _source_of(scene, chosen)
            if source is None:  # its formats cannot tell a frame that is not labelled from an empty one
                scene = replace(scene, frames=[frame for frame in scene.frames if frame.boxes is not None])
            if scene.frames:
                summary.count(edits := SceneEdits.of(scene, source))
                yield edits

    remaining = scenes()
    if (first := next(remaining, None)) is None:
        raise FixyError("There is nothing to export: none of these frames is labelled")
    as_file = not target.is_dir() and target.suffix.lower() in chosen.file_suffixes
    with output_at(target, as_file, overwrite) as output:
        write(chain([first], remaining), output)
    return summary


def _source_of(scene: LabelledScene, format: LabelFormat) -> SourceCopy | None:
    """The files that the scene was imported from, if they are in this format."""
    paths = {frame.source_copy for frame in scene.frames}
    copies = [
        load_copy(Path(path)) for path in paths if path and Path(path).stem.startswith(f"{format.name}-")
    ]
    if not copies:
        return None
    numbers = {frame.number for frame in scene.frames}
    if len(paths) > 1 or not numbers <= copies[0].boxes.keys():
        raise FixyError(
            f"Scene {scene.name!r} has frames that were not imported with the rest, or were renumbered. "
            "Export it with from_scratch=True (--from-scratch)."
        )
    if absent := sum(bool(boxes) for number, boxes in copies[0].boxes.items() if number not in numbers):
        logger.warning(
            "Scene %r: %d frames are not in the view, and are written without boxes", scene.name, absent
        )
    return copies[0]
