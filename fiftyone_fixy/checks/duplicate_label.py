"""Two labels on one object."""

from collections.abc import Sequence

import numpy as np

from ..geometry import NDArrayFloat, NDArrayInt, footprint_iou
from ..loa import Groups, PriorCurve, Rule
from ..phrases import counted
from ..scene import NONE, TrackedScene, once_per_scene
from ..tracking.bundlers import are_stacked, overlapping_pairs
from .check import Check, Stage, fact
from .drafts import Draft, Edits, frames_phrase
from .registry import register

_LEAST_IOU = 0.15  # neighbours in a crowd or a car park overlap this much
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
    iou = footprint_iou(own, other) * ~are_stacked(own, other)
    i, j, iou = i[iou > _LEAST_IOU], j[iou > _LEAST_IOU], iou[iou > _LEAST_IOU]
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
            fact(
                "overlap",
                "overlap with the other label",
                "IoU",
                PriorCurve((0.15, 0), (0.3, 4), (0.5, 7), (0.8, 10)),
            ),
            fact(
                "share_of_the_track",
                "share of its track that overlaps",
                "",
                PriorCurve((0, -2.5), (0.3, -1), (0.9, 1)),
            ),
            fact("both_detected", "share of frames with both detected", "", PriorCurve((0.1, 0), (0.7, -4))),
            # Riders overlap their bicycles, and trailers their tractors.
            fact(
                _USUAL,
                "share of objects of these classes that overlap",
                "",
                PriorCurve((0, -1), (0.05, -2), (0.25, -10)),
            ),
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
        own, twin = scene.labels_of(rows[0]), scene.labels_of(other)
        seen, twin_seen = (np.count_nonzero(scene.partner[track] != NONE) for track in (own, twin))
        if len(own) < len(twin):
            which = f"has the shorter track ({len(own):,} against {counted(len(twin), 'frame')})"
        else:
            which = "fits the detector less often" if seen < twin_seen else "comes later in the labels"
        reason = (
            f"This {pair.label} overlaps another label ({scene.class_name(other)}) "
            f"in {frames_phrase(boxes.frame)}, with a mean IoU of {pair['overlap']:.2f}. "
            f"The fix deletes this one, which {which}, and keeps the other."
        )

        # Whichever of the two the detector did not match looks spurious, and that has the same cause.
        whole = np.isin(scene.frame[twin], boxes.frame).mean() > _TWIN_SHARE
        explains = np.append(own, twin if whole else twin[:0])
        middle = -np.abs(np.arange(len(rows)) - len(rows) / 2)
        return Draft.on(boxes, reason, Edits.delete(boxes), clarity=middle, explains=explains)
