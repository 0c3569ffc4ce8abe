"""The online phase: one scene and a model give findings, whatever the other scenes hold."""

from collections.abc import Iterator

import numpy as np

from ..checks import GAUGES, Finder
from ..errors import FixyError
from ..loa import FactorGraph, Groups, Rule
from ..scene import Evidence, Scene, SceneResult
from .analysis import Analysis, by_box, rate
from .model import Model
from .records import Recorder
from .settings import Settings
from .spec import resolve_spec

_SETTLED = 0.5
"""A finding this likely leaves no room for another on its symptoms."""


def score_scene(scene: Scene, model: Model, settings: Settings) -> SceneResult:
    return report(_analyse(scene, model, settings), model)


def compile_graph(scene: Scene, model: Model, kind: str, settings: Settings | None = None) -> FactorGraph:
    """The factor graph of one kind's rule over the scene's candidates, to inspect and explain."""
    settings = settings or Settings(task=model.task)
    finders = resolve_spec(settings.spec).finders(model.task)
    for finder, rule in finders:
        if kind in (finder.kind, finder.name):
            analysis = _analyse(scene, model, settings)
            candidates = analysis.candidates(finder, model.norms, model.tolerances[finder.name])
            return FactorGraph(rule, model.rules[finder.name], candidates)
    raise FixyError(f"This run has no rule {kind!r}, only {', '.join(finder.name for finder, _ in finders)}")


def _analyse(scene: Scene, model: Model, settings: Settings) -> Analysis:
    analysis = Analysis(scene, model.norms.calibration, settings)
    analysis.measure(model.norms)
    for gauge in GAUGES[model.task]:
        analysis.read_gauge(gauge, model.norms, model.rules[gauge.name])
    return analysis


def report(analysis: Analysis, model: Model) -> SceneResult:
    """Runs the finders in turn. What one finding explains counts for less, or nothing, with later ones."""
    scene, settings = analysis.scene, analysis.settings
    recorder = Recorder(analysis)
    explained = np.zeros(len(scene))
    for finder, rule in resolve_spec(settings.spec).finders(model.task):
        least = 0.0 if rule.equal_weights else settings.min_score
        candidates = analysis.candidates(finder, model.norms, model.tolerances[finder.name])
        claimed = np.zeros(len(scene))
        for position, score, evidence in _ranked(finder, rule, model, candidates, least):
            rows = candidates.rows_of(position)
            elsewhere = explained[rows].max() if finder.name != "missing_track" else explained[rows].mean()
            score *= 1 - elsewhere
            if claimed[rows].any() or elsewhere >= _SETTLED or score < least:
                continue
            draft = finder.draft(candidates, position, model.norms)
            if recorder.add(finder.kind, draft, score, evidence):
                claimed[draft.explains] = score
        if not rule.equal_weights:
            explained = np.maximum(explained, claimed)
        if finder.per_box:
            recorder.keep_box_scores(candidates.boxes.rows, candidates.boxes[finder.name])
    return recorder.result()


def _ranked(
    finder: Finder, rule: Rule, model: Model, candidates: Groups, least: float
) -> Iterator[tuple[int, float, tuple[Evidence, ...]]]:
    """The suspects that score high enough, best first. Scores of single boxes go in the finder's column."""
    scene, rows = candidates.boxes.scene, candidates.boxes.rows
    scores = rate(finder, rule, model.rules[finder.name], candidates)
    telling = np.arange(len(candidates))
    if finder.per_box:
        scene.columns[finder.name] = np.zeros(len(scene))
        scene.columns[finder.name][rows] = (
            scores.score if by_box(finder, rule) else scores.score[candidates.group]
        )
    if by_box(finder, rule):
        telling = np.lexsort((-scores.score * scene.usable[rows], candidates.group))[candidates.starts]
    score = scores.score[telling]
    wanted = np.flatnonzero(candidates["suspect"] & (score >= least) & (score > 0))
    for position in wanted[np.argsort(-scores.total[telling][wanted], kind="stable")].tolist():
        yield position, float(score[position]), scores.evidence(telling[position])
