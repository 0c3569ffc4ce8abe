"""Reading what CVAT, SUSTechPOINTS, OpenPCDet, KITTI's raw drives and TUMTraf hold."""

import shutil

import numpy as np
import pytest
from deliveries import edit_json
from tool_files import (
    CAR_SIZE,
    cloud_project,
    pcdet_folder,
    sustech_scene,
    tracklet_folder,
    tumtraf_folder,
    zipped,
)

from fiftyone_fixy import FixyError
from fiftyone_fixy.formats import FORMATS
from fiftyone_fixy.formats.frame_names import numbers_in, source_name, stamp_in
from fiftyone_fixy.scene import NO_IDENTITY

LAST_CARS = [[12, 4, -1, *CAR_SIZE, 0.5], [12, 10, -1, *CAR_SIZE, 0.5]]


def read(format, source, **options):
    (recording,) = FORMATS[format].read(source, **options)
    return recording


def last_boxes(recording):
    boxes = recording.scene.boxes
    return boxes.shape[(boxes.frame == 2) & recording.scene.human]


@pytest.mark.parametrize(
    ("format", "make", "tracked"),
    [
        ("sustechpoints", sustech_scene, True),
        ("openpcdet", pcdet_folder, False),
        ("openlabel", tumtraf_folder, True),
        ("cvat", cloud_project, True),
        ("cvat", lambda root: cloud_project(root, tracks=False), False),
        ("cvat", lambda root: zipped(cloud_project(root), root.with_suffix(".zip")), True),
        ("cvat", lambda root: tracklet_folder(root, "cvat", tracks=False), False),
        ("cvat", lambda root: zipped(tracklet_folder(root, "cvat"), root.with_suffix(".zip")), True),
        ("supervisely", cloud_project, True),
        ("supervisely", lambda root: cloud_project(root, by_cvat=False) / "ds0", True),
        ("kitti", lambda root: tracklet_folder(root, "kitti"), True),
        ("tracklets", lambda root: tracklet_folder(root, "datumaro"), True),
        ("tracklets", lambda root: tracklet_folder(root, "datumaro", points=True, tracks=False), False),
    ],
)
def test_every_tool_gives_the_same_cars_with_their_points(format, make, tracked, tmp_path):
    recording = read(format, make(tmp_path / "drive"))
    scene = recording.scene
    assert np.allclose(last_boxes(recording), LAST_CARS) and len(scene.load_points(2))
    cars = scene.boxes.identity[scene.class_names() == "car"]
    assert (len(set(cars)), NO_IDENTITY in cars) == ((2, False) if tracked else (1, True))


def test_sustechpoints_keeps_skipped_and_unlabelled_frames_and_cameras(tmp_path):
    recording = read("sustechpoints", sustech_scene(tmp_path / "data/one").parent, fps=10)
    scene = recording.scene
    assert (recording.name, scene.frames.time_s.tolist()) == ("one", [1, 1.5, 2, 2.5])
    assert scene.frames.known[:, 0].tolist() == [True, True, True, False]
    assert scene.boxes.attributes["rotation"][2] == pytest.approx([0.1, -0.05, 1])
    assert scene.cameras[0].calibration[0].project(np.array([20.0, 1, 0])) == pytest.approx([7, 24])


def test_tumtrafs_frames_are_one_scene_with_a_standing_lidar_and_an_upright_camera(tmp_path):
    scene = read("openlabel", tumtraf_folder(tmp_path)).scene
    assert np.diff(scene.frames.time_s) == pytest.approx([0.1, 0.1], abs=1e-5)
    assert scene.frames.world_from_frame[:, :3, 3].tolist() == [[400, 0, 7]] * 3
    assert scene.cameras[0].calibration[0].project(np.array([30.0, 1, 0])) == pytest.approx([490, 400])


def test_a_raw_kitti_drive_has_its_times_poses_and_camera(tmp_path):
    drive = tracklet_folder(tmp_path / "day/drive", "kitti")
    (drive / "velodyne_points/timestamps.txt").write_text(
        "".join(f"2011-09-26 13:02:25.{2 * n}00000000\n" for n in range(3))
    )
    for frame in range(3):
        for folder in ("oxts", "image_02"):
            (drive / folder / "data").mkdir(parents=True, exist_ok=True)
        (drive / f"oxts/data/{frame:010}.txt").write_text(f"{49 + 1e-5 * frame} 8.4 110 0 0 0{' 0' * 24}\n")
        shutil.copy(
            sustech_scene(tmp_path / "x") / "camera/front/000010.jpg",
            drive / f"image_02/data/{frame:010}.jpg",
        )
    calibration = {
        "imu_to_velo": "R: 1 0 0 0 1 0 0 0 1\nT: -0.8 0 -0.5",
        "velo_to_cam": "R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0",
        "cam_to_cam": "R_rect_00: 1 0 0 0 1 0 0 0 1\nP_rect_02: 500 0 32 0 0 500 24 0 0 0 1 0",
    }
    for name, lines in calibration.items():
        (drive.parent / f"calib_{name}.txt").write_text(f"calib_time: 15-Mar-2012 11:37:16\n{lines}\n")
    scene = read("tracklets", drive).scene
    assert np.diff(scene.frames.time_s) == pytest.approx([0.2, 0.2], abs=1e-5)
    assert scene.frames.world_from_frame[2, :3, 3] == pytest.approx([0.8, 2.226, 0.5], abs=1e-3)
    assert scene.boxes.attributes["occluded"].tolist() == [0, 0, 1, 1, 0, 0]
    assert scene.cameras[0].calibration[0].project(np.array([20.0, 1, 0])) == pytest.approx([7, 24])


def test_sizes_that_could_lie_either_way_need_their_writer(tmp_path):
    folder = tracklet_folder(tmp_path, "datumaro", tracks=False)
    with pytest.raises(FixyError, match=r"tracklet_labels.xml.*writer="):
        read("tracklets", folder)
    assert np.allclose(last_boxes(read("tracklets", folder, writer="datumaro")), LAST_CARS)


def test_cars_that_were_drawn_across_in_cvat_head_along_their_length(tmp_path, caplog):
    def turn(content):
        for geometry in (figure["geometry"] for figure in content["figures"]):
            size = geometry["dimensions"]
            size["x"], size["y"], geometry["rotation"]["z"] = size["y"], size["x"], 0.5 - np.pi / 2

    for path in cloud_project(tmp_path).glob("ds0/ann/*"):
        edit_json(path, turn)
    assert np.allclose(last_boxes(read("cvat", tmp_path)), LAST_CARS) and "y axis" in caplog.text


def test_openpcdets_frames_are_a_drive_or_unrelated_and_results_have_scores(tmp_path):
    folder, found = pcdet_folder(tmp_path / "a", frames=6), tmp_path / "net"
    with pytest.raises(FixyError, match=r"fps.*unrelated"):
        read("openpcdet", folder)
    assert len(list(FORMATS["openpcdet"].read(folder, unrelated=True))) == 6
    (found / "labels").mkdir(parents=True)
    (found / "labels/000004.txt").write_text("1 2 0 4 2 1.5 0 car 0.75\n")
    scene = read("openpcdet", folder, fps=5, results=found).scene
    assert scene.frames.known[:, 1].tolist() == [False] * 4 + [True, False]
    assert scene.boxes.confidence[~scene.human].tolist() == [0.75]


def swap(old, new):
    return lambda text: text.replace(old, new, 1)


@pytest.mark.parametrize(
    ("format", "make", "file", "spoil", "message"),
    [
        ("sustechpoints", sustech_scene, "label/000015.json", swap('"scale"', '"s"'), "object 1: 'scale' is"),
        ("sustechpoints", sustech_scene, "calib/camera/front.json", swap("-1", "-9"), "not a rotation"),
        ("openpcdet", pcdet_folder, "labels/000001.txt", swap("car", "parked car"), "line 1: expected x y z"),
        ("openpcdet", pcdet_folder, "labels/000001.txt", lambda text: text[:-5], "line 2: expected x y z"),
        ("cvat", cloud_project, "ds0/ann/000001.pcd.json", lambda text: text[:99], "cut short"),
        (
            "cvat",
            cloud_project,
            "ds0/ann/000001.pcd.json",
            swap('"objectKey": "', '"objectKey": "x'),
            "not in",
        ),
        *(
            ("tracklets", lambda root: tracklet_folder(root, "cvat"), "tracklet_labels.xml", *case)
            for case in [
                (lambda text: text[:400], "cut short"),
                (swap("<objectType>car", "<objectType>"), "tracklet 1: 'objectType' is missing"),
                (swap("<tx>11.0", "<tx>nan"), "tracklet 1, pose 2"),
                (swap("<first_frame>0", "<first_frame>99999999999"), "first_frame"),
            ]
        ),
    ],
)
def test_a_broken_file_is_named_with_the_cause(format, make, file, spoil, message, tmp_path):
    path = make(tmp_path) / file
    path.write_text(spoil(path.read_text()))
    with pytest.raises(FixyError, match=f"{path.name}.*{message}"):
        read(format, tmp_path)


def test_a_zip_file_is_named_when_it_or_a_file_in_it_is_broken(tmp_path):
    (cloud_project(tmp_path / "task") / "ds0/ann/000001.pcd.json").write_text("{")
    archive = zipped(tmp_path / "task", tmp_path / "task.zip")
    with pytest.raises(FixyError, match="scene 'task' twice"):
        read("cvat", tmp_path)
    with pytest.raises(FixyError, match=r"task.zip/ds0/ann/000001.pcd.json, line 1"):
        read("cvat", archive)
    archive.write_bytes(archive.read_bytes()[:500])
    with pytest.raises(FixyError, match=r"Cannot unpack .*task.zip"):
        read("cvat", archive)


@pytest.mark.parametrize(
    ("names", "numbers", "stamp"),
    [
        (["scan2_09.pcd", "scan2_15.pcd"], [9, 15], None),
        (["0000000000.bin", "0000000007.bin"], [0, 7], None),
        (["left1.pcd", "right4.pcd"], [0, 1], None),
        (["1600000000.500.pcd", "1600000001.000.pcd"], [0, 1], 1600000000.5),
        (["1600000000_250000000_s1.pcd", "1600000001_000000000_s1.pcd"], [0, 1], 1600000000.25),
        ([f"000005_{5 * 10**8:019}--b.pcd", f"000008_{8 * 10**8:019}--a.pcd"], [5, 8], 0.5),
    ],
)
def test_a_clouds_name_tells_its_number_and_time(names, numbers, stamp):
    assert (numbers_in(names), stamp_in(names[0])) == (numbers, stamp)
    assert source_name(names[0]) == names[0].rpartition("--")[2]
