"""A drive whose labels all shake from frame to frame, which would otherwise be learned as normal."""

import numpy as np

from ...estimate.motion import label_motion
from ...estimate.objects import steadied
from ...estimate.readings import ACROSS
from ...geometry import Z, box_offset_m
from ...loa import PriorCurve, Rule
from ...scene import NONE, TrackedScene
from ...tracking import Calibration
from ..check import Stage, fact
from ..drafts import Edits
from ..registry import register
from .screen import Fault, Screen

_FEWEST_OBJECTS, _FEWEST_BOXES = 4, 5
_LEAST_SHAKE_M = 0.12  # about twice that of boxes that are drawn anew in each frame
_KINK_PER_ERROR = 6**0.5  # where each box errs on its own


@register
class ShakyDrive(Screen):
    name, kind = "shaky_drive", "bad_scene"
    stage = Stage.SCENE
    rule = Rule(
        [
            fact(
                "shake", "sideways shake of a usual object", "m", PriorCurve((_LEAST_SHAKE_M, 0), (0.25, 7))
            ),
            # If the detections shake along, it is the sensor that does.
            fact(
                "off_detector",
                "offset from the detector, as a multiple of that",
                "",
                PriorCurve((0.4, -9), (0.9, 0)),
            ),
        ],
        bias=-3.0,
    )

    @classmethod
    def faults(cls, scene: TrackedScene, calibration: Calibration) -> list[Fault]:
        if not scene.human.any():
            return []
        motion = label_motion(scene)
        boxes, long = motion.tracks.boxes, motion.tracks.count >= _FEWEST_BOXES
        if long.sum() < _FEWEST_OBJECTS:
            return []
        # Sideways, since uneven timestamps make a box shake along its path.
        shake_m = float(np.median(motion.roughness()[ACROSS, long])) / _KINK_PER_ERROR
        if shake_m < _LEAST_SHAKE_M:
            return []
        matched = boxes.rows[scene.partner[boxes.rows] != NONE]
        apart_m = np.hypot(*(scene.shape[matched, :Z] - scene.shape[scene.partner[matched], :Z]).T)
        facts = {"shake": shake_m, "off_detector": np.median(apart_m) / shake_m if len(matched) else np.nan}
        reason = f"This drive's labels shake: a usual object's centre errs by {shake_m:.1f} m in each frame."
        shape = steadied(scene, boxes.rows, shake_m)
        fault = Fault.on(boxes, box_offset_m(boxes.shape, shape), reason, facts, Edits.change(boxes, shape))
        return cls.likely(scene, [fault])
