"""Drafts a guideline from a dataset's labels."""

from itertools import islice
from typing import Any

from fiftyone.core.collections import SampleCollection

from ..dataset.connection import collection_of
from ..dataset.labels_out import read_labels
from ..dataset.reading import Contents, read_scene
from ..dataset.reading.planning import plan_scenes
from ..dataset.review.edits import MACHINE_MARK
from ..dataset.review.labels import LABELLER
from ..guideline import Practice
from .options import split_options

_NAMING_SCENES = 10  # an attribute that is required shows in any scene


def draft_guideline(samples: SampleCollection, label_field: str = "ground_truth", **options: Any) -> str:
    """YAML for rules that all of these labels keep. Takes `compute_fixy`'s arguments for reading."""
    layout, _ = split_options(None, label_field, options)
    scenes = islice(read_labels(samples, {"label_field": label_field, **options}), _NAMING_SCENES)
    names = {
        name for s in scenes for frame in s.frames for box in frame.boxes or () for name in box.attributes
    }
    names -= {LABELLER, *MACHINE_MARK, layout.ignore_attr}
    practice = Practice()
    for piece in plan_scenes(samples, layout, Contents(attributes=sorted(names), cameras={})).pooled().scenes:
        practice.add(read_scene(collection_of(piece), piece).scene)
    return practice.as_yaml()
