"""Scenes and their cameras as the documents that FiftyOne would store."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from bson import ObjectId

from ...geometry import SE3, NDArrayBool, NDArrayFloat, NDArrayObject, PinholeCamera
from ...scene import NO_IDENTITY, CameraStream, Scene
from ..reading.cameras import LENS_TERMS
from ..reading.values import Document, new_detection

LIDAR_SLICE = "lidar"

_OBJECT_ID = re.compile("[0-9a-f]{24}")


def lidar_documents(scene: Scene, paths: list[str]) -> list[Document]:
    frames, boxes = scene.frames, scene.boxes
    origin = {} if scene.sensor_origin is None else {"sensor_origin": list(map(float, scene.sensor_origin))}
    documents: list[Document] = [
        {"_id": _object_id(sample_id), "filepath": path, "_media_type": "3d", **origin}
        for sample_id, path in zip(frames.sample_id, paths, strict=True)
    ]
    if frames.world_from_frame is not None:
        placed = np.flatnonzero(np.isfinite(frames.world_from_frame).all(axis=(1, 2)))
        poses = _transforms(SE3(frames.world_from_frame[placed]), LIDAR_SLICE, "world")
        for frame, pose in zip(placed.tolist(), poses, strict=True):
            documents[frame]["pose"] = pose
    for document, known in zip(documents, frames.known.tolist(), strict=True):
        document.update({s.field: _no_detections(k) for s, k in zip(scene.sources, known, strict=True)})

    labels = scene.class_names()
    shapes = boxes.shape.tolist()
    attributes = {
        "location": (shape[:3] for shape in shapes),
        "dimensions": (shape[3:6] for shape in shapes),
        "rotation": ([0.0, 0.0, shape[6]] for shape in shapes),
        "index": (None if identity == NO_IDENTITY else identity for identity in boxes.identity.tolist()),
    }
    detections = _detections(boxes.label_id, labels, boxes.confidence, boxes.ignored)
    _set(detections, attributes)
    _set(detections, boxes.attributes)
    for detection, frame, source in zip(detections, boxes.frame.tolist(), boxes.source.tolist(), strict=True):
        documents[frame][scene.sources[source].field]["detections"].append(detection)
    return documents


def camera_documents(
    camera: CameraStream, lidar: list[Document], blank_image: Callable[[tuple[int, int]], str]
) -> dict[int, Document]:
    """By frame. One that has a calibration but no image gets a blank one, to show its 2D boxes on."""
    documents: dict[int, Document] = {}
    described: dict[PinholeCamera, Document] = {}
    sizes_px = np.ones((len(lidar), 2))
    for frame, (calibration, path) in enumerate(zip(camera.calibration, camera.image_path, strict=True)):
        if calibration is None:
            continue
        if calibration not in described:
            described[calibration] = _calibration(calibration, camera.name)
        sizes_px[frame] = calibration.size_px
        documents[frame] = {
            "_id": ObjectId(),
            "filepath": path or blank_image(calibration.size_px),
            "_media_type": "image",
            **described[calibration],
            **({"pose": lidar[frame]["pose"]} if "pose" in lidar[frame] else {}),
            **{name: _no_detections(boxes.known[frame]) for name, boxes in camera.detections.items()},
        }
    for name, boxes in camera.detections.items():
        detections = _detections([None] * len(boxes.frame), boxes.label, boxes.confidence, boxes.ignored)
        corners = boxes.corners_px / np.tile(sizes_px[boxes.frame], 2)
        corners[:, 2:] -= corners[:, :2]
        _set(detections, {"bounding_box": corners.tolist(), **boxes.attributes})
        for detection, frame in zip(detections, boxes.frame.tolist(), strict=True):
            if frame in documents:
                documents[frame][name]["detections"].append(detection)
    return documents


def _calibration(camera: PinholeCamera, name: str) -> Document:
    (width, height), ((fx, skew, cx), (_, fy, cy), _) = camera.size_px, camera.intrinsics.tolist()
    lens: Document = {"_cls": "PinholeCameraIntrinsics"}
    if camera.fisheye or any(camera.distortion):
        kind = "OpenCVFisheyeCameraIntrinsics" if camera.fisheye else "OpenCVCameraIntrinsics"
        lens = {"_cls": kind, **dict(zip(LENS_TERMS[kind], camera.distortion, strict=False))}
    return {
        "metadata": {"_cls": "ImageMetadata", "width": width, "height": height, "num_channels": 3},
        "intrinsics": lens | {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "skew": skew},
        "extrinsics": _transforms(SE3(camera.camera_from_frame.inverse().matrix[None]), name, LIDAR_SLICE)[0],
    }


def _no_detections(known: bool) -> Document | None:
    return {"_cls": "Detections", "detections": []} if known else None


def _detections(
    ids: Any, labels: NDArrayObject, confidence: NDArrayFloat, ignored: NDArrayBool
) -> list[Document]:
    detections = [new_detection(_object_id(label_id)) for label_id in ids]
    attributes = {
        "label": labels.tolist(),
        "confidence": np.where(np.isfinite(confidence), confidence.astype(object), np.array(None)),
        "ignore": (flag or None for flag in ignored.tolist()),
    }
    _set(detections, attributes)
    return detections


def _set(detections: list[Document], attributes: Mapping[str, Any]) -> None:
    for name, values in attributes.items():
        for detection, value in zip(detections, values, strict=False):
            if value is not None:
                detection[name] = value


def _object_id(wanted: Any) -> ObjectId:
    return ObjectId(wanted if _OBJECT_ID.fullmatch(str(wanted)) else None)


def _transforms(poses: SE3, source_frame: str, target_frame: str) -> list[Document]:
    frames = {"source_frame": source_frame, "target_frame": target_frame}
    return [
        {"_cls": "StaticTransform", "translation": translation, "quaternion": quaternion, **frames}
        for translation, quaternion in zip(poses.translation.tolist(), poses.quaternion.tolist(), strict=True)
    ]
