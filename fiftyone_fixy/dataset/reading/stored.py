"""A scene as it was read, and the way back from the engine's boxes to the dataset's own conventions."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from bson import ObjectId

from ...geometry import SE3, NDArrayFloat, NDArrayInt, transform_boxes
from ...scene import NO_IDENTITY, BoxRef, Finding, Proposal, Scene
from .plan import ScenePlan
from .shapes import Axes


class SkippedBox(NamedTuple):
    frame: int
    source: int
    position: int
    label_id: Any


@dataclass(frozen=True)
class StoredScene:
    """A scene, with what writing its results needs to know."""

    scene: Scene
    plan: ScenePlan  # less the frames that have been deleted since
    sample_ids: list[ObjectId]  # a row for each frame; in a video, the ids of its frames
    last_modified_at: list[datetime | None]  # a row for each frame, as read
    position: NDArrayInt  # (n,) each box's place in its stored list, since ids can repeat
    skipped: list[SkippedBox]  # in view, but broken, 2D or under min_confidence
    counts: Counter[str]  # grows as unreadable point clouds are met
    stored_from_scene: NDArrayFloat | None  # (f, 4, 4), where the boxes were moved out of world coordinates
    axes: Axes  # of the first source, which is the labels if there are any
    id_attr: str | None  # the attribute that gave the first source its identities
    ids: dict[str, tuple[NDArrayInt, list[Any]]]  # by attribute: its code for each box, and each code's value
    stored_labels: dict[Any, str] | None = None  # by id, the labels' own classes, if the view edits them

    @property
    def cloud_faults(self) -> list[str]:
        """The unreadable point clouds met so far, each with its cause."""
        return getattr(self.scene.load_points, "faults", [])

    def restore(self, finding: Finding) -> Finding:
        """The finding and its proposals in the dataset's scenes and coordinates, still as upright boxes."""
        if self.plan.pooled_from is not None:
            frame, numbers = self.frame_of[finding.sample_id], self.scene.frames.number
            name, row, time_s = self.plan.pooled_from[frame]
            number = row if numbers is None else int(numbers[frame])
            finding = replace(
                finding, scene=name, time_s=time_s, span_s=(time_s, time_s), frames=(number, number)
            )
        if self.stored_from_scene is None:
            return finding
        proposals = tuple(proposal._replace(**self._stored_place(proposal)) for proposal in finding.proposals)
        return replace(finding, proposals=proposals, **self._stored_place(finding))

    def to_sensor(self, sample_id: str, shapes: NDArrayFloat) -> NDArrayFloat:
        """(n, 7) upright boxes, from the dataset's coordinates into the scene's."""
        if self.stored_from_scene is None:
            return shapes
        return SE3(self.stored_from_scene[self.frame_of[sample_id]]).untransform_boxes(shapes)

    def box_attributes(self, proposal: Proposal) -> dict[str, Any]:
        """A restored proposal as a detection's attributes, in the labels' own axes and with their ids."""
        attributes = {"label": proposal.label, **self.axes.attributes(np.array(proposal.shape, float))}
        if proposal.identity_from is not None:
            row = self._row_of(proposal.identity_from)
            for name, (codes, values) in self.ids.items():
                if codes[row] != NO_IDENTITY:
                    attributes[name] = values[codes[row]]
        return attributes

    @cached_property
    def frame_of(self) -> dict[str, int]:
        return {sample_id: frame for frame, sample_id in enumerate(self.scene.frames.sample_id)}

    def _row_of(self, box: BoxRef) -> int:
        boxes, frame = self.scene.boxes, self.frame_of[box.sample_id]
        return next(
            row
            for row in range(*np.searchsorted(boxes.frame, [frame, frame + 1]))
            if str(boxes.label_id[row]) == box.label_id
            and self.scene.sources[boxes.source[row]].field == box.field
        )

    def _stored_place(self, box: Finding | Proposal) -> dict[str, Any]:
        assert self.stored_from_scene is not None
        moved = transform_boxes(np.array([box.shape]), self.stored_from_scene[self.frame_of[box.sample_id]])
        x, y, z, *_, yaw = moved[0].tolist()
        return {"location": (x, y, z), "yaw": yaw}
