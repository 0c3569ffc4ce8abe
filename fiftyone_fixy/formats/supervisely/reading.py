"""A Supervisely project's episodes as recordings."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd

from ...dataset.reading.timeline import natural_key
from ...dataset.source_copy import SourceFiles
from ...errors import FixyError
from ...sensors import CLOUD_SUFFIXES
from ..arguments import LABEL_FIELD, Cameras, Fps, Help, Lidar, Results, Scenes, choose
from ..clock import check_fps, frame_times, parse_stamp
from ..frame_names import source_name, stamp_in
from ..json_files import Json, read_json, reading, text
from ..paths import PathLike, folder_at, inside, path_at
from ..recording import MAX_FRAMES, BoxField, Recording
from ..results import ResultSets
from .annotation import load_annotation, read_figures
from .clouds import CLOUDS, CloudProjects
from .meta import KEY_IDS, META
from .photos import Photo, cameras_of, photos_of

ANNOTATION, CLOUD_MAP = "annotation.json", "frame_pointcloud_map.json"


def read_supervisely(
    source: Annotated[PathLike, Help("The project's folder, or one episode's.")],
    *,
    results: Results = (),
    annotation: Annotated[PathLike | None, Help("A file to read in place of annotation.json.")] = None,
    scenes: Scenes = None,
    fps: Fps = None,
    lidar: Lidar = True,
    camera: Cameras = True,
) -> "Episodes | CloudProjects":
    """A Supervisely project of point cloud episodes or of single clouds, with its tags and cameras."""
    if annotation is None and not _episodes_in(folder_at(source)) and CloudProjects.found_in(source):
        return CloudProjects(source, results=results, scenes=scenes, fps=fps, lidar=lidar, camera=camera)
    return Episodes(source, results, annotation, scenes, fps, lidar, camera)


class Episodes:
    def __init__(
        self,
        source: PathLike,
        results: Results = (),
        annotation: PathLike | None = None,
        scenes: Scenes = None,
        fps: Fps = None,
        lidar: bool = True,
        camera: bool = True,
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
        photos = [photos_of(folder, cloud) if cloud else [] for cloud in clouds]
        names = [source_name(file) if (file := files[n]) else None for n in numbers]
        frames = pd.DataFrame({"frame": numbers, "source_file": names})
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
            cameras=cameras_of(photos) if self._camera else (),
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


def _stamps(clouds: Sequence[Path | None], photos: list[list[Photo]]) -> list[float | None]:
    """The format has no times, but clouds are usually named by theirs, and images may have one."""
    named = [stamp_in(cloud.name) if cloud else None for cloud in clouds]
    if None not in named:
        return named
    return [parse_stamp(own[0][1].get("timestamp")) if own else None for own in photos]
