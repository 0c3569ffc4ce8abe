"""Poses and cameras, against OpenCV and brute force."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fiftyone_fixy.geometry import SE3, PinholeCamera

INTRINSICS = np.array([[700.0, 0, 600], [0, 710, 200], [0, 0, 1]])
LOOKING_AHEAD = SE3.from_rotation([[0, -1, 0], [0, 0, -1], [1, 0, 0]])


def camera(**lens):
    return PinholeCamera(INTRINSICS, (1200, 400), LOOKING_AHEAD, **lens)


def test_transforms_are_undone():
    rng = np.random.default_rng(0)
    poses = SE3.from_quaternion(
        Rotation.from_rotvec(rng.normal(0, 0.2, (9, 3))).as_quat(), rng.random((9, 3))
    )
    boxes = rng.uniform(0.5, 3, (9, 7))
    assert np.allclose((poses @ poses.inverse()).matrix, np.eye(4))
    assert np.allclose(poses.untransform_boxes(poses.transform_boxes(boxes)), boxes)
    assert np.allclose(poses[3].transform_points(boxes[:, :3])[3], poses.transform_points(boxes[:, :3])[3])


@pytest.mark.parametrize(
    ("distortion", "fisheye"),
    [
        ((), False),
        ((-0.2, 0.05, 0.003, -0.002, 0.01, 0.02, 0.01, 0.003), False),
        ((0.1, -0.02, 0.01, 0), True),
    ],
)
def test_points_land_where_opencv_puts_them(distortion, fisheye):
    points = np.random.default_rng(1).uniform([8, -5, -2], [30, 5, 2], (50, 3))
    project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
    seen, lens = LOOKING_AHEAD.transform_points(points)[None], np.array(distortion or [0.0] * 4)
    expected = project(seen, np.zeros(3), np.zeros(3), INTRINSICS, lens)[0].reshape(-1, 2)
    assert np.allclose(camera(distortion=distortion, fisheye=fisheye).project(points), expected)


def test_points_behind_or_folded_back_by_the_lens_are_not_seen():
    assert np.isnan(camera(distortion=(-0.3,)).project(np.array([[-5.0, 0, 0], [5, 9, 0]]))).all()


def test_a_box_that_is_partly_behind_keeps_to_its_side_of_the_image():
    beside, behind, unseen = [2, 3, 0, 10, 2, 1, 0], [-9, 0, 0, 4, 2, 1, 0], [2, 30, 0, 10, 2, 1, 0]
    outline = camera().project_boxes(np.array([beside, behind, unseen], float))
    assert np.allclose(outline[0], [0, 0, 600 - 700 * 2 / 7, 400])
    assert np.isnan(outline[1:]).all()
    assert np.isnan(camera().project_edges(np.array([beside], float))).any(axis=(2, 3)).sum() == 4
