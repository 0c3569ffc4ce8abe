"""A Supervisely project: imported episodes with their figures edited, or new ones."""

import json
import shutil
import zlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from pathlib import PurePath
from typing import Any
from uuid import UUID

from ...dataset.labels_out import Cuboid, LabelledFrame
from ..edits import SceneEdits, attributes_of, changed_attributes, unless_close
from ..json_files import Json, read_json
from ..output import Output
from ..recording import attribute_name
from .annotation import (
    CUBOID,
    EULER_ORDER,
    SUPERVISELY_FROM_BOX,
    cuboid_figures,
    object_id,
    tag_values,
)
from .reading import ANNOTATION, CLOUD_MAP, KEY_IDS, META

_NO_VALUE, _NUMBER, _TEXT, _CHOICE = "none", "any_number", "any_string", "oneof_string"


def write_supervisely(scenes: Iterable[SceneEdits], output: Output) -> None:
    key_ids: dict[str, Json] = defaultdict(dict)
    meta, gone = _Meta(), set()
    for edits in scenes:
        listed = False  # as the API gives it
        if edits.source is None:
            name, frames = output.name_for(edits.scene.name), edits.scene.frames
            index_of = {frame.number: index for index, frame in enumerate(frames)}
            annotation: Json = {"description": "", "key": edits.new_id().hex, "tags": [], "objects": []}
            annotation |= {"framesCount": len(frames), "frames": []}
            output.write_json(f"{name}/{CLOUD_MAP}", dict(enumerate(map(_cloud_name, frames))), indent=4)
        else:
            name, files = edits.source.notes["name"], edits.source.files
            index_of = {frame.number: frame.number for frame in edits.scene.frames}
            content = read_json(files[f"{name}/{ANNOTATION}"])
            annotation = content[0] if (listed := isinstance(content, list)) else content
            meta.merge(read_json(files[META]) if META in files else {})
            for kind, ids in (read_json(files[KEY_IDS]) if KEY_IDS in files else {}).items():
                key_ids[kind] |= ids
            if (cloud_map := f"{name}/{CLOUD_MAP}") in files:
                shutil.copyfile(files[cloud_map], output.path(cloud_map))
        gone |= _Episode(annotation, meta).edit(edits, index_of)
        output.write_json(f"{name}/{ANNOTATION}", [annotation] if listed else annotation, indent=4)
    output.write_json(META, meta.content, indent=4)
    if key_ids:
        kept = {kind: {key: n for key, n in ids.items() if key not in gone} for kind, ids in key_ids.items()}
        output.write_json(KEY_IDS, kept, indent=4)


def _cloud_name(frame: LabelledFrame) -> str:
    """The format has no times, so a name that we choose holds the frame's, in nanoseconds."""
    if frame.file_name and PurePath(frame.file_name).suffix == ".pcd":
        return frame.file_name
    return f"{frame.number:06}_{max(round(frame.time_s * 1e6), 0) * 1000:019}.pcd"


class _Meta:
    """The project's classes and tags, which gains those that an edit needs."""

    def __init__(self) -> None:
        self.content: Json = {"classes": [], "tags": [], "projectType": "point_cloud_episodes"}

    def merge(self, other: Json) -> None:
        for key, name in (("classes", "title"), ("tags", "name")):
            known = {entry[name] for entry in self.content[key]}
            self.content[key] += [entry for entry in other.get(key) or () if entry[name] not in known]
        self.content = other | self.content

    def declare_class(self, title: str) -> None:
        self.merge({"classes": [{"title": title, "shape": CUBOID, "color": _colour(title)}]})

    def tag(self, name: str, value: Any) -> Json:
        """For an attribute. A flag is a tag without a value."""
        kind = _NO_VALUE if value is True else _NUMBER if isinstance(value, int | float) else _TEXT
        text = json.dumps(value) if isinstance(value, list | bool) else str(value)
        for known in self.content["tags"]:
            if name in (known["name"], attribute_name(known["name"], "supervisely")):
                if known["value_type"] == _CHOICE and text not in known["values"]:
                    known["values"].append(text)
                if known["value_type"] in (_TEXT, _CHOICE):
                    return {"name": known["name"], "value": text}
                if known["value_type"] != kind:
                    return self.tag(f"{name}_{kind}", value)
                return {"name": known["name"]} | ({"value": value} if kind == _NUMBER else {})
        self.content["tags"].append({"name": name, "value_type": kind, "color": _colour(name)})
        return self.tag(name, value)


def _colour(name: str) -> str:
    return f"#{zlib.crc32(name.encode()) % 2**24:06X}"


class _Episode:
    def __init__(self, annotation: Json, meta: _Meta) -> None:
        self._annotation, self._meta = annotation, meta
        self._objects = {object_id(record): record for record in annotation["objects"]}
        self._frames = {int(frame["index"]): frame for frame in annotation["frames"]}
        self._figures: dict[str, list[tuple[int, Json, Cuboid]]] = defaultdict(list)  # by object
        self._edited_tags: dict[str, set[str]] = defaultdict(set)  # by object

    def edit(self, edits: SceneEdits, index_of: dict[int, int]) -> set[str]:
        """Returns the keys of the figures and objects that are gone."""
        owners, used, gone = edits.object_ids(_as_key, lambda new: new.hex), self._used_objects(), set()
        for frame in list(self._annotation["frames"]):
            index = int(frame["index"])
            for key, figure in list(cuboid_figures(frame)):
                if new := edits.after.get((index, key)):
                    self._describe(index, figure, owners[new], edits.before[index, key], new)
                else:
                    frame["figures"] = [other for other in frame["figures"] if other is not figure]
                    gone.add(key)
        for position, (labelled, box) in enumerate(edits.added):
            index = index_of[labelled.number]
            figure = {"key": edits.new_id("figure", index, owners[box], position).hex, "geometryType": CUBOID}
            if index not in self._frames:
                self._frames[index] = {"index": index, "figures": []}
                self._annotation["frames"] = [*self._annotation["frames"], self._frames[index]]
                self._annotation["frames"].sort(key=lambda frame: int(frame["index"]))
            self._frames[index].setdefault("figures", []).append(figure)
            self._describe(index, figure, owners[box], None, box)
        for key, names in self._edited_tags.items():
            for name in sorted(names):
                self._retag(key, name)
        gone |= used - self._used_objects()
        self._annotation["objects"] = [record for key, record in self._objects.items() if key not in gone]
        return gone

    def _used_objects(self) -> set[str]:
        figures = (figure for frame in self._annotation["frames"] for figure in frame.get("figures") or ())
        return {object_id(figure, of_figure=True) for figure in figures}

    def _describe(self, index: int, figure: Json, key: str, old: Cuboid | None, new: Cuboid) -> None:
        """Writes what differs from the old box."""
        owner = self._objects.setdefault(key, {"key": key, "classTitle": None, "tags": []})
        self._figures[key].append((index, figure, new))
        moves = old is None or object_id(figure, of_figure=True) != key
        if moves:
            figure.pop("objectId", None)
            figure |= {"objectKey": key} if "key" in owner else {"objectId": owner["id"]}
        if owner["classTitle"] != new.label:
            owner["classTitle"] = new.label
            for record in (owner, figure):
                record.pop("classId", None)
            self._meta.declare_class(new.label)

        geometry = figure.setdefault("geometry", {})
        if old is None or old.centre != new.centre:
            geometry["position"] = _vector(geometry.get("position"), new.centre)
        if old is None or old.angles != new.angles:
            angles = (new.turn * SUPERVISELY_FROM_BOX.inv()).as_euler(EULER_ORDER)
            geometry["rotation"] = _vector(geometry.get("rotation"), angles)
        if old is None or old.size != new.size:
            geometry["dimensions"] = _vector(geometry.get("dimensions"), [new.size[n] for n in (1, 0, 2)])

        edited = changed_attributes(old, new)
        if labeller := edited.pop("labeller", None):
            figure["labelerLogin"] = str(labeller)
        if moves or edited:
            tagged = tag_values(owner, figure, index, human=True)
            wanted = (attributes_of(new) if moves else {}) | edited
            wanted.pop("labeller", None)
            self._edited_tags[key] |= {name for name in wanted if tagged.get(name) != wanted[name]}

    def _retag(self, key: str, name: str) -> None:
        """Gives the object a tag for each run of frames in which its boxes have one value."""

        def without(record: Json) -> list[Any]:
            return [tag for tag in record["tags"] if name not in tag_values({"tags": [tag]}, {}, None, True)]

        owner, figures = self._objects[key], sorted(self._figures[key], key=lambda entry: entry[0])
        for record in (owner, *(figure for _, figure, _ in figures)):
            if record.get("tags"):
                record["tags"] = without(record)
        runs = groupby(figures, lambda entry: attributes_of(entry[2]).get(name))
        for value, run in ((value, list(run)) for value, run in runs):
            if value is not None and value is not False:
                span = {} if len(run) == len(figures) else {"frameRange": [run[0][0], run[-1][0]]}
                owner["tags"] = [*(owner.get("tags") or ()), self._meta.tag(name, value) | span]


def _as_key(name: str) -> str | None:
    try:
        return UUID(name).hex
    except ValueError:
        return None


def _vector(old: Json | None, values: Any) -> Json:
    numbers = unless_close([old[axis] for axis in "xyz"], values) if old else map(float, values)
    return (old or {}) | dict(zip("xyz", numbers, strict=True))
