"""nuScenes tables as recordings of key frames, with boxes in the lidar's frame."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePath
from typing import Annotated, Any

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from ...dataset.source_copy import SourceFiles
from ...errors import FixyError, Mention
from ...geometry import NDArrayBool, NDArrayFloat, NDArrayInt, NDArrayObject
from ...sensors import read_cloud
from ..arguments import LABEL_FIELD, Cameras, Help, Lidar, Results, Scenes, choose, some
from ..clock import ticks_per_second
from ..json_files import Records, read_json, reading
from ..paths import PathLike, folder_at
from ..recording import BoxField, Recording, cuboid_columns
from ..results import ResultSets
from .sensors import SensorData

logger = logging.getLogger(__name__)

FLOATS_PER_POINT = 5

BoxesByScene = tuple[dict[str, pd.DataFrame], NDArrayBool]  # and which samples they cover


class KeyFrames:
    """nuScenes or Lyft Level 5 tables, with their lidar, images and results files."""

    def __init__(
        self,
        root: Annotated[PathLike, Help("The data root, or the folder of JSON tables inside it.")],
        *,
        results: Results = (),
        version: Annotated[str | None, Help("The tables' folder, if there are several.")] = None,
        scenes: Scenes = None,
        channel: Annotated[str | None, Help("The lidar to use, if there are several.")] = None,
        lidar: Lidar = True,
        camera: Cameras = True,
    ) -> None:
        self._folder, self._lidar, self._camera = _tables_folder(folder_at(root), version), lidar, camera
        self._samples = self._table("sample")
        if not len(self._samples):
            raise FixyError(f"{self._samples.path} holds no samples")
        self._tokens = np.array(self._samples.texts("token"), object)
        self._stamps = self._samples.numbers("timestamp")
        self._scene = self._scene_names()
        available = sorted(set(self._scene))
        self.names = choose(scenes, available, "scene")
        self._sensors = SensorData(self._folder, self._table, self._samples, channel)
        self._result_sets = ResultSets(results, available)
        self._fields = {LABEL_FIELD: self._annotations()}
        self._fields |= {field: self._results(path) for field, path in self._result_sets.paths.items()}

    def __iter__(self) -> Iterator[Recording]:
        return map(self._recording, self.names)

    def _recording(self, name: str) -> Recording:
        samples = np.flatnonzero(self._scene == name)
        samples = samples[np.argsort(self._stamps[samples], kind="stable")]
        sweeps, tokens = [self._sensors.sweeps[row] for row in samples], self._tokens[samples]
        frames = pd.DataFrame({"frame": range(len(samples)), "timestamp": self._times_s(name, samples)})
        frames = frames.assign(sample_token=tokens, source_file=[PurePath(sweep).name for sweep in sweeps])

        def read(field: str) -> BoxField:
            boxes, covered = self._fields[field]
            rows = boxes.get(name, pd.DataFrame({"frame": []}))
            return BoxField(rows.assign(frame=pd.Index(samples).get_indexer(rows["frame"])), covered[samples])

        tables = {
            f"{self._folder.name}/{path.name}": path for path in sorted(self._folder.glob("[!.]*.json"))
        }
        poses = self._sensors.world_from_lidar[samples]
        notes = {"sample_tokens": tokens.tolist(), "world_from_lidar": poses.matrix.tolist()}
        clouds = list(map(self._sensors.file, sweeps))
        notes |= {"clouds": list(map(str, clouds)), "floats_per_point": FLOATS_PER_POINT}
        return Recording(
            name,
            frames,
            {LABEL_FIELD: read(LABEL_FIELD), **self._result_sets.of_scene(name, frames, read)},
            poses if self._sensors.located[samples].any() else None,
            clouds if self._lidar else (),
            partial(read_cloud, floats_per_point=FLOATS_PER_POINT),
            (0, 0, 0) if self._sensors.at_the_sensor[samples].all() else None,
            self._sensors.cameras(samples) if self._camera else (),
            SourceFiles("nuscenes", tables, notes),
        )

    def _times_s(self, scene: str, samples: NDArrayInt) -> NDArrayFloat:
        """The format prescribes microseconds, but converters write other units too."""
        stamps = self._stamps[samples]
        if not (ticks := ticks_per_second(np.unique(stamps).tolist(), usual=1e6)):
            raise FixyError(f"{self._samples.path}: the timestamps of {scene!r} should be in microseconds")
        return stamps / ticks

    def _table(self, name: str) -> Records:
        path = self._folder / f"{name}.json"
        return Records.of(path, read_json(path))

    def _scene_names(self) -> NDArrayObject:
        scenes = self._table("scene")
        names, uses = scenes.texts("name"), Counter(scenes.texts("name"))
        unique = [
            name if uses[name] == 1 else f"{name} {token}"
            for name, token in zip(names, scenes.texts("token"), strict=True)
        ]
        return np.array(unique, object)[self._samples.rows_in(scenes, "scene_token")]

    def _names(self, table: str, key: str) -> dict[str, str]:
        """By token. Trimmed datasets leave these tables out."""
        if not (self._folder / f"{table}.json").exists():
            return {}
        records = self._table(table)
        return dict(zip(records.texts("token"), records.texts(key), strict=True))

    def _annotations(self) -> BoxesByScene:
        records = self._table("sample_annotation")
        instances = records.follow("instance_token", self._table("instance"))
        levels, states = self._names("visibility", "level"), self._names("attribute", "name")
        with reading(records.path):
            visibility = [levels.get(token) for token in records.get("visibility_token")]
            named = [[states[t] for t in own or () if t in states] for own in records.get("attribute_tokens")]
        counts = {
            name: np.array([int(n) if n >= 0 else None for n in records.numbers(name, optional=True)], object)
            for name in ("num_lidar_pts", "num_radar_pts")
        }
        boxes = self._boxes(
            records,
            records.rows_in(self._samples, "sample_token"),
            label=instances.follow("category_token", self._table("category")).texts("name"),
            original_id=records.texts("instance_token"),
            token=records.texts("token"),
            source_id=records.texts("token"),
            visibility=visibility,
            attribute_names=[names or None for names in named],
            **counts,
        )
        # A scene without any annotation, as in the test split, is not labelled rather than empty.
        return boxes, np.isin(self._scene, list(boxes))

    def _results(self, path: Path) -> BoxesByScene:
        content = read_json(path)
        listed = content.get("results") if isinstance(content, dict) else None
        if isinstance(content, list):  # Lyft's form
            records = Records.of(path, content)
            tokens = records.texts("sample_token")
        elif isinstance(listed, dict) and all(isinstance(boxes, list) for boxes in listed.values()):
            records = Records.of(path, [box for boxes in listed.values() for box in boxes])
            tokens = [token for token, boxes in listed.items() for _ in boxes]
        else:
            raise FixyError(
                f'{path} should hold a list of boxes, or one for each sample token under "results"'
            )

        row_of, named = self._samples.rows_by_token, set(listed or tokens)
        if named.isdisjoint(row_of):
            raise FixyError(
                f"{path} has no results for any sample in {self._folder}. Is it of another split?"
            )
        if foreign := len(named - row_of.keys()):
            logger.warning("%s: left out the results of %d samples that are not in the tables", path, foreign)
        sample = np.array([row_of.get(token, -1) for token in tokens], int)
        records = records.take(np.flatnonzero(sample >= 0))
        boxes = self._boxes(
            records,
            sample[sample >= 0],
            label=records.texts("detection_name", "tracking_name", "name"),
            confidence=records.numbers("detection_score", "tracking_score", "score", optional=True),
            original_id=[None if track is None else str(track) for track in records.get("tracking_id")],
        )
        # A plain list has no way to say that a sample was looked at and found empty.
        covered = np.array([token in named for token in self._tokens])
        return boxes, covered if listed else np.isin(self._scene, list(boxes))

    def _boxes(self, records: Records, sample: NDArrayInt, **columns: Any) -> dict[str, pd.DataFrame]:
        """The records' boxes in the lidar's frame, by scene, with their sample's row as the frame."""
        if not len(records):
            return {}
        # The lidar is not quite level, so a box that stands upright in the world tilts in its frame.
        placed = self._sensors.world_from_lidar[sample].inverse() @ records.poses()
        size = records.numbers("size", count=3)[:, [1, 0, 2]]  # stored as width, length, height
        shape = cuboid_columns(placed.translation, size, Rotation.from_matrix(placed.rotation))
        return dict(iter(pd.DataFrame({"frame": sample, **shape, **columns}).groupby(self._scene[sample])))


def _tables_folder(root: Path, version: str | None) -> Path:
    found = [
        path.parent for pattern in ("sample.json", "*/sample.json") for path in sorted(root.glob(pattern))
    ]
    if not found:
        raise FixyError(
            f"Neither {root} nor a folder in it holds nuScenes or Lyft tables, such as sample.json"
        )
    names = [folder.name for folder in found]
    if version is None and len(found) > 1:
        raise FixyError(
            f"{root} holds several versions ({some(names)}). Choose one with ", Mention("version"), "."
        )
    return found[names.index(choose(version, names, "version")[0])]
