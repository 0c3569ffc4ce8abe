"""Guesses a dataset's layout, to prefill a form or a command."""

from contextlib import suppress
from dataclasses import replace

import fiftyone as fo

from ...errors import FixyError
from .documents import labels_of
from .layout import Layout
from .mixups import LABEL_NAMES, PREDICTION_NAMES, best_named
from .poses import WORLD_NAMES, pose_matrix
from .schema import (
    MEDIA_3D,
    choose_slice,
    fields_that,
    holds_boxes,
    holds_pose,
    holds_scene,
    holds_time,
    holds_transforms,
    original_boxes,
    slice_query,
    slices_of,
)
from .shapes import read_shapes
from .values import Document, dig
from .views import with_dynamic_groups

SAMPLES_LOOKED_AT = 20

# Each list runs from the likeliest name to the least.
_SCENE_NAMES = (
    "^scene$",
    "^scene_(name|id|token)$",
    "^(seq|sequence|drive|log|segment|clip)(_(name|id|token))?$",
)
_TIME_NAMES = (
    "^timestamp$",
    "^time(stamp)?(_|$)",
    "timestamp|(^|_)(time|stamp|ts|datetime)(_|$)",
    "^frame(_|$)",
)
_POSE_NAMES = ("^pose$", "pose", "world|global", "transform")


def field_choices(samples: fo.Dataset | fo.DatasetView) -> dict[str, list[str]]:
    """The fields whose type suits each argument, and the 3D slices."""
    dataset = samples._dataset
    kinds = {"boxes": holds_boxes, "scene": holds_scene, "time": holds_time, "pose": holds_pose}
    choices = {kind: fields_that(dataset, suits) for kind, suits in kinds.items()}
    return choices | {"slices": slices_of(dataset, *MEDIA_3D)}


def guess_layout(samples: fo.Dataset | fo.DatasetView) -> Layout:
    """The likely fields, from their names and a few samples. What cannot be told stays None."""
    view, dataset, choices = samples.view(), samples._dataset, field_choices(samples)
    fields = original_boxes(dataset)
    layout = with_dynamic_groups(view, Layout())
    if fields:
        with suppress(FixyError):
            group_slice = choose_slice(view, Layout(pred_fields=fields), boxes_3d=True)
            layout = replace(layout, group_slice=group_slice)

    def examples(field: str, path: str) -> list[Document]:
        query = slice_query(dataset, layout.group_slice) if layout.group_slice else {}
        found = dataset._sample_collection.find(
            query | {path: {"$type": ["object", "array", "binData"]}}, {field: True}
        )
        return list(found.limit(SAMPLES_LOOKED_AT))

    scored = {}
    for field in fields:
        boxes = [b for d in examples(field, f"{field}.detections.0") for b in labels_of(d, field) or ()]
        if read_shapes(boxes)[1].any():
            scored[field] = any(box.get("confidence") is not None for box in boxes)
    unlike_predictions = [name for name in scored if not best_named([name], PREDICTION_NAMES)]
    unscored = [name for name in unlike_predictions if not scored[name]]
    labels = (
        best_named(unscored, LABEL_NAMES)
        or best_named(unlike_predictions, LABEL_NAMES)
        or next(iter(unscored), None)
    )
    predictions = [name for name in scored if name != labels and name not in unscored]

    poses = [
        n for n in choices["pose"] if holds_transforms(dataset.get_field(n)) or best_named([n], _POSE_NAMES)
    ]
    poses = [name for name in poses if any(_is_pose(dig(d, name), name) for d in examples(name, name))]
    return replace(
        layout,
        label_field=labels,
        pred_fields=predictions,
        scene_field=layout.scene_field if layout.has_scenes else best_named(choices["scene"], _SCENE_NAMES),
        time_field=layout.time_field or best_named(choices["time"], _TIME_NAMES),
        pose_field=best_named(poses, _POSE_NAMES) or next(iter(poses), None),
    )


def _is_pose(value: object, field: str) -> bool:
    """A transform that leads to the world, unlike a sensor's calibration."""
    items = value if isinstance(value, list) else [value]
    if transforms := [item for item in items if isinstance(item, dict) and "source_frame" in item]:
        ends = {
            (item.get(end) or "world").casefold()
            for item in transforms
            for end in ("source_frame", "target_frame")
        }
        return "pose" in field.lower() or not ends.isdisjoint(WORLD_NAMES)
    return pose_matrix(value) is not None
