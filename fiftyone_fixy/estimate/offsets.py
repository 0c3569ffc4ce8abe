"""Each label less what the sensors say of its object, and less what the priors do."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from typing_extensions import Self

from ..geometry import YAW, NDArrayComplex, NDArrayFloat, wrap_angle
from .motion import Motion
from .noise import Noise
from .priors import Priors, Travel
from .readings import SIZES, TURN, UP, Readings, difference
from .timeline import Timeline
from .witnesses import about_labels

_LEAST_PRECISION = 1e-3  # a vaguer reading is none
_FEWEST_OF_A_CLASS = 4  # tracks, for it to have a usual size
_PULLED = 20.0
_LEVEL_WITHIN_M, _UNKNOWN_SLOPE = 60.0, 0.02  # further out, the ground's plane is a guess


class Offsets(NamedTuple):
    """(7, n) series, in the order of the label tracks' boxes."""

    error: NDArrayFloat  # each label less what the witnesses say
    precision: NDArrayFloat  # 0 where they say nothing
    lasting: NDArrayFloat  # the variance that does not average out along a track
    front: NDArrayComplex  # (n,) its angle is the error in heading, and its length the log odds of that front

    @classmethod
    def silence(cls, count: int) -> Self:
        return cls(np.zeros((7, count)), np.zeros((7, count)), np.zeros((7, count)), np.zeros(count, complex))

    def about(self, channels: slice) -> "Offsets":
        return Offsets(self.error[channels], self.precision[channels], self.lasting[channels], self.front)

    def worth(self, line: Timeline) -> NDArrayFloat:
        """(7, tracks) the precision of the mean reading. Neighbours err alike, so n are worth its root."""
        total, count = line.sum(self.precision) + 1e-12, line.sum(np.sign(self.precision))
        lasting = line.sum(self.lasting * self.precision) / total
        return (count > 0) / (lasting + (count / total - lasting).clip(0) / np.sqrt(count + 1e-12) + 1e-12)


def from_sensors(motion: Motion, witnesses: Mapping[str, Readings], noise: Noise) -> Offsets:
    """Their readings pooled, in each label's own axes."""
    scene, rows = motion.tracks.boxes.scene, motion.tracks.boxes.rows
    slot_of, said = np.zeros(len(scene), int), Offsets.silence(len(rows))
    slot_of[rows] = motion.line.slot
    for name, readings in witnesses.items():
        readings, own = about_labels(scene, readings), noise.of(name)
        if not len(readings.rows):
            continue
        slots, classes, label = (
            slot_of[readings.rows],
            scene.class_index[readings.rows],
            scene.shape[readings.rows],
        )
        offset = difference(label, readings.shape, label[:, YAW]) - own.bias.take(classes, axis=1)
        if readings.tells_front:
            said.front[slots] += readings.share * own.front[classes] * np.exp(1j * offset[TURN])
        offset[TURN] = wrap_angle(offset[TURN], np.pi)
        variance, lasting = own.variances(readings, classes)
        precision = readings.share / variance
        precision *= precision > _LEAST_PRECISION
        place = np.full(len(rows), -1)
        place[slots] = np.arange(len(slots))
        parts = precision * offset, precision, precision**2 * lasting / readings.share
        for total, part in zip(said[:3], parts, strict=True):
            total += part.take(place, axis=1) * (place >= 0)
    total = said.precision + 1e-12
    return Offsets(said.error / total, said.precision, said.lasting / total**2, said.front)


def from_priors(motion: Motion, priors: Priors, noise: Noise) -> Offsets:
    """Objects stand on the ground, and are the size of their class."""
    boxes = motion.tracks.boxes
    classes, said = boxes.scene.class_index[boxes.rows], Offsets.silence(len(boxes))
    said.error[UP] = boxes["above_ground_m"] - priors.standing.centre[classes, 0]
    said.lasting[UP] = (priors.standing.scale[classes, 0] * motion.blur) ** 2
    said.lasting[UP] += (_UNKNOWN_SLOPE * np.nan_to_num(boxes.range_m - _LEVEL_WITHIN_M).clip(0)) ** 2
    said.precision[UP] = 0.5 / said.lasting[UP]  # the ground under one box is as uncertain again
    said.error[SIZES] = motion.log_size - priors.classes.log_size.T.take(classes, axis=1)
    said.lasting[SIZES] = priors.classes.size_scale.T.take(classes, axis=1) ** 2
    said.precision[SIZES] = (priors.label_tracks[classes] >= _FEWEST_OF_A_CLASS) / said.lasting[SIZES]
    # Labels that were drawn as a detector draws fall back on the usual size, so it does not vouch for them.
    said.lasting[SIZES] *= 1 + _PULLED * noise.wander
    said.precision[SIZES] /= 1 + _PULLED * noise.wander
    return said


def add_travel(said: Offsets, motion: Motion, path: NDArrayComplex, yaw: NDArrayFloat) -> None:
    travel = Travel.along(motion.line, path, motion.size, motion.step_s, motion.blur)
    said.error[TURN] = wrap_angle(yaw - travel.heading)
    said.precision[TURN], said.lasting[TURN] = travel.precision, travel.lasting
    said.front[:] = travel.front * np.exp(1j * said.error[TURN])
