"""Asks the witnesses, whose measurements become columns of a scene, and whose own sightings become boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..checks import Norms, Settings
from ..scene import Scene
from ..sensors.loading import HeldClouds
from ..witnesses import Witness, registered_witnesses
from ..witnesses.camera import CameraHabits, CameraWitness
from ..witnesses.lidar.measuring import cloud_count
from ..witnesses.sightings import with_sightings
from .analysis import Analysis
from .model import Model

_LEARNED_CLOUDS = 300  # some thousands of views of objects
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def ask_witnesses(analysis: Analysis, norms: Norms, learned: Mapping[str, Any]) -> None:
    for witness in _witnesses(analysis.settings, norms, learned):
        if witness.attends(analysis.scene):
            witness.learned = witness.learn([]) if witness.learned is None else witness.learned
            _ask(witness, analysis)


def learn_witnesses(analyses: Sequence[Analysis], norms: Norms) -> dict[str, Any]:
    """What each learns from the scenes that it attends, about which it is then asked."""
    learned = {}
    for witness in _witnesses(analyses[0].settings, norms, {}):
        if attended := [analysis for analysis in analyses if witness.attends(analysis.scene)]:
            witness.learned = learned[witness.name] = witness.learn([analysis.scene for analysis in attended])
            for analysis in attended:
                _ask(witness, analysis)
    return learned


def with_new_cameras(model: Model, scenes: Sequence[Scene]) -> Model:
    """A model from elsewhere, having learned the habits of the 2D detectors that it never met."""
    settings = Settings(task=model.task, use_lidar=False)
    camera = CameraWitness(settings, model.norms)
    filmed = [scene for scene in scenes if any(stream.detections for stream in scene.cameras)]
    tracked = [Analysis(scene, model.norms.calibration, settings).scene for scene in filmed]
    if not (model.task == "labels" and (new := camera.learn(tracked).profiles)):
        return model
    known = model.witnesses.get(camera.name, CameraHabits({})).profiles
    return replace(model, witnesses=model.witnesses | {camera.name: CameraHabits(new | known)})


def _witnesses(settings: Settings, norms: Norms, learned: Mapping[str, Any]) -> list[Witness]:
    """None for the paper's spec, which knows boxes only, or for ranking predictions."""
    silent = settings.task != "labels" or settings.spec == "paper"
    return [build(settings, norms, learned.get(build.name)) for build in registered_witnesses() if not silent]


def _ask(witness: Witness, analysis: Analysis) -> None:
    statement = witness.observe(analysis.scene)
    analysis.scene.columns.update(statement.columns)
    analysis.counts.update(statement.counts)
    if statement.sightings is not None:
        known = len(analysis.scene.scene.sources)
        scene = with_sightings(analysis.scene, witness.name, statement.sightings, witness.norms)
        analysis.add_sightings(scene, np.flatnonzero(scene.scene.boxes.source < known))


def with_held_clouds(scene: Scene) -> Scene:
    return replace(scene, load_points=scene.load_points and HeldClouds(scene.load_points))


def with_few_clouds(scenes: Sequence[Scene]) -> list[Scene]:
    """Leaves their clouds to only as many scenes, from all over the list, as learning needs.

    Reading the rest is then shared among the workers.
    """
    clouds = np.array([cloud_count(scene) for scene in scenes])
    order = np.argsort(np.arange(len(scenes)) * _GOLDEN_RATIO % 1)
    left_out = set(order[np.cumsum(clouds[order]) - clouds[order] >= _LEARNED_CLOUDS].tolist())
    return [
        replace(scene, load_points=None) if number in left_out else with_held_clouds(scene)
        for number, scene in enumerate(scenes)
    ]
