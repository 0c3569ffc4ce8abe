"""2D detections as a witness, on a simulated street with a simulated camera detector."""

from dataclasses import replace

import numpy as np
import pytest
from street import PERSON, Street, audit

from fiftyone_fixy.demo import simulate_drive
from fiftyone_fixy.engine import Settings
from fiftyone_fixy.engine.model import load_model
from fiftyone_fixy.engine.scoring import score_scene
from fiftyone_fixy.geometry import SE3, PinholeCamera
from fiftyone_fixy.scene import CameraStream, ImageDetections

LENS = PinholeCamera(
    np.array([[700.0, 0, 1000], [0, 700, 300], [0, 0, 1]]),
    (2000, 600),
    SE3.from_rotation([[0, -1, 0], [0, 0, -1], [1, 0, 0]]),
)
ASKEW = replace(LENS, camera_from_frame=SE3.from_rotation([[0, -1, 0], [0, 0, -1], [1, 0, 0]], [0, -3, 0]))
BARROW = (1.0, 0.8, 1.6)  # nearly a person's size
COCO = {"vehicle": "car", "walker": "person", "pram": "suitcase"}
SPOT = 16, -8


def street(**options):
    """Four each of vehicles, people and prams, spread out so that none hides another."""
    street = Street(frames=12, **options)
    for n in range(4):
        street.add(25, 30 - 7 * n, label="vehicle")
        street.add(20, 5 - 1.8 * n, size=PERSON, label="walker")
        street.add(20, -14 - 3 * n, size=BARROW, label="pram")
    return street


def detect(truth, names=COCO, noise_px=3.0, frames=range(12)):
    """What a camera detector that knows these classes finds on the labels of `truth`."""
    scene = truth.scene() if isinstance(truth, Street) else truth
    boxes = scene.boxes.take(scene.human)
    called = np.array([names.get(scene.classes[code]) for code in boxes.class_code], object)
    kept = called.astype(bool) & np.isin(boxes.frame, frames) & (LENS.project_boxes(boxes.shape)[:, 0] >= 0)
    count, random = kept.sum(), np.random.default_rng(1)
    corners_px = LENS.project_boxes(boxes.shape[kept]) + random.normal(0, noise_px, (count, 4))
    known = np.isin(np.arange(12), frames)
    return ImageDetections(
        known,
        boxes.frame[kept],
        called[kept],
        corners_px,
        random.uniform(0.6, 1, count),
        np.zeros(count, bool),
    )


def filmed(labelled, lens=LENS, **fields):
    return labelled.scene(cameras=(CameraStream("front", [lens] * 12, [None] * 12, fields),))


def scores(scene):
    return {(f.kind, round(f.location[0]), round(f.location[1])): f.score for f in found(scene)}


def found(scene):
    return audit(scene, min_score=1e-9)[0].findings


def at_spot(scene, kind):
    return scores(scene).get((kind, *SPOT), 0.0)


@pytest.mark.parametrize(
    ("kind", "if_real", "options"),
    [
        ("spurious_label", False, {"detected": ()}),
        ("missing_track", True, {"labelled": (), "detected": range(3, 7), "confidence": 0.7}),
    ],
)
def test_the_camera_tells_an_object_from_an_empty_place(kind, if_real, options):
    labelled = street().add(*SPOT, label="vehicle", **options)
    seeing = {True: detect(street().add(*SPOT, label="vehicle")), False: detect(street())}
    more, less = (at_spot(filmed(labelled, coco=seeing[real]), kind) for real in (if_real, not if_real))
    assert more > at_spot(labelled.scene(), kind) > less


@pytest.mark.parametrize("frames", [range(6), [0, 1, 2, 3, 8, 9, 10, 11]])
def test_it_backs_a_label_left_out_of_some_frames(frames):
    labelled = street().add(*SPOT, label="vehicle", labelled=frames)
    real, empty = detect(street().add(*SPOT, label="vehicle")), detect(labelled)
    more, less = (at_spot(filmed(labelled, coco=table), "missing_label") for table in (real, empty))
    assert more > less


def test_a_stray_label_is_found_with_no_other_witness():
    labelled = street(detectors=()).add(*SPOT, label="vehicle")
    first = max(found(filmed(labelled, coco=detect(street()))), key=lambda finding: finding.score)
    assert first.kind == "spurious_label" and "the camera sees it in 0%" in first.reason
    assert first.score > 5 * at_spot(labelled.scene(), "spurious_label")


def test_it_learns_what_its_own_class_names_stand_for():
    size = np.sqrt(np.multiply(PERSON, BARROW))
    labelled = street(detectors=()).add(*SPOT, size=size, label="pram")
    wrong, right = (
        at_spot(filmed(labelled, coco=detect(street().add(*SPOT, size=size, label=truth))), "wrong_class")
        for truth in ("walker", "pram")
    )
    assert wrong > 2 * at_spot(labelled.scene(), "wrong_class") > 2 * right


def test_a_class_that_it_does_not_know_is_no_evidence():
    labelled = street(detectors=()).add(*SPOT, size=BARROW, label="pram")
    scene = filmed(labelled, coco=detect(labelled, {"vehicle": "car", "walker": "person"}))
    stray = [f for f in found(scene) if f.kind == "spurious_label"]
    spoken = {f.label for f in stray if any("camera" in evidence.name for evidence in f.evidence)}
    assert spoken == {"vehicle", "walker"} and "pram" in {f.label for f in stray}


@pytest.mark.parametrize("left_empty", [False, True])
def test_frames_that_it_never_ran_on_are_no_evidence(left_empty):
    labelled = street(detectors=()).add(*SPOT, label="vehicle", labelled=range(6, 12))
    table = detect(street(), frames=range(6))
    scene = filmed(labelled, coco=replace(table, known=table.known | left_empty))
    assert audit(scene)[1].witnesses["camera"].profiles
    (stray,) = [f for f in found(scene) if f.kind == "spurious_label" and round(f.location[0]) == SPOT[0]]
    assert not any("camera" in evidence.name for evidence in stray.evidence)


def spoiled():
    return street().add(*SPOT, label="vehicle", detected=()).add(30, -8, label="vehicle", labelled=())


def shuffled(table):
    return replace(
        table, corners_px=table.corners_px + np.random.default_rng(0).normal(0, 150, (len(table.frame), 1))
    )


def predictions_projected():
    scene = spoiled().scene()
    boxes = scene.boxes.take(~scene.human)
    names = np.array(scene.classes, object)[boxes.class_code]
    corners_px = LENS.project_boxes(boxes.shape).round()
    return ImageDetections(np.ones(12, bool), boxes.frame, names, corners_px, boxes.confidence, boxes.ignored)


WORTHLESS = {
    "miscalibrated": lambda: filmed(spoiled(), ASKEW, coco=detect(street())),
    "uncalibrated": lambda: filmed(spoiled(), None, coco=detect(street())),
    "random": lambda: filmed(spoiled(), coco=shuffled(detect(street()))),
    "blind": lambda: filmed(spoiled(), coco=detect(street(), {})),
    "labels projected": lambda: filmed(spoiled(), coco=detect(spoiled(), noise_px=0.2)),
    "predictions projected": lambda: filmed(spoiled(), coco=predictions_projected()),
    "named like the detector": lambda: filmed(spoiled(), predictions=detect(street())),
    "drawn with the labels": lambda: filmed(
        spoiled(), drawn=replace(table := detect(street()), confidence=table.confidence * np.nan)
    ),
}


@pytest.fixture(scope="module")
def scores_without_camera():
    return scores(spoiled().scene())


@pytest.mark.parametrize("camera", WORTHLESS)
def test_a_worthless_camera_changes_nothing(camera, scores_without_camera):
    assert scores(WORTHLESS[camera]()) == scores_without_camera


def test_a_saved_model_uses_the_camera_but_not_in_a_drive_where_it_has_slipped(tmp_path):
    sound = filmed(spoiled(), coco=detect(street()))
    audit(sound)[1].save(tmp_path / "model.json")
    model = load_model(tmp_path / "model.json")
    with_it, slipped, without = (
        score_scene(scene, model, Settings())
        for scene in (sound, WORTHLESS["miscalibrated"](), spoiled().scene())
    )
    assert [f.score for f in slipped.findings] == [f.score for f in without.findings]
    assert [f.score for f in with_it.findings] != [f.score for f in without.findings]
    assert any("front.coco agrees with too few labels" in note for note in slipped.counts)


def test_it_is_asked_about_what_only_the_lidar_found():
    truth = simulate_drive(1, frames=12, fps=2, objects=25, range_m=40, detectors=())
    boxes = truth.boxes
    ahead = (LENS.project_boxes(boxes.shape)[:, 0] > 0) & (np.hypot(*boxes.shape[:, :2].T) < 25)
    cars = boxes.class_code == truth.classes.index("car")
    gone = boxes.identity == np.bincount(boxes.identity[ahead & cars]).argmax()
    camera = CameraStream("front", [LENS] * 12, [None] * 12, {"coco": detect(truth, {"car": "car"})})
    first = audit(replace(truth, boxes=boxes.take(~gone), cameras=(camera,)))[0].findings[0]
    assert first.kind == "missing_track" and "lidar" in first.reason
    assert [evidence.contribution > 1 for evidence in first.evidence if "camera" in evidence.name] == [True]


def regions(frames):
    corners_px = LENS.project_boxes(np.array([[*SPOT, -1, 6, 3, 2.5, 0]] * len(frames), float))
    count = len(frames)
    names = np.full(count, "DontCare", object)
    return ImageDetections(
        np.ones(12, bool), np.array(frames), names, corners_px, np.full(count, np.nan), np.ones(count, bool)
    )


@pytest.mark.parametrize("frames", [(), range(4), [0, 1, 2, 3, 8, 9, 10, 11]])
def test_nothing_is_missing_in_an_ignore_region(frames):
    labelled = street().add(*SPOT, label="vehicle", labelled=frames)
    kind = "missing_label" if frames else "missing_track"
    assert at_spot(labelled.scene(), kind) > 0.3
    assert at_spot(filmed(labelled, regions=regions(range(12))), kind) == 0


def test_no_box_is_added_in_an_ignore_region():
    scene = filmed(street().add(*SPOT, label="vehicle", labelled=()), regions=regions([5, 6]))
    (missing,) = [f for f in found(scene) if f.kind == "missing_track"]
    assert {p.sample_id for p in missing.proposals} == {f"street-{n}" for n in range(12) if n not in (5, 6)}
