import fiftyone as fo
import pytest
from checked_datasets import ORDER
from fiftyone import ViewField as F

import fiftyone_fixy as fixy
from fiftyone_fixy.formats import import_kitti

LIDAR = ORDER | {"pose_field": "pose"}


@pytest.fixture(scope="module")
def kitti(real_data, tmp_path_factory):
    root = real_data / "kitti-tracking"
    dataset = import_kitti(
        root,
        "assertions-on-kitti",
        results=root / "results" / "pointrcnn",
        camera_results=root / "results" / "rrc-camera",
        sequences=["0003"],
        media_dir=tmp_path_factory.mktemp("kitti"),
        progress=False,
    )
    yield dataset
    fo.delete_dataset(dataset.name)


def test_the_camera_sees_the_labelled_cars_and_not_the_lidars_ghosts(kitti):
    def flagged_share(view, field):
        fixy.run_assertions(
            view, field, "sensor_agreement", camera_field="predictions_2d", key=field, **LIDAR
        )
        return view.mean(F(f"{field}.detections.{field}_score").ceil())

    assert flagged_share(kitti.filter_labels("ground_truth", F("label") == "Car"), "ground_truth") < 0.05
    assert flagged_share(kitti.filter_labels("predictions", F("confidence") < 0), "predictions") > 0.5


def test_fixy_ranks_only_what_the_assertions_left(kitti):
    caught = {box for finding in fixy.run_assertions(kitti, **LIDAR).findings for box in finding.boxes}
    left = fixy.compute_fixy(fixy.exclude_flagged(kitti), task="predictions", **LIDAR).findings
    assert len(caught) > 50
    assert len(left) > 5
    assert caught.isdisjoint(box for finding in left for box in finding.boxes)


def test_corrections_raise_fiftyones_own_f1_on_the_camera_slice(kitti):
    fixy.correct_predictions(kitti, "predictions_2d", **ORDER)
    images = kitti.select_group_slices("camera")
    before, after = (
        images.evaluate_detections(field, "ground_truth_2d", progress=False).metrics(classes=["Car"])[
            "fscore"
        ]
        for field in ("predictions_2d", "predictions_2d_corrected")
    )
    assert after > before
