"""Frames left out in the middle of a labelled track: one gap, or a run of them where the label flickers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from typing_extensions import Self

from ..estimate import label_tracks
from ..geometry import YAW, Column, NDArrayFloat, NDArrayInt, wrap_angle
from ..loa import Groups, PriorCurve, Rule
from ..loa.scores import Curve
from ..phrases import counted
from ..scene import NONE, TrackedScene, once_per_scene
from ..tracking.joining import LONGEST_GAP_S, gap_frames
from .camera import camera_feature
from .check import Check, Stage, fact
from .drafts import Draft, frames_phrase, range_phrase
from .ignored import additions, is_ignored
from .key_frames import in_picture, with_points
from .lidar import FULLEST_IN_GAP, RAYS, RAYS_IN_GAP, measured
from .registry import register
from .surroundings import Horizon

_FLICKER_S = 3.0  # gaps this brief, and no further apart, have one cause
_FLICKERS = 3  # with so many gaps in a row, the labels between them show that it could be labelled
_RIM_M = 1.5  # so near the edge of the labelled area, an object may have been outside
_FULLEST = 20.0  # the clarity of the frame with the most points, where nothing else shows the object
_POINT_BANDS = np.array([0.0, 3, 10, 30])
_PRIOR_SKIPPING, _PRIOR_FRAMES = np.array([0.4, 0.15, 0.02, 0]), 10  # most teams leave hidden objects out
_AMPLE_POINTS = 20  # a box across a gap is roughly placed, so rays that pass it do not outweigh so many hits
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


@once_per_scene
def _missed_frames(scene: TrackedScene) -> tuple[NDArrayInt, NDArrayInt, NDArrayInt]:
    """The labels on either side of each frame that a track leaves out, and the frame, track by track.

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
    order = np.lexsort((frame, scene.track[before]))
    order = order[(scene.labelled & scene.scene.frames.in_view)[frame[order]]]
    return before[order], after[order], frame[order]


@once_per_scene
def skipped_boxes(scene: TrackedScene) -> tuple[NDArrayInt, NDArrayInt, NDArrayFloat]:
    """For each frame of a brief gap: the label before it, the frame and the object's box there."""
    before, after, frame = _missed_frames(scene)
    brief = scene.time_s[after] - scene.time_s[before] <= LONGEST_GAP_S
    return before[brief], frame[brief], _interpolated(scene, before[brief], after[brief], frame[brief])


def _runs(scene: TrackedScene, before: NDArrayInt, after: NDArrayInt) -> NDArrayInt:
    """Numbers the missed frames 0, 0, 1, ... by their gap, or by their run of brief gaps."""
    brief = scene.time_s[after] - scene.time_s[before] <= _FLICKER_S
    soon = scene.time_s[before[1:]] - scene.time_s[after[:-1]] <= _FLICKER_S
    joined = (np.diff(before) == 0) | ((np.diff(scene.track[before]) == 0) & soon & brief[1:] & brief[:-1])
    return np.cumsum(np.append(False, ~joined))[: len(before)]


def _rays(gaps: Groups, missed: Groups) -> NDArrayFloat:
    """(gaps, 2) in the mean frame: by its predictions where they were traced, else by the path across it."""
    found = np.where(gaps.boxes.is_human[:, None], np.nan, measured(gaps, RAYS))
    return np.where(
        np.isnan(by_detector := gaps.mean(found)), missed.mean(measured(missed, RAYS_IN_GAP)), by_detector
    )


@dataclass(frozen=True)
class Skipping:
    """Within its tracks, how often this team leaves out a box that the lidar hardly hits."""

    shares: NDArrayFloat  # for each of _POINT_BANDS, beyond the share of plain boxes that it leaves out

    @classmethod
    def learn(cls, scenes: Sequence[TrackedScene]) -> Self:
        labelled, skipped = np.zeros((2, len(_POINT_BANDS)))
        for scene in (scene for scene in scenes if RAYS in scene.columns):
            # Few clouds are read, and those of gaps by design, so a track's labels share what those show.
            tracks, before = label_tracks(scene, usable_only=True), skipped_boxes(scene)[0]
            hits = measured(tracks, RAYS)[:, 0]
            weight = (tracks.count / tracks.sum(~np.isnan(hits)).clip(1))[tracks.group]
            labelled += _by_band(hits, weight)
            skipped += _by_band(scene.columns[RAYS_IN_GAP][before, 0], 1.0 * scene.usable[before])
        shares = (skipped + _PRIOR_FRAMES * _PRIOR_SKIPPING) / (skipped + labelled + _PRIOR_FRAMES)
        return cls(np.maximum.accumulate((shares - shares[-1]).clip(0)[::-1])[::-1])

    def share(self, hits: NDArrayFloat) -> NDArrayFloat:
        return np.interp(hits, _POINT_BANDS, self.shares)


def _by_band(hits: NDArrayFloat, weight: NDArrayFloat) -> NDArrayFloat:
    return np.nan_to_num(weight) @ Curve(_POINT_BANDS, _POINT_BANDS).basis(hits)


@register
class LabelGap(Check):
    name, kind = "label_gap", "missing_label"
    stage = Stage.MISSING
    learned: Skipping
    rule = Rule(
        [
            fact("share_sighted", "share plainly detected", "", PriorCurve((0, 0), (0.1, 1), (0.6, 4))),
            fact("duration", "longest gap", "s", PriorCurve((1, 0), (5, -2), (10, -2), (11, -3))),
            fact("gaps", "gaps in a row", "", PriorCurve((1, 0), (5, 1))),
            # A sighting or two as it leaves is not much of a long gap.
            fact("sighted_s", "detected in a long gap for", "s", PriorCurve((0, -4), (2.5, -2.2), (4, 0))),
            fact("share_hidden", "share hidden and undetected", "", PriorCurve((0.2, 0), (1, -2))),
            fact(_OUTSIDE, "share outside the labelled area", "", PriorCurve((0, 0), (0.7, -7))),
            fact("share_ignored", "share in ignored regions", "", PriorCurve((0, 0), (0.5, -9))),
            fact(
                "usually_skipped",
                "share of boxes with as few points that this team leaves out",
                "",
                PriorCurve((0.005, 0), (0.02, -2), (0.08, -3.5), (0.3, -4.5)),
            ),
            fact("points", "lidar points on it", "", PriorCurve((0, -1), (10, 0), (30, 1.5))),
            fact(
                "rays_passing", "share of lidar rays that pass through", "", PriorCurve((0.6, 0), (0.9, -2))
            ),
            camera_feature(-2, 2, source="predictions"),
        ],
        bias=2.0,  # a gap is a mistake unless the object was out of sight
    )

    def learn(self, scenes: Sequence[TrackedScene]) -> Skipping:
        return Skipping.learn(scenes)

    def candidates(self, scene: TrackedScene) -> Groups:
        before, after, frame = _missed_frames(scene)
        shape, run = _interpolated(scene, before, after, frame), _runs(scene, before, after)
        missed = Groups.in_order(scene, before, run)  # with a label standing for each missed frame
        frames, spare = len(scene.frame_time_s), np.flatnonzero(scene.leads & (scene.partner == NONE))
        _, slot, found = np.intersect1d(
            scene.track[before] * frames + frame,
            scene.track[spare] * frames + scene.frame[spare],
            return_indices=True,
        )
        found, gap_s = spare[found], scene.time_s[after] - scene.time_s[before]
        long = gap_s[slot] > LONGEST_GAP_S
        shape[slot[long], :2] = scene.shape[found[long], :2]
        opening, closing = missed.first(before), missed.last(after)
        each = np.arange(len(missed))
        gaps = Groups.of(
            scene, np.concatenate([opening, closing, found]), np.concatenate([each, each, run[slot]])
        )

        def share(values: Column) -> NDArrayFloat:
            return missed.mean(np.nan_to_num(values * 1.0))

        sighting = np.zeros(len(frame))
        sighting[slot] = np.sqrt(expit(scene.columns["plausibility"][found]))
        hidden = Horizon(scene, scene.human).occlusion(shape, frame) if len(frame) else sighting
        area, longest_s = self.norms.area, missed.max(gap_s)
        outside = np.maximum(np.interp(area.margin_m(shape), [0, _RIM_M], [1, 0]), area.excludes(shape))
        count = missed.sum(np.diff(before, prepend=NONE) != 0)
        excusable = np.where(count < _FLICKERS, 1.0, np.nan)
        ignored = share(is_ignored(scene, frame, shape))
        hits, passing = _rays(gaps, missed).T
        return gaps.knowing(
            suspect=(scene.usable[opening] | scene.usable[closing]) & (ignored < 1),
            missed=np.column_stack([missed.starts, missed.starts + missed.count]),
            share_sighted=share(sighting),
            duration=longest_s,
            gaps=count,
            sighted_s=np.where(longest_s > LONGEST_GAP_S, missed.count * scene.label_step_s, np.nan),
            share_hidden=share(hidden) * (1 - share(sighting)) * excusable,
            share_outside_the_labelled_area=share(outside * scene.has_viewpoint) * excusable,
            share_ignored=ignored,
            usually_skipped=self.learned.share(hits),
            points=hits,
            rays_passing=passing / (hits + passing + 1) * np.where(hits < _AMPLE_POINTS, 1, np.nan),
        )

    def prepare(self, gaps: Groups, reported: NDArrayInt) -> Groups:
        self.norms.estimate(gaps.boxes.scene).fit_ahead(gaps.first(gaps.boxes.rows)[reported])
        return gaps

    def draft(self, gap: Groups) -> Draft:
        scene, rows = gap.boxes.scene, gap.boxes.rows
        frame, found, label = (
            _missed_frames(scene)[2][slice(*gap["missed"])],
            rows[1:-1],
            scene.class_name(rows[0]),
        )
        labels = scene.labels_of(rows[0])
        first, last = np.searchsorted(labels, rows[[0, -1]])
        labels = labels[first : last + 1]
        shape = self.norms.estimate(scene).boxes(rows[0], frame)

        clarity = -np.abs(frame - frame.mean()) / len(frame)
        clarity[np.searchsorted(frame, scene.frame[found])] += 1 + expit(scene.columns["plausibility"][found])
        clarity[np.searchsorted(frame, scene.frame[found])] += with_points(scene, found)
        if FULLEST_IN_GAP in scene.columns:
            clarity += np.isin(frame, scene.columns[FULLEST_IN_GAP][labels]) * (1 if len(found) else _FULLEST)
        clarity += in_picture(scene, frame, shape)
        seen = f"; the detector sees it in {len(found)} of them" if len(found) else ""
        missing = f"no label for {counted(len(frame), 'frame')}"
        reason = (
            f"This {label} has {missing} ({frames_phrase(frame)}) in the middle of its track"
            if gap["gaps"] == 1
            else f"This {label} flickers: {gap['gaps']} gaps in {frames_phrase(frame)} leave {missing}"
        ) + f"{range_phrase(scene, shape)}{seen}."
        shown = found[scene.usable[found]]
        edits = (additions(scene, frame, shape, label, shown, rows[0]),)
        return Draft(
            reason, label, shown if len(shown) else rows[[0, -1]], frame, shape, clarity, found, edits
        )
