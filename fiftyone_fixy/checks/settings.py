"""What the user chooses, apart from what is learned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..errors import FixyError
from ..geometry import NDArrayBool, NDArrayFloat, NDArrayInt, within_area
from ..guideline import MapRegion, load_guideline
from ..scene import Scene
from ..tracking.calibration import fold

TASKS = ("labels", "predictions")
PRIORITIES = ("near", "moving")


class Dismissal(NamedTuple):
    """A finding on a whole drive or on whole frames that an auditor has denied."""

    scene: str
    kind: str
    span_s: tuple[float, float]


@dataclass(frozen=True)
class Settings:
    """How to audit. All but the guideline and a user's own `spec` and `bundler` are plain JSON values."""

    task: str = "labels"
    spec: Any = None  # None, "paper", or a Spec
    bundler: Any = None  # None, or a Bundler
    max_range_m: float | None = None  # nothing further from the sensor is reported
    region: Sequence[Sequence[float]] | None = None  # x, y corners of a polygon in the boxes' frame
    classes: Sequence[str] | None = None  # the label classes to audit
    class_map: Mapping[str, str | Sequence[str]] | None = None  # predicted class to its label classes
    prioritize: Sequence[str] = ()  # any of PRIORITIES
    use_lidar: bool = True
    min_score: float = 0.05
    guideline: Any = None  # None or a Guideline; a file's path is read
    map_region: Any = None  # where the team labels, in the poses' coordinates; kept as GeoJSON
    dismissed: Sequence[Dismissal] = ()  # from the verdicts: these drives and frames are audited as they are

    def __post_init__(self) -> None:
        for name in ("classes", "prioritize"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, (value,))
        if self.guideline is not None:
            object.__setattr__(self, "guideline", load_guideline(self.guideline))
        if self.map_region is not None:
            object.__setattr__(self, "map_region", MapRegion(self.map_region).stored)
        if self.task not in TASKS:
            raise FixyError(f"task must be one of {TASKS}, not {self.task!r}")
        if unknown := set(self.prioritize) - set(PRIORITIES):
            raise FixyError(f"prioritize takes any of {PRIORITIES}, not {sorted(unknown)}")
        if self.max_range_m is not None and not self.max_range_m > 0:
            raise FixyError(f"max_range_m must be a positive number of metres, not {self.max_range_m!r}")
        if self.region is not None and (len(self.region) < 3 or any(len(c) != 2 for c in self.region)):
            raise FixyError("region must list at least three (x, y) corners, in metres")
        if not 0 <= self.min_score <= 1:
            raise FixyError(f"min_score must lie between 0 and 1, not {self.min_score!r}")

    def audits(self, label: str) -> bool:
        return self.classes is None or fold(label) in map(fold, self.classes)

    def declares(self, shape: NDArrayFloat, has_viewpoint: bool) -> NDArrayBool:
        """Which of these (n, 7) boxes lie within the range and the region to report on."""
        return within_area(shape, self.max_range_m if has_viewpoint else None, self.region)

    def asks_for(self, shape: NDArrayFloat, has_viewpoint: bool) -> NDArrayBool:
        """Which of those the guideline would have labelled, too."""
        declared = self.declares(shape, has_viewpoint)
        return declared & self.guideline.covers(shape, has_viewpoint) if self.guideline else declared

    @cached_property
    def map_regions(self) -> list[MapRegion]:
        """The option's and the guideline's."""
        own = self.map_region and MapRegion(self.map_region)
        return [region for region in (own, self.guideline and self.guideline.map_region) if region]

    def on_the_map(self, scene: Scene, frame: NDArrayInt, shape: NDArrayFloat) -> NDArrayBool:
        """Which of these (n, 7) boxes lie in every map region."""
        inside = [region.covers(scene, frame, shape) for region in self.map_regions]
        return np.logical_and.reduce([np.ones(len(shape), bool), *inside])
