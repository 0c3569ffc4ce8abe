"""Fitting a model on some scenes, and scoring any scene with it. Nothing here knows FiftyOne."""

from ..checks import Settings
from ..checks.settings import Dismissal
from .fitting import FIT_BOXES, MIN_FIT_BOXES, Fit, fit
from .mending import mend_scene
from .model import Model, load_model
from .scoring import compile_graph, score_scene
from .spec import Spec
