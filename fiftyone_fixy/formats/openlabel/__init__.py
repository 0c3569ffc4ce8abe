"""ASAM OpenLABEL 1.0."""

from ..registry import LabelFormat
from .reading import OpenLabelFiles
from .writing import write_openlabel

FORMAT = LabelFormat("openlabel", OpenLabelFiles, write_openlabel, file_suffixes=(".json",), holds_marks=True)
