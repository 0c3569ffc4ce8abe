"""Point clouds, which are read only on demand and may be missing or damaged."""

import fiftyone as fo
import numpy as np
import pytest
from drive_forms import UTM, rigid
from pypcd4 import Encoding, PointCloud
from raw_samples import box, detections, frames, read, store, transform

POINTS = np.array([[1.0, 2, 3], [4, 5, 6], [-7, 8, 0.5]])


def write_pcd(path, points=POINTS):
    PointCloud.from_points(points, ("x", "y", "z"), (np.float64,) * 3).save(path, Encoding.BINARY)
    return str(path)


def test_missing_clouds_are_none_and_damaged_ones_are_counted(dataset_name, tmp_path):
    paths = [
        tmp_path / name for name in ("good.pcd", "gone.pcd", "bare.fo3d", "cut.pcd", "text.pcd", "text.fo3d")
    ]
    write_pcd(paths[0])
    fo.Scene().write(str(paths[2]))
    paths[3].write_bytes(paths[0].read_bytes()[:-24])
    paths[4].write_text("not a cloud")
    paths[5].write_text("{")
    (stored,) = read(store(dataset_name, frames(filepath=lambda n: str(paths[n]))))
    assert not stored.counts

    for _ in range(2):
        assert [stored.scene.load_points(n) is None for n in range(6)] == [False] + [True] * 5
    assert stored.counts == {"point clouds that could not be read": 3}
    assert stored.cloud_faults[0].endswith("cut.pcd: it ends after 2 of 3 points")


@pytest.mark.parametrize("cloud_in_world", [True, False])
def test_points_join_world_boxes_in_the_sensor_frame(cloud_in_world, dataset_name, tmp_path):
    pose = UTM @ rigid([0, 0, 1], [0, 0, 0])
    points = POINTS @ pose[:3, :3].T + pose[:3, 3] if cloud_in_world else POINTS
    labels = detections(box(location=(pose[:3, 3] + 5).tolist()))
    samples = frames(
        1, filepath=write_pcd(tmp_path / "a.pcd", points), pose=transform(pose), ground_truth=labels
    )
    (stored,) = read(store(dataset_name, samples), pred_fields=None, pose_field="pose")

    np.testing.assert_allclose(stored.scene.load_points(0), POINTS, atol=1e-6)
