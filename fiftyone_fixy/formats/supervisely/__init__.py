"""Supervisely point cloud episodes."""

from ..registry import LabelFormat
from .reading import Episodes
from .writing import write_supervisely

FORMAT = LabelFormat("supervisely", Episodes, write_supervisely)
