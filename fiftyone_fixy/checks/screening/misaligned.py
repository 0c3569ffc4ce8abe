"""A drive, or a stretch of one, whose labels are all wrong in one way, such as late, mirrored or lifted."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...estimate import label_tracks
from ...geometry import NDArrayBool, NDArrayFloat, box_offset_m, sum_by
from ...loa import Groups, PriorCurve, Rule
from ...scene import NONE, TrackedScene
from ...tracking import Calibration
from ...tracking.alignment import Alignment
from ...tracking.label_statistics import SURE_RANK
from ...tracking.registration import FramedBoxes, estimate_alignment
from ..check import Stage, fact
from ..drafts import Edits, frames_phrase
from ..registry import register
from .physics import CONVINCING, CUES, EMPTY_BOXES, Physics, log_odds, net_votes
from .retiming import retimed
from .screen import Fault, Screen

_SAMPLED_BOXES = 300
_LENIENCY = 1.5  # one drive strays further from the labels by chance than a whole dataset does
_FEWEST_OBJECTS = 4  # fewer may each be drawn wrongly
_BETTER_FIT = 0.05  # a change in an object's fit that is more than noise
_MENDED_FIT = 0.4  # a usual label that fits its detection no better, once corrected, has another fault too
_SHOWS_LAG_M = 0.1  # how far an object must move during a lag, to be evidence of it
_HARMED = 0.05  # a correction that loses this share of its gain elsewhere is not for the whole drive
_COPIED_M = 0.005  # a detector this near to the labels is their source, and no witness
_UNMATCHED_M = 2.0  # the offset that a label counts as having where nothing is detected on it
_USUAL_QUANTILE, _USUAL_MARGIN = 0.25, 1.5  # which frames are sound, and how much worse others may be
_LEAST_EXCESS_M = 5.0  # summed over the frames of a stretch, before it is looked into

_RULE = Rule(
    [
        # A detector is one machine for all drives, and was sound on the others. Labels are made one by one.
        fact("detected", "objects that would fit the detector better", "", PriorCurve((3, 4), (10, 6))),
        fact("unmatched", "objects that match no detection", "", PriorCurve((3, 4), (10, 6))),
        fact("vouched", "detectors that fit the labels as they are", "", PriorCurve((0, 0), (1, -20))),
        fact("empty", "share of boxes without points", "", EMPTY_BOXES),
        *(fact(id, *cue) for id, cue in CUES.items()),
    ],
    bias=-CONVINCING,
)


@register
class MisalignedDrive(Screen):
    kind = "bad_scene"
    stage = Stage.SCENE
    rule = _RULE

    @classmethod
    def faults(cls, scene: TrackedScene, calibration: Calibration) -> list[Fault]:
        """One at most. An unlikely one means that it is a detector that is misaligned here."""
        tracks = _labels(scene)
        if len(tracks) < _FEWEST_OBJECTS:
            return []
        physics, faults, vouching = Physics(tracks, calibration.profile), [], 0
        for source, found in _witnesses(scene):
            correction = estimate_alignment(physics.drawn, found, _SAMPLED_BOXES, _LENIENCY)
            if correction and (fault := _against_detector(tracks, source, correction, calibration)):
                faults.append(fault)
                vouching += _needs_no_more(scene, source, correction, calibration)
            else:
                vouching += not (correction is None or correction.unrelated or _is_copy(physics.drawn, found))
        if faults:
            faults[0].facts["vouched"] = vouching
            return faults[:1]
        # A detector that was trained on reversed labels agrees with them, but the traffic does not.
        found_alone = physics.weigh(Alignment(heading_rad=np.pi)) if vouching else physics.diagnose()
        if log_odds(found_alone.cues) > CONVINCING:
            return [_fault(tracks, *found_alone)]
        if not vouching and (empty := physics.empty_share()) > 0:
            reason = f"{empty:.0%} of this drive's near labels hold no points. {_ELSEWHERE}"
            return cls.likely(scene, [_beyond_repair(tracks, reason, {"empty": empty})])
        return []


@register
class MisalignedStretch(Screen):
    name, kind = "misaligned_stretch", "bad_frame"
    stage = Stage.FRAME + 1
    rule = _RULE

    @classmethod
    def faults(cls, scene: TrackedScene, calibration: Calibration) -> list[Fault]:
        tracks = _labels(scene)
        if len(tracks) < _FEWEST_OBJECTS or not scene.scene.sequential:
            return []
        labels = FramedBoxes(tracks.boxes.shape, tracks.boxes.frame)
        suspects = labels.take(_worst_stretch(tracks)[labels.frame])
        for source, found in _witnesses(scene):
            correction = estimate_alignment(suspects, found, _SAMPLED_BOXES, _LENIENCY)
            if correction and not correction.unrelated:
                fault = _against_detector(tracks, source, correction, calibration, least_share=0)
                return cls.likely(scene, [fault]) if fault else []
        return []


_ELSEWHERE = "They may be another drive's, or in other coordinates."


def _labels(scene: TrackedScene) -> Groups:
    """With those that the view hides, since what is wrong with a drive does not depend on the view."""
    tracks = label_tracks(scene)
    return tracks.where(~scene.scene.boxes.ignored[tracks.boxes.rows])[0]


def _witnesses(scene: TrackedScene) -> Iterator[tuple[int, FramedBoxes]]:
    """Each detector's surer boxes."""
    boxes = scene.scene.boxes
    for number, source in enumerate(scene.scene.sources):
        if not source.human and scene.predicted.any():
            rows = (boxes.source == number) & ~(scene.rank < SURE_RANK)
            yield number, FramedBoxes(scene.shape[rows], scene.frame[rows])


def _is_copy(labels: FramedBoxes, found: FramedBoxes) -> bool:
    apart_m = labels.sample(_SAMPLED_BOXES).nearest(found, _UNMATCHED_M)[2]
    return len(apart_m) > 0 and bool(np.median(apart_m) < _COPIED_M)


def _needs_no_more(scene: TrackedScene, source: int, correction: Alignment, calibration: Calibration) -> bool:
    """Whether the detector is known to lag so, or fits these labels without the alignment of other drives."""
    known, boxes = calibration.detector(scene.scene, source).alignment, scene.scene.boxes
    if not known:
        return False
    stored = FramedBoxes(boxes.shape, boxes.frame)
    found = stored.take((boxes.source == source) & ~(scene.rank < SURE_RANK))
    as_stored = estimate_alignment(stored.take(scene.human), found, _SAMPLED_BOXES, _LENIENCY)
    return as_stored == Alignment() or 0 != known.lag_frames == -correction.lag_frames


def _against_detector(
    tracks: Groups,
    source: int,
    correction: Alignment,
    calibration: Calibration,
    least_share: float = 0.5,
) -> Fault | None:
    """The fault, if the correction suits most objects in at least a share of the labels."""
    if correction.unrelated:
        return _unrelated(tracks, calibration)
    labels = FramedBoxes(tracks.boxes.shape, tracks.boxes.frame)
    # All of its boxes, or a label on an unsure one would gain from any move onto a surer one.
    scene = tracks.boxes.scene
    found = FramedBoxes(scene.shape, scene.frame).take(scene.scene.boxes.source == source)
    after = labels.moved(correction).fit_to(found)
    gain = after - labels.fit_to(found)
    if not replace(correction, lag_frames=0):
        # What stands still shows no lag. It only meets the detector's luck in another frame.
        gain *= abs(correction.lag_frames) * _step_m(tracks) > _SHOWS_LAG_M
    by_frame = sum_by(labels.frame, gain, len(tracks.boxes.scene.frame_time_s))
    stretch = _best_stretch(by_frame)
    whole = by_frame[~stretch].sum() >= -_HARMED * by_frame[stretch].sum()
    within = stretch[labels.frame] | whole
    tracks = tracks.where(within)[0]
    by_object = tracks.mean(gain[within])
    better, worse = (int((sign * by_object > _BETTER_FIT).sum()) for sign in (1, -1))
    if better < _FEWEST_OBJECTS * max(worse, 1) or within.mean() < least_share:
        return None
    cues = Physics(tracks, calibration.profile).cues(correction)
    sure = bool(np.median(after[within & (after > 0)]) > _MENDED_FIT)
    return _fault(tracks, correction, cues | {"detected": better - worse}, sure, whole)


def _unrelated(tracks: Groups, calibration: Calibration) -> Fault | None:
    scene = tracks.boxes.scene
    known = calibration.detected[scene.class_index[tracks.first(tracks.boxes.rows)]]
    unmatched = net_votes((0.5 - tracks.mean(1.0 * (scene.partner[tracks.boxes.rows] != NONE)))[known])
    if unmatched < _FEWEST_OBJECTS:
        return None
    reason = f"Hardly any label of this drive lies on a detection, however it is moved. {_ELSEWHERE}"
    facts = {"unmatched": unmatched, "empty": Physics(tracks, None).empty_share()}
    return _beyond_repair(tracks, reason, facts)


def _beyond_repair(tracks: Groups, reason: str, facts: dict[str, float]) -> Fault:
    return Fault.on(tracks.boxes, np.full(len(tracks.boxes), _UNMATCHED_M), reason, facts)


def _fault(
    tracks: Groups, correction: Alignment, facts: dict[str, float], sure: bool, whole: bool = True
) -> Fault:
    boxes, shape = tracks.boxes, correction.apply(tracks.boxes.shape)
    if correction.lag_frames:
        covered = boxes.scene.labelled.copy()
        covered[np.setdiff1d(boxes.scene.frame[boxes.scene.human], boxes.frame)] = False  # they are on time
        edits = retimed(tracks, shape, correction.lag_frames, covered)
    else:
        edits = [Edits.change(boxes, shape)]
    where = "This drive's labels" if whole else f"The labels of {frames_phrase(boxes.frame)}"
    cues = {id: value for id, value in facts.items() if id in CUES and log_odds({id: value}) >= 1}
    grounds = (
        [f"{facts['detected']:.0f} objects would fit the detector better"] if "detected" in facts else []
    )
    grounds += [_phrase(id, value) for id, value in cues.items()]
    reason = f"{where} are {correction.faults()}. If that is undone, {', and '.join(grounds)}."
    if not cues:
        reason += " The detector was sound on other drives; beyond that, which of the two is wrong is open."
    error_m = box_offset_m(boxes.shape, shape) + abs(correction.lag_frames) * _step_m(tracks)
    if not sure:
        return Fault.on(
            boxes, error_m, f"{reason} That may not be the whole cause, so there is no fix.", facts
        )
    return Fault.on(boxes, error_m, reason, facts, *edits)


def _step_m(tracks: Groups) -> NDArrayFloat:
    """How far each box has come in a frame, since its track's last one."""
    step_m = box_offset_m(tracks.boxes.shape, np.roll(tracks.boxes.shape, 1, axis=0))
    step_m[tracks.starts] = 0
    return step_m / np.diff(tracks.boxes.frame, prepend=0).clip(1)


def _phrase(id: str, value: float) -> str:
    words, unit, _ = CUES[id]
    return f"they {words} {value:.2g} {unit}" if unit else f"{value:.0f} {words.replace(' that ', ' ', 1)}"


def _worst_stretch(tracks: Groups) -> NDArrayBool:
    """(f,) the frames in which labels lie far further from their detections than is usual in this drive."""
    scene, rows = tracks.boxes.scene, tracks.boxes.rows
    partner, excess_m = scene.partner[rows], np.zeros(len(scene.frame_time_s))
    offset_m = np.where(partner == NONE, np.inf, box_offset_m(scene.shape[rows], scene.shape[partner]))
    watched = scene.watched[rows]
    frames = Groups.of(scene, np.flatnonzero(watched), scene.frame[rows[watched]])
    if len(frames):
        typical_m = frames.median(offset_m.clip(max=_UNMATCHED_M)[frames.boxes.rows])
        usual_m = np.quantile(typical_m, _USUAL_QUANTILE)
        excess_m[np.unique(scene.frame[rows[watched]])] = typical_m - _USUAL_MARGIN * usual_m
    stretch = _best_stretch(excess_m)
    return stretch & (excess_m[stretch].sum() > _LEAST_EXCESS_M)


def _best_stretch(values: NDArrayFloat) -> NDArrayBool:
    """Marks the consecutive values with the highest sum."""
    total = np.append(0, np.cumsum(values))
    stop = int((total - np.minimum.accumulate(total)).argmax())
    start = stop - int(total[stop::-1].argmin())
    return (np.arange(len(values)) >= start) & (np.arange(len(values)) < stop)
