"""The same simulated drives, written in every form that users keep them in.

A form takes a dataset name and the clean samples, and gives what to pass: (samples, keywords).
"""

from datetime import datetime, timedelta
from functools import cache

import fiftyone as fo
import numpy as np
from bson import ObjectId
from fiftyone import ViewField as F
from fiftyone.core.utils import serialize_numpy_array
from fiftyone.utils.kitti import _normalize_3d_detections
from raw_samples import FIELDS, box, detections, store, transform, with_cameras
from scipy.spatial.transform import Rotation

from fiftyone_fixy.dataset.reading.poses import pose_matrix
from fiftyone_fixy.demo import simulate_drives
from fiftyone_fixy.evaluation import plant_errors
from fiftyone_fixy.geometry import transform_boxes

FORMS = {}
POSED = FIELDS | {"pose_field": "pose"}
SLICES = {"camera": "image", "lidar": "point-cloud"}
EPOCH_S = 1_700_000_000


def rigid(xyz_angles, translation):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("xyz", xyz_angles).as_matrix(), translation
    return matrix


EGO_FROM_LIDAR = rigid([0.01, -0.02, -np.pi / 2], [0.9, 0.0, 1.8])
UTM = rigid([0, 0, 0], [456_000.0, 5_428_000.0, 110.0])


@cache
def drives():
    clean = simulate_drives(2, seed=3, frames=30, objects=12, lidar=False)
    return [plant_errors(scene, seed=1, rate=0.4)[0] for scene in clean]


def clean_samples():
    samples = []
    for scene in drives():
        boxes = scene.boxes
        for frame, sample_id in enumerate(scene.frames.sample_id):
            fields = {source.field: detections() for source in scene.sources}
            for row in np.flatnonzero(boxes.frame == frame):
                source, shape = scene.sources[boxes.source[row]], boxes.shape[row].tolist()
                own = (
                    {"index": int(boxes.identity[row])}
                    if source.human
                    else {"confidence": float(boxes.confidence[row])}
                )
                placed = {"location": shape[:3], "dimensions": shape[3:6], "rotation": [0.0, 0.0, shape[6]]}
                label = scene.classes[boxes.class_code[row]]
                fields[source.field]["detections"].append(box(label=label, **placed, **own))
            samples.append(
                {
                    "_id": ObjectId(sample_id),
                    "filepath": f"/none/{scene.name}/{frame}.pcd",
                    "scene": scene.name,
                    "frame": frame,
                    "timestamp": frame / 10,
                    "pose": transform(scene.frames.world_from_frame[frame]),
                    **fields,
                }
            )
    return samples


def boxes_of(samples, fields=("ground_truth", "predictions")):
    return [(sample, b) for sample in samples for field in fields for b in sample[field]["detections"]]


def form(function):
    FORMS[function.__name__] = function
    return function


def view_form(name, view, grouped=False, **options):
    def build(dataset_name, samples):
        dataset = (
            store(dataset_name, with_cameras(samples), slices=SLICES)
            if grouped
            else store(dataset_name, samples)
        )
        return view(dataset), POSED | options

    FORMS[name] = build


def field_form(name, field, value, **options):
    def build(dataset_name, samples):
        return store(dataset_name, [sample | {field: value(sample)} for sample in samples]), POSED | options

    FORMS[name] = build


def box_form(name, edit, fields=("ground_truth", "predictions"), **options):
    def build(dataset_name, samples):
        for sample, each in boxes_of(samples, fields):
            edit(each, sample)
        return store(dataset_name, samples), POSED | options

    FORMS[name] = build


# Layouts

UNNAMED = {"scene_field": None, "time_field": None}


@form
def media_3d(name, samples):
    return store(name, [s | {"filepath": s["filepath"][:-3] + "fo3d"} for s in samples], "3d"), POSED


view_form("sorted_view", lambda d: d.sort_by("frame", reverse=True).limit(1000))
view_form(
    "filtered_view", lambda d: d.shuffle(seed=1).filter_labels("predictions", F("confidence") > 0, False)
)
view_form("view_without_the_fields", lambda d: d.select_fields(["ground_truth", "predictions"]))
view_form("camera_slice_active", lambda d: d, grouped=True)
view_form("matched_on_the_camera_slice", lambda d: d.match(F("frame").exists(False)), grouped=True)
view_form("lidar_slice_selected", lambda d: d.select_group_slices("lidar"), grouped=True)
view_form("dynamic_groups", lambda d: d.group_by("scene", order_by="timestamp"), **UNNAMED)
view_form("dynamic_groups_of_a_sorted_view", lambda d: d.sort_by("timestamp").group_by("scene"), **UNNAMED)
view_form("dynamic_groups_by_frame", lambda d: d.group_by("scene", order_by="frame"), fps=10, **UNNAMED)
view_form("dynamic_groups_by_file", lambda d: d.group_by("scene", order_by="filepath"), fps=10, **UNNAMED)
view_form("dynamic_groups_by_expression", lambda d: d.group_by(F("scene").lower()), scene_field=None)
view_form(
    "dynamic_groups_of_groups", lambda d: d.group_by("scene", order_by="timestamp"), grouped=True, **UNNAMED
)

# Time

field_form(
    "datetimes", "timestamp", lambda s: datetime(2024, 5, 1) + timedelta(milliseconds=100 * s["frame"])
)
field_form("epoch_seconds", "timestamp", lambda s: EPOCH_S + s["frame"] / 10)
field_form("milliseconds", "timestamp", lambda s: 100 * s["frame"])
field_form("microseconds", "timestamp", lambda s: EPOCH_S * 10**6 + s["frame"] * 10**5)
field_form("nanoseconds", "timestamp", lambda s: EPOCH_S * 10**9 + s["frame"] * 10**8)
field_form("frame_numbers", "timestamp", lambda s: s["frame"], fps=10)
field_form("a_clock_that_sticks", "timestamp", lambda s: (s["frame"] - (s["frame"] in (7, 29))) / 10)
field_form("a_clock_that_runs_ahead", "timestamp", lambda s: (s["frame"] + (s["frame"] in (0, 12))) / 10)


@form
def a_frame_stored_twice(name, samples):
    return store(name, [*samples, samples[5] | {"_id": ObjectId("f" * 24)}]), POSED


# Poses

field_form("pose_arrays", "pose", lambda s: serialize_numpy_array(pose_matrix(s["pose"])))
field_form("pose_lists", "pose", lambda s: pose_matrix(s["pose"]).tolist())
field_form("pose_rows_of_12", "pose", lambda s: pose_matrix(s["pose"])[:3].ravel().tolist())
field_form("utm_poses", "pose", lambda s: transform(UTM @ pose_matrix(s["pose"])))
field_form(
    "inverted_poses", "pose", lambda s: transform(np.linalg.inv(pose_matrix(s["pose"])), "world", "lidar")
)


def ego_pose(sample):
    return transform(pose_matrix(sample["pose"]) @ np.linalg.inv(EGO_FROM_LIDAR), "ego")


def mount(dataset, **ego_from_sensors):
    for sensor, matrix in ego_from_sensors.items():
        dataset.add_static_transform(fo.StaticTransform.from_matrix(matrix, sensor, "ego"))
    return dataset


field_form(
    "a_chain_on_each_sample", "pose", lambda s: [transform(EGO_FROM_LIDAR, "lidar", "ego"), ego_pose(s)]
)


@form
def static_transforms(name, samples):
    dataset = store(name, [sample | {"pose": ego_pose(sample)} for sample in samples])
    return mount(dataset, top=EGO_FROM_LIDAR, cam_front=np.eye(4)), POSED


@form
def static_transforms_by_slice(name, samples):
    samples = with_cameras([sample | {"pose": ego_pose(sample)} for sample in samples])
    return mount(store(name, samples, slices=SLICES), lidar=EGO_FROM_LIDAR, lidar_rear=np.eye(4)), POSED


@form
def boxes_in_the_ego_frame(name, samples):
    dataset = store(
        name, [sample | {"pose": transform(pose_matrix(sample["pose"]), "ego")} for sample in samples]
    )
    return mount(dataset, lidar=EGO_FROM_LIDAR), POSED


@form
def calibration_on_each_sample(name, samples):
    calibration = transform(EGO_FROM_LIDAR, "lidar", "ego")
    return store(name, [s | {"pose": ego_pose(s), "calibration": calibration} for s in samples]), POSED


def move_to_world(samples, origin):
    for sample in samples:
        sample["pose"] = transform(origin @ pose_matrix(sample["pose"]))
    for sample, each in boxes_of(samples):
        shape = np.array([[*each["location"], *each["dimensions"], each["rotation"][2]]])
        *location, _, _, _, yaw = transform_boxes(shape, pose_matrix(sample["pose"]))[0].tolist()
        each.update(location=location, rotation=[0.0, 0.0, yaw])
    return samples


@form
def world_boxes(name, samples):
    return store(name, move_to_world(samples, np.eye(4))), POSED


@form
def world_boxes_in_utm(name, samples):
    return store(name, move_to_world(samples, UTM @ rigid([0.02, 0.03, 1.0], [0, 0, 0]))), POSED


# Boxes and ids


def as_quaternion(each, _):
    each.update(
        quaternion=Rotation.from_euler("XYZ", each["rotation"]).as_quat().tolist(), rotation=[0.0, 0.0, 1.0]
    )


def on_its_side(each, _):
    length, width, height = each["dimensions"]
    turn = Rotation.from_euler("z", each["rotation"][2]) * Rotation.from_euler("x", np.pi / 2)
    each.update(dimensions=[length, height, width], quaternion=turn.as_quat().tolist())


def as_kitti_zoo(each, _):
    """Through FiftyOne's own converter, from the box as a KITTI label file would give it."""
    (x, y, z), (length, width, height) = each["location"], each["dimensions"]
    label = fo.Detection(
        label="Car",
        location=[x, height / 2 - z, y],
        dimensions=[height, width, length],
        rotation=[0, -each["rotation"][2], 0],
    )
    (converted,) = _normalize_3d_detections(fo.Detections(detections=[label])).detections
    each.update({name: list(converted[name]) for name in ("location", "dimensions", "rotation")})


def as_instance(each, sample):
    track = f"{sample['scene'][-3:]}{each.pop('index'):021d}"
    each["instance"] = {"_id": ObjectId(track), "_cls": "Instance"}


def with_an_instance_a_frame(each, _):
    each["instance"] = {"_id": ObjectId(), "_cls": "Instance"}


def in_attributes(each, _):
    each["attributes"] = {"object": {"_cls": "CategoricalAttribute", "value": f"#{each.pop('index')}"}}


LABELS = ("ground_truth",)
box_form("quaternions", as_quaternion)
box_form("axes_swapped_by_the_rotation", on_its_side)
box_form(
    "euler_angles_past_a_turn", lambda b, _: b.update(rotation=[np.pi, np.pi, b["rotation"][2] + 3 * np.pi])
)
box_form("kitti_zoo_axes", as_kitti_zoo, LABELS)
box_form("instances", as_instance, LABELS)
box_form("instances_that_only_link_slices", with_an_instance_a_frame, LABELS)
box_form("track_id", lambda b, _: b.update(track_id=f"t{b['index']}", index=0), LABELS)
box_form("a_named_attribute", lambda b, _: b.update(uuid=str(b.pop("index"))), LABELS, id_attr="uuid")
box_form("a_named_attribute_in_the_dict", in_attributes, LABELS, id_attr="object")
