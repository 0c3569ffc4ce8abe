"""Supervisely point cloud episodes."""

from ..registry import Format
from .reading import Episodes
from .writing import write_supervisely

FORMAT = Format("supervisely", Episodes, write_supervisely)
