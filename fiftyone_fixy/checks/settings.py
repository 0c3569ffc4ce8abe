"""What the user chooses, apart from what is learned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from ..errors import FixyError
from ..geometry import NDArrayBool, NDArrayFloat
from ..tracking.calibration import fold

TASKS = ("labels", "predictions")
PRIORITIES = ("near", "moving")


@dataclass(frozen=True)
class Settings:
    """How to audit. All but a user's own `spec` and `bundler` are plain JSON values."""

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

    def __post_init__(self) -> None:
        for name in ("classes", "prioritize"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, (value,))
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
        """Which of these (n, 7) boxes lie within the range and the region."""
        inside = np.ones(len(shape), bool)
        if self.max_range_m is not None and has_viewpoint:
            inside &= np.hypot(shape[:, 0], shape[:, 1]) <= self.max_range_m
        if self.region is not None:
            inside &= shapely.intersects_xy(shapely.Polygon(self.region), shape[:, 0], shape[:, 1])
        return inside
