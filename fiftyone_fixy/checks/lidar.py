"""What the lidar says about a box: do its rays stop there, pass through, or never arrive?"""

from collections.abc import Callable

import numpy as np

from ..geometry import HEIGHT, LENGTH, WIDTH, YAW, Array, Z, ground_position
from ..loa import Groups, PriorCurve, TrackFeature
from ..scene import TrackedScene
from ..sensors import infer_origin
from .surroundings import view_quality

_GROUND_MARGIN_M = 0.3
_FRAMES_TRIED = 12
_FRAMES_USED = 3


def trace_rays(box: Array, points: Array, from_sensor: bool) -> tuple[int, int]:
    """How many points lie in the box, and how many rays from the origin crossed it and went on."""
    half = box[LENGTH : HEIGHT + 1] / 2
    clearance = min(_GROUND_MARGIN_M, half[2] / 2)
    low, high = -half + [0, 0, clearance], half
    to_local = np.exp(-1j * box[YAW])

    def local(position: Array, z: Array) -> Array:
        turned = (position - ground_position(box)) * to_local
        return np.stack([turned.real, turned.imag, z - box[Z]], axis=-1)

    centre = ground_position(box)
    reach = np.hypot(box[LENGTH], box[WIDTH]) / 2 + 0.2
    sideways = np.abs(points[:, 0] * centre.imag - points[:, 1] * centre.real)
    if from_sensor:
        points = points[sideways <= reach * np.hypot(points[:, 0], points[:, 1])]
    ends = local(ground_position(points), points[:, Z])
    inside = ((ends >= low - [0.15, 0.15, 0]) & (ends <= high + 0.15)).all(axis=1)
    if not from_sensor:
        return int(inside.sum()), 0
    # Only the core counts as crossed: objects do not fill their boxes' corners, and windows are clear.
    start = local(np.array(0j), np.array(0.0))
    with np.errstate(divide="ignore", invalid="ignore"):
        first, second = (
            (side * [0.7, 0.7, top] - start) / (ends - start) for side, top in ((low, 1), (high, 0.4))
        )
    enters, leaves = np.minimum(first, second).max(axis=1), np.maximum(first, second).min(axis=1)
    return int(inside.sum()), int(((enters < leaves) & (enters > 0) & (leaves < 1) & ~inside).sum())


def count_rays(scene: TrackedScene, owner: Array, frame: Array, shape: Array, owners: int) -> Array:
    """(owners, 2) points inside and rays through, over each owner's first few boxes that have a cloud.

    NaN for an owner with no cloud at all.
    """
    counts, used = np.zeros((owners, 2)), np.zeros(owners, int)
    load, origin = scene.scene.load_points, scene.scene.sensor_origin
    place = np.arange(len(owner)) - np.searchsorted(owner, owner)
    for first in range(0, _FRAMES_TRIED if load else 0, _FRAMES_USED):
        wanted = np.flatnonzero((place >= first) & (place < first + _FRAMES_USED) & (used[owner] == 0))
        for number in np.unique(frame[wanted]):
            if load and (points := load(int(number))) is not None and len(points):
                if origin is None and scene.has_viewpoint and not used.any():
                    origin = infer_origin(points)
                start = np.zeros(3) if origin is None else origin
                for box in wanted[frame[wanted] == number]:
                    seen = np.append(shape[box, :3] - start, shape[box, 3:])
                    counts[owner[box]] += trace_rays(seen, points - start, origin is not None)
                    used[owner[box]] += 1
    return np.where(used[:, None] > 0, counts / np.maximum(used, 1)[:, None], np.nan)


def solidity(counts: Array) -> Array:
    """The share of arriving rays that stop in the box. NaN where too few arrive: it is hidden."""
    arriving = counts.sum(axis=1)
    return np.where(arriving >= 4, (counts[:, 0] + 0.3) / (arriving + 1), np.nan)


def track_solidity(tracks: Groups) -> Array:
    """`solidity` in each track's plainest frames."""
    scene, rows = tracks.boxes.scene, tracks.boxes.rows
    rows = rows[np.lexsort((-view_quality(scene, rows), tracks.group))]
    return solidity(count_rays(scene, tracks.group, scene.frame[rows], scene.shape[rows], len(tracks)))


def lidar_feature(measure: Callable[[Groups], Array], curve: PriorCurve, only_above: float) -> TrackFeature:
    """Judges a `solidity`. Clouds are read only for candidates whose other features reach `only_above`."""
    name = "share of lidar rays that stop in it"
    return TrackFeature(measure, id="lidar", name=name, distribution=curve, only_above=only_above)
