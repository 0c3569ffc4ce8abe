"""Writes one scene's results: an atomic update for each sample in view."""

from collections import defaultdict
from collections.abc import Iterable
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
from bson import ObjectId
from pymongo import UpdateOne
from pymongo.collection import Collection

from ..scene import Finding, Proposal, SceneResult
from .basis import with_basis
from .collector import collector_paused
from .hidden import keep_hidden
from .names import RunFields
from .reading import StoredScene
from .records import to_record
from .sample_results import SampleResults
from .twins import match_stored_twins
from .updates import LabelValues, keyed_update, write_updates

KEYED_ELSEWHERE = "findings that an earlier run keyed outside the view, where they stay"
SHORTENED = "findings too long to list every box"


def write_scene(
    collection: Collection, stored: StoredScene, result: SceneResult, key: str, stamp: str
) -> int:
    """Replaces what the view shows and keeps the rest. Returns how many samples had been edited meanwhile."""
    with collector_paused():
        updates = _scene_updates(collection, stored, result, RunFields(key), stamp)
    return write_updates(collection, updates)


def _scene_updates(
    collection: Collection, stored: StoredScene, result: SceneResult, names: RunFields, stamp: str
) -> list[UpdateOne]:
    scene = stored.scene
    in_view = np.flatnonzero(scene.frames.in_view).tolist()
    samples = {scene.frames.sample_id[frame]: SampleResults() for frame in in_view}
    labels = _label_values(stored, result, names, samples)
    findings = match_stored_twins(collection, scene, result.findings, names)
    for finding in with_basis(stored, list(map(stored.restore, findings))):
        _add_finding(stored, finding, samples)
    keep_hidden(collection, scene, result.findings, names, samples)
    if shortened := sum(sample.shorten(samples) for sample in samples.values()):
        stored.counts[SHORTENED] += shortened

    stale = names.on_boxes if stored.skipped else (names.issue, names.reason)  # the others are overwritten
    updates = []
    for frame, sample in zip(in_view, samples.values(), strict=True):
        values = sample.values(names) | {names.stamp: stamp}
        updates.append(
            keyed_update(
                stored.sample_ids[frame],
                labels=labels[frame],
                values=values,
                clear=stale,
                last_modified_at=stored.last_modified_at[frame],
            )
        )
    return updates


def summary_values(
    names: RunFields, findings: Iterable[Finding], score: float, issues: Iterable[str], tracks: Iterable[str]
) -> dict[str, Any]:
    """The usual sample fields, for a caller that makes its own updates."""
    return SampleResults(score, set(issues), set(tracks), list(map(to_record, findings))).values(names)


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

    paths = [f"{source.field}.detections" for source in scene.sources]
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


def _add_finding(stored: StoredScene, finding: Finding, samples: dict[str, SampleResults]) -> None:
    if finding.sample_id in samples:
        samples[finding.sample_id].records.append(to_record(finding))
    else:
        stored.counts[KEYED_ELSEWHERE] += 1
    places = {finding.sample_id, *(box.sample_id for box in finding.boxes)}
    for number, proposal in enumerate(finding.proposals):
        places.add(proposal.sample_id)
        if proposal.action != "delete" and proposal.sample_id in samples:
            samples[proposal.sample_id].proposals.append(_detection(stored, finding, number, proposal))
    for sample in filter(None, map(samples.get, places)):
        sample.include(finding.score, finding.kind)


def _detection(stored: StoredScene, finding: Finding, number: int, proposal: Proposal) -> dict[str, Any]:
    detection = {
        "_id": ObjectId(blake2b(f"{finding.id}/{number}".encode(), digest_size=12).digest()),
        "_cls": "Detection",
        "attributes": {},
        "tags": [],
        "bounding_box": [],
        **stored.box_attributes(proposal),
        "confidence": float(finding.score),
        "action": proposal.action,
        "finding": finding.id,
    }
    if proposal.target is not None:
        detection["target"] = proposal.target.label_id
    return detection
