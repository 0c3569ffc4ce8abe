"""Stretches of a track in which one aspect of the labels leaves the estimate."""

from dataclasses import dataclass

import numpy as np
from typing_extensions import Self

from ..geometry import Column, NDArrayBool, NDArrayFloat, NDArrayInt, expand_ranges, sum_by
from .errors import LabelErrors
from .levels import NEGLIGIBLE
from .readings import ASPECT_OF, DIMENSIONS, LONG, SIZES, loss_by_aspect
from .timeline import Timeline

_NOTICEABLE = 0.17  # the least loss, in its worst box, that makes a stretch
_FRINGE, _CORE = 0.18, 0.45  # a stretch and its core end at these shares of the track's worst loss
_WIDEST_FRINGE = (0.14, 0.3)  # a loss that is always part of it, with a sharp sensor and a rough one
_PAUSE_S = 0.7  # stretches nearer than this are one


@dataclass(frozen=True)
class Slips:
    """m stretches, and the p boxes of them all laid end to end. A loss is about -log(overlap)."""

    aspect: NDArrayInt  # (m,)
    start: NDArrayInt  # (m,) slots in the label tracks' boxes
    stop: NDArrayInt
    whole: NDArrayBool  # (m,) the error that a whole track has in common, and not one on top of that
    owner: NDArrayInt  # (p,) the stretch
    slots: NDArrayInt  # (p,)
    error: NDArrayFloat  # (7, p) zero in other aspects
    loss: NDArrayFloat  # (p,)

    @classmethod
    def of(cls, errors: LabelErrors) -> Self:
        line, excess = errors.motion.line, np.abs(errors.error)
        excess[SIZES] = (excess[SIZES] - errors.jump_sigma[SIZES] / 2).clip(0)
        apart = loss_by_aspect(excess * errors.cost)
        common = loss_by_aspect(errors.common * errors.cost[:, line.starts])
        aspect, start, stop = _nested_stretches(
            line, apart, errors.jump_sigma[LONG, line.starts], _blur(errors)
        )
        wholly, wrong = np.nonzero(common > _NOTICEABLE)
        whole = np.arange(len(start) + len(wrong)) >= len(start)
        aspect, start = np.append(aspect, wholly), np.append(start, line.starts[wrong])
        stop = np.append(stop, line.starts[wrong] + line.count[wrong])

        owner, slots = expand_ranges(start, stop - start)
        own, shared, track = aspect[owner], whole[owner], line.track[slots]
        error = np.where(shared, errors.common[:, track], errors.error[:, slots])
        loss = np.where(shared, common[own, track], apart[own, slots])
        return cls(aspect, start, stop, whole, owner, slots, error * (ASPECT_OF[:, None] == own), loss)

    def __len__(self) -> int:
        return len(self.start)

    def sum(self, values: Column) -> NDArrayFloat:
        """(m,) from (p,)."""
        return sum_by(self.owner, values, len(self))

    def max(self, values: NDArrayFloat) -> NDArrayFloat:
        return np.maximum.reduceat(values, np.searchsorted(self.owner, np.arange(len(self))))

    def best(self, merit: NDArrayFloat) -> NDArrayInt:
        """For each stretch, the place among the p of its box with the most merit."""
        top = np.flatnonzero(merit >= self.max(merit)[self.owner])
        return top[np.searchsorted(self.owner[top], np.arange(len(self)))]

    def total_error(self, believed: NDArrayBool, boxes: int) -> NDArrayFloat:
        """(7, boxes) of these stretches together."""
        layers = np.zeros((2, 7, boxes))
        channel, place = np.nonzero(self.error * believed[self.owner])
        layers[self.whole[self.owner[place]] * 1, channel, self.slots[place]] = self.error[channel, place]
        return layers.sum(axis=0)


def _blur(errors: LabelErrors) -> NDArrayFloat:
    """(4, tracks) the loss that the sensors' own noise amounts to; 0 where they say nothing."""
    line, precision = errors.motion.line, errors.sensors.precision
    sigma = np.sqrt(line.sum(np.sign(precision)) / (line.sum(precision) + 1e-9))
    return loss_by_aspect(sigma * errors.cost[:, line.starts])


def _nested_stretches(
    line: Timeline, loss: NDArrayFloat, jitter: NDArrayFloat, blur: NDArrayFloat
) -> NDArrayInt:
    """(3, m) aspect, start and stop. A slip may stand out of a long, faint stretch, so cores count too."""
    worst = np.maximum.reduceat(loss, line.starts, axis=1)
    fringe = (_FRINGE * worst).clip(NEGLIGIBLE, (2 * blur).clip(*_WIDEST_FRINGE))
    fringe[DIMENSIONS] = 2 * jitter  # an object is rigid, so its size is mended wherever it differs
    wide, core = (
        _stretches(line, loss, np.where(worst > _NOTICEABLE, least, np.inf))
        for least in (fringe, np.maximum(fringe, _CORE * worst.clip(max=1.5)))
    )
    wide_at, core_at = (aspect * loss.shape[1] + start for aspect, start, _ in (wide, core))
    around = np.searchsorted(wide_at, core_at, "right") - 1
    return np.hstack([wide, core[:, 2 * (core[2] - core[1]) < (wide[2] - wide[1])[around]]])


def _stretches(line: Timeline, loss: NDArrayFloat, least: NDArrayFloat) -> NDArrayInt:
    count = loss.shape[1]
    places = np.flatnonzero(loss > line.each(least))
    if not len(places):
        return np.zeros((3, 0), int)
    aspect, slot = np.divmod(places, count)
    opens = np.diff(aspect * count + line.first[slot], prepend=-1) != 0
    opens |= (np.diff(slot, prepend=0) > 1) & (np.diff(line.time_s[slot], prepend=0) > _PAUSE_S)
    first = np.flatnonzero(opens)
    last = np.append(first[1:], len(slot)) - 1
    kept = np.maximum.reduceat(loss.ravel()[places], first) > _NOTICEABLE
    return np.array([aspect[first], slot[first], slot[last] + 1])[:, kept]
