"""Where findings lie in the source's own terms: its frame numbers, file names, track ids and labellers."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import PurePath
from typing import NamedTuple

import fiftyone as fo

from ...scene import BoxRef, Finding
from ..reading import Layout
from ..reading.values import dig
from .extent import samples_of
from .labels import LABELLER, SeenBox, look_at
from .rewriting import read_samples


class SourceFrame(NamedTuple):
    frame: int | None = None
    file: str | None = None
    filepath: str | None = None  # the sample's own


class Origin(NamedTuple):
    frames: dict[str, SourceFrame]  # by sample id, in order of time; deleted samples are left out
    span: list[str]  # those of them in its own frames, without the labels on either side of a gap
    track_ids: list[str]
    labeller: str  # of its boxes or, where those are missing, of its whole key frame


def origins_of(
    dataset: fo.Dataset, layout: Layout, findings: Sequence[Finding], seen: Iterable[SeenBox] = ()
) -> list[Origin]:
    """`seen` are boxes as they once were, which name those that fixes have changed or deleted since."""
    labels = layout.sources[0].field
    named = [_telling_boxes(finding, labels) for finding in findings]
    boxes = {s.box: s for s in (*look_at(dataset, chain(*named), layout.id_attr), *seen)}
    frames = source_frames(dataset, chain(*map(samples_of, findings)), layout.time_field)
    order = {sample_id: place for place, sample_id in enumerate(frames)}
    of_frame = _sole_labellers(dataset, labels, {finding.sample_id for finding in findings})
    origins = []
    for finding, refs in zip(findings, named, strict=True):
        own = [boxes[box] for box in refs if box in boxes]
        visited = sorted(samples_of(finding) & frames.keys(), key=order.__getitem__)
        first, last = finding.frames
        span = [i for i in visited if (number := frames[i].frame) is None or first <= number <= last]
        origins.append(
            Origin(
                {sample_id: frames[sample_id] for sample_id in visited},
                span or visited,
                list(dict.fromkeys(box.track_id for box in own if box.track_id)),
                next((box.labeller for box in own if box.labeller), of_frame.get(finding.sample_id, "")),
            )
        )
    return origins


def source_frames(
    dataset: fo.Dataset, sample_ids: Iterable[str], time_field: str | None = None
) -> dict[str, SourceFrame]:
    """Those of the samples that exist, in order of time."""
    in_order = {"sort": [(time_field or "_id", 1)], "allow_disk_use": True}
    samples = read_samples(dataset, sample_ids, ["frame", "source_file", "filepath"], **in_order)
    return {
        sample_id: SourceFrame(
            sample["frame"] if isinstance(sample.get("frame"), int) else None,
            str(sample.get("source_file") or PurePath(sample["filepath"]).name),
            sample["filepath"],
        )
        for sample_id, sample in samples.items()
    }


def _telling_boxes(finding: Finding, labels: str) -> list[BoxRef]:
    """Enough to name its tracks: the key box, the last one, and those that a fix takes its id from."""
    own = [box for box in finding.boxes if box.field == labels]
    continued = list(dict.fromkeys(p.identity_from for p in finding.proposals if p.identity_from))
    return [*own[:1], *own[-1:], *continued[:2]]


def _sole_labellers(dataset: fo.Dataset, labels: str, sample_ids: set[str]) -> dict[str, str]:
    sole, boxes = {}, f"{labels}.detections"
    for sample_id, sample in read_samples(dataset, sample_ids, [LABELLER, f"{boxes}.{LABELLER}"]).items():
        names = {str(box[LABELLER]) for box in dig(sample, boxes) or () if dig(box, LABELLER)}
        sole[sample_id] = names.pop() if len(names) == 1 else str(sample.get(LABELLER) or "")
    return sole
