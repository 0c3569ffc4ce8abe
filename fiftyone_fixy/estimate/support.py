"""What speaks for each slip: by how many spreads every witness is better met once it is taken out."""

from typing import NamedTuple

import numpy as np

from ..geometry import NDArrayFloat, NDArrayInt, wrap_angle
from .errors import LabelErrors
from .noise import Noise
from .offsets import Offsets
from .readings import ASPECT_OF, ASPECTS, DIMENSIONS, HEADING, SIZES, TURN, misfit
from .slips import Slips

_HALF_TURN_GAIN = 6.0  # in log likelihood, of taking out one sudden reversal
_ALIKE_S, _MOST_READINGS = 0.5, 8  # readings any nearer together err alike, and a long run errs alike anyway
_UNEXPLAINED = 0.3  # what a witness's remaining misfit costs its support
_NEARLY_ALL = 0.9  # of a track
_LIKE_SIZE = 0.4  # of the way from a label's size to the estimate's


class Support(NamedTuple):
    """Each has a value for every slip."""

    sensors: NDArrayFloat  # in spreads, as are the next four
    priors: NDArrayFloat
    plainer_edge: NDArrayFloat  # of the jumps into and out of it
    fainter_edge: NDArrayFloat
    roughness: NDArrayFloat  # that is left in a usual frame
    sensor_offset: NDArrayFloat  # in metres, or for a heading radians; NaN where they read nothing
    prior_offset: NDArrayFloat
    jump: NDArrayFloat
    like_objects: NDArrayFloat  # of its class and odd size, which a sensor bears out
    key: NDArrayInt  # the place, among the slips' boxes, of the one that shows it best


def support(errors: LabelErrors, slips: Slips, noise: Noise) -> Support:
    line, slots, boxes = errors.motion.line, slips.slots, slips.stop - slips.start
    unit = np.ones((7, len(slots)))
    unit[SIZES] = errors.motion.size[:, slots]
    unit *= ASPECT_OF[:, None] == slips.aspect[slips.owner]
    by_sensors, by_priors = (
        _Witness.of(errors, slips, said, unit) for said in (errors.sensors, errors.priors)
    )
    edges, roughness, by_physics = _physics(errors, slips)

    clarity = slips.loss / slips.max(slips.loss)[slips.owner]
    clarity += 0.2 * np.tanh(by_sensors.by_box / 4) + 0.2 * np.tanh(by_priors.by_box / 4)
    key = slips.best(clarity + 0.1 * np.tanh(by_physics / 8) * ~slips.whole[slips.owner])

    seconds = line.time_s[slips.stop - 1] - line.time_s[slips.start]
    readings = np.minimum(by_sensors.readings, 1 + seconds / _ALIKE_S).clip(max=_MOST_READINGS)
    gain = (by_sensors.gain - _UNEXPLAINED * by_sensors.left) * np.sqrt(readings * by_sensors.cover)
    jumps = errors.jump[:, slots]
    jumps[TURN] = np.maximum(np.abs(jumps[TURN]), np.abs(wrap_angle(line.step(errors.error[TURN])))[slots])
    jump = slips.max(np.linalg.norm(jumps * unit, axis=0))
    # An odd size that the sensor does not see puts its centre elsewhere too.
    track = line.track[slips.start]
    throughout = (boxes > _NEARLY_ALL * line.count[track]) & (slips.aspect != HEADING)
    sized, like = np.flatnonzero(throughout & (slips.aspect == DIMENSIONS)), np.zeros(len(line.starts))
    np.maximum.at(like, track[sized], _like_objects(errors, slips, key[sized], noise))
    return Support(
        _spreads(gain / (0.7 + by_sensors.elsewhere / 2)),
        _spreads(by_priors.gain),
        _spreads(edges.max(axis=0)) * ~slips.whole,
        _spreads(edges.min(axis=0)) * ~slips.whole,
        _spreads(roughness) * ~slips.whole,
        by_sensors.offset,
        by_priors.offset,
        np.where(slips.whole, np.nan, jump),
        like[track] * throughout,
        key,
    )


def _spreads(gain: NDArrayFloat) -> NDArrayFloat:
    """The distance from a normal's mean that costs so much log likelihood."""
    return np.sign(gain) * np.sqrt(2 * np.abs(gain))


class _Witness(NamedTuple):
    """Misfits and their gains are in log likelihood, for a usual reading."""

    gain: NDArrayFloat
    left: NDArrayFloat  # its misfit once the slip is taken out
    elsewhere: NDArrayFloat  # and on the rest of the track
    readings: NDArrayFloat
    cover: NDArrayFloat  # the share of the slip that it read
    offset: NDArrayFloat
    by_box: NDArrayFloat  # the gain in each of the slips' boxes

    @classmethod
    def of(cls, errors: LabelErrors, slips: Slips, said: Offsets, unit: NDArrayFloat) -> "_Witness":
        line, slots, level = errors.motion.line, slips.slots, errors.motion.line.each(errors.level)
        # Each of the two layers of error is judged with the other granted.
        granted = np.where(slips.whole[slips.owner], errors.error[:, slots], level[:, slots])
        reading, precision = said.error[:, slots] - granted, said.precision[:, slots] * (unit > 0)
        before, after = (
            misfit((_axial(r) ** 2 * precision).sum(axis=0)) for r in (reading, reading - slips.error)
        )
        front = (said.front[slots] * (np.exp(-1j * slips.error[TURN]) - 1)).real / 2
        heard = precision.max(axis=0) > 0
        weight, gain, count = heard * slips.loss, before - after + front, slips.sum(heard)
        mass = slips.sum(weight) + 1e-9

        own = slips.aspect, line.track[slips.start]
        others = line.sum((ASPECTS @ said.precision > 0) * 1.0)[own] - count * ~slips.whole
        overall = line.sum(misfit(ASPECTS @ (_axial(said.error - level) ** 2 * said.precision)))[own]
        elsewhere = (overall - slips.sum(before) * ~slips.whole + 1) / (others + 1)
        apart = np.linalg.norm(said.error[:, slots] * unit, axis=0)
        apart = np.where((front > 0) & (np.cos(slips.error[TURN]) < 0), np.pi - apart, apart)
        mean_gain, left, offset = (slips.sum(values * weight) / mass for values in (gain, after, apart))
        # The lidar reads a few frames a second, and the others say nothing against it.
        frame = errors.motion.tracks.boxes.frame
        looked = np.bincount(frame, said.precision.max(axis=0) > 0)[frame[slots]] > 0
        cover = mass / (slips.sum(slips.loss * looked) + 1e-9)
        return cls(mean_gain, left, elsewhere, count, cover, np.where(count > 0, offset, np.nan), gain)


def _axial(reading: NDArrayFloat) -> NDArrayFloat:
    """Which end is the front is weighed apart."""
    reading[TURN] = wrap_angle(reading[TURN], np.pi)
    return reading


def _physics(errors: LabelErrors, slips: Slips) -> tuple[NDArrayFloat, NDArrayFloat, NDArrayFloat]:
    """How much smoother the track is without each: at its (2, m) edges; the misfit left; and box by box."""
    line, error, start, stop = errors.motion.line, errors.error, slips.start, slips.stop
    turn = line.step(error[TURN])
    taken = line.second_difference(np.vstack([error[:TURN], np.cumsum(wrap_angle(turn, np.pi))]))
    taken[SIZES] = error[SIZES]
    before, after = (
        misfit(ASPECTS @ (jump / errors.jump_sigma) ** 2) for jump in (errors.jump, errors.jump - taken)
    )
    gain = before - after
    gain[HEADING] += _HALF_TURN_GAIN * (np.abs(wrap_angle(turn)) > np.pi / 2)
    first, last = line.first[start], line.last[start]
    gained, rough = (np.pad(np.cumsum(table, axis=1), ((0, 0), (1, 0))) for table in (gain, before))

    def within(summed: NDArrayFloat, low: NDArrayInt, high: NDArrayInt) -> NDArrayFloat:
        return summed[slips.aspect, np.minimum(high, last) + 1] - summed[slips.aspect, np.maximum(low, first)]

    inside = within(rough, start - 1, stop)
    rest = (last - first) - (np.minimum(stop, last) - np.maximum(start - 1, first))
    elsewhere = (within(rough, first, last) - inside + 1) / (rest + 2)
    edges = np.array([within(gained, start - 1, start), within(gained, stop - 1, stop)]) / (1 + elsewhere / 2)
    left = (inside - within(gained, start - 1, stop)) / (stop - start + 2)
    return edges, left, gain[slips.aspect[slips.owner], slips.slots]


def _like_objects(errors: LabelErrors, slips: Slips, key: NDArrayInt, noise: Noise) -> NDArrayInt:
    """A sensor pulls odd sizes toward the usual, so it cannot deny one that it has hinted at before."""
    known = np.vstack([np.zeros((0, 7)), *(witness.odd_sizes for witness in noise.witnesses.values())])
    boxes, slots, error = errors.motion.tracks.boxes, slips.slots[key], slips.error[SIZES, key].T
    apart = np.linalg.norm(errors.motion.log_size.T[slots, None] - known[:, 1:4], axis=2)
    norm = np.linalg.norm(error, axis=1, keepdims=True)
    near = (apart < _LIKE_SIZE * norm) & (error @ known[:, 4:].T > norm**2 / 2)
    return (near & (known[:, 0] == boxes.scene.class_index[boxes.rows[slots], None])).sum(axis=1)
