"""A labelled track that starts late or ends early.

Cutting the user's own tracks short gives examples of that mistake for free. The rule learns what
tells those cuts from the places where tracks really end.
"""

import numpy as np
from scipy.special import expit

from ..geometry import (
    YAW,
    Column,
    NDArrayFloat,
    NDArrayInt,
    ground_position,
)
from ..loa import Contrast, Groups, PriorCurve, Rule
from ..scene import NONE, TrackedScene
from ..tracking.bundlers import affinity
from .check import Check, Stage, fact
from .drafts import Draft, Edits, counted, frames_phrase, range_phrase
from .label_tracks import SIZE, label_tracks
from .proposals import bridged, smoothed
from .registry import register

_LOOK_AHEAD_S = 1.0  # "just beyond" an end
_MOST_FRAMES = 40  # looked at beyond it
_UNSEEN = -5.0  # the plausibility, in log odds, of a frame with no prediction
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
    rule = Rule(
        [
            fact(
                "share_detected_just_beyond",
                "share plainly detected just beyond",
                "",
                _curve((0, -1.5), (0.9, 3)),
            ),
            fact(
                "plausibility_just_beyond",
                "plausibility just beyond",
                "log odds",
                _curve((-4, -0.5), (4, 0.5)),
            ),
            fact("change_in_plausibility", "change in plausibility", "log odds", _curve()),
            fact("change_in_the_very_next_frame", "change in the very next frame", "log odds", _curve()),
            fact("fit_to_the_tracks_path", "fit to the track's path", "IoU", _curve((0, -0.5), (0.6, 0.5))),
            fact("detector_lost_it_too", "detector lost it too, 0 to 1", "", _curve((0, 0), (1, -2))),
            fact("range", "range", "m", _curve()),
            fact("distance_from_the_edge", "distance from the edge", "m", _curve((-1, -3), (2, 0))),
            fact("occlusion", "share hidden", "", _curve()),
            fact("time_left_in_the_scene", "time left in the scene, capped", "s", _curve()),
            # Tracks end for many reasons that nothing here can see, so an end needs a witness.
            fact("sightings_beyond", "plain sightings just beyond", "frames", PriorCurve((0, -2), (0.15, 0))),
            # A long, plain continuation speaks for itself, however little there is to learn from.
            fact("frames_detected_beyond", "plain sightings beyond", "frames", PriorCurve((7, 0), (17, 3.5))),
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
        return ends.knowing(
            suspect=real & ~ignored[:, window] & ~scene.scene.boxes.ignored[anchor],
            target=np.where(usable, ~real, np.nan),
            anchor=anchor,
            inner=inner,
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

    def draft(self, end: Groups) -> Draft:
        scene, anchor, direction = end.boxes.scene, int(end["anchor"]), int(end["direction"])
        label = scene.class_name(anchor)
        rows = scene.track_of(anchor)
        rows = rows[scene.leads[rows] & scene.usable[rows] & scene.labelled[scene.frame[rows]]]
        rows = rows[(scene.frame[rows] - scene.frame[anchor]) * direction > 0][::direction]
        change = f"{'ends' if direction > 0 else 'starts'} at frame {scene.frame[anchor]}"
        if len(rows):
            # Up to where the detector, on balance, stops being sure of it.
            plausibility = scene.columns["plausibility"][rows]
            kept = 1 + np.cumsum(plausibility + 1).argmax()
            clarity = (plausibility.clip(max=2) - 3 * np.abs(scene.time_s[rows] - scene.time_s[anchor]))[
                :kept
            ]
            rows, clarity = rows[:kept][::direction], clarity[::direction]
            frame, world = scene.frame[rows], smoothed(scene, rows, np.ones(len(rows)))
            world[:, SIZE] = scene.shape[anchor, SIZE]
            world[:, YAW] += np.pi * (np.cos(scene.world[anchor, YAW] - world[min(direction, 0), YAW]) < 0)
            shape = scene.to_sensor(world, frame)
            # The label at the end leads into the first bridge.
            place = 0 if direction > 0 else len(frame)
            path = np.insert(world, place, scene.world[anchor], axis=0)
            path[:, YAW] = np.unwrap(path[:, YAW])
            added, boxes = bridged(scene, np.insert(frame, place, scene.frame[anchor]), path)
            added, boxes = added[added != scene.frame[anchor]], boxes[added != scene.frame[anchor]]
            sign = f"the {scene.scene.seen_by} sees it in {counted(len(rows), 'more frame')}"
            sign += f" ({frames_phrase(frame)})"
        else:
            frame, clarity = np.array([end["next_frame"]]), np.zeros(1)
            shape = _ahead(scene, np.array([anchor]), np.array([end["inner"]]), frame)
            added, boxes = frame, shape
            sign = f"it should still be in view in frame {frame[0]}"
        reason = f"This {label}'s track {change}, but {sign}{range_phrase(scene, shape)}."
        edits = (Edits("add", added, boxes, [label] * len(added), identity_from=anchor),)
        return Draft(
            reason, label, rows if len(rows) else np.array([anchor]), frame, shape, clarity, rows, edits
        )


def _predictions_at(scene: TrackedScene, track: NDArrayInt, frame: NDArrayInt) -> NDArrayInt:
    """The leading prediction of each track in each frame, or NONE."""
    rows = np.flatnonzero(scene.leads & scene.human[scene.track])
    frames = len(scene.frame_time_s)
    keys = scene.track[rows] * frames + scene.frame[rows]
    order = np.lexsort((-scene.columns["plausibility"][rows], keys))
    keys, rows, wanted = np.append(keys[order], -1), np.append(rows[order], NONE), track * frames + frame
    slot = np.searchsorted(keys[:-1], wanted)
    return np.where(keys[slot] == wanted, rows[slot], NONE)
