"""The gate passes a sound delivery, and no ruined or unchecked one."""

from dataclasses import replace
from functools import cache

import fiftyone as fo
import numpy as np
import pytest

import fiftyone_fixy as fixy
from fiftyone_fixy import checks, loa
from fiftyone_fixy.dataset.ingest import ingest_scenes
from fiftyone_fixy.demo import simulate_drives
from fiftyone_fixy.engine import Settings, fit
from ruins import emptied, labelled_as, labels_only, late, moved, unset, without

LAYOUT = {"scene_field": "scene", "time_field": "timestamp", "pose_field": "pose", "progress": False}
FRAMES, ANY = 16, 10**6


@cache
def drives(seed, count=2):
    return list(simulate_drives(count, seed, frames=FRAMES, objects=16, lidar=False))


@cache
def trusted():
    return fit(drives(1, 4), Settings()).model


@pytest.fixture
def deliver(dataset_name):
    """Audits two drives, of which the last or both are ruined."""

    def deliver(ruin=None, both=False, **options):
        scenes = [ruin(scene) if ruin and (both or n) else scene for n, scene in enumerate(drives(2))]
        return fixy.compute_fixy(
            ingest_scenes(scenes, dataset_name), **{"model": trusted(), **LAYOUT, **options}
        )

    return deliver


def causes(results, waive=()):
    """However many findings are allowed."""
    report = fixy.check_gate(results, allow=ANY, waive=waive)
    assert report.passed == (not report.causes)
    return " ".join(report.causes)


def ignored(scene):
    return replace(scene, boxes=replace(scene.boxes, ignored=scene.human))


def renamed(scene):
    codes = np.where(scene.human, len(scene.classes), scene.boxes.class_code)
    return replace(scene, classes=(*scene.classes, "object"), boxes=replace(scene.boxes, class_code=codes))


thinned = without(lambda scene: scene.boxes.identity % 4 > 0)
key_frames = without(lambda scene: scene.boxes.frame % 4 > 0)
ONE_DRIVE = {
    "shifted by (2.0": moved(shift_m=(2, 1, 0)),
    "Hardly any label": labelled_as(drives(9)[0]),
    "frame 7 are lost": emptied([7]),
    "'ground_truth' is not set: 'drive-001'": unset(slice(None)),
    "without a box in 'ground_truth': 'drive-001'": emptied(range(FRAMES)),
    "leaves out frames: 'drive-001'": unset(slice(10, None)),
    "are ignored: 'drive-001'": ignored,
    "too few labels: 'drive-001'": thinned,
    "at odds with the model: 'drive-001' ('object' where": renamed,
    "labelled less often": key_frames,
    "do not follow objects: 'drive-001'": lambda scene: replace(
        scene, boxes=replace(scene.boxes, identity=np.where(scene.human, 7, -1))
    ),
    "detector did not cover": without(lambda scene: True, labels=False),
}


def test_a_sound_delivery_passes_twice_and_then_only_while_it_is_unchanged(deliver):
    results = deliver()
    assert str(fixy.check_gate(results, allow=3)).startswith("Passed")
    assert causes(results.rerun(changed_only=True, progress=False)) == ""
    sample = results.samples.last()
    sample.ground_truth.detections.pop()
    sample.save()
    assert causes(results).endswith("have changed since: 'drive-001'.")
    assert causes(fixy.load_results(results.samples.match({"scene": "drive-000"}))) == ""


@pytest.mark.slow
@pytest.mark.parametrize("cause", ONE_DRIVE)
def test_one_ruined_drive_fails_it(deliver, cause):
    found = causes(deliver(ONE_DRIVE[cause]))
    assert cause in found and "drive-000" not in found


def test_it_still_fails_when_the_next_run_skips_the_ruined_drives(deliver):
    results = deliver(lambda scene: (thinned if scene.name.endswith("0") else late(2))(scene), both=True)
    assert "too few" in (first := causes(results)) and "late" in first
    assert causes(results.rerun(changed_only=True, progress=False)) == first


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cause", "ruin", "options"),
    [
        ("length and width swapped", moved(swap_sides=True), {}),
        ("left out here: 'car'", without(lambda s: s.boxes.class_code == s.classes.index("car")), {}),
        ("left out here: 'car'", renamed, {}),
        ("in a frame, against", lambda scene: labels_only(thinned(scene)), {"pred_field": None}),
        ("nothing tells which", moved(shift_m=(0, 0, 1)), {"model": None}),
        ("No box lies within", None, {"classes": "tram"}),
        ("checked no labels", None, {"label_field": None}),
    ],
)
def test_a_delivery_that_is_wrong_throughout_fails_it(deliver, cause, ruin, options):
    assert cause in causes(deliver(ruin, both=True, **options))


def test_a_detector_that_is_shown_to_be_wrong_passes(deliver):
    assert causes(deliver(moved(lift=-0.5, labels=False), both=True)) == ""


def with_boxes(**columns):
    return lambda scene: replace(
        scene, boxes=replace(scene.boxes, **{name: column(scene) for name, column in columns.items()})
    )


def cars_as(name):
    return lambda scene: replace(
        with_boxes(
            class_code=lambda s: np.where(
                s.human & (s.class_names() == "car"), len(s.classes), s.boxes.class_code
            )
        )(scene),
        classes=(*scene.classes, name),
    )


LEFT = [(-200, 1), (200, 1), (200, 200), (-200, 200)]
# What a model that learns from the delivery itself takes for normal, and how a user says that it is meant.
INFERRED = {
    "range": (without(lambda s: np.hypot(*s.boxes.shape[:, :2].T) > 18), "max_range_m", 18),
    "side": (without(lambda s: s.boxes.shape[:, 1] < 1), "region", LEFT),
    "name": (cars_as("bus"), "class_map", {"car": "bus"}),
    "class": (without(lambda s: s.class_names() == "car"), "classes", ["pedestrian", "cyclist"]),
    "frame step": (key_frames, "waive", "key-frames"),
    "ignored": (with_boxes(ignored=lambda s: s.human & (s.boxes.identity % 5 < 2)), "waive", "ignored"),
    "new ids": (
        with_boxes(identity=lambda s: np.where(s.human, np.arange(len(s.boxes)), -1)),
        "waive",
        "ids",
    ),
    "no ids": (with_boxes(identity=lambda s: np.full(len(s.boxes), -1)), "waive", "ids"),
}


@pytest.mark.slow
@pytest.mark.parametrize("limit", INFERRED)
def test_a_limit_that_was_only_inferred_fails_it_until_it_is_stated(deliver, limit):
    ruin, option, value = INFERRED[limit]
    results = deliver(ruin, both=True, model=None)
    assert option in causes(results)
    if option == "waive":
        assert value in causes(results.rerun(changed_only=True, progress=False))
        assert causes(results, value) == ""
    else:
        assert causes(results.rerun(**{option: value}, progress=False)) == ""


@pytest.mark.parametrize("name", ["vehicle.car", "REGULAR_VEHICLE"])
def test_other_words_for_the_detectors_class_pass(deliver, name):
    assert causes(deliver(cars_as(name), both=True, model=None)) == ""


def test_with_nothing_to_look_for_missed_objects_it_fails_until_that_is_waived(deliver):
    results = deliver(labels_only, both=True, pred_field=None)
    assert "missed-objects" in causes(results) and causes(results, ["missed-objects"]) == ""
    with pytest.raises(fixy.FixyError, match="missed-objects"):
        causes(results, "everything")


def test_labels_that_are_ruined_after_a_pass_fail_the_run_on_what_changed(deliver):
    results = deliver()
    path = "ground_truth.detections.location"
    results.samples.set_values(path, [[[x, y, z + 1] for x, y, z in f] for f in results.samples.values(path)])
    assert causes(results.rerun(changed_only=True, progress=False)).count("m too high") == 2


def test_a_drive_that_an_auditor_vouches_for_passes(deliver):
    results = deliver(moved(shift_m=(2, 1, 0)))
    fixy.load_review(results.samples).dismiss(results.findings.where(kinds="bad_scene")[0])
    assert not causes(results)  # the dismissal had the drive audited
    assert not causes(results.rerun(changed_only=True, progress=False))


def test_a_late_drive_passes_once_its_fix_is_applied(deliver):
    results = deliver(late(2))
    review = fixy.load_review(results.samples)
    review.confirm(review.queue(1)[0])
    assert [finding.kind for finding in review.apply_proposals().done] == ["bad_scene"]
    assert causes(results.rerun(progress=False)) == ""


def test_a_users_kind_counts_and_may_be_fatal(deliver):
    @checks.register
    class Everything(checks.Check):
        kind, rule = "everything", loa.Rule([checks.fact("n", "n", "", loa.PriorCurve((0, 9), (1, 9)))])

        def candidates(self, scene):
            tracks = super().candidates(scene)
            return tracks.knowing(n=tracks.count)

        def draft(self, track):
            return checks.Draft.on(track.boxes, "Not to my taste.")

    try:
        results = deliver(model=None)
        assert fixy.check_gate(results).count > 10 and causes(results) == ""
        Everything.fatal = True
        assert causes(results).count("Not to my taste.") == 5
    finally:
        checks.unregister("everything")


def test_assertions_pass_only_where_they_ran(dataset_name):
    def fussy(frames):
        raise ValueError

    dataset = ingest_scenes(drives(2), dataset_name)
    results = fixy.run_assertions(dataset, **LAYOUT)
    assert causes(results) == ""
    assert fixy.check_gate(results, fail_above=0).count == len(results.findings) > 0
    assert "fussy raised" in causes(fixy.run_assertions(dataset, assertions=fussy, key="own", **LAYOUT))
    dataset.match({"scene": "drive-001"}).set_values("predictions", [fo.Detections()] * FRAMES)
    assert "without a box in 'predictions'" in causes(fixy.run_assertions(dataset, **LAYOUT))


def test_thresholds_that_the_run_cannot_answer_are_refused(deliver):
    results = deliver(min_score=0.5)
    for arguments in ({"fail_above": 0.3}, {"fail_above": 80}, {"allow": -1}):
        with pytest.raises(fixy.FixyError, match=r"min_score=0\.3|must"):
            fixy.check_gate(results, **arguments)


def test_labels_that_were_in_dispute_pass_once_they_are_mended(deliver, dataset_name):
    results = deliver(moved(shift_m=(0, 0, 1)), both=True, model=None)
    assert "nothing tells which" in causes(results)
    dataset, path = fo.load_dataset(dataset_name), "ground_truth.detections.location"
    dataset.set_values(path, [[[x, y, z - 1] for x, y, z in boxes] for boxes in dataset.values(path)])
    assert causes(results.rerun(changed_only=True, progress=False)) == ""
