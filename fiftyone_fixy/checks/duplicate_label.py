"""Two labels on one object."""

from collections.abc import Sequence

import numpy as np

from ..geometry import HEIGHT, NDArrayFloat, NDArrayInt, Z, footprint_iou
from ..loa import Groups, PriorCurve, Rule
from ..scene import NONE, TrackedScene, once_per_scene
from ..tracking.bundlers import overlapping_pairs
from .check import Check, Stage, fact
from .drafts import Draft, Edits, frames_phrase
from .registry import register

_LEAST_IOU = 0.15  # neighbours in a crowd or a car park overlap this much
_STACKED = 0.4  # of two heights together: centres further apart lie one above the other
_TWIN_SHARE = 0.7  # of the other track overlapped: all of it is the twin
_USUAL = "usual_for_these_classes"


@once_per_scene
def _overlaps(scene: TrackedScene) -> Groups:
    """For each pair of tracks that overlap, the lesser track's boxes that do."""
    labels = np.flatnonzero(scene.human & ~scene.scene.boxes.ignored)
    i, j, alike = overlapping_pairs(scene.shape, scene.frame, labels, labels)
    # The one to keep is the longer, or else the one that the detector agrees with.
    length = np.bincount(scene.track[labels], minlength=len(scene))
    detected = np.bincount(scene.track[labels], scene.partner[labels] != NONE, len(scene))
    merit = length + detected / (length + 1)
    first, second = scene.track[i], scene.track[j]
    lesser = (merit[first] < merit[second]) | ((merit[first] == merit[second]) & (first > second))
    i, j = i[lesser & (alike > _LEAST_IOU)], j[lesser & (alike > _LEAST_IOU)]
    own, other = scene.shape[i], scene.shape[j]
    stacked = np.abs(own[:, Z] - other[:, Z]) > (own[:, HEIGHT] + other[:, HEIGHT]) * _STACKED
    iou = footprint_iou(own, other) * ~stacked
    i, j, iou = (column[iou > _LEAST_IOU] for column in (i, j, iou))
    key = scene.track[i] * len(scene) + scene.track[j]
    pairs, order = Groups.of(scene, i, key), np.lexsort((i, key))
    i, j, iou = i[order], j[order], iou[order]
    return pairs.knowing(
        overlap=pairs.mean(iou),
        share_of_the_track=pairs.count / length[pairs.first(scene.track[i])],
        both_detected=pairs.mean(1.0 * ((scene.partner[i] != NONE) & (scene.partner[j] != NONE))),
        other=pairs.first(j),
    )


def _class_pairs(pairs: Groups) -> tuple[NDArrayInt, NDArrayInt]:
    own, other = pairs.class_index, pairs.boxes.scene.class_index[pairs["other"]]
    return np.minimum(own, other), np.maximum(own, other)


@register
class DuplicateLabel(Check):
    kind = "duplicate_label"
    learning = "rate"
    stage = Stage.DUPLICATE
    learned: NDArrayFloat
    rule = Rule(
        [
            fact("overlap", "overlap", "IoU", PriorCurve((0.15, 0), (0.3, 4), (0.5, 7), (0.8, 10))),
            fact("share_of_the_track", "share of its track", "", PriorCurve((0, -2.5), (0.3, -1), (0.9, 1))),
            fact("both_detected", "share of frames with both detected", "", PriorCurve((0.1, 0), (0.7, -4))),
            # Riders overlap their bicycles, and trailers their tractors.
            fact(_USUAL, "overlap rate of the classes", "", PriorCurve((0, -1), (0.05, -2), (0.25, -10))),
        ]
    )

    def learn(self, scenes: Sequence[TrackedScene]) -> NDArrayFloat:
        """How many pairs of tracks overlap, for each two classes."""
        counts = np.zeros((self.norms.class_count, self.norms.class_count))
        for pairs in map(_overlaps, scenes):
            np.add.at(counts, _class_pairs(pairs), pairs["share_of_the_track"])
        return counts

    def candidates(self, scene: TrackedScene) -> Groups:
        pairs = _overlaps(scene)
        first, second = _class_pairs(pairs)
        rarer = np.minimum(self.norms.label_tracks[first], self.norms.label_tracks[second])
        usual = (self.learned[first, second] - 1).clip(0) / (rarer + 2)
        return pairs.knowing(usual_for_these_classes=np.where(first == second, np.nan, usual))

    def symptoms(self, candidates: Groups, position: int) -> NDArrayInt:
        """A sound label is no duplicate of a ghost that drifts over it."""
        return np.append(candidates.rows_of(position), candidates["other"][position])

    def draft(self, pair: Groups) -> Draft:
        scene, rows, boxes, other = pair.boxes.scene, pair.boxes.rows, pair.boxes, int(pair["other"])
        label = str(pair.label)
        reason = (
            f"This {label} overlaps another label ({scene.class_name(other)}) "
            f"in {frames_phrase(boxes.frame)}, with a mean IoU of {pair['overlap']:.2f}."
        )

        # Whichever of the two the detector did not match looks spurious, and that has the same cause.
        twin = scene.labels_of(other)
        whole = np.isin(scene.frame[twin], boxes.frame).mean() > _TWIN_SHARE
        explains = np.append(scene.labels_of(rows[0]), twin if whole else twin[:0])
        middle = -np.abs(np.arange(len(rows)) - len(rows) / 2)
        return Draft.on(boxes, reason, Edits.delete(boxes), clarity=middle, explains=explains)
