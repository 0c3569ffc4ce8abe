"""One cause that spoils a whole drive or frame is one finding, with the correction."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from street import Street, findings

from fiftyone_fixy.demo import simulate_drives
from fiftyone_fixy.engine import Dismissal, Settings, fit, score_scene
from fiftyone_fixy.engine.screening import screen_all
from fiftyone_fixy.evaluation.damage import Repair
from fiftyone_fixy.formats import FORMATS
from fiftyone_fixy.tracking.alignment import Alignment
from fiftyone_fixy.tracking.registration import FramedBoxes, estimate_alignment
from ruins import emptied, labelled_as, labels_only, late, moved, shaken, without

WIDE = ("bad_scene", "bad_frame")


@cache
def drives():
    return list(simulate_drives(4, seed=3, frames=40, lidar=False))


@cache
def model(detector=True):
    return fit([drive if detector else labels_only(drive) for drive in drives()[1:]], Settings()).model


def likely(scene, detector=True):
    scene = scene if detector else labels_only(scene)
    result = score_scene(scene, model(detector), Settings())
    assert len(result.box_score) == len(result.box_track) == len(scene.boxes)
    stored = set(zip(scene.frames.sample_id[scene.boxes.frame], scene.boxes.label_id, strict=True))
    for finding in result.findings:
        named = [
            *finding.boxes,
            *(box for p in finding.proposals for box in (p.target, p.identity_from) if box),
        ]
        assert {(box.sample_id, box.label_id) for box in named} <= stored
    return [finding for finding in result.findings if finding.score >= 0.5]


def undone(clean, ruined, finding):
    repair = Repair(clean, ruined, lambda label, _: np.ones(len(label), bool))
    return repair.apply(finding.proposals) / repair.damage_at_first


RUINS = {
    "1 frame late": late(1),
    "3 frames early": late(-3),
    "mirrored": moved(mirror=True),
    "headed in reverse": moved(heading_rad=np.pi),
    "half a height too high": moved(lift=0.5),
    "shifted by (": moved(shift_m=(-7, 3, 0)),
    "turned 0.10 rad": moved(turn_rad=0.1),
    "times their range": moved(range_scale=3.28, size_scale=(3.28,) * 3),
    "times their length": moved(size_scale=(1.3,) * 3),
    "length and width swapped": moved(swap_sides=True),
    "frame 20 are lost": emptied([20]),
    "frame 20 are shifted": moved([20], shift_m=(1.5, 1, 0)),
    "frames 22-39 are 2 frames late": late(2, start=20),
    "4 places within frames 5-30": emptied([5, 12, 20, 30]),
}
WITHOUT_DETECTOR = ["mirrored", "headed in reverse", "half a height too high", "times their length"]
WITHOUT_DETECTOR += ["length and width swapped", "frame 20 are lost", "frame 20 are shifted"]


@pytest.mark.parametrize(
    ("words", "detector"),
    [*((words, True) for words in RUINS), *((words, False) for words in WITHOUT_DETECTOR)],
)
def test_one_finding_names_the_cause_and_undoes_it(words, detector):
    clean = drives()[0]
    found = likely(ruined := RUINS[words](clean), detector)
    (wide,) = [finding for finding in found if finding.kind in WIDE]
    assert words in wide.reason
    assert (wide.kind == "bad_scene") == (wide.frames[1] - wide.frames[0] > 35)
    assert len(found) <= len(likely(clean, detector)) + 2
    assert undone(clean, ruined, wide) > 0.8


def with_a_missed_object(drive):
    labels = drive.boxes.take(drive.human)
    nearest = labels.identity[np.hypot(*labels.shape[:, :2].T).argmin()]
    return without(lambda scene: scene.boxes.identity == nearest)(drive)


@pytest.mark.parametrize("ruin", [late(2), moved(mirror=True), moved(heading_rad=np.pi)])
def test_a_ruined_drive_is_audited_once_its_finding_is_dismissed(ruin):
    careless = with_a_missed_object(drives()[0])
    (missed,) = [finding for finding in likely(careless) if finding.kind == "missing_track"]
    (wide,) = score_scene(ruin(careless), model(), Settings()).findings
    assert wide.kind == "bad_scene"

    denied = Settings(dismissed=[Dismissal(wide.scene, wide.kind, wide.span_s)])
    found = score_scene(ruin(careless), model(), denied).findings
    assert [finding.reason for finding in found if finding.kind == "bad_scene"] == [wide.reason]
    again = max((finding for finding in found if finding.kind == "missing_track"), key=lambda f: f.score)
    assert set(again.boxes) & set(missed.boxes)


@pytest.mark.parametrize("ruin", [emptied([20]), moved([20], shift_m=(1.5, 1, 0))])
def test_bad_frames_hide_no_other_mistake_and_take_no_other_fix(ruin):
    found = likely(ruin(with_a_missed_object(drives()[0])))
    assert {"bad_frame", "missing_track"} <= {finding.kind for finding in found}
    others = [p.sample_id for finding in found if finding.kind != "bad_frame" for p in finding.proposals]
    assert drives()[0].frames.sample_id[20] not in others


def test_where_every_drive_has_its_sides_in_another_order_the_fix_only_lays_them_down():
    clean = [labels_only(drive) for drive in drives()]
    ruined = list(map(moved(swap_height=True), clean))
    fitted = fit(ruined, Settings())
    assert not fitted.model.norms.label_tracks.any()
    (finding,) = fitted.score(ruined[0]).findings
    assert undone(clean[0], ruined[0], finding) == pytest.approx(1)


def test_there_is_no_fix_where_two_corrections_explain_a_drive_as_well():
    """Parked cars that are wider than long have their sides swapped, or else their fronts on a side."""
    (finding,) = findings(moved(swap_sides=True)(Street(detectors=()).park(10).scene()))
    assert (finding.kind, finding.proposals) == ("bad_scene", ())


def test_another_drives_labels_are_one_finding_without_a_fix():
    (finding,) = likely(labelled_as(drives()[1])(drives()[0]))
    assert (finding.kind, finding.proposals) == ("bad_scene", ())


@pytest.mark.parametrize("change", [{"lift": -0.5}, {"heading_rad": np.pi}, {"mirror": True}])
def test_a_detector_that_is_wrong_in_one_drive_is_only_counted(change):
    result = score_scene(moved(labels=False, **change)(drives()[0]), model(), Settings())
    assert (
        len([finding for finding in result.findings if finding.score >= 0.5]) <= len(likely(drives()[0])) + 1
    )
    assert not any(finding.kind in WIDE for finding in result.findings)
    assert any("misaligned" in text for text in result.counts)


@pytest.mark.parametrize(
    ("ruin", "count", "note"),
    [
        (moved(heading_rad=np.pi), 2, None),
        (moved(heading_rad=np.pi, labels=False), 0, "headed in reverse. They were moved"),
        (moved(shift_m=(0, 0, 1)), 0, "Nothing tells which"),
        (late(2, labels=False), 0, "2 frames late"),
    ],
)
def test_a_disagreement_throughout_is_settled_by_physics_or_left_open(ruin, count, note):
    scenes = [ruin(drive) for drive in drives()[:2]]
    fitted = fit(scenes, Settings())
    found = [finding for scene in scenes for finding in fitted.score(scene).findings if finding.score >= 0.5]
    assert sum(finding.kind in WIDE for finding in found) == count and len(found) <= count + 4
    assert [note in text for text in fitted.model.notes if "misaligned" in text] == [True] * bool(note)


def test_ruined_drives_do_not_teach_the_model():
    ruined = [moved(size_scale=(1.4,) * 3, shift_m=(0, 0, 1))(drive) for drive in drives()[:2]]
    sound, taught = (screen_all([*two, drives()[2]], Settings())[0] for two in (drives()[:2], ruined))
    assert not taught.detectors["predictions"].alignment
    assert taught.profile.floor_m[0] == pytest.approx(sound.profile.floor_m[0], abs=0.1)
    assert taught.profile.log_sizes["car"][0] == pytest.approx(sound.profile.log_sizes["car"][0], abs=0.05)


@pytest.mark.parametrize("detector", [True, False])
def test_key_frames_and_a_jolt_of_the_sensor_are_no_fault(detector):
    key_frames = without(lambda scene: scene.boxes.frame % 5 > 0)(drives()[0])
    poses = drives()[0].frames.world_from_frame.copy()
    poses[20, :2, 3] += 2
    wrong_pose = replace(drives()[0], frames=replace(drives()[0].frames, world_from_frame=poses))
    for scene in (key_frames, wrong_pose):
        assert not any(finding.kind in WIDE for finding in likely(scene, detector))


@settings(max_examples=15)
@given(st.booleans(), st.floats(-3, 3), st.sampled_from([0, 0.5, -0.5]), st.booleans())
def test_any_alignment_is_recovered(mirror, turn_rad, lift, swap_sides):
    labels = drives()[0].boxes.take(drives()[0].human)
    truth = FramedBoxes(labels.shape, labels.frame)
    changed = truth.moved(
        Alignment(turn_rad=round(turn_rad, 1), mirror=mirror, lift=lift, swap_sides=swap_sides)
    )
    assert changed.moved(estimate_alignment(changed, truth, 300)).fit_to(truth).mean() > 0.95


def test_real_sound_drives_give_none_and_the_reversed_episode_one(real_data):
    def read(name, folder, **options):
        return [recording.scene for recording in FORMATS[name].read(real_data / folder, **options)]

    kitti = read("kitti", "kitti-tracking", results=real_data / "kitti-tracking/results/pointrcnn")
    nuscenes = read("nuscenes", "nuscenes-mini", results=real_data / "nuscenes-mini/results/megvii.json")
    for scenes in (kitti, nuscenes, read("argoverse", "argoverse2"), read("supervisely", "lyft-supervisely")):
        for given_as in (scenes, [labels_only(scene) for scene in scenes]):
            assert not any(
                analysis.ruined or not analysis.scene.scene.frames.in_view.all()
                for analysis in screen_all(given_as, Settings())[1]
            )
    (episode,) = read("supervisely", "lyft-supervisely", annotation="annotation-before-fix.json")
    (wide,) = [f for f in fit([episode], Settings()).score(episode).findings if f.kind in WIDE]
    assert wide.score > 0.99 and "headed in reverse" in wide.reason


@pytest.mark.parametrize("detector", [True, False])
@pytest.mark.parametrize("by_m", [0.25, 0.5])
def test_labels_that_all_shake_are_not_learned_as_normal(by_m, detector):
    clean = [drive if detector else labels_only(drive) for drive in drives()[:2]]
    ruined = list(map(shaken(by_m), clean))
    first = max(fit(ruined, Settings()).score(ruined[0]).findings, key=lambda finding: finding.priority)
    assert first.kind == "bad_scene" and "shake" in first.reason
    assert undone(clean[0], ruined[0], first) > 0.4


@pytest.mark.parametrize("ruin", [shaken(0.07), shaken(0.3, detector_too=True)])
def test_boxes_drawn_anew_or_a_shaking_sensor_are_no_ruined_drive(ruin):
    assert not any(finding.kind == "bad_scene" for finding in likely(ruin(drives()[0])))
