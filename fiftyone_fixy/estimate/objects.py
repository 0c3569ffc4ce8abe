"""Rigid objects on smooth paths, fitted to their readings by reweighted least squares."""

from dataclasses import dataclass

import numpy as np

from ..geometry import (
    SE3,
    SIZE,
    YAW,
    NDArrayBool,
    NDArrayFloat,
    NDArrayInt,
    Z,
    expand_ranges,
    ground_position,
    wrap_angle,
)
from ..scene import TrackedScene
from ..tracking.joining import LONGEST_GAP_S
from .paths import Path, fit_path, sums_by
from .priors import front_vote
from .readings import ACROSS, ALONG, SIZES, TURN, UP, costs, difference
from .timeline import Timeline
from .weighing import Weighed

_ASKEW_RAD, _AXIS_RAD = 0.2, 0.3  # a reading so far off the axis counts half; how far that turns in a second
_ODD_SIZE = 1.5  # sigmas, at which a reading of a side counts a quarter
_SAME_SIZE = 1e-3  # as a share of a side
_HELD_FACE = np.array([0.9, 0.3, 0.5])  # the share of a wrong size that is at the far end, side and top
_FACING = 3.0  # an end shows once the view is about 1 / 3 rad off the beam
_ANOTHER_OBJECT = 0.6  # the loss of overlap from which a reading may be of something else
_UNGROUNDED = 0.4  # what travel says of the front, where the ego's own motion is a guess


@dataclass(frozen=True)
class Objects:
    """Each has a box in every frame from its first reading to its last, but for very long gaps."""

    scene: TrackedScene
    names: NDArrayInt  # (k,) ascending, as they were given
    line: Timeline  # over the n boxes
    frame: NDArrayInt  # (n,)
    world: NDArrayFloat  # (n, 7)
    doubt: NDArrayFloat  # (7, n) by channel, as one sigma
    witnessed: NDArrayBool  # (n,) among and beside readings that bear it out; elsewhere it is a guess
    front: NDArrayFloat  # (k,) the log odds that it faces the right way

    def slots(self, names: NDArrayInt | int, frame: NDArrayInt) -> NDArrayInt:
        """The place of each one's box in this frame, or else of its nearest after it, or of its last."""
        number = np.searchsorted(self.names, names)
        found = np.searchsorted(
            _keys(self.scene, self.line.track, self.frame), _keys(self.scene, number, frame)
        )
        return np.minimum(found, self.line.last[self.line.starts[number]])

    def boxes(self, names: NDArrayInt | int, frame: NDArrayInt) -> NDArrayFloat:
        """(m, 7) in the coordinates of these frames. Where it has no box, an object keeps its velocity."""
        line, slot = self.line, self.slots(names, frame)
        other = np.where(line.follows[slot], slot - 1, np.minimum(slot + 1, line.last[slot]))
        elapsed_s = np.where(other == slot, 1, line.time_s[slot] - line.time_s[other])
        onward = (self.scene.frame_time_s[frame] - line.time_s[slot]) / elapsed_s
        world = self.world[slot] + onward[:, None] * (self.world[slot] - self.world[other])
        return SE3(self.scene.world_from_frame[frame]).untransform_boxes(world)


def fit_objects(scene: TrackedScene, readings: Weighed, names: NDArrayInt) -> Objects:
    """`names` tells whose each reading is. The axis comes first, then the size, the path and the front."""
    names, number = np.unique(names, return_inverse=True)
    line, frame, slot = _frames(scene, number, scene.frame[readings.rows])
    axis, aligned = _axis(line, slot, readings)
    size, size_doubt = _size(number, readings, aligned)
    seen = _recentred(scene, readings, size[number], axis[slot])
    path = fit_path(scene, line, slot, readings._replace(world=seen), aligned, axis, size[line.track])
    front = _front(scene, line, slot, readings, path)
    world = np.column_stack([path.centre, size[line.track], path.heading + np.pi * line.each(front < 0)])
    doubt = np.insert(path.doubt, [SIZES.start], line.each(size_doubt.T), axis=0)
    return Objects(
        scene, names, line, frame, world, doubt, _witnessed(line, slot, seen, world), np.abs(front)
    )


def steadied(scene: TrackedScene, rows: NDArrayInt, error_m: float) -> NDArrayFloat:
    """(m, 7) these labels, each with its centre on the smooth path of a track whose boxes all err so much."""
    each, track, shape = np.ones(len(rows)), scene.track[rows], scene.shape[rows]
    labels = Weighed(rows, scene.world[rows], np.full(shape.shape, error_m**2), 0 * each, each, each > 0)
    shape[:, :Z] = fit_objects(scene, labels, track).boxes(track, scene.frame[rows])[:, :Z]
    return shape


def _keys(scene: TrackedScene, number: NDArrayInt, frame: NDArrayInt) -> NDArrayInt:
    return number * len(scene.frame_time_s) + frame


def _frames(
    scene: TrackedScene, number: NDArrayInt, frame: NDArrayInt
) -> tuple[Timeline, NDArrayInt, NDArrayInt]:
    """The objects' timeline, the frame of each of its slots, and each reading's slot."""
    keys, place = np.unique(_keys(scene, number, frame), return_inverse=True)
    owner, seen = np.divmod(keys, len(scene.frame_time_s))
    bridged = (np.diff(owner) == 0) & (np.diff(scene.frame_time_s[seen]) <= LONGEST_GAP_S)
    count = np.append(np.where(bridged, np.diff(seen), 1), 1)
    opened_by, frames = expand_ranges(seen, count)
    return Timeline(scene.frame_time_s[frames], owner[opened_by]), frames, (np.cumsum(count) - count)[place]


def _axis(line: Timeline, slot: NDArrayInt, readings: Weighed) -> tuple[NDArrayFloat, NDArrayFloat]:
    """A first heading in each slot, with no front, and from 0 to 1 how well each reading lies along it."""
    yaw, aligned = readings.world[:, YAW], np.ones(len(slot))
    doubled = np.array([np.ones(len(slot)), np.cos(2 * yaw), np.sin(2 * yaw)])
    for _ in range(2):
        pooled = sums_by(slot, doubled * aligned / (4 * readings.variance[:, TURN]), len(line.track))
        cos, sin = line.smooth(pooled[0], pooled[1:], 1 / (_AXIS_RAD**2 * line.dt_s))
        axis = line.unwrap_axis(np.arctan2(sin, cos) / 2)
        aligned = 1 / (1 + (wrap_angle(yaw - axis[slot], np.pi) / _ASKEW_RAD) ** 2)
    return axis, aligned


def _size(number: NDArrayInt, readings: Weighed, aligned: NDArrayFloat) -> tuple[NDArrayFloat, NDArrayFloat]:
    """(k, 3) each. The plainest readings know a size best by far, since the rest fall back on the usual."""
    sides, variance = readings.world[:, SIZE].T, readings.variance[:, SIZES].T
    weight, count = aligned * variance**-2, number.max() + 1
    # The weighted median is the start, and the very size where labels agree on one.
    order = np.lexsort((sides, np.broadcast_to(number, sides.shape)))
    share = np.take_along_axis(weight / sums_by(number, weight, count)[:, number], order, axis=1).cumsum(
        axis=1
    )
    middle = np.array([np.searchsorted(row, np.arange(count) + 0.5) for row in share])
    median = np.take_along_axis(sides, np.take_along_axis(order, middle, axis=1), axis=1)
    apart = np.log(sides / median[:, number])
    weight /= (1 + apart**2 / variance / _ODD_SIZE**2) ** 2
    total = sums_by(number, weight, count)
    shift = sums_by(number, weight * apart, count) / total
    doubt = np.sqrt(sums_by(number, weight**2 * variance, count)) / total
    return (median * np.exp(shift * (np.abs(shift) > _SAME_SIZE))).T, doubt.T


def _recentred(
    scene: TrackedScene, readings: Weighed, size: NDArrayFloat, axis: NDArrayFloat
) -> NDArrayFloat:
    """(m, 7) where each reading puts an object of this size: the faces that it saw stay where they are."""
    world, ahead = readings.world.copy(), np.exp(1j * axis)
    growth = (size - world[:, SIZE]) / 2 * _HELD_FACE * readings.by_faces[:, None]
    sensor = ground_position(scene.world_from_frame[scene.frame[readings.rows], :3, 3])
    away = np.exp(1j * np.angle(ground_position(world) - sensor)) / ahead * _FACING * scene.has_viewpoint
    moved = (growth[:, ALONG] * np.tanh(away.real) + 1j * growth[:, ACROSS] * np.tanh(away.imag)) * ahead
    world[:, : Z + 1] += np.column_stack([moved.real, moved.imag, growth[:, UP]])
    return world


def _witnessed(line: Timeline, slot: NDArrayInt, seen: NDArrayFloat, world: NDArrayFloat) -> NDArrayBool:
    apart = difference(seen, world[slot], world[slot, YAW])
    apart[TURN] = wrap_angle(apart[TURN], np.pi)
    loss = np.linalg.norm((apart * costs(world[slot, SIZE].T))[[ALONG, ACROSS, TURN]], axis=0)
    agreeing = np.bincount(slot, loss < _ANOTHER_OBJECT, len(world))
    so_far = np.cumsum(agreeing)
    enclosed = (so_far > (so_far - agreeing)[line.first]) & (so_far - agreeing < so_far[line.last])
    return enclosed & (line.blur(agreeing, 1) > 0)


def _front(
    scene: TrackedScene, line: Timeline, slot: NDArrayInt, readings: Weighed, path: Path
) -> NDArrayFloat:
    """(k,) the log odds that the path's heading is the front: by its travel, its labels and its sensors."""
    leads = path.travel.front * np.cos(path.travel.heading - path.heading)
    front = front_vote(line, leads) * (1 if scene.scene.grounded else _UNGROUNDED)
    said = np.sign(np.cos(readings.world[:, YAW] - path.heading[slot])) * readings.front
    for own in (readings.is_label, ~readings.is_label):
        weight = own * (readings.front > 0) / np.sqrt(readings.variance[:, TURN])
        total, mass = sums_by(line.track[slot], np.array([said * weight, weight]), len(front))
        front += total / (mass + 1e-12)
    return front
