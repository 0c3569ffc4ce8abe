from dataclasses import replace

import fiftyone as fo
import numpy as np
import pytest
from PIL import Image
from pypcd4 import PointCloud

from fiftyone_fixy import FixyError
from fiftyone_fixy.dataset.ingest import ingest_scenes
from fiftyone_fixy.dataset.reading import Layout, read_scene
from fiftyone_fixy.dataset.reading.planning import plan_scenes
from fiftyone_fixy.demo import simulate_drive
from fiftyone_fixy.demo.camera import ROAD, SIZE_PX
from fiftyone_fixy.demo.dataset import make_demo


def test_ingested_samples_are_ordinary_samples(dataset_name, tmp_path):
    scene = simulate_drive(frames=3)
    dataset = ingest_scenes([scene], dataset_name, media_dir=tmp_path)
    assert dataset.persistent and dataset.values("id") == list(scene.frames.sample_id)

    sample = dataset.last()
    labels = scene.boxes.take(scene.human & (scene.boxes.frame == 2))
    stored = [[*box.location, *box.dimensions, box.rotation[2]] for box in sample.ground_truth.detections]
    assert np.array_equal(stored, labels.shape)
    assert [box.index for box in sample.ground_truth.detections] == list(labels.identity)
    assert np.allclose(sample.pose.transform_matrix, scene.frames.world_from_frame[2])
    (cloud,) = fo.Scene.from_fo3d(sample.filepath).get_asset_paths()
    assert np.array_equal(PointCloud.from_path(next(tmp_path.rglob(cloud))).numpy(), scene.load_points(2))

    sample.predictions.detections[0].label = "edited"
    sample.save()
    assert dataset.clone().count_values("predictions.detections.label")["edited"] == 1


def test_a_scene_name_cannot_lead_out_of_the_media_folder(tmp_path):
    names = ["../../up", "<script>", "a/b", "a_b"]
    scenes = [simulate_drive(name=name, frames=1, lidar=False) for name in names]
    dataset = ingest_scenes(scenes, media_dir=tmp_path / "media")
    assert dataset.values("scene") == names
    assert len(list((tmp_path / "media").rglob("*.fo3d"))) == 4


def test_a_dataset_is_replaced_only_on_request_and_only_by_a_whole_one(dataset_name, tmp_path):
    def failing(frame):
        raise FixyError("unreadable")

    good = simulate_drive(frames=2, lidar=False)
    ingest_scenes([good], dataset_name, media_dir=tmp_path)
    datasets, files = fo.list_datasets(), set(tmp_path.rglob("*"))
    for name, overwrite, message in [
        (dataset_name, False, "overwrite"),
        (dataset_name.upper(), True, "not available"),
        (dataset_name, True, "unreadable"),
    ]:
        with pytest.raises(FixyError, match=message):
            scenes = [simulate_drive(1, frames=1), replace(good, load_points=failing)]
            ingest_scenes(scenes, name, overwrite=overwrite, media_dir=tmp_path)
        assert fo.list_datasets() == datasets and set(tmp_path.rglob("*")) == files
        assert len(fo.load_dataset(dataset_name)) == 2

    ingest_scenes([simulate_drive(frames=1, lidar=False)], dataset_name, overwrite=True, media_dir=tmp_path)
    assert len(fo.load_dataset(dataset_name)) == 1 and fo.list_datasets() == datasets


def test_the_demo_has_clouds_and_lists_its_errors(dataset_name, tmp_path):
    dataset = make_demo(dataset_name, drives=2, frames=10, error_rate=0.4, media_dir=tmp_path)
    assert len(dataset) == len(list(tmp_path.rglob("*.pcd"))) == 20
    assert len({error["kind"] for error in dataset.info["planted_errors"]}) == 7


def test_the_demos_cameras_show_the_objects_where_their_calibration_says(dataset_name, tmp_path):
    dataset = make_demo(dataset_name, drives=1, frames=3, error_rate=0, sensors=True, media_dir=tmp_path)
    assert dataset.group_slices == ["lidar", "front", "back"] and len(list(tmp_path.rglob("*.jpg"))) == 6
    (piece,) = plan_scenes(
        dataset, Layout("ground_truth", scene_field="scene", time_field="timestamp")
    ).scenes
    scene = read_scene(dataset._sample_collection, piece).scene
    centres, on_things = scene.boxes.shape[(scene.boxes.frame == 0) & (scene.boxes.class_code == 0), :3], []
    for stream in scene.cameras:
        image, pixels = (
            np.array(Image.open(stream.image_path[0]), float),
            stream.calibration[0].project(centres),
        )
        u, v = pixels[((pixels >= 0) & (pixels < SIZE_PX)).all(axis=1)].astype(int).T
        on_things += list(np.abs(image[v, u] - ROAD).max(axis=1) > 10)
    assert len(on_things) > 5 and np.mean(on_things) > 0.8
