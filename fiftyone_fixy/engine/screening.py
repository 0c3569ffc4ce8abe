"""The widest causes first: a ruined drive's audit ends here, and bad frames leave the later checks' view."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from ..checks import Settings, Stage
from ..checks.screening import Fault, Screen, assign_blame, retimed
from ..errors import FixyError
from ..geometry import NDArrayBool
from ..loa import Groups
from ..scene import Scene, TrackedScene
from ..scene.counts import AuditCount
from ..tracking import Calibration
from ..tracking.calibrating import calibrate, realigned, with_matches
from .analysis import Analysis
from .sharing import analyse_all
from .spec import resolve_spec

_DETECTOR_AT_FAULT = "scenes in which a detector alone was misaligned, and was moved onto the labels"
_SAME_CAUSE = 0.5  # the share of a fault's frames that an earlier one accounts for


def screen(scene: Scene, calibration: Calibration, settings: Settings) -> Analysis:
    """The scene's analysis, holding the candidates of the checks on whole drives and frames."""
    return _screened(Analysis(scene, calibration, settings))


def _screened(analysis: Analysis) -> Analysis:
    scene, checks, found = analysis.given, _screens(analysis.settings), dict[str, Groups]()
    for check in (check for check in checks if check.stage == Stage.SCENE):
        if not (faults := check.faults(analysis.scene, analysis.calibration)):
            continue
        likely = check.likely(analysis.scene, faults)
        found[check.name] = check.as_candidates(analysis.scene, likely)
        if any(not _is_dismissed(check, fault, analysis) for fault in likely):
            analysis.ruined, analysis.counts[AuditCount.RUINED] = True, 1
            break
        analysis = _with_detectors_on_the_labels(analysis)

    explained, bad = np.zeros((2, len(scene.frames)), bool)
    for check in (check for check in checks if check.stage != Stage.SCENE and not analysis.ruined):
        faults = check.faults(analysis.scene, analysis.calibration)
        faults = [fault for fault in faults if explained[fault.frames].mean() < _SAME_CAUSE]
        found[check.name] = check.as_candidates(analysis.scene, faults)
        for fault in faults:
            explained[fault.frames] = True
            bad[fault.frames] |= not _is_dismissed(check, fault, analysis)
    if bad.any():
        analysis.scene = _out_of_view(analysis.scene, bad)
    for name, candidates in found.items():
        analysis.keep_candidates(name, candidates)
    return analysis


def screen_all(
    scenes: Sequence[Scene], settings: Settings, spare: Executor | None = None
) -> tuple[Calibration, list[Analysis]]:
    """Calibrates too, on the drives that are not ruined."""
    _refuse_a_map_of_elsewhere(scenes, settings)
    calibration = calibrate(scenes, settings.class_map)
    if _screens(settings):
        calibration = assign_blame(
            calibration, scenes if settings.use_lidar else [replace(s, load_points=None) for s in scenes]
        )

    def screen_each(calibration: Calibration) -> list[Analysis]:
        done = {n: _screened(analysis) for n, analysis in analyse_all(scenes, calibration, settings, spare)}
        return [done[number] for number in range(len(scenes))]

    analyses = screen_each(calibration)
    sound = [a.given for a in analyses if not a.ruined and a.calibration is calibration]
    if not (sound and any(analysis.ruined for analysis in analyses)):
        return calibration, analyses
    calibration = with_matches(calibration, sound, settings.class_map)
    return calibration, screen_each(calibration)


def _refuse_a_map_of_elsewhere(scenes: Sequence[Scene], settings: Settings) -> None:
    """It would hide every finding, or none."""
    for region in settings.map_regions:
        if not any(scene.grounded for scene in scenes):
            raise FixyError("map_region needs poses, or boxes in world coordinates. Without them, use region")
        inside = (region.covers(scene, scene.boxes.frame, scene.boxes.shape).any() for scene in scenes)
        if any(len(scene.boxes) for scene in scenes) and not any(inside):
            raise FixyError(
                "No box lies in map_region. Give it in the coordinates of the poses, in metres, "
                "not as longitude and latitude"
            )


def _screens(settings: Settings) -> list[type[Screen]]:
    return [
        check for check in resolve_spec(settings.spec).scorers(settings.task) if issubclass(check, Screen)
    ]


def _is_dismissed(check: type[Screen], fault: Fault, analysis: Analysis) -> bool:
    first_s, last_s = analysis.given.frames.time_s[fault.frames[[0, -1]]]
    return any(
        (scene, kind) == (analysis.given.name, check.kind)
        and (check.stage == Stage.SCENE or (span_s[0] <= last_s and first_s <= span_s[1]))
        for scene, kind, span_s in analysis.settings.dismissed
    )


def _out_of_view(tracked: TrackedScene, bad: NDArrayBool) -> TrackedScene:
    """Like those outside the user's view, these frames are then neither reported nor learned from."""
    scene = tracked.scene
    frames = replace(scene.frames, in_view=scene.frames.in_view & ~bad)
    boxes = replace(scene.boxes, in_view=scene.boxes.in_view & ~bad[scene.boxes.frame])
    columns = tracked.columns | {"in_bad_frame": bad[tracked.frame]}
    return replace(tracked, scene=replace(scene, frames=frames, boxes=boxes), columns=columns)


def _with_detectors_on_the_labels(analysis: Analysis) -> Analysis:
    """For a drive whose labels are right, though they disagree with a detector."""
    scene, settings = analysis.given, analysis.settings
    calibration = realigned(analysis.calibration, [scene])
    if calibration is not analysis.calibration:
        analysis = Analysis(scene, calibration, settings)
        analysis.counts[_DETECTOR_AT_FAULT] = 1
    if not (lags := calibration.lags(scene)).any():
        return analysis

    # A lag is the one misalignment that takes tracks to undo.
    tracked, shape, ignored = analysis.scene, scene.boxes.shape.copy(), scene.boxes.ignored.copy()
    for source in np.flatnonzero(lags).tolist():
        if len(rows := np.flatnonzero(scene.boxes.source == source)):
            chains, seen = Groups.of(tracked, rows, tracked.chain[rows]), scene.frames.known[:, source]
            moved, gone, *_ = retimed(chains, shape[chains.boxes.rows], int(lags[source]), seen)
            shape[moved.target], ignored[gone.target] = moved.shape, True
        on_time = replace(calibration.detector(scene, source).alignment, lag_frames=0)
        calibration = calibration.aligned(calibration.fitted_field(scene, source), on_time)
    timely = Analysis(
        replace(scene, boxes=replace(scene.boxes, shape=shape, ignored=ignored)), calibration, settings
    )
    timely.counts |= analysis.counts
    return timely
