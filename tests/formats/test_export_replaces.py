"""An export can stand in for the delivered files: nothing is lost, and what derives from a box follows it."""

import json
import subprocess
import sys

import fiftyone as fo
import numpy as np
import pandas as pd
import pytest
from deliveries import CALIBRATION, edit_json, episode, kitti_sequence, nuscenes_tables, save_cloud
from hypothesis import given
from hypothesis import strategies as st
from round_trips import exported, files_in, imported
from scipy.spatial.transform import Rotation

from fiftyone_fixy import FixyError, compute_fixy, load_redelivery
from fiftyone_fixy.dataset.cuboids import Cuboid
from fiftyone_fixy.dataset.files import file_name
from fiftyone_fixy.formats import FORMATS, export_labels
from fiftyone_fixy.sensors import write_pcd

F = fo.ViewField
CAR = {"label": "car", "y": 0.0, "z": -1.0, "length": 4.0, "width": 2.0, "height": 1.5, "yaw": 0.0}


def drive(frames=6, **columns):
    frame = np.arange(frames)
    return pd.DataFrame(
        {"scene": "a", "frame": frame, "time": frame / 2, "track": 1, "x": 20.0} | CAR | columns
    )


def edit(dataset, position, change):
    sample = dataset.skip(position).first()
    change(sample.ground_truth.detections)
    sample.save()


def draw(x, y, z=-1.0, **attributes):
    shape = {"location": [x, y, z], "dimensions": [4, 2, 1.5], "rotation": [0, 0, 0]}
    return lambda boxes: boxes.append(fo.Detection(**{"label": "car"} | shape | attributes))


def move(x, y):
    return lambda boxes: setattr(boxes[0], "location", [x, y, boxes[0].location[2]])


def table_in(root, name):
    return json.loads(next(root.glob(f"*/{name}.json")).read_text())


DELIVERIES = {
    "kitti": lambda root: kitti_sequence(root) / "training",
    "nuscenes": nuscenes_tables,
    "supervisely": episode,
}


@pytest.mark.parametrize("format", DELIVERIES)
def test_what_a_view_hides_or_the_dataset_lacks_stays_as_delivered(format, tmp_path):
    source = DELIVERIES[format](tmp_path / "source")
    dataset = imported(format, source)
    for view in (dataset.limit(1), dataset.filter_labels("ground_truth", F("location")[0] > 1e3, False)):
        assert files_in(exported(view, format, tmp_path, overwrite=True)) == files_in(source)
    first = dataset.first()
    first.ground_truth = None
    first.save()
    assert files_in(exported(dataset, format, tmp_path, overwrite=True)) == files_in(source)
    dataset.delete_samples(first)
    assert files_in(exported(dataset, format, tmp_path, overwrite=True)) == files_in(source)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["kitti", "nuscenes"])
def test_labels_that_went_through_another_format_go_back_into_the_delivered_files(format, tmp_path):
    source = DELIVERIES[format](tmp_path / "source")
    dataset = imported(format, source)
    compute_fixy(dataset, None, scene_field="scene", time_field="timestamp", progress=False)
    table = pd.read_csv(exported(dataset, "table", tmp_path), dtype={"scene": str})
    table = table.filter(["scene", "frame", "timestamp", "track", "x", *CAR]).round(2)  # as a tool leaves it
    table.loc[table.label.notna(), "track"] = 77 if format == "kitti" else "another id"
    table.loc[0, "length"] = 5.0
    load_redelivery(dataset, table, "table")
    summary = export_labels(dataset, tmp_path / "out", format)
    assert (summary.changed, summary.added, summary.deleted) == (1, 0, 0)
    was, now = files_in(source), files_in(summary.path)
    (edited,) = (name for name in was if was[name] != now[name])
    if format == "kitti":
        regions, car, later = now[edited].decode().splitlines()
        assert [regions, later] == was[edited].decode().splitlines()[::2]
        assert car.startswith("0 4 Car 0 1 ") and " 5.000000 2 1.7 20 0" in car
    else:
        assert (now[edited][0]["token"], now[edited][0]["size"]) == ("as1", [1.8, 5, 1.5])


def test_another_field_that_covers_part_of_a_scene_is_not_mixed_with_the_delivered_labels(tmp_path):
    dataset = imported("kitti", kitti_sequence(tmp_path))
    first = dataset.first()
    first["mine"] = fo.Detections()
    draw(10, 0)(first.mine.detections)
    first.save()
    with pytest.raises(FixyError, match="from_scratch"):
        exported(dataset, "kitti", tmp_path, label_field="mine")


def test_the_imported_table_is_replaced_only_where_no_row_is_lost(tmp_path):
    drive().to_csv(path := tmp_path / "labels.csv")
    dataset = imported("table", path)
    with pytest.raises(FixyError, match="view leaves out"):
        export_labels(dataset.limit(2), path, "table", overwrite=True)
    assert export_labels(dataset, path, "table", overwrite=True).boxes == 6
    pd.concat([drive(source="labels"), drive(source="model", score=0.5)]).to_csv(path)
    with pytest.raises(FixyError, match="its detections"):
        export_labels(imported("table", path), path, "table", overwrite=True)


@pytest.mark.parametrize("format", ["kitti", "table", "nuscenes"])
def test_unlabelled_frames_do_not_come_back_empty_and_empty_ones_do(format, tmp_path):
    dataset = imported("table", drive(8, pose_x=np.arange(8) * 3, pose_y=0, pose_yaw=0))
    dataset.set_values("ground_truth", {0: None, 4: None, 2: fo.Detections()}, key_field="frame")
    path = exported(dataset, format, tmp_path)
    again = imported(format, path, **({"results": drive(8, score=0.5)} if format == "table" else {}))
    times, boxes = again.exists("ground_truth").values(["timestamp", "ground_truth.detections"])
    assert times == pytest.approx([0.5, 1, 1.5, 2.5, 3, 3.5])
    assert list(map(len, boxes)) == [1, 0, 1, 1, 1, 1]


@pytest.mark.parametrize("format", ["kitti", "table", "nuscenes"])
def test_scenes_keep_their_names_in_any_script(format, tmp_path):
    names = ["दिल्ली 1", "Москва", "run.2"]
    dataset = imported("table", pd.concat([drive(2, scene=name) for name in names]))
    assert set(FORMATS[format].read(exported(dataset, format, tmp_path)).names) == set(names)


@given(st.text() | st.sampled_from(["..", "a/../b", "NUL", "com1.txt", "C:\\x", "語" * 200]))
def test_any_text_makes_one_harmless_file_name(text):
    name = file_name(text)
    assert 0 < len(name.encode()) < 210 and not {*name} & {*"/\\:\0"}
    assert name[0] != "." and name.split(".")[0].upper() not in ("NUL", "COM1")


@given(st.tuples(*[st.floats(-4, 4)] * 3))
def test_a_cuboids_quaternion_is_its_turn(angles):
    box = Cuboid("car", (0, 0, 0), (1, 1, 1), angles, None, None, None, None, {})
    assert np.allclose(box.turn.as_matrix(), Rotation.from_euler("XYZ", angles).as_matrix())


def test_an_added_box_keeps_a_table_of_scored_labels_readable_and_its_tracks_named(tmp_path):
    dataset = imported("table", drive(3, score=0.9, track=["bus-7", "x", "x"]))
    for position in (1, 2):
        edit(dataset, position, draw(40, 0, index=0))
    path = exported(dataset, "table", tmp_path)
    assert imported("table", path).count_values("ground_truth.detections.original_id") == {"bus-7": 3, "x": 2}


def test_point_counts_follow_edits_and_the_others_stay(tmp_path):
    write_pcd(tmp_path / "0.pcd", np.array([[20, 0, -1]] * 3 + [[40, 0, -1]] * 5 + [[60, 0, -1]] * 7, "f4"))
    dataset = imported("table", drive(3, num_points=99, lidar=[str(tmp_path / "0.pcd")] * 2 + [None]))
    edit(dataset, 1, move(40, 0))
    edit(dataset, 1, draw(60, 0))
    edit(dataset, 2, draw(60, 0, index=1))
    summary = export_labels(dataset, tmp_path / "labels.csv", "table")
    assert pd.read_csv(summary.path).num_points.tolist() == [99, 5, 7, 99, 99]
    assert summary.estimated_counts == 1
    written = table_in(exported(dataset, "nuscenes", tmp_path), "sample_annotation")
    assert [record["num_lidar_pts"] + record["num_radar_pts"] for record in written] == [99, 5, 7, 99, 99]


def test_a_conversion_counts_points_and_brings_its_clouds_unless_declined(tmp_path):
    save_cloud(cloud := tmp_path / "0.pcd")
    table = pd.concat([drive(2, scene=name, y=-2.0, lidar=str(cloud)) for name in "ab"])
    dataset = imported("table", table)
    root = exported(dataset, "nuscenes", tmp_path)
    files = {root / record["filename"] for record in table_in(root, "sample_data")}
    assert len(files) == 4 and all(np.fromfile(file, "<f4").reshape(2, 5)[0, 0] == 20 for file in files)
    assert {record["num_lidar_pts"] for record in table_in(root, "sample_annotation")} == {1}
    (first, _) = FORMATS["kitti"].read(exported(dataset, "kitti", tmp_path))
    assert first.scene.load_points(1)[0].tolist() == [20, -2, -1, 0.5]
    assert not list(exported(dataset, "kitti", tmp_path / "bare", clouds=False).rglob("*.bin"))


@pytest.mark.parametrize("lidar", [True, False])
def test_an_added_nuscenes_box_is_level_counted_and_described_like_its_track(lidar, tmp_path):
    root = exported(imported("table", drive(14, pose_x=5, pose_y=0, pose_yaw=0.3)), "nuscenes", tmp_path)
    lean, tables = Rotation.from_euler("y", 0.05), root / "v1.0-export"
    edit_json(
        tables / "calibrated_sensor.json", lambda rs: rs[0].update(rotation=list(np.roll(lean.as_quat(), 1)))
    )
    edit_json(tables / "attribute.json", lambda rs: rs.append({"token": "p", "name": "vehicle.parked"}))
    edit_json(tables / "sample_annotation.json", lambda rs: [r.update(attribute_tokens=["p"]) for r in rs])
    (cloud := root / table_in(root, "sample_data")[3]["filename"]).parent.mkdir(parents=True)
    # The second point is above the box once that stands level, and the third is inside only then.
    points = lean.inv().apply([[0, 0, 0], [-1.9, 0, 0.8], [1.9, 0, 0.7], [1.9, 0.5, 0.7]]) + np.array(
        [30, 0, -1]
    )
    np.pad(points, [(0, 0), (0, 2)]).astype("<f4").tofile(cloud)
    dataset = imported("nuscenes", root, lidar=lidar)
    edit(dataset, 3, lambda boxes: (draw(30, 0, index=boxes[0].index)(boxes), boxes.pop(0)))
    added = table_in(exported(dataset, "nuscenes", tmp_path / "out"), "sample_annotation")[-1]
    assert added["rotation"] == pytest.approx([np.cos(0.15), 0, 0, np.sin(0.15)], abs=1e-6)
    assert (added["num_lidar_pts"], added["num_radar_pts"], added["attribute_tokens"]) == (3, 0, ["p"])


@pytest.mark.parametrize("tracking", [True, False])
def test_kittis_2d_box_truncation_and_occlusion_follow_the_box(tracking, tmp_path):
    """The car is 4 by 2 by 1.5 m, heads away, and has its middle 1 m below the lens."""
    start, folder = ("0 4 ", "label_02") if tracking else ("", "label_2")
    ahead = "Car 0 0 -1.570796 563.44 187.95 641.22 248.06 1.5 2 4 0 1.75 20 -1.570796\n"
    for name, text in {"calib": CALIBRATION, folder: start + ahead}.items():
        (tmp_path / "in" / name).mkdir(parents=True)
        (tmp_path / "in" / name / "0.txt").write_text(text)
    dataset = imported("kitti", tmp_path / "in")
    edit(dataset, 0, move(10.3, 0))
    edit(dataset, 0, draw(30, 0, z=-1.7))
    edit(dataset, 0, draw(10.3, -8.5))
    edit(dataset, 0, draw(-10, 0))
    text = (exported(dataset, "kitti", tmp_path) / folder / "0.txt").read_text()
    moved, hidden, at_the_edge, behind = (np.array(line.split()[-14:-7], float) for line in text.splitlines())
    near_side = [600 + (42 - 700) / 8, 180 + 700 * 0.25 / 12, 600 + (42 + 700) / 8, 180 + 700 * 1.75 / 8]
    assert moved[[0, 1, 3, 4, 5, 6]] == pytest.approx([0, 0, *near_side], abs=0.01)
    assert hidden[:2].tolist() == [0, 2]
    assert at_the_edge[0] == (1 if tracking else pytest.approx(0.59, abs=0.02)) and at_the_edge[5] == 1200
    assert behind[0] >= 1 and behind[3:].tolist() == [-1] * 4


def test_a_2d_box_that_was_drawn_by_hand_survives_a_fix_towards_it(tmp_path):
    source = kitti_sequence(tmp_path) / "training"
    (source / "label_02/0003.txt").write_text("0 4 Car 0 0 0 580 190 625 245 1.5 2 4 1 1.75 20 -1.570796\n")
    dataset = imported("kitti", source)
    edit(dataset, 0, move(20.3, 0))
    assert " 580 190 625 245 " in (exported(dataset, "kitti", tmp_path) / "label_02/0003.txt").read_text()


def test_progress_rises_to_the_end_and_a_callback_can_stop_the_job(tmp_path):
    shares = []
    table = pd.concat([drive(scene=name) for name in "ab"])
    dataset = FORMATS["table"].run_import(table, None, progress=lambda bar: shares.append(bar.progress))
    assert shares == sorted(shares) and len(shares) > 10 and shares[-1] == 1
    shares.clear()
    exported(dataset, "kitti", tmp_path, progress=lambda bar: shares.append(bar.progress))
    assert 0.5 in shares and shares[-1] == 1
    with pytest.raises(ZeroDivisionError):
        exported(dataset, "nuscenes", tmp_path, progress=lambda bar: 1 / (bar.progress - 0.5))
    assert [path.name for path in tmp_path.iterdir()] == ["kitti"]


@pytest.mark.slow
@pytest.mark.parametrize("exists", [False, True])
def test_a_retry_clears_what_a_killed_export_left(exists, tmp_path):
    (tmp_path / "kitti").mkdir() if exists else None
    killed = (
        "import os, pathlib, sys; from fiftyone_fixy.formats.output import output_at\n"
        "with output_at(pathlib.Path(sys.argv[1]), False, False) as out: out.write_json('a', 1); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", killed, tmp_path / "kitti"], check=False).returncode == 9
    assert list(tmp_path.rglob("a"))
    exported(imported("table", drive()), "kitti", tmp_path)
    assert not list(tmp_path.rglob(".*"))
