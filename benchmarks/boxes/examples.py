"""Deviations of corrupted tracks, marked against the boxes as they were."""

import numpy as np
import pandas as pd

from fiftyone_fixy.checks.boxes.deviations import Deviations
from fiftyone_fixy.checks.boxes.estimate import estimate
from fiftyone_fixy.checks.boxes.measures import measure
from fiftyone_fixy.checks.boxes.readings import ASPECTS
from fiftyone_fixy.geometry import box_fit, wrap_angle

PLAINLY_WRONG_FIT = 0.8
PLAIN_JUMP = 5.0  # its gain in log likelihood


def _distance(boxes, true):
    """(4, n) by aspect."""
    apart = (boxes - true).T
    apart[6] = wrap_angle(apart[6])
    return np.sqrt(ASPECTS @ apart**2)


def examples(scene, true_shape, norms, tolerances):
    """A row for each deviation: its inputs, whether it would be confirmed, and whether its fix helps."""
    estimated = estimate(scene, norms, tolerances)
    found, rows = Deviations.of(estimated), estimated.motion.tracks.boxes.rows
    inputs, _, key = measure(estimated, found)
    spoiled = np.isin(scene.track, scene.track[(scene.shape != true_shape).any(axis=1) & scene.human])
    among = np.flatnonzero(spoiled[rows[found.slots]])
    slots, error, owner = found.slots[among], found.error[:, among], found.owner[among]
    drawn, true = scene.shape[rows[slots]], true_shape[rows[slots]]

    def total(values):
        return np.bincount(owner, values, len(found))

    own = found.aspect[owner], np.arange(len(among))
    before, after = (_distance(boxes, true)[own] for boxes in (drawn, estimated.without(error, slots)))
    nearer = total(after) < 0.9 * total(before)
    # Corrections work together, as a turn and a swap of sides do, so each is judged with the other good ones.
    others = found.total_error(nearer, len(rows))[:, slots] - error * nearer[owner]
    with_it, without = (box_fit(estimated.without(taken, slots), true) for taken in (others + error, others))
    changed = np.flatnonzero(scene.human & (scene.shape != true_shape).any(axis=1))
    fits, worst_fit = np.ones((2, len(scene)))
    fits[changed] = box_fit(scene.shape[changed], true_shape[changed])
    np.minimum.at(worst_fit, scene.track[changed], fits[changed])
    wrong = np.zeros(len(found.slots), bool)
    wrong[among] = (fits[rows[slots]] < PLAINLY_WRONG_FIT) & (before > 0.05)
    # A plain jump is confirmed whichever side of it is wrong.
    line = estimated.motion.line
    outside = (
        np.maximum(found.start - 1, line.first[found.start]),
        np.minimum(found.stop, line.last[found.start]),
    )
    jumps = (fits[rows[np.array(outside)]].min(axis=0) < PLAINLY_WRONG_FIT) & (
        inputs["physics.plainer_edge"] > PLAIN_JUMP
    )
    return pd.DataFrame(inputs).assign(
        identity=scene.scene.boxes.identity[rows[found.start]],
        worst_fit=worst_fit[scene.track[rows[found.start]]],
        confirmed=wrong[key] | jumps,
        helps=total(with_it - without) > 0.05 * total(1 - without),
    )
