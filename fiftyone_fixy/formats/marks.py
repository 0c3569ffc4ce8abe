"""Findings as attributes of the exported boxes, so that labellers see them in their own tool."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from ..dataset.cuboids import Cuboid
from ..dataset.labels_out import LabelledFrame, LabelledScene
from ..dataset.source_copy import MARKS, PROPOSED, SUSPECT
from ..errors import FixyError
from ..geometry import YAW, NDArrayFloat, wrap_angle
from ..scene import Finding, Proposal
from .edits import Imported

_SAME_PLACE = 0.01  # metres or radians: no labeller could see the difference


class _Marked(NamedTuple):
    finding: Finding
    text: str
    label: str | None  # the class that an auditor gave


class Marks:
    """Takes findings, or a review's entries with their notes. Those that a fix has mended are left out."""

    def __init__(self, findings: Iterable[Any]) -> None:
        if isinstance(findings, str) or not isinstance(findings, Iterable):
            raise FixyError(f"findings takes a list, such as review.queue(50), not {findings!r}")
        self._marked = [_marked(each) for each in findings if not getattr(each, "fixed", False)]
        self._in_sample = defaultdict(list)
        for number, (finding, *_) in enumerate(self._marked):
            places = {box.sample_id for box in finding.boxes} | {p.sample_id for p in finding.proposals}
            for sample_id in {finding.sample_id, *places}:
                self._in_sample[sample_id].append(number)
        self.shown: set[int] = set()

    def __len__(self) -> int:
        return len(self._marked)

    def add_to(self, scene: LabelledScene, imported: Imported) -> None:
        """Each finding's proposed boxes are a track of their own, so that no id is twice in a frame."""
        frames = {frame.sample_id: frame for frame in scene.frames if frame.boxes is not None}
        numbers = sorted({number for sample_id in frames for number in self._in_sample.get(sample_id, ())})
        if not numbers:
            return
        labels = {
            (name, str(box.label_id)): box for name, frame in frames.items() for box in frame.boxes or ()
        }
        tracks = (box.track for box in chain(labels.values(), *imported.values()))
        unused = count(int(max((t for t in tracks if isinstance(t, int | float)), default=0)) + 1)
        for number in numbers:
            marked, track = self._marked[number], next(unused)
            suspects = _suspects(marked, labels)
            for box, text in suspects.items():
                earlier = f"{box.attributes[SUSPECT]} | " if SUSPECT in box.attributes else ""
                box.attributes = {**box.attributes, SUSPECT: earlier + text}
            drawn = list(_proposed(marked, frames, labels, scene.moved_out_of_world, alone=not suspects))
            for frame, box in drawn:
                assert frame.boxes is not None
                frame.boxes.append(replace(box, track=track))
            if suspects or drawn:
                self.shown.add(number)


def unmarked(box: Cuboid) -> Cuboid:
    return replace(box, attributes={name: v for name, v in box.attributes.items() if name not in MARKS})


def _marked(given: Any) -> _Marked:
    finding = getattr(given, "finding", given)
    if not isinstance(finding, Finding):
        raise FixyError(f"findings takes findings or a review's entries, not {given!r}")
    note = " ".join(getattr(given, "note", "").split())
    text = f"{finding.kind}: {finding.reason}" + (f" Note: {note}" if note else "")
    return _Marked(finding, text, getattr(given, "corrected_class", None))


def _suspects(marked: _Marked, labels: dict[tuple[str, str], Cuboid]) -> dict[Cuboid, str]:
    """The labels that it names, each with its reason and what no proposed box could show."""
    named = (labels.get((box.sample_id, box.label_id)) for box in marked.finding.boxes)
    texts = dict.fromkeys(filter(None, named), marked.text)
    for proposal in _worth_showing(marked.finding):
        if box := _target(proposal, labels):
            label = marked.label or proposal.label
            advice = "" if label == box.label else f" Proposed class: {label}."
            texts[box] = marked.text + (" Proposed: delete it." if proposal.action == "delete" else advice)
    return texts


def _proposed(
    marked: _Marked,
    frames: dict[str, LabelledFrame],
    labels: dict[tuple[str, str], Cuboid],
    moved: bool,
    alone: bool,
) -> Iterator[tuple[LabelledFrame, Cuboid]]:
    """A finding that has neither a label nor a fix to show gets a box where it was found."""
    finding = marked.finding
    wanted: list[Proposal | Finding] = [p for p in _worth_showing(finding) if p.action != "delete"]
    text = f"{marked.text} To keep this box, remove this mark."
    for each in wanted or ([finding] if alone and min(finding.dimensions) > 0 else []):
        if (frame := frames.get(each.sample_id)) is None:
            continue
        shapes = np.array([each.shape], float)
        if moved and frame.world_from_frame:
            shapes = frame.world_from_frame.untransform_boxes(shapes)
        target = _target(each, labels) if isinstance(each, Proposal) else None
        if target is None or not _same_place(shapes[0], target.upright):
            x, y, z, length, width, height, yaw = shapes[0].tolist()
            shape = (x, y, z), (length, width, height), (0.0, 0.0, yaw)
            yield frame, Cuboid(marked.label or each.label, *shape, None, None, None, None, {PROPOSED: text})


def _worth_showing(finding: Finding) -> tuple[Proposal, ...]:
    """A twin for every box of a drive would hide the labels, and part of a fix would mislead."""
    partial = finding.basis is not None and finding.basis.proposals > len(finding.proposals)
    return () if finding.kind == "bad_scene" or partial else finding.proposals


def _target(proposal: Proposal, labels: dict[tuple[str, str], Cuboid]) -> Cuboid | None:
    return labels.get((proposal.target.sample_id, proposal.target.label_id)) if proposal.target else None


def _same_place(one: NDArrayFloat, other: NDArrayFloat) -> bool:
    apart = one - other
    apart[YAW] = wrap_angle(apart[YAW])
    return bool(np.abs(apart).max() < _SAME_PLACE)
