"""Fits a finding's object again to the boxes that an auditor gave."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ...errors import FixyError
from ...estimate import refit
from ...geometry import SE3, SIZE, YAW, NDArrayFloat, NDArrayInt, ground_position
from ...scene import BoxRef, Finding, FixBasis, Proposal
from ..fix_basis import NO_ROW, FixTracer, same_place
from ..reading.shapes import usable
from .changes import differences, parted_boxes
from .proposals import with_shape
from .track_ids import TrackIds

MAX_BOXES = 10_000  # of one object: its fix is stored on one sample
FILLED_GAP_S = 2.0  # a box given in a longer gap only extends the nearer end: the object may be hidden
NEW_OBJECT = NO_ROW

Triple = tuple[float | None, float | None, float | None]


class GivenBox(NamedTuple):
    """The right box in one frame, in the dataset's coordinates. None is what the auditor left open."""

    sample_id: str
    location: Triple | None = None
    dimensions: Triple | None = None
    yaw: float | None = None

    @classmethod
    def checked(cls, sample_id: str, location: Any, dimensions: Any, yaw: Any) -> "GivenBox":
        box = cls(
            str(sample_id),
            _triple("location", location),
            _triple("dimensions", dimensions),
            _number("yaw", yaw),
        )
        if np.isnan(box.shape).all():
            raise FixyError("Give the box's location, dimensions or yaw")
        if not usable(np.nan_to_num(box.shape[None], nan=1.0)).all():
            raise FixyError(
                f"No object has the location {location} and the dimensions {dimensions}, in metres"
            )
        return box

    @property
    def shape(self) -> NDArrayFloat:
        """(7,) with NaN for what is open."""
        return np.array([*(self.location or [None] * 3), *(self.dimensions or [None] * 3), self.yaw], float)


@dataclass(frozen=True)
class Adjustment:
    """The boxes that an auditor gave, oldest first, and the fix that they were then shown."""

    boxes: tuple[GivenBox, ...]
    proposals: tuple[Proposal, ...]
    basis: FixBasis
    time: datetime


def fit_again(
    tracer: FixTracer,
    ids: TrackIds,
    finding: Finding,
    proposals: Sequence[Proposal],
    given: Sequence[GivenBox],
) -> tuple[Proposal, ...]:
    """The finding's whole fix, from its own `proposals`. Those on other objects stay as they are."""
    stored = tracer.stored
    if not (given := [box for box in given if box.sample_id in stored.frame_of]):
        return tuple(proposals)
    scene, frames = stored.scene, [stored.frame_of[box.sample_id] for box in given]
    poses = scene.frames.world_from_frame
    if scene.in_world or stored.stored_from_scene is not None:
        poses = np.tile(np.eye(4), (len(scene.frames), 1, 1))
    own = _Object(tracer, ids, finding, proposals)
    for frame in frames:
        own.reach(frame, poses)
    if len(own.boxes) > MAX_BOXES:
        raise FixyError(
            f"An object of up to {MAX_BOXES:,} boxes can be adjusted. This has {len(own.boxes):,}"
        )

    order = sorted(own.boxes)
    boxes, said = np.array([own.boxes[frame].shape for frame in order]), np.full((len(order), 7), np.nan)
    for box, frame in zip(given, frames, strict=True):
        said[:, SIZE][:, ~np.isnan(box.shape[SIZE])] = np.nan  # an object has one size: the latest
        at = order.index(frame)
        said[at] = np.where(np.isnan(box.shape), said[at], box.shape)
    fitted = refit(scene.frames.time_s[order], boxes, None if poses is None else poses[order], said)
    changed, listed = np.ravel(differences(fitted, boxes).any(axis=1)), set(proposals)
    redrawn = [
        with_shape(box, shape)
        for box, shape, differs in zip(map(own.boxes.get, order), fitted.tolist(), changed, strict=True)
        if box and (differs or box.target is None or box in listed)
    ]
    return (*own.others, *redrawn)


class _Object:
    """A finding's object as its fix leaves it: by frame, a proposal for each box, changed or not."""

    def __init__(self, tracer: FixTracer, ids: TrackIds, finding: Finding, proposals: Sequence[Proposal]):
        self._tracer, self._ids, self._finding, self._tracks = tracer, ids, finding, dict[int, int]()
        self._parted, frame_of = parted_boxes(tracer, proposals), tracer.stored.frame_of
        self._proposed = {tracer.row_of(p.target): p for p in proposals if p.target}
        track = self._choose(proposals)
        rows = [] if track == NEW_OBJECT else ids.track_of(track).tolist()
        boxes = [*(self._label(row) for row in rows if row not in self._proposed), *proposals]
        own = [box for box in boxes if self._track_of(box) == track]
        self.boxes = {frame_of[box.sample_id]: box for box in own if box.action != "delete"}
        self._deleted = {frame_of[box.sample_id]: box for box in own if box.action == "delete"}
        taken = set(self.boxes.values())
        self.others = [proposal for proposal in proposals if proposal not in taken]
        if not self.boxes:  # the auditor says that there is an object after all
            for frame in list(self._deleted):
                self._spare(frame)
        if not self.boxes:
            self.boxes = self._sighted()

    def reach(self, frame: int, poses: NDArrayFloat | None) -> None:
        """Gives the object a box in this frame, and in those that tie it to the others."""
        if frame in self.boxes:
            return
        frames, have = self._tracer.stored.scene.frames, np.array(sorted(self.boxes))
        if not self._tracer.stored.scene.sequential:
            raise FixyError("These frames are no sequence, so only the finding's own can be adjusted")
        after = int(have.searchsorted(frame))
        ends = have[max(after - 1, 0) : after + 1]
        nearest = int(ends[np.abs(frames.time_s[ends] - frames.time_s[frame]).argmin()])
        if len(ends) < 2 or np.ptp(frames.time_s[ends]) > FILLED_GAP_S:
            ends = np.sort([nearest, frame])
        new = [f for f in range(ends[0], ends[1] + 1) if f not in self.boxes and frames.known[f, 0]]
        model = self.boxes[nearest]
        donor = model.identity_from or (None if model.target in self._parted else model.target)
        for at, shape in zip(new, self._between(have, np.array(new, int), poses).tolist(), strict=True):
            if at in self._deleted:
                self._spare(at)
            else:
                added = model._replace(action="add", sample_id=frames.sample_id[at], target=None)
                self.boxes[at] = with_shape(added, shape)._replace(identity_from=donor)

    def _between(self, have: NDArrayInt, new: NDArrayInt, poses: NDArrayFloat | None) -> NDArrayFloat:
        """(n, 7) first guesses in new frames, for the fit to correct."""
        time_s = self._tracer.stored.scene.frames.time_s
        world_from_frame = SE3(np.tile(np.eye(4), (len(time_s), 1, 1)) if poses is None else poses)
        world = world_from_frame[have].transform_boxes(np.array([self.boxes[f].shape for f in have]))
        world[:, YAW] = np.unwrap(world[:, YAW], period=np.pi)
        guesses = np.column_stack([np.interp(time_s[new], time_s[have], column) for column in world.T])
        return world_from_frame[new].untransform_boxes(guesses)

    def _spare(self, frame: int) -> None:
        self.others.remove(deletion := self._deleted.pop(frame))
        self.boxes[frame] = self._label(self._tracer.row_of(deletion.target))

    def _choose(self, proposals: Sequence[Proposal]) -> int:
        """The track of the key box or, where that is a duplicate, of the twin that stays."""
        tracer, finding, scene = self._tracer, self._finding, self._tracer.stored.scene
        rows = [row for row in map(tracer.row_of, finding.boxes) if row != NO_ROW]
        kept = [proposal for proposal in proposals if proposal.action != "delete"]
        if not rows:
            here = sorted(kept, key=lambda proposal: proposal.sample_id != finding.sample_id)
            return self._track_of(here[0]) if here else NEW_OBJECT
        key = self._proposed.get(rows[0]) or self._label(rows[0])
        if key.action == "delete":
            place = tracer.shape[rows[:1]], scene.boxes.frame[rows[:1]]
            near = same_place(*place, tracer.shape, scene.boxes.frame)[1]
            if twins := [row for row in near.tolist() if scene.human[row] and row not in self._proposed]:
                apart_m = np.abs(ground_position(tracer.shape[twins] - place[0]))
                key = self._label(twins[apart_m.argmin()])
        return self._track_of(key)

    def _track_of(self, box: Proposal) -> int:
        """The first row of the track that the box ends up on."""
        named = box.identity_from or (None if box.target in self._parted else box.target)
        if (row := self._tracer.row_of(named)) != NO_ROW and row not in self._tracks:
            track = self._ids.track_of(row).tolist()
            self._tracks |= dict.fromkeys(track, track[0])
        return self._tracks.get(row, NEW_OBJECT)

    def _label(self, row: int) -> Proposal:
        return proposal_for(self._tracer, row)

    def _sighted(self) -> dict[int, Proposal]:
        """Boxes to add for a finding with no label and no fix: where the detector saw it."""
        finding, stored = self._finding, self._tracer.stored
        added = Proposal(
            "add", finding.sample_id, finding.label, finding.location, finding.dimensions, finding.yaw
        )
        named = set[BoxRef](finding.boxes)
        frames = [stored.frame_of.get(box.sample_id, NO_ROW) for box in named]
        boxes = {stored.frame_of[finding.sample_id]: added}
        for row in np.flatnonzero(np.isin(stored.scene.boxes.frame, frames)).tolist():
            if (box := stored.scene.box_ref(row)) in named:
                seen = with_shape(added._replace(sample_id=box.sample_id), self._tracer.shape[row].tolist())
                boxes.setdefault(stored.frame_of[box.sample_id], seen)
        return dict(zip(boxes, self._tracer.in_stored_classes(tuple(boxes.values())), strict=True))


def proposal_for(tracer: FixTracer, row: int) -> Proposal:
    """One that leaves this label as it is."""
    x, y, z, length, width, height, yaw = tracer.shape[row].tolist()
    box = tracer.stored.scene.box_ref(row)
    return Proposal(
        "change", box.sample_id, str(tracer.label[row]), (x, y, z), (length, width, height), yaw, box
    )


def _triple(name: str, values: Any) -> Triple | None:
    if values is None:
        return None
    if np.shape(np.asarray(values, object)) != (3,):
        raise FixyError(f"The box's {name} takes three numbers, not {values!r}")
    first, second, third = (_number(name, value) for value in values)
    return first, second, third


def _number(name: str, value: Any) -> float | None:
    if value is not None and not (isinstance(value, Real) and math.isfinite(value)):
        raise FixyError(f"The box's {name} takes only finite numbers, not {value!r}")
    return None if value is None else float(value)
