"""Finding the sensor in a cloud that is saved in another frame."""

import numpy as np
import pandas as pd
import pytest

from fiftyone_fixy.demo import simulate_drive
from fiftyone_fixy.sensors import infer_origin

CLOUD = simulate_drive(1, frames=1).load_points(0)[:, :3]


@pytest.mark.parametrize("origin", [(0, 0, 0), (1.4, 0, 1.7), (0, 0, 1.7), (-1, 0.3, 0.9), (0, 1.2, -0.5)])
def test_beams_lead_back_to_the_sensor(origin):
    np.testing.assert_allclose(infer_origin(CLOUD + origin), origin, atol=0.2)


def test_without_beams_only_an_origin_above_the_ground_is_trusted():
    blurred = CLOUD + np.random.default_rng(0).normal(0, 0.15, CLOUD.shape)
    assert infer_origin(blurred).tolist() == [0, 0, 0]
    assert infer_origin(blurred + np.array([1.4, 0, 1.7])) is None


def test_argoverses_ego_frame(real_data):
    for path in real_data.glob("argoverse2/7fab*/sensors/lidar/*"):
        sensors = pd.read_feather(path.parents[2] / "calibration/egovehicle_SE3_sensor.feather")
        true = sensors.set_index("sensor_name").loc["up_lidar", ["tx_m", "ty_m", "tz_m"]].to_numpy(float)
        points = pd.read_feather(path)[["x", "y", "z"]].to_numpy("f4")
        np.testing.assert_allclose(infer_origin(points), true, atol=0.2)
