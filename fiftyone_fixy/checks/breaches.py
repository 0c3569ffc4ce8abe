"""Where labels break each rule of a guideline, and in what words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..geometry import SIZE, NDArrayBool, NDArrayFloat, NDArrayObject
from ..guideline import CLASS, EVERY_SIDE, POINT_COUNTS, SIDES, ClassRules, Guideline
from ..loa import Observations
from ..phrases import counted
from ..tracking.calibration import fold
from .drafts import Edits
from .lidar import COUNTED

_ROUNDING_M = 1e-4  # sizes pass through 32-bit floats and text
_MOST_LISTED = 8  # allowed values in a reason


class Breach(NamedTuple):
    """One object's boxes that break one rule."""

    boxes: Observations
    excess: NDArrayFloat  # (boxes,) by how much each does; the worst is shown
    found: str  # "has 3 points"
    asked: str  # "asks for 10". It names the rule, and says nothing of the object.
    edits: tuple[Edits, ...] = ()


def breaches(track: Observations, guideline: Guideline) -> Iterator[Breach]:
    """The object's usual class chooses its rules."""
    label = _usual(track.label)
    rules = guideline.rules(label)
    yield from _unknown_class(track, guideline)
    yield from _outside(track, guideline)
    yield from _wrong_size(track, guideline.bounds_m(label))
    yield from _few_points(track, rules.min_points)
    for name, allowed in rules.attributes.items():
        yield from _wrong_attribute(track, name, allowed)
    yield from _varying_size(track, rules)
    for name, tolerance in rules.constant.items():
        if name not in (EVERY_SIDE, *SIDES):
            yield from _varying_value(track, name, tolerance)


def points_in(boxes: Observations) -> NDArrayFloat:
    """As counted in the cloud, or else as the label states. NaN where neither tells."""
    points = boxes[COUNTED] if COUNTED in boxes.scene.columns else np.full(len(boxes), np.nan)
    for name in POINT_COUNTS:
        stated = [n if isinstance(n, Real) and not n < 0 else np.nan for n in _attribute(boxes, name)]
        points = np.where(np.isnan(points), np.array(stated, float), points)
    return points


def _unknown_class(track: Observations, guideline: Guideline) -> Iterator[Breach]:
    unknown = [name for name in set(track.label) if not guideline.allows(name)]
    if unknown:
        asked = f"allows only the classes {_listed(list(guideline.classes or ()))}"
        yield _breach(track, np.isin(track.label, unknown), f"has the class {min(unknown)!r}", asked)


def _outside(track: Observations, guideline: Guideline) -> Iterator[Breach]:
    range_m = guideline.range_m if track.scene.has_viewpoint else None
    if (outside := ~guideline.covers(track.shape, track.scene.has_viewpoint)).any():
        far = range_m is not None and track.range_m.max() > range_m
        limits = [f"within {range_m:g} m"] if range_m else []
        limits += ["inside its region"] if guideline.region else []
        found = f"is up to {track.range_m.max():.1f} m away" if far else "is outside the region"
        breach = _breach(track, outside, found, f"asks only for labels {' and '.join(limits)}")
        yield breach._replace(edits=(Edits.delete(breach.boxes),))


def _wrong_size(track: Observations, bounds_m: NDArrayFloat) -> Iterator[Breach]:
    sizes = track.shape[:, SIZE]
    excess = np.abs(sizes - sizes.clip(*bounds_m)) - _ROUNDING_M
    if len(sides := np.flatnonzero((excess > 0).any(axis=0))):
        found = [f"a {SIDES[n]} of {sizes[excess[:, n].argmax(), n]:.2f} m" for n in sides]
        asked = [f"a {SIDES[n]} of {bounds_m[0, n]:g} to {bounds_m[1, n]:g} m" for n in sides]
        yield _breach(
            track, excess.max(axis=1), f"has {' and '.join(found)}", f"asks for {' and '.join(asked)}"
        )


def _few_points(track: Observations, least: int) -> Iterator[Breach]:
    if least and (lacking := np.nan_to_num(least - points_in(track))).max() > 0:
        fewest = counted(int(least - lacking.max()), "point")
        some = "as few as " * (len(set(lacking[lacking > 0])) > 1)
        yield _breach(track, lacking, f"has {some}{fewest}", f"asks for {least}")


def _wrong_attribute(track: Observations, name: str, allowed: Sequence[Any] | None) -> Iterator[Breach]:
    def is_wrong(value: Any) -> bool:
        items = value if isinstance(value, tuple) else (value,)
        return _is_unset(value) or (allowed is not None and any(item not in allowed for item in items))

    values = _attribute(track, name)
    if (wrong := np.array(list(map(is_wrong, values)))).any():
        first = values[wrong][0]
        found = f"has no {name}" if _is_unset(first) else f"has the {name} {first!r}"
        choices = "" if allowed is None else f" to be one of {_listed(allowed[::2])}"
        yield _breach(track, wrong, found, f"asks for {name}{choices}")


def _varying_size(track: Observations, rules: ClassRules) -> Iterator[Breach]:
    tolerance_m = np.array(
        [rules.constant.get(side, rules.constant.get(EVERY_SIDE, np.inf)) for side in SIDES]
    )
    sizes = track.shape[:, SIZE]
    varied = np.ptp(sizes, axis=0) > tolerance_m + _ROUNDING_M
    if varied.any():
        usual = np.quantile(sizes, 0.5, axis=0, method="lower")
        excess = (np.abs(sizes - usual) - tolerance_m / 2)[:, varied].max(axis=1)
        side = int(np.argmax(np.ptp(sizes, axis=0) - tolerance_m))
        found = f"varies in {SIDES[side]} from {sizes[:, side].min():.2f} to {sizes[:, side].max():.2f} m"
        breach = _breach(track, excess, found, f"asks for one size{_give_or_take(tolerance_m[side], ' m')}")
        shape = breach.boxes.shape
        shape[:, SIZE] = np.where(varied, usual, shape[:, SIZE])
        yield breach._replace(edits=(Edits.change(breach.boxes, shape),))


def _varying_value(track: Observations, name: str, tolerance: float) -> Iterator[Breach]:
    values = track.label if name == CLASS else _attribute(track, name)
    stated = np.array([not _is_unset(value) for value in values])
    if not stated.any():
        return
    if tolerance and all(isinstance(value, Real) for value in values[stated]):
        numbers = np.where(stated, values, np.nan).astype(float)
        usual, varies = np.nanmedian(numbers), np.nanmax(numbers) - np.nanmin(numbers) > tolerance
        odd = varies & (np.abs(numbers - usual) > tolerance / 2)
    else:
        keys = np.array([fold(value) if name == CLASS else value for value in values] + [None], object)[:-1]
        usual = values[stated][list(keys[stated]).index(_usual(keys[stated]))]
        odd = stated & np.array([key != (fold(usual) if name == CLASS else usual) for key in keys])
    if odd.any():
        found = f"has the {name} {values[odd][0]!r}, but {usual} elsewhere"
        yield _breach(track, odd, found, f"asks for one {name}{_give_or_take(tolerance)}")


def _breach(track: Observations, excess: NDArrayFloat | NDArrayBool, found: str, asked: str) -> Breach:
    return Breach(Observations(track.scene, track.rows[excess > 0]), 1.0 * excess[excess > 0], found, asked)


def _attribute(boxes: Observations, name: str) -> NDArrayObject:
    attributes = boxes.scene.scene.boxes.attributes
    return attributes[name][boxes.rows] if name in attributes else np.full(len(boxes), None)


def _usual(values: NDArrayObject) -> Any:
    """Counted by their text, since a value may be a dictionary."""
    texts = list(map(repr, values))
    return values[texts.index(Counter(texts).most_common(1)[0][0])]


def _is_unset(value: Any) -> bool:
    return value in (None, "", ()) or value != value


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_LISTED]) + " and others" * (len(names) > _MOST_LISTED)


def _give_or_take(tolerance: float, unit: str = "") -> str:
    return " along a track" + (f", within {tolerance:g}{unit}" if tolerance else "")
