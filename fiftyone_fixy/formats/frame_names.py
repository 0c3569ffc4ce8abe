"""Labelling tools know a frame only by its cloud's name, so its number and time are read from that."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ..dataset.labels_out import LabelledFrame
from .clock import parse_stamp
from .paths import cloud_stem

_OURS = re.compile(r"(\d{6,9})_(\d{19})(?:--(.+))?")  # the number, nanoseconds, and the source's own name
_STAMP = re.compile(r"(?<!\d)(?:\d{10}\.\d+|1\d{9}_\d{9}|\d{13,19}|1\d{9})(?!\d)")  # other numbers count
_COUNTER = re.compile(r"(.*?)0*(\d{1,9})(\D*)")


def timed_stems(frames: Sequence[LabelledFrame]) -> list[str]:
    """Names that sort by time, and from which a reader gets each frame's number, time and own name back."""
    start_s = min(0.0, *(frame.time_s for frame in frames))
    return [
        f"{frame.number:06}_{round((frame.time_s - start_s) * 1e6) * 1000:019}" + (f"--{own}" if own else "")
        for frame, own in zip(frames, _own_stems(frames), strict=True)
    ]


def frame_stems(frames: Sequence[LabelledFrame]) -> list[str]:
    """The source's own names if a tool, which sorts them as text, would keep their order."""
    own = _own_stems(frames)
    in_order = all(own) and all(first < second for first, second in pairwise(own))
    return own if in_order and len({name.casefold() for name in own}) == len(own) else timed_stems(frames)


def source_name(name: str) -> str:
    """Without what `timed_stems` put in front."""
    ours = _OURS.fullmatch(stem := cloud_stem(name))
    return ours[3] + name.removeprefix(stem) if ours and ours[3] else name


def numbers_in(names: Sequence[str]) -> list[int]:
    """The counter that the names differ by, which shows skipped frames. Else their positions."""
    stems = [cloud_stem(name) for name in names]
    if len(ours := [found for stem in stems if (found := _OURS.fullmatch(stem))]) == len(stems):
        numbers = [int(found[1]) for found in ours]
    else:
        counted = [found for stem in stems if not _STAMP.search(stem) and (found := _COUNTER.fullmatch(stem))]
        numbers = [int(found[2]) for found in counted if found.group(1, 3) == counted[0].group(1, 3)]
    rising = len(numbers) == len(names) and all(first < second for first, second in pairwise(numbers))
    return numbers if rising else list(range(len(names)))


def stamp_in(name: str) -> float | None:
    """The time in a name, in its own unit."""
    if ours := _OURS.fullmatch(cloud_stem(name)):
        return int(ours[2]) / 1e9
    found = _STAMP.findall(cloud_stem(name))
    return parse_stamp(found[-1].replace("_", ".")) if found else None


def _own_stems(frames: Sequence[LabelledFrame]) -> list[str]:
    """Empty where a frame has none that is fit for a file."""
    stems = (cloud_stem(frame.file_name or "") for frame in frames)
    return [stem if len(stem) < 150 and re.fullmatch(r"\w[\w .+-]*", stem) else "" for stem in stems]
