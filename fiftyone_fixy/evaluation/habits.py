"""The smooth mistakes that labelling tools cause, since they interpolate, copy and carry on.

Like those in `mistakes`, each edits one track, or returns None where the track does not lend itself to it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..geometry import HEIGHT, LENGTH, SE3, WIDTH, YAW, Z, box_fit, ground_position, wrap_angle
from ..geometry.arrays import NDArrayFloat, NDArrayInt
from ..scene import NO_IDENTITY
from .mistakes import Mistake, SpoiledScene, as_they_were, shifted

_HARMFUL_FIT = 0.65  # a box that fits the true one no better than this is worth redrawing
_SHOWING_FIT = 0.85  # one that fits worse shows the mistake
_OBLONG = 1.5  # length over width, from which a heading matters
_TRIES = 6


def _span(draft: SpoiledScene, rows: NDArrayInt, shortest_s: float, longest_s: float) -> NDArrayInt | None:
    """Rows from one key frame to the next."""
    time_s = draft.time_s(rows)
    duration_s = min(draft.between(shortest_s, longest_s), time_s[-1] - time_s[0])
    start_s = draft.rng.choice(time_s[time_s <= max(time_s[-1] - duration_s, time_s[0])])
    rows = rows[(time_s >= start_s) & (time_s <= start_s + duration_s + 1e-6)]
    return rows if duration_s >= shortest_s and len(rows) > 2 else None


def _progress(draft: SpoiledScene, rows: NDArrayInt) -> NDArrayFloat:
    """From 0 at the first row to 1 at the last."""
    time_s = draft.time_s(rows)
    return (time_s - time_s[0]) / (time_s[-1] - time_s[0])


def _tool_poses(draft: SpoiledScene, frame: NDArrayInt) -> SE3:
    """Into the coordinates that the tool works in: some use the ego's poses, and some the sensor's frame."""
    poses = draft.scene.frames.world_from_frame
    return SE3.identity() if poses is None or draft.rng.random() < 0.5 else SE3(poses[frame])


def _redrawn(draft: SpoiledScene, description: str, rows: NDArrayInt, shape: NDArrayFloat) -> Mistake | None:
    before = draft.boxes.shape[rows]
    fit = box_fit(before, shape)
    if fit.min() > _HARMFUL_FIT:
        return None
    draft.boxes.shape[rows], shows = shape, fit < _SHOWING_FIT
    return Mistake(description, np.tile(rows[shows], 2), np.vstack([before[shows], shape[shows]]))


def interpolate(draft: SpoiledScene, rows: NDArrayInt) -> Mistake | None:
    """Key frames too far apart for a turn or a stop."""
    for _ in range(_TRIES):
        if (span := _span(draft, rows, 1.5, 8)) is None:
            return None
        poses = _tool_poses(draft, draft.boxes.frame[span])
        first, *_, last = poses.transform_boxes(draft.boxes.shape[span])
        change = np.append((last - first)[:YAW], wrap_angle(last[YAW:] - first[YAW:]))
        straight = poses.untransform_boxes(first + np.outer(_progress(draft, span), change))
        if mistake := _redrawn(draft, f"interpolated over {len(span)} frames", span, straight):
            return mistake
    return None


def spin(draft: SpoiledScene, rows: NDArrayInt) -> Mistake | None:
    """The heading goes the long way round from one key frame to the next."""
    span = _span(draft, rows, 0.5, 3)
    if span is None or draft.boxes.shape[rows[0], LENGTH] < _OBLONG * draft.boxes.shape[rows[0], WIDTH]:
        return None
    shape = draft.boxes.shape[span]
    shape[:, YAW] = wrap_angle(shape[:, YAW] + draft.rng.choice([-2, 2]) * np.pi * _progress(draft, span))
    return _redrawn(draft, f"spins once in {len(span)} frames", span, shape)


def creep(draft: SpoiledScene, rows: NDArrayInt) -> Mistake | None:
    """A tracker that carries the box on slips ever further, until somebody looks or the track ends."""
    if (span := _span(draft, rows, 1, 8)) is None:
        return None
    shape, pace = draft.boxes.shape[span], draft.rng.gamma(2, size=len(span))
    slip = np.cumsum(pace) / pace.sum()
    distance_m = max(draft.between(0.3, 1.0) * np.sqrt(shape[0, LENGTH] * shape[0, WIDTH]), 0.4)
    shape = shifted(shape, distance_m * slip * draft.direction(span))
    shape[:, YAW] = wrap_angle(shape[:, YAW] + draft.rng.normal(0, 0.1) * slip)
    return _redrawn(draft, f"creeps {distance_m:.1f} m off", span, shape)


def pad(draft: SpoiledScene, rows: NDArrayInt) -> Mistake | None:
    """Drawn generously once, and copied to every frame."""
    shape, factor = draft.boxes.shape[rows], draft.between(1.15, 1.5)
    factors = factor ** draft.rng.uniform(0.5, 1.2, 3)
    shape[:, Z] += shape[:, HEIGHT] * (factors[2] - 1) / 2
    shape[:, LENGTH:YAW] *= factors
    return _redrawn(draft, f"about {factor:.2f} times too big throughout", rows, shape)


def crop(draft: SpoiledScene, rows: NDArrayInt) -> Mistake | None:
    """Drawn around the end that the lidar saw first, and copied to every frame."""
    shape, kept = draft.boxes.shape[rows], draft.rng.uniform(0.45, 0.65)
    if shape[0, LENGTH] < _OBLONG * shape[0, WIDTH]:
        return None
    ahead = np.exp(1j * shape[:, YAW])
    toward_sensor = -np.sign((ground_position(shape[0]) * ahead[0].conj()).real)
    shape = shifted(shape, toward_sensor * ahead * shape[:, LENGTH] * (1 - kept) / 2)
    shape[:, LENGTH] *= kept
    return _redrawn(draft, f"covers {kept:.0%} of its length throughout", rows, shape)


def misplace(draft: SpoiledScene, rows: NDArrayInt) -> Mistake | None:
    """Nudged in one frame by a tool that applies it to the whole track."""
    shape, share = draft.boxes.shape[rows], draft.rng.choice([-1, 1]) * draft.between(0.25, 0.6)
    if draft.rng.random() < 0.4:
        shape[:, Z] += share * shape[0, HEIGHT]
        return _redrawn(draft, f"lifted {share * shape[0, HEIGHT]:.1f} m throughout", rows, shape)
    shape = shifted(shape, 1j * np.exp(1j * shape[:, YAW]) * share * shape[0, WIDTH])
    return _redrawn(draft, f"{abs(share) * shape[0, WIDTH]:.1f} m to one side throughout", rows, shape)


def leave_open(draft: SpoiledScene, rows: NDArrayInt) -> Mistake | None:
    """Nobody marks the object as gone, so its last box stays on where it was in the sensor's frame."""
    scene, last = draft.scene, rows[-1]
    later = np.unique(scene.boxes.frame[scene.human & (scene.boxes.frame > scene.boxes.frame[last])])
    later = later[scene.frames.time_s[later] <= draft.time_s(rows)[-1] + draft.between(1, 8)]
    if len(later) < 2 or not scene.sequential:
        return None
    copies = draft.boxes.take(np.full(len(later), last))
    draft.added.append(replace(copies, frame=later, label_id=draft.new_label_ids(len(later))))
    return Mistake(f"stays on for {len(later)} frames", rows[-1:], copies.shape, later)


def flicker(draft: SpoiledScene, rows: NDArrayInt) -> Mistake | None:
    """Interpolation was off for a while, so only the key frames hold a box."""
    span = _span(draft, rows, 1, 8)
    if span is None or len(span) <= 2 * (stride := int(draft.rng.integers(2, 5))):
        return None
    left_out = span[:-1][np.arange(len(span) - 1) % stride > 0]
    draft.kept[left_out] = False
    return as_they_were(draft, f"labelled in one frame of {stride}", left_out)


def reuse_identity(draft: SpoiledScene, rows: NDArrayInt) -> Mistake | None:
    """A new object gets the id of the last one of its class that left."""
    boxes, first = draft.boxes, rows[0]
    gone = {
        track: other[-1]
        for track, other in draft.free_tracks.items()
        if boxes.frame[other[-1]] < boxes.frame[first]
        and boxes.class_code[other[-1]] == boxes.class_code[first]
    }
    if not gone or boxes.identity[first] == NO_IDENTITY:
        return None
    earlier = draft.free_tracks.pop(max(gone, key=gone.__getitem__))
    boxes.identity[rows] = boxes.identity[earlier[0]]
    return as_they_were(draft, "takes the id of an object that has left", np.append(earlier[-2:], rows))


class Habit(NamedTuple):
    kind: str  # of the finding that should report it
    plant: Callable[[SpoiledScene, NDArrayInt], Mistake | None]


HABITS = {
    "interpolated": Habit("bad_box", interpolate),
    "spinning": Habit("bad_box", spin),
    "creeping": Habit("bad_box", creep),
    "padded": Habit("bad_box", pad),
    "cropped": Habit("bad_box", crop),
    "misplaced": Habit("bad_box", misplace),
    "left open": Habit("spurious_label", leave_open),
    "flickering": Habit("missing_label", flicker),
    "id reused": Habit("id_switch", reuse_identity),
}
