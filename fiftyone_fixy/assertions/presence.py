"""Identifiers that change state twice in a short time: gaps and blips."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from ..geometry import YAW, NDArrayFloat, transform_boxes, wrap_angle
from .frames import Frame, Identifier, Window
from .hits import Add, Sighting

BRIEF_S = 0.55
"""Up to five frames at 10 Hz and one at 2 Hz, with room for uneven clocks."""

SLACK_S = 1e-5
"""Times that differ by rounding alone count as equal."""


class Gap(NamedTuple):
    """Present, absent in the frame being judged, then present."""

    identity: Hashable
    before: Sighting
    after: Sighting
    duration_s: float  # from its first absence to its return


class Blip(NamedTuple):
    """Absent, present in the frame being judged, then absent."""

    identity: Hashable
    rows: list[int]
    frames: tuple[Frame, ...]
    before: Frame
    after: Frame
    duration_s: float  # from its arrival to its first absence
    alone: bool  # no short gap joins it to another spell


def gaps(window: Window, identifier: Identifier, most_s: float) -> Iterator[Gap]:
    """Needs a window of `most_s` either way."""
    frames, present = window.frames, window.now.rows_by(identifier)
    last_seen = {
        identity: position
        for position, frame in enumerate(window.before)
        for identity in frame.rows_by(identifier)
        if identity not in present
    }
    for frame in window.after:
        for identity, rows in frame.rows_by(identifier).items():
            if (last := last_seen.pop(identity, None)) is None:
                continue
            duration_s = frame.time_s - frames[last + 1].time_s
            if duration_s <= most_s + SLACK_S:
                before = frames[last], frames[last].rows_by(identifier)[identity][0]
                yield Gap(identity, before, (frame, rows[0]), duration_s)


def blips(window: Window, identifier: Identifier, most_s: float) -> Iterator[Blip]:
    """Needs a window of twice `most_s` either way."""
    frames = window.frames
    present = [frame.rows_by(identifier) for frame in frames]
    for identity, rows in present[window.position].items():
        start = stop = window.position
        while start > 0 and identity in present[start - 1]:
            start -= 1
        while stop < len(frames) and identity in present[stop]:
            stop += 1
        if start == 0 or stop == len(frames):
            continue
        duration_s = frames[stop].time_s - frames[start].time_s
        if duration_s > most_s + SLACK_S:
            continue
        seen = [position for position, identities in enumerate(present) if identity in identities]
        absences_s = [frames[start].time_s - frames[p + 1].time_s for p in seen if p < start]
        absences_s += [frames[p].time_s - frames[stop].time_s for p in seen if p >= stop]
        alone = all(absent_s > most_s + SLACK_S for absent_s in absences_s)
        yield Blip(identity, rows, frames[start:stop], frames[start - 1], frames[stop], duration_s, alone)


def fill(gap: Gap, now: Frame) -> Add:
    """The missing output, between its neighbours and no surer than either."""
    neighbours = gap.before, gap.after
    confidence = float(np.min([frame.output.confidence[row] for frame, row in neighbours]))
    earlier, row = gap.before
    known = None if np.isnan(confidence) else confidence
    return Add(earlier.output.label[row], _box_between(gap, now), known, neighbours)


def _box_between(gap: Gap, now: Frame) -> NDArrayFloat | None:
    start, end = box_seen_from(now, gap.before), box_seen_from(now, gap.after)
    if start is None or end is None:
        return None
    step = end - start
    if len(step) == 7:
        step[YAW] = wrap_angle(step[YAW], np.pi)
    start_s, end_s = gap.before[0].time_s, gap.after[0].time_s
    return start + step * (now.time_s - start_s) / (end_s - start_s)


def box_seen_from(viewer: Frame, sighting: Sighting) -> NDArrayFloat | None:
    """Another frame's box, moved by the two poses where there are any."""
    frame, row = sighting
    if frame.output.box is None:
        return None
    box = frame.output.box[row]
    if len(box) == 4 or frame.pose is None or viewer.pose is None:
        return box
    return transform_boxes(box[None], np.linalg.solve(viewer.pose, frame.pose))[0]
