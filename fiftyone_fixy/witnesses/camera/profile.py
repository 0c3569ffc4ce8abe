"""What one detector sees through one camera, learned from the user's labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from typing_extensions import Self

from ...geometry import NDArrayBool, NDArrayFloat, NDArrayInt, sum_by
from ...loa.logistic import fit_logistic
from ...loa.scores import Curve
from ...scene import TrackedScene
from .matching import Calls, Matches

_BY_HEIGHT = Curve(np.log([10, 20, 35, 60, 120]), np.array([-3, -1, 0.5, 1.5, 1.5]))  # the prior, by pixels
_IF_CUT, _IF_HIDDEN = -1.0, -3.0  # prior log odds
_PRIOR_PRECISION = 0.5
_MOST_EXAMPLES = 20_000
_LIKELIEST = 0.97  # any detector misses some plain objects
_RAREST_ON_EMPTY = 0.02
_FEWEST_TRACKS = 2  # seen in most of their frames, for a class to be one that it knows
_KNOWN_SHARE = 0.25  # and the share of that class's tracks
_MEANINGFUL_SHARE = 0.05  # of a 2D class's boxes lie on labels, if it stands for something that is labelled
_CONTRAST = 4.0  # a useful camera sees labels so many times more often than empty places
_HOLDING_SHARE = 0.4  # of the expected sightings; with fewer, this scene's calibration or detections are off
_CHANCE_MISSES = 1  # in a picture or two with few labels, missing them shows no fault
_ANY_NAME = 0.02  # the chance that it calls an object something at random


class _Examples(NamedTuple):
    """Labels."""

    track: NDArrayInt  # 0, 1, 2, ... over all scenes
    class_index: NDArrayInt
    view: NDArrayFloat
    calls: Calls

    @classmethod
    def of(cls, scenes: Sequence[tuple[TrackedScene, Matches]]) -> Self:
        parts = []
        for number, (scene, matches) in enumerate(scenes):
            kept = (scene.human & scene.usable)[matches.rows]
            rows = matches.rows[kept]
            track = scene.track[rows] * len(scenes) + number
            parts.append((track, scene.class_index[rows], *(c[kept] for c in (matches.view, *matches.calls))))
        track, classes, view, *calls = map(np.concatenate, zip(*parts, strict=True))
        return cls(np.unique(track, return_inverse=True)[1], classes, view, Calls(*calls))

    def by_class(self, values: NDArrayFloat | NDArrayBool, class_count: int) -> NDArrayFloat:
        """Sums in which each track weighs 1."""
        return sum_by(self.class_index, values / np.bincount(self.track)[self.track], class_count)


@dataclass(frozen=True)
class DetectorProfile:
    names: tuple[str, ...]  # its classes that stand for something labelled
    least_confidence: float
    on_empty_place: float  # the chance of a 2D box there
    knows: NDArrayBool  # (classes,) of the labels
    weights: NDArrayFloat  # for `_design`
    names_by_class: NDArrayFloat  # (classes, names) what it calls each, as chances

    @classmethod
    def learn(cls, scenes: Sequence[tuple[TrackedScene, Matches]], class_count: int) -> Self | None:
        """None if it sees labels hardly more often than empty places."""
        labels = _Examples.of(scenes)
        decoys = Calls(*map(np.concatenate, zip(*(matches.decoys for _, matches in scenes), strict=True)))
        on_labels = Counter(name for name in labels.calls.name if name is not None)
        in_all = Counter(name for _, matches in scenes for name in matches.names)
        if not (names := sorted(n for n in on_labels if on_labels[n] >= _MEANINGFUL_SHARE * in_all[n])):
            return None
        blank = cls(tuple(names), _best_cut(labels.calls, decoys), 0.0, *np.zeros((3, 0)))
        call, on_decoys = blank.calls(labels.calls), blank.calls(decoys) >= 0
        seen, on_empty = call >= 0, max((on_decoys.sum() + 1) / (len(on_decoys) + 20), _RAREST_ON_EMPTY)

        frames = np.bincount(labels.track)
        plain = labels.by_class((np.bincount(labels.track, seen) > frames / 2)[labels.track], class_count)
        tracks = labels.by_class(np.ones(len(seen)), class_count)
        knows = plain.round(3) >= np.maximum(_FEWEST_TRACKS, _KNOWN_SHARE * tracks)
        known = np.flatnonzero(knows[labels.class_index])
        if not len(known) or seen[known].mean() < _CONTRAST * on_empty:
            return None

        known = known[:: 1 + len(known) // _MOST_EXAMPLES]
        design = _design(labels.view[known], labels.class_index[known], knows)
        prior = np.concatenate([_BY_HEIGHT.log_odds, [_IF_CUT, _IF_HIDDEN], np.zeros(knows.sum())])
        importance = frames[labels.track[known]] ** -0.5  # the frames of one track are much alike
        precision = _PRIOR_PRECISION * np.eye(len(prior))
        weights, _ = fit_logistic(design, seen[known], prior, precision, importance, hidden=False)

        votes = np.column_stack([labels.by_class(call == n, class_count) for n in range(len(names))])
        votes += votes.sum(axis=0) / votes.sum()  # a class that it seldom saw may be called anything usual
        chances = (1 - _ANY_NAME) * votes / votes.sum(axis=1, keepdims=True) + _ANY_NAME / len(names)
        return replace(blank, on_empty_place=on_empty, knows=knows, weights=weights, names_by_class=chances)

    def calls(self, calls: Calls) -> NDArrayInt:
        """Each one's position in `names`, or -1 if it does not count."""
        numbers = {name: number for number, name in enumerate(self.names)}
        call = np.array([numbers.get(name, -1) for name in calls.name], int)
        return np.where(calls.confidence < self.least_confidence, -1, call)

    def chance_of_seeing(self, view: NDArrayFloat, class_index: NDArrayInt) -> NDArrayFloat:
        """A real object. It is 0 for a class that the detector does not know."""
        chance = expit(_design(view, class_index, self.knows) @ self.weights)
        return np.asarray(chance.clip(max=_LIKELIEST) * self.knows[class_index])

    def holds(self, scene: TrackedScene, matches: Matches) -> bool:
        """Whether it sees this scene's labels about as well as those that it learned from."""
        labels = _Examples.of([(scene, matches)])
        expected = self.chance_of_seeing(labels.view, labels.class_index)
        seen = np.count_nonzero(self.calls(labels.calls) >= 0)
        return bool(seen + _CHANCE_MISSES >= _HOLDING_SHARE * expected.sum())


def _design(view: NDArrayFloat, class_index: NDArrayInt, knows: NDArrayBool) -> NDArrayFloat:
    by_height = _BY_HEIGHT.basis(np.log(view[:, 0]))
    return np.column_stack([by_height, view[:, 1:], class_index[:, None] == np.flatnonzero(knows)])


def _best_cut(on_labels: Calls, on_decoys: Calls) -> float:
    """The confidence that best tells labels from empty places."""
    real, empty = (np.sort(calls.confidence) for calls in (on_labels, on_decoys))
    cuts = real[np.isfinite(real)]
    gain = np.searchsorted(empty, cuts) / max(len(empty), 1) - np.searchsorted(real, cuts) / len(real)
    return float(cuts[gain.argmax()]) if len(cuts) else 0.0
