"""How far sound labels stray: from each witness, and from a smooth path.

Every figure is fitted with outliers set aside and starts from a physical prior, so that a delivery with many
mistakes does not widen its own tolerances.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from typing_extensions import Self

from ...geometry import YAW, NDArrayFloat, NDArrayInt, wrap_angle
from ...loa import Groups
from ...scene import TrackedScene
from ..label_tracks import SIZE, label_tracks
from ..norms import Norms
from .detections import read_detections
from .motion import PRIOR_JITTER, label_motion
from .points import read_points
from .readings import SIZES, TURN, UP, Readings
from .timeline import Timeline

WITNESSES = {"detector": read_detections, "lidar": read_points}
"""The sensors that are asked, by the name that findings give them."""
TELL_FRONTS = {"detector"}  # points look the same from either end

_BIASED = np.arange(7) >= UP  # a witness may differ from the labels in height and size by convention
_BIASED[TURN] = False
_LEAST_FACTOR = 0.4  # however closely a witness agrees, it is not believed more than this far
_TRUST = 6.0  # how many tracks a prior is worth
_OUTLIER = 3.0  # spreads
_ROUNDS = 4


def offsets(scene: TrackedScene, readings: Readings, axis: NDArrayFloat) -> tuple[NDArrayFloat, ...]:
    """(7, m) each: labels less readings, in these axes of their frames, and both errors in the same units."""
    label, found = scene.shape[readings.rows], readings.shape
    offset = (label - found).T.copy()
    moved = (offset[0] + 1j * offset[1]) * np.exp(-1j * axis)
    offset[0], offset[1], offset[TURN] = moved.real, moved.imag, wrap_angle(offset[TURN])
    offset[SIZES] = np.log(label[:, SIZE] / found[:, SIZE]).T
    sigma, lasting = (error.T.clip(max=1e3) for error in (readings.sigma, readings.lasting))
    for error in (sigma, lasting):
        error[SIZES] /= found[:, SIZE].T
    return offset, sigma, lasting


@dataclass(frozen=True)
class WitnessModel:
    """(7, classes) each, but for `front`."""

    bias: NDArrayFloat  # the usual offset of a label from this witness
    sigma: NDArrayFloat  # factors on the errors that it states
    lasting: NDArrayFloat
    front: NDArrayFloat  # (classes,) the log odds that it has an object's front at the right end

    @classmethod
    def learn(cls, heard: Sequence[tuple[Groups, Readings]], count: int) -> Self:
        # A column for each track: its usual offset, stated lasting error and scatter, then fronts and class.
        parts = [np.zeros((3 * 7 + 2, 0))]
        for tracks, readings in heard:
            scene = tracks.boxes.scene
            rows = readings.rows
            kept = np.flatnonzero(scene.usable[rows])
            if not len(kept):
                continue
            readings = readings.take(kept[np.argsort(scene.track[rows[kept]], kind="stable")])
            rows = readings.rows
            line = Timeline(scene.time_s[rows], np.unique(scene.track[rows], return_inverse=True)[1])
            offset, sigma, lasting = offsets(scene, readings, readings.shape[:, YAW])
            agree = line.sum(np.cos(offset[TURN]).clip(-0.5, 0.5) + 0.5) / line.count
            offset[TURN] = wrap_angle(offset[TURN], np.pi)
            usual = line.median(offset)
            scatter = line.median(np.abs(offset - line.each(usual)) / sigma) * 1.6
            stated = line.mean(lasting, sigma**-2)
            stated[stated > 100] = scatter[stated > 100] = np.nan
            parts.append(
                np.vstack([usual, stated, scatter, agree, scene.class_index[rows[line.starts]]])[
                    :, line.count > 3
                ]
            )
        table = np.hstack(parts)
        usual, stated, scatter, agree, classes = table[:7], table[7:14], table[14:21], table[21], table[22]
        classes = classes.astype(int)
        member = np.eye(count)[classes]
        bias = np.zeros((7, count))
        for number in np.unique(classes):
            own = np.where(np.isnan(stated), 0, usual)[:, classes == number]
            bias[:, number] = np.median(own, axis=1) * _BIASED * own.shape[1] / (own.shape[1] + 1.5)
        right = (agree @ member + (agree.sum() + 1.5) / (len(agree) + 2) * _TRUST) / (
            member.sum(axis=0) + _TRUST
        )
        return cls(
            bias,
            _typical(scatter, classes, count, np.ones(7)).clip(_LEAST_FACTOR),
            _spread((usual - bias[:, classes]) / stated, member).clip(_LEAST_FACTOR),
            np.log(right.clip(0.5, 0.97) / (1 - right.clip(0.5, 0.97))),
        )


def _spread(values: NDArrayFloat, member: NDArrayFloat) -> NDArrayFloat:
    """(7, classes) root mean squares of the (7, tracks) values that are no outliers. The prior is 1."""
    known, squares = ~np.isnan(values), np.nan_to_num(values) ** 2
    variance = np.ones((7, member.shape[1]))
    for _ in range(_ROUNDS):
        sound = known / (1 + (squares / (_OUTLIER**2 * variance @ member.T)) ** 3)
        total, count = (sound * squares) @ member, sound @ member
        # Each class has a say in the pool by the root of its tracks, so that rare ones are heard.
        say = 1 / np.sqrt(count + 1)
        pool = ((total * say).sum(axis=1) + 1) / ((count * say).sum(axis=1) + 1)
        variance = (1.1 * total + _TRUST / 2 * pool[:, None]) / (count + _TRUST / 2)
    return np.sqrt(variance)


def _typical(values: NDArrayFloat, classes: NDArrayInt, count: int, prior: NDArrayFloat) -> NDArrayFloat:
    """(7, classes) medians of (7, tracks) values, drawn toward the pool's and that toward the prior."""

    def toward(values: NDArrayFloat, fallback: NDArrayFloat) -> NDArrayFloat:
        known = (~np.isnan(values)).sum(axis=1)
        middle = np.sort(np.column_stack([values, fallback * np.nan]))[np.arange(7), known // 2]
        return (np.nan_to_num(middle) * known + fallback * _TRUST / 2) / (known + _TRUST / 2)

    pool = toward(values, prior)
    return np.column_stack([toward(values[:, classes == number], pool) for number in range(count)])


@dataclass(frozen=True)
class Tolerances:
    witnesses: dict[str, WitnessModel]
    jitter: NDArrayFloat  # (7, classes) of a label from frame to frame

    @classmethod
    def learn(cls, scenes: Sequence[TrackedScene], norms: Norms) -> Self:
        each = [tracks for tracks in map(label_tracks, scenes) if len(tracks)]
        rough: list[NDArrayFloat] = [np.zeros((7, 0))]
        classes = [np.zeros(0, int)]
        for tracks in each:
            scene, rows = tracks.boxes.scene, tracks.boxes.rows
            kept = (tracks.count > 4) & tracks.any(scene.usable[rows])
            rough.append(label_motion(scene).roughness()[:, kept])
            classes.append(tracks.first(scene.class_index[rows])[kept])
        return cls(
            {
                name: WitnessModel.learn(
                    [(tracks, read(tracks, norms)) for tracks in each], norms.class_count
                )
                for name, read in WITNESSES.items()
            },
            _typical(np.hstack(rough), np.concatenate(classes), norms.class_count, PRIOR_JITTER),
        )
