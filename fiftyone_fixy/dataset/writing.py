"""Writes one scene's results: an atomic update for each sample in view."""

from collections.abc import Sequence
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
from bson import ObjectId
from pymongo.collection import Collection

from ..collector import collector_paused
from ..scene import Finding, Proposal, Scene, SceneResult
from .fix_basis import with_basis
from .names import RunFields
from .partial_views import keep_earlier
from .reading import StoredScene
from .reading.layout import FRAMES
from .reading.values import new_detection
from .records import to_record
from .sample_results import MAX_RECORDS, SampleResults
from .updates import LabelValues, Update, write_updates

UNLISTED = f"findings left out of the queue, past the {MAX_RECORDS:,} highest of a sample"
SHORTENED = "findings too long to list every box"


def write_scene(
    collection: Collection,
    stored: StoredScene,
    result: SceneResult,
    stamp: str,
    key: str,
    severities: Sequence[str] = (),
) -> int:
    """Replaces what the view shows and keeps the rest. Returns how many samples had been edited meanwhile.

    `severities` are the fields of all the assertions ever run under this key; those of others are cleared.
    """
    names = RunFields(key)
    with collector_paused():
        updates, of_video = _sample_updates(collection, stored, result, names, stamp, severities)
        labels = _label_values(stored, result, names)
    skipped = write_updates(collection, updates, labels)
    return skipped or write_updates(stored.plan.samples(collection), of_video)


def _sample_updates(
    collection: Collection,
    stored: StoredScene,
    result: SceneResult,
    names: RunFields,
    stamp: str,
    severities: Sequence[str],
) -> tuple[list[Update], list[Update]]:
    """For the frames in view and, where they are a video's, for that video."""
    scene, video = stored.scene, stored.plan.video
    in_view = np.flatnonzero(scene.frames.in_view).tolist()
    samples = _with_their_boxes(scene, result)
    stored_already = keep_earlier(collection, stored, result.findings, names, samples)
    for finding in with_basis(stored, list(map(stored.restore, result.findings))):
        _add_finding(stored, finding, names, samples, record=finding.id not in stored_already)
    stored.counts[SHORTENED] += sum(sample.shorten(samples) for sample in samples.values())

    def severity_values(frames: list[int]) -> dict[str, Any]:
        values: dict[str, Any] = {name.removeprefix(FRAMES): None for name in severities}
        for assertion, column in result.severities.items():
            highest = np.fmax.reduce(column[frames])
            values[names.severity(assertion)] = None if np.isnan(highest) else float(highest)
        return values

    def sample_values(frames: list[int]) -> dict[str, Any]:
        sample = samples[scene.frames.sample_id[frames[0]]]
        return sample.values(names) | severity_values(frames) | {names.stamp: stamp}

    values = severity_values if video else sample_values
    updates = [Update(stored.sample_ids[f], values([f]), stored.last_modified_at[f]) for f in in_view]
    return updates, [Update(video.sample_id, sample_values(in_view))] if video else []


def _with_their_boxes(scene: Scene, result: SceneResult) -> dict[str, SampleResults]:
    """The samples in view, by id, with the scores and tracks of their boxes in view."""
    rows, frames = np.flatnonzero(scene.boxes.in_view), scene.frames
    scores, tracks = result.box_score[rows].tolist(), result.box_track[rows].tolist()
    starts = scene.boxes.frame[rows].searchsorted(np.arange(len(frames) + 1)).tolist()
    samples = {sample_id: SampleResults() for sample_id in frames.sample_id[frames.in_view]}
    for sample_id, (start, stop) in zip(frames.sample_id, pairwise(starts), strict=True):
        if start < stop:
            sample = samples[sample_id]
            sample.score = max(sample.score, *scores[start:stop])
            sample.tracks.update(tracks[start:stop])
    return samples


def _label_values(stored: StoredScene, result: SceneResult, names: RunFields) -> list[LabelValues]:
    """What each box in view gets. Skipped ones get nothing, which clears what an earlier run gave them."""
    scene, boxes, contents = stored.scene, stored.scene.boxes, stored.plan.contents
    rows = np.flatnonzero(boxes.in_view)
    why = np.array([*((finding.kind, finding.reason) for finding in result.findings), (None, None)], object)
    values = np.full((len(rows) + len(stored.skipped), len(names.on_boxes)), None)
    values[: len(rows)] = np.c_[result.box_score[rows], result.box_track[rows], why[result.box_finding[rows]]]
    places = np.c_[boxes.frame, boxes.source, stored.position][rows]
    frame, source, position = np.vstack(
        [places, np.array([box[:3] for box in stored.skipped], int).reshape(-1, 3)]
    ).T
    ids = np.append(boxes.label_id[rows], np.fromiter((box.label_id for box in stored.skipped), object))
    order, update = np.lexsort((position, frame)), np.cumsum(scene.frames.in_view)[frame] - 1
    labels = []
    for number, each in enumerate(scene.sources):
        own, path = order[source[order] == number], contents.labels_path(each.field)
        columns = dict(zip(names.on_boxes, values[own].T.tolist(), strict=True))
        labels.append(LabelValues(path, bool(contents.list_name), update[own], ids[own].tolist(), columns))
    return labels


def _add_finding(
    stored: StoredScene, finding: Finding, names: RunFields, samples: dict[str, SampleResults], record: bool
) -> None:
    records = samples[finding.sample_id].records
    if len(records) >= MAX_RECORDS:
        stored.counts[UNLISTED] += 1
        record = False
    if record:
        records.append(to_record(finding))
    reason = {names.issue: finding.kind, names.reason: finding.reason}
    places = {finding.sample_id, *(box.sample_id for box in finding.boxes)}
    for number, proposal in enumerate(finding.proposals):
        places.add(proposal.sample_id)
        if record and proposal.action != "delete" and proposal.sample_id in samples:
            detection = _detection(stored, finding, number, proposal)
            samples[proposal.sample_id].proposals.append(detection | reason)
    for sample in filter(None, map(samples.get, places)):
        sample.include(finding.score, finding.kind)


def _detection(stored: StoredScene, finding: Finding, number: int, proposal: Proposal) -> dict[str, Any]:
    label_id = ObjectId(blake2b(f"{finding.id}/{number}".encode(), digest_size=12).digest())
    own = {"confidence": float(finding.score), "action": proposal.action, "finding": finding.id}
    target = {} if proposal.target is None else {"target": proposal.target.label_id}
    return new_detection(label_id) | stored.box_attributes(proposal) | own | target
