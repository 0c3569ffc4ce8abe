"""One estimate of the true boxes finds mistakes of any shape, and its fix mends them for good."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from street import CAR, GROUND, Street, audit, findings, spoil

from fiftyone_fixy.checks import Settings
from fiftyone_fixy.engine import Model, fit, load_model, score_scene
from fiftyone_fixy.estimate.timeline import Timeline
from fiftyone_fixy.geometry import box_fit

FRAMES = 40
RAMP = np.linspace(0, 1, FRAMES)
PART = slice(12, 28)


def add(column, amount, part=slice(None)):
    def mistake(boxes):
        boxes[part, column] += amount

    return mistake


def interpolated(boxes):
    boxes[4:36] = np.linspace(boxes[4], boxes[35], 32)


def frozen(boxes):
    boxes[4:16] = boxes[4]


def lagging(boxes):
    boxes[PART] = boxes[PART.start - 3 : PART.stop - 3].copy()


def too_big(boxes):
    boxes[:, 3:6] *= 1.35


def crosswise(boxes):
    boxes[:, 3:5], boxes[:, 6] = boxes[:, 4:2:-1].copy(), boxes[:, 6] - np.pi / 2


MISTAKES = {
    "interpolated through a stop": interpolated,
    "stuck to the ego": frozen,
    "lagging": lagging,
    "creeping": add(1, 1.2 * RAMP),
    "to one side": add(1, 0.9),
    "creeping right off its detections": add(0, -9 * RAMP),
    "mostly beside its object": add(1, 1.5),
    "too low": add(2, -0.6),
    "too big": too_big,
    "growing": add(3, 3 * RAMP),
    "wobbling": add(1, 0.6 * (-1) ** np.arange(16), PART),
    "spun the long way": add(6, np.linspace(0, 2 * np.pi, 18)[1:-1], PART),
    "askew": add(6, 0.5),
    "crosswise": crosswise,
}


def with_boxes(scene, rows, boxes):
    shape = scene.boxes.shape.copy()
    shape[rows] = boxes
    return replace(scene, boxes=replace(scene.boxes, shape=shape))


@pytest.fixture(scope="module")
def sound():
    """Parked cars, racks and vans, and a car that brakes to a stop. Its rows, and a model of them all."""
    street = Street(FRAMES, ego_mps=2).park(10)
    for x in range(14, 46, 7):
        street.add(x, 12, size=(1.9, 4.3, 1.4), label="rack", detected=())
        street.add(x, -12, size=(5.8, 2.3, 2.0), label="van", called="car")
    scene = street.add(10, 0, identity=99).scene()
    moving = np.flatnonzero(np.abs(scene.boxes.shape[:, 1]) < 1)
    ahead = 8 * street.time_s.clip(max=2.7) - 1.5 * street.time_s.clip(max=2.7) ** 2
    scene = with_boxes(
        scene, moving, scene.boxes.shape[moving] + np.outer(ahead[scene.boxes.frame[moving]], np.eye(7)[0])
    )
    return (
        scene,
        np.flatnonzero(scene.boxes.identity == 99),
        fit([scene], Settings()).model.for_run(Settings(), scene.sources),
    )


def spoiled(scene, rows, mistake):
    boxes = scene.boxes.shape[rows]
    mistake(boxes)
    return with_boxes(scene, rows, boxes)


def likely(scene, model, least=0.5):
    return [finding for finding in score_scene(scene, model, Settings()).findings if finding.score >= least]


def mended(scene, finding):
    rows = [int(proposal.target.label_id) for proposal in finding.proposals]
    return with_boxes(scene, rows, [[*p.location, *p.dimensions, p.yaw] for p in finding.proposals])


def test_sound_labels_give_nothing(sound):
    scene, _, model = sound
    assert likely(scene, model, 0.1) == []


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_one_finding_whose_fix_mends_it_and_passes_the_next_audit(sound, name):
    scene, rows, model = sound
    wrong = spoiled(scene, rows, MISTAKES[name])
    (finding,) = likely(wrong, model)
    assert finding.kind == "bad_box"
    after = mended(wrong, finding)
    assert box_fit(after.boxes.shape[rows], scene.boxes.shape[rows]).mean() > 0.85
    assert np.ptp(after.boxes.shape[rows, 3:6], axis=0).max() < 0.3
    assert likely(after, model, 0.3) == []


@pytest.mark.parametrize("lift", [-0.5, 0, 0.5], ids=["top", "centre", "floor"])
def test_a_box_of_the_wrong_height_keeps_the_face_that_was_right(sound, lift):
    def too_tall(boxes):
        boxes[:, [2, 5]] += [0.3 * lift, 0.3]

    scene, rows, model = sound
    wrong = spoiled(scene, rows, too_tall)
    findings = score_scene(wrong, model, Settings(min_score=0.001)).findings
    after = mended(wrong, next(finding for finding in findings if finding.kind == "bad_box"))
    assert after.boxes.shape[rows][:, [2, 5]] == pytest.approx(scene.boxes.shape[rows][:, [2, 5]], abs=0.06)


@pytest.mark.parametrize("mistake", [add(0, -9 * RAMP), add(1, 2.6)], ids=["creeps off", "lies beside"])
def test_labels_that_no_longer_touch_their_detections_are_still_judged_by_them(sound, mistake):
    scene, rows, model = sound
    wrong = spoiled(scene, rows, mistake)
    (finding,) = (finding for finding in likely(wrong, model) if finding.kind == "bad_box")
    assert box_fit(mended(wrong, finding).boxes.shape[rows], scene.boxes.shape[rows]).mean() > 0.85


def test_a_fix_leaves_the_sound_frames_and_aspects_as_they_were_drawn(sound):
    scene, rows, model = sound
    (finding,) = likely(spoiled(scene, rows, add(1, 1.0, PART)), model)
    assert finding.frames == (PART.start, PART.stop - 1)
    assert {(p.dimensions, p.yaw) for p in finding.proposals} == {(CAR, 0)}


def test_evidence_is_measured_in_metres(sound):
    scene, rows, model = sound
    (finding,) = likely(spoiled(scene, rows, add(1, 1.0, PART)), model)
    measured = {(item.name, item.unit): item.value for item in finding.evidence}
    assert measured["centre off by", "m"] == pytest.approx(1, abs=0.1)
    assert measured["offset from the detector or the lidar", "m"] == pytest.approx(1, abs=0.1)


def test_a_jump_with_nothing_to_tell_the_right_side_gets_no_fix():
    street = (
        Street(FRAMES, detectors=())
        .park()
        .add(10, 0, speed=5, edit=spoil(range(20, 40), by=[0, 1.5, 0, 0, 0, 0, 0]))
    )
    (finding,) = [finding for finding in findings(street) if finding.kind == "bad_box"]
    assert finding.proposals == ()


def test_a_detector_does_not_vouch_for_labels_that_were_copied_from_it():
    alone = Street(detectors=()).park().add(20, 0, edit=spoil(range(8, 11), by=[0, 1.2, 0, 0, 0, 0, 0]))
    copied = Street()
    copied.rows = [*alone.rows, *(dict(row, source=1, identity=-1, confidence=0.9) for row in alone.rows)]
    (before,), (after,) = ([f for f in findings(street) if f.kind == "bad_box"] for street in (alone, copied))
    assert (after.frames, after.score) == (before.frames, pytest.approx(before.score))


def test_a_vendor_who_misplaces_many_cars_does_not_look_better():
    def scores(wrong):
        street = Street()
        for number in range(24):
            edit = spoil(range(20), by=[0, 0.7 * (-1) ** number * (number < wrong), 0, 0, 0, 0, 0])
            street.add(10 + 7 * (number // 4), 5 * (number % 4) - 7, edit=edit)
        return [finding.score for finding in audit(street)[0].findings if finding.kind == "bad_box"]

    (one,), many = scores(1), scores(9)
    assert len(many) == 9
    assert min(many) > one - 0.1 > 0.6


@pytest.mark.parametrize("seed", range(5))
def test_the_banded_solve_gives_the_least_squares_of_each_track_alone(seed):
    rng = np.random.default_rng(seed)
    track = np.repeat(np.arange(6), rng.integers(1, 7, 6))
    line, eye = Timeline(np.cumsum(rng.uniform(0.05, 0.6, len(track))), track), np.eye(len(track))
    weight, step_weight, jump_weight, reading, jump = rng.uniform(0.5, 3, (5, 1, len(track)))
    steps, jumps = line.step(eye), line.second_difference(eye)
    normal = eye * weight + (steps * step_weight) @ steps.T + (jumps * jump_weight) @ jumps.T
    expected = np.linalg.solve(normal, (weight * reading)[0] + jumps @ (jump_weight * jump)[0])
    solved = line.smooth(weight, weight * reading, step_weight, jump_weight, jump)
    assert solved[0] == pytest.approx(expected, abs=5e-3)
    assert not normal[track[:, None] != track].any()
    assert line.second_difference(3 * line.time_s) == pytest.approx(0)


def test_a_released_model_keeps_its_tolerances(sound):
    path = Path(__file__).parents[1] / "runs" / "stored" / "0.1.0" / "model.json"
    model = load_model(path).for_run(Settings(), sound[0].sources)
    old = json.loads(path.read_text())["model"]["tolerances"]["dict"]["bad_box"]["Tolerances"]["jump"][
        "array"
    ]
    jitter = Model.from_json(model.to_json()).norms.noise.jitter
    assert pytest.approx(np.reshape(old[2], old[1])[:, :7]) == jitter.T


def bad_boxes(street):
    return [finding for finding in findings(street, 0.5) if finding.kind == "bad_box"]


@pytest.mark.parametrize(("rise_m", "reported"), [(0.65, False), (0, True)], ids=["a van", "sunk"])
def test_a_tall_vehicle_is_not_cut_down_unless_its_floor_is_off_too(rise_m, reported):
    taller = spoil(range(20), by=np.array([0, 0, rise_m, 0, 0, 1.3, 0]))
    assert bool(bad_boxes(Street().park(12).add(20, 0, edit=taller))) == reported


def test_a_spin_needs_no_witness():
    def spin(frame, box):
        box["shape"][6] += np.interp(frame, [0, 10], [2 * np.pi * 0.9, 0])

    (finding,) = bad_boxes(Street(30, detectors=()).park().add(20, 0, edit=spin))
    assert finding.score > 0.8
    assert all(abs(proposal.yaw) < 0.2 for proposal in finding.proposals)


def test_a_box_that_pops_up_for_a_frame_needs_no_witness():
    pop = spoil([9], by=np.array([0, 0, 0.35, 0, 0, 0, 0]))
    (finding,) = bad_boxes(Street(detectors=()).park().add(20, 0, edit=pop))
    assert finding.frames == (9, 9)


def test_added_boxes_do_not_inherit_the_error_of_a_tracks_last_labels():
    lifted = spoil(range(10), by=np.array([0, 0, 0.8, 0, 0, 0, 0]))
    street = Street(50).park().add(10, 0, speed=5, labelled=range(10), edit=lifted)
    added = [p for finding in findings(street, 0.5) for p in finding.proposals if p.action == "add"]
    assert len(added) == 40
    assert [p.location[2] for p in added[15:]] == pytest.approx([GROUND + CAR[2] / 2] * 25, abs=0.15)
