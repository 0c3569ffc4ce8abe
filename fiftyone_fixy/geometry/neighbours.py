"""Finding the pairs worth comparing, without comparing all pairs."""

import numpy as np

from .arrays import NDArrayComplex, NDArrayInt

_CROWDED = 40  # points in a frame
_MOST_PER_M2 = 8  # more than any crowd: the rest are a pile


def expand_ranges(start: NDArrayInt, count: NDArrayInt) -> tuple[NDArrayInt, NDArrayInt]:
    """For ranges of whole numbers laid end to end: the range that each belongs to, and the number."""
    owner = np.arange(len(count)).repeat(count)
    return owner, np.arange(len(owner)) + (start - count.cumsum() + count).take(owner)


def pairs_by_frame(first_frame: NDArrayInt, second_frame: NDArrayInt) -> tuple[NDArrayInt, NDArrayInt]:
    """All positions (i, j) that share a frame number. The second's are in ascending order."""
    start = np.searchsorted(second_frame, first_frame)
    return expand_ranges(start, np.searchsorted(second_frame, first_frame, "right") - start)


def nearby_pairs(
    first: NDArrayComplex,
    first_frame: NDArrayInt,
    second: NDArrayComplex,
    second_frame: NDArrayInt,
    radius_m: float,
) -> tuple[NDArrayInt, NDArrayInt]:
    """Positions (i, j) of the complex points that share a frame number and lie within the radius.

    A pile of points would make pairs of them all, so it is dealt into layers, and each point meets
    only its own layer and the lowest.
    """
    if not len(first) or not len(second):
        return np.zeros(0, int), np.zeros(0, int)
    if np.bincount(second_frame - second_frame.min()).max() <= _CROWDED:
        return _within(first, first_frame, second, second_frame, radius_m)
    layer, other_layer = _layers(first, first_frame), _layers(second, second_frame)
    layers, piled = max(layer.max(), other_layer.max()) + 1, np.flatnonzero(layer)
    asking = np.append(np.arange(len(first)), piled)
    wanted = np.append(first_frame * layers, first_frame[piled] * layers + layer[piled])
    i, j = _within(first[asking], wanted, second, second_frame * layers + other_layer, radius_m)
    return asking[i], j


def _layers(points: NDArrayComplex, frame: NDArrayInt) -> NDArrayInt:
    cell = np.stack([np.floor(points.real), np.floor(points.imag), frame])
    order = np.lexsort(cell)
    opens = np.diff(cell[:, order], prepend=np.nan).any(axis=0)
    slot, layer = np.arange(len(order)), np.empty_like(order)
    layer[order] = (slot - np.maximum.accumulate(slot * opens)) // _MOST_PER_M2
    return layer


def _within(
    first: NDArrayComplex,
    first_frame: NDArrayInt,
    second: NDArrayComplex,
    second_frame: NDArrayInt,
    radius_m: float,
) -> tuple[NDArrayInt, NDArrayInt]:
    """Frames are laid side by side along x and sorted, so that one binary search serves them all.
    Crowded frames are cut into strips first, of which a point can reach only two.
    """
    corner = complex(second.real.min(), second.imag.min())
    first, second = first - corner, second - corner
    width, own, others, strips_to_ask = second.real.max() + 4 * radius_m, first_frame, second_frame, 1
    if len(second) > _CROWDED * (np.ptp(second_frame) + 1):
        height, strips_to_ask = 2 * radius_m, 2
        strips = second.imag.max() // height + 3
        own = first_frame * strips + np.clip((first.imag - radius_m) // height, -1, strips - 3)
        others = second_frame * strips + second.imag // height
    keys = others * width + second.real
    order = keys.argsort(kind="stable")
    keys, second = np.append(keys.take(order), np.inf), second.take(order)
    along, found = first.real.clip(-2 * radius_m, width - 2 * radius_m), []
    for strip in range(strips_to_ask):
        middle = (own + strip) * width + along
        start, end = keys.searchsorted(middle - radius_m), middle + radius_m
        asking = np.flatnonzero(keys.take(start) < end)  # which spares most points the second search
        start = start.take(asking)
        i, slot = expand_ranges(start, keys.searchsorted(end.take(asking)) - start)
        i = asking.take(i)
        near = np.flatnonzero(np.abs(first.take(i) - second.take(slot)) <= radius_m)
        found.append((i.take(near), order.take(slot.take(near))))
    return np.concatenate([i for i, _ in found]), np.concatenate([j for _, j in found])
