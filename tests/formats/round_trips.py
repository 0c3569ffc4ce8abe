"""Importing, editing and exporting, and comparing what comes back."""

import json
import math

import fiftyone as fo
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fiftyone_fixy.formats import FORMATS, export_labels


def imported(format, source, **options):
    return FORMATS[format].run_import(source, None, progress=False, **options)


def exported(samples, format, folder, **options):
    path = folder / ("labels.csv" if format == "table" else format)
    return export_labels(samples, path, format, **options).path


def files_in(folder):
    """Label files only. JSON is compared by value."""
    return {
        path.relative_to(folder): json.loads(path.read_text())
        if path.suffix == ".json"
        else path.read_bytes()
        for path in folder.rglob("*")
        if path.suffix in (".json", ".txt") and "related_images" not in path.parts
    }


def read_boxes(format, source):
    """Each scene's boxes as (frame, label, track, shape, rotation matrix), without a database."""
    scenes = []
    for scene in (recording.scene for recording in FORMATS[format].read(source)):
        boxes, shape = scene.boxes, scene.boxes.shape
        angles = boxes.attributes.get("rotation", shape[:, 6:] * [0, 0, 1]).tolist()
        labels = np.array(scene.classes)[boxes.class_code].tolist()
        scenes.append(
            list(zip(boxes.frame.tolist(), labels, boxes.identity.tolist(), shape, angles, strict=True))
        )
    return scenes


def held_boxes(samples):
    scenes = {}
    for scene, boxes in zip(*samples.values(["scene", "ground_truth.detections"]), strict=True):
        scenes.setdefault(scene, []).append(boxes)
    return [
        [
            (frame, box.label, box.index, [*box.location, *box.dimensions], box.rotation)
            for frame, boxes in enumerate(frames)
            for box in boxes or ()
        ]
        for frames in scenes.values()
        if frames[0] is not None
    ]


def assert_same_boxes(got, wanted, tilt=True, tracks=True):
    """Ids may differ, as long as they group the same boxes."""

    def ordered(boxes):
        return sorted(boxes, key=lambda box: (box[0], round(box[3][0], 3), round(box[3][1], 3)))

    for ours, theirs in zip(filter(None, got), filter(None, wanted), strict=True):
        pairs = list(zip(ordered(ours), ordered(theirs), strict=True))
        for (frame, label, _, shape, angles), box in pairs:
            assert (frame, label) == box[:2]
            assert shape[:6] == pytest.approx(box[3], abs=1e-5)
            turn, other = (Rotation.from_euler("XYZ", a) for a in (angles, box[4]))
            (x, y, _), (other_x, other_y, _) = turn.apply([1, 0, 0]), other.apply([1, 0, 0])
            swerve = math.remainder(math.atan2(y, x) - math.atan2(other_y, other_x), math.tau)
            assert abs((turn * other.inv()).magnitude() if tilt else swerve) < 1e-5
        links = {(ours[1:3], theirs[1:3]) for ours, theirs in pairs}
        assert not tracks or len(links) == len({a for a, _ in links}) == len({b for _, b in links})


def edit_at_random(samples, rng):
    for sample in samples.exists("ground_truth"):
        boxes = sample.ground_truth.detections
        for box in list(boxes):
            action = rng.choice(["keep", "move", "turn", "resize", "reclass", "relink", "delete", "copy"])
            if action == "copy":
                boxes.append(box := box.copy())
                box.index = 50
            if action in ("move", "copy"):
                box.location = (box.location + rng.uniform(-2, 2, 3)).tolist()
            elif action == "turn":
                box.rotation = [*box.rotation[:2], rng.uniform(-3, 3)]
            elif action == "resize":
                box.dimensions = rng.uniform(1, 5, 3).tolist()
            elif action == "reclass":
                box.label = "tram"
            elif action == "relink":
                box.index = int(rng.choice([0, 4, 51]))
            elif action == "delete":
                boxes.remove(box)
        if rng.random() < 0.5:
            shape = {
                "location": rng.uniform(5, 30, 3).tolist(),
                "dimensions": [2, 1, 1],
                "rotation": [0, 0, 1],
            }
            boxes.append(fo.Detection(label="bike", index=60, drawn_by="fixy", **shape))
        sample.save()
