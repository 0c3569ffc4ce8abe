"""How likely a witness's own find is to be something that this team labels, learned from its labels."""

import numpy as np

from ..estimate import label_tracks
from ..geometry import Column, NDArrayBool, NDArrayFloat, NDArrayInt, nearby_pairs
from ..loa import Contrast, Groups, Rule
from ..scene import NONE, TrackedScene, once_per_scene
from ..tracking.joining import LONGEST_GAP_S
from .chains import over_time
from .check import Signal, fact
from .lidar import POINTS, SIGHTED, measured
from .registry import register

_BETTER_FEW = 3  # views of one hedge all err alike, so many are no surer than the better few
_LIKELY = 0.5
_NEIGHBOURHOOD_M = 15.0
_OWN_M = 2.0  # a chain so near to another is a piece of it


@once_per_scene
def bare_chains(scene: TrackedScene) -> Groups:
    """The sightings that no label accounts for, chain by chain. `anchor` is the label that one leads from."""
    rows = np.flatnonzero(scene.sensed)
    rows = rows[scene.usable[rows] & ~scene.columns["unlabelled_area"][rows]]
    if not len(rows):
        return Groups.of(scene, rows, rows).knowing(anchor=rows)
    labels, frames = np.append(label_tracks(scene).boxes.rows, NONE), len(scene.frame_time_s)
    moment = scene.track * frames + scene.frame
    slot = np.searchsorted(moment[labels[:-1]], moment[rows])
    sides = labels[[slot - 1, slot]]
    own = (sides != NONE) & (scene.track[sides] == scene.track[rows])
    apart_s = np.where(own, np.abs(scene.time_s[sides] - scene.time_s[rows]), np.inf)
    later = apart_s[0] <= apart_s[1]
    anchor = np.where(own.any(axis=0), np.where(later, *sides), NONE)
    kept = apart_s.sum(axis=0) > LONGEST_GAP_S  # a brief gap has its own check
    rows, key = rows[kept], np.where(anchor == NONE, 2 * scene.chain[rows], 2 * anchor + later)[kept]
    chains = Groups.of(scene, rows, key)
    return chains.knowing(anchor=anchor[kept][np.searchsorted(rows, chains.first(chains.boxes.rows))])


def searched_so_far(scene: TrackedScene) -> NDArrayInt:
    """(f,) how many frames a witness has searched, up to each."""
    return np.cumsum(
        scene.scene.frames.known[:, [not source.stored for source in scene.scene.sources]].any(axis=1)
    )


def _best_views(chains: Groups) -> NDArrayFloat:
    chance = _chance(chains.boxes.scene, chains.boxes.rows)
    chance = chance[np.lexsort((-chance, chains.group))]
    better = np.arange(len(chance)) - chains.starts[chains.group] < _BETTER_FEW
    return chains.mean(np.where(better, chance, np.nan))


def _chance(scene: TrackedScene, rows: NDArrayInt) -> NDArrayFloat:
    return scene.columns[SIGHTED][rows] if SIGHTED in scene.columns else np.zeros(len(rows))


def _middle(groups: Groups) -> Column:
    return groups.sum(groups.boxes.world_position) / groups.count


def _bare_around(chains: Groups, bare: NDArrayBool) -> NDArrayFloat:
    """The share of `bare` chains among them and the labelled objects around each chain."""
    scene = chains.boxes.scene
    if not (len(chains) and scene.scene.sequential):
        return np.full(len(chains), np.nan)
    tracks = label_tracks(scene)
    place, labelled = _middle(chains), _middle(tracks)
    own, others = (each.first(scene.track[each.boxes.rows]) for each in (chains, tracks))
    others, around = np.append(own[bare], others), np.append(place[bare], labelled)
    i, j = nearby_pairs(place, np.zeros_like(own), around, np.zeros_like(others), _NEIGHBOURHOOD_M)
    apart_m = np.abs(place[i] - around[j])
    weight = (1 - apart_m / _NEIGHBOURHOOD_M) * (apart_m > _OWN_M) * (others[j] != own[i])
    without, either = (np.bincount(i, each, len(chains)) for each in (weight * (j < bare.sum()), weight))
    return without / (either + 0.5)


@register
class Objectness(Signal):
    name = "objectness"
    learning = "hidden"
    rule = Rule(
        [
            fact(
                "best_views",
                "chance in its best views",
                "",
                Contrast([(0.1, -6), (0.5, -2), (0.8, 0), (1, 1.5)], 2),
            ),
            fact("usual_view", "chance in its usual view", "", Contrast([(0.2, -1), (0.9, 0.5)])),
            fact(
                "sightings",
                "found in",
                "clouds",
                Contrast([(1, -2.5), (2, -1.2), (3, -0.5), (5, 0), (10, 0.5)]),
            ),
            fact(
                "steadiness", "share of the clouds between that show it", "", Contrast([(0.3, -1), (0.9, 0)])
            ),
            fact("points", "most points on it", "", Contrast([(5, -2), (15, -1), (40, -0.3), (150, 0)])),
            fact("range", "nearest range", "m", Contrast()),
            # One car is missed in a row, but a whole car park is left out by rule.
            fact(
                "bare_around",
                "share of the objects near it without a label",
                "",
                Contrast([(0.15, 0), (0.8, -2)]),
            ),
        ],
        bias=2.5,
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        """The bare chains, and the sightings of each labelled object."""
        bare = bare_chains(scene)
        labels = np.flatnonzero(scene.human & scene.usable & (scene.columns.get(SIGHTED, 0) > 0))
        key = np.append(bare.group, len(bare) + scene.track[labels])
        chains = Groups.of(scene, np.append(bare.boxes.rows, labels), key)
        searched = searched_so_far(scene)[chains.boxes.frame]
        chance = _best_views(chains)
        unlabelled = np.append(bare["anchor"] == NONE, np.zeros(len(chains) - len(bare), bool))
        likely = unlabelled & (chance > _LIKELY) & (chains.count > 1)
        # With a map region, the user has said what is left out.
        mapped = any(region.applies_to(scene.scene) for region in self.settings.map_regions)
        return chains.knowing(
            bare_around=_bare_around(chains, likely) * (np.nan if mapped else 1),
            target=np.append(np.where(bare["anchor"] == NONE, 0, np.nan), np.ones(len(chains) - len(bare))),
            best_views=chance,
            usual_view=chains.mean(_chance(scene, chains.boxes.rows)),
            sightings=over_time(chains, chains.count),
            steadiness=over_time(chains, chains.count / (chains.last(searched) - chains.first(searched) + 1)),
            points=chains.max(measured(chains, POINTS)[:, 0]),
            range=chains.min(chains.boxes.range_m),
        )

    def plainness(self, chains: Groups) -> NDArrayFloat:
        return chains.sum(_chance(chains.boxes.scene, chains.boxes.rows) ** 2)
