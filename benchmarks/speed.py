"""Speed and memory, beside FiftyOne's mistakenness and the cost of the database alone.

    python benchmarks/speed.py --kitti FOLDER --results FOLDER

--parts runs only some. Without --kitti, simulated drives stand in. It works on temporary datasets in the
database that FiftyOne is set up to use.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import fiftyone as fo
import fiftyone.brain
import psutil
from pymongo import UpdateOne
from threadpoolctl import threadpool_limits

from fiftyone_fixy import compute_fixy
from fiftyone_fixy.dataset.ingest import ingest_scenes
from fiftyone_fixy.demo import simulate_drive, simulate_drives
from fiftyone_fixy.engine import Settings, fit, score_scene
from fiftyone_fixy.evaluation import plant_errors
from fiftyone_fixy.formats.kitti import read_sequences
from fiftyone_fixy.scene import Scene

LAYOUT = {"scene_field": "scene", "time_field": "timestamp", "pose_field": "pose", "progress": False}
FIELDS = ("ground_truth", "predictions")
ERROR_RATE = 0.05
PEER_SAMPLES = 100  # mistakenness is too slow for more
REPEATS = 3


def end_to_end(scenes: list[Scene], _: argparse.Namespace) -> None:
    jobs = {
        "`compute_fixy`": lambda dataset: compute_fixy(dataset, **LAYOUT),
        "The floor: read and write, no computing": floor,
        "`compute_mistakenness`": lambda dataset: fiftyone.brain.compute_mistakenness(
            dataset, "predictions", "ground_truth", progress=False
        ),
    }
    rates: dict[str, list[float]] = {name: [] for name in jobs}
    unchanged = rates["`compute_fixy` again with `changed_only`"] = []
    with stored(scenes) as original:
        for _repeat in range(REPEATS):
            for name, job in jobs.items():
                dataset = (
                    original.take(PEER_SAMPLES, seed=0) if "mistakenness" in name else original
                ).clone()
                boxes = count_boxes(dataset)
                rates[name].append(boxes / seconds(job, dataset))
                if "fixy" in name:
                    unchanged.append(boxes / seconds(compute_fixy, dataset, **LAYOUT, changed_only=True))
                dataset.delete()
        title = f"Job on {count_boxes(original):,} boxes"
    medians = {name: statistics.median(values) for name, values in rates.items()}
    _, floor_rate, peer_rate, _ = medians.values()
    table(
        [title, "Boxes a second", "Time, floor = 1", "Speed, mistakenness = 1"],
        [[name, f"{r:,.0f}", f"{floor_rate / r:.2f}", f"{r / peer_rate:.0f}"] for name, r in medians.items()],
    )


def floor(dataset: fo.Dataset) -> None:
    """Reads what an audit needs and writes two attributes on each box and three fields on each sample."""
    wanted = ("_id", "label", "location", "dimensions", "rotation", "confidence", "index")
    paths = [f"{field}.detections.{name}" for name in wanted for field in FIELDS]
    paths += ["scene", "timestamp", "pose.translation", "pose.quaternion"]
    ids = dataset.values("id")
    for start in range(0, len(ids), 250):
        updates = []
        for sample_id, *columns in zip(
            *dataset.select(ids[start : start + 250]).values(["_id", *paths]), strict=True
        ):
            changes: dict = {"score": 0.5, "issues": [], "tracks": []}
            for field, label_ids in zip(FIELDS, columns, strict=False):
                marks = [{"score": 0.5, "track": f"track-{n}"} for n in range(len(label_ids))]
                mark = {"$arrayElemAt": [{"$literal": marks}, {"$indexOfArray": [label_ids, "$$this._id"]}]}
                path = f"{field}.detections"
                changes[path] = {"$map": {"input": f"${path}", "in": {"$mergeObjects": ["$$this", mark]}}}
                changes["tracks"] = [mark["track"] for mark in marks]
            updates.append(UpdateOne({"_id": sample_id}, [{"$set": changes}]))
        dataset._sample_collection.bulk_write(updates, ordered=False)


def engine(scenes: list[Scene], args: argparse.Namespace) -> None:
    """Scoring alone, on one core. Equal times for each box would mean that nothing is quadratic."""
    settings = Settings()
    model, simulated_model = (fit(sample, settings).model for sample in (scenes, simulated(8)))
    typical = min(scenes, key=lambda scene: abs(scene.frames.time_s[-1] - scene.frames.time_s[0] - 15))
    cases = [(f"{'KITTI' if args.kitti else 'Simulated'}, 15 s", typical, model)]
    for name, options in {
        "Long": [{"frames": 1_000, "objects": 10}, {"frames": 10_000, "objects": 10}],
        "Crowded": [{"frames": 100, "objects": n, "range_m": 60, "occlusion": False} for n in (74, 740)],
    }.items():
        drives = (simulate_drive(**drive, lidar=False) for drive in options)
        cases += [(name, plant_errors(drive, rate=ERROR_RATE)[0], simulated_model) for drive in drives]
    rows = []
    with threadpool_limits(1):
        for name, scene, its_model in cases:
            took = statistics.median(seconds(score_scene, scene, its_model, settings) for _ in range(REPEATS))
            frames, boxes = len(scene.frames), len(scene.boxes)
            predictions = (~scene.human).sum() / frames
            rows.append(
                [name, f"{frames:,}", f"{predictions:.0f}", f"{took:.3f}", f"{took / boxes * 1e6:.1f}"]
            )
    table(["Scene", "Frames", "Predictions a frame", "Seconds", "Microseconds a box"], rows)


def growth(_: list[Scene], args: argparse.Namespace) -> None:
    """Whole runs on copies of simulated drives, each in a new process so that its memory is its own."""
    rows = []
    for boxes, where in [
        *((size, "default") for size in args.boxes),
        (args.boxes[0], "two"),
        (args.boxes[0], "dask"),
    ]:
        with stored(simulated(16)) as dataset:
            multiply(dataset, boxes)
            size_before = dataset._sample_collstats()["size"]
            took, peak_bytes = measured_apart(dataset.name, where)
            added = dataset._sample_collstats()["size"] - size_before
            boxes = count_boxes(dataset)
        figures = [f"{took:.1f}", f"{boxes / took:,.0f}", f"{peak_bytes / 1e9:.2f}", f"{added / boxes:.0f}"]
        rows.append([f"{boxes:,}", PLACES[where], *figures])
    table(["Boxes", "Workers", "Seconds", "Boxes a second", "Peak memory (GB)", "Bytes added a box"], rows)


PLACES = {"default": "The default", "two": "`num_workers=2`", "dask": "Dask, two workers"}


def measured_apart(name: str, where: str) -> tuple[float, int]:
    """The run's time, and the peak of the resident memory of its process and all its workers."""
    context = multiprocessing.get_context("spawn")
    took, peak = context.Value("d"), 0
    child = context.Process(target=timed_run, args=(name, where, took))
    child.start()
    while child.is_alive():
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(child.pid)
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
        time.sleep(0.2)
    if child.exitcode:
        raise SystemExit("The run failed")
    return took.value, peak


def timed_run(name: str, where: str, took: multiprocessing.Value) -> None:
    dataset = fo.load_dataset(name)
    if where != "dask":
        took.value = seconds(compute_fixy, dataset, **LAYOUT, num_workers=2 if where == "two" else None)
        return
    from distributed import Client, LocalCluster

    loopback = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, **loopback)
    with cluster, Client(cluster) as client:
        took.value = seconds(compute_fixy, dataset, **LAYOUT, dask=client)


def multiply(dataset: fo.Dataset, boxes: int) -> None:
    """Copies scenes under new names, inside the database, until there are about so many boxes."""
    collection, names = dataset._sample_collection, dataset.distinct("scene")
    for copy in range(len(names), round(len(names) * boxes / count_boxes(dataset))):
        renamed = [{"$unset": "_id"}, {"$set": {"scene": f"copy-{copy}"}}]
        collection.aggregate(
            [{"$match": {"scene": names[copy % len(names)]}}, *renamed, {"$merge": collection.name}]
        )


def simulated(count: int) -> list[Scene]:
    drives = simulate_drives(count, frames=200, lidar=False)
    return [plant_errors(drive, rate=ERROR_RATE)[0] for drive in drives]


@contextmanager
def stored(scenes: list[Scene]) -> Iterator[fo.Dataset]:
    with tempfile.TemporaryDirectory() as media:
        dataset = ingest_scenes(scenes, media_dir=media)
        try:
            yield dataset
        finally:
            dataset.delete()


def count_boxes(dataset: fo.Dataset) -> int:
    return sum(dataset.sum(fo.ViewField(f"{field}.detections").length()) for field in FIELDS)


def seconds(job: Callable, *args: object, **kwargs: object) -> float:
    started = time.perf_counter()
    job(*args, **kwargs)
    return time.perf_counter() - started


def table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for cells in (heads, ["---"] * len(heads), *rows):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def main() -> None:
    parts = {"end-to-end": end_to_end, "engine": engine, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--kitti", type=Path, help="KITTI tracking's training folder")
    parser.add_argument("--results", type=Path, help="a detector's results for it")
    parser.add_argument(
        "--boxes", type=int, nargs="+", default=[500_000, 5_000_000], help="the sizes for growth"
    )
    args = parser.parse_args()
    if bool(args.kitti) != bool(args.results):
        parser.error("--kitti and --results go together")
    if args.kitti:
        drives = read_sequences(args.kitti, results=args.results, lidar=False, camera=False)
        scenes = [drive.scene for drive in drives]
    else:
        scenes = simulated(16)
    print(f"{psutil.cpu_count()} cores, FiftyOne {fo.__version__}, MongoDB {fo.core.odm.get_db_version()}\n")
    for name in args.parts:
        parts[name](scenes, args)


if __name__ == "__main__":
    main()
