"""Finds redelivered boxes again in an earlier delivery's files, which know them by other ids.

Labels often go to a labelling tool in its format, and are wanted back in the one that they came in.
"""

from collections import Counter
from collections.abc import Hashable
from itertools import count
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..dataset.cuboids import Cuboid, upright_boxes
from ..dataset.labels_out import LabelledScene
from ..geometry import YAW, wrap_angle
from .edits import Imported

_SAME_OBJECT_M = 2.0  # a box that moved further is deleted and added
_ROUNDING = 0.006  # metres or radians: some tools keep two decimals


def trace_back(scene: LabelledScene, imported: Imported) -> None:
    """Gives each box the ids of its earlier self, and whatever else the other format lost or rounded."""
    pairs = [pair for f in scene.frames for pair in _paired(f.boxes or [], imported[f.number])]
    tracks: dict[Hashable, Hashable] = {}
    taken = set()
    for (now, was), _ in Counter((new.track, old.track) for new, old in pairs).most_common():
        if now is not None and now not in tracks and (was is None or was not in taken):
            tracks[now] = was
            taken.add(was)
    numbers = (box.track for boxes in imported.values() for box in boxes if isinstance(box.track, int))
    unused = count(max(numbers, default=-1) + 1)
    for box in (box for frame in scene.frames for box in frame.boxes or ()):
        if box.track is not None and box.track not in tracks:
            tracks[box.track] = next(unused)
        box.track, box.original_id, box.source_id = tracks.get(box.track), None, None
    if pairs:
        _take_over(pairs)


def _paired(boxes: list[Cuboid], earlier: list[Cuboid]) -> list[tuple[Cuboid, Cuboid]]:
    if not (boxes and earlier):
        return []
    apart = cdist([box.centre for box in boxes], [box.centre for box in earlier]).clip(max=_SAME_OBJECT_M)
    nearest = zip(*linear_sum_assignment(apart), strict=True)
    return [(boxes[i], earlier[j]) for i, j in nearest if apart[i, j] < _SAME_OBJECT_M]


def _take_over(pairs: list[tuple[Cuboid, Cuboid]]) -> None:
    moved = upright_boxes([new for new, _ in pairs]) - upright_boxes([old for _, old in pairs])
    moved[:, YAW] = wrap_angle(moved[:, YAW])
    for (new, old), same, turn in zip(
        pairs, (np.abs(moved) < _ROUNDING).tolist(), moved[:, YAW], strict=True
    ):
        new.source_id, new.track = old.source_id, old.track if new.track is None else new.track
        new.centre, new.size = (
            old.centre if all(same[:3]) else new.centre,
            old.size if all(same[3:6]) else new.size,
        )
        if same[YAW] or not new.is_tilted:
            new.angles = old.angles if same[YAW] else (*old.angles[:2], old.angles[2] + float(turn))
        new.confidence = old.confidence if new.confidence is None else new.confidence
        # A tool may have its own attribute of the same name, such as a flag for KITTI's level of occlusion.
        new.attributes = {
            name: new.attributes[name] if _kind(new.attributes.get(name)) is _kind(value) else value
            for name, value in old.attributes.items()
        }


def _kind(value: Any) -> type:
    return float if type(value) is int else type(value)
