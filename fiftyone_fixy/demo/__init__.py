"""Simulated drives. Only `demo.dataset` needs FiftyOne."""

from .detector import Detector
from .drives import simulate_drive, simulate_drives
