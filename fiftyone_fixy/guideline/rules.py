"""What a guideline asks of the labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..geometry import NDArrayBool, NDArrayFloat, within_area
from ..tracking.calibration import fold
from .map_region import MapRegion

SIDES = ("length", "width", "height")
CLASS, EVERY_SIDE = "class", "size"  # what may stay constant along a track, besides the sides and attributes
POINT_COUNTS = ("num_lidar_pts", "num_interior_pts")  # a box's points, by nuScenes' and Argoverse's names


@dataclass(frozen=True)
class ClassRules:
    sides_m: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # the least and the most
    min_points: int = 0
    attributes: Mapping[str, tuple[Any, ...] | None] = field(default_factory=dict)  # None allows any value
    constant: Mapping[str, float] = field(default_factory=dict)  # by how much each may vary along a track

    def within(self, shared: "ClassRules") -> "ClassRules":
        """These rules, and the shared ones where these are silent."""
        return ClassRules(
            {**shared.sides_m, **self.sides_m},
            self.min_points,
            {**shared.attributes, **self.attributes},
            {**shared.constant, **self.constant},
        )


@dataclass(frozen=True)
class Guideline:
    """A run stores `path` and `text`, so that it keeps the rules that it applied."""

    path: str
    text: str
    shared: ClassRules
    classes: Mapping[str, ClassRules] | None = None  # by name as written; None allows any class
    range_m: float | None = None
    region: Sequence[Sequence[float]] | None = None
    map_region: MapRegion | None = None

    def allows(self, label: str) -> bool:
        return self.classes is None or fold(label) in map(fold, self.classes)

    def covers(self, shape: NDArrayFloat, has_viewpoint: bool) -> NDArrayBool:
        """Which of these (n, 7) boxes lie in the area to label."""
        return within_area(shape, self.range_m if has_viewpoint else None, self.region)

    def rules(self, label: str) -> ClassRules:
        named = (rules for name, rules in (self.classes or {}).items() if fold(name) == fold(label))
        return next(named, self.shared)

    def bounds_m(self, label: str) -> NDArrayFloat:
        """(2, 3) the least and the greatest length, width and height."""
        sides = self.rules(label).sides_m
        return np.array([sides.get(side, (0, np.inf)) for side in SIDES], float).T

    @property
    def every_rule(self) -> list[ClassRules]:
        return [self.shared, *(self.classes or {}).values()]

    @property
    def min_points(self) -> list[int]:
        """For each class that may be labelled."""
        return [rules.min_points for rules in (self.classes or {"": self.shared}).values()]

    @property
    def attribute_names(self) -> tuple[str, ...]:
        """Those that must be read to check it."""
        required = {name for rules in self.every_rule for name in rules.attributes}
        constant = {name for rules in self.every_rule for name in rules.constant}
        names = required | (constant - {CLASS, EVERY_SIDE, *SIDES})
        return tuple(sorted(names.union(POINT_COUNTS if any(self.min_points) else ())))
