"""What a fix was worked out from. The audit records a digest of it, and applying takes that again.

It is found from the proposals alone, so it holds for any kind of finding: the boxes that they name, those
boxes' tracks around that time, every box in the places concerned, and the poses there.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from ..geometry import LENGTH, WIDTH, YAW, ground_position, nearby_pairs, transform_boxes
from ..geometry.arrays import NDArrayFloat, NDArrayInt, NDArrayObject
from ..scene import NO_IDENTITY, BoxRef, Finding, FixBasis, Proposal
from .reading import StoredScene

CONTEXT_S = 1.0  # a box is mended from its track's boxes this near in time
SEARCH_RADIUS_M = 6.0  # half a bus
SAME_PLACE = 0.75  # centres nearer than this share of the mean extents; neighbours that touch are at 1
NO_ROW = -1


class Trace(NamedTuple):
    """A fix in terms of a scene's rows. The first three have a row for each proposal."""

    frame: NDArrayInt
    shape: NDArrayFloat  # (p, 7)
    target: NDArrayInt  # NO_ROW for a box to add
    rows: NDArrayInt  # all the boxes that it rests on
    digest: str


def with_basis(stored: StoredScene, findings: list[Finding]) -> list[Finding]:
    """The findings as they are stored. Proposals take the labels' own classes, whatever a view calls them."""
    if not any(finding.proposals for finding in findings):
        return findings
    tracer = FixTracer(stored)

    def based(finding: Finding, trace: Trace | None) -> Finding:
        basis = FixBasis(trace.digest if trace else "", len(finding.proposals))
        return replace(finding, proposals=tracer.in_stored_classes(finding.proposals), basis=basis)

    traced = zip(findings, tracer.trace([finding.proposals for finding in findings]), strict=True)
    return [based(finding, trace) if finding.proposals else finding for finding, trace in traced]


def same_place(
    shape: NDArrayFloat, frame: NDArrayInt, other: NDArrayFloat, other_frame: NDArrayInt
) -> tuple[NDArrayInt, NDArrayInt]:
    """Positions (i, j), in order of i, of the (n, 7) and (m, 7) boxes that overlap in one frame."""
    rows = np.flatnonzero(np.isin(other_frame, frame))
    other, other_frame = other[rows], other_frame[rows]
    here, there = ground_position(shape), ground_position(other)
    i, j = nearby_pairs(here, frame, there, other_frame, SEARCH_RADIUS_M)
    apart = (there[j] - here[i]) * np.exp(-1j * shape[i, YAW])
    reach = SAME_PLACE * (shape[i][:, [LENGTH, WIDTH]] + other[j][:, [LENGTH, WIDTH]]) / 2
    kept = np.flatnonzero((np.abs(apart.real) < reach[:, 0]) & (np.abs(apart.imag) < reach[:, 1]))
    kept = kept[np.argsort(i[kept], kind="stable")]
    return i[kept], rows[j[kept]]


class FixTracer:
    """Relates proposals to one scene, in the dataset's coordinates and classes."""

    def __init__(self, stored: StoredScene) -> None:
        self.stored, self._boxes, self._frames = stored, stored.scene.boxes, stored.scene.frames
        self._is_sequence = stored.scene.sequential and len(self._frames) > 1  # single frames may be pooled
        self._labels = np.flatnonzero(stored.scene.human)
        self.shape = self._boxes.shape
        if stored.stored_from_scene is not None:
            self.shape = transform_boxes(self.shape, stored.stored_from_scene[self._boxes.frame])
        self._shown_class = stored.scene.class_names()
        self.label: NDArrayObject = self._shown_class.copy()
        if stored.stored_labels is not None:
            self.label[self._labels] = list(map(stored.stored_labels.get, self._boxes.label_id[self._labels]))

    def row_of(self, box: BoxRef | None) -> int:
        return self._rows.get((box.sample_id, box.label_id), NO_ROW) if box else NO_ROW

    def track_of(self, row: int) -> NDArrayInt:
        """The labels with this one's id, in order of time."""
        identity, (identities, rows) = self._boxes.identity[row], self._by_identity
        if identity == NO_IDENTITY or not self._is_sequence:
            return np.array([row])
        return rows[slice(*np.searchsorted(identities, [identity, identity + 1]))]

    def trace(self, fixes: Sequence[Sequence[Proposal]]) -> list[Trace | None]:
        """None for a fix that is empty, or names a sample or label that is gone."""
        proposals = [proposal for fix in fixes for proposal in fix]
        frame = np.array([self.stored.frame_of.get(p.sample_id, NO_ROW) for p in proposals], int)
        shape = np.array([p.shape for p in proposals]).reshape(-1, 7)
        target = np.array([self.row_of(p.target) for p in proposals], int)
        donor = np.array([self.row_of(p.identity_from) for p in proposals], int)
        named = np.array([(p.target is not None, p.identity_from is not None) for p in proposals], bool)
        gone = (frame == NO_ROW) | (named.reshape(-1, 2) & (np.c_[target, donor] == NO_ROW)).any(axis=1)

        was = shape.copy()
        was[target != NO_ROW] = self.shape[target[target != NO_ROW]]
        nearby = [same_place(places, frame.clip(0), self.shape, self._boxes.frame) for places in (shape, was)]
        traces: list[Trace | None] = []
        start = 0
        for fix in fixes:
            own, start = slice(start, start + len(fix)), start + len(fix)
            if not fix or gone[own].any():
                traces.append(None)
                continue
            near = [j[slice(*np.searchsorted(i, [own.start, own.stop]))] for i, j in nearby]
            named_rows = np.concatenate([target[own], donor[own]])
            named_rows = np.unique(named_rows[named_rows != NO_ROW])
            context_s = CONTEXT_S if target[own].max() != NO_ROW else 0.0
            rows = np.unique(np.concatenate([*near, *self._around(named_rows, frame[own], context_s)]))
            traces.append(Trace(frame[own], shape[own], target[own], rows, self._digest(rows, frame[own])))
        return traces

    def in_stored_classes(self, proposals: tuple[Proposal, ...]) -> tuple[Proposal, ...]:
        if self.stored.stored_labels is None:
            return proposals

        def stored_class(proposal: Proposal) -> str:
            for row in map(self.row_of, (proposal.identity_from, proposal.target)):
                if row != NO_ROW and self._shown_class[row] == proposal.label:
                    return str(self.label[row])
            return self._commonest_stored.get(proposal.label, proposal.label)

        return tuple(proposal._replace(label=stored_class(proposal)) for proposal in proposals)

    def _around(self, rows: NDArrayInt, frames: NDArrayInt, context_s: float) -> list[NDArrayInt]:
        """These labels, and their tracks' boxes near these frames, up to the next one on either side."""
        time_s, parts = self._frames.time_s, [rows]
        first, last = time_s[frames.min()] - context_s, time_s[frames.max()] + context_s
        for row in rows[np.unique(self._boxes.identity[rows], return_index=True)[1]]:
            track = self.track_of(row)
            times = time_s[self._boxes.frame[track]]
            parts.append(track[max(times.searchsorted(first) - 1, 0) : times.searchsorted(last, "right") + 1])
        return parts

    def _digest(self, rows: NDArrayInt, frames: NDArrayInt) -> str:
        """The same however the boxes are ordered in their lists."""
        ids = list(map(str, self._boxes.label_id[rows]))
        order = sorted(range(len(ids)), key=ids.__getitem__)
        rows = rows[order]
        track_ids = []
        if self.stored.id_attr:
            codes, values = self.stored.ids[self.stored.id_attr]
            track_ids = [values[code] if code != NO_IDENTITY else None for code in codes[rows].tolist()]
        digest = blake2b(repr((sorted(ids), self.label[rows].tolist(), track_ids)).encode(), digest_size=8)
        numbers = [self.shape[rows], self._boxes.ignored[rows].astype(float)]
        if self._is_sequence and self._frames.world_from_frame is not None:
            numbers.append(self._frames.world_from_frame[np.unique(frames)])
        for array in numbers:
            digest.update(np.rint(1e6 * array).astype("<i8").tobytes())
        return digest.hexdigest()

    @cached_property
    def _rows(self) -> dict[tuple[str, str], int]:
        """Labels that share an id within a frame are left out, since an edit could hit the wrong one."""
        rows = self._labels
        samples, ids = self._frames.sample_id[self._boxes.frame[rows]], map(str, self._boxes.label_id[rows])
        places = list(zip(samples, ids, strict=True))
        found = dict(zip(places, rows.tolist(), strict=True))
        if len(found) < len(places):
            found |= {place: NO_ROW for place, count in Counter(places).items() if count > 1}
        return found

    @cached_property
    def _by_identity(self) -> tuple[NDArrayInt, NDArrayInt]:
        rows = self._labels[np.argsort(self._boxes.identity[self._labels], kind="stable")]
        return self._boxes.identity[rows], rows

    @cached_property
    def _commonest_stored(self) -> dict[str, str]:
        """For each class that the view shows, the stored class that it mostly stands for."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for row in self._labels:
            counts[self._shown_class[row]][self.label[row]] += 1
        return {shown: stored.most_common(1)[0][0] for shown, stored in counts.items()}
