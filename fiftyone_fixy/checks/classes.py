"""What each label class looks like: its size, its pace, and what the detector calls it.

Cars labelled as trucks can outnumber the real trucks, so each track counts toward a class as far
as it is likely to belong there, and the two are worked out in turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from typing_extensions import Self

from ..geometry import NDArrayBool, NDArrayFloat, NDArrayInt
from ..loa import Groups
from ..loa.logistic import PRIOR_RATE
from ..scene import NONE, TrackedScene
from .chains import travel_speed
from .label_tracks import median_log_size

_SIZE_DEGREES = 7.0
_PRIOR_COVARIANCE = 0.12**2 * np.eye(3) + 0.1**2
_PRIOR_TRACKS = 3.0
_SPEEDS_MPS = (0.5, 3.0, 8.0)
_ROUNDS = 12
_MOST_OPINIONS = 1.6
_PACE_WORTH = 0.5  # traffic sets the pace as much as the class does


class ClassTraits(NamedTuple):
    """Of some label tracks, or their parts."""

    given: NDArrayInt  # the labelled class
    log_size: NDArrayFloat  # (n, 3)
    votes: (
        NDArrayFloat  # (n, classes + 1): the shares in which the detector calls it each class, or misses it
    )
    opinions: NDArrayFloat  # what its votes are worth: a detector errs alike along a track, but not wholly so
    paces: NDArrayFloat  # (n, paces) one-hot; all zero for a part too brief to tell

    @classmethod
    def of(cls, parts: Groups) -> Self:
        scene, rows = parts.boxes.scene, parts.boxes.rows
        partner = scene.partner[rows]
        ignored = (partner != NONE) & scene.scene.boxes.ignored[partner]
        found = (partner != NONE) & ~ignored
        votes = np.zeros((len(parts), len(scene.classes) + 2))
        weight = 0.3 + np.nan_to_num(scene.rank[partner[found]], nan=0.7)
        np.add.at(votes, (parts.group[found], scene.class_index[partner[found]]), weight)
        looked = np.minimum(parts.sum(scene.watched[rows] & ~ignored), 20)
        # Where predictions are ignored, so are the misses among them.
        votes[:, -1] = (0.25 * looked - votes.sum(axis=1)).clip(0) * 2 * ~parts.any(ignored)
        votes /= np.maximum(votes.sum(axis=1, keepdims=True), 1e-9)
        timed = (parts.duration_s >= 0.9) & (scene.scene.frames.world_from_frame is not None)
        paces = (
            np.eye(len(_SPEEDS_MPS) + 1)[np.searchsorted(_SPEEDS_MPS, travel_speed(parts))] * timed[:, None]
        )
        return cls(
            scene.class_index[parts.first(rows)],
            median_log_size(parts),
            votes,
            _MOST_OPINIONS * looked / (looked + 1),
            paces,
        )


def log_size_density(misfit: NDArrayFloat, log_determinant: NDArrayFloat | float) -> NDArrayFloat:
    """Of a heavy-tailed spread of (3,) log sizes, from squared distances in its own units."""
    return -log_determinant / 2 - (_SIZE_DEGREES + 3) / 2 * np.log1p(misfit / _SIZE_DEGREES)


def class_parts(scene: TrackedScene, usable_only: bool = False) -> Groups:
    """Each track's labels of each class."""
    rows = np.flatnonzero(scene.human & scene.usable if usable_only else scene.human)
    return Groups.of(scene, rows, scene.track[rows] * (len(scene.classes) + 1) + scene.class_index[rows])


@dataclass(frozen=True)
class ClassModel:
    """Every array has a row for each class."""

    tracks: NDArrayFloat  # how many truly belong to it
    log_size: NDArrayFloat  # (c, 3)
    covariance: NDArrayFloat  # (c, 3, 3) of the same
    votes: NDArrayFloat  # chances, as in ClassTraits
    paces: NDArrayFloat
    labelled_as: NDArrayFloat  # (c, c) the chance that it is given each class

    @classmethod
    def learn(cls, scenes: Sequence[TrackedScene], expected_votes: NDArrayBool) -> Self:
        """`expected_votes` is (c, c) bool: what the detector is known to call each class."""
        each = [ClassTraits.of(class_parts(scene, usable_only=True)) for scene in scenes]
        traits = ClassTraits(*map(np.concatenate, zip(*each, strict=True)))
        labelled = np.eye(len(expected_votes))[traits.given]
        prior_votes = np.column_stack([0.05 + 1.5 * expected_votes, np.full(len(expected_votes), 0.7)])
        belongs = typical = labelled
        for _ in range(_ROUNDS):
            model = cls._estimate(traits, labelled, belongs, typical, prior_votes)
            belongs = softmax(model.log_chances(traits), axis=1)
            typical = belongs * (_SIZE_DEGREES + 3) / (_SIZE_DEGREES + model.misfit(traits.log_size))
        return model

    @classmethod
    def _estimate(
        cls,
        traits: ClassTraits,
        labelled: NDArrayFloat,
        belongs: NDArrayFloat,
        typical: NDArrayFloat,
        prior_votes: NDArrayFloat,
    ) -> Self:
        tracks = belongs.sum(axis=0)
        # A class is defined by the tracks given its name, not by those that it takes over.
        belongs_named, typical = belongs * labelled, typical * labelled
        named = belongs_named.sum(axis=0)
        centre = typical.T @ traits.log_size / (typical.sum(axis=0)[:, None] + 1e-12)
        apart = traits.log_size[:, None] - centre
        scatter = np.einsum("nc,nci,ncj->cij", typical, apart, apart)
        covariance = (scatter + _PRIOR_TRACKS * _PRIOR_COVARIANCE) / (named + _PRIOR_TRACKS)[:, None, None]

        # Slips land on classes that are in common use, and more often on one of a like size.
        in_use = labelled.sum(axis=0)
        gap = np.linalg.norm(centre[:, None] - centre, axis=2)
        lure = np.sqrt(in_use) * (0.3 + np.exp(-gap)) * (1 - np.eye(len(tracks)))
        lure /= np.maximum(lure.sum(axis=1, keepdims=True), 1e-12)
        slips = (belongs.T @ labelled) * (1 - np.eye(len(tracks))) + 200 * PRIOR_RATE * lure
        slips = np.minimum(slips / (tracks + 200)[:, None], 2 * PRIOR_RATE)
        labelled_as = slips + np.diag((1 - slips.sum(axis=1)).clip(0.5))

        def chances(shares: NDArrayFloat, prior: NDArrayFloat | float) -> NDArrayFloat:
            counts = belongs_named.T @ shares + prior
            return counts / counts.sum(axis=1, keepdims=True)

        return cls(
            np.where(in_use > 0, np.maximum(tracks, in_use / 2), 0),
            centre,
            covariance + 0.03**2 * np.eye(3),
            chances(traits.votes, prior_votes),
            chances(traits.paces, 0.5),
            labelled_as,
        )

    @property
    def size_scale(self) -> NDArrayFloat:
        return np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))

    def misfit(self, log_size: NDArrayFloat) -> NDArrayFloat:
        """(n, c) squared distances from each class's size, in its own spreads."""
        apart = log_size - self.log_size[:, None]
        return np.einsum("cni,cni->nc", apart @ np.linalg.inv(self.covariance), apart)

    def size_likelihood(self, log_size: NDArrayFloat) -> NDArrayFloat:
        """(n, c) log densities, but for a constant."""
        return log_size_density(self.misfit(log_size), np.linalg.slogdet(self.covariance)[1])

    def log_chances(self, traits: ClassTraits) -> NDArrayFloat:
        """(n, c) that each class is the true one, but for a constant."""
        return self.by_size(traits) + self.by_detector(traits) + self.by_pace(traits) + self.by_use(traits)

    def by_size(self, traits: ClassTraits) -> NDArrayFloat:
        own = np.arange(len(traits.given)), traits.given
        size = self.size_likelihood(traits.log_size)
        # A class with a track or two has no known size: it may be like any other.
        doubt = 1 / (1 + (self.tracks[traits.given] / 2) ** 3)
        like_any = size[:, self.tracks > 0].max(axis=1, initial=0) - 1
        size[own] = np.logaddexp(np.log1p(-doubt.clip(max=0.99)) + size[own], np.log(doubt) + like_any)
        return size

    def by_detector(self, traits: ClassTraits) -> NDArrayFloat:
        return traits.opinions[:, None] * traits.votes @ np.log(self.votes).T

    def by_pace(self, traits: ClassTraits) -> NDArrayFloat:
        return _PACE_WORTH * traits.paces @ np.log(self.paces).T

    def by_use(self, traits: ClassTraits) -> NDArrayFloat:
        """How common each class is, and how often it is given the labelled one's name."""
        with np.errstate(divide="ignore"):
            prior = np.log(self.tracks * self.labelled_as[:, traits.given].T)
        prior[np.arange(len(traits.given)), traits.given] = np.log(self.tracks[traits.given] + 0.5)
        return prior
