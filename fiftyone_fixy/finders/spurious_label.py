"""A label on nothing: a track that the detector, the lidar and the ground all disown."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, log_expit

from ..geometry import Array
from ..loa import Contrast, Groups, LogScore, ObservationFeature, Rule, TrackFeature
from ..scene import NONE, TrackedScene
from .finder import Draft, Edits, Finder, Gauge, counted, fact_as_log_odds, frames_phrase, nearness, range_phrase
from .lidar import evidence_of_object, track_solidity
from .label_tracks import label_tracks
from .norms import Norms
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


def _track_ends(tracks: Groups) -> Array:
    """Which boxes open or close their track other than at the scene's own ends; NaN at those."""
    scene, frame = tracks.boxes.scene, tracks.boxes.frame
    place = (np.cumsum(scene.labelled) - 1)[frame]
    ends = (np.diff(tracks.group, prepend=-1) != 0) | (np.diff(tracks.group, append=-1) != 0)
    return np.where((place > 0) & (place < scene.labelled.sum() - 1) & scene.scene.sequential, ends, np.nan)


class Ending(Gauge):
    """The log odds that a track begins or ends at a label like this one."""

    name = "ending"
    per_box = True
    learning = "weights"
    rule = Rule(
        [
            ObservationFeature(lambda box: box.range_m, name="range", distribution=Contrast()),
            ObservationFeature(lambda box: box["margin_m"], name="distance from the edge", distribution=Contrast()),
            ObservationFeature(lambda box: box["occlusion"], name="occlusion", distribution=Contrast()),
        ],
        bias=-3.0,
    )

    def candidates(self, scene: TrackedScene, norms: Norms, learned: None) -> Groups:
        rows = np.flatnonzero(scene.human)
        return Groups.of(scene, rows, rows)

    def targets(self, candidates: Groups, norms: Norms) -> Array:
        tracks = label_tracks(scene := candidates.boxes.scene)
        return np.where(scene.usable[tracks.boxes.rows], _track_ends(tracks), np.nan)[np.argsort(tracks.boxes.rows)]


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
            fact_as_log_odds("share inside another label", "", (0.1, 0), (0.4, 1)),
            fact_as_log_odds("comes and goes in plain view"),
            TrackFeature(
                lambda t: -np.nan_to_num(evidence_of_object(track_solidity(t), 4.0)),
                name="lidar",
                distribution=LogScore(),
                only_above=-6.0,
            ),
        ]
    )

    def learn(self, scenes: Sequence[TrackedScene], norms: Norms) -> tuple[Spread, float]:
        """Heights above the ground, and the usual log chance that a label is the end of its track."""
        tracks = [label_tracks(scene, usable_only=True) for scene in scenes]
        heights = np.concatenate([t.mean(t.boxes["above_ground_m"]) for t in tracks])
        classes = np.concatenate([t.class_index for t in tracks])
        ending = expit(np.concatenate([[-3.0], *(t.boxes["ending"] for t in tracks)]))
        ground = Spread.fit(heights[:, None], classes, norms.class_count, np.array([0.3]), trust=10)
        return ground, float(np.log(ending.mean()))

    def candidates(self, scene: TrackedScene, norms: Norms, learned: tuple[Spread, float]) -> Groups:
        tracks, (ground, usual_ending) = label_tracks(scene), learned
        abrupt = usual_ending - log_expit(tracks.boxes["ending"])
        share, classes = _detected_share(tracks), tracks.class_index
        suspect = share < 1.5 * _DETECTED_SHARE
        inside = np.zeros(len(tracks.group))
        inside[suspect[tracks.group]] = share_inside_labels(scene, tracks.boxes.rows[suspect[tracks.group]])
        return tracks.knowing(
            **{
                "suspect": suspect,
                "share detected": share.clip(max=1),
                "height above ground": tracks.mean(tracks.boxes["above_ground_m"])
                - ground.centre[classes, 0],
                "ground spread": ground.scale[classes, 0].clip(0.1),
                "share inside another label": tracks.mean(inside),
                "comes and goes in plain view": tracks.sum((_track_ends(tracks) == 1) * abrupt.clip(-1, 1.5)),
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
