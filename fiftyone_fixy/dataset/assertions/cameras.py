"""A camera slice's detections and calibration, for each lidar sample."""

from collections.abc import Callable
from itertools import product

import fiftyone as fo
import numpy as np

from ...assertions import Camera
from ...errors import FixyError
from ...geometry import Array
from ..reading import Layout
from ..reading.poses import parse_link
from ..reading.schema import fields_that, holds_transforms, slice_query
from ..reading.values import Document, dig
from .labels import LabelReader, listed
from .target import Target, find_target

Projection = Callable[[Array], Array]

_NEAREST_M = 0.1
_WORLD = "world"


def projection(projector: fo.CameraProjector, width: float, height: float) -> Projection:
    """From points in the projector's reference frame to the image, from 0 to 1. NaN where it cannot see."""
    to_reference = projector.camera_to_reference
    to_camera = np.eye(4) if to_reference is None else np.linalg.inv(to_reference.transform_matrix)
    forward = -1 if projector.camera_convention == "opengl" else 1
    distorts = np.any(projector.intrinsics.get_distortion_coeffs())

    def project(points: Array) -> Array:
        points = points @ to_camera[:3, :3].T + to_camera[:3, 3]
        ahead = np.flatnonzero(forward * points[:, 2] > _NEAREST_M)
        pixels = np.full((len(points), 2), np.nan)
        if len(ahead):
            pixels[ahead] = projector.project(points[ahead], in_camera_frame=True)
        if len(ahead) and distorts:
            # Far off its axis, a lens model folds points back into the image.
            centre = projector.intrinsics.cx, projector.intrinsics.cy
            inward = projector.project(points[ahead] * [0.99, 0.99, 1], in_camera_frame=True)
            outward = (pixels[ahead] - inward) * points[ahead, :2] * [1, forward]
            same_side = (pixels[ahead] - centre) * points[ahead, :2] * [1, forward]
            pixels[ahead[(outward.sum(axis=1) < 0) | (same_side.sum(axis=1) < 0)]] = np.nan
        return pixels / [width, height]

    return project


class CameraReader:
    """Refuses, on being made, a camera that cannot be placed against the lidar."""

    def __init__(self, lidar: Target, layout: Layout, camera_field: str, camera_slice: str | None) -> None:
        dataset = lidar.dataset
        images = [name for name, media in (dataset.group_media_types or {}).items() if media == "image"]
        if lidar.dimensions != 3 or not images:
            raise FixyError(
                "camera_field needs 3D boxes in a grouped dataset that also has a slice of images"
            )
        if camera_slice is None:
            holding = [name for name in images if _holds(dataset, camera_field, name)]
            if len(holding) > 1:
                raise FixyError(
                    f"The slices {holding} all hold {camera_field!r}. Pass camera_slice to choose one"
                )
            camera_slice = (holding or images)[0]
        self.target = find_target(dataset, camera_field, camera_slice, "camera_field")
        if self.target.dimensions != 2:
            raise FixyError(f"camera_field={camera_field!r} must hold 2D detections")
        self._dataset, self._layout, self._lidar_slice = dataset, layout, lidar.group_slice
        self._reader = LabelReader(ignore_attr=None)
        self._group_id = f"{dataset.group_field}._id"
        self._transform_fields = fields_that(dataset, holds_transforms)
        self._calibration = [*self._transform_fields, *fields_that(dataset, _holds_intrinsics)]
        self.lidar_paths = [self._group_id, *self._transform_fields]
        self.classes: set[str] = set()  # of the detections read so far, in lower case
        self._known: tuple[list[object], Projection] | None = None
        self._check()

    def read(self, frames: list[tuple[Document, Array | None]]) -> list[Camera | None]:
        """For each lidar sample and its pose. None where the camera has no detections or calibration."""
        groups = [dig(document, self._group_id) for document, _ in frames]
        paths = [self._group_id, "metadata", *self._calibration]
        paths += [f"{self.target.labels_path}.{name}" for name in ("label", "confidence", "bounding_box")]
        query = slice_query(self._dataset, self.target.group_slice) | {self._group_id: {"$in": groups}}
        found = {dig(image, self._group_id): image for image in self.target.collection.find(query, paths)}
        return [self._camera(*frame, found.get(group)) for frame, group in zip(frames, groups, strict=True)]

    def _camera(self, lidar: Document, pose: Array | None, image: Document | None) -> Camera | None:
        labels = listed(dig(image, self.target.path), self.target.list_name)
        if image is None or labels is None:
            return None
        try:
            project = self._projection(lidar, image)
        except FixyError:
            return None
        output = self._reader.read(labels, 2)[0]
        self.classes.update(label.casefold() for label in output.label)
        if not self._layout.in_world:
            return Camera(output, project)
        if pose is None:
            return None
        return Camera(output, lambda points: project((points - pose[:3, 3]) @ pose[:3, :3]))

    def _check(self) -> None:
        if self._layout.in_world and not self._layout.pose_field:
            raise FixyError(
                "The boxes are in world coordinates, so placing them in a camera needs pose_field"
            )
        samples = self.target.collection
        query = slice_query(self._dataset, self.target.group_slice) | {self.target.path: {"$type": "object"}}
        for image in samples.find(query):
            group = slice_query(self._dataset, self._lidar_slice) | {
                self._group_id: dig(image, self._group_id)
            }
            if lidar := samples.find_one(group, self.lidar_paths):
                self._projection(lidar, image)
                return
        raise FixyError(f"No group has both a {self._lidar_slice!r} sample and {self.target.field!r}")

    def _projection(self, lidar: Document, image: Document) -> Projection:
        """Resolving is slow and calibration rarely changes, so the last answer is kept while it holds."""
        size = dig(image, "metadata.width"), dig(image, "metadata.height")
        fixed = [name for name in self._calibration if name != self._layout.pose_field]
        key: list[object] = [size, *(_without_poses(d.get(name)) for d in (lidar, image) for name in fixed)]
        if self._known is not None and self._known[0] == key:
            return self._known[1]
        name = self.target.group_slice
        if not all(size):
            raise FixyError(
                f"The images of the slice {name!r} have no size. Call compute_metadata() on that slice"
            )
        lidar_sample, image_sample = (self._dataset._make_sample(self._light(d)) for d in (lidar, image))
        intrinsics = self._dataset.resolve_intrinsics(image_sample)
        if intrinsics is None:
            raise FixyError(f"The slice {name!r} has no camera intrinsics, on its samples or on the dataset")
        lidar_from_camera, moves = self._placement(lidar_sample, image_sample)
        # These names keep the projector from guessing that the transform points the wrong way.
        placed = fo.StaticTransform.from_matrix(
            lidar_from_camera, source_frame="camera", target_frame="lidar"
        )
        project = projection(fo.CameraProjector(intrinsics, placed), *size)
        self._known = None if moves else (key, project)
        return project

    def _light(self, document: Document) -> Document:
        paths = ["filepath", "_media_type", "_rand", self._dataset.group_field, *self._calibration]
        return self.target.collection.find_one({"_id": document["_id"]}, paths) or {}

    def _placement(self, lidar: fo.Sample, image: fo.Sample) -> tuple[Array, bool]:
        """Lidar from camera, directly or by way of a common frame, and whether that is the world."""
        links = [parse_link(key) for key in self._dataset.static_transforms or ()]
        own = [_links(image), _links(lidar)]
        cameras = [self.target.group_slice, *(source for source, _ in own[0] if "cam" in source.casefold())]
        lidars = [self._layout.sensor_frame, self._lidar_slice, *(source for source, _ in own[1])]
        shared = sorted({target for _, target in (*links, *own[0], *own[1])} - {_WORLD})

        def place(source: str, target: str, samples: tuple[fo.Sample, ...]) -> Array | None:
            found = (self._dataset.resolve_transformation(sample, source, target) for sample in samples)
            return np.eye(4) if source == target else next((t.transform_matrix for t in found if t), None)

        for lidar_name, camera_name in product(filter(None, lidars), filter(None, cameras)):
            for common in (lidar_name, camera_name, *shared, _WORLD):
                from_camera = place(camera_name, common, (image, lidar))
                from_lidar = place(lidar_name, common, (lidar, image))
                if from_camera is not None and from_lidar is not None and lidar_name != camera_name:
                    return np.linalg.solve(from_lidar, from_camera), common == _WORLD
        raise FixyError(
            f"No transform places the camera {self.target.group_slice!r} against {self._lidar_slice!r}. "
            "Add a StaticTransform between those frames, or from each to a common one"
        )


def _links(sample: fo.Sample) -> list[tuple[str, str]]:
    values = [
        item for _, value in sample.iter_fields() for item in (value if isinstance(value, list) else [value])
    ]
    return [(v.source_frame, v.target_frame or _WORLD) for v in values if isinstance(v, fo.StaticTransform)]


def _without_poses(value: object) -> object:
    """A field's calibration, apart from what places it in the world."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if dig(item, "target_frame") != _WORLD]


def _holds(dataset: fo.Dataset, field: str, group_slice: str) -> bool:
    return field in dataset.get_field_schema() and Target(dataset, field, "detections", group_slice, 2).holds(
        {"_id": {"$exists": True}}
    )


def _holds_intrinsics(field: fo.Field) -> bool:
    return issubclass(
        getattr(field, "document_type", type(None)), fo.CameraIntrinsics | fo.CameraIntrinsicsRef
    )
