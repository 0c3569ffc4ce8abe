"""Which frames each source really looked at. Exports often write an empty list where it did not."""

from collections import Counter

import numpy as np

from ..geometry import NDArrayBool
from ..scene import Scene

SEVERAL_OBJECTS = 3  # a detector may well miss fewer all at once
SKIPPING_SHARE = 0.6  # of the steps from one filled frame to the next
UNEVENNESS = 0.5  # a step between key frames differs from the usual one by at most this share


def covered_frames(scene: Scene, counts: Counter[str]) -> NDArrayBool:
    """`frames.known`, less the empty frames between key frames and those of a detector that did not run."""
    known = scene.frames.known.copy()
    boxes = np.zeros(known.shape, int)
    np.add.at(boxes, (scene.boxes.frame, scene.boxes.source), 1)
    for number, source in enumerate(scene.sources):
        filled, empty = boxes[:, number] > 0, known[:, number] & (boxes[:, number] == 0)
        if not empty.any():
            continue
        if not (source.human or filled.any()) and boxes.sum(axis=1).max() >= SEVERAL_OBJECTS:
            counts[f"scenes without a box in {source.field!r}, taken as not seen by that detector"] += 1
            known[:, number] = False
        telling = source.human or boxes[:, number].sum() >= SEVERAL_OBJECTS * filled.sum()
        if scene.sequential and telling and are_key_frames(filled[known[:, number]]):
            passed_over = int((empty & scene.frames.in_view).sum())
            counts[f"empty frames between key frames of {source.field!r}, taken as not covered"] += (
                passed_over
            )
            known[:, number] = filled
    return known


def are_key_frames(filled: NDArrayBool) -> bool:
    """Whether these frames, (f,), mostly have about as many empty ones between them. Stray labels do not."""
    steps = np.diff(np.flatnonzero(filled))
    skips = steps[steps > 1]
    if len(skips) < 2:
        return False
    alike = np.abs(skips - np.median(skips)) <= UNEVENNESS * np.median(skips)
    return bool(alike.sum() >= SKIPPING_SHARE * len(steps))
