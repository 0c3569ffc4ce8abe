"""Planting known errors in a copy of a scene's labels."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import FixyError
from ..geometry import NDArrayFloat, NDArrayInt, NDArrayObject
from ..scene import NO_IDENTITY, Boxes, Scene
from .habits import HABITS
from .mistakes import LABEL_KINDS, MISTAKES, SpoiledScene

_LEAST_REACH_M = 0.75


@dataclass(frozen=True, eq=False)
class PlantedError:
    """One known mistake, and the places in which it shows."""

    kind: str
    scene: str
    label: str  # the object's true class
    description: str
    frames: tuple[int, int]  # the first and last
    sample_id: NDArrayObject  # (n,)
    shape: NDArrayFloat  # (n, 7)
    habit: str = ""  # for a smooth mistake, its name in HABITS

    def shown_by(self, finding: Any) -> bool:
        """Whether an auditor who opens the finding's key frame at its location sees this mistake."""
        place = complex(*finding.location[:2])
        return any(
            abs(place - centre) <= reach_m for centre, reach_m in self._places.get(finding.sample_id, ())
        )

    @cached_property
    def _places(self) -> dict[str, list[tuple[complex, float]]]:
        places = defaultdict(list)
        for sample_id, (x, y, _, length, *_) in zip(self.sample_id, self.shape.tolist(), strict=True):
            places[sample_id].append((complex(x, y), max(length / 2, _LEAST_REACH_M)))
        return places


def plant_errors(
    scene: Scene,
    seed: int = 0,
    rate: float = 0.2,
    kinds: Sequence[str] = LABEL_KINDS,
    tracks: NDArrayInt | None = None,
    smooth: float = 0.0,
) -> tuple[Scene, list[PlantedError]]:
    """A copy of the scene in which about `rate` of the labelled tracks have one error, and those errors.

    A share `smooth` of them are the habits of these kinds. Habits take turns, as do kinds for the rest.
    `tracks` numbers each box's object, with NO_IDENTITY for boxes to leave alone; by default it is the
    labels' own ids. Tracks with ignored or hidden boxes are left alone.
    """
    check_planting(rate, kinds, smooth)
    rng = np.random.default_rng([seed, zlib.crc32(scene.name.encode())])
    free = _whole_tracks(scene, scene.boxes.identity if tracks is None else tracks)
    draft = SpoiledScene(
        scene, rng, scene.boxes.take(np.arange(len(scene.boxes))), np.ones(len(scene.boxes), bool), free
    )

    errors = []
    order, count = rng.permutation(list(kinds)), int(rate * len(free) + rng.random())
    habits = [name for name, habit in HABITS.items() if habit.kind in kinds and smooth]
    turns = np.resize(rng.permutation(habits), int(smooth * count + rng.random())).tolist() if habits else []
    for turn in turns + np.resize(order, count - len(turns)).tolist():
        kind, plant = HABITS.get(turn) or (turn, MISTAKES[turn])
        for track in rng.permutation(list(free)).tolist():
            rows = free.pop(track)
            if (mistake := plant(draft, rows)) is None:
                free[track] = rows
                continue
            frame = scene.boxes.frame[mistake.rows] if mistake.frame is None else mistake.frame
            label, habit = scene.classes[scene.boxes.class_code[rows[0]]], turn * (turn in HABITS)
            span, sample_id = (int(frame.min()), int(frame.max())), scene.frames.sample_id[frame]
            errors.append(
                PlantedError(
                    kind, scene.name, label, mistake.description, span, sample_id, mistake.shape, habit
                )
            )
            break

    boxes = Boxes.concatenate([draft.boxes.take(draft.kept), *draft.added])
    return replace(scene, boxes=boxes.take(np.argsort(boxes.frame, kind="stable"))), errors


def check_planting(rate: float, kinds: Sequence[str], smooth: float) -> None:
    if not 0 <= smooth <= 1:
        raise FixyError(f"smooth is the share of errors that are smooth, from 0 to 1, not {smooth!r}")
    if not 0 <= rate <= 1:
        raise FixyError(f"rate is the share of tracks that get an error, from 0 to 1, not {rate!r}")
    if not kinds or set(kinds) - set(LABEL_KINDS):
        raise FixyError(f"kinds must be some of {LABEL_KINDS}, not {kinds!r}")


def _whole_tracks(scene: Scene, tracks: NDArrayInt) -> dict[int, NDArrayInt]:
    rows = np.flatnonzero(scene.human & (tracks != NO_IDENTITY))
    rows = rows[np.argsort(tracks[rows], kind="stable")]
    usable = scene.boxes.usable
    groups = np.split(rows, np.flatnonzero(np.diff(tracks[rows])) + 1)
    return dict(enumerate(group for group in groups if len(group) and usable[group].all()))
