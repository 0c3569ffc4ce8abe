"""Which frames each source really looked at. Exports often write an empty list where it did not."""

from collections import Counter

import numpy as np

from ..geometry import Array
from ..scene import Scene, are_key_frames
from .joining import gap_frames

_SEVERAL = 3  # objects; fewer may well all be missed at once


def detector_coverage(scene: Scene, counts: Counter[str]) -> Array:
    """`frames.known`, less the empty frames of a detector that skipped the scene or ran on key frames."""
    known = scene.frames.known.copy()
    boxes = np.zeros(known.shape, int)
    np.add.at(boxes, (scene.boxes.frame, scene.boxes.source), 1)
    for number, source in enumerate(scene.sources):
        own = boxes[:, number]
        if source.human or not (known[:, number] & (own == 0)).any():
            continue
        if not own.any() and boxes.sum(axis=1).max() >= _SEVERAL:
            counts[f"scenes without a box in {source.field!r}, taken as not seen by that detector"] += 1
            known[:, number] = False
        elif scene.sequential and own.sum() >= _SEVERAL * np.count_nonzero(own) and are_key_frames(own > 0):
            counts[f"scenes in which {source.field!r} covers key frames only"] += 1
            known[:, number] = own > 0
    return known


def labelled_frames(scene: Scene, label_track: Array, frame_time_s: Array, counts: Counter[str]) -> Array:
    """Where the label field is set, less the empty frames that most tracks step over together."""
    frame, labels = scene.boxes.frame, np.flatnonzero(scene.human)
    known = scene.frames.known[:, [source.human for source in scene.sources]].sum(axis=1) > 0
    filled = np.bincount(frame[labels], minlength=len(known)) > 0
    skipped = np.unique(gap_frames(labels, label_track, frame, frame_time_s)[2])
    blank = skipped[known[skipped] & ~filled[skipped]]
    stretches = np.count_nonzero(np.diff(blank, prepend=-2) > 1)
    if stretches >= 3 and stretches >= 0.6 * (filled.sum() - 1):
        counts["scenes labelled on key frames only, whose empty frames are no gaps"] += 1
        return known & filled
    return known
