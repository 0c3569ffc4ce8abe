"""Measures of a detector's chain of boxes, shared by the checks that judge predictions."""

from typing import Any

import numpy as np

from ..geometry import SIZE, YAW, Column, NDArrayFloat, wrap_angle
from ..loa import Contrast, Feature, Groups, Observations, TrackFeature

_BY_FRAMES_SEEN = ((1, -3), (2, -1.8), (3, -0.8), (5, 0.3), (10, 1.3), (30, 2))  # log odds: ghosts are brief
_TOP_RANK = 1.03  # a little over 1, so that the surest box has a finite level: about 5
_LONE_FLICKER, _LONE_FLICKER_RAD = 0.1, 0.3  # a single box counts as a restless chain
_SHORTEST_TRAVEL_S = 0.5  # keeps the jitter of a brief chain from passing for speed


def confidence_level(boxes: Observations) -> NDArrayFloat:
    """The confidence's rank, stretched at the top, where detectors tell sure from very sure."""
    return -np.log2(_TOP_RANK - boxes.confidence_rank)


def prior_for(sign: int, *points: tuple[float, float], **options: Any) -> Contrast:
    """A curve whose prior speaks for a real object, or against it with a sign of -1."""
    return Contrast([(value, sign * log_odds) for value, log_odds in points or [(0, 0)]], **options)


def over_time(chains: Groups, values: Column) -> NDArrayFloat:
    """Abstains where a scene has no neighbouring frames to compare."""
    scene = chains.boxes.scene
    return values * (1.0 if scene.scene.sequential and len(scene.frame_time_s) > 1 else np.nan)


def _steps(chains: Groups, values: NDArrayFloat) -> NDArrayFloat:
    """Each box's change from the one before in its chain; NaN for the first, and for a second in a frame."""
    fresh = (np.diff(chains.group, prepend=-1) == 0) & (np.diff(chains.boxes.frame, prepend=-1) != 0)
    return np.where(fresh, np.diff(values, prepend=values[:1]), np.nan)


def frames_seen(chains: Groups) -> NDArrayFloat:
    return over_time(chains, chains.sum(chains.boxes.scene.leads[chains.boxes.rows]))


def steadiness(chains: Groups) -> NDArrayFloat:
    """The share of the frames it spans that it is seen in, with a missed frame assumed at each end."""
    frame = np.cumsum(chains.boxes.scene.predicted)[chains.boxes.frame]
    return frames_seen(chains) / (chains.last(frame) - chains.first(frame) + 3)


def size_flicker(chains: Groups) -> NDArrayFloat:
    log_size = np.log(chains.boxes.shape[:, SIZE])
    change = np.abs([_steps(chains, side) for side in log_size.T]).mean(axis=0)
    return np.nan_to_num(chains.mean(change), nan=_LONE_FLICKER)


def heading_flicker(chains: Groups) -> NDArrayFloat:
    turns = wrap_angle(_steps(chains, chains.boxes.scene.world[chains.boxes.rows, YAW]), np.pi)
    return np.nan_to_num(chains.mean(np.abs(turns)), nan=_LONE_FLICKER_RAD)


def travel_speed(chains: Groups) -> NDArrayFloat:
    position = chains.boxes.world_position
    return np.abs(chains.last(position) - chains.first(position)) / (chains.duration_s + _SHORTEST_TRAVEL_S)


def chain_features(sign: int) -> list[Feature]:
    """What a chain says as a whole. The priors speak for a real object, or against it with a sign of -1."""

    def in_sequence(measure: Any, id: str, name: str, unit: str, *prior: tuple[float, float]) -> Feature:
        curve = prior_for(sign, *prior)
        return TrackFeature(
            lambda c: over_time(c, measure(c)), id=id, name=name, unit=unit, distribution=curve
        )

    top_level = Contrast(on=lambda c: c.max(confidence_level(c.boxes)))
    return [
        TrackFeature(lambda c: c.max(c.boxes.confidence), name="top confidence", distribution=top_level),
        TrackFeature(
            lambda c: c.min(c.boxes.range_m), name="nearest range", unit="m", distribution=Contrast()
        ),
        in_sequence(frames_seen, "frames_seen", "detected in", "frames", *_BY_FRAMES_SEEN),
        in_sequence(
            steadiness, "steadiness", "share of its frames with a detection", "", (0.2, -1), (1, 0.7)
        ),
        in_sequence(size_flicker, "size_flicker", "size flicker", "log ratio", (0.03, 0), (0.3, -1.5)),
        in_sequence(heading_flicker, "heading_flicker", "heading flicker", "rad"),
        in_sequence(travel_speed, "speed", "speed", "m/s"),
    ]
