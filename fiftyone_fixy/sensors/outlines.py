"""Where the points put the sides of the object that a label is on."""

import numpy as np

from ..geometry import HEIGHT, LENGTH, YAW, Z, ground_position
from ..geometry.arrays import NDArrayBool, NDArrayComplex, NDArrayFloat, NDArrayInt
from .clusters import Columns, Runs, hugging
from .sweep import Sweep

SEARCH_M = 2.0  # how far outside its label an object is followed
TOUCH_M = 0.1
BELONGS = 0.25  # the share of a cluster that must lie in the label
SLIPPED_M, SLIPPED_FIT_M, SLIPPED_SHARE = 1.3, 0.4, 0.4  # how near, how much too large, how much of a side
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
    found[seen] = part
    return found


def _own_columns(
    columns: Columns, labels: NDArrayFloat
) -> tuple[NDArrayInt, NDArrayInt, NDArrayComplex, NDArrayBool, NDArrayBool]:
    """Pairs of a label and a column that may be its object's, and the column's place in the label's axes.

    Also whether it surely is, and whether its cluster on the finest grid is wholly the object's.
    """
    label, column, local, out_m = columns.around(labels, SEARCH_M)
    nearest_m = np.full(len(columns.position), np.inf)
    np.minimum.at(nearest_m, column, out_m)
    inside, bare = out_m < TOUCH_M, nearest_m >= TOUCH_M
    belongs: list[NDArrayBool] = []
    for cluster in columns.cluster:
        _, pair = np.unique(label * len(cluster) + cluster[column], return_inverse=True)
        within, outside = np.bincount(pair, inside)[pair], np.bincount(cluster, bare)[cluster[column]]
        ends_here = outside - np.bincount(pair, bare[column])[pair] <= 0.1 * within
        mine = within >= BELONGS * (within + outside) + 1e-9
        if not belongs:
            alone = ends_here & (np.bincount(cluster)[cluster[column]] == within + outside)
            mine |= alone & _left_behind(labels, label, pair, local, columns.points[column], inside, out_m)
        belongs.append(mine & ends_here & (inside | bare[column]))
    solid = belongs[0] | inside
    kept = solid | belongs[1]
    return label[kept], column[kept], local[kept], solid[kept], belongs[0][kept]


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

    It lies close by, outnumbers the points inside, and would fit in the label together with them.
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
    fits = (both[:2] + both[2:4] < size + SLIPPED_FIT_M).all(axis=0)
    fits &= ((reach[:2] + reach[2:4]) / size).max(axis=0) > SLIPPED_SHARE
    more = np.bincount(pair, points, pairs) > np.bincount(label, points * inside, len(labels))[owner]
    return (fits & more & (-reach[4] < SLIPPED_M))[pair]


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
