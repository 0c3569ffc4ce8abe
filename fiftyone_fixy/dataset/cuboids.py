"""Labels as whole cuboids, with their tilt and every attribute, which the audit's columns leave out."""

import math
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry import SE3, NDArrayFloat
from ..scene.findings import Vector
from .reading.identities import track_key
from .reading.shapes import SHAPE_ATTRIBUTES, is_quaternion, read_cuboids
from .reading.values import Document, column, dig, rows_where, vectors

_NOT_ATTRIBUTES = {*SHAPE_ATTRIBUTES, "label", "confidence", "original_id", "source_id", "index", "instance"}
_NOT_ATTRIBUTES |= {"_id", "_cls", "attributes", "tags", "bounding_box", "mask", "mask_path"}


@dataclass(eq=False, slots=True)
class Cuboid:
    label: str
    centre: Vector
    size: Vector  # along its own x, y and z
    angles: Vector  # FiftyOne's: about its own x, then y, then z
    track: Hashable  # None without one
    original_id: str | None
    source_id: str | None
    confidence: float | None
    attributes: Mapping[str, Any]  # JSON values
    label_id: Any = None

    @property
    def shape(self) -> tuple[Vector, Vector, Vector]:
        return self.centre, self.size, self.angles

    @property
    def is_tilted(self) -> bool:
        return bool(self.angles[0] or self.angles[1])

    @property
    def quaternion(self) -> tuple[float, float, float, float]:
        """x, y, z, w. Spelt out, since SciPy takes fifty times as long for a single box."""
        roll, pitch, yaw = self.angles
        cr, cp, cy = math.cos(roll / 2), math.cos(pitch / 2), math.cos(yaw / 2)
        sr, sp, sy = math.sin(roll / 2), math.sin(pitch / 2), math.sin(yaw / 2)
        x, y = sr * cp * cy + cr * sp * sy, cr * sp * cy - sr * cp * sy
        return x + 0.0, y + 0.0, cr * cp * sy + sr * sp * cy, cr * cp * cy - sr * sp * sy

    @property
    def turn(self) -> Rotation:
        return Rotation.from_quat(self.quaternion)

    @property
    def pose(self) -> SE3:
        return SE3.from_quaternion(self.quaternion, self.centre)

    @property
    def upright(self) -> NDArrayFloat:
        """(7,) for formats that have no roll or pitch."""
        if self.is_tilted:
            return np.asarray(upright_boxes([self])[0])
        return np.array([*self.centre, *self.size, math.remainder(self.angles[2], math.tau)])


def upright_boxes(boxes: Collection[Cuboid]) -> NDArrayFloat:
    """(n, 7)."""
    return read_cuboids([{"location": b.centre, "dimensions": b.size, "rotation": b.angles} for b in boxes])


def poses_of(boxes: Collection[Cuboid]) -> SE3:
    """From each box's own axes to its frame's. There must be at least one."""
    return SE3.from_quaternion([box.quaternion for box in boxes], [box.centre for box in boxes])


def cuboids_of(
    boxes: list[Document], id_attr: str | None = "index", computed: Collection[str] = ()
) -> list[Cuboid | None]:
    """None for a box without a 3D shape. The `computed` attributes are left out."""
    centres, sizes = (vectors(column(boxes, name), 3) for name in ("location", "dimensions"))
    angles = vectors(column(boxes, "rotation"), 3, absent=0)
    overridden = np.array(rows_where(column(boxes, "quaternion")), int)  # as in the viewer
    quaternions, angles[overridden] = vectors([boxes[row]["quaternion"] for row in overridden], 4), np.nan
    if (sound := is_quaternion(quaternions)).any():
        angles[overridden[sound]] = Rotation.from_quat(quaternions[sound]).as_euler("XYZ")
    whole = np.isfinite(np.hstack([centres, sizes, angles])).all(axis=1).tolist()
    left_out = {*_NOT_ATTRIBUTES, *computed, id_attr}

    def cuboid(box: Document, centre: Any, size: Any, turn: Any) -> Cuboid:
        if older := box.get("attributes"):
            box = {name: dig(entry, "value") for name, entry in older.items()} | box
        attributes = {
            name: plain
            for name, value in box.items()
            if name not in left_out and name[:1] != "_" and (plain := _plain(value)) is not None
        }
        original_id, source_id = box.get("original_id"), box.get("source_id")
        return Cuboid(
            str(box.get("label") or "unnamed"),
            centre,
            size,
            turn,
            track_key(box.get(id_attr)) if id_attr else None,
            None if original_id is None else str(original_id),
            None if source_id is None else str(source_id),
            _plain(box.get("confidence")),
            attributes,
            box.get("_id"),
        )

    parts = (map(tuple, part.tolist()) for part in (centres, sizes, angles))
    return [cuboid(*box) if sound else None for sound, *box in zip(whole, boxes, *parts, strict=True)]


def _plain(value: Any) -> Any:
    """As JSON, or None for what no label format holds."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, list):
        return value if all(isinstance(item, str | int | float) for item in map(_plain, value)) else None
    return value.isoformat() if isinstance(value, date) else None
