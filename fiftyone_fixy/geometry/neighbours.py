"""Finding the pairs worth comparing, without comparing all pairs."""

import numpy as np

from .boxes import Array

_CROWDED = 40  # points in a frame


def expand_ranges(start: Array, count: Array) -> tuple[Array, Array]:
    """For ranges of whole numbers laid end to end: the range that each belongs to, and the number."""
    owner = np.repeat(np.arange(len(count)), count)
    return owner, np.arange(len(owner)) + (start - np.cumsum(count) + count)[owner]


def nearby_pairs(
    first: Array, first_frame: Array, second: Array, second_frame: Array, radius_m: float
) -> tuple[Array, Array]:
    """Positions (i, j) of the complex points that share a frame number and lie within the radius.

    Frames are laid side by side along x and sorted, so that one binary search serves them all.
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
