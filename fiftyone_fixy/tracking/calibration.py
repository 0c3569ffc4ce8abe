"""What association learns first: confidence scales, alignment, class matches and noise."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from unicodedata import normalize

import numpy as np

from ..geometry import LENGTH, Array, ground_position
from ..scene import Scene
from .alignment import FEWEST_BOXES, Alignment, estimate_alignment
from .bundlers import overlapping_pairs
from .pairing import greedy_pairs

ClassMap = Mapping[str, str | Sequence[str]]

_QUANTILES = 1 - np.geomspace(1, 1e-3, 200)
_PRIOR_NOISE_M = 0.15
_MATCHING_BOXES = 60_000


def fold(name: str) -> str:
    """The form in which class names are compared."""
    return normalize("NFKC", name).casefold().strip()


def folded_map(class_map: ClassMap | None) -> dict[str, tuple[str, ...]]:
    return {
        fold(predicted): tuple(map(fold, _listed(meant))) for predicted, meant in (class_map or {}).items()
    }


@dataclass(frozen=True)
class Detector:
    """One field of predictions."""

    confidences: Array  # ascending and distinct
    ranks: Array  # the share of its boxes below each
    alignment: Alignment
    classes: tuple[str, ...]  # folded: those that it predicts

    def rank(self, confidence: Array) -> Array:
        if len(self.confidences) < 2:
            return np.full(len(confidence), np.nan)
        return np.interp(confidence, self.confidences, self.ranks)


@dataclass(frozen=True)
class Calibration:
    classes: tuple[str, ...]  # folded
    spellings: tuple[str, ...]  # of the same, the labels' where they have one
    detectors: dict[str, Detector]
    stands_for: Array  # (c + 1, c + 1) bool: a predicted class (row) may mean a label class (column)
    usual_label: Array  # (c + 1,) the label class that each predicted class means most often
    noise_m: float  # the error in a confident, car-sized prediction's centre

    @property
    def predicted(self) -> Array:
        """(c + 1,) bool: the classes that some detector predicts."""
        return self._among(name for detector in self.detectors.values() for name in detector.classes)

    @property
    def detected(self) -> Array:
        """(c + 1,) bool: the label classes that those stand for."""
        return self.predicted @ self.stands_for

    def known_to(self, detector: Detector) -> Array:
        """The same for one detector."""
        return self._among(detector.classes) @ self.stands_for

    def _among(self, names: Iterable[str]) -> Array:
        chosen = set(names)
        return np.array([name in chosen for name in self.classes] + [False])

    def class_index(self, scene: Scene) -> Array:
        known = {name: index for index, name in enumerate(self.classes)}
        table = [known.get(fold(name), len(known)) for name in scene.classes]
        return np.array(table, int)[scene.boxes.class_code]

    def detector(self, scene: Scene, source: int) -> Detector:
        return self.detectors[self.fitted_field(scene, source)]

    def fitted_field(self, scene: Scene, source: int) -> str:
        """By name, or else by position, so that a model suits a dataset with other names."""
        fields, field = (
            [other.field for other in scene.sources if not other.human],
            scene.sources[source].field,
        )
        return field if set(fields) <= set(self.detectors) else list(self.detectors)[fields.index(field)]

    def prepared(self, scene: Scene) -> tuple[Array, Array, Array]:
        """Aligned shapes, confidence ranks, and which predictions can be compared with labels."""
        boxes = scene.boxes
        shape, rank, related = boxes.shape.copy(), np.full(len(boxes), np.nan), ~scene.human
        for number, source in enumerate(scene.sources):
            if not source.human:
                detector, rows = self.detector(scene, number), boxes.source == number
                shape[rows], rank[rows] = (
                    detector.alignment.apply(shape[rows]),
                    detector.rank(boxes.confidence[rows]),
                )
                related[rows] = not detector.alignment.unrelated
        return shape, rank, related

    def notes(self) -> list[str]:
        notes = [detector.alignment.describe(field) for field, detector in self.detectors.items()]
        notes += [
            f"Predictions in {field!r} have no confidences to rank by, so other evidence ranks them."
            for field, detector in self.detectors.items()
            if detector.classes and len(detector.confidences) < 2
        ]
        matches = [
            f"{self.spellings[row]} = {', '.join(self.spellings[c] for c in np.flatnonzero(meant[:-1]))}"
            for row, meant in enumerate(
                self.stands_for[:-1] & ~np.eye(len(self.classes) + 1, dtype=bool)[:-1]
            )
            if meant[:-1].any()
        ]
        if matches:
            notes.append(f"Predicted classes also stand for these label classes: {'; '.join(matches)}.")
        return [note for note in notes if note]


def calibrate(scenes: Sequence[Scene], class_map: ClassMap | None = None) -> Calibration:
    spelling: dict[str, str] = {}
    for human in (True, False):
        for scene in scenes:
            for code in np.unique(scene.boxes.class_code[scene.human == human]):
                spelling.setdefault(fold(scene.classes[code]), scene.classes[code])
    for predicted, meant in (class_map or {}).items():
        for name in [*_listed(meant), predicted]:
            spelling.setdefault(fold(name), name)
    classes = tuple(sorted(spelling))
    sources = scenes[0].sources if scenes else ()
    detectors = {source.field: _detector(scenes, n) for n, source in enumerate(sources) if not source.human}
    same = np.eye(len(classes) + 1, dtype=bool)
    rough = Calibration(
        classes, tuple(map(spelling.__getitem__, classes)), detectors, same, same.argmax(1), _PRIOR_NOISE_M
    )
    return _with_matches(rough, scenes, folded_map(class_map))


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def recalibrate(calibration: Calibration, scenes: Sequence[Scene]) -> tuple[Calibration, list[str]]:
    """Another dataset's detector may report on another scale, or be aligned otherwise. Says what changed."""
    detectors, notes = dict(calibration.detectors), []
    for number, source in enumerate(scenes[0].sources):
        if source.human:
            continue
        name = calibration.fitted_field(scenes[0], number)
        fitted, here = detectors[name], _detector(scenes, number)
        if _on_another_scale(fitted, _confidences(scenes, number)):
            fitted = replace(fitted, confidences=here.confidences, ranks=here.ranks)
            notes.append(
                f"Confidences in {source.field!r} are on another scale than the model's, so were ranked anew."
            )
        labels, found = _comparable(scenes, number)
        if min(len(labels), len(found)) >= FEWEST_BOXES:
            moved = np.column_stack([fitted.alignment.apply(found[:, :7]), found[:, 7]])
            if fitted.alignment.unrelated or _alignment(labels, moved) != Alignment():
                fitted = replace(fitted, alignment=here.alignment)
        detectors[name] = fitted
    return replace(calibration, detectors=detectors), notes


def _on_another_scale(fitted: Detector, values: Array) -> bool:
    """A higher or lower threshold is no other scale, but the top of the range tells."""
    if len(values) < FEWEST_BOXES or len(fitted.confidences) < 2:
        return False
    reach = fitted.confidences[-1] + 0.1 * np.ptp(fitted.confidences)
    return bool(np.mean(values > reach) > 0.1 or fitted.rank(values[-1:])[0] < 0.5)


def _confidences(scenes: Sequence[Scene], source: int) -> Array:
    """Ascending. Those that a view hides count too, since hidden boxes are still evidence."""
    values = np.concatenate(
        [s.boxes.confidence[~s.boxes.ignored & (s.boxes.source == source)] for s in scenes]
    )
    return np.sort(values[np.isfinite(values)])


def _detector(scenes: Sequence[Scene], source: int) -> Detector:
    values = _confidences(scenes, source)
    knots = np.unique(np.quantile(values, np.append(_QUANTILES, 1))) if len(values) else values
    below, not_above = (np.searchsorted(values, knots, side) for side in ("left", "right"))
    ranks = (below + not_above) / (2 * max(len(values), 1))
    codes = ((scene, np.unique(scene.boxes.class_code[scene.boxes.source == source])) for scene in scenes)
    classes = tuple(sorted({fold(scene.classes[code]) for scene, used in codes for code in used}))
    return Detector(knots, ranks, _alignment(*_comparable(scenes, source)), classes)


def _alignment(labels: Array, found: Array) -> Alignment:
    return estimate_alignment(labels[:, :7], labels[:, 7], found[:, :7], found[:, 7])


def _comparable(scenes: Sequence[Scene], source: int) -> tuple[Array, Array]:
    """The labels, and a detector's surer boxes in their frames, with the frame as an eighth column."""
    values = _confidences(scenes, source)
    confident = np.median(values) if len(values) else -np.inf
    labels, found, first_frame = [], [], 0
    for scene in scenes:
        boxes = scene.boxes
        shared = np.isin(boxes.frame, boxes.frame[scene.human])
        framed = np.column_stack([boxes.shape, boxes.frame + first_frame])
        labels.append(framed[scene.human])
        found.append(
            framed[shared & boxes.usable & (boxes.source == source) & ~(boxes.confidence < confident)]
        )
        first_frame += len(scene.frames)
    return np.concatenate(labels), np.concatenate(found)


def _with_matches(rough: Calibration, scenes: Sequence[Scene], class_map: ClassMap) -> Calibration:
    """Learns from predictions that lie squarely on a label."""
    size = len(rough.classes) + 1
    votes, label_total, errors = np.zeros((size, size)), np.zeros(size), [np.full(10, _PRIOR_NOISE_M)]
    stride = max(sum(len(scene.boxes) for scene in scenes) // _MATCHING_BOXES, 1)
    for scene in scenes:
        shape, rank, related = rough.prepared(scene)
        boxes, class_index = scene.boxes, rough.class_index(scene)
        sampled = boxes.usable & (boxes.frame % stride == 0)
        labels = np.flatnonzero(scene.human & sampled)
        i, j, alike = overlapping_pairs(shape, boxes.frame, labels, np.flatnonzero(related & sampled))
        chosen = greedy_pairs(i, j, alike + 0.3 * np.nan_to_num(rank[j]))
        i, j = (side[chosen[alike[chosen] > 0.4]] for side in (i, j))
        np.add.at(votes, (class_index[j], class_index[i]), 1)
        np.add.at(label_total, class_index[labels], 1)
        miss = np.abs(ground_position(shape[i]) - ground_position(shape[j]))
        errors.append(miss / np.sqrt(np.clip(shape[j, LENGTH] / 4, 0.3, 4)))
    # A class is meant if this is what the detector mostly calls it, and it does so regularly.
    mostly = votes >= 0.5 * votes.max(axis=0)
    regularly = (votes >= 0.1 * label_total) & (votes >= 3)
    stands_for = rough.stands_for | (mostly & regularly)
    usual_label = np.where(
        (votes * stands_for).any(axis=1), (votes * stands_for).argmax(axis=1), rough.usual_label
    )
    for predicted, meant in class_map.items():
        row, columns = rough.classes.index(predicted), list(map(rough.classes.index, meant))
        stands_for[row] = np.isin(np.arange(size), columns)
        usual_label[row] = columns[0] if columns else row
    noise_m = max(float(np.median(np.concatenate(errors))), 0.08)
    return replace(rough, stands_for=stands_for, usual_label=usual_label, noise_m=noise_m)
