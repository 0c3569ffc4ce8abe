"""ASAM OpenLABEL 1.0."""

from ..registry import Format
from .reading import OpenLabelFiles

FORMAT = Format("openlabel", OpenLabelFiles)
