"""Whether scores keep their promise: the share of findings in each band that show a planted error.

    python benchmarks/score_bands.py DATA [--cases kitti nuscenes] [--seeds 2]

DATA holds the datasets, in the folders named below. Each is audited with what it alone teaches. A finding
that is there before planting is a false alarm or a real mistake, which nothing here can tell. So each share
is a range: with those findings counted as wrong, and with them left out. It needs no database.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pandas as pd

from fiftyone_fixy.demo import simulate_drives
from fiftyone_fixy.engine import Settings, fit
from fiftyone_fixy.evaluation import plant_errors
from fiftyone_fixy.evaluation.measures import Trial
from fiftyone_fixy.formats import FORMATS
from fiftyone_fixy.scene import Finding, Scene

BANDS = (0.05, 0.3, 0.5, 0.8, 0.95, 1.0)
ERROR_RATE = 0.2


def read(name: str, folder: Path, **options: object) -> list[Scene]:
    return [recording.scene for recording in FORMATS[name].read(folder, **options)]


def kitti(data: Path, **options: object) -> list[Scene]:
    return read("kitti", data / "kitti-tracking", lidar=False, **options)


CASES: dict[str, Callable[[Path], list[Scene]]] = {
    "simulated": lambda _: list(simulate_drives(12, seed=1, lidar=False)),
    "kitti": lambda data: kitti(data, results=data / "kitti-tracking/results/pointrcnn"),
    "kitti-labels-alone": kitti,
    "nuscenes": lambda data: read(
        "nuscenes", data / "nuscenes-mini", results=data / "nuscenes-mini/results/megvii.json"
    ),
    "argoverse2-labels-alone": lambda data: [
        replace(s, load_points=None) for s in read("argoverse", data / "argoverse2")
    ],
    "argoverse1-lidar": lambda data: read("table", data / "argoverse1/labels.csv"),
    "lyft-lidar": lambda data: read("supervisely", data / "lyft-supervisely"),
}


def audited(scenes: Sequence[Scene]) -> list[list[Finding]]:
    fitted = fit(scenes, Settings())
    return [fitted.score(scene).findings for scene in scenes]


def marked(clean: Sequence[Scene], seeds: int) -> pd.DataFrame:
    """A row for each finding of each planting."""
    before = [{(f.kind, box.label_id) for f in found for box in f.boxes} for found in audited(clean)]
    rows = []
    for seed in range(seeds):
        scenes, errors = zip(*(plant_errors(scene, seed, ERROR_RATE) for scene in clean), strict=True)
        for found, planted, known in zip(audited(scenes), errors, before, strict=True):
            for finding, hit in zip(found, Trial(found, planted).hits(), strict=True):
                old = not hit and any((finding.kind, box.label_id) in known for box in finding.boxes)
                rows.append((finding.kind, finding.score, hit, old))
    return pd.DataFrame(rows, columns=["kind", "score", "hit", "old"])


def shares(findings: pd.DataFrame) -> str:
    hits, new = findings.hit.sum(), (~findings.old).sum()
    return f"{hits / len(findings):.2f}-{hits / max(new, 1):.2f} of {len(findings)}" if len(findings) else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--by-kind", action="store_true")
    arguments = parser.parse_args()
    print("| Data |", " | ".join(f"{low:g} to {high:g}" for low, high in pairwise(BANDS)), "|")
    print("|---" * len(BANDS) + "|")
    for name in arguments.cases:
        table = marked(CASES[name](arguments.data), arguments.seeds)
        for title, rows in [(name, table), *(table.groupby("kind") if arguments.by_kind else ())]:
            bands = (rows[rows.score.between(*band, "left")] for band in pairwise(BANDS))
            print(f"| {title} |", " | ".join(map(shares, bands)), "|", flush=True)


if __name__ == "__main__":
    main()
