"""Mended exports, as the makers' own packages read them."""

import json

import numpy as np
import pytest
from makers import run_with
from round_trips import exported, imported

import fiftyone_fixy as fixy

DEVKIT, TRACKEVAL = ["nuscenes-devkit==1.2.0"], ["trackeval==1.3.0"]
LAYOUT = {"scene_field": "scene", "time_field": "timestamp", "pose_field": "pose", "progress": False}

WALK_THE_TABLES = """
    import json, sys
    from nuscenes import NuScenes
    from nuscenes.utils.data_classes import LidarPointCloud
    from nuscenes.utils.geometry_utils import points_in_box

    tables, frames = NuScenes(sys.argv[2], sys.argv[1], verbose=False), []
    for instance in tables.instance:
        token, length = instance["first_annotation_token"], 0
        while token:
            token, length = tables.get("sample_annotation", token)["next"], length + 1
        assert length == instance["nbr_annotations"]
    token = next(scene for scene in tables.scene if scene["name"] == sys.argv[3])["first_sample_token"]
    while token:
        sample = tables.get("sample", token)
        path, boxes, _ = tables.get_sample_data(sample["data"]["LIDAR_TOP"])
        points = LidarPointCloud.from_file(path).points[:3] if len(sys.argv) > 4 else None
        frames.append([
            tables.get("sample_annotation", box.token)
            | {"shape": [*box.center, *box.wlh[[1, 0, 2]]]}
            | ({} if points is None else {"inside": int(points_in_box(box, points).sum())})
            for box in boxes
        ])
        token = sample["next"]
    print(json.dumps({"scenes": len(tables.scene), "frames": frames}))
"""


def mend(dataset, count=20):
    fixy.compute_fixy(dataset, **LAYOUT)
    review = fixy.load_review(dataset)
    for entry in review.queue(count, kinds=["missing_label", "missing_track", "bad_box"]):
        review.confirm(entry)
    assert review.apply_proposals().done


def assert_same_shapes(frames, samples):
    for read, held in zip(frames, samples.values("ground_truth.detections"), strict=True):
        shapes = sorted([*box.location, *box.dimensions] for box in held)
        assert np.allclose(sorted(box["shape"] for box in read), shapes, atol=1e-6)


def test_mended_nuscenes_loads_whole_and_training_would_keep_the_added_boxes(real_data, tmp_path):
    root = real_data / "nuscenes-mini"
    dataset = imported("nuscenes", root, scenes=["scene-0061"], results=root / "results/megvii.json")
    mend(dataset)
    folder = exported(dataset, "nuscenes", tmp_path)
    for record in json.loads((folder / "v1.0-mini/map.json").read_text()):  # the devkit looks for these
        if record["filename"]:
            (folder / record["filename"]).parent.mkdir(exist_ok=True)
            (folder / record["filename"]).touch()
    read = run_with(DEVKIT, WALK_THE_TABLES, folder, "v1.0-mini", "scene-0061")
    assert read["scenes"] == 10
    assert_same_shapes(read["frames"], dataset)
    delivered = set(dataset.distinct("ground_truth.detections.token"))
    added = [box for frame in read["frames"] for box in frame if box["token"] not in delivered]
    assert added and all(box["num_lidar_pts"] + box["num_radar_pts"] > 0 for box in added)
    assert np.abs([box["rotation"][1:3] for box in added]).max() < 1e-3


def test_the_devkit_counts_the_same_points_in_kitti_as_nuscenes(real_data, tmp_path):
    view = imported("kitti", real_data / "kitti-tracking", sequences=[1], camera=False).limit(20)
    read = run_with(
        DEVKIT, WALK_THE_TABLES, exported(view, "nuscenes", tmp_path), "v1.0-export", "0001", "points"
    )
    assert_same_shapes(read["frames"], view)
    stated, counted = np.array(
        [[b["num_lidar_pts"], b["inside"]] for frame in read["frames"] for b in frame]
    ).T
    assert stated == pytest.approx(counted, abs=1) and counted.sum() > 1000


def test_trackeval_scores_against_mended_kitti(real_data, tmp_path):
    root = real_data / "kitti-tracking"
    dataset = imported(
        "kitti", root, sequences=[1], lidar=False, camera=False, results=root / "results/pointrcnn"
    )
    mend(dataset)
    summary = fixy.formats.export_labels(dataset, tmp_path / "gt", "kitti")
    (tmp_path / "gt/evaluate_tracking.seqmap.training").write_text(f"0001 empty 000000 {len(dataset):06}\n")
    (tracker := tmp_path / "trackers/delivered/data").mkdir(parents=True)
    (tracker / "0001.txt").write_text((root / "training/label_02/0001.txt").read_text())
    script = """
        import json, sys, trackeval
        data = trackeval.datasets.Kitti2DBox({"GT_FOLDER": sys.argv[1], "TRACKERS_FOLDER": sys.argv[2]})
        cars = data.get_preprocessed_seq_data(data.get_raw_seq_data("delivered", "0001"), "car")
        scores = trackeval.metrics.CLEAR().eval_sequence(cars)
        print(json.dumps({name: int(scores[name]) for name in ("CLR_TP", "CLR_FN")}))
    """
    scores = run_with(TRACKEVAL, script, tmp_path / "gt", tmp_path / "trackers")
    # The labels as delivered miss what was added, and nothing that was left alone.
    assert 0 < scores["CLR_FN"] <= summary.added + summary.changed < scores["CLR_TP"]
