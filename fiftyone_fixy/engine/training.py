"""Fits each signal and check in turn: its own state, its features' distributions, then their weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..checks import Check, Norms, Scorer, Signal
from ..loa import Contrast, FittedRule, Groups, Rule, Scores
from ..loa.learning import fit_distributions, fit_weights, with_usual_values
from ..loa.logistic import fit_rate
from ..tracking.pairing import best_of_each
from .analysis import Analysis, by_box, rate
from .spec import resolve_spec


@dataclass(frozen=True)
class FittedScorer:
    features: tuple[str, ...]  # the ids in its rule
    rule: FittedRule
    state: Any  # what its `learn` gave


def train(
    scorers: Sequence[type[Scorer]], analyses: Sequence[Analysis], norms: Norms
) -> dict[str, FittedScorer]:
    """On scenes that have been measured against these norms."""
    settings, fitted = analyses[0].settings, {}
    for build in scorers:
        scorer = build(settings, norms)
        scorer.learned = scorer.learn([analysis.scene for analysis in analyses])
        rule = resolve_spec(settings.spec).rule_for(scorer)
        weights = _fit_rule(scorer, rule, [analysis.candidates(scorer) for analysis in analyses])
        fitted[scorer.name] = FittedScorer(rule.ids, weights, scorer.learned)
        if isinstance(scorer, Signal):
            for analysis in analyses:
                analysis.add_signal(scorer, weights)
    return fitted


def _fit_rule(scorer: Scorer, rule: Rule, candidates: list[Groups]) -> FittedRule:
    fitted = fit_distributions(rule, [tracks.boxes.scene for tracks in candidates])
    if rule.equal_weights:
        return fitted
    hidden, targets = scorer.learning == "hidden", None
    if hidden or scorer.learning == "weights":
        targets = [scorer.targets(tracks) for tracks in candidates]
        examples = list(zip(candidates, targets, strict=True))
        fitted, mistakes = fit_weights(
            rule, fitted, examples, per_box=by_box(scorer, rule), hidden=hidden, plainness=scorer.plainness
        )
    if not isinstance(scorer, Check):
        return fitted
    scores = [rate(scorer, rule, fitted, tracks) for tracks in candidates]
    values = np.concatenate([scored.values for scored in scores])
    if hidden:
        fitted = replace(fitted, bias=fitted.bias + float(np.log(max(mistakes, scorer.least_rate))))
    if targets is None:
        fitted = _with_rate(scorer, fitted, candidates, scores)
        fitted = _self_taught(scorer, rule, fitted, candidates)
    else:
        values = values[np.concatenate(targets) == hidden]
    return with_usual_values(rule, fitted, values)


def _with_rate(
    check: Check, fitted: FittedRule, candidates: list[Groups], scores: list[Scores]
) -> FittedRule:
    """From likelihood ratios to log odds, by how common the mistake is among the user's tracks."""
    if check.learning == "nothing":
        return fitted
    ratios = []
    for tracks, scored in zip(candidates, scores, strict=True):
        scene, rows = tracks.boxes.scene, tracks.first(tracks.boxes.rows)
        kept = tracks.suspect & scene.usable[rows]
        ratios.append(scored.total[kept][best_of_each(scene.track[rows[kept]], scored.total[kept])])
    mistakes = fit_rate(np.concatenate(ratios), int(check.norms.label_tracks.sum()))
    return replace(fitted, bias=fitted.bias + float(np.log(mistakes)))


def _self_taught(check: Check, rule: Rule, fitted: FittedRule, candidates: list[Groups]) -> FittedRule:
    """Where nothing supervises a rule, its own likely findings teach its Contrasts and any added features.

    Fitted on their own and less the base rate, those give a likelihood ratio, which adds to the rest.
    """
    added = {feature.id for feature in resolve_spec(check.settings.spec).added.get(check.kind, ())}
    pupils = [
        f for f in rule.features if isinstance(f.distribution, Contrast) or (f.learns and f.id in added)
    ]
    if not pupils:
        return fitted
    examples, per_box = [], by_box(check, rule)
    for tracks in candidates:
        usable = tracks.boxes.scene.usable[tracks.boxes.rows]
        suspect = tracks.suspect[tracks.group] if per_box else tracks.suspect
        likely = suspect & (rate(check, rule, fitted, tracks).total > 0)
        examples.append((tracks, np.where(usable if per_box else tracks.any(usable), likely, np.nan)))
    targets = np.concatenate([target for _, target in examples])
    base_rate = float(np.log((np.sum(targets == 1) + 0.5) / (np.sum(targets == 0) + 0.5)))
    taught, _ = fit_weights(Rule(pupils, base_rate), fitted, examples, per_box=per_box)
    return replace(
        taught, bias=fitted.bias + taught.bias - base_rate, weights=fitted.weights | taught.weights
    )
