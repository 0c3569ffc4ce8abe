"""The operators for model assertions."""

from .checking import CorrectPredictions, RunAssertions
from .selection import SelectForLabeling

OPERATORS: list[type] = [RunAssertions, CorrectPredictions, SelectForLabeling]
