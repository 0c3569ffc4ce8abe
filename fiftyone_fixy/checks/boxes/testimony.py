"""What the witnesses say of each label: the sensors, and common sense."""

from typing import NamedTuple

import numpy as np
from typing_extensions import Self

from ...geometry import YAW, NDArrayComplex, NDArrayFloat, wrap_angle
from ..norms import Norms
from .motion import Motion
from .readings import SIZES, TURN, UP
from .timeline import Timeline
from .tolerances import TELL_FRONTS, WITNESSES, Tolerances, WitnessModel, offsets

_LEAST_PRECISION = 1e-3  # a vaguer reading is none
_FEWEST_OF_A_CLASS = 4  # tracks, for it to have a usual size
_LEVEL_WITHIN_M, _UNKNOWN_SLOPE = 60.0, 0.02  # further out, the ground's plane is a guess
_TRAVEL_MPS = 1.0  # slower than this may be a standing object's drift
_TRAVEL_REACH_S = 0.4  # the way is taken from this long before to this long after
_TRAVEL_NOISE_M = 0.25
_SLIP_RAD = (0.15, 0.05)  # between heading and travel, of something round and of something long
_SUREST_FRONT = 4.0  # log odds


class Testimony(NamedTuple):
    """(7, n) series, in the order of the label tracks' boxes."""

    error: NDArrayFloat  # each label less what the witnesses say
    precision: NDArrayFloat  # 0 where they say nothing
    lasting: NDArrayFloat  # the variance that does not average out along a track
    front: NDArrayComplex  # (n,) its angle is the error in heading, and its length the log odds of that front

    @classmethod
    def silence(cls, count: int) -> Self:
        return cls(np.zeros((7, count)), np.zeros((7, count)), np.zeros((7, count)), np.zeros(count, complex))

    def about(self, channels: slice) -> "Testimony":
        return Testimony(self.error[channels], self.precision[channels], self.lasting[channels], self.front)

    def worth(self, line: Timeline) -> NDArrayFloat:
        """(7, tracks) the precision of the mean reading. Neighbours err alike, so n are worth its root."""
        total, count = line.sum(self.precision) + 1e-12, line.sum(np.sign(self.precision))
        lasting = line.sum(self.lasting * self.precision) / total
        return (count > 0) / (lasting + (count / total - lasting).clip(0) / np.sqrt(count + 1e-12) + 1e-12)


def ask_sensors(
    motion: Motion, norms: Norms, tolerances: Tolerances
) -> tuple[Testimony, dict[str, NDArrayFloat]]:
    """Their readings pooled, in each label's own axes, and by name how many each gave of each track."""
    scene, rows = motion.tracks.boxes.scene, motion.tracks.boxes.rows
    slot_of, said, counts = np.zeros(len(scene), int), Testimony.silence(len(rows)), {}
    slot_of[rows] = motion.line.slot
    for name, read in WITNESSES.items():
        readings = read(motion.tracks, norms)
        if not len(readings.rows):
            continue
        model = tolerances.witnesses.get(name) or WitnessModel.learn([], norms.class_count)
        slots, classes = slot_of[readings.rows], scene.class_index[readings.rows]
        offset, sigma, lasting = offsets(scene, readings, scene.shape[readings.rows, YAW])
        offset -= model.bias.take(classes, axis=1)
        if name in TELL_FRONTS:
            said.front[slots] += model.front[classes] * np.exp(1j * offset[TURN])
        offset[TURN] = wrap_angle(offset[TURN], np.pi)
        lasting = (lasting * model.lasting.take(classes, axis=1)) ** 2
        precision = 1 / ((sigma * model.sigma.take(classes, axis=1)) ** 2 + lasting)
        precision *= precision > _LEAST_PRECISION
        place = np.full(len(rows), -1)
        place[slots] = np.arange(len(slots))
        for total, part in zip(
            said[:3], (precision * offset, precision, precision**2 * lasting), strict=True
        ):
            total += part.take(place, axis=1) * (place >= 0)
        counts[name] = motion.line.sum((place >= 0) * 1.0)
    total = said.precision + 1e-12
    return Testimony(said.error / total, said.precision, said.lasting / total**2, said.front), counts


def ask_common_sense(motion: Motion, norms: Norms) -> Testimony:
    """Objects stand on the ground, and are the size of their class."""
    boxes = motion.tracks.boxes
    classes, said = boxes.scene.class_index[boxes.rows], Testimony.silence(len(boxes))
    said.error[UP] = boxes["above_ground_m"] - norms.standing.centre[classes, 0]
    said.lasting[UP] = (norms.standing.scale[classes, 0] * motion.blur) ** 2
    said.lasting[UP] += (_UNKNOWN_SLOPE * np.nan_to_num(boxes.range_m - _LEVEL_WITHIN_M).clip(0)) ** 2
    said.precision[UP] = 0.5 / said.lasting[UP]  # the ground under one box is as uncertain again
    said.error[SIZES] = motion.log_size - norms.classes.log_size.T.take(classes, axis=1)
    said.lasting[SIZES] = norms.classes.size_scale.T.take(classes, axis=1) ** 2
    said.precision[SIZES] = (norms.label_tracks[classes] >= _FEWEST_OF_A_CLASS) / said.lasting[SIZES]
    return said


def add_travel(said: Testimony, motion: Motion, path: NDArrayComplex, yaw: NDArrayFloat) -> None:
    """What moves along this path over the ground points the way that it goes."""
    line = motion.line
    first, last = line.around(max(round(_TRAVEL_REACH_S / motion.step_s), 1))
    way, span_s = path[last] - path[first], line.time_s[last] - line.time_s[first]
    distance = np.abs(way) + 1e-9
    moving = distance > _TRAVEL_MPS * np.maximum(span_s, 0.5)
    said.error[TURN] = wrap_angle(yaw - np.angle(way))
    said.lasting[TURN] = motion.by_shape(*_SLIP_RAD) ** 2
    # A chord over a long time cuts corners.
    noise = (_TRAVEL_NOISE_M * motion.blur / distance) ** 2 + (0.04 * span_s) ** 2
    said.precision[TURN] = moving / (said.lasting[TURN] + noise)
    # Things do reverse, at up to about a third of their length a second.
    sure = (distance / (span_s + 0.1) * 3 / (1 + motion.size[0])).clip(max=_SUREST_FRONT)
    said.front[:] = moving * sure * np.exp(1j * said.error[TURN])
