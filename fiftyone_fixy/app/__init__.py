"""The operators and panel of the FiftyOne App."""

from . import assertions, deliveries, review
from .compute import ComputeFixy
from .deletion import DeleteResults
from .opening import PrepareApp
from .tagging import TagForRelabeling

OPERATORS: list[type] = [
    ComputeFixy,
    TagForRelabeling,
    DeleteResults,
    PrepareApp,
    *review.OPERATORS,
    *deliveries.OPERATORS,
    *assertions.OPERATORS,
]
