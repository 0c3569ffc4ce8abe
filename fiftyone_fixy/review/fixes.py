"""Decides which confirmed proposals are safe to apply, and applies or reverts them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import fiftyone as fo
import numpy as np

from ..dataset.review import edits
from ..dataset.review.labels import look_at, shapes_in
from ..geometry import footprint_iou
from ..scene import BoxRef, Finding
from .run import ReviewedRun
from .verdicts import Entry

OCCUPIED_IOU = 0.4


@dataclass(frozen=True)
class FixReport:
    """What applying or reverting did."""

    done: list[Finding] = field(default_factory=list)
    left: list[tuple[Finding, str]] = field(default_factory=list)  # each with the reason


def apply_fixes(dataset: fo.Dataset, run: ReviewedRun, confirmed: Sequence[Entry]) -> FixReport:
    """A finding is applied whole or not at all. Entries come in the order of their verdicts."""
    report, applied = FixReport(), edits.applied_verdicts(dataset)
    for entry in sorted(confirmed, key=lambda entry: entry.finding.scene):
        if any(verdict.id in applied for verdict in entry.verdicts):
            continue
        if obstacle := _obstacle(dataset, run, entry):
            report.left.append((entry.finding, obstacle))
        else:
            scene = run.surroundings.scene_of(entry.finding)
            edits.apply_finding(dataset, entry.confirmations[-1], entry.finding, scene)
            report.done.append(entry.finding)
    return report


def revert_fixes(dataset: fo.Dataset, run: ReviewedRun, entries: Sequence[Entry]) -> FixReport:
    """The newest verdict goes first, since its fix may have edited what an earlier one wrote."""
    report, applied = FixReport(), edits.applied_verdicts(dataset)
    for entry in reversed(entries):
        if verdicts := [verdict for verdict in reversed(entry.verdicts) if verdict.id in applied]:
            if kept := sum(edits.revert(dataset, verdict, run.audited_field) for verdict in verdicts):
                report.left.append(
                    (entry.finding, f"{kept} of its boxes were edited since, and stay as they are")
                )
            else:
                report.done.append(entry.finding)
    return report


def was_relabelled(dataset: fo.Dataset, run: ReviewedRun, entry: Entry) -> bool:
    """Whether the labels of a confirmed finding have changed since, or the missing ones have been drawn."""
    then = {seen for seen in entry.confirmations[-1].seen if seen.box.field == run.audited_field}
    if not then <= set(look_at(dataset, (seen.box for seen in then), run.layout.id_attr)):
        return True
    added = [proposal for proposal in entry.finding.proposals if proposal.action == "add"]
    labels = shapes_in(dataset, run.audited_field, (proposal.sample_id for proposal in added))
    for proposal in (proposal for proposal in added if proposal.sample_id in labels):
        there = labels[proposal.sample_id]
        shape = np.tile([*proposal.location, *proposal.dimensions, proposal.yaw], (len(there), 1))
        if (footprint_iou(there, shape) > OCCUPIED_IOU).any():
            return True
    return False


def boxes_concerned(finding: Finding) -> set[BoxRef]:
    return {*finding.boxes, *(proposal.target for proposal in finding.proposals if proposal.target)}


def _obstacle(dataset: fo.Dataset, run: ReviewedRun, entry: Entry) -> str | None:
    proposals = entry.finding.proposals
    if not entry.still_found:
        return "the latest run no longer finds it"
    if not proposals:
        return "it has no proposal"
    if was_relabelled(dataset, run, entry):
        return "its labels have been edited since"
    samples = {proposal.sample_id for proposal in proposals}
    used = {box for proposal in proposals for box in (proposal.target, proposal.identity_from) if box}
    present = {seen.box for seen in look_at(dataset, used, run.layout.id_attr)}
    if used - present or samples - shapes_in(dataset, run.audited_field, samples).keys():
        return "some of its samples or labels are gone"
    return None
