"""Labels that are there but wrong. Each cause gives one finding, with or without a detector."""

from dataclasses import replace

import numpy as np
import pytest
from street import GROUND, PERSON, Street, audit, findings, kinds, spoil

from fiftyone_fixy.geometry import transform_boxes


@pytest.fixture(params=[("predictions",), ()], ids=["with a detector", "labels alone"])
def street(request):
    return Street(detectors=request.param).park()


def only(street, kind):
    (finding,) = findings(street)
    assert finding.kind == kind
    assert finding.score > 0.5
    return finding


def test_a_flipped_heading_is_wrong_but_a_wrapped_one_is_not(street):
    street.add(20, 0, yaw=-3.10, edit=spoil(range(14, 20), by=[0, 0, 0, 0, 0, 0, 3.10]))
    street.add(30, 0, yaw=3.13, edit=spoil(range(14, 20), by=[0, 0, 0, 0, 0, 0, -6.26]))
    finding = only(street, "bad_box")
    assert (round(finding.location[0]), finding.frames) == (20, (14, 19))
    assert np.cos(finding.proposals[0].yaw + 3.10) > 0.99


def test_length_and_width_swapped_in_one_frame(street):
    finding = only(street.add(20, 0, edit=spoil([7], by=[0, 0, 0, -2.7, 2.7, 0, 0])), "bad_box")
    assert finding.frames == (7, 7)
    assert finding.proposals[0].dimensions == pytest.approx((4.5, 1.8, 1.5))


def test_a_reason_gives_the_numbers(street):
    finding = only(street.add(20, 0, edit=spoil(range(11, 14), by=[0, 0, 0, 2.4, 0, 0, 0])), "bad_box")
    assert finding.reason.startswith("Length 6.9 m in frames 11-13; the rest of this track has 4.5 m")


def test_a_run_off_the_path_is_moved_back(street):
    finding = only(
        street.add(10, 0, speed=9, edit=spoil(range(8, 12), by=[0, 2.2, 0, 0, 0, 0, 0])), "bad_box"
    )
    assert [proposal.location[1] for proposal in finding.proposals] == pytest.approx([0] * 4, abs=0.1)


def test_a_size_that_fades_in_and_out(street):
    def stretch(frame, box):
        box["shape"][3] += max(0, 2 - 0.4 * abs(frame - 10))

    assert only(street.add(20, 0, edit=stretch), "bad_box").frames[0] in range(5, 10)


def test_a_car_that_drives_backward_throughout(street):
    assert only(
        street.add(10, 0, speed=9, edit=spoil(range(20), by=[0, 0, 0, 0, 0, 0, np.pi])), "bad_box"
    ).frames == (0, 19)


def test_two_ids_on_one_car(street):
    finding = only(street.add(20, 0).add(20.3, 0.1, detected=()), "duplicate_label")
    assert {proposal.action for proposal in finding.proposals} == {"delete"}


def test_riders_on_their_bicycles_are_no_duplicates(street):
    for x in range(10, 40, 6):
        street.add(x, 2, size=(1.7, 0.6, 1.1), label="bicycle", detected=()).add(
            x, 2, size=PERSON, label="rider"
        )
    assert "duplicate_label" not in kinds(street, 0.2)


def with_people(street):
    for x in range(10, 40, 5):
        street.add(x, 10, size=PERSON, label="person")
    return street


def test_a_car_labelled_as_a_person_is_only_a_wrong_class(street):
    finding = only(with_people(street).add(20, 0, label="person", called="car"), "wrong_class")
    assert {proposal.label for proposal in finding.proposals} == {"car"}


def test_a_class_that_changes_along_a_track(street):
    assert only(street.add(20, 0, edit=spoil(range(5, 9), label="truck")), "wrong_class").frames == (5, 8)


def test_one_object_under_two_ids(street):
    finding = only(street.add(10, 0, speed=9, edit=spoil(range(12, 20), identity=99)), "id_switch")
    assert (finding.sample_id, len(finding.proposals)) == ("street-12", 8)
    assert finding.proposals[0].identity_from.sample_id == "street-11"


def test_two_objects_that_trade_ids(street):
    street.add(10, -2, speed=9, identity=50, edit=spoil(range(12, 20), identity=51))
    street.add(12, 2, speed=7, size=(5.2, 2, 1.9), identity=51, edit=spoil(range(12, 20), identity=50))
    finding = only(street, "id_switch")
    assert (finding.sample_id, len(finding.proposals)) == ("street-12", 16)


def test_an_id_that_passes_to_a_newcomer_is_taken_back_and_the_newcomer_gets_a_new_one(street):
    street.add(10, -2, speed=9, identity=50, edit=spoil(range(12, 20), identity=51))
    street.add(30, 2, size=(5.2, 2, 1.9), identity=50, labelled=range(12, 20), detected=range(12, 20))
    street.add(60, 0, labelled=range(5), detected=range(5))  # so that the ids are no mere count of each frame
    (proposals,) = (finding.proposals for finding in findings(street) if finding.kind == "id_switch")
    assert [proposal.identity_from is None for proposal in proposals] == [False] * 8 + [True] * 8


def test_a_label_that_the_detector_never_sees():
    street = Street().park(14).add(15, 0, labelled=range(8, 11), detected=())
    assert only(street, "spurious_label").frames == (8, 10)
    street.known[:, 1] = False
    street.rows = [row for row in street.rows if row["source"] == 0]
    assert kinds(street, 0.3) == []


def test_a_class_that_the_detector_does_not_know_is_not_spurious():
    street = Street().park()
    for x in range(10, 25, 3):
        street.add(x, 2, size=(0.4, 0.4, 0.8), label="cone", detected=())
    result, model = audit(street)
    assert result.findings == []
    assert any("no evidence against them: cone" in note for note in model.notes)


def test_a_smooth_track_unseen_for_three_frames_is_occluded():
    scene = Street().park().add(10, 0, speed=9, detected=set(range(20)) - {8, 9, 10}).scene()
    assert kinds(replace(scene, load_points=lambda frame: np.array([[3.0, 0, 0]] * 50))) == []


def wall(x):
    y, z = np.meshgrid(np.linspace(-3, 3, 60), np.linspace(GROUND - 2, 1, 40))
    return np.column_stack([np.full(y.size, x), y.ravel(), z.ravel()])


@pytest.mark.parametrize(
    ("wall_x", "spurious"), [(14.0, False), (6.0, False), (30.0, True)], ids=["hit", "hidden", "empty"]
)
def test_lidar_tells_an_empty_box_from_a_hidden_one(wall_x, spurious):
    scene = Street(detectors=()).park().add(15, 0).scene(load_points=lambda frame: wall(wall_x))
    assert kinds(scene, 0.3) == ["spurious_label"] * spurious
    assert kinds(scene, 0.3, use_lidar=False) == []


def test_lidar_sinks_a_ghost_and_reads_a_few_clouds_once():
    read = []

    def load(frame):
        read.append(frame)
        return wall(40.0)

    street = Street().park()
    assert kinds(street.scene(load_points=load)) == []
    assert read == [2, 7, 12, 17]
    street.add(20, 0, labelled=())
    assert kinds(street) == ["missing_track"]
    assert kinds(street.scene(load_points=load)) == []
    assert read == [2, 7, 12, 17] * 2


def lowered(shape):
    return shape - np.outer(shape[:, 5], [0, 0, 0.5, 0, 0, 0, 0])


def moved(turn=0.0, x=0.0):
    cos, sin = np.cos(turn), np.sin(turn)
    return lambda shape: transform_boxes(
        shape, np.array([[cos, -sin, 0, x], [sin, cos, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    )


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lowered, "half a height too low"),
        (moved(turn=0.1), "turned 0.10 rad"),
        (moved(turn=-np.pi / 2), "turned -1.57 rad"),
        (moved(x=1.5), "shifted by (1.5"),
        (lambda shape: shape[:, [0, 1, 2, 4, 3, 5, 6]], "length and width swapped"),
    ],
)
def test_a_misaligned_detector_gives_one_message_and_the_same_findings(fault, words):
    scene = Street(ego_mps=3).park().add(20, 0, labelled=()).scene()
    shape = np.where(scene.human[:, None], scene.boxes.shape, fault(scene.boxes.shape))
    result, model = audit(replace(scene, boxes=replace(scene.boxes, shape=shape)))
    (note,) = [note for note in model.notes if "misaligned" in note]
    assert words in note
    (finding,) = result.findings
    assert (finding.kind, round(finding.location[1])) == ("missing_track", 0)


def test_predictions_of_some_other_drive_are_left_out():
    street = Street(frames=60).park(detected=())
    for x, y in np.random.default_rng(1).uniform([5, 10], [60, 40], (9, 2)):
        street.add(x, y, labelled=())
    result, model = audit(street)
    assert result.findings == []
    assert any("were left out" in note for note in model.notes)
