"""A first guideline from trusted labels: the tightest simple rules that all of them keep."""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import yaml

from ..errors import FixyError
from ..geometry import HEIGHT, LENGTH, NDArrayFloat, NDArrayInt, NDArrayObject, ground_position
from ..scene import NO_IDENTITY, Scene
from ..tracking.calibration import fold
from .rules import CLASS, EVERY_SIDE, POINT_COUNTS, SIDES

_SIZE_MARGIN = 0.1  # the next delivery will hold slightly smaller and larger objects
_RANGE_STEP_M = 5
_MOST_VALUES = 12  # an attribute with more is a measurement or an id, not a choice
_LEAST_USES = 5  # of each value on average, for the same reason
_MOST_DRIFT_M = 0.5  # sizes that vary more along a track are not meant to be constant


def _as_choice(value: Any) -> str | int | None:
    """None for what is no pick from a list. KITTI writes its levels of occlusion as 1.0."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, str | int) and value != "" else None


class Practice:
    """What labellers did, gathered one scene at a time."""

    def __init__(self) -> None:
        self._spelling: dict[str, str] = {}
        self._boxes = Counter[str]()
        self._sizes: dict[str, list[NDArrayFloat]] = defaultdict(list)
        self._values: dict[tuple[str, str], set[Any]] = defaultdict(set)  # by class and attribute
        self._varying: set[str] = set()
        self._range_m, self._drift_m, self._tracked, self._points = 0.0, 0.0, False, math.inf

    def add(self, scene: Scene) -> None:
        labels = scene.boxes.take(scene.human & scene.boxes.usable)
        sizes, names = labels.shape[:, LENGTH : HEIGHT + 1], np.array(list(map(fold, scene.classes)), object)
        for code in np.unique(labels.class_code):
            name, rows = names[code], labels.class_code == code
            self._spelling.setdefault(name, scene.classes[code])
            self._boxes[name] += int(rows.sum())
            self._sizes[name] += [sizes[rows].min(axis=0), sizes[rows].max(axis=0)]
            for attribute, values in labels.attributes.items():
                if len(seen := self._values[name, attribute]) <= _MOST_VALUES:
                    seen.update(map(_as_choice, values[rows]))
        if not scene.in_world:
            self._range_m = np.abs(ground_position(labels.shape)).max(initial=self._range_m)
        for name in labels.attributes.keys() & POINT_COUNTS:
            counts = [count for count in labels.attributes[name] if isinstance(count, int) and count >= 0]
            self._points = min([self._points, *counts])
        tracked = labels.identity != NO_IDENTITY
        if scene.sequential and tracked.any():
            columns = {CLASS: names[labels.class_code], **labels.attributes}
            self._add_tracks(
                labels.identity[tracked], sizes[tracked], {n: c[tracked] for n, c in columns.items()}
            )

    def _add_tracks(self, track: NDArrayInt, sizes: NDArrayFloat, columns: dict[str, NDArrayObject]) -> None:
        order = np.argsort(track, kind="stable")
        same = np.diff(track[order]) == 0
        starts = np.flatnonzero(np.append(True, ~same))
        drift = np.maximum.reduceat(sizes[order], starts) - np.minimum.reduceat(sizes[order], starts)
        self._drift_m, self._tracked = max(self._drift_m, drift.max()), self._tracked or bool(same.any())
        for name, values in columns.items():
            if (values[order][1:] != values[order][:-1])[same].any():
                self._varying.add(name)

    def as_yaml(self) -> str:
        if not self._boxes:
            raise FixyError("There are no labels to draft a guideline from")
        rules: dict[str, Any] = {}
        if self._range_m:
            rules["range_m"] = math.ceil(self._range_m / _RANGE_STEP_M) * _RANGE_STEP_M
        if 0 < self._points < math.inf:
            rules["min_points"] = self._points
        choices = {name: self._choices(name) for name, _ in self._boxes.most_common()}
        shared = [a for a in next(iter(choices.values())) if all(a in own for own in choices.values())]
        if shared:
            rules["attributes"] = {attribute: self._allowed(attribute) for attribute in shared}
        if self._tracked and (constant := self._constant({a for own in choices.values() for a in own})):
            rules["constant"] = constant
        rules["classes"] = {}
        for name, own in choices.items():
            extra = {attribute: self._allowed(attribute) for attribute in own if attribute not in shared}
            rules["classes"][self._spelling[name]] = self._bounds(name) | (
                {"attributes": extra} if extra else {}
            )
        body = yaml.safe_dump(rules, sort_keys=False, default_flow_style=None, allow_unicode=True)
        hint = "" if "min_points" in rules else "# min_points: 10\n"
        return f"# Drafted from {self._boxes.total():,} labels. Sizes are in metres.\n{hint}{body}"

    def _allowed(self, attribute: str) -> list[Any]:
        values = set().union(*(self._values[name, attribute] for name in self._boxes))
        return sorted(values - {None}, key=str)

    def _choices(self, name: str) -> list[str]:
        """The attributes that every box of this class has, with one of a few values."""
        most = min(_MOST_VALUES, self._boxes.total() / _LEAST_USES)
        return [
            attribute
            for attribute in sorted({attribute for _, attribute in self._values} - set(POINT_COUNTS))
            if None not in self._values[name, attribute] and len(self._allowed(attribute)) <= most
        ]

    def _constant(self, attributes: set[str]) -> dict[str, float]:
        constant: dict[str, float] = {n: 0 for n in (CLASS, *sorted(attributes)) if n not in self._varying}
        tolerance_m = math.floor(self._drift_m * 100 + 1) / 100
        return constant | ({EVERY_SIDE: tolerance_m} if self._drift_m <= _MOST_DRIFT_M else {})

    def _bounds(self, name: str) -> dict[str, list[float]]:
        least = np.floor(np.min(self._sizes[name], axis=0) * (1 - _SIZE_MARGIN) * 10) / 10
        most = np.ceil(np.max(self._sizes[name], axis=0) * (1 + _SIZE_MARGIN) * 10) / 10
        return dict(zip(SIDES, np.column_stack([least, most]).tolist(), strict=True))
