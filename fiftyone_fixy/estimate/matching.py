"""Which prediction shows each label's object, even one that the label has left."""

import numpy as np

from ..geometry import LENGTH, NDArrayInt, ground_position, nearby_pairs, sum_by
from ..scene import NONE, TrackedScene, once_per_scene
from ..tracking.joining import adopt_predictions
from ..tracking.pairing import best_of_each, greedy_pairs

USUAL_RANK = 0.8  # of a prediction that lies on a label
_BESIDE_M = 4.0  # how far a whole track may lie from its object


@once_per_scene
def detections(scene: TrackedScene) -> NDArrayInt:
    """For each label's row, that of the prediction on its object, or NONE."""
    found = scene.partner.copy()
    if scene.scene.sequential and scene.leads.any() and scene.human.any():
        _follow_chains(scene, found)
    return found


def _follow_chains(scene: TrackedScene, found: NDArrayInt) -> None:
    """Gives labels the unmatched predictions whose chain they match earlier or later, or run beside."""
    labels, rank = np.flatnonzero(scene.human), np.nan_to_num(scene.rank, nan=USUAL_RANK)
    owner = adopt_predictions(scene.chain, scene.track, scene.partner, scene.leads, scene.time_s)
    free = np.flatnonzero(scene.leads & (scene.partner == NONE))
    adopted, strays = free[owner[free] != NONE], free[owner[free] == NONE]
    frames = len(scene.frame_time_s)
    _, i, j = np.intersect1d(
        scene.track[labels] * frames + scene.frame[labels],
        owner[adopted] * frames + scene.frame[adopted],
        return_indices=True,
    )
    i, j = labels[i], adopted[j]
    surer = (found[i] == NONE) | (rank[j] > rank[found[i]] + 0.2)
    found[i[surer]] = j[surer]

    lone, position = labels[found[labels] == NONE], ground_position(scene.shape)
    i, j = nearby_pairs(position[lone], scene.frame[lone], position[strays], scene.frame[strays], _BESIDE_M)
    i, j = lone[i], strays[j]
    near = np.abs(position[i] - position[j]) < 1 + 0.7 * scene.shape[i, LENGTH]
    near &= scene.columns["meant_class"][j] == scene.class_index[i]
    i, j = i[near], j[near]
    _, one, pair = np.unique(
        scene.track[i] * len(scene) + scene.chain[j], return_index=True, return_inverse=True
    )
    track, chain, together = scene.track[i[one]], scene.chain[j[one]], np.bincount(pair)
    lengths = np.bincount(scene.track[labels])[track], np.bincount(scene.chain[scene.leads])[chain]
    alongside = np.flatnonzero((2 * together > lengths[1]) & (4 * together > lengths[0]))
    merit = sum_by(pair, rank[j])[alongside]
    kept = np.isin(pair, alongside[greedy_pairs(track[alongside], chain[alongside], merit)])
    i, j = i[kept], j[kept]
    best = best_of_each(i, rank[j])
    found[i[best]] = j[best]
