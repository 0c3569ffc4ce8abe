"""ASAM OpenLABEL 1.0."""

from ..registry import Format
from .reading import OpenLabelFiles
from .writing import write_openlabel

FORMAT = Format("openlabel", OpenLabelFiles, write_openlabel, file_suffixes=(".json",))
