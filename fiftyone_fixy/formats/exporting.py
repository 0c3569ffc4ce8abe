"""`export_labels`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from ..collector import collector_paused
from ..dataset.labels_out import LabelledFrame, LabelledScene, read_labels
from ..dataset.percent import percent_bar
from ..dataset.source_copy import PROPOSED, SourceCopy, check_replaceable, is_copy_of, load_copy
from ..errors import FixyError, Message, pass_option
from ..phrases import counted
from .arguments import some
from .derived import point_count_of, recount_points, stand_level
from .edits import Imported, SceneEdits, differ, imported_boxes
from .marks import Marks, unmarked
from .output import output_at
from .paths import PathLike
from .registry import FORMATS, LabelFormat
from .tracing import trace_back

_FROM_SCRATCH = pass_option("from_scratch", True)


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
    findings: int = 0  # that were marked
    proposed: int = 0  # boxes, which the other counts leave out
    estimated_counts: int = 0  # boxes whose points could not be counted
    notes: list[str] = field(default_factory=list)

    def count(self, edits: SceneEdits) -> None:
        proposed = sum(PROPOSED in box.attributes for _, box in edits.added)
        self.scenes += 1
        self.proposed += proposed
        self.boxes += len(edits.after) + len(edits.added) - proposed
        if edits.source:
            edited = ((edits.before[at], edits.after[at]) for at in filter(edits.is_changed, edits.after))
            gone = (edits.before[place] for place in edits.before.keys() - edits.after.keys())
            self.compared_scenes += 1
            self.changed += sum(differ(unmarked(old), unmarked(new)) for old, new in edited)
            self.added += len(edits.added) - proposed
            self.deleted += sum(not box.attributes.get(PROPOSED) for box in gone)

    def __str__(self) -> str:
        return str(self.message)

    @property
    def message(self) -> Message:
        boxes, scenes = counted(self.boxes, "box", "boxes"), counted(self.scenes, "scene")
        said = [f"Wrote {boxes} of {scenes} to {self.path} as {self.format}."]
        if self.compared_scenes:
            edits = f"{self.changed:,} changed, {self.added:,} added, {self.deleted:,} deleted"
            said.append(f"Since the import: {edits}.")
        if self.findings:
            proposed = counted(self.proposed, "proposed box", "proposed boxes")
            said.append(f"Marked {counted(self.findings, 'finding')}, with {proposed}.")
        if self.estimated_counts:
            boxes = counted(self.estimated_counts, "box", "boxes")
            said.append(f"Estimated the points in {boxes}, for want of a cloud.")
        return Message.joined(" ", [*said, *dict.fromkeys(self.notes)])


def export_labels(
    samples: Any,
    path: PathLike,
    format: str,
    *,
    overwrite: bool = False,
    from_scratch: bool = False,
    findings: Iterable[Any] = (),
    clouds: bool = True,
    progress: Any = False,
    **layout: Any,
) -> ExportSummary:
    """Writes the 3D labels of a dataset or view.

    A scene that was imported from this format is written whole, as its own files, changed only
    where its labels were.

    Args:
        samples: any dataset or view
        path: a folder; or a file, for a table or for one scene in OpenLABEL
        format: the name of any of `FORMATS` that has a writer
        overwrite: whether to replace files of the same names. No other file is ever touched.
        from_scratch: whether to write only what the view holds, even for an imported scene
        findings: to mark for the labellers, such as `review.to_relabel()` or `review.queue(50)`
        clouds: whether to write the clouds too, where the format cannot use them as they are
        progress: True, False or a callback, as in FiftyOne
        **layout: `label_field`, `scene_field`, `time_field`, `pose_field`, `fps` and the like, as
            for `compute_fixy`. By default they are those of the dataset's audit, or else guessed.
    """
    writable = {name: f for f in FORMATS.values() for name in (f.name, *f.aliases) if f.write}
    if format not in writable or not (write := writable[format].write):
        raise FixyError(f"Labels cannot be exported as {format!r}. Choose from: {some(writable)}")
    chosen, target, marks = writable[format], Path(path).expanduser().absolute(), Marks(findings)
    if marks and not chosen.holds_marks:
        able = some(name for name, other in writable.items() if other.holds_marks)
        raise FixyError(f"The format {format!r} has no place for findings. These have: {able}")
    own_format = None if from_scratch else chosen.name
    if not from_scratch:
        check_replaceable(samples, target)
    summary = ExportSummary(target, chosen.name)

    def prepared(scenes: Iterable[LabelledScene]) -> Iterator[SceneEdits]:
        for scene in scenes:
            if edits := _edits_of(scene, chosen, own_format, marks, summary):
                summary.count(edits)
                yield edits

    with percent_bar(progress) as report, collector_paused():
        remaining = prepared(read_labels(samples, layout, own_format, chosen.keeps_world, report))
        if (first := next(remaining, None)) is None:
            raise FixyError("There is nothing to export: none of these frames is labelled")
        as_file = not target.is_dir() and target.suffix.lower() in chosen.file_suffixes
        with output_at(target, as_file, overwrite, clouds) as output:
            write(chain([first], remaining), output)
    summary.findings = len(marks.shown)
    summary.notes += output.notes
    if unseen := len(marks) - summary.findings:
        summary.notes.append(f"Left out {counted(unseen, 'finding')} with no box in these frames.")
    return summary


def _edits_of(
    scene: LabelledScene, format: LabelFormat, own_format: str | None, marks: Marks, summary: ExportSummary
) -> SceneEdits | None:
    """The scene as the format's writer should have it, or None if nothing in it is labelled."""
    source, stated_as = _source_of(scene, own_format), point_count_of(scene)
    # Only a copy of what was imported, from any format, tells which counts an edit has made stale.
    copy = source or (_any_copy(scene) if stated_as else None)
    imported = imported_boxes(copy) if copy else {}
    labelled = [frame for frame in scene.frames if frame.boxes is not None]
    if not labelled and (source is None or any(imported.values())):
        return None
    if scene.earlier_copy:
        trace_back(scene, imported)
        summary.notes.append("Redelivered labels were written into the files of an earlier delivery.")
        stated_as = point_count_of(scene)
    if source:
        scene = _with_delivered_frames(scene, imported)
    else:
        scene = replace(scene, frames=labelled, unlabelled=[f for f in scene.frames if f.boxes is None])
    if scene.beyond_view:
        summary.notes.append(
            Message("Scenes were written whole. For only what the view holds, ", _FROM_SCRATCH, ".")
        )
    marks.add_to(scene, imported)
    stand_level(scene)
    if name := format.point_count or stated_as:
        on_every_box = bool(format.point_count) and source is None
        summary.estimated_counts += recount_points(scene, copy, imported, name, on_every_box)
    return SceneEdits.of(scene, source, imported)


def _source_of(scene: LabelledScene, format: str | None) -> SourceCopy | None:
    """The files that the scene was imported from, if they are in this format."""
    paths = {scene.earlier_copy or frame.source_copy for frame in scene.frames}
    if (own := next((path for path in paths if path and is_copy_of(path, format)), None)) is None:
        return None
    copy = load_copy(Path(own))
    if len(paths) > 1 or not {frame.number for frame in scene.frames} <= copy.boxes.keys():
        raise FixyError(
            f"Scene {scene.name!r} has frames that were not imported with the rest, or were renumbered. ",
            _FROM_SCRATCH,
            " to export it.",
        )
    return copy


def _any_copy(scene: LabelledScene) -> SourceCopy | None:
    path, *others = {frame.source_copy for frame in scene.frames}
    if path is None or others or not Path(path).is_file():
        return None
    copy = load_copy(Path(path), with_files=False)
    return copy if {frame.number for frame in scene.frames} <= copy.boxes.keys() else None


def _with_delivered_frames(scene: LabelledScene, imported: Imported) -> LabelledScene:
    """A frame that the dataset has lost or holds no labels for keeps the delivered ones."""
    frames = {frame.number: frame for frame in scene.frames}
    lacking = [number for number in imported if number not in frames or frames[number].boxes is None]
    held = [box for frame in scene.frames for box in frame.boxes or ()]
    if lacking and held and not any(box.source_id for box in held):
        raise FixyError(
            f"Scene {scene.name!r} is labelled anew in only some frames, and its delivered files cannot say "
            f"that frame {lacking[0]} is not. ",
            _FROM_SCRATCH,
            " to export it.",
        )
    for number in (number for number in lacking if imported[number]):
        delivered = [unmarked(box) for box in imported[number] if not box.attributes.get(PROPOSED)]
        frames[number] = replace(frames.get(number) or LabelledFrame(number, None), boxes=delivered)
    return replace(scene, frames=[frames[number] for number in sorted(frames)])
