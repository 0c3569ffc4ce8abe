"""A Supervisely project's episodes as recordings."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd

from ...dataset.reading.timeline import natural_key
from ...dataset.source_copy import SourceFiles
from ...errors import FixyError
from ...scene import CameraStream
from ...sensors import CLOUD_SUFFIXES
from ..arguments import LABEL_FIELD, Cameras, Fps, Help, Lidar, Results, Scenes, choose
from ..cameras import Shot, camera_stream, image_size, pinhole, rigid
from ..clock import check_fps, frame_times, parse_stamp
from ..json_files import Json, finite, read_json, reading, text
from ..paths import PathLike, folder_at, inside, path_at
from ..recording import MAX_FRAMES, BoxField, Recording
from ..results import ResultSets
from .annotation import load_annotation, read_figures

META, KEY_IDS = "meta.json", "key_id_map.json"
ANNOTATION, CLOUD_MAP = "annotation.json", "frame_pointcloud_map.json"
CLOUDS, IMAGES = "pointcloud", "related_images"

_STAMP = re.compile(r"\d{10}\.\d+|\d{13,19}")  # shorter numbers in a file's name merely count


class Episodes:
    """A Supervisely project of point cloud episodes, with its tags and cameras."""

    def __init__(
        self,
        source: Annotated[PathLike, Help("The project's folder, or one episode's.")],
        *,
        results: Results = (),
        annotation: Annotated[PathLike | None, Help("A file to read in place of annotation.json.")] = None,
        scenes: Scenes = None,
        fps: Fps = None,
        lidar: Lidar = True,
        camera: Cameras = True,
    ) -> None:
        check_fps(fps)
        root = folder_at(source)
        self._project = root.parent if _is_episode(root) else root
        self._folders = _episodes_in(root)
        if not self._folders:
            raise FixyError(
                f"{root} holds no Supervisely point cloud episode: a folder with {ANNOTATION} and {CLOUD_MAP}"
            )
        self.names = choose(scenes, list(self._folders), "episode")
        self._annotations = {name: self._annotation(root, name, annotation) for name in self.names}
        self._results = ResultSets(results, list(self._folders))
        self._result_files = {field: self._files_of(path) for field, path in self._results.paths.items()}
        self._fps, self._lidar, self._camera = fps, lidar, camera

    def __iter__(self) -> Iterator[Recording]:
        return map(self._recording, self.names)

    def _annotation(self, root: Path, episode: str, chosen: PathLike | None) -> Path:
        if chosen is None:
            return inside(self._folders[episode], ANNOTATION)
        if not Path(chosen).is_absolute() and (own := self._folders[episode] / chosen).is_file():
            return own
        return self._of_one_episode(root / chosen if (root / chosen).is_file() else path_at(chosen))

    def _files_of(self, results: Path) -> dict[str, Path]:
        if results.is_file():
            return {self.names[0]: self._of_one_episode(results)}
        found = _episodes_in(results)
        if len(found) == len(self._folders) == 1:
            found = dict(zip(self._folders, found.values(), strict=True))
        if found.keys().isdisjoint(self._folders):
            raise FixyError(f"{results} has no results: expected a file such as {self.names[0]}/{ANNOTATION}")
        return {name: folder / ANNOTATION for name, folder in found.items()}

    def _of_one_episode(self, path: Path) -> Path:
        if len(self.names) > 1:
            raise FixyError(
                f"{path} is of one episode, and there are several. Choose it with scenes (--scene)."
            )
        return path

    def _recording(self, name: str) -> Recording:
        folder, path = self._folders[name], self._annotations[name]
        annotation = load_annotation(path)
        files = _cloud_names(folder, annotation, path)
        numbers, count = sorted(files), len(files)
        clouds = [inside(folder / CLOUDS, file) if (file := files[n]) else None for n in numbers]
        photos = [_photos(folder, cloud) if cloud else [] for cloud in clouds]
        frames = pd.DataFrame({"frame": numbers, "source_file": [files[n] for n in numbers]})
        frames["timestamp"] = frame_times(_stamps(clouds, photos), numbers, self._fps, name)

        def boxes(content: Json, file: Path, human: bool) -> BoxField:
            rows = read_figures(content, file, human)
            frame = pd.Index(numbers).get_indexer(rows["frame"].astype(int))
            if (frame < 0).any():
                number = rows["frame"][frame < 0].iloc[0]
                raise FixyError(f"{file} has figures in frame {number}, which episode {name!r} does not have")
            # A frame without figures is not listed, so only an episode without any is known to be unlabelled.
            return BoxField(rows.assign(frame=frame), np.full(count, len(rows) > 0))

        def results(field: str) -> BoxField | None:
            file = self._result_files[field].get(name)
            return None if file is None else boxes(load_annotation(file), file, human=False)

        kept = {file: inside(self._project, file) for file in (META, KEY_IDS)}
        kept |= {f"{name}/{ANNOTATION}": path, f"{name}/{CLOUD_MAP}": inside(folder, CLOUD_MAP)}
        labels = boxes(annotation, path, human=True)
        return Recording(
            name,
            frames,
            {LABEL_FIELD: labels, **self._results.of_scene(name, frames, results)},
            clouds=clouds if self._lidar else (),
            cameras=_cameras(photos) if self._camera else (),
            source=SourceFiles("supervisely", {n: p for n, p in kept.items() if p.is_file()}, {"name": name}),
        )


def _is_episode(folder: Path) -> bool:
    return (folder / ANNOTATION).is_file() or (folder / CLOUD_MAP).is_file()


def _episodes_in(root: Path) -> dict[str, Path]:
    """By name. A nested dataset lies in its parent's `datasets`."""
    base = root.parent if _is_episode(root) else root
    folders = [root] if _is_episode(root) else sorted(root.glob("[!.]*"))
    for folder in folders:
        folders += [child for child in sorted(folder.glob("datasets/[!.]*")) if not child.is_symlink()]
    return {folder.relative_to(base).as_posix(): folder for folder in folders if _is_episode(folder)}


def _cloud_names(folder: Path, annotation: Json, path: Path) -> dict[int, str | None]:
    """By frame number. Without a map, clouds are in the order of their names."""
    if (map_path := inside(folder, CLOUD_MAP)).is_file():
        with reading(map_path):
            named = {
                int(number): text(name, "a cloud's name") for number, name in read_json(map_path).items()
            }
    else:
        clouds = (cloud.name for cloud in (folder / CLOUDS).glob("[!.]*") if cloud.suffix in CLOUD_SUFFIXES)
        named = dict(enumerate(sorted(clouds, key=natural_key)))
    with reading(path):
        count = int(annotation.get("framesCount") or 0)
        if count > MAX_FRAMES:
            raise ValueError(f"framesCount is {count}, and at most {MAX_FRAMES} frames can be read")
        numbers = named or range(count) or [int(frame["index"]) for frame in annotation["frames"]]
    return {number: named.get(number) for number in numbers}


def _photos(episode: Path, cloud: Path) -> list[tuple[Path, Json]]:
    """The images that go with a cloud, each with its `meta`."""
    folder = f"{cloud.stem}_{cloud.suffix.lstrip('.')}"
    found = []
    for path in sorted((episode / IMAGES / folder).iterdir()) if (episode / IMAGES / folder).is_dir() else ():
        if path.suffix == ".json" and not path.name.startswith(".") and not path.stem.endswith(".figures"):
            with reading(path):
                meta = dict(read_json(inside(episode / IMAGES, f"{folder}/{path.name}")).get("meta") or {})
            found.append((inside(episode / IMAGES, f"{folder}/{path.stem}"), meta))
    return found


def _stamps(clouds: Sequence[Path | None], photos: list[list[tuple[Path, Json]]]) -> list[float | None]:
    """The format has no times, but clouds are usually named by theirs, and images may have one."""
    named = [_STAMP.findall(cloud.stem) if cloud else [] for cloud in clouds]
    if all(named):
        return [float(found[-1]) for found in named]
    return [parse_stamp(own[0][1].get("timestamp")) if own else None for own in photos]


def _cameras(photos: list[list[tuple[Path, Json]]]) -> list[CameraStream]:
    shots: dict[str, dict[int, Shot]] = defaultdict(dict)
    for frame, own in enumerate(photos):
        for position, (image, meta) in enumerate(own):
            with reading(f"{image}.json"):
                sensor = meta.get("sensorsData") or {}
                if image.is_file() and sensor.get("intrinsicMatrix") and sensor.get("extrinsicMatrix"):
                    placed = rigid(finite(sensor["extrinsicMatrix"], 12, 16).reshape(-1, 4))
                    matrix = finite(sensor["intrinsicMatrix"], 9).reshape(3, 3)
                    name = str(meta.get("deviceId") or f"camera_{position}")
                    shots[name][frame] = pinhole(matrix, image_size(image), placed), image
    return [camera_stream(name, shots[name], len(photos)) for name in sorted(shots)]
