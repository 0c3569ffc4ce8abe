"""Which part of a track's offset from its witnesses is their error, and which the labels'."""

from collections.abc import Sequence

import numpy as np

from ..geometry import NDArrayComplex, NDArrayFloat, wrap_angle
from .priors import front_vote
from .readings import ASPECT_OF, ASPECTS, DIMENSIONS, LONG, SIZES, TURN, WIDE, misfit
from .timeline import Timeline

NEGLIGIBLE = 0.07
"""A loss of overlap that is no mistake."""

_PART_WRONG, _ALL_WRONG = 2.5, 6.0  # costs, in log odds, of a mistake on nearly all of a track and on all
_CLEAR = 1.5  # sigmas at which half of a level is put down to the labels
_SWAP_FITS = 12.0  # squared sigmas within which swapped sides explain a size


def sound_level(
    line: Timeline, offset: NDArrayFloat, doubt: NDArrayFloat, cost: NDArrayFloat, jump_sigma: NDArrayFloat
) -> NDArrayFloat:
    """(7, tracks) the offset at which labels are right: that of most of a track, its start, its end, or 0."""
    per_width = cost / NEGLIGIBLE
    per_width[SIZES] = 1 / (2.5 * jump_sigma[SIZES])
    options = np.array([line.median(offset), offset[:, line.starts], offset[:, line.last[line.starts]]])
    apart = offset.astype(np.float32) - line.each(options.astype(np.float32))
    apart[:, TURN], options[:, TURN] = (wrap_angle(angle[:, TURN], np.pi) for angle in (apart, options))
    near = 1 / (1 + np.square(ASPECTS.astype(np.float32) @ np.square(apart * per_width.astype(np.float32))))
    support = line.sum(near) + 1e-9
    options += line.sum(apart * near[:, ASPECT_OF]) / support[:, ASPECT_OF]
    share = support / line.count
    expense = (ASPECTS @ misfit(options**2 / doubt)).clip(max=_ALL_WRONG) + _PART_WRONG * (1 - share)
    best = expense.argmin(axis=0)[None]
    level = np.take_along_axis(options, best[:, ASPECT_OF], axis=0)[0]
    # The fewer boxes vouch for a level, the more of it is their own noise.
    believed = (0.4 + 1.2 * np.take_along_axis(share, best, axis=0)[0]).clip(max=1)
    # Where no level holds for long and none suits the witnesses, the labels are right nowhere.
    believed *= (share.max(axis=0) > 0.5) | (expense.min(axis=0) < _PART_WRONG + 0.5)
    believed[DIMENSIONS] = 1  # a rigid object keeps the size of its sound labels exactly
    return level * np.where(doubt > 1, 1, believed[ASPECT_OF])


def common_error(level: NDArrayFloat, doubt: NDArrayFloat, size: NDArrayFloat) -> NDArrayFloat:
    """(7, tracks) the level, in channels where the witnesses are clear about it. `size` is (3, tracks)."""
    squares = level**2 / doubt
    # Where one channel of an aspect is wrong, the others are likelier to be.
    clear = ((0.75 * squares + 0.25 * (ASPECTS @ squares)[ASPECT_OF]) / _CLEAR**2) ** 2
    common = level * clear / (1 + clear)
    # Length and width may be right, but given the wrong way round.
    sides, swap = slice(LONG, WIDE + 1), np.log(size[:2] / size[1::-1])
    left = ((level[sides] - swap) ** 2 / doubt[sides]).sum(axis=0)
    swapped = (left < _SWAP_FITS) & (4 * left + _SWAP_FITS < squares[sides].sum(axis=0))
    common[sides] = np.where(swapped, swap, common[sides])
    return common


def with_front(
    line: Timeline, turn: NDArrayFloat, common: NDArrayFloat, fronts: Sequence[NDArrayComplex]
) -> tuple[NDArrayFloat, NDArrayFloat]:
    """Both layers of error in heading, once each track's front is put to the vote of labels and witnesses."""
    back = np.exp(-1j * (turn + line.each(common)))
    witnesses = sum(front_vote(line, (front * back).real) for front in fronts)
    labels = line.sum(np.sign(np.cos(turn))) / line.count
    reverse = np.pi * (labels * np.cos(common) ** 2 + witnesses < 0)
    # Labels that lie crosswise have no say, and are turned whichever way the witnesses want.
    kept = np.where(np.abs(common) > np.pi / 4, np.pi * (labels < 0), reverse)
    return wrap_angle(turn + line.each(kept)), wrap_angle(common + reverse - kept)
