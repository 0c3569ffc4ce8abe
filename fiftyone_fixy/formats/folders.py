"""Reading the layouts of labelling tools: a folder for each scene, with files for each frame."""

import shutil
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from ..aside import scratch_folder
from ..dataset.reading.timeline import natural_key
from ..dataset.source_copy import LABEL_FIELD, SourceFiles
from ..errors import FixyError
from ..geometry import SE3
from ..scene import CameraStream
from ..sensors import CLOUD_SUFFIXES
from .arguments import Cameras, Fps, Help, Lidar, Results, Scenes, choose
from .clock import check_fps, frame_times
from .frame_names import numbers_in, source_name, stamp_in
from .json_files import Json
from .paths import PathLike, inside, path_at
from .recording import BoxField, Recording
from .results import ResultSets

Source = Annotated[PathLike, Help("A scene's folder or zip file, or a folder of those.")]

_DEEPEST = 3  # levels of folders above a scene's
_UNPACKED = (".json", ".txt", ".xml", *CLOUD_SUFFIXES)  # images are used where they are, so not from a zip


class SceneFolder(NamedTuple):
    path: Path
    base: Path  # which an export stands in for
    zipped: bool


@dataclass(frozen=True)
class SceneFiles:
    """What a format finds in a scene's folder. Each list has an entry for each frame, in order of time."""

    keys: Sequence[str | int]  # by which its writer knows the frames
    clouds: Sequence[Path]  # where they would be, if they are absent
    boxes: BoxField
    label_files: Sequence[Path]
    notes: Json = field(default_factory=dict)
    names: Sequence[str] = ()  # where they are not the clouds'
    stamps: Sequence[float | None] = ()  # where they are not in the clouds' names
    fps: float | None = None  # where the format fixes it
    world_from_frame: SE3 | None = None


class SceneFolders:
    """A reader of such a layout. A format says which folders are scenes, and how to read one."""

    format: ClassVar[str]
    patterns: ClassVar[tuple[str, ...]]  # of files, any of which makes a folder a scene
    expected: ClassVar[str]  # the same, for a message
    in_project: ClassVar[bool] = False  # some of a scene's files are in the folder above it

    def __init__(
        self,
        source: Source,
        *,
        results: Results = (),
        scenes: Scenes = None,
        fps: Fps = None,
        lidar: Lidar = True,
        camera: Cameras = True,
    ) -> None:
        check_fps(fps)
        self._fps, self._lidar, self._camera = fps, lidar, camera
        self._scratch = _Scratch()
        self._folders = self._find(path_at(source))
        self.names = choose(scenes, list(self._folders), "scene")
        self._results = ResultSets(results, list(self._folders))
        self._result_folders = {name: self._find_results(path) for name, path in self._results.paths.items()}

    def __iter__(self) -> Iterator[Recording]:
        return map(self._recording, self.names)

    @classmethod
    def is_scene(cls, folder: Path) -> bool:
        return any(any(folder.glob(pattern)) for pattern in cls.patterns)

    def read_scene(self, name: str, folder: Path, human: bool) -> SceneFiles:
        raise NotImplementedError

    def cameras(self, folder: Path, scene: SceneFiles) -> Sequence[CameraStream]:
        return ()

    def scene_names(self, folder: Path, name: str) -> list[str]:
        """Those in a folder whose own name, within the source, is `name`."""
        return [name]

    @classmethod
    def found_in(cls, source: PathLike) -> bool:
        return any(cls._below(path_at(source)))

    @classmethod
    def _is_packed_in(cls, archive: Path) -> bool:
        with _unpacking(archive), zipfile.ZipFile(archive) as packed:
            return any(PurePosixPath(name).match(own) for name in packed.namelist() for own in cls.patterns)

    @classmethod
    def _below(cls, path: Path, depth: int = _DEEPEST) -> Iterator[Path]:
        """The scenes' folders and zip files."""
        if path.is_file():
            yield from [path] if path.suffix.lower() == ".zip" and cls._is_packed_in(path) else []
        elif cls.is_scene(path):
            yield path
            for nested in sorted(path.glob("datasets/[!.]*")) if depth else ():  # as Supervisely nests them
                yield from cls._below(nested, depth - 1)
        elif depth:
            for child in sorted(path.glob("[!.]*")):
                if child.name != "__MACOSX":
                    yield from cls._below(child, depth - 1)

    def _find(self, root: Path) -> dict[str, SceneFolder]:
        base = root.parent if root.is_file() or (self.in_project and self.is_scene(root)) else root
        found: dict[str, SceneFolder] = {}
        for path in self._below(root):
            name = path.relative_to(base).as_posix() if path != base else base.name
            folders = {name: SceneFolder(path, base, False)}
            if path.is_file():
                top = self._scratch.unpack(path)
                scenes = [each for each in self._below(top) if each.is_dir()]
                names = [Path(name[: -len(".zip")], each.relative_to(top)) for each in scenes]
                if len(scenes) == 1:  # whatever folder it was packed in
                    names = [Path(name[: -len(".zip")])]
                folders = {
                    own.as_posix(): SceneFolder(each, top.parent.parent, True)
                    for own, each in zip(names, scenes, strict=True)
                }
            for own, folder in folders.items():
                for scene in self.scene_names(folder.path, own):
                    if scene in found:
                        raise FixyError(f"{root} has the scene {scene!r} twice. Remove one, such as {path}.")
                    found[scene] = folder
        if not found:
            raise FixyError(f"{root} holds no {self.expected}")
        return found

    def _find_results(self, path: Path) -> dict[str, tuple[str, Path]]:
        found = {name: (name, folder.path) for name, folder in self._find(path).items()}
        if len(found) == len(self._folders) == 1:
            return dict(zip(self._folders, found.values(), strict=True))
        if found.keys().isdisjoint(self._folders):
            raise FixyError(f"{path} has no results: expected a scene such as {self.names[0]!r}")
        return found

    def _recording(self, name: str) -> Recording:
        folder = self._folders[name]
        scene = self.read_scene(name, folder.path, human=True)
        names = scene.names or [cloud.name for cloud in scene.clouds]
        numbers, stamps = numbers_in(names), scene.stamps or [stamp_in(own) for own in names]
        fps = self._fps or (scene.fps if None in stamps else None)
        frames = pd.DataFrame({"frame": numbers, "source_file": [source_name(own) for own in names]})
        frames["timestamp"] = frame_times(stamps, numbers, fps, name)

        def results(field: str) -> BoxField | None:
            if name not in self._result_folders[field]:
                return None
            found = self.read_scene(*self._result_folders[field][name], human=False)
            own = pd.Index(scene.keys).get_indexer(found.keys)
            if (own < 0).all():
                raise FixyError(f"{self._results.paths[field]} and scene {name!r} have no frame in common")
            rows = found.boxes.rows.assign(frame=own[found.boxes.rows["frame"].to_numpy(int)])
            return BoxField(rows[rows["frame"] >= 0], np.isin(range(len(names)), own[found.boxes.known]))

        def within(path: Path) -> str:
            return path.relative_to(folder.base).as_posix()

        notes = {"folder": within(folder.path), "zipped": folder.zipped}
        notes["frames"] = dict(zip(map(str, numbers), scene.keys, strict=True))
        return _Recording(
            name,
            frames,
            {LABEL_FIELD: scene.boxes, **self._results.of_scene(name, frames, results)},
            scene.world_from_frame,
            scene.clouds if self._lidar else (),
            cameras=self.cameras(folder.path, scene) if self._camera else (),
            source=SourceFiles(self.format, {within(p): p for p in scene.label_files}, notes | scene.notes),
            unpacked_in=self._scratch if folder.zipped else None,
        )


def files_by_stem(folder: Path, suffixes: Sequence[str]) -> dict[str, Path]:
    """In order. The folder may be a link, but no file in it may lead elsewhere."""
    found = {
        path.stem.removesuffix(".pcd"): path
        for path in folder.glob("[!.]*")
        if path.suffix.lower() in suffixes
    }
    return {stem: inside(folder, found[stem].name) for stem in sorted(found, key=natural_key)}


class _Scratch:
    """Room for unpacked zip files, which lasts as long as anything refers to it."""

    def __init__(self) -> None:
        self._stack, self._folder, self._count = ExitStack(), Path(), 0
        weakref.finalize(self, self._stack.close)

    def unpack(self, archive: Path) -> Path:
        """Into a folder of the archive's name, so that messages about its files name it."""
        if not self._count:
            room = scratch_folder(Path(tempfile.gettempdir()), f"unpacking for {Path.home()}")
            self._folder = self._stack.enter_context(room)
        self._count += 1
        (target := self._folder / str(self._count) / archive.name).mkdir(parents=True)
        with _unpacking(archive), zipfile.ZipFile(archive) as packed:
            members = [each for each in packed.infolist() if each.filename.lower().endswith(_UNPACKED)]
            if (size := sum(each.file_size for each in members)) > shutil.disk_usage(target).free:
                raise OSError(f"it holds {size / 1e9:.1f} GB, for which {self._folder} has no room")
            packed.extractall(target, members)
        return target


@contextmanager
def _unpacking(archive: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise FixyError(f"Cannot unpack {archive}: {error}") from error


@dataclass(frozen=True)
class _Recording(Recording):
    unpacked_in: _Scratch | None = None

    @property
    def clouds_in_place(self) -> list[Path | None]:
        return [] if self.unpacked_in else super().clouds_in_place
