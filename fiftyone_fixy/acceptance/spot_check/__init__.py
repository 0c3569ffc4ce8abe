"""Spot checks: the share of faulty objects from a random sample, and whether to accept the delivery."""

from .decision import Decision
from .judging import SpotCheck, current_faults, latest_spot_check, load_spot_check, start_spot_check

__all__ = [
    "Decision",
    "SpotCheck",
    "current_faults",
    "latest_spot_check",
    "load_spot_check",
    "start_spot_check",
]
