"""Image boxes that are their cuboids' projections follow an edit. Those that people drew stay."""

import copy
from collections import defaultdict
from itertools import islice

import numpy as np

from ...dataset.cuboids import Cuboid
from ...geometry import NDArrayFloat, rectangle_iou
from ..edits import SceneEdits
from ..json_files import Json
from .document import STREAM_ATTRIBUTES, Element, OpenLabelFile, object_data
from .sensors import FileFrame, calibration, camera_of, corners_of

_PROBED_FRAMES = 20
_PROJECTED_IOU = 0.95  # at the median. A box drawn around an object's outline is much tighter.


class Projections:
    def __init__(self, files: list[OpenLabelFile], system: str | None, edits: SceneEdits) -> None:
        self._system, self._files = system, {number: file for file in files for number in file.frames}
        fits: dict[tuple[str, str], list[float]] = defaultdict(list)
        examples: dict[tuple[str, str], Json] = {}
        for frame, file in islice(self._files.items(), 0, None, len(self._files) // _PROBED_FRAMES + 1):
            boxes = {
                each.uid: edits.before.get((frame, each.source_id)) for each in file.cuboids(frame, system)
            }
            for bbox in file.elements(frame, "bbox"):
                kind = _kind_of(bbox)
                if (box := boxes.get(bbox.uid)) and (
                    corners := self._corners(frame, kind[0], box)
                ) is not None:
                    fits[kind].append(
                        float(np.ravel(rectangle_iou(corners[None], corners_of(bbox)[None]))[0])
                    )
                    examples.setdefault(kind, copy.deepcopy(bbox.data))
        self._examples = {kind: examples[kind] for kind in fits if np.median(fits[kind]) > _PROJECTED_IOU}

    def __bool__(self) -> bool:
        return bool(self._examples)

    def erase(self, data: Json) -> None:
        """From an object's data in a frame."""
        if self and (bboxes := object_data({"object_data": data}, "bbox")):
            kinds = (_kind_of(Element("", "", each, each.get("coordinate_system"), False)) for each in bboxes)
            data["bbox"] = [
                each for each, kind in zip(bboxes, kinds, strict=True) if kind not in self._examples
            ]

    def draw(self, data: Json, frame: int, box: Cuboid) -> None:
        for (camera, _), example in self._examples.items():
            if (corners := self._corners(frame, camera, box)) is not None:
                low, high = corners.reshape(2, 2)
                bbox: Json = {key: example[key] for key in ("name", "coordinate_system") if key in example}
                texts = (example.get("attributes") or {}).get("text") or ()
                if named := [entry for entry in texts if entry.get("name") in STREAM_ATTRIBUTES]:
                    bbox["attributes"] = {"text": named}
                data.setdefault("bbox", []).append(
                    bbox | {"val": np.r_[(low + high) / 2, high - low].tolist()}
                )

    def _corners(self, frame: int, name: str, box: Cuboid) -> NDArrayFloat | None:
        file = self._files[frame]
        if name not in file.streams_of_type("camera"):
            return None
        camera = calibration(FileFrame(file, frame, file.placed_in(self._system, frame)), name)
        corners = camera.project_boxes(np.array([box.upright]))[0] if camera else None
        return corners if corners is not None and (corners[2:] > corners[:2]).all() else None


def _kind_of(bbox: Element) -> tuple[str, str]:
    """Its camera and its name, as an object may have both a full box and one of what is visible."""
    return camera_of(bbox) or "", str(bbox.data.get("name"))
