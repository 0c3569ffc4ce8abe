"""Pictures of point clouds from above, with a ring round the suspect, for the grid's tiles."""

from hashlib import blake2b
from pathlib import Path
from typing import Any

import fiftyone as fo
import numpy as np
from fiftyone.utils.utils3d import OrthographicProjectionMetadata
from PIL import Image, ImageDraw

from ...aside import written_aside
from ...errors import FixyError
from ...geometry import NDArrayFloat
from ...sensors import read_cloud
from ..fields import mark_in
from ..names import RunFields
from ..reading import Layout
from ..reading.documents import labels_of
from ..reading.schema import MEDIA_3D, slices_of
from ..reading.values import Document
from ..records import from_record
from ..runs import find_run, refresh
from .fields import add_fields, thumbnail_field
from .workspace import SUSPECT

MAX_THUMBNAILS = 1000
SIZE_PX = 400
GRID_M = 10.0  # bounds snap to this, so that tiles of consecutive frames mostly agree
BACKGROUND, GROUND, ABOVE_GROUND = 16, 55, 140
GROUND_CLEARANCE_M = 0.4
RING_PX, RING_WIDTH_PX = 32, 9


def add_thumbnails(dataset: fo.Dataset, key: str, layout: Layout, most: int = MAX_THUMBNAILS) -> int:
    """Draws the likeliest samples that lack an up-to-date picture, key frames first. Returns how many."""
    existing = refresh(dataset).get_field_schema(embedded_doc_type=OrthographicProjectionMetadata)
    media_type = dataset.group_media_types[layout.group_slice] if layout.group_slice else dataset.media_type
    ours = [name for name, declared in existing.items() if _is_ours(name, declared)]
    if len(ours) < len(existing) or media_type not in MEDIA_3D:
        return 0
    field = ours[0] if ours else thumbnail_field(key)  # the App draws only the first, so runs share it
    options = {"ftype": fo.EmbeddedDocumentField, "embedded_doc_type": OrthographicProjectionMetadata}
    add_fields(dataset, key, {} if ours else {field: options})
    collection, names, blank = dataset._sample_collection, RunFields(key), _cover(dataset, field, layout)
    boxes = [
        f"{source.field}.detections.{name}" for source in layout.sources for name in ("location", names.score)
    ]
    paths, drawn = ["filepath", field, names.findings, *boxes], 0
    for score in (names.queue_score, names.score):
        scored = {score: {"$gte": 0}, f"{field}.filepath": {"$ne": None}}
        for sample in list(collection.find(scored, paths).sort(score, -1).limit(3 * MAX_THUMBNAILS)):
            old, suspect = Path(sample[field]["filepath"]), _suspect_in(sample, names, layout)
            digest = blake2b(repr(suspect).encode(), digest_size=4).hexdigest()
            if (path := blank.with_name(f"{key}-{sample['_id']}-{digest}.png")) == old:
                continue
            if drawn < most:
                with written_aside(path) as draft:
                    _draw(_points(sample["filepath"]), suspect, sample[field]).save(draft)
                drawn += 1
            elif (path := blank) == old:  # any other would keep the ring of an earlier run
                continue
            collection.update_one({"_id": sample["_id"]}, {"$set": {f"{field}.filepath": str(path)}})
    dataset._reload_docs(hard=True)
    return drawn


def cover_new_samples(dataset: fo.Dataset) -> bool:
    """Gives a blank to the samples added since thumbnails were drawn, and says whether there were any."""
    for field, declared in dataset.get_field_schema(embedded_doc_type=OrthographicProjectionMetadata).items():
        if not _is_ours(field, declared):
            continue
        newest = dataset._sample_collection.find_one(_in_3d(dataset), [field], sort=[("created_at", -1)])
        if newest is not None and newest.get(field) is None:
            run = find_run(dataset, mark_in(declared.info)["review"])
            _cover(dataset, field, Layout.from_dict(run.layout) if run else Layout())
            return True
    return False


def _is_ours(name: str, declared: fo.Field) -> bool:
    return mark_in(declared.info).get("name") == name and not declared.read_only


def _cover(dataset: fo.Dataset, field: str, layout: Layout) -> Path:
    """Once the field exists, the App fails to draw a tile that lacks it. Returns the blank that those get."""
    blank = Path(fo.config.default_dataset_dir, "fixy", "thumbnails", str(dataset._doc.id), "blank.png")
    with written_aside(blank) as draft:
        Image.new("L", (SIZE_PX, SIZE_PX), BACKGROUND).save(draft)
    lacking = {field: None, **_in_3d(dataset)}
    dataset._sample_collection.update_many(lacking, [{"$set": {field: _metadata(layout, str(blank))}}])
    return blank


def _in_3d(dataset: fo.Dataset) -> dict[str, Any]:
    slices = slices_of(dataset, *MEDIA_3D)
    return {f"{dataset.group_field}.name": {"$in": slices}} if slices else {}


def _metadata(layout: Layout, filepath: str) -> dict[str, Any]:
    """A MongoDB expression for the square that holds a sample's boxes."""
    lists = [{"$ifNull": [f"${source.field}.detections.location", []]} for source in layout.sources]
    edges = {}
    for axis in (0, 1):
        values = {"$map": {"input": {"$concatArrays": lists}, "in": {"$arrayElemAt": ["$$this", axis]}}}
        finite = fo.ViewExpression(values).filter(fo.ViewField() > -np.inf)
        edges[f"low{axis}"] = ((finite.min().if_null(0) / GRID_M).floor() * GRID_M).to_mongo()
        edges[f"high{axis}"] = ((finite.max().if_null(0) / GRID_M).ceil() * GRID_M).to_mongo()
    low, high = ([fo.ViewExpression(f"$${end}{axis}") for axis in (0, 1)] for end in ("low", "high"))
    side = (high[0] - low[0]).max(high[1] - low[1]) + GRID_M

    def corner(sign: int) -> list[Any]:
        return [*(((low[axis] + high[axis] + sign * side) / 2).to_mongo() for axis in (0, 1)), 0.0]

    metadata: dict[str, Any] = {"_cls": "OrthographicProjectionMetadata", "filepath": {"$literal": filepath}}
    metadata |= {"min_bound": corner(-1), "max_bound": corner(1), "width": SIZE_PX, "height": SIZE_PX}
    return {"$let": {"vars": edges, "in": metadata}}


def _suspect_in(sample: Document, names: RunFields, layout: Layout) -> list[float] | None:
    """Where the leading finding of a key frame is, or else the box with the highest score."""
    ranked = [(1 + f.priority, f.location) for f in map(from_record, sample.get(names.findings) or ())]
    for source in layout.sources:
        boxes = labels_of(sample, source.field) or ()
        ranked += [
            (box[names.score], box["location"])
            for box in boxes
            if box.get(names.score) and box.get("location")
        ]
    return [round(value, 1) for value in max(ranked, key=lambda each: each[0])[1][:2]] if ranked else None


def _points(filepath: str) -> NDArrayFloat:
    try:
        cloud = read_cloud(filepath)
    except FixyError:
        cloud = None
    return cloud.points if cloud else np.zeros((0, 3))


def _draw(points: NDArrayFloat, suspect: list[float] | None, bounds: Document) -> Image.Image:
    low, scale = (
        np.array(bounds["min_bound"][:2]),
        SIZE_PX / (bounds["max_bound"][0] - bounds["min_bound"][0]),
    )
    shades = np.full((SIZE_PX, SIZE_PX), BACKGROUND, np.uint8)
    if len(points):
        pixels = np.floor((points[:, :2] - low) * scale).astype(int)
        inside = ((pixels >= 0) & (pixels < SIZE_PX)).all(axis=1)
        raised = points[:, 2] > np.percentile(points[:, 2], 20) + GROUND_CLEARANCE_M
        for chosen, shade in ((inside, GROUND), (inside & raised, ABOVE_GROUND)):
            shades[SIZE_PX - 1 - pixels[chosen, 1], pixels[chosen, 0]] = shade
    image = Image.fromarray(shades).convert("RGB")
    if suspect:
        across, up = (suspect - low) * scale
        corners = [across - RING_PX, SIZE_PX - up - RING_PX, across + RING_PX, SIZE_PX - up + RING_PX]
        ImageDraw.Draw(image).ellipse(corners, outline=SUSPECT, width=RING_WIDTH_PX)
    return image
