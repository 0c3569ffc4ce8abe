"""How likely one prediction, by itself, is to be something that labellers label."""

import numpy as np

from ..geometry import NDArrayBool, NDArrayFloat
from ..loa import Contrast, Feature, Groups, ObservationFeature, Observations, Rule
from ..scene import NONE, TrackedScene
from .chains import confidence_level, prior_for
from .check import Signal
from .norms import Norms
from .registry import register

PLACE = (
    ObservationFeature(lambda box: box.range_m, id="range", name="range", unit="m", distribution=Contrast()),
    ObservationFeature(
        lambda box: box["margin_m"],
        id="distance_from_the_edge",
        name="distance from the edge of the labelled area",
        unit="m",
        distribution=Contrast(),
    ),
)
CLASS = ObservationFeature(lambda box: box.class_index, name="class", distribution=Contrast(levels=True))
OCCLUSION = ObservationFeature(lambda box: box["occlusion"], name="occlusion", distribution=Contrast())


def detector_agreement(boxes: Observations) -> NDArrayFloat:
    """The share of the other detectors that see the same object; NaN with a single detector."""
    scene = boxes.scene
    sources = scene.scene.sources
    known = scene.scene.frames.known[:, [s.stored and not s.human for s in sources]].sum(axis=1)[boxes.frame]
    if known.max(initial=0) < 2:
        return np.full(len(boxes), np.nan)
    rows = np.flatnonzero(~(scene.human | scene.sensed))
    pairs = np.unique(scene.leader[rows] * len(sources) + scene.scene.boxes.source[rows])
    seeing = np.bincount(pairs // len(sources), minlength=len(scene))[scene.leader[boxes.rows]]
    return np.where(known > 1, (seeing - 1) / np.maximum(known - 1, 1), np.nan)


def comparable(scene: TrackedScene) -> NDArrayBool:
    """The boxes that lie where labellers would have labelled a real object."""
    return scene.usable & scene.labelled[scene.frame] & ~scene.columns["unlabelled_area"]


def sureness(boxes: Observations, norms: Norms) -> NDArrayFloat:
    """The confidence's rank, with nothing fitted; 0 for a class that nobody labels."""
    return np.nan_to_num(boxes.confidence_rank, nan=1) * (norms.label_tracks[boxes.class_index] > 0)


def box_features(sign: int) -> list[Feature]:
    """What one box says by itself."""
    by_level = prior_for(sign, (0, -1.2), (1, 0), (3, 1), (5, 1.5), freedom=2.5, on=confidence_level)
    by_class = Contrast(levels=True, on=lambda box: box.scene.class_index[box.rows])
    return [
        ObservationFeature(lambda box: box.confidence, name="confidence", distribution=by_level),
        ObservationFeature(lambda box: box.label, name="class", distribution=by_class),
        *PLACE,
        ObservationFeature(
            lambda box: box["size_misfit"],
            id="odd_size",
            name="size against its class",
            unit="standard deviations",
            distribution=prior_for(sign, (1.5, 0), (6, -2)),
        ),
        ObservationFeature(
            lambda box: box["above_ground_m"],
            name="height above ground",
            unit="m",
            distribution=prior_for(sign, (-2, -1.5), (-0.4, 0), (0.4, 0), (2, -1.5)),
        ),
        ObservationFeature(
            detector_agreement,
            id="detectors_agreeing",
            name="share of the other detectors that see it",
            distribution=prior_for(sign, (0, -1), (1, 1)),
        ),
    ]


@register
class Plausibility(Signal):
    name = "plausibility"
    per_box = True
    learning = "hidden"  # or a careless vendor would make every prediction look doubtful
    rule = Rule([*box_features(+1), OCCLUSION], bias=1.0)

    def candidates(self, scene: TrackedScene) -> Groups:
        rows = np.flatnonzero(scene.leads)
        return Groups.of(scene, rows, scene.chain[rows])

    def targets(self, candidates: Groups) -> NDArrayFloat:
        scene, rows = candidates.boxes.scene, candidates.boxes.rows
        return np.where(comparable(scene)[rows], scene.partner[rows] != NONE, np.nan)

    def plainness(self, candidates: Groups) -> NDArrayFloat:
        return sureness(candidates.boxes, self.norms)
