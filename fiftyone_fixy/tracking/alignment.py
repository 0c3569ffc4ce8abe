"""Detecting predictions that are shifted or turned, as a whole, against the labels."""

from dataclasses import dataclass

import numpy as np

from ..geometry import (
    HEIGHT,
    LENGTH,
    WIDTH,
    YAW,
    Array,
    Z,
    ground_position,
    nearby_pairs,
    transform_boxes,
    wrap_angle,
)
from .pairing import best_of_each

FEWEST_BOXES = 20
_MOST_BOXES = 1500
_MATCH_M = 0.8


@dataclass(frozen=True)
class Alignment:
    """What brings one detector's boxes onto the labels."""

    turn_rad: float = 0.0  # about the sensor
    shift_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    lift: float = 0.0  # as a share of each box's height
    heading_rad: float = 0.0  # about each box's own centre
    swap_sides: bool = False
    unrelated: bool = False  # nothing does, so they are no evidence about the labels

    def apply(self, boxes: Array) -> Array:
        if self == Alignment():
            return boxes
        cos, sin = np.cos(self.turn_rad), np.sin(self.turn_rad)
        transform = np.eye(4)
        transform[:2, :2], transform[:3, 3] = [[cos, -sin], [sin, cos]], self.shift_m
        moved = transform_boxes(boxes, transform)
        moved[:, Z] += self.lift * moved[:, HEIGHT]
        moved[:, YAW] += self.heading_rad
        if self.swap_sides:
            moved[:, [LENGTH, WIDTH]] = moved[:, [WIDTH, LENGTH]]
        return moved

    def describe(self, field: str) -> str | None:
        """One sentence for the run's summary, or None where all is well."""
        if self.unrelated:
            return (
                f"Predictions in {field!r} are misaligned with the labels: hardly any lies on a label, "
                "and no turn or shift mends that, so they were left out. Check their coordinate frame "
                "and timing."
            )
        x, y, z = self.shift_m
        faults = {
            f"turned {-self.turn_rad:.2f} rad about the sensor": self.turn_rad,
            f"shifted by ({-x:.2f}, {-y:.2f}) m": x or y,
            f"{abs(z):.2f} m too {'low' if z > 0 else 'high'}": z,
            f"half a height too {'low' if self.lift > 0 else 'high'}": self.lift,
            f"headed {-self.heading_rad:.2f} rad off": self.heading_rad,
            "given with length and width swapped": self.swap_sides,
        }
        found = " and ".join(fault for fault, present in faults.items() if present)
        if not found:
            return None
        return (
            f"Predictions in {field!r} are misaligned with the labels as a whole: {found}. "
            "They were moved back before comparing."
        )


def estimate_alignment(labels: Array, label_frame: Array, found: Array, found_frame: Array) -> Alignment:
    """From the labels and the confident predictions of the same frames, both as (n, 7) boxes."""
    if min(len(labels), len(found)) < FEWEST_BOXES:
        return Alignment()
    stride = -(-len(found) // _MOST_BOXES)
    in_frames = np.isin(label_frame, found_frame[::stride]).sum()
    found, found_frame = found[::stride], found_frame[::stride]
    target, source = ground_position(labels), ground_position(found)

    def matches(turn: float, shift: complex) -> tuple[Array, Array]:
        moved = source * np.exp(1j * turn) + shift
        i, j = nearby_pairs(moved, found_frame, target, label_frame, _MATCH_M)
        nearest = best_of_each(i, -np.abs(moved[i] - target[j]))
        return i[nearest], j[nearest]

    def refined(turn: float, shift: complex) -> tuple[float, complex, int]:
        for _ in range(3):
            i, j = matches(turn, shift)
            if len(i) < FEWEST_BOXES / 2:
                break
            ours, theirs = source[i] - source[i].mean(), target[j] - target[j].mean()
            turn = float(np.angle((theirs * np.conj(ours)).sum() + 50 * np.exp(1j * turn)))
            shift = _median(target[j] - source[i] * np.exp(1j * turn))
        return turn, shift, len(i)

    as_given = len(matches(0, 0)[0])
    turn, shift, matched = refined(0, 0)
    if matched < 0.6 * len(found):
        guesses = [refined(*guess) for guess in _guesses(source, found_frame, target, label_frame)]
        best = max(guesses, key=lambda guess: guess[2])
        if best[2] > 2 * matched and best[2] > 0.3 * min(len(found), in_frames):
            turn, shift, matched = best
    if max(matched, as_given) < 0.1 * min(len(found), in_frames):
        # A few objects may all be mistakes; a whole dataset's worth cannot.
        return Alignment(unrelated=min(len(found), in_frames) >= 10 * FEWEST_BOXES)
    if matched < FEWEST_BOXES / 2:
        return Alignment()
    i, j = matches(turn, shift)
    if len(np.unique(np.round(labels[j, LENGTH] * 20))) < 2 and np.ptp(labels[j, 1]) < 1:
        return Alignment()  # one object cannot tell a misaligned detector from a misplaced label
    turn = turn if abs(turn) > 0.01 else 0.0
    shift = _median(target[j] - source[i] * np.exp(1j * turn))
    shift = shift if abs(shift) > 0.25 else 0j
    return _with_box_conventions(turn, shift, found[i], labels[j])


def _guesses(
    source: Array, source_frame: Array, target: Array, target_frame: Array
) -> list[tuple[float, complex]]:
    """The commonest turn between boxes at one range, and the commonest shift between near ones."""
    i, j = nearby_pairs(np.abs(source) + 0j, source_frame, np.abs(target) + 0j, target_frame, 0.5)
    turns = np.angle(target[j] * np.conj(source[i]))
    i, j = nearby_pairs(source, source_frame, target, target_frame, 6.0)
    return [(_commonest(turns, 0.02).real, 0j), (0.0, _commonest(target[j] - source[i], 0.4))]


def _median(values: Array) -> complex:
    return complex(np.median(values.real), np.median(values.imag))


def _commonest(values: Array, cell: float) -> complex:
    cells, counts = np.unique(np.round(values / cell), return_counts=True)
    return complex(cells[counts.argmax()] * cell) if len(cells) else 0j


def _with_box_conventions(turn: float, shift: complex, found: Array, labels: Array) -> Alignment:
    """Adds what differs in the matched boxes themselves: height, heading and the order of sides."""
    drop, height = labels[:, Z] - found[:, Z], found[:, HEIGHT]
    rise, lift = float(np.median(drop)), float(np.median(drop / height))
    if abs(abs(lift) - 0.5) < 0.08:
        rise, lift = 0.0, float(np.copysign(0.5, lift))
    else:
        rise, lift = (rise if abs(rise) > 0.25 else 0.0), 0.0
    turned = np.exp(1j * (labels[:, YAW] - found[:, YAW] - turn))
    heading = float(np.angle(np.mean(turned**2))) / 2
    if np.mean(turned * np.exp(-1j * heading)).real < -0.5:
        heading = float(wrap_angle(np.array(heading + np.pi)))
    agreed = abs(np.mean(turned**2)) > 0.5 and abs(heading) > 0.08
    aspect = np.log(labels[:, LENGTH] / labels[:, WIDTH]) * np.log(found[:, LENGTH] / found[:, WIDTH])
    swapped = bool(np.mean(aspect) < -0.1)
    return Alignment(turn, (shift.real, shift.imag, rise), lift, heading if agreed else 0.0, swapped)
