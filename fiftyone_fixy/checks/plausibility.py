"""How likely one prediction, by itself, is to be something that labellers label."""

from typing import Any

import numpy as np

from ..geometry import HEIGHT, WIDTH, Array, ground_position
from ..loa import Contrast, Feature, Groups, ObservationFeature, Observations, Rule
from ..scene import NONE, TrackedScene
from .check import Signal
from .registry import register

PLACE = (
    ObservationFeature(lambda box: box.range_m, name="range", unit="m", distribution=Contrast()),
    ObservationFeature(
        lambda box: box["margin_m"], name="distance from the edge", unit="m", distribution=Contrast()
    ),
)
CLASS = ObservationFeature(lambda box: box.class_index, name="class", distribution=Contrast(levels=True))
OCCLUSION = ObservationFeature(lambda box: box["occlusion"], name="occlusion", distribution=Contrast())


def apparent_size(shape: Array) -> Array:
    """The logarithm of the angle that each box fills, seen from the origin."""
    return np.log(np.sqrt(shape[:, WIDTH] * shape[:, HEIGHT]) / (np.abs(ground_position(shape)) + 1))


APPARENT_SIZE = ObservationFeature(
    lambda box: apparent_size(box.shape) * (1.0 if box.scene.has_viewpoint else np.nan),
    name="apparent size",
    distribution=Contrast(),
)


def detector_agreement(boxes: Observations) -> Array:
    """The share of the other detectors that see the same object; NaN with a single detector."""
    scene = boxes.scene
    sources = scene.scene.sources
    known = scene.scene.frames.known[:, [not source.human for source in sources]].sum(axis=1)[boxes.frame]
    if known.max(initial=0) < 2:
        return np.full(len(boxes), np.nan)
    rows = np.flatnonzero(~scene.human)
    pairs = np.unique(scene.leader[rows] * len(sources) + scene.scene.boxes.source[rows])
    seeing = np.bincount(pairs // len(sources), minlength=len(scene))[scene.leader[boxes.rows]]
    return np.where(known > 1, (seeing - 1) / np.maximum(known - 1, 1), np.nan)


def confidence_level(boxes: Observations) -> Array:
    """The confidence's rank, stretched at the top, where detectors tell sure from very sure."""
    return -np.log2(1.03 - boxes.confidence_rank)


def box_features(sign: int) -> list[Feature]:
    """What one box says by itself. The priors speak for a real object, or against it with a sign of -1."""

    def curve(*points: tuple[float, float], **options: Any) -> Contrast:
        return Contrast([(value, sign * log_odds) for value, log_odds in points], **options)

    return [
        ObservationFeature(
            confidence_level,
            name="confidence",
            distribution=curve((0, -1.2), (1, 0), (3, 1), (5, 1.5), freedom=2.5),
        ),
        ObservationFeature(
            lambda box: box.scene.class_index[box.rows], name="class", distribution=Contrast(levels=True)
        ),
        *PLACE,
        ObservationFeature(
            lambda box: box["size_misfit"], name="odd size", distribution=curve((1.5, 0), (6, -2))
        ),
        ObservationFeature(
            lambda box: box["above_ground_m"],
            name="height above ground",
            unit="m",
            distribution=curve((-2, -1.5), (-0.4, 0), (0.4, 0), (2, -1.5)),
        ),
        ObservationFeature(
            detector_agreement, name="detectors agreeing", distribution=curve((0, -1), (1, 1))
        ),
    ]


@register
class Plausibility(Signal):
    name = "plausibility"
    per_box = True
    learning = "weights"
    rule = Rule(
        [*box_features(+1), OCCLUSION],
        bias=1.0,
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        rows = np.flatnonzero(scene.leads)
        return Groups.of(scene, rows, scene.chain[rows])

    def targets(self, candidates: Groups) -> Array:
        scene, rows = candidates.boxes.scene, candidates.boxes.rows
        telling = (scene.usable & scene.labelled[scene.frame] & ~scene.columns["unlabelled_area"])[rows]
        return np.where(telling, scene.partner[rows] != NONE, np.nan)
