"""An object that nobody labelled: a chain of predictions like those that labels confirm, with no label."""

import numpy as np
from scipy.special import expit

from ..geometry import NDArrayBool, NDArrayFloat
from ..loa import Contrast, Groups, PriorCurve, Rule, TrackFeature
from ..scene import NONE, TrackedScene
from .chains import chain_features
from .check import Check, Stage, fact
from .drafts import Draft, Edits, counted, frames_phrase, range_phrase
from .label_tracks import label_tracks
from .lidar import lidar_feature
from .proposals import bridged, smoothed
from .registry import register
from .surroundings import share_inside_labels, view_quality

_RUN_ON_S = 4.0  # a chain that outlasts its labels by more may have passed to another object
_CONFIRMED_SHARE = 0.3  # of a chain's boxes matching labels: it is an example of a real object
_BESIDE_LABEL_SHARE = 0.3  # of its footprint inside other labels: it could not have had one of its own


def _best_boxes(chains: Groups) -> NDArrayFloat:
    """The mean plausibility of the better boxes: an object is labelled if it is ever plain to see.

    One box can be lucky, so the mean of few is drawn toward even odds.
    """
    plausibility = chains.boxes["plausibility"]
    weight = expit(plausibility) + 1e-3
    return (chains.sum(weight * plausibility) + 0.5 * np.minimum(chains.mean(plausibility), 0)) / (
        chains.sum(weight) + 0.5
    )


def _near_its_labels(scene: TrackedScene) -> NDArrayBool:
    """Whether each box is on a label track, and not long before or after its labels."""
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
                lambda chains: expit(_best_boxes(chains)),
                id="plausibility_of_its_boxes",
                name="chance that boxes like its best are labelled",
                distribution=Contrast([(-6, -7), (6, 5)], 2, on=_best_boxes),
            ),
            *chain_features(+1),
            fact(
                "share_inside_another_label",
                "share inside another label",
                "",
                PriorCurve((0.1, 0), (0.6, -6)),
            ),
            # Empty air is decisive, but points may be a hedge.
            lidar_feature(PriorCurve((0.02, -6), (0.1, -3.5), (0.3, 0), (0.6, 0.7))),
        ],
        bias=2.0,
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        judged = scene.leads & scene.labelled[scene.frame] & scene.predicted[scene.frame]
        judged &= ~scene.columns["unlabelled_area"] & ~scene.scene.boxes.ignored
        # What a label track adopted is one candidate, and what is left of the same chain another.
        adopted = _near_its_labels(scene)
        chains = Groups.of(scene, np.flatnonzero(judged), (2 * scene.chain + adopted)[judged])
        rows = chains.boxes.rows
        unlabelled = ~chains.first(adopted[rows])
        matched = chains.mean(1.0 * (scene.partner[rows] != NONE))
        # A chain that spends most of its time in ignored regions is the rim of something ignored.
        whole = np.bincount(scene.chain[scene.leads], scene.scene.boxes.ignored[scene.leads], len(scene))
        unlabelled_here = unlabelled & (whole[chains.first(scene.chain[rows])] <= chains.count)
        target = np.where(unlabelled_here, 0.0, np.where(matched >= _CONFIRMED_SHARE, 1.0, np.nan))
        inside = chains.mean(share_inside_labels(chains, unlabelled))
        telling = chains.any(scene.usable[rows]) & (inside < _BESIDE_LABEL_SHARE)
        return chains.knowing(
            suspect=unlabelled_here,
            target=np.where(telling, target, np.nan),
            share_inside_another_label=inside,
        )

    def draft(self, chain: Groups) -> Draft:
        scene, rows, boxes = chain.boxes.scene, chain.boxes.rows, chain.boxes
        weight = expit(boxes["plausibility"])
        meant = np.bincount(boxes.class_index, weight).argmax()
        label = self.norms.label_name(boxes.one(int(np.argmax(boxes.class_index == meant))))
        sure = boxes.confidence[~np.isnan(boxes.confidence)]
        reason = (
            f"No label on a {label} that the {scene.scene.seen_by} sees in {counted(len(rows), 'frame')} "
            f"({frames_phrase(boxes.frame)}){range_phrase(scene, boxes.shape)}"
            + (f", with mean confidence {sure.mean():.2f}." if len(sure) else ".")
        )
        frame, shape = bridged(scene, boxes.frame, smoothed(scene, rows, weight))
        proposed = Edits("add", frame, shape, [label] * len(frame))
        # At either end of its chain, an object is on its way into or out of sight.
        inward = np.minimum(np.arange(len(rows)), np.arange(len(rows))[::-1]) / len(rows)
        clarity = 3 * weight + view_quality(scene, rows) + 4 * inward.clip(max=0.25)
        return Draft.on(boxes, reason, proposed, label=label, clarity=clarity)
