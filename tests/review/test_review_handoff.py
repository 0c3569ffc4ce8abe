import csv
import json
from dataclasses import replace

import fiftyone as fo
import fiftyone.operators as foo
import fiftyone.utils.annotations as foua
import pytest
from car_park import edit
from reviewed import SCENES, audit, first, tagged, users_data

from fiftyone_fixy import FixyError
from fiftyone_fixy.dataset.fix_basis import with_basis
from fiftyone_fixy.dataset.reading import read_scene
from fiftyone_fixy.dataset.records import to_record
from fiftyone_fixy.review import load_review
from fiftyone_fixy.scene import BoxRef


def confirm_real(review, errors):
    """Confirms the findings of planted errors, and returns them."""
    real = [
        e.finding
        for e in review.queue(None)
        if any(x.kind == e.finding.kind and x.shown_by(e.finding) for x in errors)
    ]
    for finding in real:
        review.confirm(finding)
    return real


def test_export_holds_the_confirmed_findings_and_no_formulas(audited_drives, drives, review, tmp_path):
    review.dismiss(review.queue(1)[0])
    confirmed = {f.id: f for f in confirm_real(review, audited_drives[1])}
    assert (
        review.export(tmp_path / "new folder" / "out.csv")
        == review.export(tmp_path / "out.JSON")
        == len(confirmed)
    )

    with open(tmp_path / "new folder" / "out.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["id"] for row in rows} == set(confirmed)
    assert {row["scene"] for row in rows} == {SCENES[0], "'=1+1"}
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    assert min(float(row[axis]) for row in rows for axis in "xy") < 0  # numbers stay numbers

    for record in json.loads((tmp_path / "out.JSON").read_text())["findings"]:
        finding = confirmed[record["id"]]
        assert (record["scene"], record["class"], record["reason"]) == (
            finding.scene,
            finding.label,
            finding.reason,
        )
        assert (record["first_frame"], record["last_frame"]) == finding.frames
        assert [record[axis] for axis in "xyz"] == pytest.approx(finding.location, abs=1e-4)
        assert record["filepath"] == drives[finding.sample_id].filepath
        assert [box["label_id"] for box in record["boxes"]] == [box.label_id for box in finding.boxes]
        assert len(record["proposals"]) == len(finding.proposals)
    with pytest.raises(FixyError, match=r"\.csv or \.json"):
        review.export(tmp_path / "out.xlsx")


def test_a_mistake_that_a_run_misses_is_still_handed_off_but_a_mended_one_is_not(drives, review):
    missed, mended = first(review, "missing_track").finding, first(review, "wrong_class").finding
    review.confirm(missed), review.confirm(mended)
    review.apply_proposals([mended])
    audit(drives, min_score=1.0, classes=[mended.label], max_range_m=1)
    assert [entry.still_found for entry in review.judged()] == [False, False]
    assert [entry.finding for entry in review.to_relabel()] == [missed]


class Recorder(foua.AnnotationBackend):
    """Stands where a labelling service would, and keeps what `annotate` hands it."""

    supported_media_types = ("3d",)
    supported_label_types = ("detections",)
    supported_scalar_types = ()
    supported_attr_types = ("text",)
    supports_keyframes = supports_video_sample_fields = requires_label_schema = False

    def recommend_attr_tool(self, name, value):
        return {"type": "text"}

    def requires_attr_values(self, attr_type):
        return False

    def upload_annotations(self, samples, anno_key, launch_editor=False):
        raise InterruptedError(samples.values("id"))


class RecorderConfig(foua.AnnotationBackendConfig):
    pass


@pytest.mark.slow
def test_the_relabel_view_is_in_order_and_annotate_takes_it(grouped, monkeypatch):
    review = load_review(grouped)
    review.confirm(first(review, "missing_track"))
    view = review.relabel_view()
    assert set(view.values("id")) == tagged(grouped)[0]
    assert view.values("timestamp") == sorted(view.values("timestamp"))
    monkeypatch.setitem(
        fo.annotation_config.backends, "recorder", {"config_cls": f"{__name__}.RecorderConfig"}
    )
    with pytest.raises(InterruptedError) as upload:
        view.annotate("relabel", backend="recorder", label_field="ground_truth")
    assert upload.value.args[0] == view.values("id")
    assert grouped.group_slice == "camera"


def test_applying_mends_the_labels_and_reverting_restores_them_exactly(audited_drives, drives, review):
    real = confirm_real(review, audited_drives[1])
    before = users_data(drives)
    report = review.apply_proposals()
    assert {p.action for finding in report.done for p in finding.proposals} == {"add", "change", "delete"}
    assert len(report.done) >= 0.8 * len(real)
    assert review.apply_proposals().done == []
    assert len(drives.first().ground_truth.detections) > 0  # FiftyOne can load what was written

    mended = drives.clone(f"{drives.name}-mended")
    audit(mended)
    still_found = {
        entry.verdicts[0].finding.id for entry in load_review(mended).judged() if entry.still_found
    }
    assert len(still_found & {finding.id for finding in report.done}) <= 0.2 * len(report.done)
    assert load_review(mended).revert_proposals().left == []

    with pytest.raises(FixyError, match="Revert it before"):
        review.dismiss(report.done[0])
    assert set(review.revert_proposals().done) == set(report.done)
    assert users_data(drives) == before


def test_a_new_track_gets_one_unused_id(drives, review):
    finding = first(review, "missing_track").finding
    scene = drives.match({"scene": finding.scene})
    used = set(scene.distinct("ground_truth.detections.index"))
    review.confirm(finding)
    review.apply_proposals()
    counts = scene.count_values("ground_truth.detections.index")
    assert [number for index, number in counts.items() if index not in used] == [len(finding.proposals)]


def test_reverting_keeps_a_later_edit_and_a_new_class_keeps_the_tilt(drives, review):
    wrong = first(review, "wrong_class").finding
    review.confirm(wrong)
    stored = drives.select_labels(ids=[box.label_id for box in wrong.boxes], fields="ground_truth")
    rotations = stored.values("ground_truth.detections.rotation")
    review.apply_proposals()
    assert stored.values("ground_truth.detections.rotation") == rotations
    edit(drives, wrong.boxes[0], label="bus")
    assert [finding for finding, _ in review.revert_proposals().left] == [wrong]
    assert stored.count_values("ground_truth.detections.label")["bus"] == 1
    assert wrong.proposals[0].label not in stored.distinct("ground_truth.detections.label")


def test_the_operators_run_from_python(drives, review, tmp_path):
    review.confirm(first(review, "wrong_class"))
    before, path = users_data(drives), tmp_path / "out.csv"
    export, apply = (
        foo.get_operator(f"@fixy/fixy/{name}") for name in ("export_confirmed", "apply_proposals")
    )
    assert export(drives, path) == 1
    with pytest.raises(FixyError, match="exists"):
        export(drives, path)
    assert len(apply(drives).done) == 1
    assert users_data(drives) != before
    apply(drives, revert=True)
    assert users_data(drives) == before


def test_a_fix_on_top_of_another_is_reverted_first(drives, review):
    original = first(review, "bad_box").finding
    review.confirm(original)
    before = users_data(drives)
    review.apply_proposals()
    # As if a later run had found the mended boxes still too low.
    raised = tuple(p._replace(location=(*p.location[:2], p.location[2] + 1)) for p in original.proposals)
    stored = read_scene(drives._sample_collection, review.current_run().surroundings.scene_of(original))
    (later,) = with_basis(stored, [replace(original, id="later", score=1.0, proposals=raised)])
    drives._sample_collection.update_one(
        {"fixy_findings.id": original.id}, {"$push": {"fixy_findings": to_record(later)}}
    )
    drives.clear_sample_field("fixy_proposals")  # whose boxes are the first finding's
    verdict = review.confirm(later)
    assert review.apply_proposals().done == [later]
    assert review.revert_proposals().left == []
    review.undo(verdict)
    assert users_data(drives) == before


def test_a_read_only_attribute_of_the_labels_stops_applying_and_reverting(drives, review):
    review.confirm(first(review, "wrong_class"))
    for change in (review.apply_proposals, review.revert_proposals):
        before = users_data(drives)
        set_read_only(drives, "ground_truth.detections.label", True)
        with pytest.raises(FixyError, match=r"detections\.label' is read-only"):
            change()
        assert users_data(drives) == before
        set_read_only(drives, "ground_truth.detections.label", False)
        assert len(change().done) == 1


def set_read_only(dataset, path, value):
    field = dataset.get_field(path)
    field.read_only = value
    field.save()


@pytest.mark.slow
@pytest.mark.parametrize("attribute", ["occluded", "fixy_checked"])
def test_reverting_keeps_an_added_box_that_a_labeller_has_worked_on(drives, review, attribute):
    missing = first(review, "missing_track").finding
    review.confirm(missing)
    before = set(drives.distinct("ground_truth.detections.id"))
    review.apply_proposals()
    added = drives[missing.sample_id].ground_truth.detections[-1].id
    edit(drives, BoxRef(missing.sample_id, "ground_truth", added), **{attribute: False})
    audit(drives)  # what runs and evaluations write on the other added boxes is no edit
    others = drives.select([box.sample_id for box in missing.proposals[:3]])
    others.evaluate_detections("predictions", "ground_truth", eval_key="eval", progress=False)
    assert len(review.revert_proposals().left) == 1
    assert set(drives.distinct("ground_truth.detections.id")) == before | {added}
