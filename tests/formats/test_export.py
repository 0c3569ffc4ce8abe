"""Exports: back into the source's own files, and across formats."""

import json

import fiftyone as fo
import numpy as np
import pandas as pd
import pytest
from deliveries import (
    CAR,
    WALKER,
    edit_json,
    episode,
    kitti_objects,
    kitti_sequence,
    nuscenes_tables,
    openlabel,
)
from round_trips import (
    assert_same_boxes,
    edit_at_random,
    exported,
    files_in,
    held_boxes,
    imported,
    read_boxes,
)
from scipy.spatial.transform import Rotation

from fiftyone_fixy import FixyError, compute_fixy
from fiftyone_fixy.cli import main
from fiftyone_fixy.formats import FORMATS, export_labels, import_table

F = fo.ViewField
WRITERS = ["kitti", "nuscenes", "supervisely", "openlabel", "table"]
DELIVERIES = {
    "kitti": lambda root: kitti_sequence(root) / "training",
    "kitti objects": kitti_objects,
    "nuscenes": nuscenes_tables,
    "supervisely": episode,
    "openlabel": lambda root: openlabel(root / "drive.json").parent,
}


def pose_at(place, turn):
    ends = {"source_frame": "lidar", "target_frame": "world"}
    return fo.StaticTransform(translation=place, quaternion=turn.tolist(), **ends)


@pytest.mark.parametrize("layout", DELIVERIES)
def test_an_untouched_import_goes_back_as_it_came_and_edits_come_back_as_made(layout, tmp_path):
    format, source = layout.split()[0], DELIVERIES[layout](tmp_path / "source")
    dataset, delivered = imported(format, source), files_in(source)
    assert files_in(exported(dataset, format, tmp_path)) == delivered

    for seed in range(2):
        edited, rng = dataset.clone(), np.random.default_rng(seed)
        for _ in range(2):
            edit_at_random(edited, rng)
            path = exported(edited, format, tmp_path, overwrite=True)
            assert_same_boxes(
                read_boxes(format, path), held_boxes(edited), format != "kitti", layout != "kitti objects"
            )
    assert files_in(source) == delivered


@pytest.mark.parametrize("seed", range(2))
def test_any_dataset_keeps_its_boxes_tracks_times_and_poses_in_every_format(seed, tmp_path):
    rng, dataset = np.random.default_rng(seed), fo.Dataset()
    poses = {scene: [Rotation.random(rng=rng) for _ in range(3)] for scene in ("../north", "south")}
    for scene, frame in ((scene, frame) for scene in poses for frame in range(3)):
        boxes = [
            fo.Detection(
                label=["car", "Fußgänger"][track % 2],
                index=track,
                location=rng.uniform(-40, 40, 3).tolist(),
                dimensions=rng.uniform(0.5, 5, 3).tolist(),
                rotation=(rng.uniform(-1, 1, 3) * [0.1, 0.1, 3]).tolist(),
            )
            for track in rng.choice(6, [3, 0, 4][frame], replace=False).tolist()
        ]
        pose = pose_at([frame * 3, frame, 0], poses[scene][frame].as_quat())
        fields = {"scene": scene, "timestamp": 50 + frame / 10, "pose": pose}
        dataset.add_sample(fo.Sample("/absent.pcd", ground_truth=fo.Detections(detections=boxes), **fields))

    for format in WRITERS:
        path = exported(dataset, format, tmp_path)
        assert_same_boxes(read_boxes(format, path), held_boxes(dataset), tilt=format != "kitti")
        frames = list(FORMATS[format].read(path))[1].scene.frames
        assert np.diff(frames.time_s) == pytest.approx([0.1, 0.1])
        if format != "supervisely":  # which has no poses
            assert frames.world_from_frame[2, :3, 3] == pytest.approx([6, 2, 0], abs=1e-6)
            assert np.allclose(frames.world_from_frame[2, :3, :3], poses["south"][2].as_matrix())
    assert {path.name for path in tmp_path.iterdir()} == {*WRITERS, "labels.csv"} - {"table"}


def test_world_boxes_stay_so_in_a_table_and_reach_kitti_in_the_sensors_frame(tmp_path):
    dataset, instance, turn = (
        fo.Dataset(),
        fo.Instance(),
        Rotation.from_euler("z", 90, degrees=True).as_quat(),
    )
    for frame in range(2):
        shape = {"location": [1000, 2020, 0], "dimensions": [4, 2, 1], "quaternion": turn.tolist()}
        boxes = fo.Detections(detections=[fo.Detection(label="car", instance=instance, **shape)])
        pose = pose_at([1000, 2000 + frame, 0], turn)
        dataset.add_sample(fo.Sample("/absent.pcd", boxes=boxes, drive="a", n=frame, pose=pose))
    options = {"scene_field": "drive", "time_field": "n", "fps": 2, "in_world": True}
    ((first, second),) = read_boxes("kitti", exported(dataset, "kitti", tmp_path, **options))
    assert np.allclose([first[3][[0, 1, 6]], second[3][[0, 1, 6]]], [[20, 0, 0], [19, 0, 0]], atol=1e-5)
    table = pd.read_csv(exported(dataset, "table", tmp_path, **options))
    assert np.allclose(table[["timestamp", "y", "pose_y"]], [[0, 2020, 2000], [0.5, 2020, 2001]])
    assert table.track.tolist() == [str(instance._id)] * 2


def test_a_kitti_edit_changes_only_its_own_cells(tmp_path):
    source = DELIVERIES["kitti"](tmp_path)
    dataset = imported("kitti", source)
    first = dataset.first()
    (car,) = first.ground_truth.detections
    first.ground_truth.detections.append(
        fo.Detection(label="traffic cone", location=[10.3, 0, 0], dimensions=[1] * 3)
    )
    car.dimensions, car.occluded = [4.7, 1.8, 1.5], 2
    first.save()
    summary = export_labels(dataset, tmp_path / "out", "kitti")
    assert str(summary).endswith("1 changed, 1 added, 0 deleted.")
    was, now = ((root / "label_02/0003.txt").read_text().splitlines() for root in (source, summary.path))
    assert [now[0], now[3]] == [was[0], was[2]]
    cells, delivered = now[1].split(), was[1].replace("4.4", "4.700000").replace("Car 0 1", "Car 0 2").split()
    assert cells[:6] + cells[10:] == delivered[:6] + delivered[10:]
    assert now[2].startswith("0 -1 traffic_cone 0 0 -1.570796 567.578947 143.157895")


def test_a_nuscenes_deletion_relinks_its_track_and_scenes_outside_the_view_stay(tmp_path):
    dataset = imported("nuscenes", nuscenes_tables(tmp_path / "source"))
    dataset.delete_labels(view=dataset.limit(1))
    tables = files_in(exported(dataset.match(F("scene") == "scene-1"), "nuscenes", tmp_path) / "train_data")
    tables = {path.stem: records for path, records in tables.items()}
    ((left,), (instance,)) = tables["sample_annotation"], tables["instance"]
    assert (left["token"], left["prev"], left["next"]) == ("as2", "", "")
    assert (instance["first_annotation_token"], instance["nbr_annotations"]) == ("as2", 1)
    assert [len(tables[name]) for name in ("scene", "sample", "ego_pose", "sample_data")] == [2, 3, 3, 5]


def test_a_supervisely_edit_keeps_keys_other_figures_and_other_tags(tmp_path):
    source = episode(tmp_path / "source")
    edit_json(
        source / "drive/annotation.json",
        lambda a: a["frames"][2]["figures"].extend(a["frames"][2]["figures"]),
    )
    dataset = imported("supervisely", source)
    first, second, _ = dataset
    del first.ground_truth.detections[1]
    second.ground_truth.detections[0].paint_colour = "blue"
    first.save(), second.save()

    def expect(annotation):
        del annotation["frames"][0]["figures"][1]  # the walker stays, as it still has points
        colours = [{"value": value, "frameRange": [n, n]} for n, value in enumerate(["red", "blue", "red"])]
        car, walker = annotation["objects"]
        car["tags"] = [car["tags"][1], *({"name": "paint colour"} | colour for colour in colours)]
        assert (car["key"], walker["key"]) == (CAR, WALKER)

    edit_json(source / "drive/annotation.json", expect)
    assert files_in(exported(dataset, "supervisely", tmp_path)) == files_in(source)


def test_an_edit_of_a_static_openlabel_cuboid_holds_in_its_frame_and_its_own_coordinates(tmp_path):
    dataset = imported("openlabel", openlabel(tmp_path / "source/drive.json"))
    first = dataset.first()
    car, sign = first.ground_truth.detections
    sign.location, car.occlusion = [31, 5, -1], 0.9
    first.save()
    content = json.loads(export_labels(dataset, tmp_path / "one.json", "openlabel").path.read_text())[
        "openlabel"
    ]
    signs = [content["frames"][n]["objects"]["9"]["object_data"]["cuboid"][0]["val"] for n in "56"]
    assert signs == [[31, 5, 1, 0, 0, 0.5, 0.2, 1, 2], [30, 5, 1, 0, 0, 0.5, 0.2, 1, 2]]
    data = content["frames"]["5"]["objects"]["4"]["object_data"]
    assert data["cuboid"][0]["attributes"] == {"num": [{"name": "occlusion", "val": 0.9}]} and data["bbox"]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_table_keeps_its_values_and_text_stays_text(suffix, tmp_path):
    texts = ["=HYPERLINK(A1)", "'-already", '@a, "b"\nc']
    shape = {"x": -1.25, "y": 2.0, "z": 0.0, "length": 4.0, "width": 2.0, "height": 1.5, "yaw": -3.0}
    given = {"scene": "+007", "frame": [3, 4, 5], "timestamp": [1e15, 1e15 + 1e5, 1e15 + 2e5], "track": "-a"}
    given = pd.DataFrame(
        given | {"label": "-car", **shape, "note": texts[:1] * 3, "type": "x", "hits": [1, 2, 3]}
    )
    dataset = import_table(given, None, progress=False)
    dataset.set_values("ground_truth.detections.note", [[text] for text in texts])
    path = export_labels(dataset, tmp_path / f"labels{suffix}", "table").path
    if suffix == ".csv":
        assert not pd.read_csv(path).select_dtypes("str").stack().str.match("[=+@-]").any()
    again = import_table(path, None, progress=False)
    names = ["label", "original_id", "location", "dimensions", "rotation", "note", "type", "hits"]
    paths = ["scene", "frame", "timestamp", *(f"ground_truth.detections.{name}" for name in names)]
    assert again.values(paths) == dataset.values(paths)


def test_nothing_is_overwritten_unasked_or_left_half_written(tmp_path, monkeypatch):
    source = episode(episode(tmp_path / "source"), "next")
    dataset, before = (
        imported("supervisely", source),
        {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")},
    )
    dataset.delete_labels(view=dataset.limit(1))
    with pytest.raises(FixyError, match=r"annotation.json exists.*overwrite"):
        export_labels(dataset, source, "supervisely")

    replace, moved = type(source).replace, []

    def fail_on_the_third(self, target):
        moved.append(target)
        if len(moved) == 3:
            raise OSError("No space left on device")
        return replace(self, target)

    monkeypatch.setattr(type(source), "replace", fail_on_the_third)
    with pytest.raises(FixyError, match=r"Nothing was exported.*No space"):
        export_labels(dataset, source, "supervisely", overwrite=True)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")} == before

    assert export_labels(dataset, source, "supervisely", overwrite=True).deleted == 2
    assert set(tmp_path.rglob("*.*")) == before.keys()


def test_without_its_copy_of_the_source_an_export_must_be_from_scratch(tmp_path, dataset_name, capsys):
    source = episode(tmp_path / "source")
    FORMATS["supervisely"].run_import(source, dataset_name, media_dir=tmp_path / "media")
    next((tmp_path / "media").rglob("annotation.json")).unlink()
    command = ["export", dataset_name, str(tmp_path / "out"), "--format", "supervisely"]
    for options, status in [([], 1), (["--from-scratch"], 0)]:
        assert not (tmp_path / "out").exists()
        with pytest.raises(SystemExit, match=str(status)):
            main(command + options)
    printed = capsys.readouterr()
    assert "--from-scratch" in printed.err and "Wrote 4 boxes of 1 scene " in printed.out
    (scene,) = (recording.scene for recording in FORMATS["supervisely"].read(tmp_path / "out"))
    assert scene.boxes.attributes["original_id"].tolist() == [CAR, WALKER, CAR, CAR]
    assert scene.boxes.attributes["occluded"].tolist() == [None, None, True, True]


def test_an_attribute_that_starts_like_a_run_s_is_the_user_s(tmp_path):
    dataset = imported("supervisely", episode(tmp_path / "source"))
    compute_fixy(dataset, None, key="qa", progress=False)
    sample = dataset.exists("ground_truth.detections.0").first()
    sample.ground_truth.detections[0]["qa_status"] = "seen"
    sample.save()
    table = pd.read_csv(export_labels(dataset, tmp_path / "labels.csv", "table").path)
    assert [name for name in table if name.startswith("qa_")] == ["qa_status"]


def test_legacy_coordinates_are_exported_as_drawn(tmp_path):
    dataset, box = fo.Dataset(), fo.Detection(label="car", location=[10, 0, 0], dimensions=[4, 2, 1.5])
    dataset.add_sample(fo.Sample(tmp_path / "0.pcd", ground_truth=fo.Detections(detections=[box])))
    dataset.app_config.plugins["3d"] = {"useLegacyCoordinates": True}
    table = pd.read_csv(export_labels(dataset, tmp_path / "labels.csv", "table").path)
    assert table[["x", "y", "z"]].to_numpy().tolist() == [[10, -1, 0]]


def test_an_episode_that_came_in_a_list_goes_back_in_one(tmp_path):
    episode(tmp_path / "in", images=False)
    path = tmp_path / "in/drive/annotation.json"
    path.write_text(f"[{path.read_text()}]")
    folder = exported(imported("supervisely", tmp_path / "in"), "supervisely", tmp_path)
    assert json.loads((folder / "drive/annotation.json").read_text()) == json.loads(path.read_text())
