"""Audits of simulated drives by their lidar."""

import json
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256

import numpy as np
import pytest

import fiftyone_fixy as fixy
from fiftyone_fixy.dataset.ingest import ingest_scenes
from fiftyone_fixy.demo import simulate_drive
from fiftyone_fixy.demo.detector import Detector
from fiftyone_fixy.engine import Model, Settings, fit, score_scene
from fiftyone_fixy.geometry import box_fit, footprint_iou, ground_position, half_angle, transform_boxes
from fiftyone_fixy.sensors import count_points, read_cloud, write_pcd
from fiftyone_fixy.witnesses import Statement, Witness, witness


@cache
def drive(seed=1, detectors=()):
    scene = simulate_drive(seed, frames=12, fps=2, objects=25, range_m=40, detectors=detectors)
    return replace(scene, load_points=cache(scene.load_points))


@cache
def model():
    return fit([drive(2), drive(3)], Settings()).model


def audit(scene, least=0.5):
    return [f for f in score_scene(scene, model(), Settings()).findings if f.score >= least]


def plainest(scene, label="car"):
    """The boxes of that class's track that spends longest near the sensor."""
    boxes = scene.boxes
    own = scene.human & (np.array(scene.classes)[boxes.class_code] == label)
    near = own & (np.hypot(*boxes.shape[:, :2].T) < 20)
    return scene.human & (boxes.identity == np.bincount(boxes.identity[near]).argmax())


def without(scene, rows):
    return replace(scene, boxes=scene.boxes.take(~rows))


def overlap(finding, scene, rows):
    """Of each proposed box with the true one, in the frames that have both."""
    true = dict(zip(scene.frames.sample_id[scene.boxes.frame[rows]], scene.boxes.shape[rows], strict=True))
    shared = [p for p in finding.proposals if p.sample_id in true]
    proposed = np.array([[*p.location, *p.dimensions, p.yaw] for p in shared]).reshape(-1, 7)
    return footprint_iou(proposed, np.array([true[p.sample_id] for p in shared]).reshape(-1, 7))


def in_frame(scene, shift):
    """The same drive, with its sensor at `shift`."""
    shape, load = scene.boxes.shape + np.pad(shift, (0, 4)), scene.load_points
    poses = scene.frames.world_from_frame.copy()
    poses[:, :3, 3] -= poses[:, :3, :3] @ shift
    frames, boxes = replace(scene.frames, world_from_frame=poses), replace(scene.boxes, shape=shape)
    return replace(scene, frames=frames, boxes=boxes, load_points=lambda frame: load(frame) + shift)


def test_a_missed_car_is_found_with_no_detector_also_by_a_model_that_learned_without_it():
    gone = plainest(drive())
    scene = without(drive(), gone)
    own = fit([scene, drive(2)], Settings())
    for findings in (audit(scene), own.score(scene).findings):
        first = findings[0]
        assert (first.kind, first.label, first.boxes, first.scene) == ("missing_track", "car", (), scene.name)
        assert "lidar" in first.reason
        fits = overlap(first, drive(), gone)
        assert len(fits) >= 0.7 * gone.sum() and np.median(fits) > 0.7


def test_a_parked_car_is_one_modest_finding_that_opens_where_it_has_points():
    clean = drive()
    world = transform_boxes(clean.boxes.shape, clean.frames.world_from_frame[clean.boxes.frame])
    cars = (clean.boxes.identity == n for n in np.unique(clean.boxes.identity[clean.class_names() == "car"]))
    parked = [rows for rows in cars if rows.sum() > 5 and np.ptp(world[rows, :2], axis=0).max() < 0.5]
    gone = min(parked, key=lambda rows: np.hypot(*clean.boxes.shape[rows, :2].T).min())
    (finding,) = (f for f in audit(without(clean, gone), least=0.05) if overlap(f, clean, gone).any())
    assert 0.5 < finding.score < 0.8
    cloud = clean.load_points(list(clean.frames.sample_id).index(finding.sample_id))
    assert count_points(cloud, np.array([finding.shape]))[0] > 30


def test_a_gap_is_a_mistake_only_where_the_object_shows_or_the_team_labels_hidden_ones():
    clean, car = drive(), plainest(drive())
    frame = clean.boxes.frame[car][car.sum() // 2]

    def gap_score(hidden_in, labelled_when_hidden):
        def load(n):
            """Something stands before the car, and stops every ray toward it."""
            points, box = clean.load_points(n).copy(), clean.boxes.shape[car & (clean.boxes.frame == n)]
            if n in hidden_in and len(box):
                aside = np.abs(np.angle(ground_position(points) / ground_position(box)))
                points[aside < half_angle(box) + 0.1] *= 0.01
            return points

        scene = replace(without(clean, car & (clean.boxes.frame == frame)), load_points=load)
        fitted = model().fitted["label_gap"]
        habit = replace(fitted.state, shares=np.array([0.4, 0.1, 0, 0]) * (not labelled_when_hidden))
        own = replace(model(), fitted=model().fitted | {"label_gap": replace(fitted, state=habit)})
        findings = score_scene(scene, own, Settings()).findings
        return max(
            (f.score for f in findings if f.kind == "missing_label" and overlap(f, clean, car).any()),
            default=0,
        )

    assert gap_score([], False) > 0.8 and gap_score([frame], True) > 0.5 and gap_score([frame], False) < 0.1


def test_what_a_model_of_version_2_learned_of_the_lidar_is_kept():
    stored = json.loads(model().to_json())
    lidar = stored["model"]["witnesses"]["lidar"]
    lidar |= {"judge": lidar.pop("classifier"), "fewest_points": 5.0}
    stored |= {
        "version": 2,
        "sha256": sha256(json.dumps(stored["model"], sort_keys=True).encode()).hexdigest(),
    }
    scene, old = without(drive(), plainest(drive())), Model.from_json(json.dumps(stored))
    assert score_scene(scene, old, Settings()).findings[0] == audit(scene)[0]


def test_sightings_change_nothing_in_the_finding_on_a_lost_frame():
    clean = drive()
    scene = without(clean, plainest(clean) | (clean.boxes.frame == 6))
    found = [score_scene(scene, model(), Settings(use_lidar=use)).findings for use in (True, False)]
    assert any(finding.kind == "missing_track" for finding in found[0])
    (with_lidar,), (without_it,) = ([f for f in each if f.kind == "bad_frame"] for each in found)
    assert (with_lidar.boxes, with_lidar.proposals) == (without_it.boxes, without_it.proposals)


def test_a_stored_model_is_plain_data_and_scores_alike():
    scene = without(drive(), plainest(drive()))
    again = Model.from_json(model().to_json())
    assert score_scene(scene, again, Settings()).findings == score_scene(scene, model(), Settings()).findings


def test_with_a_detector_one_object_is_one_finding_and_unknown_classes_are_covered():
    detectors = (Detector(classes=("car",), ghosts_per_frame=0.2),)
    clean = drive(1, detectors)
    car, person = plainest(clean), plainest(clean, "pedestrian")
    scene = without(clean, car | person)
    findings = fit([scene, drive(2, detectors)], Settings()).score(scene).findings
    on_car, on_person = ([f for f in findings if overlap(f, clean, rows).any()] for rows in (car, person))
    assert [(f.kind, bool(f.boxes), f.score > 0.5) for f in on_car] == [("missing_track", True, True)]
    assert (on_person[0].kind, on_person[0].label) == ("missing_track", "pedestrian")


def test_nothing_is_reported_where_nobody_labels():
    scenes = [without(scene, scene.boxes.shape[:, 0] < 4) for scene in map(drive, (1, 2, 3))]
    fitted = fit(scenes, Settings())
    found = [f for scene in scenes for f in fitted.score(scene).findings if f.kind == "missing_track"]
    assert fitted.model.witnesses["lidar"].classifier is not None
    assert all(finding.location[0] > 2 for finding in found)


@pytest.mark.parametrize("told", [True, False])
def test_rays_start_at_the_sensor_of_an_ego_frame(told):
    shift = np.array([1.4, 0, 1.7])
    scene = replace(in_frame(drive(), shift), sensor_origin=shift if told else None)
    shape = scene.boxes.shape.copy()
    ghost = plainest(scene)
    shape[ghost, :2] = [7.5, 0]  # the ego's own lane, which is free
    scene = replace(scene, boxes=replace(scene.boxes, shape=shape))
    findings = fit([scene], Settings()).score(scene).findings
    doomed = {
        box.label_id for f in findings if f.kind == "spurious_label" and f.score > 0.3 for box in f.boxes
    }
    assert doomed == set(scene.boxes.label_id[ghost])


def test_clouds_of_another_drive_condemn_no_label():
    result = score_scene(replace(drive(), load_points=drive(2).load_points), model(), Settings())
    assert not [f for f in result.findings if f.kind in ("spurious_label", "missing_track") and f.score > 0.5]
    assert any("do not match" in text for text in result.counts) or result.findings[0].kind == "bad_scene"


@pytest.mark.parametrize(
    "points",
    [np.zeros((1, 3)), np.full((50, 3), 1e30), np.mgrid[-30:30, -30:30, -2:-1].reshape(3, -1).T, None],
    ids=["one", "absurd", "bare ground", "none"],
)
def test_clouds_that_show_nothing_find_nothing(points):
    scene = replace(drive(), load_points=lambda frame: points)
    for findings in (audit(scene), fit([scene], Settings()).score(scene).findings):
        assert not [f for f in findings if f.kind == "missing_track"]


def test_a_fifth_of_the_clouds_are_read_and_none_twice():
    scene, read = simulate_drive(1, frames=60, objects=8), Counter()
    counted = replace(scene, load_points=lambda frame: read.update([frame]) or scene.load_points(frame))
    fit([counted], Settings(use_lidar=False)).score(counted)
    assert not read
    fit([counted], Settings()).score(counted)
    assert max(read.values()) == 1 and 12 <= len(read) <= 20


def test_one_class_adds_a_witness(monkeypatch):
    @dataclass(frozen=True)
    class Tallest:
        height_m: float

    class Ruler(Witness):
        name = "ruler"
        learned: Tallest

        def attends(self, scene):
            return True

        def learn(self, scenes):
            return Tallest(max(scene.shape[:, 5].max() for scene in scenes))

        def observe(self, scene):
            return Statement(counts=Counter(tallest=int((scene.shape[:, 5] == self.learned.height_m).sum())))

    monkeypatch.setattr(witness, "_REGISTERED", {})
    witness.register_witness(Ruler)
    stored = Model.from_json(fit([drive()], Settings()).model.to_json())
    assert score_scene(drive(), stored, Settings()).counts["tallest"] > 0


@pytest.fixture
def stored(dataset_name, tmp_path):
    scenes = [without(drive(), plainest(drive())), drive(2)]
    return ingest_scenes(scenes, dataset_name, media_dir=tmp_path, progress=False)


def run(dataset, **options):
    layout = {"scene_field": "scene", "time_field": "timestamp", "pose_field": "pose"}
    return fixy.compute_fixy(dataset, None, progress=False, **layout, **options)


@pytest.mark.slow
def test_a_find_is_applied_and_a_replaced_or_damaged_cloud_is_noticed(stored, tmp_path):
    first = next(f for f in run(stored).findings if f.kind == "missing_track")
    assert first.boxes == ()
    assert run(stored, changed_only=True).summary.scenes == 0

    one, other = sorted(tmp_path.rglob("*.pcd"))[:2]
    write_pcd(one, read_cloud(other).points)
    other.write_bytes(other.read_bytes()[:-12])
    summary = run(stored, changed_only=True).summary
    assert summary.scenes == 1
    assert f"{other}: it ends after" in str(summary)

    review, before = fixy.load_review(stored), stored.count("ground_truth.detections")
    review.confirm(next(entry for entry in review.queue() if entry.finding.kind == "missing_track"))
    review.apply_proposals()
    assert stored.count("ground_truth.detections") > before + 5
    place = {proposal.sample_id: np.array(proposal.location) for proposal in first.proposals}
    again = [f for f in run(stored).findings if f.score > 0.5 and f.sample_id in place]
    assert not [f.reason for f in again if np.linalg.norm(f.location - place[f.sample_id]) < 2]


@pytest.mark.slow
def test_workers_give_the_same_findings(stored):
    alone = list(run(stored).findings)
    assert list(run(stored, num_workers=2).findings) == alone
    assert list(run(stored, num_workers=2, model=fixy.load_results(stored).model).findings) == alone


MISTAKES = {
    "aside": lambda box: (
        box + np.column_stack([-np.sin(box[:, 6]), np.cos(box[:, 6]), np.zeros((len(box), 5))])
    ),
    "turned": lambda box: box + np.array([0, 0, 0, 0, 0, 0, 0.45]),
    "short": lambda box: box * [1, 1, 1, 0.6, 1, 1, 1],
    "afloat": lambda box: box + np.array([0, 0, 0.6, 0, 0, 0, 0]),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_track_that_is_wrong_throughout_is_mended_by_its_points(mistake):
    clean, wrong = drive(), plainest(drive())
    shape = clean.boxes.shape.copy()
    shape[wrong] = MISTAKES[mistake](shape[wrong])
    findings = audit(replace(clean, boxes=replace(clean.boxes, shape=shape)), least=0.3)
    (finding,) = (f for f in findings if overlap(f, clean, wrong).any())
    mended = np.array([[*p.location, *p.dimensions, p.yaw] for p in finding.proposals])
    assert finding.kind == "bad_box" and len(mended) == wrong.sum()
    assert np.median(box_fit(mended, clean.boxes.shape[wrong])) > 0.75


def test_unrelated_frames_and_world_coordinates_work_too():
    scene = without(drive(), gone := plainest(drive()))
    loose = replace(scene, sequential=False)
    findings = fit([loose], Settings()).score(loose).findings
    assert overlap(next(f for f in findings if f.kind == "missing_track"), drive(), gone).any()

    poses, load = drive().frames.world_from_frame.copy(), drive().load_points
    poses[:, :2, 3] += [500_000, 4_500_000]
    fixed = replace(
        scene,
        frames=replace(scene.frames, world_from_frame=None),
        boxes=replace(scene.boxes, shape=transform_boxes(scene.boxes.shape, poses[scene.boxes.frame])),
        load_points=lambda frame: load(frame) @ poses[frame, :3, :3].T + poses[frame, :3, 3],
        in_world=True,
        sensor_origin=None,
    )
    result = fit([fixed], Settings()).score(fixed)
    assert any("no rays" in text for text in result.counts)
    assert not [f.reason for f in result.findings if f.score > 0.5 and f.kind != "missing_track"]


def test_no_real_car_of_argoverses_ego_frame_is_condemned(real_data):
    for recording in fixy.formats.FORMATS["argoverse"].read(real_data / "argoverse2"):
        scene = recording.scene
        present = np.array([scene.load_points(frame) is not None for frame in range(len(scene.frames))], int)
        scene = replace(scene, sensor_origin=None, frames=replace(scene.frames, cloud_stamp=present))
        result = fit([scene], Settings()).score(scene)
        assert result.counts["point clouds read"] > 0
        assert not [
            f.reason
            for f in result.findings
            if f.score > 0.3 and f.kind == "spurious_label" and "lidar" in f.reason
        ]
