"""Data that is unlike the usual: careless vendors, absent detectors, and models from elsewhere."""

from dataclasses import replace

import numpy as np
import pytest
from street import PERSON, Street, audit, findings, kinds, spoil

from fiftyone_fixy.demo import simulate_drives
from fiftyone_fixy.engine import Settings, fit, score_scene
from fiftyone_fixy.evaluation import plant_errors


def likely(result):
    return [finding for finding in result.findings if finding.score >= 0.5]


def with_predictions(scene, *, lift=0.0, scale=1.0):
    shape = scene.boxes.shape + np.outer(~scene.human, [lift, lift, lift, 0, 0, 0, 0])
    return replace(scene, boxes=replace(scene.boxes, shape=shape, confidence=scene.boxes.confidence * scale))


@pytest.fixture(scope="module")
def drives():
    return list(simulate_drives(4, seed=3, frames=40, lidar=False))


def test_a_long_gap_is_reported_where_the_detector_sees_the_object():
    (gap,) = findings(Street(150).park().add(20, 0, labelled=[*range(20), *range(130, 150)]), 0.5)
    assert (gap.kind, gap.frames, len(gap.proposals)) == ("missing_label", (20, 129), 110)


def test_an_object_that_leaves_for_long_and_comes_back_is_no_gap():
    there = [*range(20), *range(130, 150)]
    assert kinds(Street(150).park().add(20, 0, labelled=there, detected=[*there, 20, 129]), 0.3) == []


def test_every_glitch_of_one_track_is_found():
    glitches = [5, 15, 25, 35, 45]
    street = Street(60).park().add(20, 0, edit=spoil(glitches, by=[0, 1.2, 0, 0, 0, 0, 0]))
    (finding,) = findings(street, 0.5)
    assert [proposal.sample_id for proposal in finding.proposals] == [f"street-{n}" for n in glitches]


@pytest.mark.parametrize("share", [0.3, 0.7])
def test_a_careless_vendor_does_not_teach_that_objects_are_ghosts(drives, share):
    scenes, errors = zip(*(plant_errors(d, rate=share, kinds=["missing_track"]) for d in drives), strict=True)
    fitted = fit(scenes, Settings())
    found = [finding for scene in scenes for finding in likely(fitted.score(scene))]
    missed = [error for listed in errors for error in listed]
    assert np.mean([any(map(error.shown_by, found)) for error in missed]) > 0.6
    assert np.mean([any(error.shown_by(finding) for error in missed) for finding in found]) > 0.75


def test_a_scene_that_came_back_empty_is_all_missing():
    assert kinds(Street().park(labelled=()), 0.5) == ["missing_track"] * 8


def test_empty_lists_from_a_detector_that_did_not_run_are_no_evidence(drives):
    model = fit(drives, Settings()).model
    result = score_scene(replace(drives[0], boxes=drives[0].boxes.take(drives[0].human)), model, Settings())
    assert likely(result) == []
    assert any("not seen by that detector" in text for text in result.counts)


def test_a_detector_on_key_frames_gives_the_same_with_empty_lists_as_with_none():
    street = Street(41).park(detected=range(0, 41, 5)).add(20, 0, labelled=(), detected=range(0, 41, 5))
    with_empty_lists = findings(street)
    street.known[:, 1] = np.arange(41) % 5 == 0
    assert with_empty_lists == findings(street)
    assert [finding.kind for finding in with_empty_lists] == ["missing_track"]


def test_an_absent_specialist_is_no_evidence_against_its_class():
    def street(**people):
        both = Street(detectors=("cars", "people")).park(sources=[1])
        for number in range(12):
            both.add(10 + 2 * number, 10, size=PERSON, label="person", **people)
        return both

    model, without = audit(street(sources=[2]))[1], street(sources=[])
    without.known[:, 2] = False
    assert score_scene(without.scene(), model, Settings()).findings == []


@pytest.mark.parametrize(("fitted_on", "applied_to"), [(0.6, 0.0), (0.0, 0.6)])
def test_a_model_takes_the_alignment_of_the_data_that_it_is_applied_to(drives, fitted_on, applied_to):
    model = fit([with_predictions(drive, lift=fitted_on) for drive in drives[:3]], Settings()).model
    scene = with_predictions(drives[3], lift=applied_to)
    model = model.adapted([scene])
    assert len(likely(score_scene(scene, model, Settings()))) <= 2
    assert any("misaligned" in note for note in model.notes) == bool(applied_to)


@pytest.mark.parametrize("scale", [100, 0.01])
def test_a_model_notices_confidences_on_another_scale(drives, scale):
    model = fit(drives[:3], Settings()).model
    assert model.adapted(drives[3:]).to_json() == model.to_json()
    scene = with_predictions(drives[3], scale=scale)
    adapted = model.adapted([scene])
    assert len(likely(score_scene(scene, adapted, Settings()))) <= 2
    assert any("another scale" in note for note in adapted.notes)


def test_the_notes_name_classes_that_nobody_labels_or_the_model_never_saw():
    model = audit(Street().park().add(20, 0, size=PERSON, label="person", labelled=()))[1]
    assert any(note.endswith("rank low as missing: person.") for note in model.notes)
    notes = model.adapted([Street().park().add(20, 0, label="tram").scene()]).notes
    assert any("never saw" in note and "tram" in note for note in notes)


def test_a_track_that_ends_long_before_its_object_does_is_one_finding():
    (end,) = findings(Street(150).park().add(20, 0, labelled=range(30)))
    assert (end.kind, end.frames) == ("missing_label", (30, 149))


def test_a_missed_object_is_shown_in_a_frame_well_inside_its_track():
    (missed,) = findings(Street(40, ego_mps=5).park().add(22, 3, labelled=()), 0.5)
    assert 0.5 < missed.time_s < 3.5
