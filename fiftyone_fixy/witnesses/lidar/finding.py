"""Which clusters are objects, as the user's own labels teach it."""

from collections.abc import Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np
from typing_extensions import Self

from ...checks import Norms
from ...geometry import HEIGHT, LENGTH, YAW, ground_position, nearby_pairs, transform_boxes
from ...geometry.arrays import NDArrayBool, NDArrayComplex, NDArrayFloat, NDArrayInt
from ...scene import TrackedScene
from ...sensors.completion import ClassSizes
from ...sensors.objects import TRAITS_VERSION, Candidates
from .forest import FOLDS, Forest
from .survey import Look

PLACE_M = 12.0  # the side of the squares that are held out together
FEWEST_OBJECTS = 5  # labelled ones with points, to learn from
MOST_CLASSES = 24  # the commonest; each costs time for every cluster
ON_LABEL, OFF_LABEL = 0.7, 0.1  # the share of a cluster's points inside labels
WHOLE = 0.5  # the share of a label's points that its cluster holds
LEAST_CHANCE = 0.12
FRAGMENT_M = 0.35  # how far outside its box a piece of an object may lie
LARGER_WORTH = 0.15  # in chance, of e times the length


def labelled_classes(norms: Norms) -> tuple[NDArrayInt, ClassSizes]:
    """The commonest classes, and their sizes."""
    count = norms.label_tracks[:-1]
    chosen = np.argsort(-count, kind="stable")[: min(MOST_CLASSES, np.count_nonzero(count))]
    return chosen, ClassSizes(np.exp(norms.classes.log_size[chosen]), count[chosen] / max(count.sum(), 1))


@dataclass(frozen=True)
class ClusterJudge:
    forest: Forest
    traits_version: int

    @classmethod
    def learn(cls, surveys: Sequence[tuple[TrackedScene, Sequence[Look]]], norms: Norms) -> Self | None:
        """None where too few labels have points."""
        traits, answers, folds, objects = [], [], [], set()
        for number, (scene, looks) in enumerate(surveys):
            for look in looks:
                if (found := look.candidates) is None or not scene.scene.frames.in_view[look.frame]:
                    continue
                usable = np.append(scene.usable[look.labels], False)[found.label]
                is_object = (found.within > ON_LABEL) & (found.covering > WHOLE) & usable
                kept = is_object | (found.within < OFF_LABEL) & _may_be_labelled(scene, look, found, norms)
                objects |= {(number, track) for track in scene.track[look.labels[found.label[is_object]]]}
                traits.append(found.traits[kept])
                answers.append(is_object[kept])
                folds.append(_folds(scene, look, found)[kept])
        if len(objects) < FEWEST_OBJECTS:
            return None
        return cls(Forest.learn(*map(np.concatenate, (traits, answers, folds))), TRAITS_VERSION)

    def sight(self, scene: TrackedScene, look: Look, norms: Norms) -> tuple[np.ndarray, ...]:
        """For the likely objects in one cloud: (m, 7) boxes and seen parts, kinds, chances and origins."""
        assert look.candidates is not None
        found = look.candidates
        # Part of a labelled object is no other object.
        whole = (found.within < 0.5) | (found.covering > WHOLE)
        rows = np.flatnonzero(
            whole & (_may_be_labelled(scene, look, found, norms) | (found.within > ON_LABEL))
        )
        chance = self.forest.chance(found.traits[rows], _folds(scene, look, found)[rows])
        rows, chance = rows[chance > LEAST_CHANCE], chance[chance > LEAST_CHANCE]
        best = _unrivalled(found.shape[rows], ground_position(found.part[rows]), chance)
        rows, origin = rows[best], np.full(len(best), ground_position(look.origin))
        return found.shape[rows], found.part[rows], found.kind[rows], chance[best], origin


def _unrivalled(shape: NDArrayFloat, seen_at: NDArrayComplex, chance: NDArrayFloat) -> NDArrayInt:
    """The boxes whose points lie in no likelier box. Of two about as likely, the smaller is a fragment."""
    frame = np.zeros(len(shape), int)
    i, j = nearby_pairs(
        seen_at, frame, ground_position(shape), frame, shape[:, LENGTH].max(initial=0) / 2 + 1
    )
    local = (seen_at[i] - ground_position(shape[j])) * np.exp(-1j * shape[j, YAW])
    within = (np.abs([local.real, local.imag]) < shape[j, LENGTH:HEIGHT].T / 2 + FRAGMENT_M).all(axis=0)
    merit = chance + LARGER_WORTH * np.log(shape[:, LENGTH])
    return np.setdiff1d(np.arange(len(shape)), i[within & (merit[j] > merit[i])])


def _may_be_labelled(scene: TrackedScene, look: Look, found: Candidates, norms: Norms) -> NDArrayBool:
    """Within the area that labels cover, and not on a prediction that the user ignores."""
    allowed = norms.area.holds(found.shape) if scene.has_viewpoint else np.ones(len(found.shape), bool)
    rows = np.arange(*np.searchsorted(scene.frame, [look.frame, look.frame + 1]))
    ignored = scene.shape[rows[scene.scene.boxes.ignored[rows]]]
    apart_m = np.abs(ground_position(found.shape)[:, None] - ground_position(ignored))
    return allowed & (apart_m > ignored[:, 3] / 2 + 0.5).all(axis=1)


def _folds(scene: TrackedScene, look: Look, found: Candidates) -> NDArrayInt:
    """By place in the world. A labelled object keeps one fold as it moves, lest it vouch for itself."""
    place = ground_position(transform_boxes(found.shape, scene.world_from_frame[look.frame])) / PLACE_M
    on_label = found.within > OFF_LABEL
    first = scene.track[look.labels[found.label[on_label]]]
    place[on_label] = ground_position(scene.world[first]) / PLACE_M
    turn = crc32(scene.scene.name.encode())
    return (np.floor(place.real) + 2 * np.floor(place.imag) + turn).astype(int) % FOLDS
