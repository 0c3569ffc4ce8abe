"""Fitting a rule: first each feature's distribution, then how much each counts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from ..geometry import NDArrayFloat, NDArrayInt
from ..scene import TrackedScene
from .batches import Groups
from .distributions import Distribution
from .factors import POOLED, Factors, Learned, learn_distribution
from .features import Feature
from .logistic import fit_logistic
from .rule import FittedRule, Rule
from .scores import Contrast, Curve

_MOST_EXAMPLES = 20_000
_BIAS_FREEDOM = 2.0  # log odds
_WEIGHT_PRECISION = 2.0
_ENOUGH_TRACKS = 20  # on each side, for the prior to let go


def fit_distributions(rule: Rule, scenes: Sequence[TrackedScene]) -> FittedRule:
    """Learns what is normal from the labelled tracks. Contrasts stay at their priors."""
    learned: dict[str, Learned] = {}
    for feature in rule.features:
        if isinstance(feature.distribution, Contrast):
            learned[feature.id] = {POOLED: feature.distribution.start(np.zeros(0))}
        elif isinstance(feature.distribution, Distribution):
            learned[feature.id] = learn_distribution(feature.distribution, _normal_factors(feature, scenes))
    return FittedRule(rule.bias, learned)


def _normal_factors(feature: Feature, scenes: Sequence[TrackedScene]) -> list[Factors]:
    """On the labels; failing that on their tracks' predictions; failing that on all predictions."""
    choices = (lambda scene: scene.human, lambda scene: scene.human[scene.track], lambda scene: ~scene.human)
    for choose in choices:
        samples = []
        for scene in scenes:
            rows = np.flatnonzero(choose(scene) & scene.usable)
            samples.append(Factors.measure(feature, Groups.of(scene, rows, scene.track[rows])))
        if any(factors.known.any() for factors in samples):
            break
    return samples


def fit_weights(
    rule: Rule,
    fitted: FittedRule,
    examples: Sequence[tuple[Groups, NDArrayFloat]],
    *,
    per_box: bool = False,
    hidden: bool = False,
    plainness: Callable[[Groups], NDArrayFloat] | None = None,
) -> tuple[FittedRule, float]:
    """Learns from tracks with a target each, or each box: 1, 0, or NaN to leave it out.

    With `hidden`, the mistakes are the examples whose target is 0 and should have been 1, and their
    rate is returned too. `plainness` ranks the examples by how hard they are to overlook.
    """
    features = [f for f in rule.features if f.learns]
    stride = 1 + sum(np.count_nonzero(~np.isnan(target)) for _, target in examples) // _MOST_EXAMPLES
    chosen = [(tracks, target, np.flatnonzero(~np.isnan(target))[::stride]) for tracks, target in examples]
    chosen = [example for example in chosen if len(example[2])]
    target = np.concatenate([np.zeros(0), *(target[units] for _, target, units in chosen)])
    # The boxes of one track are much alike, so together they count for little more than one.
    importance = [
        (stride / tracks.count[tracks.group[units]] ** 0.5).clip(max=1)
        for tracks, _, units in chosen
        if per_box
    ]
    plain = (
        np.concatenate([plainness(tracks)[units] for tracks, _, units in chosen])
        if plainness and chosen
        else None
    )

    columns, starts = [np.ones((len(target), 1))], [np.array([rule.bias])]
    precisions = [np.array([[_BIAS_FREEDOM**-2]])]
    learned: dict[str, Any] = dict(fitted.learned)
    for feature in features:
        samples = [_Pooled(feature, tracks, units, per_box) for tracks, _, units in chosen]
        if isinstance(feature.distribution, Contrast):
            values = np.concatenate(
                [np.zeros(0), *(sample.factors.judged[sample.used] for sample in samples)]
            )
            curve = feature.distribution.start(values[np.isfinite(values)])
            learned[feature.id] = {POOLED: curve}
            blocks = [s.averaged(curve.basis(s.factors.judged[s.used].astype(float))) for s in samples]
            starts.append(curve.log_odds * feature.weight)
            precisions.append(feature.distribution.precision(curve))
        else:
            logs = [s.factors.log_values(learned[feature.id])[s.used] for s in samples]
            blocks = [
                s.averaged(np.nan_to_num(log, neginf=0)[:, None])
                for s, log in zip(samples, logs, strict=True)
            ]
            starts.append(np.array([feature.weight]))
            precisions.append(np.array([[_WEIGHT_PRECISION]]))
        columns.append(np.vstack([np.zeros((0, len(starts[-1]))), *blocks]))

    # Logs of probabilities are all negative. Taken about their mean, they leave ordinary examples alone.
    design = np.hstack(columns)
    is_log = [False, *(isinstance(feature.distribution, Distribution) for feature in features)]
    usual = design.sum(axis=0) / max(len(design), 1) * np.repeat(is_log, list(map(len, starts)))
    weights, rate = fit_logistic(
        design - usual,
        target > 0.5,
        np.concatenate(starts),
        block_diag(*precisions) * _caution(examples, per_box),
        np.concatenate(importance) if importance else np.ones(len(target)),
        hidden,
        plain,
    )
    weights = np.append(weights[0] - usual @ weights, weights[1:])
    bias, *parts = np.split(weights, np.cumsum([len(start) for start in starts])[:-1])
    single = {}
    for feature, part, column in zip(features, parts, columns[1:], strict=True):
        if isinstance(feature.distribution, Contrast):
            # Centred, so that a missing value counts as an ordinary one.
            known = column.any(axis=1)
            centre = float((column[known] @ part).mean()) if known.all() and known.any() else 0.0
            learned[feature.id] = {POOLED: Curve(learned[feature.id][POOLED].knots, part - centre)}
            bias, single[feature.id] = bias + centre, 1.0
        else:
            single[feature.id] = float(part[0])
    return replace(fitted, bias=float(bias[0]), learned=learned, weights=single), rate


def _caution(examples: Sequence[tuple[Groups, NDArrayFloat]], per_box: bool) -> float:
    """How much firmer to hold the prior. With few tracks on one side, a fit would explain each of them
    away by its own quirks, and those may be the very mistakes that we seek."""
    each = [tracks.mean(target) if per_box else target for tracks, target in examples]
    sides = np.concatenate([np.zeros(0), *each])
    return 1 + (_ENOUGH_TRACKS / max(min(np.nansum(sides), np.nansum(1 - sides)), 1)) ** 1.5


class _Pooled:
    """A feature's factors, of which the `used` ones belong to the chosen examples."""

    def __init__(self, feature: Feature, tracks: Groups, units: NDArrayInt, per_box: bool) -> None:
        self.factors = Factors.measure(feature, tracks)
        factor, unit = self.factors.on_boxes if per_box else self.factors.on_tracks
        example = np.full(len(tracks.group), -1)
        example[units] = np.arange(len(units))
        kept = (example[unit] >= 0) & self.factors.known[factor]
        factor, self._row, self._examples = factor[kept], example[unit[kept]], len(units)
        self._one_each = not (np.diff(self._row) <= 0).any() and not (np.diff(factor) <= 0).any()
        self._factor: NDArrayInt
        self.used, self._factor = (
            (factor, factor) if self._one_each else np.unique(factor, return_inverse=True)
        )

    def averaged(self, values: NDArrayFloat) -> NDArrayFloat:
        """(examples, k) from (used factors, k). Zero for an example that has none."""
        if self._one_each:
            each = np.zeros((self._examples, values.shape[1]))
            each[self._row] = values
            return each
        shares = 1 / np.bincount(self._row)[self._row]
        return csr_array((shares, (self._row, self._factor)), (self._examples, len(self.used))) @ values


def with_usual_values(rule: Rule, fitted: FittedRule, values: NDArrayFloat) -> FittedRule:
    """Keeps a histogram of each feature from normal examples' (m, k) values, to plot findings against."""
    usual = {}
    for feature, column in zip(rule.features, values.T, strict=True):
        column = column[np.isfinite(column)]
        if len(column) >= 10 and np.ptp(span := np.quantile(column, [0.005, 0.995])) > 1e-6:
            density, edges = np.histogram(column, 24, tuple(span), density=True)
            usual[feature.id] = (edges[:-1] + edges[1:]) / 2, density
    return replace(fitted, usual=usual)
