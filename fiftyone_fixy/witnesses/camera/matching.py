"""Which of one camera's 2D boxes lies on each label and prediction of a scene."""

from typing import NamedTuple

import numpy as np

from ...geometry import pairs_by_frame, rectangle_iou, share_covered
from ...geometry.arrays import NDArrayBool, NDArrayFloat, NDArrayInt, NDArrayObject
from ...scene import NONE, CameraStream, ImageDetections, TrackedScene
from ...tracking.pairing import greedy_pairs

_LEAST_IOU = 0.4  # the outline of a 3D box is much wider than a person in it
_LEAST_INSIDE = 0.2  # of an outline; with less in the picture, there is nothing to recognise
_PART = 0.5  # of a 2D box inside an outline, and of the outline's height
_SLACK_M = 1.0  # an object hides only those that are so much further off
_COPY_PX, _COPIED_SHARE = 1.0, 0.5  # so many 2D boxes, so near an outline on all sides, were projected
_SAMPLED_FRAMES = 30  # enough to tell that
_AT_BORDER_PX = 1.0
_CROWD = 3  # labels in a picture on which a detector that ran would have found something


class Calls(NamedTuple):
    """The 2D box on each of some places."""

    name: NDArrayObject  # None where there is none
    confidence: NDArrayFloat  # -inf likewise


class Matches(NamedTuple):
    """The labels and leading predictions of which one camera's detector can tell something."""

    rows: NDArrayInt
    view: NDArrayFloat  # (m, 3) height in pixels, whether the border cuts it, and the share hidden by labels
    calls: Calls
    decoys: Calls  # on the labels' mirror images, which stand for empty places
    names: NDArrayObject  # of all its 2D boxes in labelled frames


class _Outlines(NamedTuple):
    """Rectangles, in order of frame."""

    frame: NDArrayInt
    corners_px: NDArrayFloat

    def take(self, chosen: NDArrayBool | NDArrayInt) -> "_Outlines":
        return _Outlines(self.frame[chosen], self.corners_px[chosen])


def detector_fields(scene: TrackedScene, camera: CameraStream) -> list[str]:
    """Boxes without confidences were drawn with the labels, and those named like a source are its own."""
    sources = {source.field for source in scene.scene.sources if source.stored}
    return [
        field
        for field, table in camera.detections.items()
        if field not in sources and np.isfinite(table.confidence[~table.ignored]).any()
    ]


def match(scene: TrackedScene, camera: CameraStream, table: ImageDetections) -> Matches | None:
    """None if the 2D boxes are merely the 3D ones, projected."""
    from scipy.stats import rankdata  # costs each worker a third of a second, and most meet no camera

    kept = np.flatnonzero(~table.ignored)
    found, confidence = _Outlines(table.frame, table.corners_px).take(kept), table.confidence[kept]
    rows = np.flatnonzero((scene.human | scene.leads | scene.sensed) & table.known[scene.frame])
    drawn = _Outlines(scene.frame[rows], camera.project(scene.frame[rows], scene.shape[rows], _LEAST_INSIDE))
    # A detector that was run on some frames only may have left empty lists on the rest.
    in_picture = ~np.isnan(drawn.corners_px[:, 0])
    crowded = np.bincount(drawn.frame, in_picture & scene.human[rows], len(table.known)) >= _CROWD
    in_picture &= np.isin(drawn.frame, found.frame) | ~crowded[drawn.frame]
    rows, drawn = rows[in_picture], drawn.take(in_picture)
    if _copied(scene, camera, found):
        return None

    sureness = rankdata(np.nan_to_num(confidence)) / len(kept)
    human, owner = scene.human[rows], np.full(len(kept), NONE)
    box, contested = np.full(len(rows), NONE), np.zeros(len(rows), bool)
    box[human], contested[human] = _assign(
        drawn.take(human), scene.partner[rows[human]], found, sureness, owner
    )
    owner[box[box != NONE]] = rows[box != NONE]
    # A detector and the lidar may have found the same object, so each has its own turn.
    for others in (scene.leads[rows], scene.sensed[rows]):
        box[others], contested[others] = _assign(
            drawn.take(others), scene.partner[rows[others]], found, sureness, owner
        )
    size_px = np.array([lens.size_px if lens else (0, 0) for lens in camera.calibration])[drawn.frame]
    mirrored = drawn.corners_px[:, [2, 1, 0, 3]]
    mirrored[:, ::2] = size_px[:, :1] - mirrored[:, ::2]
    decoys = _Outlines(drawn.frame, mirrored).take(human)
    decoy_box, taken = _assign(decoys, np.full(human.sum(), NONE), found, sureness, owner)

    low, high = drawn.corners_px[:, :2], drawn.corners_px[:, 2:]
    cut = (np.minimum(low, size_px - high) < _AT_BORDER_PX).any(axis=1)
    view = np.column_stack([(high - low)[:, 1], cut, _hidden(scene, rows, drawn)])
    rough = np.flatnonzero(scene.sensed[rows] & (box == NONE))
    contested[rough] |= _partly_found(drawn.take(rough), found.take(owner == NONE))
    missed = np.flatnonzero(box == NONE)
    contested[missed] |= camera.ignores(drawn.frame[missed], scene.shape[rows[missed]])

    def calls(box: NDArrayInt) -> Calls:
        return Calls(np.append(table.label[kept], [None])[box], np.append(confidence, -np.inf)[box])

    names = table.label[kept][scene.labelled[found.frame]]
    return Matches(
        rows[~contested], view[~contested], calls(box[~contested]), calls(decoy_box[~taken]), names
    )


def _assign(
    drawn: _Outlines, partner: NDArrayInt, found: _Outlines, sureness: NDArrayFloat, owner: NDArrayInt
) -> tuple[NDArrayInt, NDArrayBool]:
    """Each outline's 2D box or NONE, and whether it lost one to another, so that nothing can be said.

    A 2D box that has an `owner`, a label's row, is open only to that label's partner.
    """
    i, j = pairs_by_frame(drawn.frame, found.frame)
    iou = rectangle_iou(drawn.corners_px[i], found.corners_px[j])
    near = iou >= _LEAST_IOU
    i, j, iou = i[near], j[near], iou[near]
    free = np.flatnonzero((owner[j] == NONE) | (owner[j] == partner[i]))
    # Overlap decides between objects, and confidence between a detector's repeats of one.
    chosen = free[greedy_pairs(i[free], j[free], (iou + sureness[j])[free])]
    box = np.full(len(drawn.frame), NONE)
    box[i[chosen]] = j[chosen]
    return box, (box == NONE) & np.isin(np.arange(len(box)), i)


def _partly_found(drawn: _Outlines, found: _Outlines) -> NDArrayBool:
    """A box that was completed from one side may be far wider than what shows of its object."""
    i, j = pairs_by_frame(drawn.frame, found.frame)
    heights = [corners[:, 3] - corners[:, 1] for corners in (found.corners_px[j], drawn.corners_px[i])]
    inside = share_covered(found.corners_px[j], drawn.corners_px[i]) > _PART
    return np.isin(np.arange(len(drawn.frame)), i[inside & (heights[0] > _PART * heights[1])])


def _hidden(scene: TrackedScene, rows: NDArrayInt, drawn: _Outlines) -> NDArrayFloat:
    """The share of each outline that those of nearer labels cover."""
    labels, range_m = np.flatnonzero(scene.human[rows]), np.hypot(*scene.shape[rows, :2].T)
    i, j = pairs_by_frame(drawn.frame, drawn.frame[labels])
    j = labels[j]
    # In world coordinates there is no range, but what is nearer stands lower in the picture.
    bottom_px = drawn.corners_px[:, 3]
    nearer = range_m[j] < range_m[i] - _SLACK_M if scene.has_viewpoint else bottom_px[j] > bottom_px[i]
    i, j = (side[nearer & (scene.partner[rows[i]] != rows[j])] for side in (i, j))
    return np.bincount(i, share_covered(drawn.corners_px[i], drawn.corners_px[j]), len(rows)).clip(max=1)


def _copied(scene: TrackedScene, camera: CameraStream, found: _Outlines) -> bool:
    """By the boxes as they are stored, in a sample of the frames."""
    frames = np.unique(found.frame)
    frames = frames[:: 1 + len(frames) // _SAMPLED_FRAMES]
    found, boxes = found.take(np.isin(found.frame, frames)), scene.scene.boxes
    rows = np.flatnonzero(np.isin(boxes.frame, frames))
    i, j = pairs_by_frame(boxes.frame[rows], found.frame)
    apart_px = np.abs(camera.project(boxes.frame[rows], boxes.shape[rows])[i] - found.corners_px[j]).max(
        axis=1
    )
    return len(np.unique(j[apart_px <= _COPY_PX])) >= _COPIED_SHARE * len(found.frame)
