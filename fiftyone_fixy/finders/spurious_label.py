"""A label on nothing: a track that the detector, the lidar and the ground all disown."""

from collections.abc import Sequence

import numpy as np

from ..geometry import Array
from ..loa import Contrast, Groups, LogScore, Rule, TrackFeature
from ..scene import NONE, TrackedScene
from .finder import Draft, Edits, Finder, Gauge, counted, frames_phrase, nearness, range_phrase
from .lidar import evidence_of_object, track_solidity
from .norms import Norms, label_tracks
from .spread import Spread, log_student
from .surroundings import share_inside_labels

_DETECTED_SHARE = 0.2


def _detected_share(tracks: Groups) -> Array:
    """Weak predictions fall on any box now and then, so they count for less."""
    scene, rows = tracks.boxes.scene, tracks.boxes.rows
    partner = scene.partner[rows]
    weight = np.where(
        partner != NONE, np.interp(np.nan_to_num(scene.rank[partner], nan=1), [0, 0.5], [0.5, 1]), 0
    )
    return tracks.sum(weight) / np.minimum(np.maximum(tracks.sum(scene.predicted[tracks.boxes.frame]), 1), 25)


def _exposure(tracks: Groups) -> Array:
    """Frames in which the detector had a clear view, each counting less the further away it is."""
    boxes = tracks.boxes
    clear = (1 - 0.8 * np.nan_to_num(boxes["occlusion"])) * boxes.scene.predicted[boxes.frame]
    return np.log(tracks.sum(clear / (1 + (np.nan_to_num(boxes.range_m, nan=25) / 25) ** 4)) + 0.01)


class Detectability(Gauge):
    """The log odds that the detector sees a labelled track like this one."""

    name = "detectability"
    learning = "hidden"
    rule = Rule(
        [
            TrackFeature(
                lambda t: t["known class"], name="known class", distribution=Contrast([(0, -7), (1, 0)], 2)
            ),
            TrackFeature(
                lambda t: t.class_index, name="class", distribution=Contrast(levels=True, freedom=1.5)
            ),
            TrackFeature(_exposure, name="exposure", distribution=Contrast([(-4, -4), (0, 0), (4, 4)], 1.5)),
            TrackFeature(lambda t: t.min(t.boxes.range_m), name="nearest range", distribution=Contrast()),
            TrackFeature(
                lambda t: t.max(t.boxes["margin_m"]), name="distance from the edge", distribution=Contrast()
            ),
        ],
        bias=2.0,
    )

    def candidates(self, scene: TrackedScene, norms: Norms, learned: None) -> Groups:
        tracks = label_tracks(scene)
        telling = tracks.any(scene.usable[tracks.boxes.rows] & scene.predicted[tracks.boxes.frame])
        return tracks.knowing(
            **{
                "target": np.where(telling, _detected_share(tracks) >= _DETECTED_SHARE, np.nan),
                "known class": 1.0 * norms.detected[tracks.class_index],
            }
        )


def _undetected(tracks: Groups) -> Array:
    """Minus the log chance that a real object goes undetected, or a heavy discount if it did not."""
    surprise = np.logaddexp(0, tracks.first(tracks.boxes["detectability"]))
    witnessed = tracks.any(tracks.boxes.scene.predicted[tracks.boxes.frame])
    share = tracks["share detected"] / _DETECTED_SHARE
    return witnessed * (surprise * (1 - share).clip(0) - 3 * share)


def _afloat(tracks: Groups) -> Array:
    usual = log_student(tracks["height above ground"], tracks["ground spread"])
    careless = np.logaddexp(usual, log_student(tracks["height above ground"], 1 + tracks["ground spread"]))
    return careless - np.log(2) - usual


class SpuriousLabel(Finder):
    name = kind = "spurious_label"
    learning = "rate"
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
            TrackFeature(
                lambda t: t["inside_label"],
                name="share inside another label",
                distribution=LogScore(lambda t: np.interp(t["inside_label"], [0.1, 0.4], [0, 1])),
            ),
            TrackFeature(
                lambda t: -np.nan_to_num(evidence_of_object(track_solidity(t), 4.0)),
                name="lidar",
                distribution=LogScore(),
                only_above=-6.0,
            ),
        ]
    )

    def learn(self, scenes: Sequence[TrackedScene], norms: Norms) -> Spread:
        tracks = [label_tracks(scene, usable_only=True) for scene in scenes]
        heights = np.concatenate([t.mean(t.boxes["above_ground_m"]) for t in tracks])
        classes = np.concatenate([t.class_index for t in tracks])
        return Spread.fit(heights[:, None], classes, norms.class_count, np.array([0.3]), trust=10)

    def candidates(self, scene: TrackedScene, norms: Norms, learned: Spread) -> Groups:
        tracks = label_tracks(scene)
        share, classes = _detected_share(tracks), tracks.class_index
        suspect = share < 1.5 * _DETECTED_SHARE
        inside = np.zeros(len(tracks.group))
        inside[suspect[tracks.group]] = share_inside_labels(scene, tracks.boxes.rows[suspect[tracks.group]])
        return tracks.knowing(
            **{
                "suspect": suspect,
                "share detected": share.clip(max=1),
                "height above ground": tracks.mean(tracks.boxes["above_ground_m"])
                - learned.centre[classes, 0],
                "ground spread": learned.scale[classes, 0].clip(0.1),
                "inside_label": tracks.mean(inside),
            }
        )

    def draft(self, candidates: Groups, position: int, norms: Norms) -> Draft:
        track = candidates.one(position)
        scene, rows, boxes = track.boxes.scene, track.boxes.rows, track.boxes
        label, signs = str(track.label), []
        if scene.predicted[boxes.frame].any() and norms.detected[track.class_index]:
            signs.append(f"the detector sees it in {np.count_nonzero(scene.partner[rows] != NONE)}")
        if abs(height := track["height above ground"]) > 2.5 * track["ground spread"]:
            signs.append(f"it lies {abs(height):.1f} m {'above' if height > 0 else 'below'} the ground")
        if (stopped := track_solidity(candidates.where(candidates.group == position)[0])[0]) < 0.3:
            signs.append(f"{1 - stopped:.0%} of the lidar rays that reach it pass through")
        reason = (
            f"This {label} is labelled in {counted(len(rows), 'frame')} ({frames_phrase(boxes.frame)})"
            f"{range_phrase(scene, boxes.shape)}, but {' and '.join(signs) or 'nothing else confirms it'}."
        )
        edits = (Edits("delete", boxes.frame, boxes.shape, boxes.label, rows),)
        return Draft.on_boxes(scene, rows, nearness(scene, rows), reason, label, edits=edits)
