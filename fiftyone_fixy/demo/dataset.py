"""The demo: simulated drives with planted label errors, as a FiftyOne dataset."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fiftyone as fo

from ..dataset.ingest import ingest_scenes
from ..errors import FixyError
from ..evaluation import plant_errors
from ..scene import Scene
from .drives import simulate_drives


def make_demo(
    name: str = "fixy-demo",
    *,
    drives: int = 4,
    frames: int = 60,
    seed: int = 0,
    error_rate: float = 0.2,
    overwrite: bool = False,
    media_dir: str | Path | None = None,
    progress: Any = None,
) -> fo.Dataset:
    """A persistent dataset of simulated drives: lidar, labels, poses and an imperfect detector.

    About `error_rate` of the labelled tracks get one error each. `dataset.info["planted_errors"]`
    lists them.
    """
    if drives < 1:
        raise FixyError(f"The demo needs at least one drive, not {drives}")
    planted: list[dict[str, Any]] = []

    def spoiled_drives() -> Iterator[Scene]:
        for clean in simulate_drives(drives, seed, frames=frames):
            scene, errors = plant_errors(clean, seed, error_rate)
            planted.extend(
                {
                    "kind": error.kind,
                    "scene": error.scene,
                    "label": error.label,
                    "description": error.description,
                    "frames": list(error.frames),
                }
                for error in errors
            )
            yield scene

    return ingest_scenes(
        spoiled_drives(),
        name,
        overwrite=overwrite,
        media_dir=media_dir,
        progress=progress,
        count=drives,
        info={"simulated": True, "planted_errors": planted},
    )
