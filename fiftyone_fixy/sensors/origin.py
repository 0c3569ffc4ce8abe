"""Where the sensor stood, for clouds that are saved in another frame than its own."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..geometry import NDArrayFloat

POINTS_TRIED = 3000
NEAREST_M, FARTHEST_M = 4.0, 40.0  # nearer points may be the vehicle; farther ones hardly tell heights apart
MOUNTS_M = np.arange(0.4, 8.0, 0.08)  # above the ground: from a robot's to a gantry's
OFFSETS_M = ((1.5, 0), (0, 1.5), (3, 0), (-1.5, 0), (0, -1.5))  # of a roof from an axle, likeliest first
BEAM_WIDTH = 0.002  # as a slope; finer than the spacing of any lidar's beams
SHARP = 1.4  # how much more crowded than the slopes beside them those of real beams are, at the least
SAME_PLACE_M = 0.5  # a sensor's beams do not quite meet in one point, and it moves during a sweep
LOWEST_MOUNT_M = 1.0  # an origin nearer to the ground than this is more likely an axle than a sensor


def infer_origin(points: NDArrayFloat) -> NDArrayFloat | None:
    """The sensor's (3,) place in the frame of (n, 3) points, or None if they do not tell.

    Each beam of a spinning lidar keeps its slope, so the slopes of its points are sharpest as seen from the
    sensor. Without such beams the frame's origin is trusted, provided that it is well above the ground.
    """
    rng = np.random.default_rng(0)
    sample = points[rng.choice(len(points), min(len(points), 8 * POINTS_TRIED), replace=False)]
    range_m = np.hypot(sample[:, 0], sample[:, 1])
    within = (range_m > NEAREST_M) & (range_m < FARTHEST_M)
    near = sample[within] if within.any() else sample
    ground_z = np.quantile(near[:, 2], 0.15)
    clear = ground_z < -LOWEST_MOUNT_M
    # The rings on level ground look sharp from any height, so most points come from above it.
    raised = near[:, 2] > ground_z + MOUNTS_M[0]
    standing = near[raised][:POINTS_TRIED]
    near = np.vstack([standing, near[~raised][: len(standing) // 2 + 1]])
    if clear and _sharpest(near, np.outer([-0.1, 0, 0.1, 0.2], [0, 0, 1]))[1] >= SHARP:
        return np.zeros(3)
    for x, y in ((0, 0), *OFFSETS_M):
        place, sharpness = _sharpest(near, np.outer(ground_z + MOUNTS_M, [0, 0, 1]) + np.array([x, y, 0]))
        for step_m in (0.7, 0.3, 0.12):
            grid = np.mgrid[-2:3, -2:3, -1:2].reshape(3, -1).T * [step_m, step_m, 0.05]
            place, sharpness = _sharpest(near, place + grid)
        if sharpness >= SHARP:
            return place if np.linalg.norm(place) > SAME_PLACE_M else np.zeros(3)
    return np.zeros(3) if clear else None


def _sharpest(points: NDArrayFloat, places: NDArrayFloat) -> tuple[NDArrayFloat, float]:
    """Which of the (m, 3) places sees the sharpest beams, and how sharp: about 1 is no beams at all."""
    x, y, z = (points[:, axis].astype("f4") - places[:, axis, None].astype("f4") for axis in range(3))
    slope, bins = z / (np.hypot(x, y) + 1e-3), round(2 / BEAM_WIDTH)
    cell = ((slope.clip(-1, 1 - BEAM_WIDTH) + 1) / BEAM_WIDTH).astype(int) + bins * np.arange(len(z))[:, None]
    counts = np.bincount(cell.ravel(), minlength=bins * len(z)).reshape(-1, bins)
    # Any level surface is one sharp slope from its own height, and the ends hold all that is steeper.
    counts[:, [0, -1, *range(bins // 2 - 3, bins // 2 + 3)]] = 0
    beside = uniform_filter1d(counts.astype(float), 15)
    sharpness = (counts * (counts - 1) / (beside + 1)).sum(axis=1) / len(points)
    return places[sharpness.argmax()], float(sharpness.max())
