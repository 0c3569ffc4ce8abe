"""The frames in which an object is there, as far as its predictions tell."""

import numpy as np
from scipy.special import expit

from ..geometry import NDArrayInt
from ..scene import NONE, TrackedScene

_USUAL_FIT = 0.6  # of a box drawn from faint predictions, where one on nothing costs 1
_MISSED_FRAME = 0.2  # the cost, on that scale, of a box in a frame where the detector looked in vain
_REAL_SLOPE = 0.75  # a box's plausibility counts for less once its object is known to be real


def evidenced(scene: TrackedScene, rows: NDArrayInt, log_odds: float, anchor: int = NONE) -> NDArrayInt:
    """The stretch of these predictions over which boxes do most good.

    With an anchor, the rows lead away from that label, and the stretch starts beside it.
    `log_odds` are those of a label being due on a middling prediction.
    """
    due = expit(_REAL_SLOPE * scene.columns["plausibility"][rows] + log_odds)
    looked = np.cumsum(scene.labelled & scene.predicted)[scene.frame[np.append(anchor, rows)]]
    missed = (np.abs(np.diff(looked)) - 1).clip(0)
    worth = due * _USUAL_FIT - (1 - due)
    total = np.cumsum(worth - _MISSED_FRAME * missed)
    if anchor != NONE:
        return rows[: total.argmax() + 1]
    before = total - worth
    last = (total - np.minimum.accumulate(before)).argmax()
    return rows[before[: last + 1].argmin() : last + 1]
