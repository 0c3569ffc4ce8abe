"""A label on nothing: a track that the detector, the lidar and the ground all disown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..estimate import label_tracks
from ..estimate.spread import log_student
from ..geometry import NDArrayBool, NDArrayFloat, NDArrayInt
from ..loa import Groups, LogScore, PriorCurve, Rule
from ..phrases import counted
from ..scene import NONE, TrackedScene
from .camera import camera_feature, existence_log_odds, share_seen
from .check import Check, Stage, fact
from .detectability import detected_share, runs_beside
from .drafts import Draft, Edits, frames_phrase, range_phrase
from .lidar import ON_NOTHING, Returns, lidar_feature, solidity
from .registry import register
from .surroundings import covers_ego, share_inside_labels

_LIVES = (1, 3, 7)  # in frames: where one band of track lengths ends and the next begins
_STRAY_LIVES = np.array([0.2, 0.25, 0.25, 0.3])  # the share of stray labels in each band
_PRIOR_LIVES = np.array([0.3, 0.7, 1.5, 17.5])  # sound tracks assumed in each
_STRAYS_SUDDEN = 0.3  # the share of stray labels that are not carried on
_STRAYS_AFLOAT = 0.2  # and the share drawn without regard to the ground
_KNOWN_GROUND_M, _UNKNOWN_SLOPE = 50.0, 0.03  # further away, few boxes tell where the ground is
_CONFIRMED_SHARE = 0.25  # of its frames detected: it is real
_SUREST_MISS = 7.0  # log odds: any detector misses some plain objects
_PASSED_THROUGH = "share_that_others_pass_through"


@dataclass(frozen=True)
class Lifetimes:
    """Of the user's label tracks."""

    lives: NDArrayFloat  # the share of each length
    returns: Returns | None = None  # a model without it judges by rays alone
    ego_labelled: bool = False  # as where the labels of several vehicles are merged


def _undetected(tracks: Groups) -> NDArrayFloat:
    """Minus the log chance that a real object goes undetected, or a heavy discount if it did not."""
    surprise = np.logaddexp(0, tracks.first(tracks.boxes["detectability"])) * tracks["known_class"]
    witnessed = tracks.any(tracks.boxes.scene.watched[tracks.boxes.rows])
    discount = np.interp(tracks["support"], [0, 0.02, 0.1, _CONFIRMED_SHARE], [0, 1.5, 4.5, 10])
    return witnessed * (np.minimum(surprise, _SUREST_MISS) - discount)


def _is_ego(tracks: Groups) -> NDArrayBool:
    return tracks.mean(1.0 * covers_ego(tracks.boxes.scene, tracks.boxes.shape)) > 0.5


def _life(tracks: Groups) -> NDArrayInt:
    """Each track's length as a position in _LIVES; the last where the scene itself cuts it short."""
    scene = tracks.boxes.scene
    place = (np.cumsum(scene.labelled) - 1)[tracks.boxes.frame]
    cut_short = tracks.any((place <= 0) | (place >= scene.labelled.sum() - 1)) | (not scene.scene.sequential)
    return np.where(cut_short, len(_LIVES), np.searchsorted(_LIVES, tracks.count))


def _brief(tracks: Groups) -> NDArrayFloat:
    """A stray label may come and go in no time, or it may be carried on like any other."""
    return np.log1p(_STRAYS_SUDDEN * (_STRAY_LIVES[_life(tracks)] / tracks["share_as_long"] - 1))


def _afloat(tracks: Groups) -> NDArrayFloat:
    usual = log_student(tracks["height_above_ground"], tracks["ground_spread"])
    careless = log_student(tracks["height_above_ground"], 1 + tracks["ground_spread"])
    return np.log1p(_STRAYS_AFLOAT * np.expm1(careless - usual))


def _on_nothing(tracks: Groups) -> NDArrayFloat:
    """Rays pass through it, or never hit it, or hit only something larger."""
    by_rays = np.nan_to_num(ON_NOTHING.curve.at(solidity(tracks)))
    unusual = tracks["never_hit"] + tracks["part_of_more"]
    return np.where(unusual > 0, np.maximum(by_rays, unusual), by_rays)


@register
class SpuriousLabel(Check):
    kind = "spurious_label"
    learning = "rate"
    stage = Stage.EXISTENCE
    learned: Lifetimes
    rule = Rule(
        [
            fact("share_detected", "share of its frames detected", "", LogScore(_undetected)),
            fact("height_above_ground", "height above ground", "m", LogScore(_afloat)),
            # A rider stays on a bicycle, but nothing solid is driven through.
            fact(_PASSED_THROUGH, "share that others pass through", "", PriorCurve((0.15, 0), (0.5, 2))),
            fact("comes_and_goes_in_plain_view", "labelled in", "frames", LogScore(_brief)),
            # Whoever keeps a label up for long is likely to be looking at something.
            fact("kept_up", "kept up for", "frames", PriorCurve((25, 0), (100, -1.5))),
            lidar_feature(LogScore(_on_nothing)),
            camera_feature(-4, 5, sign=-1),
        ]
    )

    def learn(self, scenes: Sequence[TrackedScene]) -> Lifetimes:
        tracks = [label_tracks(scene, usable_only=True) for scene in scenes]
        lives = _PRIOR_LIVES + np.bincount(np.concatenate([_life(t) for t in tracks]), minlength=4)
        with_ego = sum(bool(_is_ego(each).any()) for each in tracks)
        returns = Returns.learn(tracks, self.norms.class_count)
        return Lifetimes(lives / lives.sum(), returns, with_ego > max(len(scenes) / 2, 1))

    def candidates(self, scene: TrackedScene) -> Groups:
        tracks, ground = label_tracks(scene), self.norms.standing
        share, classes = np.maximum(detected_share(tracks), 1.0 * runs_beside(tracks)), tracks.class_index
        share = np.maximum(share, tracks.mean(1.0 * tracks.boxes["part_of_a_prediction"]))
        suspect = share < _CONFIRMED_SHARE
        inside = share_inside_labels(tracks, suspect)
        boxes = tracks.boxes
        inside[covers_ego(scene, boxes.shape)] = 1
        far_m = np.nan_to_num(tracks.mean(boxes.range_m) - _KNOWN_GROUND_M).clip(0)
        returns = self.learned.returns
        never_hit, part_of_more = returns.log_odds(tracks).T if returns else np.zeros((2, len(tracks)))
        return tracks.knowing(
            never_hit=never_hit,
            part_of_more=part_of_more,
            suspect=suspect & ~(_is_ego(tracks) & self.learned.ego_labelled),
            is_ego=_is_ego(tracks),
            known_class=self.norms.calibration.detected[classes],
            support=share,
            share_detected=tracks.mean(1.0 * (scene.partner[boxes.rows] != NONE)),
            height_above_ground=tracks.mean(boxes["above_ground_m"]) - ground.centre[classes, 0],
            ground_spread=np.hypot(ground.scale[classes, 0], _UNKNOWN_SLOPE * far_m),
            share_that_others_pass_through=tracks.max(inside) - tracks.median(inside),
            kept_up=np.where(_is_ego(tracks), np.nan, tracks.count),
            comes_and_goes_in_plain_view=tracks.count,
            share_as_long=self.learned.lives[_life(tracks)],
        )

    def draft(self, track: Groups) -> Draft:
        scene, rows, boxes = track.boxes.scene, track.boxes.rows, track.boxes
        label, signs = track.label, []
        if scene.watched[rows].any() and track["known_class"]:
            signs.append(f"the detector sees it in {np.count_nonzero(scene.partner[rows] != NONE)}")
        if abs(height := track["height_above_ground"]) > 2.5 * track["ground_spread"]:
            signs.append(f"it lies {abs(height):.1f} m {'above' if height > 0 else 'below'} the ground")
        if track["is_ego"]:
            signs.append("it lies on the ego vehicle itself")
        elif track[_PASSED_THROUGH] > 0.3:
            signs.append("another object passes through it")
        if (stopped := solidity(replace(track, single=False))[0]) < 0.3:
            signs.append(f"{1 - stopped:.0%} of the lidar rays that reach it pass through")
        elif track["never_hit"]:
            signs.append("the lidar has no points on it")
        elif track["part_of_more"]:
            signs.append("its lidar points are part of something larger, such as a wall or a hedge")
        if existence_log_odds(replace(track, single=False))[0] < -1:
            signs.append(f"the camera sees it in {share_seen(track):.0%} of its pictures")
        reason = (
            f"This {label} is labelled in {counted(len(rows), 'frame')} ({frames_phrase(boxes.frame)})"
            f"{range_phrase(scene, boxes.shape)}, but {' and '.join(signs) or 'nothing else confirms it'}."
        )
        return Draft.on(boxes, reason, Edits.delete(boxes))
