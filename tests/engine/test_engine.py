"""Fitting and scoring as a whole: any input, the same output, and models that travel."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from street import CAR, PERSON, Street, audit, findings, spoil

from fiftyone_fixy import FixyError, Spec, loa, load_model
from fiftyone_fixy.demo import simulate_drive, simulate_drives
from fiftyone_fixy.engine import Model, Settings, fit, score_scene
from fiftyone_fixy.evaluation import plant_errors


@pytest.fixture(scope="module")
def drives():
    return [plant_errors(scene, seed=1, rate=0.3)[0] for scene in simulate_drives(2, frames=30, lidar=False)]


@pytest.mark.parametrize(
    "options", [{}, {"task": "predictions"}, {"spec": "paper"}, {"spec": "paper", "task": "predictions"}]
)
def test_a_saved_model_scores_as_the_fitted_one(drives, options, tmp_path):
    chosen = Settings(**options)
    fitted = fit(drives, chosen)
    fitted.model.save(tmp_path / "model.json")
    loaded = load_model(tmp_path / "model.json")
    assert loaded.to_json() == fitted.model.to_json() == fit(drives, chosen).model.to_json()
    first, second = fitted.score(drives[0]), score_scene(drives[0], loaded, chosen)
    assert first.findings == second.findings != []
    assert np.array_equal(first.box_score, second.box_score)


def test_a_spoilt_model_is_refused(drives):
    text = fit(drives, Settings()).model.to_json()
    newer = json.dumps(json.loads(text) | {"version": 99})
    for spoilt, message in [
        (text[:-40], "corrupt"),
        (text.replace("0.1", "0.2"), "checksum"),
        (newer, "newer release"),
        ("[]", "corrupt"),
    ]:
        with pytest.raises(FixyError, match=message):
            Model.from_json(spoilt)


def test_a_model_is_refused_for_another_task_or_spec(drives):
    model = fit(drives, Settings()).model
    spec = Spec.default("mine").adding("bad_box", loa.ObservationFeature(lambda box: box.z))
    for other, message in [
        (Settings(task="predictions"), "task='labels'"),
        (Settings(spec=spec), "pass that spec"),
    ]:
        with pytest.raises(FixyError, match=message):
            model.for_run(other, drives[0].sources)


@pytest.mark.parametrize("options", [{}, {"task": "predictions"}, {"spec": "paper"}])
def test_a_new_class_and_one_of_a_single_size_get_finite_scores(options):
    chosen = Settings(**options)
    model = fit([Street().add(10, 5).add(20, 5).add(30, 5).scene()], chosen).model
    street = (
        Street().park().add(20, 0, label="tractor", labelled=()).add(30, 0, label="tractor", size=(3, 2, 3))
    )
    result = score_scene(street.scene(), model, chosen)
    assert np.isfinite(result.box_score).all()
    assert result.box_score.any()


def test_one_frame_is_enough_for_the_checks_that_need_no_time():
    street = Street(frames=1).park(10).add(20, 0, labelled=(), confidence=0.9).add(12.2, 6.1, detected=())
    assert {finding.kind for finding in findings(street)} == {"missing_track", "duplicate_label"}


def test_unrelated_frames_are_never_linked():
    result, _ = audit(
        Street(frames=4).park(2).add(20, 0, edit=spoil([2], label="truck")).scene(sequential=False)
    )
    assert len(set(result.box_track)) == 12
    assert not {"id_switch", "missing_label"} & {finding.kind for finding in result.findings}


def test_every_prediction_gets_a_score_and_ghosts_lead_without_any_label():
    street = (
        Street().park(labelled=()).add(20, 0, labelled=(), detected=[4], size=(2, 3, 0.6), confidence=0.85)
    )
    street.known[:, 0] = False
    result, _ = audit(street, task="predictions")
    assert (result.box_score > 0).all()
    assert (result.findings[0].kind, result.findings[0].frames) == ("bad_prediction", (4, 4))


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    frames=st.sampled_from([1, 2, 3, 12]),
    kept=st.sampled_from([0.0, 0.03, 0.5, 1.0]),
    poses=st.booleans(),
    sources=st.sampled_from([(0,), (1,), (0, 1)]),
    options=st.sampled_from([{}, {"task": "predictions"}, {"spec": "paper"}]),
)
def test_any_scraps_of_a_drive_give_well_formed_results(seed, frames, kept, poses, sources, options):
    random = np.random.default_rng(seed)
    scene = plant_errors(simulate_drive(seed, frames=frames, objects=12, lidar=False), seed, rate=0.5)[0]
    boxes = scene.boxes.take((random.random(len(scene.boxes)) < kept) & np.isin(scene.boxes.source, sources))
    boxes = replace(boxes, ignored=random.random(len(boxes)) < 0.05, in_view=random.random(len(boxes)) < 0.9)
    known = scene.frames.known & np.isin([0, 1], sources)
    scene = replace(
        scene,
        boxes=boxes,
        frames=replace(
            scene.frames, known=known, world_from_frame=scene.frames.world_from_frame if poses else None
        ),
    )
    with np.errstate(all="raise", under="ignore"):
        result, _ = audit(scene, **options)
    scores = [finding.score for finding in result.findings]
    assert scores == sorted(scores, reverse=True)
    assert len({finding.id for finding in result.findings}) == len(scores)
    assert ((result.box_score >= 0) & (result.box_score <= 1)).all()
    assert not result.box_score[boxes.ignored | ~boxes.in_view].any()
    for finding in result.findings:
        assert np.isfinite([*finding.location, *finding.dimensions, finding.priority]).all()
        assert all(np.isfinite([*proposal.location, proposal.yaw]).all() for proposal in finding.proposals)
        assert "nan" not in finding.reason.split()


@pytest.mark.parametrize("labelled", [None, ()])
def test_misnamed_predictions_are_named_with_the_object_and_without_its_right_boxes(labelled):
    street = Street().park(12).add(20, 0, size=PERSON, label="cyclist", labelled=labelled, confidence=0.9)
    street.add(20, 0, size=PERSON, called="pedestrian", labelled=(), detected=range(5, 9), confidence=0.5)
    (finding,) = (f for f in findings(street, 0.3, task="predictions") if f.label == "pedestrian")
    assert finding.reason.startswith("pedestrian boxes on a cyclist in frames 5-8")
    assert len(finding.boxes) == 4


def test_evidence_is_shown_as_measured():
    street = Street().park().add(20, 0, labelled=(), detected=range(3, 14), confidence=0.9)
    (finding,) = findings(street)
    shown = {evidence.name: evidence.value for evidence in finding.evidence}
    assert shown["top confidence"] == pytest.approx(0.95, abs=0.04)
    assert shown["detected in"] == 11


def test_misnamed_predictions_that_are_all_ignored_give_no_finding():
    street = Street().park().add(20, 0, size=PERSON, label="cyclist", ignored=True)
    street.add(20, 0, size=PERSON, called="walker", labelled=(), confidence=0.3, ignored=True)
    assert {finding.label for finding in findings(street, 0, task="predictions", min_score=0)} == {"car"}


def test_a_thousand_classes_make_a_small_model_and_hide_no_mistake():
    street = Street(frames=4)
    for number in range(1000):
        street.add(
            10 + 8 * (number % 30),
            8 * (number // 30),
            label=f"class {number}",
            size=CAR if number % 9 else PERSON,
        )
    street.add(14, 4, label="missed", labelled=()).add(18.2, 8.1, label="twin", detected=())
    result, model = audit(street)
    assert len(model.to_json()) < 2_000_000
    assert "most common classes" in " ".join(model.notes)
    assert {"duplicate_label", "missing_track"} == {f.kind for f in result.findings if f.score > 0.5}
