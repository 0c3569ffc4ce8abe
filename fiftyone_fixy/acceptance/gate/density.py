"""Whether labels are as many, as frequent and of the same classes as those that a model learned from."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from ...checks import Settings
from ...errors import Message, pass_option
from ...phrases import some_of
from ...scene import Scene
from ...tracking import Calibration
from ...tracking.calibration import fold, folded_map
from ...tracking.label_statistics import Counts, LabelProfile
from .classes import are_namesakes, name_causes
from .coverage import within_stated_area

_FEWEST_SURE = 50  # predictions; the share of fewer that are labelled says little
_STRAY_PER_FRAME = 1.25  # sure predictions without a label, up to which they may all be ghosts
# How low a share of the usual each may fall. One drive differs from the next more than a batch does.
_CONFIRMED_IN_SCENE, _CONFIRMED_IN_ALL, _CONFIRMED_IN_CLASS = 0.6, 0.8, 0.3
_LABELS_IN_SCENE, _LABELS_IN_ALL = 0.25, 0.6
_SPARSER = 1.5  # times the usual interval between labelled frames
_WELL_DETECTED = 0.5  # share of a class's sure predictions that the model saw labelled
_WELL_NAMED = 0.4  # share of the labels on predictions that have a class which those stood for
_CLASS_SET_ASIDE = 0.1  # of the labels that there would be with the classes that have none
_COMMON, _UNLIKELY = 0.8, 0.1  # the share of drives with a class, and the chance that these all lack it


class Density:
    """Is given every scene, and then says what is at odds with the model.

    A model that is not `trusted` learned from these very labels, so can tell only one scene from the rest.
    """

    def __init__(self, calibration: Calibration, settings: Settings, trusted: bool) -> None:
        self._calibration, self._settings, self._trusted = calibration, settings, trusted
        self._drives, self._all, self._often_seen_in = 0, Counts(), Counter[str]()
        self._thin: list[str] = []
        self._sparse: list[str] = []
        self._misnamed: list[str] = []
        self._matches = Counter[tuple[str, str]]()

    def add(self, scene: Scene) -> None:
        if (usual := self._calibration.profile) is None:
            return
        asked = np.array([self._is_audited(fold(name)) for name in scene.classes], bool)[
            scene.boxes.class_code
        ]
        asked = scene.human | (asked & within_stated_area(scene, self._settings))
        # A label that is ignored, or that the view hides, has still been drawn.
        in_view, ignored = scene.frames.in_view[scene.boxes.frame] & asked, scene.boxes.ignored & ~scene.human
        shown = replace(scene.boxes, in_view=in_view, ignored=ignored)
        statistics = self._calibration.label_statistics(replace(scene, boxes=shown))
        self._matches += statistics.matches
        self._drives, self._all = self._drives + 1, self._all + statistics.counts
        self._often_seen_in.update(
            name for name, count in statistics.counts.sure.items() if count >= _FEWEST_SURE
        )
        if thin := self._too_few(usual, statistics.counts, _CONFIRMED_IN_SCENE, _LABELS_IN_SCENE):
            self._thin.append(f"{scene.name!r} ({thin})")
        if self._trusted and statistics.interval_s > _SPARSER * usual.longest_interval_s > 0:
            self._sparse.append(f"{scene.name!r} (every {statistics.interval_s:.2g} s)")
        meant = {seen: self._meant_by(seen) for seen, _ in statistics.matches if usual.confirmed.get(seen)}
        matches = {pair: count for pair, count in statistics.matches.items() if pair[0] in meant}
        odd = Counter({(seen, name): n for (seen, name), n in matches.items() if name not in meant[seen]})
        if odd.total() > max((1 - _WELL_NAMED) * sum(matches.values()), _FEWEST_SURE):
            seen, name = max(odd, key=odd.__getitem__)
            self._misnamed.append(f"{scene.name!r} ({name!r} where the detector sees {seen!r})")

    def causes(self) -> Iterator[str]:
        for field, detector in self._calibration.detectors.items():
            if detector.disputed and not self._trusted:
                fault = (
                    "match nothing" if detector.alignment.unrelated else f"are {detector.alignment.faults()}"
                )
                yield (
                    f"Against the labels, the predictions in {field!r} {fault}, and nothing tells which of "
                    "the two is wrong. Mend either, or give a model that learned from sound labels."
                )
        if (usual := self._calibration.profile) is None or not self._drives:
            return
        if self._thin:
            yield f"Scenes with too few labels: {some_of(self._thin)}."
        if not self._trusted:
            yield from name_causes(self._matches, self._settings)
            yield from self._never_labelled()
            return
        if not self._thin and (thin := self._too_few(usual, self._all, _CONFIRMED_IN_ALL, _LABELS_IN_ALL)):
            yield f"There are too few labels: {thin}."
        if self._misnamed:
            yield f"Scenes in which most classes are at odds with the model: {some_of(self._misnamed)}."
        if self._sparse:
            yield (
                f"Scenes labelled less often than the model's, at every {usual.longest_interval_s:.2g} s: "
                f"{some_of(self._sparse)}."
            )
        if left_out := [repr(name) for name in self._left_out(usual) if self._settings.audits(name)]:
            yield f"Classes that the model saw labelled, and that are left out here: {some_of(left_out)}."

    def _too_few(
        self, usual: LabelProfile, counts: Counts, confirmed_share: float, labels_share: float
    ) -> str:
        """Going by the detector, or else by the emptiest drive that the model saw."""
        sure, confirmed = counts.sure.total(), counts.confirmed.total()
        if sure and usual.sure:
            expected = sum(usual.confirmed.values()) / sum(usual.sure.values())
            stray = sure >= _FEWEST_SURE and sure - confirmed > _STRAY_PER_FRAME * counts.frames
            if stray and confirmed < confirmed_share * expected * sure:
                return (
                    f"{confirmed / sure:.0%} of the surer predictions have one, not the usual {expected:.0%}"
                )
        elif self._trusted and counts.labels.total() < labels_share * usual.fewest_labels * counts.frames:
            each = counts.labels.total() / counts.frames
            return f"{each:.1f} in a frame, against {usual.fewest_labels:.1f} in the model's emptiest drive"
        return ""

    def _is_audited(self, predicted: str) -> bool:
        if (classes := self._settings.classes) is None:
            return True
        if self._trusted or predicted in folded_map(self._settings.class_map):
            return any(map(self._settings.audits, self._meant_by(predicted)))
        return any(are_namesakes(predicted, fold(name)) for name in classes)

    def _never_labelled(self) -> Iterator[str]:
        """A model that learned from these labels takes such a class for one that nobody wants."""
        counts, bare = self._all, Counter[str]()
        for seen, sure in counts.sure.items():
            named = any(are_namesakes(seen, name) for name in counts.labels)
            if not named and counts.confirmed[seen] < _CONFIRMED_IN_CLASS * sure:
                bare[seen] = sure - counts.confirmed[seen]
        if bare.total() > max(_CLASS_SET_ASIDE * (bare.total() + counts.labels.total()), _FEWEST_SURE):
            names = some_of(repr(name) for name, _ in bare.most_common())
            yield Message(
                f"Classes that the detector often sees, with no label: {names}. If that was agreed, ",
                *(pass_option("classes"), " to the audit, with those that were."),
            )

    def _meant_by(self, predicted: str) -> set[str]:
        classes, stands_for = self._calibration.classes, self._calibration.stands_for
        row = stands_for[classes.index(predicted)] if predicted in classes else ()
        return {predicted, *compress(classes, row)}

    def _left_out(self, usual: LabelProfile) -> Iterator[str]:
        calibration, watched = self._calibration, set()
        for name, sure in usual.sure.items() if self._all.sure else ():
            if (expected := usual.confirmed.get(name, 0) / sure) >= _WELL_DETECTED:
                meant = calibration.classes[calibration.usual_label[calibration.classes.index(name)]]
                watched.add(meant)
                # One drive may well be haunted by one kind of ghost.
                plenty = max(self._all.frames, _FEWEST_SURE)
                many = self._often_seen_in[name] > 1 or self._all.sure[name] >= plenty
                if (confirmed := self._all.confirmed[name]) >= plenty:  # perhaps by labels of another class
                    confirmed = min(confirmed, sum(self._all.labels[label] for label in self._meant_by(name)))
                if many and confirmed < _CONFIRMED_IN_CLASS * expected * self._all.sure[name]:
                    yield meant
        for name, drives in usual.drives_with.items():
            chance = (1 - (drives + 1) / (usual.drives + 2)) ** self._drives
            if (
                not (name in watched or self._all.labels[name])
                and drives >= _COMMON * usual.drives
                and chance < _UNLIKELY
            ):
                yield name
