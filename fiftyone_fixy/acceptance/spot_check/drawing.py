"""Makes a spot check's draw from a run."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timezone

import numpy as np

from ...checks import Settings
from ...collector import collector_paused
from ...dataset.connection import collection_of
from ...dataset.reading import ScenePlan, StoredScene, read_scene
from ...dataset.review.findings import findings_keyed_in
from ...dataset.review.spot_checks import Draw, DrawnObject, digest_labels, read_labels
from ...dataset.review.track_ids import audited_tracks
from ...dataset.review.verdicts import new_id
from ...dataset.runs import load_view, serialize_stages
from ...dataset.stamps import data_stamp, is_stamped
from ...errors import FixyError, Mention
from ...phrases import some_of
from ...review.review import Review
from ...run.runs import load_results
from ...scene import BoxRef, Finding
from ..gate import reporting_settings
from .betting import draw_order
from .population import Member, list_members

HELD_BOXES = 500_000
ID_PREFIX = "spot-check-"
LABELLED, UNLABELLED = "labelled_object", "unlabelled_object"
_QUESTIONS = {
    LABELLED: "Is anything wrong, in any frame: its box, class or id, a gap, or no such object?",
    UNLABELLED: "It has no label. It is faulty if it is real and should have one.",
}


def make_draw(review: Review, number: int, threshold: float, seed: int) -> Draw:
    """Scenes beyond a bound are read again once the objects are drawn, and not held."""
    dataset, record = review.dataset, review.current_run().record
    view = load_view(dataset, record.key)
    plan = load_results(view, record.key).plan()
    pieces = plan.scenes
    settings, scores, labelled = reporting_settings(record.settings), [], []
    held, room = {}, HELD_BOXES
    for scene, piece in enumerate(pieces):
        with collector_paused():
            stored, members = _survey(review, piece, settings)
        if (room := room - piece.n_boxes) >= 0:
            held[scene] = stored, members
        scores.append([member.score for member in members])
        labelled.append(sum(len(member.rows) > 0 for member in members))
    if not sum(labelled):
        raise FixyError(f"The run {record.key!r} audited no labelled object, so there is nothing to draw")

    rng = np.random.default_rng([seed, number])
    order, weights = draw_order(np.concatenate(scores), rng)
    starts, wanted, objects = np.cumsum([0, *map(len, scores)]), defaultdict(list), {}
    for position, index in enumerate(order.tolist()):
        wanted[int(np.searchsorted(starts, index, "right")) - 1].append((position, index))
    for scene, chosen in wanted.items():
        stored, members = held.pop(scene) if scene in held else _survey(review, pieces[scene], settings)
        shown = [
            _shown(stored, members[index - starts[scene]], f"{ID_PREFIX}{number}-{position}", rng)
            for position, index in chosen
        ]
        digests = digest_labels(
            read_labels(dataset, stored.plan) if stored.plan.stages.edits else stored, shown
        )
        for (position, index), finding, digest in zip(chosen, shown, digests, strict=True):
            objects[position] = DrawnObject(
                finding, float(weights[index]), finding.kind == UNLABELLED, digest
            )

    caveats = []
    if serialize_stages(view):
        caveats.append(f"It covers only the view that was audited last, with {plan.n_samples:,} frames.")
    if empty := [repr(piece.name) for piece, count in zip(pieces, labelled, strict=True) if not count]:
        caveats.append(f"Scenes that have no labelled object to draw: {some_of(empty)}.")
    if fixes := review.applied_count():
        caveats.append(f"The labels were not as delivered. Fixes applied before the draw: {fixes:,}.")
    return Draw(
        id=new_id(),
        number=number,
        time=datetime.now(timezone.utc).isoformat(),
        threshold=threshold,
        seed=seed,
        labelled=sum(labelled),
        unlabelled=len(weights) - sum(labelled),
        total_weight=float(weights.sum()),
        caveats=caveats,
        objects=[objects[position] for position in range(len(order))],
    )


def _survey(review: Review, piece: ScenePlan, settings: Settings) -> tuple[StoredScene, list[Member]]:
    dataset, key = review.dataset, review.key
    stored = read_scene(collection_of(piece), piece)
    if not is_stamped(collection_of(piece), stored, key, data_stamp(stored)):
        raise FixyError(
            f"The scene {piece.name!r} has changed since the run {key!r}, or was not part of it. "
            "Run it again first; ",
            Mention("changed_only", True),
            " is enough",
        )
    frames = stored.scene.frames
    findings = findings_keyed_in(dataset, key, frames.sample_id[frames.in_view])
    return stored, list_members(
        stored.scene, audited_tracks(collection_of(piece), stored, key), findings, settings
    )


def _shown(stored: StoredScene, member: Member, name: str, rng: np.random.Generator) -> Finding:
    """It opens where a mistake is suspected, or else anywhere, so that no suspect stands out."""
    kind, found = LABELLED if len(member.rows) else UNLABELLED, member.finding
    question = _QUESTIONS[kind]
    if found and kind == UNLABELLED:
        return replace(found, id=name, kind=kind, reason=question, track="", score=0, priority=0, evidence=())
    scene, rows = stored.scene, member.rows
    frames, frame = scene.frames, scene.boxes.frame[rows]
    suspected = np.flatnonzero(frames.sample_id == (found and found.sample_id))
    key = int(np.abs(frame - suspected[0]).argmin()) if len(suspected) else int(rng.integers(len(rows)))
    field, ids = scene.sources[0].field, scene.boxes.label_id[rows]
    boxes = [BoxRef(sample, field, str(id)) for sample, id in zip(frames.sample_id[frame], ids, strict=True)]
    boxes.insert(0, boxes.pop(key))
    x, y, z, length, width, height, yaw = scene.boxes.shape[rows[key]].tolist()
    first, last = (frame if frames.number is None else frames.number[frame])[[0, -1]].tolist()
    finding = Finding(
        id=name,
        kind=kind,
        score=0,
        priority=0,
        reason=question,
        scene=scene.name,
        track="",
        label=scene.classes[scene.boxes.class_code[rows[key]]],
        boxes=tuple(boxes),
        sample_id=boxes[0].sample_id,
        location=(x, y, z),
        dimensions=(length, width, height),
        yaw=yaw,
        time_s=float(frames.time_s[frame[key]]),
        span_s=(float(frames.time_s[frame[0]]), float(frames.time_s[frame[-1]])),
        frames=(first, last),
    )
    return stored.restore(finding)
