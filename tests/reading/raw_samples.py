"""Small datasets from plain dicts, inserted raw since that is fifty times quicker than add_samples."""

import random
from datetime import datetime, timezone

import fiftyone as fo
from bson import ObjectId
from scipy.spatial.transform import Rotation

from fiftyone_fixy.dataset.reading import Layout, read_scene
from fiftyone_fixy.dataset.reading.planning import plan_scenes

FIELDS = {"scene_field": "scene", "time_field": "timestamp"}
FIELD_TYPES = {
    str: fo.StringField,
    int: fo.IntField,
    float: fo.FloatField,
    datetime: fo.DateTimeField,
    bytes: fo.ArrayField,
    list: fo.ListField,
    ObjectId: fo.ObjectIdField,
}


def box(x=10.0, y=0.0, label="car", **attributes):
    return {
        "_id": ObjectId(),
        "_cls": "Detection",
        "attributes": {},
        "tags": [],
        "label": label,
        "location": [x, y, 0.0],
        "dimensions": [4.0, 2.0, 1.5],
        "rotation": [0.0, 0.0, 0.0],
    } | attributes


def detections(*boxes):
    return {"_cls": "Detections", "detections": list(boxes)}


def transform(matrix, source="lidar", target="world"):
    return {
        "_cls": "StaticTransform",
        "translation": matrix[:3, 3].tolist(),
        "quaternion": Rotation.from_matrix(matrix[:3, :3]).as_quat().tolist(),
        "source_frame": source,
        "target_frame": target,
    }


def frames(count=6, scene="a", step=0.1, **fields):
    """One car, labelled and predicted in every frame. A callable field gets the frame's number."""
    return [
        {
            "filepath": f"/none/{scene}/{n}.pcd",
            "scene": scene,
            "timestamp": n * step,
            "ground_truth": detections(box(10.0 + n, index=1)),
            "predictions": detections(box(10.1 + n, confidence=0.9)),
        }
        | {name: value(n) if callable(value) else value for name, value in fields.items()}
        for n in range(count)
    ]


def store(name, samples, media_type="point-cloud", slices=None):
    """A dataset of these samples, in shuffled order. With `slices`, the first of them is active."""
    dataset = fo.Dataset(name)
    if slices:
        dataset.add_group_field("group", default=next(iter(slices)))
        for slice_name, media in slices.items():
            dataset.add_group_slice(slice_name, media)
    else:
        dataset.media_type = media_type
    examples = {key: value for sample in samples for key, value in sample.items() if value is not None}
    for key in examples.keys() - {"_id", "filepath", "group", "tags"}:
        _declare(dataset, key, examples[key])

    rng, now = random.Random(0), datetime.now(timezone.utc)
    for sample in samples:
        sample.setdefault("_id", ObjectId())
    common = {"tags": [], "_dataset_id": dataset._doc.id, "created_at": now, "last_modified_at": now}
    dataset._sample_collection.insert_many(
        common
        | {"_rand": rng.random(), "_media_type": slices[sample["group"]["name"]] if slices else media_type}
        | sample
        for sample in rng.sample(samples, len(samples))
    )
    return dataset


def with_cameras(samples, lidar="lidar"):
    """Puts each sample in a group with a camera image, which has 2D boxes under the same field name."""
    cameras = []
    for sample in samples:
        sample["group"] = {"_id": ObjectId(), "_cls": "Group", "name": lidar}
        flat = {"_id": ObjectId(), "_cls": "Detection", "label": "car", "bounding_box": [0.1, 0.1, 0.2, 0.2]}
        cameras.append(
            {key: sample[key] for key in ("scene", "timestamp")}
            | {"filepath": sample["filepath"] + ".jpg", "group": sample["group"] | {"name": "camera"}}
            | {"ground_truth": detections(flat)}
        )
    return samples + cameras


def plan(samples, **options):
    return plan_scenes(
        samples, Layout(**{"label_field": "ground_truth", "pred_fields": "predictions"} | FIELDS | options)
    )


def read(samples, **options):
    return [
        read_scene(samples._dataset._sample_collection, piece) for piece in plan(samples, **options).scenes
    ]


def _declare(dataset, name, value):
    def embedded(document):
        return {"embedded_doc_type": getattr(fo, document["_cls"])}

    if isinstance(value, dict):
        dataset.add_sample_field(name, fo.EmbeddedDocumentField, **embedded(value))
    elif isinstance(value, list) and isinstance(value[0], dict):
        dataset.add_sample_field(name, fo.ListField, subfield=fo.EmbeddedDocumentField, **embedded(value[0]))
    else:
        dataset.add_sample_field(name, FIELD_TYPES[type(value)])
