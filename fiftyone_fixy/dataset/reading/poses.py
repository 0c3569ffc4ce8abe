"""Each frame's transform from the boxes' frame to the world."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...errors import FixyError
from ...geometry import Array
from .shapes import is_quaternion
from .values import Document, dig, numbers, vectors

Link = tuple[str, str]  # a transform's source frame and target frame
Route = list[tuple[Link, bool]]  # the links from the world out to a frame, and whether each is inverted

WORLD_NAMES = ("world", "global", "utm", "city", "map", "odom")
LIDAR_NAME = re.compile("lidar|velo|laser|pcd|point", re.IGNORECASE)
OTHER_SENSOR_NAME = re.compile("cam|image|radar|imu|gps|gnss", re.IGNORECASE)
MAX_POSE_GAP_S = 1.0

_UNNAMED: Link = ("", "world")


@dataclass(frozen=True)
class Rig:
    """The transforms that a dataset holds, and which of their frames the boxes are in."""

    pose_field: str | None = None
    other_fields: tuple[str, ...] = ()  # calibration kept on each sample
    static: Mapping[Link, Any] = field(default_factory=dict)
    cameras: frozenset[str] = frozenset()
    sensor_frame: str | None = None
    group_slice: str | None = None

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.pose_field, *self.other_fields) if self.pose_field else ()

    def poses(self, documents: list[Document]) -> Array:
        """(f, 4, 4) world from the boxes' frame; NaN where a sample has no sound pose."""
        poses = np.full((len(documents), 4, 4), np.nan)
        alike = defaultdict(list)
        for row, document in enumerate(documents if self.pose_field else ()):
            moving, links = self._links(document)
            if moving:
                alike[moving, tuple(links)].append((row, links))
        for (moving, names), members in alike.items():
            routes = _routes(moving, names)
            pose = np.eye(4)
            for link, inverted in routes[self._boxes_frame(routes)] if routes else ():
                step = _matrices([links[link] for _, links in members])
                pose = pose @ (_inverse(step) if inverted else step)
            poses[[row for row, _ in members]] = pose if routes else np.nan
        return poses

    def frames(self, document: Document) -> list[str]:
        """The frames that move with a sample's pose: first the one taken for the boxes', then the rest."""
        moving, links = self._links(document)
        routes = _routes(moving, links) if moving else {}
        return list(dict.fromkeys([self._boxes_frame(routes), *routes])) if routes else []

    def _links(self, document: Document) -> tuple[tuple[Link, ...], dict[Link, Any]]:
        """The pose field's links, and every link with its value. The sample's own come first and win."""
        own, *others = (self._named(dig(document, path)) for path in self.paths)
        links = dict(own)
        for transforms in (*others, self.static):
            for link, value in transforms.items():
                links.setdefault(link, value)
        return tuple(own), links

    def _named(self, value: Any) -> dict[Link, Any]:
        if value is None or value == []:
            return {}
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, dict) for item in items):
            return {_UNNAMED: value}
        links = {}
        for item in items:
            if "ref" in item:
                link = parse_link(item["ref"])
                links[link] = self.static.get(link)
            else:
                links[item.get("source_frame") or "", item.get("target_frame") or "world"] = item
        return links

    def _boxes_frame(self, routes: dict[str, Route]) -> str:
        vehicle, *mounted = routes
        if self.sensor_frame in routes:
            return self.sensor_frame
        if named := [name for name in routes if name.casefold() == (self.group_slice or "\0").casefold()]:
            return named[0]
        if LIDAR_NAME.search(vehicle):
            return vehicle
        mounted = [
            name for name in mounted if name not in self.cameras and not OTHER_SENSOR_NAME.search(name)
        ]
        likely = [name for name in mounted if LIDAR_NAME.search(name)] or mounted or [vehicle]
        if len(likely) > 1:
            raise FixyError(
                f"The poses in {self.pose_field!r} place {vehicle!r}, which carries {sorted(likely)}. "
                "Pass sensor_frame to say which of these frames the boxes are in."
            )
        return likely[0]


def parse_link(key: str) -> Link:
    """From a key of `dataset.static_transforms`."""
    source, _, target = key.partition("::")
    return source, target or "world"


def pose_matrix(value: Any) -> Array | None:
    """(4, 4) from a raw StaticTransform, or a 4x4 or 3x4 matrix in any stored form. None if it is no pose."""
    matrix = _matrices([value])[0]
    return matrix if np.isfinite(matrix).all() else None


def fill_gaps(poses: Array, time_s: Array) -> Array | None:
    """The poses with short gaps bridged at a steady speed and rate of turn, or None if a gap is long."""
    sound = np.isfinite(poses).all(axis=(1, 2))
    known, lacking = np.flatnonzero(sound), np.flatnonzero(~sound)
    if len(known) and not len(lacking):
        return poses
    if len(known) < 2:
        return None
    slot = np.searchsorted(known, lacking).clip(1, len(known) - 1)
    before, after = known[slot - 1], known[slot]
    since, until = time_s[lacking] - time_s[before], time_s[after] - time_s[lacking]
    if np.minimum(np.abs(since), np.abs(until)).max() > MAX_POSE_GAP_S:
        return None
    share = (since / (since + until))[:, None]
    first, second = Rotation.from_matrix(poses[before, :3, :3]), Rotation.from_matrix(poses[after, :3, :3])
    filled = poses.copy()
    filled[lacking] = poses[before] + share[..., None] * (poses[after] - poses[before])
    filled[lacking, :3, :3] = (
        first * Rotation.from_rotvec(share * (first.inv() * second).as_rotvec())
    ).as_matrix()
    return filled


def _routes(moving: tuple[Link, ...], links: Iterable[Link]) -> dict[str, Route]:
    """The shortest route from the world to each frame that the pose field moves, nearest first."""
    neighbours = defaultdict(list)
    for source, target in links:
        neighbours[target].append((source, ((source, target), False)))
        neighbours[source].append((target, ((source, target), True)))
    sources = {source for source, _ in moving}
    named = [name for world in WORLD_NAMES for name in neighbours if name.casefold() == world]
    for world in (*named, *(target for _, target in moving if target not in sources)):
        routes: dict[str, Route] = {world: []}
        queue = deque([world])
        while queue:
            here = queue.popleft()
            for there, step in neighbours[here]:
                if there not in routes:
                    routes[there] = [*routes[here], step]
                    queue.append(there)
        if moved := {
            name: route for name, route in routes.items() if any(link in moving for link, _ in route)
        }:
            return moved
    return {}


def _matrices(values: list[Any]) -> Array:
    """(n, 4, 4), with NaN for what is not a rigid transform."""
    matrices = np.full((len(values), 4, 4), np.nan)
    rows = np.flatnonzero([isinstance(value, dict) and _is_transform(value) for value in values])
    quaternions = vectors([values[row].get("quaternion") for row in rows], 4, absent=(0, 0, 0, 1))
    if len(rows := rows[sound := is_quaternion(quaternions)]):
        matrices[rows, :3, :3] = Rotation.from_quat(quaternions[sound]).as_matrix()
        matrices[rows, :3, 3] = vectors([values[row].get("translation") for row in rows], 3, absent=0)
    for row, value in enumerate(values):
        if not isinstance(value, dict) and len(flat := numbers(value)) in (12, 16):
            matrix = flat.reshape(-1, 4)
            column_major = len(matrix) == 4 and matrix[3, :3].any() and not matrix[:3, 3].any()
            matrices[row, :3] = (matrix.T if column_major else matrix)[:3]
    matrices[:, 3] = (0, 0, 0, 1)
    turns = matrices[:, :3, :3]
    with np.errstate(invalid="ignore", over="ignore"):
        rigid = (np.abs(turns @ turns.transpose(0, 2, 1) - np.eye(3)) < 0.02).all(axis=(1, 2))
        matrices[~(rigid & (np.linalg.det(turns) > 0) & np.isfinite(matrices).all(axis=(1, 2)))] = np.nan
    return matrices


def _is_transform(value: Document) -> bool:
    """Another dict may keep its rotation under another name or in another order, so it is not guessed at."""
    return value.get("_cls") == "StaticTransform" or {"translation", "quaternion"} <= value.keys()


def _inverse(matrices: Array) -> Array:
    inverse = matrices.copy()
    inverse[:, :3, :3] = matrices[:, :3, :3].transpose(0, 2, 1)
    inverse[:, :3, 3:] = -inverse[:, :3, :3] @ matrices[:, :3, 3:]
    return inverse
