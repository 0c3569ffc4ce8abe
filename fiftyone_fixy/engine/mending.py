"""The fixes that are made with no verdict: the estimate, wherever it is surer than the labels."""

import numpy as np

from ..checks import Draft, Edits, Settings
from ..checks.bad_box import BadBox
from ..checks.bad_box_reason import changes
from ..loa import Observations
from ..scene import Finding, Scene
from .analysis import Analysis
from .model import Model
from .records import Recorder
from .scoring import audit_scene

_LIKELY = 0.5
_OUTVOTES_A_LABEL = 0.8  # a label is a witness too, and to spoil one is worse than to add a box too many
_KEEPS_ITS_ID = "id_switch"


def mend_scene(scene: Scene, model: Model, settings: Settings) -> list[Finding]:
    """The likely findings that have a fix, best first, and then one for each track that is only tightened."""
    analysis, result = audit_scene(scene, model, settings)
    likely = [finding for finding in result.findings if finding.score >= _LIKELY]
    fixes = [finding for finding in likely if _is_safe(finding)]
    if not analysis.ruined and BadBox in (model.scorers or [BadBox]):
        fixed = {finding.track for finding in fixes if finding.kind == BadBox.kind}
        two_objects = {finding.track for finding in likely if finding.kind == _KEEPS_ITS_ID}
        fixes += _tightening(analysis, model, fixed, two_objects)
    analysis.release()
    return fixes


def _is_safe(finding: Finding) -> bool:
    only_adds = all(proposal.action == "add" for proposal in finding.proposals)
    sure = only_adds or finding.score >= _OUTVOTES_A_LABEL
    return sure and bool(finding.proposals) and finding.kind != _KEEPS_ITS_ID


def _tightening(analysis: Analysis, model: Model, fixed: set[str], spared: set[str]) -> list[Finding]:
    scene, estimate, recorder = analysis.scene, model.norms.estimate(analysis.scene), Recorder(analysis)
    if not len(estimate.labels):
        return []
    fit, check, found = estimate.at_labels(), BadBox(analysis.settings, model.norms), scene.shape.copy()
    found[estimate.labels] = fit.over(found[estimate.labels], fit.loose)
    for rows in np.split(estimate.labels, np.flatnonzero(np.diff(scene.track[estimate.labels])) + 1):
        track, boxes = recorder.track_names[rows[0]], Observations(scene, rows)
        before, after = (
            (boxes["true_box"], boxes["tightened_box"]) if track in fixed else (boxes.shape, found[rows])
        )
        if track not in spared and (after != before).any():
            reason = f"Tightened to one rigid object on a smooth path: {changes(boxes, after != before)}."
            recorder.add(check, Draft.on(boxes, reason, Edits.change(boxes, after), harm=0.0), _LIKELY, ())
    return recorder.result().findings
