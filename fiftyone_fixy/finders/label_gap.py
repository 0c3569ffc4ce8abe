"""Frames left out in the middle of a labelled track."""

import numpy as np
from scipy.special import expit

from ..association.joining import gap_frames
from ..geometry import YAW, Array, wrap_angle
from ..loa import Groups, LogScore, Rule, TrackFeature
from ..scene import NONE, TrackedScene
from .finder import Draft, Edits, Finder, counted, fact_as_log_odds, frames_phrase, range_phrase, to_sensor
from .lidar import count_rays, evidence_of_object, solidity
from .norms import Norms
from .surroundings import Horizon


def _interpolated(scene: TrackedScene, before: Array, after: Array, frame: Array) -> Array:
    start, change = scene.world[before], scene.world[after] - scene.world[before]
    change[:, YAW] = wrap_angle(change[:, YAW], np.pi)
    begins, ends = scene.frame_time_s[scene.frame[before]], scene.frame_time_s[scene.frame[after]]
    return to_sensor(
        scene, start + ((scene.frame_time_s[frame] - begins) / (ends - begins))[:, None] * change, frame
    )


def _open_frames(scene: TrackedScene) -> Array:
    return scene.labelled & scene.scene.frames.in_view


def _skipped(gap: Groups) -> tuple[Array, Array]:
    """One gap's frames, and the boxes between its ends."""
    scene, (before, after) = gap.boxes.scene, gap.boxes.rows[[0, -1]]
    frame = np.arange(scene.frame[before] + 1, scene.frame[after])
    frame = frame[_open_frames(scene)[frame]]
    return frame, _interpolated(scene, np.full(len(frame), before), np.full(len(frame), after), frame)


def _lidar(gaps: Groups) -> Array:
    """Labellers often leave out a box that holds no points, and that is no mistake."""
    if gaps.boxes.scene.scene.load_points is None:
        return np.zeros(len(gaps))
    frames, shapes = zip(*(_skipped(gaps.one(position)) for position in range(len(gaps))), strict=True)
    owner = np.repeat(np.arange(len(gaps)), [len(frame) for frame in frames])
    counts = count_rays(gaps.boxes.scene, owner, np.concatenate(frames), np.concatenate(shapes), len(gaps))
    return np.where(counts[:, 0] < 1, -4.0, np.nan_to_num(evidence_of_object(solidity(counts), 2.0)).clip(-2))


class LabelGap(Finder):
    name, kind = "label_gap", "missing_label"
    rule = Rule(
        [
            fact_as_log_odds("share detected", "", (0, 0), (0.1, 1), (0.6, 4)),
            fact_as_log_odds("duration", "s", (1, 0), (5, -2)),
            fact_as_log_odds("share hidden", "", (0.2, 0), (1, -2)),
            fact_as_log_odds("share outside the labelled area", "", (0, 0), (0.7, -7)),
            fact_as_log_odds("share ignored", "", (0, 0), (0.5, -9)),
            TrackFeature(_lidar, name="lidar", distribution=LogScore(), only_above=-4.0),
        ],
        bias=2.0,  # a gap is a mistake unless the object was out of sight
    )

    def candidates(self, scene: TrackedScene, norms: Norms, learned: None) -> Groups:
        before, after, frame = gap_frames(
            np.flatnonzero(scene.human), scene.track, scene.frame, scene.frame_time_s
        )
        kept = _open_frames(scene)[frame]
        before, after, frame = before[kept], after[kept], frame[kept]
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
        gaps = Groups.of(
            scene,
            np.concatenate([opening, after[first], found]),
            np.concatenate([np.arange(len(opening)), np.arange(len(opening)), gap[slot]]),
        )

        def share(values: Array, of_gap: Array = gap) -> Array:
            return np.bincount(of_gap, np.nan_to_num(values), len(opening)) / length

        detected = share(np.sqrt(expit(scene.columns["plausibility"][found])), gap[slot])
        hidden = share(Horizon(scene, scene.human).occlusion(shape, frame)) if len(frame) else detected
        outside = np.maximum(
            np.interp(norms.area.margin_m(shape), [0, 1.5], [1, 0]), norms.area.excludes(shape)
        )
        return gaps.knowing(
            **{
                "suspect": scene.usable[opening] | scene.usable[after[first]],
                "share detected": detected,
                "duration": gaps.duration_s,
                "share hidden": hidden * (1 - detected),
                "share outside the labelled area": share(outside * scene.has_viewpoint),
                "share ignored": share(scene.scene.boxes.ignored[found], gap[slot]),
            }
        )

    def draft(self, candidates: Groups, position: int, norms: Norms) -> Draft:
        gap = candidates.one(position)
        scene, rows = gap.boxes.scene, gap.boxes.rows
        frame, shape = _skipped(gap)
        found, label = rows[1:-1], scene.class_name(rows[0])
        slot = np.searchsorted(frame, scene.frame[found])
        plainness = -np.abs(frame - frame.mean()) / len(frame)
        plainness[slot] += 1 + expit(scene.columns["plausibility"][found])
        if gap.duration_s > 1.2:
            # Over a long gap a straight line strays further than the detector does.
            shape[slot, :2] = scene.shape[found, :2]
        seen = f"; the detector sees it in {len(found)} of them" if len(found) else ""
        reason = (
            f"This {label} has no label for {counted(len(frame), 'frame')} ({frames_phrase(frame)}) "
            f"in the middle of its track{range_phrase(scene, shape)}{seen}."
        )
        edits = (Edits("add", frame, shape, [label] * len(frame), identity_from=rows[0]),)
        shown = found[scene.usable[found]]
        return Draft(
            reason, label, shown if len(shown) else rows[[0, -1]], frame, shape, plainness, found, edits
        )
