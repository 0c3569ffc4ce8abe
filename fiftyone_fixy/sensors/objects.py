"""From a cluster to the whole object that it may be part of: a box, a class and a description."""

from typing import NamedTuple

import numpy as np

from ..geometry import NDArrayComplex, NDArrayFloat, NDArrayInt
from .clusters import Clusters, Columns, hugging
from .completion import ClassSizes, class_costs, grown_centre
from .sweep import Sweep

TRAITS_VERSION = 1  # goes up when they change, since stored classifiers then no longer fit
POINTS_TRAIT = 1  # the column that counts them
LABEL_SKIN_M = 0.2
HEADINGS = np.radians(np.arange(0, 90, 7.5))
MARGIN_M = 0.1  # boxes are drawn about this far outside the points


class Candidates(NamedTuple):
    """A row for each cluster."""

    shape: NDArrayFloat  # (k, 7) about the sensor
    part: NDArrayFloat  # (k, 7) of that, what was seen
    kind: NDArrayInt  # (k,) row in ClassSizes
    traits: NDArrayFloat  # (k, t) what a classifier judges it by
    label: NDArrayInt  # (k,) the label that holds most of its points, or -1
    within: NDArrayFloat  # (k,) the share of its points in that label
    covering: NDArrayFloat  # (k,) the share of that label's points in it
    labelled: NDArrayFloat  # (k,) the share of its points in any label


def describe(
    sweep: Sweep, columns: Columns, clusters: Clusters, classes: ClassSizes, labels: NDArrayFloat
) -> Candidates:
    """`labels` are the frame's (m, 7) boxes about the sensor. No trait depends on them."""
    member, place = clusters.member, columns.position[clusters.member]
    fit, low, high = hugging(clusters, place, columns.points[member], HEADINGS)
    best, each = fit.argmax(axis=0), np.arange(len(clusters.count))
    heading, low, high = HEADINGS[best], low[:, best, each], high[:, best, each]
    layers = clusters.reduce(np.add, columns.layers[member].T)
    points, tops = layers.sum(axis=0), columns.high_m[member]
    top_m = clusters.reduce(np.maximum, tops)
    low, high = low - MARGIN_M, high + MARGIN_M
    cost = class_costs(low, high, top_m + MARGIN_M, classes).reshape(-1, len(each))
    way, kind = np.divmod(cost.argmin(axis=0), len(classes.share))
    seen_m = np.where(way, (high - low)[::-1], high - low)
    size = np.maximum(seen_m, classes.size[kind, :2].T)
    centre = grown_centre(low, high, np.where(way, size[::-1], size)) * np.exp(1j * heading)
    floor_z = sweep.ground.z_at(centre.real, centre.imag)

    def standing(place: NDArrayComplex, sides: NDArrayFloat, height_m: NDArrayFloat) -> NDArrayFloat:
        yaw = heading + way * np.pi / 2
        return np.column_stack([place.real, place.imag, floor_z + height_m / 2, *sides, height_m, yaw])

    shape = standing(centre, size, classes.size[kind, 2])
    part = standing(grown_centre(low, high, high - low) * np.exp(1j * heading), seen_m, top_m + MARGIN_M)

    def mean(values: np.ndarray) -> np.ndarray:
        return clusters.reduce(np.add, values) / clusters.count

    middle = mean(place)
    range_m, apart_m = np.abs(middle), np.abs(place - clusters.spread(middle))
    depth_m = np.abs(place) - clusters.spread(range_m)
    rise_m = tops - clusters.spread(mean(tops))
    bearings = np.angle(place * clusters.spread(middle.conj()))
    across_m = (clusters.reduce(np.maximum, bearings) - clusters.reduce(np.minimum, bearings)) * range_m
    traits = [
        range_m,
        points,
        points * range_m**2 / ((across_m + 0.2) * top_m),
        *seen_m,
        across_m,
        top_m,
        mean(tops),
        np.sqrt(mean(rise_m**2)),
        mean(rise_m * depth_m) / (mean(depth_m**2) + 0.02),
        mean(rise_m * apart_m) / (mean(apart_m**2) + 0.02),
        clusters.reduce(np.minimum, columns.low_m[member]),
        mean(columns.low_m[member]),
        *(np.cumsum(layers, axis=0)[:-1] / points),
        fit[best, each],
        clusters.count / (seen_m[0] + seen_m[1] + 0.3),
        clusters.count / np.bincount(columns.cluster[-1])[clusters.parent],
        cost.min(axis=0),
        shape[:, 3],
        sweep.ground.support_at(shape[:, 0], shape[:, 1]),
        floor_z,
        np.abs(np.sin(2 * heading)),
        np.abs(shape[:, 1]),
    ]
    return Candidates(
        shape, part, kind, np.array(traits, "f4").T.copy(), *_labelled(columns, clusters, labels)
    )


def _labelled(
    columns: Columns, clusters: Clusters, labels: NDArrayFloat
) -> tuple[NDArrayInt, NDArrayFloat, NDArrayFloat, NDArrayFloat]:
    label, column, _, out_m = columns.around(labels, LABEL_SKIN_M)
    owner, order = np.full(len(columns.position), -1), np.argsort(-out_m)
    owner[column[order]] = label[order]
    own, points = owner[clusters.member], columns.points[clusters.member]
    cluster, inside = clusters.spread(np.arange(len(clusters.count))), own >= 0
    pairs, pair = np.unique(cluster[inside] * len(labels) + own[inside], return_inverse=True)
    shared = np.bincount(pair, points[inside])
    order = np.argsort(shared)
    best, most = np.full(len(clusters.count), -1), np.zeros(len(clusters.count))
    cluster, label = np.divmod(pairs[order], max(len(labels), 1))
    best[cluster], most[cluster] = label, shared[order]
    held = np.bincount(owner + 1, columns.points, len(labels) + 1)
    total, labelled = (clusters.reduce(np.add, each) for each in (points, points * inside))
    return best, most / total, most / held[best + 1].clip(1), labelled / total
