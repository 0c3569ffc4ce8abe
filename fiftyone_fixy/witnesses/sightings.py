"""Makes what a witness found by itself one more source of the scene, tracked as a detector's boxes are.

A sighting that lies on a label only tells whose its chain is, and is then left out. The witness has measured
that label already, and must not vouch for it twice.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from ..checks import Norms
from ..checks.lidar import SIGHTED
from ..geometry import LENGTH, WIDTH, Column, nearby_pairs, transform_boxes
from ..geometry.arrays import NDArrayBool, NDArrayComplex, NDArrayFloat, NDArrayInt
from ..loa import Groups
from ..scene import NO_IDENTITY, NONE, Boxes, Source, TrackedScene
from ..tracking.bundlers import overlapping_pairs
from ..tracking.ego import DRIFT_MPS
from ..tracking.joining import adopt_beyond_ends, adopt_in_gaps, adopt_predictions, match_misplaced
from ..tracking.linking import link_boxes
from ..tracking.motion import Ends
from ..tracking.pairing import best_of_each, follow_to_root, greedy_pairs
from .witness import Sightings

_NOISE_M, _LABEL_NOISE_M = 0.3, 0.12  # a sighting is completed from one or two of its sides
_SAME_OBJECT = 0.2  # affinity of two boxes
_SAME_PLACE = 0.7  # times the mean side of its footprint


def with_sightings(scene: TrackedScene, witness: str, found: Sightings, norms: Norms) -> TrackedScene:
    drift_mps = DRIFT_MPS * (scene.has_viewpoint and not scene.scene.grounded)
    chain = _chains(scene, found, drift_mps)
    whole, rows = _extended(scene, witness, found, np.arange(len(chain)), chain, norms)
    if found.refine and len(rows):
        chains = Groups.of(whole, rows, chain)
        number = np.argsort(rows)[np.searchsorted(np.sort(rows), chains.boxes.rows)]
        (shape, class_index), back = found.refine(chains, number), np.argsort(number)
        found = found._replace(shape=shape[back], class_index=class_index[back])
        whole, rows = _extended(scene, witness, found, np.arange(len(chain)), chain, norms)

    owner, on_label = _owners(whole, rows, drift_mps)
    former = np.delete(np.arange(len(whole)), rows)
    detected = np.where(found.looked[whole.frame], 0.0, np.nan)
    i, j, alike = overlapping_pairs(whole.shape, whole.frame, former, rows)
    np.fmax.at(detected, i, whole.rank[j] * (alike > _SAME_OBJECT))
    scene.columns[SIGHTED] = np.fmax(detected[former], scene.columns.get(SIGHTED, np.nan))
    found = found._replace(columns={**(found.columns or {}), SIGHTED: found.confidence})

    kept = np.flatnonzero(~on_label)
    owner = np.where(owner == NONE, NONE, np.searchsorted(former, owner))
    return _extended(scene, witness, found, kept, chain[kept], norms, owner[kept])[0]


def _chains(scene: TrackedScene, found: Sightings, drift_mps: float) -> NDArrayInt:
    """A number for each sighting, which those of one object share."""
    order = np.argsort(found.frame, kind="stable")
    if not (scene.scene.sequential and len(order)):
        return order
    frame = found.frame[order]
    world = transform_boxes(found.shape[order], scene.world_from_frame[frame])
    # One view often mistakes the class, so that is no reason to part two sightings.
    ends = Ends.of_boxes(world, scene.frame_time_s[frame], np.zeros_like(frame), _NOISE_M)
    chain = link_boxes(
        ends, (np.cumsum(found.looked) - 1)[frame], scene.frame_time_s[found.looked], drift_mps
    )
    return _rejoined(chain, ends.position, frame, world, found.confidence[order])[np.argsort(order)]


def _rejoined(
    chain: NDArrayInt, place: NDArrayComplex, frame: NDArrayInt, world: NDArrayFloat, confidence: NDArrayFloat
) -> NDArrayInt:
    """Something that stands is taken for one class or heading and then another, which breaks its chain."""
    _, piece, count = np.unique(chain, return_inverse=True, return_counts=True)
    merit = np.bincount(piece, confidence)
    middle: Column = (
        np.bincount(piece, confidence * place.real) + 1j * np.bincount(piece, confidence * place.imag)
    ) / merit
    reach_m = (
        _SAME_PLACE * np.bincount(piece, confidence * np.sqrt(world[:, LENGTH] * world[:, WIDTH])) / merit
    )
    standing = np.flatnonzero(np.bincount(piece, np.abs(place - middle[piece])) / count < reach_m)
    anywhen = np.zeros(len(standing), int)
    pairs = nearby_pairs(middle[standing], anywhen, middle[standing], anywhen, reach_m.max(initial=0))
    weaker, stronger = standing[np.array(pairs)]
    frames = csr_array((np.ones(len(piece)), (piece, frame)))
    shared = (frames[weaker] * frames[stronger]).sum(axis=1)
    same = (merit[stronger] > merit[weaker]) & (np.abs(middle[weaker] - middle[stronger]) < reach_m[stronger])
    same &= shared == 0
    weaker, stronger, parent = weaker[same], stronger[same], np.arange(len(count))
    best = best_of_each(weaker, merit[stronger])
    parent[weaker[best]] = stronger[best]
    return follow_to_root(parent)[piece]


def _owners(scene: TrackedScene, rows: NDArrayInt, drift_mps: float) -> tuple[NDArrayInt, NDArrayBool]:
    """For the sightings in these rows: the label track of each or NONE, and whether it lies on a label."""
    labels, own = np.flatnonzero(scene.human), np.isin(np.arange(len(scene)), rows)
    i, j, alike = overlapping_pairs(scene.shape, scene.frame, labels, np.flatnonzero(own))
    chosen = greedy_pairs(i, j, alike)
    chosen = chosen[alike[chosen] > _SAME_OBJECT]
    partner = np.full(len(scene), NONE)
    partner[i[chosen]], partner[j[chosen]] = j[chosen], i[chosen]
    track, world, frame, times = scene.track, scene.world, scene.frame, scene.frame_time_s
    owner = adopt_predictions(scene.chain, track, partner, own, scene.time_s)
    if scene.scene.sequential:
        adopt_in_gaps(owner, np.flatnonzero(own & (owner == NONE)), labels, track, world, frame, times)
        ends = Ends.of_boxes(world, scene.time_s, scene.class_index, np.where(own, _NOISE_M, _LABEL_NOISE_M))
        free = np.flatnonzero(own & (owner == NONE))
        adopt_beyond_ends(owner, free, labels, track, ends, frame, times, drift_mps)
    beside = match_misplaced(owner, partner, labels, track, world, frame)
    return owner[rows], ((partner != NONE) | (beside != NONE))[rows]


def _extended(
    scene: TrackedScene,
    witness: str,
    found: Sightings,
    kept: NDArrayInt,
    chain: NDArrayInt,
    norms: Norms,
    owner: NDArrayInt | None = None,
) -> tuple[TrackedScene, NDArrayInt]:
    """The scene with the `kept` sightings among its boxes, and their rows there."""
    given, count, frame, shape = scene.scene, len(kept), found.frame[kept], found.shape[kept]
    order = np.argsort(np.append(scene.frame, frame), kind="stable")
    place = np.append(np.argsort(order), NONE)

    def joined(old: np.ndarray, new: np.ndarray | float) -> np.ndarray:
        return np.concatenate([old, np.broadcast_to(new, (count, *old.shape[1:]))])[order]

    ignored = np.zeros(count, bool)
    for camera in given.cameras:
        ignored |= camera.ignores(frame, shape)
    classes = tuple(dict.fromkeys(given.classes + norms.calibration.spellings))
    boxes = Boxes(
        frame=frame,
        source=np.full(count, len(given.sources)),
        shape=shape,
        class_code=np.array(list(map(classes.index, norms.calibration.spellings)), int)[
            found.class_index[kept]
        ],
        confidence=found.confidence[kept],
        identity=np.full(count, NO_IDENTITY),
        label_id=kept.astype(object),
        ignored=ignored,
        in_view=given.frames.in_view[frame],
    )
    own = len(scene) + np.arange(count)
    _, first, number = np.unique(chain, return_index=True, return_inverse=True)
    chain = own[first][number]
    columns = {
        name: joined(values, False if values.dtype == bool else np.nan)
        for name, values in scene.columns.items()
    }
    for name, values in (found.columns or {}).items():
        columns.setdefault(name, np.full((len(order), *values.shape[1:]), np.nan))[place[own]] = values[kept]
    extended = replace(
        scene,
        scene=replace(
            given,
            sources=(*given.sources, Source(witness, human=False, stored=False)),
            classes=classes,
            frames=replace(given.frames, known=np.column_stack([given.frames.known, found.looked])),
            boxes=Boxes.concatenate([given.boxes, boxes]).take(order),
        ),
        class_index=joined(scene.class_index, found.class_index[kept]),
        human=joined(scene.human, False),
        shape=joined(scene.shape, shape),
        world=joined(scene.world, transform_boxes(shape, scene.world_from_frame[frame])),
        watched=joined(scene.watched, scene.predicted[frame]),
        rank=joined(scene.rank, found.confidence[kept]),
        leader=place[joined(scene.leader, own)],
        chain=place[joined(scene.chain, chain)],
        partner=place[joined(scene.partner, NONE)],
        bundle=place[joined(scene.bundle, own)],
        track=place[joined(scene.track, chain if owner is None else np.where(owner == NONE, chain, owner))],
        columns=columns,
    )
    return extended, place[own]
