"""What assertions gain from the audit's driver, and what the second round must get right."""

import fiftyone as fo
import pytest
from checked_datasets import BLIP, FRAMES, GAP, ORDER, cuboid, rig, sequences, videos
from fiftyone import ViewField as F

import fiftyone_fixy as fixy
from fiftyone_fixy.assertions import flicker
from fiftyone_fixy.dataset.reading.guess import guess_layout


def test_changed_only_notices_edits_and_other_thresholds_and_ids_hold(dataset_name):
    dataset = sequences(dataset_name, scenes="ab")

    def run(max_gap_s):
        return fixy.run_assertions(dataset, assertions=flicker(max_gap_s), changed_only=True, **ORDER)

    ids = {finding.id for finding in run(0.5).findings}
    sample = dataset.first()
    sample.predictions.detections.insert(0, cuboid(60))
    sample.save()
    again = run(0.5)
    assert again.summary.scenes == 1 and {finding.id for finding in again.findings} == ids
    assert run(0.4).summary.scenes == 2


@pytest.mark.slow
def test_workers_run_a_users_function_with_its_inputs(dataset_name):
    dataset = sequences(dataset_name, scenes="ab")
    check = fixy.assertions.assertion(lambda window: window.now.input["scene"] == "b", name="in_b")
    fixy.run_assertions(dataset, assertions=check, input_fields="scene", num_workers=2, **ORDER)
    assert dataset.values("assertions_in_b") == [0] * FRAMES + [1] * FRAMES


def test_a_video_is_checked_with_its_views_edits(dataset_name):
    view = videos(dataset_name).map_labels("frames.predictions", {"car": "auto"})
    assert {finding.label for finding in fixy.run_assertions(view, progress=False).findings} == {"auto"}


def test_empty_frames_between_key_frames_are_no_flicker(dataset_name):
    dataset = sequences(dataset_name)
    cars = [[cuboid(10, 5 * k) for k in range(3)] * (n % 3 == 0) for n in range(FRAMES)]
    dataset.set_values("predictions", [fo.Detections(detections=boxes) for boxes in cars])
    assert not fixy.run_assertions(dataset, **ORDER).findings


def test_findings_do_not_tie_and_every_flicker_has_a_box_to_draw(dataset_name):
    dataset = sequences(dataset_name)
    cars = [[cuboid(10 * k, 5 * k, confidence=1 / k) for k in (1, 2, 3)] * (n != GAP) for n in range(FRAMES)]
    dataset.set_values("predictions", [fo.Detections(detections=boxes) for boxes in cars])
    findings = list(fixy.run_assertions(dataset, assertions=flicker(fill_from=2), **ORDER).findings)
    assert [finding.location[0] for finding in findings] == [10, 20, 30]
    assert len({finding.score for finding in findings}) == 3
    assert dataset.values("assertions_proposals.detections.assertions_issue")[GAP] == ["flicker"] * 3


def test_the_confidence_floor_holds_in_corrections_and_in_what_is_left_to_rank(dataset_name):
    dataset = sequences(dataset_name)
    fixy.run_assertions(dataset, min_confidence=0.5, **ORDER)
    assert fixy.exclude_flagged(dataset).values("predictions.detections.confidence")[BLIP] == [0.9]
    assert fixy.correct_predictions(dataset, min_confidence=0.5, **ORDER).dropped == 1

    assert guess_layout(dataset).pred_fields == ("predictions",)
    dataset.delete_sample_field("predictions")
    assert guess_layout(dataset).pred_fields == ("predictions_corrected",)


def test_a_round_says_that_a_rate_rose_and_why_it_fell_back(dataset_name):
    dataset = sequences(dataset_name, scenes="ab")
    fixy.run_assertions(dataset, min_confidence=0.5, **ORDER)
    assert "no flagged sample was left" in str(fixy.select_for_labeling(dataset.match(F("scene") == "a"), 3))
    fixy.run_assertions(dataset, **ORDER)
    text = str(fixy.select_for_labeling(dataset, 2))
    assert "appear fires on 8.3% of frames, up from 0.0%" in text and "no assertion fires 1% less" in text


def test_boxes_in_the_world_are_checked_there_and_still_meet_the_camera(dataset_name):
    dataset = rig(dataset_name, "world")
    lidar = dataset.select_group_slices("top")
    cars = [fo.Detections(detections=[cuboid(50 * n + 20, 9), cuboid(50 * n + 20, 19)]) for n in range(3)]
    lidar.set_values("predictions", cars)
    options = {"camera_field": "seen", "pose_field": "mount", "in_world": True, **ORDER}
    findings = fixy.run_assertions(dataset, assertions="sensor_agreement", **options).findings
    assert sorted(finding.location for finding in findings) == [(70, 19, -1), (120, 19, -1)]


def test_changed_only_notices_another_default_of_a_keyword(dataset_name):
    dataset = sequences(dataset_name, scenes="ab")

    def run(usual):
        def crowded(window, *, most=usual):
            return len(window.now.output) > most

        return fixy.run_assertions(dataset, assertions=crowded, changed_only=True, **ORDER)

    assert not run(100).findings
    assert run(0).findings
