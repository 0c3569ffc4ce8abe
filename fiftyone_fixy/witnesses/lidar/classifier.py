"""Which clusters are objects, as the user's own labels teach it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

import numpy as np
from typing_extensions import Self

from ...checks import Norms, Settings
from ...geometry import LENGTH, ground_position, transform_boxes
from ...geometry.arrays import NDArrayBool, NDArrayComplex, NDArrayFloat, NDArrayInt
from ...scene import TrackedScene
from ...sensors.completion import ClassSizes
from ...sensors.interior import in_box_axes, outside_m
from ...sensors.objects import POINTS_TRAIT, TRAITS_VERSION, Candidates
from .forest import FOLDS, Forest
from .measuring import Measurements

PLACE_M = 12.0  # the side of the squares that are held out together
FEWEST_OBJECTS = 5  # labelled ones with points, to learn from
MOST_CLASSES = 24  # the commonest; each costs time for every cluster
ON_LABEL, OFF_LABEL = 0.7, 0.1  # the share of a cluster's points inside labels
BARE = 0.25  # the same share, up to which a cluster may be another object
WHOLE = 0.5  # the share of a label's points that its cluster holds
LEAST_CHANCE, LIKELY = 0.12, 0.5
FRAGMENT_M = 0.35  # how far outside its box a piece of an object may lie
LARGER_WORTH = 0.15  # in chance, of e times the length


def labelled_classes(norms: Norms) -> tuple[NDArrayInt, ClassSizes]:
    """The commonest classes, and their sizes."""
    count = norms.label_tracks[:-1]
    chosen = np.argsort(-count, kind="stable")[: min(MOST_CLASSES, np.count_nonzero(count))]
    return chosen, ClassSizes(np.exp(norms.classes.log_size[chosen]), count[chosen] / max(count.sum(), 1))


class Objects(NamedTuple):
    """The likely ones in a cloud."""

    shape: NDArrayFloat  # (m, 7)
    part: NDArrayFloat  # (m, 7) of that, what was seen
    kind: NDArrayInt  # row in ClassSizes
    chance: NDArrayFloat
    points: NDArrayFloat
    origin: NDArrayComplex  # the sensor's place


@dataclass(frozen=True)
class ClusterClassifier:
    forest: Forest
    traits_version: int

    @classmethod
    def learn(
        cls, measured: Sequence[tuple[TrackedScene, Sequence[Measurements]]], norms: Norms
    ) -> Self | None:
        """None where too few labels have points."""
        traits, answers, folds, objects = [], [], [], set()
        for number, (scene, clouds) in enumerate(measured):
            for cloud in clouds:
                if (found := cloud.candidates) is None or not scene.scene.frames.in_view[cloud.frame]:
                    continue
                usable = np.append(scene.usable[cloud.labels], False)[found.label]
                is_object = (found.within > ON_LABEL) & (found.covering > WHOLE) & usable
                kept = is_object | (found.within < OFF_LABEL) & _may_be_labelled(scene, cloud, found, norms)
                objects |= {(number, track) for track in scene.track[cloud.labels[found.label[is_object]]]}
                traits.append(found.traits[kept])
                answers.append(is_object[kept])
                folds.append(_folds(scene, cloud, found)[kept])
        if len(objects) < FEWEST_OBJECTS:
            return None
        return cls(Forest.learn(*map(np.concatenate, (traits, answers, folds))), TRAITS_VERSION)

    def detect(self, scene: TrackedScene, cloud: Measurements, norms: Norms) -> Objects:
        found = cloud.candidates
        assert found is not None
        # Points in labels are theirs: a piece of one object, or several people, make no new car.
        wanted = (found.labelled < BARE) & _may_be_labelled(scene, cloud, found, norms)
        wanted |= (
            (found.within > BARE) & (found.covering > WHOLE) & (found.labelled - found.within < OFF_LABEL)
        )
        rows, chance = self._likely(scene, cloud, found, wanted, LEAST_CHANCE)
        origin = np.full(len(rows), ground_position(cloud.origin))
        points = found.traits[rows, POINTS_TRAIT]
        return Objects(found.shape[rows], found.part[rows], found.kind[rows], chance, points, origin)

    def count_beyond_area(
        self, scene: TrackedScene, cloud: Measurements, norms: Norms, settings: Settings
    ) -> int:
        """The likely objects that the user asks for, but that lie where no label does."""
        if (found := cloud.candidates) is None or not scene.has_viewpoint:
            return 0
        wanted = (
            (found.within < OFF_LABEL) & ~norms.area.holds(found.shape) & settings.asks_for(found.shape, True)
        )
        return len(self._likely(scene, cloud, found, wanted, LIKELY)[0])

    def _likely(
        self, scene: TrackedScene, cloud: Measurements, found: Candidates, wanted: NDArrayBool, least: float
    ) -> tuple[NDArrayInt, NDArrayFloat]:
        """One row for each object among the `wanted` clusters, and its chance."""
        rows = np.flatnonzero(wanted)
        chance = self.forest.chance(found.traits[rows], _folds(scene, cloud, found)[rows])
        rows, chance = rows[chance > least], chance[chance > least]
        best = _unrivalled(found.shape[rows], ground_position(found.part[rows]), chance)
        return rows[best], chance[best]


def _unrivalled(shape: NDArrayFloat, seen_at: NDArrayComplex, chance: NDArrayFloat) -> NDArrayInt:
    """The boxes whose points lie in no likelier box. Of two about as likely, the smaller is a fragment."""
    i, j = np.nonzero(outside_m(in_box_axes(seen_at[:, None], shape), shape) < FRAGMENT_M)
    rank = np.argsort(np.argsort(chance + LARGER_WORTH * np.log(shape[:, LENGTH]), kind="stable"))
    return np.setdiff1d(np.arange(len(shape)), i[rank[j] > rank[i]])


def _may_be_labelled(
    scene: TrackedScene, cloud: Measurements, found: Candidates, norms: Norms
) -> NDArrayBool:
    """Within the area that labels cover, and not on a prediction that the user ignores."""
    allowed = norms.area.holds(found.shape) if scene.has_viewpoint else np.ones(len(found.shape), bool)
    rows = np.arange(*np.searchsorted(scene.frame, [cloud.frame, cloud.frame + 1]))
    ignored = scene.shape[rows[scene.scene.boxes.ignored[rows]]]
    apart_m = np.abs(ground_position(found.shape)[:, None] - ground_position(ignored))
    return allowed & (apart_m > ignored[:, 3] / 2 + 0.5).all(axis=1)


def _folds(scene: TrackedScene, cloud: Measurements, found: Candidates) -> NDArrayInt:
    """By place in the world. A labelled object keeps one fold as it moves, lest it vouch for itself."""
    place = ground_position(transform_boxes(found.shape, scene.world_from_frame[cloud.frame])) / PLACE_M
    on_label = found.within > OFF_LABEL
    first = scene.track[cloud.labels[found.label[on_label]]]
    place[on_label] = ground_position(scene.world[first]) / PLACE_M
    turn = crc32(scene.scene.name.encode())
    return (np.floor(place.real) + 2 * np.floor(place.imag) + turn).astype(int) % FOLDS
