"""A dataset's scenes, image sequences or videos, as sequences of stored frames."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

import fiftyone as fo
import numpy as np
from bson import ObjectId
from fiftyone.core.collections import SampleCollection
from fiftyone.core.view import make_optimized_select_view

from ...assertions import Camera, Outputs
from ...errors import FixyError
from ...geometry import Array
from ..reading import Contents, Layout, ScenePlan, fetch_frames, plan_scenes, read_frames
from ..reading.documents import fetch_filtered, projection_of
from ..reading.schema import slice_query, stored_path
from ..reading.values import Document, dig
from ..reading.views import samples_in_view
from .cameras import CameraReader
from .labels import LabelReader, listed
from .target import Target

NO_OUTPUT = "frames passed over because the field is None"
BROKEN = "broken boxes skipped"
NO_CAMERA = "frames without the camera's detections or calibration"

_CAMERA_BATCH = 200


@dataclass(eq=False)
class StoredFrame:
    """A sample, or a frame of a video, with its labels as they were read."""

    sample_id: ObjectId
    document: Document
    number: int  # from 0 within a scene; in a video, FiftyOne's frame number
    time_s: float
    in_view: bool
    labels: list[Document] | None  # None where the field is None
    hidden: list[bool]  # by the view, for each label
    input: dict[str, Any]
    pose: Array | None = None
    camera: Camera | None = None
    positions: list[int] = field(default_factory=list)  # in `labels`, of each row of the output

    @property
    def last_modified_at(self) -> datetime | None:
        return self.document.get("last_modified_at")

    def label(self, row: int) -> Document:
        assert self.labels is not None
        return self.labels[self.positions[row]]


@dataclass(frozen=True)
class StoredSequence:
    name: str
    sequential: bool  # False for a batch of unrelated frames
    fetch: Callable[[list[str]], Iterator[StoredFrame]]


class Sequences:
    """Plans the reading, and refuses bad input, on being made."""

    def __init__(
        self,
        samples: SampleCollection,
        target: Target,
        layout: Layout,
        reader: LabelReader,
        input_fields: Sequence[str] = (),
    ) -> None:
        self.target, self.reader = target, reader
        self.cameras: CameraReader | None = None
        self.counts: Counter[str] = Counter()
        self.notes: list[str] = []
        self._samples, self._inputs = samples, _input_fields(target, input_fields)
        self.layout = replace(layout, pred_fields=(target.field,), group_slice=target.group_slice)
        self.all = self._plan_videos() if target.in_video else self._plan_scenes()
        for name in reader.attributes:
            if not any(target.holds({path: {"$exists": True}}) for path in (name, f"attributes.{name}")):
                self.notes.append(f"No label in {target.field!r} has the attribute {name!r}.")

    def frames(
        self, sequence: StoredSequence, paths: Sequence[str]
    ) -> Iterator[tuple[StoredFrame, Outputs | None]]:
        """Its frames in order, with these further paths, and each one's output unless its field is None."""
        target = self.target
        wanted = [*paths, "filepath", "last_modified_at", *(stored for stored, _ in self._inputs.values())]
        wanted += [f"{target.labels_path}.{name}" for name in self.reader.names]
        frames = sequence.fetch(wanted + (self.cameras.lidar_paths if self.cameras else []))
        while batch := list(islice(frames, _CAMERA_BATCH)):
            cameras = self.cameras.read([(f.document, f.pose) for f in batch]) if self.cameras else None
            for slot, frame in enumerate(batch):
                if cameras is not None:
                    frame.camera = cameras[slot]
                    self.counts[NO_CAMERA] += frame.in_view and frame.camera is None
                yield frame, self._complete(frame)

    def _complete(self, frame: StoredFrame) -> Outputs | None:
        for name, (stored, declared) in self._inputs.items():
            value = dig(frame.document, stored)
            frame.input[name] = None if value is None else declared.to_python(value)
        if self.layout.in_world:
            frame.pose = np.eye(4)
        if frame.labels is None:
            self.counts[NO_OUTPUT] += frame.in_view
            return None
        hidden = frame.hidden if frame.in_view else None
        output, frame.positions = self.reader.read(frame.labels, self.target.dimensions, hidden)
        if frame.in_view and (lost := len(frame.labels) - len(frame.positions)):
            self.counts[BROKEN] += lost - int(self.reader.too_weak(frame.labels).sum())
        return output

    def _plan_scenes(self) -> list[StoredSequence]:
        plan = plan_scenes(self._samples, self.layout, Contents(self.target.dimensions))
        self.layout, self.notes, self.counts = plan.layout, plan.notes, plan.counts
        return [StoredSequence(p.name, p.sequential, partial(self._scene_frames, p)) for p in plan.scenes]

    def _scene_frames(self, piece: ScenePlan, paths: list[str]) -> Iterator[StoredFrame]:
        collection, poses = self.target.collection, {}
        if piece.layout.pose_field and self.target.dimensions == 3:
            placed = read_frames(collection, piece)
            if placed.world_from_frame is not None:
                poses = dict(zip(placed.sample_id, placed.world_from_frame, strict=True))
        visible = self._visible_in_scene(piece)
        for row, document in fetch_frames(collection, piece, paths):
            sample_id, labels = document["_id"], self._labels(document)
            hidden = [
                visible is not None and (sample_id, label.get("_id")) not in visible for label in labels or ()
            ]
            given = {"sample_id": str(sample_id), "filepath": document.get("filepath")}
            time_s, in_view = float(piece.time_s[row]), bool(piece.in_view[row])
            yield StoredFrame(
                sample_id, document, row, time_s, in_view, labels, hidden, given, poses.get(str(sample_id))
            )

    def _visible_in_scene(self, piece: ScenePlan) -> set[tuple[ObjectId, Any]] | None:
        if not piece.stages.filters:
            return None
        documents = fetch_filtered(self.target.collection, piece, {f"{self.target.labels_path}._id": True})
        return {
            (found["_id"], label.get("_id")) for found in documents for label in self._labels(found) or ()
        }

    def _plan_videos(self) -> list[StoredSequence]:
        layout, dataset = self.layout, self.target.dataset
        if given := [name for name in ("scene_field", "time_field", "pose_field") if getattr(layout, name)]:
            raise FixyError(
                f"A video is a sequence of its own, timed by its frame rate: leave out {given[0]}"
            )
        chosen, sequences = samples_in_view(self._samples.view(), layout.group_slice), []
        query = slice_query(dataset, layout.group_slice)
        for video in dataset._sample_collection.find(
            query, ["filepath", "metadata.frame_rate"], sort=[("_id", 1)]
        ):
            if chosen is None or video["_id"] in chosen:
                fps = layout.fps or dig(video, "metadata.frame_rate")
                if not fps or not 0 < fps < math.inf:
                    raise FixyError(
                        f"The frame rate of {video['filepath']!r} is not known. "
                        "Call dataset.compute_metadata(), or pass fps"
                    )
                name = f"{os.path.basename(video['filepath'])} ({str(video['_id'])[-6:]})"
                sequences.append(StoredSequence(name, True, partial(self._video_frames, video, fps)))
        if not sequences:
            raise FixyError("The view is empty: it has no videos")
        self.layout = replace(layout, fps=None)  # which otherwise says that a time field holds frame numbers
        return sequences

    def _video_frames(self, video: Document, fps: float, paths: list[str]) -> Iterator[StoredFrame]:
        projection = projection_of([*paths, "frame_number"])
        shown = self._shown_in_video(video["_id"], projection)
        found = self.target.collection.find(
            {"_sample_id": video["_id"]}, projection, sort=[("frame_number", 1)]
        )
        for document in found:
            labels, number = self._labels(document), document["frame_number"]
            hidden = [False] * len(labels or ())
            if shown is not None and labels:
                visible = shown.get(document["_id"], {})
                hidden = [label.get("_id") not in visible for label in labels]
                labels = [visible.get(label.get("_id"), label) for label in labels]
            given = {"sample_id": str(video["_id"]), "filepath": video["filepath"], "frame_number": number}
            in_view = shown is None or document["_id"] in shown
            yield StoredFrame(
                video["_id"], document, number, (number - 1) / fps, in_view, labels, hidden, given
            )

    def _shown_in_video(
        self, video_id: ObjectId, projection: Document
    ) -> dict[Any, dict[Any, Document]] | None:
        """By frame and label id, the labels as the view shows them. None if it leaves frames alone."""
        view = self._samples.view()
        if not view._needs_frames():
            return None
        if view.media_type == "group":
            view = view.select_group_slices(self.layout.group_slice)
        view = make_optimized_select_view(view, [str(video_id)])
        frames = view._aggregate(frames_only=True, post_pipeline=[{"$project": projection}])
        return {
            frame["_id"]: {label.get("_id"): label for label in self._labels(frame) or ()} for frame in frames
        }

    def _labels(self, document: Document) -> list[Document] | None:
        return listed(dig(document, self.target.path), self.target.list_name)


def _input_fields(target: Target, names: Sequence[str]) -> dict[str, tuple[str, fo.Field]]:
    """By name, where each is stored and how it is declared."""
    found = {}
    for name in [names] if isinstance(names, str) else names:
        path = f"frames.{name}" if target.in_video else name
        if (declared := target.dataset.get_field(path)) is None:
            raise FixyError(f"input_fields names {path!r}, and the dataset has no such field")
        found[name] = name if target.in_video else stored_path(target.dataset, name), declared
    return found
