"""Reads a finding's labels as they are now, to name them and to tell later whether they were edited."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import fiftyone as fo
import numpy as np
from bson import ObjectId

from ...collector import collector_paused
from ...scene import BoxRef, Finding, Proposal
from ..fix_basis import same_place
from ..names import RunFields
from ..reading import read_shapes
from ..reading.identities import Identities
from ..reading.shapes import SHAPE_ATTRIBUTES
from ..reading.values import Document, dig
from .rewriting import labels_in, read_samples

MAX_COPIED = 1000  # of a finding's boxes and of its proposals: a sample holds 16 MB, and many verdicts
LABELLER = "labeller"
ROUNDING = 0.02  # metres or radians: what saving a box with two decimals, in other axes, can change


@dataclass(frozen=True)
class SeenBox:
    box: BoxRef
    names: str  # its class and track ids, only ever compared
    shape: tuple[float, ...]
    track_id: str = field(default="", compare=False)  # as the source spells it
    labeller: str = field(default="", compare=False)
    label: str = field(default="", compare=False)  # empty in verdicts before version 3

    @property
    def sample_id(self) -> str:
        return self.box.sample_id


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
    places: Sequence[Finding | Proposal | SeenBox] = (),
) -> tuple[SeenBox, ...]:
    """These boxes, and those that the field `labels` has in these places. Only 3D ones count."""
    wanted: dict[tuple[str, str], set[str]] = defaultdict(set, {(p.sample_id, labels): set() for p in places})
    for box in boxes:
        wanted[box.sample_id, box.field].add(box.label_id)
    id_names = Identities.attributes(id_attr)
    attributes = {"_id", "label", "original_id", LABELLER, *id_names, *SHAPE_ATTRIBUTES}
    fields = {name for _, name in wanted}
    paths = {f"{name}.detections.{attribute}" for name in fields for attribute in attributes}
    with collector_paused():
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


def labels_on_tracks(
    dataset: fo.Dataset, key: str, boxes: Sequence[BoxRef], sample_ids: list[ObjectId]
) -> list[BoxRef]:
    """Those, in these samples, that the run put on the same tracks as these boxes of one field."""
    if not boxes:
        return []
    names, field = RunFields(key), boxes[0].field
    paths = [f"{field}.detections.{name}" for name in ("_id", names.track)]

    def tracks_in(samples: Iterable[Document]) -> dict[BoxRef, str | None]:
        labels = ((sample, label) for sample in samples for label in labels_in(sample, field))
        return {
            BoxRef(str(s["_id"]), field, str(label["_id"])): label.get(names.track) for s, label in labels
        }

    own = tracks_in(read_samples(dataset, (box.sample_id for box in boxes), paths).values())
    tracks = {track for track in map(own.get, boxes) if track}
    query = {"_id": {"$in": sample_ids}, names.tracks: {"$in": list(tracks)}}
    found = tracks_in(dataset._sample_collection.find(query, paths, hint="_id_"))
    return [box for box, track in found.items() if track in tracks]


def same_labels(then: Collection[SeenBox], now: Collection[SeenBox]) -> bool:
    """Whether they differ only by rounding, and by which number or name each track has."""
    return len(then) == len(now) == len(unchanged_pairs(then, now))


def unchanged_pairs(then: Iterable[SeenBox], now: Iterable[SeenBox]) -> dict[SeenBox, SeenBox]:
    """Each box of `then` that is still there, in its class and on its track, with itself in `now`."""
    unpaired, pairs = defaultdict(list), {}
    for box in now:
        unpaired[box.sample_id].append(box)
    renamed, formerly = dict[str, str](), dict[str, str]()
    for old in then:
        alike = (new for new in unpaired[old.sample_id] if _looks_the_same(old, new))
        # Of exact twins, each goes with its own track.
        if new := min(alike, key=lambda new: new.names != renamed.get(old.names, old.names), default=None):
            unpaired[old.sample_id].remove(new)
            if (renamed.get(old.names, new.names), formerly.get(new.names, old.names)) == (
                new.names,
                old.names,
            ):
                renamed[old.names], formerly[new.names], pairs[old] = new.names, old.names, new
    return pairs


def _looks_the_same(old: SeenBox, new: SeenBox) -> bool:
    *apart, turn = (after - before for before, after in zip(old.shape, new.shape, strict=True))
    same_class = old.label == new.label if old.label else f"{old.names} ".startswith(f"{new.label} ")
    return same_class and max(map(abs, [*apart, math.remainder(turn, math.tau)])) <= ROUNDING


def _seen(box: BoxRef, label: Document, shape: list[float], id_attr: str | None) -> SeenBox:
    def values(names: Iterable[str]) -> list[str]:
        found = (dig(label, f"{name}._id") or label.get(name) for name in names if name in label)
        return [str(value) for value in found if value is not None]

    ids = Identities.attributes(id_attr)
    # An `instance` is an id of the database's own, which no vendor knows.
    track_ids = values(["original_id", *sorted(ids, key=lambda name: name == "instance")])
    names, labeller, name = (" ".join(values(each)) for each in (["label", *ids], [LABELLER], ["label"]))
    return SeenBox(box, names, tuple(shape), next(iter(track_ids), ""), labeller, name)
