"""Tables with a row for each box, for in-house formats."""

from ..registry import Format
from .reading import BoxTables

FORMAT = Format("table", BoxTables)
