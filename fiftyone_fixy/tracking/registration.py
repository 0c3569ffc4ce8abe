"""Finds the one change that brings a source's boxes onto another's, from a sample of frames."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ..geometry import HEIGHT, LENGTH, YAW, Z, box_fit, ground_position, nearby_pairs, wrap_angle
from ..geometry.arrays import NDArrayBool, NDArrayComplex, NDArrayFloat, NDArrayInt
from .alignment import Alignment
from .pairing import best_of_each

FEWEST_BOXES = 20  # on either side; fewer tell nothing
LONGEST_LAG_FRAMES = 10

_MATCH_M = 0.8  # several times a detector's error, and less than the way to the next car
_CLOSE_M = 0.35  # the scale on which one guess brings boxes closer than another
_CLOSE_RAD = 0.15  # the same for headings
_LAG_BOXES = 150  # enough to tell one lag from the next
_WELL_MATCHED = 0.6  # share of boxes from which no gross change can do much better
_FAIRLY_MATCHED = 0.3  # more than rows of parked cars in two different streets can be made to
_UNRELATED = 0.1  # share of boxes that match by chance
_GROSS_GAIN, _FINE_GAIN, _LAG_GAIN = 2.0, 1.12, 1.05  # how many times closer each change must bring them
_REFINEMENTS = 6
_LONGEST_SHIFT_M = 30.0
_TURN_PRIOR_M2 = 50.0  # holds the turn still where the boxes stand too close together to fix it
_OPPOSED = 0.75  # share of pairs from which headings are reversed, and not just undecided
_LARGE_QUANTILE = 0.9
_HALF_HEIGHT_SLACK = 0.08

# The least differences that count. Sound detectors stay within them, over a whole dataset.
_LEAST_TURN_RAD = 0.01
_LEAST_SHIFT_M = 0.25
_LEAST_HEADING_RAD = 0.08
_LEAST_LOG_RANGE = 0.015
_LEAST_LOG_SIZE, _LEAST_SIZE_M = 0.11, 0.3  # both: how much room a walker gets is a matter of taste


class FramedBoxes(NamedTuple):
    shape: NDArrayFloat  # (n, 7)
    frame: NDArrayInt  # (n,)

    def take(self, rows: NDArrayBool | NDArrayInt) -> "FramedBoxes":
        return FramedBoxes(self.shape[rows], self.frame[rows])

    def moved(self, alignment: Alignment) -> "FramedBoxes":
        return FramedBoxes(alignment.apply(self.shape), self.frame - alignment.lag_frames)

    def sample(self, most: int) -> "FramedBoxes":
        """Evenly spread frames that hold about so many boxes."""
        stride = max(len(self.frame) // most, 1)
        return self.take(np.isin(self.frame, np.unique(self.frame)[::stride]))

    def nearest(self, others: "FramedBoxes", within_m: float) -> tuple[NDArrayInt, NDArrayInt, NDArrayFloat]:
        """The boxes with one of the others so near, the nearest such, and the distance."""
        own, other = ground_position(self.shape), ground_position(others.shape)
        i, j = nearby_pairs(own, self.frame, other, others.frame, within_m)
        apart_m = np.abs(own[i] - other[j])
        # Of boxes that lie one above the other, the one at its own level.
        best = best_of_each(i, -np.hypot(apart_m, self.shape[i, Z] - others.shape[j, Z]))
        return i[best], j[best], apart_m[best]

    def fit_to(self, others: "FramedBoxes") -> NDArrayFloat:
        """(n,) from 0 to 1: how well each box fits the nearest of the others."""
        i, j, _ = self.nearest(others, 3 * _MATCH_M)
        fit = np.zeros(len(self.frame))
        fit[i] = box_fit(self.shape[i], others.shape[j])
        return fit


def estimate_alignment(
    source: FramedBoxes, target: FramedBoxes, most: int, leniency: float = 1.0
) -> Alignment | None:
    """From about `most` boxes; None where there are too few to tell. `leniency` widens what is overlooked."""
    if min(len(source.frame), len(target.frame)) < FEWEST_BOXES:
        return None
    lag = _likeliest_lag(source, target)
    sampled = source.take(np.isin(source.frame, target.frame)).sample(most)
    target = target.take(np.isin(target.frame, np.append(sampled.frame, sampled.frame - lag)))
    pairs = _possible_pairs(sampled.frame, target.frame)
    if pairs < FEWEST_BOXES:
        return None

    best = Alignment()
    closeness = as_given = _closeness(sampled, target)
    # Only what moves past the sensor shows a lag, so a small gain is enough.
    for guess, gain in (
        (Alignment(lag_frames=lag), _LAG_GAIN),
        (_refined(best, sampled, target, leniency), _FINE_GAIN),
    ):
        if guess and (closer := _closeness(sampled.moved(guess), target)) > gain * closeness:
            best, closeness = guess, closer
    if as_given < _WELL_MATCHED * pairs / _FINE_GAIN:
        needed = max(_GROSS_GAIN * as_given, _FINE_GAIN * closeness, _FAIRLY_MATCHED * pairs)
        for guess in _gross_guesses(sampled, target):
            guess = _refined(guess, sampled, target, leniency)
            if (closer := _closeness(sampled.moved(guess), target)) > needed:
                best, needed = guess, _FINE_GAIN * closer

    moved = sampled.moved(best)
    i, j, _ = moved.nearest(target, _MATCH_M)
    if len(i) < _UNRELATED * pairs:
        return Alignment(unrelated=True)
    if len(i) < FEWEST_BOXES / 2:
        return None
    best = _with_headings(best, moved.shape[i, YAW], target.shape[j, YAW], leniency)
    best = _with_sizes(best, sampled.shape[i], target.shape[j], leniency)
    return _with_height(best, best.apply(sampled.shape[i]), target.shape[j], leniency)


def _possible_pairs(first_frame: NDArrayInt, second_frame: NDArrayInt) -> int:
    (first, in_first), (second, in_second) = (
        np.unique(frame, return_counts=True) for frame in (first_frame, second_frame)
    )
    _, i, j = np.intersect1d(first, second, assume_unique=True, return_indices=True)
    return int(np.minimum(in_first[i], in_second[j]).sum())


def _bell(difference: NDArrayFloat, scale: float) -> NDArrayFloat:
    return np.exp(-((difference / scale) ** 2) / 2)


def _closeness(source: FramedBoxes, target: FramedBoxes) -> float:
    """About how many boxes lie squarely on a target."""
    return float(_bell(source.nearest(target, _MATCH_M)[2], _CLOSE_M).sum())


def _likeliest_lag(source: FramedBoxes, target: FramedBoxes) -> int:
    # A source that covers key frames only has to ask, since it cannot answer for the frames between.
    sign = 1 if len(np.unique(source.frame)) <= len(np.unique(target.frame)) else -1
    asking, answering = (source, target)[::sign]
    asking = asking.sample(_LAG_BOXES)
    lags = np.arange(-LONGEST_LAG_FRAMES, LONGEST_LAG_FRAMES + 1)
    every = FramedBoxes(np.tile(asking.shape, (len(lags), 1)), (asking.frame - sign * lags[:, None]).ravel())
    i, _, apart_m = every.nearest(answering, _MATCH_M)
    closeness = np.bincount(i // len(asking.frame), _bell(apart_m, _CLOSE_M), len(lags))
    return int(lags[closeness.argmax()]) if closeness.max() > closeness[LONGEST_LAG_FRAMES] else 0


def _refined(guess: Alignment, source: FramedBoxes, target: FramedBoxes, leniency: float) -> Alignment:
    """Closest points, a few times over. Parts too slight to count are left out."""
    own, other = ground_position(source.shape), ground_position(target.shape)
    own = own.conj() if guess.mirror else own
    j = np.zeros(0, int)
    for _ in range(_REFINEMENTS):
        before, (i, j, _) = j, source.moved(guess).nearest(target, 1.5 * _MATCH_M)
        if len(i) < FEWEST_BOXES / 2 or np.array_equal(j, before):
            break
        ours, theirs = own[i] - own[i].mean(), other[j] - other[j].mean()
        so_far = guess.range_scale * np.exp(1j * guess.turn_rad)
        factor = (theirs @ ours.conj() + _TURN_PRIOR_M2 * so_far) / (ours @ ours.conj() + _TURN_PRIOR_M2)
        turn = _beyond(float(np.angle(factor)), _LEAST_TURN_RAD * leniency)
        log_scale = _beyond(float(np.log(abs(factor))), _LEAST_LOG_RANGE * leniency)
        offset = other[j] - own[i] * np.exp(log_scale + 1j * turn)
        shift = complex(np.median(offset.real), np.median(offset.imag))
        shift *= abs(shift) > _LEAST_SHIFT_M * leniency
        shift_m = (shift.real + 0.0, shift.imag + 0.0, 0.0)
        guess = replace(guess, turn_rad=turn, range_scale=float(np.exp(log_scale)), shift_m=shift_m)
        if not guess:
            break
    return guess


def _beyond(value: float, least: float) -> float:
    return value if abs(value) > least else 0.0


def _gross_guesses(source: FramedBoxes, target: FramedBoxes) -> Iterator[Alignment]:
    """The commonest shift between boxes, turn between those at one range, and scale at one bearing."""
    own, other = ground_position(source.shape), ground_position(target.shape)
    i, j = nearby_pairs(own, source.frame, other, target.frame, _LONGEST_SHIFT_M)
    shift = _commonest(other[j] - own[i], _MATCH_M / 2)
    yield Alignment(shift_m=(shift.real, shift.imag, 0.0))
    i, j = nearby_pairs(np.abs(own) + 0j, source.frame, np.abs(other) + 0j, target.frame, _CLOSE_M)
    for mirror, turned in ((False, own[i].conj()), (True, own[i])):
        turn = np.angle(_commonest(np.exp(1j * np.angle(other[j] * turned)), 2 * _LEAST_TURN_RAD))
        yield Alignment(turn_rad=float(turn), mirror=mirror)
    i, j = nearby_pairs(np.angle(own) + 0j, source.frame, np.angle(other) + 0j, target.frame, _LEAST_TURN_RAD)
    log_ratio = np.log((np.abs(other[j]) + 1e-9) / (np.abs(own[i]) + 1e-9))
    yield Alignment(range_scale=float(np.exp(_commonest(log_ratio + 0j, _LEAST_LOG_RANGE).real)))


def _commonest(values: NDArrayComplex, cell: float) -> complex:
    cells, counts = np.unique(np.round(values / cell), return_counts=True)
    return complex(cells[counts.argmax()] * cell) if len(cells) else 0j


def _with_headings(best: Alignment, own: NDArrayFloat, other: NDArrayFloat, leniency: float) -> Alignment:
    """Detectors often mistake front for back, so the axis is settled first."""
    options = []
    for negate, yaw in ((False, own), (True, 2 * best.turn_rad - own)):
        axis = float(np.angle(np.exp(2j * (other - yaw)).sum())) / 2
        axis += float(np.median(wrap_angle(other - yaw - axis, np.pi)))
        axis = _beyond(axis, _LEAST_HEADING_RAD * leniency)
        agreeing = _bell(wrap_angle(other - yaw - axis, np.pi), _CLOSE_RAD).mean()
        opposed = np.mean(np.cos(other - yaw - axis) < 0) > _OPPOSED
        heading = float(wrap_angle(np.array(axis + np.pi * opposed)))
        options.append((agreeing / _FINE_GAIN**negate, negate, heading))
    agreeing, negate, heading = max(options)
    return replace(best, negate_heading=negate, heading_rad=heading) if agreeing > _FAIRLY_MATCHED else best


def _with_sizes(best: Alignment, own: NDArrayFloat, other: NDArrayFloat, leniency: float) -> Alignment:
    longest_m = other[:, LENGTH:HEIGHT].max(axis=1)
    large = longest_m > np.quantile(longest_m, _LARGE_QUANTILE) / 2  # walkers have no plain length or width
    own, other, options = own[large], other[large], []
    for sides, ends in product((False, True), repeat=2):
        swapped = replace(best, swap_sides=sides, swap_height=ends)
        log_ratio = np.median(np.log(other[:, LENGTH:YAW] / swapped.apply(own)[:, LENGTH:YAW]), axis=0)
        options.append((np.ptp(log_ratio) + 3 * _LEAST_LOG_SIZE * (sides + ends), swapped, log_ratio))
    _, best, log_ratio = min(options, key=lambda option: option[0])
    least = _LEAST_LOG_SIZE * leniency
    change_m = np.abs(np.expm1(-log_ratio)) * np.median(other[:, LENGTH:YAW], axis=0)
    if not ((np.abs(log_ratio) > least) & (change_m > _LEAST_SIZE_M)).any():
        return best
    length, width, height = (float(np.exp(_beyond(side, least / 2))) for side in log_ratio)
    return replace(best, size_scale=(length, width, height))


def _with_height(best: Alignment, own: NDArrayFloat, other: NDArrayFloat, leniency: float) -> Alignment:
    drop_m = other[:, Z] - own[:, Z]
    lift = float(np.median(drop_m / own[:, HEIGHT]))
    if abs(abs(lift) - 0.5) < _HALF_HEIGHT_SLACK:
        return replace(best, lift=float(np.copysign(0.5, lift)))
    # Boxes that are resized from the floor up have their centres moved too.
    least_m = _LEAST_SHIFT_M * (leniency if best.size_scale[2] == 1 else 0.25)
    return replace(best, shift_m=(*best.shift_m[:2], _beyond(float(np.median(drop_m)), least_m)))
