"""Runs of format version 1 name their class by this path, and FiftyOne imports it to open or delete them."""

from ..dataset.runs import FixyRunConfig

__all__ = ["FixyRunConfig"]
