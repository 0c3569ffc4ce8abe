"""Measures of a detector's chain of boxes, shared by the checks that judge predictions."""

from typing import Any

import numpy as np

from ..geometry import YAW, Array, wrap_angle
from ..loa import Contrast, Feature, Groups, TrackFeature
from .label_tracks import SIZE


def _over_time(chains: Groups, values: Array) -> Array:
    """Abstains where a scene has no neighbouring frames to compare."""
    scene = chains.boxes.scene
    return values * (1.0 if scene.scene.sequential and len(scene.frame_time_s) > 1 else np.nan)


def _steps(chains: Groups, values: Array) -> Array:
    """Each box's change from the one before in its chain; NaN for the first, and for a second in a frame."""
    fresh = (np.diff(chains.group, prepend=-1) == 0) & (np.diff(chains.boxes.frame, prepend=-1) != 0)
    return np.where(fresh, np.diff(values, prepend=values[:1]), np.nan)


def frames_seen(chains: Groups) -> Array:
    return _over_time(chains, chains.sum(chains.boxes.scene.leads[chains.boxes.rows]))


def steadiness(chains: Groups) -> Array:
    """The share of the frames it spans that it is seen in, with a missed frame assumed at each end."""
    frame = np.cumsum(chains.boxes.scene.predicted)[chains.boxes.frame]
    return frames_seen(chains) / (chains.last(frame) - chains.first(frame) + 3)


def size_flicker(chains: Groups) -> Array:
    log_size = np.log(chains.boxes.shape[:, SIZE])
    change = np.abs([_steps(chains, side) for side in log_size.T]).mean(axis=0)
    return np.nan_to_num(chains.mean(change), nan=0.1)


def heading_flicker(chains: Groups) -> Array:
    turns = wrap_angle(_steps(chains, chains.boxes.scene.world[chains.boxes.rows, YAW]), np.pi)
    return np.nan_to_num(chains.mean(np.abs(turns)), nan=0.3)


def travel_speed(chains: Groups) -> Array:
    position = chains.boxes.world_position
    return np.abs(chains.last(position) - chains.first(position)) / (chains.duration_s + 0.5)


def chain_features(sign: int) -> list[Feature]:
    """The priors speak for a real object, or against it with a sign of -1."""

    def feature(measure: Any, name: str, unit: str = "", *points: tuple[float, float]) -> Feature:
        prior = [(value, sign * log_odds) for value, log_odds in points or [(0, 0)]]
        return TrackFeature(
            lambda c: _over_time(c, measure(c)), name=name, unit=unit, distribution=Contrast(prior)
        )

    return [
        feature(frames_seen, "frames seen", "", (1, -3), (2, -1.8), (3, -0.8), (5, 0.3), (10, 1.3), (30, 2)),
        feature(steadiness, "steadiness", "", (0.2, -1), (1, 0.7)),
        feature(size_flicker, "size flicker", "", (0.03, 0), (0.3, -1.5)),
        feature(heading_flicker, "heading flicker", "rad"),
        feature(travel_speed, "speed", "m/s"),
    ]
