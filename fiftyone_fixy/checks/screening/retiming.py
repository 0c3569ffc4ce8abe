"""Edits that move whole tracks in time."""

import numpy as np

from ...geometry import LENGTH, NDArrayBool, NDArrayFloat
from ...loa import Groups, Observations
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
