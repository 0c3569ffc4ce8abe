"""Every form of the same drives reads as the same scenes and gives the same findings through compute_fixy."""

from collections import Counter

import numpy as np
import pytest
from drive_forms import (
    FORMS,
    LABELS,
    POSED,
    SLICES,
    UNNAMED,
    UTM,
    boxes_of,
    clean_samples,
    drives,
    move_to_world,
)
from raw_samples import FIELDS, box, detections, frames, read, store, with_cameras

from fiftyone_fixy import FixyError, compute_fixy
from fiftyone_fixy.dataset.reading.poses import pose_matrix
from fiftyone_fixy.geometry import YAW, wrap_angle


def audit(samples, **options):
    return compute_fixy(samples, progress=False, **options)


def summarised(findings, min_score=0.0):
    """Scores by what was found where. Label ids differ between forms, but sample ids do not."""
    found = sorted(
        (f.scene, f.frames, f.kind, f.sample_id, len(f.boxes), f.score)
        for f in findings
        if f.score >= min_score
    )
    return [entry[:-1] for entry in found], [entry[-1] for entry in found]


def assert_same(findings, expected):
    (found, scores), (wanted, wanted_scores) = summarised(findings), summarised(expected)
    assert found == wanted
    np.testing.assert_allclose(scores, wanted_scores, atol=1e-3)


def assert_clean_scenes(scenes):
    assert [scene.name for scene in scenes] == [drive.name for drive in drives()]
    for scene, drive in zip(scenes, drives(), strict=True):
        frames, boxes = scene.frames, scene.boxes
        assert scene.sequential and not scene.in_world and frames.in_view.all() and boxes.in_view.all()
        assert list(frames.sample_id) == list(drive.frames.sample_id)
        np.testing.assert_allclose(np.diff(frames.time_s), 0.1, atol=1e-6)
        np.testing.assert_allclose(ego_motion(scene), ego_motion(drive), atol=1e-6)

        clean = drive.boxes.take(np.lexsort([drive.boxes.source, drive.boxes.frame]))
        np.testing.assert_allclose(boxes.shape[:, :YAW], clean.shape[:, :YAW], atol=1e-6)
        np.testing.assert_allclose(wrap_angle(boxes.shape[:, YAW] - clean.shape[:, YAW]), 0, atol=1e-6)
        np.testing.assert_array_equal(boxes.confidence, clean.confidence)
        assert [scene.classes[c] for c in boxes.class_code] == [drive.classes[c] for c in clean.class_code]
        same_track = {*zip(boxes.identity, clean.identity, strict=True)}
        assert len(same_track) == len(set(boxes.identity)) == len(set(clean.identity))


def ego_motion(scene):
    poses = scene.frames.world_from_frame
    return np.linalg.solve(poses[0], poses)


@pytest.fixture(scope="module")
def clean(database):
    dataset = store(None, clean_samples())
    findings = list(audit(dataset, **POSED).findings)
    dataset.delete()
    assert len({finding.kind for finding in findings if finding.score > 0.5}) >= 3
    return findings


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_findings(form, clean, dataset_name):
    samples, options = FORMS[form](dataset_name, clean_samples())
    assert_clean_scenes([stored.scene for stored in read(samples, **options)])
    findings = list(audit(samples, **options).findings)

    assert_same(findings, clean)
    for finding in findings:
        wanted = (f for f in clean if (f.kind, f.sample_id) == (finding.kind, finding.sample_id))
        pose = np.eye(4)
        if form.startswith("world"):
            pose = pose_matrix(samples[finding.sample_id].pose.to_dict())
        assert min(np.linalg.norm(pose @ [*f.location, 1] - [*finding.location, 1]) for f in wanted) < 1e-3


def number_within(samples, group):
    """Replaces each label's index by its number among the labels of one group."""
    numbers = {}
    for sample, each in boxes_of(samples, LABELS):
        seen = numbers.setdefault(group(sample, each), {})
        each["index"] = seen.setdefault(each["index"], len(seen) + 1)
    return samples


def test_an_index_for_each_class_gives_the_same_findings(dataset_name):
    def samples():
        # A track that changes class has no one number under this scheme, so each takes its first class.
        made, first = clean_samples(), {}
        for sample, each in boxes_of(made, LABELS):
            each["label"] = first.setdefault((sample["scene"], each["index"]), each["label"])
        return made

    by_class = number_within(samples(), lambda sample, each: (sample["scene"], each["label"]))
    expected = audit(store(dataset_name, samples()), **POSED).findings
    assert_same(audit(store(f"{dataset_name}-2", by_class), **POSED).findings, expected)


@pytest.mark.slow
def test_an_index_for_each_frame_is_as_good_as_no_ids(clean, dataset_name):
    nameless = clean_samples()
    for _, each in boxes_of(nameless, LABELS):
        del each["index"]
    by_frame = number_within(clean_samples(), lambda sample, _: sample["filepath"])
    without_ids = list(audit(store(dataset_name, nameless), **POSED).findings)

    assert_same(audit(store(f"{dataset_name}-2", by_frame), **POSED).findings, without_ids)
    sure = Counter((f.scene, f.kind) for f in clean if f.score > 0.8 and f.kind != "id_switch")
    assert not sure - Counter((f.scene, f.kind) for f in without_ids)


@pytest.mark.parametrize(
    "rename",
    [str.upper, {"car": "汽车", "truck": "грузовик", "cyclist": "ποδηλάτης", "pedestrian": "Fußgänger"}.get],
)
def test_class_names_may_differ_in_case_or_script(rename, clean, dataset_name):
    samples = clean_samples()
    for _, each in boxes_of(samples, LABELS):
        each["label"] = rename(each["label"])
    assert_same(audit(store(dataset_name, samples), **POSED).findings, clean)


def test_no_rotation_is_a_rotation_of_zero(dataset_name):
    zeros, absent = clean_samples(), clean_samples()
    for (_, first), (_, second) in zip(boxes_of(zeros), boxes_of(absent), strict=True):
        first["rotation"] = [0.0, 0.0, 0.0]
        del second["rotation"]
    expected = audit(store(dataset_name, zeros), **POSED).findings
    assert_same(audit(store(f"{dataset_name}-2", absent), **POSED).findings, expected)


def test_key_frames_give_the_same_findings_with_none_or_empty_between(dataset_name):
    def findings(name, between):
        samples = [s | {"ground_truth": between} if s["frame"] % 5 else s for s in clean_samples()]
        return list(audit(store(name, samples), **POSED).findings), {
            str(s["_id"]) for s in samples if not s["frame"] % 5
        }

    with_none, key_frames = findings(dataset_name, None)
    assert with_none and {finding.sample_id for finding in with_none} <= key_frames
    assert_same(findings(f"{dataset_name}-2", detections())[0], with_none)


def without_some_poses(samples):
    return [
        sample | {"pose": None} if sample["scene"] == "drive-001" else sample for sample in samples
    ], POSED


@pytest.mark.slow
@pytest.mark.parametrize(
    "reduce",
    [
        lambda samples: (samples, FIELDS),
        without_some_poses,
        lambda samples: (move_to_world(samples, UTM), FIELDS),
        lambda samples: ([s for s in samples if s["frame"] not in (4, 17, 18)], POSED),
    ],
    ids=["no poses", "no poses in one scene", "world boxes and no poses", "dropped frames"],
)
def test_less_information_still_gives_the_plain_findings(reduce, clean, dataset_name):
    samples, options = reduce(clean_samples())
    findings = list(audit(store(dataset_name, samples), **options).findings)

    def kinds(found, min_score):
        return Counter((f.scene, f.kind) for f in found if f.score > min_score)

    assert not kinds(clean, 0.8) - kinds(findings, 0)
    assert not kinds(findings, 0.8) - kinds(clean, 0)


def test_frames_alone_are_checked_and_the_summary_says_so(dataset_name):
    results = audit(store(dataset_name, clean_samples()), **UNNAMED)

    assert "Only the per-frame checks ran" in str(results.summary)
    assert results.findings and all(len({ref.sample_id for ref in f.boxes}) == 1 for f in results.findings)


@pytest.mark.parametrize("view", [lambda d: d, lambda d: d.group_by("scene", order_by="timestamp")])
def test_cameras_get_nothing_but_their_place_in_the_queue(view, dataset_name):
    dataset = store(dataset_name, with_cameras(clean_samples()), slices=SLICES)
    cameras = list(dataset._sample_collection.find({"group.name": "camera"}))
    audit(view(dataset), **POSED)

    assert dataset.group_slice == "camera"
    assert list(dataset._sample_collection.find({"group.name": "camera"}, {"fixy_queue_score": 0})) == cameras
    camera, lidar = (
        dataset.select_group_slices(s).values(["group.id", "fixy_queue_score"]) for s in ("camera", "lidar")
    )
    assert sorted(zip(*camera, strict=True)) == sorted(zip(*lidar, strict=True))
    assert None not in dataset.select_group_slices("lidar").values("fixy_score")


def test_none_yields_no_missing_finding_but_an_empty_frame_is_lost(dataset_name):
    samples = clean_samples()
    unlabelled = {str(sample["_id"]) for sample in samples[5:9]}
    for sample in samples[5:8]:
        sample["ground_truth"] = None
    del samples[8]["ground_truth"], samples[8]["predictions"]
    samples[20]["ground_truth"] = detections()
    findings = list(audit(store(dataset_name, samples), **POSED).findings)

    missing = [finding for finding in findings if finding.kind.startswith("missing")]
    assert not unlabelled & {place.sample_id for f in missing for place in (f, *f.proposals)}
    assert [f.sample_id for f in findings if f.kind == "bad_frame"] == [str(samples[20]["_id"])]


def test_broken_boxes_change_no_finding(clean, dataset_name):
    samples = clean_samples()
    for sample in samples[::4]:
        sample["ground_truth"]["detections"][:0] = [
            box(location=[-1000, -1000, -1000], dimensions=[-1, -1, -1]),
            box(location=[float("nan"), 0, 0]),
            box(location=None, dimensions=None, bounding_box=[0, 0, 1, 1]),
        ]
    results = audit(store(dataset_name, samples), **POSED)

    assert_same(results.findings, clean)
    assert results.summary.counts.items() >= {"broken boxes skipped": 30, "2D boxes skipped": 15}.items()


def test_a_scene_over_16_mb_completes(dataset_name):
    def row_of_cars(**attributes):
        return lambda _: detections(*(box(8.0 * n, note="x" * 10_000, **attributes) for n in range(30)))

    dataset = store(
        dataset_name, frames(30, ground_truth=row_of_cars(), predictions=row_of_cars(confidence=0.9))
    )
    assert dataset.stats()["samples_bytes"] > 16 * 2**20
    audit(dataset.group_by("scene", order_by="timestamp"))

    assert dataset.count("predictions.detections.fixy_score") == 900


def test_a_refusal_writes_nothing(dataset_name):
    dataset = store(dataset_name, frames(timestamp=lambda n: n))
    before = list(dataset._sample_collection.find()), dataset.get_field_schema(flat=True).keys()
    with pytest.raises(FixyError, match="fps"):
        audit(dataset, **FIELDS)

    assert (list(dataset._sample_collection.find()), dataset.get_field_schema(flat=True).keys()) == before
    assert not dataset.list_runs()
