"""Carries over what an earlier run said of the boxes that this run's view hides."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from bson import ObjectId
from pymongo.collection import Collection

from ..scene import BoxRef, Finding, Scene
from .names import RunFields
from .sample_results import SampleResults


def keep_hidden(
    collection: Collection,
    scene: Scene,
    findings: list[Finding],
    names: RunFields,
    samples: dict[str, SampleResults],
) -> None:
    """An earlier finding stays if its key box is hidden, unless this run found it by its other boxes."""
    if not (hidden := _hidden_boxes(scene)):
        return
    found_again = {(finding.kind, box) for finding in findings for box in finding.boxes}
    fields = [source.field for source in scene.sources]
    kept, proposals = set(), []
    for document in _earlier_results(collection, names, fields, samples):
        sample_id = str(document["_id"])
        sample = samples[sample_id]
        for field, marks in zip(fields, document["marks"], strict=True):
            for mark in marks or ():
                if BoxRef(sample_id, field, str(mark["id"])) in hidden:
                    sample.include(mark.get("score") or 0.0, mark.get("issue"), mark.get("track"))
        for record in document.get("records") or ():
            boxes = [BoxRef(*box) for box in record["boxes"]]
            if boxes and boxes[0] in hidden and found_again.isdisjoint((record["kind"], b) for b in boxes):
                kept.add(record["id"])
                sample.records.append(record)
                sample.include(record["score"], record["kind"])
        proposals += [(sample, proposal) for proposal in document.get("proposals") or ()]
    for sample, proposal in proposals:
        if proposal.get("finding") in kept:
            sample.proposals.append(proposal)


def _hidden_boxes(scene: Scene) -> set[BoxRef]:
    boxes = scene.boxes.take(np.flatnonzero(~scene.boxes.in_view & scene.frames.in_view[scene.boxes.frame]))
    return {
        BoxRef(scene.frames.sample_id[frame], scene.sources[source].field, str(label_id))
        for frame, source, label_id in zip(boxes.frame, boxes.source, boxes.label_id, strict=True)
    }


def _earlier_results(
    collection: Collection, names: RunFields, fields: list[str], sample_ids: Iterable[str]
) -> Iterable[dict[str, Any]]:
    wanted = {"id": "_id", "score": names.score, "track": names.track, "issue": names.issue}
    mark = {name: f"$$this.{attribute}" for name, attribute in wanted.items()}
    projection = {
        "marks": [{"$map": {"input": f"${field}.detections", "in": mark}} for field in fields],
        "records": f"${names.findings}",
        "proposals": f"${names.proposals}.detections",
    }
    scored = {"_id": {"$in": list(map(ObjectId, sample_ids))}, names.score: {"$ne": None}}
    return collection.find(scored, projection, hint="_id_")
