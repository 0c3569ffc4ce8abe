"""What a run will read: scenes, their frames in order, and which of them the view holds."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from bson import ObjectId

from ...geometry import Array
from .layout import Contents, Layout
from .rig import Rig

Pipeline = list[dict[str, Any]]

_FRAME_COLUMNS = ("binary_ids", "time_s", "in_view", "box_counts", "last_modified_at")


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
    database_name: str
    collection_name: str
    stages: ViewStages
    rig: Rig
    binary_ids: Array  # (f,) of 12 bytes, a tenth of the memory of ObjectIds
    time_s: Array  # (f,) strictly increasing; mere positions where not sequential
    in_view: Array  # (f,) bool
    box_counts: Array  # (f, sources) int
    last_modified_at: Array  # (f,) datetime64[ms], in UTC

    def __len__(self) -> int:
        return len(self.time_s)

    @property
    def sample_ids(self) -> list[ObjectId]:
        return [ObjectId(binary) for binary in self.binary_ids.tolist()]

    @property
    def n_boxes(self) -> int:
        return int(self.box_counts.sum())

    @property
    def n_boxes_in_view(self) -> int:
        """The boxes of the samples in view, before any label filter."""
        return int(self.box_counts[self.in_view].sum())

    def take(self, rows: Array | slice | list[int]) -> "ScenePlan":
        """The same scene with only these frames, which must stay in order."""
        return replace(self, **{name: getattr(self, name)[rows] for name in _FRAME_COLUMNS})


@dataclass(frozen=True)
class Plan:
    """Every scene that has a frame in view, sorted by name."""

    layout: Layout  # with what was inferred filled in
    scenes: list[ScenePlan]
    notes: list[str]
    counts: Counter[str]

    @property
    def n_samples(self) -> int:
        return sum(int(scene.in_view.sum()) for scene in self.scenes)

    @property
    def n_boxes(self) -> int:
        return sum(scene.n_boxes_in_view for scene in self.scenes)
