"""Reads a finding's labels as they are now, to name them and to tell later whether they were edited."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import fiftyone as fo
import numpy as np

from ...scene import BoxRef, Finding, Proposal
from ..fix_basis import same_place
from ..reading import read_shapes
from ..reading.identities import Identities
from ..reading.shapes import SHAPE_ATTRIBUTES
from ..reading.values import Document, dig
from .rewriting import labels_in, read_samples

MAX_COPIED = 1000  # of a finding's boxes and of its proposals: a sample holds 16 MB, and many verdicts
LABELLER = "labeller"


@dataclass(frozen=True)
class SeenBox:
    box: BoxRef
    names: str  # its class and track ids, only ever compared
    shape: tuple[float, ...]
    track_id: str = field(default="", compare=False)  # as the source spells it
    labeller: str = field(default="", compare=False)


def shortened(finding: Finding) -> Finding:
    """For keeping a copy of it."""
    return replace(finding, boxes=finding.boxes[:MAX_COPIED], proposals=finding.proposals[:MAX_COPIED])


def boxes_concerned(finding: Finding) -> list[BoxRef]:
    finding = shortened(finding)
    named = (box for p in finding.proposals for box in (p.target, p.identity_from) if box)
    return list(dict.fromkeys([*finding.boxes, *named]))


def places_of(finding: Finding) -> list[Finding | Proposal]:
    return [finding, *finding.proposals[:MAX_COPIED]]


def look_at(
    dataset: fo.Dataset,
    boxes: Iterable[BoxRef],
    id_attr: str | None,
    labels: str = "",
    places: Sequence[Finding | Proposal] = (),
) -> tuple[SeenBox, ...]:
    """These boxes, and those that the field `labels` has in these places. Only 3D ones count."""
    wanted: dict[tuple[str, str], set[str]] = defaultdict(set, {(p.sample_id, labels): set() for p in places})
    for box in boxes:
        wanted[box.sample_id, box.field].add(box.label_id)
    id_names = Identities.attributes(id_attr)
    attributes = {"_id", "label", "original_id", LABELLER, *id_names, *SHAPE_ATTRIBUTES}
    fields = {name for _, name in wanted}
    paths = {f"{name}.detections.{attribute}" for name in fields for attribute in attributes}
    samples = read_samples(dataset, (sample_id for sample_id, _ in wanted), ["_id", *paths])
    found = [
        (BoxRef(sample_id, name, str(label["_id"])), label)
        for (sample_id, name), ids in wanted.items()
        for label in labels_in(samples.get(sample_id, {}), name)
        if name == labels or str(label["_id"]) in ids
    ]
    shapes, usable = read_shapes([label for _, label in found])
    rows = np.flatnonzero(usable)
    chosen = np.array([box.label_id in wanted[box.sample_id, box.field] for box, _ in found], bool)
    if there := [place for place in places if place.sample_id in samples]:
        frame_of = {sample_id: frame for frame, sample_id in enumerate(samples)}
        _, near = same_place(
            np.array([place.shape for place in there]),
            np.array([frame_of[place.sample_id] for place in there]),
            shapes[rows],
            np.array([frame_of[found[row][0].sample_id] for row in rows], int),
        )
        chosen[rows[near]] = True
    return tuple(
        _seen(*found[int(row)], shapes[row].round(6).tolist(), id_attr) for row in rows[chosen[rows]]
    )


def _seen(box: BoxRef, label: Document, shape: list[float], id_attr: str | None) -> SeenBox:
    def values(names: Iterable[str]) -> list[str]:
        found = (dig(label, f"{name}._id") or label.get(name) for name in names)
        return [str(value) for value in found if value is not None]

    ids = Identities.attributes(id_attr)
    # An `instance` is an id of the database's own, which no vendor knows.
    track_ids = values(["original_id", *sorted(ids, key=lambda name: name == "instance")])
    names = " ".join(values(["label", *ids]))
    return SeenBox(box, names, tuple(shape), next(iter(track_ids), ""), "".join(values([LABELLER])))
