"""How well a ranking finds errors that were planted on purpose."""

from .mistakes import LABEL_KINDS
from .planting import PlantedError, plant_errors
from .report import EvaluationReport
from .trials import evaluate_scenes
