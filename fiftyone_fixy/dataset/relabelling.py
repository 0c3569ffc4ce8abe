"""A view whose `annotate` sends 3D boxes to CVAT, and gets them back with their tracks."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fiftyone as fo
import numpy as np

from ..errors import FixyError
from ..sensors import read_cloud, write_pcd
from .reading import Layout
from .reading.identities import USUAL_ID_ATTRIBUTES
from .runs import list_records

_SHAPE = ["location", "dimensions", "rotation"]


class RelabelView(fo.DatasetView):
    @classmethod
    def of(cls, view: fo.DatasetView) -> "RelabelView":
        return cls(view._dataset, view._stages, view.media_type)

    def annotate(self, anno_key: str, *args: Any, **options: Any) -> Any:
        """As FiftyOne's, with the `media_field` and `attributes` that 3D tracks need."""
        field = options.get("label_field")
        if field and self.has_field(field) and self._is_label_field(field, fo.Detections):
            layouts = [Layout.from_dict(run.layout) for run in list_records(self)]
            self._check_shapes(field, layouts)
            options.setdefault("label_type", "detections")
            options["attributes"] = self._attributes(field, layouts, options.get("attributes"))
        if self.media_type != "3d" or "media_field" in options:
            return super().annotate(anno_key, *args, **options)
        with self._cloud_field() as media_field:
            return super().annotate(anno_key, *args, media_field=media_field, **options)

    def _check_shapes(self, field: str, layouts: list[Layout]) -> None:
        boxes = f"{field}.detections"
        in_world = any(layout.in_world for layout in layouts if layout.label_field == field)
        if (
            in_world
            or self.count(f"{boxes}.quaternion")
            or self.count(f"{boxes}.rotation") < self.count(boxes)
        ):
            raise FixyError(
                f"FiftyOne sends CVAT each box's `rotation`, in the cloud's coordinates, and {field!r} is "
                "not stored so. Export it in the format cvat instead."
            )

    def _attributes(self, field: str, layouts: list[Layout], given: Any) -> Any:
        """FiftyOne clears the `index` unless it was sent, and takes back a shape only if that was.

        No others are sent unasked, since they come back as whatever their text looks like.
        """
        ids = {*USUAL_ID_ATTRIBUTES, *(layout.id_attr for layout in layouts if layout.id_attr)} - {"instance"}
        needed = [*(name for name in sorted(ids) if self.count(f"{field}.detections.{name}")), *_SHAPE]
        if isinstance(given, str | list | tuple):
            given = {name: {} for name in ([given] if isinstance(given, str) else given)}
        return {name: {} for name in needed} | (given if isinstance(given, dict) else {})

    @contextmanager
    def _cloud_field(self) -> Iterator[str]:
        """A field with a .pcd file for each frame, which lasts for the upload. CVAT cannot open a scene."""
        dataset, name = self._root_dataset, f"cloud_{uuid.uuid4().hex[:8]}"
        with tempfile.TemporaryDirectory() as folder:
            paths: dict[str, str] = {}
            for sample_id, scene in zip(*self.values(["id", "filepath"]), strict=True):
                path, cloud = Path(folder, f"{len(paths):06}-{Path(scene).stem}.pcd"), read_cloud(scene)
                write_pcd(path, cloud.with_intensity() if cloud else np.empty((0, 3)))
                paths[sample_id] = str(path)
            dataset.add_sample_field(name, fo.StringField)
            try:
                self.set_values(name, paths, key_field="id")
                yield name
            finally:
                dataset.delete_sample_field(name)
