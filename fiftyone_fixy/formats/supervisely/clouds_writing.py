"""Projects of single clouds: imported ones with their figures edited, or new ones for CVAT."""

import json
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import PurePosixPath
from typing import Any

from ...dataset.cuboids import Cuboid
from ...dataset.labels_out import LabelledFrame
from ...dataset.source_copy import SUSPECT
from ..axes import Axes
from ..cvat_attributes import (
    KEY_FRAME,
    LABEL_SPECS,
    TRACK,
    label_specs,
    to_text,
    travelling_attributes,
    travelling_label,
)
from ..edits import SceneEdits, attributes_of
from ..folder_writing import (
    added_by_frame,
    delivered_file,
    files_in,
    new_key_frames,
    pcd_of,
    track_name,
    track_names,
)
from ..frame_names import frame_stems
from ..json_files import Json, read_json
from ..output import Output
from ..recording import attribute_name
from .annotation import CUBOID, cuboid_figures, given_tags, object_id, owned_by
from .clouds import ANNOTATIONS, CLOUDS, CVAT_AXES, CVATS_DATASET, is_track
from .meta import KEY_IDS, META, ProjectMeta


def write_cloud_projects(scenes: Iterable[SceneEdits], output: Output) -> None:
    """A scene goes back into its folder. One that came in a zip file, or is new, gets a zip file for CVAT."""
    projects: dict[PurePosixPath, _Project] = {}  # by folder, as several scenes may share one
    new = ProjectMeta("point_clouds")  # what the labels of a CVAT project for the new scenes must be
    for edits in scenes:
        if edits.source and not edits.source.notes["zipped"] and output.suffix != ".zip":
            folder = PurePosixPath(edits.source.notes["folder"])
            project = projects.setdefault(folder.parent, _Project(edits))
            with files_in(output, str(folder)) as put:
                for name, content in _Dataset(edits, project).files(with_clouds=False):
                    put(name, content)
            continue
        with files_in(output, output.name_for(edits.scene.name), zipped=True) as put:
            project = _Project(edits)
            for name, content in _Dataset(edits, project).files(output.with_clouds and not edits.source):
                put(f"{CVATS_DATASET}/{name}", content)
            for name, content in project.files():
                put(name, content)
            if output.suffix == ".zip":  # so nothing can lie beside it
                put(LABEL_SPECS, _label_specs(project.meta))
            new.merge(project.meta.content)
    for folder, project in projects.items():
        with files_in(output, str(folder)) as put:
            for name, content in project.files():
                put(name, content)
    if new.content["classes"] and output.suffix != ".zip":
        output.path(LABEL_SPECS).write_bytes(_label_specs(new))


def _encoded(content: Any) -> bytes:
    return json.dumps(content).encode()


def _label_specs(meta: ProjectMeta) -> bytes:
    tags = [tag["name"] for tag in meta.content["tags"] if tag.get("applicable_type") != "imagesOnly"]
    return label_specs([each["title"] for each in meta.content["classes"]], [*tags, SUSPECT])


class _Project:
    """The files that a project's datasets share."""

    def __init__(self, edits: SceneEdits) -> None:
        self.meta = ProjectMeta("point_clouds")
        self.meta.merge(read_json(path) if (path := delivered_file(edits, f"../{META}")) else {})
        self.ids: Json = {} if edits.source else {"tags": {}, "objects": {}, "figures": {}, "videos": {}}
        self.ids |= read_json(path) if (path := delivered_file(edits, f"../{KEY_IDS}")) else {}
        self._unused: dict[str, Iterator[int]] = {}

    def number(self, kind: str, key: str) -> None:
        """Datumaro needs a number for each key."""
        if kind in self.ids and key not in self.ids[kind]:
            if kind not in self._unused:
                self._unused[kind] = count(max(self.ids[kind].values(), default=-1) + 1)
            self.ids[kind][key] = next(self._unused[kind])

    def files(self) -> Iterator[tuple[str, bytes]]:
        yield META, _encoded(self.meta.content)
        if self.ids:
            yield KEY_IDS, _encoded(self.ids)


class _Dataset:
    def __init__(self, edits: SceneEdits, project: _Project) -> None:
        new: Json = {"by_cvat": True, "named_tracks": True, "axes": CVAT_AXES}
        notes = edits.source.notes if edits.source else new
        self._edits, self._project, self._meta = edits, project, project.meta
        self._by_cvat, self._named_tracks = notes["by_cvat"], notes["named_tracks"]
        self._axes = Axes(*notes["axes"])
        self._names, self._key_frames = track_names(edits, one_class=True), new_key_frames(edits)
        self._keys: dict[str | None, str] = {}  # each track's object

    def files(self, with_clouds: bool) -> Iterator[tuple[str, bytes]]:
        edits, added = self._edits, added_by_frame(self._edits)
        frames = edits.scene.frames
        if edits.source:
            known = {frame.number: frame for frame in frames}
            clouds = {int(number): cloud for number, cloud in edits.source.notes["frames"].items()}
            frames = [known.get(number) or LabelledFrame(number, None) for number in clouds]
        else:
            clouds = {f.number: f"{stem}.pcd" for f, stem in zip(frames, frame_stems(frames), strict=True)}
        contents = {number: self._content(cloud) for number, cloud in clouds.items()}
        for number, content in contents.items():
            owners = {object_id(record): record for record in content["objects"]}
            for source_id, figure in cuboid_figures(content):
                if is_track(content, owners[key := object_id(figure, of_figure=True)]):
                    self._keys.setdefault(track_name(edits.before[number, source_id]), key)
        for frame in frames:
            self._edit(frame.number, contents[frame.number], added[frame.number])
            yield f"{ANNOTATIONS}/{clouds[frame.number]}.json", _encoded(contents.pop(frame.number))
            if with_clouds:
                yield f"{CLOUDS}/{clouds[frame.number]}", pcd_of(frame)

    def _content(self, cloud: str) -> Json:
        if path := delivered_file(self._edits, f"{ANNOTATIONS}/{cloud}.json"):
            return dict(read_json(path))
        self._project.number("videos", key := self._new_key("cloud", cloud))
        return {"description": "", "key": key, "tags": [], "objects": [], "figures": []}

    def _new_key(self, *parts: object) -> str:
        key = self._edits.new_id(*parts)
        return str(key) if self._by_cvat else key.hex

    def _edit(self, number: int, content: Json, added: list[Cuboid]) -> None:
        owners = {object_id(record): record for record in content["objects"]}
        used = {object_id(figure, of_figure=True) for figure in content["figures"]}
        moving: list[tuple[Json, Cuboid | None, Cuboid]] = []
        for source_id, figure in list(cuboid_figures(content)):
            old, new = self._edits.before[number, source_id], self._edits.after.get((number, source_id))
            if new is None:
                content["figures"] = [other for other in content["figures"] if other is not figure]
                self._project.ids.get("figures", {}).pop(source_id, None)
            elif track_name(old) != self._names[new]:
                moving.append((figure, old, new))
            else:
                owner = owners[object_id(figure, of_figure=True)]
                self._axes.describe(figure["geometry"], "dimensions", old, new)
                had, has = self._attributes(old), self._attributes(new)
                tags = {name: has.get(name) for name in had | has if had.get(name) != has.get(name)}
                if (number, source_id) in self._key_frames and given_tags(owner, {}, None).get(KEY_FRAME):
                    tags[KEY_FRAME] = True
                self._describe(owner, figure, new, tags)
        for position, box in enumerate(added):
            figure = {"key": self._new_key("figure", number, position, box.centre), "geometryType": CUBOID}
            content["figures"].append(figure)
            moving.append((figure, None, box))
        for figure, was, box in moving:
            self._axes.describe(figure.setdefault("geometry", {}), "dimensions", was, box)
            self._give_object(figure, box, owners)
        emptied = used - {object_id(figure, of_figure=True) for figure in content["figures"]}
        content["objects"] = [record for key, record in owners.items() if key not in emptied]

    def _give_object(self, figure: Json, box: Cuboid, owners: dict[str, Json]) -> None:
        """That of its track. A frame's file says what each object is in that frame."""
        name = self._names[box]
        key = (
            self._keys.setdefault(name, self._new_key("track", name))
            if name
            else self._new_key(figure["key"])
        )
        owner = owners.setdefault(key, {"key": key, "classTitle": None, "tags": []})
        owned_by(figure, owner)
        tags = dict.fromkeys(attribute_name(tag, "cvat") for tag in given_tags(owner, {}, None))
        tags |= self._attributes(box)
        if self._by_cvat:
            self._project.number("objects", key)
            self._project.number("figures", figure["key"])
            tags |= {KEY_FRAME: True} if name else {}
        self._describe(owner, figure, box, tags | ({TRACK: name or ""} if self._named_tracks else {}))

    def _attributes(self, box: Cuboid) -> Json:
        return travelling_attributes(box) if self._by_cvat else attributes_of(box)

    def _describe(self, owner: Json, figure: Json, box: Cuboid, tags: Json) -> None:
        """Sets the class and these tags. None removes one."""
        if owner["classTitle"] != (label := travelling_label(box) if self._by_cvat else box.label):
            owner["classTitle"] = label
            for record in (owner, figure):
                record.pop("classId", None)
            self._meta.declare_class(box.label)
            self._meta.declare_class(label)
        if not self._by_cvat and (labeller := tags.pop("labeller", None)):
            figure["labelerLogin"] = str(labeller)
        prefix = "cvat" if self._by_cvat else "supervisely"
        for record in (record for record in (owner, figure) if tags and record.get("tags")):
            record["tags"] = [
                tag for tag in record["tags"] if tags.keys().isdisjoint(_spellings(tag, prefix))
            ]
        for name, value in tags.items():
            if value is not None and (self._by_cvat or value is not False):
                encode = (str if name == TRACK else to_text) if self._by_cvat else None
                owner["tags"] = [*(owner.get("tags") or ()), self._meta.tag(name, value, encode)]


def _spellings(tag: Json | str, prefix: str) -> set[str]:
    name = tag if isinstance(tag, str) else tag["name"]
    return {name, attribute_name(name, prefix)}
