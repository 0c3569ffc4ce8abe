"""Finding the pairs worth comparing, without comparing all pairs."""

import numpy as np

from .arrays import NDArrayComplex, NDArrayInt

_CROWDED = 40  # points in a frame
_MOST_PER_M2 = 8  # more than any crowd: the rest are a pile


def expand_ranges(start: NDArrayInt, count: NDArrayInt) -> tuple[NDArrayInt, NDArrayInt]:
    """For ranges of whole numbers laid end to end: the range that each belongs to, and the number."""
    owner = np.repeat(np.arange(len(count)), count)
    return owner, np.arange(len(owner)) + (start - np.cumsum(count) + count)[owner]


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
    if np.unique(second_frame, return_counts=True)[1].max(initial=0) <= _CROWDED:
        return _within(first, first_frame, second, second_frame, radius_m)
    layer, other_layer = _layers(first, first_frame), _layers(second, second_frame)
    layers, piled = max(layer.max(initial=0), other_layer.max()) + 1, np.flatnonzero(layer)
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
    if not len(first) or not len(second):
        return np.zeros(0, int), np.zeros(0, int)
    corner = complex(second.real.min(), second.imag.min())
    first, second = first - corner, second - corner
    width = second.real.max() + 4 * radius_m
    crowded = len(second) > _CROWDED * (np.ptp(second_frame) + 1)
    height = 2 * radius_m if crowded else np.inf
    strips = second.imag.max() // height + 3
    keys = (second_frame * strips + second.imag // height) * width + second.real
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    lowest = np.clip((first.imag - radius_m) // height, -1, strips - 3) if crowded else 0
    along = first.real.clip(-2 * radius_m, width - 2 * radius_m)
    found = []
    for strip in (lowest, lowest + 1)[: 1 + crowded]:
        middle = (first_frame * strips + strip) * width + along
        start, stop = np.searchsorted(keys, middle - radius_m), np.searchsorted(keys, middle + radius_m)
        i, slot = expand_ranges(start, stop - start)
        j = order[slot]
        near = np.abs(first[i] - second[j]) <= radius_m
        found.append((i[near], j[near]))
    return np.concatenate([i for i, _ in found]), np.concatenate([j for _, j in found])
