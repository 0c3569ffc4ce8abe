"""A scene whose boxes have been bundled within frames and linked across them."""

from dataclasses import dataclass, field

import numpy as np

from ..geometry import Array
from .observations import Scene

NONE = -1
"""In a column of rows or of track numbers: there is none."""


@dataclass(frozen=True)
class TrackedScene:
    """Every array has a row for each box of `scene`, unless it says otherwise.

    Bundles, chains and tracks are each named by the row of one of their boxes.
    """

    scene: Scene
    classes: tuple[str, ...]  # case-folded names, the same for every scene under one model
    class_index: Array  # position in `classes`, or len(classes) for a class that is new
    human: Array
    shape: Array  # (n, 7) in the sensor's frame, with a detector's misalignment taken out
    world: Array  # (n, 7) in a frame fixed to the ground
    world_from_frame: Array  # (f, 4, 4), estimated where the scene has no poses
    frame_time_s: Array  # (f,) from the first frame
    labelled: Array  # (f,) bool: the frames that somebody labelled
    predicted: Array  # (f,) bool: the frames that a detector saw
    rank: Array  # a prediction's confidence as a share of its detector's boxes, 0 to 1; else NaN
    leader: Array  # the most confident prediction on the same object; a label leads itself
    chain: Array  # a prediction's track as linked without the labels; NONE for a label
    partner: Array  # a label's matching leader, and a leader's matching label; or NONE
    bundle: Array
    track: Array
    has_viewpoint: bool  # whether the origin of `shape` is the sensor
    columns: dict[str, Array] = field(default_factory=dict)  # measurements that finders share

    def __len__(self) -> int:
        return len(self.human)

    @property
    def frame(self) -> Array:
        return self.scene.boxes.frame

    @property
    def time_s(self) -> Array:
        return self.frame_time_s[self.frame]

    @property
    def step_s(self) -> float:
        """The usual time between frames."""
        return float(np.median(np.diff(self.frame_time_s))) if len(self.frame_time_s) > 1 else 1.0

    @property
    def leads(self) -> Array:
        """Which boxes are predictions that stand for their bundle."""
        return ~self.human & (self.leader == np.arange(len(self)))

    @property
    def usable(self) -> Array:
        """Which boxes may be learned from and reported."""
        return self.scene.boxes.in_view & ~self.scene.boxes.ignored

    def class_name(self, row: int) -> str:
        """As the user spells it."""
        return self.scene.classes[self.scene.boxes.class_code[row]]
