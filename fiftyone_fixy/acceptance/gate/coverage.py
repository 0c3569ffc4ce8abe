"""What a run could not have checked: scenes without boxes or witnesses, and those changed since."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from ...checks import Settings
from ...dataset.reading import StoredScene
from ...errors import Message, Part, pass_option
from ...geometry import NDArrayBool
from ...phrases import some_of
from ...scene import Scene
from ...scene.counts import AuditCount
from ...tracking.coverage import covered_frames

WAIVERS = MISSED, KEY_FRAMES, IGNORED, IDS = "missed-objects", "key-frames", "ignored", "ids"

_LARGE_SHARE = 0.2  # of a scene's frames or boxes, from which leaving them unchecked fails the gate

Fault = tuple[str, tuple[Part, ...]]  # what is wrong with some scenes, and how to state that it is meant


class Coverage:
    """Is given every scene, and then says what was not checked."""

    def __init__(self, task: str, settings: Settings, trusted: bool, waived: Collection[str]) -> None:
        """A `trusted` model knows how often frames are labelled."""
        self._of_labels, self._settings = task == "labels", settings
        self._waived = {*waived, *[KEY_FRAMES] * trusted}
        self._scenes: dict[Fault, list[str]] = defaultdict(list)
        self._boxes = self.asked_about = 0
        self.counts = Counter[AuditCount]()

    def add(self, stored: StoredScene, counts: Counter[AuditCount] | None, ruined: bool) -> bool:
        """Whether the scene's labels are there and were audited. `counts` is None if they are out of date."""
        scene = stored.scene
        audited = np.array([source.human == self._of_labels for source in scene.sources])
        audited |= len(scene.sources) == 1  # assertions check any field
        own = audited[scene.boxes.source] & scene.boxes.usable
        self._boxes += int(own.sum())
        self.asked_about += int((own & asked_about(scene, self._settings)).sum())
        covered = covered_frames(scene, Counter())[scene.frames.in_view]
        if lack := self._lack(stored, audited, covered):
            faults = [lack]
        elif counts is None:
            faults = [lack := ("Scenes that were not audited by this release, or have changed since", ())]
        elif counts[AuditCount.RUINED] and not ruined:
            faults = [lack := ("Scenes whose audit ended at a finding since dismissed", ("Audit again",))]
        else:
            self.counts += counts
            faults = [] if ruined or not self._of_labels else list(self._blind_spots(scene, covered, counts))
        for fault in faults:
            self._scenes[fault].append(repr(scene.name))
        return not (lack or ruined)

    def causes(self) -> Iterator[str]:
        for (fault, remedy), names in self._scenes.items():
            yield Message(f"{fault}: {some_of(names)}.", *((" ", *remedy, ".") if remedy else ()))
        if self._boxes and not self.asked_about:
            yield "No box lies within the classes, range and region that were asked for."
        for cause in (AuditCount.UNCOUNTED, AuditCount.UNRANGED):
            if self.counts[cause]:
                yield f"The guideline was not fully checked. There are {self.counts[cause]:,} {cause.value}."

    def _lack(self, stored: StoredScene, audited: NDArrayBool, covered: NDArrayBool) -> Fault | None:
        """Of boxes to check. `audited` marks the sources whose mistakes were sought."""
        scene = stored.scene
        fields = " or ".join(repr(scene.sources[number].field) for number in np.flatnonzero(audited))
        own = audited[scene.boxes.source] & scene.boxes.in_view
        skipped = sum(audited[box.source] for box in stored.skipped)
        if not scene.frames.known[scene.frames.in_view][:, audited].any():
            return f"Scenes in which {fields} is not set", ()
        if self._of_labels and skipped > _LARGE_SHARE * (own.sum() + skipped):
            return f"Scenes in which many boxes of {fields} are broken or not 3D", ()
        if not own.any():
            return f"Scenes without a box in {fields}", ()
        if scene.boxes.ignored[own].all():
            return f"Scenes in which all boxes of {fields} are ignored", ()
        if _holes(covered[:, audited], scene.sequential):
            return f"Scenes in which {fields} leaves out frames", ()
        return None

    def _blind_spots(
        self, scene: Scene, covered: NDArrayBool, counts: Counter[AuditCount]
    ) -> Iterator[Fault]:
        """`covered` is (frames in view, sources), the labels first."""
        labelled, labels = (
            covered[:, 0],
            scene.human & scene.boxes.in_view & asked_about(scene, self._settings),
        )
        ignored, untracked = (labels & scene.boxes.ignored).sum(), counts[AuditCount.WITHOUT_ID]
        frames_searched, clouds_lost = (
            counts[AuditCount.FRAMES_SEARCHED],
            counts[AuditCount.UNREADABLE_CLOUDS],
        )
        searched = frames_searched >= (1 - _LARGE_SHARE) * labelled.sum()
        detected = len(scene.sources) > 1 and _holes(covered[:, 1:], scene.sequential) <= _LARGE_SHARE

        if not searched and (counts[AuditCount.MISMATCHED_CLOUDS] or clouds_lost):
            fault = "do not match the labels" if counts[AuditCount.MISMATCHED_CLOUDS] else "could not be read"
            remedy = "Mend them, or ", pass_option("use_lidar", False), " to do without"
            yield f"Scenes whose point clouds {fault}", remedy
        elif not (searched or detected or MISSED in self._waived):
            fault = "that the detector did not cover" if len(scene.sources) > 1 else "with no detector"
            remedy = "Add predictions, or ", pass_option("waive", MISSED), " to judge the labels alone"
            yield f"Scenes {fault} and no search by lidar, so that missed objects would go unnoticed", remedy
        waivable = (
            (KEY_FRAMES, "in which only some frames are labelled", 1 - labelled.mean() > _LARGE_SHARE),
            (IGNORED, "in which many labels are ignored", ignored > _LARGE_SHARE * labels.sum()),
            (
                IDS,
                "whose track ids are missing or do not follow objects",
                counts[AuditCount.USELESS_IDS] or untracked > _LARGE_SHARE * scene.human.sum(),
            ),
        )
        for name, fault, holds in waivable:
            if holds and name not in self._waived:
                yield f"Scenes {fault}", ("If that was agreed, ", pass_option("waive", name))


def within_stated_area(scene: Scene, settings: Settings) -> NDArrayBool:
    """(n,) which boxes lie within the run's range and regions, and its guideline's."""
    boxes = scene.boxes
    on_the_map = settings.on_the_map(scene, boxes.frame, boxes.shape)
    return settings.asks_for(boxes.shape, not scene.in_world) & on_the_map


def asked_about(scene: Scene, settings: Settings) -> NDArrayBool:
    """(n,) which boxes lie within the run's classes, range and regions."""
    boxes = scene.boxes
    audited = np.array([settings.audits(name) for name in scene.classes], bool)[boxes.class_code]
    on_the_map = settings.on_the_map(scene, boxes.frame, boxes.shape)
    return audited & settings.declares(boxes.shape, not scene.in_world) & on_the_map


def _holes(covered: NDArrayBool, sequential: bool) -> float:
    """The share of frames, (f, sources), that lie in gaps which key frames do not account for."""
    places = np.flatnonzero(covered.any(axis=1))
    stride = np.median(np.diff(places)) if sequential and len(places) > 2 else 1
    gaps = np.diff([-1, *places, len(covered)])
    return float((gaps - 1)[gaps >= 2 * stride].sum() / len(covered))
