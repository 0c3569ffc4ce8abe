"""Spot checks: the share of faulty objects from a random sample, and whether to accept the delivery."""

from .decision import Decision
from .judging import SpotCheck, latest_spot_check, load_spot_check, start_spot_check

__all__ = ["Decision", "SpotCheck", "latest_spot_check", "load_spot_check", "start_spot_check"]
