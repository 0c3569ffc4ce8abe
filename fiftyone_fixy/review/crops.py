"""The part of a camera's picture that shows an object, with boxes projected onto it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image

from ..geometry import HEIGHT, LENGTH, YAW, NDArrayFloat, PinholeCamera, box_corners
from ..scene import CameraStream

CONTEXT = 1.9  # a crop's side over the object's, so that what stands beside it shows too
MIN_SIDE_PX = 110  # a far object is enlarged no further than from this, beyond which there is only blur
WORTH_SAYING = 0.3  # the least hidden share that a caption gives
_WEIGHTS = np.array(list(product(np.linspace(0, 1, 5), repeat=3)))  # spreads 125 points through a box


@dataclass(frozen=True)
class Crop:
    camera: str
    image: Image.Image
    edges: NDArrayFloat  # (n, 12, 2, 2) pixels of each box's BOX_EDGES; NaN behind the camera
    detections: list[tuple[str, NDArrayFloat]]  # the camera's own 2D boxes: a name, and (4,) corners
    hidden: float = 0.0  # the object's share that lies behind other labels

    @property
    def caption(self) -> str:
        """A box drawn over a nearer object looks as if it were that object's."""
        return self.camera + f" · {self.hidden:.0%} behind other labels" * (self.hidden >= WORTH_SAYING)


def best_camera(
    cameras: Sequence[CameraStream], frame: int, box: NDArrayFloat, preferred: str | None = None
) -> CameraStream | None:
    """The one that sees most of a (7,) box; of equals, the preferred one, and then the sharpest."""
    points = _points_through(box)

    def merit(stream: CameraStream) -> tuple[int, bool, float]:
        seen = _pixels_seen(stream, frame, points)
        return len(seen), stream.name == preferred, float(np.ptp(seen[:, 1])) if len(seen) else 0.0

    best = max(cameras, key=merit, default=None)
    return best if best is not None and merit(best)[0] else None


def share_in_picture(cameras: Sequence[CameraStream], frame: int, box: NDArrayFloat) -> float:
    """How much of a (7,) box the best camera has in its picture."""
    points = _points_through(box)
    return max((len(_pixels_seen(stream, frame, points)) / len(points) for stream in cameras), default=0.0)


def crop(
    stream: CameraStream, frame: int, around: NDArrayFloat, boxes: NDArrayFloat, size_px: tuple[int, int]
) -> Crop | None:
    """Fits the (m, 7) boxes `around` into about `size_px`. None if the image cannot be read."""
    camera, path = stream.calibration[frame], stream.image_path[frame]
    assert camera is not None and path is not None
    corner, extent = _window(camera, around, size_px[0] / size_px[1])
    scale = float(min(size_px / extent))
    try:
        with Image.open(path) as whole:
            whole.draft("RGB", tuple(np.ceil(scale * np.array(camera.size_px)).astype(int)))  # decodes less
            region = np.r_[corner, corner + extent] / np.tile(camera.size_px, 2)
            size = (scale * extent).round().clip(1).astype(int).tolist()
            image = whole.convert("RGB").resize(size, box=tuple(region.clip(0, 1) * np.tile(whole.size, 2)))
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
    detections = [
        (
            f"{found.label[row]} {found.confidence[row]:.2f}",
            (found.corners_px[row] - np.tile(corner, 2)) * scale,
        )
        for found in stream.detections.values()
        for row in np.flatnonzero((found.frame == frame) & ~found.ignored & np.isfinite(found.confidence))
    ]
    return Crop(stream.name, image, (camera.project_edges(boxes) - corner) * scale, detections)


def share_hidden(camera: PinholeCamera, box: NDArrayFloat, others: NDArrayFloat) -> float:
    """How much of a (7,) box lies behind any of (n, 7) others. One that holds the lens hides nothing."""
    places = np.vstack([camera.camera_from_frame.inverse().translation, _points_through(box)])
    local = places[:, None] - others[:, :3]
    turned = (local[..., 0] + 1j * local[..., 1]) * np.exp(-1j * others[:, YAW])
    local[..., 0], local[..., 1] = turned.real, turned.imag
    lens, half = local[0], others[:, LENGTH : HEIGHT + 1] / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        faces = np.array([-half - lens, half - lens])[:, None] / (local[1:] - lens)
    enters, leaves = faces.min(axis=0).max(axis=-1), faces.max(axis=0).min(axis=-1)
    return float(((enters > 0) & (enters < leaves) & (leaves < 1)).any(axis=1).mean())


def _pixels_seen(stream: CameraStream, frame: int, points: NDArrayFloat) -> NDArrayFloat:
    if (camera := stream.calibration[frame]) is None or stream.image_path[frame] is None:
        return np.zeros((0, 2))
    pixels = camera.project(points)
    return pixels[((pixels >= 0) & (pixels < camera.size_px)).all(axis=1)]


def _points_through(box: NDArrayFloat) -> NDArrayFloat:
    origin, *ends = box_corners(box[None])[0, [0, 1, 3, 4]]
    return origin + _WEIGHTS @ (ends - origin)


def _window(camera: PinholeCamera, around: NDArrayFloat, aspect: float) -> tuple[NDArrayFloat, NDArrayFloat]:
    """The (2,) top left corner and (2,) extent of a rectangle inside the image."""
    whole, rectangles = np.array(camera.size_px, float), camera.project_boxes(around)
    low, high = np.fmin.reduce(rectangles[:, :2]), np.fmax.reduce(rectangles[:, 2:])
    if np.isnan(low).any():
        return np.zeros(2), whole
    height = max(CONTEXT * (high - low)[1], CONTEXT * (high - low)[0] / aspect, MIN_SIDE_PX)
    height = min(height, max(whole[1], (high - low)[0] / aspect))  # keeps the shape unless the object is wide
    extent = np.minimum([aspect * height, height], whole)
    return ((low + high - extent) / 2).clip(0, whole - extent), extent
