"""One pass over the clouds that a scene's evidence needs. Each is read once, measured and let go."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...checks.label_gap import skipped_boxes
from ...geometry import NDArrayBool, NDArrayFloat, NDArrayInt, ground_position
from ...scene import NONE, Scene, TrackedScene
from ...sensors import infer_origin
from ...sensors.clusters import find_clusters, find_columns
from ...sensors.completion import ClassSizes
from ...sensors.loading import HeldClouds
from ...sensors.objects import Candidates, describe
from ...sensors.outlines import measure_outlines
from ...sensors.rays import trace_rays
from ...sensors.sweep import Sweep
from .counting import PointTally

PERIOD_S = 0.5  # clouds nearer in time show much the same, and tracking still holds at this rate
FARTHEST_M = 200.0
ORIGIN_TRIES = 3  # clouds


class Measurements(NamedTuple):
    """What one cloud showed. Boxes are in the coordinates of its frame."""

    frame: int
    origin: NDArrayFloat  # (3,) the sensor's place, or the best guess at it
    from_sensor: bool  # whether it is known well enough to trace rays
    traced: NDArrayInt  # (m,) rows of the scene, then past them those of `skipped_boxes`
    rays: NDArrayFloat  # (m, 2) that end in each, and that pass through
    labels: NDArrayInt  # (l,) rows of the scene
    outlines: np.ndarray  # (l,) OUTLINE
    candidates: Candidates | None  # None in a frame that was read only for the sake of a few boxes


def cloud_count(scene: Scene) -> int:
    """About how many clouds `measure_clouds` reads."""
    stamps, time_s = scene.frames.cloud_stamp, scene.frames.time_s
    if scene.load_points is None or not scene.human.any():
        return 0
    time_s = time_s if stamps is None else time_s[stamps != 0]
    return len(np.unique(time_s // PERIOD_S)) if scene.sequential else len(time_s)


def cloud_stride(time_s: NDArrayFloat) -> int:
    """Of the clouds at these times, every so many is searched."""
    return max(int(PERIOD_S / np.median(np.diff(time_s)) + 0.1), 1) if len(time_s) > 1 else 1


def choose_frames(scene: TrackedScene) -> tuple[NDArrayBool, NDArrayBool]:
    """(f,) twice: frames at a steady rate, and those with one more for each track or gap that they miss."""
    stamps = scene.scene.frames.cloud_stamp
    present = scene.labelled & (True if stamps is None else stamps != 0)
    usable = np.flatnonzero(present)
    if not scene.scene.sequential or len(usable) < 2:
        return (present & scene.scene.frames.in_view,) * 2
    stride = cloud_stride(scene.frame_time_s[usable])
    steady = np.zeros(len(present), bool)
    steady[usable[(len(usable) - 1) % stride // 2 :: stride]] = True

    labels, (before, gap_frame, _) = np.flatnonzero(scene.human), skipped_boxes(scene)
    owner = np.append(scene.track[labels], len(scene) + before)
    frame = np.append(scene.frame[labels], gap_frame)
    owner, frame = owner[present[frame]], frame[present[frame]]
    chosen = steady.copy()
    for lacking in np.setdiff1d(owner, owner[steady[frame]]):
        own = frame[owner == lacking]
        chosen[own[len(own) // 2]] |= not chosen[own].any()
    return steady, chosen


def measure_clouds(
    scene: TrackedScene, classes: ClassSizes | None, labelled_m: float, tally: PointTally | None
) -> Iterator[Measurements]:
    """Objects are sought as far as `labelled_m`, and only if there are classes to give them."""
    load, origin, tries = scene.scene.load_points, scene.scene.sensor_origin, ORIGIN_TRIES
    assert load is not None
    steady, chosen = choose_frames(scene)
    _, gap_frame, gap_shape = skipped_boxes(scene)
    frames, shapes = np.append(scene.frame, gap_frame), np.vstack([scene.shape, gap_shape])
    human = np.pad(scene.human, (0, len(gap_frame)))
    wanted = np.flatnonzero(np.append(scene.human | scene.leads & (scene.partner == NONE), gap_frame >= 0))
    wanted = wanted[np.argsort(frames[wanted], kind="stable")]
    bounds = np.searchsorted(frames[wanted], np.arange(len(chosen) + 1))
    for frame in np.flatnonzero(chosen | scene.labelled & (tally is not None)).tolist():
        if (points := load(frame)) is None or not len(points):
            continue
        rows = wanted[bounds[frame] : bounds[frame + 1]]
        if tally:
            tally.add(points, rows, shapes[rows])
        if not chosen[frame]:
            continue
        if origin is None and scene.has_viewpoint and tries:
            origin, tries = infer_origin(points[:, :3]), tries - 1
        # Points crowd around the sensor, which is near enough for all but rays.
        centre = np.median(points[:: len(points) // 1000 + 1, :3], axis=0) if origin is None else origin
        offset = np.pad(centre.astype(float), (0, 4))
        boxes = shapes[rows] - offset
        reach_m = min(max(np.abs(ground_position(boxes)).max(initial=0), labelled_m) + 5, FARTHEST_M)
        sweep = Sweep.of(points, centre, reach_m)
        columns = find_columns(sweep, reach_m)
        rays = trace_rays(sweep, boxes) * [1, origin is not None]
        outlines = measure_outlines(sweep, columns, boxes[human[rows]], origin is not None)
        candidates = None
        if steady[frame] and classes and len(classes.share):
            clusters = find_clusters(columns, 1.5 * classes.size[:, 0].max() + 1)
            if len(clusters.count):
                candidates = describe(sweep, columns, clusters, classes, boxes[human[rows]])
                candidates = candidates._replace(
                    shape=candidates.shape + offset, part=candidates.part + offset
                )
                candidates = tally.large_enough(points, candidates) if tally else candidates
        yield Measurements(
            frame, centre, origin is not None, rows, rays, rows[human[rows]], outlines, candidates
        )
    if isinstance(load, HeldClouds):
        load.release()
