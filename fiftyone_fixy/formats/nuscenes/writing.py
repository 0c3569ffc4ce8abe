"""nuScenes tables: the imported ones with their annotations edited, or new ones for the lidar alone."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ...dataset.labels_out import Cuboid
from ...errors import FixyError
from ...geometry import SE3
from ..edits import SceneEdits, changed_attributes, unless_close
from ..json_files import Json, read_json
from ..output import Output
from .skeleton import TABLES, Tables, link, named_token, new_scene, pose_record

_NEW_VERSION = "v1.0-export"
_UNCOUNTED = -1  # Lyft's mark. With 0, the devkit's evaluation would drop the box.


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
            poses = {number: SE3(np.array(pose)) for number, pose in enumerate(notes["world_from_lidar"])}
        else:
            samples = new_scene(edits, imports[key].tables)
            poses = {frame.number: frame.world_from_frame or SE3.identity() for frame in edits.scene.frames}
        imports[key].edit(edits, samples, poses)

    merged: dict[str, dict[str, Json]] = defaultdict(dict)
    for annotations in imports.values():
        for name, records in annotations.finish().items():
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
                "The imported annotations repeat a token. Export with from_scratch=True (--from-scratch)."
            )
        self._instances = {record["token"]: record for record in tables["instance"]}
        self._used = {record["instance_token"] for record in self._annotations.values()}
        self._relinked: set[str] = set()  # the instances that gained or lost an annotation
        self._samples: set[str] = set()  # of the scenes in the export

    def edit(
        self, edits: SceneEdits, samples: Mapping[int, str], world_from_lidar: Mapping[int, SE3]
    ) -> None:
        self._samples.update(samples.values())
        # A track's number is unique only within its scene.
        instances = edits.object_ids(
            lambda name: None if name.isdecimal() or name in self._instances else name, lambda new: new.hex
        )
        for place, old in edits.before.items():
            if place in edits.after:
                new = edits.after[place]
                self._describe(self._annotations[place[1]], old, new, world_from_lidar[place[0]])
                self._assign(self._annotations[place[1]], instances[new], old, new)
            else:
                self._relinked.add(self._annotations.pop(place[1])["instance_token"])
        for position, (frame, box) in enumerate(edits.added):
            token = edits.new_id("annotation", frame.number, instances[box], position).hex
            record: Json = {"token": token, "sample_token": samples[frame.number], "instance_token": ""}
            record |= {"visibility_token": "", "attribute_tokens": []}
            self._annotations[token] = record | dict.fromkeys(["num_lidar_pts", "num_radar_pts"], _UNCOUNTED)
            self._describe(self._annotations[token], None, box, world_from_lidar[frame.number])
            self._assign(self._annotations[token], instances[box], None, box)

    def finish(self) -> Tables:
        """The tables, without the scenes that are not in the export."""
        tables, time = self.tables, {record["token"]: record["timestamp"] for record in self.tables["sample"]}
        tables["sample_annotation"] = [
            r for r in self._annotations.values() if r["sample_token"] in self._samples
        ]
        tracks = defaultdict(list)
        for record in tables["sample_annotation"]:
            tracks[record["instance_token"]].append(record)
        for token in self._relinked & tracks.keys():
            first, last = link(sorted(tracks[token], key=lambda record: time[record["sample_token"]]))
            ends = {"first_annotation_token": first, "last_annotation_token": last}
            self._instances[token] |= {"nbr_annotations": len(tracks[token]), **ends}
        tables["instance"] = [r for t, r in self._instances.items() if t in tracks or t not in self._used]
        if absent := time.keys() - self._samples:
            _drop_samples(tables, absent)
        return tables

    def _describe(self, record: Json, old: Cuboid | None, new: Cuboid, world_from_lidar: SE3) -> None:
        """Writes what differs from the old box."""
        if old is None or (old.centre, old.angles) != (new.centre, new.angles):
            placed = pose_record(world_from_lidar @ new.pose)
            if old is None or old.angles != new.angles:
                record["rotation"] = placed["rotation"]
            record["translation"] = unless_close(
                record.get("translation", [np.inf] * 3), placed["translation"]
            )
        if old is None or old.size != new.size:
            record["size"] = [new.size[1], new.size[0], new.size[2]]
        for name, value in changed_attributes(old, new).items():
            if name == "visibility":
                record["visibility_token"] = "" if value is None else self._token("visibility", str(value))
            elif name == "attribute_names":
                names = value if isinstance(value, list) else [] if value is None else [value]
                record["attribute_tokens"] = [self._token("attribute", str(name)) for name in names]
            elif name in ("num_lidar_pts", "num_radar_pts"):
                record[name] = int(value) if isinstance(value, int | float) else _UNCOUNTED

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
