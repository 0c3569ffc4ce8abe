"""The cells of a KITTI label line, with all that the format derives from a box."""

import re
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from ...dataset.cuboids import Cuboid, upright_boxes
from ...geometry import (
    SE3,
    NDArrayFloat,
    PinholeCamera,
    ground_position,
    pairs_by_frame,
    rectangle_iou,
    share_covered,
    wrap_angle,
)
from ..edits import SceneEdits, changed_attributes
from .cameras import in_image

# Positions in a line of the tracking benchmark. The object benchmark's lines lack the first two.
TRACK, LABEL, TRUNCATED, OCCLUDED, ALPHA, SCORE = 1, 2, 3, 4, 5, 17
_CORNERS, _BOX = slice(6, 10), slice(10, 17)
UNKNOWN = "-1"

# Where levels 1 and 2 begin: by the share of the 2D box that is cut off, and that a nearer one covers.
_TRUNCATED_FROM, _OCCLUDED_FROM = (0.05, 0.7), (0.1, 0.6)
_OCCLUSION_UNKNOWN = 3
_OCCLUSION_LASTS_FRAMES = 5  # so near, a labeller's word on the same object beats the geometry
_IS_PROJECTION_IOU = 0.9


@dataclass(frozen=True)
class Rig:
    rectified_from_lidar: SE3
    camera: PinholeCamera | None
    truncation_levels: bool  # 0, 1 and 2, as in the tracking benchmark, rather than shares


class Line(NamedTuple):
    frame: int
    cells: list[str]
    old: Cuboid | None  # None for a new line
    new: Cuboid


class _Derived(NamedTuple):
    box: list[float]  # height, width, length, the middle of its floor, and its turn about y
    alpha: float
    corners_px: list[float]  # -1 out of the image
    truncated: float
    occluded: int


def describe(lines: list[Line], edits: SceneEdits, rig: Rig) -> None:
    """Writes into each line's cells what differs from its old box."""
    if not lines:
        return
    edited, tracks = {line.frame for line in lines}, _track_ids(edits)
    others = [(frame.number, box) for frame, box in edits.boxes if frame.number in edited]
    now = _derive([(line, line.new) for line in lines], others, rig)
    was = iter(_derive([(line, line.old) for line in lines if line.old], others, rig))
    for (frame, cells, old, new), derived in zip(lines, now, strict=True):
        if old:
            _follow_edit(cells, next(was), derived)
        else:
            cells[TRUNCATED:ALPHA] = f"{derived.truncated:g}", str(derived.occluded)
            cells[ALPHA:SCORE] = _texts([derived.alpha, *derived.corners_px, *derived.box])
            near = edits.nearest_imported(frame, new, _OCCLUSION_LASTS_FRAMES)
            if near and isinstance(level := near.attributes.get("occluded"), int | float) and level >= 0:
                cells[OCCLUDED] = f"{level:g}"
        cells[TRACK] = cells[TRACK] if old and old.track == new.track else tracks[new]
        cells[LABEL] = re.sub(r'[\s,;"]+', "_", new.label)
        columns = {"truncated": TRUNCATED, "occluded": OCCLUDED, "confidence": SCORE}
        for name, value in changed_attributes(old, new).items():
            if columns.get(name, len(cells)) < len(cells) and isinstance(value, int | float):
                cells[columns[name]] = f"{value:.10g}"


def _follow_edit(cells: list[str], was: _Derived, now: _Derived) -> None:
    differs = [abs(old - new) > 1e-9 for old, new in zip(was.box, now.box, strict=True)]
    if not any(differs):
        return
    cells[_BOX] = np.where(differs, _texts(now.box), cells[_BOX]).tolist()
    if any(differs[column] for column in (3, 5, 6)):
        (cells[ALPHA],) = _texts([now.alpha])
    # A 2D box that was drawn by hand, as pedestrians' are, stays unless the edit leads away from it.
    delivered = np.array(cells[_CORNERS], float)
    fitted, fits = rectangle_iou(delivered, np.array([was.corners_px, now.corners_px]))
    drawn = 0 < fitted < _IS_PROJECTION_IOU or fits > _IS_PROJECTION_IOU > fitted
    if not (drawn and fits >= fitted) and not np.allclose(was.corners_px, now.corners_px, 0, 0.01):
        cells[_CORNERS] = _texts(now.corners_px)
    if was.truncated != now.truncated:
        cells[TRUNCATED] = f"{now.truncated:g}"
    if was.occluded != now.occluded:
        cells[OCCLUDED] = str(now.occluded)


def _derive(asked: list[tuple[Line, Cuboid]], others: list[tuple[int, Cuboid]], rig: Rig) -> list[_Derived]:
    """For the old or the new box of each line. The `others` of its frame may hide it."""
    if not asked:
        return []
    boxes, frames = [box for _, box in asked], np.array([line.frame for line, _ in asked])
    shapes = upright_boxes(boxes)
    corners_px, cut_off = in_image(rig.camera, shapes)
    truncated = np.searchsorted(_TRUNCATED_FROM, cut_off) if rig.truncation_levels else cut_off.round(2)

    row_of = {box: row for row, (_, box) in enumerate(others)}
    around = upright_boxes(row_of)
    around_px = corners_px if list(row_of) == boxes else in_image(rig.camera, around)[0]
    box, other = pairs_by_frame(frames, np.array([frame for frame, _ in others]))
    nearer = np.abs(ground_position(around))[other] < np.abs(ground_position(shapes))[box]
    nearer &= other != np.array([row_of[line.new] for line, _ in asked])[box]
    covered = np.zeros(len(boxes))
    np.fmax.at(covered, box[nearer], share_covered(corners_px[box[nearer]], around_px[other[nearer]]))
    occluded = np.where(
        np.isnan(corners_px[:, 0]), _OCCLUSION_UNKNOWN, np.searchsorted(_OCCLUDED_FROM, covered)
    )

    own = _in_camera_axes(shapes, rig.rectified_from_lidar)
    alpha = wrap_angle(own[:, 6] - np.arctan2(own[:, 3], own[:, 5]))
    columns = own, alpha, np.nan_to_num(corners_px, nan=-1), truncated + 0.0, occluded
    return list(map(_Derived, *(column.tolist() for column in columns)))


def _in_camera_axes(shapes: NDArrayFloat, rectified_from_lidar: SE3) -> NDArrayFloat:
    x, y, z = rectified_from_lidar.transform_points(shapes[:, :3]).T
    length, width, height, yaw = shapes[:, 3:].T
    level = np.linalg.inv(rectified_from_lidar.matrix)[:2, [0, 2]]
    right, ahead = np.linalg.solve(level, [np.cos(yaw), np.sin(yaw)])
    return np.column_stack([height, width, length, x, y + height / 2, z, np.arctan2(-ahead, right)])


def _track_ids(edits: SceneEdits) -> dict[Cuboid, str]:
    """A whole number stays as it is, and other ids are numbered after the highest."""
    tracks = dict.fromkeys(box.track for _, box in edits.boxes)
    whole = {track for track in tracks if isinstance(track, int) and track >= 0}
    unused = count(max(whole, default=-1) + 1)
    ids = {track: str(track if track in whole else next(unused)) for track in tracks if track is not None}
    return {box: ids.get(box.track, UNKNOWN) for _, box in edits.boxes}


def _texts(numbers: list[float]) -> list[str]:
    return [f"{number:.6f}" for number in numbers]
