import json

import numpy as np
import pytest
from deliveries import BOX, POINTS, edit_json, nuscenes_tables, save_cloud, save_image
from pypcd4 import PointCloud

from fiftyone_fixy import FixyError
from fiftyone_fixy.formats import import_nuscenes
from fiftyone_fixy.formats.nuscenes.reading import KeyFrames


@pytest.fixture
def root(tmp_path):
    return nuscenes_tables(tmp_path / "data")


def write(path, content):
    path.write_text(json.dumps(content))
    return path


@pytest.mark.parametrize("lidar_folder", ["lidar", "train_lidar"])
def test_key_frames_land_in_the_lidar_frame(root, lidar_folder, dataset_name, tmp_path):
    (root / lidar_folder).mkdir()
    np.array([[3, 19, -1, 40, 7]], np.float32).tofile(root / lidar_folder / "s1.bin")
    found = {**BOX, "detection_name": "car", "detection_score": 0.8}
    results = write(root / "net.json", {"results": {"s1": [found], "s2": [], "elsewhere": [found]}})
    dataset = import_nuscenes(root, dataset_name, results=results, media_dir=tmp_path / "media")

    assert dataset.values("sample_token") == ["s1", "s2", "s3"]
    first, second, unlabelled = dataset
    assert (first.scene, first.timestamp) == ("scene-1", 1532402927.5)
    label, later = first.ground_truth.detections[0], second.ground_truth.detections[0]
    assert label.location == pytest.approx([3, 19, -1]) and later.location == pytest.approx([3, 14, -1])
    assert label.dimensions == [4.4, 1.8, 1.5] and label.rotation == pytest.approx([0, 0, np.pi / 2])
    assert (label.label, label.token, label.original_id, label.num_lidar_pts) == (
        "vehicle.car",
        "as1",
        "i",
        9,
    )
    assert label.index == later.index is not None
    assert second.pose.transform_matrix @ [*later.location, 1] == pytest.approx([103, 220, 1, 1])
    assert dataset.values("predictions.detections.confidence") == [[0.8], [], None]
    assert unlabelled.ground_truth is None
    assert PointCloud.from_path(next(tmp_path.rglob("*.pcd"))).numpy().tolist() == [[3, 19, -1, 40]]


def test_tracking_results_and_lyft_lists_are_read(root):
    tracked = [{**BOX, "tracking_name": "car", "tracking_score": 0.5, "tracking_id": n} for n in ("x", "y")]
    results = {
        "tracker": write(root / "t.json", {"results": {"s1": tracked, "s2": tracked[1:]}}),
        "lyft": write(root / "l.json", [{**BOX, "sample_token": "s2", "name": "bus", "score": 0.25}]),
    }
    (drive,) = KeyFrames(root / "train_data", results=results, scenes=["scene-1"])
    tracker, lyft = (drive.scene.boxes.take(drive.scene.boxes.source == source) for source in (1, 2))
    assert tracker.identity.tolist() == [0, 1, 1]
    assert (lyft.frame[0], drive.scene.classes[lyft.class_code[0]], lyft.confidence[0]) == (1, "bus", 0.25)
    assert drive.scene.frames.known.all()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_tables_saved_on_windows_read_the_same(root, encoding):
    clean = next(iter(KeyFrames(root))).scene.boxes.shape
    for path in root.rglob("*.json"):
        path.write_text(path.read_text(), encoding, newline="\r\n")
    assert np.array_equal(next(iter(KeyFrames(root))).scene.boxes.shape, clean)


@pytest.mark.parametrize(
    ("table", "spoil", "message"),
    [
        ("sample", lambda text: text[:70], r"sample.json, line 5, column \d+: .*cut short"),
        (
            "sample_annotation",
            lambda text: text.replace("1.8,", ""),
            r"record 1 \(token as1\): 'size' should",
        ),
        (
            "sample_annotation",
            lambda text: text.replace('"s2"', '"s9"'),
            r"record 2 .*'s9' is not in sample.json",
        ),
        ("ego_pose", lambda text: text.replace("205", "NaN"), r"ego_pose.json, record 2 .*'translation'"),
        ("category", lambda text: text.replace("name", "title"), r"category.json, record 1 .*'name' should"),
        ("sensor", lambda text: text.replace("LIDAR_TOP", "RADAR"), r"no key frames of a lidar"),
        ("instance", lambda text: "{}", r"instance.json should hold a list of records"),
    ],
)
def test_a_broken_table_is_named_with_the_place(root, table, spoil, message):
    path = root / "train_data" / f"{table}.json"
    path.write_text(spoil(path.read_text()))
    with pytest.raises(FixyError, match=message):
        KeyFrames(root)


def test_ambiguous_or_foreign_input_is_refused(root):
    with pytest.raises(FixyError, match="another split"):
        KeyFrames(root, results=write(root / "net.json", {"results": {"elsewhere": []}}))
    (root / "test_data").mkdir()
    write(root / "test_data/sample.json", [])
    with pytest.raises(FixyError, match=r"several versions \(test_data, train_data\)"):
        KeyFrames(root)
    assert KeyFrames(root, version="train_data").names == ["scene-1", "scene-2"]


def test_another_lidar_with_pcd_sweeps(root):
    edit_json(
        root / "train_data/sensor.json", lambda sensors: sensors[0].update(channel="roof", modality="lidar")
    )
    edit_json(root / "train_data/sample_data.json", lambda data: data[0].update(filename="lidar/s1.pcd"))
    save_cloud(root / "lidar/s1.pcd")
    assert np.array_equal(next(iter(KeyFrames(root))).scene.load_points(0), POINTS)

    edit_json(root / "train_data/sensor.json", lambda sensors: sensors[1].update(modality="lidar"))
    with pytest.raises(FixyError, match=r"several lidars \(CAM_FRONT, roof\)"):
        KeyFrames(root)
    edit_json(root / "train_data/sample_data.json", lambda data: data[0].update(filename="../s1.pcd"))
    with pytest.raises(FixyError, match="leads out of"):
        list(KeyFrames(root, channel="roof"))


def test_a_camera_is_placed_by_the_pose_at_its_own_time_and_attributes_are_named(root):
    tables = root / "train_data"
    edit_json(tables / "sensor.json", lambda sensors: sensors[1].update(modality="camera"))
    edit_json(
        tables / "calibrated_sensor.json",
        lambda mounts: mounts[1].update(camera_intrinsic=np.diag([50, 50, 1]).tolist()),
    )
    edit_json(tables / "sample_data.json", lambda data: data[3].update(filename="a.jpg", ego_pose_token="s2"))
    edit_json(
        tables / "sample_annotation.json", lambda a: a[0].update(visibility_token="4", attribute_tokens=["p"])
    )
    write(tables / "visibility.json", [{"token": "4", "level": "v80-100"}])
    write(tables / "attribute.json", [{"token": "p", "name": "vehicle.parked"}])
    save_image(root / "a.jpg")
    scene = next(iter(KeyFrames(root))).scene
    ((first, second),) = (camera.calibration for camera in scene.cameras)
    assert first.camera_from_frame.translation == pytest.approx([0, -5, 0]) and second is None
    assert scene.boxes.attributes["visibility"].tolist() == ["v80-100", None]
    assert scene.boxes.attributes["attribute_names"].tolist() == [["vehicle.parked"], None]


def test_poses_that_are_all_the_identity_are_no_poses(root):
    unknown = {"translation": [0, 0, 0], "rotation": [1, 0, 0, 0]}
    edit_json(root / "train_data/ego_pose.json", lambda poses: [pose.update(unknown) for pose in poses[:2]])
    assert [recording.world_from_frame is None for recording in KeyFrames(root)] == [True, False]
