"""What a feature is given: many observations, bundles, transitions or tracks at once, as columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from typing_extensions import Self

from ..geometry import HEIGHT, LENGTH, WIDTH, YAW, X, Y, Z, ground_position
from ..geometry.arrays import Column, NDArrayBool, NDArrayComplex, NDArrayFloat, NDArrayInt, NDArrayObject
from ..scene import TrackedScene


def _shape_column(axis: int) -> Any:
    return property(lambda self: self.scene.shape[self.rows, axis])


@dataclass(frozen=True)
class Observations:
    """Boxes. Positions are in the sensor's frame unless the name says world."""

    scene: TrackedScene
    rows: NDArrayInt

    x, y, z, yaw = map(_shape_column, (X, Y, Z, YAW))
    length, width, height = map(_shape_column, (LENGTH, WIDTH, HEIGHT))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> Column:
        """One of the measurements that the checks share."""
        return self.scene.columns[column][self.rows]

    def one(self, position: int) -> Self:
        """A single box, whose attributes are plain values."""
        return replace(self, rows=self.rows[position])

    @property
    def shape(self) -> NDArrayFloat:
        return self.scene.shape.take(self.rows, axis=0)

    @property
    def volume(self) -> NDArrayFloat:
        return self.length * self.width * self.height

    @property
    def range_m(self) -> NDArrayFloat:
        """Distance from the sensor; NaN where its place is unknown."""
        return np.hypot(self.x, self.y) * (1.0 if self.scene.has_viewpoint else np.nan)

    @property
    def world_position(self) -> NDArrayComplex:
        """x + iy in a frame fixed to the ground."""
        return ground_position(self.scene.world.take(self.rows, axis=0))

    @property
    def frame(self) -> NDArrayInt:
        return self.scene.frame[self.rows]

    @property
    def time_s(self) -> NDArrayFloat:
        return self.scene.time_s[self.rows]

    @property
    def confidence(self) -> NDArrayFloat:
        return self.scene.scene.boxes.confidence[self.rows]

    @property
    def confidence_rank(self) -> NDArrayFloat:
        return self.scene.rank[self.rows]

    @property
    def is_human(self) -> NDArrayBool:
        return self.scene.human[self.rows]

    @property
    def source(self) -> NDArrayObject:
        fields = np.array([source.field for source in self.scene.scene.sources], object)
        return fields[self.scene.scene.boxes.source[self.rows]]

    @property
    def label(self) -> NDArrayObject:
        return self.scene.scene.class_names(self.rows)

    @property
    def class_index(self) -> NDArrayInt:
        """The class as a number that a prediction shares with the labels it stands for."""
        return self["meant_class"]


@dataclass(frozen=True)
class Groups:
    """Bundles, tracks or scenes. Reductions turn a column of `boxes` into a value for each group."""

    boxes: Observations  # group by group, each in order of time
    group: NDArrayInt  # of each box: 0, 0, 1, 1, 1, 2, ...
    starts: NDArrayInt  # of each group, in `boxes`
    facts: Mapping[str, Column] = field(default_factory=dict)  # what a check measured, for each group
    single: bool = False  # there is one group, and reductions give plain values
    learned: Any = None  # what the check knows of the data, for its rule to judge the facts by

    @classmethod
    def of(cls, scene: TrackedScene, rows: NDArrayInt, key: NDArrayInt) -> Self:
        """These rows, grouped by their keys in ascending order."""
        order = np.lexsort((rows, key))
        return cls.in_order(scene, rows[order], key[order])

    @classmethod
    def in_order(cls, scene: TrackedScene, rows: NDArrayInt, key: NDArrayInt) -> Self:
        """The same for rows that are group by group already."""
        opens = np.ones(len(rows), bool)
        opens[1:] = key[1:] != key[:-1]
        return cls(Observations(scene, rows), np.cumsum(opens) - 1, np.flatnonzero(opens))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, fact: str) -> Column:
        return self._each(self.facts[fact])

    @property
    def suspect(self) -> NDArrayBool:
        """Which candidates may be reported: all, unless that fact is known."""
        return self.facts.get("suspect", np.ones(len(self), bool))

    def knowing(self, **facts: Column) -> Self:
        return replace(self, facts={**self.facts, **facts})

    def judged_by(self, learned: Any) -> Self:
        return replace(self, learned=learned)

    def where(self, kept_boxes: NDArrayBool) -> tuple[Self, NDArrayInt]:
        """The groups cut down to some boxes, and the former position of each group that is left."""
        group = self.group[kept_boxes]
        opens = np.diff(group, prepend=-1) != 0
        facts = {name: values[group[opens]] for name, values in self.facts.items()}
        boxes = Observations(self.boxes.scene, self.boxes.rows[kept_boxes])
        kept = replace(
            self, boxes=boxes, group=np.cumsum(opens) - 1, starts=np.flatnonzero(opens), facts=facts
        )
        return kept, group[opens]

    def rows_of(self, position: int) -> NDArrayInt:
        stop = self.starts[position + 1] if position + 1 < len(self) else len(self.group)
        return self.boxes.rows[self.starts[position] : stop]

    def one(self, position: int) -> Self:
        rows = self.rows_of(position)
        facts = {name: values[position : position + 1] for name, values in self.facts.items()}
        return type(self)(
            Observations(self.boxes.scene, rows),
            np.zeros(len(rows), int),
            np.zeros(1, int),
            facts,
            True,
            self.learned,
        )

    def _each(self, values: Column) -> Column:
        return values[0] if self.single else values

    def _reduce(self, how: np.ufunc, values: Column) -> Column:
        return self._each(how.reduceat(values, self.starts) if len(self) else values[:0])

    @property
    def count(self) -> NDArrayInt:
        return self._each(np.diff(self.starts, append=len(self.group)))

    def sum(self, values: Column) -> Column:
        return self._reduce(np.add, values * 1)

    def mean(self, values: Column) -> NDArrayFloat:
        """Leaves out NaN, as `min`, `max` and `median` do, and gives NaN where nothing is left."""
        known = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return self.sum(np.where(known, values, 0.0)) / self.sum(known)

    def min(self, values: Column) -> Column:
        return self._reduce(np.fmin, values)

    def max(self, values: Column) -> Column:
        return self._reduce(np.fmax, values)

    def any(self, values: Column) -> NDArrayBool:
        return self._reduce(np.logical_or, values)

    def first(self, values: Column) -> Column:
        return self._each(values[self.starts])

    def last(self, values: Column) -> Column:
        return self._each(values[np.append(self.starts[1:], len(values))[: len(self)] - 1])

    def median(self, values: Column) -> NDArrayFloat:
        ordered = values[np.lexsort((values, self.group))]
        count = np.bincount(self.group, ~np.isnan(values), len(self)).astype(int).clip(1)
        return self._each((ordered[self.starts + (count - 1) // 2] + ordered[self.starts + count // 2]) / 2)

    def best(self, merit: NDArrayFloat) -> NDArrayInt:
        """The row of each group's box with the highest merit."""
        return self.first(self.boxes.rows[np.lexsort((-merit, self.group))])

    def agree(self, values: Column) -> NDArrayBool:
        """Whether all of a group's boxes have one value."""
        return ~self.any(values != values[self.starts][self.group])

    @property
    def duration_s(self) -> NDArrayFloat:
        return self.last(self.boxes.time_s) - self.first(self.boxes.time_s)

    @property
    def key_box(self) -> Observations:
        """Each group's label, or else its most confident prediction."""
        merit = np.where(self.boxes.is_human, 2.0, np.nan_to_num(self.boxes.confidence_rank))
        return Observations(self.boxes.scene, self.best(merit))

    @property
    def label(self) -> NDArrayObject:
        return self.key_box.label

    @property
    def class_index(self) -> NDArrayInt:
        return self.key_box.class_index


@dataclass(frozen=True)
class Transitions:
    """Steps from one bundle of a track to the next, each shown by its key box."""

    before: Observations
    after: Observations

    def __len__(self) -> int:
        return len(self.before)

    def one(self, position: int) -> Self:
        return type(self)(self.before.one(position), self.after.one(position))

    @property
    def dt_s(self) -> NDArrayFloat:
        return self.after.time_s - self.before.time_s

    @property
    def speed_mps(self) -> NDArrayFloat:
        """Over the ground."""
        return np.abs(self.after.world_position - self.before.world_position) / self.dt_s

    @property
    def label(self) -> NDArrayObject:
        return self.before.label

    @property
    def class_index(self) -> NDArrayInt:
        return self.before.class_index


Batch = Observations | Groups | Transitions
