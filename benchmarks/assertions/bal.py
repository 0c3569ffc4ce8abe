"""BAL against random, uncertainty and uniform-over-assertions selection, in a real retraining loop.

The model is a random forest that rescores the lidar detector's boxes from their confidence,
shape, place and track. Each round labels some frames of the even sequences, retrains it, and runs
the assertions on the boxes it accepts there. Its mean average precision is measured on the odd ones.

The detector's confidence leaves little to learn. With --blind the forest does not see it, and the
loop starts from a forest trained on one round of random frames instead of from the detector's scores.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from kitti import CAMERA_CLASSES, CLASSES, average_precision, mark, parser, print_table, read_clips
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier

from fiftyone_fixy.assertions import appear, flicker, multibox, sensor_agreement
from fiftyone_fixy.assertions.selection import STRATEGIES, choose, doubt, firing_drops

LEAST_IOU = 0.25
ACCEPTED = 0.5
ASSERTIONS = [flicker(), appear(), multibox(), sensor_agreement(classes=CAMERA_CLASSES)]


def track_features(clip):
    """For each box, its track's mean and top logit, length, and share of the box's class."""
    frames = [report.frame for report in clip.check([appear()])]
    rows = [row for f in frames for row in zip(f.track, f.output.confidence, f.output.label, strict=True)]
    boxes = pd.DataFrame(rows, columns=["track", "logit", "label"])
    logit = boxes.groupby("track")["logit"]
    length, alike = logit.transform("size"), boxes.groupby(["track", "label"])["logit"].transform("size")
    return np.c_[logit.transform("mean"), logit.transform("max"), np.log(length), alike / length]


class Table:
    """The boxes of some clips, a row for each."""

    def __init__(self, clips, blind):
        self.clips = clips
        outputs, labels = (
            [frame for c in clips for frame in getattr(c, name)] for name in ("outputs", "labels")
        )
        self.frame = np.repeat(np.arange(len(outputs)), list(map(len, outputs)))
        self.cuts = np.cumsum(list(map(len, outputs)))[:-1]
        self.marks = np.concatenate([mark(*frame, LEAST_IOU) for frame in zip(outputs, labels, strict=True)])
        self.labelled = np.concatenate([frame.label for frame in labels])
        self.label, box, self.logit = (
            np.concatenate([getattr(output, name) for output in outputs])
            for name in ("label", "box", "confidence")
        )
        distance = np.hypot(box[:, 0], box[:, 1])
        place = np.c_[distance, np.abs(box[:, 1]), box[:, 2] - box[:, 5] / 2]
        tracks = np.vstack([track_features(clip) for clip in clips])
        self.features = np.c_[self.label[:, None] == CLASSES, self.logit, place, box[:, 3:6], tracks]
        if blind:
            self.features = np.c_[self.label[:, None] == CLASSES, place, box[:, 3:6], tracks[:, 2:]]

    def mean_ap(self, chance):
        own = {name: self.label == name for name in CLASSES}
        return np.mean(
            [average_precision(self.marks[r], chance[r], (self.labelled == n).sum()) for n, r in own.items()]
        )

    def severities(self, chance):
        """(frames, assertions), on the boxes that the model accepts."""
        accepted, rows = iter(np.split(chance >= ACCEPTED, self.cuts)), []
        for clip in self.clips:
            kept = replace(clip, outputs=[output.take(next(accepted)) for output in clip.outputs])
            rows += [list(report.severity.values()) for report in kept.check(ASSERTIONS)]
        return np.array(rows)


class Loop:
    def __init__(self, clips, budget, rounds, blind):
        self.pool, self.test = Table(clips[::2], blind), Table(clips[1::2], blind)
        self.budget, self.rounds, self.blind = budget, rounds, blind
        self.start = cache(self._start)

    def _start(self, seed):
        """The frames labelled before the first round, and the chances and severities that they give."""
        frames, chance = [], expit(self.pool.logit)
        if self.blind:
            frames = np.random.default_rng([seed, 1]).permutation(len(self.pool.cuts) + 1)[: self.budget]
            chance = self.retrain(frames)[0]
        return tuple(frames), chance, self.pool.severities(chance)

    def retrain(self, frames):
        """Each box's chance of being right, in the pool and in the test set."""
        rows = np.isin(self.pool.frame, frames) & ~np.isnan(self.pool.marks)
        model = RandomForestClassifier(100, min_samples_leaf=2, random_state=0)
        model.fit(self.pool.features[rows], self.pool.marks[rows])
        return [model.predict_proba(t.features)[:, 1] for t in (self.pool, self.test)]

    def run(self, strategy, seed):
        frames, chance, severity = self.start(seed if self.blind else None)
        random, earlier, labelled, curve = np.random.default_rng(seed), None, list(frames), []
        for number in range(self.rounds):
            if number and strategy in ("bal", "uniform"):
                severity = self.pool.severities(chance)
            rates = (severity > 0).mean(axis=0)
            drops, earlier = None if earlier is None else firing_drops(earlier, rates), rates
            left = np.setdiff1d(np.arange(len(severity)), labelled)
            doubts = np.array([doubt(frame, ACCEPTED) for frame in np.split(chance, self.pool.cuts)])
            choices = choose(severity[left], self.budget, random, strategy, drops, doubts[left])
            labelled += [left[choice.row] for choice in choices]
            chance, on_test = self.retrain(labelled)
            curve.append(100 * self.test.mean_ap(on_test))
        return curve


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--budget", type=int, default=20, help="frames a round")
    arguments.add_argument("--rounds", type=int, default=5)
    arguments.add_argument("--seeds", type=int, default=5)
    arguments.add_argument("--strategies", nargs="*", default=STRATEGIES, choices=STRATEGIES)
    arguments.add_argument("--blind", action="store_true", help="hide the detector's confidence")
    options = arguments.parse_args()
    loop = Loop(read_clips(options)[0], options.budget, options.rounds, options.blind)
    print(f"The detector's own scores: {100 * loop.test.mean_ap(loop.test.logit):.1f}")
    print(f"With every frame labelled: {100 * loop.test.mean_ap(loop.retrain(loop.pool.frame)[1]):.1f}")

    def row_for(strategy):
        curves = np.array([loop.run(strategy, seed) for seed in range(options.seeds)])
        error = curves.std(axis=0, ddof=1) / np.sqrt(options.seeds)
        return strategy, *(
            f"{mean:.1f} ± {e:.1f}" for mean, e in zip(curves.mean(axis=0), error, strict=True)
        )

    rounds = [f"Round {number}" for number in range(1, options.rounds + 1)]
    print_table(["Strategy", *rounds], map(row_for, options.strategies))


if __name__ == "__main__":
    main()
