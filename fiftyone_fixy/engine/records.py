"""From drafts, which speak of a scene's rows, to findings, which speak of samples and labels."""

import re
from base64 import b32encode
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from ..checks import Check, Draft, Edits
from ..checks.broken_rule import BrokenRule, keeping_to
from ..checks.screening import Screen
from ..geometry import YAW, NDArrayBool, NDArrayFloat, NDArrayInt, NDArrayObject, ground_position, wrap_angle
from ..scene import NONE, BoxRef, Evidence, Finding, Proposal, SceneResult, TrackedScene
from .analysis import Analysis
from .doubt import with_doubts
from .harm import weight
from .spec import resolve_spec

_HIGHEST_SCORE = 1 - 1e-9
_FRAME_ROWS = re.compile(r"\b([Ff]rames? )(\d+(?:-\d+)?)\b")


def _short_hash(text: str, size: int) -> str:
    return b32encode(blake2b(text.encode(), digest_size=size).digest()).decode().lower()


def _renumbered(reason: str, numbers: Sequence[int]) -> str:
    """Checks name frames by their rows, as "frame 3" or "frames 3-7". People know the source's numbers."""

    def phrase(match: re.Match[str]) -> str:
        rows = list(map(int, match[2].split("-")))
        return (
            match[1] + "-".join(str(numbers[row]) for row in rows) if max(rows) < len(numbers) else match[0]
        )

    return _FRAME_ROWS.sub(phrase, reason)


def _track_names(scene: TrackedScene) -> NDArrayObject:
    """By scene, first frame and place in it, so that relabeling one object leaves the others' names alone."""
    # A witness's sightings are stored nowhere, so they neither open a track of stored boxes nor shift one.
    rows = np.argsort(scene.sensed, kind="stable")
    _, first, number = np.unique(scene.track[rows], return_index=True, return_inverse=True)
    first, number = rows[first], number[np.argsort(rows)]
    order = np.argsort(first)
    frame = scene.frame[first[order]]
    place = np.arange(len(frame)) - np.searchsorted(frame, frame)
    prefix, names = _short_hash(scene.scene.name, 5), np.empty(len(first), object)
    names[order] = [
        f"{prefix}-{opens}.{nth}" for opens, nth in zip(frame.tolist(), place.tolist(), strict=True)
    ]
    return names[number]


class Recorder:
    """Collects one scene's findings, keeping to the view and to what the user declared."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.scene = analysis, analysis.scene
        self.usable = self.scene.usable
        self.findings: list[tuple[Finding, NDArrayInt]] = []
        self.own_scores = np.full(len(self.scene), np.nan)
        self.track_names = _track_names(self.scene)
        frames = self.scene.scene.frames
        self._rules = resolve_spec(analysis.settings.spec).rules
        self._bad_frame = analysis.given.frames.in_view & ~frames.in_view
        self._numbers = range(len(frames)) if frames.number is None else frames.number.tolist()

    def add(self, check: Check, draft: Draft, score: float, evidence: tuple[Evidence, ...]) -> bool:
        """Whether any of the draft could be reported."""
        scene, frames, kind = self.scene, self.scene.scene.frames, check.kind
        settings, wide = self.analysis.settings, isinstance(check, Screen)
        if settings.guideline and settings.task == "labels" and not (wide or kind == BrokenRule.kind):
            if (kept := keeping_to(settings.guideline, scene, draft)) is None:
                return False
            draft = kept
        viewed = self.analysis.given if wide else scene.scene  # the others leave bad frames alone
        usable, in_view = viewed.boxes.usable if wide else self.usable, viewed.frames.in_view
        rows = draft.rows[usable[draft.rows]]
        shown = in_view[draft.frame] & settings.declares(draft.shape, scene.has_viewpoint)
        shown &= settings.on_the_map(scene.scene, draft.frame, draft.shape)
        if len(rows) < len(draft.rows):
            shown &= np.isin(draft.frame, scene.frame[rows]) | ~np.isin(draft.frame, scene.frame[draft.rows])
        if not (len(rows) and shown.any() and settings.audits(draft.label)):
            return False
        key = int(np.where(shown, draft.clarity, -np.inf).argmax())
        frame, span = int(draft.frame[key]), draft.frame[shown]
        apart = np.abs(ground_position(scene.shape[rows]) - ground_position(draft.shape[key]))
        rows = rows[np.argsort(np.where(scene.frame[rows] == frame, apart, np.inf), kind="stable")]
        x, y, z, length, width, height, yaw = draft.shape[key].tolist()
        if self._gives_chances(check):
            score, doubts = with_doubts(check, scene, draft, score)
            if doubts and score < settings.min_score:
                return False
            evidence += doubts
        score = min(float(score), _HIGHEST_SCORE)
        finding = Finding(
            id=_short_hash(f"{scene.scene.name}/{kind}/{frame}/{rows[0]}/{len(self.findings)}", 10),
            kind=kind,
            score=score,
            reason=_renumbered(draft.reason, self._numbers),
            scene=scene.scene.name,
            track=self.track_names[rows[0]],
            label=draft.label,
            boxes=tuple(self._refs(rows[~scene.sensed[rows]])),
            sample_id=frames.sample_id[frame],
            location=(x, y, z),
            dimensions=(length, width, height),
            yaw=yaw,
            time_s=float(frames.time_s[frame]),
            span_s=(float(frames.time_s[span.min()]), float(frames.time_s[span.max()])),
            frames=(self._numbers[span.min()], self._numbers[span.max()]),
            priority=score * weight(scene, draft, rows[0], self.analysis.settings),
            evidence=evidence,
            proposals=tuple(
                proposal for edits in draft.edits for proposal in self._proposals(edits, usable, in_view)
            ),
        )
        self.findings.append((finding, rows))
        return True

    def keep_box_scores(self, rows: NDArrayInt, scores: NDArrayFloat) -> None:
        """For boxes that have a score of their own, whatever finding they are in."""
        self.own_scores[rows] = np.where(
            self._bad_frame[self.scene.frame[rows]], np.nan, scores * self.usable[rows]
        )

    def result(self) -> SceneResult:
        ranked = sorted(self.findings, key=lambda pair: -pair[0].score)
        score, highest = np.zeros(len(self.scene)), np.full(len(self.scene), NONE)
        for position, (finding, rows) in reversed(list(enumerate(ranked))):
            score[rows], highest[rows] = finding.score, position
        score = np.where(np.isnan(self.own_scores), score, self.own_scores)
        stored, findings = ~self.scene.sensed, [finding for finding, _ in ranked]
        return SceneResult(
            findings, score[stored], self.track_names[stored], highest[stored], self.analysis.counts
        )

    def _gives_chances(self, check: Check) -> bool:
        """The paper's rule gives only an order."""
        return not (self._rules.get(check.kind) or check.rule).equal_weights

    def _refs(self, rows: NDArrayInt) -> list[BoxRef]:
        scene = self.scene.scene
        boxes = scene.boxes
        samples = scene.frames.sample_id[boxes.frame[rows]]
        return [
            BoxRef(sample, scene.sources[source].field, str(label))
            for sample, source, label in zip(
                samples, boxes.source[rows].tolist(), boxes.label_id[rows], strict=True
            )
        ]

    def _proposals(self, edits: Edits, usable: NDArrayBool, in_view: NDArrayBool) -> list[Proposal]:
        frames = self.scene.scene.frames
        kept = in_view[edits.frame] if edits.target is None else usable[edits.target]
        targets = [None] * len(kept) if edits.target is None else self._refs(edits.target)
        identity = None if edits.identity_from == NONE else self._refs(np.array([edits.identity_from]))[0]
        shapes = np.column_stack([edits.shape[:, :YAW], wrap_angle(edits.shape[:, YAW])]).tolist()
        if edits.target is None:
            kept = kept & self.analysis.settings.on_the_map(self.scene.scene, edits.frame, edits.shape)
        return [
            Proposal(
                edits.action, sample, str(label), (x, y, z), (length, width, height), yaw, target, identity
            )
            for keep, sample, label, (x, y, z, length, width, height, yaw), target in zip(
                kept, frames.sample_id[edits.frame], edits.label, shapes, targets, strict=True
            )
            if keep
        ]
