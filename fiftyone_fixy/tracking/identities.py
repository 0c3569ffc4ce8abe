"""Tracks from the user's own ids, where those follow objects."""

import numpy as np

from ..geometry import NDArrayBool, NDArrayComplex, NDArrayFloat, NDArrayInt, distinct
from ..scene import NO_IDENTITY, NONE
from ..scene.counts import AuditCount
from .motion import TOP_SPEED_MPS

_LURCH_M, _LURCH_MPS2 = 2.0, 4.0  # a step that differs from the last by more is to another object
_REST_STEPS = 1.5  # an id that is away for more of the usual steps has skipped a frame
_SLIP_FRAMES = 2
_MOSTLY_FILLED, _SEVERAL_MOVES = 0.7, 6  # for counted ids from which boxes have been deleted
_MOVED_UP_SHARE = 0.3  # of the leaps
_LEAPING_SHARE = 0.25  # of steps: ids that leap so often do not follow objects


def tracks_from_ids(
    identity: NDArrayInt,
    class_code: NDArrayInt,
    frame: NDArrayInt,
    time_s: NDArrayFloat,
    position: NDArrayComplex,
) -> tuple[NDArrayInt, str | None]:
    """For labels in order of frame, the first position of each one's track, or NONE without a usable id.

    Also says how the ids had to be read, if not plainly.
    """
    track = np.full(len(identity), NONE)
    rows = np.flatnonzero(identity != NO_IDENTITY)
    if not len(rows):
        return track, None
    identity, class_code, frame = identity[rows], class_code[rows], frame[rows]
    time_s, position = time_s[rows], position[rows]
    key, reading = identity, None
    per_class = identity * (class_code.max() + 1) + class_code
    if _numbered_per_class(identity, per_class, frame):
        key, reading = per_class, "scenes whose track ids are numbered per class"
    key = np.unique(key, return_inverse=True)[1]
    kept = _on_the_path(key, frame, position)
    within = class_code if reading else np.zeros_like(frame)
    one_for_all = kept.mean() <= 0.5
    if one_for_all or _merely_counted(key[kept], within[kept], frame[kept], time_s[kept], position[kept]):
        return track, AuditCount.USELESS_IDS
    _, first, inverse = np.unique(key[kept], return_index=True, return_inverse=True)
    track[rows[kept]] = rows[kept][first[inverse]]
    return track, reading


def _on_the_path(key: NDArrayInt, frame: NDArrayInt, position: NDArrayComplex) -> NDArrayBool:
    """Of several boxes under one id in one frame, only the one that continues its track."""
    _, slot, count = np.unique(key * (frame.max() + 1) + frame, return_inverse=True, return_counts=True)
    kept = count[slot] == 1
    involved = np.flatnonzero(np.isin(key, key[~kept]))
    involved = involved[np.argsort(slot[involved], kind="stable")]
    for own in np.split(involved, np.flatnonzero(np.diff(key[involved])) + 1) if len(involved) else ():
        frames = np.split(own, np.flatnonzero(np.diff(slot[own])) + 1)
        start = int(np.argmin([len(boxes) for boxes in frames]))
        for way in (frames[start:], frames[start::-1]):
            last, step = way[0][0], 0j
            for boxes in way:
                chosen = boxes[np.abs(position[boxes] - position[last] - step).argmin()]
                last, step, kept[chosen] = chosen, position[chosen] - position[last], True
    return kept


def _numbered_per_class(identity: NDArrayInt, per_class: NDArrayInt, frame: NDArrayInt) -> bool:
    """Whether one number serves objects of two classes at once, for longer than a slip would."""
    frames = frame.max() + 1
    _, key, boxes = np.unique(per_class, return_inverse=True, return_counts=True)
    lasting = boxes[key] > _SLIP_FRAMES
    by_id, by_class = (len(distinct((ids * frames + frame)[lasting])) for ids in (identity, per_class))
    return by_id < by_class


def _merely_counted(
    key: NDArrayInt,
    counted_within: NDArrayInt,
    frame: NDArrayInt,
    time_s: NDArrayFloat,
    position: NDArrayComplex,
) -> bool:
    """Whether ids leap from object to object, as they do when each frame numbers its boxes anew."""
    order = np.argsort(key, kind="stable")
    same = np.diff(key[order]) == 0
    if not same.any():
        return len(np.unique(frame)) > 2  # a new id for every box
    before, after = order[:-1][same], order[1:][same]
    dt = time_s[after] - time_s[before]
    velocity = (position[after] - position[before]) / np.maximum(dt, 1e-3)
    in_a_row = before[1:] == after[:-1]
    lurch_m = np.abs(np.diff(velocity)) * dt[1:]
    leaps = (np.abs(velocity) > 2 * TOP_SPEED_MPS) | np.append(
        False, in_a_row & (lurch_m > _LURCH_M + _LURCH_MPS2 * dt[1:] ** 2)
    )
    # Counting from the start in every frame never needs more ids than the fullest frame has boxes.
    group = counted_within * (frame.max() + 1) + frame
    groups, sizes = np.unique(group, return_counts=True)
    place = np.zeros(len(key), int)
    for value in np.unique(counted_within):
        within = counted_within == value
        place[within] = np.unique(key[within], return_inverse=True)[1]
    needed = np.zeros(len(groups), int)
    np.maximum.at(needed, np.searchsorted(groups, group), place + 1)
    # Such ids move up as a box comes or goes. A leap at any other time, or after a rest, is a labeller's.
    changed = groups[1:][(np.diff(sizes) != 0) | (np.diff(needed) != 0)]
    rested = dt > _REST_STEPS * np.median(dt)
    moved_up = (np.isin(group[after], changed) | np.isin(group[before], changed)) & leaps
    moved_up &= ~(rested | np.append(False, rested[:-1] & in_a_row))
    with_holes = sizes.sum() > _MOSTLY_FILLED * needed.sum() and moved_up.sum() >= _SEVERAL_MOVES
    counts_up = with_holes or bool((needed <= sizes).all())
    return bool(
        leaps.mean() > _LEAPING_SHARE or (counts_up and moved_up.sum() > _MOVED_UP_SHARE * leaps.sum())
    )
