"""Tables with a row for each box, for in-house formats."""

from ..registry import Format
from .reading import BoxTables
from .writing import SUFFIXES, write_table

FORMAT = Format("table", BoxTables, write_table, file_suffixes=SUFFIXES)
