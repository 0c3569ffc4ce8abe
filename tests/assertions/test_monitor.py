from dataclasses import replace

import fiftyone as fo
import numpy as np
import pytest
from checked_datasets import FRAMES, GAP, KITTI_PLACE, ORDER, cuboid, output, rectangle

from fiftyone_fixy import FixyError, Monitor, run_assertions
from fiftyone_fixy.assertions import consistency
from fiftyone_fixy.dataset.ingest import ingest_scenes
from fiftyone_fixy.demo import Detector, simulate_drives


@pytest.mark.slow
@pytest.mark.parametrize("objects", [1, 10])
def test_the_stream_flags_the_same_as_the_batch_run(dataset_name, tmp_path, objects):
    detector = replace(Detector(), miss_rate=0.2, ghosts_per_frame=0.5)
    drives = simulate_drives(2, frames=40, objects=objects, detectors=(detector,), lidar=False)
    dataset = ingest_scenes(drives, dataset_name, media_dir=tmp_path)
    assertions = ["flicker", "appear", "multibox", consistency("track", ["label"], vote_s=1)]
    run_assertions(dataset, assertions=assertions, pose_field="pose", min_confidence=0.2, **ORDER)

    monitor, reports = Monitor(assertions, min_confidence=0.2), []
    for scene in dataset.distinct("scene"):
        for sample in dataset.match({"scene": scene}).sort_by("timestamp"):
            reports += monitor.step(sample.predictions, sample.timestamp, input=sample, pose=sample.pose)
        reports += monitor.flush()
    assert len(reports) == 80
    for report in reports:
        assert report.severity == {name: report.frame.input[f"assertions_{name}"] for name in report.severity}
    assert monitor.rates["appear"] == dataset.match({"assertions_appear": {"$gt": 0}}).count() / 80 > 0


@pytest.mark.parametrize("make", [cuboid, rectangle])
def test_a_wrapped_predict_function_answers_as_before_and_calls_back(make):
    alarms = []
    monitor = Monitor(on_hit=alarms.append)
    predict = monitor.wrap(lambda frame, make: output(frame, make))
    answers = [predict(frame, make=make, time_s=frame / 10) for frame in range(FRAMES + 4)]
    assert len(answers[0].detections) == 1
    assert [(report.frame.input, report.hits[0].assertion) for report in alarms] == [(GAP, "flicker")]
    monitor.flush()
    assert monitor.rates == {"flicker": 1 / 16, "appear": 1 / 16, "multibox": 0}


def test_a_stream_of_images_may_start_with_nothing_in_sight():
    monitor = Monitor()
    for frame, boxes in enumerate([[], [rectangle(10)], [], []]):
        monitor.step(fo.Detections(detections=boxes), frame / 10)
    assert [report.severity["appear"] for report in monitor.flush()] == [0, 1, 0, 0]


@pytest.mark.parametrize("inverted", [False, True])
def test_a_pose_may_point_either_way_as_in_a_dataset(inverted):
    pose = fo.StaticTransform(source_frame="lidar", target_frame="world", translation=[5.0, 0, 0])
    (report,) = Monitor("multibox").step(fo.Detections(), pose=pose.inverse() if inverted else pose)
    assert report.frame.pose[:3, 3] == pytest.approx([5, 0, 0])


def test_image_boxes_that_carry_a_3d_place_stay_2d():
    (report,) = Monitor("multibox").step(fo.Detections(detections=[rectangle(10, **KITTI_PLACE)]))
    assert report.frame.output.box.shape == (1, 4)


def test_without_times_it_uses_the_clock():
    monitor = Monitor("multibox")
    pile = fo.Detections(detections=[cuboid(10)] * 3)
    assert [len(monitor.step(pile)[0].hits) for _ in range(3)] == [1, 1, 1]


def test_a_live_camera():
    axes = [[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]]
    lens = fo.PinholeCameraIntrinsics(fx=500, fy=500, cx=500, cy=250)
    camera = fo.CameraProjector(
        lens, fo.StaticTransform.from_matrix(np.array(axes, float), "camera", "lidar")
    )
    monitor = Monitor("sensor_agreement", camera=camera, image_size=(1000, 500))
    lidar = fo.Detections(detections=[cuboid(20)])
    seen = fo.Detections(detections=[fo.Detection(bounding_box=[0.475, 0.51, 0.05, 0.09])])
    assert [len(monitor.step(lidar, camera_output=o)[0].hits) for o in (seen, fo.Detections())] == [0, 1]


def test_bad_input():
    with pytest.raises(FixyError, match="not dict"):
        Monitor().step({"boxes": []})
    with pytest.raises(FixyError, match="rigid"):
        Monitor().step(fo.Detections(), pose=np.zeros((4, 4)))
    with pytest.raises(FixyError, match="seconds"):
        Monitor().step(fo.Detections(), "noon")
