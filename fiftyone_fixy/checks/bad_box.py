"""Wrong position, size or heading, on a run of frames or on a whole track.

Each run is put to independent witnesses: the jump into it, the jump out of it, the detector, and
common sense. They count for a mistake as far as they agree on one that is big enough to matter.
"""

from collections.abc import Sequence

import numpy as np

from ..geometry import HEIGHT, LENGTH, WIDTH, YAW, Array, Z, wrap_angle
from ..loa import Groups, LogScore, PriorCurve, Rule
from ..scene import TrackedScene
from .box_errors import ACROSS, ALONG, FLIP, LONG, SIZES, TALL, TURN, UP, WIDE, Tolerances
from .box_runs import Runs
from .box_witnesses import weigh
from .check import Check, Stage, fact
from .drafts import Draft, Edits, frames_phrase
from .label_tracks import SIZE
from .registry import register

_JUMP, _DETECTOR = "jump_from_its_own_track", "offset_from_the_detector"
_SENSE = "fit_to_its_class_the_ground_and_its_travel"
_RARITY, _WRONG = "rarity_of_a_slip_on_just_these_frames", "share_of_the_box_that_is_wrong"
_WITNESSES = (_JUMP, _DETECTOR, _SENSE)
_SIDES = {LONG: ("Length", LENGTH), WIDE: ("Width", WIDTH), TALL: ("Height", HEIGHT)}


@register
class BadBox(Check):
    kind = "bad_box"
    learning = "tail"
    stage = Stage.BOX
    learned: Tolerances
    rule = Rule(
        [
            # A track's jumps have heavier tails than any other reading, and its class and ground lighter.
            fact(_JUMP, "jump from its own track", "log odds", LogScore(), weight=0.8),
            fact(_DETECTOR, "offset from the detector", "log odds", LogScore()),
            fact(_SENSE, "fit to its class, the ground and its travel", "log odds", LogScore(), weight=1.25),
            fact(_RARITY, "rarity of a slip on just these frames", "log odds", LogScore()),
            # A slip can be certain and yet too small for anyone to send back.
            fact(_WRONG, "share of the box that is wrong", "", PriorCurve((0.1, -3.5), (0.3, 0))),
        ]
    )

    def learn(self, scenes: Sequence[TrackedScene]) -> Tolerances:
        return Tolerances.learn(scenes, self.norms)

    def candidates(self, scene: TrackedScene) -> Groups:
        runs = Runs(scene, self.learned)
        resized = runs.resizing()
        panels = [[*runs.edges(), resized], [runs.detector()], [runs.common_sense(self.norms)]]
        evidence, error = weigh(panels, np.exp(runs.size))
        # On part of a track, the right size is that of the rest, whatever the detector makes of it.
        error = np.where((error != 0) & ~np.isnan(resized.value), resized.value, error)
        return runs.as_groups().knowing(
            **dict(zip(_WITNESSES, evidence, strict=True)),
            **{
                _RARITY: runs.log_chance(),
                _WRONG: _share_wrong(error, np.exp(runs.size)),
            },
            error=error,
            whole=runs.whole,
        )

    def draft(self, run: Groups) -> Draft:
        scene, rows, boxes, error = run.boxes.scene, run.boxes.rows, run.boxes, run["error"]
        mended = boxes.shape.copy()
        moved = (error[ALONG] + 1j * error[ACROSS]) * np.exp(1j * mended[:, YAW])
        mended[:, :3] -= np.column_stack([moved.real, moved.imag, np.full(len(rows), error[UP])])
        mended[:, SIZE] /= np.exp(error[SIZES])
        mended[:, YAW] = wrap_angle(mended[:, YAW] - error[TURN] - np.pi * (error[FLIP] > 0))
        track = scene.labels_of(rows[0])
        rest = np.setdiff1d(track, rows)
        if len(rest):
            mended[:, SIZE] = np.where(
                error[SIZES] != 0, np.median(scene.shape[rest, SIZE], axis=0), mended[:, SIZE]
            )
        reason = _reason(run, mended)
        slot = np.searchsorted(track, rows[0])
        explains = track[max(slot - 1, 0) : slot + len(rows) + 1]
        return Draft.on(boxes, reason, Edits.change(boxes, shape=mended), explains=explains)


def _share_wrong(error: Array, size: Array) -> Array:
    """Roughly one less the IoU of each box with its mended self; all of it for one that faces backward."""
    shifted = (1 - np.abs(error[:, :LONG]) / size).clip(0).prod(axis=1)
    turned = np.abs(error[:, TURN]) * np.where(size[:, 0] > 1.5 * size[:, 1], 1.2, 0.4)
    return 1 - shifted * np.exp(-np.abs(error[:, SIZES]).sum(axis=1) - turned) * (error[:, FLIP] <= 0)


def _reason(run: Groups, mended: Array) -> str:
    drawn, error, frames = run.boxes.shape, run["error"], frames_phrase(run.boxes.frame)
    whole, detector_agrees = run["whole"], run[_DETECTOR] > 0.5
    jumps = not whole and (run[_JUMP] > 0 or not detector_agrees)
    size = np.median(drawn[:, SIZE], axis=0)
    shift_m = np.hypot(error[ALONG], error[ACROSS])
    harm = [
        shift_m / np.sqrt(size[0] * size[1]),
        0,
        abs(error[UP]) / size[2],
        *np.abs(error[SIZES]),
        abs(error[TURN]) / 2,
        error[FLIP],
    ]
    channel = int(np.argmax(harm))
    sense = "its direction of travel" if channel == FLIP else "the ground suggests"
    against = "the rest of this track" if jumps else "the detector's" if detector_agrees else sense
    also = (
        ", and the detector agrees"
        if detector_agrees and (jumps or (channel in _SIDES and not whole))
        else ""
    )
    if channel in _SIDES:
        name, axis = _SIDES[channel]
        source = "the detector has" if detector_agrees else "its class suggests"
        source = source if whole else "this track's median is"
        given, meant = np.median(drawn[:, axis]), np.median(mended[:, axis])
        return f"{name} {given:.1f} m in {frames}; {source} {meant:.1f} m{also}."
    if channel >= TURN:
        turned = abs(np.degrees(wrap_angle(drawn[0, YAW] - mended[0, YAW])))
        return f"Heading in {frames} is {turned:.0f}° off from {against}{also}."
    if channel == UP:
        rise = drawn[0, Z] - mended[0, Z]
        side = "higher" if rise > 0 else "lower"
        return f"Box in {frames} lies {abs(rise):.1f} m {side} than {against}{also}."
    path = "this track's path" if jumps else "the detector's"
    return f"Centre in {frames} is {shift_m:.1f} m off {path}{also}."
