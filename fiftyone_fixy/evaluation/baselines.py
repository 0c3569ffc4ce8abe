"""The simple rankings that the paper compares with.

They are given Fixy's own tracks, so that the comparison is of ranking alone.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import starmap

import numpy as np

from ..geometry import NDArrayBool, NDArrayFloat, NDArrayInt
from ..scene import Proposal, TrackedScene
from ..tracking import Calibration
from .measures import Suspect

_LEAST_CONSISTENT = 3  # frames in which a detector must see an object that nobody labelled


def baseline_queues(
    scene: TrackedScene,
    calibration: Calibration,
    wanted: NDArrayBool,
    to_chance: Mapping[str, Callable[[NDArrayFloat], NDArrayFloat]],
    rng: np.random.Generator,
) -> dict[str, list[Suspect]]:
    """By method. `wanted` marks the boxes that may be reported, `to_chance` scales each detector."""
    sources, boxes = scene.scene.sources, scene.scene.boxes
    detectors = {source.field: boxes.source == at for at, source in enumerate(sources) if not source.human}
    if not detectors:
        return {}
    unlabelled = wanted & scene.usable & scene.labelled[scene.frame]
    unlabelled &= ~np.isin(scene.bundle, scene.bundle[scene.human])
    chance = boxes.confidence.copy()
    for field, own in detectors.items():
        chance[own] = to_chance[field](chance[own])

    stretches = list(_stretches(scene, unlabelled & scene.leads))
    steady = [
        (kind, rows) for kind, rows in stretches if kind == "missing_label" or len(rows) >= _LEAST_CONSISTENT
    ]
    ranked = {
        "consistency, random order": [(*stretch, rng.random()) for stretch in steady],
        "consistency, by confidence": [(kind, rows, chance[rows].mean()) for kind, rows in steady],
        "uncertainty sampling": [(kind, rows, -abs(chance[rows].mean() - 0.5)) for kind, rows in stretches],
    }
    for field, own in detectors.items():
        ranked[f"confidence of {field}"] = [
            (kind, rows, boxes.confidence[rows].mean()) for kind, rows in _stretches(scene, unlabelled & own)
        ]
    suspects: dict[bytes, Suspect] = {}  # the methods mostly rank the same stretches

    def suspect(kind: str, rows: NDArrayInt, priority: float) -> Suspect:
        if (known := suspects.get(rows.tobytes())) is None:
            known = suspects[rows.tobytes()] = _suspect(scene, calibration, kind, rows)
        return known._replace(priority=0.0 if math.isnan(priority) else float(priority))

    return {
        method: sorted(starmap(suspect, entries), key=lambda suspect: -suspect.priority)
        for method, entries in ranked.items()
    }


def _stretches(scene: TrackedScene, chosen: NDArrayBool) -> Iterator[tuple[str, NDArrayInt]]:
    """The chosen predictions of each track, cut wherever the track has a label."""
    rows = np.flatnonzero(chosen | scene.human)
    rows = rows[np.argsort(scene.track[rows], kind="stable")]
    starts = scene.human[rows] | (np.diff(scene.track[rows], prepend=-1) != 0)
    stretch, rows = np.cumsum(starts)[chosen[rows]], rows[chosen[rows]]
    labelled = set(scene.track[scene.human].tolist())
    for part in np.split(rows, np.flatnonzero(np.diff(stretch)) + 1) if len(rows) else ():
        yield "missing_label" if scene.track[part[0]] in labelled else "missing_track", part


def _suspect(scene: TrackedScene, calibration: Calibration, kind: str, rows: NDArrayInt) -> Suspect:
    """Its fix is to take the detector's boxes as labels."""
    key = rows[np.nan_to_num(scene.rank[rows]).argmax()]
    sample_ids, label = scene.scene.frames.sample_id, scene.class_name(key)
    meant = calibration.usual_label[scene.class_index[key]]
    named = calibration.spellings[meant] if meant < len(calibration.spellings) else label
    pasted = [
        Proposal("add", sample_ids[frame], named, (x, y, z), (length, width, height), yaw)
        for frame, (x, y, z, length, width, height, yaw) in zip(
            scene.frame[rows], scene.shape[rows].tolist(), strict=True
        )
    ]
    return Suspect(
        kind,
        label,
        0.0,
        sample_ids[scene.frame[key]],
        scene.shape[key, :3].tolist(),
        pasted,
    )
