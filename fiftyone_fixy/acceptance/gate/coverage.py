"""What a run could not have checked: scenes and frames without boxes, and those that have changed since."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from ...checks import Settings
from ...dataset.reading import StoredScene
from ...geometry import NDArrayBool
from ...phrases import some_of
from ...scene import Scene
from ...tracking.coverage import covered_frames

_MOST_IGNORED = 0.5  # share of a scene's boxes
_MOST_UNSEEN = 0.2  # share of a scene's frames that a detector may have skipped


class Coverage:
    """Is given every scene, and then says what was not checked."""

    def __init__(self, task: str, settings: Settings) -> None:
        self._task, self._settings = task, settings
        self._scenes: dict[str, list[str]] = defaultdict(list)  # by what is wrong with them
        self._boxes = self._audited = 0

    def add(self, stored: StoredScene, current: bool) -> bool:
        """Whether the whole scene was checked. `current` says that its results are up to date."""
        scene = stored.scene
        audited = np.array([source.human == (self._task == "labels") for source in scene.sources])
        audited |= len(scene.sources) == 1  # assertions check any field
        if fault := self._fault(stored, audited, current):
            self._scenes[fault].append(repr(scene.name))
        own = audited[scene.boxes.source] & scene.boxes.usable
        self._boxes += int(own.sum())
        self._audited += int((own & asked_about(scene, self._settings)).sum())
        return not fault

    def _fault(self, stored: StoredScene, audited: NDArrayBool, current: bool) -> str:
        """`audited` marks the sources whose mistakes were sought."""
        scene, shown = stored.scene, stored.scene.frames.in_view
        fields = " or ".join(repr(scene.sources[number].field) for number in np.flatnonzero(audited))
        own = audited[scene.boxes.source] & scene.boxes.in_view
        covered, of_labels = covered_frames(scene, Counter())[shown], self._task == "labels"
        if not scene.frames.known[shown][:, audited].any():
            return f"Scenes in which {fields} is not set"
        if of_labels and sum(audited[box.source] for box in stored.skipped) > own.sum():
            return f"Scenes in which most boxes of {fields} are broken or not 3D"
        if not own.any():
            return f"Scenes without a box in {fields}"
        if scene.boxes.ignored[own].mean() > _MOST_IGNORED:
            return f"Scenes in which most boxes of {fields} are ignored"
        if _holes(covered[:, audited], scene.sequential):
            return f"Scenes in which {fields} leaves out frames"
        if of_labels and not audited.all() and _holes(covered[:, ~audited], scene.sequential) > _MOST_UNSEEN:
            return "Scenes that the detector did not cover, so that missed objects would go unnoticed"
        return "" if current else "Scenes that were not audited, or have changed since"

    def causes(self) -> Iterator[str]:
        for fault, names in self._scenes.items():
            yield f"{fault}: {some_of(names)}."
        if self._boxes and not self._audited:
            yield "No box lies within the classes, range and region that were asked for."


def asked_about(scene: Scene, settings: Settings) -> NDArrayBool:
    """(n,) which boxes lie within the run's classes, range and region."""
    audited = np.array([settings.audits(name) for name in scene.classes], bool)[scene.boxes.class_code]
    return audited & settings.declares(scene.boxes.shape, not scene.in_world)


def _holes(covered: NDArrayBool, sequential: bool) -> float:
    """The share of frames, (f, sources), that lie in gaps which key frames do not account for."""
    places = np.flatnonzero(covered.any(axis=1))
    stride = np.median(np.diff(places)) if sequential and len(places) > 2 else 1
    gaps = np.diff([-1, *places, len(covered)])
    return float((gaps - 1)[gaps >= 2 * stride].sum() / len(covered))
