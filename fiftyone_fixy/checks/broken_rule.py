"""A label that breaks the user's guideline, and how the other kinds keep to it."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ..estimate import label_tracks
from ..geometry import SIZE, NDArrayBool
from ..guideline import Guideline
from ..loa import Groups, Observations, PriorCurve, Rule
from ..scene import Finding, TrackedScene
from ..scene.counts import AuditCount
from .breaches import Breach, breaches, points_in
from .check import Check, Stage, fact
from .drafts import Draft, Edits, frames_phrase
from .lidar import COUNTED, COUNTED_IN_GAP
from .registry import register
from .surroundings import view_quality

UNCOUNTED, UNRANGED = AuditCount.UNCOUNTED, AuditCount.UNRANGED
_CLAUSE = "; the guideline "


@register
class BrokenRule(Check):
    kind = "broken_rule"
    stage = Stage.FRAME + 5  # a breach is a fact, so no guess at its cause may explain it away
    rule = Rule([fact("boxes", "boxes that break the rule", "", PriorCurve((1, 0), (10, 1)))], bias=4.0)

    def candidates(self, scene: TrackedScene) -> Groups:
        found: list[Breach] = []
        if guideline := self.settings.guideline:
            tracks = label_tracks(scene, usable_only=True)
            found = [b for n in range(len(tracks)) for b in breaches(tracks.one(n).boxes, guideline)]
        sizes = np.array([len(breach.boxes) for breach in found], int)
        rows = np.concatenate([np.zeros(0, int), *(breach.boxes.rows for breach in found)])
        groups = Groups.in_order(scene, rows, np.repeat(np.arange(len(found)), sizes))
        return groups.knowing(boxes=1.0 * sizes, breach=np.fromiter(found, object, len(found)))

    def draft(self, candidate: Groups) -> Draft:
        boxes, excess, found, asked, edits = candidate["breach"]
        reason = f"In {frames_phrase(boxes.frame)} this {boxes.label[0]} {found}{_CLAUSE}{asked}."
        clarity = view_quality(boxes.scene, boxes.rows) + 1e3 * (excess == excess.max())
        return Draft.on(boxes, reason, *edits, clarity=clarity, explains=boxes.rows[:0])

    def unchecked(self, scene: TrackedScene) -> Counter[str]:
        if not (guideline := self.settings.guideline):
            return Counter()
        labels = Observations(scene, np.flatnonzero(scene.human & scene.usable))
        asked = np.array([guideline.rules(name).min_points > 0 for name in scene.scene.classes], bool)
        uncounted = asked[scene.scene.boxes.class_code[labels.rows]] & np.isnan(points_in(labels))
        unranged = len(labels) * (guideline.range_m is not None and not scene.has_viewpoint)
        return +Counter[str]({UNCOUNTED: int(uncounted.sum()), UNRANGED: unranged})


def rule_of(finding: Finding) -> str:
    """Tells apart the rules that one object breaks. Empty for other kinds."""
    return finding.reason.partition(_CLAUSE)[2] if finding.kind == BrokenRule.kind else ""


def keeping_to(guideline: Guideline, scene: TrackedScene, draft: Draft) -> Draft | None:
    """Another kind's finding, less what the guideline does not ask for. None if nothing is left."""
    edits, shown = [], guideline.covers(draft.shape, scene.has_viewpoint)
    for edit in draft.edits:
        label = str(edit.label[0]) if len(edit.frame) else draft.label
        if edit.target is None:
            asked = guideline.covers(edit.shape, scene.has_viewpoint) & guideline.allows(label)
            asked &= _has_points(scene, draft, edit, guideline.rules(label).min_points)
            shown &= ~np.isin(draft.frame, edit.frame[~asked])
            edit = Edits(
                "add", edit.frame[asked], edit.shape[asked], [label] * asked.sum(), None, edit.identity_from
            )
        elif not guideline.allows(label) and (Observations(scene, edit.target).label != label).any():
            return None
        if len(edit.frame):
            edits.append(edit if edit.action == "delete" else _sized(guideline, scene, edit, label))
    if not shown.any() or (draft.edits and not edits):
        return None
    frame, shape, clarity = draft.frame[shown], draft.shape[shown], draft.clarity[shown]
    return replace(draft, frame=frame, shape=shape, clarity=clarity, edits=tuple(edits))


def _has_points(scene: TrackedScene, draft: Draft, added: Edits, least: int) -> NDArrayBool | bool:
    """By the predictions that the boxes are drawn from, or else by the best frame of their gap."""
    if COUNTED not in scene.columns:
        return True
    rows = np.sort(draft.rows[~scene.human[draft.rows] & ~np.isnan(scene.columns[COUNTED][draft.rows])])
    if len(rows):
        return np.interp(added.frame, scene.frame[rows], scene.columns[COUNTED][rows]) >= least
    return not np.fmax.reduce(scene.columns[COUNTED_IN_GAP][draft.rows], initial=np.nan) < least


def _sized(guideline: Guideline, scene: TrackedScene, edit: Edits, label: str) -> Edits:
    """Any side that the fix draws anew lies within its class's bounds."""
    shape = edit.shape.copy()
    drawn = True if edit.target is None else shape[:, SIZE] != scene.shape[edit.target, SIZE]
    shape[:, SIZE] = np.where(drawn, shape[:, SIZE].clip(*guideline.bounds_m(label)), shape[:, SIZE])
    return edit._replace(shape=shape)
