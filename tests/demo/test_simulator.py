import pickle
import subprocess
import sys

import numpy as np
import pytest

from fiftyone_fixy.demo import Detector, simulate_drive, simulate_drives
from fiftyone_fixy.geometry import (
    footprint_iou,
    ground_position,
    nearby_pairs,
    transform_boxes,
)
from points import count_points


def labels_of(scene):
    return scene.boxes.take(scene.human)


def close_pairs(first, second, radius_m):
    places = [ground_position(boxes.shape) for boxes in (first, second)]
    return nearby_pairs(places[0], first.frame, places[1], second.frame, radius_m)


def test_a_seed_gives_one_drive_and_drives_share_no_ids():
    first, second = simulate_drives(2, seed=3, frames=5)
    again = pickle.loads(pickle.dumps(next(simulate_drives(1, seed=3, frames=5))))
    assert np.array_equal(first.boxes.shape, again.boxes.shape)
    assert np.array_equal(first.load_points(2), again.load_points(2))
    assert not set(first.boxes.label_id) & set(second.boxes.label_id)
    assert not set(first.frames.sample_id) & set(second.frames.sample_id)


@pytest.mark.parametrize(("seed", "objects"), [(0, 30), (1, 60), (2, 300)])
def test_objects_never_collide(seed, objects):
    labels = labels_of(simulate_drive(seed, frames=20, fps=1, objects=objects, occlusion=False))
    i, j = close_pairs(labels, labels, 8)
    assert footprint_iou(labels.shape[i[i < j]], labels.shape[j[i < j]]).max() < 0.02
    assert len(labels) / 20 == pytest.approx(objects, rel=0.25)


def test_with_the_poses_some_cars_stand_still_and_the_rest_drive_forwards():
    scene = simulate_drive(frames=100, label_noise_m=0)
    labels, poses = labels_of(scene), scene.frames.world_from_frame
    world = transform_boxes(labels.shape, poses[labels.frame])
    parked = moving = 0
    for identity in np.unique(labels.identity[labels.class_code == scene.classes.index("car")]):
        track = world[labels.identity == identity]
        forward = np.diff(ground_position(track)) * np.exp(-1j * track[1:, 6])
        if np.allclose(forward, 0):
            parked += 1
        else:
            moving += 1
            assert np.abs(np.angle(forward)).max() < 0.3
    assert parked > 3 and moving > 3
    assert not np.allclose(poses[0, :2, :2], poses[-1, :2, :2], atol=0.05)


def test_the_detector_sees_what_the_lidar_sees():
    scene = simulate_drive(1, frames=30, fps=2)
    labels, predictions = labels_of(scene), scene.boxes.take(~scene.human)
    clouds = [scene.load_points(frame) for frame in range(30)]
    points = np.array(
        [count_points(box, clouds[f], 0.1) for box, f in zip(labels.shape, labels.frame, strict=True)]
    )
    i, j = close_pairs(labels, predictions, 1.0)
    detected = np.isin(np.arange(len(labels)), i)
    assert 0.85 < detected[points > 50].mean() < 1
    assert (points == 0).sum() > 10 and detected[points == 0].mean() < 0.2
    assert 0 < (labels.class_code[i] != predictions.class_code[j]).mean() < 0.15
    ghost = ~np.isin(np.arange(len(predictions)), j)
    assert predictions.confidence[ghost].mean() < predictions.confidence[~ghost].mean() - 0.2


def test_each_detector_has_its_field_and_classes():
    scene = simulate_drive(frames=3, detectors=[Detector(), Detector("cars", classes=["car"])])
    assert [source.field for source in scene.sources] == ["ground_truth", "predictions", "cars"]
    assert {scene.classes[code] for code in scene.boxes.class_code[scene.boxes.source == 2]} == {"car"}


def test_simulating_and_planting_need_no_fiftyone():
    code = "import sys, fiftyone_fixy.demo, fiftyone_fixy.evaluation; sys.exit('fiftyone' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
