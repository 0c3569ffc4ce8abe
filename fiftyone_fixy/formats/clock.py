"""Frames' times, from stamps in any unit or from a frame rate."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from ..errors import FixyError
from ..geometry import NDArrayFloat

logger = logging.getLogger(__name__)

USUAL_FPS = 10.0  # of spinning lidars
_LONGEST_STEP_S = 5.0  # between labelled frames; a longer one is in the next finer unit
_LATEST_S = 1e10  # the year 2286


def check_fps(fps: float | None) -> None:
    if fps is not None and not 0 < fps < np.inf:
        raise FixyError(f"fps must be a positive number, not {fps!r}")


def frame_times(
    stamps: Sequence[float | None], numbers: Sequence[int], fps: float | None, scene: str
) -> NDArrayFloat:
    """Seconds. Stamps count where every frame has one, they rise, and no rate is given."""
    times = np.array(stamps, float)
    if fps is None and np.isfinite(times).all() and (np.diff(times) > 0).all():
        step = np.median(np.diff(times) / np.diff(numbers)) if len(times) > 1 else 0.0
        latest = np.abs(times).max(initial=0)
        for ticks in (1, 1e3, 1e6, 1e9):
            if step / ticks < _LONGEST_STEP_S and latest / ticks < _LATEST_S:
                return times / ticks
    if fps is None and len(times) > 1:
        logger.warning(
            "Scene %r has no rising timestamps, so it is taken to have %g frames a second. "
            "Pass fps (--fps) for another rate.",
            scene,
            USUAL_FPS,
        )
    return np.array(numbers, float) / (fps or USUAL_FPS)


def parse_stamp(stamp: object) -> float | None:
    """A number in its own unit, or an ISO 8601 time in seconds. None for anything else."""
    with suppress(TypeError, ValueError, OverflowError):
        return float(stamp)  # type: ignore[arg-type]
    time = pd.to_datetime(str(stamp), format="ISO8601", utc=True, errors="coerce")
    return None if pd.isna(time) else float(time.timestamp())
