"""OpenLABEL files: imported ones with their cuboids edited, or new ones."""

import copy
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import count, groupby
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

from scipy.spatial.transform import Rotation

from ...dataset.cuboids import Cuboid
from ...dataset.labels_out import LabelledScene
from ..axes import Y_FORWARD
from ..edits import Place, SceneEdits, attributes_of, changed_attributes, unless_close
from ..folder_writing import added_by_frame, new_key_frames
from ..json_files import Json
from ..output import Output
from ..recording import attribute_name, stored_attributes
from .document import (
    ATTRIBUTE_KINDS,
    CUBOID_EULER_ORDER,
    HEADING_AXIS,
    STREAM_ATTRIBUTES,
    Element,
    OpenLabelFile,
    object_data,
    own_attributes,
)
from .projections import Projections

_LIDAR, _WORLD = "lidar", "odom"
_KINDS = {bool: "boolean", str: "text", list: "vec"}
_INTERPOLATED = "interpolated"  # Kognic works out such a cuboid again, whatever its values


def write_openlabel(scenes: Iterable[SceneEdits], output: Output) -> None:
    for edits in scenes:
        if edits.source is None:
            name = f"{output.name_for(edits.scene.name)}.json"
            files, system = {name: OpenLabelFile(Path(name), _new_content(edits.scene))}, _LIDAR
        else:
            numbers, system = edits.source.notes.get("numbers", {}), edits.source.notes["system"]
            loaded = (
                (name, OpenLabelFile.load(path, numbers.get(name)))
                for name, path in edits.source.files.items()
            )
            files = {name: file for name, file in loaded if file}
        existing = [uid for file in files.values() for uid in file.section("objects")]
        uids = _uids(edits, existing, one_class=len(files) == 1)  # else each frame's file gives the class
        projections = Projections(list(files.values()), system, edits)
        changes = _Changes(edits, uids, added_by_frame(edits), new_key_frames(edits), _usual_streams(edits))
        for name, file in files.items():
            y_forward = bool(edits.source and edits.source.notes.get("y_forward"))
            _FileEditor(file, system, y_forward, projections).edit(changes)
            output.write_json(name, file.to_write)


class _Changes(NamedTuple):
    edits: SceneEdits
    uids: dict[Cuboid, str]
    added: dict[int, list[Cuboid]]
    key_frames: set[Place]
    streams: Json  # the attributes by which most cuboids name their sensor


def _usual_streams(edits: SceneEdits) -> Json:
    boxes = edits.before.values()
    named = Counter(
        (n, str(box.attributes[n])) for box in boxes for n in STREAM_ATTRIBUTES if n in box.attributes
    )
    return dict(pair for pair, _ in named.most_common(1))


def _uids(edits: SceneEdits, existing: list[str], one_class: bool) -> dict[Cuboid, str]:
    """The standard allows whole numbers and UUIDs. New ones are of the kind that the file has."""
    numbered = existing and all(re.fullmatch(r"-?\d+", uid) for uid in existing)
    unused = count(max(map(int, existing)) + 1 if numbered else 0)

    def adopt(name: str) -> str | None:
        if re.fullmatch(r"[0-9a-f]{32}", name.replace("-", "").lower()):
            return str(UUID(name))
        return name if name.isascii() and name.isdecimal() else None

    return edits.object_ids(adopt, lambda new: str(next(unused) if numbered else new), one_class)


def _new_content(scene: LabelledScene) -> Json:
    systems: Json = {_LIDAR: {"type": "sensor_cs", "parent": "", "children": []}}
    frames = {}
    for frame in scene.frames:
        properties: Json = {"timestamp": frame.time_s}
        if frame.file_name:
            properties["streams"] = {_LIDAR: {"uri": frame.file_name}}
        if pose := frame.world_from_frame:
            matrix = {"matrix4x4": pose.matrix.ravel().tolist()}
            link = {"src": _LIDAR, "dst": _WORLD, "transform_src_to_dst": matrix}
            properties["transforms"] = {f"{_LIDAR}_to_{_WORLD}": link}
            systems[_WORLD] = {"type": "scene_cs", "parent": "", "children": [_LIDAR]}
            systems[_LIDAR]["parent"] = _WORLD
        frames[str(frame.number)] = {"frame_properties": properties}
    metadata = {"schema_version": "1.0.0", "name": scene.name, HEADING_AXIS: "x"}
    content = {"metadata": metadata, "coordinate_systems": systems}
    content |= {"streams": {_LIDAR: {"type": "lidar"}}, "objects": {}, "frames": frames}
    return {"openlabel": content | {"frame_intervals": _intervals(frame.number for frame in scene.frames)}}


def _intervals(frames: Iterable[int]) -> list[Json]:
    runs = [
        [n for _, n in run]
        for _, run in groupby(enumerate(sorted(set(frames))), lambda pair: pair[1] - pair[0])
    ]
    return [{"frame_start": run[0], "frame_end": run[-1]} for run in runs]


class _FileEditor:
    def __init__(
        self, file: OpenLabelFile, system: str | None, y_forward: bool, projections: Projections
    ) -> None:
        self._file, self._system, self._root = file, system, file.content["openlabel"]
        self._y_forward, self._projections = y_forward, projections
        self._is_new = not file.section("objects") and not file.section("metadata").get("annotator")
        self._relisted: set[str] = set()  # the objects that gained or lost a cuboid

    def edit(self, changes: _Changes) -> None:
        edits, uids = changes.edits, changes.uids
        added = [(frame, box) for frame in self._file.frames for box in changes.added.get(frame, ())]
        edited = {uids[box] for _, box in added}
        for _, element, new in self._edited(edits, uids):
            edited |= {element.uid, uids[new] if new else element.uid}
        for uid in edited & self._file.section("objects").keys():
            self._write_static_cuboids_in_frames(uid)

        delivered = [(n, each) for n in self._file.frames for each in self._file.cuboids(n, self._system)]
        drawn: list[tuple[int, Cuboid]] = []  # the boxes whose projections are out of date
        for frame, element, new in self._edited(edits, uids):
            old = edits.before[frame, element.source_id]
            if new is None or uids[new] != element.uid or old.shape != new.shape:
                self._drop_copies(frame, element)
                self._projections.erase(self._data_in(frame, element.uid))
                drawn += [(frame, new)] if new else []
            if new is None or uids[new] != element.uid:
                self._remove(frame, element)
            if new is not None:
                self._describe(frame, element, uids[new], old, new)
        for frame, box in added:
            data: Json = {"name": "box3D", "val": [float("inf")] * 10}
            self._describe(frame, Element("", "", data, self._system, False), uids[box], None, box)
            if changes.streams:
                own = (edits.nearest_imported(frame, box) or box).attributes
                streams = {name: own.get(name, usual) for name, usual in changes.streams.items()}
                self._set_attributes(frame, Element(uids[box], "", data, None, False), streams)
            if box.attributes.get(_INTERPOLATED):
                self._make_key_frame(data)
        for frame, box in [*drawn, *added] if self._projections else ():
            self._projections.draw(self._data_in(frame, uids[box]), frame, box)
            self._relisted.add(uids[box])
        for data in (own.data for frame, own in delivered if (frame, own.source_id) in changes.key_frames):
            self._make_key_frame(data)
        self._relist()

    def _make_key_frame(self, data: Json) -> None:
        if own_attributes(data).get(_INTERPOLATED):
            for entry in data["attributes"].get("boolean") or ():
                entry["val"] = entry["val"] and entry.get("name") != _INTERPOLATED

    def _edited(self, edits: SceneEdits, uids: dict[Cuboid, str]) -> list[tuple[int, Element, Cuboid | None]]:
        """Each cuboid of the file that has to change, with what it becomes."""
        return [
            (frame, element, new)
            for frame in self._file.frames
            for element in self._file.cuboids(frame, self._system)
            if (new := edits.after.get(place := (frame, element.source_id))) is None
            or uids[new] != element.uid
            or edits.is_changed(place)
        ]

    def _data_in(self, frame: int, uid: str) -> Json:
        """An object's data in a frame, made if it has none."""
        if not self._root.get("frames"):  # they were only implied
            self._root["frames"] = {str(number): implied for number, implied in self._file.frames.items()}
        entry = self._file.frames[frame].setdefault("objects", {}).setdefault(uid, {})
        data: Json = entry.setdefault("object_data", {})
        return data

    def _write_static_cuboids_in_frames(self, uid: str) -> None:
        owner = self._root["objects"][uid]
        if static := object_data(owner, "cuboid"):
            for frame in self._file.frames:
                if any(each.uid == uid and each.static for each in self._file.elements(frame, "cuboid")):
                    self._data_in(frame, uid)["cuboid"] = copy.deepcopy(static)
            del owner["object_data"]["cuboid"]
            self._relisted.add(uid)

    def _drop_copies(self, frame: int, element: Element) -> None:
        """The same cuboid in other coordinate systems would contradict the edit."""
        data, owner = self._data_in(frame, element.uid), self._root["objects"][element.uid]
        usual = owner.get("coordinate_system") or self._system
        kept = [c for c in data["cuboid"] if (c.get("coordinate_system") or usual) == element.system]
        if len(kept) < len(data["cuboid"]):
            data["cuboid"] = kept
            self._relisted.add(element.uid)

    def _remove(self, frame: int, element: Element) -> None:
        data = self._data_in(frame, element.uid)
        data["cuboid"] = [other for other in data["cuboid"] if other is not element.data]
        if not data["cuboid"]:
            del data["cuboid"]
        if not _has_shapes(data):
            del self._file.frames[frame]["objects"][element.uid]
        self._relisted.add(element.uid)

    def _describe(self, frame: int, element: Element, uid: str, old: Cuboid | None, new: Cuboid) -> None:
        """Writes what differs from the old box, and gives the cuboid to the object `uid`."""
        owner = self._root.setdefault("objects", {}).setdefault(
            uid, {"name": f"{new.label}_{uid}", "type": ""}
        )
        owner["type"], data, wanted = new.label, element.data, changed_attributes(old, new)
        if uid != element.uid:
            siblings = self._data_in(frame, uid).setdefault("cuboid", [])
            data["name"] += f"_{len(siblings)}" if any(c["name"] == data["name"] for c in siblings) else ""
            data |= {"coordinate_system": element.system} if element.system else {}
            siblings.append(data)
            wanted = attributes_of(new) | wanted
            self._relisted.add(uid)
        if old is None and not self._y_forward:  # the usual case in a conversion, which must be quick
            data["val"] = [*new.centre, *new.quaternion, *new.size]
        elif old is None or old.shape != new.shape:
            pose = new.pose
            if element.system != self._system:
                pose = self._file.placed_in(self._system, frame)[element.system].inverse() @ pose
            turn, size, values = Rotation.from_matrix(pose.rotation), new.size, data["val"]
            if self._y_forward:
                turn, size = turn * Y_FORWARD.inv(), (size[1], size[0], size[2])
            angles = turn.as_quat() if len(values) == 10 else turn.as_euler(CUBOID_EULER_ORDER)
            angles = values[3:-3] if old and old.angles == new.angles else angles
            data["val"] = unless_close(values, [*pose.translation, *angles, *size])
        if wanted and old is None and self._is_new:  # so nothing is inherited or spelt otherwise
            own = data["attributes"] = {}
            for name, value in wanted.items():
                own.setdefault(_kind_of(value), []).append({"name": name, "val": value})
        elif wanted:
            self._set_attributes(frame, element._replace(uid=uid), wanted)

    def _set_attributes(self, frame: int, element: Element, wanted: Json) -> None:
        """On the cuboid, whose own attributes override its object's."""
        given = self._file.attributes(frame, element)
        spelling = {attribute_name(name, "openlabel"): name for name in given}
        present = {"labeller": self._file.section("metadata").get("annotator")}
        present |= stored_attributes(given, True, "openlabel")
        for stored, value in wanted.items():
            if present.get(stored) == value:
                continue
            name, own = spelling.get(stored, stored), element.data.setdefault("attributes", {})
            for holder in (own, self._data_in(frame, element.uid)) if value is None else (own,):
                for kind in holder.keys() & ATTRIBUTE_KINDS:
                    holder[kind] = [entry for entry in holder[kind] if entry.get("name") != name]
            if value is not None:
                own.setdefault(_kind_of(value), []).append({"name": name, "val": value})

    def _relist(self) -> None:
        """Brings up to date what each object says about the frames that it is in."""
        listed: dict[str, dict[int, Json]] = defaultdict(dict)
        for number, frame in self._file.frames.items():
            for uid, entry in (frame.get("objects") or {}).items():
                listed[uid][number] = (entry or {}).get("object_data") or {}
        related = {
            str(end.get("uid"))
            for relation in self._file.section("relations").values()
            for end in (*relation.get("rdf_subjects", ()), *relation.get("rdf_objects", ()))
        }
        for uid in self._relisted:
            owner = self._root["objects"][uid]
            static = owner.get("object_data") or {}
            if not listed[uid] and not _has_shapes(static) and uid not in related:
                del self._root["objects"][uid]
                continue
            if not _has_shapes(static):
                owner["frame_intervals"] = _intervals(listed[uid])
            owner["object_data_pointers"] = _pointers(
                owner.get("object_data_pointers") or {}, static, listed[uid]
            )


def _pointers(old: Json, static: Json, in_frames: dict[int, Json]) -> Json:
    names = {entry.get("name") for entries in static.values() for entry in entries}
    pointers, frames = {name: pointer for name, pointer in old.items() if name in names}, defaultdict(list)
    for number, data in in_frames.items():
        named = [(kind, entry) for kind in data for entry in data[kind] if "name" in entry]
        for kind, entry in named:
            pointer = pointers.setdefault(entry["name"], old.get(entry["name"]) or {"type": kind})
            frames[entry["name"]].append(number)
            for of_kind, attributes in (entry.get("attributes") or {}).items():
                for attribute in filter(lambda attribute: "name" in attribute, attributes):
                    pointer.setdefault("attribute_pointers", {})[attribute["name"]] = of_kind
    return pointers | {
        name: pointers[name] | {"frame_intervals": _intervals(own)} for name, own in frames.items()
    }


def _has_shapes(data: Json) -> bool:
    return any(
        kind not in ATTRIBUTE_KINDS or "coordinate_system" in entry for kind in data for entry in data[kind]
    )


def _kind_of(value: Any) -> str:
    return _KINDS.get(type(value), "num")
