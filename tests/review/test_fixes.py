"""Fixes edit users' labels, so each test ends with what became of those."""

import csv
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import car_park
import fiftyone as fo
import numpy as np
import pytest
from car_park import FRAMES, SHIFTED, TWIN, TWIN_COPY, boxes, confirm_all, edit, track
from reviewed import audit, first
from scipy.spatial.transform import Rotation

from fiftyone_fixy import FixyError, delete_results
from fiftyone_fixy.dataset import claims, sample_results
from fiftyone_fixy.dataset.fix_basis import with_basis
from fiftyone_fixy.dataset.reading import read_scene
from fiftyone_fixy.dataset.reading.shapes import Axes, read_cuboids
from fiftyone_fixy.dataset.records import to_record
from fiftyone_fixy.dataset.review import fixing, rewriting
from fiftyone_fixy.dataset.review.edits import BoxEdit, apply_edit
from fiftyone_fixy.dataset.review.fields import human_work
from fiftyone_fixy.formats import import_supervisely
from fiftyone_fixy.review import load_review

KINDS = {"duplicate_label", "missing_track", "bad_box", "id_switch"}


def applied(dataset):
    review, before = load_review(dataset), boxes(dataset)
    confirm_all(review)
    assert {finding.kind for finding in review.apply_proposals().done} == KINDS
    return review, before


def test_fixes_mend_the_labels_mark_their_own_boxes_and_are_counted(lot):
    review, before = applied(lot)
    assert sorted(lot.count_values("ground_truth.detections.index").values()) == [FRAMES] * 12
    after = boxes(lot)
    assert {
        name for name, box in after.items() if box.get("drawn_by") == "fixy"
    } == after.keys() - before.keys()
    assert [entry.fixed for entry in review.judged()] == [True] * 4
    assert (review.applied_count(), review.to_relabel()) == (4, [])
    assert human_work(lot) == ["4 verdicts", "4 applied fixes"]

    report = review.revert_proposals()
    assert (len(report.done), report.left, boxes(lot)) == (4, [], before)
    assert report.boxes == sum(len(finding.proposals) for finding in report.done)
    assert (review.applied_count(), len(review.to_relabel())) == (0, 4)


def delete_the_other_twin(lot, finding):
    other = TWIN if finding.boxes[0] in track(lot, TWIN_COPY) else TWIN_COPY
    lot.delete_labels(ids=[box.label_id for box in track(lot, other)], fields="ground_truth")


def draw_the_missed_car(lot, finding):
    sample = lot[finding.sample_id]
    box = fo.Detection(label="van", location=list(finding.location), dimensions=[5, 2, 2], rotation=[0, 0, 0])
    sample.ground_truth.detections.append(box)
    sample.save()


def delete_its_detections(lot, finding):
    lot.delete_labels(ids=[box.label_id for box in finding.boxes], fields="predictions")


def mend_it_by_hand(lot, finding):
    edit(lot, finding.proposals[0].target, dimensions=[4.9, 2.0, 1.7])


def move_the_next_box(lot, finding):
    edit(lot, track(lot, SHIFTED)[10], location=[0.0, 6.4, -1.0])


def renumber_the_first_part(lot, finding):
    edit(lot, finding.proposals[0].identity_from, index=99)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("duplicate_label", delete_the_other_twin),
        ("missing_track", draw_the_missed_car),
        ("missing_track", delete_its_detections),
        ("bad_box", mend_it_by_hand),
        ("bad_box", move_the_next_box),
        ("id_switch", renumber_the_first_part),
    ],
)
def test_a_fix_waits_for_a_new_audit_once_anything_it_rests_on_changes(lot, kind, change):
    review = load_review(lot)
    finding = first(review, kind).finding
    change(lot, finding)  # before the verdict, which therefore cannot tell
    before = boxes(lot)
    review.confirm(finding)
    assert review.apply_proposals().left == [(finding, fixing.EDITED)]
    assert boxes(lot) == before


def test_edits_to_other_objects_and_attributes_stop_no_fix(lot):
    edit(lot, track(lot, 0)[8], label="van")
    edit(lot, track(lot, SHIFTED)[8], occluded=True)
    applied(lot)
    assert boxes(lot)[track(lot, SHIFTED)[8].label_id]["occluded"] is True


@pytest.mark.parametrize("calls", [1, 2])
def test_of_two_fixes_that_each_delete_one_twin_only_the_first_applies(lot, calls):
    review = load_review(lot)
    one = first(review, "duplicate_label").finding
    twins = [box for index in (TWIN, TWIN_COPY) for box in track(lot, index)]
    spared = {box.sample_id: box for box in twins if box not in {p.target for p in one.proposals}}
    proposals = tuple(p._replace(target=spared[p.sample_id]) for p in one.proposals)
    other = replace(one, id="other", kind="spurious_label", boxes=tuple(spared.values()), proposals=proposals)
    plan = review.current_run().surroundings.scene_of(one)
    (other,) = with_basis(read_scene(lot._sample_collection, plan), [other])
    lot._sample_collection.update_one(
        {"fixy_findings.id": one.id}, {"$push": {"fixy_findings": to_record(other)}}
    )
    review.confirm(one), review.confirm(other)
    if calls == 2:
        review.apply_proposals([one])
    assert [finding for finding, _ in review.apply_proposals().left] == [other]
    assert len(track(lot, TWIN)) + len(track(lot, TWIN_COPY)) == FRAMES


def test_a_mapped_view_leaves_the_stored_classes(lot):
    audit(lot.map_labels("ground_truth", {"car": "vehicle"}))
    applied(lot)
    assert lot.distinct("ground_truth.detections.label") == ["car"]


def test_a_corrected_class_goes_on_the_whole_object_and_is_reverted(lot):
    review, before = load_review(lot), boxes(lot)
    review.confirm(first(review, "missing_track"), label="van", note="Sliding door")
    review.confirm(first(review, "bad_box"), label="bus")
    review.confirm(twin := first(review, "duplicate_label"), label="bus")
    assert review.apply_proposals().left == [(twin.finding, fixing.NO_PLACE_FOR_CLASS)]
    classes = lot.count_values("ground_truth.detections.label")
    assert (classes["van"], classes["bus"], review.judged()[0].note) == (FRAMES, FRAMES, "Sliding door")
    review.revert_proposals()
    assert boxes(lot) == before
    with pytest.raises(FixyError, match="goes with a confirmation"):
        review.decide(twin, "dismissed", label="van")


@pytest.mark.parametrize("quaternion", [False, True])
@pytest.mark.parametrize("angles", [(0.05, -0.1, 0.3), (np.pi / 2 + 0.05, 0.4, 0.02), (0.0, 0.0, 3.0)])
def test_a_redrawn_box_keeps_its_tilt(angles, quaternion):
    turn = Rotation.from_euler("XYZ", angles)
    box = {"_id": "a", "location": [1.0, 2.0, 0.0], "dimensions": [4.0, 1.6, 1.8], "rotation": list(angles)}
    box |= {"quaternion": turn.as_quat().tolist()} if quaternion else {}
    was = read_cuboids([box])[0]
    wanted = was + np.array([0.5, 0, 0, 0.4, 0.1, 0.2, -2.5])
    apply_edit([box], BoxEdit("change", "a", {}, Axes().attributes(was), Axes().attributes(wanted)))
    assert read_cuboids([box])[0] == pytest.approx(wanted)
    upright = np.abs(turn.as_matrix()[2]).argmax()
    now = Rotation.from_euler("XYZ", box["rotation"]).as_matrix()
    assert now[:, upright] == pytest.approx(turn.as_matrix()[:, upright])


def stop_at_update(monkeypatch, number, stop):
    """Calls `stop` just before the nth sample is written, one sample at a time."""
    update, calls = rewriting._update, iter(range(10**6))

    def counted(read, *arguments):
        if next(calls) == number:
            stop()
        return update(read, *arguments)

    monkeypatch.setattr(rewriting, "BATCH_SAMPLES", 1)
    monkeypatch.setattr(rewriting, "_update", counted)


@pytest.mark.slow
@pytest.mark.parametrize("update", [0, 5])
@pytest.mark.parametrize("stopped", ["apply_proposals", "revert_proposals"])
def test_the_next_call_finishes_one_that_was_stopped(lot, monkeypatch, stopped, update):
    review, before = applied(lot)
    mended = sorted(str(box["location"]) for box in boxes(lot).values())
    if stopped == "apply_proposals":
        review.revert_proposals()
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        stop_at_update(broken, update, lambda: 1 / 0)
        getattr(review, stopped)()
    review.apply_proposals()
    assert sorted(str(box["location"]) for box in boxes(lot).values()) == mended
    review.revert_proposals()
    assert (boxes(lot), lot.count("fixy_applied")) == (before, 0)


@pytest.mark.slow
def test_applying_again_finishes_a_killed_apply(lot, monkeypatch):
    review = load_review(lot)
    confirm_all(review)
    code = f"""
import os, fiftyone as fo, fiftyone_fixy as fixy
from fiftyone_fixy.dataset.review import rewriting
update, calls, rewriting.BATCH_SAMPLES = rewriting._update, iter(range(99)), 1
rewriting._update = lambda *given: os._exit(9) if next(calls) == 5 else update(*given)
fixy.load_review(fo.load_dataset({lot.name!r})).apply_proposals()"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 9
    assert not any(entry.fixed for entry in review.judged())
    monkeypatch.setattr(claims, "LAPSE_S", 1.0)
    assert len(review.apply_proposals().done) == 4
    assert sorted(lot.count_values("ground_truth.detections.index").values()) == [FRAMES] * 12


def test_an_edit_during_the_writing_takes_the_fix_back_whole(lot, monkeypatch):
    review = load_review(lot)
    review.confirm(twin := first(review, "duplicate_label"))
    last = [box for box in twin.finding.boxes if box.sample_id == lot.last().id]
    stop_at_update(monkeypatch, 5, lambda: edit(lot, last[0], label="trailer"))
    assert review.apply_proposals().left == [(twin.finding, fixing.EDITED)]
    assert len(track(lot, TWIN)) == len(track(lot, TWIN_COPY)) == FRAMES


def test_a_fix_too_long_for_its_record_applies_whole_or_not_at_all(lot, monkeypatch):
    monkeypatch.setattr(sample_results, "MAX_LISTED", 6)
    audit(lot)
    review, before = applied(lot)
    assert max(len(entry.finding.proposals) for entry in review.judged()) <= 6
    assert sorted(lot.count_values("ground_truth.detections.index").values()) == [FRAMES] * 12
    review.revert_proposals()
    lot.clear_sample_field("fixy_proposals")
    assert [finding.kind for finding in review.apply_proposals().done] == ["bad_box"]
    assert boxes(lot).keys() == before.keys()


def rename_the_labels_beside_a_copy(lot):
    lot.clone_sample_field("ground_truth", "backup")
    lot.rename_sample_field("ground_truth", "gt")
    lot.clone_sample_field("predictions", "ground_truth")
    return lot, "gt"


def rename_the_review_fields(lot):
    lot.rename_sample_fields({f"fixy_{part}": part for part in ("applied", "verdicts", "tagged")})
    return lot, "ground_truth"


def delete_the_run_and_verdicts(lot):
    delete_results(lot, verdicts="delete")
    return lot, "ground_truth"


def merge_into_another(lot):
    other = fo.Dataset(f"{lot.name}-merged")
    other.merge_samples(lot, progress=False)
    return other, "ground_truth"


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        rename_the_labels_beside_a_copy,
        rename_the_review_fields,
        delete_the_run_and_verdicts,
        merge_into_another,
    ],
)
def test_fixes_revert_whatever_was_renamed_or_deleted(lot, change):
    _, before = applied(lot)
    dataset, field = change(lot)
    report = load_review(dataset).revert_proposals()
    assert (len(report.done), report.left, boxes(dataset, field)) == (4, [], before)
    audit(dataset, label_field=field, key="fixy" if field == "ground_truth" else "again")


def test_fixes_revert_after_their_key_frames_are_deleted(lot):
    review, before = applied(lot)
    lot.delete_samples([entry.finding.sample_id for entry in review.judged()])
    review.revert_proposals()
    assert boxes(lot).items() <= before.items()
    assert len(track(lot, TWIN)) == len(track(lot, TWIN_COPY)) == len(lot)


def test_an_undo_record_goes_only_once_it_is_undone(lot):
    review, before = applied(lot)
    box = track(lot, SHIFTED)[8]
    mended = boxes(lot)[box.label_id]["location"]
    edit(lot, box, location=[0.0, 0.0, 0.0])
    assert [finding.kind for finding, _ in review.revert_proposals().left] == ["bad_box"]
    edit(lot, box, location=mended)
    assert (len(review.revert_proposals().done), boxes(lot)) == (1, before)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change", [rename_the_labels_beside_a_copy, rename_the_review_fields, merge_into_another]
)
def test_verdicts_and_their_tags_follow_renames_and_merges(lot, change):
    confirm_all(load_review(lot))
    dataset, field = change(lot)
    if field == "gt":
        dataset.delete_sample_fields(["ground_truth", "backup"])
    delete_results(dataset, verdicts="keep")
    audit(dataset, label_field=field)
    review = load_review(dataset)
    assert [(entry.verdict, entry.still_found) for entry in review.judged()] == [("confirmed", True)] * 4
    for entry in review.judged():
        review.undo(entry.verdicts[0])
    assert dataset.count_sample_tags() == dataset.count_label_tags() == {}


def test_merging_the_old_labels_back_keeps_verdicts_and_leaves_nothing_called_fixed(lot):
    old = lot.clone(f"{lot.name}-old")
    review, before = applied(lot)
    lot.merge_samples(old, fields="ground_truth", merge_lists=False, progress=False)
    assert [(entry.verdict, entry.fixed) for entry in review.judged()] == [("confirmed", False)] * 4
    assert (review.revert_proposals().left, boxes(lot)) == ([], before)


def test_two_auditors_are_told_apart_in_disputes_fixes_and_exports(lot, tmp_path):
    day, night = (load_review(lot, auditor=name) for name in ("day", "night"))
    twin, missed, shifted = (first(day, kind) for kind in ("duplicate_label", "missing_track", "bad_box"))
    day.confirm(twin, note="One car"), night.dismiss(twin, note="A trailer")
    day.confirm(missed), night.confirm(missed), night.confirm(shifted)
    said = [(v.auditor, v.status, v.note) for v in night.entry(twin).standing]
    assert said == [("day", "confirmed", "One car"), ("night", "dismissed", "A trailer")]
    assert day.apply_proposals([twin, missed]).done == [missed.finding]
    assert night.apply_proposals([missed]).done == []
    audit(lot)
    day.export(tmp_path / "out.csv")
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert {(row["kind"], row["auditor"], row["fixed"]) for row in rows} == {
        ("missing_track", "day, night", "True"),
        ("bad_box", "night", "False"),
    }


def test_what_release_0_1_0_stored_applies_only_where_its_proposals_show_what_it_saw(dataset_name):
    folder = Path(__file__).parents[1] / "runs/stored/0.1.0/dataset"
    dataset = fo.Dataset.from_dir(str(folder), fo.types.FiftyOneDataset, name=dataset_name, progress=False)
    review, before = load_review(dataset), boxes(dataset)
    review.confirm(review.judged("dismissed")[0])
    report = review.apply_proposals()
    assert [finding.kind for finding in report.done] == ["id_switch"]
    assert [(finding.kind, why) for finding, why in report.left] == [("duplicate_label", fixing.NO_BASIS)]

    # As 0.1.0 wrote an applied fix: a record for each box, with no field and no state.
    for sample in dataset._sample_collection.find({"fixy_applied": {"$ne": None}}):
        (record,) = sample["fixy_applied"]
        old = {"version": 1, "verdict": record["verdict"], "finding": record["finding"]["id"]}
        old["undo"] = json.dumps(json.loads(record["undo"])[0])
        dataset._sample_collection.update_one({"_id": sample["_id"]}, {"$set": {"fixy_applied": [old]}})
    assert [entry.fixed for entry in load_review(dataset).judged()] == [True, False]
    assert (load_review(dataset).revert_proposals().done, boxes(dataset)) == (report.done, before)


def test_the_work_of_applying_grows_in_step_with_the_fixes(dataset_name, tmp_path, monkeypatch):
    labels, found = car_park.tables(cars=24)
    dataset = car_park.load(labels[labels.track % 4 != 3], found, dataset_name, tmp_path)
    audit(dataset)
    review, updates = load_review(dataset), []
    missed = confirm_all(review, kinds="missing_track", min_score=0)
    monkeypatch.setattr(
        rewriting, "_update", lambda *given, f=rewriting._update: updates.append(1) or f(*given)
    )
    assert len(review.apply_proposals().done) == len(missed) >= 4
    assert len(updates) == FRAMES  # each sample's labels are written once
    assert set(dataset.count_values("ground_truth.detections.index").values()) == {FRAMES}


def test_a_real_drive_with_every_heading_reversed_is_mended_and_restored(real_data, dataset_name, tmp_path):
    options = {"annotation": "annotation-before-fix.json", "camera": False, "media_dir": tmp_path}
    dataset = import_supervisely(real_data / "lyft-supervisely", dataset_name, progress=False, **options)
    audit(dataset, None, pose_field=None, use_lidar=False)
    review, before = load_review(dataset), boxes(dataset)
    review.confirm(first(review, "bad_scene"))
    assert review.apply_proposals().boxes == len(before)
    changed = {n for name, box in boxes(dataset).items() for n in box if box[n] != before[name][n]}
    assert changed == {"rotation"}
    review.revert_proposals()
    assert boxes(dataset) == before
