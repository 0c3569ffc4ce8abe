from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from fiftyone_fixy import FixyError
from fiftyone_fixy.demo import simulate_drive
from fiftyone_fixy.evaluation import LABEL_KINDS, plant_errors
from fiftyone_fixy.evaluation.habits import HABITS

CLEAN = simulate_drive(frames=40, lidar=False)


def by_id(scene):
    boxes = scene.boxes
    columns = boxes.frame, boxes.class_code, boxes.identity, map(tuple, boxes.shape)
    return dict(zip(boxes.label_id, zip(*columns, strict=True), strict=True))


def look_at(scene, frame, shape):
    return SimpleNamespace(sample_id=scene.frames.sample_id[frame], location=shape[:3])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", LABEL_KINDS)
def test_each_kind_makes_its_own_edit_and_says_where(kind, seed):
    before = by_id(CLEAN)
    scene, errors = plant_errors(CLEAN, seed, 0.3, [kind])
    after = by_id(scene)
    assert by_id(CLEAN) == before
    assert len(errors) >= 8 and {error.kind for error in errors} == {kind}

    edits = {"removed": before.keys() - after.keys(), "added": after.keys() - before.keys()}
    for column, name in enumerate(["frame", "class", "identity", "shape"]):
        edits[name] = {i for i in before.keys() & after.keys() if before[i][column] != after[i][column]}
    expected = {"wrong_class": "class", "bad_box": "shape", "id_switch": "identity"}.get(
        kind, "removed" if kind.startswith("missing") else "added"
    )
    assert [name for name, ids in edits.items() if ids] == [expected]

    edited = [look_at(scene, box[0], box[3]) for box in map((before | after).get, edits[expected])]
    assert all(any(error.shown_by(box) for box in edited) for error in errors)
    if kind != "id_switch":
        assert all(any(error.shown_by(box) for error in errors) for box in edited)
    labels = scene.boxes.take(scene.human)
    assert max(Counter(zip(labels.frame, labels.identity, strict=True)).values()) == 1
    assert (np.diff(scene.boxes.frame) >= 0).all()


def test_habits_are_planted_in_turn_and_say_where():
    drive = simulate_drive(frames=100, lidar=False)
    before, (scene, errors) = by_id(drive), plant_errors(drive, 0, 1, smooth=1)
    after = by_id(scene)
    assert {(error.habit, error.kind) for error in errors} == {(n, h.kind) for n, h in HABITS.items()}
    edited = [(before | after)[i] for i in before.keys() | after.keys() if before.get(i) != after.get(i)]
    places = [look_at(scene, box[0], box[3]) for box in edited]
    assert all(any(map(error.shown_by, places)) for error in errors)
    labels = scene.boxes.take(scene.human)
    assert max(Counter(zip(labels.frame, labels.identity, strict=True)).values()) == 1


def test_an_error_is_not_shown_from_elsewhere():
    _, (error, *_) = plant_errors(CLEAN, 0, 0.2, ["missing_label"])
    here = look_at(CLEAN, error.frames[0], error.shape[0])
    assert error.shown_by(here)
    assert not error.shown_by(look_at(CLEAN, error.frames[0], error.shape[0] + 5))
    assert not error.shown_by(look_at(CLEAN, (error.frames[1] + 1) % 40, error.shape[-1]))


def test_the_kinds_take_turns_and_a_seed_repeats():
    scene, errors = plant_errors(CLEAN, 5, 0.5)
    counts = Counter(error.kind for error in errors)
    assert set(counts) == set(LABEL_KINDS) and max(counts.values()) - min(counts.values()) <= 1
    assert by_id(plant_errors(CLEAN, 5, 0.5)[0]) == by_id(scene) != by_id(plant_errors(CLEAN, 6, 0.5)[0])


def test_ignored_labels_are_left_alone():
    ignored = replace(CLEAN, boxes=replace(CLEAN.boxes, ignored=CLEAN.human))
    scene, errors = plant_errors(ignored, rate=1)
    assert errors == [] and by_id(scene) == by_id(CLEAN)


@pytest.mark.parametrize("options", [{"rate": 20}, {"kinds": ["typo"]}, {"smooth": 2}])
def test_bad_options_are_named(options):
    with pytest.raises(FixyError, match=next(iter(options))):
        plant_errors(CLEAN, **options)
