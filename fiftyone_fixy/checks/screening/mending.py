"""Edits that move whole tracks in time, and a scene as it would be after edits."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...geometry import LENGTH, NDArrayBool, NDArrayFloat, NDArrayInt
from ...loa import Groups, Observations
from ...scene import NONE, Boxes, Scene
from ..drafts import Edits


def retimed(tracks: Groups, shape: NDArrayFloat, lag: int, covered: NDArrayBool) -> list[Edits]:
    """Gives each box the `shape` that its track has `lag` frames later, and moves the tracks' ends to suit.

    `covered`, (f,), marks the frames that the boxes' source looked at.
    """
    boxes, stride = tracks.boxes, len(covered) + 2 * abs(lag)
    key, covered = tracks.group * stride + boxes.frame, np.pad(covered, abs(lag))
    later = np.searchsorted(key, key + lag).clip(max=len(key) - 1)
    follows = key[later] == key + lag
    gone = ~follows & covered[boxes.frame + lag + abs(lag)]
    new = ~np.isin(key - lag, key) & covered[boxes.frame - lag + abs(lag)]

    # Past the scene's end and between key frames, a box goes on as it was going.
    place = np.arange(len(key))
    before = np.maximum(place - abs(lag), tracks.first(place)[tracks.group])
    after = np.minimum(place + abs(lag), tracks.last(place)[tracks.group])
    step = (shape[after] - shape[before]) / (boxes.frame[after] - boxes.frame[before]).clip(1)[:, None]
    step[:, LENGTH:] = 0
    moved = np.where(follows[:, None], shape[later], shape + lag * step)

    edits = [
        Edits.change(Observations(boxes.scene, boxes.rows[~gone]), moved[~gone]),
        Edits.delete(Observations(boxes.scene, boxes.rows[gone])),
    ]
    for track in np.unique(tracks.group[new]):
        own, kept = new & (tracks.group == track), boxes.rows[(tracks.group == track) & ~gone]
        model = int((kept if len(kept) else boxes.rows[own])[0])
        label = Observations(boxes.scene, boxes.rows[own]).label
        edits.append(Edits("add", boxes.frame[own] - lag, shape[own], label, identity_from=model))
    return edits


def apply_edits(scene: Scene, edits: Iterable[Edits]) -> tuple[Scene, NDArrayInt]:
    """The scene with its boxes moved, deleted and added, and each one's former row, or NONE.

    Added boxes are stored nowhere, so they are out of view: evidence that is never reported.
    """
    boxes, added = replace(scene.boxes, shape=scene.boxes.shape.copy()), []
    kept = np.ones(len(boxes), bool)
    for edit in edits:
        if edit.action == "add":
            copies = boxes.take(np.full(len(edit.frame), edit.identity_from))
            added.append(replace(copies, frame=edit.frame, shape=edit.shape, in_view=copies.in_view & False))
        else:
            boxes.shape[edit.target], kept[edit.target] = edit.shape, edit.action == "change"
    boxes = Boxes.concatenate([boxes.take(kept), *added])
    former = np.pad(np.flatnonzero(kept), (0, len(boxes) - kept.sum()), constant_values=NONE)
    order = np.lexsort((boxes.source, boxes.frame))
    return replace(scene, boxes=boxes.take(order)), former[order]
