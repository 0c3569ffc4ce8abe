"""Features: what to measure. Subclass one and write `feature`, or pass a function to it."""

import re
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from ..errors import FixyError
from ..geometry import Column
from .batches import Batch
from .distributions import KDE, Distribution
from .objectives import Objective, identity
from .scores import Contrast, HandWritten, LogScore, PriorCurve


def id_from_name(name: str) -> str:
    return re.sub(r"[\s,]+", "_", name.replace("'", ""))


class Feature:
    """Any attribute below can be set in a subclass or by keyword."""

    level = ""
    name = ""
    id = ""
    """What a model stores it under, so that `name` can be reworded. By default it follows from the name."""
    unit = ""
    distribution: Distribution | HandWritten | LogScore | PriorCurve | Contrast = KDE()
    objective: Objective = staticmethod(identity)
    by_class = True
    source: str | None = None
    """Measure only "labels", "predictions" or the boxes of one field."""
    weight = 1.0
    """Where weights are learned, the starting point. Hand-written scores keep theirs."""
    one_at_a_time = False
    """Call `feature` once for each item, with plain values, where it cannot work on columns."""

    def __init__(self, feature: Callable[[Any], Any] | None = None, **options: Any) -> None:
        for option, value in options.items():
            if not hasattr(Feature, option):
                raise FixyError(f"A feature has no option {option!r}")
            setattr(self, option, value)
        if "objective" not in options:
            self.objective = type(self).objective  # a plain function in a subclass must not be bound
        if feature is not None:
            self.feature = feature  # type: ignore[method-assign, assignment]
        self.name = self.name or getattr(feature, "__name__", type(self).__name__)
        self.id = self.id or id_from_name(self.name)

    @property
    def learns(self) -> bool:
        return isinstance(self.distribution, Contrast | Distribution)

    def from_neutral(self) -> "Feature":
        """The same with its weight starting at 0, unless a weight or an objective says what it should do."""
        neutral = copy(self)
        chosen = "weight" in vars(self) or self.weight != Feature.weight or self.objective is not identity
        if isinstance(self.distribution, Distribution) and not chosen:
            neutral.weight = 0.0
        return neutral

    def feature(self, batch: Any) -> Any:
        """A number, vector or category for each item of the batch. NaN abstains."""
        raise NotImplementedError(f"{type(self).__name__} must define feature(self, batch)")

    def measure(self, batch: Batch) -> Column:
        if not len(batch):
            return np.zeros(0)
        if self.one_at_a_time:
            return np.array([self.feature(batch.one(position)) for position in range(len(batch))])
        values = self.feature(batch)
        values = np.column_stack(values) if isinstance(values, tuple) else np.asarray(values)
        if values.shape[:1] != (len(batch),):
            raise FixyError(
                f"Feature {self.name!r} gave shape {values.shape} for a batch of {len(batch)}. "
                "Return one value for each item, or set one_at_a_time=True."
            )
        return values


class ObservationFeature(Feature):
    """Is given `Observations`."""

    level = "observation"


class BundleFeature(Feature):
    """Is given `Groups`, each the boxes of one object in one frame."""

    level = "bundle"


class TransitionFeature(Feature):
    """Is given `Transitions`."""

    level = "transition"


class TrackFeature(Feature):
    """Is given `Groups`, each a track, or the part of one that is under suspicion."""

    level = "track"


class SceneFeature(Feature):
    """Is given `Groups` with one group: every box of the scene."""

    level = "scene"
    by_class = False


KDEObsDistribution = ObservationFeature
"""The paper's name."""
