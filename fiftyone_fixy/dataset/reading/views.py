"""What a view means for a run: which samples it holds, which boxes it hides, and its dynamic groups."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import fiftyone as fo
from bson import ObjectId, json_util
from fiftyone.core.stages import ViewStage

from ...errors import FixyError
from .layout import Layout
from .plan import Pipeline, ViewStages
from .schema import slice_query
from .values import Document

IDS_A_QUERY = 50_000

_EDITS = (fo.MapLabels, fo.MapValues, fo.SetField)
_BOX_FILTERS = (fo.FilterLabels, fo.FilterField, fo.LimitLabels, fo.SelectLabels, fo.ExcludeLabels)
_KEEP_EVERY_SAMPLE = (*_EDITS, fo.SortBy, fo.Shuffle, fo.SelectFields, fo.ExcludeFields, fo.LimitLabels)
_WHOLE_SAMPLE_STEPS = {"$match", "$sort", "$limit", "$skip", "$sample"}


def as_view(samples: fo.Dataset | fo.DatasetView) -> fo.DatasetView:
    if not isinstance(samples, fo.Dataset | fo.DatasetView):
        raise FixyError(f"samples must be a FiftyOne dataset or view, not a {type(samples).__name__}")
    if samples._is_generated:
        raise FixyError(
            "A view of patches, clips or frames holds copies of the labels. Pass a view of samples."
        )
    return samples.view()


def with_dynamic_groups(view: fo.DatasetView, layout: Layout) -> Layout:
    """The layout with the scene and order that dynamic groups supply, where the user gave none."""
    if not view._is_dynamic_groups:
        return layout
    key, _, root, _ = view._parse_dynamic_groups()
    grouping = view._stages[len(root._stages)]
    field = grouping.field_or_expr.lstrip("$") if isinstance(grouping.field_or_expr, str) else None
    if layout.scene_field not in (None, field):
        return layout
    if not layout.has_scenes:
        layout = replace(layout, scene_field=field, scene_expression=None if field else json_util.dumps(key))
    sorts = [stage.field_or_expr for stage in root._stages if isinstance(stage, fo.SortBy)]
    sorted_by = sorts[-1] if sorts and isinstance(sorts[-1], str) and sorts[-1] != field else None
    as_added = "id" if layout.fps else None
    return replace(layout, time_field=layout.time_field or grouping.order_by or sorted_by or as_added)


def with_edits_of(samples: fo.Dataset | fo.DatasetView, other: fo.Dataset | fo.DatasetView) -> fo.DatasetView:
    """The samples with the values that the other view changes, as by `map_labels`, unless they change any."""
    view = as_view(samples)
    if not any(isinstance(stage, _EDITS) for stage in view._stages):
        for stage in other.view()._stages:
            view = view.add_stage(copy(stage)) if isinstance(stage, _EDITS) else view
    return view


def view_stages(view: fo.DatasetView, layout: Layout) -> ViewStages:
    """The view's work on each sample, apart from its choice of samples."""
    view = _on_slice(view, layout.group_slice)
    fields = [source.field for source in layout.sources]
    lists = {*fields, *(f"{field}.detections" for field in fields)}
    edits: Pipeline = []
    filters: Pipeline = []
    hides = False
    before = view._base_view
    for stage in view._stages:
        if isinstance(stage, (*_EDITS, *_BOX_FILTERS)):
            steps = [
                step for step in stage.to_mongo(before) if "$match" not in step and not _drops(step, fields)
            ]
            filters += steps
            if isinstance(stage, _BOX_FILTERS) or (isinstance(stage, fo.SetField) and stage.field in lists):
                hides = True
            else:
                edits += steps
        before = before._add_view_stage(stage, validate=False)
    if any(_hides_inside(stage, hides) for stage in view._stages):
        whole = view._parse_dynamic_groups()[2] if view._is_dynamic_groups else view
        return ViewStages(edits, whole._pipeline(), filters_choose_samples=True)
    return ViewStages(edits, filters if hides else [])


def samples_in_view(view: fo.DatasetView, group_slice: str | None) -> set[ObjectId] | None:
    """The ids that a view holds, or None for all. A view of another slice stands for its groups."""
    pipeline = _choosing(view, group_slice)
    return None if pipeline is None else {row["_id"] for row in _rows(view, pipeline, _id=True)}


def as_shown(view: fo.DatasetView, layout: Layout) -> Pipeline:
    """Gives the samples that a run on the view scores, with only the labels that pass its filters."""
    dataset, stages = view._dataset, view_stages(view, layout)
    if not view._is_dynamic_groups and (not view._has_slices or view.group_slice == layout.group_slice):
        return view._pipeline(detach_frames=True)
    chosen = [*(_choosing(view, layout.group_slice) or ()), *_swap_for(dataset, "_id", layout.group_slice)]
    return chosen if stages.filters_choose_samples else chosen + stages.filters


def _choosing(view: fo.DatasetView, group_slice: str | None) -> Pipeline | None:
    """A list of ids would do, but a query holds only 16 MB."""
    pipeline = _of_slice(view, group_slice)
    other_slice = view._has_slices and view.group_slice != group_slice
    if pipeline is not None and other_slice and not any(_rows(view, [*pipeline, {"$limit": 1}], _id=True)):
        return _of_slice(_on_slice(view, group_slice), group_slice)  # it filters by the 3D slice's own fields
    return pipeline


def _of_slice(view: fo.DatasetView, group_slice: str | None) -> Pipeline | None:
    group_field = view._dataset.group_field
    unit = f"{group_field}._id" if group_field else "_id"
    if view._is_dynamic_groups:
        key, _, root, _ = view._parse_dynamic_groups()
        if _keeps_all(view._stages[len(root._stages) + 1 :]):
            return _of_slice(root, group_slice)
        shown = {row["unit"] for row in _rows(view, view._pipeline(), unit=f"${unit}")}
        rows = _rows(root, root._pipeline(), unit=f"${unit}", key=key)
        keys = {"$literal": [row.get("key") for row in rows if row["unit"] in shown]}
        shown_group = {"$match": {"$expr": {"$in": [{"$ifNull": [key, None]}, keys]}}}
        view, pipeline = root, [*root._pipeline(), shown_group]
    elif _keeps_all(view._stages):
        return None
    else:
        pipeline = view._pipeline()
    if not view._has_slices or view.group_slice == group_slice:
        return pipeline
    return [*pipeline, *_swap_for(view._dataset, unit, group_slice)]


def _swap_for(dataset: fo.Dataset, path: str, group_slice: str | None) -> Pipeline:
    """Replaces each document by the slice's stored sample that has the same value at this path."""
    lookup = {"from": dataset._sample_collection_name, "localField": path, "foreignField": path}
    of_slice = {"pipeline": [{"$match": slice_query(dataset, group_slice)}], "as": "stored"}
    return [{"$lookup": lookup | of_slice}, {"$unwind": "$stored"}, {"$replaceWith": "$stored"}]


def _keeps_all(stages: list[ViewStage]) -> bool:
    return all(isinstance(stage, _KEEP_EVERY_SAMPLE) for stage in stages)


def _rows(view: fo.DatasetView, pipeline: Pipeline, **columns: Any) -> Iterator[Document]:
    return view._dataset._sample_collection.aggregate([*pipeline, {"$project": columns}], allowDiskUse=True)


def _on_slice(view: fo.DatasetView, group_slice: str | None) -> fo.DatasetView:
    view = copy(view)
    if view._dataset.group_field:
        view._set_group_slice(group_slice)
        for stage in view._stages:
            if isinstance(stage, fo.Concat):
                stage._view = _on_slice(stage._view, group_slice)
    return view


def _drops(step: dict[str, Any], fields: list[str]) -> bool:
    """Leaving a whole field out of a view is a matter of display, and hides none of its boxes from a run."""
    return any(field in step.get("$project", ()) for field in fields)


def _hides_inside(stage: ViewStage, view_hides: bool) -> bool:
    """Whether boxes may be hidden in a way that only running the whole view can tell."""
    if isinstance(stage, fo.Mongo):
        return any(not step.keys() <= _WHOLE_SAMPLE_STEPS for step in stage.pipeline)
    if not isinstance(stage, fo.Concat | fo.Flatten):
        return False
    inner = stage._view._stages if isinstance(stage, fo.Concat) else stage.stages or []
    inner = [inner] if isinstance(inner, ViewStage) else inner
    return view_hides or any(
        isinstance(s, (*_BOX_FILTERS, fo.SetField)) or _hides_inside(s, False) for s in inner
    )
