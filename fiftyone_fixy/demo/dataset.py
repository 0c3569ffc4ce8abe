"""The demo: simulated drives with planted label errors, as a FiftyOne dataset."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fiftyone as fo
import numpy as np

from ..dataset.ingest import Drive, ingest_scenes
from ..errors import FixyError
from ..evaluation import PlantedError, plant_errors
from ..geometry import ground_position
from ..scene import Scene
from .drives import simulate_drives
from .traffic import CAR

NEAR_M = 20.0  # within this, a car returns hundreds of points
SAME_OBJECT_M = 2.0


def make_demo(
    name: str = "fixy-demo",
    *,
    drives: int = 4,
    frames: int = 60,
    seed: int = 0,
    error_rate: float = 0.2,
    smooth: float = 0.0,
    sensors: bool = False,
    overwrite: bool = False,
    force: bool = False,
    media_dir: str | Path | None = None,
    progress: Any = None,
) -> fo.Dataset:
    """A persistent dataset of simulated drives: lidar, labels, poses and an imperfect detector.

    About `error_rate` of the labelled tracks get one error each. `dataset.info["planted_errors"]`
    lists them. A share `smooth` of those are the habits of labelling tools. `sensors` adds two cameras
    as group slices, and leaves one object to the lidar alone.
    """
    if drives < 1:
        raise FixyError(f"The demo needs at least one drive, not {drives}")
    planted: list[dict[str, Any]] = []

    def spoiled_drives(images: Path | None) -> Iterator[Drive]:
        for number, clean in enumerate(simulate_drives(drives, seed, frames=frames, image_folder=images)):
            scene, overlooked = (
                _leave_to_lidar(clean) if sensors and error_rate and not number else (clean, [])
            )
            scene, errors = plant_errors(scene, seed, error_rate, smooth=smooth)
            planted.extend(
                {
                    "kind": error.kind,
                    "habit": error.habit,
                    "scene": error.scene,
                    "label": error.label,
                    "description": error.description,
                    "frames": list(error.frames),
                }
                for error in overlooked + errors
            )
            yield Drive(scene, temporary_images=True)

    with TemporaryDirectory(prefix="fixy-demo-") as images:
        return ingest_scenes(
            spoiled_drives(Path(images) if sensors else None),
            name,
            overwrite=overwrite,
            force=force,
            media_dir=media_dir,
            progress=progress,
            count=drives,
            info={"simulated": True, "planted_errors": planted},
        )


def _leave_to_lidar(scene: Scene) -> tuple[Scene, list[PlantedError]]:
    """Takes the labels and the detections off the car that stays longest near the ego."""
    boxes, places = scene.boxes, ground_position(scene.boxes.shape)
    near = scene.human & (boxes.class_code == CAR) & (np.abs(places) < NEAR_M)
    if not near.any():
        return scene, []
    car = boxes.take(scene.human & (boxes.identity == np.bincount(boxes.identity[near]).argmax()))
    path = np.full(len(scene.frames), np.inf, complex)
    path[car.frame] = ground_position(car.shape)
    on_it = np.abs(places - path[boxes.frame]) < SAME_OBJECT_M
    gone = np.where(scene.human, boxes.identity == car.identity[0], on_it)
    span = int(car.frame[0]), int(car.frame[-1])
    words = "missed by the detector too, so only the lidar shows it"
    sample_ids = scene.frames.sample_id[car.frame]
    error = PlantedError("missing_track", scene.name, scene.classes[CAR], words, span, sample_ids, car.shape)
    return replace(scene, boxes=boxes.take(~gone)), [error]
