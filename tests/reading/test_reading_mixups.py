"""Fields of the right type in the wrong part, and the viewer's legacy coordinates."""

import pytest
from raw_samples import box, detections, frames, plan, read, store

from fiftyone_fixy import FixyError


def scored(n):
    return detections(box(confidence=0.1 * n))


def drawn(n):
    return detections(box())


@pytest.mark.parametrize(
    ("labels", "predictions", "outcome"),
    [
        ({"predictions": scored}, {"ground_truth": drawn}, "refused"),
        ({"predictions": drawn}, {"ground_truth": drawn}, "refused"),
        ({"second": scored}, {"boxes": drawn}, "warned"),
        ({"second": scored}, {"ground_truth": drawn}, "warned"),
        ({"ground_truth": scored}, {"predictions": drawn}, "read"),  # a detector's boxes, accepted
        ({"second": scored}, {"boxes": scored}, "read"),
        ({"results": scored}, {"auto_labels": scored}, "warned"),
        ({"results": drawn}, {"auto_labels": scored}, "read"),
    ],
)
def test_swapped_labels_and_predictions_are_named(dataset_name, labels, predictions, outcome):
    dataset = store(dataset_name, frames(**labels, **predictions))
    fields = {"label_field": next(iter(labels)), "pred_fields": list(predictions)}
    if outcome == "refused":
        with pytest.raises(FixyError, match="look swapped"):
            plan(dataset, **fields)
    else:
        assert ("may be swapped" in str(plan(dataset, **fields).notes)) == (outcome == "warned")


def test_a_frame_number_is_refused_as_the_scene_under_any_name(dataset_name):
    numbers = dict.fromkeys(("frame", "n", "drive"), lambda n: n)
    dataset = store(
        dataset_name, frames(**numbers) + frames(scene="b", timestamp=lambda n: 60 + n / 10, **numbers)
    )
    for field in ("frame", "n", "timestamp"):
        with pytest.raises(FixyError, match="each frame's number or time"):
            plan(dataset, scene_field=field, time_unit="s")
    assert len(plan(dataset, scene_field="drive", time_unit="s").scenes) == 6


def test_legacy_coordinates_are_read_as_drawn_and_written_back(dataset_name):
    dataset = store(dataset_name, frames())
    dataset.app_config.plugins["3d"] = {"useLegacyCoordinates": True}
    (stored,) = read(dataset)
    shape = stored.scene.boxes.shape[0]
    assert shape[:3].tolist() == [10, -1, 0] and stored.axes.attributes(shape)["location"] == [10, 0, 0]
