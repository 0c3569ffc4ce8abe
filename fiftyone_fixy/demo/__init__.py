"""Simulated drives. Only `demo.dataset` needs FiftyOne."""

from .detector import Detector
from .drives import simulate_drive, simulate_drives

__all__ = ["Detector", "simulate_drive", "simulate_drives"]
