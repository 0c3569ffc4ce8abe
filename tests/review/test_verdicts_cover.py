"""A verdict covers what its auditor saw: no more, and no less."""

import car_park
import numpy as np
import pytest
from car_park import SHIFTED, SPLIT, boxes, confirm_all, edit, track
from reviewed import audit, first, tagged

from fiftyone_fixy import FixyError, delete_results
from fiftyone_fixy.review import load_review

GAPPED = 2


def delete(dataset, refs):
    dataset.delete_labels(ids=[box.label_id for box in refs], fields="ground_truth")


def verdicts_on(dataset, kind):
    return [
        entry.verdict for entry in load_review(dataset).queue(None, verdicts=None, kinds=kind, min_score=0.3)
    ]


def widen_the_gap(lot):
    delete(lot, track(lot, GAPPED)[4:8])


def shift_a_later_box(lot):
    box = track(lot, SHIFTED)[11]
    edit(lot, box, location=np.add(boxes(lot)[box.label_id]["location"], [0, 1.2, 0]).tolist())


def switch_earlier(lot):
    for box in track(lot, SPLIT)[5:]:
        edit(lot, box, index=car_park.SPLIT_END)


@pytest.fixture
def gapped(lot):
    delete(lot, track(lot, GAPPED)[8:10])
    audit(lot)
    return lot


@pytest.mark.parametrize(
    ("kind", "damage"),
    [("missing_label", widen_the_gap), ("bad_box", shift_a_later_box), ("id_switch", switch_earlier)],
)
def test_new_damage_to_a_dismissed_object_is_a_new_finding(gapped, kind, damage):
    review = load_review(gapped)
    review.dismiss(first(review, kind))
    damage(gapped)
    audit(gapped)
    assert "unreviewed" in verdicts_on(gapped, kind)


def test_rounding_and_new_track_numbers_lapse_no_dismissal(gapped):
    review = load_review(gapped)
    for entry in (dismissed := review.queue(None, min_score=0.3)):
        review.dismiss(entry)
    for sample in gapped:
        for box in sample.ground_truth.detections:
            box.location, box.dimensions = np.round([box.location, box.dimensions], 2).tolist()
            box.index += 100
        sample.save()
    audit(gapped)
    assert verdicts_on(gapped, None) == ["dismissed"] * len(dismissed)


def test_different_classes_are_a_dispute_until_one_auditor_sees_both(lot):
    day, night = (load_review(lot, auditor=name) for name in ("day", "night"))
    entry = first(day, "missing_track")
    day.confirm(entry, label="van"), night.confirm(entry, label="bus")
    assert (day.entry(entry).verdict, day.apply_proposals().done) == ("disputed", [])
    day.confirm(day.entry(entry), label="bus")
    assert day.apply_proposals().done == [entry.finding]


@pytest.mark.parametrize("status", ["confirmed", "dismissed"])
def test_deleting_frames_loses_no_verdict_on_those_that_remain(lot, status):
    review = load_review(lot)
    for kind in (kinds := ["missing_track", "duplicate_label"]):
        review.decide(first(review, kind), status, note=kind)
    lot.delete_samples([*lot.values("id")[::2], *(entry.finding.sample_id for entry in review.judged())])
    assert [entry.note for entry in review.judged(status)] == kinds
    with pytest.raises(FixyError, match="verdicts"):
        delete_results(lot)
    audit(lot)
    assert verdicts_on(lot, kinds) == [status] * 2
    for entry in review.judged():
        review.undo(entry.verdicts[0])
    assert (load_review(lot).judged(), tagged(lot)) == ([], (set(), set()))


def test_confirmed_findings_are_back_after_apply_audit_and_revert(lot):
    review = load_review(lot)
    confirmed = confirm_all(review)
    review.apply_proposals()
    audit(lot)
    review.revert_proposals()
    assert review.progress().confirmed == len(review.queue(verdicts="confirmed")) == len(confirmed)
    assert len(review.apply_proposals().done) == len(confirmed)


@pytest.mark.slow
def test_our_own_fix_on_the_same_object_lapses_no_dismissal(lot):
    delete(lot, track(lot, SHIFTED)[2:4])
    audit(lot)
    review = load_review(lot)
    review.dismiss(first(review, "missing_label"))
    review.confirm(review.adjust(first(review, "bad_box"), lot.first().id, dimensions=[4.7, None, None]))
    assert len(review.apply_proposals().done) == 1
    audit(lot)
    assert verdicts_on(lot, "missing_label") == ["dismissed"]


@pytest.mark.slow
def test_a_finding_that_a_new_run_has_changed_takes_no_verdict_unseen(gapped):
    review = load_review(gapped)
    stale = first(review, "missing_label")
    widen_the_gap(gapped)
    audit(gapped)
    with pytest.raises(FixyError, match="run"):
        review.dismiss(stale)
