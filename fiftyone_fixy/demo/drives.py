"""Simulated drives as scenes, with clean labels."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FixyError
from ..geometry import YAW, Column, NDArrayFloat, NDArrayObject, wrap_angle
from ..scene import NO_IDENTITY, Boxes, Frames, Scene, Source
from .camera import film
from .detector import Detector
from .lidar import SimulatedLidar, expected_points
from .traffic import CLASSES, Traffic, simulate_traffic

_POINTS_TO_LABEL = 5


def simulate_drives(count: int, seed: int = 0, **options: Any) -> Iterator[Scene]:
    """Different drives, made one at a time. The options are those of `simulate_drive`."""
    return (simulate_drive(seed, f"drive-{number:03}", **options) for number in range(count))


def simulate_drive(
    seed: int = 0,
    name: str | None = None,
    *,
    frames: int = 60,
    fps: float = 10.0,
    objects: int = 30,
    range_m: float = 50.0,
    detectors: Sequence[Detector] = (Detector(),),
    label_noise_m: float = 0.03,
    occlusion: bool = True,
    lidar: bool = True,
    image_folder: Path | None = None,
) -> Scene:
    """One drive, the same for the same seed and name.

    About `objects` road users are within `range_m` at a time, as far as they fit. Each is
    labelled in `ground_truth` from the first frame in which the lidar shows it to the last, also
    while it is hidden in between. Boxes are in the lidar's frame. With an `image_folder`, a front
    and a back camera write their pictures there.
    """
    if frames < 1 or objects < 0 or not fps > 0 or not range_m > 0:
        raise FixyError("A simulated drive needs at least one frame, and a positive fps and range_m")
    name = name or f"drive-{seed:03}"
    digest = hashlib.sha256(f"{seed}/{name}".encode()).hexdigest()
    drive_seed = int(digest[:15], 16)
    traffic_rng, label_rng, *detector_rngs = np.random.default_rng(drive_seed).spawn(2 + len(detectors))

    time_s = np.arange(frames) / fps
    traffic = simulate_traffic(traffic_rng, time_s, objects, range_m)
    points = expected_points(traffic, occlusion)
    parts = [_labels(label_rng, traffic, points, label_noise_m)]
    for detector, rng in zip(detectors, detector_rngs, strict=True):
        found = detector.detect(rng, traffic, points, time_s, range_m)
        parts.append((*found, np.full(len(found.frame), NO_IDENTITY)))

    frame, kind, shape, confidence, identity = (np.concatenate(column) for column in zip(*parts, strict=True))
    source = np.repeat(np.arange(len(parts)), [len(part[0]) for part in parts])
    label_id, everywhere = _ids(digest[16:32], len(frame)), np.ones(len(frame), bool)
    boxes = Boxes(frame, source, shape, kind, confidence, identity, label_id, ~everywhere, everywhere)
    known = np.ones((frames, len(parts)), bool)
    return Scene(
        name=name,
        sources=(Source("ground_truth", True), *(Source(detector.field, False) for detector in detectors)),
        classes=CLASSES,
        frames=Frames(
            _ids(digest[32:48], frames), time_s, known, np.ones(frames, bool), traffic.world_from_lidar
        ),
        boxes=boxes.take(np.argsort(frame, kind="stable")),
        load_points=SimulatedLidar(traffic, range_m, drive_seed) if lidar else None,
        sensor_origin=np.zeros(3),
        cameras=film(traffic, image_folder / name) if image_folder else (),
    )


def _labels(
    rng: np.random.Generator, traffic: Traffic, points: NDArrayFloat, noise_m: float
) -> tuple[Column, ...]:
    things = traffic.thing.max(initial=0) + 1
    shown = (points >= _POINTS_TO_LABEL) & (traffic.kind < len(CLASSES))
    first, last = np.full(things, np.inf), np.full(things, -np.inf)
    np.minimum.at(first, traffic.thing[shown], traffic.frame[shown])
    np.maximum.at(last, traffic.thing[shown], traffic.frame[shown])
    rows = (traffic.frame >= first[traffic.thing]) & (traffic.frame <= last[traffic.thing])

    thing, shape = traffic.thing[rows], traffic.shape[rows]
    shape[:, :3] += rng.normal(0, noise_m, (len(shape), 3)) * [1, 1, 0.5]
    # Labelling tools keep one size for a whole track.
    shape[:, 3:6] *= np.exp(rng.normal(0, noise_m / 2, (things, 3)))[thing]
    shape[:, YAW] = wrap_angle(shape[:, YAW] + rng.normal(0, noise_m / 3, len(shape)))
    identity = np.unique(thing, return_inverse=True)[1]
    return traffic.frame[rows], traffic.kind[rows], shape, np.full(len(shape), np.nan), identity


def _ids(prefix: str, count: int) -> NDArrayObject:
    return np.array([f"{prefix}{number:08x}" for number in range(count)], object)
