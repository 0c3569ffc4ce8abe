"""One change to a whole set of boxes, such as a shift, a mirror image or a delay, and words for it."""

from dataclasses import dataclass

import numpy as np

from ..geometry import HEIGHT, LENGTH, YAW, NDArrayFloat, X, Y, Z, ground_position, wrap_angle

SIDE_NAMES = ("length", "width", "height")
_NAMED_ANGLE_RAD = 0.1  # how near to a half or quarter turn a heading is called one


@dataclass(frozen=True)
class Alignment:
    """What brings one source's boxes onto another's."""

    turn_rad: float = 0.0  # about the sensor
    shift_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    lift: float = 0.0  # as a share of each box's height
    heading_rad: float = 0.0  # about each box's own centre
    swap_sides: bool = False  # length and width
    unrelated: bool = False  # nothing does, so they are no evidence about each other
    swap_height: bool = False  # length and height, after any `swap_sides`
    mirror: bool = False  # y becomes -y, before all else
    negate_heading: bool = False  # they were measured clockwise
    range_scale: float = 1.0  # of centres, about the sensor
    size_scale: tuple[float, float, float] = (1.0, 1.0, 1.0)  # after any swap
    lag_frames: int = 0  # each box shows its object this many frames earlier. `apply` leaves that alone.

    def __bool__(self) -> bool:
        """Whether it changes anything."""
        return self != Alignment()

    def apply(self, boxes: NDArrayFloat) -> NDArrayFloat:
        """(n, 7) boxes after the change."""
        if not self:
            return boxes
        position, moved = ground_position(boxes), boxes.copy()
        position = (position.conj() if self.mirror else position) * np.exp(1j * self.turn_rad)
        moved[:, X], moved[:, Y] = position.real, position.imag
        moved[:, :3] = moved[:, :3] * self.range_scale + self.shift_m
        sides = [1, 0, 2] if self.swap_sides else [0, 1, 2]
        sides = sides[::-1] if self.swap_height else sides
        moved[:, LENGTH:YAW] = boxes[:, LENGTH:YAW][:, sides] * self.size_scale
        moved[:, Z] += self.lift * moved[:, HEIGHT]
        sense = -1 if self.mirror != self.negate_heading else 1
        moved[:, YAW] = wrap_angle(sense * boxes[:, YAW] + self.turn_rad + self.heading_rad)
        return moved

    def faults(self) -> str:
        """What is wrong with the boxes that need it, to follow "they are"."""
        x, y, z = self.shift_m
        frames = abs(self.lag_frames)
        scales = zip(SIDE_NAMES, self.size_scale, strict=True)
        sizes = ", ".join(f"{1 / scale:.2f} times their {side}" for side, scale in scales if scale != 1)
        faults = {
            f"{frames} frame{'s' * (frames > 1)} {'late' if self.lag_frames > 0 else 'early'}": frames,
            "mirrored": self.mirror,
            f"turned {-self.turn_rad:.2f} rad about the sensor": self.turn_rad,
            f"placed at {1 / self.range_scale:.2f} times their range": self.range_scale != 1,
            f"shifted by ({0 - x:.2f}, {0 - y:.2f}) m": x or y,
            f"{abs(z):.2f} m too {'low' if z > 0 else 'high'}": z,
            f"half a height too {'low' if self.lift > 0 else 'high'}": self.lift,
            "given with headings that turn the wrong way": self.negate_heading,
            self._heading_fault(): self.heading_rad,
            "given with length and width swapped": self.swap_sides and not self.swap_height,
            "given with their sides in another order": self.swap_height,
            f"drawn at {sizes}": sizes,
        }
        return " and ".join(fault for fault, present in faults.items() if present)

    def _heading_fault(self) -> str:
        if abs(self.heading_rad) > np.pi - _NAMED_ANGLE_RAD:
            return "headed in reverse"
        return f"headed {-self.heading_rad:.2f} rad off"
