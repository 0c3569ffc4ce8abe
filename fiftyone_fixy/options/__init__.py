"""Every option, once: its type, default, title and help.

Python's keywords, a run's stored settings, the command's flags and the App's forms all derive from these
models. They load without NumPy or FiftyOne, so that `--help` is quick.
"""

from .base import Described, Options
from .jobs import (
    AssertionOptions,
    AuditOptions,
    FitOptions,
    MendOptions,
    ReadingOptions,
    RunOptions,
    WorkerOptions,
)
from .text import split_pairs

__all__ = [
    "AssertionOptions",
    "AuditOptions",
    "Described",
    "FitOptions",
    "MendOptions",
    "Options",
    "ReadingOptions",
    "RunOptions",
    "WorkerOptions",
    "split_pairs",
]
