"""The user's labelling rules: what they say, and how they are read from YAML and drafted as YAML."""

from .drafting import Practice
from .map_region import MapRegion
from .reading import load_guideline
from .rules import CLASS, EVERY_SIDE, POINT_COUNTS, SIDES, ClassRules, Guideline
