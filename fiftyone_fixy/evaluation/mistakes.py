"""The abrupt ways in which people mislabel a track, from slight to gross.

Each function edits one track of a draft and says what it did, or returns None, with nothing
changed, where the track does not lend itself to that mistake.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..geometry import HEIGHT, LENGTH, WIDTH, YAW, Z, ground_position, wrap_angle
from ..geometry.arrays import NDArrayBool, NDArrayComplex, NDArrayFloat, NDArrayInt, NDArrayObject
from ..scene import NO_IDENTITY, Boxes, Scene
from ..tracking.calibration import fold


@dataclass
class SpoiledScene:
    """A scene's labels while they are being spoiled."""

    scene: Scene  # untouched
    rng: np.random.Generator
    boxes: Boxes  # a copy, edited in place
    kept: NDArrayBool
    free_tracks: dict[int, NDArrayInt]  # the rows of each track that has no error yet, in order of time
    added: list[Boxes] = field(default_factory=list)
    new_identities: int = 0

    def new_identity(self, rows: NDArrayInt) -> int:
        if self.boxes.identity[rows[0]] == NO_IDENTITY:
            return NO_IDENTITY
        self.new_identities += 1
        return int(self.scene.boxes.identity.max()) + self.new_identities

    def new_label_ids(self, count: int) -> NDArrayObject:
        return np.array([self.rng.bytes(12).hex() for _ in range(count)], object)

    def time_s(self, rows: NDArrayInt) -> NDArrayFloat:
        return self.scene.frames.time_s[self.boxes.frame[rows]]

    def add_copy(self, rows: NDArrayInt, shape: NDArrayFloat) -> None:
        ids = self.new_label_ids(len(rows))
        identity = np.full(len(rows), self.new_identity(rows))
        self.added.append(replace(self.boxes.take(rows), shape=shape, identity=identity, label_id=ids))

    def between(self, low: float, high: float) -> float:
        """Log-uniform, so that slight errors are as well represented as gross ones."""
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def stretch(self, rows: NDArrayInt, longest: int, margin: int = 0) -> NDArrayInt:
        """From one to `longest` consecutive rows, at least `margin` from either end."""
        count = int(self.between(1, max(longest, 1) + 1))
        first = self.rng.integers(margin, len(rows) - count - margin + 1)
        return rows[first : first + count]

    def direction(self, rows: NDArrayInt) -> NDArrayComplex:
        """A random direction that is fixed in the world, as a complex number in each row's frame."""
        poses, frame = self.scene.frames.world_from_frame, self.boxes.frame[rows]
        heading = np.zeros(len(rows)) if poses is None else np.arctan2(poses[frame, 1, 0], poses[frame, 0, 0])
        return np.exp(1j * (self.rng.uniform(0, 2 * np.pi) - heading))


class Mistake(NamedTuple):
    description: str
    rows: NDArrayInt  # the boxes in whose frames it shows
    shape: NDArrayFloat  # where it shows, a row for each of those
    frame: NDArrayInt | None = None  # the frames, where they are not those of `rows`


def as_they_were(draft: SpoiledScene, description: str, rows: NDArrayInt) -> Mistake:
    return Mistake(description, rows, draft.scene.boxes.shape[rows])


def shifted(shape: NDArrayFloat, shift: NDArrayComplex) -> NDArrayFloat:
    moved = shape.copy()
    moved[:, :2] += np.column_stack([shift.real, shift.imag])
    return moved


def overlook(draft: SpoiledScene, rows: NDArrayInt) -> Mistake:
    draft.kept[rows] = False
    return as_they_were(draft, "never labelled", rows)


def leave_frames_out(draft: SpoiledScene, rows: NDArrayInt) -> Mistake | None:
    if len(rows) < 4:
        return None
    gap = draft.stretch(rows, len(rows) // 2, margin=1)
    choices = [("a gap", gap), ("a late start", rows[: len(gap)]), ("an early end", rows[-len(gap) :])]
    description, left_out = choices[draft.rng.choice(3, p=[0.5, 0.25, 0.25])]
    draft.kept[left_out] = False
    return as_they_were(draft, description, left_out)


def misclassify(draft: SpoiledScene, rows: NDArrayInt) -> Mistake | None:
    labels = draft.scene.boxes.take(draft.scene.human & ~draft.scene.boxes.ignored)
    names = np.array([fold(name) for name in draft.scene.classes])
    others = np.unique(labels.class_code)
    others = others[~np.isin(names[others], names[draft.boxes.class_code[rows]])]
    if not len(others):
        return None
    # Mostly a class that looks alike, and now and then a slip in the menu.
    usual = np.array([np.median(labels.shape[labels.class_code == code, 3:6], axis=0) for code in others])
    likeness = np.exp(-2 * np.abs(np.log(usual / draft.boxes.shape[rows[0], 3:6])).sum(axis=1))
    wrong = draft.rng.choice(others, p=0.7 * likeness / likeness.sum() + 0.3 / len(others))
    if draft.rng.random() < 0.35:
        rows = draft.stretch(rows, len(rows) // 2)
    draft.boxes.class_code[rows] = wrong
    return as_they_were(draft, f"labelled as {draft.scene.classes[wrong]}", rows)


def misdraw(draft: SpoiledScene, rows: NDArrayInt) -> Mistake:
    rng = draft.rng
    if rng.random() < 0.75:
        rows = draft.stretch(rows, len(rows) // 2)
    before = draft.boxes.shape[rows]
    shape, sign = before.copy(), rng.choice([-1, 1])
    # Tools interpolate between key frames, so one bad key frame fades in and out.
    fade = 1 - np.abs(np.linspace(-1, 1, len(rows) + 2)[1:-1]) if rng.random() < 0.3 else np.ones(len(rows))
    fade /= fade.max()
    ways = ["moved", "moved", "resized", "resized", "lifted"]
    if before[0, LENGTH] > 1.5 * before[0, WIDTH]:
        ways += ["turned", "reversed", "length and width swapped"]
    description = way = str(rng.choice(ways))
    if way == "moved":
        distance_m = max(draft.between(0.2, 0.8) * np.sqrt(before[0, LENGTH] * before[0, WIDTH]), 0.3)
        shape = shifted(shape, distance_m * fade * draft.direction(rows))
        description = f"moved {distance_m:.1f} m"
    elif way == "resized":
        side, factor = rng.integers(3), draft.between(1.25, 2.0) ** sign
        shape[:, LENGTH + side] *= factor**fade
        shape[:, Z] += (shape[:, HEIGHT] - before[:, HEIGHT]) / 2
        description = f"{('length', 'width', 'height')[side]} times {factor:.2f}"
    elif way == "lifted":
        lift_m = sign * draft.between(0.25, 0.8) * before[0, HEIGHT]
        shape[:, Z] += lift_m * fade
        description = f"lifted {lift_m:.1f} m"
    elif way == "turned":
        degrees = sign * draft.between(15, 90)
        shape[:, YAW] = wrap_angle(shape[:, YAW] + np.radians(degrees) * fade)
        description = f"turned {degrees:.0f} degrees"
    elif way == "reversed":
        shape[:, YAW] = wrap_angle(shape[:, YAW] + np.pi)
    else:
        shape[:, [LENGTH, WIDTH]] = shape[:, [WIDTH, LENGTH]]
    draft.boxes.shape[rows] = shape
    return Mistake(description, np.tile(rows, 2), np.vstack([before, shape]))


def label_nothing(draft: SpoiledScene, rows: NDArrayInt) -> Mistake | None:
    """From a stray click to a whole track, beside a real object and moving like it."""
    rows = draft.stretch(rows, len(rows))
    frame = draft.boxes.frame[rows]
    for _ in range(10):
        shape = shifted(draft.boxes.shape[rows], draft.between(3, 15) * draft.direction(rows))
        free = not any(_touches(boxes, frame, shape) for boxes in (draft.scene.boxes, *draft.added))
        if free and _where_people_label(draft.scene, shape):
            draft.add_copy(rows, shape)
            return Mistake("on empty ground", rows, shape)
    return None


def _where_people_label(scene: Scene, shape: NDArrayFloat) -> bool:
    """Within the range and bearings of the scene's labels: nobody draws where they were not asked to look."""
    labelled, place = ground_position(scene.boxes.shape[scene.human]), ground_position(shape)
    bearings = np.angle(labelled)
    ahead = (np.angle(place) >= bearings.min()) & (np.angle(place) <= bearings.max())
    return bool((ahead & (np.abs(place) <= np.abs(labelled).max())).all())


def _touches(boxes: Boxes, frame: NDArrayInt, shape: NDArrayFloat) -> bool:
    others = boxes.take(np.isin(boxes.frame, frame))
    own = shape[np.searchsorted(frame, others.frame)]
    reach_m = (own[:, 3:5].max(axis=1) + others.shape[:, 3:5].max(axis=1)) / 2
    return bool((np.abs(ground_position(own) - ground_position(others.shape)) < reach_m).any())


def label_twice(draft: SpoiledScene, rows: NDArrayInt) -> Mistake:
    """Pasted twice, or drawn again by somebody else."""
    if draft.rng.random() < 0.6:
        rows = draft.stretch(rows, len(rows))
    shape, difference = draft.boxes.shape[rows], draft.between(0.01, 0.25)
    shape = shifted(shape, difference * shape[0, WIDTH] * draft.direction(rows))
    shape[:, 3:6] *= np.exp(draft.rng.normal(0, difference / 2, 3))
    draft.add_copy(rows, shape)
    return Mistake("labelled twice", rows, shape)


def switch_identity(draft: SpoiledScene, rows: NDArrayInt) -> Mistake | None:
    boxes = draft.boxes
    if len(rows) < 4 or boxes.identity[rows[0]] == NO_IDENTITY:
        return None
    cut = int(draft.rng.integers(2, len(rows) - 1))
    around = rows[cut - 1 : cut + 2]
    partner = _neighbour(draft, rows[cut]) if draft.rng.random() < 0.5 else None
    if partner is None:
        boxes.identity[rows[cut:]] = draft.new_identity(rows)
        return as_they_were(draft, "goes on under a new id", around)
    other = draft.free_tracks.pop(partner)
    other_cut = int(np.searchsorted(boxes.frame[other], boxes.frame[rows[cut]]))
    boxes.identity[rows[cut:]], boxes.identity[other[other_cut:]] = boxes.identity[[other[0], rows[0]]]
    around = np.concatenate([around, other[other_cut - 1 : other_cut + 2]])
    return as_they_were(draft, "trades ids with a neighbour", around)


def _neighbour(draft: SpoiledScene, row: int, within_m: float = 10.0) -> int | None:
    """The nearest free track of the same class that is already under way in this box's frame."""
    boxes, distance_m = draft.boxes, {}
    for track, rows in draft.free_tracks.items():
        for other in rows[1:][boxes.frame[rows[1:]] == boxes.frame[row]]:
            if boxes.class_code[other] == boxes.class_code[row] and boxes.identity[other] != NO_IDENTITY:
                distance_m[track] = abs(ground_position(boxes.shape[other] - boxes.shape[row]))
    near = [track for track in distance_m if distance_m[track] <= within_m]
    return min(near, key=distance_m.__getitem__, default=None)


MISTAKES: dict[str, Callable[[SpoiledScene, NDArrayInt], Mistake | None]] = {
    "missing_track": overlook,
    "missing_label": leave_frames_out,
    "wrong_class": misclassify,
    "bad_box": misdraw,
    "spurious_label": label_nothing,
    "duplicate_label": label_twice,
    "id_switch": switch_identity,
}
LABEL_KINDS = tuple(MISTAKES)
