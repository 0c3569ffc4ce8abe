"""Mistakes that nobody planted: a tracker's cars are audited and mended as if a vendor had delivered them.

    python benchmarks/unplanted.py KITTI TRACKER_RESULTS DETECTOR_RESULTS

KITTI's human labels are the key. They are also audited themselves, to count false alarms and harm.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fiftyone_fixy.engine import Settings, fit, mend_scene
from fiftyone_fixy.formats import FORMATS
from fiftyone_fixy.geometry import HEIGHT, LENGTH, WIDTH, YAW, Z, footprint_iou, pairs_by_frame
from fiftyone_fixy.scene import Boxes
from fiftyone_fixy.tracking.pairing import greedy_pairs

WELL_DRAWN, ON_IT = 0.7, 0.1  # IoU; the first is KITTI's own bar for cars
NOTICEABLE = 0.05  # of one box's worth
CARS = ("Car", "Van")


def volume_iou(first, second):
    flat, areas = footprint_iou(first, second), [b[:, LENGTH] * b[:, WIDTH] for b in (first, second)]
    heights = first[:, HEIGHT], second[:, HEIGHT]
    level = np.clip(sum(heights) / 2 - np.abs(first[:, Z] - second[:, Z]), 0, np.minimum(*heights))
    shared = flat / (1 + flat) * sum(areas) * level
    return shared / (areas[0] * heights[0] + areas[1] * heights[1] - shared)


def overlapping(frame, shape, boxes):
    i, j = pairs_by_frame(frame, boxes.frame)
    near = np.hypot(*(shape[i, :Z] - boxes.shape[j, :Z]).T) < shape[i, LENGTH]
    iou = volume_iou(shape[i[near]], boxes.shape[j[near]])
    return i[near][iou > ON_IT], j[near][iou > ON_IT], iou[iou > ON_IT]


def graded(truth, labels):
    """For (frame, shape) labels: their fit to each true car, and how many lie on nothing that is labelled."""
    frame, shape = np.array([f for f, _ in labels], int), np.reshape([s for _, s in labels], (-1, 7))
    is_car = truth.human & np.isin(truth.class_names(), CARS)
    cars = truth.boxes.take(is_car)
    i, j, iou = overlapping(frame, shape, cars)
    kept, fits, stray = greedy_pairs(i, j, iou), np.zeros(len(cars)), np.ones(len(frame), bool)
    fits[j[kept]] = (iou * (np.cos(shape[i, YAW] - cars.shape[j, YAW]) > 0))[kept]
    stray[i[kept]] = stray[overlapping(frame, shape, truth.boxes.take(truth.human & ~is_car))[0]] = False
    for camera in truth.cameras:
        stray[stray] = ~camera.ignores(frame[stray], shape[stray])
    return fits, int(stray.sum())


def applied(scene, findings):
    """The (frame, shape) labels after these fixes. Each number of a box takes the first change to it."""
    boxes, frame_of = (
        scene.boxes.take(scene.human),
        {name: n for n, name in enumerate(scene.frames.sample_id)},
    )
    drawn = dict(zip(map(str, boxes.label_id), zip(boxes.frame, boxes.shape, strict=True), strict=True))
    labels, added = dict(drawn), []
    for proposal in (proposal for finding in findings for proposal in finding.proposals):
        if proposal.action == "add":
            added.append((frame_of[proposal.sample_id], proposal.shape))
        elif (name := proposal.target.label_id) in labels:
            frame, shape = labels.pop(name)
            if proposal.action == "change":
                labels[name] = frame, np.where(shape == drawn[name][1], proposal.shape, shape)
    return [*labels.values(), *added]


def delivery(truth, labels, with_detector):
    """The scene with these boxes as its only labels, all called Car."""
    seen = truth.boxes.take(~truth.human & (truth.class_names() == "Car") & with_detector)
    labels = replace(labels, source=np.full(len(labels), [s.human for s in truth.sources].index(True)))
    boxes = Boxes.concatenate([replace(labels, confidence=labels.confidence * np.nan), seen])
    boxes = boxes.take(np.argsort(boxes.frame, kind="stable"))
    boxes = replace(boxes, class_code=0 * boxes.class_code, label_id=np.arange(len(boxes)).astype(object))
    frames = replace(truth.frames, sample_id=np.arange(len(truth.frames)).astype(str).astype(object))
    if not with_detector:
        frames = replace(frames, known=frames.known & [source.human for source in truth.sources])
    return replace(truth, boxes=boxes, frames=frames, classes=("Car",))


def measure(truths, scenes):
    fitted, settings, rows, totals = fit(scenes, Settings()), Settings(), [], np.zeros(4)
    for truth, scene in zip(truths, scenes, strict=True):
        fits, strays = graded(truth, applied(scene, []))
        for finding in fitted.score(scene).findings:
            after, more = graded(truth, applied(scene, [finding])) if finding.score >= 0.5 else (fits, strays)
            rows.append((finding.score, finding.priority, (after - fits).sum() - (more - strays)))
        after, more = graded(truth, applied(scene, mend_scene(scene, fitted.model, settings)))
        sound, still = fits >= WELL_DRAWN, after >= WELL_DRAWN
        totals += (~sound).sum() + strays, (~still).sum() + more, sound.sum(), (sound & still).sum()
    likely = pd.DataFrame(rows, columns=["score", "priority", "gain"]).query("score >= 0.5")
    return {
        "tracks": sum(len(np.unique(scene.boxes.identity[scene.human])) for scene in scenes),
        "findings from 0.5": len(likely),
        "findings from 0.8": (likely.score >= 0.8).sum(),
        "first 100 of them that help": (likely.nlargest(100, "priority").gain > NOTICEABLE).mean(),
        "all that help": (likely.gain > NOTICEABLE).mean(),
        "all that harm": (likely.gain < -NOTICEABLE).mean(),
        "wrong boxes": totals[0],
        "wrong boxes once mended": totals[1],
        "sound boxes kept": totals[3] / totals[2],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("kitti", "tracker", "detector"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    truths, tracked = (
        [item.scene for item in FORMATS["kitti"].read(given.kitti, results=results, lidar=False)]
        for results in (given.detector, given.tracker)
    )
    by_tracker = [scene.boxes.take(~scene.human) for scene in tracked]
    by_people = [scene.boxes.take(scene.human & np.isin(scene.class_names(), CARS)) for scene in truths]
    cases = {
        "tracker": (by_tracker, True),
        "tracker, no detector": (by_tracker, False),
        "people": (by_people, True),
    }
    table = {
        name: measure(truths, [delivery(*pair, seen) for pair in zip(truths, labels, strict=True)])
        for name, (labels, seen) in cases.items()
    }
    print(pd.DataFrame(table).round(3).to_string())


if __name__ == "__main__":
    main()
