"""How each label box strays from its own track and from the detector, in eight channels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from typing_extensions import Self

from ..geometry import YAW, Array, Z, ground_position, wrap_angle
from ..loa import Groups
from ..scene import NONE, TrackedScene
from .label_tracks import SIZE, label_tracks, median_log_size
from .norms import Norms
from .spread import Spread

ALONG, ACROSS, UP, LONG, WIDE, TALL, TURN, FLIP = range(8)
SIZES = slice(LONG, TALL + 1)

_PRIOR_JUMP = np.array([0.1, 0.1, 0.06, 0.03, 0.03, 0.03, 0.04, 0.05])
_LEAST_JUMP = np.array([0.04, 0.04, 0.03, 0.012, 0.012, 0.012, 0.015, 0.03])
_PRIOR_OFFSET = np.array([0.2, 0.12, 0.1, 0.08, 0.06, 0.06, 0.08, 0.3])
_LEAST_OFFSET = np.array([0.05, 0.04, 0.04, 0.025, 0.025, 0.025, 0.02, 0.1])
_MOST_VALUES = 12_000


def _unexpected(steps: Array, dt: Array, group: Array) -> Array:
    """Each (n, k) step less what the median rate of up to six neighbouring steps would give."""
    rate = np.pad(steps / dt[:, None], ((3, 3), (0, 0)), constant_values=np.nan)
    owner = np.pad(group, 3, constant_values=-1)
    count = len(steps)
    neighbours = np.stack(
        [
            np.where((owner[n : n + count] == group)[:, None], rate[n : n + count], np.nan)
            for n in (0, 1, 2, 4, 5, 6)
        ],
        axis=-1,
    )
    neighbours.sort(axis=-1)
    known = (~np.isnan(neighbours[:, 0])).sum(axis=-1)
    each = np.arange(count)
    usual = (neighbours[each, :, (known - 1) // 2] + neighbours[each, :, known // 2]) / 2
    # So few neighbours may be the mistake themselves. Heading and height can be assumed to hold still.
    usual[known < 3] = np.where(np.arange(steps.shape[1]) % 4 < 2, np.nan, 0)
    return steps - usual * dt[:, None]


def jumps(tracks: Groups) -> Array:
    """(boxes, 8): the unexpected change on arriving at each box; NaN at a track's first.

    Position is along the world's axes. A real jump shows both over the ground and from the sensor,
    whereas a faulty pose or a jolt of the ego shows in one only, so the smaller is taken.
    """
    scene, rows = tracks.boxes.scene, tracks.boxes.rows
    arrives = np.diff(tracks.group, prepend=-1) == 0
    dt = np.where(arrives, np.diff(tracks.boxes.time_s, prepend=0), np.nan)
    pose = np.column_stack([scene.world[rows][:, [0, 1, Z, YAW]], scene.shape[rows][:, [0, 1, Z, YAW]]])
    steps = np.diff(pose, axis=0, prepend=pose[:1])
    flipped = np.abs(wrap_angle(steps[:, 3])) > 0.75 * np.pi
    steps[:, 3::4] = wrap_angle(steps[:, 3::4], np.pi)
    odd = _unexpected(steps, dt, tracks.group)
    over_ground, from_sensor = (
        ground_position(odd),
        ground_position(odd[:, 4:]) * np.exp(1j * (pose[:, 3] - pose[:, 7])),
    )

    def smaller(first: Array, second: Array) -> Array:
        return np.where(np.abs(first) <= np.abs(second), first, second)

    moved = smaller(over_ground, from_sensor)
    log_size = np.log(scene.shape[rows, SIZE])
    resized = np.diff(log_size, axis=0, prepend=log_size[:1])
    channels = [
        moved.real,
        moved.imag,
        smaller(odd[:, 2], odd[:, 6]),
        *resized.T,
        smaller(odd[:, 3], odd[:, 7]),
        flipped,
    ]
    return np.where(arrives[:, None], np.column_stack(channels), np.nan)


def jump_growth(tracks: Groups) -> Array:
    """(boxes, 8): each box's tolerance against its class's. Far boxes hold few points to place them by."""
    growth = np.ones((len(tracks.group), 8))
    growth[:, [ALONG, ACROSS, UP, TURN]] = np.nan_to_num(0.7 + tracks.boxes.range_m.clip(max=80) / 70, nan=1)[
        :, None
    ]
    return growth


def offsets(tracks: Groups) -> tuple[Array, Array]:
    """(boxes, 8) label less prediction, along the label's axes, and the weight of each: 0 without one."""
    scene, rows = tracks.boxes.scene, tracks.boxes.rows
    partner = scene.partner[rows]
    label, found = scene.shape[rows], scene.shape[partner]
    moved = (ground_position(label) - ground_position(found)) * np.exp(-1j * label[:, YAW])
    turned = label[:, YAW] - found[:, YAW]
    channels = [moved.real, moved.imag, label[:, Z] - found[:, Z], *np.log(label[:, SIZE] / found[:, SIZE]).T]
    channels += [wrap_angle(turned, np.pi), np.cos(turned) < 0]
    weight = np.where(partner != NONE, np.exp(3 * (np.nan_to_num(scene.rank[partner], nan=0.7) - 0.7)), 0.0)
    return np.column_stack(channels), weight


def track_means(tracks: Groups, values: Array, weight: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return tracks.sum(values * weight[:, None]) / tracks.sum(weight)[:, None]


@dataclass(frozen=True)
class Tolerances:
    """By class and channel."""

    jump: Array  # of a label from one frame to the next; for sizes, about the track's median
    bias: Array  # the detector's usual offset
    track_offset: Array  # how far a whole track's offset strays from that
    box_offset: Array  # how far one box's strays from its track's

    @classmethod
    def learn(cls, scenes: Sequence[TrackedScene], norms: Norms) -> Self:
        parts: list[list[tuple[Array, Array]]] = [[], [], []]
        for scene in scenes:
            tracks = label_tracks(scene, usable_only=True)
            classes, jump = tracks.boxes.class_index, jumps(tracks) / jump_growth(tracks)
            jump[:, SIZES] = np.log(tracks.boxes.shape[:, SIZE]) - median_log_size(tracks)[tracks.group]
            offset, weight = offsets(tracks)
            mean = track_means(tracks, offset, weight)
            several = (tracks.sum(weight > 0) > 2)[tracks.group] & (weight > 0)
            parts[0].append((jump, classes))
            parts[1].append((mean[tracks.sum(weight) > 1], tracks.class_index[tracks.sum(weight) > 1]))
            parts[2].append(
                (((offset - mean[tracks.group]) * np.sqrt(weight)[:, None])[several], classes[several])
            )

        def spread(part: list[tuple[Array, Array]], prior: Array, trust: float, quantile: float) -> Spread:
            values, classes = (np.concatenate(column) for column in zip(*part, strict=True))
            every = 1 + len(values) // _MOST_VALUES
            return Spread.fit(
                values[::every], classes[::every], norms.class_count, prior, trust=trust, quantile=quantile
            )

        jump, track = spread(parts[0], _PRIOR_JUMP, 20, 0.85).scale, spread(parts[1], _PRIOR_OFFSET, 8, 0.8)
        jump[:, :UP] = jump[:, :UP].mean(axis=1, keepdims=True)
        jump[:, FLIP] = 0
        track.centre[:, FLIP] = 0
        # A class's own bias is believed as far as it has tracks to show for it.
        bias = track.centre * (norms.label_tracks / (norms.label_tracks + 3))[:, None]
        box = spread(parts[2], _PRIOR_OFFSET, 30, 0.8).scale
        return cls(
            np.maximum(jump, _LEAST_JUMP),
            bias,
            np.maximum(track.scale, _LEAST_OFFSET),
            np.maximum(box, _LEAST_OFFSET),
        )
