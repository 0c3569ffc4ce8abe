"""One estimate of each object from all its witnesses. Findings, fixes and mended labels are views of it."""

from .adjusting import refit

__all__ = ["refit"]
