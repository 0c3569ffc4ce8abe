"""The layout that prefills a form."""

import fiftyone as fo
import numpy as np
from bson import ObjectId
from raw_samples import box, detections, frames, store, transform, with_cameras

from fiftyone_fixy.dataset.reading import Layout
from fiftyone_fixy.dataset.reading.guess import field_choices, guess_layout


def test_the_usual_names(dataset_name):
    dataset = store(
        dataset_name, frames(frame=lambda n: n, pose=transform(np.eye(4)), proposals=detections(box()))
    )
    proposals = dataset.get_field("proposals")
    proposals.info = {"fixy": "a run's own field"}
    proposals.save()

    assert guess_layout(dataset) == Layout("ground_truth", "predictions", "scene", "timestamp", "pose")
    assert sorted(field_choices(dataset)["boxes"]) == ["ground_truth", "predictions"]


def test_other_names_are_told_by_their_contents(dataset_name):
    sample = {
        "filepath": "/none/0.pcd",
        "scene_token": ObjectId(),
        "capture_time": 5,
        "cuboids": detections(box()),
        "centerpoint": detections(box(confidence=0.4)),
        "image_boxes": detections(box(location=None, dimensions=None, confidence=0.4)),
        "calibration": transform(np.eye(4), "lidar", "ego"),
        "lidar_to_world": np.eye(4).tolist(),
    }
    expected = Layout("cuboids", "centerpoint", "scene_token", "capture_time", "lidar_to_world")
    assert guess_layout(store(dataset_name, [sample])) == expected


def test_groups_give_the_slice_the_scene_and_the_order(dataset_name):
    samples = with_cameras(frames(take="x", number=lambda n: n))
    dataset = store(dataset_name, samples, slices={"camera": "image", "radar": "point-cloud", "lidar": "3d"})

    expected = Layout("ground_truth", "predictions", "take", "number", group_slice="lidar")
    assert guess_layout(dataset.group_by("take", order_by="number")) == expected


def test_an_empty_dataset_gives_an_empty_layout(dataset_name):
    assert guess_layout(fo.Dataset(dataset_name)) == Layout()
