"""What each fix changes of each box, and which fixes of a scene can be made together."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, count

import numpy as np

from ...geometry import YAW, NDArrayBool, NDArrayFloat, NDArrayInt, NDArrayObject, X, Y, wrap_angle
from ...scene import NO_IDENTITY, BoxRef, Proposal
from ..fix_basis import NO_ROW, FixTracer, same_place
from ..reading.values import Document
from .edits import UNCHANGED, BoxEdit
from .track_ids import TrackIds

# A box's aspects are the seven numbers of its shape, and these.
SHAPE, CLASS, TRACK, EXISTENCE, ASPECTS = slice(0, 7), 7, 8, 9, 10
OWN_TRACK = -1

CLASH = "another fix changes the same thing, or a label that it rests on; audit again"
ID_TWICE = "it would leave a track id on two boxes of a frame; mend the other box's id first"


@dataclass(eq=False)
class Changes:
    """One fix. The arrays have a row for each proposal."""

    proposals: Sequence[Proposal]
    frame: NDArrayInt
    shape: NDArrayFloat  # (p, 7)
    label: NDArrayObject
    target: NDArrayInt  # NO_ROW for a box to add
    donor: NDArrayInt  # the label whose track it joins, or NO_ROW
    new_track: NDArrayInt  # which of the fix's new tracks it starts, or OWN_TRACK
    writes: NDArrayBool  # (p, ASPECTS), of its target
    rests_on: NDArrayInt = field(default_factory=lambda: np.zeros(0, int))  # rows

    @classmethod
    def of(cls, tracer: FixTracer, proposals: Sequence[Proposal], parted: Collection[BoxRef]) -> "Changes":
        """The proposals must name only samples and labels that exist. `parted` boxes get a new id."""
        frame = np.array([tracer.stored.frame_of[p.sample_id] for p in proposals], int)
        shape = np.array([p.shape for p in proposals], float).reshape(-1, 7)
        label = np.array([p.label for p in proposals], object)
        target = np.array([tracer.row_of(p.target) for p in proposals], int)
        donor = np.array([tracer.row_of(p.identity_from) for p in proposals], int)
        nth_in: dict[str, Iterator[int]] = defaultdict(count)  # boxes added to one frame are as many objects

        def new_track(proposal: Proposal) -> int:
            starts = proposal.identity_from is None and (proposal.target is None or proposal.target in parted)
            return next(nth_in[proposal.sample_id]) if starts else OWN_TRACK

        started = np.array(list(map(new_track, proposals)), int)
        writes, changed = np.zeros((len(proposals), ASPECTS), bool), target != NO_ROW
        rows, identity = target[changed], tracer.stored.scene.boxes.identity
        writes[changed, SHAPE] = differences(shape[changed], tracer.shape[rows])
        writes[changed, CLASS] = label[changed] != tracer.label[rows]
        writes[changed, TRACK] = (donor[changed] != NO_ROW) & (identity[donor[changed]] != identity[rows])
        writes[changed, TRACK] |= started[changed] != OWN_TRACK
        writes[np.array([p.action == "delete" for p in proposals], bool)] = np.arange(ASPECTS) == EXISTENCE
        return cls(proposals, frame, shape, label, target, donor, started, writes)

    @property
    def added(self) -> NDArrayBool:
        return self.target == NO_ROW

    def rows_where(self, aspect: int) -> NDArrayInt:
        return self.target[self.writes[:, aspect]]

    def take(self, kept: NDArrayBool) -> "Changes":
        columns = {name: v[kept] for name, v in vars(self).items() if name not in ("proposals", "rests_on")}
        return replace(self, proposals=list(compress(self.proposals, kept)), **columns)


def differences(shape: NDArrayFloat, other: NDArrayFloat) -> NDArrayBool:
    """(n, 7). A place on the ground is one aspect, since x and y are only the sensor's axes."""
    apart = shape - other
    apart[:, YAW] = wrap_angle(apart[:, YAW])
    differs = np.abs(apart) > UNCHANGED
    differs[:, [X, Y]] = differs[:, [X, Y]].any(axis=1, keepdims=True)
    return differs


def parted_boxes(tracer: FixTracer, proposals: Sequence[Proposal]) -> set[BoxRef]:
    """In a fix that is about ids alone, a change that alters nothing and names no track asks for a new id."""
    if any(p.action != "change" for p in proposals) or NO_ROW in (tracer.row_of(p.target) for p in proposals):
        return set()
    changes = Changes.of(tracer, proposals, ())
    alone = changes.donor == NO_ROW
    if changes.writes[:, SHAPE].any() or changes.writes[alone, CLASS].any():
        return set()
    return {p.target for p in proposals if p.target and p.identity_from is None}


def reconcile(
    tracer: FixTracer, ids: TrackIds, fixes: Sequence[Changes], agreeing: Sequence[Changes] = ()
) -> dict[Changes, str]:
    """The fixes to leave, each with the reason. Of two that clash, the earlier stands.

    Those that are `agreeing` come last. They are from one estimate, so their boxes may stand close together.
    """
    rivals, invalid, fixes = _rivals(tracer, fixes), dict[Changes, str](), [*fixes, *agreeing]
    while True:
        labels, left = MendedLabels(tracer, ids), dict(invalid)
        for fix in (fix for fix in fixes if fix not in invalid):
            if labels.admits(fix) and not any(rival in labels.fixes for rival in rivals[fix]):
                labels.take_in(fix)
            else:
                left[fix] = CLASH
        # Ids are judged on the whole, since one fix may free the id that another takes.
        if not (blamed := labels.doubling_an_id()):
            return left
        invalid |= dict.fromkeys(blamed, ID_TWICE)


class MendedLabels:
    """A scene's labels as a set of fixes leaves them."""

    def __init__(self, tracer: FixTracer, ids: TrackIds) -> None:
        self._tracer, self._ids, self._boxes = tracer, ids, tracer.stored.scene.boxes
        self.fixes: dict[Changes, int] = {}  # each with its place in the order
        self._shape, self._label = tracer.shape.copy(), tracer.label.copy()
        self._written = np.zeros((len(self._boxes), ASPECTS), bool)
        self._lends, self._outlives = np.zeros((2, len(self._boxes)), bool)
        self._retracked: dict[int, tuple[Changes, int]] = {}  # by row, the fix and its proposal

    def admits(self, fix: Changes) -> bool:
        """A box may get each aspect from another fix. What is deleted must not be what another one needs."""
        rows, both = fix.target[~fix.added], (fix.writes & self._written_at(fix.target))[~fix.added]
        other = differences(fix.shape[~fix.added], self._shape[rows])
        renamed = fix.label[~fix.added] != self._label[rows]
        if (both[:, SHAPE] & other).any() or (both[:, CLASS] & renamed).any() or both[:, TRACK].any():
            return False
        deleted, donors = fix.rows_where(EXISTENCE), fix.donor[fix.donor != NO_ROW]
        if self._written[donors, EXISTENCE].any() or self._lends[deleted].any():
            return False
        # A twin may be deleted only while the other stays where it is.
        if self._outlives[deleted].any() or self._outlives[fix.rows_where(X)].any():
            return False
        return not self._written[_survivors(fix)][:, [X, EXISTENCE]].any()

    def take_in(self, fix: Changes) -> None:
        self.fixes[fix] = len(self.fixes)
        rows, writes = fix.target[~fix.added], fix.writes[~fix.added]
        self._shape[rows] = np.where(writes[:, SHAPE], fix.shape[~fix.added], self._shape[rows])
        self._label[fix.rows_where(CLASS)] = fix.label[fix.writes[:, CLASS]]
        self._written[rows] |= writes
        self._lends[fix.donor[fix.donor != NO_ROW]], self._outlives[_survivors(fix)] = True, True
        self._retracked |= {
            int(fix.target[at]): (fix, int(at)) for at in np.flatnonzero(fix.writes[:, TRACK])
        }

    def doubling_an_id(self) -> set[Changes]:
        """For each id that the fixes would put on two boxes of a frame, the last fix with a part in it."""
        if not self._ids.tracked:
            return set()
        boxes, per_class = self._boxes, self._ids.per_class
        holders: dict[tuple[object, ...], list[Changes | None]] = defaultdict(list)
        moving = {row: fix for row, (fix, _) in self._retracked.items()}
        for fix in self.fixes:
            moving |= dict.fromkeys(fix.rows_where(CLASS).tolist() if per_class else (), fix)
            for at in np.flatnonzero(fix.added).tolist():
                name = self._class_of_added(fix, at) if per_class else None
                holders[int(fix.frame[at]), self._track(fix, at), name].append(fix)
        frames = [frame for frame, *_ in holders] + boxes.frame[list(moving)].tolist()
        there = self._tracer.stored.scene.human & ~self._written[:, EXISTENCE] & np.isin(boxes.frame, frames)
        for row in np.flatnonzero(there).tolist():
            track = self._track(*self._retracked[row]) if row in self._retracked else int(boxes.identity[row])
            name = self._label[row] if per_class else None
            holders[int(boxes.frame[row]), track, name].append(moving.get(row))
        shared = (
            fixes for (_, track, _), fixes in holders.items() if len(fixes) > 1 and track != NO_IDENTITY
        )
        return {max(filter(None, fixes), key=self.fixes.__getitem__) for fixes in shared if any(fixes)}

    def edits(self) -> dict[Changes, dict[str, list[BoxEdit]]]:
        """By fix and sample id. They are to be made in this order."""
        axes, shape = self._tracer.stored.axes, self._tracer.shape.copy()
        new_tracks: dict[object, Document] = defaultdict(self._ids.of_new_track)
        gone, made = set[int](), {fix: defaultdict[str, list[BoxEdit]](list) for fix in self.fixes}

        def track_ids(fix: Changes, at: int) -> Document:
            donor, new = self._origin(fix, at)
            return new_tracks[new] if donor == NO_ROW else self._ids.of_label(donor)

        for fix, edits in made.items():
            for at, (proposal, row) in enumerate(zip(fix.proposals, fix.target.tolist(), strict=True)):
                writes = fix.writes[at]
                if proposal.target is None:
                    names = {"label": self._class_of_added(fix, at)} | track_ids(fix, at)
                    wanted = axes.attributes(fix.shape[at])
                    edit = BoxEdit("add", None, names | self._ids.of_new_box(), wanted, wanted)
                else:
                    names = {"label": proposal.label} if writes[CLASS] else {}
                    names |= track_ids(fix, at) if writes[TRACK] else {}
                    if row in gone or not (names or writes[SHAPE].any() or writes[EXISTENCE]):
                        continue
                    was = axes.attributes(shape[row])
                    shape[row] = np.where(writes[SHAPE], fix.shape[at], shape[row])
                    gone |= {row} if writes[EXISTENCE] else set()
                    wanted = axes.attributes(shape[row])
                    edit = BoxEdit(proposal.action, proposal.target.label_id, names, was, wanted)
                edits[proposal.sample_id].append(edit)
        return {fix: dict(edits) for fix, edits in made.items()}

    def _written_at(self, rows: NDArrayInt) -> NDArrayBool:
        written = np.zeros((len(rows), ASPECTS), bool)
        written[rows != NO_ROW] = self._written[rows[rows != NO_ROW]]
        return written

    def _origin(self, fix: Changes, at: int) -> tuple[int, tuple[int, int]]:
        """The label whose present id the box gets, or else the new track. A donor may get another id too."""
        passed = {fix}
        while (donor := int(fix.donor[at])) in self._retracked and self._retracked[donor][0] not in passed:
            fix, at = self._retracked[donor]
            passed.add(fix)
        return donor, (self.fixes[fix], int(fix.new_track[at]))

    def _track(self, fix: Changes, at: int) -> object:
        donor, new = self._origin(fix, at)
        return new if donor == NO_ROW else int(self._boxes.identity[donor])

    def _class_of_added(self, fix: Changes, at: int) -> str:
        """One that continues a track takes the class that another fix gives that track."""
        donor, label = fix.donor[at], fix.label[at]
        return str(self._label[donor] if donor != NO_ROW and self._tracer.label[donor] == label else label)


def _survivors(fix: Changes) -> NDArrayInt:
    """For a fix that deletes, the other rows that it rests on."""
    return np.setdiff1d(fix.rests_on, fix.target) if fix.writes[:, EXISTENCE].any() else fix.rests_on[:0]


def _rivals(tracer: FixTracer, fixes: Sequence[Changes]) -> dict[Changes, set[Changes]]:
    """For each fix, the others that bring another box to the same place as it does."""
    rivals: dict[Changes, set[Changes]] = defaultdict(set)
    if not (placing := [fix.take(fix.added | fix.writes[:, X]) for fix in fixes]):
        return rivals
    owner = np.repeat(np.arange(len(fixes)), [len(fix.frame) for fix in placing])
    shape, frame, target = (
        np.concatenate([vars(f)[n] for f in placing]) for n in ("shape", "frame", "target")
    )
    moved = np.flatnonzero(target != NO_ROW)
    was = tracer.shape[target[moved]], frame[moved]
    already = set(zip(*(moved[side].tolist() for side in same_place(*was, *was)), strict=True))
    for i, j in set(zip(*(side.tolist() for side in same_place(shape, frame, shape, frame)), strict=True)):
        if (i, j) not in already:
            rivals[fixes[owner[i]]].add(fixes[owner[j]])
            rivals[fixes[owner[j]]].add(fixes[owner[i]])
    return rivals
