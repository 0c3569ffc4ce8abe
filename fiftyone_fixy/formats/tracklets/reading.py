"""Tracklets as recordings. Their three writers mean different things by h, w and l."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from ...errors import FixyError, pass_option
from ...geometry import NDArrayFloat, NDArrayInt
from ...scene import CameraStream
from ...sensors import CLOUD_SUFFIXES, count_points, read_cloud
from ..arguments import Cameras, Fps, Help, Lidar, Results, Scenes, choose
from ..axes import Axes, heads_along_y, is_vehicle_shaped
from ..cvat_attributes import OCCLUDED, TRACK, named_tracks, returned_rows
from ..folders import SceneFiles, SceneFolders, Source, files_by_stem
from ..json_files import Json, finite, reading
from ..paths import inside
from ..recording import MAX_FRAMES, BoxField
from . import files
from .files import CLOUDS, FRAME_LIST, LABELS, POSE, SIZES_BY_WRITER, items_of, text_of

logger = logging.getLogger(__name__)

EULER_ORDER = "XYZ"
KITTI_FPS = 10
STATES = {"occluded": "occlusion", "truncated": "truncation"}  # KITTI's, by our name for them
_ABSENT = ("2", "99", "TruncationStates.OUT_IMAGE")  # the truncations by which Datumaro bridges a gap
_PROBED_CLOUDS, _ABOVE_GROUND_M = 5, 0.3
_CLEARLY_MORE, _FEWEST_POINTS = 1.15, 20

Writer = Annotated[
    str | None, Help("What wrote the files: kitti, cvat or datumaro. Default: told from them.")
]


class Pose(NamedTuple):
    source_id: str
    tracklet: int
    frame: int
    label: str
    values: NDArrayFloat  # POSE, then h, w and l
    element: Element


class Tracklets(SceneFolders):
    """KITTI's raw drives with their tracklets, poses and cameras, or CVAT's KITTI raw format."""

    format = "tracklets"
    patterns = (LABELS,)
    expected = f"folder or zip file with a {LABELS}"
    usual_writer: str | None = None

    def __init__(
        self,
        source: Source,
        *,
        results: Results = (),
        scenes: Scenes = None,
        writer: Writer = None,
        fps: Fps = None,
        lidar: Lidar = True,
        camera: Cameras = True,
    ) -> None:
        self._writer = choose(writer, list(SIZES_BY_WRITER), "writer")[0] if writer else self.usual_writer
        super().__init__(source, results=results, scenes=scenes, fps=fps, lidar=lidar, camera=camera)

    def read_scene(self, name: str, folder: Path, human: bool) -> SceneFiles:
        root = files.load_tracklets(path := inside(folder, LABELS))
        poses, found = list(read_poses(root, path)), files_by_stem(folder / CLOUDS, CLOUD_SUFFIXES)
        stems = files.frame_stems(folder, list(found), max((pose.frame + 1 for pose in poses), default=0))
        clouds = {n: found.get(stem) or inside(folder / CLOUDS, f"{stem}.pcd") for n, stem in stems.items()}
        if stray := next((pose for pose in poses if pose.frame not in stems), None):
            raise FixyError(f"{path}, tracklet {stray.tracklet + 1}: {folder} has no frame {stray.frame}")
        stated = root.get("writer") in SIZES_BY_WRITER and root.get("writer")  # in our own exports
        writer = self._writer or stated or _tell_writer(poses, clouds, path)
        if writer != "kitti":
            poses = [pose for pose in poses if pose.element.findtext("truncation") not in _ABSENT]
        values = _values(poses, writer)
        axes = Axes(
            EULER_ORDER, not stated and writer != "kitti" and heads_along_y(values[:, 6:], False, path)
        )
        rows = pd.DataFrame(_rows(poses, writer, human) or {"frame": []}, dtype=object)
        if poses:
            frame = pd.Index(list(stems)).get_indexer([pose.frame for pose in poses])
            rows = rows.assign(frame=frame, **axes.columns(values))
        return SceneFiles(
            list(stems),
            list(clouds.values()),
            BoxField(rows, np.full(len(stems), bool(poses))),
            [path, *filter(Path.is_file, [folder / FRAME_LIST])],
            {"writer": writer, "y_forward": axes.y_forward},
            stamps=files.read_stamps(folder, list(stems)),
            fps=KITTI_FPS if writer == "kitti" else None,
            world_from_frame=files.read_poses(folder, list(stems.values())),
        )

    def cameras(self, folder: Path, scene: SceneFiles) -> Sequence[CameraStream]:
        return list(files.read_cameras(folder, [cloud.stem for cloud in scene.clouds]))


class DatumaroTracklets(Tracklets):
    """KITTI raw as the datumaro package has it, with h and w the other way round from CVAT's."""

    format = "datumaro_kitti"
    usual_writer = "datumaro"


def read_poses(root: Element, path: Path) -> Iterator[Pose]:
    with reading(path):
        tracklets = items_of(root, "tracklets")
    for number, tracklet in enumerate(tracklets):
        with reading(f"{path}, tracklet {number + 1}"):
            label, first = text_of(tracklet, "objectType"), int(text_of(tracklet, "first_frame"))
            size, poses = [text_of(tracklet, name) for name in "hwl"], items_of(tracklet, "poses")
            if not 0 <= first <= MAX_FRAMES - len(poses):
                raise ValueError(f"its first_frame is {first}, and frames run from 0 to {MAX_FRAMES}")
        for step, pose in enumerate(poses):
            with reading(f"{path}, tracklet {number + 1}, pose {step + 1}"):
                values = finite([*(text_of(pose, name) for name in POSE), *size], 9)
            pose.extend([] if pose.find("attributes") is not None else tracklet.findall("attributes"))
            yield Pose(f"{number}/{step}", number, first + step, label, values, pose)


def _values(poses: Sequence[Pose], writer: str) -> NDArrayFloat:
    """(n, 9) centres, angles and sizes."""
    values = np.array([pose.values for pose in poses]).reshape(-1, 9)
    values[:, 6:] = values[:, [6 + "hwl".index(letter) for letter in SIZES_BY_WRITER[writer]]]
    if writer == "kitti" and len(values):
        values[:, :3] += Rotation.from_euler(EULER_ORDER, values[:, 3:6]).apply(values[:, 6:] * [0, 0, 0.5])
    return values


def _rows(poses: Sequence[Pose], writer: str, human: bool) -> list[Json]:
    given: list[Json] = [
        {each.findtext("name") or "": each.findtext("value") for each in pose.element.iter("attribute")}
        for pose in poses
    ]
    for attributes, pose in zip(given, poses, strict=True):
        states = {name: (pose.element.findtext(tag) or "").strip() for name, tag in STATES.items()}
        if writer == "kitti":
            attributes |= {f"{name}_": state for name, state in states.items() if state.isdecimal()}
        else:
            attributes[OCCLUDED] = states[OCCLUDED] in ("1", "2")
    # CVAT makes a tracklet of each box. We split a track where its size changes, and name it in each part.
    claims = [attributes.get(TRACK) for attributes in given]
    tracked = len({pose.tracklet for pose in poses}) < len(poses) or len({pose.frame for pose in poses}) == 1
    own = [str(p.tracklet) if tracked and not claim else None for p, claim in zip(poses, claims, strict=True)]
    rows = [
        {"label": pose.label, "original_id": track, "source_id": pose.source_id}
        for pose, track in zip(poses, named_tracks(own, claims), strict=True)
    ]
    return returned_rows(rows, given, human)


def _tell_writer(poses: Sequence[Pose], clouds: dict[int, Path], path: Path) -> str:
    """By which reading gives vehicles a vehicle's shape, and then by which puts more points in the boxes."""
    values = {writer: _values(poses, writer) for writer in SIZES_BY_WRITER}
    vehicles = {writer: is_vehicle_shaped(own[:, 6:]).sum() for writer, own in values.items()}
    others = vehicles["cvat"] + vehicles["datumaro"]
    as_kitti_has_it = not (path.parent / FRAME_LIST).is_file() and all(
        cloud.suffix == ".bin" for cloud in clouds.values() if cloud.is_file()
    )
    if vehicles["kitti"] > others or (vehicles["kitti"] == others and as_kitti_has_it):
        return "kitti"
    frames = np.array([pose.frame for pose in poses], int)
    cvat, datumaro = _points_held([values["cvat"], values["datumaro"]], frames, clouds)
    if max(cvat, datumaro) > max(_CLEARLY_MORE * min(cvat, datumaro), _FEWEST_POINTS):
        return "cvat" if cvat > datumaro else "datumaro"
    advice = pass_option("writer", "cvat"), " or ", pass_option("writer", "datumaro")
    if vehicles["datumaro"] > vehicles["cvat"]:
        if len({pose.tracklet for pose in poses}) == len(
            poses
        ):  # as from CVAT, where either side is the front
            raise FixyError(f"{path} does not tell whether h or w lies along a box's x. ", *advice, ".")
        return "datumaro"
    if poses and not vehicles["cvat"]:
        logger.warning("%s has no vehicles to tell its writer by, and is read as CVAT's. See `writer`.", path)
    return "cvat"


def _points_held(readings: list[NDArrayFloat], frames: NDArrayInt, clouds: dict[int, Path]) -> list[int]:
    """By each reading's boxes in a few frames, clear of the ground."""
    held, usable = [0] * len(readings), [n for n in np.unique(frames).tolist() if clouds[n].is_file()]
    for frame in usable[:: max(len(usable) // _PROBED_CLOUDS, 1)]:
        with suppress(FixyError):  # a damaged cloud is reported when it is imported
            if cloud := read_cloud(clouds[frame]):
                for position, own in enumerate(values[frames == frame] for values in readings):
                    raised = own[:, :3] + [0, 0, _ABOVE_GROUND_M]
                    boxes = np.column_stack([raised, np.abs(own[:, 6:]), own[:, 5]])
                    held[position] += int(count_points(cloud.points, boxes).sum())
    return held
