"""Checks a layout against a dataset's schema, and finds its 3D slice and its transforms."""

from collections.abc import Callable

import fiftyone as fo

from ...errors import FixyError, Mention, pass_option
from ..names import MARK
from .layout import Layout
from .poses import parse_link
from .rig import LIDAR_NAME, Rig
from .values import dig

MEDIA_3D = ("point-cloud", "3d")
LEGACY_SETTING = "useLegacyCoordinates"
CORRECTED_MARK = "fixy_corrected"

_BUILT_IN = ("id", "filepath", "tags", "created_at", "last_modified_at")


def holds_boxes(field: fo.Field) -> bool:
    return _embeds(field, fo.Detections)


def holds_scene(field: fo.Field) -> bool:
    return isinstance(field, fo.StringField | fo.IntField | fo.ObjectIdField) or holds_time(field)


def holds_time(field: fo.Field) -> bool:
    return isinstance(field, fo.IntField | fo.FloatField | fo.DateTimeField | fo.DateField)


def holds_transforms(field: fo.Field) -> bool:
    item = field.field if isinstance(field, fo.ListField) else field
    return _embeds(item, fo.StaticTransform) or _embeds(item, fo.StaticTransformRef)


def holds_intrinsics(field: fo.Field) -> bool:
    return _embeds(field, fo.CameraIntrinsics) or _embeds(field, fo.CameraIntrinsicsRef)


def holds_pose(field: fo.Field) -> bool:
    if isinstance(field, fo.ListField) and isinstance(field.field, fo.StringField):
        return False
    return holds_transforms(field) or isinstance(
        field, fo.ArrayField | fo.VectorField | fo.ListField | fo.DictField
    )


def fields_that(dataset: fo.Dataset, suits: Callable[[fo.Field], bool]) -> list[str]:
    """The user's own top-level fields of some kind, without FiftyOne's or a run's."""
    schema = dataset.get_field_schema().items()
    return [name for name, f in schema if name not in _BUILT_IN and MARK not in (f.info or ()) and suits(f)]


def slices_of(dataset: fo.Dataset, *media_types: str) -> list[str]:
    return [name for name, media in (dataset.group_media_types or {}).items() if media in media_types]


def original_boxes(dataset: fo.Dataset) -> list[str]:
    """The fields of detections, but for corrected copies, which are no second opinion."""
    fields = fields_that(dataset, holds_boxes)
    source_of = {name: dig(dataset.get_field(name).info, f"{CORRECTED_MARK}.source") for name in fields}
    return [name for name, source in source_of.items() if source == name or source not in fields]


def check_fields(dataset: fo.Dataset, layout: Layout, boxes_3d: bool) -> None:
    if boxes_3d and not layout.sources:
        raise FixyError(
            "There are no boxes to read: ",
            pass_option("label_field"),
            ", ",
            Mention("pred_field"),
            " or both",
        )
    for source in layout.sources:
        argument = "label_field" if source.human else "pred_field"
        _check(dataset, argument, source.field, holds_boxes if boxes_3d else lambda _: True, "Detections")
    _check(dataset, "scene_field", layout.scene_field, holds_scene, "a name or number for each scene")
    _check(dataset, "time_field", layout.time_field, holds_scene, "timestamps or frame numbers")
    _check(dataset, "pose_field", layout.pose_field, holds_pose, "StaticTransforms or 4x4 matrices")
    if layout.fps and not layout.time_field:
        raise FixyError(
            Mention("fps"), " needs ", Mention("time_field"), ", the field that holds the frame numbers"
        )


def choose_slice(view: fo.DatasetView, layout: Layout, boxes_3d: bool) -> str | None:
    """The slice to read: the user's, or the 3D slice that holds the boxes, whichever is active."""
    dataset = view._dataset
    if not dataset.group_field:
        if layout.group_slice is not None:
            raise FixyError(
                Mention("group_slice", layout.group_slice), " was given, but the dataset is not grouped"
            )
        return None
    if layout.group_slice is not None:
        if layout.group_slice not in dataset.group_slices:
            raise FixyError(
                Mention("group_slice"), f" must be one of {dataset.group_slices}, not {layout.group_slice!r}"
            )
        return layout.group_slice
    offered = _slices_in(view)
    if not boxes_3d:
        return view.group_slice or next(iter(offered), None)
    slices = [name for name, media in offered.items() if media in MEDIA_3D]
    if not slices:
        raise FixyError(f"There is no point-cloud or 3D slice among {list(offered)}. Fixy needs 3D boxes.")
    if len(slices) > 1:
        slices = [name for name in slices if _has_boxes(dataset, name, layout)] or slices[:1]
    if view.group_slice in slices and len(slices) > 1:
        return view.group_slice
    slices = [name for name in slices if LIDAR_NAME.search(name)] or slices
    if len(slices) > 1:
        raise FixyError(
            f"The slices {slices} all hold boxes. ", pass_option("group_slice"), " to choose one."
        )
    return slices[0]


def slice_query(dataset: fo.Dataset, group_slice: str | None) -> dict[str, str | None]:
    return {f"{dataset.group_field}.name": group_slice} if dataset.group_field else {}


def stored_path(dataset: fo.Dataset, path: str) -> str:
    """MongoDB's name for a field, which differs for ids."""
    return dataset._parse_field(path)[0]


def rig_of(dataset: fo.Dataset, layout: Layout) -> Rig:
    static, lenses = dataset.static_transforms or {}, dataset.camera_intrinsics or {}
    images = [name for name, media in (dataset.group_media_types or {}).items() if media not in MEDIA_3D]
    return Rig(
        pose_field=layout.pose_field,
        other_fields=tuple(
            name for name in fields_that(dataset, holds_transforms) if name != layout.pose_field
        ),
        static={parse_link(key): static[key].transform_matrix for key in sorted(static)},
        cameras=frozenset([*images, *lenses]),
        sensor_frame=layout.sensor_frame,
        group_slice=layout.group_slice,
        group_field=dataset.group_field,
        lens_fields=tuple(fields_that(dataset, holds_intrinsics)),
        lenses={name: lens.to_dict() for name, lens in lenses.items()},
    )


def viewer_settings(dataset: fo.Dataset) -> dict[str, object]:
    return dict((dataset.app_config.plugins or {}).get("3d") or {})


def camera_fields(dataset: fo.Dataset) -> dict[str, list[str]]:
    """By image slice, the fields that may hold its 2D boxes."""
    return {name: original_boxes(dataset) for name in slices_of(dataset, "image")}


def _check(
    dataset: fo.Dataset, argument: str, path: str | None, suits: Callable[[fo.Field], bool], wanted: str
) -> None:
    if path is None:
        return
    names_a_slice = dataset.group_field and path.split(".")[0] == "groups"
    field = None if names_a_slice else dataset.get_field(path)
    if field is not None and suits(field):
        return
    kind = getattr(field, "document_type", type(field)).__name__
    problem = (
        "the dataset has no such field" if field is None else f"that is a {kind}, and it must hold {wanted}"
    )
    others = fields_that(dataset, holds_time if argument == "time_field" else suits)
    advice = f"Fields that could serve: {', '.join(others)}." if others else f"No field holds {wanted}."
    raise FixyError(
        Mention(argument, path), f": {problem}. {advice} ", pass_option(argument, None), " to do without."
    )


def _embeds(field: fo.Field | None, kind: type) -> bool:
    return isinstance(field, fo.EmbeddedDocumentField) and issubclass(field.document_type, kind)


def _slices_in(view: fo.DatasetView) -> dict[str, str]:
    """Media types by slice, of the slices that the view has not dropped."""
    media_types = view._dataset.group_media_types
    before = view._base_view
    for stage in view._stages:
        media_types = stage.get_group_media_types(before) or media_types
        before = before._add_view_stage(stage, validate=False)
    return media_types


def _has_boxes(dataset: fo.Dataset, group_slice: str, layout: Layout) -> bool:
    boxed = [{f"{source.field}.detections.0": {"$exists": True}} for source in layout.sources]
    query = {**slice_query(dataset, group_slice), "$or": boxed}
    return dataset._sample_collection.find_one(query, {"_id": True}) is not None
