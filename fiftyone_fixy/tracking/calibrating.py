"""Learns a calibration from a sample of scenes, or adapts one to other scenes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..geometry import LENGTH, NDArrayFloat, Y
from ..scene import Scene
from .alignment import Alignment
from .calibration import MOST_CLASSES, Calibration, ClassMap, DetectorCalibration, fold, folded_map, listed
from .label_statistics import SURE_RANK, LabelProfile
from .registration import FEWEST_BOXES, LONGEST_LAG_FRAMES, FramedBoxes, estimate_alignment

_QUANTILES = 1 - np.geomspace(1, 1e-3, 200)  # finest among the surest, where ranks matter most
_PRIOR_NOISE_M, _PRIOR_MATCHES = (
    0.15,
    10,
)  # a good lidar detector on a car, and how many matches that is worth
_LEAST_NOISE_M = 0.08  # labels themselves are no better
_MATCHING_BOXES = 60_000  # enough to see what each class is called
ALIGNING_BOXES = 1_500
_FEWEST_UNRELATED = 200  # boxes: a few objects may all be mistakes, but a whole dataset's worth cannot
_ONE_OBJECT_M = (0.05, 1.0)  # how far its boxes differ in length, and to the side
_MOSTLY, _REGULARLY, _FEWEST_MATCHES = 0.5, 0.1, 3  # see `with_matches`
_SCALE_SLACK = 0.1  # of the range of confidences, and the share of boxes that may lie beyond it


def calibrate(scenes: Sequence[Scene], class_map: ClassMap | None = None) -> Calibration:
    """Takes any misalignment throughout for the detector's, until `assign_blame` has found out."""
    spelling: dict[str, str] = {}
    boxes: Counter[str] = Counter()
    for human in (True, False):
        for scene in scenes:
            for code, count in Counter(scene.boxes.class_code[scene.human == human].tolist()).items():
                spelling.setdefault(fold(scene.classes[code]), scene.classes[code])
                boxes[fold(scene.classes[code])] += count
    mapped = [name for predicted, meant in (class_map or {}).items() for name in (*listed(meant), predicted)]
    spelling = {fold(name): name for name in mapped} | spelling
    classes = tuple(sorted({*dict(boxes.most_common(MOST_CLASSES)), *map(fold, mapped)}))
    detectors = {}
    for number, source in enumerate(scenes[0].sources if scenes else ()):
        if not source.human:
            values = _confidences(scenes, number)
            alignment = _alignment(*comparable(scenes, number)) or Alignment()
            detectors[source.field] = DetectorCalibration(
                *_ranks(values), alignment, _classes(scenes, number)
            )
    same = np.eye(len(classes) + 1, dtype=bool)
    rough = Calibration(
        classes, tuple(map(spelling.__getitem__, classes)), detectors, same, same.argmax(1), _PRIOR_NOISE_M
    )
    return with_matches(rough, scenes, class_map)


def recalibrate(calibration: Calibration, scenes: Sequence[Scene]) -> tuple[Calibration, list[str]]:
    """Another dataset's detector may report on another scale, or be aligned otherwise. Says what changed."""
    detectors, notes = dict(calibration.detectors), []
    for number, source in enumerate(scenes[0].sources):
        if source.human:
            continue
        name = calibration.fitted_field(scenes[0], number)
        fitted, values = detectors[name], _confidences(scenes, number)
        if _on_another_scale(fitted, values):
            confidences, ranks = _ranks(values)
            detectors[name] = replace(fitted, confidences=confidences, ranks=ranks)
            notes.append(
                f"Confidences in {source.field!r} are on another scale than the model's, so were ranked anew."
            )
    return realigned(replace(calibration, detectors=detectors), scenes), notes


def realigned(calibration: Calibration, scenes: Sequence[Scene]) -> Calibration:
    """With each detector aligned to these scenes' labels; the very same, if they all are."""
    for number, source in enumerate(scenes[0].sources):
        if source.human:
            continue
        found, labels = comparable(scenes, number)
        known = calibration.detector(scenes[0], number).alignment
        holds = known and not known.unrelated and not _alignment(found.moved(known), labels)
        if not holds and (here := _alignment(found, labels)) not in (None, known):
            calibration = calibration.aligned(
                calibration.fitted_field(scenes[0], number), here or Alignment()
            )
    return calibration


def with_matches(
    calibration: Calibration, scenes: Sequence[Scene], class_map: ClassMap | None
) -> Calibration:
    """With the class matches, the noise and the labels' profile learned anew from these scenes."""
    stride = max(sum(len(scene.boxes) for scene in scenes) // _MATCHING_BOXES, 1)
    statistics = [calibration.label_statistics(scene, stride) for scene in scenes]
    slot = {name: number for number, name in enumerate(calibration.classes)}
    votes, labels = np.zeros((len(slot) + 1, len(slot) + 1)), np.zeros(len(slot) + 1)
    for drive in statistics:
        for name, count in drive.counts.labels.items():
            labels[slot.get(name, -1)] += count
        for (predicted, label), count in drive.matches.items():
            votes[slot.get(predicted, -1), slot.get(label, -1)] += count
    # A class is meant if this is what the detector mostly calls it, and it does so regularly.
    meant = (votes >= _MOSTLY * votes.max(axis=0)) & (
        votes >= np.maximum(_REGULARLY * labels, _FEWEST_MATCHES)
    )
    stands_for = np.eye(len(labels), dtype=bool) | meant
    votes *= stands_for
    usual_label = np.where(votes.any(axis=1), votes.argmax(axis=1), np.arange(len(labels)))
    for predicted, names in folded_map(class_map).items():
        row, columns = slot[predicted], [slot[name] for name in names]
        stands_for[row] = np.isin(np.arange(len(labels)), columns)
        usual_label[row] = columns[0] if columns else row
    errors_m = np.concatenate([np.full(_PRIOR_MATCHES, _PRIOR_NOISE_M), *(c.errors_m for c in statistics)])
    return replace(
        calibration,
        stands_for=stands_for,
        usual_label=usual_label,
        noise_m=max(float(np.median(errors_m)), _LEAST_NOISE_M),
        profile=LabelProfile.of(statistics),
    )


def comparable(scenes: Sequence[Scene], source: int) -> tuple[FramedBoxes, FramedBoxes]:
    """A detector's surer half as stored, and the labels, with the scenes' frames laid end to end."""
    first_frames = np.cumsum([0, *(len(scene.frames) + LONGEST_LAG_FRAMES for scene in scenes)])
    every = FramedBoxes(
        np.concatenate([scene.boxes.shape for scene in scenes]),
        np.concatenate(
            [scene.boxes.frame + first for scene, first in zip(scenes, first_frames, strict=False)]
        ),
    )
    own = np.concatenate([~scene.boxes.ignored & (scene.boxes.source == source) for scene in scenes])
    confidence = np.concatenate([scene.boxes.confidence for scene in scenes])
    known = confidence[own & np.isfinite(confidence)]
    sure = ~(confidence < np.median(known)) if len(known) else True
    return every.take(own & sure), every.take(np.concatenate([scene.human for scene in scenes]))


def _alignment(found: FramedBoxes, labels: FramedBoxes) -> Alignment | None:
    alignment = estimate_alignment(found, labels, ALIGNING_BOXES)
    if alignment and alignment.unrelated and min(len(found.frame), len(labels.frame)) < _FEWEST_UNRELATED:
        return None
    if alignment and (np.ptp(labels.shape[:, [LENGTH, Y]], axis=0) < _ONE_OBJECT_M).all():
        return None  # one object cannot tell a misaligned detector from a misplaced label
    return alignment


def _on_another_scale(fitted: DetectorCalibration, values: NDArrayFloat) -> bool:
    """A higher or lower threshold is no other scale, but the top of the range tells."""
    if len(values) < FEWEST_BOXES or len(fitted.confidences) < 2:
        return False
    reach = fitted.confidences[-1] + _SCALE_SLACK * np.ptp(fitted.confidences)
    return bool(np.mean(values > reach) > _SCALE_SLACK or fitted.rank(values[-1:])[0] < SURE_RANK)


def _confidences(scenes: Sequence[Scene], source: int) -> NDArrayFloat:
    """Ascending. Those that a view hides count too, since hidden boxes are still evidence."""
    values = np.concatenate(
        [s.boxes.confidence[~s.boxes.ignored & (s.boxes.source == source)] for s in scenes]
    )
    return np.sort(values[np.isfinite(values)])


def _ranks(values: NDArrayFloat) -> tuple[NDArrayFloat, NDArrayFloat]:
    """Some of these ascending confidences, and the share of them below each."""
    knots = np.unique(np.quantile(values, np.append(_QUANTILES, 1))) if len(values) else values
    below, not_above = (np.searchsorted(values, knots, side) for side in ("left", "right"))
    return knots, (below + not_above) / (2 * max(len(values), 1))


def _classes(scenes: Sequence[Scene], source: int) -> tuple[str, ...]:
    codes = ((scene, np.unique(scene.boxes.class_code[scene.boxes.source == source])) for scene in scenes)
    return tuple(sorted({fold(scene.classes[code]) for scene, used in codes for code in used}))
