"""Where and what the detector can see, learned from the labels that it does and does not match."""

import numpy as np
from scipy.special import expit, log_expit

from ..geometry import Array
from ..loa import Contrast, Groups, Rule, TrackFeature
from ..scene import NONE, TrackedScene
from ..tracking.bundlers import affinity
from .check import Signal
from .label_tracks import label_tracks, median_log_size
from .plausibility import CLASS, OCCLUSION, PLACE
from .registry import register
from .surroundings import share_inside_labels

_A_BRUSH = 0.015


def detected_share(tracks: Groups) -> Array:
    """Ghosts brush against any box now and then, so doubtful and ill-fitting predictions count for less."""
    scene, rows = tracks.boxes.scene, tracks.boxes.rows
    partner = scene.partner[rows]
    fit = np.interp(affinity(scene.shape[rows], scene.shape[partner]), [0.15, 0.55], [0.2, 1])
    weight = np.where(partner != NONE, fit * np.sqrt(expit(scene.columns["plausibility"][partner])), 0)
    return tracks.sum(weight) / tracks.sum(scene.watched[rows]).clip(1, 25)


@register
class Visibility(Signal):
    """The log odds that the detector sees a label in one frame, given that it knows the object."""

    name = "visibility"
    per_box = True
    learning = "weights"
    rule = Rule([CLASS, *PLACE, OCCLUSION], bias=1.5)

    def targets(self, candidates: Groups) -> Array:
        scene, rows = candidates.boxes.scene, candidates.boxes.rows
        seen = scene.partner[rows] != NONE
        telling = scene.usable[rows] & scene.watched[rows] & candidates.any(seen)[candidates.group]
        return np.where(telling, seen, np.nan)


def _exposure(tracks: Groups) -> Array:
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
            TrackFeature(
                lambda t: t["known class"], name="known class", distribution=Contrast([(0, -10), (1, 0)], 2)
            ),
            TrackFeature(
                lambda t: t.class_index, name="class", distribution=Contrast(levels=True, freedom=2)
            ),
            TrackFeature(
                lambda t: t["strange size"], name="strange size", distribution=Contrast([(3, 0), (8, -3)])
            ),
            TrackFeature(
                lambda t: t.mean(t.boxes["occlusion"]),
                name="occlusion",
                distribution=Contrast([(0.6, 0), (1, -2)]),
            ),
            TrackFeature(_exposure, name="exposure", distribution=Contrast([(-4, -5), (0, -2), (6, 7)], 0.7)),
            TrackFeature(
                lambda t: t.max(t.boxes["visibility"]),
                name="best view",
                distribution=Contrast([(-3, -2), (6, 3)], 0.7),
            ),
        ],
        bias=3.0,
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        tracks = label_tracks(scene)
        telling = tracks.any((scene.usable & scene.watched)[tracks.boxes.rows])
        seen = detected_share(tracks) > _A_BRUSH
        # Of two labels on one object, only one can have the prediction.
        crowded, unseen = np.zeros(len(tracks.group)), ~seen[tracks.group]
        crowded[unseen] = share_inside_labels(scene, tracks.boxes.rows[unseen])
        target = np.where(telling & (tracks.mean(crowded) < 0.3), seen, np.nan)
        sizes = self.norms.predicted_sizes
        unlike = np.sqrt(
            np.square((median_log_size(tracks)[:, None] - sizes.centre) / sizes.scale).mean(axis=2)
        )
        strange = unlike.min(axis=1, where=sizes.centre.any(axis=1), initial=10)
        return tracks.knowing(
            **{
                "target": target,
                "strange size": strange,
                "known class": 1.0 * self.norms.calibration.detected[tracks.class_index],
            }
        )
