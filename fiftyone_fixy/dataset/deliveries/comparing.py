"""Holds two deliveries' boxes against what a finding asks for. No score comes into it."""

from collections.abc import Collection, Mapping, Sequence
from math import isclose
from typing import Any

import numpy as np

from ...geometry import NDArrayFloat, NDArrayInt, NDArrayObject, box_offset_m
from ...scene import NO_IDENTITY, BoxRef, Finding
from ..fix_basis import NO_ROW, same_place
from ..reading import read_shapes
from ..reading.identities import Identities, choose_attribute
from ..reading.values import Document
from ..review.labels import ROUNDING

ROUNDING_M = 1.5 * ROUNDING  # at a corner, where the rounding of place, size and heading add up
WRONG_M = 1.0  # what a missing or extra box, or a wrong class or id, weighs beside a box's offset


class Labels:
    """One delivery's 3D boxes in some frames, in the dataset's coordinates."""

    def __init__(
        self, boxes: Mapping[str, list[Document]], sample_ids: Sequence[str], id_attr: str | None
    ) -> None:
        """Labels that are compared must have the same `sample_ids`."""
        self.frame_of = {sample_id: frame for frame, sample_id in enumerate(sample_ids)}
        listed = [(sample_id, box) for sample_id in sample_ids for box in boxes.get(sample_id, ())]
        shape, usable = read_shapes([box for _, box in listed])
        listed = [each for each, kept in zip(listed, usable, strict=True) if kept]
        self.boxes, self.shape = [box for _, box in listed], shape[usable]
        self.frame = np.array([self.frame_of[sample_id] for sample_id, _ in listed], int)
        self.label = np.array([box.get("label") for box in self.boxes], object)
        self._rows = {(sample_id, str(box["_id"])): row for row, (sample_id, box) in enumerate(listed)}
        (identities := Identities(id_attr)).add(self.boxes)
        codes = {name: column for name, (column, _) in identities.columns().items()}
        chosen = choose_attribute(codes, id_attr)
        self.identity = codes[chosen] if chosen else np.full(len(listed), NO_IDENTITY)

    def rows_of(self, boxes: Sequence[BoxRef | None]) -> NDArrayInt:
        return np.array([self._rows.get(box[::2], NO_ROW) if box else NO_ROW for box in boxes], int)

    def overlapping(self, shape: NDArrayFloat, frame: NDArrayInt) -> tuple[NDArrayInt, NDArrayInt]:
        """Pairs of a position among these (n, 7) boxes, and a row here."""
        return same_place(shape, frame, self.shape, self.frame)

    def count_at(self, shape: NDArrayFloat, frame: NDArrayInt) -> NDArrayInt:
        return np.bincount(self.overlapping(shape, frame)[0], minlength=len(frame))

    def nearest(self, shape: NDArrayFloat, frame: NDArrayInt, was: NDArrayFloat | None = None) -> NDArrayInt:
        """For each box, the row most like it of those that overlap it or where it `was`; or NO_ROW."""
        pairs = [self.overlapping(places, frame) for places in (shape, was) if places is not None]
        i, j = map(np.concatenate, zip(*pairs, strict=True))
        worst_first = np.argsort(-box_offset_m(shape[i], self.shape[j]), kind="stable")
        rows = np.full(len(frame), NO_ROW)
        rows[i[worst_first]] = j[worst_first]
        return rows


def shortfalls(finding: Finding, own: Labels, other: Labels) -> tuple[NDArrayFloat, NDArrayFloat]:
    """How far, in metres, the labels that a finding was made on and others fall short of its proposals.

    The second is NaN where the others lack a box that should stay. Proposals that ask nothing are left out.
    """
    targets = own.rows_of([proposal.target for proposal in finding.proposals])
    known = [
        p.sample_id in own.frame_of and (p.action == "add" or row != NO_ROW)
        for p, row in zip(finding.proposals, targets, strict=True)
    ]
    proposals, targets = [p for p, kept in zip(finding.proposals, known, strict=True) if kept], targets[known]
    action, label = (np.array([getattr(p, n) for p in proposals], object) for n in ("action", "label"))
    shape = np.array([p.shape for p in proposals]).reshape(-1, 7)
    frame = np.array([own.frame_of[p.sample_id] for p in proposals], int)

    gained = other.count_at(shape, frame) - own.count_at(shape, frame)
    lacking = np.where(action == "add", gained < 1, np.where(gained < -1, np.nan, gained > -1))
    here, there = np.full(len(frame), WRONG_M), WRONG_M * lacking

    changed = np.flatnonzero(action == "change")
    shape, frame, label, targets = shape[changed], frame[changed], label[changed], targets[changed]
    donors = own.rows_of([proposals[n].identity_from for n in changed])
    own_faults = _faults(own, targets, donors, shape, label)
    matches, named = other.nearest(shape, frame, own.shape[targets]), donors != NO_ROW
    donors[named] = other.nearest(own.shape[donors[named]], own.frame[donors[named]])
    asked, found = own_faults > ROUNDING_M, (matches != NO_ROW) & ~(named & (donors == NO_ROW))
    faults = _faults(other, matches[found], donors[found], shape[found], label[found])
    # A third class may be the right one.
    faults[:, 1] /= 1 + (other.label[matches[found]] != own.label[targets[found]])
    here[changed], there[changed] = (own_faults * asked).sum(axis=1), np.nan
    there[changed[found]] = (faults * asked[found]).sum(axis=1)
    return here[here > 0], there[here > 0]


def share_kept(finding: Finding, own: Labels, other: Labels) -> float:
    """Of a finding's labels, the share in whose place the others have a box."""
    rows = (rows := own.rows_of(finding.boxes))[rows != NO_ROW]
    return float(np.mean(other.nearest(own.shape[rows], own.frame[rows]) != NO_ROW)) if len(rows) else 1.0


def differ(finding: Finding, own: Labels, other: Labels, attributes: Collection[str] = ()) -> bool:
    """Whether the tracks of a finding differ by more than rounding and renumbering."""
    rows = (rows := own.rows_of(finding.boxes))[rows != NO_ROW]
    if not len(rows):
        place = np.array([finding.shape]), np.array([own.frame_of.get(finding.sample_id, NO_ROW)])
        return bool(own.count_at(*place) != other.count_at(*place))
    whole = np.union1d(rows, _tracks(own, rows))
    matches = other.nearest(own.shape[whole], own.frame[whole])
    if (matches == NO_ROW).any() or len(np.union1d(matches, _tracks(other, matches))) != len(whole):
        return True
    links = set(zip(own.identity[whole].tolist(), other.identity[matches].tolist(), strict=True))
    return bool(
        any(len(set(ids)) < len(links) for ids in zip(*links, strict=True))
        or (box_offset_m(own.shape[whole], other.shape[matches]) > ROUNDING_M).any()
        or any(
            own.boxes[row].get(name) != other.boxes[match].get(name)
            for row, match in zip(whole, matches, strict=True)
            for name in ("label", *attributes)
        )
    )


def same_boxes(new: list[Document], own: list[Document], computed: Collection[str]) -> bool:
    """Whether a redelivered frame holds the same boxes, in any order. Verdicts may have tagged ours."""
    if len(new) != len(own):
        return False
    names = list(set().union(*new, *own).difference(computed, ["_id", "tags"]))
    names += ["tags"] * any(box.get("tags") for box in new)
    first, second = ([list(map(box.get, names)) for box in boxes] for boxes in (new, own))
    if first == second:
        return True
    ordered = (sorted(boxes, key=lambda box: repr(box.get("location"))) for boxes in (new, own))
    return all(_equal(one.get(n), other.get(n)) for one, other in zip(*ordered, strict=True) for n in names)


def _equal(one: Any, other: Any) -> bool:
    """But for the last digits, which a conversion between axes may change."""
    if isinstance(one, float) and isinstance(other, float):
        return isclose(one, other, abs_tol=1e-9) or (one != one and other != other)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_equal, one, other))
    return one == other


def _faults(
    labels: Labels, rows: NDArrayInt, donors: NDArrayInt, shape: NDArrayFloat, label: NDArrayObject
) -> NDArrayFloat:
    """(n, 3) how far these rows are from the shapes, classes and ids that they should have."""
    other_id = (donors != NO_ROW) & (labels.identity[rows] != labels.identity[donors])
    wrong = np.column_stack([labels.label[rows] != label, other_id])
    return np.column_stack([box_offset_m(labels.shape[rows], shape), WRONG_M * wrong])


def _tracks(labels: Labels, rows: NDArrayInt) -> NDArrayInt:
    return np.flatnonzero(np.isin(labels.identity, labels.identity[rows]) & (labels.identity != NO_IDENTITY))
