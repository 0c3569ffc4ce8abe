"""The importers on the public datasets, and on through the audit."""

import json

import fiftyone as fo
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import fiftyone_fixy as fixy
from fiftyone_fixy.formats import import_kitti, import_nuscenes
from fiftyone_fixy.formats.kitti import read_sequences
from fiftyone_fixy.formats.kitti.files import CORNERS, read_objects
from fiftyone_fixy.geometry import transform_boxes
from points import count_points

FIELDS = {"scene_field": "scene", "time_field": "timestamp", "pose_field": "pose"}


def remove_longest_track(dataset, scene, label):
    """Returns where it was, by sample."""
    view = dataset.match(fo.ViewField("scene") == scene)
    view = view.filter_labels("ground_truth", fo.ViewField("label") == label)
    counts = view.count_values("ground_truth.detections.index")
    track = view.filter_labels("ground_truth", fo.ViewField("index") == max(sorted(counts), key=counts.get))
    samples, ids, places = track.values(
        ["id", "ground_truth.detections.id", "ground_truth.detections.location"]
    )
    dataset.delete_labels(ids=[label_id for (label_id,) in ids], fields="ground_truth")
    return {sample: place for sample, (place,) in zip(samples, places, strict=True)}


def finds(findings, places):
    return any(
        finding.kind == "missing_track"
        and np.linalg.norm(np.subtract(finding.location, places.get(finding.sample_id, np.inf))) < 2
        for finding in findings
    )


def test_kitti_boxes_agree_with_the_images_the_lidar_and_the_poses(real_data):
    root = real_data / "kitti-tracking/training"
    (scene,) = (drive.scene for drive in read_sequences(root, sequences=0))
    boxes = scene.boxes
    rows = read_objects(root / "label_02/0000.txt").query("label != 'DontCare'")
    projected = scene.cameras[0].calibration[0].project_boxes(boxes.shape)
    cars = (rows["label"] == "Car").to_numpy()
    assert np.median(np.abs(projected - rows[CORNERS].to_numpy())[cars]) < 2

    points = scene.load_points(140)[:, :3]
    assert np.median([count_points(box, points, 0.3) for box in boxes.shape[boxes.frame == 140]]) > 50

    world = transform_boxes(boxes.shape, scene.frames.world_from_frame[boxes.frame])
    parked = [boxes.identity == identity for identity in np.unique(boxes.identity[cars])]
    assert np.median([np.ptp(boxes.shape[rows, 0]) for rows in parked]) > 8
    assert np.median([np.ptp(world[rows, :2], axis=0).max() for rows in parked]) < 1.5


def test_kitti_is_imported_and_a_removed_car_is_found(real_data, dataset_name):
    root = real_data / "kitti-tracking"
    results = [root / "results/pointrcnn", root / "results/pvrcnn"]
    dataset = import_kitti(
        root, dataset_name, results=results, camera_results=root / "results/rrc-camera", sequences=[0, 3, 14]
    )
    assert dataset.count_values("scene") == {"0000": 154, "0003": 144, "0014": 106}
    places = remove_longest_track(dataset, "0003", "Car")
    audit = fixy.compute_fixy(dataset, ["predictions", "predictions_pvrcnn"], **FIELDS)
    assert finds(audit.top(5), places)


def test_nuscenes_is_imported_with_both_results_and_a_removed_car_is_found(real_data, dataset_name):
    root = real_data / "nuscenes-mini"
    results = {"megvii": root / "results/megvii.json", "pillars": root / "results/pointpillars-2-scenes.json"}
    dataset = import_nuscenes(root, dataset_name, results=results)
    assert (len(dataset), dataset.count("ground_truth.detections")) == (404, 18538)
    assert len(dataset.exists("pillars").distinct("scene")) == 2
    places = remove_longest_track(dataset, "scene-0103", "vehicle.car")
    audit = fixy.compute_fixy(dataset, list(results), **FIELDS)
    assert finds(audit.findings.where(scenes=["scene-0103"])[:5], places)


def test_the_lyft_sample_keeps_its_boxes_in_the_world(real_data, dataset_name):
    tables = real_data / "lyft-one-sample/v1.01-train"
    (sample,) = import_nuscenes(tables.parent, dataset_name)
    pose = sample.pose.transform_matrix
    annotations = json.loads((tables / "sample_annotation.json").read_text())
    for box, annotation in zip(sample.ground_truth.detections, annotations, strict=True):
        assert (pose @ [*box.location, 1])[:3] == pytest.approx(annotation["translation"])
        turn = pose[:3, :3] @ Rotation.from_euler("XYZ", box.rotation).as_matrix()
        assert np.allclose(turn, Rotation.from_quat(np.roll(annotation["rotation"], -1)).as_matrix())
        assert (box.label, box.original_id) == ("car", annotation["instance_token"])
