"""Wrong position, size or heading: an object's labels differ from the estimate of its true boxes."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import logit

from ..estimate import Estimate
from ..estimate.matching import detections
from ..estimate.readings import DIMENSIONS, ELEVATION, HEADING, POSITION, TALL, TURN, UP
from ..geometry import HEIGHT, SIZE, NDArrayBool, NDArrayFloat, NDArrayInt, Z, box_offset_m
from ..loa import Groups, LogScore, Observations, PriorCurve, Rule, TrackFeature
from ..scene import NONE, TrackedScene
from ..tracking.pairing import best_of_each
from .bad_box_reason import reason
from .check import Check, Stage, fact
from .drafts import Draft, Edits
from .key_frames import in_picture
from .lidar import RAYS, measured
from .registry import register

_BY_LOSS = PriorCurve((0.1, -1.2), (0.25, 0), (0.5, 1.5)).curve  # minus the log overlap of its usual box
# These five lie over spreads.
_BY_SENSORS = PriorCurve((-2.5, -3), (-1, -0.5), (1.5, 0), (3, 1), (5, 5), (8, 7)).curve
_BY_PRIORS = PriorCurve((-1, -2.3), (0, 0), (1.5, 1), (3.5, 2.5)).curve
_BY_CLASS_SIZE = PriorCurve((0, -1.5), (3, 0.5), (4.5, 4)).curve  # objects of odd size are common
_BY_JUMP = PriorCurve((2, 0), (4, 2.4), (6, 3.5), (8, 4.5)).curve
_BY_JUMP_BACK = PriorCurve((1.5, 0), (5, 1.7)).curve
_BY_LIKE_OBJECTS = PriorCurve((0, 0), (1, -1), (4, -4))
_PITCHING = 0.75  # of that for a jump up or down, which a bump in the road gives too
_OUT_AND_BACK_S = 0.55  # nothing leaves its path and returns so soon, so there the jump back counts twice
_VEHICLE_M = 3.0  # long
_NEW_HEIGHT = 0.15  # as a share of the old: with less, it hardly matters which face stays
_TELLING = 1.0  # spreads from which a witness says which side of a jump is the wrong one
_LESSER_PART = 0.45  # of a track, which is taken to be the wrong side where nothing else tells
_AS_LIKELY = 1.0  # of the slips within these log odds of a track's likeliest, the gravest is shown
_BESIDE, _ELSEWHERE = 0.2, 0.7  # the scores from which other slips are mended with it, in its frames or not


_Judge = Callable[[Groups], NDArrayFloat]
_IN_METRES = (POSITION, ELEVATION, DIMENSIONS)


def _measure(aspects: Sequence[int], measured: str, id: str, name: str, judge: _Judge) -> TrackFeature:
    """Speaks only of slips in these aspects. It is shown in metres or degrees, and judged in spreads."""

    def shown(slips: Groups) -> NDArrayFloat:
        values = np.degrees(slips[measured]) if HEADING in aspects else slips[measured]
        return np.where(np.equal.outer(aspects, slips["aspect"]).any(axis=0), values, np.nan)

    score = LogScore(lambda slips: np.where(np.isnan(shown(slips)), np.nan, judge(slips)))
    return TrackFeature(shown, id=id, name=name, unit="°" if HEADING in aspects else "m", distribution=score)


def _by_loss(in_part: float, throughout: float) -> _Judge:
    return lambda slips: _BY_LOSS.at(slips["loss"]) + np.where(slips["whole"], throughout, in_part)


def _by_sensors(slips: Groups) -> NDArrayFloat:
    return _BY_SENSORS.at(slips["sensors"])


def _by_priors(slips: Groups) -> NDArrayFloat:
    by_class = (slips["aspect"] == DIMENSIONS) & slips["whole"]
    return np.where(by_class, _BY_CLASS_SIZE.at(slips["priors"]), _BY_PRIORS.at(slips["priors"]))


def _by_jumps(slips: Groups) -> NDArrayFloat:
    """A jump that the fix leaves half in place is as likely the pose's."""
    back = _BY_JUMP_BACK.at(slips["fainter_edge"])
    log_odds = _BY_JUMP.at(slips["plainer_edge"]) + back
    log_odds *= np.where(slips["aspect"] == ELEVATION, _PITCHING, 1)
    log_odds += back * (slips["away_s"] < _OUT_AND_BACK_S)
    return log_odds - np.minimum(slips["roughness"], log_odds / 3).clip(max=1)


@register
class BadBox(Check):
    kind = "bad_box"
    stage = Stage.BOX
    rule = Rule(
        [
            # A sensor may be wrong about a whole object's size, but no object changes its own.
            _measure([POSITION], "amount", "centre_error", "centre off by", _by_loss(0, 1)),
            _measure([ELEVATION], "amount", "elevation_error", "too high or low by", _by_loss(-0.9, -0.7)),
            _measure([DIMENSIONS], "amount", "size_error", "size off by", _by_loss(1.5, -1.5)),
            _measure([HEADING], "amount", "heading_error", "heading off by", _by_loss(-1, -1.3)),
            _measure(
                _IN_METRES,
                "sensor_offset",
                "sensor_offset",
                "offset from the detector or the lidar",
                _by_sensors,
            ),
            _measure(
                [HEADING], "sensor_offset", "sensor_turn", "angle to the detector or the lidar", _by_sensors
            ),
            _measure(
                _IN_METRES,
                "prior_offset",
                "sense_offset",
                "offset from the ground or its class's size",
                _by_priors,
            ),
            _measure(
                [HEADING], "prior_offset", "travel_turn", "angle to its direction of travel", _by_priors
            ),
            _measure(_IN_METRES, "jump", "jump", "jump within its own track", _by_jumps),
            _measure([HEADING], "jump", "sudden_turn", "sudden turn within its own track", _by_jumps),
            fact("reversed", "share of its boxes that face backward", "", PriorCurve((0, 0), (1, 2))),
            fact("spun", "turn that is faster than it can be", "°", PriorCurve((45, 0), (200, 3))),
            # A roof is what a lidar sees least, so a detector gives a van or a lorry the height of a car.
            fact(
                "taller",
                "height as a multiple of the detector's, on the same floor",
                "",
                PriorCurve((1.2, 0), (1.65, -3.5)),
            ),
            fact("like_objects", "objects of its class with a like, odd size", "", _BY_LIKE_OBJECTS),
            # Where the lidar hardly reaches, nobody can tell which box is right.
            fact("rays", "lidar rays that reach it", "", PriorCurve((0, -2.5), (6, -1.5), (20, 0))),
        ],
        bias=-4.0,
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        """Every slip: a stretch of a track in which one aspect of the labels leaves the estimate."""
        estimate = self.norms.estimate(scene)
        if not len(estimate.labels):
            return Groups.of(scene, estimate.labels, estimate.labels)
        slips, support, line = estimate.slips, estimate.support, estimate.errors.motion.line
        error, boxes = np.abs(slips.error[:, support.key]), slips.stop - slips.start
        key_row = estimate.labels[slips.slots[support.key]]
        true = estimate.errors.corrected(slips.error[:, support.key], slips.slots[support.key])
        sides = np.abs(scene.shape[key_row] - true)[:, SIZE]
        amounts = np.hypot(*error[:2]), error[2], sides.max(axis=1), error[TURN]
        candidates = Groups.in_order(scene, estimate.labels[slips.slots], slips.owner)
        rays = candidates.mean(measured(candidates, RAYS).sum(axis=1))
        spun = np.degrees(slips.sum(estimate.errors.spinning[slips.slots]))
        return candidates.knowing(
            **support._asdict(),
            rays=rays,
            spun=np.where((slips.aspect == HEADING) & ~slips.whole, spun, np.nan),
            taller=np.where(np.isnan(rays), _taller(estimate), np.nan),
            away_s=candidates.duration_s + 2 * estimate.errors.motion.step_s,
            aspect=slips.aspect,
            whole=slips.whole,
            key_row=key_row,
            true_key_box=true,
            amount=np.choose(slips.aspect, amounts),
            loss=slips.sum(slips.loss) / boxes,
            share=boxes / line.count[line.track[slips.start]],
            reversed=slips.sum(np.cos(slips.error[TURN]) < 0) / boxes,
        )

    def shortlist(self, candidates: Groups, score: NDArrayFloat) -> Groups:
        """One for each track, whose fix takes out its other likely slips too."""
        if not len(candidates):
            return candidates
        scene = candidates.boxes.scene
        estimate, track = self.norms.estimate(scene), candidates.first(scene.track[candidates.boxes.rows])
        slips, track = estimate.slips, np.unique(track, return_inverse=True)[1]
        likeliest = score[best_of_each(track, score)][track]
        gravity = slips.max(slips.loss).clip(max=1.5) * candidates.count**0.25
        lead = best_of_each(track, gravity * (logit(score) >= logit(likeliest) - _AS_LIKELY))[track]
        shown = (lead == np.arange(len(lead))) & (score >= self.settings.min_score)

        beside = (slips.start < slips.stop[lead]) & (slips.stop > slips.start[lead])
        beside &= (slips.aspect != slips.aspect[lead]) & (slips.whole == slips.whole[lead])
        told = _has_a_wrong_side(candidates)
        mended = (
            told
            & (told & shown)[lead]
            & (shown | (score > np.where(beside, _BESIDE * score[lead], _ELSEWHERE)))
        )
        scene.columns["true_box"], scene.columns["tightened_box"] = _true_boxes(estimate, mended)
        return candidates.knowing(suspect=shown)

    def draft(self, slip: Groups) -> Draft:
        boxes, scene = slip.boxes, slip.boxes.scene
        track, true = scene.labels_of(boxes.rows[0]), scene.columns["true_box"]
        changed = Observations(scene, track[(true[track] != scene.shape[track]).any(axis=1)])
        edits = [Edits.change(changed, true[changed.rows])] if len(changed) else []
        seen = detections(scene)[np.union1d(boxes.rows, changed.rows)]
        clarity = (boxes.rows == slip["key_row"]) + np.tanh(box_offset_m(true[boxes.rows], boxes.shape)) / 2
        # A jump shows in its neighbours too, and predictions that the labels have left are no missed object.
        slots = np.searchsorted(track, boxes.rows)
        touched = track[np.concatenate([slots - 1, slots, slots + 1]).clip(0, len(track) - 1)]
        return Draft.on(
            boxes,
            reason(slip, changed, self.norms.estimate(scene).best_witness(boxes.rows)),
            *edits,
            clarity=clarity + in_picture(scene, boxes.frame, boxes.shape).clip(max=0.6),
            explains=np.append(touched, seen[seen != NONE]),
            excuses=seen[seen != NONE],
        )


def _taller(estimate: Estimate) -> NDArrayFloat:
    """For slips in a whole vehicle's size or elevation that leave its floor where the detector has it."""
    slips, errors = estimate.slips, estimate.errors
    length_m, _, height_m = errors.motion.size[:, slips.start]
    level = errors.level[:, errors.motion.line.track[slips.start]]
    excess_m = height_m * (1 - np.exp(-level[TALL]))
    on_the_floor = np.abs(level[UP] - excess_m / 2) < excess_m / 3
    concerned = slips.whole & np.isin(slips.aspect, (DIMENSIONS, ELEVATION)) & (estimate.support.sensors > 0)
    return np.where(concerned & on_the_floor & (length_m > _VEHICLE_M), np.exp(level[TALL]), np.nan)


def _has_a_wrong_side(slips: Groups) -> NDArrayBool:
    told = np.maximum.reduce([slips["sensors"], slips["priors"], slips["fainter_edge"]]) > _TELLING
    return told | (slips["share"] < _LESSER_PART) | (slips["reversed"] > 0.5)


def _true_boxes(estimate: Estimate, mended: NDArrayBool) -> tuple[NDArrayFloat, NDArrayFloat]:
    """The scene's boxes with the estimate in these slips' frames and aspects, and also where they are loose.

    Labels that wander have no sound part for a fix to join, so there the first is the second.
    """
    scene, slips = estimate.scene, estimate.slips
    fixed, tightened = scene.shape.copy(), scene.shape.copy()
    if mended.any():
        track = scene.track[estimate.labels]
        places: NDArrayInt = np.flatnonzero(np.isin(track, track[slips.start[mended]]))
        named, own = np.zeros((4, len(track)), bool), mended[slips.owner]
        named[slips.aspect[slips.owner[own]], slips.slots[own]] = True
        fit, rows = estimate.without(mended, places), estimate.labels[places]
        fixed[rows] = fit.over(fixed[rows], named[:, places])
        fixed[rows, Z] += _lift(estimate, places, fixed[rows]) * ~named[ELEVATION, places]
        tightened[rows] = fit.over(fixed[rows], fit.loose)
    return tightened if estimate.noise.wandering else fixed, tightened


def _lift(estimate: Estimate, places: NDArrayInt, fixed: NDArrayFloat) -> NDArrayFloat:
    """A box of a new height keeps its floor, centre or top, whichever the witnesses bear out."""
    errors, drawn_m = estimate.errors, estimate.scene.shape[estimate.labels[places], HEIGHT]
    half_m = np.abs(fixed[:, HEIGHT] - drawn_m) / 2
    too_high_m = errors.error[UP, places] + errors.level[UP, errors.motion.line.track[places]]
    way = np.rint(too_high_m / (half_m + 1e-9)).clip(-1, 1)
    return -way * half_m * (2 * half_m > _NEW_HEIGHT * drawn_m)
