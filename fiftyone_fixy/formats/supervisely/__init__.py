"""Supervisely point cloud episodes."""

from ..registry import Format
from .reading import Episodes

FORMAT = Format("supervisely", Episodes)
