"""From one object's predictions to the labels that it should have."""

import numpy as np

from ..geometry import YAW, NDArrayFloat, NDArrayInt, wrap_angle
from ..scene import TrackedScene
from .label_tracks import SIZE

_SMOOTHED_S = 1.2
_BRIDGED_S = 2.0


def smoothed(scene: TrackedScene, rows: NDArrayInt, weight: NDArrayFloat) -> NDArrayFloat:
    """World boxes with one size and front end, each centre averaged with its neighbours'."""
    world, time_s = scene.world[rows], scene.time_s[rows]
    world[:, SIZE] = np.average(world[:, SIZE], axis=0, weights=weight + 1e-9)
    heading = np.unwrap(world[:, YAW], period=np.pi)
    world[:, YAW] = heading + np.pi * (weight @ np.cos(heading - world[:, YAW]) < 0)
    if len(rows) > 2:
        span_s = (time_s[2:] - time_s[:-2])[:, None]
        between = world[:-2] + (time_s[1:-1] - time_s[:-2])[:, None] / span_s * (world[2:] - world[:-2])
        world[1:-1] += (between - world[1:-1]) * np.where(span_s < _SMOOTHED_S, 0.5, 0)
    return world


def bridged(scene: TrackedScene, frame: NDArrayInt, world: NDArrayFloat) -> tuple[NDArrayInt, NDArrayFloat]:
    """Frames and their own boxes: these, and interpolated ones where the detector briefly lost the object."""
    every, time_s = np.arange(frame[0], frame[-1] + 1), scene.frame_time_s
    before, after = frame[np.searchsorted(frame, every, "right") - 1], frame[np.searchsorted(frame, every)]
    every = every[scene.labelled[every] & (time_s[after] - time_s[before] <= _BRIDGED_S)]
    boxes = np.column_stack([np.interp(time_s[every], time_s[frame], column) for column in world.T])
    boxes[:, YAW] = wrap_angle(boxes[:, YAW])
    return every, scene.to_sensor(boxes, every)
