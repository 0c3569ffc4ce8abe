"""What association needs to know first: confidence scales, alignment, class matches and noise."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from unicodedata import normalize

import numpy as np

from ..geometry import NDArrayBool, NDArrayFloat, NDArrayInt
from ..scene import Scene
from .alignment import Alignment
from .label_statistics import LabelProfile, LabelStatistics

ClassMap = Mapping[str, str | Sequence[str]]

MOST_CLASSES = 100  # with norms of their own, as tables of class against class grow with the square


def fold(name: str) -> str:
    """The form in which class names are compared."""
    return normalize("NFKC", name).casefold().strip()


def listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def folded_map(class_map: ClassMap | None) -> dict[str, tuple[str, ...]]:
    return {
        fold(predicted): tuple(map(fold, listed(meant))) for predicted, meant in (class_map or {}).items()
    }


@dataclass(frozen=True)
class DetectorCalibration:
    """One field of predictions."""

    confidences: NDArrayFloat  # ascending and distinct
    ranks: NDArrayFloat  # the share of its boxes below each
    alignment: Alignment
    classes: tuple[str, ...]  # folded: those that it predicts
    disputed: bool = False  # it is misaligned with the labels, and nothing shows that they are right

    def rank(self, confidence: NDArrayFloat) -> NDArrayFloat:
        if len(self.confidences) < 2:
            return np.full(len(confidence), np.nan)
        return np.interp(confidence, self.confidences, self.ranks)

    def misalignment(self, field: str) -> str | None:
        """For the run's summary."""
        if self.alignment.unrelated:
            return (
                f"Predictions in {field!r} are misaligned with the labels: hardly any lies on a label, "
                "and no turn or shift mends that, so they were left out. Check the coordinate frame "
                "and timing of both."
            )
        if not self.alignment:
            return None
        return (
            f"Predictions in {field!r} are misaligned with the labels as a whole: {self.alignment.faults()}. "
            + "Nothing tells which of the two is wrong. " * self.disputed
            + "They were moved onto the labels before comparing."
        )


@dataclass(frozen=True)
class Calibration:
    classes: tuple[str, ...]  # folded
    spellings: tuple[str, ...]  # of the same, the labels' where they have one
    detectors: dict[str, DetectorCalibration]
    stands_for: NDArrayBool  # (c + 1, c + 1) a predicted class (row) may mean a label class (column)
    usual_label: NDArrayInt  # (c + 1,) the label class that each predicted class means most often
    noise_m: float  # the error in a confident, car-sized prediction's centre
    profile: LabelProfile | None = None  # None where no drive's labels can be trusted

    @property
    def predicted(self) -> NDArrayBool:
        """(c + 1,) the classes that some detector predicts."""
        return self._among(name for detector in self.detectors.values() for name in detector.classes)

    @property
    def detected(self) -> NDArrayBool:
        """(c + 1,) the label classes that those stand for."""
        return self.predicted @ self.stands_for

    def known_to(self, detector: DetectorCalibration) -> NDArrayBool:
        """The same for one detector."""
        return self._among(detector.classes) @ self.stands_for

    def _among(self, names: Iterable[str]) -> NDArrayBool:
        chosen = set(names)
        return np.array([name in chosen for name in self.classes] + [False])

    @property
    def disputed(self) -> bool:
        """Whether a detector was moved onto labels that may themselves be wrong."""
        return any(detector.disputed for detector in self.detectors.values())

    def class_index(self, scene: Scene) -> NDArrayInt:
        known = {name: index for index, name in enumerate(self.classes)}
        table = [known.get(fold(name), len(known)) for name in scene.classes]
        return np.array(table, int)[scene.boxes.class_code]

    def detector(self, scene: Scene, source: int) -> DetectorCalibration:
        return self.detectors[self.fitted_field(scene, source)]

    def fitted_field(self, scene: Scene, source: int) -> str:
        """By name, or else by position, so that a model suits a dataset with other names."""
        fields, field = (
            [other.field for other in scene.sources if not other.human],
            scene.sources[source].field,
        )
        return field if set(fields) <= set(self.detectors) else list(self.detectors)[fields.index(field)]

    def prepared(self, scene: Scene) -> tuple[NDArrayFloat, NDArrayFloat, NDArrayBool]:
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

    def lags(self, scene: Scene) -> NDArrayInt:
        """(sources,) how many frames late each is."""
        sources = enumerate(scene.sources)
        return np.array([0 if s.human else self.detector(scene, n).alignment.lag_frames for n, s in sources])

    def label_statistics(self, scene: Scene, stride: int = 1) -> LabelStatistics:
        """Of every `stride`th labelled frame."""
        names = np.array([fold(name) for name in scene.classes], object)[scene.boxes.class_code]
        frame = (scene.boxes.frame - self.lags(scene)[scene.boxes.source]).clip(0, len(scene.frames) - 1)
        timely = replace(scene.boxes, frame=frame)
        return LabelStatistics.take(replace(scene, boxes=timely), names, self.prepared(scene), stride)

    def aligned(self, field: str, alignment: Alignment, disputed: bool = False) -> "Calibration":
        """The same, but for how one detector is aligned."""
        detector = replace(self.detectors[field], alignment=alignment, disputed=disputed)
        return replace(self, detectors=self.detectors | {field: detector})

    def notes(self) -> list[str]:
        notes = [detector.misalignment(field) for field, detector in self.detectors.items()]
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
        if len(self.classes) >= MOST_CLASSES:
            notes.append(f"Only the {MOST_CLASSES} most common classes have norms of their own.")
        return [note for note in notes if note]
