"""Stored transforms as matrices: reading them, chaining them between named frames, and bridging gaps."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...geometry import SE3, NDArrayFloat
from .shapes import is_quaternion
from .values import Document, numbers, vectors

Link = tuple[str, str]  # a transform's source frame and target frame
Transforms = Mapping[Link, Any]  # in any stored form
Route = tuple[tuple[Link, bool], ...]  # the links from one frame out to another, and whether each is inverted

WORLD_NAMES = ("world", "global", "utm", "city", "map", "odom")
MAX_POSE_GAP_S = 1.0


def parse_link(key: str) -> Link:
    """From a key of `dataset.static_transforms`."""
    source, _, target = key.partition("::")
    return source, target or "world"


def pose_matrix(value: Any) -> NDArrayFloat | None:
    """(4, 4) from a raw StaticTransform, or a 4x4 or 3x4 matrix in any stored form. None if it is no pose."""
    matrix = _matrices([value])[0]
    return matrix if np.isfinite(matrix).all() else None


def fill_gaps(poses: NDArrayFloat, time_s: NDArrayFloat) -> NDArrayFloat | None:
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


def routes_from(start: str, links: Iterable[Link]) -> dict[str, Route]:
    """The shortest route to each frame that can be reached, nearest first. The start's case is ignored."""
    neighbours = defaultdict(list)
    for source, target in links:
        neighbours[target].append((source, ((source, target), False)))
        neighbours[source].append((target, ((source, target), True)))
    routes: dict[str, Route] = {name: () for name in neighbours if name.casefold() == start.casefold()}
    queue = deque(routes)
    while queue:
        here = queue.popleft()
        for there, step in neighbours[here]:
            if there not in routes:
                routes[there] = (*routes[here], step)
                queue.append(there)
    return routes


def compose(transforms: Sequence[Transforms], routes: Sequence[Route | None]) -> NDArrayFloat:
    """(f, 4, 4) each route's start from its end; NaN where there is none, or a link is not rigid."""
    poses, alike = np.full((len(routes), 4, 4), np.nan), defaultdict(list)
    for row, route in enumerate(routes):
        if route is not None:
            alike[route].append(row)
    for route, rows in alike.items():
        pose = SE3.identity()
        for link, inverted in route:
            step = SE3(_matrices([transforms[row][link] for row in rows]))
            pose = pose @ (step.inverse() if inverted else step)
        poses[rows] = pose.matrix
    return poses


def between(transforms: Sequence[Transforms], sources: Sequence[str], targets: Sequence[str]) -> NDArrayFloat:
    """(f, 4, 4) target from source, for the first of these names that each row's transforms link."""

    @cache
    def route(links: tuple[Link, ...]) -> Route | None:
        found = (routes_from(target, links).get(source) for target, source in product(targets, sources))
        return next((route for route in found if route is not None), None)

    return compose(transforms, [route(tuple(links)) for links in transforms])


def _matrices(values: list[Any]) -> NDArrayFloat:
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
