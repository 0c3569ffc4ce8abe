"""Joining the detectors' chains to the labels' tracks."""

import numpy as np

from ..geometry import LENGTH, expand_ranges, ground_position, nearby_pairs
from ..geometry.arrays import NDArrayBool, NDArrayFloat, NDArrayInt
from ..scene import NONE
from .bundlers import affinity
from .linking import end_states, gap_cost, reachable_pairs
from .motion import Ends, link_evidence
from .pairing import best_of_each, greedy_pairs

LONGEST_GAP_S = 10.0  # over which an object's place can be interpolated
_LONGEST_ABSENCE_S = 1.7  # after which a chain may have gone astray, so adoption stops
# Passing through somebody else's label for a moment does not make a chain theirs:
_OF_CHAIN, _OF_TRACK = 0.2, 0.3  # it takes this share of the chain, or of the track's matches
_SEARCH_RADIUS_M = 3.0
_GAP_SLACK_M = 0.6  # with a third of its length: how far an object strays from a straight line
_BEYOND_END_S = 0.6  # the longest wait for a chain to take up a track's path
_LEAST_EVIDENCE = 1.0  # log odds that it does
_MISPLACED_M = 1.5  # with three quarters of its length: how far off one of two boxes on an object may be
_TOUCHING = 0.1  # affinity


def adopt_predictions(
    chain: NDArrayInt, label_track: NDArrayInt, partner: NDArrayInt, leads: NDArrayBool, time_s: NDArrayFloat
) -> NDArrayInt:
    """For each leading prediction, the label track that its chain matches nearest in time, or NONE."""
    rows = np.flatnonzero(leads)
    rows = rows[np.argsort(chain[rows], kind="stable")]
    adopted = np.full(len(chain), NONE)
    matched = rows[partner[rows] != NONE]
    if not len(matched):
        return adopted
    owner = label_track[partner[matched]]
    _, pair, together = np.unique(
        chain[matched] * len(chain) + owner, return_inverse=True, return_counts=True
    )
    of_chain = together[pair] / np.bincount(chain[rows])[chain[matched]]
    of_track = together[pair] / np.bincount(owner)[owner]
    anchors = np.isin(rows, matched[(of_chain > _OF_CHAIN) | (of_track > _OF_TRACK)])
    stretch = np.cumsum(
        (np.diff(chain[rows], prepend=NONE) != 0) | (np.diff(time_s[rows], prepend=0) > _LONGEST_ABSENCE_S)
    )
    slot = np.arange(len(rows))
    nearest_s = np.full(len(rows), np.inf)
    for anchor in (
        np.maximum.accumulate(np.where(anchors, slot, 0)),
        np.minimum.accumulate(np.where(anchors, slot, len(rows) - 1)[::-1])[::-1],
    ):
        apart_s = np.abs(time_s[rows[anchor]] - time_s[rows])
        nearer = anchors[anchor] & (stretch[anchor] == stretch) & (apart_s < nearest_s)
        adopted[rows[nearer]] = label_track[partner[rows[anchor[nearer]]]]
        nearest_s[nearer] = apart_s[nearer]
    adopted[matched] = owner
    return adopted


def gap_frames(
    labels: NDArrayInt, track: NDArrayInt, frame: NDArrayInt, frame_time_s: NDArrayFloat
) -> tuple[NDArrayInt, NDArrayInt, NDArrayInt]:
    """Each frame that a label track skips: the labels before and after it, and the frame."""
    labels = labels[np.argsort(track[labels], kind="stable")]
    before, after = labels[:-1], labels[1:]
    skipped = frame[after] - frame[before] - 1
    brief = frame_time_s[frame[after]] - frame_time_s[frame[before]] <= LONGEST_GAP_S
    gap = (track[before] == track[after]) & (skipped > 0) & brief
    before, after, skipped = before[gap], after[gap], skipped[gap]
    which, missed = expand_ranges(frame[before] + 1, skipped)
    return before[which], after[which], missed


def adopt_in_gaps(
    adopted: NDArrayInt,
    free: NDArrayInt,
    labels: NDArrayInt,
    label_track: NDArrayInt,
    world: NDArrayFloat,
    frame: NDArrayInt,
    frame_time_s: NDArrayFloat,
) -> None:
    """Gives a label track the `free` predictions that lie where it must have been during a gap."""
    before, after, skipped = gap_frames(labels, label_track, frame, frame_time_s)
    position, time_s = ground_position(world), frame_time_s[frame]
    share = (frame_time_s[skipped] - time_s[before]) / (time_s[after] - time_s[before])
    expected = position[before] + share * (position[after] - position[before])
    i, j = nearby_pairs(expected, skipped, position[free], frame[free], _SEARCH_RADIUS_M)
    miss = np.abs(expected[i] - position[free[j]]) / (_GAP_SLACK_M + world[before[i], LENGTH] / 3)
    i, j, miss = i[miss < 1], j[miss < 1], miss[miss < 1]
    chosen = greedy_pairs(i, j, -miss)
    adopted[free[j[chosen]]] = label_track[before[i[chosen]]]


def adopt_beyond_ends(
    adopted: NDArrayInt,
    free: NDArrayInt,
    labels: NDArrayInt,
    track: NDArrayInt,
    boxes: Ends,
    frame: NDArrayInt,
    frame_time_s: NDArrayFloat,
    drift_mps: float,
) -> None:
    """Gives a label track the chain of `free` predictions that takes up its path at either end.

    `track` holds label tracks and chains alike. Labels show the path better than the predictions
    on them do, so this finds links that the chains alone could not.
    """
    rows = np.sort(np.concatenate([labels, free]))
    if not (len(labels) and len(free) and len(frame_time_s) > 1):
        return
    boxes, track, frame, human = boxes.take(rows), track[rows], frame[rows], np.isin(rows, labels)
    step_s = float(np.median(np.diff(frame_time_s)))
    first = np.unique(track, return_index=True)[1]
    last = len(rows) - 1 - np.unique(track[::-1], return_index=True)[1]
    tails, heads = end_states(boxes, track, last, first, step_s)
    owner = np.full(len(adopted), NONE)
    for ends, starts in ((human[last], ~human[first]), (~human[last], human[first])):
        tail, head = last[ends], first[starts]
        before, after = tails.take(ends), heads.take(starts)
        i, j = reachable_pairs(
            before, frame[tail], after, frame[head], frame_time_s, int(np.clip(_BEYOND_END_S / step_s, 2, 20))
        )
        evidence = link_evidence(before.take(i), after.take(j), drift_mps) - gap_cost(
            frame[head[j]] - frame[tail[i]] - 1
        )
        chosen = greedy_pairs(i, j, evidence)
        chosen = chosen[evidence[chosen] > _LEAST_EVIDENCE]
        pair = tail[i[chosen]], head[j[chosen]]
        label, found = np.where(human[pair[0]], *pair), np.where(human[pair[0]], *pair[::-1])
        owner[track[found]] = track[label]
    adopted[rows[~human]] = owner[track[~human]]


def match_misplaced(
    adopted: NDArrayInt,
    partner: NDArrayInt,
    labels: NDArrayInt,
    label_track: NDArrayInt,
    world: NDArrayFloat,
    frame: NDArrayInt,
) -> NDArrayInt:
    """Deals with adopted predictions that missed their track's label in the same frame.

    Where that label matches nothing and is near, one of the two is misplaced and they become partners.
    Returns the label that each other such prediction touches, or NONE; the rest are let go.
    """
    beside = np.full(len(adopted), NONE)
    rows = np.flatnonzero((adopted != NONE) & (partner == NONE))
    if not len(rows):
        return beside
    frames = frame.max() + 1
    keys = label_track[labels] * frames + frame[labels]
    order = np.argsort(keys)
    wanted = adopted[rows] * frames + frame[rows]
    slot = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
    rows, label = rows[keys[slot] == wanted], labels[slot[keys[slot] == wanted]]
    apart = np.abs(ground_position(world[rows]) - ground_position(world[label]))
    near = apart < _MISPLACED_M + world[label, LENGTH] * 0.75
    adopted[rows[~near]] = NONE
    rows, label, apart = rows[near], label[near], apart[near]
    touching = affinity(world[rows], world[label]) > _TOUCHING
    beside[rows[touching]] = label[touching]

    nearest = best_of_each(label, -apart)
    nearest = nearest[partner[label[nearest]] == NONE]
    partner[rows[nearest]], partner[label[nearest]] = label[nearest], rows[nearest]
    adopted[rows[~touching & (partner[rows] == NONE)]] = NONE
    return beside
