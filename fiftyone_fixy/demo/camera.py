"""Calibrated cameras on the ego's roof, and flat-shaded pictures of what they see."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from ..geometry import HEIGHT, LENGTH, SE3, YAW, NDArrayFloat, PinholeCamera, box_corners, ground_position
from ..scene import CameraStream
from .traffic import BUILDING, BUSH, CAR, CYCLIST, PEDESTRIAN, POLE, TRUCK, Traffic

SIZE_PX, FOCAL_PX = (1280, 480), 540.0  # 100 degrees across
BEARINGS = {"front": 0.0, "back": np.pi}
SKY, ROAD = (176, 203, 230), (112, 114, 118)

_PAINTS = np.array(
    [(190, 48, 44), (226, 226, 222), (42, 84, 150), (214, 170, 52), (64, 70, 78), (52, 122, 96)]
)
_GLASS, _TYRE, _SKIN, _CLOTH = (46, 60, 74), (24, 24, 26), (224, 178, 148), (44, 52, 84)
_WHEELS = [((x, x + 0.16), 0.98, (0, 0.3), _TYRE) for x in (-0.38, 0.22)]
# Each thing is a few blocks, lowest first: from and to along it, the width, from and to above the ground, as
# shares of its box, and the colour, where None is the thing's own paint.
_BLOCKS: dict[int, list[tuple[Any, ...]]] = {
    CAR: [*_WHEELS, ((-0.49, 0.49), 0.96, (0.18, 0.6), None), ((-0.36, 0.18), 0.84, (0.6, 0.92), _GLASS),
          ((-0.36, 0.18), 0.84, (0.92, 0.97), None)],
    TRUCK: [*_WHEELS, ((0.26, 0.49), 0.92, (0.14, 0.5), None), ((0.26, 0.46), 0.9, (0.5, 0.74), _GLASS),
            ((-0.49, 0.24), 0.97, (0.2, 0.98), (206, 208, 212))],
    CYCLIST: [((-0.48, 0.48), 0.12, (0, 0.4), _TYRE), ((-0.15, 0.08), 0.5, (0.25, 0.55), _CLOTH),
              ((-0.15, 0.14), 0.75, (0.55, 0.84), None), ((-0.02, 0.12), 0.33, (0.84, 0.97), _SKIN)],
    PEDESTRIAN: [((-0.2, 0.2), 0.55, (0, 0.48), _CLOTH), ((-0.22, 0.22), 0.8, (0.48, 0.83), None),
                 ((-0.16, 0.16), 0.32, (0.83, 0.97), _SKIN)],
    BUSH: [((-0.48, 0.48), 0.95, (0, 0.97), (62, 112, 58))],
    POLE: [((-0.35, 0.35), 0.7, (0, 0.98), (84, 88, 92))],
    BUILDING: [((-0.5, 0.5), 1.0, (0, 1), (188, 168, 146))],
}  # fmt: skip
# The front, back, right, left and top, as rows of `box_corners`, and how much light each gets.
_FACES = np.array([(0, 1, 5, 4), (2, 3, 7, 6), (1, 2, 6, 5), (3, 0, 4, 7), (4, 5, 6, 7)])
_LIGHT = np.array([0.9, 0.8, 0.7, 0.75, 1.0])


def film(traffic: Traffic, folder: Path) -> tuple[CameraStream, ...]:
    """Writes each camera's picture of each frame into the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    frames, streams = range(len(traffic.world_from_lidar)), []
    for name, bearing in BEARINGS.items():
        camera, paths = _mount(bearing), [str(folder / f"{name}-{frame:06}.jpg") for frame in frames]
        for frame, path in zip(frames, paths, strict=True):
            _render(camera, traffic, frame).save(path, quality=88)
        streams.append(CameraStream(name, [camera] * len(paths), paths))
    return tuple(streams)


def _mount(bearing: float) -> PinholeCamera:
    """At the lidar's own place, and level."""
    cos, sin = np.cos(bearing), np.sin(bearing)
    intrinsics = np.array([[FOCAL_PX, 0, SIZE_PX[0] / 2], [0, FOCAL_PX, SIZE_PX[1] / 2], [0, 0, 1]])
    return PinholeCamera(intrinsics, SIZE_PX, SE3.from_rotation([[sin, -cos, 0], [0, 0, -1], [cos, sin, 0]]))


def _render(camera: PinholeCamera, traffic: Traffic, frame: int) -> Image.Image:
    """Paints the farthest thing first."""
    image = Image.new("RGB", SIZE_PX, SKY)
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, SIZE_PX[1] / 2, *SIZE_PX), ROAD)
    rows = np.arange(*np.searchsorted(traffic.frame, [frame, frame + 1]))
    rows = rows[np.argsort(-np.abs(ground_position(traffic.shape[rows])))]
    blocks = [(row, *block) for row in rows for block in _BLOCKS[traffic.kind[row]]]
    if not blocks:
        return image
    owner, along, width, up, colours = zip(*blocks, strict=True)
    shapes = _place(traffic.shape[list(owner)], np.array(along), np.array(width), np.array(up))
    paints = _PAINTS[traffic.thing[list(owner)] % len(_PAINTS)]
    faces = box_corners(shapes)[:, _FACES]
    middles, pixels = faces.mean(axis=2), camera.project(faces)
    facing = ((middles - shapes[:, None, :3]) * middles).sum(axis=-1) < 0
    for block, face in zip(*np.nonzero(facing & np.isfinite(pixels).all(axis=(2, 3))), strict=True):
        shade = np.multiply(colours[block] or paints[block], _LIGHT[face]).astype(int)
        pen.polygon(pixels[block, face].ravel().tolist(), tuple(shade))
    return image


def _place(boxes: NDArrayFloat, along: NDArrayFloat, width: NDArrayFloat, up: NDArrayFloat) -> NDArrayFloat:
    """(n, 7) blocks, each from its thing's box and its shares of that."""
    centre = ground_position(boxes) + along.mean(axis=1) * boxes[:, LENGTH] * np.exp(1j * boxes[:, YAW])
    height = boxes[:, 2] + (up.mean(axis=1) - 0.5) * boxes[:, HEIGHT]
    size = boxes[:, LENGTH : HEIGHT + 1] * np.column_stack([np.ptp(along, axis=1), width, np.ptp(up, axis=1)])
    return np.column_stack([centre.real, centre.imag, height, size, boxes[:, YAW]])
