"""What learning from verdicts gains, for a simulated auditor who knows the planted errors.

    python benchmarks/review_learning.py [--kitti FOLDER --results FOLDER]

Prints each figure by stored priority → after the verdicts so far. It needs no database.
"""

import argparse
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fiftyone_fixy.demo import simulate_drives
from fiftyone_fixy.engine import Settings, fit
from fiftyone_fixy.engine.lessons import Lessons
from fiftyone_fixy.evaluation import plant_errors
from fiftyone_fixy.formats.kitti import read_sequences
from fiftyone_fixy.scene import Finding, Scene

ERROR_RATE = 0.1
SLIP_RATE = 0.05  # the share of the auditor's verdicts that are wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kitti", help="KITTI tracking's folder")
    parser.add_argument("--results", help="a detector's results for it")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()

    def simulated(seed: int) -> list[Scene]:
        return list(simulate_drives(16, seed, lidar=False))

    cases: dict[str, Callable[[int], list[Scene]]] = {
        "Simulated drives": simulated,
        "The same, with a recurring false alarm": lambda seed: list(
            map(leave_out_by_policy, simulated(seed))
        ),
    }
    if arguments.kitti:
        drives = read_sequences(arguments.kitti, results=arguments.results, lidar=False)
        kitti = [drive.scene for drive in drives]
        cases["KITTI"] = lambda _: kitti
    print("| Data | Findings | Real | Verdicts to reach 80% of the real | Average precision |")
    print("|---|---|---|---|---|")
    for name, make in cases.items():
        runs = [measure(make(seed), seed) for seed in range(arguments.seeds)]
        findings, real, plain, plain_ap, learned, learned_ap = map(statistics.mean, zip(*runs, strict=True))
        gains = f"{plain:.0f} → {learned:.0f} | {plain_ap:.3f} → {learned_ap:.3f}"
        print(f"| {name} | {findings:.0f} | {real:.0f} | {gains} |", flush=True)


def leave_out_by_policy(scene: Scene) -> Scene:
    """The labellers were told to skip the shortest cars. Fixy is not told, and reports them as missing."""
    boxes = scene.boxes
    cars = scene.human & (boxes.class_code == scene.classes.index("car"))
    short = cars & (boxes.shape[:, 3] < np.quantile(boxes.shape[cars, 3], 0.15))
    return replace(scene, boxes=boxes.take(~short))


def measure(clean: Sequence[Scene], seed: int) -> tuple[float, ...]:
    scenes, errors = zip(*(plant_errors(scene, seed, ERROR_RATE) for scene in clean), strict=True)
    fitted = fit(list(scenes), Settings())
    is_real = {
        finding: any(error.shown_by(finding) for error in planted)
        for scene, planted in zip(scenes, errors, strict=True)
        for finding in fitted.score(scene).findings
    }
    by_priority = sorted(is_real, key=lambda finding: -finding.priority)
    learned = audit(by_priority, is_real, np.random.default_rng(seed))
    outcomes = [np.array([is_real[finding] for finding in order]) for order in (by_priority, learned)]
    return len(is_real), sum(is_real.values()), *effort(outcomes[0]), *effort(outcomes[1])


def audit(
    by_priority: list[Finding], is_real: dict[Finding, bool], rng: np.random.Generator
) -> list[Finding]:
    """The order in which the panel would show them: it keeps the next finding in place while it re-ranks."""
    waiting, upcoming, verdicts = by_priority[2:], by_priority[:2], []
    while upcoming:
        finding = upcoming.pop(0)
        verdicts.append((finding, is_real[finding] != (rng.random() < SLIP_RATE)))
        if waiting:
            lessons = Lessons().taught("", verdicts)
            upcoming.append(max(waiting, key=lambda other: lessons.rescored(other).priority))
            waiting = [other for other in waiting if other is not upcoming[-1]]
    return [finding for finding, _ in verdicts]


def effort(real: np.ndarray) -> tuple[int, float]:
    """The verdicts needed to reach 80% of the real findings, and the average precision."""
    found = real.cumsum()
    precision = found / np.arange(1, len(real) + 1)
    return int(np.argmax(found >= 0.8 * found[-1])) + 1, float(precision[real].mean())


if __name__ == "__main__":
    main()
