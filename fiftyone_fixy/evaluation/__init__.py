"""How well a ranking finds errors that were planted on purpose."""

from .mistakes import LABEL_KINDS
from .planting import PlantedError, plant_errors
from .report import Report
from .trials import evaluate_scenes

__all__ = ["LABEL_KINDS", "PlantedError", "Report", "evaluate_scenes", "plant_errors"]
