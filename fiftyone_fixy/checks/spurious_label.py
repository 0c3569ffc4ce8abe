"""A label on nothing: a track that the detector, the lidar and the ground all disown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, log_expit

from ..geometry import Array, ground_position
from ..loa import Groups, LogScore, Rule, TrackFeature
from ..scene import NONE, TrackedScene
from .check import Check, Stage, fact_as_log_odds
from .detectability import detected_share
from .drafts import Draft, Edits, counted, frames_phrase, range_phrase
from .ending import track_ends
from .label_tracks import label_tracks
from .lidar import evidence_of_object, track_solidity
from .registry import register
from .spread import log_student
from .surroundings import share_inside_labels

_LIVES = (1, 3, 7)  # in frames
_STRAY_LIVES = np.array([0.2, 0.25, 0.25, 0.3])
_PRIOR_LIVES = np.array([0.3, 0.7, 1.5, 17.5])  # in tracks
_STRAYS_SUDDEN = 0.3
_STRAYS_AFLOAT = 0.2
_EGO_RADIUS_M = 0.7


@dataclass(frozen=True)
class Lifetimes:
    """Of the user's label tracks."""

    ending: float  # the usual log chance that a label is an end of its track
    lives: Array  # the share of each length


def _undetected(tracks: Groups) -> Array:
    """Minus the log chance that a real object goes undetected, or a heavy discount if it did not."""
    surprise = np.logaddexp(0, tracks.first(tracks.boxes["detectability"])) * tracks["known class"]
    witnessed = tracks.any(tracks.boxes.scene.watched[tracks.boxes.rows])
    share = tracks["share detected"]
    return witnessed * (np.minimum(surprise, 7) - np.interp(share, [0, 0.02, 0.1, 0.25], [0, 1.5, 4.5, 10]))


def _life(tracks: Groups) -> Array:
    """Each track's length as a position in _LIVES; the last where the scene itself cuts it short."""
    return np.where(
        tracks.any(np.isnan(track_ends(tracks))), len(_LIVES), np.searchsorted(_LIVES, tracks.count)
    )


def _sudden(tracks: Groups, usual: Lifetimes) -> Array:
    """A stray label may come and go in plain view, and in no time; or it may be carried on like any other."""
    surprise = (usual.ending - log_expit(tracks.boxes["ending"])).clip(-1, 1.5)
    abrupt = tracks.sum((track_ends(tracks) == 1) * surprise)
    brief = np.log(_STRAY_LIVES / usual.lives)[_life(tracks)]
    return np.log1p(_STRAYS_SUDDEN * np.expm1(abrupt + brief))


def _afloat(tracks: Groups) -> Array:
    usual = log_student(tracks["height above ground"], tracks["ground spread"])
    careless = log_student(tracks["height above ground"], 1 + tracks["ground spread"])
    return np.log1p(_STRAYS_AFLOAT * np.expm1(careless - usual))


@register
class SpuriousLabel(Check):
    kind = "spurious_label"
    learning = "rate"
    stage = Stage.EXISTENCE
    learned: Lifetimes
    rule = Rule(
        [
            TrackFeature(
                lambda t: t["share detected"], name="share detected", distribution=LogScore(_undetected)
            ),
            TrackFeature(
                lambda t: t["height above ground"],
                name="height above ground",
                unit="m",
                distribution=LogScore(_afloat),
            ),
            # A rider stays on a bicycle, but nothing solid is driven through.
            fact_as_log_odds("share that others pass through", "", (0.15, 0), (0.5, 2)),
            fact_as_log_odds("comes and goes in plain view"),
            TrackFeature(
                lambda t: -np.nan_to_num(evidence_of_object(track_solidity(t), 4.0)),
                name="lidar",
                distribution=LogScore(),
                only_above=-7.0,
            ),
        ]
    )

    def learn(self, scenes: Sequence[TrackedScene]) -> Lifetimes:
        tracks = [label_tracks(scene, usable_only=True) for scene in scenes]
        ending = expit(np.concatenate([[-3.0], *(t.boxes["ending"] for t in tracks)]))
        lives = _PRIOR_LIVES + np.bincount(np.concatenate([_life(t) for t in tracks]), minlength=4)
        return Lifetimes(float(np.log(ending.mean())), lives / lives.sum())

    def candidates(self, scene: TrackedScene) -> Groups:
        tracks, ground = label_tracks(scene), self.norms.standing
        share, classes = detected_share(tracks), tracks.class_index
        suspect = share < 0.25
        inside = np.zeros(len(tracks.group))
        inside[suspect[tracks.group]] = share_inside_labels(scene, tracks.boxes.rows[suspect[tracks.group]])
        boxes = tracks.boxes
        ego = -ground_position(boxes.shape) * np.exp(-1j * boxes.yaw)
        inside[
            (np.abs(ego.real) < boxes.length / 2 + _EGO_RADIUS_M)
            & (np.abs(ego.imag) < boxes.width / 2 + _EGO_RADIUS_M)
            & scene.has_viewpoint
        ] = 1
        return tracks.knowing(
            **{
                "suspect": suspect,
                "known class": self.norms.calibration.detected[classes],
                "share detected": share.clip(max=1),
                "height above ground": tracks.mean(tracks.boxes["above_ground_m"])
                - ground.centre[classes, 0],
                "ground spread": ground.scale[classes, 0],
                "share that others pass through": tracks.max(inside) - tracks.median(inside),
                "comes and goes in plain view": _sudden(tracks, self.learned),
            }
        )

    def draft(self, track: Groups) -> Draft:
        scene, rows, boxes = track.boxes.scene, track.boxes.rows, track.boxes
        label, signs = str(track.label), []
        if scene.watched[rows].any() and track["known class"]:
            signs.append(f"the detector sees it in {np.count_nonzero(scene.partner[rows] != NONE)}")
        if abs(height := track["height above ground"]) > 2.5 * track["ground spread"]:
            signs.append(f"it lies {abs(height):.1f} m {'above' if height > 0 else 'below'} the ground")
        if track["share that others pass through"] > 0.3:
            signs.append("another object passes through it")
        if (stopped := track_solidity(replace(track, single=False))[0]) < 0.3:
            signs.append(f"{1 - stopped:.0%} of the lidar rays that reach it pass through")
        reason = (
            f"This {label} is labelled in {counted(len(rows), 'frame')} ({frames_phrase(boxes.frame)})"
            f"{range_phrase(scene, boxes.shape)}, but {' and '.join(signs) or 'nothing else confirms it'}."
        )
        return Draft.on(boxes, reason, Edits.delete(boxes))
