"""A label on nothing: a track that the detector, the lidar and the ground all disown."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, log_expit

from ..geometry import Array
from ..loa import Groups, LogScore, Rule, TrackFeature
from ..scene import NONE, TrackedScene
from .detectability import detected_share
from .ending import track_ends
from .finder import Draft, Edits, Finder, counted, fact_as_log_odds, frames_phrase, nearness, range_phrase
from .label_tracks import label_tracks
from .lidar import evidence_of_object, track_solidity
from .norms import Norms
from .spread import Spread, log_student
from .surroundings import share_inside_labels


def _undetected(tracks: Groups) -> Array:
    """Minus the log chance that a real object goes undetected, or a heavy discount if it did not."""
    surprise = np.logaddexp(0, tracks.first(tracks.boxes["detectability"]))
    witnessed = tracks.any(tracks.boxes.scene.predicted[tracks.boxes.frame])
    share = tracks["share detected"]
    return witnessed * np.where(
        share > 0, np.minimum(surprise, 6) - np.interp(share, [0, 0.1, 0.25], [1, 4, 9]), surprise
    )


def _sudden(tracks: Groups, usual_ending: float) -> Array:
    """A stray label may come and go in plain view, and in no time; or it may be carried on like any other."""
    ends = track_ends(tracks)
    abrupt = tracks.sum((ends == 1) * (usual_ending - log_expit(tracks.boxes["ending"])).clip(-1, 1.5))
    whole_life = ~tracks.any(np.isnan(ends))
    brief = np.interp(tracks.duration_s + tracks.boxes.scene.step_s, [0.3, 1.5], [2, 0]) * whole_life
    return np.logaddexp(0, np.logaddexp(abrupt, brief) - np.log(2)) - np.log(2)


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
        share, classes = detected_share(tracks), tracks.class_index
        suspect = share < 0.25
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
                "comes and goes in plain view": _sudden(tracks, usual_ending),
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
