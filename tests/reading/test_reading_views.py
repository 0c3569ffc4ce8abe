"""A view chooses what is scored. What it leaves out of a scene is still read, as context."""

import json
import pickle
import subprocess
import sys

import fiftyone as fo
import numpy as np
import pytest
from bson import ObjectId
from fiftyone import ViewField as F
from raw_samples import box, detections, frames, plan, read, store, with_cameras

from fiftyone_fixy import FixyError
from fiftyone_fixy.dataset.reading import Contents, Layout, read_scene
from fiftyone_fixy.dataset.reading.planning import plan_one_scene, plan_scenes
from fiftyone_fixy.dataset.reading.views import as_shown

SLICES = {"camera": "image", "lidar": "point-cloud"}
IS_CAR = F("label") == "car"


def two_scenes():
    def labels(n):
        return detections(box(10.0 + n, index=1), box(20.0, label="person", index=2, tags=["hard"]))

    return frames(4, "a", ground_truth=labels) + frames(4, "b", ground_truth=labels)


@pytest.fixture(scope="module", params=["flat", "grouped"])
def dataset(request, database):
    grouped = request.param == "grouped"
    made = store(None, with_cameras(two_scenes()), slices=SLICES) if grouped else store(None, two_scenes())
    yield made
    made.delete()


def frames_in_view(samples, **options):
    return {piece.name: np.flatnonzero(piece.in_view).tolist() for piece in plan(samples, **options).scenes}


def by_scene(samples):
    return samples.group_by("scene", order_by="timestamp")


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        (lambda d: d.match((F("scene") == "b") & (F("timestamp") > 0.15)), {"b": [2, 3]}),
        (lambda d: d.sort_by([("scene", 1), ("timestamp", 1)]).skip(3).limit(2), {"a": [3], "b": [0]}),
        (lambda d: d.select(d.match(F("timestamp") == 0).values("id")), {"a": [0], "b": [0]}),
        (lambda d: by_scene(d).sort_by("scene").skip(1), {"b": [0, 1, 2, 3]}),
        (lambda d: by_scene(d.match(F("timestamp") > 0.15)).match(F("scene") == "a"), {"a": [2, 3]}),
        (lambda d: by_scene(d).flatten(fo.Limit(1)), {"a": [0], "b": [0]}),
        (lambda d: d.match(F("predictions.detections").length() > 0), {"a": [0, 1, 2, 3], "b": [0, 1, 2, 3]}),
    ],
)
def test_frames_outside_the_view_are_context(dataset, view, expected):
    active = dataset.group_slice
    planned = plan(view(dataset))

    assert frames_in_view(view(dataset)) == expected
    assert all(len(piece) == 4 for piece in planned.scenes)
    assert dataset.group_slice == active
    scored = {str(i) for piece in planned.scenes for i in piece.take(piece.in_view).sample_ids}
    shown = dataset._sample_collection.aggregate(as_shown(view(dataset).view(), planned.layout))
    assert {str(sample["_id"]) for sample in shown} == scored


@pytest.mark.parametrize(
    "view",
    [
        lambda d: d.filter_labels("ground_truth", IS_CAR),
        lambda d: d.exclude_labels(tags="hard"),
        lambda d: d.limit_labels("ground_truth", 1),
        lambda d: d.set_field("ground_truth.detections", F("detections").filter(IS_CAR)),
        lambda d: by_scene(d).filter_labels("ground_truth", IS_CAR),
        lambda d: by_scene(d.filter_labels("ground_truth", IS_CAR)),
        lambda d: d.mongo(
            [{"$set": {"ground_truth.detections": {"$slice": ["$ground_truth.detections", 1]}}}]
        ),
        lambda d: d.limit(0).concat(d.filter_labels("ground_truth", IS_CAR)),
    ],
)
def test_hidden_labels_are_present_but_out_of_view(dataset, view):
    for stored in read(view(dataset)):
        scene = stored.scene
        assert len(scene.boxes) == 12
        np.testing.assert_array_equal(
            scene.boxes.in_view, scene.boxes.class_code == scene.classes.index("car")
        )


def test_selecting_one_fields_labels_hides_no_predictions(dataset_name):
    view = store(dataset_name, two_scenes()).select_labels(tags="hard", fields="ground_truth")
    assert read(view)[0].scene.boxes.in_view.tolist() == [False, True, True] * 4


def test_mapped_labels_are_read_and_kept_for_learning(dataset):
    view = dataset.match(F("scene") == "a").map_labels("ground_truth", {"person": "pedestrian"})
    whole = plan_scenes(view, plan(view).layout, whole_dataset=True)

    assert read(view)[0].scene.classes == ("car", "pedestrian")
    assert whole.n_samples == 8
    assert read_scene(dataset._sample_collection, whole.scenes[1]).scene.classes == ("car", "pedestrian")


def test_lidar_without_a_camera_image_is_read(dataset_name):
    dataset = store(dataset_name, with_cameras(two_scenes())[:-3], slices=SLICES)
    assert plan(dataset).n_samples == plan(by_scene(dataset)).n_samples == 8


def test_a_key_of_several_fields_names_the_scenes(dataset_name):
    dataset = store(dataset_name, frames(car=1) + frames(car=2))
    view = dataset.group_by(["scene", "car"], order_by="timestamp").sort_by("car").skip(1)
    planned = plan(view, scene_field=None, time_field=None)

    assert [(piece.name, len(piece)) for piece in planned.scenes] == [("a/2", 6)]
    assert Layout.from_dict(json.loads(json.dumps(planned.layout.to_dict()))) == planned.layout


def test_object_ids_can_name_scenes(dataset_name):
    log_id = ObjectId()
    dataset = store(dataset_name, frames())
    dataset.add_sample_field("log_id", fo.ObjectIdField)
    dataset.set_values("log_id", [str(log_id)] * 6)
    view = dataset.limit(6).group_by("log_id", order_by="timestamp")
    assert frames_in_view(view, scene_field=None, time_field=None) == {str(log_id): list(range(6))}


def test_groups_of_another_field_do_not_replace_the_users_scenes(dataset_name):
    dataset = store(dataset_name, [sample | {"vendor": "v"} for sample in two_scenes()])
    assert list(frames_in_view(dataset.group_by("vendor", order_by="filepath"))) == ["a", "b"]


def test_image_sequences_are_planned_on_the_active_slice(dataset_name):
    dataset = store(dataset_name, with_cameras(two_scenes()), slices=SLICES)
    planned = plan_scenes(dataset, Layout("ground_truth", (), "scene", "timestamp"), Contents(dimensions=2))
    found = read_scene(dataset._sample_collection, planned.scenes[0]).scene.frames

    assert list(found.sample_id) == dataset.match(F("scene") == "a").sort_by("timestamp").values("id")


def test_one_scene_is_found_by_name_or_sample(dataset):
    planned = plan(dataset)
    expected = planned.scenes[1].sample_ids

    assert plan_one_scene(dataset, planned.layout, name="b").sample_ids == expected
    piece = plan_one_scene(dataset, planned.layout, sample_id=str(expected[2]))
    assert piece.sample_ids == expected and piece.in_view.all()
    window = read_scene(dataset._sample_collection, piece.take(slice(1, 3)))
    assert window.scene.frames.time_s.tolist() == [0.1, 0.2]
    with pytest.raises(FixyError, match=r"no scene named '\$c'"):
        plan_one_scene(dataset, planned.layout, name="$c")


def test_a_worker_reads_a_scene_without_fiftyone(dataset_name, database):
    piece = plan(store(dataset_name, two_scenes()).filter_labels("ground_truth", IS_CAR)).scenes[0]
    worker = """
import pickle, sys, pymongo
from fiftyone_fixy.dataset.reading import read_scene
piece = pickle.load(sys.stdin.buffer)
stored = read_scene(pymongo.MongoClient(sys.argv[1])[piece.database_name][piece.collection_name], piece)
print(pickle.loads(pickle.dumps(stored)).scene.boxes.in_view.sum(), "fiftyone" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", worker, database], input=pickle.dumps(piece))
    assert output.split() == [b"8", b"False"]
