"""Ways to ruin a drive. Each takes a scene and gives another; `labels=False` hits the detector."""

from dataclasses import replace

import numpy as np

from fiftyone_fixy.tracking.alignment import Alignment


def moved(frames=None, labels=True, **change):
    def ruin(scene):
        hit = (scene.human == labels) & (frames is None or np.isin(scene.boxes.frame, frames))
        shape = np.where(hit[:, None], Alignment(**change).apply(scene.boxes.shape), scene.boxes.shape)
        return replace(scene, boxes=replace(scene.boxes, shape=shape))

    return ruin


def shaken(by_m, detector_too=False):
    def ruin(scene):
        random, shape = np.random.default_rng(0), scene.boxes.shape.copy()
        each = scene.boxes.frame if detector_too else np.arange(len(shape))
        shape[:, :2] += random.normal(0, by_m, (len(shape), 2))[each] * (scene.human | detector_too)[:, None]
        return replace(scene, boxes=replace(scene.boxes, shape=shape))

    return ruin


def late(by, start=0, labels=True):
    def ruin(scene):
        frame = scene.boxes.frame + by * ((scene.human == labels) & (scene.boxes.frame >= start))
        rows = np.lexsort((scene.boxes.source, frame))
        rows = rows[(frame[rows] >= 0) & (frame[rows] < len(scene.frames))]
        return replace(scene, boxes=replace(scene.boxes, frame=frame).take(rows))

    return ruin


def without(chosen, labels=True):
    """`chosen(scene)` marks the boxes to drop."""
    return lambda scene: replace(scene, boxes=scene.boxes.take(~((scene.human == labels) & chosen(scene))))


def emptied(frames):
    return without(lambda scene: np.isin(scene.boxes.frame, frames))


def unset(frames):
    def ruin(scene):
        known = scene.frames.known.copy()
        known[frames, 0] = False
        return replace(
            emptied(np.arange(len(known))[frames])(scene), frames=replace(scene.frames, known=known)
        )

    return ruin


def labelled_as(other):
    """With another drive's labels."""

    def ruin(scene):
        own, foreign = scene.boxes.take(~scene.human), other.boxes.take(other.human)
        boxes = type(own).concatenate([foreign, own])
        return replace(scene, boxes=boxes.take(np.argsort(boxes.frame, kind="stable")))

    return ruin


def labels_only(scene):
    frames = replace(scene.frames, known=scene.frames.known[:, :1])
    return replace(scene, sources=scene.sources[:1], frames=frames, boxes=scene.boxes.take(scene.human))
