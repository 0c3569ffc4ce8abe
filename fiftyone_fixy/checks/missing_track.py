"""An object that nobody labelled: a chain of predictions like those that labels confirm, with no label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..estimate import evidenced
from ..geometry import NDArrayBool, NDArrayFloat, NDArrayInt
from ..loa import Contrast, Groups, Observations, PriorCurve, Rule, TrackFeature
from ..phrases import counted
from ..scene import NONE, TrackedScene
from .area import REMOTENESS
from .camera import camera_feature
from .chains import chain_features, over_time
from .check import Check, Stage, fact
from .drafts import Draft, frames_phrase, range_phrase
from .ignored import additions
from .key_frames import in_picture, with_points
from .label_tracks import barely_labelled
from .lidar import SIGHTED, lidar_feature
from .plausibility import sureness
from .registry import register
from .surroundings import share_inside_labels, view_quality
from .unlabelled import object_of, with_objects

_RUN_ON_S = 4.0  # a chain that outlasts its labels by more may have passed to another object
_BY_PLAIN_FRAMES = ((0, -1), (1, -0.1), (4, 0.3), (10, 1.3), (30, 2.5), (100, 3))  # log odds
_UNSURE_SHARE = 0.35  # of the predictions on labels; the rest set the standard for "sure"
_BESIDE_S = 1.0  # added boxes join up with labels that are no further away
_DUE = 1.2  # log odds of a label being due on a middling prediction of a real object
_CONFIRMED_SHARE = 0.3  # of a chain's boxes matching labels: it is an example of a real object
_BESIDE_LABEL_SHARE = 0.3  # of its footprint inside other labels: it could not have had one of its own


@dataclass(frozen=True)
class Confirmed:
    """Of the predictions that lie on labels."""

    sure_rank: float  # the confidence rank that most of them exceed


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
    """Whether each box is on a label track, not long before or after one of its labels, and in no long gap.

    If the labels on either side of such a gap are one object's, the gap's own finding explains these boxes.
    """
    scene_s = np.max(scene.time_s, initial=0)
    moment = scene.track * 2 * (scene_s + _RUN_ON_S) + scene.time_s
    labels = np.concatenate([[-np.inf], np.sort(moment[scene.human]), [np.inf]])
    since_s = moment - labels[np.searchsorted(labels, moment, "right") - 1]
    until_s = labels[np.searchsorted(labels, moment)] - moment
    in_long_gap = (since_s + until_s > _RUN_ON_S) & (since_s + until_s <= scene_s)
    return (np.minimum(since_s, until_s) < _RUN_ON_S) & ~in_long_gap


@register
class MissingTrack(Check):
    kind = "missing_track"
    learning = "hidden"
    least_rate = 0.16  # labellers miss faint objects more often than plain ones
    stage = Stage.MISSING + 2
    discounted_by_share = True
    learned: Confirmed
    rule = Rule(
        [
            TrackFeature(
                lambda chains: expit(_best_boxes(chains)),
                id="plausibility_of_its_boxes",
                name="chance that boxes like its best are labelled",
                distribution=Contrast([(-6, -7), (6, 5)], 2, on=_best_boxes),
            ),
            *chain_features(+1),
            # A long, plain chain speaks for itself, however small the batch. So does one as sure as labelled
            # objects are, even where a careless vendor has taught the curves above that such places go bare.
            fact("sure_frames", "as sure as labelled objects in", "frames", PriorCurve((4, 0), (12, 4))),
            fact("plain_frames", "plainly detected in", "frames", PriorCurve(*_BY_PLAIN_FRAMES)),
            fact(
                "share_inside_another_label",
                "share inside another label",
                "",
                PriorCurve((0.1, 0), (0.3, -3), (0.6, -11)),
            ),
            # Empty air is decisive, but points may be a hedge, and they are why a detector fired.
            lidar_feature(PriorCurve((0.02, -14), (0.1, -7), (0.3, 0))),
            fact(
                "lidar_likeness",
                "likeness of its points to labelled objects",
                "",
                PriorCurve((0.3, 0), (0.8, 1)),
            ),
            REMOTENESS,
            camera_feature(-3, 2),
        ],
        bias=2.0,
    )

    def learn(self, scenes: Sequence[TrackedScene]) -> Confirmed:
        ranks = (scene.rank[scene.leads & scene.usable & (scene.partner != NONE)] for scene in scenes)
        return Confirmed(
            float(np.quantile(np.nan_to_num(np.concatenate([[1], *ranks]), nan=1), _UNSURE_SHARE))
        )

    def candidates(self, scene: TrackedScene) -> Groups:
        judged = scene.leads & scene.labelled[scene.frame] & scene.predicted[scene.frame]
        judged &= ~scene.columns["unlabelled_area"] & ~scene.scene.boxes.ignored
        # What a label track adopted is one candidate, and what is left of the same chain another.
        adopted = _near_its_labels(scene) & ~(
            barely_labelled(scene) & (scene.bundle == np.arange(len(scene)))
        )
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
        sure = sureness(chains.boxes, self.norms) > self.learned.sure_rank
        return chains.knowing(
            suspect=unlabelled_here,
            target=np.where(telling, target, np.nan),
            share_inside_another_label=inside,
            lidar_likeness=chains.mean(scene.columns.get(SIGHTED, np.full(len(scene), np.nan))[rows]),
            sure_frames=over_time(chains, chains.sum(sure)),
            plain_frames=over_time(chains, chains.sum(np.tanh(chains.boxes["plausibility"] / 2).clip(0))),
        )

    def plainness(self, chains: Groups) -> NDArrayFloat:
        return chains.sum(sureness(chains.boxes, self.norms) ** 2)

    def prepare(self, chains: Groups, reported: NDArrayInt) -> Groups:
        return with_objects(chains, reported, self.norms, lambda own: evidenced(own.scene, own.rows, _DUE))

    def draft(self, chain: Groups) -> Draft:
        scene, (rows, found) = chain.boxes.scene, object_of(chain)
        boxes = Observations(scene, rows)
        weight, estimate = expit(boxes["plausibility"]), self.norms.estimate(scene)
        # The labels that it does have lend their id, class and size.
        stub = scene.labels_of(rows[0]) if barely_labelled(scene)[rows[0]] else rows[:0]
        stub = stub[np.isin(stub, estimate.labels)]
        beside = stub[
            np.abs(scene.time_s[stub] - scene.time_s[stub].clip(*boxes.time_s[[0, -1]])) < _BESIDE_S
        ]
        first, last = scene.frame[np.union1d(rows, beside)[[0, -1]]]
        frame = np.setdiff1d(first + np.flatnonzero(scene.labelled[first : last + 1]), scene.frame[stub])
        if len(stub):
            label, shape = scene.class_name(stub[0]), estimate.boxes(stub[0], frame)
        else:
            number, shape = found.class_index, found.boxes(frame)
            known = number < len(self.norms.calibration.classes)
            label = self.norms.class_name(number) if known else scene.class_name(rows[weight.argmax()])
        sure, fainter = boxes.confidence[~np.isnan(boxes.confidence)], chain.count - len(rows)
        reason = (
            f"No label on a {label} that the detector sees in {counted(len(rows), 'frame')} "
            f"({frames_phrase(boxes.frame)}){range_phrase(scene, boxes.shape)}"
            + (f", with mean confidence {sure.mean():.2f}." if len(sure) else ".")
            + (f" There are faint or stray sightings in {fainter} more." if fainter else "")
            + (f" It has labels only in {frames_phrase(scene.frame[stub])}." if len(stub) else "")
        )
        proposed = additions(scene, frame, shape, label, rows, *stub[:1])
        # At either end of its chain, an object is on its way into or out of sight.
        inward = np.minimum(np.arange(len(rows)), np.arange(len(rows))[::-1]) / len(rows)
        clarity = 3 * weight + view_quality(scene, rows) + 4 * inward.clip(max=0.25)
        clarity += in_picture(scene, boxes.frame, boxes.shape) + with_points(scene, rows)
        return Draft.on(boxes, reason, proposed, label=label, clarity=clarity, explains=chain.boxes.rows)
