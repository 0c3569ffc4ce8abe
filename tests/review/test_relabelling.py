"""`relabel_view().annotate`, through FiftyOne's own CVAT backend and a stand-in for the server."""

import fiftyone as fo
import numpy as np
import pandas as pd
import pytest

import fiftyone_fixy as fixy
from cvat_server import CvatStandIn

BOXES = "ground_truth.detections"


def audit(dataset):
    return fixy.compute_fixy(dataset, None, scene_field="scene", time_field="timestamp", progress=False)


@pytest.fixture
def cvat():
    with CvatStandIn() as server:
        yield server


@pytest.fixture
def review(dataset_name, tmp_path):
    """Six parked cars, of which the last is labelled twice. Only the first frame has a cloud."""
    np.ones((9, 4), "f4").tofile(cloud := tmp_path / "0.bin")
    rows = [
        {
            "frame": n,
            "track": f"car-{car}",
            "x": 10.0 + 8 * min(car, 5) + car / 9,
            "lidar": None if n else str(cloud),
        }
        for n in range(8)
        for car in range(7)
    ]
    same = {"label": "car", "y": 4.0, "z": -1.0, "length": 4.4, "width": 1.8, "height": 1.5, "yaw": 0.1}
    table = pd.DataFrame(rows).assign(**same, plate="007")
    dataset = fixy.formats.import_table(table, dataset_name, fps=10, media_dir=tmp_path, progress=False)
    audit(dataset)
    review = fixy.load_review(dataset)
    review.confirm(review.queue(1, kinds="duplicate_label")[0])
    return review


def test_boxes_go_to_cvat_and_come_back_edited_with_their_tracks_and_attributes(review, cvat):
    dataset, account = review.dataset, {"url": cvat.url, "username": "qa", "password": "qa"}
    paths = [f"{BOXES}.{name}" for name in ("id", "index", "original_id", "plate", "rotation")]
    before, fields = dataset.values(paths), set(dataset.get_field_schema())

    review.relabel_view().annotate("relabel", label_field="ground_truth", **account)
    assert set(dataset.get_field_schema()) == fields
    assert [b"POINTS 9" in cloud for cloud in cvat.clouds.values()] == [True] + [False] * 7
    assert cvat.shapes[0]["points"][:9] == [10, 4, -1, 0, 0, 0.1, 4.4, 1.8, 1.5]
    dataset.load_annotations("relabel", **account)
    assert dataset.values(paths) == before

    cvat.shapes[0]["points"][6] = 5.0
    del cvat.shapes[6]
    cvat.draw(0, "car", [70, 4, -1, 0, 0, 0.2, 4, 2, 1.5], index=40)
    dataset.load_annotations("relabel", **account)
    boxes = dataset.first().ground_truth.detections
    assert [box.index for box in boxes] == [0, 1, 2, 3, 4, 5, 40]
    assert (boxes[0].dimensions, boxes[-1].location) == ([5, 1.8, 1.5], [70, 4, -1])
    assert audit(dataset).findings


def test_boxes_that_cvat_would_show_elsewhere_are_refused(review, cvat):
    sample = review.dataset.first()
    sample.ground_truth.detections[0] = fo.Detection(
        label="car", location=[1, 2, 0], dimensions=[4, 2, 1], quaternion=[0, 0, 1, 0]
    )
    sample.save()
    with pytest.raises(fixy.FixyError, match="rotation"):
        review.relabel_view().annotate(
            "a", label_field="ground_truth", url=cvat.url, username="a", password="a"
        )
    assert not cvat.labels
