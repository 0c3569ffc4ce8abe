"""A scene whose boxes have been bundled within frames and linked across them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from ..geometry import Column, NDArrayBool, NDArrayFloat, NDArrayInt, transform_boxes
from .observations import Scene

NONE = -1
"""In a column of rows or of track numbers: there is none."""

T = TypeVar("T")


@dataclass(frozen=True)
class TrackedScene:
    """Every array has a row for each box of `scene`, unless it says otherwise.

    Bundles, chains and tracks are each named by the row of one of their boxes.
    """

    scene: Scene
    classes: tuple[str, ...]  # case-folded names, the same for every scene under one model
    class_index: NDArrayInt  # position in `classes`, or len(classes) for a class that is new
    human: NDArrayBool
    shape: NDArrayFloat  # (n, 7) in the sensor's frame, with a detector's misalignment taken out
    world: NDArrayFloat  # (n, 7) in a frame fixed to the ground
    world_from_frame: NDArrayFloat  # (f, 4, 4), estimated where the scene has no poses
    frame_time_s: NDArrayFloat  # (f,) from the first frame
    labelled: NDArrayBool  # (f,) bool: the frames that somebody labelled
    predicted: NDArrayBool  # (f,) bool: the frames that a detector saw
    watched: NDArrayBool  # bool: the frame was seen by a detector that knows this box's class, if any does
    rank: NDArrayFloat  # a prediction's confidence as a share of its detector's boxes, 0 to 1; else NaN
    leader: NDArrayInt  # the most confident prediction on the same object; a label leads itself
    chain: NDArrayInt  # a prediction's track as linked without the labels; NONE for a label
    partner: NDArrayInt  # a label's matching leader, and a leader's matching label; or NONE
    bundle: NDArrayInt
    track: NDArrayInt
    has_viewpoint: bool  # whether the origin of `shape` is the sensor
    columns: dict[str, Column] = field(default_factory=dict)  # measurements that checks share

    # These follow from the above.
    frame: NDArrayInt = field(init=False)
    time_s: NDArrayFloat = field(init=False)
    step_s: float = field(init=False)  # the usual time between frames
    label_step_s: float = field(init=False)  # and between labelled frames
    sensed: NDArrayBool = field(init=False)  # bool: a witness's own sighting, on no label and stored nowhere
    leads: NDArrayBool = field(init=False)  # bool: a detector's box that stands for its bundle
    usable: NDArrayBool = field(init=False)  # bool: may be learned from and reported
    by_track: NDArrayInt = field(init=False)  # all rows, track by track
    remembered: dict[Any, Any] = field(init=False, default_factory=dict)  # by `once_per_scene`

    def __post_init__(self) -> None:
        boxes = self.scene.boxes
        sensed = ~np.array([source.stored for source in self.scene.sources], bool)[boxes.source]
        vars(self).update(
            sensed=sensed,
            frame=boxes.frame,
            time_s=self.frame_time_s[boxes.frame],
            step_s=_usual_step_s(self.frame_time_s),
            label_step_s=_usual_step_s(self.frame_time_s[self.labelled | ~self.labelled.any()]),
            leads=~(self.human | sensed) & (self.leader == np.arange(len(self))),
            usable=boxes.usable,
            by_track=np.argsort(self.track, kind="stable"),
        )

    def __len__(self) -> int:
        return len(self.human)

    def track_of(self, row: int) -> NDArrayInt:
        """The rows of this box's track, in order of time."""
        start, stop = np.searchsorted(self.track, self.track[row] + np.arange(2), sorter=self.by_track)
        return self.by_track[start:stop]

    def labels_of(self, row: int) -> NDArrayInt:
        """The same, without the predictions."""
        rows = self.track_of(row)
        return rows[self.human[rows]]

    def to_sensor(self, world: NDArrayFloat, frame: NDArrayInt) -> NDArrayFloat:
        """World boxes, (n, 7), in the coordinates of their frames."""
        return transform_boxes(world, np.linalg.inv(self.world_from_frame[frame]))

    def class_name(self, row: int) -> str:
        """As the user spells it."""
        return self.scene.classes[self.scene.boxes.class_code[row]]


def _usual_step_s(time_s: NDArrayFloat) -> float:
    return float(np.median(np.diff(time_s))) if len(time_s) > 1 else 1.0


def once_per_scene(measure: Callable[..., T]) -> Callable[..., T]:
    """For a measurement that several steps need. They share the result, so none may change it.

    Any arguments after the scene must be the same each time, as what a model has learned is.
    """

    @wraps(measure)
    def remembering(scene: TrackedScene, *learned: Any) -> T:
        if measure not in scene.remembered:
            scene.remembered[measure] = measure(scene, *learned)
        return scene.remembered[measure]

    return remembering
