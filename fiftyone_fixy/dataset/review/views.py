"""The views that the panel sends the App to, and the one for relabeling."""

from collections.abc import Iterable
from typing import Any

import fiftyone as fo
from bson import ObjectId
from fiftyone import ViewField

from ...scene import BoxRef, Finding
from ..names import RunFields
from ..queue_view import queue_view
from ..reading import Layout, ScenePlan
from ..reading.documents import labels_of
from ..relabelling import RelabelView
from .extent import samples_of
from .workspace import colours

# Stages that choose and order samples, but neither hide boxes nor change what a tile is.
_PLAIN_STAGES = (
    *(fo.Exclude, fo.Exists, fo.Limit, fo.Match, fo.MatchTags, fo.Select),
    *(fo.Shuffle, fo.Skip, fo.SortBy, fo.Take),
)


def track_view(dataset: fo.Dataset, key: str, finding: Finding, scene: ScenePlan) -> fo.DatasetView:
    """The frames of the finding's object in order of time, with no boxes but its own."""
    names, layout, in_order = RunFields(key), scene.layout, scene.sample_ids
    on_track = dataset._sample_collection.distinct(
        "_id", {"_id": {"$in": in_order}, names.tracks: finding.track}
    )
    wanted = {*map(str, on_track), *samples_of(finding)}
    view = _audited(dataset, layout).select([str(i) for i in in_order if str(i) in wanted], ordered=True)
    tracked = ViewField(names.track) == fo.ViewExpression.literal(finding.track)
    for field in (source.field for source in layout.sources if finding.track):
        suspects = [ObjectId(box.label_id) for box in finding.boxes if box.field == field]
        view = _keep_labels(view, field, tracked | ViewField("_id").is_in(suspects))
    return _keep_labels(view, names.proposals, ViewField("finding") == fo.ViewExpression.literal(finding.id))


def samples_view(dataset: fo.Dataset, layout: Layout, sample_ids: Iterable[str]) -> fo.DatasetView:
    """These samples with all their labels, flat, drive by drive in order of time."""
    view = dataset.select_group_slices(layout.group_slice) if layout.group_slice else dataset.view()
    view = view.select(sorted(sample_ids))
    order = [(field, 1) for field in (layout.scene_field, layout.time_field) if field]
    return RelabelView.of(view.sort_by(order, create_index=False) if order else view)


def locate(
    dataset: fo.Dataset, key: str, layout: Layout, finding: Finding, shown: fo.DatasetView
) -> dict[str, Any]:
    """What the App needs to open the key frame. `stages` is None if the view on show will do."""
    view = shown if _shows(shown, layout, finding) else queue_view(dataset, key, layout.group_slice)
    grouped = view.media_type == "group"
    sample = dataset._sample_collection.find_one(ObjectId(finding.sample_id), [dataset.group_field or "_id"])
    return {
        "stages": None if view is shown else view._serialize(),
        "slice": layout.group_slice if grouped else None,
        "group_id": str(sample[dataset.group_field]["_id"]) if grouped else None,
        "colours": colours(dataset, key, layout),
        "labels": selection_of(dataset, key, finding, finding.sample_id),
    }


def audited_sample(dataset: fo.Dataset, layout: Layout, sample_id: str) -> str:
    """The sample itself or, for a camera's, the one in its group that the run read."""
    collection, group = dataset._sample_collection, dataset.group_field
    if layout.group_slice and (sample := collection.find_one(ObjectId(sample_id), [group])):
        sibling = {f"{group}._id": sample[group]["_id"], f"{group}.name": layout.group_slice}
        return str((collection.find_one(sibling, ["_id"]) or sample)["_id"])
    return sample_id


def selection_of(dataset: fo.Dataset, key: str, finding: Finding, sample_id: str) -> list[dict[str, str]]:
    """The finding's boxes in a sample, as the App's selected labels."""
    return [
        # Without a type, a Python session drops its connection, and resets the App on coming back.
        {"sampleId": box.sample_id, "field": box.field, "labelId": box.label_id, "type": "default"}
        for box in _boxes_in(dataset, key, finding, sample_id)
    ]


def for_the_app(view: fo.DatasetView, layout: Layout) -> dict[str, Any]:
    return {"stages": view._serialize(), "slice": layout.group_slice if view.media_type == "group" else None}


def _audited(dataset: fo.Dataset, layout: Layout) -> fo.DatasetView:
    view = dataset.view()
    if layout.group_slice:
        view.group_slice = layout.group_slice
    return view


def _keep_labels(view: fo.DatasetView, field: str, kept: fo.ViewExpression) -> fo.DatasetView:
    view = view.filter_labels(field, kept, only_matches=False)
    if view.get_field(field).document_type is not fo.Detections:
        return view
    # Filtering turns a field that is None into a null list, and the grid then fails to draw the tile.
    return view.set_field(f"{field}.detections", ViewField("detections").if_null([]))


def _shows(view: fo.DatasetView, layout: Layout, finding: Finding) -> bool:
    def is_plain(stage: object) -> bool:
        return isinstance(stage, _PLAIN_STAGES) or (isinstance(stage, fo.SelectGroupSlices) and stage.flat)

    if view._is_generated or not all(map(is_plain, view._stages)):
        return False
    if view.media_type == "group":
        view = view.view()
        view.group_slice = layout.group_slice
    return bool(view.select(finding.sample_id).count())


def _boxes_in(dataset: fo.Dataset, key: str, finding: Finding, here: str) -> list[BoxRef]:
    """The suspect's boxes in a sample or, where no source has one, the box proposed there."""
    boxes = [box for box in finding.boxes if box.sample_id == here and not dataset._is_frame_field(box.field)]
    if boxes:
        return boxes
    field = RunFields(key).proposals
    sample = dataset._sample_collection.find_one(ObjectId(here), [field])
    proposed = labels_of(sample, field) or []
    return [BoxRef(here, field, str(box["_id"])) for box in proposed if box.get("finding") == finding.id]
