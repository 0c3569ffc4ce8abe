import json

import numpy as np
import pytest
from deliveries import edit_json, named, openlabel, save_json, shifted
from scipy.spatial.transform import Rotation

from fiftyone_fixy import FixyError
from fiftyone_fixy.formats import export_labels, import_openlabel
from fiftyone_fixy.formats.openlabel.reading import OpenLabelFiles


@pytest.fixture
def file(tmp_path):
    return openlabel(tmp_path / "delivery" / "drive.json")


def scene_of(source, change=None, **options):
    if change:
        edit_json(source, lambda content: change(content["openlabel"]))
    (recording,) = OpenLabelFiles(source, **options)
    return recording.scene


def car_data(content, frame="5"):
    return content["frames"][frame]["objects"]["4"]["object_data"]


def test_static_and_moving_data_land_in_the_lidars_frame(file, dataset_name):
    dataset = import_openlabel(file.parent, dataset_name)
    assert dataset.values(["scene", "frame"]) == (["drive"] * 3, [5, 6, 7])
    assert dataset.values("ground_truth.detections.index") == [[4, 9], [4, 9], [4]]
    _, second, _ = dataset
    assert (second.timestamp, second.source_file, second.sensor_origin) == (1600000000.1, "6.pcd", [0, 0, 0])
    assert second.pose.translation == pytest.approx([1, 0, 2])
    car, sign = second.ground_truth.detections
    assert (car.colour, car.parked, car.occlusion, car.labeller) == ("red", True, 0.5, "vendor-2")
    assert [*sign.location, *sign.rotation] == pytest.approx([29, 5, -1, 0, 0, 0.5])
    image = dataset.get_group(second.group.id)["front"]
    assert image.intrinsics.k1 == 0.1
    assert image.ground_truth_2d.detections[0].bounding_box == [0.375, 0.375, 0.25, 0.25]


def test_euler_angles_turn_by_yaw_then_pitch_then_roll(file):
    turn = Rotation.from_euler("ZYX", [1.0, 0.2, 0.1])

    def change(content):
        car_data(content, "5")["cuboid"][0]["val"][3:7] = [0.1, 0.2, 1.0]
        car_data(content, "6")["cuboid"][0]["val"][3:7] = turn.as_quat().tolist()
        pose = {"euler_angles": [1.0, 0.2, 0.1], "translation": [0, 0, 0]}
        content["coordinate_systems"]["arm"] = {"type": "local_cs", "parent": "top", "pose_wrt_parent": pose}
        car_data(content, "7")["cuboid"][0]["coordinate_system"] = "arm"

    boxes = scene_of(file, change).boxes
    assert np.allclose(boxes.attributes["rotation"][boxes.identity == 4].tolist(), turn.as_euler("XYZ"))


def invert_transforms(content):
    for step, frame in enumerate(content["frames"].values()):
        back = {"src": "odom", "dst": "ego", "transform_src_to_dst": shifted(-step, 0, 0)}
        frame["frame_properties"]["transforms"] = {"odom_to_ego": back}
    content["coordinate_systems"]["ego"]["pose_wrt_parent"] = shifted(0, 0, 0)


def repeat_in_the_ego_frame(content):
    cuboids = car_data(content)["cuboid"]
    cuboids.insert(
        0, {"name": "again", "val": [20, 0, 1, 0, 0, 0, 4.4, 1.8, 1.5], "coordinate_system": "ego"}
    )
    cuboids.append({"name": "withdrawn", "val": None})


def turn_the_camera_to_body_axes(content):
    content["coordinate_systems"]["front"]["pose_wrt_parent"] = shifted(0, 0, 0)


def write_times_as_text(content):
    for step, frame in enumerate(content["frames"].values()):
        frame["frame_properties"]["timestamp"] = f"2020-09-13T12:26:40.{step}Z"


@pytest.mark.parametrize(
    "change",
    [
        invert_transforms,
        repeat_in_the_ego_frame,
        turn_the_camera_to_body_axes,
        write_times_as_text,
        lambda content: car_data(content)["cuboid"][0].pop("coordinate_system"),
        lambda content: content.update(frames=dict(reversed(content["frames"].items()))),
    ],
)
def test_other_ways_to_say_the_same_read_the_same(file, change):
    clean, other = scene_of(file), scene_of(file, change)
    assert np.allclose(other.boxes.shape, clean.boxes.shape)
    assert np.allclose(other.frames.world_from_frame, clean.frames.world_from_frame)
    assert other.frames.time_s == pytest.approx(clean.frames.time_s, abs=1e-6)
    assert other.cameras[0].calibration[0].project(np.array([20.0, 0, 0])) == pytest.approx([32, 24])


def test_a_folder_with_a_file_for_each_frame_is_one_scene(file):
    clean, content = scene_of(file), json.loads(file.read_text())["openlabel"]
    file.write_text("{}")
    for number, frame in content["frames"].items():
        save_json(file.with_name(f"{number}.json"), {"openlabel": content | {"frames": {number: frame}}})
    assert np.array_equal(scene_of(file.parent).boxes.shape, clean.boxes.shape)


def test_results_may_rely_on_the_labels_coordinate_systems(file, tmp_path):
    cuboid = {"name": "b", "val": [20, 0, 1, 0, 0, 0, 4, 2, 1.5], "coordinate_system": "odom"}
    found = {"objects": {"1": {"object_data": {"cuboid": [cuboid], "num": named(score=0.7)}}}}
    content = {"objects": {"1": {"name": "1", "type": "car"}}, "frames": {"6": found}}
    scene = scene_of(file, results=save_json(tmp_path / "net.json", {"openlabel": content}))
    (row,) = np.flatnonzero(~scene.human)
    assert [*scene.boxes.shape[row, :3], scene.boxes.confidence[row]] == pytest.approx([19, 0, -1, 0.7])
    assert scene.frames.known[:, 1].tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda c: car_data(c)["cuboid"][0].update(val=[1] * 8),
            "frame 5, object 4: expected 9 or 10 numbers",
        ),
        (
            lambda c: car_data(c)["cuboid"][0].update(coordinate_system="moon"),
            "no transform leads from .*'moon'",
        ),
        (lambda c: c["objects"].pop("4"), "frame 5: the object 4 is not in 'objects'"),
        (
            lambda c: c["coordinate_systems"]["top"].update(pose_wrt_parent={"matrix4x4": [2] * 16}),
            "not a rotation",
        ),
        (
            lambda c: c["frames"]["5"]["frame_properties"]["streams"]["front"].update(uri="../x.png"),
            "leads out",
        ),
        (lambda c: c.update(frames=[1]), "drive.json is not laid out"),
    ],
)
def test_a_broken_file_is_named_with_the_place(file, change, message):
    with pytest.raises(FixyError, match=message):
        scene_of(file, change)


@pytest.mark.parametrize("uri", ["../top/5.las", "https://vendor.example/top/5.las?signature=a/b"])
def test_a_frame_keeps_its_file_s_name_whatever_that_is(tmp_path, uri):
    path = openlabel(tmp_path / "labels" / "drive.json")
    edit_json(
        path, lambda c: c["openlabel"]["frames"]["5"]["frame_properties"]["streams"]["top"].update(uri=uri)
    )
    (recording,) = OpenLabelFiles(tmp_path)
    assert recording.frames["source_file"].tolist() == ["5.las", "6.pcd", "7.pcd"]


def test_rays_are_not_started_at_a_lidar_that_has_no_mount(file, tmp_path):
    export_labels(import_openlabel(file, None), tmp_path / "new.json", "openlabel", from_scratch=True)
    assert scene_of(tmp_path / "new.json").sensor_origin is None


def test_cuboids_that_head_along_y_are_read_and_edited_so(file, tmp_path):
    dataset = import_openlabel(file, None, y_forward=True)
    car = (sample := dataset.first()).ground_truth.detections[0]
    assert [*car.dimensions, car.rotation[2]] == pytest.approx([1.8, 4.4, 1.5, np.pi / 2])
    car.dimensions[0], car.rotation[2] = 2.0, np.pi
    sample.save()
    path = export_labels(dataset, tmp_path / "mended.json", "openlabel").path
    (cuboid,) = car_data(json.loads(path.read_text())["openlabel"])["cuboid"]
    assert cuboid["val"] == pytest.approx([20, 0, -1, 0, 0, 0.5**0.5, 0.5**0.5, 4.4, 2, 1.5])
