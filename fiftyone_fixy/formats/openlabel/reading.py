"""OpenLABEL files as recordings, with boxes in the lidar's coordinate system."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from ...dataset.source_copy import SourceFiles
from ...errors import FixyError
from ...geometry import SE3
from ...sensors import CLOUD_SUFFIXES
from ..arguments import LABEL_FIELD, Cameras, Fps, Help, Lidar, Results, Scenes, choose
from ..clock import check_fps, frame_times, parse_stamp
from ..json_files import reading, text
from ..paths import PathLike, folder_at, inside, path_at
from ..recording import BoxField, Recording, cuboid_columns, stored_attributes
from ..results import ResultSets
from .document import OpenLabelFile, cuboid_pose
from .sensors import DataRoot, FileFrame, cameras, world_poses


class OpenLabelFiles:
    """ASAM OpenLABEL files, with their attributes, poses, lidar and cameras."""

    def __init__(
        self,
        source: Annotated[PathLike, Help("A JSON file, or a folder of them.")],
        *,
        results: Results = (),
        scenes: Scenes = None,
        stream: Annotated[str | None, Help("The lidar to use, if there are several.")] = None,
        data_root: Annotated[
            PathLike | None, Help("Where the streams' files are, if not beside the JSON.")
        ] = None,
        y_forward: Annotated[bool, Help("Cuboids head along their y axis, as Kognic's do.", bool)] = False,
        fps: Fps = None,
        lidar: Lidar = True,
        camera: Cameras = True,
    ) -> None:
        check_fps(fps)
        self._base, self._sequences = _sequences_at(path_at(source))
        self.names = choose(scenes, list(self._sequences), "scene")
        self._results = ResultSets(results, list(self._sequences))
        self._result_files = {field: self._files_of(path) for field, path in self._results.paths.items()}
        self._data_root = None if data_root is None else folder_at(data_root)
        self._stream, self._fps, self._lidar, self._camera = stream, fps, lidar, camera
        self._y_forward = y_forward

    def __iter__(self) -> Iterator[Recording]:
        return map(self._recording, self.names)

    def _files_of(self, results: Path) -> dict[str, list[Path]]:
        _, found = _sequences_at(results)
        if len(found) == len(self.names) == 1 and found.keys().isdisjoint(self._sequences):
            return dict(zip(self.names, found.values(), strict=True))
        if found.keys().isdisjoint(self._sequences):
            raise FixyError(f"{results} has no results: expected a file such as {self.names[0]}.json")
        return found

    def _recording(self, name: str) -> Recording:
        paths = self._sequences[name]
        files, start = _load(paths), paths[0].parent.relative_to(self._base)
        root = DataRoot(self._data_root) if self._data_root else DataRoot(self._base, start)
        lidar, system = self._lidar_and_system(files)
        frames = _frames(files, system)
        numbers, clouds, stamps = [frame.number for frame in frames], [], []
        for frame in frames:
            with reading(frame):
                clouds.append(frame.sensor_file(lidar, root) if lidar else None)
                sync = frame.file.stream(lidar or "", frame.number)["stream_properties"].get("sync") or {}
                stamp = frame.file.properties(frame.number).get("timestamp", sync.get("timestamp"))
                stamps.append(parse_stamp(stamp))
        table = pd.DataFrame({"frame": numbers, "source_file": [path and path.name for path in clouds]})
        clouds = [path if path and path.suffix.lower() in CLOUD_SUFFIXES else None for path in clouds]
        table["timestamp"] = frame_times(stamps, numbers, self._fps, name)

        def results(field: str) -> BoxField | None:
            if name not in self._result_files[field]:
                return None
            listed = {
                frame.number: frame for frame in _frames(_load(self._result_files[field][name]), system)
            }
            if listed.keys().isdisjoint(numbers):
                raise FixyError(f"{self._results.paths[field]} and scene {name!r} have no frame in common")
            # Results may rely on the labels' coordinate systems.
            own = {
                position: listed[frame.number]._replace(placed=frame.placed | listed[frame.number].placed)
                for position, frame in enumerate(frames)
                if frame.number in listed
            }
            return _cuboids(own, len(frames), system, False, self._y_forward)

        labels = _cuboids(dict(enumerate(frames)), len(frames), system, True, self._y_forward)
        kept = {path.relative_to(self._base).as_posix(): path for path in paths}
        return Recording(
            name,
            table,
            {LABEL_FIELD: labels, **self._results.of_scene(name, table, results)},
            world_poses(frames),
            clouds if self._lidar else (),
            sensor_origin=_origin(frames[0], lidar),
            cameras=list(cameras(frames, root)) if self._camera else (),
            source=SourceFiles("openlabel", kept, {"system": system, "y_forward": self._y_forward}),
        )

    def _lidar_and_system(self, files: list[OpenLabelFile]) -> tuple[str | None, str | None]:
        """The lidar's stream, and the coordinate system to store boxes in: the lidar's, if it has one."""
        with reading(files[0].path):
            lidars, declared = files[0].streams_of_type("lidar"), files[0].section("coordinate_systems")
        used: Counter[str | None] = Counter()
        for frame in _frames(files, None):
            with reading(frame):
                used.update(element.system for element in frame.file.elements(frame.number, "cuboid"))
        if self._stream is not None:
            lidars = choose(self._stream, lidars, "lidar stream")
        lidar = max(lidars, key=lambda name: used[name], default=None)
        commonest = max(used, key=used.__getitem__, default=None)
        return lidar, lidar if lidar and lidar in {*declared, *used} else commonest


def _sequences_at(source: Path) -> tuple[Path, dict[str, list[Path]]]:
    """A file is a sequence. So is a folder whose files each hold another frame."""
    base = source if source.is_dir() else source.parent
    found = sorted(source.rglob("*.json")) if source.is_dir() else [source]
    found = [path for path in found if "/." not in f"/{path.relative_to(base).as_posix()}"]  # not hidden
    by_folder: dict[Path, dict[Path, list[int]]] = defaultdict(dict)
    for path in found:
        if file := OpenLabelFile.load(inside(base, str(path)) if source.is_dir() else path):
            by_folder[path.parent][path] = list(file.frames)
    if not by_folder:
        raise FixyError(f"{source} holds no OpenLABEL data: JSON with an 'openlabel' key at the top")
    sequences = {}
    for folder, numbers in by_folder.items():
        if 1 < len(numbers) == len({*map(tuple, numbers.values())}) and {*map(len, numbers.values())} == {1}:
            sequences[folder.name if folder == base else folder.relative_to(base).as_posix()] = list(numbers)
        else:
            sequences |= {path.relative_to(base).with_suffix("").as_posix(): [path] for path in numbers}
    return base, sequences


def _load(paths: list[Path]) -> list[OpenLabelFile]:
    return [file for path in paths if (file := OpenLabelFile.load(path))]


def _frames(files: list[OpenLabelFile], system: str | None) -> list[FileFrame]:
    frames = []
    for file in files:
        for number in file.frames:
            with reading(f"{file.path}, frame {number}"):
                frames.append(FileFrame(file, number, file.placed_in(system, number)))
    return sorted(frames, key=lambda frame: frame.number)


def _cuboids(
    frames: dict[int, FileFrame], count: int, system: str | None, human: bool, y_forward: bool
) -> BoxField:
    rows, poses, sizes = [], [], []
    for position, frame in frames.items():
        file = frame.file
        with reading(frame):
            elements = file.cuboids(frame.number, system)
        for element in elements:
            with reading(f"{frame}, object {element.uid}"):
                if element.system not in frame.placed:
                    raise ValueError(f"no transform leads from its cuboid's {element.system!r} to {system!r}")
                pose, size = cuboid_pose(element.data["val"], y_forward)
                poses.append((frame.placed[element.system] @ pose).matrix)
                sizes.append(size)
                row = stored_attributes(file.attributes(frame.number, element), human, "openlabel")
                if human:
                    annotator = row.get("annotator") or file.section("metadata").get("annotator")
                    row.setdefault("labeller", annotator)
                label = text(file.section("objects")[element.uid]["type"], "its type")
            ids = {"original_id": element.uid, "source_id": element.source_id}
            rows.append(row | ids | {"frame": position, "label": label})
    known = np.isin(np.arange(count), list(frames)) & bool(rows)
    if not rows:
        return BoxField(pd.DataFrame(), known)
    placed = SE3(np.array(poses))
    shape = cuboid_columns(placed.translation, np.array(sizes), Rotation.from_matrix(placed.rotation))
    return BoxField(pd.DataFrame(rows, dtype=object).assign(**shape), known)


def _origin(frame: FileFrame, lidar: str | None) -> tuple[float, float, float] | None:
    """A lidar with no mount on a vehicle or mast may stand for a merged cloud, where no ray starts."""
    system = frame.file.section("coordinate_systems").get(lidar or "") or {}
    parent = system.get("pose_wrt_parent") and system.get("parent")
    return (0, 0, 0) if parent and parent in frame.placed and frame.placed[parent].translation.any() else None
