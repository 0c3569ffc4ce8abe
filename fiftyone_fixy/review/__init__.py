"""Verdicts on findings, and what follows from them: re-ranking, tags, exports and fixes."""

from .fixes import FixReport
from .report import write_report
from .review import Progress, Review, load_review
from .rework import Rework, compare_deliveries, load_redelivery
from .tagging import tag_for_relabeling
from .verdicts import RELABEL_TAG, Entry, Verdict
from .workspace import create_workspace

__all__ = [
    "RELABEL_TAG",
    "Entry",
    "FixReport",
    "Progress",
    "Review",
    "Rework",
    "Verdict",
    "compare_deliveries",
    "create_workspace",
    "load_redelivery",
    "load_review",
    "tag_for_relabeling",
    "write_report",
]
