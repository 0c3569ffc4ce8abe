"""A box whose id another box of its frame has too."""

import numpy as np

from ..estimate import label_tracks
from ..geometry import NDArrayInt
from ..loa import Groups, PriorCurve, Rule
from ..scene import NO_IDENTITY, NONE, TrackedScene
from .check import Check, Stage, fact
from .drafts import Draft, Edits, frames_phrase
from .links import PRIOR_JITTER, LabelLinks
from .registry import register


@register
class SharedId(Check):
    name, kind = "shared_id", "id_switch"
    stage = Stage.IDENTITY - 1
    rule = Rule(
        [
            fact("frames", "frames in which it shares the id", "", PriorCurve((1, 0.2), (5, 1))),
            fact("fills", "tracks whose path it continues", "", PriorCurve((0, 0), (1, 2))),
            # Some tools number each class from the start.
            fact(
                "other_class", "share of those with a box of another class", "", PriorCurve((0, 0), (1, -3))
            ),
        ],
        bias=2.0,
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        """Association has left these boxes out of their id's track, and linked them by motion."""
        identity, by_id, tracks = (
            scene.scene.boxes.identity,
            scene.columns["tracked_by_id"],
            label_tracks(scene),
        )
        strays = tracks.where(((identity != NO_IDENTITY) & ~by_id & by_id.any())[tracks.boxes.rows])[0]
        key = (identity * len(scene.frame_time_s) + scene.frame) * self.norms.class_count + scene.class_index
        own_class = np.isin(key[strays.boxes.rows], key[by_id]) if len(strays) else np.zeros(0)
        owner = _owners(strays) if len(strays) else np.zeros(0, int)
        return strays.knowing(
            frames=1.0 * strays.count,
            fills=1.0 * (owner != NONE),
            other_class=strays.mean(1.0 - own_class),
            owner=owner,
        )

    def draft(self, stray: Groups) -> Draft:
        boxes, owner = stray.boxes, int(stray["owner"])
        reason = f"In {frames_phrase(boxes.frame)} this {stray.label} has the same id as another box. " + (
            "It needs an id of its own." if owner == NONE else "It lies on the path of a track that lacks it."
        )
        track = boxes.rows[:0] if owner == NONE else boxes.scene.labels_of(owner)
        beside = np.searchsorted(track, boxes.rows[[0, -1]]) - np.array([1, 0])
        ends = track[beside[(beside >= 0) & (beside < len(track))]]
        # A change that alters nothing and names no id gives the boxes a new one.
        return Draft.on(
            boxes, reason, Edits.change(boxes, identity_from=owner), explains=np.append(boxes.rows, ends)
        )


def _owners(strays: Groups) -> NDArrayInt:
    """For each, a label of the track that it best continues, of those with no box in its frames; or NONE."""
    scene = strays.boxes.scene
    owner, by_id = np.full(len(strays), NONE), scene.columns["tracked_by_id"]
    if scene.labelled.sum() < 2:
        return owner
    links, number = LabelLinks(scene, PRIOR_JITTER), np.full(len(scene), NONE)
    number[strays.boxes.rows] = strays.group
    tail, head = links.crossings()
    merit = np.tile(links.evidence(tail, head), 2)
    own, other = links.rows[np.append(tail, head)], links.rows[np.append(head, tail)]
    wanted = np.flatnonzero((number[own] != NONE) & by_id[other] & (merit > 0))
    taken: dict[int, set[int]] = {}
    for link in wanted[np.argsort(-merit[wanted], kind="stable")]:
        stray, row = number[own[link]], other[link]
        frames = scene.frame[strays.rows_of(stray)].tolist()
        filled = taken.setdefault(scene.track[row], set(scene.frame[scene.labels_of(row)].tolist()))
        if owner[stray] == NONE and filled.isdisjoint(frames):
            owner[stray] = row
            filled.update(frames)
    return owner
