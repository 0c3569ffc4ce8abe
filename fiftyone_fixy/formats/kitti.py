"""The KITTI tracking benchmark."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fiftyone as fo
import numpy as np
import pandas as pd

from ..dataset.ingest import Drive, ingest_scenes
from ..errors import FixyError
from ..geometry import Array
from .assembly import (
    LABEL_FIELD,
    PRED_FIELD,
    SHAPE,
    PathLike,
    ResultPaths,
    assemble,
    binary_clouds,
    choose,
    folder_at,
    logger,
    result_fields,
)
from .kitti_camera import build_camera, image_size, inside_regions, is_dont_care, project
from .kitti_files import CORNERS, MAX_FRAMES, Calibration, read_calibration, read_imu_poses, read_objects

_FPS = 10
_IMAGE_LABEL_FIELD = f"{LABEL_FIELD}_2d"


def import_kitti(
    root: PathLike,
    name: str,
    *,
    results: ResultPaths = (),
    sequences: Iterable[str | int] | None = None,
    lidar: bool = True,
    camera: bool = False,
    camera_results: ResultPaths = (),
    overwrite: bool = False,
    media_dir: PathLike | None = None,
    progress: Any = None,
) -> fo.Dataset:
    """Makes a dataset of KITTI tracking sequences, with boxes in the lidar's frame.

    Args:
        root: the folder that holds `calib` and any of `label_02`, `oxts`, `velodyne` and
            `image_02`; or the folder that holds `training`
        name: of the new dataset
        results: folders of 3D results, for `predictions` and then `predictions_<folder>`; or a
            dict from field to folder. Results inside `DontCare` regions get `ignore=True`.
        sequences: which to import; all by default
        lidar: whether to convert the point clouds that are there
        camera: whether to make a grouped dataset with the slices `lidar` and `camera`
        camera_results: folders of 2D results, for `predictions_2d` and so on; implies `camera`
        overwrite: whether to replace a dataset of this name, once the import has succeeded
        media_dir: where to make the folder of media files; by default FiftyOne's dataset folder
        progress: True, False or a callback, as in FiftyOne
    """
    drives = read_sequences(
        root, results=results, sequences=sequences, lidar=lidar, camera=camera, camera_results=camera_results
    )
    return ingest_scenes(
        drives, name, overwrite=overwrite, media_dir=media_dir, progress=progress, count=len(drives.names)
    )


def read_sequences(
    root: PathLike,
    *,
    results: ResultPaths = (),
    sequences: Iterable[str | int] | None = None,
    lidar: bool = True,
    camera: bool = False,
    camera_results: ResultPaths = (),
) -> "Sequences":
    """What `import_kitti` would store, without a database."""
    folder = folder_at(root)
    if not (folder / "calib").is_dir() and (folder / "training").is_dir():
        folder /= "training"
    available = sorted({*_sequences_in(folder / "calib"), *_sequences_in(folder / "label_02")})
    if not available:
        raise FixyError(
            f"{folder} has no KITTI tracking sequences, such as calib/0000.txt and label_02/0000.txt"
        )
    wanted = [sequences] if isinstance(sequences, str | int) else sequences or ()
    wanted = [str(name) if name in available else str(name).zfill(4) for name in wanted]
    names = choose(wanted, available, "sequence")

    lidar_fields = result_fields(results, taken=[_IMAGE_LABEL_FIELD])
    image_fields = result_fields(camera_results, f"{PRED_FIELD}_2d", [_IMAGE_LABEL_FIELD, *lidar_fields])
    folders = [
        {field: _results_folder(path, available) for field, path in fields.items()}
        for fields in (lidar_fields, image_fields)
    ]
    return Sequences(folder, names, folders[0], folders[1], lidar, camera or bool(image_fields))


def _sequences_in(folder: Path) -> list[str]:
    return [path.stem for path in folder.glob("[!.]*.txt")]


def _results_folder(path: PathLike, sequences: list[str]) -> Path:
    folder = folder_at(path)
    for candidate in (folder, folder / "data"):  # the benchmark's submissions keep them in data/
        if set(_sequences_in(candidate)) & set(sequences):
            return candidate
    raise FixyError(f"{folder} has no results: expected a file for each sequence, such as {sequences[0]}.txt")


@dataclass(frozen=True)
class Sequences:
    """Yields a drive for each name, reading its files when its turn comes."""

    root: Path
    names: list[str]
    results: dict[str, Path]
    camera_results: dict[str, Path]
    lidar: bool
    camera: bool

    def __iter__(self) -> Iterator[Drive]:
        return map(self._read, self.names)

    def _read(self, name: str) -> Drive:
        calibration = read_calibration(self.root / "calib" / f"{name}.txt")
        folders = {LABEL_FIELD: self.root / "label_02", **self.results, **self.camera_results}
        paths = {field: folder / f"{name}.txt" for field, folder in folders.items()}
        objects = {field: read_objects(path) for field, path in paths.items() if path.exists()}
        for field in [field for field, rows in objects.items() if rows.empty and field != LABEL_FIELD]:
            # A failed run leaves the same file, and finding nothing would count against every label.
            logger.warning("%s is empty, so its sequence is imported without those results", paths[field])
            del objects[field]
        poses, frames = self._frames(name, calibration, {paths[field]: objects[field] for field in objects})
        images = [self.root / "image_02" / name / f"{frame:06}.png" for frame in range(frames)]
        clouds = [self.root / "velodyne" / name / f"{frame:06}.bin" for frame in range(frames)]
        size_px = image_size(images, calibration)

        labels = objects.get(LABEL_FIELD)
        if labels is not None:
            _check_labels_reach_the_end(labels, frames, paths[LABEL_FIELD])
        regions = None if labels is None else labels[is_dont_care(labels)]

        def ignored(rows: pd.DataFrame, corners_px: Array) -> Array | bool:
            return regions is not None and inside_regions(rows["frame"].to_numpy(), corners_px, regions)

        parts, image_fields = [], {}
        for field, rows in objects.items():
            if field in self.camera_results:
                image_fields[field] = rows.assign(ignore=ignored(rows, rows[CORNERS].to_numpy()))
                continue
            boxes = _lidar_boxes(rows, calibration, paths[field]).assign(field=field)
            if field == LABEL_FIELD:
                image_fields[_IMAGE_LABEL_FIELD] = rows.assign(ignore=is_dont_care(rows))
                parts.append(boxes.join(rows[["truncated", "occluded"]]))
            else:
                # Projected here, since lidar detectors often leave the 2D columns as placeholders.
                corners_px = project(boxes[SHAPE].to_numpy(), calibration, size_px)
                parts.append(boxes.assign(ignore=ignored(boxes, corners_px)))
        return assemble(
            name,
            np.arange(frames) / _FPS,
            {field: np.full(frames, field in objects) for field in (LABEL_FIELD, *self.results)},
            parts,
            poses,
            binary_clouds(clouds, 4) if self.lidar else None,
            camera=build_camera(images, size_px, calibration, image_fields) if self.camera else None,
        )

    def _frames(
        self, name: str, calibration: Calibration, objects: dict[Path, pd.DataFrame]
    ) -> tuple[Array | None, int]:
        """The lidar's poses, if recorded, and the number of frames."""
        oxts = self.root / "oxts" / f"{name}.txt"
        if not oxts.exists():
            files = [
                path for kind in ("velodyne", "image_02") for path in (self.root / kind / name).glob("*")
            ]
            numbers = [int(path.stem) for path in files if path.stem.isdecimal()]
            numbers += [rows["frame"].max() for rows in objects.values() if len(rows)]
            return None, max((number for number in numbers if number < MAX_FRAMES), default=-1) + 1
        poses = read_imu_poses(oxts) @ np.linalg.inv(calibration.lidar_from_imu)
        for path, rows in objects.items():
            if len(late := rows["frame"][rows["frame"] >= len(poses)]):
                raise FixyError(
                    f"{path}, line {late.index[0]}: frame {late.iloc[0]} has no pose, as {oxts} ends after "
                    f"{len(poses)} rows. That file is cut short, or the two are of different sequences."
                )
        return poses, len(poses)


def _check_labels_reach_the_end(labels: pd.DataFrame, frames: int, path: Path) -> None:
    """A frame without rows holds nothing, so a file cut at the end of a line is still a valid one."""
    if labels.empty:
        raise FixyError(f"{path} is empty. Remove it if the sequence is not labelled yet.")
    if (last := labels["frame"].max()) < frames - _FPS:
        logger.warning("%s has no labels after frame %d of %d. Is it cut short?", path, last, frames)


def _lidar_boxes(objects: pd.DataFrame, calibration: Calibration, path: Path) -> pd.DataFrame:
    """KITTI gives the middle of a box's floor in camera axes (x right, y down), and its turn about y."""
    objects = objects[~is_dont_care(objects)]
    if len(objects) and not (objects[["length", "width", "height"]] > 0).all(axis=1).any():
        raise FixyError(
            f"{path} holds only 2D boxes. Results of that kind go in camera_results (--camera-results)."
        )
    x, y, z, height, turn = objects[["x", "y", "z", "height", "rotation_y"]].to_numpy().T
    to_lidar = np.linalg.inv(calibration.rectified_from_lidar)
    centre = to_lidar @ np.stack([x, y - height / 2, z, np.ones_like(x)])
    heading = to_lidar[:2, [0, 2]] @ np.stack([np.cos(turn), -np.sin(turn)])
    kept = objects[["frame", "label", "length", "width", "height", "confidence", "identity"]]
    return kept.assign(x=centre[0], y=centre[1], z=centre[2], yaw=np.arctan2(heading[1], heading[0]))
