"""Pictures of point clouds from above, for the grid's tiles. FiftyOne's own need Open3D."""

from pathlib import Path
from typing import Any

import fiftyone as fo
import numpy as np
from fiftyone.utils.utils3d import OrthographicProjectionMetadata
from PIL import Image

from ...errors import FixyError
from ...geometry import NDArrayFloat
from ...sensors import read_cloud
from ..fields import mark_in
from ..names import RunFields
from ..reading import Layout
from ..reading.schema import MEDIA_3D, slices_of
from ..runs import find_run, refresh
from .fields import add_fields, thumbnail_field

MAX_THUMBNAILS = 1000
SIZE_PX = 400
GRID_M = 10.0  # bounds snap to this, so that tiles of consecutive frames mostly agree
BACKGROUND, GROUND, ABOVE_GROUND = 16, 70, 225
GROUND_CLEARANCE_M = 0.4


def add_thumbnails(dataset: fo.Dataset, key: str, layout: Layout) -> int:
    """Draws the likeliest samples that lack a picture, key frames first. Returns how many it drew."""
    field = thumbnail_field(key)
    existing = refresh(dataset).get_field_schema(embedded_doc_type=OrthographicProjectionMetadata)
    media_type = dataset.group_media_types[layout.group_slice] if layout.group_slice else dataset.media_type
    if existing.keys() - {field} or media_type not in MEDIA_3D:
        return 0
    options = {"ftype": fo.EmbeddedDocumentField, "embedded_doc_type": OrthographicProjectionMetadata}
    add_fields(dataset, key, {field: options})
    collection, names, blank = dataset._sample_collection, RunFields(key), _cover(dataset, field, layout)
    drawn = 0
    for score in (names.queue_score, names.score):
        lacking = {score: {"$gte": 0}, f"{field}.filepath": str(blank)}
        likeliest = collection.find(lacking, ["filepath", field]).sort(score, -1).limit(10 * MAX_THUMBNAILS)
        for sample in list(likeliest):
            if drawn < MAX_THUMBNAILS and (points := _points(sample["filepath"])) is not None:
                path = str(blank.with_name(f"{key}-{sample['_id']}.png"))
                _draw(points, sample[field]["min_bound"], sample[field]["max_bound"]).save(path)
                collection.update_one({"_id": sample["_id"]}, {"$set": {f"{field}.filepath": path}})
                drawn += 1
    dataset._reload_docs(hard=True)
    return drawn


def cover_new_samples(dataset: fo.Dataset) -> bool:
    """Gives a blank to the samples added since thumbnails were drawn, and says whether there were any."""
    for field, declared in dataset.get_field_schema(embedded_doc_type=OrthographicProjectionMetadata).items():
        if (mark := mark_in(declared.info)).get("name") != field or declared.read_only:
            continue
        newest = dataset._sample_collection.find_one(_in_3d(dataset), [field], sort=[("created_at", -1)])
        if newest is not None and newest.get(field) is None:
            run = find_run(dataset, mark["review"])
            _cover(dataset, field, Layout.from_dict(run.layout) if run else Layout())
            return True
    return False


def _cover(dataset: fo.Dataset, field: str, layout: Layout) -> Path:
    """Once the field exists, the App fails to draw a tile that lacks it. Returns the blank that those get."""
    blank = Path(fo.config.default_dataset_dir, "fixy", "thumbnails", str(dataset._doc.id), "blank.png")
    blank.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (SIZE_PX, SIZE_PX), BACKGROUND).save(blank)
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


def _points(filepath: str) -> NDArrayFloat | None:
    try:
        cloud = read_cloud(filepath)
    except FixyError:
        return None
    return cloud.points if cloud else None


def _draw(points: NDArrayFloat, low: list[float], high: list[float]) -> Image.Image:
    pixels = np.floor((points[:, :2] - low[:2]) / (high[0] - low[0]) * SIZE_PX).astype(int)
    inside = ((pixels >= 0) & (pixels < SIZE_PX)).all(axis=1)
    raised = points[:, 2] > np.percentile(points[:, 2], 20) + GROUND_CLEARANCE_M
    image = np.full((SIZE_PX, SIZE_PX), BACKGROUND, np.uint8)
    for chosen, shade in ((inside, GROUND), (inside & raised, ABOVE_GROUND)):
        image[SIZE_PX - 1 - pixels[chosen, 1], pixels[chosen, 0]] = shade
    return Image.fromarray(image)
