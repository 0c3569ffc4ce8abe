"""Checks for one cause that spoils whole frames or drives. They run first."""

from . import lost_frames, misaligned, shaky, shifted_frames  # noqa: F401  (they register themselves)
from .blame import assign_blame
from .retiming import retimed
from .screen import Fault, Screen

__all__ = ["Fault", "Screen", "assign_blame", "retimed"]
