"""The offline phase: calibrate, associate, fit distributions, fit weights."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from ..checks import Norms, Settings
from ..errors import FixyError
from ..scene import Scene, SceneResult
from ..tracking.calibration import fold, folded_map
from .analysis import Analysis
from .model import Model
from .scoring import run_checks, score_scene
from .screening import screen_all
from .spec import resolve_spec
from .training import train
from .witnesses import learn_witnesses, with_few_clouds

FIT_BOXES = 150_000
"""About as many boxes as are worth learning from."""

MIN_FIT_BOXES = 2_000
"""A view with fewer is too small to learn from."""

_FEW_TRACKS = 50


class Fit:
    """A model, with the work already done on the scenes that it learned from."""

    def __init__(self, model: Model, settings: Settings, analyses: dict[int, tuple[Scene, Analysis]]) -> None:
        self.model, self._settings, self._analyses = model, settings, analyses

    def has_read_clouds(self, scene: Scene) -> bool:
        """Whether scoring this scene anywhere else would read its clouds again."""
        known = self._analyses.get(id(scene))
        return known is not None and known[1].scene.scene.load_points is not None

    def score(self, scene: Scene) -> SceneResult:
        """The same as `score_scene`."""
        if known := self._analyses.pop(id(scene), None):
            result = run_checks(known[1], self.model)
            known[1].release()
            return result
        return score_scene(scene, self.model, self._settings)


def fit(scenes: Sequence[Scene], settings: Settings, spare: Executor | None = None) -> Fit:
    """Learns what is normal from the boxes in view. A `spare` process makes it quicker, and no different."""
    if not scenes:
        raise FixyError("There are no scenes to learn from")
    spec = resolve_spec(settings.spec)
    scorers = spec.scorers(settings.task)
    given = with_few_clouds(scenes) if settings.use_lidar else scenes
    calibration, analyses = screen_all(given, settings, spare)
    sound = [analysis for analysis in analyses if not analysis.ruined]
    sound = sound or [Analysis.without_boxes(calibration, settings, scenes[0].sources)]
    norms = Norms.learn([analysis.scene for analysis in sound], calibration)
    learned = learn_witnesses(sound, norms)
    for analysis in sound:
        analysis.measure(norms)
    if settings.task == "labels":
        norms = norms.with_noise([analysis.scene for analysis in sound])
    fitted, notes = train(scorers, sound, norms), _notes(norms, settings)
    model = Model(settings.task, spec.name, norms, fitted, notes, folded_map(settings.class_map), scorers)
    model = replace(model, witnesses=learned)
    done = {
        id(scene): (scene, analysis)
        for scene, seen, analysis in zip(scenes, given, analyses, strict=True)
        if seen.load_points or not scene.load_points
    }
    return Fit(model, settings, done)


def _notes(norms: Norms, settings: Settings) -> tuple[str, ...]:
    calibration = norms.calibration
    notes, labelled = norms.area.notes(), norms.label_tracks > 0
    unknown = np.flatnonzero(labelled & ~calibration.detected).tolist()
    if calibration.detectors and len(unknown):
        names = ", ".join(map(norms.class_name, unknown))
        notes.append(
            "No predicted class stands for these label classes, "
            f"so a miss is no evidence against them: {names}."
        )
    unasked = np.flatnonzero(calibration.predicted & ~(calibration.stands_for @ labelled)).tolist()
    if labelled.any() and unasked:
        names = ", ".join(map(norms.class_name, unasked))
        notes.append(f"No label class matches these predicted classes, so they rank low as missing: {names}.")
    if absent := [name for name in settings.classes or () if fold(name) not in calibration.classes]:
        notes.append(f"These classes were asked for but not seen in fitting: {', '.join(absent)}.")
    if (tracks := norms.label_tracks.sum()) < _FEW_TRACKS:
        notes.append(f"Only {tracks} labelled objects to learn from, so scores lean on physical priors.")
    return tuple(notes)
