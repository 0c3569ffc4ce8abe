"""Small audited datasets whose names would break a careless page, query or spreadsheet."""

from dataclasses import replace

import fiftyone as fo
from PIL import Image

from fiftyone_fixy import compute_fixy
from fiftyone_fixy.dataset.ingest import ingest_scenes
from fiftyone_fixy.demo import Detector, simulate_drive
from fiftyone_fixy.evaluation import plant_errors
from fiftyone_fixy.scene import Finding

SCRIPT = "<script>window.hacked=1</script>"
SCENES = (f"$x {SCRIPT}", "=1+1")
CLASSES = ("=1+1", "$x", "$y$ cyclist", SCRIPT)
LAYOUT = {"scene_field": "scene", "time_field": "timestamp", "pose_field": "pose"}


def make_drives(name, folder):
    """Returns the dataset and its planted errors. It has a second detector, `other`."""
    scenes, errors = [], []
    for seed, scene_name in enumerate(SCENES):
        detectors = Detector(), Detector("other", noise_m=0.13, miss_rate=0.1)
        clean = simulate_drive(seed, scene_name, frames=30, objects=24, range_m=35, detectors=detectors)
        scene, planted = plant_errors(clean, seed, rate=0.45)
        scenes.append(replace(scene, classes=CLASSES))
        errors += planted
    return ingest_scenes(scenes, name, media_dir=folder), errors


def audit(samples, pred_field="predictions", **options):
    return compute_fixy(samples, pred_field, **LAYOUT | options, progress=False, num_workers=1)


def grouped_copy(flat, name, folder):
    """The same drives as the `lidar` slice of a dataset that opens on a camera."""
    Image.new("RGB", (64, 48), "grey").save(folder / "camera.png")
    dataset = fo.Dataset(name, persistent=True)
    dataset.add_group_field("group", default="camera")
    samples = []
    for sample in flat.select_fields([*LAYOUT.values(), "ground_truth", "predictions"]):
        group = fo.Group()
        values = {field: sample[field] for field in (*LAYOUT.values(), "ground_truth", "predictions")}
        samples.append(fo.Sample(str(folder / "camera.png"), group=group.element("camera")))
        samples.append(fo.Sample(sample.filepath, group=group.element("lidar"), **values))
    dataset.add_samples(samples, progress=False)
    return dataset


def users_data(dataset):
    """Every sample's tags and labels, as stored."""
    return list(dataset._sample_collection.find({}, ["tags", "ground_truth", "predictions"]).sort("_id"))


def tagged(dataset, tag="relabel"):
    """The ids of the samples, and of the boxes, that have the tag."""
    samples = users_data(dataset)
    fields = [
        sample[field] for sample in samples for field in ("ground_truth", "predictions") if field in sample
    ]
    boxes = {str(box["_id"]) for field in fields for box in field["detections"] if tag in box["tags"]}
    return {str(sample["_id"]) for sample in samples if tag in sample["tags"]}, boxes


def first(review, kind):
    return review.queue(1, kinds=kind)[0]


def finding(name="f", **changes):
    """A finding that is in no dataset."""
    plain = Finding(
        id=name,
        kind="missing_track",
        score=0.5,
        reason="",
        scene="drive",
        track=name,
        label="car",
        boxes=(),
        sample_id="5",
        location=(10.0, 0.0, 0.0),
        dimensions=(4.4, 1.8, 1.5),
        yaw=0.0,
        time_s=0.5,
        span_s=(0.0, 1.0),
        frames=(0, 10),
        priority=changes.get("score", 0.5),
    )
    return replace(plain, **changes)
