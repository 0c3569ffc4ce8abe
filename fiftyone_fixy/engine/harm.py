"""How much a mistake matters, if it is one: how long it lasts, how wrong it is and how near."""

import numpy as np

from ..checks import Draft, Edits, Settings
from ..checks.surroundings import covers_ego
from ..geometry import NDArrayFloat, box_fit, ground_position
from ..scene import TrackedScene

_HALF_RANGE_M = 40.0  # a wrong box so far away matters half as much as one beside the ego
_ON_EGO = 0.02  # how much one on the ego vehicle matters, which no model is asked to find
_MIDDLING_S = 4.0  # a near box that is wholly wrong for so long does half the most harm
_MOST_HARM = 0.8  # of anything less than a whole drive
_WRONG_ID = 0.1  # of a wholly wrong box: an id misleads a tracker, but no detector
_UNMENDED = 0.3  # the same for a finding without a fix to measure
_NEAR_M = 20.0  # the range at which `prioritize="near"` halves a priority
_MOVING_MPS, _STANDING = 1.0, 0.2  # `prioritize="moving"` leaves this share to what is much slower
_SHORTEST_TRAVEL_S = 0.5  # keeps the jitter of a brief track from passing for speed


def weight(scene: TrackedScene, draft: Draft, row: int, settings: Settings) -> float:
    """From 0 to 1: a finding's priority over its score. `row` is its key box."""
    share = _harm(scene, draft) if draft.harm is None else draft.harm
    if "near" in settings.prioritize and scene.has_viewpoint:
        share /= 1 + (np.abs(ground_position(draft.shape)).min() / _NEAR_M) ** 2
    if "moving" in settings.prioritize:
        first, last = scene.track_of(row)[[0, -1]]
        travelled = np.linalg.norm(scene.world[last, :2] - scene.world[first, :2])
        speed = travelled / (scene.time_s[last] - scene.time_s[first] + _SHORTEST_TRAVEL_S)
        share *= 1 - (1 - _STANDING) / (1 + (speed / _MOVING_MPS) ** 2)
    return float(share)


def _harm(scene: TrackedScene, draft: Draft) -> float:
    """It grows with the root of the damage, and levels off, so that length cannot make up for doubt."""
    wrong = [(edits.shape, _wrongness(scene, edits)) for edits in draft.edits] or [(draft.shape, _UNMENDED)]
    boxes = sum(float((wrongness * _nearness(scene, shape)).sum()) for shape, wrongness in wrong)
    root = np.sqrt(boxes * scene.label_step_s / _MIDDLING_S)
    return float(_MOST_HARM * root / (1 + root))


def _wrongness(scene: TrackedScene, edits: Edits) -> NDArrayFloat | float:
    """From 0 to 1 for each box. One that is missing, on nothing or of another class is wholly wrong."""
    if edits.target is None or edits.action == "delete":
        return 1.0
    drawn = scene.scene.class_names(edits.target)
    misfit = 1 - box_fit(scene.shape[edits.target], edits.shape)
    return np.where(drawn == np.array(edits.label, object), misfit.clip(_WRONG_ID), 1.0)


def _nearness(scene: TrackedScene, shape: NDArrayFloat) -> NDArrayFloat:
    range_m = np.abs(ground_position(shape)) * scene.has_viewpoint
    return np.where(covers_ego(scene, shape), _ON_EGO, 1 / (1 + (range_m / _HALF_RANGE_M) ** 2))
