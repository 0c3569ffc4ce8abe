"""Boxes, ids and fields as they really are: missing, broken, huge, or changed since planning."""

from collections import Counter
from dataclasses import replace

import bson
import fiftyone as fo
import numpy as np
import pytest
from drive_forms import FORMS, boxes_of, clean_samples
from hypothesis import given
from hypothesis import strategies as st
from raw_samples import box, detections, frames, plan, read, store
from scipy.spatial.transform import Rotation

from fiftyone_fixy.dataset.reading import read_scene, read_shapes
from fiftyone_fixy.dataset.reading.shapes import Axes
from fiftyone_fixy.geometry import YAW, wrap_angle
from fiftyone_fixy.scene import NO_IDENTITY, BoxRef, Finding, Proposal
from fiftyone_fixy.tracking.coverage import covered_frames

NAN = float("nan")


def test_none_empty_and_missing_fields_differ(dataset_name):
    samples = frames()
    samples[1]["ground_truth"] = detections()
    samples[2]["ground_truth"] = None
    samples[3]["predictions"] = {"_cls": "Detections"}
    del samples[4]["ground_truth"], samples[4]["predictions"]
    (stored,) = read(store(dataset_name, samples))

    assert stored.scene.frames.known.T.tolist() == [[1, 1, 0, 1, 0, 1], [1, 1, 1, 1, 0, 1]]
    assert stored.scene.boxes.frame.tolist() == [0, 0, 1, 2, 3, 5, 5]
    assert stored.counts == {"frames not labelled yet": 2}


@pytest.mark.parametrize("between", [None, detections()])
def test_frames_between_key_frames_are_not_labelled(between, dataset_name):
    samples = frames(17, ground_truth=lambda n: between if n % 5 else detections(box(index=1)))
    (stored,) = read(store(dataset_name, samples))
    assert np.flatnonzero(covered_frames(stored.scene, Counter())[:, 0]).tolist() == [0, 5, 10, 15]


def test_a_few_stray_labels_are_not_key_frames(dataset_name):
    samples = frames(20, ground_truth=lambda n: detections(*[box()] * (n in (1, 3, 9, 19))))
    assert covered_frames(read(store(dataset_name, samples))[0].scene, Counter())[:, 0].all()


def test_broken_boxes_are_skipped_and_counted(dataset_name):
    broken = [
        box(location=[-1000, -1000, -1000], dimensions=[-1, -1, -1]),
        box(location=[NAN, 0, 0]),
        box(location=[1e300, 0, 0]),
        box(location=[1.0, 2.0]),
        box(location="here"),
        box(dimensions=[4, 2, -1.5]),
        box(dimensions=[4, None, 1.5]),
        box(rotation=[0, 0, float("inf")]),
        box(quaternion=[0, 0, 0, 0], label="only broken"),
    ]
    flat = box(location=None, dimensions=[], bounding_box=[0, 0, 1, 1])
    samples = frames()
    samples[1]["ground_truth"]["detections"][:0] = [*broken, flat]
    (stored,) = read(store(dataset_name, samples))

    assert stored.counts == {"broken boxes skipped": 9, "2D boxes skipped": 1}
    assert len(stored.scene.boxes) == 12 and stored.scene.classes == ("car",)
    assert stored.position.tolist() == [0, 0, 10, *[0] * 9]
    assert stored.skipped == [(1, 0, n, each["_id"]) for n, each in enumerate([*broken, flat])]


def test_optional_attributes_may_be_anything(dataset_name):
    boxes = [
        box(rotation=None, label=None, confidence="high", index=-1),
        box(rotation=[], label="Fußgänger", confidence=float("inf"), index=[1], ignore=True),
        box(label="汽车", confidence=-3, index=NAN, ignore="false"),
        box(index=7.0, attributes={"ignore": {"_cls": "BooleanAttribute", "value": True}}),
        box(index=7, ignore=0),
    ]
    (stored,) = read(store(dataset_name, frames(1, ground_truth=detections(*boxes))), pred_fields=None)
    scene = stored.scene

    assert [scene.classes[c] for c in scene.boxes.class_code] == [
        "unnamed",
        "Fußgänger",
        "汽车",
        "car",
        "car",
    ]
    assert scene.boxes.shape[:, YAW].tolist() == [0] * 5
    np.testing.assert_array_equal(scene.boxes.confidence, [NAN, NAN, -3, NAN, NAN])
    assert scene.boxes.identity.tolist() == [NO_IDENTITY] * 3 + [0, 0]
    assert scene.boxes.ignored.tolist() == [False, True, False, True, False]


def test_equal_ids_of_two_sources_are_different_tracks(dataset_name):
    (stored,) = read(store(dataset_name, frames(2, predictions=lambda n: detections(box(index=1)))))
    assert stored.scene.boxes.identity.tolist() == [0, 1, 0, 1]


def test_samples_as_fiftyone_itself_saves_them(dataset_name):
    instance, pose = fo.Instance(), np.eye(4)
    pose[:3, 3] = 5, 6, 7
    turned = Rotation.from_euler("z", 0.5).as_quat()
    dataset = fo.Dataset(dataset_name)
    for n in range(3):
        car = fo.Detection(
            label="car",
            location=np.array([9.0, n, 0]),
            dimensions=(4, 2, 1),
            quaternion=turned,
            instance=instance,
        )
        nested = fo.DynamicEmbeddedDocument(scene=3, boxes=fo.Detections(detections=[car]))
        dataset.add_sample(fo.Sample(f"{n}.pcd", timestamp=n / 2, pose=pose, log=nested), dynamic=True)
    options = {
        "label_field": "log.boxes",
        "pred_fields": None,
        "scene_field": "log.scene",
        "pose_field": "pose",
    }
    (stored,) = read(dataset, **options)

    assert stored.scene.name == "3" and stored.id_attr == "instance"
    np.testing.assert_allclose(stored.scene.boxes.shape, [[9, n, 0, 4, 2, 1, 0.5] for n in range(3)])
    np.testing.assert_array_equal(stored.scene.frames.world_from_frame, [pose] * 3)
    assert stored.last_modified_at == dataset.values("last_modified_at")


@pytest.mark.slow
def test_a_scene_over_16_mb_is_read(dataset_name):
    def predictions(_):
        return detections(*(box(float(n), label="c" * 1000, confidence=0.5) for n in range(500)))

    samples = frames(45, predictions=predictions)
    assert sum(len(bson.encode(sample)) for sample in samples) > 16 * 2**20
    view = store(dataset_name, samples).group_by("scene", order_by="timestamp")
    (stored,) = read(view.filter_labels("predictions", fo.ViewField("location")[0] < 100))

    assert np.bincount(stored.scene.boxes.frame).tolist() == [501] * 45
    assert stored.scene.boxes.in_view.sum() == 101 * 45
    assert stored.scene.boxes.identity.max() == 0


@pytest.mark.parametrize("deleted", [[2], range(6)])
def test_samples_deleted_after_planning_are_counted(deleted, dataset_name):
    samples = frames()
    dataset = store(dataset_name, samples)
    (piece,) = plan(dataset).scenes
    dataset.delete_samples([str(samples[n]["_id"]) for n in deleted])
    stored = read_scene(dataset._sample_collection, piece)

    assert stored.sample_ids == [sample["_id"] for n, sample in enumerate(samples) if n not in deleted]
    assert len(stored.scene.boxes) == 2 * len(stored.scene.frames)
    assert stored.counts == {"samples deleted during the run": len(deleted)}


@pytest.mark.parametrize(
    ("form", "kept"),
    [
        ("world_boxes_in_utm", ["index"]),
        ("kitti_zoo_axes", ["index"]),
        ("quaternions", ["index", "quaternion"]),
        ("instances", ["instance"]),
        ("a_named_attribute", ["uuid"]),
    ],
)
def test_a_box_finds_its_way_back(form, kept, dataset_name):
    samples = clean_samples()
    dataset, options = FORMS[form](dataset_name, samples)
    stored = read(dataset, **options)[0]
    scene = stored.scene
    row = np.flatnonzero(scene.human)[-1]
    sample_id, shape = scene.frames.sample_id[scene.boxes.frame[row]], scene.boxes.shape[row]
    ref = BoxRef(sample_id, "ground_truth", str(scene.boxes.label_id[row]))
    (original,) = (each for _, each in boxes_of(samples) if str(each["_id"]) == ref.label_id)
    place = {
        "sample_id": sample_id,
        "location": tuple(shape[:3]),
        "dimensions": tuple(shape[3:6]),
        "yaw": shape[6],
    }
    blank = Finding(**dict.fromkeys(Finding.__dataclass_fields__))
    proposal = Proposal("add", label="car", identity_from=ref, **place)

    finding = stored.restore(replace(blank, proposals=(proposal,), **place))
    attributes = stored.box_attributes(finding.proposals[0])

    np.testing.assert_allclose(finding.location[:2], original["location"][:2], rtol=0, atol=1e-6)
    for name in ("location", "dimensions"):
        np.testing.assert_allclose(attributes[name], original[name], rtol=0, atol=1e-6)
    assert abs(wrap_angle(read_shapes([attributes])[0][0, YAW] - read_shapes([original])[0][0, YAW])) < 1e-6
    assert attributes.keys() == {"label", "location", "dimensions", "rotation", *kept}
    assert attributes[kept[0]] == original[kept[0]]
    drawn = np.array([[*finding.location, *finding.dimensions, finding.yaw]])
    np.testing.assert_allclose(stored.to_sensor(sample_id, drawn)[0], shape, atol=1e-6)
    assert bson.encode(attributes)


sizes, angles = st.floats(0.1, 20), st.floats(-3, 3)


@given(st.tuples(angles, angles, angles, sizes, sizes, sizes, angles), st.booleans(), st.booleans())
def test_written_boxes_read_back(shape, kitti_zoo, quaternions):
    (read_back,), (usable,) = read_shapes([Axes(kitti_zoo, quaternions).attributes(np.array(shape))])
    assert usable
    np.testing.assert_allclose(read_back, shape, atol=1e-9)


@given(st.tuples(angles, angles, angles))
def test_euler_angles_equal_their_quaternion(euler):
    quaternion = Rotation.from_euler("XYZ", euler).as_quat().tolist()
    (first, second), _ = read_shapes([box(rotation=list(euler)), box(quaternion=quaternion)])
    np.testing.assert_allclose(first, second, atol=1e-9)


anything = st.recursive(
    st.none() | st.floats() | st.text(max_size=2) | st.binary(max_size=4), st.lists, max_leaves=5
)


@given(
    st.lists(st.dictionaries(st.sampled_from(["location", "dimensions", "rotation", "quaternion"]), anything))
)
def test_any_values_give_finite_boxes_or_none(oddities):
    shapes, usable = read_shapes([box(), *(box(**odd) for odd in oddities)])
    assert usable[0] and np.isfinite(shapes[usable]).all() and (shapes[usable, 3:6] > 0).all()
