"""Which pictures are worth a 2D detector's time: those that decide findings, and a few to learn from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...geometry import NDArrayFloat, NDArrayInt
from ...scene import Finding, Scene
from ..lidar.measuring import cloud_stride

DECIDED_KINDS = ("missing_track", "spurious_label", "wrong_class")

_MOSTLY_INSIDE = 0.8  # of a box's outline
_HEIGHTS_PX = (12, 40)  # from which a detector begins to see an object, and sees it plainly
_BESIDE_KEY_FRAME = 0.2  # what another frame is worth, in which the object may be hidden or not sighted
_SETTLED_BY_ONE = 0.85  # of the doubt about a finding
_ENOUGH_LABELS = 30  # plainly seen, to learn from
_HABITS_WORTH = 2.0  # in findings
_WORTHWHILE = 0.05


class Picture(NamedTuple):
    camera: str
    path: str


class Showing(NamedTuple):
    """How well one picture answers one question, from 0 to 1."""

    picture: Picture
    quality: float


def showing_finding(scene: Scene, finding: Finding, frame: NDArrayInt, shape: NDArrayFloat) -> list[Showing]:
    """From the (n, 7) boxes of a finding's object, of which the first is in its key frame."""
    if finding.boxes:
        judged = np.isin(scene.frames.sample_id[frame], [box.sample_id for box in finding.boxes])
    else:  # the lidar has sightings only in the clouds that it searched
        judged = (frame - frame[0]) % cloud_stride(scene.frames.time_s) == 0
    worth = np.where(frame == frame[0], 1, _BESIDE_KEY_FRAME * judged)
    best: dict[Picture, float] = {}
    for picture, row, plainness in _views(scene, frame, shape):
        best[picture] = max(best.get(picture, 0.0), plainness * worth[row])
    return [Showing(*pair) for pair in best.items()]


def showing_labels(scene: Scene) -> list[Showing]:
    """The share of the labels to learn from that each picture holds."""
    labels, held = scene.boxes.take(scene.human & scene.boxes.usable), defaultdict[Picture, float](float)
    for picture, _, plainness in _views(scene, labels.frame, labels.shape):
        held[picture] += plainness / _ENOUGH_LABELS
    return [Showing(*pair) for pair in held.items()]


def choose_pictures(
    findings: Sequence[tuple[float, Sequence[Showing]]],
    labels: Iterable[Showing],
    answered: set[Picture],
    exists: Callable[[Picture], bool],
    most: int,
) -> list[Picture]:
    """Greedily, by the doubt that each would settle. Each finding comes with its score."""
    shown = defaultdict[Picture, NDArrayFloat](lambda: np.zeros(len(findings) + 1))
    for question, showings in enumerate([*(showings for _, showings in findings), labels]):
        for picture, quality in showings:
            shown[picture][question] = quality
    pictures = sorted(shown)
    table = np.array([shown[picture] for picture in pictures]).reshape(-1, len(findings) + 1)
    on_findings, on_labels = table[:, :-1], table[:, -1]
    seen = np.array([picture in answered for picture in pictures], bool)
    stakes = np.sqrt([score for score, _ in findings])  # a faint finding has the most to gain
    closed, chosen = seen.copy(), list[Picture]()
    while len(chosen) < most and not closed.all():
        doubt = np.prod(1 - _SETTLED_BY_ONE * on_findings[seen], axis=0) * stakes
        unlearned = max(1 - on_labels[seen].sum(), 0)
        gain = (on_findings @ doubt + _HABITS_WORTH * np.minimum(on_labels, unlearned)) * ~closed
        if gain[best := gain.argmax()] < _WORTHWHILE:
            break
        closed[best] = True
        if exists(pictures[best]):
            seen[best] = True
            chosen.append(pictures[best])
    return chosen if on_findings[seen].any() else []


def _views(scene: Scene, frame: NDArrayInt, shape: NDArrayFloat) -> Iterator[tuple[Picture, int, float]]:
    """Each picture that holds one of these boxes, the box, and how plainly."""
    for camera in scene.cameras:
        corners_px = camera.project(frame, shape, _MOSTLY_INSIDE)
        plainness = np.interp(corners_px[:, 3] - corners_px[:, 1], _HEIGHTS_PX, (0, 1))
        for row in np.flatnonzero(plainness > 0).tolist():
            if path := camera.image_path[frame[row]]:
                yield Picture(camera.name, path), row, float(plainness[row])
