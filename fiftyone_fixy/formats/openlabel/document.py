"""One OpenLABEL file: its frames, the transforms among its coordinate systems, and its objects' data."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ...geometry import SE3, NDArrayFloat
from ..axes import Y_FORWARD
from ..cameras import rigid
from ..json_files import Json, finite, read_json, reading, text
from ..recording import MAX_FRAMES, distinct
from . import tumtraf

ATTRIBUTE_KINDS = ("boolean", "num", "text", "vec")
CUBOID_EULER_ORDER = "xyz"  # about the fixed axes: yaw, then pitch, then roll about the box's own
_SAMPLED_FRAMES = 50
HEADING_AXIS = "cuboid_heading_axis"  # in the metadata of the files that we make
STREAM_ATTRIBUTES = ("stream", "sensor_id")  # by which Kognic and TUMTraf name a shape's sensor


class Element(NamedTuple):
    """A cuboid or a bbox of one object in one frame."""

    uid: str  # the object's
    source_id: str
    data: Json
    system: str | None  # its coordinate system, where that is stated
    static: bool  # it is written once, with the object, for all its frames


@dataclass(frozen=True)
class OpenLabelFile:
    path: Path
    content: Json  # the whole file, in the standard's form
    as_delivered: Json | None = None  # where that is TUMTraf's form

    @classmethod
    def load(cls, path: Path, number: int | None = None) -> "OpenLabelFile | None":
        """None for other JSON, such as the schema. `number` replaces that of a TUMTraf file's one frame."""
        content = read_json(path)
        if not isinstance(content, dict) or "openlabel" not in content:
            return None
        with reading(path):
            if tumtraf.is_tumtraf(content):
                return cls(path, tumtraf.to_standard(content, number), content)
        return cls(path, content)

    @property
    def to_write(self) -> Json:
        return tumtraf.from_standard(self.content, self.as_delivered) if self.as_delivered else self.content

    def section(self, name: str) -> Any:
        return self.content["openlabel"].get(name) or {}

    @cached_property
    def frames(self) -> dict[int, Json]:
        """By number. Those in `frame_intervals` need no entry, and a file without any is one frame."""
        with reading(self.path):
            listed = {int(number): frame for number, frame in self.section("frames").items()}
            if not listed:
                spans = [(s["frame_start"], s["frame_end"] + 1) for s in self.section("frame_intervals")]
                if sum(end - start for start, end in spans) > MAX_FRAMES:
                    raise ValueError(f"at most {MAX_FRAMES} frames can be read")
                listed = {number: {} for span in spans or [(0, 1)] for number in range(*span)}
        return dict(sorted(listed.items()))

    def properties(self, frame: int) -> Json:
        return self.frames[frame].get("frame_properties") or {}

    def stream(self, name: str, frame: int) -> Json:
        """What the frame says about a stream. Its properties are laid over those of the whole file."""
        whole = self.section("streams").get(name, {})
        own = (self.properties(frame).get("streams") or {}).get(name, {})
        merged = (whole.get("stream_properties") or {}) | (own.get("stream_properties") or {})
        uri = own.get("uri") or (whole.get("uri") if len(self.frames) == 1 else None)
        return {"uri": uri, "stream_properties": merged}

    def streams_of_type(self, kind: str) -> list[str]:
        return [name for name, stream in self.section("streams").items() if stream.get("type") == kind]

    def elements(self, frame: int, kind: str) -> Iterator[Element]:
        """The cuboids or bboxes of a frame. An object's static ones hold where it has none of its own."""
        listed = self.frames[frame].get("objects") or {}
        for uid in dict.fromkeys([*listed, *self._with_static_data]):
            if uid not in self.section("objects"):
                raise ValueError(f"the object {uid} is not in 'objects'")
            owner = self.section("objects")[uid]
            found = object_data(listed.get(uid), kind)
            static = not found and (uid in listed or _spans(owner, frame))
            for position, data in enumerate(object_data(owner, kind) if static else found):
                if data["val"] is not None:
                    system = data.get("coordinate_system") or owner.get("coordinate_system") or None
                    yield Element(uid, str(data.get("uid") or f"{uid}/{position}"), data, system, static)

    def cuboids(self, frame: int, system: str | None) -> list[Element]:
        """A cuboid that is given in several coordinate systems is taken once, in `system` if it can be."""
        by_object = defaultdict(list)
        for element in self.elements(frame, "cuboid"):
            by_object[element.uid].append(element._replace(system=element.system or system))
        taken = []
        for own in by_object.values():
            best = system if any(element.system == system for element in own) else own[0].system
            taken += [element for element in own if element.system == best]
        ids = distinct(element.source_id for element in taken)
        return [element._replace(source_id=next(ids)) for element in taken]

    def attributes(self, frame: int, element: Element) -> Json:
        """The object's, then those that it has in this frame, then the element's own."""
        in_frame = (self.frames[frame].get("objects") or {}).get(element.uid) or {}
        holders = [self.section("objects")[element.uid].get("object_data"), in_frame.get("object_data")]
        return {
            text(entry.get("name") or kind, "an attribute's name"): entry["val"]
            for holder in (*holders, element.data.get("attributes"))
            for kind in ATTRIBUTE_KINDS
            for entry in (holder or {}).get(kind) or ()
            # A vec in a coordinate system is a shape, such as the points of a segmentation.
            if not (kind == "vec" and "coordinate_system" in entry)
        }

    def cuboid_sizes(self) -> NDArrayFloat:
        """(n, 3) of the cuboids in a sample of the frames, as they are written."""
        sizes = []
        for frame in list(self.frames)[:: len(self.frames) // _SAMPLED_FRAMES + 1]:
            with reading(f"{self.path}, frame {frame}"):
                sizes += [each.data["val"][-3:] for each in self.elements(frame, "cuboid")]
        with reading(self.path):
            return np.array([size for size in sizes if len(size) == 3], float).reshape(-1, 3)

    def transforms(self, frame: int) -> dict[tuple[str, str], SE3]:
        """Those of one frame, by target and source."""
        listed = (self.properties(frame).get("transforms") or {}).values()
        return {(entry["dst"], entry["src"]): _transform(entry["transform_src_to_dst"]) for entry in listed}

    def placed_in(self, system: str | None, frame: int) -> dict[str | None, SE3]:
        """`system` from each coordinate system that a chain of transforms links to it, nearest first."""
        own = self.transforms(frame)
        links = {pair: pose for pair, pose in self._poses.items() if pair[::-1] not in own} | own
        placed, reached = {system: SE3.identity()}, [system]
        for near in reached:
            for (target, source), pose in links.items():
                if near in (target, source) and (far := source if near == target else target) not in placed:
                    placed[far] = placed[near] @ (pose if near == target else pose.inverse())
                    reached.append(far)
        return placed

    @cached_property
    def _poses(self) -> dict[tuple[str, str], SE3]:
        return {
            (system["parent"], name): _transform(system["pose_wrt_parent"])
            for name, system in self.section("coordinate_systems").items()
            if system.get("parent") and system.get("pose_wrt_parent")
        }

    @cached_property
    def _with_static_data(self) -> list[str]:
        objects = self.section("objects").items()
        return [uid for uid, owner in objects if object_data(owner, "cuboid") or object_data(owner, "bbox")]


def object_data(holder: Json | None, kind: str) -> list[Json]:
    return ((holder or {}).get("object_data") or {}).get(kind) or []


def own_attributes(data: Json) -> Json:
    """Those of a cuboid or bbox itself."""
    listed = data.get("attributes") or {}
    return {entry.get("name"): entry["val"] for kind in ATTRIBUTE_KINDS for entry in listed.get(kind) or ()}


def cuboid_pose(values: Any, y_forward: bool) -> tuple[SE3, NDArrayFloat]:
    """Its pose and its (3,) size, from 9 values with Euler angles or 10 with a quaternion."""
    numbers = finite(values, 9, 10)
    angles = numbers[3:-3]
    turn = Rotation.from_quat(angles) if len(angles) == 4 else Rotation.from_euler(CUBOID_EULER_ORDER, angles)
    turn, size = (turn * Y_FORWARD, numbers[[-2, -3, -1]]) if y_forward else (turn, numbers[-3:])
    return SE3.from_rotation(turn.as_matrix(), numbers[:3]), size


def _spans(owner: Json, frame: int) -> bool:
    spans = owner.get("frame_intervals")
    return not spans or any(span["frame_start"] <= frame <= span["frame_end"] for span in spans)


def _transform(data: Json) -> SE3:
    if "matrix4x4" in data:
        return rigid(finite(data["matrix4x4"], 16).reshape(4, 4))
    shift = finite(data["translation"], 3)
    if "quaternion" in data:
        return SE3.from_quaternion(finite(data["quaternion"], 4), shift)
    turn = Rotation.from_euler(data.get("sequence", "ZYX").upper(), finite(data["euler_angles"], 3))
    return SE3.from_rotation(np.asarray(turn.as_matrix()), shift)
