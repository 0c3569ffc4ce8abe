"""Whatever a check proposes, alone or with others, changes only what it names and leaves valid ids."""

from dataclasses import replace

import car_park
import pytest
from bson import ObjectId
from car_park import FRAMES, SHIFTED, boxes, edit, proposed_box, track
from reviewed import audit, finding, first

from fiftyone_fixy.dataset.connection import collection_of
from fiftyone_fixy.dataset.fix_basis import with_basis
from fiftyone_fixy.dataset.records import to_record
from fiftyone_fixy.dataset.review.fixing import SceneFixer
from fiftyone_fixy.review import load_review
from fiftyone_fixy.scene import Proposal


def change(dataset, box, **values):
    now = boxes(dataset)[box.label_id]
    place = tuple(now["location"]), tuple(now["dimensions"]), now["rotation"][2]
    return Proposal("change", box.sample_id, now["label"], *place, box)._replace(**values)


def add(dataset, box, **values):
    """A box far from all others, in the same frame."""
    return change(dataset, box, action="add", target=None, **{"location": (0.0, 40.0, 0.0)} | values)


def confirm_own(dataset, *fixes):
    """As if a check of the user's own had proposed these."""
    review = load_review(dataset)
    run, own = review.current_run(), []
    for number, proposals in enumerate(fixes):
        made = finding(f"own-{number}", kind="own", scene="lot", sample_id=proposals[0].sample_id)
        stored = run.read_boxes(run.surroundings.scene_of(made))
        (made,) = with_basis(stored, [replace(made, proposals=tuple(proposals))])
        key_frame = {"_id": ObjectId(made.sample_id)}
        dataset._sample_collection.update_one(key_frame, {"$push": {"fixy_findings": to_record(made)}})
        own.append(made)
    dataset.clear_sample_field("fixy_proposals")
    for made in own:
        review.confirm(made)
    return review, own


def ids_are_valid(dataset):
    return all(len(set(ids)) == len(ids) for ids in dataset.values("ground_truth.detections.index"))


def test_fixes_on_one_box_each_change_their_own_aspects_and_are_reverted_singly(lot):
    box, before = track(lot, 0)[3], boxes(lot)
    was = before[box.label_id]
    parts = [
        {"label": "van"},
        {"dimensions": (6.0, 2.0, 2.0)},
        {"yaw": 1.0},
        {},
        {"dimensions": (3.0, 2.0, 2.0)},
    ]
    review, own = confirm_own(lot, *([change(lot, box, **part)] for part in parts))
    report = review.apply_proposals()
    assert (report.done, [left for left, _ in report.left]) == (own[:4], own[4:])
    now = boxes(lot)[box.label_id]
    assert now == was | {
        "label": "van",
        "dimensions": [6, 2, 2],
        "rotation": [0, 0, 1],
        "index": now["index"],
    }
    assert now["index"] != was["index"]
    review.revert_proposals(own[1:2])
    assert boxes(lot)[box.label_id] == now | {"dimensions": was["dimensions"]}
    review.revert_proposals()
    assert boxes(lot) == before


def test_no_fix_leaves_an_id_twice_in_a_frame(lot):
    one, other = track(lot, 0), track(lot, 2)
    review, own = confirm_own(
        lot,
        [change(lot, one[0], identity_from=other[1])],
        [add(lot, one[2], identity_from=one[3])],
        [add(lot, one[4]), add(lot, one[4], location=(0.0, 60.0, 0.0))],
    )
    assert review.apply_proposals().done == own[2:]
    assert ids_are_valid(lot)


def test_an_id_that_one_fix_frees_may_be_taken_and_is_then_not_brought_back_alone(lot):
    one, other, before = track(lot, 0), track(lot, 2), boxes(lot)
    review, own = confirm_own(lot, [change(lot, one[0], identity_from=other[1])], [change(lot, other[0])])
    assert review.apply_proposals().done == own
    assert review.revert_proposals(own[1:]).done == []
    assert ids_are_valid(lot)
    assert (len(review.revert_proposals().done), boxes(lot)) == (2, before)


@pytest.mark.slow
def test_a_track_in_three_parts_is_joined_at_once_and_a_gap_takes_its_new_id_and_class(lot):
    refs = track(lot, 0)
    for place, box in enumerate(refs[5:]):
        edit(lot, box, index=70 + place // 5 % 2 if place < 10 else 71)
    gap = add(lot, refs[-1], identity_from=refs[-2])
    lot.delete_labels(ids=[refs[-1].label_id], fields="ground_truth")
    review, own = confirm_own(
        lot,
        [gap],
        [change(lot, box, identity_from=refs[9]) for box in refs[10:-1]],
        [change(lot, box, identity_from=refs[4]) for box in refs[5:10]],
        [change(lot, box, label="van") for box in refs[:-1]],
    )
    assert review.apply_proposals().done == own
    assert [boxes(lot)[box.label_id]["label"] for box in track(lot, 0)] == ["van"] * FRAMES


@pytest.mark.slow
@pytest.mark.parametrize("ids", ["one for each box", "counted in each frame"])
def test_added_boxes_leave_untracked_labels_untracked(dataset_name, tmp_path, ids):
    labels, found = car_park.tables()
    labels = labels[(labels.track != 4) & ((labels.track != 2) | (labels.frame != 8))]
    numbers = range(len(labels)) if ids == "one for each box" else labels.groupby("frame").cumcount()
    dataset = car_park.load(labels.assign(track=numbers), found, dataset_name, tmp_path)
    audit(dataset)
    review = load_review(dataset)
    assert {f.kind for f in car_park.confirm_all(review)} == {"missing_label", "missing_track"}
    assert review.apply_proposals().boxes == FRAMES + 1
    assert [finding.reason for finding in audit(dataset).findings if finding.score > 0.3] == []


def test_an_edit_to_a_proposed_box_is_applied_and_a_deleted_one_stops_the_fix(lot):
    review = load_review(lot)
    moved, missed = (first(review, kind).finding for kind in ("bad_box", "missing_track"))
    edit(lot, proposed_box(lot, moved), dimensions=[6.0, 2.0, 2.0])
    lot.delete_labels(ids=[proposed_box(lot, missed).label_id], fields="fixy_proposals")
    review.confirm(moved), review.confirm(missed)
    report = review.apply_proposals()
    assert (report.done, "fixy_proposals" in report.left[0][1]) == ([moved], True)
    assert boxes(lot)[track(lot, SHIFTED)[8].label_id]["dimensions"] == [6, 2, 2]


def test_mending_puts_auditors_first_and_leaves_what_they_dismissed(lot):
    review = load_review(lot)
    every = [entry.finding for entry in review.queue(None, min_score=0.3)]
    review.dismiss(first(review, "duplicate_label"))
    review.adjust(missed := first(review, "missing_track"), lot.first().id, dimensions=[5.5, None, None])
    run = review.current_run()
    plan = run.surroundings.scene_of(missed.finding)
    made = SceneFixer(collection_of(plan), run.read_boxes(plan), "fixy").mend(review.rulings()["lot"], every)
    assert sorted(found.kind for found, _ in made) == ["bad_box", "id_switch", "missing_track"]
    assert {box.wanted["dimensions"][0] for own in made[0][1].values() for box in own} == {5.5}
