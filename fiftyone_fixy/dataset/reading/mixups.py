"""Notices fields that are of the right type but chosen for the wrong part, which would yield only noise."""

import re

import fiftyone as fo
import numpy as np

from ...errors import FixyError, Mention, Message, pass_option
from .layout import Layout
from .plan import ScenePlan
from .schema import holds_time
from .values import Document

# Each runs from the likeliest name to the least.
LABEL_NAMES = ("^ground_?truth$", "^gt$", "ground_?truth|(^|_)gt(_|$)", "label|annot|human|vendor")
PREDICTION_NAMES = ("^predictions?$", "pred", "result|model|detector")

_LIKE_A_SCENE = ("scene|seq|drive|log|segment|clip|episode|run|trip|record|video|batch",)
_LIKE_A_FRAME = ("frame|sweep",)
_SEVERAL_SCENES = 5
_LONGEST_FRAME_STEP_S = 1.0


def best_named(names: list[str], patterns: tuple[str, ...]) -> str | None:
    return next(
        (name for pattern in patterns for name in names if re.search(pattern, name, re.IGNORECASE)), None
    )


def check_not_swapped(layout: Layout, boxes: dict[str, list[Document]]) -> list[str]:
    """`boxes` are some of each field's. Refuses only where the confidences leave the names in no doubt.

    Labels keep their confidences when a vendor accepts a detector's boxes, so those alone give only a note.
    """

    def scored(field: str) -> bool:
        return len({repr(box.get("confidence")) for box in boxes[field]} - {"None"}) > 1

    def named_like(field: str) -> int:
        """1 for a detector's output, -1 for labels, and 0 for neither or both."""
        return bool(best_named([field], PREDICTION_NAMES)) - bool(best_named([field], LABEL_NAMES))

    labels, notes = layout.label_field, list[str]()
    for predictions in layout.pred_fields:
        if not (labels and boxes[labels] and boxes[predictions]):
            continue
        given = Message(Mention("label_field", labels), " and ", Mention("pred_field", predictions))
        by_names = named_like(labels) - named_like(predictions)
        if by_names == 2 and not scored(predictions):
            raise FixyError(
                given,
                f" look swapped: {labels!r} is named like a detector's output, and {predictions!r} "
                "like labels. Swap them. To rank a detector's own mistakes, also ",
                pass_option("task", "predictions"),
                ".",
            )
        if scored(labels) and (by_names == 2 or (by_names >= 0 and not scored(predictions))):
            notes.append(Message(given, " may be swapped, going by their names and confidences."))
    return notes


def check_scene_field(dataset: fo.Dataset, layout: Layout, scenes: list[ScenePlan] | None = None) -> None:
    """Goes by the field's name or, given the scenes, by their starting one step after another."""
    field = layout.scene_field
    if not field or not holds_time(dataset.get_field(field)) or best_named([field], _LIKE_A_SCENE):
        return
    counts_frames = field == layout.time_field or bool(best_named([field], _LIKE_A_FRAME))
    if scenes and len(timed := [scene.time_s for scene in scenes if scene.sequential]) >= _SEVERAL_SCENES:
        step_s = np.median(np.diff(np.sort([time_s[0] for time_s in timed])))
        within = np.concatenate([np.diff(time_s) for time_s in timed])
        counts_frames = 0 < step_s <= _LONGEST_FRAME_STEP_S and not (within < 2 * step_s).any()
    if counts_frames:
        raise FixyError(
            Mention("scene_field", field),
            " holds each frame's number or time, so no object could be followed. "
            "Choose the field that names each drive, or ",
            pass_option("scene_field", None),
            " for a single drive.",
        )
