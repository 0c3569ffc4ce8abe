"""An object that nobody labelled: a chain of predictions like those that labels confirm, with no label."""

import numpy as np
from scipy.special import expit

from ..geometry import Array
from ..loa import Contrast, Groups, LogScore, Rule, TrackFeature
from ..scene import NONE, TrackedScene
from .chains import chain_features
from .check import Check, Stage
from .drafts import Draft, Edits, counted, frames_phrase, range_phrase
from .label_tracks import label_tracks
from .lidar import evidence_of_object, track_solidity
from .plausibility import confidence_level
from .proposals import bridged, smoothed
from .registry import register
from .surroundings import share_inside_labels, view_quality

_RUN_ON_S = 4.0


def _best_boxes(chains: Groups) -> Array:
    """The mean plausibility of the better boxes: an object is labelled if it is ever plain to see.

    One box can be lucky, so the mean of few is drawn toward even odds.
    """
    plausibility = chains.boxes["plausibility"]
    weight = expit(plausibility) + 1e-3
    return (chains.sum(weight * plausibility) + 0.5 * np.minimum(chains.mean(plausibility), 0)) / (
        chains.sum(weight) + 0.5
    )


def _near_its_labels(scene: TrackedScene) -> Array:
    """Whether each box is on a label track, and not long before or after its labels.

    A chain that runs on for long may have passed to another object, and lacks labels either way.
    """
    tracks = label_tracks(scene)
    span = np.full((2, len(scene)), np.nan)
    span[:, tracks.first(scene.track[tracks.boxes.rows])] = (
        tracks.first(tracks.boxes.time_s),
        tracks.last(tracks.boxes.time_s),
    )
    first_s, last_s = span[:, scene.track]
    return (scene.time_s > first_s - _RUN_ON_S) & (scene.time_s < last_s + _RUN_ON_S)


@register
class MissingTrack(Check):
    kind = "missing_track"
    learning = "hidden"
    rate_multiple = 2.5  # the rate is learned on the plainest objects, and labellers miss others more often
    stage = Stage.MISSING + 2
    discounted_by_share = True
    rule = Rule(
        [
            TrackFeature(
                _best_boxes, name="plausibility of its boxes", distribution=Contrast([(-6, -7), (6, 5)], 2)
            ),
            TrackFeature(
                lambda chains: chains.max(confidence_level(chains.boxes)),
                name="top confidence",
                distribution=Contrast(),
            ),
            TrackFeature(
                lambda chains: chains.min(chains.boxes.range_m),
                name="nearest range",
                unit="m",
                distribution=Contrast(),
            ),
            *chain_features(+1),
            TrackFeature(
                lambda chains: chains["inside_label"],
                name="share inside another label",
                distribution=LogScore(lambda chains: np.interp(chains["inside_label"], [0.1, 0.6], [0, -6])),
            ),
            TrackFeature(
                lambda chains: np.nan_to_num(evidence_of_object(track_solidity(chains), 0.7)),
                name="lidar",
                distribution=LogScore(),
                only_above=-3.5,
            ),
        ],
        bias=2.0,
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        judged = scene.leads & scene.labelled[scene.frame] & scene.predicted[scene.frame]
        judged &= ~scene.columns["unlabelled_area"] & ~scene.scene.boxes.ignored
        # What a label track adopted is one candidate, and what is left of the same chain another.
        rows = np.flatnonzero(judged)
        adopted = _near_its_labels(scene)
        chains = Groups.of(scene, rows, 2 * scene.chain[rows] + adopted[rows])
        rows = chains.boxes.rows
        unlabelled = ~chains.first(adopted[rows])
        matched = chains.mean(1.0 * (scene.partner[rows] != NONE))
        # A chain that spends most of its time in ignored regions is the rim of something ignored.
        whole = np.bincount(scene.chain[scene.leads], scene.scene.boxes.ignored[scene.leads], len(scene))
        unlabelled_here = unlabelled & (whole[chains.first(scene.chain[rows])] <= chains.count)
        target = np.where(unlabelled_here, 0.0, np.where(matched >= 0.3, 1.0, np.nan))
        inside = np.zeros(len(rows))
        inside[unlabelled[chains.group]] = share_inside_labels(scene, rows[unlabelled[chains.group]])
        inside = chains.mean(inside)
        telling = chains.any(scene.usable[rows]) & (inside < 0.3)
        return chains.knowing(
            suspect=unlabelled_here, target=np.where(telling, target, np.nan), inside_label=inside
        )

    def draft(self, chain: Groups) -> Draft:
        scene, rows, boxes = chain.boxes.scene, chain.boxes.rows, chain.boxes
        weight = expit(boxes["plausibility"])
        meant = np.bincount(boxes.class_index, weight).argmax()
        label = self.norms.label_name(boxes.one(int(np.argmax(boxes.class_index == meant))))
        sure = boxes.confidence[~np.isnan(boxes.confidence)]
        reason = (
            f"No label on a {label} detected in {counted(len(rows), 'frame')} ({frames_phrase(boxes.frame)})"
            f"{range_phrase(scene, boxes.shape)}"
            + (f", with mean confidence {sure.mean():.2f}." if len(sure) else ".")
        )
        frame, shape = bridged(scene, boxes.frame, smoothed(scene, rows, weight))
        proposed = Edits("add", frame, shape, [label] * len(frame))
        # At either end of its chain, an object is on its way into or out of sight.
        inward = np.minimum(np.arange(len(rows)), np.arange(len(rows))[::-1]) / len(rows)
        clarity = 3 * weight + view_quality(scene, rows) + 4 * inward.clip(max=0.25)
        return Draft.on(boxes, reason, proposed, label=label, clarity=clarity)
