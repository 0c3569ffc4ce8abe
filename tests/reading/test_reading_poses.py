"""Poses that are missing or broken, and boxes in world coordinates."""

import numpy as np
import pytest
from drive_forms import UTM, clean_samples, mount, move_to_world, rigid
from raw_samples import box, detections, frames, plan, read, store, transform

from fiftyone_fixy.dataset.reading.poses import pose_matrix


def turning(n):
    return rigid([0, 0, 0.05 * n], [2.0 * n, 0, 0])


def test_short_gaps_in_the_poses_are_bridged(dataset_name):
    samples = frames(8, pose=lambda n: transform(turning(n)))
    samples[0]["pose"] = samples[3]["pose"] = None
    samples[7]["pose"]["quaternion"] = [0, 0, 0, 0]
    (stored,) = read(store(dataset_name, samples), pose_field="pose", in_world=False)

    np.testing.assert_allclose(
        stored.scene.frames.world_from_frame, [turning(n) for n in range(8)], atol=1e-9
    )
    assert stored.counts == {"missing poses interpolated": 3}


def test_some_scenes_may_lack_poses(dataset_name):
    samples = frames(scene="a", pose=transform(UTM)) + frames(scene="b", pose=None)
    samples += frames(scene="c", step=0.5, pose=lambda n: transform(UTM) if n < 2 else None)
    scenes = read(store(dataset_name, samples), pose_field="pose")

    assert [stored.scene.frames.world_from_frame is None for stored in scenes] == [False, True, True]
    assert [stored.counts["scenes without poses"] for stored in scenes] == [0, 1, 1]


@pytest.mark.parametrize("pose", [None, transform(np.eye(4))])
def test_world_boxes_without_real_poses_stay_in_the_world(pose, dataset_name):
    samples = [sample | {"pose": pose} for sample in move_to_world(clean_samples(), UTM)]
    dataset = store(dataset_name, samples)
    options = {"pose_field": "pose"} if pose else {}
    scene = read(dataset, **options)[0].scene

    assert scene.in_world and scene.frames.world_from_frame is None
    assert scene.boxes.shape[:, 1].min() > 5e6
    assert any("world coordinates" in note for note in plan(dataset, **options).notes)


def test_boxes_that_leave_the_origin_behind_are_in_the_world(dataset_name):
    def street(n):
        return detections(box(10.0 * n), box(10.0 * n + 30))

    dataset = store(dataset_name, frames(20, step=0.5, ground_truth=street, predictions=street))
    assert plan(dataset).layout.in_world is True
    assert plan(dataset, in_world=False).layout.in_world is False


def test_a_view_of_a_waiting_ego_is_read_like_the_rest_of_its_dataset(dataset_name):
    waiting = frames(scene="a", pose=transform(rigid([0, 0, 1], [0, 0, 0])))
    far = frames(scene="b", pose=transform(rigid([0, 0, 1], [200, 0, 0])))
    dataset = store(dataset_name, move_to_world(waiting + far, np.eye(4)))
    assert plan(dataset.match({"scene": "a"}), pose_field="pose").layout.in_world is True


def test_a_convoy_is_not_taken_for_parked_cars_in_the_world(dataset_name):
    samples = frames(
        20,
        pose=lambda n: transform(rigid([0, 0, 0], [1.5 * n, 0, 0])),
        ground_truth=lambda n: detections(box(20.0, index=1)),
        predictions=lambda n: detections(box(20.1)),
    )
    assert plan(store(dataset_name, samples), pose_field="pose").layout.in_world is False


def test_a_pose_may_refer_to_a_static_transform(dataset_name):
    dataset = store(dataset_name, frames(pose={"_cls": "StaticTransformRef", "ref": "lidar::ego"}))
    (stored,) = read(mount(dataset, lidar=turning(2)), pose_field="pose")
    np.testing.assert_allclose(stored.scene.frames.world_from_frame, [turning(2)] * 6, atol=1e-12)


def test_pose_matrices_are_rigid_or_nothing():
    pose = turning(3)
    np.testing.assert_array_equal(pose_matrix(pose.T.ravel().tolist()), pose)
    np.testing.assert_array_equal(pose_matrix({"_cls": "StaticTransform"}), np.eye(4))
    for value in (
        None,
        "pose",
        [1.0] * 16,
        2 * pose,
        pose @ np.diag([1, 1, -1, 1]),
        {"rotation": [1, 0, 0, 0]},
    ):
        assert pose_matrix(value) is None
