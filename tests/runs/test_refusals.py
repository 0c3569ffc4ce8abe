"""Bad input is refused with its cause, before anything is written."""

import json

import fiftyone as fo
import pytest
from audited import audit, everything, make_dataset, model

import fiftyone_fixy as fixy


def assert_refused(dataset, cause, action=audit, **options):
    before = everything(dataset), dataset.values("last_modified_at")
    with pytest.raises(fixy.FixyError, match=cause):
        action(dataset, **options)
    assert (everything(dataset), dataset.values("last_modified_at")) == before


@pytest.fixture(scope="module")
def shared(database):
    dataset = make_dataset(None, count=1)
    audit(dataset, key="taken", model=model())
    yield dataset
    dataset.delete()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pred_field": "prediction"}, "prediction"),
        ({"label_field": "scene"}, "scene"),
        ({"pred_field": None, "label_field": None}, "nothing to audit"),
        ({"pred_field": None, "task": "predictions"}, "needs a pred_field"),
        ({"task": "label"}, "task must be"),
        ({"spec": "papers"}, "spec"),
        ({"max_range": 5}, "Did you mean 'max_range_m'"),
        ({"key": "a.b"}, "cannot prefix"),
        ({"key": "$x"}, "cannot prefix"),
        ({"key": None}, "key must be"),
        ({"key": "taken_queue"}, "would overwrite 'taken_queue_score'"),
        ({"key": "taken", "task": "predictions"}, "holds a run with task='labels'"),
        ({"key": "taken", "pred_field": None}, "holds a run with pred_field"),
        ({"key": "taken", "pose_field": None}, "holds a run with pose_field='pose'"),
        ({"model": 3}, "model must be"),
        ({"model": "no/such/model.json"}, "model.json"),
        ({"num_workers": 0}, "num_workers"),
        ({"dask": 2}, "dask must be"),
    ],
)
def test_bad_arguments(shared, options, cause):
    assert_refused(shared, cause, **options)


def test_an_empty_view(shared):
    assert_refused(shared, "empty|no samples", lambda dataset: audit(dataset.limit(0)))


def test_a_model_for_another_task(shared):
    assert_refused(shared, "task", model=model(), task="predictions")


def test_a_corrupt_or_newer_model(shared, tmp_path):
    path, text = tmp_path / "model.json", model().to_json()
    path.write_text(text[: len(text) // 2])
    assert_refused(shared, "model", model=path)
    path.write_text(json.dumps(json.loads(text) | {"version": 1000}))
    assert_refused(shared, "newer", model=path)


def test_a_key_that_would_overwrite_something_of_the_users(dataset):
    dataset.add_sample_field("a_score", fo.FloatField)
    assert_refused(dataset, "would overwrite 'a_score'", key="a")

    sample = dataset.last()
    sample.predictions.detections[-1]["detection_score"] = 0.5  # not declared in the schema
    sample.save()
    assert_refused(dataset, "would overwrite 'predictions.detections.detection_score'", key="detection")

    dataset.save_view("B Queue", dataset.limit(1))
    assert_refused(dataset, "saved view 'B Queue'", key="b")

    dataset.register_run("c", dataset.init_run())
    assert_refused(dataset, "another tool", key="c")


@pytest.mark.slow
@pytest.mark.parametrize("path", ["ground_truth", "fixy_score", "predictions.detections.fixy_track"])
def test_a_read_only_field(dataset, path):
    if "fixy" in path:
        audit(dataset, model=model())
    field = dataset.get_field(path)
    field.read_only = True
    field.save()
    assert_refused(dataset, f"'{path}' is read-only")
    if "fixy" in path:
        assert_refused(dataset, "read-only", fixy.delete_results)
        assert fixy.load_results(dataset).complete


def test_a_run_from_a_newer_version(dataset):
    audit(dataset, model=model())
    config = dataset.get_run_info("fixy").config
    config.record = json.dumps(json.loads(config.record) | {"version": 99})
    dataset.update_run_config("fixy", config)
    for action in (audit, fixy.load_results, fixy.delete_results):
        assert_refused(dataset, "newer fiftyone-fixy", action)
