"""Frames whose labels were lost all at once."""

import numpy as np

from ...geometry import SIZE, YAW, NDArrayFloat, NDArrayInt
from ...loa import Observations, PriorCurve, Rule
from ...scene import NONE, TrackedScene
from ...tracking import Calibration
from ...tracking.joining import gap_frames
from ..check import Stage, fact
from ..drafts import Edits, frames_phrase
from ..registry import register
from .screen import Fault, Screen, merged_if_many, runs_of

_LEFT_SHARE = 0.2  # of a frame's labels, up to which it counts as lost
_STRAIGHT_S = 1.2  # over a longer gap, a straight line strays further than the detector does
_FEWEST_OBJECTS = 2


@register
class LostFrames(Screen):
    name, kind = "lost_frames", "bad_frame"
    stage = Stage.FRAME + 2
    rule = Rule(
        [
            fact("resumed", "objects labelled before and after", "", PriorCurve((1, 0), (2, 3), (6, 7))),
            fact("cut", "other objects whose labels stop or start at once", "", PriorCurve((2, 0), (8, 6))),
            fact("detected", "of those objects, the share detected", "", PriorCurve((0, -1.5), (0.6, 1.5))),
        ],
        bias=-3.0,  # two or three objects may well leave the view together
    )

    @classmethod
    def faults(cls, scene: TrackedScene, calibration: Calibration) -> list[Fault]:
        labels, frames = np.flatnonzero(scene.human), len(scene.frame_time_s)
        if not (scene.scene.sequential and len(labels)):
            return []
        present = np.bincount(scene.frame[labels], minlength=frames)
        skipping = np.bincount(
            gap_frames(labels, scene.track, scene.frame, scene.frame_time_s)[2], minlength=frames
        )
        labelled = np.flatnonzero(scene.labelled)
        lost = (present <= _LEFT_SHARE * (present + skipping))[labelled]
        faults: list[Fault] = []
        for run in runs_of(np.flatnonzero(lost)):
            edges = labelled[[place for place in (run[0] - 1, run[-1] + 1) if 0 <= place < len(labelled)]]
            if present[edges].sum() > _FEWEST_OBJECTS:
                faults += filter(
                    None, [_fault(scene, labelled[run], labels[np.isin(scene.frame[labels], edges)])]
                )
        return merged_if_many(cls.likely(scene, faults), "whole frames have lost their labels")


def _fault(scene: TrackedScene, lost: NDArrayInt, beside: NDArrayInt) -> Fault | None:
    """`beside` holds the labels of the frames on either side."""
    inside = np.isin(scene.frame, lost)
    beside = beside[~np.isin(scene.track[beside], scene.track[inside & scene.human])]
    found = np.flatnonzero(inside & scene.leads & (scene.partner == NONE))
    edits, cut, seen = [], [], []
    for track in np.unique(scene.track[beside]):
        ends, own = beside[scene.track[beside] == track], found[scene.track[found] == track]
        frame, shape = _boxes_between(scene, lost, ends, own)
        edits.append(
            Edits("add", frame, shape, [scene.class_name(ends[0])] * len(frame), identity_from=ends[0])
        )
        cut += [scene.frame[ends[0]]] * (len(ends) == 1)
        seen.append(len(own) > 0 if scene.watched[ends[0]] and scene.predicted[lost].any() else np.nan)
    if len(edits) < _FEWEST_OBJECTS:
        return None
    facts = {
        "resumed": len(edits) - len(cut),
        "cut": max(np.bincount(cut, minlength=1)),
        "detected": np.nanmean(seen) if np.isfinite(seen).any() else np.nan,
    }
    reason = (
        f"The labels of {frames_phrase(lost)} are lost: "
        f"{len(edits)} objects that are labelled just before or after have no label there."
    )
    # Each of its frames belongs to it, even where nothing can be proposed there.
    near = Observations(scene, beside[np.zeros_like(lost)])
    shown = [*edits, Edits("add", lost, near.shape, near.label)]
    frame, shape, label = (
        np.concatenate([getattr(edit, name) for edit in shown]) for name in ("frame", "shape", "label")
    )
    error_m = np.append(np.ones(len(frame) - len(lost)), np.full(len(lost), -np.inf))
    return Fault(reason, facts, beside, frame, shape, label.astype(object), error_m, tuple(edits))


def _boxes_between(
    scene: TrackedScene, lost: NDArrayInt, ends: NDArrayInt, found: NDArrayInt
) -> tuple[NDArrayInt, NDArrayFloat]:
    """One object's frames and boxes: straight across a short gap, or else as far as it is detected."""
    brief = np.ptp(scene.time_s[ends]) <= _STRAIGHT_S and len(ends) > 1
    rows = ends if brief else np.sort(np.append(ends, found))
    time_s, world = scene.time_s[rows], scene.world[rows]
    drawn = scene.world[scene.labels_of(ends[0]), SIZE]  # all of them, since an end may be a bad box
    world[:, SIZE] = np.median(drawn, axis=0)
    world[:, YAW] = np.unwrap(world[:, YAW], period=np.pi)
    world[:, YAW] += scene.world[ends[0], YAW] - world[rows == ends[0], YAW][0]
    frame = lost[(lost >= scene.frame[rows[0]]) & (lost <= scene.frame[rows[-1]])]
    between = np.column_stack([np.interp(scene.frame_time_s[frame], time_s, column) for column in world.T])
    return frame, scene.to_sensor(between, frame)
