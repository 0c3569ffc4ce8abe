"""KITTI's left colour camera, and the regions of its image that were left unlabelled."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from ..dataset.ingest_documents import Camera, ImageBoxes
from ..geometry import HEIGHT, Array, Z, footprint_corners
from .kitti_files import CORNERS, Calibration

# Calibration files do not give the size. Each day of recording has its own, and its own focal length.
_SIZE_BY_FOCAL_PX = {721.5: (1242, 375), 707.0: (1224, 370), 718.3: (1238, 374), 718.9: (1241, 376)}
_NEAREST_M = 0.1


def image_size(paths: Sequence[Path], calibration: Calibration) -> tuple[int, int]:
    if path := next((path for path in paths if path.is_file()), None):
        with Image.open(path) as image:
            return image.size
    return _SIZE_BY_FOCAL_PX[min(_SIZE_BY_FOCAL_PX, key=lambda px: abs(px - calibration.projection[0, 0]))]


def is_dont_care(objects: pd.DataFrame) -> Array:
    return np.array([label.casefold() == "dontcare" for label in objects["label"].tolist()], bool)


def project(shape: Array, calibration: Calibration, size_px: tuple[int, int]) -> Array:
    """(n, 4) CORNERS of lidar boxes within the image; without area for boxes outside it."""
    corners = np.ones((len(shape), 8, 4))
    corners[..., :2] = np.tile(footprint_corners(shape), (1, 2, 1))
    corners[..., 2] = shape[:, Z, None] + np.outer(shape[:, HEIGHT], np.repeat([-0.5, 0.5], 4))
    seen = corners @ (calibration.projection @ calibration.rectified_from_lidar).T
    pixels = (seen[..., :2] / np.maximum(seen[..., 2:], _NEAREST_M)).clip(0, size_px)
    in_front = (seen[..., 2] > _NEAREST_M).any(axis=1)
    return np.hstack([pixels.min(axis=1), pixels.max(axis=1)]) * in_front[:, None]


def inside_regions(frame: Array, corners_px: Array, regions: pd.DataFrame) -> Array:
    """Which boxes lie more than half inside one region of their frame, as KITTI's own evaluation asks."""
    pairs = pd.DataFrame({"frame": frame, "row": np.arange(len(frame))}).merge(regions[["frame", *CORNERS]])
    own, region = corners_px[pairs["row"]], pairs[CORNERS].to_numpy(float)
    shared = (np.minimum(own[:, 2:], region[:, 2:]) - np.maximum(own[:, :2], region[:, :2])).clip(0)
    inside = shared.prod(axis=1) > 0.5 * np.abs((own[:, 2:] - own[:, :2]).prod(axis=1))
    return np.isin(np.arange(len(frame)), pairs["row"][inside])


def build_camera(
    paths: Sequence[Path],
    size_px: tuple[int, int],
    calibration: Calibration,
    fields: Mapping[str, pd.DataFrame],
) -> Camera:
    # The projection is K [I | t], where t is this camera's offset within the rectified frame.
    matrix, camera_from_rectified = calibration.projection[:, :3], np.eye(4)
    camera_from_rectified[:3, 3] = np.linalg.solve(matrix, calibration.projection[:, 3])
    lidar_from_camera = np.linalg.inv(camera_from_rectified @ calibration.rectified_from_lidar)
    boxes = {
        name: ImageBoxes(
            objects["frame"].to_numpy(int),
            objects["label"].to_numpy(object),
            objects[CORNERS].to_numpy(float),
            objects["confidence"].to_numpy(float),
            objects["identity"].to_numpy(int),
            objects["ignore"].to_numpy(bool),
        )
        for name, objects in fields.items()
    }
    return Camera(paths, size_px, matrix, lidar_from_camera, boxes)
