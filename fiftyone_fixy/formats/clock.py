"""Frames' times, from stamps in any unit or from a frame rate."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from ..dataset.reading.layout import TICKS_PER_SECOND, Layout
from ..dataset.reading.timeline import EPOCH_RANGE_S, EPOCH_STEP_S, infer_unit
from ..errors import FixyError, pass_option
from ..geometry import NDArrayFloat

logger = logging.getLogger(__name__)

USUAL_FPS = 10.0  # of spinning lidars
_LONGEST_STEP_S = 30.0
_FRAMES_WITH_MOTION = 5  # in fewer, little rests on how fast things move


class UnknownRateError(FixyError):
    """The files do not say how far apart their frames are."""


def check_fps(fps: float | None) -> None:
    if fps is not None and not 0 < fps < np.inf:
        raise FixyError(f"fps must be a positive number, not {fps!r}")


def frame_times(
    stamps: Sequence[float | None], numbers: Sequence[int], fps: float | None, scene: str
) -> NDArrayFloat:
    """Seconds. Stamps count where every frame has one, they rise, and no rate is given."""
    if fps is None and len(stamps):
        if ticks := ticks_per_second(stamps):
            return np.array(stamps, float) / ticks
        timed = any(stamp is not None for stamp in stamps)
        lack = "timestamps that do not settle its frame rate" if timed else "no timestamps"
        if len(stamps) >= _FRAMES_WITH_MOTION:
            raise UnknownRateError(
                f"Scene {scene!r} has {lack}. ", pass_option("fps"), " to give its frame rate."
            )
        if len(stamps) > 1:
            logger.warning(
                "Scene %r has %s, so it is taken to have %g frames a second. Pass fps (--fps) for another.",
                *(scene, lack, USUAL_FPS),
            )
    return np.array(numbers, float) / (fps or USUAL_FPS)


def ticks_per_second(stamps: Sequence[float | None], usual: float | None = None) -> float | None:
    """The unit that makes them dates, else the format's `usual` one if it fits, else as an audit tells it.

    None where they do not rise, no unit fits, or they may count frames.
    """
    times = np.array(stamps, float)
    if not np.isfinite(times).all() or (np.diff(times) <= 0).any():
        return None

    def fits(ticks: float, longest_s: float) -> bool:
        return len(times) < 2 or bool(EPOCH_STEP_S[0] <= np.median(np.diff(times)) / ticks <= longest_s)

    for ticks in TICKS_PER_SECOND.values():
        if EPOCH_RANGE_S[0] <= times[0] / ticks <= EPOCH_RANGE_S[1] and fits(ticks, EPOCH_STEP_S[1]):
            return ticks
    if usual and fits(usual, _LONGEST_STEP_S):
        return usual
    with suppress(FixyError):
        unit, _ = infer_unit(Layout(time_field="timestamp"), np.asarray(stamps).tolist()[0], [times])
        return TICKS_PER_SECOND[unit or "s"]
    return None


def parse_stamp(stamp: object) -> float | None:
    """A number in its own unit, or an ISO 8601 time in seconds. None for anything else."""
    for kind in (int, float):  # whole numbers may count frames, so they stay whole
        with suppress(ValueError):
            return kind(str(stamp)) if abs(kind(str(stamp))) < 1e20 else None
    time = pd.to_datetime(str(stamp), format="ISO8601", utc=True, errors="coerce")
    return None if pd.isna(time) else float(time.timestamp())
