import pytest

import fiftyone_fixy as fixy
from fiftyone_fixy.dataset.ingest import ingest_scenes
from fiftyone_fixy.demo import simulate_drives
from fiftyone_fixy.evaluation import evaluate_scenes

FIELDS = {"scene_field": "scene", "time_field": "timestamp", "pose_field": "pose"}
SCENES = list(simulate_drives(2, frames=20, lidar=False))


@pytest.fixture(scope="module")
def dataset(database):
    dataset = ingest_scenes(SCENES)
    yield dataset
    dataset.delete()


@pytest.mark.slow
def test_a_dataset_is_measured_as_its_scenes_are_and_is_left_untouched(dataset):
    before = dataset.to_dict()
    report = fixy.evaluate(dataset, plantings=1, **FIELDS)
    assert report.table.round(6).equals(evaluate_scenes(SCENES, plantings=1).table.round(6))
    dataset.reload()
    assert dataset.to_dict() == before and dataset.list_runs() == []


def test_a_large_dataset_is_sampled(dataset):
    report = fixy.evaluate(dataset, plantings=1, max_boxes=1000, kinds="bad_box", **FIELDS)
    assert report.boxes <= 1000 and list(report.planted) == ["bad_box"]
    assert "max_boxes" in str(report)


@pytest.mark.parametrize(
    ("options", "message"), [({"label_field": None}, "label_field"), ({"rat": 1}, "no option")]
)
def test_wrong_arguments_are_named(dataset, options, message):
    with pytest.raises(fixy.FixyError, match=message):
        fixy.evaluate(dataset, **options)
