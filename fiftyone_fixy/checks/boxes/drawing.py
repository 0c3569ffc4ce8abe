"""Boxes for frames that lack them: one rigid object on a smooth path through its labels and predictions."""

import numpy as np
from scipy.special import expit

from ...geometry import YAW, NDArrayFloat, NDArrayInt, Z, ground_position
from ...scene import NONE, TrackedScene
from ..label_tracks import SIZE
from .detections import blur_of, usual_errors
from .motion import half_turns_out
from .timeline import Timeline

# Series are x, y and z in metres, and the doubled heading as a point on a circle, which has no front or back.
_ERRORS = [0, 0, 2, 6, 6]  # each one's column in `usual_errors`
_LEAST_ERROR = np.array([[0.05], [0.05], [0.03], [0.06], [0.06]])
_LABEL_ERROR = 1e-3
_ACCELERATION = np.array([[1.5], [1.5], [1.0], [0.6], [0.6]])  # as one sigma, by the second
_SHAKE = np.array([[0.02], [0.02], [0.02], [0.005], [0.005]])  # of the poses, from frame to frame
_WANDER = np.array([[3.0], [3.0], [0.15], [0.15], [0.15]])  # from a straight line, in a second
_STANDING_WANDER = np.array([[0.1], [0.1], [0.1], [0.03], [0.03]])
_STANDING_M = 0.4  # most sightings of something that stands lie so near their middle
_OUTLIER = 2.0  # sigmas, at which a prediction counts half
_FORWARD_MPS = 3.0  # nothing reverses faster
_FIRMNESS = 1e3  # on all weights, against the smoother's own pull toward zero
_MEMORY_S = 2.0


def draw(scene: TrackedScene, rows: NDArrayInt, frame: NDArrayInt, size: NDArrayFloat) -> NDArrayFloat:
    """(f, 7) boxes of this size in the coordinates of these frames.

    `rows` are one object's boxes in order of time, at most one a frame. The path runs through its labels.
    """
    every = np.union1d(frame, scene.frame[rows])
    line, slot = Timeline(scene.frame_time_s[every], 0 * every), np.searchsorted(every, scene.frame[rows])
    world, human = scene.world[rows], scene.human[rows]
    seen = np.vstack([world[:, : Z + 1].T, np.cos(2 * world[:, YAW]), np.sin(2 * world[:, YAW])])
    error = (usual_errors(size[None])[0][0, _ERRORS, None] + _LEAST_ERROR) * blur_of(scene, rows)
    precision = np.where(human, _LABEL_ERROR, error) ** -2.0

    position = ground_position(world)
    standing = np.quantile(np.abs(position - position.mean()), 0.8) < _STANDING_M
    trend = np.zeros((len(seen), len(every))) + seen.mean(axis=1, keepdims=True)
    if not standing:
        trend[:Z] = [np.interp(line.time_s, line.time_s[slot[[0, -1]]], ends) for ends in seen[:Z, [0, -1]]]
    seen -= trend[:, slot]
    step_weight = _FIRMNESS / ((_STANDING_WANDER if standing else _WANDER) ** 2 * line.dt_s)
    kink_weight = _FIRMNESS / ((_ACCELERATION * line.shorter_s * line.longer_s) ** 2 + _SHAKE**2)
    weight, pull, trust = np.zeros_like(trend), np.zeros_like(trend), 1.0
    for _ in range(1 if human.all() else 3):
        weight[:, slot] = _FIRMNESS * precision * trust
        pull[:, slot] = weight[:, slot] * seen
        path = line.smooth(weight, pull, step_weight, kink_weight)
        # A prediction that is turned or far off is no guide in any respect.
        misfit = ((path[:, slot] - seen) ** 2 * precision * ~human).max(axis=0)
        trust = 1 / (1 + misfit / _OUTLIER**2)
    x, y, z, cos, sin = path + trend

    yaw = half_turns_out(line, np.arctan2(sin, cos) / 2)
    forward = precision[-1] @ np.cos(yaw[slot] - world[:, YAW])
    boxes = np.column_stack([x, y, z, np.tile(size, (len(every), 1)), yaw + np.pi * (forward < 0)])
    return scene.to_sensor(boxes[np.searchsorted(every, frame)], frame)
