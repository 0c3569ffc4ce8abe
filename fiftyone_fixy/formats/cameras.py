"""What readers share to bring cameras in."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from ..errors import FixyError, pass_option
from ..geometry import SE3, NDArrayBool, NDArrayFloat, PinholeCamera
from ..scene import CameraStream, ImageDetections

CORNERS = ["left", "top", "right", "bottom"]
_RIGID_TOLERANCE = 0.02  # allows for matrices that were written to two or three decimals
LEAST_FOCAL_PX = 10  # under this it is in metres or in image widths, or a placeholder

Shot = tuple[PinholeCamera, Path | None]  # a frame's calibration and image


def camera_stream(
    name: str, shots: Mapping[int, Shot], frames: int, detections: Mapping[str, ImageDetections] | None = None
) -> CameraStream:
    own: Sequence[Any] = [shots.get(frame, (None, None)) for frame in range(frames)]
    return CameraStream(
        f"{name}_camera" if name == "lidar" else name,
        [calibration for calibration, _ in own],
        [path and str(path) for _, path in own],
        detections or {},
    )


def image_detections(rows: pd.DataFrame, known: NDArrayBool) -> ImageDetections:
    """From rows with a `frame`, `label` and CORNERS, and perhaps `confidence`, `ignore` and attributes."""
    core = ["frame", "label", *CORNERS, "confidence", "ignore"]
    extra = [name for name in rows if name not in core]
    rows = rows.reindex(columns=core + extra).sort_values("frame", kind="stable")
    return ImageDetections(
        known,
        rows["frame"].to_numpy(int),
        rows["label"].to_numpy(object),
        rows[CORNERS].to_numpy(float),
        rows["confidence"].to_numpy(float, na_value=np.nan),
        rows["ignore"].astype("boolean").to_numpy(bool, na_value=False),
        {name: rows[name].to_numpy(object, na_value=None) for name in extra},
    )


def image_size(path: Path) -> tuple[int, int]:
    try:
        with Image.open(path) as image:
            return image.size
    except (OSError, Image.DecompressionBombError) as error:
        raise FixyError(
            f"Cannot read the image {path}: {error}. Remove it, or ", pass_option("camera", False), "."
        ) from error


def pinhole(
    projection: NDArrayFloat, size_px: tuple[int, int], from_frame: SE3, **lens: Any
) -> PinholeCamera:
    """From a (3, 3) matrix K, or a (3, 4) one K [I | t] whose t is the camera's place in a rectified rig."""
    intrinsics = projection[:, :3]
    if not (intrinsics[0, 0] > 0 and intrinsics[1, 1] > 0 and min(size_px) > 0):
        raise ValueError("the camera's focal length and image size must be positive")
    if not np.allclose(intrinsics[2], [0, 0, 1]):
        raise ValueError("the camera's matrix must be written row by row, and end in 0, 0, 1")
    if intrinsics[0, 0] < LEAST_FOCAL_PX:
        raise ValueError(
            f"the camera's focal length must be in pixels, not {intrinsics[0, 0]:g}. "
            "Mend it, or import without cameras"
        )
    if projection.shape[1] == 4:
        from_frame = SE3.from_rotation(np.eye(3), np.linalg.solve(intrinsics, projection[:, 3])) @ from_frame
    return PinholeCamera(intrinsics, size_px, from_frame, **lens)


def rigid(rows: NDArrayFloat) -> SE3:
    """From the (3, 4) or (4, 4) matrix of a rotation and a shift."""
    turn = rows[:3, :3]
    if not np.allclose(turn @ turn.T, np.eye(3), atol=_RIGID_TOLERANCE) or np.linalg.det(turn) < 0:
        raise ValueError("the matrix is not a rotation and a shift, written row by row")
    if len(rows) == 4 and not np.allclose(rows[3], [0, 0, 0, 1]):
        raise ValueError("the matrix must be written row by row, and end in 0, 0, 0, 1")
    return SE3.from_rotation(turn, rows[:3, 3])
