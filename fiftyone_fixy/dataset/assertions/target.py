"""The field that assertions check: where it is stored, and what it holds."""

from dataclasses import dataclass

import fiftyone as fo
from fiftyone.core.collections import SampleCollection
from pymongo.collection import Collection

from ...errors import FixyError
from ..fields import FRAMES, MARK
from ..reading import Layout
from ..reading.schema import MEDIA_3D, slice_query
from ..reading.views import as_view
from .labels import LIST_NAMES


@dataclass(frozen=True)
class Target:
    dataset: fo.Dataset
    field: str  # as the user names it, with "frames." in videos
    list_name: str | None  # None for a field of one label
    group_slice: str | None
    dimensions: int  # 3, 2, or 0 for classifications

    @property
    def in_video(self) -> bool:
        return self.dataset._is_frame_field(self.field)

    @property
    def collection(self) -> Collection:
        """Of the documents that hold the field: samples, or a video's frames."""
        return self.dataset._frame_collection if self.in_video else self.dataset._sample_collection

    @property
    def path(self) -> str:
        """Of the field, within those documents."""
        return self.field.removeprefix(FRAMES) if self.in_video else self.field

    @property
    def labels_path(self) -> str:
        return f"{self.path}.{self.list_name}" if self.list_name else self.path

    def holds(self, condition: dict[str, object]) -> bool:
        """Whether any label in the slice meets a condition on its attributes."""
        query = {} if self.in_video else slice_query(self.dataset, self.group_slice)
        labels = {f"{self.labels_path}.{name}": test for name, test in condition.items()}
        return self.collection.find_one(query | labels, {"_id": True}) is not None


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
            f"{argument}={field!r} is not a field of detections or classifications. "
            + (f"Fields that could serve: {', '.join(offered)}." if offered else "The dataset has none.")
        )
    Layout(pred_fields=field)  # refuses names that a query would misread

    def target(name: str | None, dimensions: int = 0) -> Target:
        return Target(dataset, field, LIST_NAMES[kind], name, dimensions)

    slices = _slices(samples, group_slice, target(None).in_video)
    holding = [name for name in slices if target(name).holds({"_id": {"$exists": True}})]
    if not holding:
        where = f" in the slice {group_slice!r}" if group_slice else ""
        raise FixyError(f"{argument}={field!r} holds no labels{where}")
    if kind is not fo.Detections:
        return target(holding[0])
    holds, media = (
        target(holding[0]).holds,
        (dataset.group_media_types or {}).get(holding[0], dataset.media_type),
    )
    # KITTI's image boxes also carry a place in the camera's axes.
    in_image = media not in MEDIA_3D and holds({"bounding_box.3": {"$exists": True}})
    return target(holding[0], 3 if not in_image and holds({"location.2": {"$exists": True}}) else 2)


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
