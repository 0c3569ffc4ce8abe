"""nuScenes tables: the imported ones with their annotations edited, or new ones for the lidar alone."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ...dataset.cuboids import Cuboid, poses_of
from ...errors import FixyError, pass_option
from ...geometry import SE3, NDArrayFloat
from ..edits import SceneEdits, changed_attributes, unless_close
from ..json_files import Json, read_json
from ..output import Output
from .skeleton import TABLES, Tables, link, named_token, new_scene, pose_records

_NEW_VERSION = "v1.0-export"
_INHERITED = ("visibility", "attribute_names")  # by an added box, from the nearest one of its track


def write_nuscenes(scenes: Iterable[SceneEdits], output: Output) -> None:
    imports: dict[tuple[Path, ...], _Annotations] = {}  # by the copied files, which their scenes share
    others: dict[str, Path] = {}  # JSON files beside the tables
    version = _NEW_VERSION
    for edits in scenes:
        files = edits.source.files if edits.source else {}
        if (key := tuple(files.values())) not in imports:
            loaded = {PurePosixPath(name).stem: (path, read_json(path)) for name, path in files.items()}
            tables = {name: content for name, (_, content) in loaded.items() if _is_table(content)}
            others |= {name: path for name, (path, _) in loaded.items() if name not in tables}
            imports[key] = _Annotations(defaultdict(list, tables if files else {name: [] for name in TABLES}))
        if edits.source:
            version, notes = PurePosixPath(next(iter(files))).parent.name, edits.source.notes
            samples = dict(enumerate(notes["sample_tokens"]))
            poses = dict(enumerate(np.array(notes["world_from_lidar"])))
        else:
            poses = {f.number: (f.world_from_frame or SE3.identity()).matrix for f in edits.scene.frames}
            samples = new_scene(edits, imports[key].tables, SE3(np.array(list(poses.values()))), output)
        imports[key].edit(edits, samples, poses)

    merged: dict[str, dict[str, Json]] = defaultdict(dict)
    # After a redelivery, two imports hold one scene. It comes from the one that it was exported from.
    taken = set().union(*(annotations.exported for annotations in imports.values()))
    for annotations in imports.values():
        tables = annotations.finish(elsewhere=taken - annotations.exported)
        taken |= {record["token"] for record in tables["sample"]}
        for name, records in tables.items():
            merged[name] |= {record["token"]: record for record in records}
    for name, by_token in merged.items():
        lines = ",\n".join(map(json.dumps, by_token.values()))
        output.path(f"{version}/{name}.json").write_text(f"[\n{lines}\n]\n")
    for name in others.keys() - merged.keys():
        shutil.copyfile(others[name], output.path(f"{version}/{name}.json"))


def _is_table(content: Any) -> bool:
    return isinstance(content, list) and all(isinstance(r, dict) and "token" in r for r in content)


class _Annotations:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self._annotations = {record["token"]: record for record in tables["sample_annotation"]}
        if len(self._annotations) < len(tables["sample_annotation"]):
            raise FixyError(
                "The imported annotations repeat a token. ", pass_option("from_scratch", True), " to export."
            )
        self._instances = {record["token"]: record for record in tables["instance"]}
        self._used = {record["instance_token"] for record in self._annotations.values()}
        self._relinked: set[str] = set()  # the instances that gained or lost an annotation
        self.exported: set[str] = set()  # the samples of the scenes that were edited

    def edit(
        self, edits: SceneEdits, samples: Mapping[int, str], world_from_lidar: Mapping[int, NDArrayFloat]
    ) -> None:
        self.exported.update(samples.values())
        # A track's number is unique only within its scene.
        instances = edits.object_ids(
            lambda name: None if name.isdecimal() or name in self._instances else name, lambda new: new.hex
        )
        moved = [(place[0], edits.after[place]) for place in edits.after if edits.is_reshaped(place)]
        placed = _in_world([*moved, *((frame.number, box) for frame, box in edits.added)], world_from_lidar)
        for place, old in edits.before.items():
            if place in edits.after:
                new = edits.after[place]
                if edits.is_changed(place):
                    self._describe(self._annotations[place[1]], old, new, placed.get(new))
                self._assign(self._annotations[place[1]], instances[new], old, new)
            else:
                self._relinked.add(self._annotations.pop(place[1])["instance_token"])
        for position, (frame, box) in enumerate(edits.added):
            token = edits.new_id("annotation", frame.number, instances[box], position).hex
            record: Json = {"token": token, "sample_token": samples[frame.number], "instance_token": ""}
            record |= {"visibility_token": "", "attribute_tokens": [], "num_lidar_pts": 1, "num_radar_pts": 0}
            if (nearest := edits.nearest_imported(frame.number, box)) and nearest.label == box.label:
                self._set(record, {name: nearest.attributes.get(name) for name in _INHERITED})
            self._annotations[token] = record
            self._describe(record, None, box, placed[box])
            self._assign(record, instances[box], None, box)

    def finish(self, elsewhere: set[str]) -> Tables:
        """The tables, without the samples that come from `elsewhere`."""
        tables, time = self.tables, {record["token"]: record["timestamp"] for record in self.tables["sample"]}
        tables["sample_annotation"] = [
            r for r in self._annotations.values() if r["sample_token"] not in elsewhere
        ]
        tracks = defaultdict(list)
        for record in tables["sample_annotation"]:
            tracks[record["instance_token"]].append(record)
        for token in self._relinked & tracks.keys():
            first, last = link(sorted(tracks[token], key=lambda record: time[record["sample_token"]]))
            ends = {"first_annotation_token": first, "last_annotation_token": last}
            self._instances[token] |= {"nbr_annotations": len(tracks[token]), **ends}
        tables["instance"] = [r for t, r in self._instances.items() if t in tracks or t not in self._used]
        if absent := time.keys() & elsewhere:
            _drop_samples(tables, absent)
        return tables

    def _describe(self, record: Json, old: Cuboid | None, new: Cuboid, placed: Json | None) -> None:
        """Writes what differs from the old box. `placed` is its pose in the world, if it was reshaped."""
        if placed and old:
            record["translation"] = unless_close(record["translation"], placed["translation"])
            record["rotation"] = (record if old.angles == new.angles else placed)["rotation"]
        elif placed:
            record |= placed
        if old is None or old.size != new.size:
            record["size"] = [new.size[1], new.size[0], new.size[2]]
        if old and _family(old.label) != _family(new.label) and record.get("attribute_tokens"):
            record["attribute_tokens"] = []  # a pedestrian cannot be vehicle.parked
        self._set(record, changed_attributes(old, new))

    def _set(self, record: Json, attributes: Json) -> None:
        for name, value in attributes.items():
            if name == "visibility":
                record["visibility_token"] = "" if value is None else self._token("visibility", str(value))
            elif name == "attribute_names":
                names = value if isinstance(value, list) else [] if value is None else [value]
                record["attribute_tokens"] = [self._token("attribute", str(name)) for name in names]
            elif name in ("num_lidar_pts", "num_radar_pts") and isinstance(value, int | float):
                # Training drops a box unless the two add up to more than 0, so Lyft's -1 cannot stay.
                record[name] = int(value)
                record["num_radar_pts"] = max(record.get("num_radar_pts") or 0, 0)

    def _assign(self, record: Json, instance: str, old: Cuboid | None, new: Cuboid) -> None:
        moves = record["instance_token"] != instance
        if moves:
            self._relinked |= {record["instance_token"], instance}
            record["instance_token"] = instance
        if moves or old is None or old.label != new.label:
            owner = self._instances.setdefault(instance, {"token": instance})
            owner["category_token"] = self._token("category", new.label)

    def _token(self, table: str, name: str) -> str:
        """Of the record with this name, which is made if there is none."""
        key = "level" if table == "visibility" else "name"
        if (table, name) not in self._named:
            record = {"token": named_token(table, name), key: name, "description": ""}
            if any("index" in other for other in self.tables[table]):  # as nuScenes-lidarseg has it
                record["index"] = max(other.get("index", 0) for other in self.tables[table]) + 1
            self.tables[table].append(record)
            self._named[table, name] = record["token"]
        return self._named[table, name]

    @cached_property
    def _named(self) -> dict[tuple[str, str], str]:
        keys = {"category": "name", "attribute": "name", "visibility": "level"}
        return {
            (table, r[key]): r["token"] for table, key in keys.items() for r in self.tables.get(table, ())
        }


def _in_world(
    boxes: list[tuple[int, Cuboid]], world_from_lidar: Mapping[int, NDArrayFloat]
) -> dict[Cuboid, Json]:
    if not boxes:
        return {}
    frames, cuboids = zip(*boxes, strict=True)
    poses = SE3(np.array([world_from_lidar[frame] for frame in frames])) @ poses_of(cuboids)
    return dict(zip(cuboids, pose_records(poses), strict=True))


def _family(name: str) -> str | None:
    """The group of nuScenes' classes that share their attributes. Lyft's classes have none."""
    groups = ("cycle", "pedestrian", "vehicle", ".")
    return next((group for group in groups if group in name and "." in name), None)


def _drop_samples(tables: Tables, samples: set[str]) -> None:
    def drop(table: str, key: str, tokens: set[str]) -> list[Json]:
        dropped = [record for record in tables[table] if record.get(key) in tokens]
        tables[table] = [record for record in tables[table] if record.get(key) not in tokens]
        return dropped

    drop("scene", "token", {record["scene_token"] for record in drop("sample", "token", samples)})
    data = drop("sample_data", "sample_token", samples)
    still_used = {record["ego_pose_token"] for record in tables["sample_data"]}
    drop("ego_pose", "token", {record["ego_pose_token"] for record in data} - still_used)
    for table in list(tables):  # such as lidarseg
        drop(table, "sample_data_token", {record["token"] for record in data})
