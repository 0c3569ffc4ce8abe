import numpy as np
import pandas as pd
import pytest
from deliveries import POINTS, START_NS, argoverse_log

from fiftyone_fixy import FixyError
from fiftyone_fixy.formats import import_argoverse
from fiftyone_fixy.formats.argoverse import Logs
from fiftyone_fixy.sensors import read_cloud


@pytest.fixture
def log(tmp_path):
    return argoverse_log(tmp_path / "sensor/val/log-1")


def test_a_log_comes_with_its_poses_points_origin_and_cameras(log, dataset_name, tmp_path):
    labels = pd.read_feather(log / "annotations.feather")
    labels.drop(columns="track_uuid").assign(log_id="log-1", score=0.5).to_feather(tmp_path / "net.feather")
    dataset = import_argoverse(log.parent.parent, dataset_name, results=[tmp_path / "net.feather", log])
    first, second = dataset
    assert (first.scene, first.source_file) == ("log-1", f"{START_NS + 1}.feather")
    assert (first.sensor_origin, second.pose.translation) == ([1.5, 0, 1.75], [101, 0, 0])
    (bus,), (found,) = second.ground_truth.detections, second.predictions.detections
    assert (bus.label, bus.original_id, bus.num_interior_pts, bus.location) == ("BUS", "u-1", 7, [19, 0, 1])
    assert (found.location, found.dimensions, found.confidence) == (bus.location, [4.4, 1.8, 1.5], 0.5)
    assert dataset.count("predictions_log_1.detections") == 2
    assert np.array_equal(read_cloud(first.filepath).with_intensity(), POINTS)

    assert list(dataset.get_group(second.group.id)) == ["lidar"]  # its nearest image is 80 ms old
    image = dataset.get_group(first.group.id)["ring"]
    assert image.extrinsics.translation == pytest.approx([0.2, 0, 1])  # the vehicle moved on for 20 ms


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-40]), "Cannot read .*annotations.feather"),
        (lambda path: pd.read_feather(path).drop(columns="qz").to_feather(path), "'qz' is missing"),
        (lambda path: pd.read_feather(path).assign(tx_m=[1, None]).to_feather(path), "row 1 has no number"),
    ],
)
def test_a_broken_file_is_named(log, spoil, message):
    spoil(log / "annotations.feather")
    with pytest.raises(FixyError, match=message):
        list(Logs(log))


def test_a_log_as_another_tool_saves_it(tmp_path):
    def edit(path, change):
        change(pd.read_feather(path)).to_feather(path)

    argoverse_log(log := tmp_path / "log")
    edit(log / "annotations.feather", lambda table: table.assign(speed=[[1.5, 2.0]] * len(table)))
    for sweep in log.glob("sensors/lidar/*"):
        edit(sweep, lambda table: table.drop(columns="intensity"))
    dataset = import_argoverse(log, None, media_dir=tmp_path / "media")
    assert dataset.first().ground_truth.detections[0].speed == [1.5, 2.0]
    assert list(tmp_path.rglob("*.pcd"))
    edit(log / "annotations.feather", lambda table: table.astype({"timestamp_ns": float}))
    with pytest.raises(FixyError, match="timestamp_ns must be whole numbers"):
        import_argoverse(log, None)
