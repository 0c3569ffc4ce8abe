"""What is normal in this dataset, as every check needs it, and the columns that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import Self

from ..estimate import Estimate, Noise, Priors, label_tracks, read_witnesses
from ..estimate.spread import Spread
from ..geometry import HEIGHT, SIZE, NDArrayBool, NDArrayFloat, NDArrayInt, Z
from ..loa import Observations
from ..scene import NONE, TrackedScene, once_per_scene
from ..tracking import Calibration
from .area import LabelledArea
from .classes import ClassModel
from .surroundings import Horizon, height_above_ground

_PRIOR_CLASS_SPREAD = np.array([0.2, 0.15, 0.15])  # of log length, width and height
_LEAST_CLASS_SPREAD = 0.04
_PRIOR_STANDING_M, _LEAST_STANDING_M = np.array([0.3]), 0.1  # the spread of tracks' heights above the ground
_CONFIDENT_RANK = 0.5
_MOST_SIZES = 10_000


@dataclass(frozen=True)
class Norms:
    calibration: Calibration
    area: LabelledArea
    ground_m: float  # the usual height of a box's floor
    standing: Spread  # of a label track's height above the ground
    classes: ClassModel
    label_tracks: NDArrayInt  # how many of each class; 0 in the last slot, which is no one class
    predicted_sizes: Spread  # of log length, width and height, for predictions that match a label
    noise: Noise

    @property
    def class_count(self) -> int:
        """With the slot for classes never seen."""
        return len(self.label_tracks)

    @classmethod
    def learn(cls, scenes: Sequence[TrackedScene], calibration: Calibration) -> Self:
        count = len(calibration.classes) + 1
        tracks = [label_tracks(scene, usable_only=True) for scene in scenes]
        classes = np.concatenate([t.boxes.scene.class_index[t.first(t.boxes.rows)] for t in tracks])

        sound = [np.flatnonzero(_solid_predictions(scene) & scene.usable) for scene in scenes]
        found = np.concatenate([s.shape[rows] for s, rows in zip(scenes, sound, strict=True)])
        found_classes = np.concatenate([s.class_index[rows] for s, rows in zip(scenes, sound, strict=True)])
        every = 1 + len(found) // _MOST_SIZES
        solid = np.concatenate([found, *(t.boxes.shape for t in tracks)])
        ground_m = float(np.median(solid[:, Z] - solid[:, HEIGHT] / 2)) if len(solid) else 0.0
        heights = [
            t.mean(height_above_ground(s, s.human, ground_m)[t.boxes.rows])
            for s, t in zip(scenes, tracks, strict=True)
        ]
        standing = Spread.fit(np.concatenate(heights)[:, None], classes, count, _PRIOR_STANDING_M, trust=10)

        return cls(
            calibration=calibration,
            area=LabelledArea.learn(scenes),
            ground_m=ground_m,
            standing=Spread(standing.centre, standing.scale.clip(_LEAST_STANDING_M)),
            classes=ClassModel.learn(scenes, calibration.stands_for.T & calibration.predicted),
            label_tracks=np.append(np.bincount(classes, minlength=count)[:-1], 0),
            predicted_sizes=_class_sizes(np.log(found[::every, SIZE]), found_classes[::every], count),
            noise=Noise.learn([], count),
        )

    def with_noise(self, scenes: Sequence[TrackedScene]) -> Self:
        """Learned from scenes that every witness has read, and that have these norms' columns."""
        readings = [(scene, read_witnesses(scene, self.calibration)) for scene in scenes]
        return replace(self, noise=Noise.learn(readings, self.class_count))

    def estimate(self, scene: TrackedScene) -> Estimate:
        """What each of its objects is, by all witnesses. Every check shares it."""
        return _estimate(scene, self)

    def add_columns(self, scene: TrackedScene) -> None:
        """Measures every box against these norms."""
        classes = scene.class_index
        confident = scene.leads & ~(scene.rank < _CONFIDENT_RANK)
        sizes = self.predicted_sizes
        misfit = (np.log(scene.shape[:, SIZE]) - sizes.centre[classes]) / sizes.scale[classes]
        seen = sizes.centre[classes].any(axis=1)
        nowhere = np.full(len(scene), np.nan)
        above = np.where(
            scene.human,
            height_above_ground(scene, scene.human, self.ground_m),
            height_above_ground(scene, confident, self.ground_m),
        )
        horizon = Horizon(scene, scene.human | (confident & (scene.partner == NONE)))
        scene.columns.update(
            meant_class=np.where(scene.human, classes, self.calibration.usual_label[classes]),
            size_misfit=np.where(seen, np.sqrt((misfit**2).mean(axis=1)), np.nan),
            above_ground_m=above,
            occlusion=horizon.occlusion(scene.shape, scene.frame),
            margin_m=self.area.margin_m(scene.shape) if scene.has_viewpoint else nowhere,
            remoteness=self.area.remoteness(scene),
            unlabelled_area=self.area.excludes(scene.shape) & scene.has_viewpoint,
        )

    def class_name(self, number: int) -> str:
        return self.calibration.spellings[number]

    def label_name(self, box: Observations) -> str:
        """One box's class, in the labels' words."""
        known = not box.is_human and box.class_index < len(self.calibration.classes)
        return self.class_name(int(box.class_index)) if known else str(box.label)


@once_per_scene
def _estimate(scene: TrackedScene, norms: Norms) -> Estimate:
    priors = Priors(norms.calibration, norms.classes, norms.standing, norms.label_tracks)
    return Estimate(scene, priors, norms.noise)


def _solid_predictions(scene: TrackedScene) -> NDArrayBool:
    """Those that a label confirms or, where nothing is labelled, the more confident half."""
    return scene.leads & ((scene.partner != NONE) if scene.human.any() else ~(scene.rank < _CONFIDENT_RANK))


def _class_sizes(log_sizes: NDArrayFloat, classes: NDArrayInt, count: int) -> Spread:
    """Classes differ too much for the pool to stand in for one, so each leans on the prior instead."""
    own = [log_sizes[classes == number] for number in range(count)]
    each = [Spread.fit(s, np.zeros(len(s), int), 1, _PRIOR_CLASS_SPREAD, trust=6, quantile=0.7) for s in own]
    scale = np.vstack([spread.scale for spread in each]).clip(_LEAST_CLASS_SPREAD)
    return Spread(np.vstack([spread.centre for spread in each]), scale)
