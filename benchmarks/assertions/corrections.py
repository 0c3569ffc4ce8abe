"""Detection average precision on KITTI, before and after the default corrections."""

import numpy as np
from kitti import CAMERA_CLASSES, CLASSES, average_precision, mark, parser, print_table, read_clips

from fiftyone_fixy.assertions import Add, Drop, Outputs, appear, flicker

LEAST_IOU = 0.5


def corrected(report):
    output, edits = report.frame.output, [edit for hit in report.hits for edit in hit.edits]
    kept = output.take(np.setdiff1d(np.arange(len(output)), [e.row for e in edits if isinstance(e, Drop)]))
    added = [edit for edit in edits if isinstance(edit, Add)]
    return Outputs(
        [*kept.label, *(edit.label for edit in added)],
        np.vstack([kept.box, *(edit.box for edit in added)]),
        [*kept.confidence, *(edit.confidence for edit in added)],
        ignored=[*kept.ignored, *[False] * len(added)],
    )


def measures(outputs, labels, classes):
    """Each class's average precision, their mean, and the precision and recall of all the boxes."""
    marks = np.concatenate([mark(*frame, LEAST_IOU) for frame in zip(outputs, labels, strict=True)])
    confidence = np.concatenate([output.confidence for output in outputs])
    predicted, labelled = (np.concatenate([frame.label for frame in frames]) for frames in (outputs, labels))
    by_class = {
        name: average_precision(
            marks[predicted == name], confidence[predicted == name], (labelled == name).sum()
        )
        for name in classes
    }
    recall = np.nansum(marks) / np.isin(labelled, classes).sum()
    return [np.mean(list(by_class.values())), *map(by_class.get, CLASSES), np.nanmean(marks), recall]


def row_for(name, clips, classes):
    reports = [report for clip in clips for report in clip.check([flicker(), appear()])]
    labels = [frame for clip in clips for frame in clip.labels]
    before = measures([report.frame.output for report in reports], labels, classes)
    after = measures([corrected(report) for report in reports], labels, classes)
    return name, *(f"{100 * b:.1f} → {100 * a:.1f}" if b else "" for b, a in zip(before, after, strict=True))


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--threshold", type=float, default=2.0, help="a confidence to deploy the lidar at")
    options = arguments.parse_args()
    lidar, camera = read_clips(options)
    rows = [
        row_for("Lidar, every box", lidar, CLASSES),
        row_for(
            f"Lidar, logit {options.threshold:g} up", [c.above(options.threshold) for c in lidar], CLASSES
        ),
        row_for("Camera", camera, CAMERA_CLASSES),
    ]
    print_table(["Output", "Mean AP", *CLASSES, "Precision", "Recall"], rows)


if __name__ == "__main__":
    main()
