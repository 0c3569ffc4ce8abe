"""A track that was never closed: its object is gone, and the tool carries the last box on.

The same happens backward in time, where a first box is copied to frames before its object arrives.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from ..estimate import label_tracks
from ..geometry import YAW, NDArrayBool, NDArrayFloat, NDArrayInt, expand_ranges, ground_position, wrap_angle
from ..loa import Groups, LogScore, PriorCurve, Rule
from ..phrases import counted
from ..scene import TrackedScene, once_per_scene
from ..tracking.ego import DRIFT_MPS
from .camera import camera_feature
from .check import Check, Stage, fact
from .detectability import runs_beside, sightings
from .drafts import Draft, Edits, frames_phrase, range_phrase
from .lidar import ON_NOTHING, lidar_feature, solidity
from .registry import register
from .surroundings import covers_ego, share_inside_labels

_WITH_SENSOR, _ON_GROUND, _UNSEEN = range(3)  # how a tail goes on
_COPY_M = 2e-3  # a step this small, in metres and radians, is a copy that was at most rounded
_BRAKING_MPS2 = 4.0  # the change of speed that is ordinary between two frames
_SIGHTED = 0.3  # the weight from which a prediction shows that the object is there
_SHORTEST_UNSEEN_S = 0.5
_PRIOR_TRACKS = 20  # how many tracks the two priors below are worth
_PRIOR_COPYING, _PRIOR_MISSES = 0.1, 6.0
_RARE = 0.95  # the quantile of tails that sets the usual misses
_LEAST_MISSES = 3.0  # about two plain frames
_TWIN_SHARE = 0.4
_LEAD_IN_S = 2.0  # how far back to look at the object before it is gone
_FOLLOWED = (0.1, 0.5)  # mean sighting over that time: from a detector that hardly knew it to one that did
_CLEAR_AFTER_S = 1.5  # by then the box is clear of its object, so it makes the key frame


@dataclass(frozen=True)
class SoundEnds:
    copying: NDArrayFloat  # (2,) the share of tracks copied midway or throughout, in either way
    misses: float  # the surprise at the detector's silence that few tracks' ends exceed


@dataclass(frozen=True)
class _Tails:
    """Every label track twice, forward and backward in time, so that both of its ends come last."""

    tracks: Groups
    step: NDArrayFloat  # (2, n) into each box, as seen from the sensor and over the ground
    copied: NDArrayBool  # (2, n)
    sighting: NDArrayFloat  # (n,) from 0 to 1
    surprise: NDArrayFloat  # (n,) minus the log chance that the detector misses such a box

    def opening(self, holds: NDArrayBool) -> NDArrayInt:
        """For each track, the slot from which this holds to its end, or else one past the end."""
        slots = np.arange(len(holds))
        return self.tracks.max(np.where(holds, self.tracks.starts[self.tracks.group], slots + 1))

    def total(self, values: NDArrayFloat, start: NDArrayInt, stop: NDArrayInt) -> NDArrayFloat:
        running = np.append(0, np.cumsum(values))
        return running[stop] - running[start]


@once_per_scene
def _tails(scene: TrackedScene) -> _Tails:
    forward = label_tracks(scene)
    rows = np.append(forward.boxes.rows, forward.boxes.rows[::-1])
    tracks = Groups.in_order(scene, rows, np.append(forward.group, -1 - forward.group[::-1]))
    step, copied = np.zeros((2, len(rows))), np.zeros((2, len(rows)), bool)
    for side, boxes in enumerate((scene.shape[rows], scene.world[rows])):
        step[side, 1:] = np.abs(np.diff(ground_position(boxes)))
        copied[side, 1:] = step[side, 1:] + np.abs(wrap_angle(np.diff(boxes[:, YAW]))) < _COPY_M
    copied[:, tracks.starts] = False
    sighting = sightings(scene)[rows]
    surprise = -log_expit(-tracks.boxes["visibility"]) * scene.watched[rows] * (sighting < _SIGHTED)
    surprise[covers_ego(scene, tracks.boxes.shape)] = 0  # no detector sees its own vehicle
    return _Tails(tracks, step, copied, sighting, np.nan_to_num(surprise))


def _undetected(tails: Groups) -> NDArrayFloat:
    """Misses come in runs, so they are judged against the runs at the ends of the user's other tracks."""
    missed = np.interp(tails["misses"], (0.3, 1, 4, 12), (0, 1.5, 5, 7.5))
    return missed - np.interp(tails["share_sighted"], (0.15, 0.7), (0, 9))


def _copied(tails: Groups) -> NDArrayFloat:
    """The more so where the team does not otherwise copy boxes. One copy may be a slip."""
    return -np.log(tails["copying"]) * (tails["copies"] / 3).clip(max=1)


def _moved_m(tracks: Groups, start: NDArrayInt, end: NDArrayInt) -> NDArrayFloat:
    """Over the ground between these slots, beyond what estimated poses may drift."""
    boxes = tracks.boxes
    drift_m = DRIFT_MPS * (boxes.time_s[end] - boxes.time_s[start]) * (not boxes.scene.scene.grounded)
    return (np.abs(boxes.world_position[end] - boxes.world_position[start]) - np.abs(drift_m)).clip(0)


def _off_course_m(tails: Groups) -> NDArrayFloat:
    """How far each strays from a steady straight line, over the ground or as seen from the sensor."""
    boxes, own = tails.boxes, tails.group
    elapsed = (boxes.time_s - tails.first(boxes.time_s)[own]) / (tails.duration_s[own] + 1e-9)
    ground, sensor = (
        tails.max(np.abs(at - tails.first(at)[own] - elapsed * (tails.last(at) - tails.first(at))[own]))
        for at in (boxes.world_position, ground_position(boxes.shape))
    )
    return np.minimum(ground, sensor)


@register
class OpenTrack(Check):
    name, kind = "open_track", "spurious_label"
    stage = Stage.DUPLICATE - 1  # a ghost that drifts over other labels looks like their duplicate
    learned: SoundEnds
    rule = Rule(
        [
            fact("share_sighted", "share of these frames detected", "", LogScore(_undetected)),
            fact("copies", "copied unchanged into", "frames", LogScore(_copied)),
            fact("jolt", "sudden change of speed", "m/s", PriorCurve((0, 0), (1, 1.5), (4, 4), (8, 6))),
            fact("carried", "carried along with the ego for", "m", PriorCurve((0.3, 0), (2, 3), (10, 5))),
            # A tool can hold a box or let it coast. One that steers was drawn by somebody who saw the object.
            fact("steered", "departs from a steady course by", "m", PriorCurve((0.1, 0), (0.4, -2), (1, -4))),
            # What never moved may be hidden, but it has not left.
            fact("travelled", "distance that it travels", "m", PriorCurve((0.5, -4), (2, 0))),
            fact("share_outside", "share outside the labelled area", "", PriorCurve((0.2, 0), (0.8, 2.5))),
            lidar_feature(ON_NOTHING),
            camera_feature(-2, 2, sign=-1),
        ],
        bias=-6.0,
    )

    def learn(self, scenes: Sequence[TrackedScene]) -> SoundEnds:
        copying, misses, count = np.full(2, _PRIOR_COPYING * _PRIOR_TRACKS), [np.zeros(0)], _PRIOR_TRACKS
        for tails in map(_tails, scenes):
            tracks, stop = tails.tracks, tails.tracks.starts + tails.tracks.count
            last_copied = [tails.opening(copied) for copied in tails.copied]
            for side, opening in enumerate(last_copied):
                # Each track counts twice, and a copied end shows as a copied start the other way round.
                midway = tails.total(tails.copied[side], tracks.starts, opening) > 0
                throughout = (opening == tracks.starts + 1) & (opening < stop)
                copying[side] += (throughout | (midway & midway[::-1])).sum() / 2
            unseen = tails.opening(tails.sighting < _SIGHTED)
            sound = (unseen > tracks.starts) & (np.minimum(*last_copied) == stop)
            misses.append(tails.total(tails.surprise, unseen, stop)[sound])
            count += len(tracks) // 2
        every = np.concatenate(misses)
        usual = np.quantile(every, _RARE) * len(every) if len(every) else 0.0
        usual = (usual + _PRIOR_MISSES * _PRIOR_TRACKS) / (len(every) + _PRIOR_TRACKS)
        return SoundEnds(copying / count, max(float(usual), _LEAST_MISSES))

    def candidates(self, scene: TrackedScene) -> Groups:
        """Up to three for each end: from where its box is copied, in either way, or is last detected."""
        tails = _tails(scene)
        tracks, rows, time_s = tails.tracks, tails.tracks.boxes.rows, tails.tracks.boxes.time_s
        cut = np.concatenate([tails.opening(holds) for holds in (*tails.copied, tails.sighting < _SIGHTED)])
        way, track = np.divmod(np.arange(len(cut)), max(len(tracks), 1))
        first, stop = tracks.starts[track], (tracks.starts + tracks.count)[track]
        misses = tails.total(tails.surprise, cut, stop) / self.learned.misses
        long = ((stop - cut) * scene.label_step_s > _SHORTEST_UNSEEN_S) & (misses > 1)
        kept = (cut > first + 1) & (cut < stop) & ((way != _UNSEEN) | long) & scene.scene.sequential
        cut, way, first, stop, misses = (column[kept] for column in (cut, way, first, stop, misses))

        group, slots = expand_ranges(cut, stop - cut)
        ghosts = Groups.of(scene, rows[slots], group)
        step_s = np.abs(time_s[cut - 1] - time_s[cut - 2])
        copy, side = way != _UNSEEN, way.clip(max=_ON_GROUND)
        # One long step is a misplaced box coming back, and no speed.
        step_m = np.minimum(tails.step[side, cut - 1], tails.step[side, np.maximum(cut - 2, first + 1)])
        jolt = (step_m / step_s - _BRAKING_MPS2 * step_s).clip(0)
        lead_in = np.maximum(cut - 1 - max(round(_LEAD_IN_S / scene.label_step_s), 1), first)
        carried = _moved_m(tracks, cut - 1, stop - 1)
        followed = tails.total(tails.sighting, lead_in, cut) / np.maximum(cut - lead_in, 3)
        outside = ~self.norms.area.holds(ghosts.boxes.shape) & scene.has_viewpoint
        # One that stays on another label has only lost its predictions to that twin.
        twin = ghosts.mean(share_inside_labels(ghosts, ~copy)) > _TWIN_SHARE
        return ghosts.knowing(
            suspect=copy | ~(twin | runs_beside(ghosts)),
            anchor=rows[cut - 1],
            # A detector that never knew the object says nothing by its silence.
            misses=misses * np.interp(followed, _FOLLOWED, (0, 1)),
            share_sighted=tails.total(tails.sighting, cut, stop) / (stop - cut),
            copies=(stop - cut) * copy,
            copying=self.learned.copying[side],
            jolt=np.where(copy, jolt, np.nan),
            carried=np.where(way == _WITH_SENSOR, carried, np.nan),
            steered=np.where(copy, np.nan, _off_course_m(ghosts)),
            travelled=carried + _moved_m(tracks, lead_in, cut - 1),
            share_outside=ghosts.mean(1.0 * outside),
        )

    def draft(self, ghost: Groups) -> Draft:
        scene, boxes, anchor = ghost.boxes.scene, ghost.boxes, int(ghost["anchor"])
        later, signs = boxes.frame[0] > scene.frame[anchor], []
        if ghost["carried"] > 1:
            signs.append(f"rides along with the ego for {ghost['carried']:.0f} m")
        elif ghost["copies"]:
            signs.append("never moves")
        if ghost["misses"] and ghost["share_sighted"] < _SIGHTED:
            signs.append("is not detected")
        if solidity(ghost) < _SIGHTED:
            signs.append("stops few lidar rays")
        reason = (
            f"This {ghost.label} seems to {'be gone after' if later else 'arrive only in'} frame "
            f"{scene.frame[anchor]}, but its track {'stays open' if later else 'starts early'}: in "
            f"{counted(len(boxes), 'frame')} ({frames_phrase(boxes.frame)})"
            f"{range_phrase(scene, boxes.shape)}, "
            f"its box {' and '.join(signs) or 'has little to confirm it'}."
        )
        # At first the box may still touch its object.
        apart_s = np.abs(boxes.time_s - scene.time_s[anchor])
        clarity = -np.abs(apart_s - _CLEAR_AFTER_S) - sightings(scene)[boxes.rows]
        return Draft.on(
            boxes, reason, Edits.delete(boxes), clarity=clarity, explains=np.append(boxes.rows, anchor)
        )
