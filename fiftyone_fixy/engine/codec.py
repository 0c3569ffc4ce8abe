"""Learned state to and from plain JSON values. Only the types listed here are ever built from a file."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from ..checks.area import LabelledArea
from ..checks.box_errors import Tolerances
from ..checks.classes import ClassModel
from ..checks.norms import Norms
from ..checks.spread import Spread
from ..checks.spurious_label import Habits
from ..loa.distributions import Frequencies, GridDensity, Sample, SampledDensity
from ..loa.rule import FittedRule
from ..loa.scores import Curve
from ..tracking.alignment import Alignment
from ..tracking.calibration import Calibration, Detector

_TYPES: dict[str, Any] = {
    known.__name__: known
    for known in (
        *(Alignment, Calibration, ClassModel, Detector, Habits, LabelledArea, Tolerances, Norms, Spread),
        *(Frequencies, GridDensity, Sample, SampledDensity, FittedRule, Curve),
    )
}


def encode(value: Any) -> Any:
    if is_dataclass(value):
        return {
            type(value).__name__: {part.name: encode(getattr(value, part.name)) for part in fields(value)}
        }
    if isinstance(value, np.ndarray):
        return {"array": [value.dtype.kind, value.shape, value.ravel().tolist()]}
    if isinstance(value, dict):
        return {"dict": {key: encode(item) for key, item in value.items()}}
    if isinstance(value, tuple):
        return [encode(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(decode, value))
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "array":
        kind, shape, items = content
        return np.array(items, {"b": bool, "i": int, "f": float}.get(kind, object)).reshape(shape)
    parts = {key: decode(item) for key, item in content.items()}
    return parts if tag == "dict" else _TYPES[tag](**parts)
