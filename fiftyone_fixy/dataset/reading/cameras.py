"""The image slices beside a scene's lidar samples: their files, calibration and 2D boxes."""

from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
from pymongo.collection import Collection

from ...errors import FixyError
from ...geometry import SE3, NDArrayFloat, PinholeCamera
from ...scene import CameraStream, ImageDetections
from .boxes import FieldReader, label_paths
from .documents import labels_of, projection_of
from .layout import Contents
from .plan import ScenePlan
from .values import Document, dig, numbers

UNCALIBRATED = "camera images without a size, intrinsics or a transform to the lidar"
SAME_PLACE = 1e-6  # metres or radians: the rounding of a chain of transforms

_RECTANGLES = Contents(dimensions=2)
LENS_TERMS = {
    "OpenCVCameraIntrinsics": ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"),
    "OpenCVFisheyeCameraIntrinsics": ("k1", "k2", "k3", "k4"),
}


def read_cameras(
    collection: Collection, piece: ScenePlan, lidar: list[Document], in_world: bool, counts: Counter[str]
) -> tuple[CameraStream, ...]:
    """Those that have a picture in this scene. `lidar` holds each frame's `rig.paths`."""
    rig, cameras = piece.rig, []
    groups = [dig(document, f"{rig.group_field}._id") for document in lidar]
    for name, fields in (piece.contents.cameras or {}).items():
        paths = ["filepath", "metadata.width", "metadata.height", *rig.paths, *rig.lens_fields]
        paths += label_paths(fields, _RECTANGLES, [piece.layout.ignore_attr])
        query = {f"{rig.group_field}._id": {"$in": groups}, f"{rig.group_field}.name": name}
        found = {dig(d, f"{rig.group_field}._id"): d for d in collection.find(query, projection_of(paths))}
        if not found:
            continue
        images = [found.get(group, {}) for group in groups]
        sizes = _sizes(images)
        places = rig.camera_poses(name, images, lidar, in_world)
        calibration = _calibrations([rig.lens(name, image) for image in images], sizes, places)
        counts[UNCALIBRATED] += len(found) - len(list(filter(None, calibration)))
        detections = {field: _detections(images, field, sizes, piece.layout.ignore_attr) for field in fields}
        detections = {field: table for field, table in detections.items() if table.known.any()}
        cameras.append(
            CameraStream(name, calibration, [image.get("filepath") for image in images], detections)
        )
    return tuple(cameras)


def check_calibration(piece: ScenePlan, name: str, image: Document, lidar: Document) -> None:
    """Refuses a camera that lacks a part of its calibration in this group, and names the part."""
    rig, in_world = piece.rig, bool(piece.layout.in_world)
    if np.isnan(_sizes([image])).any():
        raise FixyError(
            f"The images of the slice {name!r} have no size. Call compute_metadata() on that slice"
        )
    if not rig.lens(name, image):
        raise FixyError(f"The slice {name!r} has no camera intrinsics, on its samples or on the dataset")
    if np.isnan(rig.camera_poses(name, [image], [lidar], in_world)).any():
        raise FixyError(
            f"No transform places the camera {name!r} against {rig.group_slice!r}. Add a StaticTransform "
            "between those frames, or from each to a common one"
            + (". Boxes in world coordinates also need pose_field" if in_world else "")
        )


def pinhole_camera(lens: Document, size_px: Any, camera_from_frame: SE3) -> PinholeCamera:
    """From any of FiftyOne's intrinsics, as a document."""
    fx, fy, cx, cy, skew = (lens.get(name) or 0.0 for name in ("fx", "fy", "cx", "cy", "skew"))
    kind = lens.get("_cls", "")
    return PinholeCamera(
        np.array([[fx, skew, cx], [0, fy, cy], [0, 0, 1]]),
        (int(size_px[0]), int(size_px[1])),
        camera_from_frame,
        tuple(lens.get(name) or 0.0 for name in LENS_TERMS.get(kind, ())),
        fisheye="Fisheye" in kind,
    )


def _calibrations(
    lenses: list[Document | None], sizes: NDArrayFloat, frame_from_camera: NDArrayFloat
) -> list[PinholeCamera | None]:
    places = SE3(frame_from_camera).inverse()
    numeric = np.hstack([sizes, places.matrix.reshape(-1, 16)])
    cameras: list[PinholeCamera | None] = []
    first = 0  # of the frames that share the latest camera
    for row, (lens, sound) in enumerate(zip(lenses, np.isfinite(numeric.sum(axis=1)), strict=True)):
        if not (sound and lens and (numbers([lens.get("fx"), lens.get("fy")]) > 0).all()):
            cameras.append(None)
        elif row and lens == lenses[first] and np.abs(numeric[row] - numeric[first]).max() < SAME_PLACE:
            cameras.append(cameras[first])
        else:
            first = row
            cameras.append(pinhole_camera(lens, sizes[row], places[row]))
    return cameras


def _sizes(images: list[Document]) -> NDArrayFloat:
    """(f, 2) width and height, or NaN. Images without metadata take the size of the first one's file."""
    sizes = np.array([[dig(i, f"metadata.{side}") or np.nan for side in ("width", "height")] for i in images])
    if lacking := [row for row, image in enumerate(images) if image and np.isnan(sizes[row]).any()]:
        from PIL import Image  # most runs open no image

        with suppress(OSError), Image.open(images[lacking[0]]["filepath"]) as picture:
            sizes[lacking] = picture.size
    return sizes


def _detections(
    images: list[Document], field: str, sizes: NDArrayFloat, ignore_attr: str | None
) -> ImageDetections:
    reader = FieldReader(_RECTANGLES, ignore_attr)
    reader.add([labels_of(image, field) for image in images])
    boxes, sized = reader.finish(), np.isfinite(sizes.sum(axis=1))
    rows = np.flatnonzero(boxes.usable & sized[boxes.frame])
    frame, corner, extent = boxes.frame[rows], boxes.shape[rows, :2], boxes.shape[rows, 2:]
    return ImageDetections(
        known=(boxes.lengths >= 0) & sized,
        frame=frame,
        label=np.array(boxes.classes, object)[boxes.class_code[rows]],
        corners_px=np.hstack([corner, corner + extent]) * np.tile(sizes[frame], 2),
        confidence=boxes.confidence[rows],
        ignored=boxes.ignored[rows],
    )
