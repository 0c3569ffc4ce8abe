"""What a run will read: scenes, their frames in order, and which of them the view holds."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from bson import ObjectId
from numpy.typing import NDArray
from pymongo.collection import Collection

from ...geometry import NDArrayBool, NDArrayFloat, NDArrayInt, NDArrayObject
from .layout import Contents, Layout
from .rig import Rig

Pipeline = list[dict[str, Any]]

BATCH_FRAMES = 250
TINY_SCENES = 20  # from this many, what each scene costs whatever its size outweighs the rest

_FRAME_COLUMNS = ("binary_ids", "time_s", "in_view", "box_counts")


class Video(NamedTuple):
    sample_id: ObjectId
    filepath: str
    collection_name: str  # of the samples, where the plan's is that of the frames


@dataclass(frozen=True)
class ViewStages:
    """What a view does to each sample, as MongoDB stages that a worker can run without FiftyOne."""

    edits: Pipeline = field(default_factory=list)  # such as map_labels: change values, hide nothing
    filters: Pipeline = field(default_factory=list)  # leave only the boxes in view; empty if that is all
    filters_choose_samples: bool = False  # they are the whole view, so a scene is picked out after them


@dataclass(frozen=True, eq=False)
class ScenePlan:
    """One scene's samples in order of time, with all that reading them needs but a connection."""

    name: str
    layout: Layout
    contents: Contents
    sequential: bool
    stages: ViewStages
    rig: Rig
    time_s: NDArrayFloat  # (f,) strictly increasing; mere positions where not sequential
    database_name: str
    collection_name: str
    binary_ids: NDArray[np.void]  # (f,) of 12 bytes, a tenth of the memory of ObjectIds
    in_view: NDArrayBool  # (f,) bool
    box_counts: NDArrayInt  # (f, sources)
    video: Video | None = None
    pooled_from: NDArrayObject | None = None  # (f,) where tiny scenes are pooled: scene, row and time

    def __len__(self) -> int:
        return len(self.time_s)

    @property
    def sample_ids(self) -> list[ObjectId]:
        return [ObjectId(binary) for binary in self.binary_ids.tolist()]

    @property
    def n_boxes(self) -> int:
        return int(self.box_counts.sum())

    def samples(self, collection: Collection) -> Collection:
        """From the collection of the frames, that of the samples. They differ only for a video."""
        return collection.database[self.video.collection_name] if self.video else collection

    def take(self, rows: NDArrayInt | NDArrayBool | slice | list[int]) -> "ScenePlan":
        """The same scene with only these frames, which must stay in order."""
        columns = {name: getattr(self, name)[rows] for name in _FRAME_COLUMNS}
        pooled_from = None if self.pooled_from is None else self.pooled_from[rows]
        return replace(self, **columns, pooled_from=pooled_from)


@dataclass(frozen=True)
class Plan:
    """Every scene that has a frame in view, sorted by name."""

    layout: Layout  # with what was inferred filled in
    scenes: list[ScenePlan]
    notes: list[str]
    counts: Counter[str]

    @property
    def n_samples(self) -> int:
        return sum(1 if scene.video else int(scene.in_view.sum()) for scene in self.scenes)

    @property
    def n_boxes(self) -> int:
        """Of the samples in view, before any label filter."""
        return sum(int(scene.box_counts[scene.in_view].sum()) for scene in self.scenes)

    def pooled(self) -> "Plan":
        """The same, with many scenes that have nothing to link read and scored together."""
        tiny = [s for s in self.scenes if len(s) < (2 if s.sequential else TINY_SCENES) and not s.video]
        if len(tiny) < TINY_SCENES:
            return self
        batches = zip(np.cumsum(list(map(len, tiny))) // BATCH_FRAMES, tiny, strict=True)
        pools = [_pool([scene for _, scene in batch]) for _, batch in groupby(batches, lambda pair: pair[0])]
        return replace(self, scenes=sorted({*self.scenes, *pools} - {*tiny}, key=lambda scene: scene.name))


def _pool(scenes: list[ScenePlan]) -> ScenePlan:
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(scene, name) for scene in scenes]) for name in _FRAME_COLUMNS
    }
    origins = [(scene.name, *frame) for scene in scenes for frame in enumerate(scene.time_s.tolist())]
    columns |= {"time_s": np.arange(len(origins), dtype=float), "pooled_from": np.fromiter(origins, object)}
    return replace(scenes[0], sequential=False, **columns)
