"""nuScenes, and Lyft Level 5, which uses the same tables."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import fiftyone as fo
import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from ..dataset.ingest import Drive, check_name, ingest_scenes
from ..errors import FixyError
from ..geometry import Array
from .assembly import (
    LABEL_FIELD,
    PathLike,
    ResultPaths,
    assemble,
    binary_clouds,
    choose,
    folder_at,
    logger,
    result_fields,
    rigid_transforms,
    some,
)
from .json_tables import Records, read_json

_CHANNEL = "LIDAR_TOP"


def import_nuscenes(
    root: PathLike,
    name: str,
    *,
    results: ResultPaths = (),
    version: str | None = None,
    scenes: Iterable[str] | None = None,
    lidar: bool = True,
    overwrite: bool = False,
    media_dir: PathLike | None = None,
    progress: Any = None,
) -> fo.Dataset:
    """Makes a dataset of nuScenes or Lyft key frames, with boxes in the top lidar's frame.

    Args:
        root: the data root, or the folder of JSON tables inside it
        name: of the new dataset
        results: JSON files of detection or tracking results, for `predictions` and then
            `predictions_<file>`; or a dict from field to file
        version: the folder of tables, such as "v1.0-mini", where the root has several
        scenes: the names of those to import; all by default
        lidar: whether to convert the point clouds that are there
        overwrite: whether to replace a dataset of this name, once the import has succeeded
        media_dir: where to make the folder of media files; by default FiftyOne's dataset folder
        progress: True, False or a callback, as in FiftyOne
    """
    check_name(name, overwrite)  # before minutes of reading
    drives = KeyFrames(root, results=results, version=version, scenes=scenes, lidar=lidar)
    return ingest_scenes(
        drives, name, overwrite=overwrite, media_dir=media_dir, progress=progress, count=len(drives.names)
    )


class KeyFrames:
    """The tables, joined. Yields a drive for each scene."""

    def __init__(
        self,
        root: PathLike,
        *,
        results: ResultPaths = (),
        version: str | None = None,
        scenes: Iterable[str] | None = None,
        lidar: bool = True,
    ) -> None:
        self._folder, self._lidar = _tables_folder(folder_at(root), version), lidar
        self._samples = self._table("sample")
        if not len(self._samples):
            raise FixyError(f"{self._samples.path} holds no samples")
        self._tokens = np.array(self._samples.texts("token"), object)
        self._time_s = self._samples.numbers("timestamp") / 1e6
        self._scene = self._scene_names()
        self.names = choose(scenes, sorted(set(self._scene)), "scene")
        self._poses, self._files = self._sweeps()

        # For each field: its boxes by scene, and which samples it covers.
        self._fields = {LABEL_FIELD: self._annotations()}
        for field, path in result_fields(results).items():
            self._fields[field] = self._results(Path(path).expanduser())

    def __iter__(self) -> Iterator[Drive]:
        for name in self.names:
            samples = np.flatnonzero(self._scene == name)
            samples = samples[np.argsort(self._time_s[samples], kind="stable")]
            parts = [
                self._placed(boxes[name], samples).assign(field=field)
                for field, (boxes, _) in self._fields.items()
                if name in boxes
            ]
            yield assemble(
                name,
                self._time_s[samples],
                {field: covered[samples] for field, (_, covered) in self._fields.items()},
                parts,
                self._poses[samples],
                binary_clouds([self._cloud(row) for row in samples.tolist()], 5) if self._lidar else None,
                sample_fields={"sample_token": self._tokens[samples]},
            )

    def _table(self, name: str) -> Records:
        path = self._folder / f"{name}.json"
        return Records.of(path, read_json(path))

    def _scene_names(self) -> Array:
        scenes = self._table("scene")
        names, uses = scenes.texts("name"), Counter(scenes.texts("name"))
        unique = [
            name if uses[name] == 1 else f"{name} {token}"
            for name, token in zip(names, scenes.texts("token"), strict=True)
        ]
        return np.array(unique, object)[self._samples.rows_in(scenes, "scene_token")]

    def _sweeps(self) -> tuple[Array, list[str]]:
        """Each sample's pose of the lidar, and the file of its sweep."""
        data = self._table("sample_data")
        data = data.take(np.flatnonzero([key is True for key in data.get("is_key_frame")]))
        mounts = data.follow("calibrated_sensor_token", self._table("calibrated_sensor"))
        channels, tokens = (
            mounts.follow("sensor_token", self._table("sensor")).texts("channel"),
            data.texts("sample_token"),
        )
        row_of = {tokens[row]: row for row, channel in enumerate(channels) if channel == _CHANNEL}
        for row, token in enumerate(self._tokens):
            if token not in row_of:
                raise self._samples.fault(row, f"it has no {_CHANNEL} key frame in {data.path.name}")
        rows = [row_of[token] for token in self._tokens]
        data, mounts = data.take(rows), mounts.take(rows)
        egos = data.follow("ego_pose_token", self._table("ego_pose"))
        world_from_ego, ego_from_lidar = (
            rigid_transforms(table.rotations(), table.numbers("translation", count=3))
            for table in (egos, mounts)
        )
        return world_from_ego @ ego_from_lidar, data.texts("filename")

    def _cloud(self, sample: int) -> Path:
        path = self._folder.parent / self._files[sample]
        # Lyft's download from Kaggle has train_lidar beside train_data, where the tables say lidar.
        split = self._folder.name.removesuffix("data")
        return path if path.exists() else self._folder.parent / f"{split}{self._files[sample]}"

    def _annotations(self) -> tuple[dict[str, pd.DataFrame], Array]:
        records = self._table("sample_annotation")
        instances = records.follow("instance_token", self._table("instance"))
        points = records.numbers("num_lidar_pts", optional=True)
        boxes = self._boxes(
            records,
            records.rows_in(self._samples, "sample_token"),
            label=instances.follow("category_token", self._table("category")).texts("name"),
            original_id=records.texts("instance_token"),
            token=records.texts("token"),
            num_lidar_pts=np.array([int(count) if count >= 0 else None for count in points], object),
        )
        # A scene without any annotation, as in the test split, is not labelled rather than empty.
        return boxes, np.isin(self._scene, list(boxes))

    def _results(self, path: Path) -> tuple[dict[str, pd.DataFrame], Array]:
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

        row_of, named = self._samples.rows_by_token(), set(listed or tokens)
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

    def _boxes(self, records: Records, sample: Array, **columns: Any) -> dict[str, pd.DataFrame]:
        """The records' boxes in the lidar's frame, by scene."""
        if not len(records):
            return {}
        poses, size = self._poses[sample], records.numbers("size", count=3)
        to_lidar = Rotation.from_matrix(self._poses[:, :3, :3]).inv()[sample]
        x, y, z = to_lidar.apply(records.numbers("translation", count=3) - poses[:, :3, 3]).T
        # The lidar is not quite level, so a box that stands upright in the world tilts in its frame.
        angles = (to_lidar * records.rotations()).as_euler("XYZ")
        shape = dict(x=x, y=y, z=z, length=size[:, 1], width=size[:, 0], height=size[:, 2], yaw=angles[:, 2])
        boxes = pd.DataFrame({"sample": sample, **shape, "rotation": angles.tolist(), **columns})
        return dict(iter(boxes.groupby(self._scene[sample])))

    @staticmethod
    def _placed(boxes: pd.DataFrame, samples: Array) -> pd.DataFrame:
        frame, identity = (
            pd.Index(samples).get_indexer(boxes["sample"]),
            pd.factorize(boxes["original_id"])[0],
        )
        return boxes.drop(columns="sample").assign(frame=frame, identity=identity)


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
            f"{root} holds several versions ({some(names)}). Choose one with version (--version)."
        )
    return found[names.index(choose(version, names, "version")[0])]
