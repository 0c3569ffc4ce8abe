"""Reads the frames around a finding."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import fiftyone as fo
import numpy as np
from bson import ObjectId

from ...scene import BoxRef, Finding
from ..names import RunFields
from ..reading import Layout, ScenePlan, StoredScene, fetch_frames, read_scene
from ..reading.planning import plan_one_scene
from ..reading.scenes import FRAME_NUMBER_FIELD
from ..reading.values import dig
from .extent import concerns_many
from .rewriting import labels_in

WIDE_FRAMES = 81  # at most, of a finding on many objects
CONTEXT_FRAMES = 12
SCENES_KEPT = 32


class OwnLabel(NamedTuple):
    """A label on the finding's track, or among its boxes."""

    box: BoxRef
    label: str


@dataclass(frozen=True)
class NearbyFrames:
    """Some frames of a scene, in order."""

    sample_ids: list[str]
    numbers: list[int]  # the source's own, or else counted from the scene's first frame
    time_s: list[float]
    known: list[list[bool]]  # by frame and source: False where the field is None
    own: list[OwnLabel]
    original_ids: dict[BoxRef, str]  # the source's track ids, where they are not the boxes' numbers
    is_wide: bool  # the finding concerns many objects, and `own` is only its plainest
    stored: StoredScene | None  # None unless the finding is a 3D box


class Surroundings:
    """Keeps the order of the latest scenes' frames, since finding it takes a pass over the dataset."""

    def __init__(self, dataset: fo.Dataset, key: str, layout: Layout) -> None:
        self._dataset, self._track, self.layout = dataset, RunFields(key).track, layout
        self._plans: dict[str, ScenePlan] = {}

    def scene_of(self, finding: Finding) -> ScenePlan:
        plan = self._plans.pop(finding.scene, None)
        if plan is None or _row_of(plan, finding.sample_id) is None:
            plan = plan_one_scene(self._dataset, self.layout, sample_id=finding.sample_id)
        self._plans = dict(list(self._plans.items())[1 - SCENES_KEPT :]) | {finding.scene: plan}
        return plan

    def window(self, finding: Finding, most_frames: int | None = None) -> NearbyFrames:
        """By default, all the frames of a finding on one object, however many."""
        plan = self.scene_of(finding)
        rows = _rows_around(
            plan, finding, most_frames or (WIDE_FRAMES if concerns_many(finding) else len(plan))
        )
        piece, fields = plan.take(rows), [source.field for source in self.layout.sources]
        parts = ("detections.", "classifications.", "")
        names = ("_id", "label", "original_id", self._track)
        paths = [
            FRAME_NUMBER_FIELD,
            *(f"{f}.{part}{name}" for f in fields for part in parts for name in names),
        ]
        found = list(fetch_frames(self._dataset._sample_collection, piece, paths))
        labels = {
            BoxRef(str(sample["_id"]), field, str(label["_id"])): label
            for _, sample in found
            for field in fields
            for label in labels_in(sample, field)
        }
        track_of, wide = (
            {box: label.get(self._track) for box, label in labels.items()},
            concerns_many(finding),
        )
        own = _own_boxes(
            replace(finding, boxes=finding.boxes[:1], proposals=()) if wide else finding, track_of
        )
        piece = piece.take([row for row, _ in found])
        numbers: list[Any] = [sample.get(FRAME_NUMBER_FIELD) for _, sample in found]
        if not all(isinstance(number, int) for number in numbers):
            numbers = [rows.start + row for row, _ in found]
        return NearbyFrames(
            sample_ids=[str(sample["_id"]) for _, sample in found],
            numbers=numbers,
            time_s=piece.time_s.tolist(),
            known=[[dig(sample, field) is not None for field in fields] for _, sample in found],
            own=[OwnLabel(box, str(labels[box].get("label") or "")) for box in own],
            original_ids={
                box: str(label["original_id"]) for box, label in labels.items() if label.get("original_id")
            },
            is_wide=wide,
            stored=read_scene(self._dataset._sample_collection, piece) if is_3d(finding) else None,
        )


def is_3d(finding: Finding) -> bool:
    return finding.dimensions[2] > 0


def _own_boxes(finding: Finding, track_of: dict[BoxRef, str | None]) -> list[BoxRef]:
    """The suspects, the finding's track and, where an object changes id, the track that it continues."""
    suspects = set(finding.boxes)
    continued = {track_of.get(p.identity_from) for p in finding.proposals if p.identity_from}
    tracks = {finding.track} | (continued - set(map(track_of.get, suspects)))
    return [box for box, track in track_of.items() if box in suspects or (track and track in tracks)]


def _row_of(plan: ScenePlan, sample_id: str) -> int | None:
    ids = plan.sample_ids
    return ids.index(ObjectId(sample_id)) if ObjectId(sample_id) in ids else None


def _rows_around(plan: ScenePlan, finding: Finding, most: int) -> slice:
    key = _row_of(plan, finding.sample_id) or 0
    if not plan.sequential:
        return slice(key, key + 1)
    first, last = np.searchsorted(plan.time_s, finding.span_s).tolist()
    start = max(min(first, key) - CONTEXT_FRAMES, 0)
    stop = min(max(last, key) + CONTEXT_FRAMES + 1, len(plan))
    start = max(start, min(key - most // 2, stop - most))
    return slice(start, min(stop, start + most))
