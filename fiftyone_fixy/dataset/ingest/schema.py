"""Raw inserts do not extend the schema, and a sample with an undeclared field cannot be loaded."""

from collections import defaultdict
from typing import Any

import fiftyone as fo
import fiftyone.core.odm as foo

from ..reading.values import Document
from .documents import LIDAR_SLICE

_SCALARS = {bool: fo.BooleanField, int: fo.IntField, float: fo.FloatField, str: fo.StringField}
_EMBEDDED = {"pose": fo.StaticTransform, "extrinsics": fo.StaticTransform, "intrinsics": fo.CameraIntrinsics}
_UNDECLARED = ("bounding_box", "location", "dimensions", "rotation")  # no use as filters in the App


class Schema:
    """Gathers the types of all values, since a later scene may hold a fraction where the first held none."""

    def __init__(self) -> None:
        self.has_boxes = False
        self._types: dict[str, set[Any]] = defaultdict(set)  # by path; a list's type is (list, its items')
        self._slices: dict[str, str] = {}

    def observe(self, samples: list[Document]) -> None:
        for sample in samples:
            for name, value in sample.items():
                if name == "group":
                    self._slices[value["name"]] = sample["_media_type"]
                elif name in _EMBEDDED:
                    self._types[name].add(_EMBEDDED[name])
                elif value is None or (isinstance(value, dict) and "detections" in value):
                    self._types[name].add(fo.Detections)
                    self._observe_boxes(name, value["detections"] if value else [])
                else:
                    self._types[name].add(_type_of(value))

    def _observe_boxes(self, field: str, boxes: list[Document]) -> None:
        self.has_boxes |= bool(boxes)
        found = {(name, _type_of(v)) for box in boxes for name, v in box.items() if name not in _UNDECLARED}
        for name, kind in sorted(found, key=str):
            self._types[f"{field}.detections.{name}"].add(kind)

    def declare(self, dataset: fo.Dataset) -> None:
        """Attributes too, as only declared ones get a filter in the App's sidebar."""
        if self._slices:
            self._declare_groups(dataset)
        else:
            dataset._set_media_type("3d")  # the public setter takes only an empty dataset
        for depth in (0, 2):  # the fields, then their boxes' attributes; each call saves the whole schema
            declared = dataset.get_field_schema(flat=True)
            fields = {
                path: foo.create_field(name, **options)
                for path, types in self._types.items()
                if path.count(".") == depth and path not in declared and (options := _field_options(types))
                if not (name := path.rpartition(".")[2]).startswith("_")
            }
            dataset._merge_sample_field_schema(fields)
        dataset.create_index([("scene", 1), ("timestamp", 1)])

    def _declare_groups(self, dataset: fo.Dataset) -> None:
        dataset.add_group_field("group", default=LIDAR_SLICE)
        for name, media_type in self._slices.items():
            dataset.add_group_slice(name, media_type)
        alone = {"_cls": "Group", "_id": "$_id", "name": LIDAR_SLICE}  # the frames of scenes without cameras
        dataset._sample_collection.update_many({"group": {"$exists": False}}, [{"$set": {"group": alone}}])


def _type_of(value: Any) -> Any:
    return (list, frozenset(map(type, value))) if type(value) is list else type(value)


def _field_options(types: set[Any]) -> dict[str, Any] | None:
    """None where no one type holds all the values."""
    if all(isinstance(kind, tuple) for kind in types):
        item = _field_options({kind for _, items in types for kind in items} or {str})
        return item and {"ftype": fo.ListField, "subfield": item["ftype"]}
    kind, *others = {float} if types == {int, float} else types
    if others:
        return None
    if kind in (fo.Detections, *_EMBEDDED.values()):
        return {"ftype": fo.EmbeddedDocumentField, "embedded_doc_type": kind}
    return {"ftype": _SCALARS[kind]} if kind in _SCALARS else None
