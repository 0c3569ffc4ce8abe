"""Running again: on a view, after relabeling, and on copies of the dataset."""

import fiftyone as fo
import pytest
from audited import audit, documents, drives, everything, make_dataset, model, scene
from fiftyone import ViewField as F

import fiftyone_fixy as fixy
from fiftyone_fixy import list_runs
from fiftyone_fixy.dataset.reading import Layout
from fiftyone_fixy.dataset.reading.planning import plan_scenes
from fiftyone_fixy.review import load_review
from fiftyone_fixy.run import learning
from fiftyone_fixy.run.scoring import UNCHANGED


def move_a_label(view):
    sample = view.skip(10).first()
    sample.ground_truth.detections[0].location[0] += 3
    sample.save()


@pytest.mark.slow
def test_dismissing_a_drives_fault_has_only_that_drive_audited(dataset):
    spoilt = scene(dataset, 1)
    turned = [
        [[0, 0, r[2] + 3.14159] for r in own] for own in spoilt.values("ground_truth.detections.rotation")
    ]
    spoilt.set_values("ground_truth.detections.rotation", turned)
    results = audit(dataset)
    (fault,) = results.findings.where(scenes="drive-001")
    assert fault.kind == "bad_scene"
    others = list(results.findings.where(scenes="drive-002"))

    review = fixy.load_review(dataset)
    review.dismiss(others[0])
    review.dismiss(fault)
    results = results.rerun(changed_only=True, progress=False)
    assert results.summary.scenes <= 1 and len(results.findings.where(scenes="drive-001")) > 1
    assert list(results.findings.where(scenes="drive-002")) == others
    assert not results.model.lessons.examples and results.rerun(progress=False).model.lessons.examples


def test_a_view_replaces_its_own_results_and_leaves_the_rest(dataset):
    findings = list(audit(dataset).findings)
    others = [document for document in documents(dataset) if document["scene"] != "drive-000"]
    assert any(finding.scene == "drive-000" for finding in findings)

    assert not audit(scene(dataset, 0), max_range_m=0.1).findings

    assert fixy.load_results(dataset).findings == [f for f in findings if f.scene != "drive-000"]
    assert [document for document in documents(dataset) if document["scene"] != "drive-000"] == others
    for path in ("fixy_queue_score", "fixy_proposals", "fixy_issues", "predictions.detections.fixy_reason"):
        assert scene(dataset, 0).count(path) == 0


def test_scoring_what_is_not_scored_yet_returns_its_findings(dataset):
    audit(scene(dataset, 0), model=model())
    results = audit(dataset.exists("fixy_score", False), model=model())
    assert {finding.scene for finding in results.findings} == {"drive-001", "drive-002"}


def test_hidden_boxes_keep_their_results(dataset):
    findings = list(audit(dataset, model=model()).findings)
    before = documents(dataset)
    hidden = findings[0].track
    view = dataset
    for field in ("ground_truth", "predictions"):
        view = view.filter_labels(field, F("fixy_track") != hidden, only_matches=False)

    assert findings[0] not in audit(view, model=model()).findings

    assert findings[0] in fixy.load_results(dataset).findings
    for was, now in zip(before, documents(dataset), strict=True):
        assert now["fixy_tracks"] == was["fixy_tracks"]
        for field in ("ground_truth", "predictions", "fixy_proposals"):
            old, new = (
                [
                    b
                    for b in d.get(field, {}).get("detections", [])
                    if hidden == b.get("fixy_track") or findings[0].id == b.get("finding")
                ]
                for d in (was, now)
            )
            assert old == new
    assert dataset[findings[0].sample_id].fixy_score >= findings[0].score


def test_a_box_that_broke_loses_its_old_score(dataset):
    audit(dataset, model=model())
    sample = dataset.first()
    sample.predictions.detections[1].dimensions = [float("nan")] * 3
    sample.save()
    audit(dataset, model=model())
    unscored = [box.get_attribute_value("fixy_score", None) is None for box in sample.predictions.detections]
    assert unscored[1] and sum(unscored) == 1


def test_a_small_view_learns_from_the_whole_dataset(dataset):
    results = audit(dataset.limit(2))
    assert any("whole dataset" in note for note in results.summary.notes)
    assert results.model.to_json() == audit(dataset, key="whole").model.to_json()
    assert dataset.exists("fixy_score").count() == 2


@pytest.mark.parametrize("max_boxes", [1, 150, 900, 10**6])
def test_the_sample_to_learn_from_is_bounded_and_always_the_same(dataset, max_boxes):
    layout = Layout("ground_truth", "predictions", "scene", "timestamp")
    one, other = (
        learning.sample_scenes(plan_scenes(v, layout), max_boxes) for v in (dataset, dataset.shuffle())
    )
    assert [piece.sample_ids for piece in one] == [piece.sample_ids for piece in other]
    boxes = sum(piece.n_boxes for piece in one)
    assert boxes <= max_boxes or [len(piece) for piece in one] == [1]
    assert boxes >= min(max_boxes, sum(len(drive.boxes) for drive in drives())) / 2


def test_changed_only_keeps_the_model_and_redoes_just_the_changed_scenes(dataset, dataset_name):
    results = audit(dataset)
    kept = results.model
    move_a_label(scene(dataset, 1))
    scene(dataset, 2).tag_samples("a tag changes no result")
    untouched = scene(dataset, 0).values("last_modified_at")

    again = results.rerun(changed_only=True)

    assert (again.summary.scenes, again.summary.counts[UNCHANGED]) == (1, 2)
    assert scene(dataset, 0).values("last_modified_at") == untouched
    assert again.model.to_json() == kept.to_json()
    fresh = make_dataset(f"{dataset_name}-fresh")
    move_a_label(scene(fresh, 1))
    assert again.findings == audit(fresh, model=kept).findings


def test_changed_only_notices_deleted_samples_other_settings_and_lost_fields(dataset):
    results = audit(dataset)
    dataset.delete_samples(scene(dataset, 0).last().id)
    assert results.rerun(changed_only=True).summary.scenes == 1
    assert results.rerun(changed_only=True, min_score=0.5).summary.scenes == 3
    dataset.delete_sample_field("fixy_tracks")
    assert results.rerun(changed_only=True, min_score=0.5).summary.scenes == 3


def test_rerun_repeats_the_view_settings_and_given_model(dataset):
    audit(scene(dataset, 1), model=model(), max_range_m=30, classes=["car"], key="near")
    before = documents(dataset)
    assert fixy.load_results(dataset, "near").rerun().summary.scenes == 1
    assert documents(dataset) == before


@pytest.mark.slow
@pytest.mark.parametrize("how", ["clone", "view's clone", "export"])
def test_results_survive_copying_and_the_copy_can_be_rerun_and_deleted(dataset, dataset_name, tmp_path, how):
    original = audit(dataset)
    name = f"{dataset_name}-copy"
    if how == "export":
        dataset.export(str(tmp_path), fo.types.FiftyOneDataset, export_media=False)
        copy = fo.Dataset.from_dir(str(tmp_path), fo.types.FiftyOneDataset, name=name)
    else:
        copy = dataset.clone(name) if how == "clone" else dataset.exists("scene").clone(name)

    results = fixy.load_results(copy)
    assert results.findings == original.findings and results.summary == original.summary
    assert (results.model is None) == (how == "view's clone")
    assert results.rerun(changed_only=True).findings == original.findings
    fixy.delete_results(copy)
    assert not [path for path in copy.get_field_schema(flat=True) if "fixy" in path]
    assert fixy.load_results(dataset).findings


@pytest.mark.slow
@pytest.mark.parametrize("delete", [fixy.delete_results, fo.Dataset.delete_run])
def test_deleting_leaves_no_trace(dataset, delete):
    audit(dataset, key="other", model=model())
    before = everything(dataset)
    audit(dataset, model=model())
    assert list_runs(dataset) == dataset.list_runs() == ["fixy", "other"]
    delete(dataset, "fixy")
    assert everything(dataset) == before
    with pytest.raises(fixy.FixyError, match=r"no Fixy run with the key 'fixy'.*other"):
        fixy.load_results(dataset)


def test_deleting_spares_the_users_copy_of_a_field(dataset):
    audit(dataset, model=model())
    dataset.clone_sample_field("fixy_score", "score_last_week")
    fixy.delete_results(dataset)
    assert dataset.count("score_last_week") == len(dataset)


def test_verdicts_are_deleted_only_on_request(dataset):
    before = everything(dataset)
    first = audit(dataset, model=model()).findings[0]
    load_review(dataset).dismiss(first)
    reviewed = everything(dataset)
    with pytest.raises(fixy.FixyError, match="verdicts"):
        fixy.delete_results(dataset)
    assert everything(dataset) == reviewed

    fixy.delete_results(dataset, verdicts="keep")
    audit(dataset, model=model())
    assert dataset.count("fixy_verdicts") == 1

    fixy.delete_results(dataset, verdicts="keep")
    fixy.delete_results(dataset, verdicts="delete")
    assert everything(dataset) == before


@pytest.mark.slow
@pytest.mark.parametrize("frames", [(0, 10), (10, 20)])
def test_a_view_that_cuts_through_a_finding_neither_doubles_nor_orphans_it(dataset, frames):
    before = [(f.kind, f.track) for f in audit(dataset, model=model()).findings]
    audit(dataset.match((F("frame") >= frames[0]) & (F("frame") < frames[1])), model=model())
    findings = list(fixy.load_results(dataset).findings)
    assert sorted((f.kind, f.track) for f in findings) == sorted(before)
    assert set(dataset.distinct("fixy_proposals.detections.finding")) <= {f.id for f in findings}
