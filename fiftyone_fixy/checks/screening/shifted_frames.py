"""A few frames in which every label leaves its track's path at once."""

import numpy as np

from ...estimate import label_tracks
from ...geometry import YAW, NDArrayFloat, NDArrayInt, box_offset_m, wrap_angle
from ...loa import Groups, PriorCurve, Rule
from ...scene import TrackedScene
from ...tracking import Calibration
from ...tracking.label_statistics import SURE_RANK
from ...tracking.registration import FramedBoxes
from ..check import Stage, fact
from ..drafts import Edits, frames_phrase
from ..registry import register
from .physics import net_votes
from .screen import Fault, Screen, merged_if_many, runs_of

_LEAST_OFFSET_M = 0.4  # more than a bump in the road moves every box
_USUAL_MULTIPLE = 3.0  # of the drive's usual offset from a straight path, which the limit adds
_LONGEST_S = 1.2  # a straight line bridges no more; a longer stretch takes a detector to find
_FEWEST_OBJECTS = 3


@register
class ShiftedFrames(Screen):
    name, kind = "shifted_frames", "bad_frame"
    stage = Stage.FRAME
    rule = Rule(
        [
            fact(
                "strays", "objects that leave their path together", "", PriorCurve((1, 0), (3, 4), (8, 6.5))
            ),
            fact(
                "offset",
                "their offset, as a multiple of the usual one",
                "",
                PriorCurve((0.7, -6), (1, -1.5), (2.5, 1)),
            ),
            # A jolt of the sensor, or a wrong timestamp, moves the detections too.
            fact(
                "detected",
                "gain in their fit to the detector",
                "",
                PriorCurve((-0.1, -12), (0, -4), (0.2, 2)),
            ),
        ],
        bias=-3.0,
    )

    @classmethod
    def faults(cls, scene: TrackedScene, calibration: Calibration) -> list[Fault]:
        tracks = label_tracks(scene)
        if len(tracks) < _FEWEST_OBJECTS:
            return []
        rows, inner = tracks.boxes.rows, np.flatnonzero(tracks.group[2:] == tracks.group[:-2]) + 1
        bend_m = _off_path(scene, rows[inner - 1], rows[inner], rows[inner + 1])[0]
        frames = Groups.of(scene, np.arange(len(inner)), scene.frame[rows[inner]])
        frame, typical_m = np.unique(scene.frame[rows[inner]]), frames.median(bend_m[frames.boxes.rows])
        if not len(frame):
            return []
        limit_m = _LEAST_OFFSET_M + _USUAL_MULTIPLE * float(np.median(typical_m))
        # The sound frame on either side of a jump lies half of it off the line through its own neighbours.
        kinked = np.flatnonzero((typical_m > limit_m / 2) & (frames.count >= _FEWEST_OBJECTS))
        step = max(int(_LONGEST_S / np.median(np.diff(scene.frame_time_s[frame], prepend=-1e9))) - 2, 1)
        runs = [frame[run[[0, -1]]] for run in runs_of(kinked, step) if run[-1] - run[0] > 1]
        faults = filter(None, (_fault(tracks, first, last, limit_m) for first, last in runs))
        return merged_if_many(cls.likely(scene, list(faults)), "all the labels leave their paths together")


def _off_path(
    scene: TrackedScene, before: NDArrayInt, rows: NDArrayInt, after: NDArrayInt
) -> tuple[NDArrayFloat, NDArrayFloat]:
    """How far these boxes lie from the line between two others, and (n, 7) where that would put them.

    A wrong pose moves them in the world and a swerve in the sensor's frame, but wrong labels move in both.
    """
    span_s = scene.time_s[after] - scene.time_s[before]
    share = np.divide(
        scene.time_s[rows] - scene.time_s[before], span_s, np.zeros(len(rows)), where=span_s != 0
    )

    def between(shape: NDArrayFloat) -> NDArrayFloat:
        change = shape[after] - shape[before]
        change[:, YAW] = wrap_angle(change[:, YAW])
        return shape[before] + share[:, None] * change

    expected = between(scene.shape)
    offset_m = box_offset_m(scene.shape[rows], expected)
    if scene.scene.frames.world_from_frame is None:
        return offset_m, expected
    expected = between(scene.world)
    offset_m = np.minimum(offset_m, box_offset_m(scene.world[rows], expected))
    return offset_m, expected


def _fault(tracks: Groups, first: int, last: int, limit_m: float) -> Fault | None:
    """In the frames between these two."""
    scene, frame = tracks.boxes.scene, tracks.boxes.frame
    crossing = (tracks.any(frame == first) & tracks.any(frame == last))[tracks.group]
    part = tracks.where(crossing & (frame >= first) & (frame <= last))[0]
    inner = (part.boxes.frame > first) & (part.boxes.frame < last)
    before, after = (end(part.boxes.rows)[part.group[inner]] for end in (part.first, part.last))
    part = part.where(inner)[0]
    if len(part) < _FEWEST_OBJECTS or scene.frame_time_s[last] - scene.frame_time_s[first] > 2 * _LONGEST_S:
        return None
    boxes = part.boxes
    offset_m, shape = _off_path(scene, before, boxes.rows, after)
    if scene.scene.frames.world_from_frame is not None:
        shape = scene.to_sensor(shape, boxes.frame)
    sure = scene.leads & ~(scene.rank < SURE_RANK) & (scene.frame > first) & (scene.frame < last)
    found = FramedBoxes(scene.shape[sure], scene.frame[sure])
    drawn, mended = (FramedBoxes(one, boxes.frame).fit_to(found) for one in (boxes.shape, shape))
    detected = np.maximum(drawn, mended) > 0
    if (
        scene.predicted[[first, last]].all()
        and not (~scene.human & (scene.frame > first) & (scene.frame < last)).any()
    ):
        return None  # the recording itself has a gap
    # In a swerve the path bends outside these frames as much as inside them.
    place = np.searchsorted(
        tracks.group * len(scene) + frame, np.unique(tracks.group[crossing]) * len(scene) + [[first], [last]]
    )
    bends_m = []
    for end, other, outward in ((place[0], place[1], -1), (place[1], place[0], 1)):
        beyond = (end + outward).clip(0, len(frame) - 1)
        there = tracks.group[beyond] == tracks.group[end]
        bends_m.append(_off_path(scene, *(tracks.boxes.rows[p[there]] for p in (beyond, end, other)))[0])
    bend_m = max((float(np.median(side)) for side in bends_m if len(side)), default=0.0)
    typical_m = min(float(np.median(offset_m[boxes.frame == number])) for number in np.unique(boxes.frame))
    facts = {
        "strays": net_votes(part.median(offset_m) - limit_m / 2),
        "offset": typical_m / max(limit_m, _USUAL_MULTIPLE * bend_m),
        "detected": float(np.mean((mended - drawn)[detected])) if detected.any() else np.nan,
    }
    reason = (
        f"The labels of {frames_phrase(boxes.frame)} are shifted: {len(part)} objects leave their paths "
        f"together, by about {typical_m:.1f} m, and come back."
    )
    return Fault.on(boxes, offset_m, reason, facts, Edits.change(boxes, shape))
