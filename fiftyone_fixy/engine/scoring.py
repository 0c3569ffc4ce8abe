"""The online phase: one scene and a model give findings, whatever the other scenes hold."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..checks import Check, Edits, Settings, Signal, Stage
from ..checks.screening import Screen
from ..errors import FixyError
from ..geometry import NDArrayFloat, NDArrayInt, pairs_by_frame
from ..loa import FactorGraph, FittedRule, Groups, Rule
from ..scene import Evidence, Scene, SceneResult, TrackedScene
from ..tracking.bundlers import affinity
from .analysis import Analysis, by_box, rate
from .model import Model
from .records import Recorder
from .screening import screen
from .witnesses import ask_witnesses, with_held_clouds

_SETTLED = 0.5
"""A finding this likely leaves no room for another on its symptoms."""
_TOUCHING = 0.15  # affinity of two boxes


def audit_scene(scene: Scene, model: Model, settings: Settings) -> tuple[Analysis, SceneResult]:
    """The method, for a scene that has been read. `fit` takes the same steps, and learns at each."""
    model = model if model.scorers else model.for_run(settings, scene.sources)

    # Tracks, and the widest causes first: a fault of the whole drive ends its audit.
    analysis = screen(with_held_clouds(scene), model.norms.calibration, settings)
    if not analysis.ruined:
        # Lidar and cameras measure the boxes, and add the objects that they find by themselves.
        ask_witnesses(analysis, model.norms, model.witnesses)
        # What the checks build on, such as how far each prediction is to be believed.
        add_signals(analysis, model)

    # Checks, from cause to symptom, with one entry for each cause. Each reads the scene's one estimate,
    # `model.norms.estimate(analysis.scene)`, which is also where every box of a fix comes from.
    return analysis, run_checks(analysis, model)


def score_scene(scene: Scene, model: Model, settings: Settings) -> SceneResult:
    analysis, result = audit_scene(scene, model, settings)
    analysis.release()
    return result


def compile_graph(scene: Scene, model: Model, kind: str, settings: Settings | None = None) -> FactorGraph:
    """The factor graph of one kind's rule over the scene's candidates, to inspect and explain."""
    settings = settings or Settings(task=model.task)
    model = model if model.scorers else model.for_run(settings, scene.sources)
    analysis, _ = audit_scene(scene, model, settings)
    for check, rule, fitted in model.rules(analysis.settings):
        if isinstance(check, Check) and kind in (check.kind, check.name):
            if analysis.ruined and not isinstance(check, Screen):
                raise FixyError(f"The scene {scene.name!r} has a bad_scene finding, which ends its audit")
            return FactorGraph(rule, fitted, analysis.candidates(check))
    names = ", ".join(check.name for check in model.scorers if issubclass(check, Check))
    raise FixyError(f"This run has no rule {kind!r}, only {names}")


def add_signals(analysis: Analysis, model: Model) -> None:
    analysis.measure(model.norms)
    for signal, _, fitted in model.rules(analysis.settings):
        if isinstance(signal, Signal):
            analysis.add_signal(signal, fitted)


def run_checks(analysis: Analysis, model: Model) -> SceneResult:
    """Runs the checks in turn. What one finding explains counts for less, or nothing, with later ones."""
    scene, settings = analysis.scene, analysis.settings
    recorder, has_sightings = Recorder(analysis), scene.sensed.any()
    any_cause, absence = np.zeros((2, len(scene)))
    for check, rule, fitted in model.rules(settings):
        if not isinstance(check, Screen if analysis.ruined else Check):
            continue
        explained = absence if Stage.MISSING <= check.stage < Stage.OTHER else any_cause
        least = 0.0 if rule.equal_weights or isinstance(check, Screen) else settings.min_score
        analysis.counts.update(check.unchecked(scene))
        candidates, ranked = _ranked(check, rule, fitted, analysis.candidates(check), explained, least)
        claimed, excused = np.zeros((2, len(scene)))
        for position, score, evidence in ranked:
            rows, causes = candidates.rows_of(position), explained[check.symptoms(candidates, position)]
            elsewhere = causes.mean() if check.discounted_by_share else causes.max()
            score *= 1 - elsewhere
            if claimed[rows].any() or elsewhere >= _SETTLED or score < least:
                continue
            draft = check.draft(candidates.one(position))
            if rule.equal_weights:  # such a score is an order already, and no chance to be weighed
                draft = replace(draft, harm=1.0)
            if recorder.add(check, draft, score, evidence()):
                claimed[draft.explains] = score
                excused[draft.explains if draft.excuses is None else draft.excuses] = score
                for edits in draft.edits if has_sightings else ():
                    # A fix accounts for the sightings under its boxes, and one that adds them reports them.
                    under = _sightings_under(scene, edits)
                    excused[under] = np.maximum(excused[under], 1 if edits.action == "add" else score)
        if not rule.equal_weights:
            any_cause, absence = np.maximum(any_cause, claimed), np.maximum(absence, excused)
        if check.per_box:
            recorder.keep_box_scores(candidates.boxes.rows, candidates.boxes[check.name])
    return model.lessons.applied(recorder.result())


def _sightings_under(scene: TrackedScene, edits: Edits) -> NDArrayInt:
    rows = np.flatnonzero(scene.sensed & (edits.action != "delete"))
    box, slot = pairs_by_frame(edits.frame, scene.frame[rows])
    return rows[slot[affinity(edits.shape[box], scene.shape[rows[slot]]) > _TOUCHING]]


def _ranked(
    check: Check, rule: Rule, fitted: FittedRule, candidates: Groups, explained: NDArrayFloat, least: float
) -> tuple[Groups, list[tuple[int, float, Callable[[], tuple[Evidence, ...]]]]]:
    """The suspects that score high enough, best first. Scores of single boxes go in the check's column."""
    scene, rows = candidates.boxes.scene, candidates.boxes.rows
    scores = rate(check, rule, fitted, candidates)
    telling = np.arange(len(candidates))
    if check.per_box:
        scene.columns[check.name] = np.zeros(len(scene))
        scene.columns[check.name][rows] = (
            scores.score if by_box(check, rule) else scores.score[candidates.group]
        )
    if by_box(check, rule):
        telling = np.lexsort((-scores.score * scene.usable[rows], candidates.group))[candidates.starts]
    score = scores.score[telling]
    candidates = check.shortlist(candidates, score * (1 - candidates.max(explained[rows])))
    wanted = np.flatnonzero(candidates.suspect & (score >= least) & (score > 0))
    order = wanted[np.argsort(-scores.total[telling][wanted], kind="stable")].tolist()
    candidates = check.prepare(candidates, wanted) if order else candidates
    return candidates, [(n, float(score[n]), partial(scores.evidence, telling[n])) for n in order]
