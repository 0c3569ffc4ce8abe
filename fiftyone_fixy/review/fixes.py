"""Decides which confirmed proposals are safe to apply, and applies or reverts them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import fiftyone as fo
import numpy as np

from ..dataset.connection import collection_of
from ..dataset.fix_basis import NO_ROW, FixTracer, Trace, same_place
from ..dataset.reading import ScenePlan, StoredScene, read_scene
from ..dataset.review.edits import UNCHANGED, BoxEdit, EditMaker
from ..dataset.review.findings import whole_fixes
from ..dataset.review.labels import look_at
from ..dataset.review.ledger import AppliedFix, EditedMeanwhileError, Ledger, NewFix
from ..geometry import YAW, NDArrayBool, wrap_angle
from ..scene import Finding, Proposal
from .run import ReviewedRun
from .verdicts import Entry

ATTEMPTS = 5
MAY_BE_CUT = 1000  # proposals; 0.1.0 cut a sample's longest lists without saying which

NOT_FOUND = "the latest run no longer finds it"
NO_PROPOSAL = "it has no proposal"
GONE = "some of its samples or labels are gone, or share an id"
EDITED = "its labels have been edited since"
CLASH = "another fix changes the labels that it rests on; audit again"
INCOMPLETE = "part of its fix is no longer stored; audit its whole scene again"
NO_BASIS = "release 0.1.0 did not record what this fix rests on; audit again"
NO_PLACE_FOR_CLASS = "its verdict gives a class, but its fix does not draw or change one object"
BUSY = "its scene kept being edited; try again"


@dataclass
class FixReport:
    """What applying or reverting did."""

    done: list[Finding] = field(default_factory=list)
    left: list[tuple[Finding, str]] = field(default_factory=list)  # each with the reason
    boxes: int = 0  # how many were added, changed or deleted, or put back


def apply_fixes(dataset: fo.Dataset, run: ReviewedRun, confirmed: Sequence[Entry]) -> FixReport:
    """A fix is applied whole or not at all. Of two that clash, the earlier entry's stands."""
    report, scenes = FixReport(), defaultdict(list)
    for entry in (entry for entry in confirmed if not entry.applied):
        if not entry.still_found or not entry.finding.proposals:
            report.left.append((entry.finding, NO_PROPOSAL if entry.still_found else NOT_FOUND))
        else:
            scenes[entry.finding.scene].append(entry)
    for entries in scenes.values():
        while entries:  # unrelated frames share a scene's name, and are read apart
            plan = run.surroundings.scene_of(entries[0].finding)
            held = {entries[0].finding.sample_id, *map(str, plan.sample_ids)}
            part = _apply_in_scene(dataset, run, plan, [e for e in entries if e.finding.sample_id in held])
            entries = [entry for entry in entries if entry.finding.sample_id not in held]
            report.done += part.done
            report.left += part.left
            report.boxes += part.boxes
    return report


def revert_fixes(ledger: Ledger, fixes: Sequence[AppliedFix], entries: Sequence[Entry]) -> FixReport:
    """`entries` only name the findings in the report. A fix outlives its verdict and its run."""
    named = {verdict.id: entry.finding for entry in entries for verdict in entry.verdicts}
    restored, kept = ledger.revert(fixes)
    report = FixReport(boxes=restored.total())
    for fix in reversed(fixes):
        if (finding := named.get(fix.verdict, fix.finding)) and kept[fix.id]:
            reason = f"{kept[fix.id]} of its boxes were edited or removed since, and stay as they are"
            report.left.append((finding, reason))
        elif finding:
            report.done.append(finding)
    return report


def was_relabelled(dataset: fo.Dataset, run: ReviewedRun, entry: Entry) -> bool:
    """Whether the labels of a confirmed finding have changed since, or the missing ones have been drawn."""
    field = run.audited_field
    then = {seen for seen in entry.confirmations[-1].seen if seen.box.field == field}
    missing = [proposal for proposal in entry.finding.proposals if proposal.action == "add"]
    return then != set(look_at(dataset, (seen.box for seen in then), run.layout.id_attr, field, missing))


def _apply_in_scene(
    dataset: fo.Dataset, run: ReviewedRun, plan: ScenePlan, entries: list[Entry]
) -> FixReport:
    for _ in range(ATTEMPTS):
        stored = read_scene(collection_of(plan), plan)
        fixes, left = _SceneFixer(dataset, run, stored).choose(entries)
        try:
            if fixes:
                run.ledger.apply(run.record.key, stored, fixes)
        except EditedMeanwhileError:
            run.ledger.take_back_unfinished()
        else:
            boxes = sum(len(edits) for fix in fixes for edits in fix.edits.values())
            return FixReport([fix.finding for fix in fixes], left, boxes)
    return FixReport(left=[(entry.finding, BUSY) for entry in entries])


class _SceneFixer:
    """Checks fixes against one reading of their scene, and against each other."""

    def __init__(self, dataset: fo.Dataset, run: ReviewedRun, stored: StoredScene) -> None:
        self._dataset, self._run, self._stored = dataset, run, stored
        self._tracer, self._maker = FixTracer(stored), EditMaker(stored, run.ledger.undos_in(stored))

    def choose(self, entries: list[Entry]) -> tuple[list[NewFix], list[tuple[Finding, str]]]:
        whole = whole_fixes(self._dataset, self._run.record.key, self._stored, [e.finding for e in entries])
        obstacles = list(map(self._obstacle, entries, whole, self._tracer.trace(whole)))
        proposals = [
            () if obstacle else self._with_class(fix, entry.corrected_class)
            for entry, fix, obstacle in zip(entries, whole, obstacles, strict=True)
        ]
        traces = self._tracer.trace(proposals)
        overlapping = _overlapping(traces)
        written, relied_on = np.zeros((2, len(self._stored.scene.boxes)), bool)
        fixes, left = dict[int, NewFix](), []
        for number, (entry, trace) in enumerate(zip(entries, traces, strict=True)):
            if trace is None:
                left.append((entry.finding, obstacles[number] or GONE))
                continue
            targets = trace.target[trace.target != NO_ROW]
            if written[trace.rows].any() or relied_on[targets].any() or overlapping[number] & fixes.keys():
                left.append((entry.finding, CLASH))
                continue
            written[targets], relied_on[trace.rows] = True, True
            edits = self._edits(whole[number], proposals[number], trace)
            fixes[number] = NewFix(entry.confirmations[-1], entry.finding, edits)
        return list(fixes.values()), left

    def _obstacle(self, entry: Entry, proposals: Sequence[Proposal], trace: Trace | None) -> str | None:
        basis = entry.finding.basis
        if basis and len(proposals) != basis.proposals:
            return INCOMPLETE
        if trace is None or not self._stored.scene.frames.known[trace.frame, 0].all():
            return GONE
        if basis and trace.digest != basis.digest:
            return EDITED
        if not basis and (obstacle := self._obstacle_without_basis(entry, trace)):
            return obstacle
        if entry.corrected_class and len({p.label for p in proposals if p.action != "delete"}) != 1:
            return NO_PLACE_FOR_CLASS
        return None

    def _obstacle_without_basis(self, entry: Entry, trace: Trace) -> str | None:
        """A 0.1.0 fix applies only if it moves and deletes nothing. Its proposals then show what it saw."""
        finding, changed = entry.finding, trace.target != NO_ROW
        rows = trace.target[changed]
        deletes = any(proposal.action == "delete" for proposal in finding.proposals)
        if deletes or not self._keeps_shape(trace)[changed].all() or len(finding.proposals) >= MAY_BE_CUT:
            return NO_BASIS
        classes = {finding.label, *(proposal.label for proposal in finding.proposals)}
        tracks = len(set(self._stored.scene.boxes.identity[rows]))
        as_seen = classes.issuperset(self._tracer.label[rows])
        as_seen &= tracks <= len({proposal.identity_from for proposal in finding.proposals})
        return None if as_seen and not was_relabelled(self._dataset, self._run, entry) else EDITED

    def _with_class(self, proposals: Sequence[Proposal], label: str | None) -> Sequence[Proposal]:
        """The auditor's class goes on the object's other boxes too, so that its track has one class."""
        if label is None:
            return proposals
        tracer, scene = self._tracer, self._stored.scene
        kept = [p for p in proposals if p.action != "delete"]
        targets = {tracer.row_of(p.target) for p in proposals}
        named = {tracer.row_of(p.identity_from or p.target) for p in kept} - {NO_ROW}
        classes = {kept[0].label, *tracer.label[list(named)]} - {label}
        one_of_each = {scene.boxes.identity[row]: row for row in named}.values()
        rest = [r for row in one_of_each for r in tracer.track_of(row) if tracer.label[r] in classes]
        renamed = [p._replace(label=label) for p in proposals]
        for row in (row for row in rest if row not in targets):
            x, y, z, length, width, height, yaw = tracer.shape[row].tolist()
            box, place = scene.box_ref(row), ((x, y, z), (length, width, height), yaw)
            renamed.append(Proposal("change", box.sample_id, label, *place, box))
        return renamed

    def _keeps_shape(self, trace: Trace) -> NDArrayBool:
        """(p,): which proposals leave their target where it is."""
        changed, kept = trace.target != NO_ROW, np.zeros(len(trace.target), bool)
        moved = trace.shape[changed] - self._tracer.shape[trace.target[changed]]
        moved[:, YAW] = wrap_angle(moved[:, YAW])
        kept[changed] = (np.abs(moved) <= UNCHANGED).all(axis=1)
        return kept

    def _edits(
        self, proposed: Sequence[Proposal], proposals: Sequence[Proposal], trace: Trace
    ) -> dict[str, list[BoxEdit]]:
        """`proposals` start with the finding's own `proposed`, in the auditor's class.

        Boxes that are added to no track start one. So do those of a fix that would otherwise change nothing.
        """
        parts_off = self._keeps_shape(trace).all() and all(
            p.action == "change" and p.identity_from is None and p.label == self._tracer.label[row]
            for p, row in zip(proposed, trace.target, strict=False)
        )
        starting = [parts_off or (p.action == "add" and p.identity_from is None) for p in proposed]
        edits, identity = defaultdict(list), self._maker.new_identity() if any(starting) else {}
        for proposal, row, shape, starts in zip_longest(proposals, trace.target, trace.shape, starting):
            was = shape if row == NO_ROW else self._tracer.shape[row]
            edits[proposal.sample_id].append(self._maker.edit(proposal, was, identity if starts else {}))
        return edits


def _overlapping(traces: Sequence[Trace | None]) -> dict[int, set[int]]:
    """For each fix, the fixes that propose a box in the same place as it does."""
    overlapping: dict[int, set[int]] = defaultdict(set)
    if live := [(number, trace) for number, trace in enumerate(traces) if trace]:
        owner = np.concatenate([np.full(len(trace.frame), number) for number, trace in live])
        shape, frame = (np.concatenate([getattr(t, name) for _, t in live]) for name in ("shape", "frame"))
        pairs = owner[np.column_stack(same_place(shape, frame, shape, frame))]
        for one, other in np.unique(pairs, axis=0).tolist():
            overlapping[one].add(other)
    return overlapping
