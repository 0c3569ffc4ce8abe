"""The offline phase: chooses a bounded, seeded sample of scenes and fits the model on it."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b

import numpy as np
from fiftyone.core.collections import SampleCollection

from ..dataset.connection import collection_of
from ..dataset.reading import Plan, ScenePlan, StoredScene, read_scene
from ..dataset.reading.planning import plan_scenes
from ..dataset.runs import serialize_stages
from ..engine import FIT_BOXES, MIN_FIT_BOXES, Fit, Model, Settings, fit
from ..engine.witnesses import with_new_cameras
from ..errors import FixyError

ADAPT_BOXES = 20_000
MIN_SCENES = 8  # long scenes are cut so that a sample holds about this many


@dataclass(frozen=True)
class Learned:
    fitted: Fit
    read: dict[ScenePlan, StoredScene]  # so that these need not be read and linked again
    notes: list[str] = field(default_factory=list)


def learn(
    samples: SampleCollection,
    plan: Plan,
    settings: Settings,
    whole_dataset: bool | None = None,
    spare: Executor | None = None,
) -> Learned:
    """From the view or from the whole dataset. None takes the view unless it is too small."""
    read, notes = read_pieces(sample_scenes(plan, FIT_BOXES)), []
    small = whole_dataset is None and _usable_boxes(read) < MIN_FIT_BOXES and serialize_stages(samples)
    if whole_dataset or small:
        try:
            whole = plan_scenes(samples, plan.layout, plan.scenes[0].contents, whole_dataset=True)
            wider = read_pieces(sample_scenes(whole, FIT_BOXES))
        except FixyError as error:
            notes.append(f"The dataset beyond the view could not be learned from. {error}")
        else:
            if _usable_boxes(wider) > _usable_boxes(read):
                read = wider
                cause = "is too small to learn from" if small else "holds only findings"
                notes.append(f"The view {cause}, so the model comes from the whole dataset.")
    return Learned(fit([stored.scene for stored in read.values()], settings, spare), read, notes)


def adapt(model: Model, plan: Plan) -> Model:
    """Checks a model from elsewhere against a small sample of this data."""
    scenes = [stored.scene for stored in read_pieces(sample_scenes(plan, ADAPT_BOXES)).values()]
    return with_new_cameras(model.adapted(scenes), scenes)


def sample_scenes(plan: Plan, max_boxes: int) -> list[ScenePlan]:
    """All the scenes if they fit, else the same draw every time, those with every source first."""
    plan = plan.pooled()
    if sum(piece.n_boxes for piece in plan.scenes) <= max_boxes:
        return list(plan.scenes)
    longest = max_boxes // min(MIN_SCENES, len(plan.scenes))
    chosen: list[ScenePlan] = []
    room = max_boxes
    for piece in sorted(plan.scenes, key=lambda piece: (_sources_lacking(piece), _draw(piece))):
        piece = _stretch(piece, longest)
        if chosen and piece.n_boxes > room:
            break
        chosen.append(piece)
        room -= piece.n_boxes
    return sorted(chosen, key=lambda piece: piece.name)


def _stretch(piece: ScenePlan, max_boxes: int) -> ScenePlan:
    """Consecutive frames of at most so many boxes, around a drawn frame that is in view."""
    if piece.n_boxes <= max_boxes:
        return piece
    totals = np.concatenate([[0], piece.box_counts.sum(axis=1).cumsum()])
    sources = np.where(piece.in_view, (piece.box_counts > 0).sum(axis=1), -1)
    fullest = np.flatnonzero(sources == sources.max())
    middle = int(fullest[_draw(piece) % len(fullest)])
    first_box = np.clip(totals[middle] - max_boxes // 2, 0, totals[-1] - max_boxes)
    start = min(middle, int(np.searchsorted(totals, first_box)))
    stop = int(np.searchsorted(totals, totals[start] + max_boxes, side="right")) - 1
    return piece.take(slice(start, max(stop, middle + 1)))


def _sources_lacking(piece: ScenePlan) -> int:
    return int((piece.box_counts[piece.in_view].sum(axis=0) == 0).sum())


def _draw(piece: ScenePlan) -> int:
    """From the name alone, so that adding scenes to a dataset barely changes the sample."""
    return int.from_bytes(blake2b(piece.name.encode(), digest_size=8).digest(), "big")


def read_pieces(pieces: list[ScenePlan]) -> dict[ScenePlan, StoredScene]:
    collection = collection_of(pieces[0])
    with ThreadPoolExecutor(2) as threads:  # one decodes while the other waits for the database
        return dict(zip(pieces, threads.map(partial(read_scene, collection), pieces), strict=True))


def _usable_boxes(read: dict[ScenePlan, StoredScene]) -> int:
    return sum(int(stored.scene.boxes.usable.sum()) for stored in read.values())
