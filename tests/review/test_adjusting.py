"""An auditor's box steers the fix of its whole object."""

import car_park
import numpy as np
import pytest
from car_park import FRAMES, MISSED, SHIFTED, SPLIT, TWIN, TWIN_COPY, boxes, edit, track
from reviewed import audit, first, tagged

import fiftyone_fixy as fixy
from fiftyone_fixy import FixyError
from fiftyone_fixy.review import load_review

LONG = [5.5, None, None]


def lengths(dataset, index):
    return [round(box["dimensions"][0], 6) for box in boxes(dataset).values() if box.get("index") == index]


def added_lengths(dataset):
    return [box["dimensions"][0] for box in boxes(dataset).values() if "drawn_by" in box]


def test_a_size_holds_throughout_survives_an_audit_and_is_reverted(lot):
    review, before = load_review(lot), boxes(lot)
    found = first(review, "bad_box")
    entry = review.adjust(found, lot.first().id, dimensions=LONG)
    assert (entry.verdict, len(entry.finding.proposals)) == ("unreviewed", FRAMES)
    assert first(load_review(lot), "bad_box").finding == entry.finding
    assert review.apply_proposals().done == []

    review.confirm(entry)
    lot._sample_collection.update_many({}, {"$inc": {"predictions.detections.$[].location.2": 0.01}})
    audit(lot)
    assert len(load_review(lot).apply_proposals().done) == 1
    assert lengths(lot, SHIFTED) == [5.5] * FRAMES
    assert np.ptp([box["location"][1] for box in boxes(lot).values() if box["index"] == SHIFTED]) < 0.3
    with pytest.raises(FixyError, match="Revert it"):
        review.adjust(first_confirmed(review), lot.first().id, yaw=0.1)
    review.revert_proposals()
    assert boxes(lot) == before


def first_confirmed(review):
    return review.judged("confirmed")[0]


def test_steps_are_undone_one_by_one_and_kept_in_one_record(lot):
    review, sample_id = load_review(lot), lot.first().id
    found = first(review, "missing_track")
    steps = [review.adjust(found, sample_id, dimensions=[length, None, None]) for length in (5, 6, 7)]
    assert [{p.dimensions[0] for p in step.finding.proposals} for step in steps] == [{5}, {6}, {7}]
    assert lot.count("fixy_verdicts") == 1
    review.confirm(found)
    assert review.undo_adjustment(found).finding == steps[1].finding
    assert review.entry(found).verdict == "confirmed"
    assert review.undo_adjustment(found, everything=True).finding == found.finding
    review.undo(), review.undo()
    for step in reversed(steps):
        assert review.entry(found).finding == step.finding
        review.undo()
    assert (review.judged(), tagged(lot), lot.count("fixy_spares")) == ([], (set(), set()), 0)


def test_a_confirmation_covers_no_adjustment_that_its_auditor_did_not_see(lot):
    day, night = (load_review(lot, auditor=name) for name in ("day", "night"))
    found = first(day, "missing_track")
    day.adjust(found, lot.first().id, dimensions=LONG)
    night.confirm(found)
    assert night.entry(found).finding == found.finding


def test_the_twin_that_stays_and_both_parts_of_a_split_track_are_fitted(lot):
    review = load_review(lot)
    for kind in ("duplicate_label", "id_switch"):
        review.confirm(review.adjust(first(review, kind), lot.first().id, dimensions=LONG))
    assert review.apply_proposals().left == []
    assert lengths(lot, TWIN) + lengths(lot, TWIN_COPY) == lengths(lot, SPLIT) == [5.5] * FRAMES


@pytest.mark.parametrize("kind", ["missing_track", "bad_box"])
def test_a_finding_with_no_fix_gets_one(lot, kind):
    without_fixes = {"$set": {"fixy_findings.$[].proposals": [], "fixy_findings.$[].basis": None}}
    lot._sample_collection.update_many({"fixy_findings": {"$ne": None}}, without_fixes)
    review = load_review(lot)
    review.confirm(entry := first(review, kind))
    assert review.apply_proposals().done == []
    review.adjust(entry, entry.finding.sample_id, dimensions=LONG)
    assert len(review.apply_proposals().done) == 1
    assert (added_lengths(lot) or lengths(lot, SHIFTED)) == [5.5] * FRAMES


@pytest.mark.parametrize("in_world", [False, True])
@pytest.mark.slow
def test_a_spot_checks_object_is_corrected_and_its_gap_filled(dataset_name, tmp_path, in_world):
    labels, _ = car_park.tables()
    if in_world:
        labels = labels.assign(pose_x=labels.pose_x + 5e5, x=labels.x + labels.pose_x + 5e5)
    gapped = labels[(labels.track != MISSED) | ~labels.frame.between(6, 8)]
    dataset = car_park.load(gapped, (), dataset_name, tmp_path)
    audit(dataset, None)
    check, own = fixy.start_spot_check(dataset, 0.5), track(dataset, MISSED)[0]
    drawn = check.entry(next(e for e in check.entries() if own in e.finding.boxes).finding.id)
    truth = labels[labels.track == MISSED]
    in_gap = dataset.sort_by("frame").values("id")[7]
    entry = check.review.adjust(
        drawn, in_gap, location=truth.iloc[7][["x", "y", "z"]].tolist(), dimensions=LONG
    )
    assert (entry.verdict, entry.still_found) == ("confirmed", False)
    audit(dataset, None)
    assert len(load_review(dataset).apply_proposals().done) == 1
    assert lengths(dataset, MISSED) == [5.5] * FRAMES
    places = [box["location"][0] for box in boxes(dataset).values() if box["index"] == MISSED]
    assert np.sort(places) == pytest.approx(np.sort(truth.x), abs=0.15)


@pytest.mark.slow
def test_mending_leaves_the_boxes_of_an_applied_adjustment(lot):
    review = load_review(lot)
    review.confirm(review.adjust(first(review, "bad_box"), lot.first().id, dimensions=LONG), label="bus")
    review.apply_proposals()
    audit(lot)
    fixy.mend_labels(lot, "mended", progress=False)
    own = [box for box in boxes(lot, "mended").values() if box["index"] == SHIFTED]
    assert [(box["label"], box["dimensions"][0]) for box in own] == [("bus", 5.5)] * FRAMES


def test_an_edit_by_hand_after_adjusting_is_never_overwritten(lot):
    review = load_review(lot)
    review.confirm(review.adjust(first(review, "bad_box"), lot.first().id, dimensions=LONG))
    edit(lot, track(lot, SHIFTED)[-1], dimensions=[4.0, 2.0, 1.0])
    before = boxes(lot)
    assert (review.apply_proposals().done, boxes(lot)) == ([], before)


@pytest.mark.parametrize(
    "box",
    [{}, {"yaw": np.nan}, {"location": [1, 2]}, {"dimensions": [4, 0, 1]}, {"location": "abc"}, {"yaw": "1"}],
)
def test_what_is_no_box_is_refused(audited_lot, box):
    review = load_review(audited_lot)
    with pytest.raises(FixyError, match=r"location|yaw"):
        review.adjust(first(review, "bad_box"), audited_lot.first().id, **box)
    with pytest.raises(FixyError, match="no labelled frame"):
        review.adjust(first(review, "bad_box"), "0" * 24, yaw=0)
    assert review.judged() == []
