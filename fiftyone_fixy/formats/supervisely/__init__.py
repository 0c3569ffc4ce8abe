"""Supervisely projects of point clouds."""

from ..registry import LabelFormat
from .reading import read_supervisely
from .writing import write_supervisely

FORMAT = LabelFormat("supervisely", read_supervisely, write_supervisely, holds_marks=True)
