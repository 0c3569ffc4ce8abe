"""Point clouds, which are read only on demand and may be missing or damaged."""

import fiftyone as fo
import numpy as np
import pytest
from drive_forms import UTM, rigid
from fiftyone.core.threed import Object3D
from pypcd4 import Encoding, PointCloud
from raw_samples import box, detections, frames, read, store, transform

from fiftyone_fixy import FixyError
from fiftyone_fixy.dataset.reading import read_points

POINTS = np.array([[1.0, 2, 3], [4, 5, 6], [-7, 8, 0.5]])


def write_pcd(path, points=POINTS, encoding=Encoding.BINARY):
    PointCloud.from_points(points, ("x", "y", "z"), (np.float64,) * 3).save(path, encoding)
    return str(path)


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
@pytest.mark.parametrize("count", [1, 3])
def test_pcd_encodings(encoding, count, tmp_path):
    path = write_pcd(tmp_path / "a.PCD", POINTS[:count], encoding)
    np.testing.assert_allclose(read_points(path), POINTS[:count])


def test_points_without_a_return_are_dropped(tmp_path):
    np.testing.assert_allclose(
        read_points(write_pcd(tmp_path / "a.pcd", np.vstack([POINTS, [np.nan] * 3]))), POINTS
    )


def test_clouds_in_a_scene_follow_their_nodes(tmp_path):
    write_pcd(tmp_path / "a.pcd")
    cloud = fo.PointCloud("near", "a.pcd", position=(1, 0, 0), scale=2)
    cloud.rotation = (0.3, 0, 1)
    rig = Object3D("rig", position=(0, 0, 5))
    rig.rotation = (0, 0, -0.4)
    rig.add(cloud)
    scene = fo.Scene()
    scene.add(rig, fo.PointCloud("gone", "b.pcd"), fo.PointCloud("absolute", str(tmp_path / "a.pcd")))
    scene.write(str(tmp_path / "a.fo3d"))

    placed = np.c_[POINTS, np.ones(3)] @ (rig.local_transform_matrix @ cloud.local_transform_matrix).T
    np.testing.assert_allclose(read_points(str(tmp_path / "a.fo3d")), np.vstack([placed[:, :3], POINTS]))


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
    with pytest.raises(FixyError, match=r"cut\.pcd: it ends after 2 of 3 points"):
        read_points(str(paths[3]))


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
