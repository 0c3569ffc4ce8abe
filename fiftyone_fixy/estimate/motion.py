"""Physics as a witness: an object is rigid, and changes its speed and heading only so fast."""

from dataclasses import dataclass

import numpy as np
from typing_extensions import Self

from ..geometry import SIZE, YAW, NDArrayComplex, NDArrayFloat, Z, ground_position
from ..loa import Groups
from ..scene import TrackedScene, once_per_scene
from .readings import ASPECT_OF, ASPECTS, TURN, by_shape
from .timeline import Timeline
from .tracks import label_tracks

PRIOR_JITTER = np.array([0.06, 0.05, 0.04, 0.01, 0.01, 0.01, 0.02])
"""A careful label's jump from frame to frame, in each channel."""
LEAST_JITTER = np.array([0.04, 0.03, 0.03, 0.012, 0.012, 0.012, 0.015])

_MOVING_MPS = 2.0
_STANDING_MPS2 = np.array([0.15, 0.1, 0.15])  # along, across and up, as one sigma
_DRIVING_MPS2 = np.array([1.2, 0.6, 0.2])
_TURNING_RPS2 = (0.25, 0.08)  # of something round and of something long


@dataclass(frozen=True)
class Motion:
    """How the label tracks of a scene move. Series are (n,) or (7, n), in the order of their boxes."""

    tracks: Groups
    line: Timeline
    step_s: float  # the usual time between a track's boxes
    position: NDArrayComplex  # over the ground
    yaw: NDArrayFloat  # the same, with whole and half turns between neighbours taken out
    log_size: NDArrayFloat  # (3, n)
    size: NDArrayFloat  # (3, n) the track's median
    jump: NDArrayFloat  # (7, n) second differences in each label's axes; for a side, its ratio to the median
    unsure: NDArrayFloat  # (7, n) how far it differs between the ground's frame and the sensor's
    natural: NDArrayFloat  # (7, n) the jump that acceleration explains, as one sigma
    blur: NDArrayFloat  # far boxes hold few points to place them by

    @classmethod
    def of(cls, scene: TrackedScene) -> Self:
        tracks = label_tracks(scene)
        rows = tracks.boxes.rows
        line, world, local = Timeline(scene.time_s[rows], tracks.group), scene.world[rows], scene.shape[rows]
        position, log_size = ground_position(world), np.log(local[:, SIZE].T)
        yaw, usual = line.unwrap_axis(world[:, YAW]), line.each(line.median(log_size))
        local_yaw = yaw - line.unwrap_axis(world[:, YAW] - local[:, YAW])
        jumps = []
        for boxes, heading in ((world, yaw), (local, local_yaw)):
            moved = line.second_difference(ground_position(boxes)) * np.exp(-1j * boxes[:, YAW])
            rise, turn = line.second_difference(np.array([boxes[:, Z], heading]))
            jumps.append(np.vstack([moved.real, moved.imag, rise, log_size - usual, turn]))
        # A real jump shows both over the ground and from the sensor. A bad pose or a jolt shows in one.
        smaller = (ASPECTS @ (jumps[0] ** 2 - jumps[1] ** 2) <= 0)[ASPECT_OF]
        jump = np.where(smaller, *jumps)

        size = np.exp(usual)
        speed = np.abs(line.step(position)) / line.dt_s
        moving = line.blur((speed / _MOVING_MPS).clip(max=1), 3) * (0.3 + size[0] / 5).clip(max=1)
        natural = np.zeros_like(jump)
        natural[:3] = _STANDING_MPS2[:, None] + _DRIVING_MPS2[:, None] * moving**2
        natural[TURN] = by_shape(size, *_TURNING_RPS2)
        natural *= line.shorter_s * line.longer_s
        step_s = float(np.median(line.dt_s[line.follows])) if line.follows.any() else 1.0
        blur = np.nan_to_num(0.7 + tracks.boxes.range_m.clip(max=80) / 70, nan=1)
        return cls(
            tracks, line, step_s, position, yaw, log_size, size, jump, jumps[0] - jumps[1], natural, blur
        )

    def roughness(self) -> NDArrayFloat:
        """(7, tracks) each track's usual jump beyond what acceleration explains, as one sigma."""
        excess = np.sqrt((self.jump**2 - self.natural**2).clip(0)) / self.blur
        # Interpolated labels jump only at their key frames, so a median would be zero. Roots tame outliers.
        return 1.5 * (self.line.sum(np.sqrt(excess)) / self.line.count) ** 2

    def tolerance(self, jitter: NDArrayFloat) -> NDArrayFloat:
        """(7, n) the jump of a sound label with this jitter, as one sigma."""
        jitter = (jitter**2 + LEAST_JITTER[:, None] ** 2) * self.blur**2
        return np.sqrt(jitter + self.natural**2)


label_motion = once_per_scene(Motion.of)
