"""The estimate: how far each label is from its object's true box, by all witnesses together.

Labels, sensors and physics are fitted as one series of errors for each track and channel. An error tends to
persist, and may change at any pace where the labels kink or the witnesses call for it, so no shape of mistake
is assumed. A witness may be off throughout a track, so the level at which labels are sound is chosen last.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...geometry import YAW, NDArrayFloat, NDArrayInt, Z, wrap_angle
from ...loa import Groups
from ...scene import TrackedScene
from ..label_tracks import SIZE
from ..norms import Norms
from .motion import Motion, half_turns_out, label_motion
from .readings import ACROSS, ALONG, ASPECT_OF, ASPECTS, DIMENSIONS, LONG, SHIFTS, SIZES, TALL, TURN, UP, WIDE
from .timeline import Timeline
from .tolerances import TELL_FRONTS, WITNESSES, Tolerances, WitnessModel, offsets

_DRIFT = np.array([0.12, 0.1, 0.06, 0, 0, 0, 0.05])  # of an error in a second, as one sigma
_PLAIN_KINK = 2.5  # sigmas
_ROUNDS = 3
_PADDING_M = 0.25  # nobody sends back a few centimetres, however small the object
_TURN_RATE = (1.5, 0.6)  # rad/s: the most that is usual for something round, and for something long
_TRAVEL_MPS = 1.0
_PART_WRONG, _ALL_WRONG = 2.0, 3.0  # costs, in log odds, of a mistake on nearly all of a track and on all
NEGLIGIBLE = 0.07
"""A loss of overlap that is no mistake."""


class Testimony(NamedTuple):
    """What some witnesses say of each label, as (7, n) series."""

    error: NDArrayFloat
    precision: NDArrayFloat  # 0 where they say nothing
    lasting: NDArrayFloat  # the variance that does not average out along a track
    front: NDArrayFloat  # (n,) the log odds that the label's front is at the right end


@dataclass(frozen=True)
class Estimate:
    """Series are (7, n), in the order of the label tracks' boxes."""

    motion: Motion
    axis: NDArrayFloat  # (n,) the heading over the ground that ALONG and ACROSS refer to
    error: NDArrayFloat  # each label less the track's sound labels
    level: NDArrayFloat  # (7, tracks) those less the witnesses
    common: NDArrayFloat  # (7, tracks) the part of that which may be a mistake on the whole track
    doubt: NDArrayFloat  # (7, tracks) the variance of that, before seeing the labels
    cost: NDArrayFloat  # of a unit of error, in lost log overlap
    kink: NDArrayFloat
    kink_sigma: NDArrayFloat
    sensors: Testimony  # the detectors and the lidar
    sense: Testimony  # the ground, the class's size and the direction of travel

    def without(self, error: NDArrayFloat, slots: NDArrayInt) -> NDArrayFloat:
        """The (m, 7) boxes in these slots, less their (7, m) errors."""
        scene, rows = self.motion.tracks.boxes.scene, self.motion.tracks.boxes.rows[slots]
        shape = scene.shape[rows]
        heading = self.axis[slots] - scene.world[rows, YAW] + shape[:, YAW]
        moved = (error[ALONG] + 1j * error[ACROSS]) * np.exp(1j * heading)
        shape[:, : Z + 1] -= np.column_stack([moved.real, moved.imag, error[UP]])
        shape[:, SIZE] /= np.exp(error[SIZES].T)
        shape[:, YAW] -= error[TURN]
        return shape


def estimate(scene: TrackedScene, norms: Norms, tolerances: Tolerances) -> Estimate:
    motion = label_motion(scene)
    tracks, rows = motion.tracks, motion.tracks.boxes.rows
    classes = scene.class_index[rows]
    line, drawn_yaw = motion.line, scene.world[rows, YAW]
    sensors, sense = _ask_sensors(tracks, norms, tolerances), _common_sense(tracks, motion, norms)
    spinning = _spinning(motion)
    axis = _axis(motion, spinning, sensors)
    kink, kink_sigma = motion.kink.copy(), motion.tolerance(tolerances.jitter[:, classes])
    for series in (kink, sensors.error):
        turned = (series[ALONG] + 1j * series[ACROSS]) * np.exp(1j * (drawn_yaw - axis))
        series[ALONG], series[ACROSS] = turned.real, turned.imag

    offset = np.zeros_like(kink)
    doubt = _true_size(motion, sensors, sense, offset)
    # The ground places the floor, so a wrong height moves the centre that it gives.
    true_height = np.where(
        line.each(line.sum(sensors.precision[TALL])) > 0,
        np.exp(motion.log_size[2] - offset[TALL]),
        motion.size[2],
    )
    sense.error[UP] += (np.exp(motion.log_size[2]) - true_height) / 2
    offset[SHIFTS] = _follow(line, SHIFTS, kink, kink_sigma, (sensors, sense), 0.0)
    if scene.scene.frames.world_from_frame is not None or scene.scene.in_world:
        _read_travel(motion, (offset[ALONG] + 1j * offset[ACROSS]) * np.exp(1j * axis), drawn_yaw, sense)
    # Each witness is taken to mean whichever end of its axis makes the series run on.
    askew = motion.yaw - axis
    for said in (sensors, sense):
        said.error[TURN] = askew + wrap_angle(said.error[TURN] - askew, np.pi)
    offset[TURN:] = _follow(line, slice(TURN, None), kink, kink_sigma, (sensors, sense), spinning)
    doubt[TURN] = _doubt(line, sensors, sense)[TURN]

    cost = np.ones_like(kink)
    cost[SHIFTS] = 2 / (motion.size + _PADDING_M)
    cost[TURN] = np.interp(motion.size[:2].max(axis=0) / motion.size[:2].min(axis=0), (1, 2.2), (0.35, 1.2))
    level = _sound_level(line, offset, doubt, cost, kink_sigma)
    error = offset - line.each(level)
    error[TURN] = _facing(line, drawn_yaw - motion.yaw + error[TURN], sensors.front, sense.front)
    common = _common_error(line, level, doubt, motion)
    return Estimate(motion, axis, error, level, common, doubt, cost, kink, kink_sigma, sensors, sense)


def _silence(count: int) -> Testimony:
    return Testimony(*np.zeros((3, 7, count)), np.zeros(count))


def _ask_sensors(tracks: Groups, norms: Norms, tolerances: Tolerances) -> Testimony:
    """Pools the witnesses' readings, in each label's own axes."""
    scene, rows = tracks.boxes.scene, tracks.boxes.rows
    slot_of, said = np.zeros(len(scene), int), _silence(len(rows))
    slot_of[rows] = np.arange(len(rows))
    for name, read in WITNESSES.items():
        readings = read(tracks, norms)
        model = tolerances.witnesses.get(name) or WitnessModel.learn([], norms.class_count)
        slots, classes = slot_of[readings.rows], scene.class_index[readings.rows]
        offset, sigma, lasting = offsets(scene, readings, scene.shape[readings.rows, YAW])
        sigma, lasting = (sigma * model.sigma[:, classes]) ** 2, (lasting * model.lasting[:, classes]) ** 2
        offset -= model.bias[:, classes]
        if name in TELL_FRONTS:
            said.front[slots] += model.front[classes] * np.cos(offset[TURN]).clip(-0.5, 0.5) * 2
        offset[TURN] = wrap_angle(offset[TURN], np.pi)
        precision = 1 / (sigma + lasting)
        precision[precision < 1e-3] = 0
        said.error[:, slots] += precision * offset
        said.precision[:, slots] += precision
        said.lasting[:, slots] += precision**2 * lasting
    total = said.precision + 1e-12
    return Testimony(said.error / total, said.precision, said.lasting / total**2, said.front)


def _common_sense(tracks: Groups, motion: Motion, norms: Norms) -> Testimony:
    """Objects stand on the ground, and are the size of their class."""
    scene, rows = tracks.boxes.scene, tracks.boxes.rows
    classes, said = scene.class_index[rows], _silence(len(rows))
    said.error[UP] = tracks.boxes["above_ground_m"] - norms.standing.centre[classes, 0]
    said.lasting[UP] = (norms.standing.scale[classes, 0] * motion.blur) ** 2
    said.precision[UP] = 0.5 / said.lasting[UP]
    said.error[SIZES] = motion.log_size - norms.classes.log_size.T[:, classes]
    said.lasting[SIZES] = norms.classes.size_scale.T[:, classes] ** 2
    said.precision[SIZES] = (norms.label_tracks[classes] > 3) / said.lasting[SIZES]
    return said


def _read_travel(motion: Motion, shift: NDArrayFloat, drawn_yaw: NDArrayFloat, said: Testimony) -> None:
    """What moves points the way it goes."""
    line, path = motion.line, motion.position - shift
    reach = max(round(0.4 / motion.step_s), 1)
    first, last = line.around(reach)
    way, span_s = path[last] - path[first], line.time_s[last] - line.time_s[first]
    distance = np.abs(way)
    moving = distance > _TRAVEL_MPS * np.maximum(span_s, 0.5)
    off = wrap_angle(drawn_yaw - np.angle(way))
    said.lasting[TURN] = np.interp(motion.size[0] / motion.size[1], (1.3, 2), (0.15, 0.05)) ** 2
    noise = (0.25 * motion.blur / (distance + 1e-9)) ** 2 + (0.04 * span_s) ** 2
    said.error[TURN], said.precision[TURN] = off, moving / (said.lasting[TURN] + noise)
    # Vehicles reverse, but slowly.
    said.front[:] = (
        moving
        * np.cos(off).clip(-0.5, 0.5)
        * 2
        * (distance / (span_s + 0.1) / (0.3 + 0.3 * motion.size[0])).clip(max=4)
    )


def _spinning(motion: Motion) -> NDArrayFloat:
    """The step in heading where the labels turn faster than such an object can, else about 0."""
    line = motion.line
    step = np.abs(line.step(motion.yaw))
    usual = np.interp(motion.size[0] / motion.size[1], (1.3, 2), _TURN_RATE) * line.dt_s
    return step * step**4 / (step**4 + usual**4)


def _axis(motion: Motion, spinning: NDArrayFloat, sensors: Testimony) -> NDArrayFloat:
    """A first, smooth guess at the heading, good enough to tell along from across."""
    line = motion.line
    calm = 20 / (1 + (line.blur(spinning / line.dt_s, 1) / 0.15) ** 2)
    pull = np.exp(2j * motion.yaw) * (calm + sensors.precision[TURN] * np.exp(-2j * sensors.error[TURN]))
    x, y = line.smooth(calm + sensors.precision[TURN], np.array([pull.real, pull.imag]), 1.5 / line.dt_s**2)
    axis = half_turns_out(line, np.arctan2(y, x) / 2)
    return axis + np.pi * np.rint((motion.yaw - axis)[line.first] / np.pi)


def _worth(line: Timeline, said: Testimony) -> NDArrayFloat:
    """(7, tracks) the precision of the mean reading. Neighbours err alike, so n are worth the root of n."""
    total, count = line.sum(said.precision), line.sum((said.precision > 0) * 1.0)
    lasting, single = line.mean(said.lasting, said.precision), count / (total + 1e-12)
    return (count > 0) / (lasting + (single - lasting).clip(0) / np.sqrt(count + 1e-12) + 1e-12)


def _doubt(line: Timeline, *testimonies: Testimony) -> NDArrayFloat:
    return 1 / (sum(_worth(line, said) for said in testimonies) + 1e-4)


def _true_size(motion: Motion, sensors: Testimony, sense: Testimony, offset: NDArrayFloat) -> NDArrayFloat:
    """Fills in the labels' offset from the one size that the witnesses give each track. Gives its doubt."""
    line = motion.line
    seen, usual = (
        line.mean(motion.log_size - said.error[SIZES], said.precision[SIZES]) for said in (sensors, sense)
    )
    # A sensor sees the near faces, so where it mistakes the size it also misplaces the centre.
    drawn = np.log(motion.size[:, line.starts])
    slack = line.each((0.25 * (np.exp(seen) - np.exp(drawn))) ** 2)
    sensors.lasting[SHIFTS] += slack
    sensors.precision[SHIFTS] /= 1 + sensors.precision[SHIFTS] * slack
    by_sensors, by_class = _worth(line, sensors), _worth(line, sense)
    # Where the two differ widely, it is the object that is unusual.
    apart = (seen - usual) ** 2 * by_sensors[SIZES] * by_class[SIZES] / (by_sensors + by_class + 1e-12)[SIZES]
    by_class[SIZES] /= 1 + apart.mean(axis=0) / 2
    total = by_sensors + by_class + 1e-4
    size = (seen * by_sensors[SIZES] + usual * by_class[SIZES] + 1e-4 * drawn) / total[SIZES]
    offset[SIZES] = motion.log_size - line.each(size)
    return 1 / total


def _follow(
    line: Timeline,
    channels: slice,
    kink: NDArrayFloat,
    kink_sigma: NDArrayFloat,
    testimonies: tuple[Testimony, ...],
    freedom: NDArrayFloat | float,
) -> NDArrayFloat:
    """The labels' offset from the smooth path that the witnesses describe, by reweighted least squares."""
    kink, kink_weight = kink[channels], kink_sigma[channels] ** -2
    plain = kink**2 * kink_weight / _PLAIN_KINK**2
    kink = kink * plain**2 / (1 + plain**2)
    kink_weight = kink_weight / (1 + kink_weight * (0.05 * kink) ** 2)
    drift = _DRIFT[channels, None] ** 2 * line.dt_s
    jump = kink**2
    change = freedom**2 + 6 * drift + jump + np.roll(jump, 1, axis=-1) + line.blur(jump, 8)
    readings = [(said.error[channels], said.precision[channels]) for said in testimonies]
    weights = [precision for _, precision in readings]
    for _ in range(_ROUNDS):
        pull = sum(weight * error for weight, (error, _) in zip(weights, readings, strict=True))
        offset = line.smooth(sum(weights), pull, 1 / (drift + change), kink_weight, kink)
        change = 2 * line.step(offset) ** 2
        weights = [precision / (1 + precision * (error - offset) ** 2 / 4) for error, precision in readings]
    return offset


def misfit(squared_sigmas: NDArrayFloat) -> NDArrayFloat:
    """Minus the log likelihood of a heavy-tailed error, but for a constant."""
    return 2.5 * np.log1p(squared_sigmas / 4)


def _sound_level(
    line: Timeline, offset: NDArrayFloat, doubt: NDArrayFloat, cost: NDArrayFloat, kink_sigma: NDArrayFloat
) -> NDArrayFloat:
    """The offset at which labels are right: that of most of the track, of its start or its end, or none."""
    width = NEGLIGIBLE / cost
    width[SIZES] += kink_sigma[SIZES]
    middle = line.median(offset)
    options = np.array([middle, offset[:, line.starts], offset[:, line.starts + line.count - 1], 0 * middle])
    apart = offset - line.each(options)
    apart[:, TURN], options[:, TURN] = (wrap_angle(angle[:, TURN], np.pi) for angle in (apart, options))
    near = 1 / (1 + (ASPECTS @ (apart / width) ** 2) ** 2)
    share = line.sum(near) / line.count
    options[:-1] += line.mean(apart[:-1], near[:-1, ASPECT_OF])
    expense = ASPECTS @ misfit(options**2 / doubt) + _PART_WRONG * (1 - share)
    expense[-1] += 0.5
    best = expense.argmin(axis=0)[None]
    level = np.take_along_axis(options, best[:, ASPECT_OF], axis=0)[0]
    share = np.take_along_axis(share, best, axis=0)[0]
    # The fewer boxes vouch for a level, the more of it is their own noise.
    level *= np.where(
        (ASPECT_OF[:, None] == DIMENSIONS) | (doubt > 1), 1, (0.4 + 1.2 * share[ASPECT_OF]).clip(max=1)
    )
    return level


def _common_error(line: Timeline, level: NDArrayFloat, doubt: NDArrayFloat, motion: Motion) -> NDArrayFloat:
    """(7, tracks) A channel is left alone unless the witnesses are clear about it."""
    squares = level**2 / doubt
    clear = ((0.75 * squares + 0.25 * (ASPECTS.T @ ASPECTS) @ squares) / 1.5**2) ** 2
    common = level * clear / (1 + clear)
    # Length and width may be right, but given the wrong way round.
    length, width = np.log(motion.size[:2, line.starts])
    swap = np.array([length - width, width - length])
    sides = slice(LONG, WIDE + 1)
    left = ((level[sides] - swap) ** 2 / doubt[sides]).sum(axis=0)
    common[sides] = np.where((left < 12) & (4 * left + 8 < squares[sides].sum(axis=0)), swap, common[sides])
    return common


def _facing(line: Timeline, turn: NDArrayFloat, seen: NDArrayFloat, travel: NDArrayFloat) -> NDArrayFloat:
    """The error in heading, once each track's front is put to the vote of its labels and witnesses."""
    agrees = np.sign(np.cos(turn))
    vote = line.sum(agrees) / line.count
    for front in (seen, travel):
        vote += line.sum(agrees * front) / (line.sum((front != 0) * 1.0) + 3)
    return wrap_angle(turn + np.pi * line.each(vote < 0))
