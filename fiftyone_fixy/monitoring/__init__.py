"""Model assertions on FiftyOne datasets and on live streams."""

from .batch import exclude_flagged, run_assertions
from .corrections import Corrections, correct_predictions
from .labeling import Round, select_for_labeling
from .stream import Monitor

__all__ = [
    "Corrections",
    "Monitor",
    "Round",
    "correct_predictions",
    "exclude_flagged",
    "run_assertions",
    "select_for_labeling",
]
