"""From a cluster to the whole object that it may be part of: a box, a class and a description."""

from typing import NamedTuple

import numpy as np

from ..geometry import NDArrayFloat, NDArrayInt
from .clusters import Clusters, Columns, hugging
from .sweep import Sweep

TRAITS_VERSION = 1  # goes up when they change, since stored classifiers then no longer fit
LABEL_SKIN_M = 0.2
HEADINGS = np.radians(np.arange(0, 90, 7.5))
MARGIN_M = 0.1  # boxes are drawn about this far outside the points
SIZE_SPREAD = 0.15  # of the log of a side, within a class
CROSSWISE_COST = 0.7  # log odds against an object's length lying across the line of sight


class ClassSizes(NamedTuple):
    size: NDArrayFloat  # (c, 3) usual length, width and height
    share: NDArrayFloat  # (c,) of the labelled objects


class Candidates(NamedTuple):
    """A row for each cluster."""

    shape: NDArrayFloat  # (k, 7) about the sensor
    kind: NDArrayInt  # (k,) row in ClassSizes
    traits: NDArrayFloat  # (k, t) what a classifier judges it by
    label: NDArrayInt  # (k,) the label that holds most of its points, or -1
    within: NDArrayFloat  # (k,) the share of its points in that label
    covering: NDArrayFloat  # (k,) the share of that label's points in it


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
    shape, kind, seen_m, misfit = _completed(heading, low, high, top_m, classes)
    shape[:, 2] = sweep.ground.z_at(shape[:, 0], shape[:, 1]) + shape[:, 5] / 2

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
        misfit,
        shape[:, 3],
        sweep.ground.support_at(shape[:, 0], shape[:, 1]),
        shape[:, 2] - shape[:, 5] / 2,
        np.abs(np.sin(2 * heading)),
        np.abs(shape[:, 1]),
    ]
    return Candidates(shape, kind, np.array(traits, "f4").T.copy(), *_labelled(columns, clusters, labels))


def _labelled(
    columns: Columns, clusters: Clusters, labels: NDArrayFloat
) -> tuple[NDArrayInt, NDArrayFloat, NDArrayFloat]:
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
    return best, most / clusters.reduce(np.add, points), most / held[best + 1].clip(1)


def _completed(
    heading: NDArrayFloat, low: NDArrayFloat, high: NDArrayFloat, top_m: NDArrayFloat, classes: ClassSizes
) -> tuple[NDArrayFloat, NDArrayInt, NDArrayFloat, NDArrayFloat]:
    """Gives each outline the likeliest class, either way round, and grows it away from the sensor.

    Returns the (k, 7) boxes, their classes, the (2, k) length and width that were seen, and how ill they fit.
    """
    seen = high - low + 2 * MARGIN_M
    sight = np.abs(low + high) / (np.hypot(*(low + high)) + 1e-6)  # how far each axis points at the sensor
    sides = np.array([classes.size[:, [0, 1]], classes.size[:, [1, 0]]])[..., None]  # (way, class, axis, 1)
    ratio = np.log(seen / sides) / SIZE_SPREAD
    # Too large is decisive. Too small counts only as far as that side is turned to the sensor.
    cost = np.where(ratio > 0, ratio**2 / 2, np.log1p(ratio**2 / 2) * sight[::-1] ** 2).sum(axis=2)
    tall = np.log((top_m + MARGIN_M) / classes.size[:, 2, None]) / SIZE_SPREAD
    cost += np.log1p(tall**2 / 2) * np.where(tall > 0, 1.5, 0.7)
    total = cost - np.log(classes.share)[:, None] / 2 + CROSSWISE_COST * sight[::-1, None] ** 2
    way, kind = np.divmod(total.reshape(-1, len(heading)).argmin(axis=0), len(classes.share))
    each = np.arange(len(heading))
    size = np.maximum(seen, sides[way, kind, :, 0].T)
    # An axis at right angles to the line of sight grows both ways.
    middle = (low + high) / 2 + np.sign(low + high) * (size - seen) / 2 * np.minimum(sight / 0.15, 1)
    centre = (middle[0] + 1j * middle[1]) * np.exp(1j * heading)
    usual_m = classes.size[kind, 2]
    height_m = (top_m + MARGIN_M).clip(0.9 * usual_m, 1.3 * usual_m)
    shape = [
        centre.real,
        centre.imag,
        height_m,
        size[way, each],
        size[1 - way, each],
        height_m,
        heading + way * np.pi / 2,
    ]
    return (
        np.column_stack(shape),
        kind,
        np.array([seen[way, each], seen[1 - way, each]]),
        cost[way, kind, each],
    )
