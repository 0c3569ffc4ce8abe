"""Tracking is a third of fitting, and needs only arrays. So another process can take a share of it."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from dataclasses import replace

import numpy as np

from ..checks import Settings
from ..scene import Scene, TrackedScene
from ..tracking import Calibration
from ..tracking.associate import associate_and_count
from .analysis import Analysis, bundler_of

_IN_HAND = 2  # scenes, so that it need not wait for the next


def analyse_all(
    scenes: Sequence[Scene], calibration: Calibration, settings: Settings, spare: Executor | None
) -> Iterator[tuple[int, Analysis]]:
    """Each with its position. `spare` starts at the largest scene, and this process at the smallest."""
    waiting = deque(sorted(range(len(scenes)), key=lambda number: len(scenes[number].boxes)))
    sent: dict[int, Future[tuple[TrackedScene, Counter[str]]]] = {}
    while waiting:
        if spare and sum(not future.done() for future in sent.values()) < _IN_HAND:
            try:
                arguments = _bare(scenes[waiting[-1]]), calibration, bundler_of(settings)
                sent[waiting.pop()] = spare.submit(associate_and_count, *arguments)
            except BrokenExecutor:
                spare = None
        else:
            yield (number := waiting.popleft()), Analysis(scenes[number], calibration, settings)
    for number, future in sent.items():
        # What failed there is done again here, where any fault of the data then shows as usual.
        tracking = None if future.exception() else _restored(scenes[number], *future.result())
        yield number, Analysis(scenes[number], calibration, settings, tracking)


def _bare(scene: Scene) -> Scene:
    """Without what tracking does not read, which is slow to send or cannot be sent."""
    boxes = replace(scene.boxes, label_id=np.full(len(scene.boxes), None), attributes={})
    return replace(scene, boxes=boxes, load_points=None, cameras=(), inputs=())


def _restored(scene: Scene, tracked: TrackedScene, counts: Counter[str]) -> tuple[TrackedScene, Counter[str]]:
    whole = replace(scene, frames=tracked.scene.frames, sequential=tracked.scene.sequential)
    return replace(tracked, scene=whole), counts
