"""The sensor's own motion, estimated from the boxes where there are no poses.

Each pairing of a box with one in the next frame suggests a motion. Those that carry most other
boxes onto their partners are kept, and the smoothest run of them through the scene wins. In
traffic that all moves alike this follows the traffic, which serves tracking just as well.
"""

import numpy as np

from ..geometry import HEIGHT, LENGTH, YAW, ground_position, nearby_pairs, wrap_angle
from ..geometry.arrays import Column, NDArrayComplex, NDArrayFloat, NDArrayInt
from .motion import TOP_SPEED_MPS

_LEAST_REACH_M = 3.0  # between one object's boxes in neighbouring frames, however close in time
_HEADING_NOISE_RAD = 0.1
_SUPPORT_WORTH = 3.0  # log odds for a motion, for each unit of boxes that it lines up
_COSTLY_MPS = 40.0  # a speed that costs one such log odds, so that the slower of two equal motions wins

DRIFT_MPS = 0.7
"""How fast standing objects may still seem to move after the estimate."""

_LANDMARKS, _PAIRS, _GUESSES = 12, 24, 6  # the most boxes, pairings and motions weighed for each step
_TOP_TURN_RATE = 0.9  # rad/s
_SIZE_SPREAD = 0.08  # of one object's log size between frames
_TOLERANCES_M = (1.5, 0.6, 0.35)  # within which a motion carries a box onto its partner, round by round
_TURN_INERTIA_M2 = 20.0  # one or two boxes fix the turn poorly, so it leans toward none
_SAME_SHIFT_M = 0.5
_LEVER_M = 5.0  # weighs a change in turn rate against one in speed
_ACCELERATION_MPS2, _SHIFT_NOISE_M = 2.0, 0.25  # what makes one step's velocity differ from the last


def estimate_poses(
    boxes: NDArrayFloat, frame: NDArrayInt, trust: NDArrayFloat, frame_time_s: NDArrayFloat
) -> NDArrayFloat:
    """(f, 4, 4) poses from (n, 7) boxes, one for each object. `trust` is in (0, 1]."""
    dt = np.diff(frame_time_s)
    turn: NDArrayFloat = np.zeros(len(dt))
    shift: NDArrayComplex = np.zeros(len(dt), complex)
    if len(dt) and len(boxes):
        kept = _top_of_each(frame, trust, _LANDMARKS)[0]
        turn, shift = _steps(dt, *_pair_table(boxes[kept], frame[kept], trust[kept], dt))
    heading = np.append(0, np.cumsum(turn))
    position = np.append(0, np.cumsum(shift * np.exp(1j * heading[:-1])))
    poses = np.tile(np.eye(4), (len(frame_time_s), 1, 1))
    poses[:, 0, 0] = poses[:, 1, 1] = np.cos(heading)
    poses[:, 1, 0], poses[:, 0, 1] = np.sin(heading), -np.sin(heading)
    poses[:, 0, 3], poses[:, 1, 3] = position.real, position.imag
    return poses


def _top_of_each(owner: NDArrayInt, merit: NDArrayFloat, most: int) -> tuple[NDArrayInt, NDArrayInt]:
    """Positions of each owner's highest merits, and their places among them."""
    order = np.lexsort((-merit, owner))
    place = np.arange(len(order)) - np.searchsorted(owner[order], owner[order])
    return order[place < most], place[place < most]


def _pair_table(
    boxes: NDArrayFloat, frame: NDArrayInt, trust: NDArrayFloat, dt: NDArrayFloat
) -> tuple[Column, ...]:
    """(steps, _PAIRS) tables of look-alike boxes in neighbouring frames: before, after, turn, weight."""
    position, log_size = ground_position(boxes), np.log(boxes[:, LENGTH : HEIGHT + 1])
    reach_m = _LEAST_REACH_M + TOP_SPEED_MPS * min(float(np.median(dt)), 1.0)
    i, j = nearby_pairs(position, frame + 1, position, frame, reach_m)
    turn = wrap_angle(boxes[i, YAW] - boxes[j, YAW], np.pi)
    limit = _TOP_TURN_RATE * dt[frame[i]]
    unlike = (
        np.square((log_size[i] - log_size[j]) / _SIZE_SPREAD).sum(axis=1)
        + (turn / (_HEADING_NOISE_RAD + limit)) ** 2
    )
    weight = np.sqrt(trust[i] * trust[j]) / (1 + unlike / 6)
    kept, place = _top_of_each(frame[i], weight, _PAIRS)
    tables = []
    for column in (position[i], position[j], np.clip(turn, -limit, limit), weight):
        tables.append(np.zeros((len(dt), _PAIRS), column.dtype))
        tables[-1][frame[i[kept]], place] = column[kept]
    return tuple(tables)


def _steps(
    dt: NDArrayFloat, before: NDArrayComplex, after: NDArrayComplex, turn: NDArrayFloat, weight: NDArrayFloat
) -> tuple[NDArrayFloat, NDArrayComplex]:
    """The turn and shift of each step, such that before = after * exp(i turn) + shift."""
    shift = before - after * np.exp(1j * turn)
    before, after, pair_weight = before[:, None], after[:, None], weight[:, None]
    best = np.arange(len(dt))[:, None]
    for tolerance_m in _TOLERANCES_M:
        miss = np.abs(before - after * np.exp(1j * turn)[..., None] - shift[..., None]) / tolerance_m
        vote = pair_weight / (1 + miss**2) ** 2 + 1e-12
        support = vote.sum(axis=2)
        mean_before, mean_after = ((vote * side).sum(axis=2) / support for side in (before, after))
        twist = (vote * (before - mean_before[..., None]) * np.conj(after - mean_after[..., None])).sum(
            axis=2
        )
        turn = np.angle(twist + _TURN_INERTIA_M2 * support * (np.exp(1j * turn) + 1) / 2)
        shift = mean_before - mean_after * np.exp(1j * turn)
        if turn.shape[1] > _GUESSES:
            alike = np.abs(shift[:, :, None] - shift[:, None]) < _SAME_SHIFT_M
            repeats = np.tril(alike, -1).any(axis=2) | (weight == 0)
            kept = np.argsort(np.where(repeats, 1, -support), axis=1, kind="stable")[:, :_GUESSES]
            turn, shift, real = turn[best, kept], shift[best, kept], ~repeats[best, kept]
    support = np.where(real, support, -np.inf)
    return _smoothest(turn / dt[:, None], shift / dt[:, None], support, dt)


def _smoothest(
    turn_rate: NDArrayFloat, velocity: NDArrayComplex, support: NDArrayFloat, dt: NDArrayFloat
) -> tuple[NDArrayFloat, NDArrayComplex]:
    """Picks a guess for each step by Viterbi's method; steps without one take their neighbours'."""
    seen = np.flatnonzero(np.isfinite(support).any(axis=1))
    if not len(seen):
        return np.zeros(len(dt)), np.zeros(len(dt), complex)
    time_s = np.cumsum(dt)
    turn_rate, velocity = turn_rate[seen], velocity[seen]
    gain = _SUPPORT_WORTH * support[seen] - np.abs(velocity) / _COSTLY_MPS
    change = np.abs(velocity[1:, :, None] - velocity[:-1, None]) ** 2
    change += (_LEVER_M * (turn_rate[1:, :, None] - turn_rate[:-1, None])) ** 2
    allowed = (_ACCELERATION_MPS2 * np.diff(time_s[seen])) ** 2 + (_SHIFT_NOISE_M / dt[seen[1:]]) ** 2
    cost = 3 * np.log1p(change / allowed[:, None, None] / 3)
    total, came_from = gain[0], []
    for step_cost, step_gain in zip(cost, gain[1:], strict=True):
        options = total - step_cost
        came_from.append(options.argmax(axis=1))
        total = options.max(axis=1) + step_gain
    path = [total.argmax()]
    for choice in reversed(came_from):
        path.append(choice[path[-1]])
    picked = np.arange(len(seen)), np.array(path[::-1])
    turn, shift = (np.interp(time_s, time_s[seen], rate[picked]) * dt for rate in (turn_rate, velocity))
    return turn, shift
