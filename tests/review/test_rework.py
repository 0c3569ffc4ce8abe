import json
import re
import subprocess
import sys
from pathlib import Path

import car_park
import fiftyone as fo
import pytest
from car_park import (
    FRAMES,
    MISSED,
    SHIFTED,
    SPLIT,
    SPLIT_END,
    TWIN,
    TWIN_COPY,
    boxes,
    confirm_all,
    spoiled,
    tables,
)
from reviewed import audit, first

import fiftyone_fixy as fixy
from fiftyone_fixy.acceptance import comparison
from fiftyone_fixy.cli import main
from fiftyone_fixy.dataset.deliveries import archive
from fiftyone_fixy.dataset.reading.guess import guess_layout


def second_delivery():
    """The twin and the id are mended, the missed and the shifted car are not, and one more box is off."""
    labels = spoiled(tables()[0], (MISSED, SHIFTED))
    labels.loc[(labels.track == 8) & (labels.frame == 5), "y"] -= 1.4
    return labels


def outcomes(result):
    return [sorted(finding.kind for finding in getattr(result, name)) for name in comparison.OUTCOMES]


EXPECTED = [["duplicate_label", "id_switch"], ["bad_box", "missing_track"], ["bad_box"]]


@pytest.mark.parametrize("work", ["none", "verdicts", "fixes", "fixes and another audit"])
def test_a_redelivery_shows_what_was_fixed_is_still_wrong_and_newly_broken(lot, tmp_path, work):
    review = fixy.load_review(lot)
    if work != "none":
        confirm_all(review)
    if work.startswith("fixes"):
        review.apply_proposals()
    if work.endswith("audit"):
        audit(lot)
    earlier, verdicts = boxes(lot), lot.values("fixy_verdicts") if work != "none" else None

    result = fixy.load_redelivery(lot, second_delivery(), "table", media_dir=tmp_path)
    assert outcomes(result) == EXPECTED
    assert (result.delivery, result.frames, result.fixes_replaced) == (
        2,
        FRAMES,
        4 * work.startswith("fixes"),
    )
    assert boxes(lot, result.earlier_field) == earlier
    assert len(boxes(lot)) == len(second_delivery())
    assert result.trend["mistakes"].tolist() == [4, 3]
    assert guess_layout(lot).label_field == "ground_truth"
    if verdicts:
        assert lot.values("fixy_verdicts") == verdicts
        assert sorted(entry.finding.kind for entry in review.to_relabel()) == EXPECTED[1]
        now = boxes(lot)
        assert (review.revert_proposals().boxes, boxes(lot)) == (0, now)  # no twin comes back
        assert len(review.apply_proposals().done) == 2


@pytest.mark.slow
def test_loading_it_again_changes_nothing_and_a_third_delivery_extends_the_trend(lot, tmp_path, capsys):
    second_delivery().to_csv(path := tmp_path / "second.csv", index=False)
    names, arguments = (
        fo.list_datasets(),
        ["--format", "table", "--option", f"media_dir={tmp_path / 'media'}"],
    )
    with pytest.raises(SystemExit, match="0"):
        main(["rework", lot.name, str(path), *arguments])
    shown = capsys.readouterr().out
    assert "2 fixed, 2 still wrong, 1 newly broken" in shown
    assert re.search(f"Fixed.*track {SPLIT_END}.*Still wrong.*track {SHIFTED}.*Newly.*track 8", shown, re.S)
    fixy.load_review(lot).confirm(first(fixy.load_review(lot), "missing_track"))
    before, files = list(lot._sample_collection.find()), sorted(tmp_path.rglob("*"))
    assert outcomes(fixy.load_redelivery(lot, path, "table", media_dir=tmp_path / "media")) == EXPECTED
    assert (list(lot._sample_collection.find()), sorted(tmp_path.rglob("*"))) == (before, files)
    assert fo.list_datasets() == names

    third = car_park.load(*tables(), f"{lot.name}-third", tmp_path)
    result = fixy.load_redelivery(lot, third)
    assert outcomes(result) == [["bad_box", "bad_box", "missing_track"], [], []]
    assert result.trend[["mistakes", "fixed"]].fillna(-1).values.tolist() == [[4, -1], [3, 2], [0, 3]]
    assert fixy.compare_deliveries(lot.clone(f"{lot.name}-clone")).trend.equals(result.trend)


def test_a_dismissal_outlives_a_redelivery_unless_its_box_is_redrawn(lot, tmp_path):
    review = fixy.load_review(lot)
    for kind in ("bad_box", "duplicate_label"):
        review.dismiss(first(review, kind))
    labels = spoiled(tables()[0], (TWIN, SHIFTED, MISSED, SPLIT))
    labels.loc[(labels.track == SHIFTED) & (labels.frame == 8), "y"] += 0.4
    result = fixy.load_redelivery(lot, labels, "table", media_dir=tmp_path)
    assert outcomes(result) == [[], ["id_switch", "missing_track"], ["bad_box"]]


@pytest.mark.slow
def test_one_renamed_scene_of_a_grouped_dataset_can_be_redelivered(grouped):
    lidar = grouped.select_group_slices("lidar")
    scene, before = lidar.first().scene, lidar.values("ground_truth.detections.label")
    other = lidar.match({"scene": scene}).clone(f"{grouped.name}-other")
    other.set_values("scene", ["renamed"] * len(other))
    other.set_values("filepath", [f"/elsewhere/{number}.fo3d" for number in range(len(other))])
    other.map_labels("ground_truth", {"=1+1": "new"}).save()
    with pytest.raises(fixy.FixyError, match=r"no scene 'renamed'.*scene_map"):
        fixy.load_redelivery(grouped, other)
    result = fixy.load_redelivery(grouped, other, scene_map={"renamed": scene})
    after = lidar.values("ground_truth.detections.label")
    assert (result.frames, after[len(other) :]) == (len(other), before[len(other) :])
    assert after[: len(other)] == other.values("ground_truth.detections.label") != before[: len(other)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(frame=t.frame + 1), "frame 16 of the scene 'lot', which the dataset lacks"),
        (lambda t: t.drop(columns="x"), "x"),
    ],
)
def test_a_redelivery_that_does_not_fit_changes_nothing(lot, tmp_path, change, message):
    before, schema = list(lot._sample_collection.find()), list(lot.get_field_schema())
    labels = change(second_delivery()).assign(timestamp=lambda t: t.timestamp + 5)
    with pytest.raises(fixy.FixyError, match=message):
        fixy.load_redelivery(lot, labels, "table", media_dir=tmp_path)
    assert (list(lot._sample_collection.find()), list(lot.get_field_schema())) == (before, schema)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("step", ["take_over_ids", "swap", "lacks_results"])
def test_the_next_call_finishes_a_stopped_one_and_labels_are_never_mixed(lot, tmp_path, monkeypatch, step):
    earlier = boxes(lot)
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(archive, step, lambda *_: 1 / 0)
        fixy.load_redelivery(lot, second_delivery(), "table", media_dir=tmp_path)
    assert len(boxes(lot)) == (len(second_delivery()) if step == "lacks_results" else len(earlier))
    assert lot.first().ground_truth.detections
    result = fixy.load_redelivery(lot, second_delivery(), "table", media_dir=tmp_path)
    assert (result.delivery, outcomes(result), boxes(lot, "ground_truth_v1")) == (2, EXPECTED, earlier)


def test_a_delivery_record_of_a_newer_release_is_refused(lot, tmp_path):
    fixy.load_redelivery(lot, second_delivery(), "table", media_dir=tmp_path)
    field = lot.get_field("ground_truth_v1")
    field.info = {"fixy": {"delivery": json.dumps({"version": 99})}}
    field.save()
    with pytest.raises(fixy.FixyError, match="Upgrade"):
        fixy.compare_deliveries(lot)


def test_the_real_lyft_episode_before_and_after_its_labels_were_mended(real_data, dataset_name, tmp_path):
    episode, options = real_data / "lyft-supervisely", {"media_dir": tmp_path, "progress": False}
    dataset = fixy.formats.import_supervisely(
        episode, dataset_name, annotation="annotation-before-fix.json", **options
    )
    audit(dataset, None, pose_field=None)
    lidar = dataset.select_group_slices("lidar")
    copies, earlier = set(lidar.values("source_copy")), lidar.values("ground_truth.detections.dimensions")
    result = fixy.load_redelivery(dataset, episode, "supervisely", **options)
    assert "bad_scene" in outcomes(result)[0] and "bad_scene" not in outcomes(result)[1]
    assert lidar.values("ground_truth_v1.detections.dimensions") == earlier
    (copy,) = set(lidar.values("source_copy"))
    assert copy not in copies and Path(copy).exists()
    scores = [finding.score for finding in fixy.load_results(dataset).findings]
    assert scores == [finding.score for finding in fixy.load_results(dataset).rerun(progress=False).findings]


@pytest.mark.parametrize("option", ["name=other", "table=other.csv", "force=perhaps"])
def test_an_option_that_the_importer_does_not_take_is_named(lot, option, capsys):
    with pytest.raises(SystemExit, match="1"):
        main(["rework", lot.name, "second.csv", "--format", "table", "--option", option])
    assert f"The importer takes no {option}" in capsys.readouterr().err


@pytest.mark.slow
def test_a_ruined_delivery_does_not_judge_its_replacement_but_a_sound_one_does(dataset_name, tmp_path):
    labels, found = tables()
    shifted = labels.assign(x=labels.x + 2)
    dataset = car_park.load(shifted, found, dataset_name, tmp_path)
    assert not fixy.check_gate(audit(dataset))
    fixy.load_redelivery(dataset, labels, "table", media_dir=tmp_path)
    assert fixy.check_gate(fixy.load_results(dataset))
    assert outcomes(fixy.load_redelivery(dataset, shifted, "table", media_dir=tmp_path))[2] == ["bad_scene"]


def test_part_of_a_drive_without_frame_numbers_is_placed_by_its_times(lot, tmp_path):
    late = second_delivery().query("frame >= 6").drop(columns="frame")
    with pytest.raises(fixy.FixyError, match="the time of another frame"):
        fixy.load_redelivery(lot, late.eval("timestamp = timestamp + 0.001"), "table", media_dir=tmp_path)
    fixy.load_redelivery(lot, late, "table", media_dir=tmp_path)
    assert lot.exists("ground_truth_v1").values("frame") == list(range(6, FRAMES))


def test_tracks_with_names_run_on_through_redelivered_frames(dataset_name, tmp_path):
    labels, found = tables()
    labels = labels.assign(track="car-" + labels.track.astype(str))
    audit(dataset := car_park.load(labels, found, dataset_name, tmp_path))
    late = labels.query("frame >= 8").iloc[::-1].replace({"car-3": "new"})
    fixy.load_redelivery(dataset, late, "table", media_dir=tmp_path)
    links = {(box["original_id"], box["index"]) for box in boxes(dataset).values()}
    assert len(links) == len({index for _, index in links}) == 13


@pytest.mark.parametrize("field", ["ground_truth", "predictions"])
def test_a_renamed_field_is_named_before_anything_changes(lot, tmp_path, field):
    lot.rename_sample_field(field, "renamed")
    with pytest.raises(fixy.FixyError, match=f"audited '{field}', which has been renamed"):
        fixy.load_redelivery(lot, second_delivery(), "table", media_dir=tmp_path)
    assert not lot.has_field("ground_truth_v1")


def first_delivery():
    return spoiled(tables()[0])


def shifted_by(labels, metres):
    labels = labels.copy()
    labels.loc[(labels.track == SHIFTED) & (labels.frame == 8), "y"] += metres
    return labels


def redeliver(dataset, labels, folder):
    return fixy.load_redelivery(dataset, labels, "table", media_dir=folder)


def test_deleting_the_evidence_or_half_mending_it_fixes_nothing(dataset_name, tmp_path):
    labels = spoiled(tables()[0], (TWIN, SHIFTED, SPLIT)).query("track != 9 or not 5 <= frame <= 9")
    audit(dataset := car_park.load(labels, (), dataset_name, tmp_path), None)
    kinds = sorted(finding.kind for finding in confirm_all(fixy.load_review(dataset)))
    assert kinds == ["bad_box", "duplicate_label", "id_switch", "missing_label"]
    worse = shifted_by(labels[~labels.track.isin([TWIN, TWIN_COPY, SPLIT_END, 9])], -0.6)
    assert outcomes(redeliver(dataset, worse, tmp_path)) == [[], kinds, []]
    assert outcomes(redeliver(dataset, tables()[0], tmp_path))[1:] == [[], []]


def test_rounding_and_renumbering_fix_and_break_nothing(lot, tmp_path):
    labels = first_delivery().round(2).assign(track=lambda table: 100 - table.track, occluded=False)
    assert outcomes(redeliver(lot, labels, tmp_path))[::2] == [[], []]


def test_the_first_files_again_change_nothing_even_after_fixes(lot, tmp_path):
    review = fixy.load_review(lot)
    check = fixy.start_spot_check(lot)
    confirm_all(review), review.apply_proposals()
    before = list(lot._sample_collection.find())
    result = redeliver(lot, first_delivery().iloc[::-1], tmp_path)
    assert result.unchanged and result.trend["boxes"].tolist() == [len(first_delivery())]
    assert list(lot._sample_collection.find()) == before and not check.is_superseded
    assert not redeliver(lot, first_delivery().assign(occluded=True), tmp_path).unchanged


def test_our_own_later_edits_are_not_the_vendors(lot, tmp_path):
    redeliver(lot, second_delivery(), tmp_path)
    review = fixy.load_review(lot)
    confirm_all(review), review.apply_proposals()
    audit(lot)
    assert outcomes(fixy.compare_deliveries(lot)) == EXPECTED


@pytest.mark.slow
def test_a_spot_checks_faulty_objects_are_followed_until_they_change(lot, tmp_path):
    check = fixy.start_spot_check(lot)
    for entry in check.entries():
        key_box = boxes(lot).get(entry.finding.boxes[0].label_id, {})
        check.judge(entry, key_box.get("index") in (0, 2, SHIFTED))

    def tracks(result, outcome):
        return {result.track_ids(f) for f in getattr(result, outcome) if f.kind == "labelled_object"}

    labels = tables()[0]
    labels.loc[labels.track == 0, "height"] += 0.1
    result = redeliver(lot, labels, tmp_path)
    assert (tracks(result, "fixed"), tracks(result, "still_wrong")) == ({"0", str(SHIFTED)}, {"2"})
    labels.loc[labels.track == 4, "height"] += 0.1
    assert tracks(redeliver(lot, labels, tmp_path), "still_wrong") == {"2"}
    labels.loc[labels.track == 2, "height"] += 0.1
    assert tracks(redeliver(lot, labels, tmp_path), "fixed") == {"2"}


@pytest.mark.slow
@pytest.mark.parametrize("ruin", [lambda t: t[t.track % 2 == 0], lambda t: t.assign(label="bus")])
def test_a_model_of_labels_that_were_thin_or_misnamed_is_not_kept(dataset_name, tmp_path, ruin):
    labels, found = tables()
    audit(dataset := car_park.load(ruin(labels), found, dataset_name, tmp_path))
    redeliver(dataset, labels, tmp_path)
    results = fixy.load_results(dataset)
    assert results.model.to_json() == results.rerun(progress=False).model.to_json()


def test_a_tools_task_is_placed_by_its_clouds_names_and_keeps_the_tracks(dataset_name, tmp_path):
    labels, found = (table.assign(source_file="scan-" + table.frame.astype(str)) for table in tables())
    audit(dataset := car_park.load(labels, found, dataset_name, tmp_path))
    task = labels.query("frame >= 4").drop(columns="track").round(2)
    task = task.assign(scene="task 12", frame=task.frame - 4, source_file=task.source_file + ".pcd")
    before = dataset.values("ground_truth.detections.index")
    assert redeliver(dataset, task, tmp_path).frames == FRAMES - 4
    assert dataset.values("ground_truth.detections.index") == before


KILLED = """
import os, sys, fiftyone as fo, fiftyone_fixy as fixy
from fiftyone_fixy.dataset.deliveries import archive
archive.stage = lambda *_: os._exit(9)
fixy.load_redelivery(fo.load_dataset(sys.argv[1]), sys.argv[2], "openlabel", media_dir=sys.argv[3])
"""


@pytest.mark.slow
def test_a_retry_clears_what_a_killed_call_left(lot, tmp_path):
    second = car_park.load(second_delivery(), (), f"{lot.name}-second", tmp_path)
    fixy.formats.export_labels(second, path := tmp_path / "second", "openlabel")
    names, media = fo.list_datasets(), tmp_path / "media"
    assert subprocess.run([sys.executable, "-c", KILLED, lot.name, path, media]).returncode == 9
    assert fo.list_datasets() != names
    assert outcomes(fixy.load_redelivery(lot, path, "openlabel", media_dir=media)) == EXPECTED
    assert fo.list_datasets() == names
    assert {Path(copy).parents[1] for copy in lot.distinct("source_copy")} == set(media.iterdir())
