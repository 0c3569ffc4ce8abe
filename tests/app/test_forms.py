"""Each job a second time, with the answers that its form then suggests."""

import json

import fiftyone as fo
import pytest
from bson import ObjectId
from fiftyone.operators import types
from forms_driver import FIELDS, Form

import fiftyone_fixy as fixy
from fiftyone_fixy.app.compute import to_arguments
from fiftyone_fixy.app.compute_form import USUAL_CAMERA_MODEL
from fiftyone_fixy.app.forms import checkbox, choose
from fiftyone_fixy.app.wording import spelling_of
from fiftyone_fixy.errors import Job, Mention, Message, pass_option, worded
from fiftyone_fixy.options import AuditOptions

SORTED = {"extended": {"fiftyone.core.stages.SortBy": {"field_or_expr": "fixy_score", "reverse": True}}}
FILTERED = {"filters": {"fixy_issues": {"values": ["missing_track"], "exclude": False}}}


def findings(dataset, key="fixy"):
    return [(f.id, f.frames, f.boxes) for f in fixy.load_results(dataset, key).findings]


@pytest.mark.slow
def test_auditing_from_the_queue_audits_what_the_run_did(audited):
    before, queue = findings(audited), audited.load_saved_view("fixy queue")
    for shown, state in ((queue.limit(3), {}), (audited, SORTED), (audited, FILTERED), (queue, {})):
        form = Form("compute_fixy", shown, state)
        assert form.params["view_target"] == "DATASET"
    assert "replaces the findings of “fixy”" in form.text
    form.run()
    assert findings(audited) == before

    drive = audited.match({"scene": "drive-001"})
    assert Form("compute_fixy", drive).params["view_target"] == "CURRENT_VIEW"
    Form("compute_fixy", drive, key="part").run()
    again = Form("compute_fixy", audited.load_saved_view("part queue"))
    assert (again.params["key"], again.params["view_target"]) == ("part", "SAME_AS_BEFORE")
    again.run()
    assert set(audited.exists("part_score").values("id")) == set(drive.values("id"))


@pytest.mark.slow
@pytest.mark.parametrize("results", ["sorted", "filtered", "queue"])
def test_the_users_own_filter_holds_beside_a_view_of_results(audited, results):
    state = {"sorted": SORTED, "filtered": FILTERED, "queue": {"view_name": "fixy queue"}}[results]
    filters = state.get("filters", {}) | {"scene": {"values": ["drive-001"], "exclude": False}}
    Form("compute_fixy", audited, state | {"filters": filters}, key="part").run()
    drive = audited.match({"scene": "drive-001"})
    assert set(audited.exists("part_score").values("id")) == set(drive.values("id"))


def test_the_form_has_an_input_for_every_option(audited):
    inputs = Form("compute_fixy", audited).inputs
    options = {name for name, option in AuditOptions.described().items() if option.group != "python"}
    only_where_they_apply = {"group_slice", "relearn", "camera_model"}
    assert options - only_where_they_apply <= {*inputs, *inputs["advanced"].type.properties}


def test_the_camera_model_is_offered_where_there_are_cameras(audited, dataset_name, tmp_path):
    assert "use_camera_model" not in Form("compute_fixy", audited).inputs
    options = {"drives": 1, "frames": 3, "sensors": True, "media_dir": tmp_path, "progress": False}
    form = Form("compute_fixy", fixy.make_demo(f"{dataset_name}-filmed", **options))
    assert to_arguments(form.params)["camera_model"] is None
    assert to_arguments(form.answer(use_camera_model=True).params)["camera_model"] == USUAL_CAMERA_MODEL
    assert to_arguments(form.answer(use_camera_model=False).params)["camera_model"] is None


def test_a_cameras_slice_stands_for_the_frames_that_it_has_no_picture_of(dataset_name, tmp_path):
    options = {"drives": 2, "frames": 8, "error_rate": 0.4, "sensors": True, "progress": False}
    dataset = fixy.make_demo(dataset_name, media_dir=tmp_path, **options)
    results = fixy.compute_fixy(dataset, progress=False, use_lidar=False, **FIELDS)
    key_frame = dataset[results.findings[0].sample_id]
    dataset.delete_samples(
        dataset.select_group_slices("front").match({"group._id": ObjectId(key_frame.group.id)})
    )
    state = {"group_slice": "front", "view_name": "fixy queue"}
    report = Form("tag_for_relabeling", dataset, state, top=1000).run()["report"]
    assert f"Findings tagged: {len(results.findings)}." in report


def test_a_map_region_is_taken_as_text_and_suggested_again(audited):
    Form("compute_fixy", audited, advanced={"map_region": "-500,-500 500,-500 0,500"}).run()
    region = fixy.load_results(audited).record.settings["map_region"]
    assert [0, 500] in region["coordinates"][0]
    assert json.loads(to_arguments(Form("compute_fixy", audited).params)["map_region"]) == region


@pytest.mark.slow
def test_forms_take_the_run_in_sight_and_deleting_leaves_its_queue(audited):
    other = fixy.compute_fixy(audited, key="fixy_b", progress=False, use_lidar=False, **FIELDS)
    panel = {"spaces": {"children": [{"type": "review", "state": {"key": "fixy_b"}}]}}
    for name in ("tag_for_relabeling", "open_review_workspace", "apply_proposals", "compute_fixy"):
        assert Form(name, audited).params["key"] == "fixy"
        assert Form(name, other.queue).params["key"] == "fixy_b"
        assert Form(name, audited, panel).params["key"] == "fixy_b"

    form = Form("delete_results", other.queue)
    assert f"its {len(other.findings)} findings" in form.text
    assert other.record.finished_at[:4] in form.text
    assert form.run()["view"] == []
    assert fixy.list_runs(audited) == ["fixy"]
    assert not [name for name in audited.list_indexes() if "fixy_b" in name]


def test_a_key_that_cannot_be_replaced_says_so_at_once(audited):
    form = Form("compute_fixy", audited, pred_field=[])
    assert not form.ready
    assert "“Predictions” set to predictions" in form.text and "replaces" not in form.text
    assert not Form("run_assertions", audited, key="fixy").ready


def test_a_refusal_keeps_the_answers_and_goes_when_they_change(audited):
    advanced = {"max_range_m": 30, "time_unit": "s", "fps": 10}
    form = Form("compute_fixy", audited, key="other", spec="paper", advanced=advanced).refused()
    assert "“Time unit”" in form.text and "“Frames a second”" in form.text
    assert (form.params["key"], form.params["spec"], form.params["advanced"]) == ("other", "paper", advanced)
    form.answer(advanced={"max_range_m": 30})
    assert "could not run" not in form.text
    form.run()
    assert fixy.load_results(audited, "other").record.settings["max_range_m"] == 30


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (["To check labels alone, ", pass_option("pred_field", None)], "leave “Predictions” empty"),
        ([pass_option("overwrite", True), ", or another key"], "Tick “Replace”, or another key"),
        ([pass_option("task", "predictions")], "Set “Look in” to “The model”"),
        ([Mention("max_range_m"), " is in no input here"], "“Range, in metres”"),
        (["The scene 'pass key=1' is odd. Run ", Job("job")], "'pass key=1' is odd. Run “Fixy: a job”"),
    ],
)
def test_messages_speak_the_forms_words_and_leave_the_users_alone(message, expected):
    inputs = types.Object()
    choose(inputs, "pred_field", ["a"], several=True, label="Predictions")
    choose(inputs, "task", {"predictions": "The model"}, label="Look in")
    checkbox(inputs, "overwrite", "Replace")
    inputs.str("key", label="Key")
    assert expected in worded(Message(*message), spelling_of(inputs, {"job": "Fixy: a job"}))


@pytest.mark.slow
def test_assertions_and_the_ranking_after_them_keep_their_options(audited):
    rule = {"attributes": ["label"]}
    Form("run_assertions", audited, assertions=["flicker"], min_confidence=0.4, consistency=rule).run()
    before = fixy.load_results(audited, "assertions")
    found, form = findings(audited, "assertions"), Form("run_assertions", before.queue)
    assert "will go" not in form.text
    form.run()
    assert fixy.load_results(audited, "assertions").record.settings == before.record.settings
    assert findings(audited, "assertions") == found != []
    lost = Form("run_assertions", audited, assertions=["appear"]).text
    assert f"flicker ({before.summary.findings['flicker']} finding" in lost

    Form("compute_fixy", audited, task="predictions", exclude_flagged="assertions").run()
    ranked = findings(audited, "fixy_model")
    again = Form("compute_fixy", audited.load_saved_view("fixy_model queue"))
    assert (again.params["key"], again.params["exclude_flagged"]) == ("fixy_model", "assertions")
    again.run()
    assert findings(audited, "fixy_model") == ranked


def test_correcting_again_asks_first(audited):
    Form("correct_predictions", audited, min_confidence=0.4).run()
    again = Form("correct_predictions", audited)
    assert (again.params["field"], again.params["min_confidence"], again.ready) == ("predictions", 0.4, False)
    again.answer(overwrite=True).run()


@pytest.mark.parametrize("operator", ["correct_predictions", "mend_labels"])
def test_the_users_own_field_is_refused_before_the_job_starts(audited, operator):
    form = Form(operator, audited, out_field="ground_truth")
    assert not form.ready and "overwrite" not in form.inputs and "“New field”" in form.text


def test_selecting_again_takes_more_from_the_same_pool(audited):
    drive = audited.match({"scene": "drive-001"})
    first = fo.DatasetView._build(audited, Form("select_for_labeling", drive, budget=5).run()["view"])
    again = Form("select_for_labeling", first)
    assert again.params["view_target"] == "SAME_AS_BEFORE"
    assert "Round 2 chose 5 samples" in again.run()["report"]
    assert drive.count_values("labeling_round") == {1: 5, 2: 5, None: 5}


def test_exporting_again_replaces_only_its_own_file(audited, tmp_path):
    review = fixy.load_review(audited)
    review.confirm(review.queue(1)[0])
    Form("export_confirmed", audited, path=str(tmp_path / "confirmed.csv")).run()
    review.confirm(review.queue(1)[0])
    assert "Wrote 2 findings" in Form("export_confirmed", audited).run()["report"]
    (tmp_path / "mine.csv").write_text("mine")
    assert (
        "ick “Replace the file"
        in Form("export_confirmed", audited, path=str(tmp_path / "mine.csv")).refused().text
    )
    assert (tmp_path / "mine.csv").read_text() == "mine"


def test_fixes_are_counted_and_outlive_their_run(audited):
    review, before = fixy.load_review(audited), audited.count("ground_truth.detections")
    review.confirm(review.queue(1, kinds="missing_track")[0])
    form = Form("apply_proposals", audited)
    assert not form.ready and "of 1 confirmed finding" in form.inputs["action"].view.choices[0].label
    assert "Findings applied: 1." in form.answer(agreed=True).run()["report"]
    assert "nothing to apply" in Form("apply_proposals", audited).text
    Form("delete_results", audited, verdicts="keep").run()
    form = Form("apply_proposals", audited, action="revert", agreed=True)
    assert form.inputs["action"].view.choices[1].label == "Revert 1 applied fix"
    assert audited.count("ground_truth.detections") > before
    form.run()
    assert audited.count("ground_truth.detections") == before
