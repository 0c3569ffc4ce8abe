"""What follows from a box in every format: how level it stands, and how many points it holds."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ..dataset.cuboids import Cuboid, poses_of
from ..dataset.labels_out import LabelledFrame, LabelledScene
from ..dataset.source_copy import PROPOSED, SourceCopy
from ..errors import FixyError
from ..geometry import NDArrayFloat
from ..sensors import Cloud, read_cloud
from ..witnesses.lidar.counting import count_points
from .edits import Imported

_POINT_COUNTS = {"numlidarpts", "numinteriorpts", "numpoints", "numberofpoints", "numlidarpoints", "numpts"}
_POINT_COUNTS |= {"numlidarpointsinbox", "pointcount"}
_LEAST_TO_TELL = 10  # boxes, before a tilt that they share is taken for a rule
_SAME_TILT = np.cos(np.radians(0.1))


def point_count_among(names: Iterable[str]) -> str | None:
    """The attribute that counts a box's lidar points."""
    return next((name for name in names if name.replace("_", "").casefold() in _POINT_COUNTS), None)


def point_count_of(scene: LabelledScene) -> str | None:
    return point_count_among(
        sorted({n for f in scene.frames for box in f.boxes or () for n in box.attributes})
    )


def stand_level(scene: LabelledScene) -> None:
    """Gives added boxes the tilt that the others share, in the world or against the sensor.

    A fix draws its box upright in the lidar's frame, and lidars lean.
    """
    placed = [(frame, box) for frame in scene.frames for box in frame.boxes or ()]
    if not any(box.is_tilted for _, box in placed):
        return
    traced = any(box.source_id for _, box in placed)
    added = np.array([not box.is_tilted and _is_added(box, traced) for _, box in placed])
    if not added.any() or (~added).sum() < _LEAST_TO_TELL:
        return
    ups = poses_of([box for _, box in placed]).rotation[:, :, 2]
    unturned = np.eye(3)
    in_world = np.array([f.world_from_frame.rotation if f.world_from_frame else unturned for f, _ in placed])
    for turns in (np.broadcast_to(unturned, in_world.shape), in_world):
        turned = np.einsum("nij,nj->ni", turns[~added], ups[~added])
        usual = np.median(turned, axis=0)
        if usual[2] > 0.9 and np.mean(turned @ usual > _SAME_TILT * np.linalg.norm(usual)) > 0.9:
            boxes = [placed[row][1] for row in np.flatnonzero(added)]
            _tilt(boxes, np.einsum("nji,j->ni", turns[added], usual / np.linalg.norm(usual)))
            return


def _is_added(box: Cuboid, traced: bool) -> bool:
    return (traced and not box.source_id) or "drawn_by" in box.attributes or PROPOSED in box.attributes


def _tilt(boxes: list[Cuboid], ups: NDArrayFloat) -> None:
    """Each keeps its heading as seen from above."""
    yaw = np.array([box.angles[2] for box in boxes])
    ahead = np.column_stack([np.cos(yaw), np.sin(yaw), np.zeros_like(yaw)])
    ahead[:, 2] = -(ahead * ups).sum(axis=1) / ups[:, 2]
    ahead /= np.linalg.norm(ahead, axis=1, keepdims=True)
    turns = Rotation.from_matrix(np.stack([ahead, np.cross(ups, ahead), ups], axis=2))
    for box, angles in zip(boxes, (turns.as_euler("XYZ") + 0.0).tolist(), strict=True):
        box.angles = tuple(angles)


def recount_points(
    scene: LabelledScene, copy: SourceCopy | None, imported: Imported, name: str, on_every_box: bool
) -> int:
    """Sets the attribute `name` of the boxes that were added or reshaped. Returns how many had no cloud.

    Those keep their count, or get their track's usual one, and at least 1: training drops a box with less.
    """
    stated_as = point_count_of(scene)
    stale: dict[LabelledFrame, list[Cuboid]] = defaultdict(list)
    stated = defaultdict(list)
    for frame in scene.frames:
        shapes = {box.shape for box in imported.get(frame.number, ())}
        for box in frame.boxes or ():
            if (count := _count_of(box, stated_as)) is not None:
                stated[box.track].append(count)
                box.attributes = box.attributes if name == stated_as else {**box.attributes, name: count}
            if (imported and box.shape not in shapes) or (count is None and (on_every_box or not imported)):
                stale[frame].append(box)
    usual = {track: int(np.median(counts)) for track, counts in stated.items() if track is not None}
    estimated = 0
    for frame, boxes in stale.items():
        if cloud := frame.points() or _delivered_cloud(copy, frame.number):
            counts = _points_inside(cloud, boxes)
        else:
            counts = [max(_count_of(box, stated_as) or usual.get(box.track, 0), 1) for box in boxes]
            estimated += len(boxes)
        for box, count in zip(boxes, counts, strict=True):
            box.attributes = {**box.attributes, name: count}
    return estimated


def _count_of(box: Cuboid, name: str | None) -> int | None:
    count = box.attributes.get(name or "")
    return int(count) if isinstance(count, int | float) and count >= 0 else None


def _delivered_cloud(copy: SourceCopy | None, frame: int) -> Cloud | None:
    """For an import that left the clouds where they are."""
    if copy is None or "clouds" not in copy.notes:
        return None
    try:
        return read_cloud(Path(copy.notes["clouds"][frame]), copy.notes["floats_per_point"])
    except FixyError:
        return None


def _points_inside(cloud: Cloud, boxes: list[Cuboid]) -> list[int]:
    """A frame's boxes mostly share their tilt, so the cloud is turned once for each tilt."""
    by_tilt = defaultdict(list)
    for row, box in enumerate(boxes):
        by_tilt[round(box.angles[0], 6), round(box.angles[1], 6)].append(row)
    shapes, counts = np.array([[*b.centre, *b.size, b.angles[2]] for b in boxes]), np.zeros(len(boxes), int)
    for tilt, rows in by_tilt.items():
        turn = Rotation.from_euler("XY", tilt).as_matrix()
        shapes[rows, :3] = shapes[rows, :3] @ turn
        counts[rows] = count_points(cloud.points @ turn, shapes[rows])
    return list(map(int, counts))
