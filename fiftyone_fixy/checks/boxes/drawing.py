"""Boxes for frames that lack them: one rigid object on a smooth path through its labels and predictions."""

import numpy as np
from scipy.special import expit, logit

from ...geometry import YAW, NDArrayFloat, NDArrayInt, Z, ground_position
from ...scene import NONE, TrackedScene, once_per_scene
from ..label_tracks import SIZE
from .detections import blur_of, usual_errors
from .motion import half_turns_out
from .timeline import FIRMNESS, Timeline

# The series are x, y and z in metres, and twice the heading as a point on a circle, which has no front.
_CHANNELS = [0, 0, Z, YAW, YAW]  # each one's column in `usual_errors`
_LEAST_ERROR = np.array([[0.05], [0.05], [0.03], [0.06], [0.06]])
_LABEL_ERROR = 1e-3
_ACCELERATION = np.array([[1.0], [1.0], [0.6], [0.4], [0.4]])  # as one sigma, by the second
_SHAKE = np.array([[0.04], [0.04], [0.04], [0.01], [0.01]])  # of the poses, from frame to frame
_WANDER = np.array([[3.0], [3.0], [0.15], [0.15], [0.15]])  # from a straight line, in a second
_STANDING_WANDER = np.array([[0.1], [0.1], [0.1], [0.03], [0.03]])
_STANDING_M = 0.6  # most predictions on something that stands lie so near their middle
_OUTLIER = 2.0  # sigmas, at which a prediction counts half

_USUAL_FIT = 0.6  # of a box drawn from faint predictions, where one on nothing costs 1
_MISSED_FRAME = 0.2  # the cost, on that scale, of a box in a frame where the detector looked in vain
_REAL_SLOPE = 0.75  # a box's plausibility counts for less once its object is known to be real

_FRONT_PRIOR = (9, 1)  # matches that agree on the front, and that do not
_FRONT_CHANCES = (0.52, 0.95)  # at least and at most
_SURE_FRONT = 2.5  # log odds
_FORWARD_MPS = 3.0  # little reverses faster
_LANE_M = 2.5
_MOST_NEIGHBOURS = 2_000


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


def size_weight(scene: TrackedScene, rows: NDArrayInt) -> NDArrayFloat:
    """The plainest predictions know an object's size best by far."""
    return blur_of(scene, rows) ** -4


def seen_size(scene: TrackedScene, rows: NDArrayInt) -> NDArrayFloat:
    """(3,) by these predictions."""
    return np.exp(np.average(np.log(scene.shape[rows, SIZE]), axis=0, weights=size_weight(scene, rows)))


def draw(scene: TrackedScene, rows: NDArrayInt, frame: NDArrayInt, size: NDArrayFloat) -> NDArrayFloat:
    """(f, 7) boxes of this size, in the coordinates of these frames.

    `rows` are one object's boxes in order of time, at most one a frame. The path runs through its labels.
    """
    every = np.union1d(frame, scene.frame[rows])
    line, slot = Timeline(scene.frame_time_s[every], 0 * every), np.searchsorted(every, scene.frame[rows])
    x, y, z, cos, sin = _path(scene, rows, line, slot, size)
    yaw = half_turns_out(line, np.arctan2(sin, cos) / 2)
    yaw += np.pi * (_facing(scene, rows, yaw[slot]) < 0)
    boxes = np.column_stack([x, y, z, np.tile(size, (len(every), 1)), yaw])
    return scene.to_sensor(boxes[np.searchsorted(every, frame)], frame)


def _path(
    scene: TrackedScene, rows: NDArrayInt, line: Timeline, slot: NDArrayInt, size: NDArrayFloat
) -> NDArrayFloat:
    """(5, f) over the ground, by reweighted least squares."""
    world, human = scene.world[rows], scene.human[rows]
    seen = np.vstack([world[:, : Z + 1].T, np.cos(2 * world[:, YAW]), np.sin(2 * world[:, YAW])])
    error = (usual_errors(size[None])[0][0, _CHANNELS, None] + _LEAST_ERROR) * blur_of(scene, rows)
    precision = np.where(human, _LABEL_ERROR, error) ** -2.0

    position = ground_position(world)
    standing = not human.any() and np.mean(np.abs(position - position.mean()) < _STANDING_M) > 3 / 4
    trend = np.tile(seen.mean(axis=1, keepdims=True), len(line.time_s))
    if not standing:
        trend[:Z] = [np.interp(line.time_s, line.time_s[slot[[0, -1]]], ends) for ends in seen[:Z, [0, -1]]]
    seen -= trend[:, slot]
    step_weight = FIRMNESS / ((_STANDING_WANDER if standing else _WANDER) ** 2 * line.dt_s)
    kink_weight = FIRMNESS / ((_ACCELERATION * line.shorter_s * line.longer_s) ** 2 + _SHAKE**2)
    weight, pull, trust = np.zeros_like(trend), np.zeros_like(trend), np.ones(len(rows))
    for _ in range(1 if human.all() else 3):
        weight[:, slot] = FIRMNESS * precision * trust
        pull[:, slot] = weight[:, slot] * seen
        path = line.smooth(weight, pull, step_weight, kink_weight)
        # A prediction that is turned or far off is no guide in any respect.
        trust = 1 / (1 + ((path[:, slot] - seen) ** 2 * precision * ~human).max(axis=0) / _OUTLIER**2)
    return path + trend


def _facing(scene: TrackedScene, rows: NDArrayInt, yaw: NDArrayFloat) -> float:
    """Positive if the object's front is at this end: by its labels, or its predictions, travel and lane."""
    agrees, human = np.sign(np.cos(yaw - scene.world[rows, YAW])), scene.human[rows]
    if human.any():
        return float(agrees[human].sum())
    vote = _front_log_odds(scene) * float(np.average(agrees, weights=blur_of(scene, rows) ** -2))
    ahead_m = (np.diff(ground_position(scene.world[rows])) * np.exp(-1j * yaw[1:])).real.sum()
    speed = ahead_m / (np.ptp(scene.time_s[rows]) + 1) / _FORWARD_MPS
    vote += float(np.clip(speed * abs(speed), -2, 2)) * (_SURE_FRONT if scene.scene.grounded else 1)
    if abs(vote) > _SURE_FRONT:
        return vote
    middle = len(rows) // 2
    own, labels = scene.shape[rows[middle]], np.flatnonzero(scene.human)
    here = np.searchsorted(labels, rows[middle])
    others = scene.shape[labels[max(here - _MOST_NEIGHBOURS // 2, 0) : here + _MOST_NEIGHBOURS // 2]]
    heading = own[YAW] + np.pi * (agrees[middle] < 0)
    aside_m = ((ground_position(others) - ground_position(own)) * np.exp(-1j * heading)).imag
    in_lane = np.exp(-((aside_m / _LANE_M) ** 2))
    return vote + _SURE_FRONT * float(in_lane @ np.cos(others[:, YAW] - heading) ** 3 / (in_lane.sum() + 5))


@once_per_scene
def _front_log_odds(scene: TrackedScene) -> float:
    """That a prediction has its front at the right end. Some detectors give only an axis."""
    rows = np.flatnonzero(scene.human & (scene.partner != NONE))
    right = np.count_nonzero(np.cos(scene.shape[rows, YAW] - scene.shape[scene.partner[rows], YAW]) > 0)
    return float(logit(np.clip((right + _FRONT_PRIOR[0]) / (len(rows) + sum(_FRONT_PRIOR)), *_FRONT_CHANCES)))
