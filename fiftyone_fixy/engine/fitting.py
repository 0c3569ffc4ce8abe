"""The offline phase: calibrate, associate, fit distributions, fit weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..checks import GAUGES, Finder, Norms, Rater
from ..errors import FixyError
from ..loa import FittedRule, Groups, Rule
from ..loa.learning import fit_distributions, fit_weights, with_usual_values
from ..loa.logistic import fit_rate, fit_tail
from ..scene import Scene, SceneResult
from ..tracking import calibrate
from ..tracking.calibration import fold, folded_map
from ..tracking.pairing import best_of_each
from .analysis import Analysis, by_box, rate
from .model import Model
from .scoring import report, score_scene
from .settings import Settings
from .spec import resolve_spec

FIT_BOXES = 150_000
"""About as many boxes as are worth learning from."""

MIN_FIT_BOXES = 2_000
"""A view with fewer is too small to learn from."""

_FEW_TRACKS = 50


class Fit:
    """A model, with the work already done on the scenes that it learned from."""

    def __init__(self, model: Model, settings: Settings, analyses: dict[int, tuple[Scene, Analysis]]) -> None:
        self.model, self._settings, self._analyses = model, settings, analyses

    def score(self, scene: Scene) -> SceneResult:
        """The same as `score_scene`."""
        if known := self._analyses.pop(id(scene), None):
            return report(known[1], self.model)
        return score_scene(scene, self.model, self._settings)


def fit(scenes: Sequence[Scene], settings: Settings) -> Fit:
    """Learns what is normal from the boxes in view."""
    if not scenes:
        raise FixyError("There are no scenes to learn from")
    spec = resolve_spec(settings.spec)
    finders = spec.finders(settings.task)
    calibration = calibrate(scenes, settings.class_map)
    analyses = [Analysis(scene, calibration, settings) for scene in scenes]
    tracked = [analysis.scene for analysis in analyses]
    norms = Norms.learn(tracked, calibration)
    for analysis in analyses:
        analysis.measure(norms)

    rules, tolerances = {}, {}
    for gauge in GAUGES[settings.task]:
        rules[gauge.name] = _fit_rule(
            gauge, gauge.rule, [a.candidates(gauge, norms, None) for a in analyses], norms
        )
        for analysis in analyses:
            analysis.read_gauge(gauge, norms, rules[gauge.name])
    for finder, rule in finders:
        tolerances[finder.name] = finder.learn(tracked, norms)
        candidates = [analysis.candidates(finder, norms, tolerances[finder.name]) for analysis in analyses]
        rules[finder.name] = _fit_rule(finder, rule, candidates, norms)

    features = {finder.name: tuple(feature.name for feature in rule.features) for finder, rule in finders}
    model = Model(
        settings.task,
        spec.name,
        features,
        norms,
        tolerances,
        rules,
        _notes(norms, settings),
        folded_map(settings.class_map),
    )
    return Fit(model, settings, {id(s): (s, analysis) for s, analysis in zip(scenes, analyses, strict=True)})


def _fit_rule(rater: Rater, rule: Rule, candidates: list[Groups], norms: Norms) -> FittedRule:
    # Costly features are hand-written, so they have nothing to learn and need not be measured here.
    rule = replace(rule, features=[feature for feature in rule.features if feature.only_above is None])
    fitted = fit_distributions(rule, [tracks.boxes.scene for tracks in candidates])
    if rule.equal_weights:
        return fitted
    supervised = rater.learning in ("weights", "hidden")
    if supervised:
        targets = [rater.targets(tracks, norms) for tracks in candidates]
        examples = list(zip(candidates, targets, strict=True))
        fitted, mistakes = fit_weights(
            rule, fitted, examples, per_box=by_box(rater, rule), hidden=rater.learning == "hidden"
        )
    if not isinstance(rater, Finder):
        return fitted
    scores = [rate(rater, rule, fitted, tracks) for tracks in candidates]
    values = np.concatenate([scored.values for scored in scores])
    if supervised:
        values = values[np.concatenate(targets) == (rater.learning == "hidden")]
    if rater.learning in ("rate", "tail"):
        ratios = []
        for tracks, scored in zip(candidates, scores, strict=True):
            rows = tracks.first(tracks.boxes.rows)
            kept = tracks["suspect"] & tracks.boxes.scene.usable[rows]
            ratios.append(
                scored.total[kept][best_of_each(tracks.boxes.scene.track[rows[kept]], scored.total[kept])]
            )
        mistakes = fit_rate(np.concatenate(ratios), int(norms.label_tracks.sum()))
    if rater.learning == "tail":
        weight, bias = fit_tail(np.concatenate(ratios))
        weights = {feature.name: feature.weight * weight for feature in rule.features}
        fitted = replace(fitted, bias=min(bias, float(np.log(mistakes))), weights=weights)
    if rater.learning in ("hidden", "rate"):
        fitted = replace(fitted, bias=fitted.bias + float(np.log(mistakes * rater.rate_multiple)))
    return with_usual_values(rule, fitted, values)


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
