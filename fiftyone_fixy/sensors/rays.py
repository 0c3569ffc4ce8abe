"""What the rays say about a box: do they stop in it, pass through it, or never arrive?"""

import numpy as np

from ..geometry import HEIGHT, LENGTH, YAW, NDArrayFloat, Z, ground_position
from .sweep import CLEARANCE_M, Sweep

SKIN_M = 0.15  # a point this near to a box counts as in it
# Only a box's core counts as crossed: objects do not fill its corners, and windows are clear.
CORE_SIDES, CORE_TOP = 0.7, 0.4  # as shares of the way from the centre


def trace_rays(sweep: Sweep, boxes: NDArrayFloat) -> NDArrayFloat:
    """(m, 2) how many rays end in each of the (m, 7) boxes, and how many cross its core and go on."""
    box, point = sweep.toward(boxes, SKIN_M)
    nearest_m = np.abs(ground_position(boxes)) - np.hypot(*boxes[:, LENGTH:HEIGHT].T) / 2 - 2 * SKIN_M
    arrives = np.flatnonzero(sweep.range_m.take(point) > nearest_m.astype("f4").take(box))
    box, point = box.take(arrives), point.take(arrives)
    ends = sweep.in_axes_of(boxes, box, point)

    half = boxes[:, LENGTH : HEIGHT + 1].T / 2
    clearance_m = np.minimum(CLEARANCE_M, half[2] / 2)
    sensor = -ground_position(boxes) * np.exp(-1j * boxes[:, YAW])
    start = np.array([sensor.real, sensor.imag, -boxes[:, Z]])
    low, high = -half * [[CORE_SIDES], [CORE_SIDES], [1]], half * [[CORE_SIDES], [CORE_SIDES], [CORE_TOP]]
    low[2] += clearance_m
    terms = np.vstack([half + SKIN_M, start, low - start, high - start, clearance_m]).astype("f4")
    terms = np.repeat(terms, np.bincount(box, minlength=len(boxes)), axis=1)

    within = (np.abs(ends) <= terms[:3]).all(axis=0)
    inside = within & (sweep.height_m.take(point) > terms[12])
    with np.errstate(divide="ignore", invalid="ignore"):
        pace = 1 / (ends - terms[3:6])
        first, second = terms[6:9] * pace, terms[9:12] * pace
    enters, leaves = np.minimum(first, second).max(axis=0), np.maximum(first, second).min(axis=0)
    through = (enters < leaves) & (enters > 0) & (leaves < 1) & ~inside
    return np.column_stack([np.bincount(box[chosen], minlength=len(boxes)) for chosen in (inside, through)])
