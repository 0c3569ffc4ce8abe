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
    chosen = _chosen(view, group_slice)
    if chosen == set() and view._has_slices and view.group_slice != group_slice:
        # Its filters name fields that only the 3D slice has.
        return _chosen(_on_slice(view, group_slice), group_slice)
    return chosen


def flatten_view(samples: fo.Dataset | fo.DatasetView, layout: Layout) -> fo.DatasetView:
    """A plain view of the samples that a run on `samples` scores, with the same label filters."""
    view, dataset = samples.view(), samples._dataset
    if not view._is_dynamic_groups and not view._has_slices:
        return view
    flat = dataset.select_group_slices(layout.group_slice) if dataset.group_field else dataset.view()
    if (chosen := samples_in_view(view, layout.group_slice)) is not None:
        flat = flat.select([str(sample_id) for sample_id in chosen])
    for stage in view._stages:
        if isinstance(stage, (*_EDITS, *_BOX_FILTERS)):
            flat = flat.add_stage(stage)
    return flat


def _chosen(view: fo.DatasetView, group_slice: str | None) -> set[ObjectId] | None:
    group_field = view._dataset.group_field
    unit = f"${group_field}._id" if group_field else "$_id"
    if view._is_dynamic_groups:
        key, _, root, _ = view._parse_dynamic_groups()
        if _keeps_all(view._stages[len(root._stages) + 1 :]):
            return _chosen(root, group_slice)
        shown = {row["unit"] for row in _rows(view, unit=unit)}
        keys = {repr(row.get("key")) for row in _rows(root, unit=unit, key=key) if row["unit"] in shown}
        view = root
        rows: Iterator[Document] = (
            row for row in _rows(root, unit=unit, key=key) if repr(row.get("key")) in keys
        )
    elif _keeps_all(view._stages):
        return None
    else:
        rows = _rows(view, unit=unit)
    if not view._has_slices or view.group_slice == group_slice:
        return {row["_id"] for row in rows}
    groups, ids = [row["unit"] for row in rows], set[ObjectId]()
    for start in range(0, len(groups), IDS_A_QUERY):
        query = {
            f"{group_field}._id": {"$in": groups[start : start + IDS_A_QUERY]},
            f"{group_field}.name": group_slice,
        }
        ids.update(row["_id"] for row in view._dataset._sample_collection.find(query, {"_id": True}))
    return ids


def _keeps_all(stages: list[ViewStage]) -> bool:
    return all(isinstance(stage, _KEEP_EVERY_SAMPLE) for stage in stages)


def _rows(view: fo.DatasetView, **columns: Any) -> Iterator[Document]:
    pipeline = [*view._pipeline(), {"$project": columns}]
    return view._dataset._sample_collection.aggregate(pipeline, allowDiskUse=True)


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
