"""What the lidar adds to an audit, beside merely reading every cloud once.

    python benchmarks/lidar.py [--kitti FOLDER]

Clouds have about 120,000 points at 10 Hz: KITTI's forward quarter and its labels, repeated all round, or
else a simulated lidar's points four times over. No database is involved.
"""

import argparse
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from pypcd4 import PointCloud
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

from fiftyone_fixy.demo import simulate_drive
from fiftyone_fixy.engine import Settings, fit, score_scene
from fiftyone_fixy.formats import FORMATS
from fiftyone_fixy.geometry import SE3
from fiftyone_fixy.scene import Boxes, Scene
from fiftyone_fixy.sensors import read_cloud, write_pcd

REPEATS = 3
QUARTERS = [
    SE3.from_rotation(Rotation.from_euler("z", n * np.pi / 2).as_matrix(), np.zeros(3)) for n in range(4)
]


def kitti_all_round(folder: Path) -> Scene:
    scene = next(iter(FORMATS["kitti"].read(folder, sequences=["0000"]))).scene
    boxes, taken = scene.boxes, scene.boxes.identity.max() + 1
    turned = Boxes.concatenate(
        [
            replace(boxes, shape=turn.transform_boxes(boxes.shape), identity=boxes.identity + n * taken)
            for n, turn in enumerate(QUARTERS)
        ]
    )

    def load(frame: int) -> np.ndarray:
        points = scene.load_points(frame)[:, :3]
        return np.vstack(
            [turn.transform_points(points[np.abs(points[:, 1]) < points[:, 0]]) for turn in QUARTERS]
        )

    # Turned copies do not stand still in the real poses.
    frames = replace(scene.frames, world_from_frame=None)
    return replace(
        scene,
        frames=frames,
        boxes=turned.take(np.argsort(turned.frame, kind="stable")),
        load_points=load,
        cameras=(),
    )


def simulated() -> Scene:
    scene, rng = simulate_drive(frames=150, detectors=()), np.random.default_rng(0)

    def load(frame: int) -> np.ndarray:
        points = np.tile(scene.load_points(frame), (4, 1))
        return points + rng.normal(0, 0.005, points.shape)

    return replace(scene, load_points=load)


def cpu_s(job: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kitti", type=Path)
    kitti = parser.parse_args().kitti
    source = kitti_all_round(kitti) if kitti else simulated()
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        paths, read = [Path(folder, f"{frame}.pcd") for frame in range(len(source.frames))], []
        for frame, path in enumerate(paths):
            write_pcd(path, np.pad(source.load_points(frame), [(0, 0), (0, 1)]))
        scene = replace(
            source, load_points=lambda frame: read.append(frame) or read_cloud(paths[frame]).points
        )
        on, off = Settings(), Settings(use_lidar=False)
        model = fit([scene], on).model
        read.clear()
        tracemalloc.start()
        score_scene(scene, model, on)
        peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        points = len(read_cloud(paths[0]).points)
        print(f"{len(paths)} clouds of {points:,} points; {len(read)} read; peak {peak_mb:.0f} MB\n")
        rows = {
            "The floor: read every cloud": cpu_s(lambda: [len(read_cloud(path).points) for path in paths]),
            "The same with pypcd4, FiftyOne's reader": cpu_s(
                lambda: [len(PointCloud.from_path(path).numpy(("x", "y", "z"))) for path in paths]
            ),
            "What lidar adds to scoring": cpu_s(lambda: score_scene(scene, model, on))
            - cpu_s(lambda: score_scene(scene, model, off)),
            "The same on a scene that is also learned from": cpu_s(lambda: fit([scene], on).score(scene))
            - cpu_s(lambda: fit([scene], off).score(scene)),
        }
    driving_s, floor_s = (
        len(paths) * float(np.median(np.diff(scene.frames.time_s))),
        next(iter(rows.values())),
    )
    print("| Job | CPU s for a second of driving | Time, floor = 1 |\n|---|---|---|")
    for name, took_s in rows.items():
        print(f"| {name} | {took_s / driving_s:.3f} | {took_s / floor_s:.1f} |")


if __name__ == "__main__":
    main()
