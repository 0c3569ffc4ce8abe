"""How well a ranking finds errors that were planted on purpose."""

from .mistakes import LABEL_KINDS
from .planting import PlantedError, plant_errors

__all__ = ["LABEL_KINDS", "PlantedError", "plant_errors"]
