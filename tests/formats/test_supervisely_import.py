import json
import shutil

import fiftyone as fo
import numpy as np
import pandas as pd
import pytest
from deliveries import CAR, START_NS, edit_json, episode, save_json

from fiftyone_fixy import FixyError
from fiftyone_fixy.formats import import_supervisely
from fiftyone_fixy.formats.supervisely.reading import Episodes

FOUND = {"label": "car", "x": 1.0, "y": 2.0, "z": 0.0, "l": 4.0, "w": 2.0, "h": 1.5, "yaw": 0.0, "score": 0.5}


@pytest.fixture
def project(tmp_path):
    return episode(tmp_path / "project")


def scene_of(source, **options):
    (recording,) = Episodes(source, **options)
    return recording.scene


def test_episodes_come_with_their_ids_tags_labellers_and_cameras(project, dataset_name):
    episode(project, "blind", images=False)
    episode(project, "drive/datasets/night")
    dataset = import_supervisely(project, dataset_name)
    assert dataset.group_media_types == {"lidar": "3d", "FRONT": "image"} and dataset.group_slice == "lidar"
    assert dataset.count_values("scene") == {"blind": 3, "drive": 3, "drive/datasets/night": 3}
    assert list(dataset.get_group(dataset.first().group.id)) == ["lidar"]

    first, second, _ = dataset.match(fo.ViewField("scene") == "drive")
    assert (second.frame, second.source_file) == (1, f"top_{START_NS + 200_000_000}.pcd")
    assert second.timestamp - first.timestamp == pytest.approx(0.2, abs=1e-6)
    car, walker = first.ground_truth.detections
    assert (car.location, car.dimensions) == ([20, 0, 0], [4.4, 1.8, 1.5])
    assert car.rotation == pytest.approx([0, 0, 0])
    assert (car.original_id, car.source_id, car.labeller) == (CAR, "0" * 32, "vendor-1")
    assert car.paint_colour == "red" and "occluded" not in car and second.ground_truth.detections[0].occluded
    assert isinstance(dataset.get_field("ground_truth.detections.occluded"), fo.BooleanField)
    assert (walker.label, walker.supervisely_label) == ("pedestrian", 3)

    image = dataset.get_group(first.group.id)["FRONT"]
    placed = dataset.resolve_transformation(image, "FRONT", "lidar")
    projector = fo.CameraProjector(dataset.resolve_intrinsics(image), placed)
    assert projector.project(np.array([[20.0, 1, 0]]), in_camera_frame=False)[0] == pytest.approx([7, 24])


def test_another_annotation_file_serves_as_labels_or_as_results(project):
    other = project / "second.json"
    shutil.copy(project / "drive/annotation.json", other)
    edit_json(
        other, lambda a: a["objects"][0].update(classTitle="bus", tags=[{"name": "score", "value": 0.5}])
    )
    assert "bus" in scene_of(project, annotation="second.json").classes
    scene = scene_of(project / "drive", results=other)
    assert np.nansum(scene.boxes.confidence[~scene.human]) == 1.5

    episode(project, "next")
    with pytest.raises(FixyError, match="is of one episode"):
        Episodes(project, annotation=other)
    assert len(scene_of(project, results=project, scenes="next").boxes) == 8


@pytest.mark.parametrize(
    "key",
    [
        {"frame": [1, 2]},
        {"timestamp": [START_NS + 201_000_000, START_NS + 401_000_000]},
        {"time": [1_600_000_000.2, 1_600_000_000.4], "scene": "drive"},
        {"source_file": [f"clouds/top_{START_NS + n * 200_000_000}.bin" for n in (1, 2)]},
    ],
)
def test_a_table_of_results_finds_its_frames(project, key, tmp_path):
    pd.DataFrame(FOUND | key).to_parquet(tmp_path / "found.parquet")
    scene = scene_of(project, results=tmp_path / "found.parquet")
    assert scene.boxes.frame[~scene.human].tolist() == [1, 2]
    assert scene.frames.known[:, 1].tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("results", "message"),
    [
        (pd.DataFrame(FOUND | {"frame": [70]}), "no frame in common: frame must match"),
        (
            pd.DataFrame(FOUND | {"frame": [0], "scene": "other"}),
            "results for other, but the scenes are drive",
        ),
        ("result.pkl", "is a pickle"),
    ],
)
def test_results_of_something_else_are_refused(project, results, message):
    with pytest.raises(FixyError, match=message):
        scene_of(project, results=results)


def test_without_times_the_rate_is_given_or_its_assumption_is_said(project, caplog):
    save_json(project / "drive/frame_pointcloud_map.json", {n: f"{n:010}.pcd" for n in range(3)})
    assert scene_of(project, fps=2).frames.time_s.tolist() == [0, 0.5, 1] and not caplog.text
    assert scene_of(project).frames.time_s.tolist() == [0, 0.1, 0.2] and "Pass fps" in caplog.text


def test_an_episode_as_the_api_gives_it_and_without_a_map_reads_the_same(project):
    clean, path = scene_of(project), project / "drive/annotation.json"
    text = path.read_text().replace('"objectKey"', '"objectId"').replace('"key"', '"id"')
    save_json(path, [json.loads(text)])
    (project / "drive/frame_pointcloud_map.json").unlink()
    again = scene_of(project)
    assert np.array_equal(again.boxes.shape, clean.boxes.shape) and len(again.cameras) == 1


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda a: a["frames"][1]["figures"][0]["geometry"].pop("position"),
            "frame 1, figure 1+: 'position' is",
        ),
        (lambda a: a["frames"][1]["figures"][0]["geometry"]["position"].update(x=None), "expected 9 numbers"),
        (lambda a: a["objects"].pop(0), "its object a+ is not in 'objects'"),
        (lambda a: a["frames"][2].update(index=9), "figures in frame 9, which episode 'drive' does not have"),
        (lambda a: a["frames"].append(7), "entry 4 of 'frames' is not laid out"),
        (lambda a: a.update(framesCount=10**12), "at most 200000 frames"),
    ],
)
def test_a_broken_annotation_is_named_with_the_place(project, spoil, message):
    edit_json(project / "drive/annotation.json", spoil)
    with pytest.raises(FixyError, match=rf"annotation.json.*{message}"):
        scene_of(project)


@pytest.mark.parametrize(
    "name", ["../../../private.pcd", "..\\..\\..\\private.pcd", "{}/private.pcd", "link.pcd"]
)
def test_a_cloud_outside_the_delivery_is_refused(project, name, tmp_path):
    (project / "drive/pointcloud/link.pcd").symlink_to(tmp_path / "private.pcd")
    edit_json(project / "drive/frame_pointcloud_map.json", lambda m: m.update({"0": name.format(tmp_path)}))
    with pytest.raises(FixyError, match="leads out of"):
        scene_of(project)


def test_results_match_a_scene_however_its_accents_are_spelt_and_strays_are_reported(tmp_path, caplog):
    results = pd.DataFrame(FOUND | {"frame": 0, "scene": ["Z\u00fcrich", "Zurich"]})
    scene = scene_of(episode(tmp_path, "Zu\u0308rich"), results=results)
    assert (~scene.human).sum() == 1 and "unknown scenes: Zurich" in caplog.text


def test_file_names_tell_a_results_scene_only_where_they_are_unique(project):
    episode(project, "next")
    results = pd.DataFrame(FOUND | {"source_file": [f"top_{START_NS}"]})
    with pytest.raises(FixyError, match="needs a scene column: 'drive' and 'next' share"):
        list(Episodes(project, results=results))
    save_json(project / "next/frame_pointcloud_map.json", {n: f"{n}.pcd" for n in range(3)})
    assert [len(r.fields["predictions"].rows) for r in Episodes(project, results=results)] == [1, 0]
