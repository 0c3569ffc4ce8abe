"""An imperfect detector. Its mistakes last for a while, as those of real ones do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from ..geometry import HEIGHT, YAW, NDArrayFloat, NDArrayInt, Z, wrap_angle
from .traffic import (
    BUILDING,
    CAR,
    CLASSES,
    CYCLIST,
    PEDESTRIAN,
    SENSOR_HEIGHT_M,
    TRUCK,
    TYPICAL_SIZE_M,
    Traffic,
)

# By kind of thing: a bush passes for a car, and a pole for a pedestrian.
_MISTAKEN_FOR = np.array([TRUCK, CAR, PEDESTRIAN, CYCLIST, CAR, PEDESTRIAN, TRUCK])


class Predictions(NamedTuple):
    frame: NDArrayInt
    kind: NDArrayInt
    shape: NDArrayFloat
    confidence: NDArrayFloat


@dataclass(frozen=True)
class Detector:
    """How well a simulated detector works. It does worse on things with few lidar points."""

    field: str = "predictions"
    miss_rate: float = 0.05  # of things in plain sight
    noise_m: float = 0.1  # of position, on a car in plain sight
    ghosts_per_frame: float = 1.0  # about half on scenery, for many frames, and half on nothing
    confusion_rate: float = 0.03
    classes: Sequence[str] | None = None  # the classes it knows; None for all

    def detect(
        self,
        rng: np.random.Generator,
        traffic: Traffic,
        points: NDArrayFloat,
        time_s: NDArrayFloat,
        range_m: float,
    ) -> Predictions:
        parts = self._on_things(rng, traffic, points, time_s), self._on_nothing(rng, len(time_s), range_m)
        found = Predictions._make(map(np.concatenate, zip(*parts, strict=True)))
        known = np.isin(found.kind, [CLASSES.index(name) for name in self.classes or CLASSES])
        return Predictions._make(column[known] for column in found)

    def _on_things(
        self, rng: np.random.Generator, traffic: Traffic, points: NDArrayFloat, time_s: NDArrayFloat
    ) -> Predictions:
        def luck() -> NDArrayFloat:
            return _lasting_noise(rng, traffic.thing, time_s[traffic.frame])

        real = traffic.kind < len(CLASSES)
        decoy = ~real & (traffic.kind != BUILDING)
        plainness = np.log(points + 0.5) - np.log(10)
        decoy_rate = min(0.5 * self.ghosts_per_frame * len(time_s) / max(decoy.sum(), 1), 1)
        chance = expit(2.5 * plainness) * np.select([real, decoy], [1 - self.miss_rate, decoy_rate])
        quality = luck()
        seen = (ndtr(-quality) < chance) & (points >= 2)
        confused = ~real | (ndtr(luck()) < self.confusion_rate * (1 + 2 * expit(-plainness)))
        kind = np.where(confused, _MISTAKEN_FOR[traffic.kind], traffic.kind)
        logit = np.where(real, 0.6 * plainness.clip(max=3.5) + 0.7 * quality, 0.8 * quality - 1.3)
        logit += 0.3 * rng.normal(size=len(logit)) - 0.6 * (real & confused)

        shape = traffic.shape.copy()
        # With less to see, a detector falls back on the usual size of the class it names.
        trust = np.where(confused, 0.3, 0.5 + 0.45 * expit(plainness - 1))[:, None]
        shape[:, 3:6] = shape[:, 3:6] ** trust * TYPICAL_SIZE_M[kind] ** (1 - trust)
        shape[:, Z] = shape[:, HEIGHT] / 2 - SENSOR_HEIGHT_M
        error = self.noise_m * (0.8 + 2.0 * expit(-plainness))
        slip = (luck() + 0.6j * luck()) * error * np.sqrt(shape[:, 3] / 4.4) * np.exp(1j * shape[:, YAW])
        shape[:, :3] += np.column_stack([slip.real, slip.imag, 0.4 * error * luck()])
        shape[:, 3:6] *= np.exp(0.3 * error[:, None] * rng.normal(size=(len(shape), 3)))
        turn = error * luck() * np.where(kind == PEDESTRIAN, 2.5, 0.25)
        backwards = rng.random(len(shape)) < 0.2 * error
        shape[:, YAW] = wrap_angle(shape[:, YAW] + turn + np.pi * backwards)
        return Predictions(traffic.frame[seen], kind[seen], shape[seen], expit(logit[seen]))

    def _on_nothing(self, rng: np.random.Generator, frames: int, range_m: float) -> Predictions:
        count = rng.poisson(0.5 * self.ghosts_per_frame * frames)
        kind = rng.choice(len(CLASSES), count, p=[0.45, 0.05, 0.15, 0.35])
        size = TYPICAL_SIZE_M[kind] * np.exp(rng.normal(0, 0.1, (count, 3)))
        bearing, yaw = rng.uniform(-np.pi, np.pi, (2, count))
        place = range_m * rng.uniform(0.15, 1, count) * np.exp(1j * bearing)
        z = size[:, 2] / 2 - SENSOR_HEIGHT_M + rng.normal(0, 0.2, count)
        shape = np.column_stack([place.real, place.imag, z, size, yaw])
        return Predictions(rng.integers(frames, size=count), kind, shape, expit(rng.normal(-1, 1, count)))


def _lasting_noise(rng: np.random.Generator, thing: NDArrayInt, time_s: NDArrayFloat) -> NDArrayFloat:
    """About standard normal: part fixed for a thing, part drifting over a second or so, part fresh."""
    count = thing.max(initial=0) + 1
    rate, phase = rng.uniform([[1], [0]], [[4.0], [2 * np.pi]], (2, count))[:, thing]
    drift = np.sqrt(2) * np.sin(rate * time_s + phase)
    return 0.5 * rng.normal(size=count)[thing] + 0.6 * drift + 0.62 * rng.normal(size=len(thing))
