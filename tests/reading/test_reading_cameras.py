"""Cameras, the sensor's origin and box attributes, wherever FiftyOne keeps them."""

import fiftyone as fo
import numpy as np
import pytest
from PIL import Image
from raw_samples import FIELDS, box, detections, frames, read, store, transform, with_cameras

from fiftyone_fixy.dataset.reading import Contents, Layout, read_scene
from fiftyone_fixy.dataset.reading.cameras import UNCALIBRATED
from fiftyone_fixy.dataset.reading.planning import plan_scenes
from fiftyone_fixy.geometry import SE3

SLICES = {"camera": "image", "lidar": "point-cloud"}
LENS = {"_cls": "PinholeCameraIntrinsics", "fx": 500.0, "fy": 500.0, "cx": 500.0, "cy": 250.0}
LIDAR_FROM_CAMERA = SE3.from_rotation([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]).matrix
EGO_FROM_LIDAR = SE3.from_rotation(np.eye(3), [1, 0, 2]).matrix
SIZE = {"_cls": "Metadata", "width": 1000, "height": 500}


def driven(x):
    return SE3.from_rotation(np.eye(3), [x, 0, 0]).matrix


def grouped(name, lidar=None, **image):
    samples = with_cameras(frames(3, **lidar or {}))
    for n, sample in enumerate(samples[3:]):
        sample |= {key: value(n) if callable(value) else value for key, value in image.items()}
    sizes = [sample.pop("metadata", None) for sample in samples]
    dataset = store(name, samples, slices=SLICES)
    dataset._sample_collection.update_many({"group.name": "camera"}, {"$set": {"metadata": sizes[-1]}})
    return dataset


def add_static(dataset, matrix, source, target):
    dataset.add_static_transform(fo.StaticTransform.from_matrix(matrix, source, target))


def pixel(camera, frame=0):
    return camera.calibration[frame].project(np.array([10.0, 2, 0])).tolist()


def test_calibration_on_the_samples_and_their_2d_boxes(dataset_name):
    mount = transform(LIDAR_FROM_CAMERA, "camera", "lidar")
    region = detections(box(bounding_box=[0.5, 0.5, 0.1, 0.1], ignore=True))
    (stored,) = read(grouped(dataset_name, metadata=SIZE, lens=LENS, mount=mount, regions=region))
    (camera,) = stored.scene.cameras
    assert pixel(camera) == pytest.approx([400, 250]) and len(set(camera.calibration)) == 1
    assert camera.image_path[2] == "/none/a/2.pcd.jpg"
    assert camera.detections.keys() == {"ground_truth", "regions"}
    assert camera.detections["ground_truth"].corners_px[0] == pytest.approx([100, 50, 300, 150])
    assert camera.detections["regions"].regions().corners_px[1] == pytest.approx([500, 250, 600, 300])


@pytest.mark.parametrize(("sensor_frame", "origin"), [("lidar", [0, 0, 0]), ("ego", [1, 0, 2])])
def test_calibration_on_the_dataset_and_images_taken_later(dataset_name, tmp_path, sensor_frame, origin):
    Image.new("RGB", (1000, 500)).save(tmp_path / "0.png")
    dataset = grouped(
        dataset_name,
        {"pose": lambda n: transform(driven(n), "ego")},
        pose=lambda n: transform(driven(n + 5), "ego"),
        filepath=lambda n: str(tmp_path / f"{n}.png"),
    )
    dataset.camera_intrinsics = {"camera": fo.PinholeCameraIntrinsics.from_dict(LENS)}
    add_static(dataset, EGO_FROM_LIDAR, "lidar", "ego")
    add_static(dataset, EGO_FROM_LIDAR @ LIDAR_FROM_CAMERA, "camera", "ego")
    (stored,) = read(dataset, pose_field="pose", sensor_frame=sensor_frame)
    assert stored.scene.sensor_origin == pytest.approx(origin)
    point = np.array([10.0, 2, 0]) + origin
    assert stored.scene.cameras[0].calibration[2].project(point) == pytest.approx([300, 250])


def test_an_uncalibrated_camera_is_counted_and_stops_nothing(dataset_name):
    (stored,) = read(grouped(dataset_name, {"sensor_origin": [1.0, 0.0, 2.0]}, metadata=SIZE))
    assert stored.scene.cameras[0].calibration == [None] * 3 and stored.counts[UNCALIBRATED] == 3
    assert stored.scene.sensor_origin.tolist() == [1, 0, 2]


def test_attributes_are_read_only_where_asked_for(dataset_name):
    labels = detections(
        box(moving=True, tags=["a"]), box(20, attributes={"moving": {"value": False}}), box(30)
    )
    dataset = store(dataset_name, frames(2, ground_truth=labels))
    assert read(dataset)[0].scene.boxes.attributes == {} and read(dataset)[0].scene.sensor_origin is None
    layout = Layout("ground_truth", "predictions", **FIELDS)
    (piece,) = plan_scenes(dataset, layout, Contents(attributes=["moving", "tags"])).scenes
    attributes = read_scene(dataset._sample_collection, piece).scene.boxes.attributes
    assert attributes["moving"].tolist() == [True, False, None, None] * 2
    assert attributes["tags"][0] == ("a",)
