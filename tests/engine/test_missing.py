"""Objects and frames that lack labels, and where that is no mistake."""

from dataclasses import replace

import numpy as np
import pytest
from street import CAR, PERSON, Street, audit, findings, kinds


def test_sound_labels_give_no_findings():
    assert (
        kinds(Street(ego_mps=8).park().add(5, 0, speed=10).add(20, 10, size=PERSON, label="person", speed=1))
        == []
    )


@pytest.mark.parametrize("sure", [0.6, np.nan])
def test_a_steady_unlabelled_track_is_one_finding_ahead_of_a_ghost(sure):
    street = Street().park(confidence=sure + 0.2).add(20, 0, labelled=(), confidence=sure)
    street.add(30, 1, labelled=(), detected=[7], confidence=sure + 0.3)
    first, *rest = findings(street)
    assert (first.kind, len(first.boxes), len(first.proposals)) == ("missing_track", 20, 20)
    assert first.location[:2] == pytest.approx((20, 0), abs=0.3)
    assert first.score > 0.3
    assert all(other.score < first.score / 2 and len(other.boxes) == 1 for other in rest)


def test_a_run_without_confidences_says_so():
    assert any("no confidences" in note for note in audit(Street().park(confidence=np.nan))[1].notes)


def test_frames_not_labelled_yet_lack_nothing_but_empty_ones_do():
    street = Street().park(labelled=range(10))
    assert kinds(street) == ["bad_frame"]
    street.known[10:, 0] = False
    assert kinds(street) == []


@pytest.mark.parametrize("labelled", [range(0, 31, 5), [0, 3, 10, 14, 20, 21, 26, 30]])
def test_key_frames_leave_no_gaps(labelled):
    assert kinds(Street(frames=31).park(labelled=labelled)) == []


def test_a_gap_is_one_finding_with_a_proposal_for_each_frame_under_the_human_id():
    street = Street(frames=10).park().add(10, 0, speed=8, labelled=[0, 1, 6, 7, 8, 9])
    scene = street.scene()
    (finding,) = findings(scene)
    assert (finding.kind, finding.frames) == ("missing_label", (2, 5))
    assert finding.score > 0.9
    assert [p.sample_id for p in finding.proposals] == [f"street-{n}" for n in range(2, 6)]
    assert [p.location[0] for p in finding.proposals] == pytest.approx([11.6, 12.4, 13.2, 14.0], abs=0.01)
    assert {scene.boxes.identity[int(p.identity_from.label_id)] for p in finding.proposals} == {9}


@pytest.mark.parametrize(("labelled", "frames"), [(range(8, 20), (0, 7)), (range(12), (12, 19))])
def test_a_late_start_and_an_early_end(labelled, frames):
    (finding,) = findings(Street().park().add(10, 0, speed=8, labelled=labelled))
    assert (finding.kind, finding.frames, len(finding.proposals)) == ("missing_label", frames, 8)
    assert finding.score > 0.5
    assert finding.proposals[0].dimensions == CAR


def test_labels_in_a_forward_wedge_do_not_make_everything_behind_missing():
    street = Street().park(10).add(25, 0, labelled=())
    for bearing in np.radians([100, 130, 160, 190, 220, 250]):
        street.add(20 * np.cos(bearing), 20 * np.sin(bearing), labelled=())
    result, model = audit(street)
    assert [round(finding.location[0]) for finding in result.findings] == [25]
    assert any("Labelling stops outside bearings" in note for note in model.notes)


@pytest.mark.parametrize(
    "declared",
    [{"region": [(0, -10), (25, -10), (25, 10), (0, 10)]}, {"max_range_m": 25}, {"classes": ["Car"]}],
)
def test_only_what_the_user_declares_is_reported(declared):
    street = (
        Street()
        .park()
        .add(20, 0, labelled=())
        .add(30, 0, labelled=(), called="van" if "classes" in declared else "car")
    )
    assert len(findings(street)) == 2
    assert [round(finding.location[0]) for finding in findings(street, **declared)] == [20]


def test_ignored_boxes_are_not_reported():
    result, _ = audit(Street().park().add(20, 0, labelled=(), ignored=True))
    assert result.findings == []
    assert not result.box_score.any()


def test_what_a_view_hides_is_present_but_not_reported():
    scene = Street().park().add(20, 0, labelled=()).scene()
    shown = scene.boxes.frame >= 15
    first_label = scene.human & (scene.boxes.identity == 1)
    scene = replace(
        scene,
        frames=replace(scene.frames, in_view=np.arange(20) >= 15),
        boxes=replace(scene.boxes, in_view=shown & ~first_label),
    )
    (finding,) = findings(scene)
    assert (finding.frames, len(finding.boxes), len(finding.proposals)) == ((15, 19), 5, 5)


@pytest.mark.parametrize("class_map", [None, {"auto": "vehicle.car"}])
def test_a_missed_object_takes_the_labels_name_for_its_class(class_map):
    street = Street().park(label="vehicle.car", called="auto").add(20, 0, labelled=(), called="auto")
    (finding,) = findings(street, class_map=class_map)
    assert finding.label == finding.proposals[0].label == "vehicle.car"


def test_two_detectors_that_agree_outrank_one():
    street = (
        Street(detectors=("first", "second"))
        .park()
        .add(20, 0, labelled=(), sources=[1])
        .add(30, 0, labelled=())
    )
    assert round(findings(street)[0].location[0]) == 30


@pytest.mark.parametrize(("wish", "first_x"), [("near", 8), ("moving", 40)])
def test_priority_reorders_without_changing_scores(wish, first_x):
    street = Street(frames=10).park(10).add(8, 0, labelled=()).add(38, 2, speed=4, labelled=())
    plain, ordered = findings(street), findings(street, prioritize=wish)
    assert [f.score for f in ordered] == [f.score for f in plain]
    assert max(ordered, key=lambda f: f.priority).location[0] == pytest.approx(first_x, abs=2.5)


def test_the_papers_recipe_puts_near_tracks_first_and_filters_short_ones():
    street = (
        Street()
        .park()
        .add(30, 0, labelled=())
        .add(10, 0, labelled=())
        .add(5, 3, labelled=(), detected=[3, 4])
    )
    street.add(20, 0, labelled=set(range(20)) - {8, 9})
    found = findings(street, 0, spec="paper")
    assert [round(f.location[0]) for f in found if f.kind == "missing_track"] == [10, 30]
    assert [f.frames for f in found if f.kind == "missing_label"] == [(8, 9)]


@pytest.mark.parametrize(("labelled", "first"), [((), 0), (range(8), 8), (range(22, 30), 0)])
def test_proposals_bridge_the_frames_that_the_detector_missed(labelled, first):
    seen = [frame for frame in range(30) if frame not in (8, 14, 15, 21)]
    (missing,) = findings(Street(30).park().add(20, 0, speed=5, labelled=labelled, detected=seen), 0.3)
    frames = range(first, first + 30 - len(labelled))
    assert [proposal.sample_id for proposal in missing.proposals] == [f"street-{n}" for n in frames]
    assert [p.location[0] for p in missing.proposals] == pytest.approx([20 + n / 2 for n in frames], abs=0.2)
    assert [proposal.yaw for proposal in missing.proposals] == pytest.approx([0] * len(frames), abs=0.1)
