"""A rule is only as sure as what it rests on, so a high score is held back by what the rule cannot see.

Each doubt is the chance that a finding is false however plain it looks. None takes a score under the gate's
usual threshold, since a delivery must not pass for being hard to check.
"""

import numpy as np
from scipy.special import logit

from ..checks import Check, Draft, Stage
from ..checks.camera import SEEN
from ..checks.lidar import RAYS
from ..geometry import ground_position
from ..scene import NONE, Evidence, TrackedScene, once_per_scene
from ..tracking.calibration import fold

WITNESSES = "independent witnesses"
EXAMPLES = "labelled objects of its class to learn from"
SPARSER = "time between frames, as a multiple of what was learned from"
UNUSUAL = "usual confidence in this drive, as a rank among those learned from"
DOUBTS = (WITNESSES, EXAMPLES, SPARSER, UNUSUAL)

_FLOOR = 0.8
_ONE_WITNESS = 0.04
_COPIED_M = 0.005  # a detector this near to the labels is their source
_NO_EXAMPLES, _HALVED_BY = 0.12, 3.0  # so many labelled objects halve it
_OTHER_CLASSES = 0.1  # what an object of any class is worth as an example
_UNLIKE = 0.08
_BY_STEP = (1.5, 3.0), (0, _UNLIKE)
_BY_RANK = (0.1, 0.25, 0.75, 0.9), (_UNLIKE, 0, 0, _UNLIKE)
_FEWEST_PREDICTIONS = 100
_SHOWN = 0.01  # the least doubt that the evidence names
_SURE = 0.99  # beyond it, log odds would make any doubt look vast


def with_doubts(
    check: Check, scene: TrackedScene, draft: Draft, score: float
) -> tuple[float, tuple[Evidence, ...]]:
    """The score, and evidence for what lowered it. Overlaps, ids and rules are facts, and have no doubts."""
    if score <= _FLOOR or not Stage.CLASS <= check.stage < Stage.OTHER or check.settings.task != "labels":
        return score, ()
    evidence = []
    for name, value, doubt in _doubts(check, scene, draft):
        shown = np.array([score, score := _lowered(score, doubt)]).clip(max=[_SURE, _lowered(_SURE, doubt)])
        if doubt >= _SHOWN:
            evidence.append(Evidence(name, float(value), "", float(np.diff(logit(shown))[0])))
    return score, tuple(evidence)


def _lowered(score: float, doubt: float) -> float:
    return float(score - doubt * (score - _FLOOR) / (1 - _FLOOR))


def _doubts(check: Check, scene: TrackedScene, draft: Draft) -> list[tuple[str, float, float]]:
    """Each one's name, what was measured, and its chance."""
    norms, witnesses = check.norms, _witnesses(scene, draft)
    named = {
        fold(label) for label in (draft.label, *(edits.label[0] for edits in draft.edits if len(edits.frame)))
    }
    examples = max(
        (n for name, n in zip(scene.classes, norms.label_tracks, strict=False) if name in named), default=0
    )
    worth = examples + _OTHER_CLASSES * norms.label_tracks.sum()
    profile = norms.calibration.profile
    step = scene.step_s / profile.longest_interval_s if profile and profile.longest_interval_s else 1.0
    rank = _usual_rank(scene)
    return [
        (WITNESSES, witnesses, _ONE_WITNESS * (witnesses < 2)),
        (EXAMPLES, examples, _NO_EXAMPLES / (1 + worth / _HALVED_BY)),
        (SPARSER, step, float(np.interp(step, *_BY_STEP)) * scene.scene.sequential),
        (UNUSUAL, rank, float(np.interp(rank, *_BY_RANK))),
    ]


def _witnesses(scene: TrackedScene, draft: Draft) -> int:
    """The labels, unless copied from a detector; each detector that looked; the sensors that could tell."""
    rows, known = draft.rows, scene.scene.frames.known[draft.frame]
    looked = known[:, _detectors(scene)].any(axis=0)
    sensors = (np.isfinite(scene.columns[name][rows]).any() for name in (RAYS, SEEN) if name in scene.columns)
    labels = rows[scene.human[rows]]
    matched = labels[scene.partner[labels] != NONE]
    apart_m = np.abs(ground_position(scene.shape[matched] - scene.shape[scene.partner[matched]]))
    copied = len(matched) > 0 and bool(np.median(apart_m) < _COPIED_M)
    on_a_track = scene.human[scene.track[rows]].any()  # as in a gap, which has labels on either side
    return int(on_a_track and not copied) + int(looked.sum()) + sum(map(int, sensors))


@once_per_scene
def _detectors(scene: TrackedScene) -> list[int]:
    return np.unique(scene.scene.boxes.source[~scene.human & ~scene.sensed]).tolist()


@once_per_scene
def _usual_rank(scene: TrackedScene) -> float:
    ranks = scene.rank[scene.leads & np.isfinite(scene.rank)]
    return float(np.median(ranks)) if len(ranks) >= _FEWEST_PREDICTIONS else 0.5
