"""The jobs around an audit, at one size and ten times that, from Python, the command and the operators.

    python benchmarks/jobs.py [--drives 2]

Prints seconds. The command and the operators run in this process, so their start is not counted. It works on
simulated drives, in temporary datasets of the database that FiftyOne is set up to use.
"""

import argparse
import io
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
from fiftyone_fixy.cli import main as command
from fiftyone_fixy.formats import FORMATS, export_labels
from fiftyone_fixy.run.progress import follow

Jobs = Iterator[tuple[str, Callable[[], object]]]
SCRATCH = "fixy-benchmark-import"
NEEDS_FPS = ("cvat", "sustechpoints", "openpcdet", "tracklets", "datumaro_kitti")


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


def jobs(dataset: fo.Dataset, folder: Path) -> Jobs:
    yield "Audit", partial(fixy.compute_fixy, dataset, **LAYOUT)
    yield "Mend", partial(fixy.mend_labels, dataset, "mended", progress=False)
    yield "Mend, command", partial(shell, "mend", dataset.name, "by_command")
    yield "Mend, operator", partial(operator, "mend_labels", dataset)
    review = fixy.load_review(dataset)
    entry = review.queue(1, kinds=["missing_track", "missing_label", "bad_box"])[0]
    yield "Adjust", partial(review.adjust, entry, entry.finding.sample_id, dimensions=[4.5, None, None])
    for name, format in FORMATS.items():
        if format.write:
            path = folder / (f"{name}.csv" if name == "table" else name)
            options = {"overwrite": True, "media_dir": folder, "progress": False}
            options |= {"fps": 10} if name in NEEDS_FPS else {}
            yield f"Export as {name}", partial(export_labels, dataset, path, name, progress=False)
            yield f"Import {name}", partial(format.run_import, path, SCRATCH, **options)
    by_command, by_operator = folder / "by_command", str(folder / "by_operator")
    yield "Export as cvat, command", partial(shell, "export", dataset.name, by_command, "--format", "cvat")
    yield (
        "Export as cvat, operator",
        partial(operator, "export_labels", dataset, format="cvat", path=by_operator),
    )
    flags = ["--overwrite", "--fps", 10, "--media-dir", folder]
    yield "Import cvat, command", partial(shell, "import", "cvat", by_command, SCRATCH, *flags)
    answers = {"format": "cvat", "source": by_operator, "name": SCRATCH, "overwrite": True}
    answers["advanced"] = {"fps": 10, "media_dir": str(folder)}
    yield "Import cvat, operator", partial(operator, "import_labels", dataset, **answers)
    fo.delete_dataset(SCRATCH)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--drives", type=int, default=2)
    drives, heads, times = parser.parse_args().drives, ["Job"], {}
    for count in (drives, 10 * drives):
        with stored(simulated(count)) as dataset, tempfile.TemporaryDirectory() as folder:
            heads.append(f"{count_boxes(dataset):,} boxes")
            for name, job in jobs(dataset, Path(folder)):
                times.setdefault(name, []).append(f"{seconds(job):.2f}")
    table(heads, [[name, *row] for name, row in times.items()])


if __name__ == "__main__":
    main()
