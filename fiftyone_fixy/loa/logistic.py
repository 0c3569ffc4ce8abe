"""Logistic regression that starts from a prior, and knows that some examples are the mistakes we seek."""

import numpy as np
from scipy.special import expit

from ..geometry import Array

PRIOR_RATE = 0.03
"""The share of objects assumed to have a given kind of mistake, until the data says otherwise."""

_PRIOR_OBJECTS = 60


def fit_logistic(
    design: Array, target: Array, start: Array, precision: Array, importance: Array, hidden: bool
) -> tuple[Array, float]:
    """Weights under a Gaussian prior about `start`, and the rate of mistakes.

    With `hidden`, a true target turns false at that unknown rate, as a real object's does when the
    vendor misses it. The weights then describe the truth, and are not dragged down by the mistakes.
    """
    weights, rate = start.copy(), PRIOR_RATE * hidden

    def loss(weights: Array, truth: Array) -> float:
        total, moved = design @ weights, weights - start
        return float(importance @ (np.logaddexp(0, total) - truth * total) + moved @ precision @ moved / 2)

    for _ in range(25):
        chance = expit(design @ weights)
        truth = np.where(target, 1.0, rate * chance / (rate * chance + 1 - chance + 1e-12))
        if hidden:
            rate = (importance @ (truth - target) + PRIOR_RATE * _PRIOR_OBJECTS) / (
                importance @ truth + _PRIOR_OBJECTS
            )
        gradient = design.T @ (importance * (chance - truth)) + precision @ (weights - start)
        scaled = design * np.sqrt(importance * chance * (1 - chance))[:, None]
        step = np.linalg.solve(scaled.T @ scaled + precision, gradient)
        before = loss(weights, truth)
        while loss(weights - step, truth) > before + 1e-9:
            step /= 2
        weights = weights - step
        if step @ gradient < 0.01:
            break
    return weights, float(rate)


def fit_rate(log_ratios: Array, objects: int) -> float:
    """The share of objects with a mistake, from each suspect's log likelihood ratio."""
    rate = PRIOR_RATE
    for _ in range(20):
        found = expit(log_ratios + np.log(rate / (1 - rate))).sum()
        rate = min(
            (found + PRIOR_RATE * _PRIOR_OBJECTS) / (max(objects, len(log_ratios)) + _PRIOR_OBJECTS), 0.5
        )
    return float(rate)
