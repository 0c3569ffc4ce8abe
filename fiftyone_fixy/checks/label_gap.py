"""Frames left out in the middle of a labelled track."""

import numpy as np
from scipy.special import expit

from ..geometry import (
    YAW,
    Column,
    NDArrayBool,
    NDArrayFloat,
    NDArrayInt,
    wrap_angle,
)
from ..loa import Groups, LogScore, PriorCurve, Rule
from ..scene import NONE, TrackedScene, once_per_scene
from ..tracking.joining import LONGEST_GAP_S, gap_frames
from .check import Check, Stage, fact
from .drafts import Draft, Edits, counted, frames_phrase, range_phrase
from .label_tracks import label_tracks
from .lidar import RAYS, RAYS_IN_GAP, lidar_feature, measured, solidity
from .registry import register
from .surroundings import Horizon

_STRAIGHT_S = 1.2  # over a longer gap, a straight line strays further than the detector does
_AMPLE_SIGHTING_S = 5.0  # a sighting or two as it leaves is not much of a long gap
_RIM_M = 1.5  # so near the edge of the labelled area, an object may have been outside
_OUTSIDE = "share_outside_the_labelled_area"


def _interpolated(
    scene: TrackedScene, before: NDArrayInt, after: NDArrayInt, frame: NDArrayInt
) -> NDArrayFloat:
    start, change = scene.world[before], scene.world[after] - scene.world[before]
    change[:, YAW] = wrap_angle(change[:, YAW], np.pi)
    begins, ends = scene.frame_time_s[scene.frame[before]], scene.frame_time_s[scene.frame[after]]
    return scene.to_sensor(
        start + ((scene.frame_time_s[frame] - begins) / (ends - begins))[:, None] * change, frame
    )


def _open_frames(scene: TrackedScene) -> NDArrayBool:
    return scene.labelled & scene.scene.frames.in_view


def _missed_frames(scene: TrackedScene) -> tuple[NDArrayInt, NDArrayInt, NDArrayInt]:
    """The labels on either side of each frame that a track leaves out, and the frame, gap by gap.

    In a long gap the object may have gone anywhere, so only the frames in which it is detected count.
    """
    frames, labels = len(scene.frame_time_s), label_tracks(scene).boxes.rows
    spare = np.flatnonzero(scene.leads & (scene.partner == NONE) & scene.human[scene.track])
    wanted = np.unique(scene.track[spare] * frames + scene.frame[spare])
    slot = np.searchsorted(scene.track[labels] * frames + scene.frame[labels], wanted)
    between = (slot > 0) & (slot < len(labels))
    before, after, frame = labels[slot[between] - 1], labels[slot[between]], wanted[between] % frames
    long = (scene.track[before] == scene.track[after]) & (frame < scene.frame[after])
    long &= scene.time_s[after] - scene.time_s[before] > LONGEST_GAP_S
    brief = gap_frames(labels, scene.track, scene.frame, scene.frame_time_s)
    before, after, frame = np.hstack([brief, (before[long], after[long], frame[long])])
    order = np.lexsort((frame, before))
    order = order[_open_frames(scene)[frame[order]]]
    return before[order], after[order], frame[order]


def _skipped(gap: Groups) -> tuple[NDArrayInt, NDArrayFloat]:
    """One gap's frames, and the object's box in each."""
    scene, (before, *found, after) = gap.boxes.scene, gap.boxes.rows
    frame = np.arange(scene.frame[before] + 1, scene.frame[after])
    frame = scene.frame[found] if gap.duration_s > LONGEST_GAP_S else frame[_open_frames(scene)[frame]]
    shape = _interpolated(scene, np.full(len(frame), before), np.full(len(frame), after), frame)
    if gap.duration_s > _STRAIGHT_S:
        shape[np.searchsorted(frame, scene.frame[found]), :2] = scene.shape[found, :2]
    return frame, shape


@once_per_scene
def skipped_boxes(scene: TrackedScene) -> tuple[NDArrayInt, NDArrayInt, NDArrayFloat]:
    """For each frame of a brief gap: the label before it, the frame and the object's box there."""
    before, after, frame = _missed_frames(scene)
    brief = scene.time_s[after] - scene.time_s[before] <= LONGEST_GAP_S
    return before[brief], frame[brief], _interpolated(scene, before[brief], after[brief], frame[brief])


def _solidity(gaps: Groups) -> NDArrayFloat:
    """By the predictions in each gap where they were traced, else by the path across it."""
    found = np.where(gaps.boxes.is_human[:, None], np.nan, measured(gaps, RAYS))
    by_path = gaps.starts[~gaps.any(~np.isnan(found[:, 0]))]
    found[by_path] = measured(gaps, RAYS_IN_GAP)[by_path]
    return np.where(gaps.mean(found[:, 0]) < 1, 0.0, solidity(gaps, found))


def _detected_log_odds(gaps: Groups) -> NDArrayFloat:
    """By the share of frames with a sighting, in which a doubtful one counts for less."""
    return np.interp(gaps["sightings"], [0, 0.1, 0.6], [0, 1, 4])


@register
class LabelGap(Check):
    name, kind = "label_gap", "missing_label"
    stage = Stage.MISSING
    rule = Rule(
        [
            fact("share_detected", "detected in", "frames", LogScore(_detected_log_odds)),
            fact("duration", "duration", "s", PriorCurve((1, 0), (5, -2), (10, -2), (11, -3))),
            fact("share_hidden", "share hidden and undetected", "", PriorCurve((0.2, 0), (1, -2))),
            fact(_OUTSIDE, "share outside the labelled area", "", PriorCurve((0, 0), (0.7, -7))),
            fact("share_ignored", "share in ignored regions", "", PriorCurve((0, 0), (0.5, -9))),
            # Labellers often leave out a box that holds no points, and that is no mistake.
            lidar_feature(PriorCurve((0, -4), (0.001, -2), (0.186, -2), (0.3, 0), (0.6, 2)), _solidity),
        ],
        bias=2.0,  # a gap is a mistake unless the object was out of sight
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        before, after, frame = _missed_frames(scene)
        opening, first, gap, length = np.unique(
            before, return_index=True, return_inverse=True, return_counts=True
        )
        shape = _interpolated(scene, before, after, frame)

        frames = len(scene.frame_time_s)
        spare = np.flatnonzero(scene.leads & (scene.partner == NONE))
        _, slot, found = np.intersect1d(
            scene.track[before] * frames + frame,
            scene.track[spare] * frames + scene.frame[spare],
            return_indices=True,
        )
        found = spare[found]
        long = scene.time_s[after] - scene.time_s[before] > LONGEST_GAP_S
        shape[slot[long[slot]], :2] = scene.shape[found[long[slot]], :2]
        gaps = Groups.of(
            scene,
            np.concatenate([opening, after[first], found]),
            np.concatenate([np.arange(len(opening)), np.arange(len(opening)), gap[slot]]),
        )

        def share(values: Column, of_gap: NDArrayInt = gap) -> NDArrayFloat:
            return np.bincount(of_gap, np.nan_to_num(values), len(opening)) / length

        detected = share(np.sqrt(expit(scene.columns["plausibility"][found])), gap[slot])
        hidden = share(Horizon(scene, scene.human).occlusion(shape, frame)) if len(frame) else detected
        area = self.norms.area
        outside = np.maximum(np.interp(area.margin_m(shape), [0, _RIM_M], [1, 0]), area.excludes(shape))
        ample = (length * scene.step_s / _AMPLE_SIGHTING_S).clip(max=1) ** 2
        return gaps.knowing(
            suspect=scene.usable[opening] | scene.usable[after[first]],
            share_detected=np.bincount(gap[slot], minlength=len(opening)),
            sightings=detected * np.where(long[first], ample, 1),
            duration=gaps.duration_s,
            share_hidden=hidden * (1 - detected),
            share_outside_the_labelled_area=share(outside * scene.has_viewpoint),
            share_ignored=share(scene.scene.boxes.ignored[found], gap[slot]),
        )

    def draft(self, gap: Groups) -> Draft:
        scene, rows = gap.boxes.scene, gap.boxes.rows
        frame, shape = _skipped(gap)
        found, label = rows[1:-1], scene.class_name(rows[0])
        slot = np.searchsorted(frame, scene.frame[found])
        clarity = -np.abs(frame - frame.mean()) / len(frame)
        clarity[slot] += 1 + expit(scene.columns["plausibility"][found])
        seen = f"; the {scene.scene.seen_by} sees it in {len(found)} of them" if len(found) else ""
        reason = (
            f"This {label} has no label for {counted(len(frame), 'frame')} ({frames_phrase(frame)}) "
            f"in the middle of its track{range_phrase(scene, shape)}{seen}."
        )
        edits = (Edits("add", frame, shape, [label] * len(frame), identity_from=rows[0]),)
        shown = found[scene.usable[found]]
        return Draft(
            reason, label, shown if len(shown) else rows[[0, -1]], frame, shape, clarity, found, edits
        )
