"""How often a spot check's interval holds the truth, and what a decision costs, on errors planted in KITTI.

    python benchmarks/spot_check.py KITTI_FOLDER RESULTS_FOLDER [--cache FOLDER]

The simulated auditor is never wrong, takes KITTI's own labels for right, and stops as soon as there is a
decision. It needs no database.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from fiftyone_fixy.acceptance.spot_check.betting import Urn, draw_order
from fiftyone_fixy.acceptance.spot_check.population import list_members
from fiftyone_fixy.engine import Settings, fit
from fiftyone_fixy.evaluation import plant_errors
from fiftyone_fixy.formats.kitti import read_sequences
from fiftyone_fixy.geometry import NDArrayFloat, NDArrayInt
from fiftyone_fixy.scene import Scene

THRESHOLD = 0.05
CHECKS = 500
RATES = (0.095, 0.0, 0.045, 0.022)  # of planting: about 10%, none, 5% and 2.5% of the objects turn out faulty


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kitti", help="KITTI tracking's folder")
    parser.add_argument("results", help="a detector's results for it")
    parser.add_argument("--cache", type=Path, help="keeps the audited plantings for the next time")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    @cache
    def kitti() -> list[Scene]:
        drives = read_sequences(arguments.kitti, results=arguments.results, lidar=False, camera=False)
        return [drive.scene for drive in drives]

    print("| Objects | Faulty | Drawn by | Covered | Accepted | Verdicts | Against random |")
    print("|---|---|---|---|---|---|---|")
    for rate in RATES:
        path = arguments.cache and arguments.cache / f"spot-check-{rate}-{arguments.seed}.npy"
        objects = np.load(path) if path and path.exists() else audit(kitti(), rate, arguments.seed)
        if path:
            np.save(path, objects)
        print(*compare(objects, arguments.seed), sep="\n", flush=True)


def audit(clean: Sequence[Scene], rate: float, seed: int) -> NDArrayFloat:
    """(objects, 3): each one's score, whether it is unlabelled, and whether it is faulty."""
    planted = [plant_errors(scene, seed, rate, smooth=0.5) for scene in clean]
    fitted, objects = fit([scene for scene, _ in planted], Settings()), []
    for before, (scene, errors) in zip(clean, planted, strict=True):
        result, true_tracks = fitted.score(scene), defaultdict(list)
        for row in np.flatnonzero(before.human & before.boxes.usable):
            true_tracks[before.boxes.identity[row]].append(row)
        sound = {described(before, np.array(rows)) for rows in true_tracks.values()}
        missing = [error for error in errors if error.kind == "missing_track"]
        for member in list_members(scene, result.box_track, result.findings, Settings()):
            if len(member.rows):
                objects.append((member.score, False, described(scene, member.rows) not in sound))
            else:
                objects.append((member.score, True, any(error.shown_by(member.finding) for error in missing)))
    return np.array(objects, float)


def described(scene: Scene, rows: NDArrayInt) -> tuple[bytes, ...]:
    return tuple(
        values[rows].tobytes() for values in (scene.boxes.frame, scene.boxes.shape, scene.boxes.class_code)
    )


def compare(objects: NDArrayFloat, seed: int) -> Iterator[str]:
    score, unlabelled, faulty = objects.T
    labelled, missing = int((1 - unlabelled).sum()), (faulty * unlabelled).sum()
    truth, rng, baseline = faulty.sum() / (labelled + missing), np.random.default_rng(seed), None
    methods = {"chance alone": np.zeros_like, "scores": np.copy, "shuffled scores": rng.permutation}
    for name, scores_from in methods.items():
        draws = [draw_order(scores_from(score), rng) for _ in range(CHECKS)]
        order, weight = np.array([o for o, _ in draws]), np.array([w[o] for o, w in draws])
        urn = Urn(weight, unlabelled[order] > 0, draws[0][1].sum(), labelled, len(score) - labelled)
        verdicts = faulty[order]
        accepted = urn.within(verdicts, THRESHOLD)
        stop = (accepted | urn.above(verdicts, THRESHOLD)).argmax(axis=1)
        # The interval's ends are where these two tests turn, so it holds the truth unless one excludes it.
        missed = urn.above(verdicts, truth) | urn.within(verdicts, truth - 1e-6)
        covered = ~(missed & (np.arange(order.shape[1]) <= stop[:, None])).any(axis=1)
        cost = stop.mean() + 1
        baseline = baseline or cost
        yield (
            f"| {labelled} + {len(score) - labelled} | {truth:.1%} | {name} | {covered.mean():.1%} "
            f"| {accepted[np.arange(CHECKS), stop].mean():.1%} | {cost:.0f} | {cost / baseline:.2f} |"
        )


if __name__ == "__main__":
    main()
