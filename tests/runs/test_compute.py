"""What a run writes, and that it writes nothing else."""

import logging
from collections import defaultdict

import fiftyone as fo
import pytest
from audited import (
    FIELDS,
    LAYOUT,
    audit,
    documents,
    drives,
    everything,
    make_dataset,
    model,
    scene,
    users_part,
)
from fiftyone import ViewField as F

import fiftyone_fixy as fixy
from fiftyone_fixy import Audit
from fiftyone_fixy.dataset import sample_results, writing


@pytest.fixture(scope="module")
def run(database):
    dataset = make_dataset(None)
    before = documents(dataset)
    results = audit(dataset)
    yield dataset, results, list(results.findings), before
    dataset.delete()


def boxes(document):
    return [(field, box) for field in FIELDS for box in document[field]["detections"]]


def test_the_users_data_is_unchanged(run):
    dataset, _, _, before = run
    assert users_part(documents(dataset)) == before


def test_every_box_has_a_score_and_track_and_those_in_a_finding_say_why(run):
    dataset, _, findings, _ = run
    found_in = defaultdict(list)
    for finding in findings:
        for box in finding.boxes:
            found_in[box].append(finding)
    assert found_in
    for document in documents(dataset):
        for field, box in boxes(document):
            assert 0 <= box["fixy_score"] <= 1 and box["fixy_track"]
            if own := found_in.get((str(document["_id"]), field, str(box["_id"]))):
                highest = max(finding.score for finding in own)
                best = [(f.score, f.kind, f.reason) for f in own if f.score == highest]
                assert (box["fixy_score"], box["fixy_issue"], box["fixy_reason"]) in best
            else:
                assert "fixy_issue" not in box and "fixy_reason" not in box


def test_samples_sum_up_their_boxes_and_only_key_frames_hold_findings(run):
    dataset, _, findings, _ = run
    for document in documents(dataset):
        own = [box for _, box in boxes(document)]
        keyed = [finding for finding in findings if finding.sample_id == str(document["_id"])]
        assert document["fixy_score"] >= max(box["fixy_score"] for box in own)
        assert document["fixy_tracks"] == sorted({box["fixy_track"] for box in own})
        assert set(document["fixy_issues"]) >= {box["fixy_issue"] for box in own if "fixy_issue" in box}
        assert [record["id"] for record in document.get("fixy_findings", [])] == [f.id for f in keyed]
        assert document.get("fixy_queue_score") == (keyed[0].priority if keyed else None)
    assert dataset.max("fixy_score") == max(finding.score for finding in findings)


def test_the_app_is_ready(run):
    dataset, results, findings, _ = run
    queue = dataset.load_saved_view(results.queue_name)
    assert set(queue.values("id")) == {finding.sample_id for finding in findings}
    assert queue.values("fixy_queue_score") == sorted(queue.values("fixy_queue_score"), reverse=True)
    assert results.queue.values("id") == queue.values("id")
    assert {"fixy_score", "fixy_queue_score"} <= set(dataset.list_indexes())
    assert isinstance(dataset.get_field("predictions.detections.fixy_issue"), fo.StringField)
    for sample in queue:
        sample._doc.validate()


def test_a_gap_is_proposed_under_the_human_id_and_class(dataset):
    samples = [dataset[sample_id] for sample_id in scene(dataset, 0).sort_by("timestamp").values("id")]
    tracks = [{box.index: box for box in s.ground_truth.detections if box.label == "car"} for s in samples]
    steady = set.intersection(*map(set, tracks))
    index = min(steady, key=lambda i: sum(x * x for x in tracks[9][i].location))
    for sample in samples[8:12]:
        sample.ground_truth.detections = [box for box in sample.ground_truth.detections if box.index != index]
        sample.save()

    audit(dataset)

    for sample, before in zip(samples[8:12], tracks[8:12], strict=True):
        (box,) = [box for box in sample.fixy_proposals.detections if box.index == index]
        assert (box.label, box.action) == ("car", "add")
        assert box.location == pytest.approx(before[index].location, abs=0.5)
        assert index not in [box.index for box in sample.ground_truth.detections]


def test_findings_behave_as_a_sorted_list(run, monkeypatch):
    _, results, findings, _ = run
    monkeypatch.setattr("fiftyone_fixy.run.findings.PAGE", 4)
    assert len(findings) == len(results.findings) == sum(results.summary.findings.values()) > 8
    assert findings == sorted(findings, key=lambda finding: (-finding.priority, finding.id))
    assert results.findings == findings != results.findings[1:]
    assert [results.findings[i] for i in range(-len(findings), len(findings))] == findings * 2
    for part in [slice(3), slice(2, 7), slice(-3, None), slice(1, 10**6, 2), slice(7, 2, -2), slice(0)]:
        assert results.findings[part] == findings[part]
    with pytest.raises(IndexError):
        results.findings[len(findings)]


def test_findings_can_be_sorted_by_score(run):
    _, results, findings, _ = run
    by_score = sorted(findings, key=lambda finding: (-finding.score, finding.id))
    assert results.findings.sorted_by("score") == by_score != findings
    assert results.findings.sorted_by("score")[1:4] == by_score[1:4]
    with pytest.raises(fixy.FixyError, match='"priority" or "score"'):
        results.findings.sorted_by("$id")


@pytest.mark.parametrize(("per", "attribute"), [("class", "label"), ("scene", "scene"), ("kind", "kind")])
def test_top_per_group(run, per, attribute):
    _, results, findings, _ = run
    groups = [getattr(finding, attribute) for finding in findings]
    assert results.top(2, per=per) == [f for n, f in enumerate(findings) if groups[:n].count(groups[n]) < 2]


def test_findings_can_be_filtered_by_condition_or_view(run):
    dataset, results, findings, _ = run
    first = findings[0]
    chosen = results.findings.where(kinds=first.kind, scenes=[first.scene], min_score=0.3)
    assert chosen == [
        f for f in findings if (f.kind, f.scene) == (first.kind, first.scene) and f.score >= 0.3
    ]
    assert not results.findings.where(labels="$label")

    view = scene(dataset, 1).select_fields("ground_truth")
    assert fixy.load_results(view).findings == [f for f in findings if f.scene == "drive-001"]
    key_box = first.boxes[0]
    without = dataset.filter_labels(
        key_box.field, F("_id").to_string() != key_box.label_id, only_matches=False
    )
    assert fixy.load_results(without).findings == [f for f in findings if f.boxes[:1] != (key_box,)]


def test_the_same_input_gives_the_same_output(run, dataset):
    audit(dataset)
    assert documents(dataset) == documents(run[0])
    assert fixy.load_results(dataset).rerun().findings == run[2]
    assert documents(dataset) == documents(run[0])


def test_a_saved_model_gives_the_results_of_learning(run, dataset, tmp_path):
    before = everything(dataset)
    fixy.fit_model(dataset, **LAYOUT).save(tmp_path / "model.json")
    assert everything(dataset) == before
    assert audit(dataset, model=tmp_path / "model.json").findings == run[2]
    assert run[1].model.to_json() == fixy.load_model(tmp_path / "model.json").to_json()


def test_progress_rises_to_the_end_and_the_summary_is_shown(dataset, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("fiftyone.fixy"), "handlers", [caplog.handler])
    seen = []
    results = audit(dataset, progress=lambda bar: seen.append(bar.progress))
    assert seen == sorted(seen) and len(set(seen)) > 3 and seen[-1] == 1
    assert str(results.summary) in caplog.text
    total = sum(len(drive.boxes) for drive in drives())
    assert (results.summary.scenes, results.summary.samples, results.summary.boxes) == (3, 60, total)


def test_steps_can_be_driven_and_stopped(dataset):
    steps = iter(Audit(dataset, **LAYOUT, model=model()))
    assert next(steps).label == "Scored 1 of 3 scenes"
    steps.close()
    with pytest.raises(fixy.FixyError, match="incomplete"):
        fixy.load_results(dataset)
    assert not fixy.load_results(dataset, allow_incomplete=True).complete

    again = Audit(dataset, **LAYOUT, model=model())
    assert [step.fraction for step in again][-1] == 1 and again.results.complete


def test_predictions_are_scored_in_unlabelled_scenes_too(dataset):
    scene(dataset, 2).clear_sample_field("ground_truth")
    results = audit(dataset, task="predictions")
    scores = scene(dataset, 2).values("predictions.detections.fixy_score", unwind=True)
    assert None not in scores and len(set(scores)) > 5
    assert set(results.summary.findings) == {"bad_prediction"}
    assert set(scene(dataset, 2).values("ground_truth")) == {None}


def test_labels_alone_and_one_frame(dataset):
    results = audit(dataset, pred_field=None)
    assert results.findings and not dataset.has_field("predictions.detections.fixy_score")
    assert audit(dataset.limit(1), key="one").summary.samples == dataset.exists("one_score").count() == 1


def test_a_grouped_dataset_has_its_queue_on_the_lidar_slice(run, dataset_name):
    flat, findings = make_dataset(f"{dataset_name}-flat", count=1), run[2]
    dataset = fo.Dataset(dataset_name)
    dataset.add_group_field("group", default="camera")
    for sample in flat:
        group = fo.Group()
        lidar = fo.Sample(sample.filepath, group=group.element("lidar"))
        lidar.update_fields({name: sample[name] for name in (*LAYOUT.values(), *FIELDS)})
        dataset.add_samples([fo.Sample("/none.png", group=group.element("camera")), lidar], progress=False)

    results = audit(dataset, model=run[1].model)

    assert [f.reason for f in results.findings] == [f.reason for f in findings if f.scene == "drive-000"]
    for queue in (results.queue, dataset.load_saved_view("fixy queue")):
        assert queue.first().id == results.findings[0].sample_id
    assert fixy.load_results(dataset.limit(100)).findings == results.findings
    assert dataset.group_slice == "camera" and dataset.count("fixy_score") == 0


def test_findings_too_long_for_a_sample_are_cut_and_counted(run, dataset, monkeypatch):
    monkeypatch.setattr(sample_results, "MAX_LISTED", 10)
    results = audit(dataset)
    assert results.summary.counts[writing.SHORTENED] > 0
    assert [(f.id, f.boxes[:1]) for f in results.findings] == [(f.id, f.boxes[:1]) for f in run[2]]
    assert max(len(f.boxes) + len(f.proposals) for f in results.findings) <= 10
    for path in ("predictions.detections.fixy_issue", "fixy_proposals.detections.id"):
        assert [v or [] for v in dataset.values(path)] == [v or [] for v in run[0].values(path)]
