"""Where the points put the sides of the object that a label is on."""

import numpy as np

from ..geometry import HEIGHT, LENGTH, YAW, Column, Z, ground_position
from ..geometry.arrays import NDArrayBool, NDArrayComplex, NDArrayFloat, NDArrayInt
from .clusters import BANDS_M, Columns, Runs, hugging
from .sweep import Sweep

SEARCH_M = 2.0  # how far outside its label an object is followed
TOUCH_M = 0.1
BELONGS = 0.25  # the share of a cluster that must lie in the label
# In widths of the label: how near, and how much too large. And how much of a side it must show.
SLIPPED, SLIPPED_FIT, SLIPPED_SHARE, SLIPPED_WIDEST_M = 0.75, 0.23, 0.4, 1.8
TALLER_M, MOSTLY_TALLER = 0.3, 0.5  # above a label's height, points are of a pole, a wall or a tree
OVERHUNG = 0.15  # the share of its columns under branches or a roof, from which an object's top is unknown
TURNS = np.radians(np.arange(-45, 45, 3.0))
PROBES_M = np.array([0.15, 0.3, 0.5, 0.8, 1.2, 1.8])
OVERHANG_M = 1.0  # what is this far above a label is taken for a branch or a roof
FEWEST_POINTS = 5

OUTLINE = np.dtype(
    [
        ("points", "f4"),
        ("standing_free", "f4"),  # those of them in clusters that end near the label
        ("turn", "f4"),  # of the object from its label, in radians
        ("turn_support", "f4"),  # how much better the points hug that heading than the others
        ("axes", "f4"),  # the turn of the axes of the next three: none unless the points insist
        # From the label's centre to the (back or front, along or across) side, outward, in metres:
        ("solid", "f4", (2, 2)),  # the last point that is surely the object's
        ("loose", "f4", (2, 2)),  # the last that may be
        ("free", "f4", (2, 2)),  # the first place beyond that rays pass through, or infinity
        ("top", "f4"),  # of its points, above the ground
        ("floor", "f4"),  # of the label, above the ground
        ("ground_seen", "f4"),  # the share of the ground around it
    ]
)
"""One label in one cloud. What could not be measured is NaN."""


def measure_outlines(sweep: Sweep, columns: Columns, labels: NDArrayFloat, rays: bool) -> np.ndarray:
    """An OUTLINE for each of the (m, 7) labels of a frame, which are about the sensor."""
    found = np.full(len(labels), np.nan, OUTLINE)
    x, y = labels[:, :2].T
    found["floor"] = labels[:, Z] - labels[:, HEIGHT] / 2 - sweep.ground.z_at(x, y)
    found["ground_seen"] = sweep.ground.support_at(x, y)
    label, column, local, solid, apart = _own_columns(columns, labels)
    weight = columns.points[column]
    found["points"] = np.bincount(label, weight * solid, len(labels))
    found["standing_free"] = np.bincount(label, weight * apart, len(labels))
    kept = found["points"][label] >= FEWEST_POINTS
    label, column, local, solid, weight = label[kept], column[kept], local[kept], solid[kept], weight[kept]
    if not len(label):
        return found
    seen, runs = np.unique(label), Runs.of(label)
    boxes, part = labels[seen], found[seen]
    sensor = -ground_position(boxes) * np.exp(-1j * boxes[:, YAW])

    sure = Runs.of(label[solid])
    fit, _, _ = hugging(sure, local[solid] - sure.spread(sensor), weight[solid], TURNS)
    merit = fit * np.sqrt(sure.count) * 6
    chance = np.exp(merit - merit.max(axis=0))
    turn = 4j * TURNS
    mean = np.exp(turn) @ chance / chance.sum(axis=0)
    part["turn"], part["turn_support"] = np.angle(mean) / 4, np.abs(mean)
    straight = merit[np.abs(TURNS) < 0.06].max(axis=0)
    part["axes"] = np.where(merit.max(axis=0) - straight > 2, part["turn"], 0)

    local = local * runs.spread(np.exp(-1j * part["axes"]))
    outward = np.array([[-local.real, -local.imag], [local.real, local.imag]])
    reach = runs.reduce(np.maximum, outward)
    part["loose"] = np.moveaxis(reach, -1, 0)
    part["solid"] = np.moveaxis(sure.reduce(np.maximum, outward[..., solid]), -1, 0)
    heading = np.exp(1j * (boxes[:, YAW] + part["axes"]))
    part["free"] = (
        np.moveaxis(_free(sweep, reach, ground_position(boxes), heading), -1, 0) if rays else np.inf
    )
    high_m = columns.high_m[column]
    clear = solid & (high_m < runs.spread(np.maximum(part["floor"], 0) + boxes[:, HEIGHT]) + OVERHANG_M)
    part["top"] = runs.reduce(np.fmax, np.where(clear, high_m, np.nan))
    part["top"][runs.reduce(np.add, 1 * (solid & ~clear)) > OVERHUNG * sure.count] = np.nan
    found[seen] = part
    return found


def _own_columns(
    columns: Columns, labels: NDArrayFloat
) -> tuple[NDArrayInt, NDArrayInt, NDArrayComplex, NDArrayBool, NDArrayBool]:
    """Pairs of a label and a column that may be its object's, and the column's place in the label's axes.

    Also whether it surely is, and whether it stands free of anything larger. A column belongs to one object:
    those of neighbours, poles and walls are left out.
    """
    label, column, local, out_m = columns.around(labels, SEARCH_M)
    inside = out_m < TOUCH_M
    bare = np.bincount(column, inside, len(columns.position)) == 0
    band = np.searchsorted(BANDS_M, labels[:, HEIGHT] + TALLER_M).clip(max=len(BANDS_M) - 1) + 1
    taller = columns.layers[column, band[label]] > 0

    def by_cluster(cluster: NDArrayInt) -> tuple[NDArrayInt, Column, Column, NDArrayBool]:
        """Numbers the (label, cluster) pairs. Also its columns in that label and in none, and if it ends."""
        _, pair = np.unique(label * len(cluster) + cluster[column], return_inverse=True)
        within, outside = np.bincount(pair, inside)[pair], np.bincount(cluster, bare)[cluster[column]]
        return pair, within, outside, outside - np.bincount(pair, bare[column])[pair] <= 0.1 * within

    fine, coarse = columns.cluster
    pair, within, outside, ends_here = by_cluster(fine)
    _, widely_within, widely_outside, widely_ends = by_cluster(coarse)
    # Where labels overlap, a column goes to the one that holds more of its cluster.
    most = np.zeros(len(bare))
    np.maximum.at(most, column, within * inside)
    inside &= within >= most[column]
    open_to_it = inside | (bare[column] & ~taller)
    tall = np.bincount(pair, taller)[pair] > MOSTLY_TALLER * np.bincount(pair)[pair]

    alone = ends_here & widely_ends & ~tall & (np.bincount(fine)[fine[column]] == within + outside)
    mine = within > BELONGS * (within + outside)
    mine |= alone & _left_behind(labels, label, pair, local, columns.points[column], inside, out_m)
    free = mine & ends_here & open_to_it & ~tall
    maybe = (widely_within > BELONGS * (widely_within + widely_outside)) & widely_ends & open_to_it
    solid = free | inside
    kept = solid | maybe
    return label[kept], column[kept], local[kept], solid[kept], free[kept]


def _left_behind(
    labels: NDArrayFloat,
    label: NDArrayInt,
    pair: NDArrayInt,
    local: NDArrayComplex,
    points: NDArrayInt,
    inside: NDArrayBool,
    out_m: NDArrayFloat,
) -> NDArrayBool:
    """Whether each column's cluster may be the side of an object that its label has slipped off.

    It lies close by for the label's size, outnumbers the points inside, and would fit in the label with them.
    """
    outward, pairs = (
        np.array([-local.real, -local.imag, local.real, local.imag, -out_m]),
        pair.max(initial=-1) + 1,
    )
    reach, held = np.full((5, pairs), -np.inf), np.full((5, len(labels)), -np.inf)
    for side in range(5):
        np.maximum.at(reach[side], pair, outward[side])
        np.maximum.at(held[side], label[inside], outward[side, inside])
    owner = np.zeros(pairs, int)
    owner[pair] = label
    both, size = np.maximum(reach, held[:, owner]), labels[owner, LENGTH:HEIGHT].T
    narrow_m = size.min(axis=0).clip(max=SLIPPED_WIDEST_M)
    fits = (both[:2] + both[2:4] < size + SLIPPED_FIT * narrow_m).all(axis=0)
    fits &= ((reach[:2] + reach[2:4]) / size).max(axis=0) > SLIPPED_SHARE
    held_points = np.bincount(label, points * inside, len(labels)).clip(2 * FEWEST_POINTS)
    more = np.bincount(pair, points, pairs) > held_points[owner]
    return (fits & more & (-reach[4] < SLIPPED * narrow_m))[pair]


def _free(sweep: Sweep, reach: NDArrayFloat, centre: NDArrayComplex, heading: NDArrayComplex) -> NDArrayFloat:
    """(2, 2, m) the first open air beyond each side of outlines that reach so far from these centres."""
    across = reach[:, ::-1, :, None] * np.array([-1, 1])[:, None, None, None]  # each axis's other bounds
    share = np.array([0.2, 0.5, 0.8])
    sideways = (across[0] * share + across[1] * (1 - share))[None, ..., None]
    ahead = ((reach[..., None] + PROBES_M) * np.array([-1, 1])[:, None, None, None])[..., None, :]
    along = np.array([1, 1j])[:, None, None, None]
    probes = centre[:, None, None] + heading[:, None, None] * (ahead * along + sideways * along[::-1])
    is_open = sweep.is_open(probes).any(axis=-2)
    return reach + np.where(is_open, PROBES_M, np.inf).min(axis=-1)
