"""Series over many tracks laid end to end, and the smoother that fits them all in one banded solve.

A series has the boxes along its last axis, so a (k, n) array is k series.
"""

from typing import TypeVar

import numpy as np
from scipy.linalg import solveh_banded

from ..geometry import Column, NDArrayComplex, NDArrayFloat, NDArrayInt

Series = TypeVar("Series", NDArrayFloat, NDArrayComplex)

_SHORTEST_STEP_S = 1e-3
_ANCHOR = 1e-4  # a faint pull toward zero, so that a series without readings has a solution


class Timeline:
    """When each of n boxes was, and whose it is. Tracks are numbered 0, 0, 1, 1, 1, 2, ..."""

    def __init__(self, time_s: NDArrayFloat, track: NDArrayInt) -> None:
        self.time_s, self.track, self.slot = time_s, track, np.arange(len(track))
        self.follows = np.diff(track, prepend=-1) == 0  # another box of its track
        self.inner = self.follows & np.roll(self.follows, -1)
        self.starts = np.flatnonzero(~self.follows)
        self.count = np.diff(self.starts, append=len(track))
        self.first = self.starts[track]
        self.last = self.first + self.count[track] - 1
        self.dt_s = np.where(self.follows, np.diff(time_s, prepend=0), 1).clip(_SHORTEST_STEP_S)
        next_s = np.roll(self.dt_s, -1)
        self.shorter_s, self.longer_s = np.minimum(self.dt_s, next_s), np.maximum(self.dt_s, next_s)
        self._before, self._after = (self.inner * self.shorter_s / dt for dt in (self.dt_s, next_s))

    def sum(self, values: Column) -> Column:
        """For each track."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def mean(self, values: NDArrayFloat, weight: NDArrayFloat) -> NDArrayFloat:
        """For each track; 0 where nothing has weight."""
        return self.sum(values * weight) / (self.sum(weight) + 1e-12)

    def median(self, values: NDArrayFloat) -> NDArrayFloat:
        """For each track, the lower where there are two."""
        apart = self.track * (np.ptp(values) + 1)
        middle = self.starts + (self.count - 1) // 2
        return np.sort(values + apart)[..., middle] - apart[middle]

    def each(self, by_track: Column) -> Column:
        """A track's values for each of its boxes."""
        return np.repeat(by_track, self.count, axis=-1)

    def around(self, reach: int) -> tuple[NDArrayInt, NDArrayInt]:
        """The first and last box of its track within `reach` boxes of each."""
        return np.maximum(self.slot - reach, self.first), np.minimum(self.slot + reach, self.last)

    def blur(self, values: Column, reach: int) -> NDArrayFloat:
        """The mean over those boxes."""
        first, last = self.around(reach)
        total = np.cumsum(values, axis=-1)
        return (total.take(last, axis=-1) - (total - values).take(first, axis=-1)) / (last - first + 1)

    def step(self, values: Series) -> Series:
        """The change on arriving at each box; 0 at a track's first."""
        steps = np.zeros_like(values)
        steps[..., 1:] = values[..., 1:] - values[..., :-1]
        return steps * self.follows

    def second_difference(self, values: Series) -> Series:
        """How far the step out of each box differs from the step into it; 0 at a track's ends."""
        steps = values[..., 1:] - values[..., :-1]
        jumps = np.zeros_like(values)
        jumps[..., 1:-1] = steps[..., 1:] * self._after[1:-1] - steps[..., :-1] * self._before[1:-1]
        return jumps

    def unwrap_axis(self, yaw: NDArrayFloat) -> NDArrayFloat:
        """The same axes, running on from each track's first without a step of more than a quarter turn."""
        turns = np.cumsum(np.rint(self.step(yaw) / np.pi))
        return yaw - np.pi * (turns - turns[self.first])

    def smooth(
        self,
        weight: NDArrayFloat,
        pull: NDArrayFloat,
        step_weight: NDArrayFloat | float = 0.0,
        jump_weight: NDArrayFloat | float = 0.0,
        jump: NDArrayFloat | float = 0.0,
    ) -> NDArrayFloat:
        """The (k, n) series x with the least sum of three weighted squares.

        They are x less its readings, whose weighted sum is `pull`; its steps; and its second differences less
        `jump`.
        """
        zeros, before, after = np.zeros(pull.shape), self._before, self._after
        steps, middle = (zeros + step_weight * self.follows).ravel(), -(before + after)
        on_before, on_middle, on_after = (zeros + jump_weight * part for part in (before, middle, after))
        bands = np.zeros((3, zeros.size), order="F")
        diagonal = (weight + _ANCHOR + on_middle * middle).ravel() + steps
        diagonal[:-1] += (on_before * before).ravel()[1:] + steps[1:]
        diagonal[1:] += (on_after * after).ravel()[:-1]
        bands[0] = diagonal
        bands[1, :-1] = (on_before * middle).ravel()[1:] + (on_after * middle).ravel()[:-1] - steps[1:]
        bands[2, :-1] = (on_before * after).ravel()[1:]
        right = (pull + on_middle * jump).ravel()
        right[:-1] += (on_before * jump).ravel()[1:]
        right[1:] += (on_after * jump).ravel()[:-1]
        bands = bands if np.any(jump_weight) else bands[:2]  # which has a far quicker solver
        solved = solveh_banded(bands, right, overwrite_ab=True, lower=True, check_finite=False)
        return solved.reshape(pull.shape)
