"""The second time round: on the queue, after renames, with another model, and after a long pause."""

import fiftyone as fo
import pytest
from audited import LAYOUT, audit, everything, make_dataset, model
from fiftyone import ViewField as F

import fiftyone_fixy as fixy
from fiftyone_fixy.dataset import queries


@pytest.fixture
def dataset(dataset_name):
    return make_dataset(dataset_name, 2)


def test_a_run_on_any_view_of_key_frames_leaves_the_findings_as_they_were(dataset):
    results = audit(dataset)
    before = list(results.findings)
    assert max(len(finding.boxes) for finding in before) > 5
    for view in (results.queue.limit(1), dataset.select([f.sample_id for f in before[:3]])):
        assert audit(view).findings
        assert fixy.load_results(dataset).findings == before
    assert dataset.load_run_view("fixy").count() == len(dataset)


def test_a_first_run_on_the_queue_of_another_takes_whole_scenes(dataset):
    first = audit(dataset, model=model())
    assert audit(first.queue, model=model(), key="second").summary.findings == first.summary.findings


def test_a_finding_that_reaches_beyond_a_view_is_not_cut_short(dataset):
    before = {f.id: f for f in audit(dataset, model=model()).findings}
    longest = max(before.values(), key=lambda finding: len(finding.boxes))
    hiding = dataset.exclude_labels(ids=[longest.boxes[-1].label_id], omit_empty=False)
    for view in (dataset.match(F("frame") < 10), hiding):
        audit(view, model=model())
        assert longest in list(fixy.load_results(dataset).findings)


def test_another_model_replaces_the_stored_one_and_leaves_no_file_behind(dataset):
    files = everything(dataset)["files"]
    audit(dataset, model=model())
    dataset.reload()
    learned = audit(dataset, relearn=True).model.to_json()
    dataset.reload()
    assert fixy.load_results(dataset).model.to_json() == learned != model().to_json()
    assert everything(dataset)["files"] == files + 1


def test_a_change_of_schema_that_fiftyone_loses_is_made_again(dataset, monkeypatch):
    def lose_the_first(name):
        real, calls = getattr(fo.Dataset, name), iter([lambda *_: None] * 2)
        monkeypatch.setattr(fo.Dataset, name, lambda *args, **kwargs: next(calls, real)(*args, **kwargs))

    schema = everything(dataset)["schema"]
    lose_the_first("_merge_sample_field_schema")
    audit(dataset, model=model())
    assert dataset.has_field("ground_truth.detections.fixy_score")
    lose_the_first("delete_sample_fields")
    fixy.delete_results(dataset)
    assert everything(dataset)["schema"] == schema


def test_a_renamed_run_stays_the_run_until_its_key_is_used_again(dataset):
    findings = list(audit(dataset, model=model()).findings)
    dataset.rename_run("fixy", "old")
    assert fixy.load_results(dataset).model is not None
    with pytest.raises(fixy.FixyError, match="renamed"):
        audit(dataset, model=model(), key="old")
    audit(dataset, model=model())
    dataset.rename_run("fixy", "newer")
    dataset.delete_run("old")
    assert fixy.load_results(dataset).findings == findings
    dataset.delete_run("newer")
    assert not dataset.has_field("fixy_score") and fixy.list_runs(dataset) == []


def test_findings_go_on_after_their_cursor_has_expired(dataset, monkeypatch):
    findings = audit(dataset, model=model()).findings
    expected, collection = list(findings), dataset._sample_collection
    monkeypatch.setattr(queries, "BATCH", 2)
    cursors, aggregate = [], type(collection).aggregate
    monkeypatch.setattr(
        type(collection), "aggregate", lambda *a, **k: cursors.append(aggregate(*a, **k)) or cursors[-1]
    )
    read = []
    for finding in findings:
        read.append(finding)
        if cursors[-1].cursor_id:
            collection.database.command("killCursors", collection.name, cursors=[cursors[-1].cursor_id])
    assert read == expected and len(cursors) > 2


def test_a_grouped_view_is_queried_without_listing_its_samples(dataset_name):
    dataset = fo.Dataset(dataset_name)
    for n in range(3):
        group, cars = (
            fo.Group(),
            fo.Detections(detections=[fo.Detection(location=[9, 0, 0], dimensions=[4, 2, 1])] * 2),
        )
        image = fo.Sample(f"/none/{n}.png", group=group.element("camera"), n=n)
        dataset.add_samples(
            [image, fo.Sample(f"/none/{n}.pcd", group=group.element("lidar"), ground_truth=cars)]
        )
    fixy.compute_fixy(dataset, None, progress=False)
    results = fixy.load_results(dataset.match(F("n") > 0))
    lidar = dataset.select_group_slices("lidar").values("id")
    assert {finding.sample_id for finding in results.findings} == set(lidar[1:])
    assert lidar[1] not in repr(results._query.shown)


def test_many_scenes_of_one_frame_are_scored_together_under_their_own_names(dataset):
    dataset.set_values("scene", dataset.values("id"))
    steps = fixy.Audit(dataset, **LAYOUT, time_unit="s", model=model())
    assert len(list(steps)) == 2  # one batch, and the end
    assert steps.results.summary.scenes == len(dataset)
    duplicate = steps.results.findings.where(kinds="duplicate_label")[0]
    assert (duplicate.scene, duplicate.time_s) == (
        duplicate.sample_id,
        dataset[duplicate.sample_id].timestamp,
    )
    review = fixy.load_review(dataset)
    review.confirm(duplicate)
    assert review.apply_proposals().done == [duplicate]


def test_fitting_reports_progress(dataset):
    calls = []
    assert fixy.fit_model(dataset, **LAYOUT, progress=calls.append) and calls[-1].complete
