"""The ground, rays, clusters and outlines of single clouds, on made-up terrain."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fiftyone_fixy.sensors.clusters import find_clusters, find_columns
from fiftyone_fixy.sensors.outlines import measure_outlines
from fiftyone_fixy.sensors.rays import trace_rays
from fiftyone_fixy.sensors.sweep import Sweep

GROUND_Z = -1.8


def cast(box):
    """A spinning lidar's view of level ground with one box on it."""
    bearing, slope = np.meshgrid(np.radians(np.arange(0, 360, 0.3)), np.arange(-0.4, -0.015, 0.008))
    way = np.stack([np.cos(bearing), np.sin(bearing), slope], -1).reshape(-1, 3)
    cos, sin = np.cos(box[6]), np.sin(box[6])
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    with np.errstate(divide="ignore"):
        ends = np.array([(box[:3] @ turn + side * box[3:6] / 2) / (way @ turn) for side in (-1, 1)])
    enters, leaves = ends.min(axis=0).max(axis=1), ends.max(axis=0).min(axis=1)
    return way * np.where((enters < leaves) & (enters > 0), enters, GROUND_Z / way[:, 2])[:, None]


def car(range_m, bearing, yaw):
    return np.array(
        [range_m * np.cos(bearing), range_m * np.sin(bearing), GROUND_Z + 0.75, 4.4, 1.8, 1.5, yaw]
    )


@pytest.mark.parametrize("mount_m", [0.5, 1.8, 6.0])
def test_the_ground_follows_a_hill_and_ignores_roofs_and_reflections(mount_m):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-50, 50, (2, 30_000))
    true = 0.06 * x + 0.4 * np.sin(y / 15) - mount_m
    z = true + np.where((np.abs(x - 20) < 2.5) & (np.abs(y) < 1), 1.4, 0)
    z[:30] -= 3
    sweep = Sweep.of(np.column_stack([x, y, z]), np.zeros(3), 60)
    assert np.quantile(np.abs(sweep.ground.z_at(x, y) - true), 0.99) < 0.25


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.floats(8, 25), st.floats(-np.pi, np.pi), st.floats(-np.pi, np.pi))
def test_rays_stop_in_a_car_cross_the_air_opposite_and_miss_its_shadow(range_m, bearing, yaw):
    box = car(range_m, bearing, yaw)
    shadow = car(range_m + 4, bearing, yaw) * [1, 1, 1, 0.1, 0.1, 0.3, 1] - [0, 0, 0.4, 0, 0, 0, 0]
    sweep = Sweep.of(cast(box), np.zeros(3), 40)
    on_car, in_air, hidden = trace_rays(sweep, np.array([box, car(range_m, bearing + np.pi, yaw), shadow]))
    assert on_car[0] > 30 and on_car[1] == 0
    assert in_air[0] == 0 and in_air[1] > 10
    assert hidden.sum() == 0


def test_an_outline_shows_a_turn_and_which_sides_are_hidden():
    box = car(12, 0.6, 0)
    sweep = Sweep.of(cast(box), np.zeros(3), 40)
    columns = find_columns(sweep, 40)
    assert len(find_clusters(columns, 8).count) >= 1
    (outline,) = measure_outlines(sweep, columns, box[None] + [0, 0, 0, 0, 0, 0, 0.4], rays=True)
    assert outline["axes"] == pytest.approx(-0.4, abs=0.03)
    np.testing.assert_allclose(outline["solid"], [[2.2, 0.9]] * 2, atol=0.2)
    assert (outline["free"][0] - outline["solid"][0] < 0.2).all()
    assert (outline["free"][1] - outline["solid"][1] > 0.2).all()
    assert (outline["top"], outline["floor"]) == pytest.approx((1.5, 0), abs=0.1)


def outline_of(label, *things):
    clouds = np.array([cast(thing) for thing in things])
    nearest = clouds[np.linalg.norm(clouds, axis=2).argmin(axis=0), np.arange(clouds.shape[1])]
    sweep = Sweep.of(nearest, np.zeros(3), 40)
    return measure_outlines(sweep, find_columns(sweep, 40), np.atleast_2d(label), rays=True)


def standing(x, y, length, width, height):
    return np.array([x, y, GROUND_Z + height / 2, length, width, height, 0])


@pytest.mark.parametrize("apart_m", [0.7, 1.2])
def test_a_pole_keeps_its_points_from_the_bollard_beside_it(apart_m):
    bollard, pole = standing(6, 0, 0.2, 0.2, 0.7), standing(6, apart_m, 0.3, 0.3, 4)
    (outline,) = outline_of(bollard + np.array([0, 0, 0, 0.2, 0.2, 0, 0]), bollard, pole)
    assert np.abs(outline["solid"]).max() < 0.2 and outline["top"] < 0.8


def test_a_label_that_reaches_into_its_neighbour_takes_none_of_its_points():
    van, person = standing(12, 0, 4.4, 1.8, 1.5), standing(9.2, 0, 0.4, 0.4, 1.5)
    reaching = person + np.array([0.2, 0, 0, 0.7, 0.2, 0, 0])
    alone, beside = outline_of(reaching, person)[0], outline_of(np.array([reaching, van]), person, van)[0]
    np.testing.assert_allclose(beside["solid"], alone["solid"], atol=0.05)
