"""Offline tracking: link the plain cases first, then join the pieces over longer and longer gaps.

Every round is vectorised over the scene and looks both ways in time, so a fast object is
followed from its first box, and an occlusion does not end a track.
"""

from typing import NamedTuple

import numpy as np

from ..geometry import NDArrayBool, NDArrayFloat, NDArrayInt, distinct, expand_ranges, nearby_pairs
from .motion import TOP_SPEED_MPS, UNKNOWN_VARIANCE, Ends, link_evidence
from .pairing import clear_pairs, follow_to_root, optimal_pairs

_MOST_FRAMES_SKIPPED = 80
_VELOCITY_WINDOW_S, _VELOCITY_BOXES = 1.0, 5  # a velocity comes from a line through so many boxes
_SEARCH_RADIUS_M = 4.0  # about where a track's end is carried to
_RIVAL_RADIUS_M = 2.0  # within which another track's box may be the better link
_SWERVE_M, _SWERVE_SLOPE = 2.5, 0.35  # the cone about its heading that an object stays in for a frame
_LONE_FRAMES = 4  # one box alone says too little to be carried further


class _Round(NamedTuple):
    gap_s: float
    gap_frames: int  # where frames are so far apart that `gap_s` would be fewer
    least: float = 0.0  # evidence
    lead: float = 0.0  # over any rival
    reconsider: bool = False  # whether links made before may be undone


_ROUNDS = (
    _Round(0.0, 1, least=2.0, lead=2.0),
    _Round(0.0, 1, least=1.0, lead=1.0),
    _Round(0.0, 1),
    _Round(0.3, 2),
    _Round(0.4, 3, reconsider=True),
    _Round(1.1, 3),
    _Round(1.1, 4, reconsider=True),
    _Round(8.0, 8, least=-1.0),
)


def link_boxes(
    boxes: Ends, frame: NDArrayInt, frame_time_s: NDArrayFloat, drift_mps: float = 0.0
) -> NDArrayInt:
    """For boxes in order of frame, the position of the first box of each one's track."""
    rows = np.arange(len(frame))
    if len(frame) < 2 or frame[0] == frame[-1]:
        return rows
    previous, step_s = rows.copy(), float(np.median(np.diff(frame_time_s)))
    for gap_s, gap_frames, least, lead, reconsider in _ROUNDS:
        most_frames = min(max(round(gap_s / step_s), gap_frames), _MOST_FRAMES_SKIPPED)
        track, linked = follow_to_root(previous), previous != rows
        last = rows if reconsider else np.flatnonzero(np.bincount(previous[linked], minlength=len(rows)) == 0)
        first = rows if reconsider else rows[~linked]
        tails, heads = end_states(boxes, track, last, first, step_s) if linked.any() else (boxes, boxes)
        if reconsider:
            i, j = _contested(tails, heads, frame, frame_time_s, track, previous, most_frames)
            previous[j] = j
        else:
            i, j = reachable_pairs(tails, frame[last], heads, frame[first], frame_time_s, most_frames)
        evidence = link_evidence(tails.take(i), heads.take(j), drift_mps)
        evidence -= gap_cost(frame[first[j]] - frame[last[i]] - 1)
        near = evidence > least - lead
        i, j, evidence = i[near], j[near], evidence[near]
        chosen = clear_pairs(i, j, evidence, lead) if lead else optimal_pairs(i, j, evidence - least)
        chosen = chosen[evidence[chosen] > least]
        previous[first[j[chosen]]] = last[i[chosen]]
    return follow_to_root(previous)


def gap_cost(frames_skipped: NDArrayInt) -> NDArrayFloat:
    """Minus the log chance that an object goes unseen for just so many frames."""
    return np.where(frames_skipped > 0, 1.0 + np.log(np.maximum(frames_skipped, 1)), 0.0)


def end_states(
    boxes: Ends, track: NDArrayInt, last: NDArrayInt, first: NDArrayInt, step_s: float
) -> tuple[Ends, Ends]:
    """The states at the `last` boxes by a few before each, and at the `first` by a few after."""
    order = np.argsort(track, kind="stable")
    slot = np.empty_like(order)
    slot[order] = np.arange(len(order))
    frames = _VELOCITY_WINDOW_S / step_s
    steps = np.union1d(np.rint(np.linspace(0, max(frames, 2), _VELOCITY_BOXES)).astype(int), [1])[:, None]

    def along_track(rows: NDArrayInt, side: int) -> Ends:
        wanted = slot[rows] + side * steps
        near = order.take(wanted, mode="clip")
        used = (wanted >= 0) & (wanted < len(order)) & (track.take(near) == track[rows])
        return _on_a_line(boxes, rows, near, used, steps <= 1)

    return along_track(last, -1), along_track(first, +1)


def _on_a_line(
    boxes: Ends, rows: NDArrayInt, near: NDArrayInt, used: NDArrayBool, adjacent: NDArrayBool
) -> Ends:
    """The state at n boxes, from a line through those of the (k, n) `near` each that may be `used`."""
    since_s, position = boxes.time_s.take(near) - boxes.time_s[rows], boxes.position.take(near)
    used = used & ((np.abs(since_s) < 2 * _VELOCITY_WINDOW_S) | adjacent)
    weight = used / boxes.position_variance.take(near)
    total = weight.sum(axis=0)
    weight /= total
    middle_s, centre = (weight * since_s).sum(axis=0), (weight * position).sum(axis=0)
    lever_s = since_s - middle_s
    leverage = (weight * lever_s**2).sum(axis=0) + 1e-12
    velocity = (weight * lever_s * (position - centre)).sum(axis=0) / leverage
    # Errors in neighbouring frames are alike, so many boxes are worth fewer independent ones.
    worth = np.sqrt(used.sum(axis=0) / 2).clip(1)
    return boxes.take(rows)._replace(
        position=(centre - velocity * middle_s + boxes.position[rows]) / 2,
        velocity=velocity,
        velocity_variance=np.minimum(worth / (total * leverage), UNKNOWN_VARIANCE),
        log_size=np.einsum("kn,kni->ni", weight, boxes.log_size.take(near, axis=0)),
    )


def _contested(
    tails: Ends,
    heads: Ends,
    frame: NDArrayInt,
    frame_time_s: NDArrayFloat,
    track: NDArrayInt,
    previous: NDArrayInt,
    most_frames: int,
) -> tuple[NDArrayInt, NDArrayInt]:
    """Pairs of boxes from two tracks that pass close by each other, and the present links that they rival."""
    count, rows = len(frame), np.arange(len(frame))
    linked = rows[previous != rows]
    # A box need not look much further ahead than the one that it leads to now.
    reach = np.full(count, most_frames)
    reach[previous[linked]] = np.minimum(frame[linked] - frame[previous[linked]] + 2, most_frames)
    on_i, on_j = _extrapolated(tails, frame, heads, frame, frame_time_s, 1, reach, _RIVAL_RADIUS_M)
    back_j, back_i = _extrapolated(
        heads, frame, tails, frame, frame_time_s, -1, np.ones(count, int), _RIVAL_RADIUS_M
    )
    i, j = np.concatenate([on_i, back_i]), np.concatenate([on_j, back_j])
    strangers = np.flatnonzero(track.take(i) != track.take(j))
    i, j = i.take(strangers), j.take(strangers)

    linked = linked[np.isin(linked, j) | np.isin(previous[linked], i)]
    return np.divmod(distinct(np.concatenate([i * count + j, previous[linked] * count + linked])), count)


def reachable_pairs(
    tails: Ends,
    tail_frame: NDArrayInt,
    heads: Ends,
    head_frame: NDArrayInt,
    frame_time_s: NDArrayFloat,
    most_frames: int,
) -> tuple[NDArrayInt, NDArrayInt]:
    """Pairs of a track's end and a later track's start that are worth weighing."""
    # In the very next frame even a lone box may have gone as far as anything can, but only along its heading.
    reach_m = 2 + TOP_SPEED_MPS * min(float(np.quantile(np.diff(frame_time_s), 0.9)), 1.0)
    i, j = nearby_pairs(tails.position, tail_frame + 1, heads.position, head_frame, reach_m)
    step = (heads.position[j] - tails.position[i]) * np.exp(-1j * tails.yaw[i])
    ahead = np.abs(step.imag) < _SWERVE_M + _SWERVE_SLOPE * np.abs(step.real)
    if most_frames == 1:
        return i[ahead], j[ahead]
    count = max(len(head_frame), 1)
    on_i, on_j = _extrapolated(tails, tail_frame, heads, head_frame, frame_time_s, 2, most_frames - 1)
    back_j, back_i = _extrapolated(heads, head_frame, tails, tail_frame, frame_time_s, -2, most_frames - 1)
    keys = np.concatenate([i[ahead] * count + j[ahead], on_i * count + on_j, back_i * count + back_j])
    return np.divmod(distinct(keys), count)


def _extrapolated(
    ends: Ends,
    end_frame: NDArrayInt,
    others: Ends,
    other_frame: NDArrayInt,
    frame_time_s: NDArrayFloat,
    first_step: int,
    steps: NDArrayInt | int,
    radius_m: float = _SEARCH_RADIUS_M,
) -> tuple[NDArrayInt, NDArrayInt]:
    """Pairs in which an end, carried on for some frames from `first_step`, comes near one of the others."""
    lone = ends.velocity_variance >= UNKNOWN_VARIANCE
    steps = np.where(lone, np.minimum(steps, _LONE_FRAMES - abs(first_step)), steps)
    room = (len(frame_time_s) - end_frame if first_step > 0 else end_frame + 1) - abs(first_step)
    row, step = expand_ranges(np.full(len(end_frame), abs(first_step)), np.minimum(steps, room).clip(0))
    frame = end_frame[row] + step * np.sign(first_step)
    trust = np.abs(ends.velocity) ** 2 > 4 * ends.velocity_variance
    position = ends.position[row] + (ends.velocity * trust)[row] * (frame_time_s[frame] - ends.time_s[row])
    i, j = nearby_pairs(position, frame, others.position, other_frame, radius_m)
    return row[i], j
