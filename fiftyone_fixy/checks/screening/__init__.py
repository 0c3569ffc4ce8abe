"""Checks for one cause that spoils whole frames or drives. They run first, and the rest see their fixes."""

from . import lost_frames, misaligned, shaky, shifted_frames  # noqa: F401  (they register themselves)
from .blame import settle_blame
from .mending import apply_edits, retimed
from .screen import Fault, Screen

__all__ = ["Fault", "Screen", "apply_edits", "retimed", "settle_blame"]
