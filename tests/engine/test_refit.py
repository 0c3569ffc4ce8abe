"""An auditor's box steers its object: size and front throughout, the place only where it stands."""

import numpy as np
import pytest

from fiftyone_fixy.estimate import refit
from fiftyone_fixy.geometry import SE3

TIME_S = np.arange(60) / 10
POSES = SE3.from_quaternion(
    np.column_stack([0 * TIME_S, 0 * TIME_S, 0.05 * TIME_S, 1 + 0 * TIME_S]),
    np.outer(TIME_S, [6, 0, 0]) + np.array([587_000, 4_141_000, 30]),
)


def car(speed_mps=0.0):
    world = np.tile([587_020, 4_141_005, 29, 4.5, 1.8, 1.5, 0.0], (len(TIME_S), 1))
    world[:, 0] += speed_mps * TIME_S
    return world


def adjusted(world, right, frames, columns=slice(None)):
    boxes, given = POSES.untransform_boxes(world), np.full(world.shape, np.nan)
    for frame in frames:
        given[frame, columns] = POSES.untransform_boxes(right)[frame, columns]
    return POSES.transform_boxes(refit(TIME_S, boxes, POSES.matrix, given))


@pytest.mark.parametrize("speed_mps", [0, 8])
def test_a_face_that_is_dragged_moves_in_every_frame(speed_mps):
    short = car(speed_mps) - [0.5, 0, 0, 1, 0, 0, 0]
    assert adjusted(short, car(speed_mps), [12]) == pytest.approx(car(speed_mps), abs=0.02)


def test_a_size_alone_moves_no_centre():
    assert adjusted(car(8) + np.eye(7)[3], car(8), [5], slice(3, 6)) == pytest.approx(car(8), abs=1e-6)


def test_the_place_of_what_stands_holds_throughout():
    assert adjusted(np.add(car(), [0, 0.8, 0.3, 0, 0, 0, 0.2]), car(), [50]) == pytest.approx(car(), abs=0.02)


def test_the_place_of_what_moves_fades():
    off = np.abs(adjusted(car(8) + np.eye(7)[1], car(8), [5]) - car(8))[:, 1]
    assert off[5] == pytest.approx(0, abs=1e-6)
    assert off[45:] == pytest.approx(1, abs=1e-6)
    assert np.abs(np.diff(off)).max() < 0.2


def test_putting_one_stray_box_back_moves_no_other():
    stray = car()
    stray[20, 1] += 1.2
    assert adjusted(stray, car(), [20]) == pytest.approx(car(), abs=0.02)


def test_a_front_holds_throughout():
    reversed_ = car(8)
    reversed_[:40, 6] += np.pi
    assert np.cos(adjusted(reversed_, car(8), [3], 6)[:, 6]) == pytest.approx(1)


def test_a_single_box_becomes_the_one_given():
    given = np.array([[1, 2, 3, 4, 2, 1.5, 0.3]])
    assert refit(np.zeros(1), np.ones((1, 7)), None, given) == pytest.approx(given)
