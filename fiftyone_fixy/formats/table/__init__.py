"""Tables with a row for each box, for in-house formats."""

from ..registry import LabelFormat
from .reading import BoxTables
from .writing import SUFFIXES, write_table

FORMAT = LabelFormat(
    "table", BoxTables, write_table, file_suffixes=SUFFIXES, holds_marks=True, keeps_world=True
)
