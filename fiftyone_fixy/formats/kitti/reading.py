"""KITTI's folders as recordings, with boxes in the lidar's frame."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd

from ...dataset.source_copy import SourceFiles
from ...errors import FixyError, Mention, pass_option
from ...geometry import SE3, NDArrayFloat, PinholeCamera
from ...scene import CameraStream
from ..arguments import (
    IMAGE_LABEL_FIELD,
    LABEL_FIELD,
    PRED_FIELD,
    Help,
    Lidar,
    ResultPaths,
    Results,
    choose,
    result_fields,
)
from ..cameras import CORNERS, camera_stream, image_detections, image_size
from ..clock import check_fps
from ..json_files import reading
from ..paths import PathLike, folder_at
from ..recording import MAX_FRAMES, SIZE, BoxField, Recording, uncovered
from ..registry import FORMATS, Reader
from ..results import ResultSets
from .cameras import LEFT, SLICES, calibrated, ignored_2d, ignored_3d, likely_size, unlabelled_frames
from .files import CLOCK_SLACK, FPS, KittiCalibration, is_dont_care, read_calibration, read_objects, read_oxts

logger = logging.getLogger(__name__)

_MOVING_MPS, _LEAST_TRIP_M = 1.0, 3.0
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
_CLOUD_SUFFIXES = (".bin", ".pcd", ".ply")


def read_sequences(
    root: Annotated[PathLike, Help("The folder that holds calib, or holds it in training.")],
    *,
    results: Results = (),
    sequences: Annotated[Iterable[str | int] | None, Help("Only those named.", list, "--sequence")] = None,
    lidar: Lidar = True,
    camera: Annotated[
        bool | None, Help("Add the cameras as slices. Default: where they have images.", bool)
    ] = None,
    camera_results: Annotated[
        ResultPaths, Help("Folders of 2D results on the left image.", ResultPaths)
    ] = (),
    fps: Annotated[
        float | None, Help("Frames a second. Default: by the speeds in oxts, or 10.", float)
    ] = None,
) -> Reader:
    """KITTI tracking or object labels, calibration, poses, lidar, images and result folders."""
    check_fps(fps)
    wanted = [sequences] if isinstance(sequences, str | int) else sequences or ()
    if not any(Path(root, inner, "calib").expanduser().is_dir() for inner in ("", "training")):
        raw: Any = FORMATS["tracklets"].read  # KITTI's raw drives are a format of their own
        if raw.found_in(root):
            options = {"results": results, "fps": fps, "lidar": lidar, "camera": camera is not False}
            drives: Reader = raw(root, scenes=list(map(str, wanted)) or None, **options)
            return drives
    folder = folder_at(root)
    if not (folder / "calib").is_dir() and (folder / "training").is_dir():
        folder /= "training"
    available = sorted(
        {name for kind in ("calib", "label_02", "label_2") for name in _names_in(folder / kind)}
    )
    if not available:
        raise FixyError(f"{folder} has no KITTI sequences, such as calib/0000.txt and label_02/0000.txt")
    wanted = [str(name) if name in available else str(name).zfill(len(available[0])) for name in wanted]

    in_3d = ResultSets(results, available)
    paths = in_3d.paths | result_fields(camera_results, f"{PRED_FIELD}_2d", in_3d.fields)
    folders = {field: _results_folder(path, available) for field, path in paths.items()}
    of_objects = any((folder / name).is_dir() for name in ("label_2", "image_2")) or any(
        (folder / "velodyne").glob("*.bin")
    )
    tracking = (folder / "label_02").is_dir() or not of_objects
    camera = True if folders.keys() - in_3d.paths.keys() else camera
    chosen = choose(wanted, available, "sequence")
    return Sequences(folder, chosen, tracking, in_3d, folders, lidar, camera, fps)


def _names_in(folder: Path) -> list[str]:
    return [path.stem for path in folder.glob("[!.]*.txt")]


def _results_folder(path: PathLike, sequences: list[str]) -> Path:
    folder = folder_at(path)
    for candidate in (folder, folder / "data"):  # the benchmark's submissions keep them in data/
        if set(_names_in(candidate)) & set(sequences):
            return candidate
    raise FixyError(f"{folder} has no results: expected a file for each sequence, such as {sequences[0]}.txt")


@dataclass(frozen=True)
class Sequences:
    """Reads each one's files when its turn comes. The object benchmark's frames are a sequence each."""

    root: Path
    names: list[str]
    tracking: bool
    results: ResultSets
    result_folders: dict[str, Path]  # 3D and 2D
    lidar: bool
    camera: bool | None
    fps: float | None

    def __iter__(self) -> Iterator[Recording]:
        return map(self._read, self.names)

    def _read(self, name: str) -> Recording:
        own = {
            kind: self.root / kind / f"{name}.txt" for kind in ("calib", "oxts", self._kind("label", LEFT))
        }
        calib, oxts, label_path = own.values()
        calibration = read_calibration(calib, with_imu=self.tracking and oxts.exists())
        paths = {LABEL_FIELD: label_path} | {f: at / f"{name}.txt" for f, at in self.result_folders.items()}
        objects = self._objects(paths)
        clouds = self._files("velodyne", name, _CLOUD_SUFFIXES)
        images = {
            n: self._files(self._kind("image", n), name, _IMAGE_SUFFIXES)
            for n in {LEFT, *calibration.projections}
        }
        poses, fps = _drive(oxts, calibration, {paths[field]: rows for field, rows in objects.items()})
        numbers = [*clouds, *images[LEFT], *(rows["frame"].max() for rows in objects.values() if len(rows))]
        count = max(numbers, default=-1 if self.tracking else 0) + 1 if poses is None else len(poses.matrix)
        if self.tracking and LABEL_FIELD in objects:
            _check_labels_reach_the_end(objects[LABEL_FIELD], count, label_path)
        files = [f"{frame:06}" for frame in range(count)] if self.tracking else [name]
        frames = pd.DataFrame(
            {"frame": range(count), "timestamp": np.arange(count) / (self.fps or fps), "source_file": files}
        )

        def read(field: str) -> BoxField | None:
            if field not in objects:
                return None
            boxes = _lidar_boxes(objects[field], calibration, paths[field], field == LABEL_FIELD)
            lacking = unlabelled_frames(objects[field], left.size_px) if left else ()
            return BoxField(boxes, ~np.isin(range(count), lacking))

        with reading(calib):
            left = self._left_camera(calib, calibration, images[LEFT], objects.get(LABEL_FIELD))
            cameras = list(self._cameras(calibration, left, images, objects, count)) if left else []
        fields = {LABEL_FIELD: read(LABEL_FIELD) or uncovered(count)}
        for field, (rows, known) in self.results.of_scene(name, frames, read).items():
            if LABEL_FIELD in objects and len(rows) and left:
                regions = objects[LABEL_FIELD][is_dont_care(objects[LABEL_FIELD])]
                ignored = ignored_3d(rows, fields[LABEL_FIELD].rows, regions, left)
                rows = rows.assign(ignore=ignored | (rows["ignore"].eq(True) if "ignore" in rows else False))
            fields[field] = BoxField(rows, known)
        kept = {path.relative_to(self.root).as_posix(): path for path in own.values() if path.exists()}
        return Recording(
            name,
            frames,
            fields,
            poses,
            [clouds.get(frame) for frame in range(count)] if self.lidar else (),
            sensor_origin=(0, 0, 0),
            cameras=cameras,
            source=SourceFiles(
                "kitti", kept, {"name": name, "tracking": self.tracking, "size_px": left and left.size_px}
            ),
        )

    def _kind(self, kind: str, camera: int) -> str:
        return f"{kind}_{camera:02}" if self.tracking else f"{kind}_{camera}"

    def _files(self, kind: str, name: str, suffixes: tuple[str, ...]) -> dict[int, Path]:
        """By frame."""
        if not self.tracking:
            found = (self.root / kind / f"{name}{suffix}" for suffix in suffixes)
            return dict(zip([0], filter(Path.is_file, found), strict=False))
        return {
            int(path.stem): path
            for path in sorted((self.root / kind / name).glob("*"))
            if path.suffix.lower() in suffixes and path.stem.isdecimal() and int(path.stem) < MAX_FRAMES
        }

    def _objects(self, paths: dict[str, Path]) -> dict[str, pd.DataFrame]:
        objects = {field: read_objects(path, self.tracking) for field, path in paths.items() if path.exists()}
        for field, rows in list(objects.items()):
            # A failed run leaves the same file, and finding nothing would count against every label.
            if rows.empty and self.tracking and field != LABEL_FIELD:
                logger.warning("%s is empty, so its sequence is imported without those results", paths[field])
                del objects[field]
        return objects

    def _left_camera(
        self, path: Path, calibration: KittiCalibration, images: dict[int, Path], labels: pd.DataFrame | None
    ) -> PinholeCamera | None:
        """An export needs its size even where the images are not imported."""
        if LEFT not in calibration.projections:
            if self.camera or (images and self.camera is None):
                raise FixyError(
                    f"{path}: P2 is not a camera's matrix. Mend it, or ", pass_option("camera", False), "."
                )
            return None
        size_px = likely_size(calibration.projections[LEFT], labels)
        if images:
            with suppress(FixyError) if self.camera is False else nullcontext():
                size_px = image_size(next(iter(images.values())))
        return calibrated(calibration, LEFT, size_px)

    def _cameras(
        self,
        calibration: KittiCalibration,
        left: PinholeCamera,
        images: dict[int, dict[int, Path]],
        objects: dict[str, pd.DataFrame],
        count: int,
    ) -> Iterator[CameraStream]:
        if self.camera is False:
            return
        if images[LEFT] or self.camera:
            labels, detections = objects.get(LABEL_FIELD), {}
            for field, rows in objects.items():
                if field not in self.results.fields:
                    name = IMAGE_LABEL_FIELD if field == LABEL_FIELD else field
                    detections[name] = image_detections(_image_boxes(rows, labels), np.ones(count, bool))
            shots = {frame: (left, images[LEFT].get(frame)) for frame in range(count)}
            yield camera_stream(SLICES[LEFT], shots, count, detections)
        for camera, found in images.items():
            if camera != LEFT and found:
                other = calibrated(calibration, camera, image_size(next(iter(found.values()))))
                yield camera_stream(
                    SLICES[camera], {frame: (other, path) for frame, path in found.items()}, count
                )


def _drive(
    oxts: Path, calibration: KittiCalibration, objects: dict[Path, pd.DataFrame]
) -> tuple[SE3 | None, float]:
    """The lidar's poses, and the frames a second."""
    if calibration.lidar_from_imu is None:
        return None, FPS
    imu, speed_mps = read_oxts(oxts)
    poses = imu.matrix @ np.linalg.inv(calibration.lidar_from_imu.matrix)
    for path, rows in objects.items():
        if len(late := rows["frame"][rows["frame"] >= len(poses)]):
            raise FixyError(
                f"{path}, line {late.index[0]}: frame {late.iloc[0]} has no pose, as {oxts} ends after "
                f"{len(poses)} rows. That file is cut short, or the two are of different sequences."
            )
    return SE3(poses), _frame_rate(imu, speed_mps)


def _frame_rate(imu: SE3, speed_mps: NDArrayFloat) -> float:
    """The format has no times, and other data is converted to it. Speed over distance tells its rate."""
    step_m, speed_mps = np.hypot(*np.diff(imu.translation[:, :2], axis=0).T), speed_mps[1:]
    moving = speed_mps > _MOVING_MPS
    if step_m[moving].sum() < _LEAST_TRIP_M:
        return FPS
    fps = speed_mps[moving].sum() / step_m[moving].sum()
    return FPS if abs(fps / FPS - 1) < CLOCK_SLACK else float(f"{fps:.2g}")


def _check_labels_reach_the_end(labels: pd.DataFrame, frames: int, path: Path) -> None:
    """A frame without rows holds nothing, so a file cut at the end of a line is still a valid one."""
    if labels.empty:
        raise FixyError(f"{path} is empty. Remove it if the sequence is not labelled yet.")
    if (last := labels["frame"].max()) < frames - FPS:
        logger.warning("%s has no labels after frame %d of %d. Is it cut short?", path, last, frames)


def _lidar_boxes(
    objects: pd.DataFrame, calibration: KittiCalibration, path: Path, human: bool
) -> pd.DataFrame:
    """KITTI gives the middle of a box's floor in camera axes (x right, y down), and its turn about y."""
    # In NumPy, since the object benchmark has thousands of small files and pandas is slow to start on each.
    boxes = ~is_dont_care(objects)
    names = ["frame", "label", *SIZE, "confidence", "identity", *(["truncated", "occluded"] if human else [])]
    kept = {name: objects[name].to_numpy()[boxes] for name in names}
    if boxes.any() and not np.all([kept[name] > 0 for name in SIZE], axis=0).any():
        raise FixyError(
            f"{path} holds only 2D boxes. Results of that kind go in ", Mention("camera_results"), "."
        )
    x, y, z, turn = (objects[name].to_numpy()[boxes] for name in ("x", "y", "z", "rotation_y"))
    to_lidar = np.linalg.inv(calibration.rectified_from_lidar.matrix)
    centre = to_lidar @ np.stack([x, y - kept["height"] / 2, z, np.ones_like(x)])
    heading = to_lidar[:2, [0, 2]] @ np.stack([np.cos(turn), -np.sin(turn)])
    if human:
        kept["source_id"] = objects.index[boxes].astype(str)
    kept |= {"x": centre[0], "y": centre[1], "z": centre[2], "yaw": np.arctan2(heading[1], heading[0])}
    return pd.DataFrame(kept)


def _image_boxes(objects: pd.DataFrame, labels: pd.DataFrame | None) -> pd.DataFrame:
    ignored = is_dont_care(objects)
    if labels is not None and objects is not labels:
        regions = is_dont_care(labels)
        ignored = ignored_2d(objects, labels[~regions], labels[regions])
    index = objects["identity"].astype("Int64").where(objects["identity"] >= 0)
    return objects[["frame", "label", *CORNERS, "confidence"]].assign(ignore=ignored, index=index)
