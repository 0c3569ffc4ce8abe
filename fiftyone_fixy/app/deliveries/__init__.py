"""Operators that bring labels in, and hand them on."""

from .exporting import ExportLabels
from .importing import ImportLabels, LoadRedelivery
from .mending import MendLabels

OPERATORS: list[type] = [ImportLabels, LoadRedelivery, MendLabels, ExportLabels]
