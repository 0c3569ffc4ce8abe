import shutil

import fiftyone as fo
import numpy as np
import pandas as pd
import pytest
from deliveries import CALIBRATION, LABELS, OXTS, POINTS, kitti_objects, kitti_sequence, save_image
from PIL import Image
from pypcd4 import PointCloud

from fiftyone_fixy import FixyError
from fiftyone_fixy.formats import import_kitti
from fiftyone_fixy.formats.kitti import read_sequences

RESULTS = """0 -1 Car -1 -1 0 0 0 0 0 1.5 1.8 4.4 2.1 1.7 20 0 7.5
0 -1 Car -1 -1 0 0 0 0 0 1.5 1.8 4.4 -15 1.7 30 0 -0.5
1 -1 Car -1 -1 0 0 0 0 0 1.5 1.8 4.4 -15 1.7 30 0 -0.5
"""
IMAGE_RESULTS = """0 -1 Car -1 -1 -10 150 150 250 250 -1 -1 -1 -1000 -1000 -1000 -10 0.6
0 -1 Car -1 -1 -10 600 170 720 240 -1 -1 -1 -1000 -1000 -1000 -10 0.9
"""


@pytest.fixture
def kitti(tmp_path):
    root = kitti_sequence(tmp_path / "kitti")
    for folder, text in {"net": RESULTS, "Other.Net/data": RESULTS, "cam": IMAGE_RESULTS}.items():
        (root / folder).mkdir(parents=True)
        (root / folder / "0003.txt").write_text(text)
    return root


def test_boxes_poses_and_points_land_in_the_lidar_frame(kitti, dataset_name, tmp_path):
    before = set(kitti.rglob("*"))
    results = [kitti / "net", kitti / "Other.Net"]
    dataset = import_kitti(kitti, dataset_name, results=results, media_dir=tmp_path / "media")
    assert set(kitti.rglob("*")) == before
    assert dataset.values(["scene", "timestamp"]) == (["0003"] * 4, [0, 0.1, 0.2, 0.3])

    first, second, third, _ = dataset
    (car,) = first.ground_truth.detections
    assert (car.label, car.index, car.occluded, car.dimensions) == ("Car", 4, 1, [4.4, 1.8, 1.5])
    assert car.location == pytest.approx([20.3, -2, -0.95])
    assert car.rotation == pytest.approx([0, 0, -np.pi / 2])
    assert third.ground_truth.detections[0].rotation == pytest.approx([0, 0, 0], abs=1e-6)
    assert second.ground_truth.detections == []
    assert second.pose.transform_matrix @ [10, 0, 0, 1] == pytest.approx([0, 11.913, 0.5, 1], abs=1e-3)
    assert dataset.values("predictions.detections.ignore") == [[None, True], [None], [], []]
    assert first.predictions_other_net.detections[0].confidence == 7.5

    assert [len(fo.Scene.from_fo3d(sample.filepath).get_asset_paths()) for sample in dataset] == [0, 1, 0, 0]
    assert np.array_equal(PointCloud.from_path(next(tmp_path.rglob("*.pcd"))).numpy(), POINTS)


def test_the_camera_slice_projects_as_p2_does(kitti, dataset_name, tmp_path):
    picture = kitti / "training/image_02/0003/000000.png"
    picture.parent.mkdir(parents=True)
    Image.new("RGB", (1200, 400)).save(picture)
    dataset = import_kitti(kitti, dataset_name, camera_results=kitti / "cam", media_dir=tmp_path / "media")
    assert dataset.group_slice == "lidar"
    lidar = dataset.first()
    camera = dataset.get_group(lidar.group.id)["camera"]
    projector = fo.CameraProjector(
        dataset.resolve_intrinsics(camera), dataset.resolve_transformation(camera, "camera", "lidar")
    )
    pixel = projector.project(np.array([lidar.ground_truth.detections[0].location]), in_camera_frame=False)
    assert pixel[0] == pytest.approx([600 + (700 * 2 + 42) / 20, 180 + 700 * 0.95 / 20])
    assert [box.get_attribute_value("ignore", False) for box in camera.predictions_2d.detections] == [
        True,
        False,
    ]
    assert camera.ground_truth_2d.detections[1].bounding_box == pytest.approx([0.5, 0.425, 0.1, 0.175])

    paths = dataset.select_group_slices("camera").values("filepath")
    assert paths[0] == str(picture) and Image.open(paths[1]).size == (1200, 400)


def test_a_sequence_without_labels_or_poses_is_unlabelled_not_empty(kitti, dataset_name, tmp_path):
    for folder in ("label_02", "oxts"):
        shutil.rmtree(kitti / "training" / folder)
    dataset = import_kitti(kitti, dataset_name, results={"net": kitti / "net"}, media_dir=tmp_path)
    assert dataset.values("ground_truth") == [None, None] and dataset.count("net.detections") == 3
    assert not dataset.has_field("pose")


def read(kitti):
    (drive,) = read_sequences(kitti, results=kitti / "net")
    boxes = drive.scene.boxes
    return [column.tolist() for column in (boxes.shape, boxes.ignored, drive.scene.frames.world_from_frame)]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r").rstrip(),
        lambda text: text.replace("\n", "  \n\n \n"),
        lambda text: "Export 2024, batch 3\n\nFRAME ID TYPE\n" + text,
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", ","),
        lambda text: text.replace(" ", ", "),
        lambda text: text.replace(".", ","),
        lambda text: text.replace(".", ",").replace(" ", ";").replace("\n", ";\n;;;\n"),
        lambda text: text.replace("R_rect", "R0_rect:").replace("velo_cam", "velo_to_cam:").upper(),
    ],
)
def test_files_as_people_save_them_read_the_same(kitti, save):
    clean = read(kitti)
    for path in kitti.rglob("*.txt"):
        path.write_bytes(save(path.read_text()).encode())
    assert read(kitti) == clean


@pytest.mark.parametrize(
    ("folder", "text", "message"),
    [
        ("training/label_02", LABELS[:-20], r"label_02.0003.txt, line 3: expected 17 values but found 13"),
        ("training/label_02", LABELS.replace("1.7 18", "1.7 l8"), r"line 3: 'l8' is not a number"),
        ("training/label_02", LABELS.replace("1.7 18", "1.7 nan"), r"line 3: 'nan' is not a number"),
        ("training/label_02", "x" + LABELS, r"line 1: 'x0' is not a number"),
        ("training/label_02", LABELS.replace("2 4 Car", "-2 4 Car"), r"line 3: .* not a frame number"),
        ("training/label_02", "", r"0003.txt is empty"),
        ("training/label_02", "<html>Not found</html>", r"0003.txt, line 1: expected rows of numbers"),
        ("training/calib", CALIBRATION.split("Tr_velo")[0], r"calib.0003.txt has no Tr_velo_cam line"),
        ("training/calib", CALIBRATION[:-9], r"calib.0003.txt, line 4: expected 12 values"),
        ("training/oxts", OXTS[: len(OXTS) // 2], r"line 3: frame 2 has no pose, as .*oxts.0003.txt ends"),
        ("net", RESULTS[:-6], r"net.0003.txt, line 3: expected 18 values but found 17"),
        ("net", IMAGE_RESULTS, r"net.0003.txt holds only 2D boxes.*camera_results"),
    ],
)
def test_a_broken_file_is_named_with_the_place(kitti, folder, text, message):
    (kitti / folder / "0003.txt").write_text(text)
    with pytest.raises(FixyError, match=message):
        read(kitti)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sequences": [3, 7]}, "no sequence '0007'. There are: 0003"),
        ({"results": "nowhere"}, "no file or folder .*nowhere"),
        ({"results": {"ground_truth": "net"}}, "cannot name a field"),
        ({"results": "training"}, "training has no results"),
    ],
)
def test_wrong_arguments_are_named(kitti, options, message, monkeypatch):
    monkeypatch.chdir(kitti)
    with pytest.raises(FixyError, match=message):
        read_sequences(kitti, **options)


def test_a_fault_in_a_later_sequence_leaves_nothing_behind(kitti, dataset_name, tmp_path):
    (kitti / "training/label_02/0004.txt").write_text(LABELS)
    datasets = fo.list_datasets()
    with pytest.raises(FixyError, match=r"Cannot read .*calib.0004.txt"):
        import_kitti(kitti, dataset_name, media_dir=tmp_path / "media")
    assert fo.list_datasets() == datasets and not list((tmp_path / "media").iterdir())


def test_a_cloud_that_is_cut_short_is_reported_and_left_out(kitti, caplog):
    (kitti / "training/velodyne/0003/000001.bin").write_bytes(POINTS.tobytes()[:-3])
    (drive,) = read_sequences(kitti)
    assert drive.scene.load_points(1) is None
    assert "000001.bin: its 29 bytes are not whole points" in caplog.text


def test_an_empty_results_file_is_no_evidence_against_the_labels(kitti, caplog):
    (kitti / "net/0003.txt").write_text("")
    (drive,) = read_sequences(kitti, results=kitti / "net")
    assert drive.scene.frames.known.tolist() == [[True, False]] * 4
    assert "0003.txt is empty" in caplog.text


def test_labels_that_stop_long_before_the_drive_does_are_reported(kitti, caplog):
    (kitti / "training/oxts/0003.txt").write_text(OXTS * 5)
    read(kitti)
    assert "0003.txt has no labels after frame 2 of 20" in caplog.text


def test_a_result_on_a_label_counts_even_inside_a_dont_care_region(kitti):
    (kitti / "training/label_02/0003.txt").write_text(LABELS.replace("100 100 400 300", "0 0 1242 375"))
    (kitti / "net/0003.txt").write_text(
        RESULTS.replace("2.1 1.7", "2.9 1.7").splitlines()[0] + "\n" + RESULTS
    )
    (drive,) = read_sequences(kitti, results=kitti / "net", camera_results=kitti / "cam")
    assert drive.scene.boxes.ignored[~drive.scene.human].tolist() == [True, False, True, False]
    assert drive.scene.cameras[0].detections["predictions_2d"].ignored.tolist() == [True, False]


def test_a_table_of_results_is_ignored_in_dont_care_regions_too(kitti):
    size = {"z": -1, "l": 4.4, "w": 1.8, "h": 1.5, "yaw": 0, "score": 1}
    table = pd.DataFrame({"scene": 3, "frame": 0, "label": "Car", "x": [20, 30], "y": [-2, 15], **size})
    (drive,) = read_sequences(kitti, results=table)
    assert drive.scene.boxes.ignored[~drive.scene.human].tolist() == [False, True]


def test_each_camera_with_images_is_a_slice_unless_declined(kitti):
    def cameras(**options):
        (drive,) = read_sequences(kitti, **options)
        return {camera.name: [bool(path) for path in camera.image_path] for camera in drive.scene.cameras}

    assert cameras() == {}
    (kitti / "training/calib/0003.txt").write_text(CALIBRATION + "P3: 700 0 600 -340 0 700 180 0 0 0 1 0")
    save_image(kitti / "training/image_02/0003/000000.jpg")
    save_image(kitti / "training/image_03/0003/000001.png")
    assert cameras() == {"camera": [True, False, False, False], "camera_right": [False, True, False, False]}
    assert cameras(camera=False) == {}


def test_the_object_layout_gives_unrelated_frames(tmp_path):
    rows = (kitti_objects(tmp_path) / "label_2/000007.txt").read_text()
    (tmp_path / "net").mkdir()
    for name in ("000007", "000008"):
        (tmp_path / f"net/{name}.txt").write_text(rows.replace("\n", " 0.5\n"))
    first, empty = (
        drive.scene for drive in read_sequences(tmp_path, results=tmp_path / "net", sequences=[7, 8])
    )
    assert (first.name, len(first.frames), len(first.cameras)) == ("000007", 1, 1)
    assert first.boxes.shape[:, :3] == pytest.approx(np.array([[20.3, -2, -0.95]] * 2))
    assert empty.frames.known.all() and not empty.human.any()


def test_calibration_alone_is_no_dataset(kitti, dataset_name):
    for folder in ("label_02", "oxts", "velodyne"):
        shutil.rmtree(kitti / "training" / folder)
    with pytest.raises(FixyError, match="holds no frames"):
        import_kitti(kitti, dataset_name)
