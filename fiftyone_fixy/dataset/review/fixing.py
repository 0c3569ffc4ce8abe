"""Turns one scene's fixes into edits: those that auditors asked for and, for mended labels, the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone

import numpy as np
from pymongo.collection import Collection

from ...errors import FixyError
from ...geometry import NDArrayBool
from ...scene import Finding, FixBasis, Proposal
from ..fix_basis import NO_ROW, FixTracer, Trace, same_place
from ..names import RunFields
from ..reading import StoredScene
from ..reading.values import Document
from .adjusting import Adjustment, GivenBox, fit_again, proposal_for
from .changes import ASPECTS, EXISTENCE, SHAPE, Changes, MendedLabels, parted_boxes, reconcile
from .edits import BoxEdit
from .extent import concerns_many
from .proposals import ProposedBoxes, whole_fixes
from .track_ids import TrackIds

MAY_BE_CUT = 1000  # proposals; 0.1.0 cut a sample's longest lists without saying which

GONE = "some of its samples or labels are gone, or share an id"
EDITED = "its labels have been edited since"
INCOMPLETE = "part of its fix is no longer stored; audit its whole scene again"
NO_BASIS = "release 0.1.0 did not record what this fix rests on; audit again"
NO_PLACE_FOR_CLASS = "its verdict gives a class, but its fix does not draw or change one object"
NO_CHANGE = "its fix would change nothing"
BOX_REMOVED = "one of its boxes in {} was deleted, copied or spoilt; audit again to get them back"
EDITED_TWICE = "it was both adjusted and edited in {}; undo the adjustment, or audit again to drop the edit"

Edits = dict[str, list[BoxEdit]]  # by sample id


@dataclass(frozen=True, eq=False)
class Fix:
    """A finding's fix, with what its auditors added."""

    finding: Finding  # as the run found it
    label: str | None = None
    adjustment: Adjustment | None = None
    in_run: bool = True  # the latest run reports it
    audited_since: bool = False  # that run is later than the adjustment


@dataclass(frozen=True)
class Rulings:
    """What auditors have decided in one scene."""

    to_fix: list[Fix] = field(default_factory=list)
    to_leave: list[Finding] = field(default_factory=list)


class SceneFixer:
    """Checks fixes against one reading of their scene, and against each other."""

    def __init__(
        self, collection: Collection, stored: StoredScene, key: str, replaced: Iterable[Document] = ()
    ) -> None:
        self._collection, self._stored, self._key = collection, stored, key
        self._tracer, self._ids = FixTracer(stored), TrackIds(collection, stored, key, replaced)

    def choose(self, fixes: Sequence[Fix]) -> dict[Fix, Edits | str]:
        """Each one's edits, to be made in this order, or why it is left."""
        outcomes = self._changes(fixes)
        made = self._edits([changes for changes in outcomes.values() if isinstance(changes, Changes)])
        return {
            fix: outcome if isinstance(outcome, str) else made[outcome] for fix, outcome in outcomes.items()
        }

    def mend(self, rulings: Rulings, findings: Sequence[Finding]) -> list[tuple[Finding, Edits]]:
        """The auditors' fixes, then these findings' wherever no auditor has spoken, in order."""
        asked = {c: fix for fix, c in self._changes(rulings.to_fix).items() if isinstance(c, Changes)}
        settled, taken = self._settled(rulings, asked)
        named = {changes: fix.finding for changes, fix in asked.items()}
        for finding in findings:
            proposals = self._tracer.in_stored_classes(tuple(filter(self._is_here, finding.proposals)))
            changes = Changes.of(self._tracer, proposals, parted_boxes(self._tracer, proposals))
            changes.writes[~changes.added] &= ~settled[changes.target[~changes.added]]
            named[changes.take(changes.writes.any(axis=1) | _added_elsewhere(changes, taken))] = finding
        made = self._edits(list(asked), list(named)[len(asked) :])
        return [(named[changes], edits) for changes, edits in made.items() if not isinstance(edits, str)]

    def adjust(self, finding: Finding, given: Sequence[GivenBox]) -> Adjustment:
        frame = self._stored.frame_of.get(given[-1].sample_id)
        if frame is None or not self._stored.scene.frames.known[frame, 0]:
            raise FixyError(
                f"The sample {given[-1].sample_id} is no labelled frame of the scene {finding.scene!r}"
            )
        (whole,) = whole_fixes(self._collection, self._key, self._stored, [finding])
        if obstacle := whole and self._obstacle(finding.basis, whole, *self._tracer.trace([whole])):
            raise FixyError(f"This finding cannot be adjusted until the next audit: {obstacle}")
        proposals = fit_again(self._tracer, self._ids, finding, whole, given)
        (trace,) = self._tracer.trace([proposals])
        basis = FixBasis(trace.digest if trace else "", len(proposals))
        return Adjustment(tuple(given), proposals, basis, datetime.now(timezone.utc))

    def _changes(self, fixes: Sequence[Fix]) -> dict[Fix, Changes | str]:
        tracer, outcomes = self._tracer, dict[Fix, Changes | str]()
        found = whole_fixes(self._collection, self._key, self._stored, [fix.finding for fix in fixes])
        samples = {proposal.sample_id for whole in found for proposal in whole}
        drawn = ProposedBoxes(self._collection, self._key, self._stored, samples)
        for fix, whole, trace in zip(fixes, found, tracer.trace(found), strict=True):
            proposals = self._proposals(fix, whole, trace, drawn)
            if isinstance(proposals, str):
                outcomes[fix] = proposals
            elif fix.label and len({p.label for p in proposals if p.action != "delete"}) != 1:
                outcomes[fix] = NO_PLACE_FOR_CLASS
            else:
                changes = Changes.of(
                    tracer, self._with_class(proposals, fix.label), parted_boxes(tracer, whole)
                )
                changes.rests_on = trace.rows if trace else changes.rests_on
                outcomes[fix] = changes
        return outcomes

    def _proposals(
        self, fix: Fix, whole: Sequence[Proposal], trace: Trace | None, drawn: ProposedBoxes
    ) -> Sequence[Proposal] | str:
        """Those to apply, or why there are none."""
        finding, adjustment, field = fix.finding, fix.adjustment, RunFields(self._key).proposals
        obstacle = self._obstacle(finding.basis, whole, trace) if whole else None
        edited = drawn.edited(finding.id, whole) if fix.in_run else whole
        if adjustment is None:
            if not (obstacle or finding.basis) and trace:
                obstacle = self._obstacle_without_basis(finding, trace)
            return obstacle or edited or BOX_REMOVED.format(field)
        if edited != whole:
            return EDITED_TWICE.format(field)
        if not (shown := adjustment.proposals):
            return NO_CHANGE
        if (outdated := self._obstacle(adjustment.basis, shown, *self._tracer.trace([shown]))) is None:
            return shown
        if not fix.audited_since:
            return outdated
        return obstacle or fit_again(self._tracer, self._ids, finding, whole, adjustment.boxes) or NO_CHANGE

    def _obstacle(
        self, basis: FixBasis | None, proposals: Sequence[Proposal], trace: Trace | None
    ) -> str | None:
        if basis and len(proposals) != basis.proposals:
            return INCOMPLETE
        if trace is None or not self._stored.scene.frames.known[trace.frame, 0].all():
            return GONE
        return EDITED if basis and trace.digest != basis.digest else None

    def _obstacle_without_basis(self, finding: Finding, trace: Trace) -> str | None:
        """A 0.1.0 fix applies only if it moves and deletes nothing. Its proposals then show what it saw."""
        writes, rows = (
            Changes.of(self._tracer, finding.proposals, ()).writes,
            trace.target[trace.target != NO_ROW],
        )
        if writes[:, SHAPE].any() or writes[:, EXISTENCE].any() or len(finding.proposals) >= MAY_BE_CUT:
            return NO_BASIS
        classes = {finding.label, *(proposal.label for proposal in finding.proposals)}
        tracks = len(set(self._stored.scene.boxes.identity[rows]))
        as_seen = classes.issuperset(self._tracer.label[rows])
        return None if as_seen and tracks <= len({p.identity_from for p in finding.proposals}) else EDITED

    def _with_class(self, proposals: Sequence[Proposal], label: str | None) -> Sequence[Proposal]:
        """The auditor's class goes on the object's other boxes too, so that its track has one class."""
        if label is None:
            return proposals
        tracer, kept = self._tracer, [p for p in proposals if p.action != "delete"]
        named = {tracer.row_of(p.identity_from or p.target) for p in kept} - {NO_ROW}
        classes, rest = {kept[0].label, *tracer.label[list(named)]} - {label}, set[int]()
        for row in named:
            rest |= set() if row in rest else set(self._ids.track_of(row).tolist())
        rest -= {tracer.row_of(p.target) for p in proposals}
        others = [proposal_for(tracer, row) for row in sorted(rest) if tracer.label[row] in classes]
        return [proposal._replace(label=label) for proposal in (*proposals, *others)]

    def _edits(
        self, asked: Sequence[Changes], agreeing: Sequence[Changes] = ()
    ) -> dict[Changes, Edits | str]:
        left = reconcile(self._tracer, self._ids, asked, agreeing)
        fixes, labels = [*asked, *agreeing], MendedLabels(self._tracer, self._ids)
        for fix in (fix for fix in fixes if fix not in left):
            labels.take_in(fix)
        made = labels.edits()
        return {fix: left.get(fix) or made[fix] or NO_CHANGE for fix in fixes}

    def _settled(self, rulings: Rulings, asked: dict[Changes, Fix]) -> tuple[NDArrayBool, Changes]:
        """(n, ASPECTS): what auditors decided of each label. Also the boxes that they added or refused."""
        tracer, settled = self._tracer, np.zeros((len(self._stored.scene.boxes), ASPECTS), bool)
        places = [proposal for changes in asked for proposal in changes.proposals if proposal.target is None]
        for changes, fix in asked.items():
            rows, writes = changes.target[~changes.added], changes.writes[~changes.added]
            settled[rows] |= writes
            settled[rows[writes[:, SHAPE].any(axis=1)], SHAPE] = True
            named = np.unique(np.append(rows, changes.donor[changes.donor != NO_ROW]))
            settled[named, EXISTENCE] = True
            for row in named if fix.adjustment else ():  # the auditor has seen the whole object
                settled[self._ids.track_of(row), SHAPE] = True
        left = whole_fixes(self._collection, self._key, self._stored, rulings.to_leave)
        for finding, whole in zip(rulings.to_leave, left, strict=True):
            changes = Changes.of(tracer, proposals := list(filter(self._is_here, whole)), ())
            rows = changes.target[~changes.added]
            places += [proposal for proposal in proposals if proposal.target is None]
            if concerns_many(finding):  # that a drive is not reversed says nothing of its sizes
                settled[rows] |= changes.writes[~changes.added]
            elif not changes.added.any():
                settled[[*rows, *(set(map(tracer.row_of, finding.boxes)) - {NO_ROW})]] = True
            if not whole and finding.sample_id in self._stored.frame_of:
                place = finding.location, finding.dimensions, finding.yaw
                places.append(Proposal("add", finding.sample_id, finding.label, *place))
        return settled, Changes.of(tracer, places, ())

    def _is_here(self, proposal: Proposal) -> bool:
        frame = self._stored.frame_of.get(proposal.sample_id)
        named = (self._tracer.row_of(box) for box in (proposal.target, proposal.identity_from) if box)
        return frame is not None and bool(self._stored.scene.frames.known[frame, 0]) and NO_ROW not in named


def _added_elsewhere(changes: Changes, taken: Changes) -> NDArrayBool:
    """(p,) its added boxes, less each unbroken stretch of them that meets a taken place."""
    added = np.flatnonzero(changes.added)
    added = added[np.argsort(changes.frame[added], kind="stable")]
    frame, free = changes.frame[added], changes.added
    if len(added) and len(taken.frame):
        stretch = np.cumsum(np.diff(frame, prepend=frame[0]) > 1)
        met = same_place(changes.shape[added], frame, taken.shape, taken.frame)[0]
        free[added] = ~np.isin(stretch, stretch[met])
    return free
