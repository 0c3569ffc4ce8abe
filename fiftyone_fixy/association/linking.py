"""Offline tracking: link the plain cases first, then join the pieces over longer and longer gaps.

Every round is vectorised over the scene and looks both ways in time, so a fast object is
followed from its first box, and an occlusion does not end a track.
"""

import numpy as np

from ..geometry import Array, nearby_pairs
from .motion import TOP_SPEED_MPS, UNKNOWN_VARIANCE, Ends, link_evidence
from .pairing import clear_pairs, follow_to_root, greedy_pairs

_CLEAR_MARGIN = 2.0
_GAPS_S = (0.35, 1.1, 5.0)
_MOST_FRAMES_SKIPPED = 50
_VELOCITY_WINDOW_S = 0.6
_SEARCH_RADIUS_M = 4.0


def link_boxes(boxes: Ends, frame: Array, frame_time_s: Array, drift_mps: float = 0.0) -> Array:
    """For boxes in order of frame, the position of the first box of each one's track."""
    track = np.arange(len(frame))
    if len(frame) < 2 or frame[0] == frame[-1]:
        return track
    step_s = float(np.median(np.diff(frame_time_s)))
    gaps = sorted({min(max(round(gap_s / step_s), 1), _MOST_FRAMES_SKIPPED) for gap_s in _GAPS_S} - {1})
    for most_frames, margin in [(1, _CLEAR_MARGIN), (1, _CLEAR_MARGIN / 2), (1, 0), *((g, 0) for g in gaps)]:
        first, heads = track_ends(boxes, track, last=False)
        last, tails = track_ends(boxes, track, last=True)
        i, j = reachable_pairs(tails, frame[last], heads, frame[first], frame_time_s, most_frames)
        skipped = frame[first[j]] - frame[last[i]] - 1
        evidence = link_evidence(tails.take(i), heads.take(j), drift_mps) - gap_cost(skipped)
        i, j, evidence = (column[evidence > -margin] for column in (i, j, evidence))
        chosen = clear_pairs(i, j, evidence, margin) if margin else greedy_pairs(i, j, evidence)
        chosen = chosen[evidence[chosen] > margin]
        track[first[j[chosen]]] = first[i[chosen]]
        track = follow_to_root(track)
    return track


def gap_cost(frames_skipped: Array) -> Array:
    """Minus the log chance that an object goes unseen for just so many frames."""
    return np.where(frames_skipped > 0, 1.0 + np.log(np.maximum(frames_skipped, 1)), 0.0)


def track_ends(boxes: Ends, track: Array, last: bool) -> tuple[Array, Ends]:
    """The first or last box of each track, and the state there from a line through the nearest boxes."""
    order = np.argsort(track, kind="stable")
    opens = np.diff(track[order], prepend=-1) != 0
    group = np.cumsum(opens) - 1
    end_slot = np.flatnonzero(np.roll(opens, -1) if last else opens)
    end = order[end_slot]
    since_s = boxes.time_s[order] - boxes.time_s[end][group]
    steps = np.abs(np.arange(len(order)) - end_slot[group])
    near = (np.abs(since_s) <= _VELOCITY_WINDOW_S) | (steps <= 1) | ((steps == 2) & (np.abs(since_s) < 1.2))
    rows, group, since_s = order[near], group[near], since_s[near]
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    weight = 1 / boxes.position_variance[rows]

    def mean(values: Array) -> Array:
        return (np.add.reduceat((values.T * weight).T, starts).T / total).T

    total = np.add.reduceat(weight, starts)
    middle_s, centre = mean(since_s), mean(boxes.position[rows])
    lever_s = since_s - middle_s[group]
    # Errors in neighbouring frames are alike, so many boxes are worth fewer independent ones.
    worth = np.sqrt(np.bincount(group) / 2).clip(1)
    leverage = mean(lever_s**2) + 1e-12
    velocity = mean(lever_s * (boxes.position[rows] - centre[group])) / leverage
    return end, boxes.take(end)._replace(
        position=(centre - velocity * middle_s + boxes.position[end]) / 2,
        velocity=velocity,
        velocity_variance=np.minimum(worth / (total * leverage), UNKNOWN_VARIANCE),
        log_size=mean(boxes.log_size[rows]),
    )


def reachable_pairs(
    tails: Ends, tail_frame: Array, heads: Ends, head_frame: Array, frame_time_s: Array, most_frames: int
) -> tuple[Array, Array]:
    """Pairs of a track's end and a later track's start that are worth weighing."""
    if most_frames == 1:
        reach_m = 2 + TOP_SPEED_MPS * min(float(np.quantile(np.diff(frame_time_s), 0.9)), 1.0)
        i, j = nearby_pairs(tails.position, tail_frame + 1, heads.position, head_frame, reach_m)
        step = (heads.position[j] - tails.position[i]) * np.exp(-1j * tails.yaw[i])
        ahead = np.abs(step.imag) < 2.5 + 0.35 * np.abs(step.real)
        return i[ahead], j[ahead]
    i, j = _extrapolated(tails, tail_frame, heads, head_frame, frame_time_s, np.arange(1, most_frames + 1))
    back_j, back_i = _extrapolated(
        heads, head_frame, tails, tail_frame, frame_time_s, -np.arange(1, most_frames + 1)
    )
    count = len(head_frame)
    return np.divmod(np.union1d(i * count + j, back_i * count + back_j), count)


def _extrapolated(
    ends: Ends, end_frame: Array, others: Ends, other_frame: Array, frame_time_s: Array, steps: Array
) -> tuple[Array, Array]:
    """Pairs in which an end, carried on at its velocity, comes near one of the others."""
    frame = end_frame[:, None] + steps
    # One box alone says too little to be carried far.
    wanted = (ends.velocity_variance < UNKNOWN_VARIANCE)[:, None] | (np.abs(steps) <= 3)
    row, column = np.nonzero(wanted & (frame >= 0) & (frame < len(frame_time_s)))
    frame = frame[row, column]
    trust = np.abs(ends.velocity) ** 2 > 4 * ends.velocity_variance
    position = ends.position[row] + (ends.velocity * trust)[row] * (frame_time_s[frame] - ends.time_s[row])
    i, j = nearby_pairs(position, frame, others.position, other_frame, _SEARCH_RADIUS_M)
    return row[i], j
