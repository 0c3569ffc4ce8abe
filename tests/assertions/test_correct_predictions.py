import fiftyone as fo
import pytest
from checked_datasets import BLIP, FRAMES, GAP, ORDER, cuboid, rectangle, sequences, videos
from fiftyone import ViewField as F

import fiftyone_fixy as fixy
from fiftyone_fixy import FixyError, correct_predictions, run_assertions
from fiftyone_fixy.assertions import Change, consistency


@pytest.mark.parametrize(("make", "place"), [(cuboid, "location"), (rectangle, "bounding_box")])
def test_a_flicker_is_filled_and_a_blip_dropped_in_a_new_field(dataset_name, make, place):
    dataset = sequences(dataset_name, make)
    run_assertions(dataset, **ORDER)
    before = dataset.values("predictions")
    corrections = correct_predictions(dataset, **ORDER)
    assert (corrections.field, corrections.added, corrections.dropped) == ("predictions_corrected", 1, 1)
    assert dataset.values("predictions") == before

    fixy.delete_results(dataset, "assertions")
    frames = [sample.predictions_corrected.detections for sample in dataset]
    assert [len(labels) for labels in frames] == [1] * FRAMES
    (filled,) = frames[GAP]
    assert filled[place] == pytest.approx(make(10 + 0.5 * GAP)[place])
    assert (filled.index, filled.colour, filled.confidence, filled.correction) == (7, "red", 0.9, "flicker")
    assert not frames[0][0].has_field("assertions_score")


def test_corrected_labels_export_for_training(dataset_name, tmp_path):
    dataset = sequences(dataset_name, rectangle)
    dataset.set_values("metadata", [fo.ImageMetadata(width=100, height=100)] * FRAMES)
    correct_predictions(dataset, **ORDER)
    dataset.export(
        labels_path=str(tmp_path), dataset_type=fo.types.YOLOv4Dataset, label_field="predictions_corrected"
    )
    assert (tmp_path / f"a{GAP}.txt").read_text().split()[:2] == ["0", "0.290000"]


def test_majority_and_own_rules(dataset_name):
    def rename(window):
        return [Change(row, {"label": "$auto"}) for row in range(len(window.now.output))]

    def invalid(window):
        return [Change(row, {"confidence": "high"}) for row in range(len(window.now.output))]

    dataset = sequences(dataset_name)
    rules = [consistency("index", ["colour"]), rename, invalid]
    corrections = correct_predictions(dataset, out_field="weak", rules=rules, **ORDER)
    assert dataset.count_values("weak.detections.colour") == {"red": FRAMES - 1, None: 1}
    assert dataset.distinct("weak.detections.label") == ["$auto"]
    assert list(corrections.errors) == ["invalid"]
    assert dataset.first().weak.detections[0].confidence == 0.9


def test_two_rules_fill_one_gap_once(dataset_name):
    dataset = sequences(dataset_name)
    assert (
        correct_predictions(dataset, rules=["flicker", consistency("index", within_s=0.3)], **ORDER).added
        == 1
    )


def test_a_classification_takes_the_usual_state(dataset_name):
    dataset = fo.Dataset(dataset_name)
    dataset.add_samples(
        fo.Sample(f"/data/{n}.png", scene="a", timestamp=n / 10, rhythm=fo.Classification(label=label))
        for n, label in enumerate("nnnAnnn")
    )
    correct_predictions(dataset, "rhythm", rules=consistency("label", within_s=0.3), **ORDER)
    assert [sample.rhythm_corrected.label for sample in dataset] == list("nnnnnnn")


def test_videos(dataset_name):
    dataset = videos(dataset_name)
    assert correct_predictions(dataset, progress=False).field == "frames.predictions_corrected"
    assert [len(frame.predictions_corrected.detections) for frame in dataset.first().frames.values()] == [
        1
    ] * FRAMES


def test_a_view_and_a_threshold_choose_what_is_written(dataset_name):
    dataset = sequences(dataset_name)
    correct_predictions(dataset.match(F("timestamp") > 0.55), rules="flicker", min_confidence=0.5, **ORDER)
    written = dataset.values("predictions_corrected.detections.confidence")
    assert (written[GAP], written[BLIP]) == (None, [0.9])


def test_no_field_is_overwritten_unasked(dataset_name):
    dataset = sequences(dataset_name)
    correct_predictions(dataset, **ORDER)
    with pytest.raises(FixyError, match="overwrite=True"):
        correct_predictions(dataset, **ORDER)
    assert correct_predictions(dataset, rules="appear", overwrite=True, **ORDER).added == 0
    assert dataset.count("predictions_corrected.detections") == FRAMES - 1
    dataset.clone_sample_field("predictions_corrected", "mine")
    for name in ("predictions", "scene", "mine"):
        with pytest.raises(FixyError, match="of your own"):
            correct_predictions(dataset, out_field=name, overwrite=True, **ORDER)
