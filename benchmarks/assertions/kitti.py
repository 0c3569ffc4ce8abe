"""KITTI as streams of outputs, and the marking of boxes against its human labels."""

import argparse
from dataclasses import dataclass, replace

import numpy as np

from fiftyone_fixy.assertions import Camera, Checker, Outputs
from fiftyone_fixy.assertions.overlap import box_iou, near_pairs
from fiftyone_fixy.formats.kitti import read_sequences
from fiftyone_fixy.scene import Scene

CLASSES = ("Car", "Pedestrian", "Cyclist")
# As in KITTI's own evaluation, a box on one of these is neither right nor wrong.
NEIGHBOUR_CLASS = {"Car": ("Van",), "Pedestrian": ("Person", "Person_sitting"), "Cyclist": ()}
CAMERA_CLASSES = ("Car", "Pedestrian")


@dataclass(frozen=True)
class Clip:
    """One sequence as one sensor saw it, with a list entry for each frame."""

    scene: Scene
    outputs: list[Outputs]
    labels: list[Outputs]  # with the attribute "id"
    cameras: list[Camera | None]

    def above(self, confidence):
        return replace(
            self, outputs=[output.take(output.confidence >= confidence) for output in self.outputs]
        )

    def check(self, assertions):
        checker, frames, reports = Checker(assertions), self.scene.frames, []
        for n, output in enumerate(self.outputs):
            reports += checker.step(
                output, frames.time_s[n], None, frames.world_from_frame[n], self.cameras[n]
            )
        reports += checker.flush()
        if checker.errors:
            raise RuntimeError(checker.errors)
        return reports


def parser(description):
    arguments = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    arguments.add_argument("--kitti", required=True, help="the folder with label_02, calib and oxts")
    arguments.add_argument("--results", required=True, help="a lidar detector's results, scored in logits")
    arguments.add_argument("--camera-results", required=True, help="a camera detector's 2D results")
    arguments.add_argument("--sequences", nargs="*", help="all by default")
    return arguments


def read_clips(arguments):
    """The lidar's clips and the camera's."""
    lidar, camera = [], []
    for drive in read_sequences(
        arguments.kitti,
        results=arguments.results,
        camera_results=arguments.camera_results,
        sequences=arguments.sequences,
        lidar=False,
    ):
        scene, count = drive.scene, len(drive.scene.frames)
        seen, drawn = (
            _image_outputs(scene.cameras[0], name, count) for name in ("predictions_2d", "ground_truth_2d")
        )
        cameras = [Camera(output, scene.cameras[0].calibration[0]) for output in seen]
        lidar.append(
            Clip(scene, _lidar_outputs(scene, human=False), _lidar_outputs(scene, human=True), cameras)
        )
        camera.append(Clip(scene, seen, [labels.take(~labels.ignored) for labels in drawn], [None] * count))
    return lidar, camera


def _lidar_outputs(scene, human):
    boxes = scene.boxes.take(scene.human == human)
    return _by_frame(
        boxes,
        np.array(scene.classes)[boxes.class_code].tolist(),
        boxes.shape,
        boxes.identity,
        len(scene.frames),
    )


def _image_outputs(camera, field, count):
    boxes = camera.detections[field]
    corners = boxes.corners_px / np.tile(camera.calibration[0].size_px, 2)
    shape = np.hstack([corners[:, :2], (corners[:, 2:] - corners[:, :2]).clip(1e-6)])
    identity = np.array([-1 if index is None else index for index in boxes.attributes["index"]], int)
    return _by_frame(boxes, boxes.label, shape, identity, count)


def _by_frame(boxes, label, shape, identity, count):
    outputs = Outputs(label, shape, boxes.confidence, {"id": identity}, boxes.ignored)
    return [outputs.take(boxes.frame == frame) for frame in range(count)]


def overlaps(first, second):
    """The IoU of every pair: on the ground for 3D boxes."""
    iou = np.zeros((len(first), len(second)))
    i, j = near_pairs(first, second)
    if len(i):
        iou[i, j] = box_iou(first[i], second[j])
    return iou


def on_object(box, others):
    """The row of `others` that shows the same object as a box, of whatever class, or None."""
    iou = overlaps(np.asarray(box)[None], others.box)[0]
    return int(iou.argmax()) if iou.max(initial=0) >= (0.25 if len(box) == 7 else 0.5) else None


def mark(output, labels, least_iou):
    """For each box: 1 for the surest on a label of its class, 0 if wrong, NaN if it does not count."""
    marks, iou = np.zeros(len(output)), overlaps(output.box, labels.box)
    free = np.ones(len(labels), bool)
    for row in np.argsort(-output.confidence, kind="stable"):
        name = output.label[row]
        fits = iou[row] * (free & (labels.label == name))
        if fits.max(initial=0) >= least_iou:
            marks[row], free[fits.argmax()] = 1, False
        elif (
            output.ignored[row] or (iou[row][np.isin(labels.label, NEIGHBOUR_CLASS[name])] >= least_iou).any()
        ):
            marks[row] = np.nan
    return marks


def average_precision(marks, confidence, label_count):
    """The area under the interpolated curve. Boxes of equal confidence enter together."""
    counted = ~np.isnan(marks)
    order = np.argsort(-confidence[counted])
    last = np.flatnonzero(np.diff(confidence[counted][order], append=-np.inf))
    right = np.cumsum(marks[counted][order])[last]
    precision = np.maximum.accumulate((right / (last + 1))[::-1])[::-1]
    return float(precision @ np.diff(right, prepend=0) / label_count)


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
