"""Writes one scene's results: an atomic update for each sample in view."""

from collections import defaultdict
from collections.abc import Sequence
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
from bson import ObjectId
from pymongo import UpdateOne
from pymongo.collection import Collection

from ..scene import Finding, Proposal, SceneResult
from .collector import collector_paused
from .fix_basis import with_basis
from .names import RunFields
from .partial_views import keep_earlier
from .reading import StoredScene
from .reading.layout import FRAMES
from .reading.values import new_detection
from .records import to_record
from .sample_results import MAX_RECORDS, SampleResults
from .updates import LabelValues, keyed_update, write_updates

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
    with collector_paused():
        updates, of_video = _scene_updates(collection, stored, result, RunFields(key), stamp, severities)
    return write_updates(collection, updates) or write_updates(stored.plan.samples(collection), of_video)


def _scene_updates(
    collection: Collection,
    stored: StoredScene,
    result: SceneResult,
    names: RunFields,
    stamp: str,
    severities: Sequence[str],
) -> tuple[list[UpdateOne], list[UpdateOne]]:
    """For the frames and, where they are a video's, for that video."""
    scene, video = stored.scene, stored.plan.video
    in_view = np.flatnonzero(scene.frames.in_view).tolist()
    samples = {scene.frames.sample_id[frame]: SampleResults() for frame in in_view}
    labels = _label_values(stored, result, names, samples)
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

    stale = names.on_boxes if stored.skipped else (names.issue, names.reason)  # the others are overwritten
    updates = [
        keyed_update(
            stored.sample_ids[frame],
            labels=labels[frame] if stored.plan.contents.list_name else None,
            single=None if stored.plan.contents.list_name else {p: v[0] for p, v in labels[frame].items()},
            values=severity_values([frame]) if video else sample_values([frame]),
            clear=stale,
            last_modified_at=stored.last_modified_at[frame],
        )
        for frame in in_view
    ]
    return updates, [keyed_update(video.sample_id, values=sample_values(in_view))] if video else []


def _label_values(
    stored: StoredScene, result: SceneResult, names: RunFields, samples: dict[str, SampleResults]
) -> dict[int, dict[str, list[LabelValues]]]:
    """By frame and list, what each box in view gets. Their scores and tracks are added to `samples`."""
    scene, rows = stored.scene, np.flatnonzero(stored.scene.boxes.in_view)
    score_name, track_name = names.score, names.track
    scores, tracks = result.box_score[rows].tolist(), result.box_track[rows].tolist()
    values = [{score_name: score, track_name: track} for score, track in zip(scores, tracks, strict=True)]
    reasons = [{names.issue: finding.kind, names.reason: finding.reason} for finding in result.findings]
    found = result.box_finding[rows]
    for row, finding in zip(np.flatnonzero(found >= 0).tolist(), found[found >= 0].tolist(), strict=True):
        values[row] |= reasons[finding]
    entries: list[LabelValues] = list(zip(scene.boxes.label_id[rows].tolist(), values, strict=True))

    paths = [stored.plan.contents.labels_path(source.field) for source in scene.sources]
    lists = scene.boxes.frame[rows] * len(paths) + scene.boxes.source[rows]
    starts = np.flatnonzero(np.diff(lists, prepend=-1))
    labels: dict[int, dict[str, list[LabelValues]]] = defaultdict(dict)
    for start, end in pairwise([*starts.tolist(), len(rows)]):
        frame, source = divmod(int(lists[start]), len(paths))
        labels[frame][paths[source]] = entries[start:end]
        sample = samples[scene.frames.sample_id[frame]]
        sample.score = max(sample.score, *scores[start:end])
        sample.tracks.update(tracks[start:end])
    for box in stored.skipped:  # listed with nothing, which clears what an earlier run gave them
        labels[box.frame].setdefault(paths[box.source], []).insert(box.position, (box.label_id, {}))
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
