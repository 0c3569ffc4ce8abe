"""Exports for labelling tools: into their own files, from other formats, and with findings marked."""

import json

import fiftyone as fo
import numpy as np
import pandas as pd
import pytest
from deliveries import edit_json, named, openlabel, save_json
from round_trips import assert_same_boxes, edit_at_random, files_in, held_boxes, imported, read_boxes
from tool_files import cloud_project, pcdet_folder, sustech_scene, tracklet_folder, tumtraf_folder

import fiftyone_fixy as fixy
from fiftyone_fixy.formats import FORMATS, export_labels
from fiftyone_fixy.sensors import write_pcd

DELIVERIES = {
    "sustechpoints": sustech_scene,
    "openpcdet": pcdet_folder,
    "cvat": cloud_project,
    "cvat shapes": lambda root: cloud_project(root, tracks=False),
    "supervisely clouds": lambda root: cloud_project(root, by_cvat=False),
    "tracklets kitti": lambda root: tracklet_folder(root, "kitti"),
    "tracklets cvat": lambda root: tracklet_folder(root, "cvat"),
}
WITH_MARKS = ["cvat", "tracklets", "datumaro_kitti", "sustechpoints", "supervisely", "openlabel"]
BOXES = "ground_truth.detections"


def label_files(folder):
    found = files_in(folder) | {path.name: path.read_bytes() for path in folder.glob("*.xml")}
    return {name: content for name, content in found.items() if "calib" not in str(name)}


@pytest.mark.parametrize("layout", DELIVERIES)
def test_an_untouched_import_goes_back_as_it_came_and_edits_come_back_as_made(layout, tmp_path):
    format, source, out = layout.split()[0], DELIVERIES[layout](tmp_path / "source"), tmp_path / "out"
    dataset, rng = imported(format, source), np.random.default_rng(len(layout))
    export_labels(dataset, out, format)
    assert label_files(out) == label_files(source)
    for _ in range(2):
        edit_at_random(dataset, rng)
        for sample in dataset.exists("ground_truth"):  # such a file cannot hold an id twice in a frame
            boxes = {
                box.id if box.index is None else box.index: box for box in sample.ground_truth.detections
            }
            sample.ground_truth.detections = list(boxes.values())
            sample.save()
        export_labels(dataset, out, format, overwrite=True)
        is_flat = format == "openpcdet"
        assert_same_boxes(read_boxes(format, out), held_boxes(dataset), tilt=not is_flat, tracks=not is_flat)


def parked_cars(folder, twin=False, gap=False):
    """A simulated drive of twelve frames at 5 Hz from frame 3, whose clouds' names do not sort as text."""
    rows = [
        {
            "frame": n,
            "track": f"car-{car}",
            "x": 10.0 + 8 * car + 0.013 * (n % 3),
            "lidar": str(folder / f"scan{n}.pcd"),
        }
        for n in range(3, 15)
        for car in range(6)
        if not (gap and (car, n) == (2, 8))
    ]
    rows += [row | {"track": "twin", "x": row["x"] + 0.2} for row in rows if twin and row["track"] == "car-5"]
    same = {"scene": "東京", "label": "car", "y": 4.0, "z": -1.0, "length": 4.4, "width": 1.8, "height": 1.5}
    table = pd.DataFrame(rows).assign(**same, yaw=0.123, occluded=2, plate="[4]", moving=True, speed=0.5)
    for path in set(table["lidar"]):
        write_pcd(folder / path, np.ones((3, 4)))
    return imported("table", table, fps=5)


@pytest.mark.slow
@pytest.mark.parametrize("format", [*WITH_MARKS[:-1], "openpcdet"])
def test_another_formats_drive_keeps_its_name_times_files_points_and_attributes(format, tmp_path):
    dataset = parked_cars(tmp_path)
    export_labels(dataset, tmp_path / "out", format)
    rate = {"fps": 5} if format == "supervisely" else {}  # where the clouds keep their names
    again = imported(format, tmp_path / "out", **rate)
    (recording,) = FORMATS[format].read(tmp_path / "out", **rate)
    assert recording.scene.load_points(0).tolist() == [[1] * 4] * 3
    assert again.distinct("scene") == ["東京"]
    assert [name[:-4] for name in again.values("source_file")] == [f"scan{n}" for n in range(3, 15)]
    assert_same_boxes(held_boxes(again), held_boxes(dataset), tracks=format != "openpcdet")
    if not rate:
        assert again.values(["frame", "timestamp"]) == dataset.values(["frame", "timestamp"])
    if format not in ("supervisely", "openpcdet"):
        paths = [f"{BOXES}.{name}" for name in ("original_id", "occluded", "plate", "moving", "speed")]
        assert again.values(paths) == dataset.values(paths)


@pytest.mark.slow
def test_findings_travel_in_each_tools_files_and_do_not_come_back_as_labels(tmp_path):
    dataset = parked_cars(tmp_path, twin=True, gap=True)
    found = fixy.compute_fixy(
        dataset, None, scene_field="scene", time_field="timestamp", use_lidar=False, progress=False
    )
    findings = [
        next(f for f in found.findings if f.kind == kind) for kind in ("duplicate_label", "missing_label")
    ]
    for format in WITH_MARKS:
        marked, clean = tmp_path / f"marked-{format}", tmp_path / f"clean-{format}"
        export_labels(dataset, marked, format, findings=findings)
        (recording,) = FORMATS[format].read(marked, fps=5)
        marks = recording.scene.boxes.attributes
        assert any(findings[0].reason in (text or "") for text in marks["fixy_suspect"])
        assert [findings[1].reason in text for text in marks["fixy_proposed"] if text] == [True]

        again = imported(format, marked, fps=5)
        assert_same_boxes(held_boxes(again), held_boxes(dataset))
        export_labels(again, clean, format)
        (recording,) = FORMATS[format].read(clean, fps=5)
        assert not any(
            any(recording.scene.boxes.attributes.get(mark, ())) for mark in marks if "fixy" in mark
        )


def move(dataset, frame, box=0):
    sample = dataset.skip(frame).first()
    sample.ground_truth.detections[box].location[1] += 1.5
    sample.save()


def test_tools_that_interpolate_do_not_undo_an_edit(tmp_path):
    move(dataset := imported("cvat", cloud_project(tmp_path / "a")), frame=0)
    export_labels(dataset, tmp_path / "b", "cvat")
    owners = json.loads((tmp_path / "b/ds0/ann/000001.pcd.json").read_text())["objects"]
    assert [{tag["name"]: tag["value"] for tag in each["tags"]}["keyframe"] for each in owners] == [
        "true",
        "false",
    ]

    move(dataset := imported("sustechpoints", sustech_scene(tmp_path / "c")), frame=0)
    export_labels(dataset, tmp_path / "d", "sustechpoints")
    records = json.loads((tmp_path / "d/label/000010.json").read_text())
    assert ["annotator" in record for record in records] == [False, True, True]


def test_kognics_cuboids_head_along_y_name_their_stream_and_become_key_frames(tmp_path):
    def frame(n):
        own = {"text": named(stream="top"), "boolean": named(interpolated=0 < n < 5)}
        cuboid = {"name": "c", "val": [n, 0, 0, 0, 0, 0, 1, 0.6, 0.8, 1.7], "attributes": own}
        return {
            "frame_properties": {"timestamp": 100 * n},
            "objects": {"1": {"object_data": {"cuboid": [cuboid]}}},
        }

    content = {"objects": {"1": {"name": "1", "type": "walker"}}, "frames": {n: frame(n) for n in range(6)}}
    dataset = imported("openlabel", save_json(tmp_path / "a.json", {"openlabel": content}), fps=10)
    first = dataset.first()
    assert first.ground_truth.detections[0].dimensions == [0.8, 0.6, 1.7]
    first.ground_truth.detections.append(
        fo.Detection(label="car", index=2, location=[9, 9, 0], dimensions=[4, 2, 1])
    )
    first.save()
    move(dataset, frame=2)
    frames = json.loads(export_labels(dataset, tmp_path / "b.json", "openlabel").path.read_text())[
        "openlabel"
    ]["frames"]
    walker = [frame["objects"]["1"]["object_data"]["cuboid"][0] for frame in frames.values()]
    assert [each["attributes"]["boolean"][0]["val"] for each in walker] == [False] * 4 + [True, False]
    (car,) = frames["0"]["objects"]["2"]["object_data"]["cuboid"]
    assert (car["val"][-3:], car["attributes"]) == ([2, 4, 1], {"text": named(stream="top")})


def test_tumtrafs_files_go_back_in_their_own_form_and_projections_follow(tmp_path):
    source, out = tumtraf_folder(tmp_path / "source"), tmp_path / "out"
    (recording,) = FORMATS["openlabel"].read(source)
    camera, boxes = recording.scene.cameras[0].calibration[0], recording.scene.boxes

    def bbox(shape):
        low, high = camera.project_boxes(np.array([shape]))[0].reshape(2, 2)
        sensor = {"text": named(sensor_id="cam")}
        return [
            {"name": "full_bbox", "val": np.r_[(low + high) / 2, high - low].tolist(), "attributes": sensor}
        ]

    def objects(content):
        return [entry["object_data"] for entry in content["openlabel"]["frames"]["0"]["objects"].values()]

    for frame, path in enumerate(paths := sorted(source.glob("labels/*"))):
        shapes = boxes.shape[boxes.frame == frame]
        edit_json(
            path,
            lambda c, s=shapes: [
                data.update(bbox=bbox(own)) for data, own in zip(objects(c), s, strict=True)
            ],
        )
    dataset = imported("openlabel", source)
    export_labels(dataset, out, "openlabel")
    assert files_in(out) == files_in(source)

    move(dataset, frame=2)
    last = dataset.last()
    last.ground_truth.detections.append(
        fo.Detection(label="bus", index=7, location=[30, 0, 0], dimensions=[9, 2, 3])
    )
    last.save()
    export_labels(dataset, out, "openlabel", overwrite=True)
    moved, _, bus = objects(json.loads((out / "labels" / paths[2].name).read_text()))
    assert moved["bbox"][0]["val"] == pytest.approx(bbox([12, 5.5, -1, 4.4, 1.8, 1.5, 0.5])[0]["val"])
    assert (bus["type"], bus["cuboid"]["attributes"]["text"]) == ("bus", named(sensor_id="south"))
    assert bus["bbox"] == bbox([30, 0, 0, 9, 2, 3, 0])


def test_an_image_box_that_was_drawn_stays_when_its_cuboid_moves(tmp_path):
    move(dataset := imported("openlabel", openlabel(tmp_path / "a/drive.json")), frame=0)
    content = json.loads(export_labels(dataset, tmp_path / "b.json", "openlabel").path.read_text())
    assert content["openlabel"]["frames"]["5"]["objects"]["4"]["object_data"]["bbox"][0]["val"] == [
        32,
        24,
        16,
        12,
    ]
