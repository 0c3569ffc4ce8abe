"""A small simulated drive past parked cars, with one plain mistake of each kind that has a fix."""

import numpy as np
import pandas as pd
from fiftyone import ViewField as F

from fiftyone_fixy.formats import import_table
from fiftyone_fixy.scene import BoxRef

FRAMES = 16
TWIN, TWIN_COPY, MISSED, SHIFTED, SPLIT, SPLIT_END = 1, 50, 3, 5, 7, 60


def tables(scene="lot", cars=12, first_frame=0):
    """Sound labels, and a detector's boxes."""
    rng = np.random.default_rng(0)
    car, frame = (grid.ravel() for grid in np.mgrid[:cars, :FRAMES])
    size = rng.normal([4.5, 1.8, 1.5], 0.05, (cars, 3))[car]
    labels = pd.DataFrame(dict(zip(("length", "width", "height"), size.T, strict=True))).assign(
        scene=scene, frame=frame + first_frame, timestamp=frame / 10, track=car, label="car", yaw=0.0
    )
    labels = labels.assign(x=7.0 * (car // 2) - 12 - 0.4 * frame, y=np.where(car % 2, 5.0, -5.0), z=-1.0)
    labels = labels.assign(pose_x=0.4 * frame, pose_y=0.0, pose_z=0.0, pose_yaw=0.0)
    found = labels.drop(columns="track").assign(confidence=rng.uniform(0.7, 1, len(labels)))
    for table, noise_m in ((found, 0.04), (labels, 0.015)):
        table[["x", "y"]] += rng.normal(0, noise_m, (len(table), 2))
    return labels, found


def spoiled(labels, mistakes=(TWIN, MISSED, SHIFTED, SPLIT)):
    labels, step = labels.copy(), labels.frame - labels.frame.min()
    if SHIFTED in mistakes:
        labels.loc[(labels.track == SHIFTED) & (step == 8), "y"] += 1.4
    if SPLIT in mistakes:
        labels.loc[(labels.track == SPLIT) & (step >= 9), "track"] = SPLIT_END
    if TWIN in mistakes:
        copy = labels[labels.track == TWIN]
        labels = pd.concat([labels, copy.assign(track=TWIN_COPY, x=copy.x + 0.3)])
    return labels[labels.track != MISSED] if MISSED in mistakes else labels


def load(labels, found, name, folder):
    return import_table(labels, name, results=found, media_dir=folder, progress=False)


def boxes(dataset, field="ground_truth"):
    """By id, the labels as stored, without what runs and verdicts put on them."""
    return {
        str(box["_id"]): {n: v for n, v in box.items() if n != "tags" and not n.startswith("fixy_")}
        for sample in dataset._sample_collection.find({}, [field])
        for box in sample[field]["detections"]
    }


def track(dataset, index):
    view = dataset.filter_labels("ground_truth", F("index") == index)
    ids = zip(*view.values(["id", "ground_truth.detections.id"]), strict=True)
    return [BoxRef(sample_id, "ground_truth", labels[0]) for sample_id, labels in ids]


def proposed_box(dataset, found):
    labels = dataset[found.sample_id].fixy_proposals.detections
    return BoxRef(found.sample_id, "fixy_proposals", next(b.id for b in labels if b.finding == found.id))


def edit(dataset, box, **values):
    """As a labeller would."""
    sample = dataset[box.sample_id]
    label = next(label for label in sample[box.field].detections if label.id == box.label_id)
    for name, value in values.items():
        label[name] = value
    sample.save()


def confirm_all(review, **filters):
    entries = review.queue(None, **{"min_score": 0.3} | filters)
    for entry in entries:
        review.confirm(entry)
    return [entry.finding for entry in entries]
