import fiftyone as fo
import fiftyone.operators as foo
import pytest
from checked_datasets import BLIP, FRAMES, GAP, ORDER, rig, sequences, videos, where
from fiftyone.operators.executor import ExecutionContext

import fiftyone_fixy as fixy
from fiftyone_fixy.app.assertions import OPERATORS, RunAssertions

READING = {"scene_field": "scene", "time_field": "timestamp", "pose_field": ""}


def execute(dataset, name, **params):
    result = foo.execute_operator(f"@fixy/fixy/{name}", {"dataset": dataset.name}, params=params)
    result.raise_exceptions()
    dataset.reload()


def form(operator, dataset, **params):
    context = ExecutionContext({"dataset_name": dataset.name, "params": params})
    return operator().resolve_input(context).type.properties


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A package that offers one sound assertion and one that cannot be imported."""
    (tmp_path / "fleet_checks.py").write_text(
        "def far(window):\n    return window.now.output.box[:, 0] > 25\n"
    )
    info = tmp_path / "fleet_checks-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: fleet-checks\nVersion: 1.0\n")
    offers = "too-far = fleet_checks:far\nlost = fleet_checks:nothing\n"
    (info / "entry_points.txt").write_text(f"[fiftyone_fixy.assertions]\n{offers}")
    monkeypatch.syspath_prepend(tmp_path)


def test_an_installed_assertion_is_offered_and_runs(dataset_name, installed):
    dataset = sequences(dataset_name)
    assert form(RunAssertions, dataset)["assertions"].type.element_type.values[-2:] == ["lost", "too-far"]
    execute(dataset, "run_assertions", assertions=["too-far"], **READING)
    assert where(dataset.values("assertions_too_far")) == [BLIP]
    with pytest.raises(fixy.FixyError, match="Could not load 'lost'"):
        fixy.run_assertions(dataset, assertions="lost", **ORDER)


def test_a_form_takes_no_import_path(dataset_name, installed):
    with pytest.raises(Exception, match="no assertion 'fleet_checks:far'"):
        execute(sequences(dataset_name), "run_assertions", assertions=["fleet_checks:far"], **READING)


def test_the_consistency_section_makes_a_rule(dataset_name):
    dataset = sequences(dataset_name)
    rule = {"identifier": "", "attributes": ["colour"], "within_s": None}
    execute(dataset, "correct_predictions", rules=[], consistency=rule, advanced={"time_unit": ""}, **READING)
    assert dataset.distinct("predictions_corrected.detections.colour") == ["red"]


@pytest.mark.parametrize(("classes", "findings"), [([], 1), (["car"], 1), (["person"], 0)])
def test_the_form_says_which_classes_the_camera_detects(dataset_name, classes, findings):
    dataset, chosen = rig(dataset_name, "samples"), {"assertions": ["sensor_agreement"]}
    assert "seen" in form(RunAssertions, dataset, **chosen)["camera_field"].type.values
    execute(dataset, "run_assertions", camera_field="seen", camera_classes=classes, **chosen, **READING)
    assert len(fixy.load_results(dataset, "assertions").findings) == findings


def test_forms_open_on_videos_and_on_datasets_without_labels(dataset_name):
    empty, clips = fo.Dataset(dataset_name), videos(f"{dataset_name}-videos")
    assert all(form(operator, dataset) for operator in OPERATORS for dataset in (empty, clips))
    assert "blocked" in form(RunAssertions, empty)
    assert form(RunAssertions, clips)["field"].default == "frames.predictions"
    assert "scene_field" not in form(RunAssertions, clips)


def test_operators_are_callable_from_python(dataset_name):
    dataset = sequences(dataset_name)
    assert len(foo.get_operator("@fixy/fixy/run_assertions")(dataset, **ORDER).findings) == 2
    chosen = foo.get_operator("@fixy/fixy/select_for_labeling")(dataset, 2)
    assert chosen.view.values("timestamp") == [GAP / 10, BLIP / 10]
    assert foo.get_operator("@fixy/fixy/correct_predictions")(dataset, **ORDER).added == 1
    assert dataset.count("predictions_corrected.detections") == FRAMES
