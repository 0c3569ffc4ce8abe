"""2D detections on camera images as a witness of what exists, and of its class."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...checks.camera import CALLED, SEEN
from ...scene import TrackedScene
from ..witness import Statement, Witness, register_witness
from .matching import Matches, detector_fields, match
from .profile import DetectorProfile

CHECKED = "boxes checked against {}"
COPIED = "scenes in which {} holds the 3D boxes' own projections, so was not used"
UNUSED = "scenes in which {} agrees with too few labels, so was not used"
_ENOUGH_LABELS = 200  # in one camera's pictures


@dataclass(frozen=True)
class CameraHabits:
    profiles: dict[str, DetectorProfile]  # by "slice.field" or "*.field", for those that proved useful


@register_witness
class CameraWitness(Witness):
    name = "camera"
    measures_sightings = True
    learned: CameraHabits

    def attends(self, scene: TrackedScene) -> bool:
        return any(detector_fields(scene, camera) for camera in scene.scene.cameras)

    def learn(self, scenes: Sequence[TrackedScene]) -> CameraHabits:
        examples: dict[str, list[tuple[TrackedScene, Matches]]] = {}
        for scene in scenes:
            scene.remembered[match] = list(_views(scene))
            for name, matches in scene.remembered[match]:
                if matches:
                    examples.setdefault(name, []).append((scene, matches))
        # A detector that saw a few pictures of each camera is learned from all of them together.
        for name in [name for name, own in examples.items() if _labels_in(own) < _ENOUGH_LABELS]:
            examples.setdefault(_pooled(name), []).extend(examples.pop(name))
        learned = {name: DetectorProfile.learn(own, self.norms.class_count) for name, own in examples.items()}
        return CameraHabits({name: profile for name, profile in learned.items() if profile})

    def observe(self, scene: TrackedScene) -> Statement:
        """Each box is judged by the camera and detector that are likeliest to see it."""
        seen, counts = np.full((len(scene), 3), np.nan), Counter[str]()
        called = np.full((len(scene), self.norms.class_count), np.nan, np.float32)
        meant = np.where(
            scene.human, scene.class_index, self.norms.calibration.usual_label[scene.class_index]
        )
        for name, matches in scene.remembered.pop(match, None) or _views(scene):
            profile = self.learned.profiles.get(name) or self.learned.profiles.get(_pooled(name))
            if not (matches and profile and profile.holds(scene, matches)):
                counts[(UNUSED if matches else COPIED).format(name)] = 1
                continue
            rows, call = matches.rows, profile.calls(matches.calls)
            if_real = profile.chance_of_seeing(matches.view, meant[rows])
            best = if_real > np.fmax(seen[rows, 1], profile.on_empty_place)
            sighting = np.column_stack([call >= 0, if_real, np.full(len(rows), profile.on_empty_place)])
            seen[rows[best]] = sighting[best]
            counts[CHECKED.format(name)] = int(best.sum())
            named = (call >= 0) & (best | np.isnan(called[rows, 0]))
            called[rows[named]] = np.log(profile.names_by_class.T[call[named]])
        return Statement({} if np.isnan(seen).all() else {SEEN: seen, CALLED: called}, counts=+counts)


def _pooled(name: str) -> str:
    return f"*.{name.partition('.')[2]}"


def _labels_in(examples: Sequence[tuple[TrackedScene, Matches]]) -> int:
    return sum(int(scene.human[matches.rows].sum()) for scene, matches in examples)


def _views(scene: TrackedScene) -> Iterator[tuple[str, Matches | None]]:
    for camera in scene.scene.cameras:
        for field in detector_fields(scene, camera):
            yield f"{camera.name}.{field}", match(scene, camera, camera.detections[field])
