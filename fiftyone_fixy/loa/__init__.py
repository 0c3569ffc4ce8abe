"""Learned observation assertions: say what to measure, and Fixy learns what is normal."""

from .batches import Groups, Observations, Transitions
from .distributions import KDE, Bernoulli, Categorical, Custom
from .features import (
    BundleFeature,
    Feature,
    KDEObsDistribution,
    ObservationFeature,
    SceneFeature,
    TrackFeature,
    TransitionFeature,
)
from .graph import Factor, FactorGraph, Scores
from .objectives import identity, inverse, one_when, surprise, zero_when
from .rule import FittedRule, Rule
from .scores import Contrast, HandWritten, LogScore, PriorCurve

__all__ = [
    "KDE",
    "Bernoulli",
    "BundleFeature",
    "Categorical",
    "Contrast",
    "Custom",
    "Factor",
    "FactorGraph",
    "Feature",
    "FittedRule",
    "Groups",
    "HandWritten",
    "KDEObsDistribution",
    "LogScore",
    "ObservationFeature",
    "Observations",
    "PriorCurve",
    "Rule",
    "SceneFeature",
    "Scores",
    "TrackFeature",
    "TransitionFeature",
    "Transitions",
    "identity",
    "inverse",
    "one_when",
    "surprise",
    "zero_when",
]
