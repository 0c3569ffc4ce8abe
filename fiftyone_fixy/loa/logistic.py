"""Logistic regression that starts from a prior, and knows that some examples are the mistakes we seek."""

import numpy as np
from scipy.special import expit

from ..geometry import NDArrayBool, NDArrayFloat

PRIOR_RATE = 0.03
"""The share of objects assumed to have a given kind of mistake, until the data says otherwise."""

_PRIOR_OBJECTS = 60  # how many objects that assumption is worth
_DOUBTING_OBJECTS = 4  # sound ones assumed beside the plainest, so that one of three is no rate of a third
_PLAINEST_SHARE = 0.5  # of the true examples, among which only a mistake makes a target false
_CONVERGED = 0.05  # the gain in log likelihood at which fitting stops


def fit_logistic(
    design: NDArrayFloat,
    target: NDArrayBool,
    start: NDArrayFloat,
    precision: NDArrayFloat,
    importance: NDArrayFloat,
    hidden: bool,
    plainness: NDArrayFloat | None = None,
) -> tuple[NDArrayFloat, float]:
    """Weights under a Gaussian prior about `start`, and the rate of mistakes.

    With `hidden`, a true target turns false at that rate, as a real object's does when the vendor
    misses it. Among the plainest examples nothing else makes a target false, so they reveal the rate,
    and the weights then describe the truth instead of being dragged down by the mistakes.
    Where mistakes are many, a fit explains some of them away. `plainness` ranks the examples without one.
    """
    weights, rate = start, PRIOR_RATE * hidden
    if not target.any():  # there is nothing to contrast with
        return weights, rate
    least = 0.0
    if plainness is not None:
        count, false = _among_plainest(plainness, target, importance)
        least = false / (count + _DOUBTING_OBJECTS)
    for _ in range(3 if hidden else 1):
        if hidden:
            # A fit flatters its own examples, so the prior too has a say in which are plainest.
            rate = max(_hidden_rate(design @ (weights + start / 2), target, importance), least)
        weights = _fisher_scoring(design, target, weights, start, precision, importance, rate)
    return weights, rate


def _among_plainest(
    total: NDArrayFloat, target: NDArrayBool, importance: NDArrayFloat
) -> tuple[float, float]:
    """How many examples are as plain as the plainer true ones, and how many of those are false."""
    plain = importance * (total >= np.quantile(total[target], 1 - _PLAINEST_SHARE))
    return float(plain.sum()), float(plain @ ~target)


def _hidden_rate(total: NDArrayFloat, target: NDArrayBool, importance: NDArrayFloat) -> float:
    """Drawn toward the prior rate, but no further than the counts allow."""
    count, false = _among_plainest(total, target, importance)
    surely = (false - np.sqrt(false * (1 - false / count) + 1)) / count
    return float(max((false + PRIOR_RATE * _PRIOR_OBJECTS) / (count + _PRIOR_OBJECTS), surely))


def _fisher_scoring(
    design: NDArrayFloat,
    target: NDArrayBool,
    weights: NDArrayFloat,
    start: NDArrayFloat,
    precision: NDArrayFloat,
    importance: NDArrayFloat,
    rate: float,
) -> NDArrayFloat:
    def loss(weights: NDArrayFloat) -> float:
        chance, moved = expit(design @ weights) * (1 - rate), weights - start
        return float(
            moved @ precision @ moved / 2 - importance @ np.log(np.where(target, chance, 1 - chance) + 1e-15)
        )

    best, scaled = loss(weights), np.empty_like(design)
    for _ in range(30):
        real = expit(design @ weights)
        chance = real * (1 - rate)
        pull = importance * (1 - real) / (1 - chance + 1e-15)
        gradient = design.T @ (pull * (chance - target)) + precision @ (weights - start)
        np.multiply(design, np.sqrt(pull * (1 - real) * chance)[:, None], out=scaled)
        step = np.linalg.solve(scaled.T @ scaled + precision, gradient)
        while (tried := loss(weights - step)) > best and np.abs(step).max() > 1e-6:
            step /= 2
        weights, best, gained = weights - step, tried, best - tried
        if gained < _CONVERGED:
            break
    return weights


def fit_rate(log_ratios: NDArrayFloat, objects: int) -> float:
    """The share of objects with a mistake, from each suspect's log likelihood ratio."""
    rate = PRIOR_RATE
    for _ in range(20):
        found = expit(log_ratios + np.log(rate / (1 - rate))).sum()
        rate = min(
            (found + PRIOR_RATE * _PRIOR_OBJECTS) / (max(objects, len(log_ratios)) + _PRIOR_OBJECTS), 0.5
        )
    return float(rate)
