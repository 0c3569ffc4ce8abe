"""What stays of an earlier run when this one's view shows only part of a scene.

A run that sees part of a finding cannot replace it without cutting it short. So a stored finding that
reaches beyond the view stays as it is, unless the view shows its key box and that is no longer suspected.
"""

from collections.abc import Hashable, Iterable

import numpy as np
from bson import ObjectId
from pymongo.collection import Collection

from ..scene import BoxRef, Finding, Scene
from .names import RunFields
from .reading import StoredScene, fetch_frames
from .reading.documents import labels_of
from .reading.values import dig
from .records import from_record
from .sample_results import SampleResults

KEPT_WHOLE = "findings that reach beyond the view, kept as an earlier run stored them"


def keep_earlier(
    collection: Collection,
    stored: StoredScene,
    findings: list[Finding],
    names: RunFields,
    samples: dict[str, SampleResults],
) -> set[str]:
    """Adds what stays to `samples`. Returns the ids of the new findings that are stored already."""
    scene, frames = stored.scene, stored.scene.frames
    if frames.in_view.all() and scene.boxes.in_view.all():
        return set()
    ids = list(map(ObjectId, set(frames.sample_id)))
    scored = {"_id": {"$in": ids}, names.score: {"$ne": None}}
    earlier = list(
        stored.plan.samples(collection).find(scored, [names.findings, names.proposals], hint="_id_")
    )
    if not earlier:
        return set()
    unseen = set(map(scene.box_ref, np.flatnonzero(~scene.boxes.in_view).tolist()))
    new_at = {place: finding.id for finding in findings for place in _places(finding, scene)}
    kept, again = set(), set()
    for record in (record for sample in earlier for record in sample.get(names.findings) or ()):
        old = from_record(record)
        if unseen.isdisjoint(old.boxes) and frames.in_view[_span(old, scene)].all():
            continue
        twins = {new_at[place] for place in _places(old, scene) if place in new_at}
        key_shown = old.sample_id in samples and frames.in_view[_span(old, scene, at_key=True)].all()
        if twins or not key_shown or unseen.intersection(old.boxes[:1]):
            kept.add(old.id)
            again |= twins
            if old.sample_id in samples:
                samples[old.sample_id].records.append(record)
                samples[old.sample_id].include(old.score, old.kind)
    for document in earlier:
        if sample := samples.get(str(document["_id"])):
            proposed = labels_of(document, names.proposals) or ()
            sample.proposals += [box for box in proposed if box.get("finding") in kept]
            overflow = dig(document, f"{names.proposals}.overflow") or ()
            sample.overflow += [row for row in overflow if row[0] in kept]
    _include_hidden(collection, stored, names, unseen, samples)
    stored.counts[KEPT_WHOLE] += len(again)
    return again


def _span(finding: Finding, scene: Scene, at_key: bool = False) -> slice:
    if not scene.sequential:  # its frames are all in view, and their times are mere positions
        return slice(0)
    first, last = [finding.time_s] * 2 if at_key else finding.span_s
    return slice(scene.frames.time_s.searchsorted(first), scene.frames.time_s.searchsorted(last, "right"))


def _places(finding: Finding, scene: Scene) -> Iterable[Hashable]:
    """What two findings of one mistake have in common: a box or, where they have none, a track's frame."""
    frames = range(len(scene.frames))[_span(finding, scene)]
    return [(finding.kind, place) for place in finding.boxes or [(finding.track, frame) for frame in frames]]


def _include_hidden(
    collection: Collection,
    stored: StoredScene,
    names: RunFields,
    unseen: set[BoxRef],
    samples: dict[str, SampleResults],
) -> None:
    """A sample's score, kinds and tracks still count the boxes that the view hides."""
    scene, contents = stored.scene, stored.plan.contents
    hiding = np.unique(scene.boxes.frame[~scene.boxes.in_view]).tolist()
    hiding = [frame for frame in hiding if scene.frames.sample_id[frame] in samples]
    fields = [source.field for source in scene.sources]
    paths = [f"{contents.labels_path(field)}.{name}" for field in fields for name in ("_id", *names.on_boxes)]
    for row, document in fetch_frames(collection, stored.plan.take(hiding), paths):
        sample_id = scene.frames.sample_id[hiding[row]]
        for field in fields:
            for box in labels_of(document, contents.path(field), contents.list_name) or ():
                if BoxRef(sample_id, field, str(box.get("_id"))) in unseen:
                    score = box.get(names.score) or 0.0
                    samples[sample_id].include(score, box.get(names.issue), box.get(names.track))
