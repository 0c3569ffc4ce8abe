"""OpenLABEL files as recordings, with boxes in the lidar's coordinate system."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from ...dataset.reading.timeline import natural_key
from ...dataset.source_copy import SourceFiles
from ...errors import FixyError
from ...geometry import SE3
from ...sensors import CLOUD_SUFFIXES
from ..arguments import LABEL_FIELD, Cameras, Fps, Help, Lidar, Results, Scenes, choose
from ..axes import heads_along_y
from ..clock import check_fps, frame_times, parse_stamp
from ..json_files import reading, text
from ..paths import PathLike, folder_at, inside, path_at
from ..recording import BoxField, Recording, cuboid_columns, stored_attributes
from ..results import ResultSets
from .document import HEADING_AXIS, OpenLabelFile, cuboid_pose, own_attributes
from .sensors import DataRoot, FileFrame, cameras, world_poses

Files = dict[Path, int | None]  # a scene's, each with the number of its frame where we count them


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
        y_forward: Annotated[
            bool | None, Help("Cuboids head along y, as Kognic's do. Default: told from the files.", bool)
        ] = None,
        fps: Fps = None,
        lidar: Lidar = True,
        camera: Cameras = True,
    ) -> None:
        check_fps(fps)
        self._base, self._sequences, self._y_forward = _sequences_at(path_at(source), y_forward)
        self.names = choose(scenes, list(self._sequences), "scene")
        self._results = ResultSets(results, list(self._sequences))
        self._result_files, self._results_y_forward = {}, {}
        for field, path in self._results.paths.items():
            _, found, self._results_y_forward[field] = _sequences_at(path, y_forward, self._y_forward)
            self._result_files[field] = self._matched(found, path)
        self._data_root = None if data_root is None else folder_at(data_root)
        self._stream, self._fps, self._lidar, self._camera = stream, fps, lidar, camera

    def __iter__(self) -> Iterator[Recording]:
        return map(self._recording, self.names)

    def _matched(self, found: dict[str, Files], results: Path) -> dict[str, Files]:
        if len(found) == len(self.names) == 1 and found.keys().isdisjoint(self._sequences):
            return dict(zip(self.names, found.values(), strict=True))
        if found.keys().isdisjoint(self._sequences):
            raise FixyError(f"{results} has no results: expected a file such as {self.names[0]}.json")
        return found

    def _recording(self, name: str) -> Recording:
        paths = self._sequences[name]
        files, start = _load(paths), next(iter(paths)).parent.relative_to(self._base)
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
            return _cuboids(own, len(frames), system, False, self._results_y_forward[field])

        labels = _cuboids(dict(enumerate(frames)), len(frames), system, True, self._y_forward)
        kept = {path.relative_to(self._base).as_posix(): path for path in paths}
        notes = {"system": system, "y_forward": self._y_forward}
        renumbered = {name: paths[path] for name, path in kept.items() if paths[path] is not None}
        return Recording(
            name,
            table,
            {LABEL_FIELD: labels, **self._results.of_scene(name, table, results)},
            world_poses(frames),
            clouds if self._lidar else (),
            sensor_origin=_origin(frames[0], lidar),
            cameras=list(cameras(frames, root)) if self._camera else (),
            source=SourceFiles("openlabel", kept, notes | {"numbers": renumbered}),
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


def _sequences_at(
    source: Path, y_forward: bool | None, usually_y: bool = False
) -> tuple[Path, dict[str, Files], bool]:
    """A file is a sequence. So is a folder whose files each hold another frame. Last, their `y_forward`."""
    base = source if source.is_dir() else source.parent
    found = (
        sorted(source.rglob("*.json"), key=lambda path: natural_key(str(path)))
        if source.is_dir()
        else [source]
    )
    found = [path for path in found if "/." not in f"/{path.relative_to(base).as_posix()}"]  # not hidden
    by_folder: dict[Path, dict[Path, list[int]]] = defaultdict(dict)
    by_tumtraf, sizes, stated = set(), [], set()
    for path in found:
        if file := OpenLabelFile.load(inside(base, str(path)) if source.is_dir() else path):
            by_folder[path.parent][path] = list(file.frames)
            by_tumtraf |= {path} if file.as_delivered else set()
            if y_forward is None:
                sizes.append(file.cuboid_sizes())
                with reading(path):
                    stated.add(file.section("metadata").get(HEADING_AXIS))
                    usually_y = usually_y or _is_kognics(file)
    if not by_folder:
        raise FixyError(f"{source} holds no OpenLABEL data: JSON with an 'openlabel' key at the top")
    sequences: dict[str, Files] = {}
    for folder, numbers in by_folder.items():
        name = folder.name if folder == base else folder.relative_to(base).as_posix()
        single = len(numbers) > 1 and {*map(len, numbers.values())} == {1}
        if single and numbers.keys() <= by_tumtraf and any(a >= b for a, b in pairwise(numbers.values())):
            sequences[name] = {path: number for number, path in enumerate(numbers)}  # named by their times
        elif single and len(numbers) == len({*map(tuple, numbers.values())}):
            sequences[name] = dict.fromkeys(numbers)
        else:
            sequences |= {path.relative_to(base).with_suffix("").as_posix(): {path: None} for path in numbers}
    if y_forward is None:
        y_forward = stated != {"x"} and heads_along_y(np.concatenate(sizes), usually_y, source)
    return base, sequences, y_forward


def _is_kognics(file: OpenLabelFile) -> bool:
    """Its cuboids name their stream in an attribute, and have no coordinate system."""
    first = next((each for frame in file.frames for each in file.elements(frame, "cuboid")), None)
    return first is not None and first.system is None and "stream" in own_attributes(first.data)


def _load(paths: Files) -> list[OpenLabelFile]:
    return [file for path, number in paths.items() if (file := OpenLabelFile.load(path, number))]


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
