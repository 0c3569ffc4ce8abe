"""The operators and panel of the FiftyOne App."""

from . import assertions, review
from .compute import ComputeFixy
from .deletion import DeleteResults
from .tagging import TagForRelabeling

OPERATORS: list[type] = [
    ComputeFixy,
    TagForRelabeling,
    DeleteResults,
    *review.OPERATORS,
    *assertions.OPERATORS,
]
