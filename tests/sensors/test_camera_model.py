"""`camera_model`, on simulated drives, with a stand-in for the zoo's detector."""

from dataclasses import replace

import fiftyone as fo
import fiftyone.zoo as foz
import numpy as np
import pytest
from PIL import Image

import fiftyone_fixy as fixy
from fiftyone_fixy.dataset.ingest import ingest_scenes
from fiftyone_fixy.demo import simulate_drive
from fiftyone_fixy.run import camera_model
from fiftyone_fixy.run.audit import Audit

LAYOUT = {"scene_field": "scene", "time_field": "timestamp", "pose_field": "pose"}
NAME = "stand-in"


class StandIn:
    """Knows each picture by its pixels, and draws a rough box around each real object in it."""

    def __init__(self, scene):
        self.calls, self.answers, rng = 0, {}, np.random.default_rng(0)
        for camera in scene.cameras:
            for frame, path in enumerate(camera.image_path):
                lens, rows = camera.calibration[frame], np.flatnonzero(scene.boxes.frame == frame)
                corners = lens.project_boxes(scene.boxes.shape[rows], 0.3) + rng.normal(0, 2, (len(rows), 4))
                self.answers[hash(np.array(Image.open(path)).tobytes())] = [
                    fo.Detection(label=label, bounding_box=box.tolist(), confidence=rng.uniform(0.7, 1))
                    for label, box in zip(scene.class_names(rows), lens.relative(corners), strict=True)
                    if np.isfinite(box).all()
                ]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def predict(self, pixels):
        self.calls += 1
        return fo.Detections(detections=self.answers[hash(pixels.tobytes())])


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    return simulate_drive(1, frames=10, fps=2, objects=25, range_m=40, detectors=(), image_folder=folder)


@pytest.fixture
def detector(drive, monkeypatch):
    detector = StandIn(drive)
    monkeypatch.setattr(foz, "load_zoo_model", lambda name: {NAME: detector}[name])
    return detector


@pytest.fixture
def dataset(drive, dataset_name, tmp_path):
    """The car that is longest near the sensor has no label."""
    boxes = drive.boxes
    near = (drive.class_names() == "car") & (np.hypot(*boxes.shape[:, :2].T) < 20)
    scene = replace(drive, boxes=boxes.take(boxes.identity != np.bincount(boxes.identity[near]).argmax()))
    return ingest_scenes([scene], dataset_name, media_dir=tmp_path, progress=False)


def run(dataset, **options):
    return fixy.compute_fixy(dataset, None, progress=False, **LAYOUT, **options)


def missed(results):
    return results.findings.where(kinds="missing_track").sorted_by("score")[0]


def test_a_few_pictures_confirm_a_missed_car_and_are_not_looked_at_again(dataset, detector):
    alone = run(dataset)
    before, model = missed(alone), alone.model

    audit = Audit(dataset, None, camera_model=NAME, **LAYOUT)
    fractions = [step.fraction for step in audit]
    after, calls = missed(audit.results), detector.calls
    assert fractions == sorted(fractions) and fractions[-1] == 1
    assert 0 < calls <= 12 and after.sample_id == before.sample_id
    assert after.score > max(before.score, 0.85)

    assert missed(audit.results.rerun(progress=False)).score == after.score
    assert missed(run(dataset, camera_model=NAME, model=model)).score > 0.85
    assert detector.calls == calls


def test_what_cannot_run_is_refused_before_anything_is_written(dataset, detector, monkeypatch):
    fields = set(dataset.get_field_schema())
    with pytest.raises(fixy.FixyError, match="no-such-model"):
        run(dataset, camera_model="no-such-model")
    monkeypatch.setattr(camera_model, "find_spec", lambda name: name != "timm")
    with pytest.raises(fixy.FixyError, match=r"pip install .*timm"):
        run(dataset, camera_model="maker/detector")
    assert set(dataset.get_field_schema()) == fields and not dataset.list_runs()

    lidar_only = dataset.select_group_slices(media_type="3d").clone()
    with pytest.raises(fixy.FixyError, match="images"):
        run(lidar_only, camera_model=NAME)
    lidar_only.delete()


@pytest.mark.slow
def test_damaged_pictures_are_named_and_the_audit_stands(dataset, detector):
    for path in dataset.select_group_slices(media_type="image").values("filepath"):
        with open(path, "rb") as whole:
            start = whole.read(700)
        dataset.select_group_slices(media_type="image").match({"filepath": path}).set_values(
            "filepath", [cut := path + ".cut.jpg"]
        )
        with open(cut, "wb") as damaged:
            damaged.write(start)
    results = run(dataset, camera_model=NAME)
    assert ".cut.jpg" in str(results.summary) and missed(results).score > 0.5
