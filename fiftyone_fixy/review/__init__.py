"""Verdicts on findings, and what follows from them: re-ranking, tags, exports and fixes."""

from .fixes import FixReport
from .review import Progress, Review, load_review
from .tagging import tag_for_relabeling
from .verdicts import RELABEL_TAG, Entry, Verdict
from .workspace import create_workspace

__all__ = [
    "RELABEL_TAG",
    "Entry",
    "FixReport",
    "Progress",
    "Review",
    "Verdict",
    "create_workspace",
    "load_review",
    "tag_for_relabeling",
]
