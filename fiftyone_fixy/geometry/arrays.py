"""Arrays by what they hold. Shapes are given where each is declared."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

NDArrayFloat = NDArray[np.floating]
NDArrayInt = NDArray[np.integer]
NDArrayBool = NDArray[np.bool_]
NDArrayObject = NDArray[np.object_]
NDArrayComplex = NDArray[np.complexfloating]
"""Positions and directions on the ground as x + iy, so that a turn is a product."""
Column = NDArray[Any]
"""A value for each item, of a type that is up to whoever measures it."""


def distinct(values: Column) -> Column:
    """In ascending order. Several times as quick as `np.unique`, which hashes them first."""
    values = np.sort(values)
    return values[np.append(True, values[1:] != values[:-1])[: len(values)]]


def sum_by(group: NDArrayInt, values: Column, groups: int = 0) -> NDArrayFloat:
    """For each group number from 0, and at least `groups` of them. Floats even where there are no values."""
    return np.bincount(group, values, groups).astype(float, copy=False)
