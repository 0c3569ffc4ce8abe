"""How well a ranking finds errors that were planted on purpose."""

from .mistakes import LABEL_KINDS
from .planting import PlantedError, plant_errors
from .report import EvaluationReport
from .trials import evaluate_scenes

__all__ = ["LABEL_KINDS", "EvaluationReport", "PlantedError", "evaluate_scenes", "plant_errors"]
