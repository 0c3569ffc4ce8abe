"""Writes a sequence's severities, box marks and findings: an atomic update for each document."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import fiftyone as fo
import numpy as np
from pymongo import UpdateOne

from ...scene import Finding, Proposal
from ..fields import FRAMES
from ..names import RunFields
from ..reading.shapes import Axes
from ..records import from_record
from ..updates import keyed_update, write_updates
from ..writing import summary_values
from .sequences import StoredFrame
from .target import Target


@dataclass
class Marks:
    """What the assertions say about one frame."""

    frame: StoredFrame
    severity: dict[str, float | None] = field(default_factory=dict)  # by assertion
    tracks: list[str | None] = field(default_factory=list)  # for each row of its output
    on_rows: dict[int, Finding] = field(default_factory=dict)  # each row's highest finding
    concerned: list[Finding] = field(default_factory=list)
    keyed: list[Finding] = field(default_factory=list)


def severity_field(key: str, assertion: str) -> str:
    return f"{key}_{assertion}"


def severity_fields(target: Target, key: str, assertions: Sequence[str]) -> tuple[str, ...]:
    """On the samples, and in videos on their frames too."""
    names = [severity_field(key, name) for name in assertions]
    return (*names, *(FRAMES + name for name in names if target.in_video))


def write_marks(target: Target, key: str, fields: Sequence[str], sequence: list[Marks]) -> int:
    """Sets these severity fields, or clears them. Returns how many documents had been edited meanwhile."""
    names = RunFields(key)
    blank: dict[str, Any] = dict.fromkeys(name for name in fields if not name.startswith(FRAMES))
    shown = [marks for marks in sequence if marks.frame.in_view]
    kept = _findings_on_hidden_boxes(target, names, sequence)
    updates = []
    for marks in shown:
        values = blank | {severity_field(key, name): value for name, value in marks.severity.items()}
        if not target.in_video:
            values |= _summary(names, [marks], kept[marks.frame.sample_id])
        updates.append(_update(target, names, marks, values))
    skipped = write_updates(target.collection, updates)
    if target.in_video and shown:
        video_id, values = (
            shown[0].frame.sample_id,
            blank | _summary(names, shown, kept[shown[0].frame.sample_id]),
        )
        for marks in shown:
            for name, value in marks.severity.items():
                if value is not None:
                    values[severity_field(key, name)] = max(value, values[severity_field(key, name)] or 0.0)
        skipped += write_updates(target.dataset._sample_collection, [keyed_update(video_id, values=values)])
    return skipped


def _update(target: Target, names: RunFields, marks: Marks, values: dict[str, Any]) -> UpdateOne:
    frame = marks.frame
    # A label that is listed with nothing loses what an earlier run gave it.
    given: list[dict[str, Any]] = [{} for _ in frame.labels or ()]
    for row, (position, track) in enumerate(zip(frame.positions, marks.tracks, strict=True)):
        given[position] = {names.score: 0.0} | ({names.track: track} if track else {})
        if finding := marks.on_rows.get(row):
            given[position] |= {
                names.score: finding.score,
                names.issue: finding.kind,
                names.reason: finding.reason,
            }
    entries = [
        (label.get("_id"), attributes)
        for label, attributes, hidden in zip(frame.labels or (), given, frame.hidden, strict=True)
        if not hidden
    ]
    return keyed_update(
        frame.document["_id"],
        labels={target.labels_path: entries} if target.list_name else None,
        single={target.path: entries[0]} if entries and not target.list_name else None,
        values=values,
        clear=names.on_boxes,
        last_modified_at=frame.last_modified_at,
    )


def _summary(names: RunFields, frames: list[Marks], kept: list[Finding]) -> dict[str, Any]:
    concerned = [*kept, *(finding for marks in frames for finding in marks.concerned)]
    keyed = [*kept, *(finding for marks in frames for finding in marks.keyed)]
    tracks = [track for marks in frames for track in marks.tracks if track]
    score = max((finding.score for finding in concerned), default=0.0)
    values = summary_values(names, keyed, score, [finding.kind for finding in concerned], tracks)
    sample_id = str(frames[0].frame.sample_id)
    proposed = [
        _detection(finding, proposal)
        for finding in concerned
        for proposal in finding.proposals
        if proposal.sample_id == sample_id and proposal.action != "delete"
    ]
    return values | {names.proposals: fo.Detections(detections=proposed).to_dict() if proposed else None}


def _detection(finding: Finding, proposal: Proposal) -> fo.Detection:
    return fo.Detection(
        label=proposal.label,
        confidence=finding.score,
        action=proposal.action,
        finding=finding.id,
        target=proposal.target and proposal.target.label_id,
        **Axes().attributes(np.array([*proposal.location, *proposal.dimensions, proposal.yaw])),
    )


def _findings_on_hidden_boxes(
    target: Target, names: RunFields, sequence: list[Marks]
) -> dict[Any, list[Finding]]:
    """By sample, what an earlier run found outside this view, which this run must leave."""
    frames, kept = [marks.frame for marks in sequence], defaultdict(list)
    outside = {
        (str(frame.sample_id), str(label.get("_id")))
        for frame in frames
        for label, hidden in zip(frame.labels or (), frame.hidden, strict=True)
        if hidden and (frame.in_view or target.in_video)
    }
    if outside:
        again = {finding.id for marks in sequence for finding in marks.keyed}
        ids = list({frame.sample_id for frame in frames if frame.in_view})
        for sample in target.dataset._sample_collection.find({"_id": {"$in": ids}}, [names.findings]):
            for finding in map(from_record, sample.get(names.findings) or ()):
                if finding.id not in again and any(
                    (b.sample_id, b.label_id) in outside for b in finding.boxes[:1]
                ):
                    kept[sample["_id"]].append(finding)
    return kept
