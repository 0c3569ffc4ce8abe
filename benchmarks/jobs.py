"""The jobs around an audit, at one size and ten times that, from Python, the command and the operators.

    python benchmarks/jobs.py [--drives 2] [--camera-model NAME]

Prints seconds. The command and the operators run in this process, so their start is not counted. It works on
simulated drives, in temporary datasets of the database that FiftyOne is set up to use.
"""

import argparse
import io
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import fiftyone as fo
from fiftyone.operators.executor import ExecutionContext, Executor
from speed import LAYOUT, count_boxes, seconds, simulated, stored, table

import fiftyone_fixy as fixy
from fiftyone_fixy.app import OPERATORS
from fiftyone_fixy.app.review.requests import ReviewRequest
from fiftyone_fixy.cli import main as command
from fiftyone_fixy.formats import FORMATS, export_labels
from fiftyone_fixy.geometry import LENGTH
from fiftyone_fixy.run.progress import follow

Ways = list[Callable[[], object] | None]  # one job from Python, the command and the App
Jobs = Iterator[tuple[str, Ways]]
SCRATCH = "fixy-benchmark-import"
NEEDS_FPS = ("cvat", "sustechpoints", "openpcdet", "tracklets", "cvat_kitti", "datumaro_kitti")


def shell(*words: object) -> None:
    try:
        with redirect_stdout(io.StringIO()):
            command(list(map(str, words)))
    except SystemExit as end:
        if end.code:
            raise


def operator(name: str, dataset: fo.Dataset, /, **params: object) -> None:
    context = ExecutionContext({"dataset_name": dataset.name, "params": params}, executor=Executor())
    follow(next(each for each in OPERATORS if name == getattr(each, "NAME", ""))().act(context), id)


def panel(dataset: fo.Dataset, **params: object) -> None:
    reply = ReviewRequest().execute(ExecutionContext({"dataset_name": dataset.name, "params": params}))
    if problem := json.loads(reply["json"]).get("problem"):
        raise SystemExit(problem)


def jobs(dataset: fo.Dataset, folder: Path) -> Jobs:
    yield "Audit", audits(dataset, {}, [], {})
    yield (
        "Mend",
        [
            partial(fixy.mend_labels, dataset, "from_python", progress=False),
            partial(shell, "mend", dataset.name, "by_command"),
            partial(operator, "mend_labels", dataset),
        ],
    )
    yield "Adjust a fix", adjustments(dataset)
    for name, format in FORMATS.items():
        if not format.write:
            continue
        paths = [folder / f"{name}-{n}{'.csv' * (name == 'table')}" for n in range(3)]
        yield (
            f"Export as {name}",
            [
                partial(export_labels, dataset, paths[0], name, progress=False),
                partial(shell, "export", dataset.name, paths[1], "--format", name),
                partial(operator, "export_labels", dataset, format=name, path=str(paths[2])),
            ],
        )
        options = {"media_dir": str(folder)} | ({"fps": 10} if name in NEEDS_FPS else {})
        flags = [
            word for option, value in options.items() for word in (f"--{option.replace('_', '-')}", value)
        ]
        names, answers = [f"{SCRATCH}-{n}" for n in range(3)], {"format": name, "advanced": options}
        yield (
            f"Import {name}",
            [
                partial(format.run_import, paths[0], names[0], progress=False, **options),
                partial(shell, "import", name, paths[1], names[1], *flags),
                partial(operator, "import_labels", dataset, source=str(paths[2]), name=names[2], **answers),
            ],
        )
        fo.delete_datasets(f"{SCRATCH}-*")


def audits(dataset: fo.Dataset, options: dict, flags: list[str], answers: dict) -> Ways:
    """Each has a copy of its own, so that none finds the work done."""
    first, second, third = dataset, dataset.clone(), dataset.clone()
    fields = {name: value for name, value in LAYOUT.items() if name != "progress"}
    return [
        partial(fixy.compute_fixy, first, **LAYOUT, **options),
        partial(shell, "audit", second.name, *flags),
        partial(operator, "compute_fixy", third, **fields, **answers),
    ]


def adjustments(dataset: fo.Dataset) -> Ways:
    """There is no command for this."""
    review = fixy.load_review(dataset)
    entry, other = review.queue(2, kinds=["missing_track", "missing_label", "bad_box"])
    finding = other.finding
    request = {
        "finding": {"id": finding.id, "sample_id": finding.sample_id, "reason": finding.reason},
        "time_s": finding.time_s,
        "shape": [*finding.location, 4.5, *finding.dimensions[1:], finding.yaw],
        "touched": [number == LENGTH for number in range(7)],
    }
    return [
        partial(review.adjust, entry, entry.finding.sample_id, dimensions=[4.5, None, None]),
        None,
        partial(panel, dataset, action="adjust", key="fixy", **request),
    ]


def timed(ways: Ways) -> list[str]:
    return [f"{seconds(way):.2f}" if way else "" for way in ways]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--drives", type=int, default=2)
    parser.add_argument("--camera-model", help="time only audits with this 2D detector")
    args, rows = parser.parse_args(), []
    fo.config.show_progress_bars = False
    for count in (args.drives, 10 * args.drives):
        with tempfile.TemporaryDirectory() as folder:
            if model := args.camera_model:
                dataset = fixy.make_demo(
                    SCRATCH, drives=count, sensors=True, media_dir=folder, progress=False
                )
                dataset.persistent, answers = False, {"use_camera_model": True, "camera_model": model}
                ways = audits(dataset, {"camera_model": model}, ["--camera-model", model], answers)
                rows.append([f"Audit with {model}", f"{count_boxes(dataset):,}", *timed(ways)])
                dataset.delete()
                continue
            with stored(simulated(count)) as dataset:
                boxes = f"{count_boxes(dataset):,}"
                rows += [[name, boxes, *timed(ways)] for name, ways in jobs(dataset, Path(folder))]
    table(["Job", "Boxes", "Python", "Command", "App"], rows)


if __name__ == "__main__":
    main()
