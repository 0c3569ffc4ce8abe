"""The widest causes first: what spoils a whole drive or frame is found, and undone in a copy."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..checks import Settings, Stage
from ..checks.screening import Fault, Screen, apply_edits, retimed, settle_blame
from ..geometry import NDArrayInt
from ..loa import Groups
from ..scene import NONE, Finding, Proposal, Scene, SceneResult
from ..tracking import Calibration
from ..tracking.calibrating import calibrate, realigned, with_matches
from .analysis import Analysis, Mending
from .spec import resolve_spec

_DETECTOR_AT_FAULT = "scenes in which a detector alone was misaligned, and was moved onto the labels"


def screen(scene: Scene, calibration: Calibration, settings: Settings) -> Analysis:
    """Of the scene as it would be with its frames and its drive mended. `mendings` says how it got there."""
    analysis = Analysis(scene, calibration, settings)
    for check in _screens(settings):
        if not (faults := check.faults(analysis.scene, analysis.calibration)):
            continue
        likely = check.likely(analysis.scene, faults)
        analysis.keep_candidates(check.name, check.as_candidates(analysis.scene, likely))
        scene, former = _mended(analysis.given, likely)
        if check.stage != Stage.SCENE:
            analysis = _after(Mending(analysis, former), scene, analysis.calibration)
            continue
        # Whoever was wrong, the detectors must now agree with these labels.
        own = realigned(calibration, [scene])
        analysis = _after(Mending(analysis, former, whole=bool(likely)), scene, own)
        if not likely and own is not calibration:
            analysis.counts[_DETECTOR_AT_FAULT] += 1
        if own.lags(scene).any():
            analysis = _with_detectors_on_time(analysis)
    return analysis


def screen_all(scenes: Sequence[Scene], settings: Settings) -> tuple[Calibration, list[Analysis]]:
    """Calibrates too. A ruined drive teaches only as it would be once mended."""
    calibration = calibrate(scenes, settings.class_map)
    if _screens(settings):
        calibration = settle_blame(
            calibration, scenes if settings.use_lidar else [replace(s, load_points=None) for s in scenes]
        )
    analyses = [screen(scene, calibration, settings) for scene in scenes]
    mended = any(mending.whole for analysis in analyses for mending in analysis.mendings)
    sound = [analysis.given for analysis in analyses if analysis.calibration is calibration]
    if not (mended and sound):
        return calibration, analyses
    calibration = with_matches(calibration, sound, settings.class_map)
    return calibration, [screen(scene, calibration, settings) for scene in scenes]


def _screens(settings: Settings) -> list[type[Screen]]:
    return [
        check for check in resolve_spec(settings.spec).scorers(settings.task) if issubclass(check, Screen)
    ]


def _after(mending: Mending, scene: Scene, calibration: Calibration) -> Analysis:
    before = mending.before
    analysis = Analysis(scene, calibration, before.settings)
    analysis.mendings = (*before.mendings, mending)
    analysis.counts |= before.counts
    return analysis


def _mended(scene: Scene, faults: Iterable[Fault]) -> tuple[Scene, NDArrayInt]:
    """Lost frames become ones that nobody has labelled yet, about which no check has anything to say."""
    lost = np.concatenate([np.zeros(0, int), *(fault.lost for fault in faults)])
    scene, former = apply_edits(scene, (edits for fault in faults for edits in fault.edits))
    known, kept = scene.frames.known.copy(), ~(scene.human & np.isin(scene.boxes.frame, lost))
    known[lost] &= [not source.human for source in scene.sources]
    return replace(scene, frames=replace(scene.frames, known=known), boxes=scene.boxes.take(kept)), former[
        kept
    ]


def _with_detectors_on_time(analysis: Analysis) -> Analysis:
    """A lag is the one misalignment that takes tracks to undo."""
    tracked, scene, calibration, edits = analysis.scene, analysis.given, analysis.calibration, []
    for source in np.flatnonzero(lags := calibration.lags(scene)).tolist():
        if len(rows := np.flatnonzero(scene.boxes.source == source)):
            chains, seen = Groups.of(tracked, rows, tracked.chain[rows]), scene.frames.known[:, source]
            edits += retimed(chains, scene.boxes.shape[chains.boxes.rows], int(lags[source]), seen)
        on_time = replace(calibration.detector(scene, source).alignment, lag_frames=0)
        calibration = calibration.aligned(calibration.fitted_field(scene, source), on_time)
    scene, former = apply_edits(scene, edits)
    return _after(Mending(analysis, former), scene, calibration)


def merged(wide: SceneResult, rest: SceneResult, mending: Mending) -> SceneResult:
    """One result from a scene's own and its mended copy's."""
    former = mending.former
    stored = former != NONE
    rows, track = former[stored], wide.box_track.copy()
    track[rows] = rest.box_track[stored]
    renamed = dict(zip(wide.box_track, track, strict=True))
    findings = [
        *(replace(finding, track=renamed[finding.track]) for finding in wide.findings),
        *(rest.findings if stored.all() else _with_stored_ids(rest.findings, mending.before.given)),
    ]
    order = np.argsort([-finding.score for finding in findings], kind="stable")
    place = np.append(np.argsort(order), NONE)
    score, highest = wide.box_score.copy(), place[wide.box_finding]
    own = np.where(rest.box_finding == NONE, NONE, place[rest.box_finding + len(wide.findings)])[stored]
    score[rows] = np.maximum(score[rows], rest.box_score[stored])
    highest[rows] = np.where(own == NONE, highest[rows], own)  # the narrower finding says more about a box
    return SceneResult([findings[n] for n in order], score, track, highest, rest.counts)


def _with_stored_ids(findings: Iterable[Finding], scene: Scene) -> list[Finding]:
    """A box that mending added is stored nowhere, so a fix takes its id from the label that it copies."""
    labels = scene.boxes.take(scene.human)
    places = dict.fromkeys(zip(map(str, labels.label_id), scene.frames.sample_id[labels.frame], strict=True))
    sample_of = dict(places.keys())

    def redirected(proposal: Proposal) -> Proposal:
        if (box := proposal.identity_from) is None or (box.label_id, box.sample_id) in places:
            return proposal
        return proposal._replace(identity_from=box._replace(sample_id=sample_of[box.label_id]))

    return [replace(finding, proposals=tuple(map(redirected, finding.proposals))) for finding in findings]
