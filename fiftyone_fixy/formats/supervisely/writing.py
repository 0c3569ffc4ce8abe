"""A Supervisely project: imported episodes with their figures edited, or new ones."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import PurePath
from typing import Any
from uuid import UUID

from ...dataset.cuboids import Cuboid
from ...dataset.labels_out import LabelledFrame
from ..edits import SceneEdits, attributes_of, changed_attributes
from ..folder_writing import pcd_of
from ..frame_names import timed_stems
from ..json_files import Json, read_json
from ..output import Output
from .annotation import AXES, CUBOID, cuboid_figures, object_id, owned_by, tag_values
from .clouds import CLOUDS
from .clouds_writing import write_cloud_projects
from .meta import KEY_IDS, META, ProjectMeta
from .reading import ANNOTATION, CLOUD_MAP


def write_supervisely(scenes: Iterable[SceneEdits], output: Output) -> None:
    for single_clouds, own in groupby(
        scenes, lambda edits: bool(edits.source and "frames" in edits.source.notes)
    ):
        (write_cloud_projects if single_clouds else _write_episodes)(own, output)


def _write_episodes(scenes: Iterator[SceneEdits], output: Output) -> None:
    key_ids: dict[str, Json] = defaultdict(dict)
    meta, gone = ProjectMeta("point_cloud_episodes"), set()
    for edits in scenes:
        listed = False  # as the API gives it
        if edits.source is None:
            name, frames = output.name_for(edits.scene.name), edits.scene.frames
            index_of = {frame.number: index for index, frame in enumerate(frames)}
            annotation: Json = {"description": "", "key": edits.new_id().hex, "tags": [], "objects": []}
            annotation |= {"framesCount": len(frames), "frames": []}
            clouds = _cloud_names(frames)
            output.write_json(f"{name}/{CLOUD_MAP}", dict(enumerate(clouds)), indent=4)
            for frame, cloud in zip(frames, clouds, strict=True) if output.with_clouds else ():
                output.path(f"{name}/{CLOUDS}/{cloud}").write_bytes(pcd_of(frame))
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
        output.write_json(f"{name}/{ANNOTATION}", [annotation] if listed else annotation)
    output.write_json(META, meta.content, indent=4)
    if key_ids:
        kept = {kind: {key: n for key, n in ids.items() if key not in gone} for kind, ids in key_ids.items()}
        output.write_json(KEY_IDS, kept, indent=4)


def _cloud_names(frames: list[LabelledFrame]) -> list[str]:
    """The format has no times, so the names hold them, unless they are those of the source's own files."""
    own = [frame.source_file or "" for frame in frames]
    usable = all(PurePath(name).name == name and name.endswith(".pcd") for name in own)
    return own if usable and len(set(own)) == len(own) else [f"{stem}.pcd" for stem in timed_stems(frames)]


class _Episode:
    def __init__(self, annotation: Json, meta: ProjectMeta) -> None:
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
            owned_by(figure, owner)
        if owner["classTitle"] != new.label:
            owner["classTitle"] = new.label
            for record in (owner, figure):
                record.pop("classId", None)
            self._meta.declare_class(new.label)

        AXES.describe(figure.setdefault("geometry", {}), "dimensions", old, new)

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
