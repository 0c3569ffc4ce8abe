"""Where findings lie in the source's own terms: its frame numbers, file names, track ids and labellers."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import NamedTuple

import fiftyone as fo
from bson import ObjectId

from ...scene import BoxRef, Finding
from ..reading import Layout
from ..reading.values import dig
from .labels import LABELLER, SeenBox, look_at
from .tags import samples_of


class SourceFrame(NamedTuple):
    frame: int | None = None
    file: str | None = None
    filepath: str | None = None  # the sample's own


class Origin(NamedTuple):
    frames: dict[str, SourceFrame]  # by sample id, in order of time; deleted samples are left out
    track_ids: list[str]
    labeller: str  # of its boxes or, where those are missing, of its whole key frame


def origins_of(
    dataset: fo.Dataset, layout: Layout, findings: Sequence[Finding], seen: Iterable[SeenBox] = ()
) -> list[Origin]:
    """`seen` are boxes as they once were, which name those that fixes have changed or deleted since."""
    labels = layout.sources[0].field
    named = [_telling_boxes(finding, labels) for finding in findings]
    boxes = {
        s.box: s for s in (*look_at(dataset, (b for boxes in named for b in boxes), layout.id_attr), *seen)
    }
    frames = source_frames(
        dataset, (s for finding in findings for s in samples_of(finding)), layout.time_field
    )
    order = {sample_id: place for place, sample_id in enumerate(frames)}
    of_frame = _sole_labellers(dataset, labels, {finding.sample_id for finding in findings})
    origins = []
    for finding, refs in zip(findings, named, strict=True):
        own = [boxes[box] for box in refs if box in boxes]
        visited = sorted(samples_of(finding) & frames.keys(), key=order.__getitem__)
        origins.append(
            Origin(
                {sample_id: frames[sample_id] for sample_id in visited},
                list(dict.fromkeys(box.track_id for box in own if box.track_id)),
                next((box.labeller for box in own if box.labeller), of_frame.get(finding.sample_id, "")),
            )
        )
    return origins


def source_frames(
    dataset: fo.Dataset, sample_ids: Iterable[str], time_field: str | None = None
) -> dict[str, SourceFrame]:
    """Those of the samples that exist, in order of time."""
    ids = [ObjectId(sample_id) for sample_id in set(sample_ids) if ObjectId.is_valid(sample_id)]
    samples = dataset._sample_collection.find(
        {"_id": {"$in": ids}}, ["frame", "source_file", "filepath"], allow_disk_use=True
    )
    return {
        str(sample["_id"]): SourceFrame(
            sample["frame"] if isinstance(sample.get("frame"), int) else None,
            str(sample.get("source_file") or PurePath(sample["filepath"]).name),
            sample["filepath"],
        )
        for sample in samples.sort(time_field or "_id")
    }


def _telling_boxes(finding: Finding, labels: str) -> list[BoxRef]:
    """Enough to name its tracks: the key box, the last one, and those that a fix takes its id from."""
    own = [box for box in finding.boxes if box.field == labels]
    continued = list(dict.fromkeys(p.identity_from for p in finding.proposals if p.identity_from))
    return [*own[:1], *own[-1:], *continued[:2]]


def _sole_labellers(dataset: fo.Dataset, labels: str, sample_ids: set[str]) -> dict[str, str]:
    query, sole = {"_id": {"$in": list(map(ObjectId, sample_ids))}}, {}
    for sample in dataset._sample_collection.find(query, [LABELLER, f"{labels}.detections.{LABELLER}"]):
        names = {
            str(box[LABELLER]) for box in dig(sample, f"{labels}.detections") or () if dig(box, LABELLER)
        }
        sole[str(sample["_id"])] = names.pop() if len(names) == 1 else str(sample.get(LABELLER) or "")
    return sole
