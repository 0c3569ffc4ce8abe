"""The field that assertions check: where it is stored, what it holds, and how to read it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import fiftyone as fo
from fiftyone.core.collections import SampleCollection
from pymongo.collection import Collection

from ...errors import FixyError, Mention, pass_option
from ..names import MARK
from .cameras import check_calibration
from .layout import FRAMES, Contents, Layout
from .plan import Plan
from .planning import plan_scenes
from .schema import MEDIA_3D, slice_query, slices_of, stored_path
from .views import as_view

LIST_NAMES = {fo.Detections: "detections", fo.Classifications: "classifications", fo.Classification: None}


@dataclass(frozen=True)
class Target:
    dataset: fo.Dataset
    field: str  # as the user names it, with "frames." in videos
    group_slice: str | None
    contents: Contents

    @property
    def collection(self) -> Collection:
        """Of the documents that hold the field: samples, or a video's frames."""
        return self.dataset._frame_collection if self.contents.in_video else self.dataset._sample_collection

    @property
    def query(self) -> dict[str, object]:
        """For those of them that are in the slice."""
        return {} if self.contents.in_video else dict(slice_query(self.dataset, self.group_slice))

    def holds(self, path: str) -> bool:
        """Whether any label in the slice has a value at this path."""
        labels = {f"{self.contents.labels_path(self.field)}.{path}": {"$exists": True}}
        return self.collection.find_one(self.query | labels, {"_id": True}) is not None

    def classes(self) -> list[str]:
        labels = self.collection.distinct(f"{self.contents.labels_path(self.field)}.label", self.query)
        return sorted(label for label in labels if isinstance(label, str))

    def input_field(self, name: str) -> fo.Field:
        """A copy, which pickles."""
        path = FRAMES + name if self.contents.in_video else name
        if (declared := self.dataset.get_field(path)) is None:
            raise FixyError(f"input_fields names {path!r}, and the dataset has no such field")
        return declared.copy()


def plan_target(
    samples: SampleCollection,
    target: Target,
    layout: Layout,
    attributes: Sequence[str] = (),
    min_confidence: float | None = None,
    camera_field: str | None = None,
    camera_slice: str | None = None,
    input_fields: Sequence[str] = (),
) -> Plan:
    """The field as the one source of its scenes, in the dataset's own coordinates."""
    dataset, in_video = target.dataset, target.contents.in_video
    inputs = {name: name for name in ("filepath", *["frame_number"] * in_video)}
    for name in input_fields:
        target.input_field(name)
        inputs[name] = name if in_video else stored_path(dataset, name)
    camera = None if camera_field is None else _find_camera(target, camera_field, camera_slice)
    cameras = {str(camera.group_slice): [camera.field]} if camera else {}
    contents = replace(
        target.contents, attributes=attributes, min_confidence=min_confidence, inputs=inputs, cameras=cameras
    )
    layout = replace(layout, pred_fields=(target.field,), group_slice=target.group_slice)
    plan = plan_scenes(samples, layout, contents)
    if camera:
        _check_camera(target, camera, plan)
    for name in attributes:
        if not (target.holds(name) or target.holds(f"attributes.{name}")):
            plan.notes.append(f"No label in {target.field!r} has the attribute {name!r}.")
    return plan


def _find_camera(lidar: Target, field: str, group_slice: str | None) -> Target:
    dataset = lidar.dataset
    images = slices_of(dataset, "image")
    if lidar.contents.dimensions != 3 or not images:
        raise FixyError(
            Mention("camera_field"), " needs 3D boxes in a grouped dataset that also has a slice of images"
        )
    if group_slice is None:
        known = images if field in dataset.get_field_schema() else []
        holding = [name for name in known if Target(dataset, field, name, Contents()).holds("_id")]
        if len(holding) > 1:
            raise FixyError(
                f"The slices {holding} all hold {field!r}. ", pass_option("camera_slice"), " to choose one"
            )
        group_slice = (holding or images)[0]
    camera = find_target(dataset, field, group_slice, "camera_field")
    if camera.contents.dimensions != 2:
        raise FixyError(Mention("camera_field", field), " must hold 2D detections")
    return camera


def _check_camera(lidar: Target, camera: Target, plan: Plan) -> None:
    group = str(lidar.dataset.group_field)
    for image in camera.collection.find(camera.query | {camera.field: {"$type": "object"}}):
        if sweep := lidar.collection.find_one(lidar.query | {f"{group}._id": image[group]["_id"]}):
            return check_calibration(plan.scenes[0], str(camera.group_slice), image, sweep)
    raise FixyError(f"No group has both a {lidar.group_slice!r} sample and {camera.field!r}")


def checkable_fields(samples: SampleCollection) -> list[str]:
    """The fields of detections and classifications, but for runs' proposals."""
    dataset = samples._root_dataset
    on_frames = dataset.get_frame_field_schema() or {}
    declared = dict(dataset.get_field_schema()) | {FRAMES + name: field for name, field in on_frames.items()}
    return [name for name, field in declared.items() if _label_type(field) and MARK not in (field.info or {})]


def find_target(
    samples: SampleCollection, field: str, group_slice: str | None, argument: str = "field"
) -> Target:
    dataset, offered = as_view(samples)._dataset, checkable_fields(samples)
    if isinstance(field, str) and field not in offered and FRAMES + field in offered:
        field = FRAMES + field
    kind = _label_type(dataset.get_field(field)) if isinstance(field, str) else None
    if kind is None:
        raise FixyError(
            Mention(argument, field),
            " is not a field of detections or classifications. "
            + (f"Fields that could serve: {', '.join(offered)}." if offered else "The dataset has none."),
        )
    Layout(pred_fields=field)  # refuses names that a query would misread

    contents = Contents(0, LIST_NAMES[kind], in_video=dataset._is_frame_field(field), as_stored=True)
    targets = (
        Target(dataset, field, name, contents) for name in _slices(samples, group_slice, contents.in_video)
    )
    target = next((each for each in targets if each.holds("_id")), None)
    if target is None:
        where = f" in the slice {group_slice!r}" if group_slice else ""
        raise FixyError(Mention(argument, field), f" holds no labels{where}")
    if kind is not fo.Detections:
        return target
    media = (dataset.group_media_types or {}).get(target.group_slice, dataset.media_type)
    # KITTI's image boxes also carry a place in the camera's axes.
    in_image = media not in MEDIA_3D and target.holds("bounding_box.3")
    dimensions = 3 if not in_image and target.holds("location.2") else 2
    return replace(target, contents=replace(contents, dimensions=dimensions))


def _slices(samples: SampleCollection, chosen: str | None, in_video: bool) -> list[str | None]:
    """The slices that might hold the field: the active one first, then the 3D ones."""
    dataset = samples._dataset
    if chosen is not None and chosen not in (dataset.group_slices or ()):
        raise FixyError(
            f"There is no slice {chosen!r}. The dataset's slices are {dataset.group_slices or []}"
        )
    if chosen is not None or not dataset.group_field:
        return [chosen]
    media, active = dataset.group_media_types, samples.group_slice
    if active is None:  # a view that was flattened to some of the slices
        active = next(iter(samples.limit(1).values(f"{dataset.group_field}.name")), None)
    names = [name for name in media if not in_video or media[name] == "video"]
    return sorted(names, key=lambda name: (name != active, media[name] not in MEDIA_3D))


def _label_type(field: fo.Field | None) -> type | None:
    document_type = getattr(field, "document_type", type(None))
    return next((kind for kind in LIST_NAMES if issubclass(document_type, kind)), None)
