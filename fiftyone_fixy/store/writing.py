"""Writes one scene's results: an atomic update for each sample in view."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

import numpy as np
from bson import ObjectId
from pymongo import UpdateOne
from pymongo.collection import Collection

from ..scene import Finding, Proposal, SceneResult
from .collector import collector_paused
from .names import RunFields
from .reading import StoredScene
from .records import Record, to_record
from .updates import LabelValues, keyed_update, write_updates

# A sample holds 16 MB, and a listed box or proposal takes up to 400 bytes.
MAX_LISTED_ON_SAMPLE = 20_000
SHORTENED = "findings too long to list every box"


@dataclass
class _Sample:
    """What is gathered for one sample's own fields."""

    score: float = 0.0
    issues: set[str] = field(default_factory=set)
    tracks: set[str] = field(default_factory=set)
    records: list[Record] = field(default_factory=list)
    proposals: list[dict[str, Any]] = field(default_factory=list)


def write_scene(
    collection: Collection,
    stored: StoredScene,
    result: SceneResult,
    key: str,
    stamp: str,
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
    samples = {scene.frames.sample_id[frame]: _Sample() for frame in in_view}
    labels = _label_values(stored, result, names, samples)
    for finding in result.findings:
        _add_finding(stored, stored.restore(finding), samples)
    _keep_hidden(collection, stored, result.findings, names, samples)

    stale = names.on_boxes if stored.skipped else (names.issue, names.reason)  # the others are overwritten
    updates = []
    for frame, sample in zip(in_view, samples.values(), strict=True):
        stored.counts.update(_shorten(sample.records))
        values = _sample_values(names, sample) | {names.stamp: stamp}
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
    return _sample_values(names, _Sample(score, set(issues), set(tracks), [to_record(f) for f in findings]))


def _sample_values(names: RunFields, sample: _Sample) -> dict[str, Any]:
    records = sorted(sample.records, key=lambda record: (-record["priority"], record["id"]))
    return {
        names.score: float(sample.score),
        names.issues: sorted(sample.issues),
        names.tracks: sorted(sample.tracks),
        names.findings: records or None,
        names.queue_score: records[0]["priority"] if records else None,
        names.proposals: {"_cls": "Detections", "detections": sample.proposals} if sample.proposals else None,
    }


def _label_values(
    stored: StoredScene, result: SceneResult, names: RunFields, samples: dict[str, _Sample]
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
    entries = list(zip(scene.boxes.label_id[rows].tolist(), values, strict=True))

    paths = [f"{source.field}.detections" for source in scene.sources]
    lists = scene.boxes.frame[rows] * len(paths) + scene.boxes.source[rows]
    starts = np.flatnonzero(np.diff(lists, prepend=-1))
    labels: dict[int, dict[str, list[LabelValues]]] = defaultdict(dict)
    for code, start, end in zip(
        lists[starts].tolist(), starts.tolist(), [*starts[1:].tolist(), None], strict=False
    ):
        frame, source = divmod(code, len(paths))
        labels[frame][paths[source]] = entries[start:end]
        sample = samples[scene.frames.sample_id[frame]]
        sample.score = max(sample.score, *scores[start:end])
        sample.tracks.update(tracks[start:end])
    for box in stored.skipped:  # listed with nothing, which clears what an earlier run gave them
        labels[box.frame].setdefault(paths[box.source], []).insert(box.position, (box.label_id, {}))
    return labels


def _add_finding(stored: StoredScene, finding: Finding, samples: dict[str, _Sample]) -> None:
    samples[finding.sample_id].records.append(to_record(finding))
    places = {finding.sample_id, *(box.sample_id for box in finding.boxes)}
    for number, proposal in enumerate(finding.proposals):
        places.add(proposal.sample_id)
        if proposal.action != "delete" and proposal.sample_id in samples:
            samples[proposal.sample_id].proposals.append(_detection(stored, finding, number, proposal))
    for sample in filter(None, map(samples.get, places)):
        sample.issues.add(finding.kind)
        sample.score = max(sample.score, finding.score)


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


def _keep_hidden(
    collection: Collection,
    stored: StoredScene,
    findings: list[Finding],
    names: RunFields,
    samples: dict[str, _Sample],
) -> None:
    """Carries over what an earlier run said of the boxes that this view hides."""
    scene, boxes = stored.scene, stored.scene.boxes
    rows = np.flatnonzero(~boxes.in_view & scene.frames.in_view[boxes.frame])
    if not len(rows):
        return
    fields = [source.field for source in scene.sources]
    hidden = {
        (scene.frames.sample_id[boxes.frame[row]], fields[boxes.source[row]], str(boxes.label_id[row]))
        for row in rows
    }
    found_again = {(finding.kind, *box) for finding in findings for box in finding.boxes}

    projection: dict[str, Any] = {
        "records": f"${names.findings}",
        "proposals": f"${names.proposals}.detections",
    }
    for source, name in enumerate(fields):
        marks = {"id": "$$this._id", "score": f"$$this.{names.score}", "track": f"$$this.{names.track}"}
        marks["issue"] = f"$$this.{names.issue}"
        projection[f"boxes{source}"] = {"$map": {"input": f"${name}.detections", "in": marks}}
    query = {"_id": {"$in": [ObjectId(name) for name in samples]}, names.score: {"$ne": None}}
    kept, proposals = set(), []
    for document in collection.find(query, projection):
        sample_id = str(document["_id"])
        sample = samples[sample_id]
        for record in document.get("records") or ():
            listed = [tuple(box) for box in record["boxes"]]
            if (
                listed
                and listed[0] in hidden
                and found_again.isdisjoint((record["kind"], *b) for b in listed)
            ):
                kept.add(record["id"])
                sample.records.append(record)
                sample.issues.add(record["kind"])
                sample.score = max(sample.score, record["score"])
        for source, name in enumerate(fields):
            for box in document.get(f"boxes{source}") or ():
                if box.get("score") is not None and (sample_id, name, str(box["id"])) in hidden:
                    sample.score = max(sample.score, box["score"])
                    sample.tracks.update(filter(None, [box.get("track")]))
                    sample.issues.update(filter(None, [box.get("issue")]))
        proposals += [(sample, proposal) for proposal in document.get("proposals") or ()]
    for sample, proposal in proposals:
        if proposal.get("finding") in kept:
            sample.proposals.append(proposal)


def _shorten(records: list[Record]) -> Counter[str]:
    """Cuts the longest lists until the sample can hold them. The boxes themselves keep their marks."""
    lists = sorted((record[name] for record in records for name in ("boxes", "proposals")), key=len)
    if sum(map(len, lists)) <= MAX_LISTED_ON_SAMPLE:
        return Counter()
    before = [len(record["boxes"]) + len(record["proposals"]) for record in records]
    room = MAX_LISTED_ON_SAMPLE
    for done, listed in enumerate(lists):
        del listed[max(1, room // (len(lists) - done)) :]
        room -= len(listed)
    after = [len(record["boxes"]) + len(record["proposals"]) for record in records]
    return Counter({SHORTENED: sum(now < was for now, was in zip(after, before, strict=True))})
