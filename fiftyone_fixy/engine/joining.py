"""Joins a witness's own findings to a scene's others, so that one object still has one entry."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from ..geometry import NDArrayFloat, NDArrayInt
from ..scene import Evidence, Finding, SceneResult, TrackedScene
from ..tracking import Calibration
from ..tracking.bundlers import overlapping_pairs
from ..tracking.calibration import fold
from .hearing import sighting_field

_SAME_OBJECT = 0.15  # affinity of two boxes
_SETTLED = 0.5
_UNDETECTED_LOG_ODDS = -1.5  # a detector that knows the class misses few objects that are plain to see
_AGREEMENT_LOG_ODDS = 0.5


def joined(
    result: SceneResult, witness: str, found: Sequence[Finding], scene: TrackedScene, calibration: Calibration
) -> SceneResult:
    """`found` come from the witness's own scene, best first."""
    field = sighting_field(witness)
    found = [finding for finding in found if any(box.field == field for box in finding.boxes)]
    findings, frame_of = list(result.findings), {id: n for n, id in enumerate(scene.scene.frames.sample_id)}
    owner, frame, shape = _proposed([*findings, *found], frame_of)
    theirs = owner >= len(findings)
    i, j, alike = overlapping_pairs(shape, frame, np.flatnonzero(theirs), np.flatnonzero(~theirs))
    own, other = owner[i[alike > _SAME_OBJECT]] - len(findings), owner[j[alike > _SAME_OBJECT]]
    tracks = dict(
        zip(map(str, scene.scene.boxes.label_id[scene.human]), result.box_track[scene.human], strict=True)
    )
    detected = {name for name, known in zip(calibration.classes, calibration.detected, strict=False) if known}
    for number, finding in enumerate(found):
        label = next((p.identity_from for p in finding.proposals if p.identity_from), None)
        finding = replace(
            finding,
            scene=scene.scene.name,
            track=tracks[label.label_id] if label else finding.track,
            boxes=tuple(box for box in finding.boxes if box.field != field),
        )
        rivals, shared = np.unique(other[own == number], return_counts=True)
        missing = np.array([findings[rival].kind.startswith("missing") for rival in rivals], bool)
        # A label that is off its object leaves that object bare.
        explained = max((findings[rival].score for rival in rivals[~missing]), default=0.0)
        if explained >= _SETTLED:
            continue
        finding = _rescored(finding, finding.score * (1 - explained))
        if missing.any():
            best = int(rivals[missing][0])
            witnessed = any(box.field != scene.scene.sources[0].field for box in findings[best].boxes)
            fuller = not witnessed or 2 * shared[missing].sum() < len(finding.proposals)
            findings[best] = _one_of(findings[best], finding, witness, fuller)
        elif fold(finding.label) in detected and scene.predicted[frame_of[finding.sample_id]]:
            findings.append(_shifted(finding, "unseen by the detectors", _UNDETECTED_LOG_ODDS))
        else:
            findings.append(finding)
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
            (number, frame_of[box.sample_id], *box.location, *box.dimensions, box.yaw)
            for number, finding in enumerate(findings)
            for box in finding.proposals
            if box.action != "delete"
        ]
    ).reshape(-1, 9)
    return table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:]


def _one_of(first: Finding, second: Finding, witness: str, second_is_fuller: bool) -> Finding:
    """Two findings of one missing object. The first has the better boxes, where it has enough of them."""
    if second.score <= first.score:
        return first
    if second_is_fuller:
        return replace(second, boxes=first.boxes if first.sample_id == second.sample_id else ())
    gain = (logit(second.score) - logit(first.score)) / 2 + _AGREEMENT_LOG_ODDS
    return _shifted(first, f"seen by the {witness} too", float(gain))


def _shifted(finding: Finding, why: str, log_odds: float) -> Finding:
    evidence = sorted(
        [*finding.evidence, Evidence(why, None, "", log_odds)], key=lambda e: -abs(e.contribution)
    )
    return replace(
        _rescored(finding, float(expit(logit(finding.score) + log_odds))), evidence=tuple(evidence)
    )


def _rescored(finding: Finding, score: float) -> Finding:
    return replace(finding, score=score, priority=finding.priority * score / finding.score)
