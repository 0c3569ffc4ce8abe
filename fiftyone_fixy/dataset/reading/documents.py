"""Fetches a scene's raw documents, in batches of bounded size."""

from collections.abc import Iterable, Iterator

import numpy as np
from bson import ObjectId
from pymongo.collection import Collection

from .plan import ScenePlan, ViewStages
from .values import Document, dig

BATCH_BOXES = 20_000
BOXES_A_SAMPLE_COSTS = 10


def fetch_by_id(
    collection: Collection, ids: list[ObjectId], stages: ViewStages, paths: Iterable[str]
) -> dict[ObjectId, Document]:
    """These paths of the samples that still exist, after the view's edits."""
    pipeline = [{"$match": {"_id": {"$in": ids}}}, *stages.edits, {"$project": projection_of(paths)}]
    return {document["_id"]: document for document in collection.aggregate(pipeline, batchSize=len(ids) + 1)}


def fetch_batches(
    collection: Collection, piece: ScenePlan, paths: Iterable[str]
) -> Iterator[list[tuple[int, Document]]]:
    """Batches of (row in the piece, document with these paths), in order. Deleted samples are left out."""
    ids, paths = piece.sample_ids, list(paths)
    for rows in _batches(piece):
        found = fetch_by_id(collection, [ids[row] for row in rows], piece.stages, paths)
        yield [(row, found[ids[row]]) for row in rows if ids[row] in found]


def fetch_frames(
    collection: Collection, piece: ScenePlan, paths: Iterable[str]
) -> Iterator[tuple[int, Document]]:
    """The same, one frame at a time."""
    for batch in fetch_batches(collection, piece, paths):
        yield from batch


def fetch_filtered(collection: Collection, piece: ScenePlan, projection: Document) -> Iterator[Document]:
    """The scene's samples in view, with only the labels that pass the view's filters."""
    stages = piece.stages
    match = {"$match": {"_id": {"$in": piece.take(piece.in_view).sample_ids}}}
    pipeline = [*stages.filters, match] if stages.filters_choose_samples else [match, *stages.filters]
    return collection.aggregate([*pipeline, {"$project": projection}], allowDiskUse=True)


def visible_ids(collection: Collection, piece: ScenePlan) -> dict[tuple[ObjectId, int], set[ObjectId]] | None:
    """The label ids that pass the view's filters, by sample id and source. None if it has no filters."""
    sources = piece.layout.sources
    if not piece.stages.filters or not sources:
        return None
    columns = {f"ids{n}": f"${piece.contents.labels_path(s.field)}._id" for n, s in enumerate(sources)}
    visible: dict[tuple[ObjectId, int], set[ObjectId]] = {}
    for document in fetch_filtered(collection, piece, columns):
        for n in range(len(sources)):
            ids = document.get(f"ids{n}") or []
            visible.setdefault((document["_id"], n), set()).update(ids if isinstance(ids, list) else [ids])
    return visible


def labels_of(document: Document, field: str, list_name: str | None = "detections") -> list[Document] | None:
    """A field's labels, or None where the field is None or missing."""
    container = dig(document, field)
    if container is None:
        return None
    labels = (dig(container, list_name) or []) if list_name else [container]
    return labels if all(labels) else [label or {} for label in labels]


def _batches(piece: ScenePlan) -> Iterator[list[int]]:
    batch_of = np.cumsum(piece.box_counts.sum(axis=1) + BOXES_A_SAMPLE_COSTS) // BATCH_BOXES
    for rows in np.split(np.arange(len(piece)), np.flatnonzero(np.diff(batch_of)) + 1):
        if len(rows):
            yield rows.tolist()


def projection_of(paths: Iterable[str]) -> dict[str, bool]:
    """MongoDB refuses a path together with one of its parents."""
    wanted = {"_id", *paths}
    return {
        path: True for path in sorted(wanted) if not any(path.startswith(f"{other}.") for other in wanted)
    }
