"""The paper's own recipes: its table 2, and sections 7 and 8.4."""

import numpy as np

from ..loa import (
    KDE,
    BundleFeature,
    HandWritten,
    LogScore,
    ObservationFeature,
    Rule,
    TrackFeature,
    TransitionFeature,
    identity,
    inverse,
    zero_when,
)
from ..loa.objectives import Objective


def _volume(objective: Objective = identity) -> ObservationFeature:
    return ObservationFeature(lambda box: box.volume, name="volume", unit="m³", objective=objective)


def _velocity(objective: Objective = identity) -> TransitionFeature:
    return TransitionFeature(lambda step: step.speed_mps, name="velocity", unit="m/s", objective=objective)


_DISTANCE = TrackFeature(
    lambda track: track.min(track.boxes.range_m),
    name="distance",
    unit="m",
    distribution=LogScore(lambda track: -np.square(track.min(track.boxes.range_m))),
)
_MODEL_ONLY = BundleFeature(
    lambda bundle: 1.0 * ~bundle.any(bundle.boxes.is_human),
    name="model only",
    distribution=HandWritten(),
    weight=0,
)
_COUNT = TrackFeature(
    lambda track: track.count, name="count", distribution=HandWritten(lambda n: 1.0 * (n > 2)), weight=0
)
# A candidate for a missing label holds the labels at its edge too, so this asks for one bundle without.
_SOME_MODEL_ONLY = TrackFeature(
    lambda run: 1.0 * run.any(~run.boxes.is_human), name="model only", distribution=HandWritten(), weight=0
)
_LENGTH = TrackFeature(
    lambda track: track.count,
    name="observations",
    distribution=KDE(),
    objective=zero_when(lambda track: track.count <= 2, otherwise=inverse),
)

PAPER_RULES = {
    "missing_track": Rule.mean([_volume(), _velocity(), _DISTANCE, _MODEL_ONLY, _COUNT]),
    "missing_label": Rule.mean([_volume(), _velocity(), _DISTANCE, _SOME_MODEL_ONLY]),
    "bad_prediction": Rule.mean([_volume(inverse), _velocity(inverse), _LENGTH]),
}
