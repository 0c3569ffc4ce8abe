"""Each witness's noise, the labels' own among them, learned from the data.

Every figure is fitted with outliers set aside and starts from a physical prior, so that a delivery with many
mistakes does not widen its own tolerances.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import logit
from typing_extensions import Self

from ..geometry import SIZE, YAW, NDArrayFloat, NDArrayInt, wrap_angle
from ..scene import TrackedScene
from .motion import PRIOR_JITTER, Motion, label_motion
from .readings import CONDITIONS, SHIFTS, SIZES, TURN, UP, Readings, difference
from .timeline import Timeline
from .tracks import label_tracks
from .witnesses import about_labels, label_conditions

_BIASED = (np.arange(7) >= UP) & (np.arange(7) != TURN)  # conventions differ in height and size
_LEAST_FACTOR = 0.4  # however closely a witness agrees, it is not believed more than this far
_FRONT_CHANCES = (0.5, 0.97)  # at least and at most
_TRUST = 6.0  # how many tracks a prior is worth
_FEWEST_BOXES = 4  # of a track that is learned from
_OUTLIER = 3.0  # spreads
_ROUNDS = 4
_GROWTH_RIDGE = 30.0  # in readings, toward no growth
_MOST_WANDER, _PLAIN_WANDER = 2.0, 0.3
_DRAWN_ANEW = 0.02  # the sum of a box's changes in log sides from frame to frame
_ODD, _LEANING = 0.2, 0.17  # in log sides from the class's; and the share of that which a witness must see
_MOST_ODD_SIZES = 1_000
_SILENT = 100.0  # a stated error beyond this says nothing


def _no_growth() -> NDArrayFloat:
    return np.zeros(CONDITIONS)


@dataclass(frozen=True)
class WitnessNoise:
    """Against the labels. (7, classes) each, unless it says otherwise."""

    bias: NDArrayFloat  # the usual offset of a label from this witness
    sigma: NDArrayFloat  # factors on the errors that it states
    lasting: NDArrayFloat
    front: NDArrayFloat  # (classes,) the log odds that it has an object's front at the right end
    growth: NDArrayFloat = field(default_factory=_no_growth)  # of log error by each condition, past that
    # (m, 7) labels of odd size that it bears out, if only by leaning their way: their class, their log
    # sides, and by how much it falls short of those
    odd_sizes: NDArrayFloat = field(default_factory=lambda: np.zeros((0, 7)))

    @classmethod
    def learn(cls, heard: Sequence[tuple[TrackedScene, Readings]], count: int) -> Self:
        """From its readings of each scene's labels."""
        # A column for each track: usual offset, stated lasting error, scatter, fronts, class and log size.
        tracks, boxes = [np.zeros((3 * 7 + 5, 0))], []
        for scene, readings in heard:
            kept = np.flatnonzero(scene.usable[readings.rows])
            if not len(kept):
                continue
            rows = readings.rows[kept]
            readings = readings.take(kept[np.lexsort((rows, scene.track[rows]))])
            rows, (sigma, lasting) = readings.rows, readings.errors()
            line = Timeline(scene.time_s[rows], np.unique(scene.track[rows], return_inverse=True)[1])
            offset = difference(scene.shape[rows], readings.shape, readings.shape[:, YAW])
            agree = line.sum(np.cos(offset[TURN]).clip(-0.5, 0.5) + 0.5) / line.count
            offset[TURN] = wrap_angle(offset[TURN], np.pi)
            usual = line.median(offset)
            scatter = line.median(np.abs(offset - line.each(usual)) / sigma) * 1.6
            stated = line.mean(lasting, sigma**-2)
            stated[stated > _SILENT] = scatter[stated > _SILENT] = np.nan
            size = line.median(np.log(scene.shape[rows, SIZE].T))
            table = np.vstack([usual, stated, scatter, agree, scene.class_index[rows[line.starts]], size])
            tracks.append(table[:, line.count >= _FEWEST_BOXES])
            boxes.append((offset[:UP] / sigma[:UP], readings.conditions))
        table = np.hstack(tracks)
        usual, stated, scatter, agree = table[:7], table[7:14], table[14:21], table[21]
        classes = table[22].astype(int)
        member, bias, oddity = np.eye(count)[classes], np.zeros((7, count)), table[23:].copy()
        for number in np.unique(classes):
            own = np.where(np.isnan(stated), 0, usual)[:, classes == number]
            bias[:, number] = np.median(own, axis=1) * _BIASED * own.shape[1] / (own.shape[1] + 1.5)
            oddity[:, classes == number] -= np.median(oddity[:, classes == number], axis=1, keepdims=True)
        odd, short = (oddity**2).sum(axis=0), (usual - bias[:, classes])[SIZES]
        seen = (oddity * (oddity - short) * ~np.isnan(stated[SIZES])).sum(axis=0)
        overall = (agree.sum() + 1.5) / (len(agree) + 2)
        right = (agree @ member + overall * _TRUST) / (member.sum(axis=0) + _TRUST)
        return cls(
            bias,
            _typical(scatter, classes, count, np.ones(7)).clip(_LEAST_FACTOR),
            _spread((usual - bias[:, classes]) / stated, member).clip(_LEAST_FACTOR),
            logit(right.clip(*_FRONT_CHANCES)),
            _growth(boxes),
            np.vstack([table[22:], short])[:, (odd > _ODD**2) & (seen > _LEANING * odd)].T[:_MOST_ODD_SIZES],
        )

    def variances(self, readings: Readings, classes: NDArrayInt) -> tuple[NDArrayFloat, NDArrayFloat]:
        """(7, m) of each reading in all, and of the part that does not average out along its track."""
        sigma, lasting = readings.errors()
        lasting = (lasting * self.lasting.take(classes, axis=1)) ** 2
        return (sigma * self.sigma.take(classes, axis=1)) ** 2 + lasting, lasting


@dataclass(frozen=True)
class Noise:
    witnesses: dict[str, WitnessNoise]
    jitter: NDArrayFloat  # (7, classes) of a label from frame to frame, as in `Motion.jump`
    growth: NDArrayFloat = field(default_factory=_no_growth)  # of its log by each condition
    wander: float = 0.0  # the variance of the labels' slow error, over that of their jitter

    @classmethod
    def learn(cls, scenes: Sequence[tuple[TrackedScene, Mapping[str, Readings]]], count: int) -> Self:
        """From scenes with what their witnesses read. With none, the priors for `count` classes."""
        rough: list[NDArrayFloat] = [np.zeros((7, 0))]
        wander: list[NDArrayFloat] = [np.zeros(1)]
        classes, boxes = [np.zeros(0, int)], []
        for scene, _ in scenes:
            if not len(tracks := label_tracks(scene)):
                continue
            motion, rows = label_motion(scene), tracks.boxes.rows
            kept = (tracks.count > _FEWEST_BOXES) & tracks.any(scene.usable[rows])
            rough.append(motion.roughness()[:, kept])
            classes.append(tracks.first(scene.class_index[rows])[kept])
            wander.append(_wander(motion)[kept])
            inner = motion.line.inner & kept[tracks.group]
            jumps = motion.jump[SHIFTS] / motion.blur / PRIOR_JITTER[SHIFTS, None]
            boxes.append((jumps[:, inner], label_conditions(scene, rows[inner])))
        witnesses = {
            name: WitnessNoise.learn([(s, about_labels(s, r[name])) for s, r in scenes if name in r], count)
            for name in sorted({name for _, readings in scenes for name in readings})
        }
        jitter = _typical(np.hstack(rough), np.concatenate(classes), count, PRIOR_JITTER)
        return cls(witnesses, jitter, _growth(boxes), float(np.median(np.concatenate(wander))))

    @property
    def wandering(self) -> bool:
        """Whether the labels err as a detector's boxes do: everywhere, and by no rigid offset."""
        return self.wander > _PLAIN_WANDER

    def of(self, witness: str) -> WitnessNoise:
        return self.witnesses.get(witness) or WitnessNoise.learn([], self.jitter.shape[1])


def _wander(motion: Motion) -> NDArrayFloat:
    """(tracks,) An object is rigid, so whatever its size does is the labels' error, slow or quick."""
    line, apart = motion.line, motion.jump[SIZES]
    spread, steps = (line.sum(np.abs(values).sum(axis=0)) for values in (apart, line.step(apart)))
    quick = steps / np.sqrt(2) * line.count / (line.count - 1).clip(1)
    # A size that only glides was interpolated between key frames, which tells nothing of the rest.
    anew = (quick / line.count / _DRAWN_ANEW).clip(max=1) ** 2
    return anew * ((spread / (quick + 1e-6)) ** 2 - 1).clip(0, _MOST_WANDER)


def _growth(boxes: Sequence[tuple[NDArrayFloat, NDArrayFloat]]) -> NDArrayFloat:
    """The slopes of log error, from pairs of (k, m) errors in sigmas and their (m, CONDITIONS) conditions."""
    error = np.concatenate([np.zeros(0), *(np.abs(errors).mean(axis=0) for errors, _ in boxes)])
    if not len(error):
        return _no_growth()
    conditions = np.vstack([conditions for _, conditions in boxes])
    conditions = conditions - conditions.mean(axis=0)
    log_error = np.log(error + np.median(error) / 10 + 1e-6)
    normal = conditions.T @ conditions + _GROWTH_RIDGE * np.eye(CONDITIONS)
    return np.linalg.solve(normal, conditions.T @ log_error)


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
