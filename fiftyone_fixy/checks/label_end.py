"""A labelled track that starts late or ends early.

Cutting the user's own tracks short gives examples of that mistake for free. The rule learns what
tells those cuts from the places where tracks really end.
"""

import numpy as np
from scipy.special import expit

from ..estimate import evidenced, label_tracks
from ..geometry import (
    Column,
    NDArrayFloat,
    NDArrayInt,
    ground_position,
)
from ..loa import Contrast, Groups, PriorCurve, Rule
from ..phrases import counted
from ..scene import NONE, TrackedScene
from ..tracking.bundlers import affinity
from .camera import camera_feature
from .check import Check, Stage, fact
from .drafts import Draft, frames_phrase, range_phrase
from .ignored import additions
from .key_frames import in_picture, with_points
from .label_tracks import barely_labelled
from .registry import register

_LOOK_AHEAD_S = 1.0  # "just beyond" an end
_MOST_FRAMES = 40  # looked at beyond it
_UNSEEN = -5.0  # the plausibility, in log odds, of a frame with no prediction
_PLAIN = 2.0  # and that of a box as plain as any
_CLARITY_PER_S = 3.0  # in the same log odds: the key frame lies near the end
_BY_SIGHTINGS = ((1, -0.3), (3, -0.1), (6, 0.4), (17, 3.5))  # log odds
_STILL_DUE = 0.3  # log odds of a label being due on a middling prediction beyond an end
_LONGEST_CUT = 0.6  # as a share of the track
_GOLDEN = 0.6180339887  # its multiples spread evenly without a random seed


def _curve(*prior: tuple[float, float]) -> Contrast:
    return Contrast(prior or [(0, 0)], freedom=1.5)


def _ahead(scene: TrackedScene, anchor: NDArrayInt, inner: NDArrayInt, frame: NDArrayInt) -> NDArrayFloat:
    """The anchors' boxes carried on to later or earlier frames, at the speed they came from `inner`."""
    time_s = scene.frame_time_s
    elapsed = time_s[scene.frame[anchor]] - time_s[scene.frame[inner]]
    onward = (time_s[frame] - time_s[scene.frame[anchor]]) / np.where(elapsed == 0, np.inf, elapsed)
    world = scene.world[anchor]
    world[:, :2] += (world[:, :2] - scene.world[inner, :2]) * onward[:, None]
    return scene.to_sensor(world, frame)


@register
class LabelEnd(Check):
    name, kind = "label_end", "missing_label"
    learning = "hidden"
    stage = Stage.MISSING + 1
    discounted_by_share = True
    rule = Rule(
        [
            fact(
                "share_detected_just_beyond",
                "share of the next second in which it is plainly detected",
                "",
                _curve((0, -1.5), (0.9, 3)),
            ),
            fact(
                "plausibility_just_beyond",
                "plausibility of the next two detections",
                "log odds",
                _curve((-4, -0.5), (4, 0.5)),
            ),
            fact("change_in_plausibility", "change in plausibility across the end", "log odds", _curve()),
            fact(
                "change_in_the_very_next_frame",
                "change in plausibility in the very next frame",
                "log odds",
                _curve(),
            ),
            fact(
                "fit_to_the_tracks_path",
                "overlap of the next detection with its path",
                "IoU",
                _curve((0, -0.5), (0.6, 0.5)),
            ),
            fact(
                "detector_lost_it_too",
                "share of its detections that stop with it",
                "",
                _curve((0, 0), (1, -2)),
            ),
            fact("range", "range", "m", _curve()),
            fact(
                "distance_from_the_edge",
                "distance from the edge of the labelled area",
                "m",
                _curve((-1, -3), (2, 0)),
            ),
            fact("occlusion", "share hidden", "", _curve()),
            fact("time_left_in_the_scene", "the scene goes on for at least", "s", _curve()),
            fact(
                "sightings_beyond",
                "plainly detected in the next second in",
                "frames",
                PriorCurve((0, -2), (0.15, 0)),
            ),
            # A frame or two is a matter of taste. A long, plain continuation speaks for itself.
            fact(
                "frames_detected_beyond",
                "plainly detected beyond its labels in",
                "frames",
                PriorCurve(*_BY_SIGHTINGS),
            ),
            # An object that is still in the picture may be past where labelling stops.
            camera_feature(-1, 0, source="predictions"),
        ]
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        tracks = label_tracks(scene)
        labels, starts, count = tracks.boxes.rows, tracks.starts, tracks.count
        # Real starts and ends, then cuts in either direction, of every order of length.
        cut_track = np.flatnonzero(count >= 3)
        spread = (np.arange(len(cut_track)) * _GOLDEN) % 1
        cut = ((1 + _LONGEST_CUT * count[cut_track]) ** spread).astype(int)
        last = starts + count - 1
        slot = np.concatenate([starts, last, starts[cut_track] + cut, last[cut_track] - cut])
        direction = np.repeat([-1, 1, -1, 1], [len(starts), len(starts), len(cut), len(cut)])
        real = np.arange(len(slot)) < 2 * len(starts)

        # Only labelled frames count, so that key frames alone look like any other frame rate.
        open_frames = np.flatnonzero(scene.labelled) if scene.scene.sequential else np.zeros(0, int)
        place = np.searchsorted(open_frames, scene.frame[labels[slot]])
        left = np.where(direction > 0, len(open_frames) - 1 - place, place)
        slot, direction, real, place, left = (c[left > 0] for c in (slot, direction, real, place, left))
        anchor, owner = labels[slot], tracks.group[slot]
        step_s = np.median(np.diff(scene.frame_time_s[open_frames])) if len(open_frames) > 1 else 1.0
        window = int(np.clip(round(_LOOK_AHEAD_S / step_s), 3, _MOST_FRAMES // 2))
        inner = labels[
            np.clip(slot - direction * max(window // 3, 1), starts[owner], (starts + count - 1)[owner])
        ]

        steps = np.arange(-window + 1, min(3 * window, _MOST_FRAMES) + 1)
        places = place[:, None] + direction[:, None] * steps
        inside = (places >= 0) & (places < len(open_frames))
        frame = np.append(open_frames, 0)[np.where(inside, places, -1)]
        found = np.where(inside, _predictions_at(scene, scene.track[anchor][:, None], frame), NONE)
        ignored = (found != NONE) & scene.scene.boxes.ignored[found]
        plausibility = np.where((found != NONE) & ~ignored, scene.columns["plausibility"][found], -np.inf)
        chance = expit(plausibility)
        behind, near, beyond = slice(0, window), slice(window, 2 * window), slice(window, None)

        def mean(values: Column, part: slice) -> NDArrayFloat:
            return values[:, part].mean(axis=1, where=inside[:, part])

        soon = open_frames[place + direction * np.minimum(left, max(window // 4, 1))]
        soon_box = _ahead(scene, anchor, inner, soon)
        next_frame, next_found = frame[:, window], found[:, window]
        next_box = _ahead(scene, anchor, inner, next_frame)

        fit = affinity(next_box, scene.shape[next_found])
        viewpoint = 1.0 if scene.has_viewpoint else np.nan
        end, step = np.nonzero((found[:, beyond] != NONE) & ~ignored[:, beyond])
        ends = Groups.of(
            scene,
            np.concatenate([anchor, found[:, beyond][end, step]]),
            np.concatenate([np.arange(len(anchor)), end]),
        )
        usable = scene.usable[anchor] & ~ignored[:, window]
        plausibility, sightings = plausibility.clip(_UNSEEN), chance[:, near].sum(axis=1)
        # Tracks end for many reasons that nothing here can see, so an end needs a witness that could.
        looked = (scene.predicted[frame[:, near]] & inside[:, near]).any(axis=1)
        witnessed = (sightings > 0) | (looked & self.norms.calibration.detected[scene.class_index[anchor]])
        return ends.knowing(
            suspect=real
            & witnessed
            & ~ignored[:, window]
            & ~(scene.scene.boxes.ignored | barely_labelled(scene))[anchor],
            target=np.where(usable, ~real, np.nan),
            anchor=anchor,
            next_frame=next_frame,
            direction=direction,
            frames_detected_beyond=chance[:, beyond].sum(axis=1),
            sightings_beyond=sightings,
            # Where the scene stops a frame later, one lucky box is not the whole story.
            share_detected_just_beyond=sightings / (inside[:, near].sum(axis=1) + 1),
            plausibility_just_beyond=plausibility[:, window : window + 2].max(axis=1),
            change_in_plausibility=mean(plausibility, near) - mean(plausibility, behind),
            change_in_the_very_next_frame=plausibility[:, window] - plausibility[:, window - 1],
            fit_to_the_tracks_path=np.where(next_found != NONE, fit, 0),
            detector_lost_it_too=mean(found != NONE, behind) * (1 - mean(found != NONE, near)),
            range=np.abs(ground_position(soon_box)) * viewpoint,
            distance_from_the_edge=self.norms.area.margin_m(soon_box) * viewpoint,
            occlusion=scene.columns["occlusion"][anchor],
            time_left_in_the_scene=np.minimum(left, 2 * window) * step_s,
        )

    def prepare(self, ends: Groups, reported: NDArrayInt) -> Groups:
        self.norms.estimate(ends.boxes.scene).fit_ahead(ends["anchor"][reported])
        return ends

    def draft(self, end: Groups) -> Draft:
        scene, anchor, direction = end.boxes.scene, int(end["anchor"]), int(end["direction"])
        label, track = scene.class_name(anchor), scene.track_of(anchor)
        beyond = track[scene.leads[track] & scene.usable[track] & scene.labelled[scene.frame[track]]]
        beyond = beyond[(scene.frame[beyond] - scene.frame[anchor]) * direction > 0]
        beyond = beyond[np.unique(scene.frame[beyond], return_index=True)[1]]
        if len(beyond):
            rows = evidenced(scene, beyond[::direction], _STILL_DUE, anchor)[::direction]
            first, last = np.sort([scene.frame[anchor] + direction, scene.frame[rows[::direction][-1]]])
            frame = first + np.flatnonzero(scene.labelled[first : last + 1])
            shape = self.norms.estimate(scene).boxes(anchor, frame)
            clarity = -_CLARITY_PER_S * np.abs(scene.frame_time_s[frame] - scene.time_s[anchor])
            plausibility = scene.columns["plausibility"][rows].clip(_UNSEEN, _PLAIN)
            clarity[np.searchsorted(frame, scene.frame[rows])] += (
                plausibility - _UNSEEN + with_points(scene, rows)
            )
            clarity += in_picture(scene, frame, shape)
            sign = f"the detector sees it in {counted(len(rows), 'more frame')}"
            sign += f" ({frames_phrase(scene.frame[rows])})"
        else:
            rows, frame, clarity = np.array([anchor]), np.array([end["next_frame"]]), np.zeros(1)
            shape = self.norms.estimate(scene).boxes(anchor, frame)
            sign = f"it should still be in view in frame {frame[0]}"
        change = f"{'ends' if direction > 0 else 'starts'} at frame {scene.frame[anchor]}"
        reason = f"This {label}'s track {change}, but {sign}{range_phrase(scene, shape)}."
        edits = (additions(scene, frame, shape, label, rows, anchor),)
        return Draft(reason, label, rows, frame, shape, clarity, rows[: len(beyond)], edits)


def _predictions_at(scene: TrackedScene, track: NDArrayInt, frame: NDArrayInt) -> NDArrayInt:
    """The leading prediction of each track in each frame, or NONE."""
    rows = np.flatnonzero(scene.leads & scene.human[scene.track])
    frames = len(scene.frame_time_s)
    keys = scene.track[rows] * frames + scene.frame[rows]
    order = np.lexsort((-scene.columns["plausibility"][rows], keys))
    keys, rows, wanted = np.append(keys[order], -1), np.append(rows[order], NONE), track * frames + frame
    slot = np.searchsorted(keys[:-1], wanted)
    return np.where(keys[slot] == wanted, rows[slot], NONE)
