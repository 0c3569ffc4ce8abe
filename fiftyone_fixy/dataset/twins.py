"""Keeps one mistake as one finding when a view cuts through its frames."""

from dataclasses import replace

from bson import ObjectId
from pymongo.collection import Collection

from ..scene import BoxRef, Finding, Scene
from .names import RunFields


def match_stored_twins(
    collection: Collection, scene: Scene, findings: list[Finding], names: RunFields
) -> list[Finding]:
    """A finding takes the id of a stored twin that reaches beyond the view, and a key frame out there."""
    outside = set(scene.frames.sample_id[~scene.frames.in_view])
    if not (outside and findings):
        return findings
    key_frames = {"_id": {"$in": list(map(ObjectId, scene.frames.sample_id))}, names.findings: {"$ne": None}}
    parts = [f"{names.findings}.{part}" for part in ("id", "kind", "sample_id", "boxes")]
    twin_at = {
        (record["kind"], BoxRef(*box)): (record["id"], record["sample_id"])
        for document in collection.find(key_frames, parts, hint="_id_")
        for record in document[names.findings]
        if record["sample_id"] in outside or any(box[0] in outside for box in record["boxes"])
        for box in record["boxes"]
    }
    matched, taken = [], set()
    for finding in findings:
        twin = next(filter(None, (twin_at.get((finding.kind, box)) for box in finding.boxes)), None)
        if twin and twin not in taken:
            taken.add(twin)
            finding = replace(
                finding, id=twin[0], sample_id=twin[1] if twin[1] in outside else finding.sample_id
            )
        matched.append(finding)
    return matched
