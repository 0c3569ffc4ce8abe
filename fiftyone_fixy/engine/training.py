"""Fits each signal and check in turn: its own state, its features' distributions, then their weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..checks import Check, Norms, Scorer, Signal
from ..loa import FittedRule, Groups, Rule
from ..loa.learning import fit_distributions, fit_weights, with_usual_values
from ..loa.logistic import fit_rate, fit_tail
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
    settings, fitted = analyses[0].settings, {}
    for analysis in analyses:
        analysis.measure(norms)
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
    # Costly features are hand-written, so they have nothing to learn and need not be measured here.
    rule = replace(rule, features=[feature for feature in rule.features if feature.only_above is None])
    fitted = fit_distributions(rule, [tracks.boxes.scene for tracks in candidates])
    if rule.equal_weights:
        return fitted
    supervised = scorer.learning in ("weights", "hidden")
    if supervised:
        targets = [scorer.targets(tracks) for tracks in candidates]
        examples = list(zip(candidates, targets, strict=True))
        fitted, mistakes = fit_weights(
            rule, fitted, examples, per_box=by_box(scorer, rule), hidden=scorer.learning == "hidden"
        )
    if not isinstance(scorer, Check):
        return fitted
    scores = [rate(scorer, rule, fitted, tracks) for tracks in candidates]
    values = np.concatenate([scored.values for scored in scores])
    if supervised:
        values = values[np.concatenate(targets) == (scorer.learning == "hidden")]
    if scorer.learning in ("rate", "tail"):
        ratios = []
        for tracks, scored in zip(candidates, scores, strict=True):
            rows = tracks.first(tracks.boxes.rows)
            kept = tracks.suspect & tracks.boxes.scene.usable[rows]
            ratios.append(
                scored.total[kept][best_of_each(tracks.boxes.scene.track[rows[kept]], scored.total[kept])]
            )
        mistakes = fit_rate(np.concatenate(ratios), int(scorer.norms.label_tracks.sum()))
    if scorer.learning == "tail":
        weight, bias = fit_tail(np.concatenate(ratios))
        weights = {feature.id: feature.weight * weight for feature in rule.features}
        fitted = replace(fitted, bias=min(bias, float(np.log(mistakes))), weights=weights)
    if scorer.learning in ("hidden", "rate"):
        fitted = replace(fitted, bias=fitted.bias + float(np.log(mistakes * scorer.rate_multiple)))
    return with_usual_values(rule, fitted, values)
