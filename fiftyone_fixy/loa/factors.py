"""One feature's factors on some tracks: what was measured, and which boxes each factor touches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from typing_extensions import Self

from ..errors import FixyError
from ..geometry import Column, NDArrayBool, NDArrayFloat, NDArrayInt, expand_ranges
from .batches import Batch, Groups, Observations, Transitions
from .distributions import Distribution, Frequencies, GridDensity, Sample, SampledDensity
from .features import Feature
from .scores import Contrast, Curve, HandWritten, LogScore, PriorCurve

_FEWEST_OF_A_CLASS = 10
POOLED = "pooled"

Learned = dict[str, Curve | GridDensity | SampledDensity | Frequencies | Sample]
"""A feature's fitted state: under POOLED, and under the number of each class that has its own."""


@dataclass(frozen=True)
class Factors:
    feature: Feature
    batch: Batch
    values: Column  # as shown
    judged: Column  # what the distribution is given
    on_tracks: tuple[NDArrayInt, NDArrayInt]  # pairs of a factor and a track that it belongs to
    on_boxes: tuple[NDArrayInt, NDArrayInt]  # pairs of a factor and a position in the tracks' boxes
    # Where each track or box has one factor of its own, both sides of the pairs are the very same array.

    @classmethod
    def measure(cls, feature: Feature, tracks: Groups) -> Self:
        kept = _of_source(tracks.boxes, feature.source)
        if kept is not None:
            tracks, owners = tracks.where(kept)
        batch, (factor, track), (touching, slot) = _LEVELS[feature.level](tracks, feature.source)
        if kept is not None:
            track, slot = owners[track], np.flatnonzero(kept)[slot]
        values, on = feature.measure(batch), getattr(feature.distribution, "on", None)
        judged = on(batch) if on and len(batch) else values
        return cls(feature, batch, values, judged, (factor, track), (touching, slot))

    @property
    def known(self) -> NDArrayBool:
        """Which factors have a value."""
        if self.judged.dtype.kind != "f":
            return np.ones(len(self.values), bool)
        finite = np.isfinite(self.judged)
        return finite if finite.ndim == 1 else np.logical_and.reduce(finite, axis=1)

    def log_values(self, learned: Learned) -> NDArrayFloat:
        """Each factor's logarithm: NaN where it abstains, and -inf where it rules out."""
        feature, distribution, known = self.feature, self.feature.distribution, self.known
        if not len(known):
            return np.zeros(0)
        if isinstance(distribution, LogScore):
            return np.asarray(distribution.score(self.batch) if distribution.score else self.values, float)
        if isinstance(distribution, PriorCurve | Contrast):
            curve: Any = distribution.curve if isinstance(distribution, PriorCurve) else learned[POOLED]
            return curve.at(self.judged.astype(float))
        probability = np.full(len(known), np.nan)
        if isinstance(distribution, HandWritten):
            probability[known] = (distribution.score or np.asarray)(self.values[known])
        elif learned:
            classes = self.batch.class_index if len(learned) > 1 else np.zeros(len(known), int)
            for number in np.unique(classes[known]):
                rows = known & (classes == number)
                probability[rows] = distribution.probability(
                    learned.get(str(number), learned[POOLED]), self.values[rows]
                )
        with np.errstate(divide="ignore"):
            return np.log(feature.objective(probability, self.batch))


def learn_distribution(distribution: Distribution, samples: list[Factors]) -> Learned:
    """Fits one feature's distribution. A class with few values borrows the pool's."""
    samples = [factors for factors in samples if factors.known.any()]
    if not samples:
        return {}
    values = np.concatenate([factors.values[factors.known] for factors in samples])
    learned = {POOLED: distribution.fit(values)}
    if samples[0].feature.by_class:
        classes = np.concatenate([factors.batch.class_index[factors.known] for factors in samples])
        for number in np.flatnonzero(np.bincount(classes) >= _FEWEST_OF_A_CLASS):
            learned[str(number)] = distribution.fit(values[classes == number])
    return learned


def _of_source(boxes: Observations, source: str | None) -> NDArrayBool | None:
    if source is None:
        return None
    if source in ("labels", "predictions"):
        return boxes.is_human == (source == "labels")
    fields = [known.field for known in boxes.scene.scene.sources]
    if source not in fields:
        raise FixyError(
            f"A feature asks for source {source!r}; give 'labels', 'predictions' or one of {fields}"
        )
    return boxes.source == source


_Level = tuple[Batch, tuple[NDArrayInt, NDArrayInt], tuple[NDArrayInt, NDArrayInt]]


def _observations(tracks: Groups, source: str | None) -> _Level:
    slots = np.arange(len(tracks.group))
    return tracks.boxes, (slots, tracks.group), (slots, slots)


def _by_frame(tracks: Groups) -> Groups:
    opens = (np.diff(tracks.group, prepend=-1) != 0) | (np.diff(tracks.boxes.frame, prepend=-1) != 0)
    return Groups(tracks.boxes, np.cumsum(opens) - 1, np.flatnonzero(opens))


def _bundles(tracks: Groups, source: str | None) -> _Level:
    """Whole bundles, even where the tracks hold only some of a bundle's boxes."""
    scene, frames = tracks.boxes.scene, _by_frame(tracks)
    everything = Observations(scene, np.arange(len(scene)))
    kept = _of_source(everything, source)
    rows = everything.rows if kept is None else everything.rows[kept]
    rows = rows[np.argsort(scene.bundle[rows], kind="stable")]
    wanted = scene.bundle[frames.key_box.rows]
    start, stop = (np.searchsorted(scene.bundle[rows], wanted, side) for side in ("left", "right"))
    group, slot = expand_ranges(start, stop - start)
    bundles, factors = Groups.in_order(scene, rows[slot], group), np.arange(len(frames))
    return bundles, (factors, frames.first(tracks.group)), (frames.group, np.arange(len(frames.group)))


def _transitions(tracks: Groups, source: str | None) -> _Level:
    frames = _by_frame(tracks)
    track, key = frames.first(tracks.group), frames.key_box
    leaving = np.flatnonzero(track[1:] == track[:-1])
    steps = Transitions(
        Observations(key.scene, key.rows[leaving]), Observations(key.scene, key.rows[leaving + 1])
    )
    step_from = np.full(len(frames) + 1, -1)
    step_from[leaving] = np.arange(len(leaving))
    factor = np.concatenate([step_from[frames.group], step_from[frames.group - 1]])
    slot = np.tile(np.arange(len(frames.group)), 2)
    return steps, (np.arange(len(leaving)), track[leaving]), (factor[factor >= 0], slot[factor >= 0])


def _tracks(tracks: Groups, source: str | None) -> _Level:
    each = np.arange(len(tracks))
    return tracks, (each, each), (tracks.group, np.arange(len(tracks.group)))


def _scene(tracks: Groups, source: str | None) -> _Level:
    scene = tracks.boxes.scene
    whole = Groups.of(scene, np.arange(len(scene)), np.zeros(len(scene), int))
    if (kept := _of_source(whole.boxes, source)) is not None:
        whole = whole.where(kept)[0]
    each, slots = np.arange(len(tracks)), np.arange(len(tracks.group))
    return whole, (np.zeros_like(each), each), (np.zeros_like(slots), slots)


_LEVELS = {
    "observation": _observations,
    "bundle": _bundles,
    "transition": _transitions,
    "track": _tracks,
    "scene": _scene,
}
