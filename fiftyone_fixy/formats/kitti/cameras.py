"""KITTI's colour cameras, and the regions of the left image that were left unlabelled."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ...geometry import (
    NDArrayBool,
    NDArrayFloat,
    NDArrayInt,
    PinholeCamera,
    aligned_iou,
    rectangle_iou,
    share_covered,
)
from ..cameras import CORNERS, pinhole
from ..recording import SHAPE
from .files import KittiCalibration, is_dont_care

LEFT, RIGHT = 2, 3
SLICES = {LEFT: "camera", RIGHT: "camera_right"}

# Calibration files do not give the size. Each day of recording has its own, and its own focal length.
_SIZE_BY_FOCAL_PX = {721.5: (1242, 375), 707.0: (1224, 370), 718.3: (1238, 374), 718.9: (1241, 376)}
_OFF_CENTRE = 1.25  # how far an image may differ from twice its principal point
_MATCH_IOU_2D, _MATCH_IOU_3D = 0.5, 0.25  # as KITTI's devkit, and AB3DMOT's 3D version of it, match

Overlap = Callable[[NDArrayFloat, NDArrayFloat], NDArrayFloat]


def calibrated(calibration: KittiCalibration, camera: int, size_px: tuple[int, int]) -> PinholeCamera:
    return pinhole(calibration.projections[camera], size_px, calibration.rectified_from_lidar)


def likely_size(projection: NDArrayFloat, labels: pd.DataFrame | None) -> tuple[int, int]:
    """Without an image: the size of KITTI's own, or one with the lens in its middle that holds the labels."""
    if known := _SIZE_BY_FOCAL_PX.get(round(float(projection[0, 0]), 1)):
        return known
    size = 2 * projection[:2, 2]
    if labels is not None and len(labels):
        size = labels[["right", "bottom"]].max().to_numpy().clip(size, _OFF_CENTRE * size)
    width, height = np.ceil(size).clip(1).astype(int).tolist()
    return width, height


def unlabelled_frames(labels: pd.DataFrame, size_px: tuple[int, int]) -> NDArrayInt:
    """Those that have no box, and a DontCare region that covers the image."""
    regions, frame = is_dont_care(labels), labels["frame"].to_numpy()
    corners = np.column_stack([labels[name].to_numpy() for name in CORNERS])
    whole = (corners[:, :2] <= 0).all(axis=1) & (corners[:, 2:] * _OFF_CENTRE >= size_px).all(axis=1)
    return np.setdiff1d(frame[regions & whole], frame[~regions])


def in_image(camera: PinholeCamera | None, shapes: NDArrayFloat) -> tuple[NDArrayFloat, NDArrayFloat]:
    """(n, 4) corners of (n, 7) boxes, NaN out of the image, and the (n,) share of each that is cut off."""
    if camera is None:
        return np.full((len(shapes), 4), np.nan), np.zeros(len(shapes))
    ends, corners_px = camera.project_edges(shapes).reshape(-1, 24, 2), camera.project_boxes(shapes)
    uncut = np.hstack([np.fmin.reduce(ends, axis=1), np.fmax.reduce(ends, axis=1)])
    return corners_px, 1 - np.nan_to_num(share_covered(uncut, corners_px))


def ignored_3d(
    results: pd.DataFrame, labels: pd.DataFrame, regions: pd.DataFrame, camera: PinholeCamera
) -> NDArrayBool:
    """The results in DontCare regions that match no label, which KITTI's evaluation leaves out."""
    # Projected here, since lidar detectors often leave the 2D columns as placeholders.
    corners_px = camera.project_boxes(results[SHAPE].to_numpy(float))
    inside = _inside(results, corners_px, regions)
    return inside & ~_matched(results, labels, inside, SHAPE, aligned_iou, _MATCH_IOU_3D)


def ignored_2d(results: pd.DataFrame, labels: pd.DataFrame, regions: pd.DataFrame) -> NDArrayBool:
    inside = _inside(results, results[CORNERS].to_numpy(float), regions)
    return inside & ~_matched(results, labels, inside, CORNERS, rectangle_iou, _MATCH_IOU_2D)


def _pairs(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """The positions `i` and `j` of rows that share a frame."""
    left = pd.DataFrame({"frame": first["frame"].to_numpy(int), "i": range(len(first))})
    return left.merge(pd.DataFrame({"frame": second["frame"].to_numpy(int), "j": range(len(second))}))


def _inside(results: pd.DataFrame, corners_px: NDArrayFloat, regions: pd.DataFrame) -> NDArrayBool:
    """More than half inside one region."""
    pairs = _pairs(results, regions)
    inside = share_covered(corners_px[pairs["i"]], regions[CORNERS].to_numpy(float)[pairs["j"]]) > 0.5
    return np.isin(np.arange(len(results)), pairs["i"][inside])


def _matched(
    results: pd.DataFrame,
    labels: pd.DataFrame,
    asked: NDArrayBool,
    shape: list[str],
    iou: Overlap,
    least: float,
) -> NDArrayBool:
    """Whether each is some label's best result. Only the labels that an `asked` result overlaps count."""
    pairs = _pairs(results, labels)
    found, drawn = results[shape].to_numpy(float), labels[shape].to_numpy(float)

    def overlapping(some: pd.DataFrame) -> pd.DataFrame:
        overlap = iou(found[some["i"]], drawn[some["j"]])
        return some.assign(iou=overlap)[overlap >= least]

    contested = overlapping(pairs[asked[pairs["i"]]])["j"]
    rivals = overlapping(pairs[pairs["j"].isin(contested)])
    best = rivals.sort_values("iou", kind="stable").drop_duplicates("j", keep="last")
    return np.isin(np.arange(len(results)), best["i"])
