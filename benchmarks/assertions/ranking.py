"""Precision at 10 of bad_prediction against uncertainty sampling, once assertion hits are left out.

Fixy learns from half of the sequences and ranks the other half without their labels, then the reverse.
"""

from dataclasses import replace

import numpy as np
from kitti import mark, parser, print_table, read_clips

from fiftyone_fixy.assertions import appear, flicker, multibox
from fiftyone_fixy.engine import Settings, fit, score_scene

TOP = 10
LEAST_IOU = 0.25
METHODS = {"Fixy": None, 'spec="paper"': "paper"}


class Case:
    """A clip's predictions from some confidence up, with a row for each in the order of its scene."""

    def __init__(self, clip, floor):
        clip, scene = clip.above(floor), clip.scene
        scene = replace(scene, boxes=scene.boxes.take(scene.human | (scene.boxes.confidence >= floor)))
        reports = clip.check([flicker(), appear(), multibox()])
        flagged = [np.zeros(len(output), bool) for output in clip.outputs]
        for report in reports:
            for hit in report.hits:
                for frame, row in (*((report.frame, row) for row in hit.rows), *hit.neighbours):
                    flagged[frame.number][row] = True
        in_view = scene.boxes.in_view.copy()
        in_view[~scene.human] = ~np.concatenate(flagged)  # what exclude_flagged does
        self.labelled = replace(scene, boxes=replace(scene.boxes, in_view=in_view))
        self.boxes = self.labelled.boxes.take(~scene.human)
        known = scene.frames.known & [not source.human for source in scene.sources]
        self.unlabelled = replace(scene, boxes=self.boxes, frames=replace(scene.frames, known=known))
        self.track = np.concatenate([report.frame.track for report in reports])
        marks = [mark(*frame, LEAST_IOU) for frame in zip(clip.outputs, clip.labels, strict=True)]
        self.wrong = np.concatenate(marks) == 0

    def found_by(self, model, settings):
        row_of = {str(label_id): row for row, label_id in enumerate(self.boxes.label_id)}
        findings = score_scene(self.unlabelled, model, settings).findings
        return [row_of[finding.boxes[0].label_id] for finding in findings[:TOP]]

    def in_order_of(self, rank):
        """Like a finding, each track is shown once."""
        rows = np.flatnonzero(self.boxes.in_view & ~self.boxes.ignored)
        rows = rows[np.argsort(rank[rows], kind="stable")]
        return rows[np.sort(np.unique(self.track[rows], return_index=True)[1])][:TOP]


def row_for(clips, floor):
    cases, cells = [Case(clip, floor) for clip in clips], []
    for spec in METHODS.values():
        settings, picks = Settings(task="predictions", spec=spec, min_score=0, use_lidar=False), {}
        for half in (0, 1):
            model = fit([case.labelled for case in cases[half::2]], settings).model
            picks |= {case: case.found_by(model, settings) for case in cases[1 - half :: 2]}
        cells.append(picks)
    threshold = max(floor, 0)
    cells.append({case: case.in_order_of(np.abs(case.boxes.confidence - threshold)) for case in cases})
    random = np.random.default_rng(0)
    cells.append({case: case.in_order_of(random.random(len(case.boxes))) for case in cases})
    precision = [np.mean([case.wrong[rows].sum() / TOP for case, rows in picks.items()]) for picks in cells]
    best = np.mean([min(len(np.unique(c.track[c.wrong & c.boxes.in_view])), TOP) / TOP for c in cases])
    name = f"Logit {floor:g} up" if np.isfinite(floor) else "Every box"
    return name, *(f"{share:.0%}" for share in (*precision, best))


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--thresholds", type=float, nargs="*", default=[-np.inf, 2.0, 4.0])
    options = arguments.parse_args()
    lidar, _ = read_clips(options)
    rows = (row_for(lidar, floor) for floor in options.thresholds)
    print_table(["Output", *METHODS, "Uncertainty", "Random", "Best possible"], rows)


if __name__ == "__main__":
    main()
