"""All witnesses' readings in one table, each with the weight that its learned noise gives it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..geometry import SIZE, YAW, NDArrayBool, NDArrayFloat, NDArrayInt, Z, transform_boxes, wrap_angle
from ..scene import TrackedScene
from .motion import Motion
from .noise import Noise
from .readings import SIZES, TURN, UP, Readings, difference
from .witnesses import label_conditions

_MEMORY_S = 1.5  # a slow error lasts about so long, so readings any nearer together share it
_JUMP_PER_ERROR = np.array([6, 6, 6, 1, 1, 1, 6]) ** 0.5  # where each box errs on its own
_LEAST_ERROR = 1e-3
_CORRECTION_ERROR = 0.3  # as a share of it
_SENSOR_FRONT = 2.5  # log odds at most, which brisk travel outweighs
_LABEL_FRONT = 10.0  # log odds: only a finding turns a whole track round


class Weighed(NamedTuple):
    """m readings, of boxes of the scene."""

    rows: NDArrayInt  # (m,)
    world: NDArrayFloat  # (m, 7) as the labels would have it
    variance: NDArrayFloat  # (m, 7) by channel, as if all readings were independent
    by_faces: NDArrayFloat  # (m,) from 0 to 1: how far it placed the faces that it saw, and guessed the rest
    front: NDArrayFloat  # (m,) the log odds that it has the front at the right end
    is_label: NDArrayBool

    def take(self, places: NDArrayInt | NDArrayBool) -> "Weighed":
        return Weighed._make(column[places] for column in self)

    def corrected(self, world: NDArrayFloat, wandering: bool) -> "Weighed":
        """With these boxes instead, which are the less certain the further they were moved.

        Labels that wander make no rigid mistake that could be undone, so theirs are only discounted.
        """
        moved = difference(self.world, world, world[:, YAW])
        moved[TURN] = wrap_angle(moved[TURN], np.pi)
        if wandering:
            world = np.column_stack([self.world[:, :YAW], world[:, YAW] + moved[TURN]])
        return self._replace(world=world, variance=self.variance + (_CORRECTION_ERROR * moved.T) ** 2)

    @classmethod
    def joined(cls, parts: Sequence["Weighed"]) -> "Weighed":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


def weigh_labels(motion: Motion, noise: Noise) -> Weighed:
    """In the order of the label tracks' boxes."""
    scene, rows = motion.tracks.boxes.scene, motion.tracks.boxes.rows
    blur = motion.blur * np.exp(label_conditions(scene, rows) @ noise.growth)
    jitter = noise.jitter.T[scene.class_index[rows]] / _JUMP_PER_ERROR * blur[:, None]
    variance = jitter**2 * (1 + noise.wander * _readings_alike(scene.label_step_s))
    variance += _LEAST_ERROR**2
    each = np.ones(len(rows))
    # Labels whose size wanders were drawn as a detector draws.
    return Weighed(
        rows, scene.world[rows], variance, each * min(noise.wander, 1), each * _LABEL_FRONT, each > 0
    )


def weigh_sensors(
    scene: TrackedScene, witnesses: Mapping[str, Readings], noise: Noise, class_of: NDArrayInt
) -> list[Weighed]:
    """`class_of` gives the class of each box's object."""
    parts = []
    for name, readings in witnesses.items():
        own, rows, each = noise.of(name), readings.rows, np.ones(len(readings.rows))
        classes, shape = class_of[rows], readings.shape.copy()
        shape[:, Z] += own.bias[UP, classes]
        shape[:, SIZE] *= np.exp(own.bias[SIZES].T[classes])
        factor = (
            np.exp(2 * readings.conditions @ own.growth) * _readings_alike(readings.step_s) / readings.share
        )
        variance = own.variances(readings, classes)[0].T * factor[:, None]
        world = transform_boxes(shape, scene.world_from_frame[scene.frame[rows]])
        parts.append(
            Weighed(
                rows,
                world,
                variance,
                each,
                own.front[classes].clip(max=_SENSOR_FRONT) * readings.tells_front,
                each < 0,
            )
        )
    return parts


def _readings_alike(step_s: float) -> float:
    return max(_MEMORY_S / step_s, 1)
