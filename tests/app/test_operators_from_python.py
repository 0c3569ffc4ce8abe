import subprocess
import sys
from pathlib import Path

import fiftyone as fo
import fiftyone.operators as foo
import pytest
from fiftyone.operators.delegated import DelegatedOperationService
from fiftyone.operators.executor import ExecutionContext

import fiftyone_fixy as fixy
from fiftyone_fixy import FixyError

FIELDS = {"scene_field": "scene", "time_field": "timestamp", "pose_field": "pose"}
PARAMS = {"pred_field": ["predictions"], "label_field": "ground_truth", **FIELDS}


def operator(name):
    return foo.get_operator(f"@fixy/fixy/{name}")


def form(name, dataset, **params):
    context = ExecutionContext(request_params={"dataset_name": dataset.name, "params": params})
    return operator(name).resolve_input(context).type.properties


def execute(name, samples, params, **context):
    return foo.execute_operator(f"@fixy/fixy/{name}", {"view": samples.view(), **context}, params=params)


def scored(dataset):
    return set(dataset.exists("fixy_score").values("id"))


def test_calling_the_operator_equals_the_function(small_demo):
    results = operator("compute_fixy")(small_demo, **FIELDS)
    direct = fixy.compute_fixy(small_demo, key="direct", progress=False, **FIELDS)
    assert isinstance(results, fixy.Results)
    assert [(f.kind, f.score) for f in results.findings] == [(f.kind, f.score) for f in direct.findings] != []


def test_the_form_as_prefilled_runs(small_demo):
    small_demo.rename_sample_fields({"ground_truth": "vendor_boxes", "predictions": "pointpillars"})
    params = {name: each.default for name, each in form("compute_fixy", small_demo).items()}
    execute("compute_fixy", small_demo, params)
    layout = fixy.load_results(small_demo).layout
    assert (layout.label_field, layout.pred_fields, layout.pose_field) == (
        "vendor_boxes",
        ("pointpillars",),
        "pose",
    )


@pytest.mark.slow
def test_the_form_repeats_every_option_of_a_run(small_demo):
    options = {"region": [[0, 0], [50.5, -30], [50, 30]], "classes": ["car"], "prioritize": ["near"]}
    options |= {"spec": "paper", "use_lidar": False, "min_score": 0, "ignore_attr": None}
    before = fixy.compute_fixy(small_demo, progress=False, **options, **FIELDS).record
    small_demo.clear_sample_field("fixy_score")
    execute(
        "compute_fixy", small_demo, {n: each.default for n, each in form("compute_fixy", small_demo).items()}
    )
    assert len(scored(small_demo)) == len(small_demo)
    after = fixy.load_results(small_demo).record
    assert (after.layout, after.settings) == (before.layout, before.settings)


def test_the_other_task_gets_a_key_of_its_own(small_demo):
    assert form("compute_fixy", small_demo, task="predictions")["key"].default == "fixy_model"


@pytest.mark.slow
@pytest.mark.parametrize("target", ["DATASET", "CURRENT_VIEW", "SELECTED_SAMPLES"])
def test_the_target_chooses_what_is_written(small_demo, target):
    view = small_demo.limit(20)
    selected = view.values("id")[:5]
    execute("compute_fixy", view, PARAMS | {"view_target": target}, selected=selected)
    small_demo.reload()
    wanted = {
        "DATASET": small_demo.values("id"),
        "CURRENT_VIEW": view.values("id"),
        "SELECTED_SAMPLES": selected,
    }
    assert scored(small_demo) == set(wanted[target])


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"label_field": "nowhere"}, "nowhere"),
        ({"spec": "os:system"}, "No installed package offers 'os:system'"),
        ({"advanced": {"class_map": ["car"]}}, "NAME=VALUE"),
        ({"dask": 1.5}, "DASK_SCHEDULER_ADDRESS"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(small_demo, params, cause):
    with pytest.raises(Exception, match=cause):
        execute("compute_fixy", small_demo, PARAMS | params)
    small_demo.reload()
    assert not small_demo.has_field("fixy_score")


def test_forms_say_why_they_cannot_run(dataset_name):
    empty = fo.Dataset(dataset_name)
    assert "3D boxes" in form("compute_fixy", empty)["blocked"].error_message
    for name in ("tag_for_relabeling", "delete_results"):
        assert "no Fixy results" in form(name, empty)["blocked"].error_message


@pytest.mark.slow
def test_a_delegated_run_on_a_view(small_demo, monkeypatch):
    monkeypatch.setenv("FIFTYONE_ALLOW_LEGACY_ORCHESTRATORS", "true")
    view = small_demo.match({"scene": "drive-001"})
    with pytest.raises(FixyError, match="nowhere"):
        operator("compute_fixy")(view, "nowhere", delegate=True)
    operator("compute_fixy")(view, delegate=True, **FIELDS)
    assert fixy.list_runs(small_demo) == []

    work = "from fiftyone.operators.delegated import DelegatedOperationService as S; "
    work += f"S().execute_queued_operations(dataset_name={small_demo.name!r})"
    subprocess.run([sys.executable, "-c", work], check=True, cwd=Path(sys.prefix))

    (run,) = DelegatedOperationService().list_operations(dataset_name=small_demo.name)
    assert run.run_state == "completed", run.result.error
    assert "Scored" in run.status.label
    small_demo.reload()
    assert scored(small_demo) == set(view.values("id"))


def test_deleting_leaves_no_trace(small_demo):
    schema = list(small_demo.get_field_schema(flat=True))
    operator("compute_fixy")(small_demo, **FIELDS)
    execute("delete_results", small_demo, {"key": "fixy"})
    small_demo.reload()
    assert list(small_demo.get_field_schema(flat=True)) == schema
    assert small_demo.list_saved_views() == small_demo.list_runs() == []


def test_deleting_verdicts_takes_a_choice(small_demo):
    results = operator("compute_fixy")(small_demo, **FIELDS)
    assert "verdicts" not in form("delete_results", small_demo)
    fixy.load_review(small_demo).confirm(results.findings[0])
    asked = form("delete_results", small_demo)["verdicts"]
    assert asked.default is None and form("delete_results", small_demo)["waiting"].invalid
    with pytest.raises(FixyError, match="verdicts"):
        operator("delete_results")(small_demo)
    operator("delete_results")(small_demo, verdicts="delete")
    assert not small_demo.has_field("fixy_verdicts")


@pytest.mark.slow
def test_the_form_can_leave_out_what_assertions_flagged(small_demo):
    assert "exclude_flagged" not in form("compute_fixy", small_demo, task="predictions")
    flagged = fixy.run_assertions(small_demo, progress=False, **FIELDS).findings
    assert (
        form("compute_fixy", small_demo, task="predictions")["exclude_flagged"].type.values[-1]
        == "assertions"
    )
    execute("compute_fixy", small_demo, PARAMS | {"task": "predictions", "exclude_flagged": "assertions"})
    caught = {box for finding in flagged for box in finding.boxes}
    ranked = {box for finding in fixy.load_results(small_demo).findings for box in finding.boxes}
    assert caught
    assert ranked
    assert not caught & ranked
