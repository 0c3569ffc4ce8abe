"""Scenes and camera frames as the documents that FiftyOne would store."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from bson import ObjectId
from scipy.spatial.transform import Rotation

from ..geometry import Array
from ..scene import NO_IDENTITY, Scene

Document = dict[str, Any]

_OBJECT_ID = re.compile("[0-9a-f]{24}")


class ImageBoxes(NamedTuple):
    """One field of 2D boxes: a row for each."""

    frame: Array
    label: Array
    corners_px: Array  # (n, 4) left, top, right, bottom
    confidence: Array  # NaN where absent
    identity: Array
    ignored: Array


class Camera(NamedTuple):
    """A pinhole camera that takes a picture with each frame of a scene."""

    image_paths: Sequence[Path]  # a file that is absent gets a blank picture
    size_px: tuple[int, int]  # width, height
    matrix: Array  # (3, 3)
    lidar_from_camera: Array  # (4, 4); the camera's x is right, y down and z forward
    fields: Mapping[str, ImageBoxes]


def lidar_documents(
    scene: Scene, attributes: Mapping[str, Sequence[Any]], paths: list[str]
) -> list[Document]:
    frames, boxes = scene.frames, scene.boxes
    documents: list[Document] = [
        {"_id": _object_id(sample_id), "filepath": path, "_media_type": "3d"}
        for sample_id, path in zip(frames.sample_id, paths, strict=True)
    ]
    if frames.world_from_frame is not None:
        for document, pose in zip(
            documents, _transforms(frames.world_from_frame, "lidar", "world"), strict=True
        ):
            document["pose"] = pose
    for frame, source in np.argwhere(frames.known).tolist():
        documents[frame][scene.sources[source].field] = _no_detections()

    labels = np.array(scene.classes, object)[boxes.class_code]
    detections = _detections(boxes.label_id, labels, boxes.confidence, boxes.identity, boxes.ignored)
    for detection, shape in zip(detections, boxes.shape.tolist(), strict=True):
        detection["bounding_box"] = []  # the App's grid fails without one
        detection.update(location=shape[:3], dimensions=shape[3:6], rotation=[0.0, 0.0, shape[6]])
    for name, values in attributes.items():
        for detection, value in zip(detections, values, strict=True):
            if value is not None:
                detection[name] = value
    for detection, frame, source in zip(detections, boxes.frame.tolist(), boxes.source.tolist(), strict=True):
        documents[frame][scene.sources[source].field]["detections"].append(detection)
    return documents


def camera_documents(camera: Camera, lidar: list[Document], paths: list[str]) -> list[Document]:
    (width, height), ((fx, skew, cx), (_, fy, cy), _) = camera.size_px, camera.matrix.tolist()
    fixed = {
        "_media_type": "image",
        "metadata": {"_cls": "ImageMetadata", "width": width, "height": height, "num_channels": 3},
        "intrinsics": {
            "_cls": "PinholeCameraIntrinsics",
            "fx": fx,
            "fy": fy,
            "cx": cx,
            "cy": cy,
            "skew": skew,
        },
        "extrinsics": _transforms(camera.lidar_from_camera[None], "camera", "lidar")[0],
    }
    documents: list[Document] = [{"_id": ObjectId(), "filepath": path, **fixed} for path in paths]
    for document, partner in zip(documents, lidar, strict=True):
        document.update({name: _no_detections() for name in camera.fields})
        if "pose" in partner:
            document["pose"] = partner["pose"]
    for name, boxes in camera.fields.items():
        ids = [None] * len(boxes.frame)
        detections = _detections(ids, boxes.label, boxes.confidence, boxes.identity, boxes.ignored)
        corners = (boxes.corners_px / [width, height, width, height]).tolist()
        for detection, frame, (left, top, right, bottom) in zip(
            detections, boxes.frame, corners, strict=True
        ):
            detection["bounding_box"] = [left, top, right - left, bottom - top]
            documents[frame][name]["detections"].append(detection)
    return documents


def _no_detections() -> Document:
    return {"_cls": "Detections", "detections": []}


def _detections(
    ids: Any, labels: Array, confidence: Array, identity: Array, ignored: Array
) -> list[Document]:
    detections: list[Document] = [
        {"_id": _object_id(label_id), "_cls": "Detection", "attributes": {}, "tags": [], "label": label}
        for label_id, label in zip(ids, labels.tolist(), strict=True)
    ]
    optional = [
        ("confidence", confidence, np.isfinite(confidence)),
        ("index", identity, identity != NO_IDENTITY),
        ("ignore", ignored, ignored),
    ]
    for name, values, present in optional:
        for row, value in zip(np.flatnonzero(present).tolist(), values[present].tolist(), strict=True):
            detections[row][name] = value
    return detections


def _object_id(wanted: Any) -> ObjectId:
    return ObjectId(wanted if _OBJECT_ID.fullmatch(str(wanted)) else None)


def _transforms(matrices: Array, source_frame: str, target_frame: str) -> list[Document]:
    quaternions = Rotation.from_matrix(matrices[:, :3, :3]).as_quat().tolist()
    frames = {"source_frame": source_frame, "target_frame": target_frame}
    return [
        {"_cls": "StaticTransform", "translation": translation, "quaternion": quaternion, **frames}
        for translation, quaternion in zip(matrices[:, :3, 3].tolist(), quaternions, strict=True)
    ]
