"""Where and what the detector can see, learned from the labels that it does and does not match."""

import numpy as np
from scipy.special import expit, log_expit

from ..estimate import label_tracks
from ..estimate.matching import detections
from ..geometry import NDArrayBool, NDArrayFloat
from ..loa import Contrast, Groups, Rule, TrackFeature
from ..scene import NONE, TrackedScene, once_per_scene
from ..tracking.bundlers import affinity
from .check import Signal, fact
from .label_tracks import median_log_size
from .plausibility import CLASS, OCCLUSION, PLACE
from .registry import register
from .surroundings import share_inside_labels

_A_BRUSH = 0.015  # of a track detected: any less is a ghost passing by
_TELLING_FRAMES = 25  # a track's further frames do not water down its sightings
_BESIDE_SHARE = 0.6  # of its frames with a plain prediction alongside; fewer happen by chance in a crowd
_CROWDED_SHARE = 0.3  # of its footprint inside other labels, which may have taken its prediction


@once_per_scene
def sightings(scene: TrackedScene) -> NDArrayFloat:
    """For each label, from 0 to 1, how far a prediction confirms it.

    Ghosts brush against any box now and then, so doubtful and ill-fitting predictions count for less.
    """
    rows, weight = np.flatnonzero(scene.human & (scene.partner != NONE)), np.zeros(len(scene))
    partner = scene.partner[rows]
    fit = np.interp(affinity(scene.shape[rows], scene.shape[partner]), [0.15, 0.55], [0.2, 1])
    weight[rows] = fit * np.sqrt(expit(scene.columns["plausibility"][partner]))
    return weight


def detected_share(tracks: Groups) -> NDArrayFloat:
    scene, rows = tracks.boxes.scene, tracks.boxes.rows
    return tracks.sum(sightings(scene)[rows]) / tracks.sum(scene.watched[rows]).clip(1, _TELLING_FRAMES)


def runs_beside(tracks: Groups) -> NDArrayBool:
    """Whether the detector sees each one's object beside it. Then its box is off, and no ghost."""
    scene, rows = tracks.boxes.scene, tracks.boxes.rows
    seen = detections(scene)[rows]
    beside = seen != NONE
    return tracks.mean(np.where(beside, expit(scene.columns["plausibility"][seen]), 0)) > _BESIDE_SHARE


@register
class Visibility(Signal):
    """The log odds that the detector sees a label in one frame, given that it knows the object."""

    name = "visibility"
    per_box = True
    learning = "weights"
    rule = Rule([CLASS, *PLACE, OCCLUSION], bias=1.5)

    def targets(self, candidates: Groups) -> NDArrayFloat:
        scene, rows = candidates.boxes.scene, candidates.boxes.rows
        seen = scene.partner[rows] != NONE
        telling = scene.usable[rows] & scene.watched[rows] & candidates.any(seen)[candidates.group]
        return np.where(telling, seen, np.nan)


def _exposure(tracks: Groups) -> NDArrayFloat:
    """How surprising it would be to miss it in every frame, were frames independent; as a logarithm."""
    boxes = tracks.boxes
    return np.log(0.01 - tracks.sum(log_expit(-boxes["visibility"]) * boxes.scene.watched[boxes.rows]))


@register
class Detectability(Signal):
    """The log odds that the detector sees a labelled track like this one at all."""

    name = "detectability"
    learning = "hidden"
    rule = Rule(
        [
            fact("known_class", "known class", "", Contrast([(0, -10), (1, 0)], 2)),
            TrackFeature(
                lambda t: t.class_index, name="class", distribution=Contrast(levels=True, freedom=2)
            ),
            fact(
                "strange_size", "size against any class", "standard deviations", Contrast([(3, 0), (8, -3)])
            ),
            fact("occlusion", "occlusion", "", Contrast([(0.6, 0), (1, -2)])),
            fact("exposure", "exposure", "", Contrast([(-4, -5), (0, -2), (6, 7)], 0.7)),
            fact("best_view", "best view", "log odds", Contrast([(-3, -2), (6, 3)], 0.7)),
        ],
        bias=3.0,
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        tracks = label_tracks(scene)
        telling = tracks.any((scene.usable & scene.watched)[tracks.boxes.rows])
        seen = detected_share(tracks) > _A_BRUSH
        crowded = share_inside_labels(tracks, ~seen)
        target = np.where(telling & (tracks.mean(crowded) < _CROWDED_SHARE), seen, np.nan)
        sizes = self.norms.predicted_sizes
        known = sizes.centre.any(axis=1)
        unlike = (median_log_size(tracks)[:, None] - sizes.centre[known]) / sizes.scale[known]
        return tracks.knowing(
            target=target,
            known_class=1.0 * self.norms.calibration.detected[tracks.class_index],
            strange_size=np.sqrt(np.square(unlike).mean(axis=2)).min(axis=1, initial=10),
            occlusion=tracks.mean(tracks.boxes["occlusion"]),
            exposure=_exposure(tracks),
            best_view=tracks.max(tracks.boxes["visibility"]),
        )
