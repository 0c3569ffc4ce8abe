"""An auditor's box as one more witness: exact in its own frame, and telling of the whole object."""

import numpy as np

from ..geometry import SE3, SIZE, YAW, NDArrayFloat, Z, ground_position, wrap_angle
from .timeline import Timeline

_STANDING_M = 0.5  # most boxes on something that stands lie so near their middle
_STANDING_SHARE, _STANDING_S = 0.6, 1.0  # how many, and over how long at least
_STRAY_M, _STRAY_RAD = 0.15, 0.05  # from the middle of its boxes: less may be the poses' own error
_FADE_S = 0.6  # what moves keeps about a third of a correction after so long
_EXACT = 1e6  # the weight of the auditor's box against the others'
_UNCHANGED = 0.01  # metres and radians


def refit(
    time_s: NDArrayFloat, boxes: NDArrayFloat, world_from_frame: NDArrayFloat | None, given: NDArrayFloat
) -> NDArrayFloat:
    """One object's (n, 7) boxes, in order of time, fitted again to `given`, which is NaN where it is silent.

    Size and front hold throughout. The place does so for what stands still, and else fades along the path.
    """
    line = Timeline(np.asarray(time_s, float), np.zeros(len(boxes), int))
    poses = SE3(np.eye(4) if world_from_frame is None else world_from_frame)
    said = ~np.isnan(given)
    fitted = _resized(_turned_round(line, boxes, poses, given), given)

    world, wanted = (poses.transform_boxes(b) for b in (fitted, np.where(said, given, fitted)))
    standing = _stands(line, world)
    placed = np.zeros(given.shape, bool)
    placed[:, : Z + 1], placed[:, YAW] = said[:, : Z + 1].any(axis=1, keepdims=True), said[:, YAW]
    if standing:
        world = np.where(placed.any(axis=0), _without_strays(world), world)
    offset = wanted - world
    offset[:, YAW] = wrap_angle(offset[:, YAW])
    weight = (_EXACT * placed + (not standing) * np.median(line.dt_s) / _FADE_S).T
    stiffness = (_EXACT**0.5 if standing else _FADE_S) / line.dt_s
    world += line.smooth(weight, _EXACT * (offset * placed).T, stiffness).T

    fitted = poses.untransform_boxes(world)
    change = fitted - boxes
    change[:, YAW] = wrap_angle(change[:, YAW])
    fitted[:, YAW] = wrap_angle(fitted[:, YAW])
    kept = np.abs(change) < _UNCHANGED
    kept[:, SIZE] = ~said[:, SIZE].any(axis=0) | (change[:, SIZE] == 0)
    return np.where(said, given, np.where(kept, boxes, fitted))


def _turned_round(line: Timeline, boxes: NDArrayFloat, poses: SE3, given: NDArrayFloat) -> NDArrayFloat:
    """Every box with its front at the end that the auditor chose."""
    if not (said := ~np.isnan(given[:, YAW])).any():
        return boxes
    heading, turned = poses.transform_boxes(boxes)[:, YAW], boxes.copy()
    turned[:, YAW] += line.unwrap_axis(heading) - heading
    turned[:, YAW] += np.pi * (np.cos(given[said, YAW] - turned[said, YAW]).sum() < 0)
    return turned


def _resized(boxes: NDArrayFloat, given: NDArrayFloat) -> NDArrayFloat:
    """Every box at the auditor's size. A face that they left in its place stays there in every frame."""
    resized, ahead = boxes.copy(), np.exp(1j * boxes[:, YAW])
    moved = np.nan_to_num(given - boxes)
    along = ground_position(moved) / ahead
    shift = np.zeros((3, len(boxes)))
    for axis, moved_m in enumerate((along.real, along.imag, moved[:, Z])):
        side, said = SIZE.start + axis, ~np.isnan(given[:, SIZE.start + axis])
        if said.any():
            resized[:, side] = np.median(given[said, side])
            half_growth = (resized[:, side] - boxes[:, side]) / 2
            held = moved_m[said] @ half_growth[said] / (half_growth[said] @ half_growth[said] + 1e-9)
            shift[axis] = np.clip(held, -1, 1) * half_growth
    on_ground = (shift[0] + 1j * shift[1]) * ahead
    resized[:, : Z + 1] += np.column_stack([on_ground.real, on_ground.imag, shift[2]])
    return resized


def _stands(line: Timeline, world: NDArrayFloat) -> bool:
    near = np.abs(ground_position(world - np.median(world, axis=0))) < _STANDING_M
    if near.mean() < _STANDING_SHARE or np.ptp(line.time_s) < _STANDING_S:
        return False
    # Something that pulls away, or creeps, is not at both ends where it is most of the time.
    first, last = ground_position(world[[0, -1]])
    return bool(abs(last - first) < _STANDING_M)


def _without_strays(world: NDArrayFloat) -> NDArrayFloat:
    apart = world - world[0]
    apart[:, YAW] = wrap_angle(apart[:, YAW])
    apart -= np.median(apart, axis=0)
    least = np.array([_STRAY_M, _STRAY_M, _STRAY_M, np.inf, np.inf, np.inf, _STRAY_RAD])
    return world - apart * (np.abs(apart) > least)
