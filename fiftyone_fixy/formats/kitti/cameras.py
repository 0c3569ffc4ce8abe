"""KITTI's colour cameras, and the regions of the left image that were left unlabelled."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from ...geometry import NDArrayBool, NDArrayFloat, PinholeCamera, aligned_iou, rectangle_iou, share_covered
from ..cameras import CORNERS, image_size, pinhole
from ..recording import SHAPE
from .files import KittiCalibration

LEFT, RIGHT = 2, 3
SLICES = {LEFT: "camera", RIGHT: "camera_right"}

# Calibration files do not give the size. Each day of recording has its own, and its own focal length.
_SIZE_BY_FOCAL_PX = {721.5: (1242, 375), 707.0: (1224, 370), 718.3: (1238, 374), 718.9: (1241, 376)}
_MATCH_IOU_2D, _MATCH_IOU_3D = 0.5, 0.25  # as KITTI's devkit, and AB3DMOT's 3D version of it, match

Overlap = Callable[[NDArrayFloat, NDArrayFloat], NDArrayFloat]


def calibrated(calibration: KittiCalibration, camera: int, images: Mapping[int, Path]) -> PinholeCamera:
    projection = calibration.projections[camera]
    if images:
        size_px = image_size(next(iter(images.values())))
    else:
        size_px = _SIZE_BY_FOCAL_PX[min(_SIZE_BY_FOCAL_PX, key=lambda px: abs(px - projection[0, 0]))]
    return pinhole(projection, size_px, calibration.rectified_from_lidar)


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
