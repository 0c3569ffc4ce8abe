"""From stored stamps to strictly increasing times in seconds."""

import math
import re
from datetime import datetime, timezone
from typing import Any

import numpy as np

from ...errors import FixyError, Mention, pass_option
from ...geometry import NDArrayFloat, NDArrayInt
from .layout import TICKS_PER_SECOND, Layout

# Narrower than a factor of 1000, so that at most one unit fits.
PLAUSIBLE_STEP_S = (1 / 60, 10.0)
# A stamp in this range of seconds is a date from 2001 to 2096, which is telling at any rate below.
EPOCH_RANGE_S = (1e9, 4e9)
EPOCH_STEP_S = (1e-3, 600.0)
MAX_FRAME_NUMBER_STEP = 16
SAME_STAMP_STEPS = 0.05
MAX_REPEATED_SHARE = 0.4

_UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


def is_stamp(value: Any) -> bool:
    return value is not None and not (isinstance(value, float) and not math.isfinite(value))


def as_ticks(stamps: list[Any]) -> NDArrayFloat:
    """Stamps as floats in their own unit: dates as seconds, and text as its rank."""
    if isinstance(stamps[0], datetime):
        return np.array([stamp.replace(tzinfo=stamp.tzinfo or timezone.utc).timestamp() for stamp in stamps])
    if isinstance(stamps[0], int | float):
        return np.array(stamps, float)
    return natural_ranks(list(map(str, stamps)) if isinstance(stamps[0], str) else stamps).astype(float)


def natural_key(value: Any) -> Any:
    """Sorts "frame9" before "frame10"."""
    return (re.sub(r"\d+", lambda run: run[0].zfill(30), value), value) if isinstance(value, str) else value


def natural_ranks(values: list[Any]) -> NDArrayInt:
    """Each value's rank among the distinct ones."""
    rank_of = {value: rank for rank, value in enumerate(sorted(set(values), key=natural_key))}
    return np.array([rank_of[value] for value in values])


def mostly_repeats(ticks: list[float]) -> bool:
    """Too many equal stamps for hiccups: several drives under one name, or a clock that is too coarse."""
    repeats = len(ticks) - len(set(ticks))
    return repeats >= max(3, MAX_REPEATED_SHARE * len(ticks))


def in_order(
    ticks: NDArrayFloat, filepaths: list[str], ids: list[Any], sizes: NDArrayInt
) -> tuple[NDArrayInt, NDArrayFloat]:
    """The rows to keep in order of time, and their strictly increasing ticks.

    Frames that share a stamp move into the free steps beside it, as after a clock that stuck. Where there
    are none, or the file is the same, they are one frame stored twice, and the fullest is kept.
    """
    order = np.argsort(ticks, kind="stable")
    steps = np.diff(ticks[order])
    step = float(np.median(steps[steps > 0])) if steps.any() else math.inf
    starts = np.flatnonzero(np.r_[True, steps > SAME_STAMP_STEPS * step])
    if len(starts) == len(ticks):
        return order, ticks[order]

    # File names and ids often follow time; whichever does so better here breaks the ties.
    rank = max(
        natural_ranks(filepaths), natural_ranks(ids), key=lambda r: (np.diff(r[order[starts]]) > 0).sum()
    )
    stamps = [*ticks[order[starts]].tolist(), math.inf]
    rows: list[int] = []
    placed = [-math.inf]
    for run, stamp, following in zip(np.split(order, starts[1:]), stamps, stamps[1:], strict=False):
        fullest = sorted(run.tolist(), key=lambda row: (-sizes[row], rank[row], ids[row]))
        distinct = list({filepaths[row]: row for row in reversed(fullest)}.values())
        after = _free_steps(following - stamp, step, len(distinct) - 1)
        before = _free_steps(stamp - placed[-1], step, len(distinct) - 1 - after)
        kept = [row for row in fullest if row in distinct][: before + 1 + after]
        rows += sorted(kept, key=rank.__getitem__)
        placed += [stamp + n * step if n else stamp for n in range(-before, after + 1)]
    return np.array(rows), np.array(placed[1:])


def infer_unit(layout: Layout, example: Any, ticks: list[NDArrayFloat]) -> tuple[str | None, list[str]]:
    """The unit of the scenes' ticks (None for frame numbers), and a note where it was inferred."""
    field = layout.time_field
    if isinstance(example, datetime):
        if layout.fps:
            raise FixyError(
                Mention("fps"), " is for frame numbers, but ", Mention("time_field", field), " holds dates"
            )
        return "s", []
    if layout.fps:
        return None, []
    if not isinstance(example, int | float):
        raise FixyError(
            f"{field!r} puts the frames in order but does not say how far apart they are. ",
            pass_option("fps"),
            ", or a ",
            Mention("time_field"),
            " of numbers or dates.",
        )
    if layout.time_unit:
        return layout.time_unit, []

    size = abs(float(example))
    as_date = [unit for unit, per_s in TICKS_PER_SECOND.items() if _within(size / per_s, EPOCH_RANGE_S)]
    steps = np.concatenate([np.diff(scene) for scene in ticks])
    if not len(steps):
        return (*as_date, "s")[0], []
    step = float(np.median(steps))
    if not as_date and _could_count_frames(field or "", example, step):
        raise FixyError(
            Mention("time_field", field),
            f" goes up in steps of {step:g}, so it may hold frame numbers or times. ",
            pass_option("fps"),
            " for frame numbers, or ",
            Mention("time_unit"),
            " for times.",
        )
    units = [
        unit
        for unit, per_s in TICKS_PER_SECOND.items()
        if _within(step / per_s, EPOCH_STEP_S if unit in as_date else PLAUSIBLE_STEP_S)
    ]
    if len(units) != 1:
        raise FixyError(
            Mention("time_field", field),
            f" goes up in steps of {step:g}, which does not settle its unit. ",
            pass_option("time_unit"),
            f", one of {tuple(TICKS_PER_SECOND)}, or ",
            Mention("fps"),
            " if it holds frame numbers.",
        )
    rate = TICKS_PER_SECOND[units[0]] / step
    return units[0], [f"Read {field!r} as {_UNIT_NAMES[units[0]]}, which gives {rate:.3g} frames a second."]


def _could_count_frames(field: str, example: float, step: float) -> bool:
    named_so = re.search("frame|index|idx", field.lower()) and not re.search("time|stamp", field.lower())
    if named_so and float(example).is_integer() and step < 1000:
        return True
    return isinstance(example, int) and step <= MAX_FRAME_NUMBER_STEP


def _free_steps(gap: float, step: float, wanted: int) -> int:
    return 0 if math.isinf(step) else max(0, round(min(gap / step, wanted + 1)) - 1)


def _within(value: float, bounds: tuple[float, float]) -> bool:
    return bounds[0] <= value * (1 + 1e-6) and value * (1 - 1e-6) <= bounds[1]
