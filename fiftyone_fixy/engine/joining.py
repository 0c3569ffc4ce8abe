"""Joins a witness's own findings to a scene's others, so that one object still has one entry."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from ..geometry import NDArrayFloat, NDArrayInt
from ..scene import BoxRef, Evidence, Finding, SceneResult
from ..tracking.bundlers import overlapping_pairs
from ..tracking.calibration import fold
from .analysis import Analysis
from .hearing import sighting_field

_SAME_OBJECT = 0.15  # affinity of two boxes
_SETTLED = 0.5
_UNDETECTED_LOG_ODDS = -1.5  # a detector that knows the class misses few objects that are plain to see
_BETTER_FEW = 3
_SIGHTINGS_TO_CONTINUE = 2  # labellers differ by a moment on when an object comes into view


def joined(result: SceneResult, witness: str, found: Sequence[Finding], analysis: Analysis) -> SceneResult:
    """`found` come from the witness's own scene, best first."""
    scene, calibration = analysis.scene, analysis.calibration
    findings, found = list(result.findings), list(_as_own(found, witness, result, analysis))
    frame_of = {id: number for number, id in enumerate(scene.scene.frames.sample_id)}
    owner, frame, shape = _proposed([*findings, *found], frame_of)
    theirs = owner >= len(findings)
    i, j, alike = overlapping_pairs(shape, frame, np.flatnonzero(theirs), np.flatnonzero(~theirs))
    own, other = owner[i[alike > _SAME_OBJECT]] - len(findings), owner[j[alike > _SAME_OBJECT]]
    detected = {name for name, known in zip(calibration.classes, calibration.detected, strict=False) if known}
    detectors = {source.field for source in scene.scene.sources if not source.human}
    for number, finding in enumerate(found):
        rivals, shared = np.unique(other[own == number], return_counts=True)
        adding = np.array([findings[rival].proposals[0].action == "add" for rival in rivals], bool)
        # A label that is off its object leaves that object bare.
        explained = max((findings[rival].score for rival in rivals[~adding]), default=0.0)
        finding = _rescored(finding, finding.score * (1 - explained))
        if explained >= _SETTLED:
            continue
        if not adding.any():
            if fold(finding.label) in detected and scene.predicted[frame_of[finding.sample_id]]:
                finding = _shifted(finding, "unseen by the detectors", _UNDETECTED_LOG_ODDS)
            findings += [finding] if finding.score >= analysis.settings.min_score else []
        elif finding.score > (rival := findings[best := rivals[adding][0]]).score:
            if not any(box.field in detectors for box in rival.boxes):
                findings[best] = finding
            # A detector sees every frame, so it knows better where a labelled track starts and ends.
            elif not _continued(finding):
                fuller = 2 * shared[adding].sum() < len(finding.proposals)
                gain = float(logit(finding.score) - logit(rival.score)) / 2
                findings[best] = finding if fuller else _shifted(rival, f"seen by the {witness} too", gain)
    order = sorted(range(len(findings)), key=lambda n: -findings[n].score)
    on = result.box_finding >= 0
    score, position = result.box_score.copy(), result.box_finding.copy()
    raised = np.array([new.score - old.score for new, old in zip(findings, result.findings, strict=False)])
    score[on] += raised[position[on]]
    position[on] = np.argsort(order)[position[on]]
    return replace(result, findings=[findings[n] for n in order], box_score=score, box_finding=position)


def _proposed(
    findings: Sequence[Finding], frame_of: dict[str, int]
) -> tuple[NDArrayInt, NDArrayInt, NDArrayFloat]:
    """Each box that a fix would put somewhere: its finding, its frame and its (n, 7) shape."""
    table = np.array(
        [
            (number, frame_of[box.sample_id], *box.shape)
            for number, finding in enumerate(findings)
            for box in finding.proposals
            if box.action != "delete"
        ]
    ).reshape(-1, 9)
    return table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:]


def _as_own(
    found: Sequence[Finding], witness: str, result: SceneResult, analysis: Analysis
) -> Iterator[Finding]:
    """Those that rest on sightings, in this scene's names and without the boxes that are stored nowhere."""
    scene, seen = analysis.scene, analysis.sighted[witness].scene
    chances = dict(zip(map(str, seen.scene.boxes.label_id[~seen.human]), seen.rank[~seen.human], strict=True))
    labels = map(str, scene.scene.boxes.label_id[scene.human])
    tracks = dict(zip(labels, result.box_track[scene.human], strict=True))
    for finding in found:
        stored = tuple(box for box in finding.boxes if box.field != sighting_field(witness))
        sure = sorted(chances[box.label_id] for box in finding.boxes if box.field == sighting_field(witness))
        if len(sure) >= (_SIGHTINGS_TO_CONTINUE if (label := _continued(finding)) else 1):
            # Views of one hedge all err alike, so many of them are no surer than the better few.
            finding = _rescored(finding, min(finding.score, float(np.mean(sure[-_BETTER_FEW:]))))
            track = tracks[label.label_id] if label else finding.track
            yield replace(finding, scene=scene.scene.name, track=track, boxes=stored)


def _continued(finding: Finding) -> BoxRef | None:
    """The label whose track the fix would add to."""
    return next((proposal.identity_from for proposal in finding.proposals if proposal.identity_from), None)


def _shifted(finding: Finding, why: str, log_odds: float) -> Finding:
    evidence = sorted(
        [*finding.evidence, Evidence(why, None, "", log_odds)], key=lambda e: -abs(e.contribution)
    )
    return replace(
        _rescored(finding, float(expit(logit(finding.score) + log_odds))), evidence=tuple(evidence)
    )


def _rescored(finding: Finding, score: float) -> Finding:
    return replace(finding, score=score, priority=finding.priority * score / finding.score)
