"""How far each label is from its object's true box, by all witnesses together.

Labels, sensors and physics are fitted as one series of offsets for each track and channel. An offset tends to
persist, and may change at any pace where the labels jump or the witnesses call for it, so no shape of mistake
is assumed. A witness may be off throughout a track, so the level at which labels are sound is chosen last.
"""

from dataclasses import dataclass

import numpy as np

from ..geometry import SIZE, YAW, NDArrayFloat, NDArrayInt, Z, wrap_angle
from .levels import common_error, sound_level, with_front
from .motion import Motion
from .offsets import Offsets, add_travel
from .readings import ACROSS, ALONG, SHIFTS, SIZES, TALL, TURN, UP, by_shape, costs

_DRIFT = np.array([0.12, 0.1, 0.06, 0, 0, 0, 0.05])  # of an offset in a second, as one sigma
_FIRST_PACE = 8.0  # drifts a second: the first fit is this supple, so that it can reach any witness
_LEAP = 0.4  # metres or radians: past this a longer step costs more, so that a lone jump starts no runaway
_PLAIN_JUMP = 2.5  # sigmas; lesser jumps are the object's own
_JUMP_ERROR = 0.05  # as a share of it
_UNSURE_SHARE = 0.5
_ROUNDS = 3
_TURN_RATE = (1.5, 0.6)  # rad/s: the most that is usual for the same
_FAR_FACE = 0.25  # a sensor that mistakes a side's length misplaces the centre by this share of it
_NO_WITNESS = 1e-4  # the precision that is left without any


@dataclass(frozen=True)
class LabelErrors:
    """Series are (7, n), in the order of the label tracks' boxes."""

    motion: Motion
    axis: NDArrayFloat  # (n,) the heading over the ground that ALONG and ACROSS refer to
    error: NDArrayFloat  # each label less the track's sound labels
    level: NDArrayFloat  # (7, tracks) those less the witnesses
    common: NDArrayFloat  # (7, tracks) the part of that which may be a mistake on the whole track
    doubt: NDArrayFloat  # (7, tracks) the variance of the level where the labels are right
    cost: NDArrayFloat  # of a unit of error, in lost log overlap
    jump: NDArrayFloat
    jump_sigma: NDArrayFloat
    spinning: NDArrayFloat  # (n,) the step in heading where it is faster than such an object can turn
    sensors: Offsets  # the detectors and the lidar
    priors: Offsets  # the ground, the class's size and the direction of travel

    def corrected(self, error: NDArrayFloat, slots: NDArrayInt) -> NDArrayFloat:
        """The (m, 7) labels in these slots, less their (7, m) errors."""
        scene, rows = self.motion.tracks.boxes.scene, self.motion.tracks.boxes.rows[slots]
        shape = scene.shape[rows]
        heading = self.axis[slots] - scene.world[rows, YAW] + shape[:, YAW]
        moved = (error[ALONG] + 1j * error[ACROSS]) * np.exp(1j * heading)
        shape[:, : Z + 1] -= np.column_stack([moved.real, moved.imag, error[UP]])
        shape[:, SIZE] /= np.exp(error[SIZES].T)
        shape[:, YAW] -= error[TURN]
        return shape


def label_errors(motion: Motion, sensors: Offsets, priors: Offsets, jitter: NDArrayFloat) -> LabelErrors:
    """Size comes first, then the path, then the heading along that path. `jitter` is (7, classes)."""
    line, scene, rows = motion.line, motion.tracks.boxes.scene, motion.tracks.boxes.rows
    drawn_yaw, spinning = scene.world[rows, YAW], _spinning(motion)
    axis = _axis(motion, spinning, sensors)
    jump, into_axis = motion.jump.copy(), np.exp(1j * (drawn_yaw - axis))
    jump_sigma = motion.tolerance(jitter.take(scene.class_index[rows], axis=1))
    for series in (jump, sensors.error):
        turned = (series[ALONG] + 1j * series[ACROSS]) * into_axis
        series[ALONG], series[ACROSS] = turned.real, turned.imag

    offset = np.empty_like(jump)
    log_size, size_doubt = _true_size(motion, sensors, priors)
    offset[SIZES] = motion.log_size - line.each(log_size)
    offset[SHIFTS] = _follow(motion, SHIFTS, jump, jump_sigma, (sensors, priors), 0.0)
    if scene.scene.grounded:
        path = motion.position - (offset[ALONG] + 1j * offset[ACROSS]) * np.exp(1j * axis)
        add_travel(priors, motion, path, drawn_yaw)
    # Each witness is taken to mean whichever end of its axis makes the series run on.
    askew = motion.yaw - axis
    for said in (sensors, priors):
        said.error[TURN] = askew + wrap_angle(said.error[TURN] - askew, np.pi)
    offset[TURN:] = _follow(motion, slice(TURN, None), jump, jump_sigma, (sensors, priors), spinning)

    doubt = 1 / (sensors.worth(line) + priors.worth(line) + _NO_WITNESS)
    doubt[SIZES] = size_doubt
    cost = costs(motion.size)
    level = sound_level(line, offset, doubt, cost, jump_sigma)
    error, common = offset - line.each(level), common_error(level, doubt, motion.size[:, line.starts])
    turn = drawn_yaw - motion.yaw + error[TURN]
    error[TURN], common[TURN] = with_front(line, turn, common[TURN], (sensors.front, priors.front))
    return LabelErrors(
        motion, axis, error, level, common, doubt, cost, jump, jump_sigma, spinning, sensors, priors
    )


def _spinning(motion: Motion) -> NDArrayFloat:
    """The step in heading where the labels turn faster than such an object can, else about 0."""
    step = np.abs(motion.line.step(motion.yaw))
    excess = np.square(np.square(step / (by_shape(motion.size, *_TURN_RATE) * motion.line.dt_s)))
    return step * excess / (1 + excess)


def _axis(motion: Motion, spinning: NDArrayFloat, sensors: Offsets) -> NDArrayFloat:
    """A first, smooth guess at the heading, good enough to tell along from across."""
    line = motion.line
    # Labels count as a reading good to 13°, unless they spin.
    calm = 20 / (1 + (line.blur(spinning / line.dt_s, 1) / 0.15) ** 2)
    pull = np.exp(2j * motion.yaw) * (calm + sensors.precision[TURN] * np.exp(-2j * sensors.error[TURN]))
    x, y = line.smooth(calm + sensors.precision[TURN], np.array([pull.real, pull.imag]), 1.5 / line.dt_s**2)
    axis = line.unwrap_axis(np.arctan2(y, x) / 2)
    return axis + np.pi * np.rint((motion.yaw - axis)[line.first] / np.pi)


def _true_size(motion: Motion, sensors: Offsets, priors: Offsets) -> tuple[NDArrayFloat, NDArrayFloat]:
    """(3, tracks) the witnesses' log size, and its variance. Amends what they say of the centre."""
    line, drawn = motion.line, np.log(motion.size[:, motion.line.starts])
    sizes = [said.about(SIZES) for said in (sensors, priors)]
    seen, usual = (line.mean(motion.log_size - said.error, said.precision) for said in sizes)
    by_sensors, by_class = (said.worth(line) for said in sizes)
    seen = np.where(by_sensors > 0, seen, drawn)
    apart = ((seen - usual) ** 2 * by_sensors * by_class / (by_sensors + by_class + 1e-12)).mean(axis=0)
    # If the class bears the sensors out, it is more likely the label that has the size wrong.
    mistaken = np.where(by_class > 0, (0.3 + apart) / (1.5 + apart), 1)
    slack = line.each(mistaken * (_FAR_FACE * (np.exp(seen) - np.exp(drawn))) ** 2)
    sensors.lasting[SHIFTS] += slack
    sensors.precision[SHIFTS] /= 1 + sensors.precision[SHIFTS] * slack
    # The ground places the floor, so a wrong height moves the centre that it gives.
    tall = TALL - SIZES.start
    priors.error[UP] += (np.exp(motion.log_size[tall]) - line.each(np.exp(seen[tall]))) / 2
    # Where sensors and class differ widely, it is the object that is unusual.
    by_class /= 1 + apart / 2
    total = by_sensors + by_class + _NO_WITNESS
    return (seen * by_sensors + usual * by_class + drawn * _NO_WITNESS) / total, 1 / total


def _follow(
    motion: Motion,
    channels: slice,
    jump: NDArrayFloat,
    jump_sigma: NDArrayFloat,
    witnesses: tuple[Offsets, ...],
    suspect_step: NDArrayFloat | float,
) -> NDArrayFloat:
    """The labels' offset from the smooth path that the witnesses describe, by reweighted least squares."""
    line, jump, variance = motion.line, jump[channels], jump_sigma[channels] ** 2
    plain = np.square(jump**2 / variance / _PLAIN_JUMP**2)
    jump = jump * plain / (1 + plain)
    energy, drift = jump**2, _DRIFT[channels, None] ** 2 * line.dt_s
    jump_weight = 1 / (variance + _JUMP_ERROR**2 * energy + (_UNSURE_SHARE * motion.unsure[channels]) ** 2)
    change = (
        suspect_step**2 + _FIRST_PACE**2 * drift * line.dt_s + 3 * line.blur(energy, 1) + line.blur(energy, 8)
    )
    error = np.array([said.error[channels] for said in witnesses])
    weight = precision = np.array([said.precision[channels] for said in witnesses])
    for rounds_left in reversed(range(_ROUNDS)):
        pull = (weight * error).sum(axis=0)
        offset = line.smooth(weight.sum(axis=0), pull, 1 / (drift + change), jump_weight, jump)
        if rounds_left:
            step = np.abs(line.step(offset))
            change = 2 * step**2 / (1 + step / _LEAP)
            weight = precision / (1 + precision * (error - offset) ** 2 / 4)
    return offset
