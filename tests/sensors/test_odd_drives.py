"""Drives with next to nothing in them are audited all the same."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from fiftyone_fixy.demo import simulate_drive
from fiftyone_fixy.demo.detector import Detector
from fiftyone_fixy.engine import Settings, fit, score_scene


@cache
def drive():
    scene = simulate_drive(1, frames=5, fps=2, objects=14, range_m=25, detectors=(Detector(),))
    return replace(scene, load_points=cache(scene.load_points))


@cache
def model():
    return fit([drive()], Settings()).model


def keeping(scene, kept):
    return replace(scene, boxes=scene.boxes.take(kept))


def first_frame(scene):
    frames = {name: part if part is None else part[:1] for name, part in vars(scene.frames).items()}
    return replace(keeping(scene, scene.boxes.frame == 0), frames=replace(scene.frames, **frames))


def with_odd_cloud(points):
    return lambda scene: replace(scene, load_points=lambda n: points if n % 2 else scene.load_points(n))


ODDITIES = {
    "a frame without boxes": lambda scene: keeping(scene, scene.boxes.frame != 2),
    "the first and last without": lambda scene: keeping(scene, scene.boxes.frame % 4 != 0),
    "a frame without labels": lambda scene: keeping(scene, ~scene.human | (scene.boxes.frame != 2)),
    "no labels": lambda scene: keeping(scene, ~scene.human),
    "no boxes": lambda scene: keeping(scene, scene.boxes.frame < 0),
    "one label": lambda scene: keeping(scene, np.flatnonzero(scene.human)[:1]),
    "one frame": first_frame,
    "all ignored": lambda scene: replace(scene, boxes=replace(scene.boxes, ignored=scene.human)),
    "empty clouds": with_odd_cloud(np.zeros((0, 3))),
    "lost clouds": with_odd_cloud(None),
    "one point": with_odd_cloud(np.array([[9.0, 1, -1]])),
    "a pole alone": with_odd_cloud(np.linspace([9, 1, -2], [9, 1, 1], 40)),
    "all at the sensor": with_odd_cloud(np.zeros((500, 3))),
    "far off": with_odd_cloud(np.full((500, 3), 900.0)),
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_it_is_audited_by_its_own_model_and_by_another(oddity):
    scene = ODDITIES[oddity](drive())
    for result in (fit([scene], Settings()).score(scene), score_scene(scene, model(), Settings())):
        assert len(result.box_score) == len(scene.boxes) and np.isfinite(result.box_score).all()
        assert all(np.isfinite(box.shape).all() for f in result.findings for box in (f, *f.proposals))
