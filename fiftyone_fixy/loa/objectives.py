"""Objectives: what an application wants of a probability. Each takes it and the batch it is for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..geometry import NDArrayBool, NDArrayFloat

Objective = Callable[[NDArrayFloat, Any], NDArrayFloat]


def identity(probability: NDArrayFloat, batch: Any) -> NDArrayFloat:
    """Looks for the likely."""
    return probability


def inverse(probability: NDArrayFloat, batch: Any) -> NDArrayFloat:
    """Looks for the unlikely."""
    return 1 - probability


def surprise(probability: NDArrayFloat, batch: Any) -> NDArrayFloat:
    """Looks for the unlikely, and counts for more the rarer it is: the factor is -ln(probability)."""
    return 1 / np.maximum(probability, 1e-12)


def zero_when(condition: Callable[[Any], NDArrayBool], otherwise: Objective = identity) -> Objective:
    """Rules out whatever meets the condition. A zero is a filter: it is never averaged away."""
    return lambda probability, batch: np.where(condition(batch), 0.0, otherwise(probability, batch))


def one_when(condition: Callable[[Any], NDArrayBool], otherwise: Objective = identity) -> Objective:
    """Holds nothing against whatever meets the condition."""
    return lambda probability, batch: np.where(condition(batch), 1.0, otherwise(probability, batch))
