"""Whether and when an object exists: tracks left open, ids used again, flicker and added boxes."""

from dataclasses import replace

import numpy as np
import pytest
from street import CAR, PERSON, Street, audit, findings, kinds, spoil

from fiftyone_fixy.engine import Settings, fit
from fiftyone_fixy.geometry import SE3, PinholeCamera
from fiftyone_fixy.scene import CameraStream, ImageDetections

GONE = 15  # the last frame in which the object is there


def frames_of(finding):
    return [int(proposal.sample_id.split("-")[1]) for proposal in finding.proposals]


def carried_on(mps, backward=False):
    """An `edit` that moves the box on at this speed once its object, which drives at 9 m/s, is gone."""

    def edit(frame, box):
        if (frame < GONE) if backward else (frame > GONE):
            box["shape"][0] += (mps - 9) * (frame - GONE) / 10

    return edit


@pytest.mark.parametrize(
    ("mps", "detector", "poses"),
    [(4, True, True), (4, False, True), (4, True, False), (0, True, True), (0, False, True), (9, True, True)],
    ids=["ego", "ego, no detector", "ego, no poses", "ground", "ground, no detector", "coasting"],
)
def test_a_track_left_open_is_one_finding_that_deletes_its_ghost(mps, detector, poses):
    street = Street(70, ego_mps=4, poses=poses, detectors=("predictions",) * detector).park(12)
    (finding,) = findings(street.add(5, 0, speed=9, detected=range(GONE + 1), edit=carried_on(mps)), 0.5)
    assert (finding.kind, {p.action for p in finding.proposals}) == ("spurious_label", {"delete"})
    assert frames_of(finding) == list(range(GONE + 1, 70))


def test_a_label_that_a_ghost_drifts_over_is_no_duplicate():
    street = Street(70, ego_mps=4).park(12).add(5, 0, speed=9, detected=range(GONE + 1), edit=carried_on(4))
    street.add(34, 0, labelled=range(50, 58), detected=range(50, 58))
    assert "duplicate_label" not in kinds(street)


def test_a_first_box_copied_back_in_time_is_a_ghost_too():
    street = Street(30, ego_mps=4).park(12)
    (finding,) = findings(street.add(5, 0, speed=9, detected=range(GONE, 30), edit=carried_on(4, True)), 0.5)
    assert frames_of(finding) == list(range(GONE))
    assert "starts early" in finding.reason


@pytest.mark.parametrize("detected", [None, range(35)])
def test_a_car_that_keeps_pace_with_the_ego_or_is_briefly_lost_is_no_ghost(detected):
    assert kinds(Street(40, ego_mps=4).park(12).add(12, 0, speed=4, detected=detected), 0.3) == []


def test_an_object_that_the_detector_loses_is_no_ghost_if_it_stands_or_steers():
    def swerving(frame, box):
        box["shape"][1] += 1.5 * np.sin(max(frame - GONE, 0) / 15)

    for options in ({}, {"speed": 5, "edit": swerving}):
        street = Street(70, ego_mps=4).park(12).add(30, 0, detected=range(GONE + 1), **options)
        assert "spurious_label" not in kinds(street, 0.2)


def test_a_box_that_jumps_and_comes_back_or_creeps_off_is_no_ghost():
    def creeping(frame, box):
        box["shape"][1] += max(frame - 10, 0) * 0.12

    jumping = spoil(range(8, 11), by=np.array([0, 1.2, 0, 0, 0, 0, 0]))
    assert kinds(Street(detectors=()).park().add(20, 0, edit=jumping), 0.5) == ["bad_box"]
    assert kinds(Street(45).park().add(20, -1, speed=5, edit=creeping), 0.5) == ["bad_box"]


@pytest.mark.parametrize("returns", [10, 13, 30])
@pytest.mark.parametrize(("size", "label"), [(np.multiply(CAR, 1.08), "car"), (PERSON, "person")])
def test_an_id_used_again_is_one_finding_that_gives_a_new_one(returns, size, label):
    street, later = Street(45).park(), range(returns, 45)
    street.add(40, 9, size=PERSON, label="person").add(
        10, 1, labelled=range(10), detected=range(10), identity=77
    )
    street.add(35, -1, size=size, label=label, labelled=later, detected=later, identity=77)
    (finding,) = findings(street, 0.5)
    assert (finding.kind, frames_of(finding)) == ("id_switch", list(later))
    assert {(p.action, p.identity_from, p.label) for p in finding.proposals} == {("change", None, label)}


def test_an_object_that_comes_back_where_it_was_heading_keeps_its_id():
    seen = [*range(10), *range(40, 50)]
    assert "id_switch" not in kinds(Street(50).park().add(5, 0, speed=6, labelled=seen, detected=seen))


def test_a_switch_is_found_where_no_track_ever_ends():
    def traded(frame, box):
        box["identity"] = 19 - box["identity"] if frame >= 12 else box["identity"]

    street = Street(25).park().add(10, 2, speed=5, edit=traded).add(14, -2, speed=5, edit=traded)
    assert kinds(street.add(45, 0, labelled=range(5, 25), detected=range(5, 25)), 0.5) == ["id_switch"]


@pytest.mark.parametrize("seed", range(4))
def test_a_flickering_label_is_one_finding(seed):
    random = np.random.default_rng(seed)
    lost = (
        list(range(6, 34, 2)) if seed == 0 else sorted(random.choice(range(5, 35), 5 * seed, replace=False))
    )
    (finding,) = findings(Street(40).park().add(5, 0, speed=7, labelled=set(range(40)) - set(lost)))
    assert frames_of(finding) == lost
    assert [p.location[0] for p in finding.proposals] == pytest.approx([5 + 0.7 * n for n in lost], abs=0.1)


def test_an_object_with_a_stub_of_labels_is_one_missed_track_under_their_id():
    (finding,) = findings(Street(80).park().add(5, 0, speed=4, labelled=range(3)), 0.3)
    assert (finding.kind, frames_of(finding)) == ("missing_track", list(range(3, 80)))
    assert all(p.identity_from and p.dimensions == CAR for p in finding.proposals)


def spoiled_predictions(street, frames, by):
    for row in street.rows[-60:]:
        if row["source"] and row["frame"] in frames:
            row["shape"] = row["shape"] + by
    return street


@pytest.mark.parametrize("labelled", [(), range(22)])
@pytest.mark.parametrize(
    "by", [[0, 0, 0, 0, 0, 0, 1.4], [0, 0, 0, 0, 0, 0, np.pi], [0.2, 0.8, 0, 1, 0, 0, 0]]
)
def test_added_boxes_are_a_rigid_object_that_ignores_a_wild_prediction(labelled, by):
    street = Street(30).park().add(10, 0, speed=5, labelled=labelled)
    (finding,) = findings(spoiled_predictions(street, [25], np.array(by)), 0.3)
    assert len({p.dimensions for p in finding.proposals}) == 1
    for frame, proposal in zip(frames_of(finding), finding.proposals, strict=True):
        assert (*proposal.location[:2], proposal.yaw) == pytest.approx((10 + frame / 2, 0, 0), abs=0.15)


def test_a_lone_early_prediction_adds_no_box():
    street = Street(60).park().add(20, 0, labelled=(), detected=[2, *range(32, 60)])
    assert frames_of(findings(street)[0]) == list(range(32, 60))


def test_the_front_follows_the_travel_where_the_detector_gives_only_an_axis():
    street = Street(20).park().add(45, 0, speed=8, yaw=np.pi, labelled=())
    for row in street.rows:
        row["shape"][6] *= not row["source"]
    (finding,) = findings(street, 0.3)
    assert all(np.cos(proposal.yaw) < -0.99 for proposal in finding.proposals)


def test_a_missed_object_gets_the_class_that_its_size_suggests():
    street = Street().park(4)
    for x in range(10, 70, 10):
        street.add(x, 11, size=(5.6, 2.1, 2.3), label="van", called="car")
    (finding,) = findings(street.add(20, 0, labelled=()), 0.3)
    assert finding.label == "car"


def test_a_missed_object_is_drawn_as_loosely_as_the_team_draws():
    padded = spoil(range(20), by=np.array([0, 0, 0, 0.2, 0.2, 0, 0]))
    street = Street().park()
    for place in range(30):
        street.add(10 + place, 10 + 2 * (place % 2), size=PERSON, label="person", edit=padded)
    (finding,) = findings(street.add(20, 0, size=PERSON, label="person", labelled=()), 0.3)
    assert finding.proposals[0].dimensions == pytest.approx((0.9, 0.9, 1.75), abs=0.06)


def test_no_box_is_added_where_predictions_are_ignored():
    street = Street(40).park().add(20, 0, labelled=())
    for row in street.rows[-40:]:
        row["ignored"] = row["frame"] in (18, 19, 20)
    assert set(range(40)) - set(frames_of(findings(street)[0])) == {18, 19, 20}


def test_no_box_is_added_in_a_cameras_ignored_region():
    scene = Street(20).park().add(20, 0, labelled=(), detected=set(range(20)) - {9, 10}).scene()
    forward = SE3(np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]]))
    lens = PinholeCamera(np.array([[500, 0, 500], [0, 500, 250], [0, 0, 1.0]]), (1000, 500), forward)
    region = np.array([[450, 230, 550, 320.0]])
    regions = ImageDetections(
        np.ones(20, bool), np.array([9]), np.array(["x"]), region, np.ones(1), np.ones(1, bool)
    )
    camera = CameraStream("camera", [lens] * 20, [None] * 20, {"regions": regions})
    assert set(range(20)) - set(frames_of(findings(replace(scene, cameras=(camera,)))[0])) == {9}


@pytest.mark.parametrize("labelled", [(), range(20), range(0, 30, 3)])
def test_added_boxes_pass_the_next_audit(labelled):
    street = Street(28, ego_mps=5).park().add(10, 0, speed=7, labelled=labelled, identity=50)
    (finding,) = findings(street, 0.3)
    for frame, p in zip(frames_of(finding), finding.proposals, strict=True):
        shape = np.array([*p.location, *p.dimensions, p.yaw]) + np.eye(7)[0] * frame / 2
        box = {"source": 0, "label": p.label, "confidence": np.nan, "identity": 50, "ignored": False}
        street.rows.append(box | {"frame": frame, "shape": shape})
    assert kinds(street, 0.1) == []


def test_without_a_witness_tracks_may_end_anywhere():
    street = Street(40, detectors=())
    for number in range(12):
        street.add(8 + 3 * number, 6 * (-1) ** number, size=PERSON, labelled=range(number, 38 - number))
    assert audit(street)[0].findings == []


def car_parks(count, missed, copied=False):
    """Scenes of 12 cars, of which the first few have no labels."""
    scenes = []
    for number in range(count):
        street = Street(ego_mps=5)
        street.random = random = np.random.default_rng(number)
        for car, slot in enumerate(random.permutation(12)):
            options = {"size": CAR * random.uniform(0.93, 1.07, 3), "confidence": random.uniform(0.6, 0.9)}
            street.add(
                8 * (slot // 4), (-9, -4, 4, 9)[slot % 4], labelled=() if car < missed else None, **options
            )
        for label, found in zip(street.rows, street.rows[1:], strict=False):
            if copied and not label["source"]:
                label["shape"] = found["shape"]
        scenes.append(street.scene(f"park{number}"))
    return scenes


def missed_scores(scenes, of=None):
    fitted = fit(scenes, Settings())
    found = [finding for scene in scenes[:of] for finding in fitted.score(scene).findings]
    return {(f.scene, round(f.location[1]), f.track): f.score for f in found if f.kind == "missing_track"}


@pytest.mark.parametrize(("missed", "copied"), [(1, False), (4, False), (1, True)])
def test_a_careless_vendor_or_copied_labels_do_not_lower_the_scores(missed, copied):
    scores = missed_scores(car_parks(6, missed, copied))
    assert sum(score >= 0.8 for score in scores.values()) >= 0.8 * 6 * missed


def test_a_score_hardly_depends_on_the_size_of_the_batch():
    scenes = car_parks(10, 1)
    assert missed_scores(scenes[:3]) == pytest.approx(missed_scores(scenes, of=3), abs=0.1)


def test_an_id_used_again_does_not_hide_an_earlier_gap():
    street, later = Street(75).park(), range(60, 75)
    street.add(10, 1, labelled=[*range(8), *range(14, 25)], detected=range(25), identity=77)
    street.add(35, -1, labelled=later, detected=later, identity=77)
    assert sorted(kinds(street, 0.5)) == ["id_switch", "missing_label"]


def test_an_object_that_loses_its_id_to_another_is_still_missed_afterwards():
    street, later = Street(90).park(), range(75, 90)
    street.add(10, 1, labelled=range(25), detected=range(55), identity=77)
    street.add(35, -1, labelled=later, detected=later, identity=77)
    assert sorted(kinds(street, 0.5)) == ["id_switch", "missing_track"]


def test_a_bad_box_does_not_hide_the_flicker_beside_it():
    moved = spoil(range(20, 30), by=np.array([0, 1.2, 0, 0, 0, 0, 0]))
    street = Street(40).park().add(20, 0, labelled=set(range(40)) - set(range(8, 22, 2)), edit=moved)
    assert sorted(kinds(street, 0.5)) == ["bad_box", "missing_label"]


@pytest.mark.parametrize(("labelled", "reported"), [(1, 1), (3, 0)])
def test_a_label_on_the_ego_is_a_mistake_unless_most_drives_have_one(labelled, reported):
    streets = [Street(40, ego_mps=5).park(12) for _ in range(4)]
    for street in streets[:labelled]:
        street.add(0, 0, speed=5, detected=())
    scenes = [street.scene(f"drive{number}") for number, street in enumerate(streets)]
    fitted = fit(scenes, Settings())
    found = [finding for scene in scenes for finding in fitted.score(scene).findings]
    assert ["on the ego vehicle" in finding.reason for finding in found] == [True] * reported
