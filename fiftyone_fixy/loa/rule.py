"""A rule turns factors into one score: link(bias + the weighted sum of factors)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import expit
from typing_extensions import Self

from ..errors import FixyError
from ..geometry import NDArrayFloat
from .factors import POOLED, Learned
from .features import Feature
from .objectives import Objective, identity
from .scores import Curve

_NEGLIGIBLE = 0.01  # log odds


def _from_mean_log(total: NDArrayFloat) -> NDArrayFloat:
    """Keeps the order of mean logs, which are at most 0, without the underflow of exp."""
    return 1 / (1 - np.minimum(total, 0))


@dataclass(frozen=True)
class Rule:
    """By default each feature adds the mean of its factors, and weights and bias are learned."""

    features: Sequence[Feature]
    bias: float = 0.0
    link: Callable[[NDArrayFloat], NDArrayFloat] = expit
    objective: Objective = identity
    equal_weights: bool = False  # the paper's total: the mean over all factors, with nothing to weigh

    def __post_init__(self) -> None:
        for feature in self.features:
            if not getattr(feature, "level", "") or isinstance(feature, type):
                raise FixyError(f"{feature!r} is not a feature; give an instance, such as MyFeature()")
        names = self.ids
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise FixyError(f"Two features are named {repeated[0]!r}; give each its own name=")

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(feature.id for feature in self.features)

    @classmethod
    def mean(cls, features: Sequence[Feature], objective: Objective = identity) -> Self:
        """The paper's rule. Its scores give an order, not a chance."""
        return cls(features, 0.0, _from_mean_log, objective, equal_weights=True)

    def adding(self, *features: Feature) -> Self:
        """Joining a rule that works, a feature counts for as much as it is learned to be worth."""
        joining = features if self.equal_weights else (feature.from_neutral() for feature in features)
        return replace(self, features=(*self.features, *joining))


@dataclass(frozen=True)
class FittedRule:
    """What a rule learned, by feature id."""

    bias: float
    learned: dict[str, Learned] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)
    usual: dict[str, tuple[NDArrayFloat, NDArrayFloat]] = field(default_factory=dict)  # values, density

    def filled_from(self, prior: Self, ids: Sequence[str]) -> Self:
        """The same for just these features, with the prior's part for any that it lacks."""

        def filled(own: dict[str, Any], usual: dict[str, Any]) -> dict[str, Any]:
            return {id: value for id, value in (usual | own).items() if id in ids}

        learned, weights = filled(self.learned, prior.learned), filled(self.weights, prior.weights)
        return replace(self, learned=learned, weights=weights, usual=filled(self.usual, {}))

    def ignores(self, id: str) -> bool:
        """Whether learning has left this feature without any say."""
        curve = self.learned.get(id, {}).get(POOLED)
        say = np.ptp(curve.log_odds) if isinstance(curve, Curve) else abs(self.weights.get(id, 1.0))
        return bool(say < _NEGLIGIBLE)
