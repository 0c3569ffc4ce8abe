"""Input that cannot be read gets a message that names the cause and the argument that settles it."""

from datetime import datetime

import fiftyone as fo
import numpy as np
import pytest
from drive_forms import mount
from fiftyone import ViewField as F
from raw_samples import box, detections, frames, plan, store, transform, with_cameras

from fiftyone_fixy import FixyError
from fiftyone_fixy.dataset.reading import Layout, limits
from fiftyone_fixy.dataset.reading.planning import plan_scenes

FLAT = {"location": None, "dimensions": None, "rotation": None, "bounding_box": [0.1, 0.1, 0.2, 0.2]}


@pytest.fixture(scope="module")
def sound(database):
    dataset = store(None, frames())
    yield dataset
    dataset.delete()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_field": "gt"}, "label_field='gt'.* no such field.*ground_truth"),
        ({"pred_fields": ["predictions", "scene"]}, "pred_field='scene'.*StringField.*Detections"),
        ({"pred_fields": "ground_truth"}, "given twice"),
        ({"label_field": None, "pred_fields": None}, "label_field, pred_field or both"),
        ({"scene_field": "ground_truth"}, "scene_field='ground_truth'.*Detections"),
        ({"scene_field": "$where"}, "scene_field must be the name of a field"),
        ({"time_field": "stamp"}, "time_field='stamp'.*timestamp"),
        ({"time_field": "filepath"}, "Pass fps"),
        ({"time_field": None, "fps": 10}, "fps needs time_field"),
        ({"time_unit": "hours"}, "time_unit must be one of"),
        ({"fps": 0}, "fps must be a positive"),
        ({"fps": 10, "time_unit": "s"}, "not both"),
        ({"pose_field": "scene"}, "pose_field='scene'"),
        ({"id_attr": "uuid"}, "id_attr='uuid'"),
        ({"group_slice": "lidar"}, "not grouped"),
    ],
)
def test_a_wrong_argument_is_named(options, message, sound):
    with pytest.raises(FixyError, match=message):
        plan(sound, **options)


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"predictions": detections(box(**FLAT))}, {}, "pred_field='predictions' holds only 2D boxes"),
        ({"ground_truth": detections(box(dimensions=[0, 0, 0]))}, {}, "label_field.*no usable 3D boxes"),
        ({"ground_truth": detections(box(rotation=[1, 0, 0, 0]))}, {}, "no usable 3D boxes.*three angles"),
        ({"ground_truth": detections(box(rotation=0.3))}, {}, "no usable 3D boxes.*three angles"),
        ({"ground_truth": detections(), "predictions": detections()}, {}, "hold no boxes"),
        (
            {"ground_truth": lambda n: detections(box(location=[1, 1.6, 9 + n], rotation=[0, 1.2, 0]))},
            {},
            "z points up",
        ),
        ({"predictions": detections(box(dimensions=[450, 180, 150]))}, {}, "usually 150 high.*metres"),
        ({"timestamp": lambda n: n}, {}, "fps for frame numbers, or time_unit"),
        ({"frame": lambda n: 30.0 * n}, {"time_field": "frame"}, "fps for frame numbers, or time_unit"),
        ({"timestamp": lambda n: n * 0.001}, {}, "Pass time_unit"),
        ({"timestamp": lambda n: 1_700_000_000 * 10**6 + n * 20 * 10**6}, {}, "Pass time_unit"),
        ({"timestamp": lambda n: datetime(2024, 1, 1, 0, 0, n)}, {"fps": 10}, "holds dates"),
        ({"timestamp": lambda n: n // 2 / 10}, {}, "scene 'a'.*scene_field.*time_field"),
        ({"timestamp": float("nan")}, {}, "time_field='timestamp' is empty on every sample"),
        ({"pose": [1.0, 2.0, 3.0]}, {"pose_field": "pose"}, "no rigid transforms"),
        ({"pose": transform(np.eye(4))}, {"pose_field": "pose", "sensor_frame": "top"}, "sensor_frame='top'"),
    ],
)
def test_data_that_cannot_be_read_is_named(fields, options, message, dataset_name):
    with pytest.raises(FixyError, match=message):
        plan(store(dataset_name, frames(**fields)), **options)


def test_empty_and_generated_views_are_refused(dataset_name):
    dataset = store(dataset_name, frames(), media_type="image")
    with pytest.raises(FixyError, match="The view is empty"):
        plan(dataset.match(F("scene") == "b"))
    with pytest.raises(FixyError, match="patches"):
        plan(dataset.to_patches("ground_truth"))
    dataset.clear()
    with pytest.raises(FixyError, match=f"dataset '{dataset_name}' is empty"):
        plan(dataset)


def test_a_view_of_camera_images_is_refused(dataset_name):
    dataset = store(dataset_name, with_cameras(frames()), slices={"camera": "image", "lidar": "3d"})
    with pytest.raises(FixyError, match=r"no point-cloud or 3D slice among \['camera'\]"):
        plan(dataset.select_group_slices("camera"))


def test_a_cameras_boxes_are_refused_as_a_source(dataset_name):
    samples = with_cameras(frames())
    for sample in samples:
        sample["on_images"] = detections(box(**FLAT)) if sample["group"]["name"] == "camera" else None
    dataset = store(dataset_name, samples, slices={"camera": "image", "lidar": "3d"})
    for options in ({"label_field": "on_images"}, {"pred_fields": "on_images"}):
        with pytest.raises(FixyError, match="'on_images' has boxes in the slice 'camera'"):
            plan(dataset, **options)


def test_two_slices_with_boxes_need_a_choice(dataset_name):
    samples = with_cameras(frames(), "front") + with_cameras(frames(), "rear")
    dataset = store(dataset_name, samples, slices={"camera": "image", "front": "point-cloud", "rear": "3d"})
    with pytest.raises(FixyError, match="Pass group_slice"):
        plan(dataset)
    assert plan(dataset, group_slice="rear").n_samples == 6
    assert plan(dataset.select_group_slices("front")).layout.group_slice == "front"


def test_two_lidars_on_one_vehicle_need_a_choice(dataset_name):
    dataset = store(dataset_name, frames(pose=transform(np.eye(4), "ego")))
    mount(dataset, lidar_front=np.eye(4), lidar_rear=np.eye(4))
    with pytest.raises(FixyError, match="Pass sensor_frame"):
        plan(dataset, pose_field="pose")
    assert plan(dataset, pose_field="pose", sensor_frame="lidar_rear").n_samples == 6


def test_a_frame_past_the_limit_is_refused(dataset_name):
    samples = frames()
    samples[2]["predictions"] = detections(*[box()] * (limits.MAX_FRAME_BOXES + 1))
    dataset = store(dataset_name, samples)
    with pytest.raises(FixyError, match=f"Sample {samples[2]['_id']} has 10,001 boxes in 'predictions'"):
        plan(dataset)


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_SCENE_FRAMES", "5 frames"), ("MAX_SCENE_BOXES", "5 boxes")]
)
def test_a_scene_past_a_limit_is_refused(limit, message, dataset_name, monkeypatch):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(FixyError, match=f"Scene 'a' is past the limit of {message}"):
        plan(store(dataset_name, frames()))


def test_scenes_outside_the_view_never_stop_learning(dataset_name, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SCENE_FRAMES", 6)
    dataset = store(dataset_name, frames(6, "good") + frames(7, "long") + frames(6, "stuck", step=0.0))
    view = dataset.match(F("scene") == "good")
    whole = plan_scenes(view, plan(view).layout, whole_dataset=True)
    assert [piece.name for piece in whole.scenes if piece.sequential] == ["good"]


def test_only_collections_are_planned():
    with pytest.raises(FixyError, match="dataset or view, not a Sample"):
        plan_scenes(fo.Sample("a.pcd"), Layout("ground_truth"))
