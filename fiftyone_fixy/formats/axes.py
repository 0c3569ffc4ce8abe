"""Tools differ on which of a cuboid's axes is its front, and on the order of its angles."""

import logging
import math
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ..dataset.cuboids import Cuboid
from ..geometry import NDArrayBool, NDArrayFloat
from .edits import unless_close
from .json_files import Json, finite
from .recording import cuboid_columns

logger = logging.getLogger(__name__)

Y_FORWARD = Rotation.from_euler("z", np.pi / 2)  # from a box's axes to those of a cuboid that heads along y
_FEWEST_VEHICLES, _CLEAR_SHARE = 2, 0.9  # to overrule a format's usual axis


class Axes(NamedTuple):
    euler_order: str  # as SciPy spells it
    y_forward: bool = False

    def columns(self, values: NDArrayFloat) -> dict[str, Any]:
        """For a reader's rows, from (n, 9) positions, angles and sizes."""
        centre, angles, size = np.hsplit(values, 3)
        turn = Rotation.from_euler(self.euler_order, angles)
        if self.y_forward:
            turn, size = turn * Y_FORWARD, size[:, [1, 0, 2]]
        return cuboid_columns(centre, size, turn)

    def angles_of(self, box: Cuboid) -> list[float]:
        roll, pitch, yaw = box.angles
        if roll == pitch == 0:  # spares a slow call
            return [0.0, 0.0, math.remainder(yaw - self.y_forward * math.pi / 2, math.tau)]
        turn = box.turn * Y_FORWARD.inv() if self.y_forward else box.turn
        return list(turn.as_euler(self.euler_order).tolist())

    def size_of(self, box: Cuboid) -> list[float]:
        length, width, height = box.size
        return [width, length, height] if self.y_forward else [length, width, height]

    def describe(self, geometry: Json, size_key: str, old: Cuboid | None, new: Cuboid) -> None:
        """Writes the vectors of a `geometry_values` record that differ from the old box's."""
        if old is None or old.centre != new.centre:
            geometry["position"] = _vector(geometry.get("position"), new.centre)
        if old is None or old.angles != new.angles:
            geometry["rotation"] = _vector(geometry.get("rotation"), self.angles_of(new))
        if old is None or old.size != new.size:
            geometry[size_key] = _vector(geometry.get(size_key), self.size_of(new))


def geometry_values(geometry: Json, size_key: str) -> NDArrayFloat:
    """(9,) from a position, a rotation and a size that each have an x, a y and a z."""
    return finite([geometry[part][axis] for part in ("position", "rotation", size_key) for axis in "xyz"], 9)


def is_vehicle_shaped(sizes: NDArrayFloat) -> NDArrayBool:
    """Which of the (n, 3) sizes are those of a car, bus or train with its length on x."""
    length, width, height = np.abs(sizes).T
    fits = (width > 1.4) & (width < 3.2) & (height > 1.1) & (height < 4.8)
    return np.asarray(fits & (length > np.maximum(3.2, 1.8 * width)))


def heads_along_y(sizes: NDArrayFloat, usually: bool, place: object) -> bool:
    """Told from the vehicles among (n, 3) sizes, as none is wider than long. Else the format's usual way."""
    on_x, on_y = is_vehicle_shaped(sizes).sum(), is_vehicle_shaped(sizes[:, [1, 0, 2]]).sum()
    if (on_x if usually else on_y) < max(_FEWEST_VEHICLES, _CLEAR_SHARE * (on_x + on_y)):
        return usually
    axis = "x" if usually else "y"
    logger.warning("%s: the vehicles are long on their %s axis, so that is taken as the front", place, axis)
    return not usually


def _vector(old: Json | None, values: Any) -> Json:
    numbers = unless_close([old[axis] for axis in "xyz"], values) if old else map(float, values)
    return (old or {}) | dict(zip("xyz", numbers, strict=True))
