"""A table's cameras and the lidar's mount."""

import fiftyone as fo
import numpy as np
import pandas as pd
import pytest
from deliveries import POINTS, save_cloud, save_image

from fiftyone_fixy import FixyError
from fiftyone_fixy.cli import main
from fiftyone_fixy.formats import export_labels
from fiftyone_fixy.formats.table.reading import BoxTables
from fiftyone_fixy.sensors import read_cloud

LABELS = """scene,frame,time,label,x,y,z,l,w,h,yaw,lidar
a,7,0.0,car,21.5,0,1,4,2,1.5,0,top_7.pcd
a,8,0.1,car,21.5,0,1,4,2,1.5,0,top_8.pcd
"""
SENSORS = """sensor,x,y,z,qx,qy,qz,qw,fx,fy,cx,cy,k1,image
lidar,1,0,2,0,0,1,0,,,,,,
front,1.5,0,1,-0.5,0.5,-0.5,0.5,500,500,32,24,-0.1,{scene}/{frame:03}.png
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "labels.csv").write_text(LABELS)
    for frame in (7, 8):
        save_cloud(tmp_path / f"top_{frame}.pcd")
        save_image(tmp_path / f"a/{frame:03}.png")
    return tmp_path


def read(folder, sensors=SENSORS, clouds_in="boxes"):
    (folder / "sensors.csv").write_text(sensors)
    (drive,) = BoxTables(folder / "labels.csv", sensors=folder / "sensors.csv", clouds_in=clouds_in)
    return drive.scene


def test_the_command_gives_a_calibrated_slice_and_points_in_the_boxes_frame(folder, dataset_name):
    (folder / "sensors.csv").write_text(SENSORS)
    options = ["--sensors", str(folder / "sensors.csv"), "--clouds-in", "lidar"]
    with pytest.raises(SystemExit, match="0"):
        main(["import", "table", str(folder / "labels.csv"), dataset_name, *options])
    dataset = fo.load_dataset(dataset_name)
    lidar = dataset.last()
    image = dataset.get_group(lidar.group.id)["front"]
    assert (image.filepath, image.intrinsics.k1) == (str(folder / "a/008.png"), -0.1)
    assert lidar.sensor_origin == [1, 0, 2]
    assert np.allclose(read_cloud(lidar.filepath).points[0], [-19, 2, 1])
    projector = fo.CameraProjector(image.intrinsics, dataset.resolve_transformation(image, "front", "lidar"))
    assert projector.project(np.array([[21.5, 0, 1]]), in_camera_frame=False)[0] == pytest.approx([32, 24])

    export_labels(dataset, folder / "labels.csv", "table", overwrite=True)
    assert np.allclose(read(folder, clouds_in="lidar").load_points(1)[0, :3], [-19, 2, 1])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n",
        lambda text: text.replace(",", ";").replace("0.", "0,").replace("1.5", "1,5"),
        lambda text: text.replace(",", "\t").replace("sensor\tx", "Sensor\tX"),
        lambda text: text.replace(",", ", "),
    ],
)
def test_files_as_people_save_them_read_the_same(folder, save):
    scene = read(folder, save(SENSORS))
    assert scene.cameras[0].calibration[1].project(np.array([21.5, 0, 1])) == pytest.approx([32, 24])
    assert np.array_equal(scene.load_points(0), POINTS)


def test_a_row_for_one_frame_overrides_only_its_cells(folder):
    (folder / "sensors.csv").write_text(SENSORS)
    rows = pd.read_csv(folder / "sensors.csv").assign(image=[None, str(folder / "a/007.png")])
    rows = pd.concat([rows, pd.DataFrame([{"sensor": "front", "frame": 8, "x": 2.5}])])
    (drive,) = BoxTables(folder / "labels.csv", sensors=rows, clouds_in="boxes")
    places = [lens.camera_from_frame.inverse().translation for lens in drive.scene.cameras[0].calibration]
    assert np.allclose(places, [[1.5, 0, 1], [2.5, 0, 1]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-0.5,0.5,-0.5,0.5", "0,0,0,1", "'front'.* looks up or lies on its side"),
        ("-0.5,0.5,-0.5,0.5", "0.5,-0.5,0.5,0.5", "'front'.* looks up or lies on its side"),
        ("-0.5,0.5,-0.5,0.5", "-90,0,-90,0", "not a unit quaternion"),
        ("500,500,32,24", "500,500,960,540", "outside its images of 64 by 48"),
        ("500,500,32,24", "0.8,0.8,0.5,0.5", "must be in pixels"),
        ("500,500", "500,", "'fy' is missing"),
        ("500,500", "500,5oo", "row 2: fy '5oo' is not a number"),
        (".png", ".jpg", "none of its images is there, such as .*007.jpg"),
        ("lidar,", "velodyne,", "'velodyne'.* no image"),
        ("front,", "lidar,", "row 2: .* given twice"),
        (",k1,", ",yaw,", "has the columns .*yaw"),
    ],
)
def test_a_calibration_that_cannot_be_right_is_refused(folder, old, new, message):
    with pytest.raises(FixyError, match=message):
        read(folder, SENSORS.replace(old, new))


def test_which_frame_the_points_are_in_is_never_guessed(folder):
    with pytest.raises(FixyError, match="clouds_in"):
        read(folder, clouds_in=None)
