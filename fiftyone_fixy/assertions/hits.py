"""Assertions, and what they return."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from ..errors import FixyError
from ..geometry import NDArrayFloat
from .frames import Frame, Outputs, Window, usable_boxes

Sighting = tuple[Frame, int]
"""A frame and a row of its output."""


@dataclass(frozen=True, eq=False)
class Add:
    """Adds an output to the frame. It takes the attributes on which those `like` it agree."""

    label: str
    box: NDArrayFloat | Sequence[float] | None = None
    confidence: float | None = None
    like: Sequence[Sighting] = ()


@dataclass(frozen=True)
class Drop:
    """Removes one of the frame's outputs."""

    row: int


@dataclass(frozen=True, eq=False)
class Change:
    """Gives one of the frame's outputs other attributes, such as `label`, or another box."""

    row: int
    values: Mapping[str, Any] = field(default_factory=dict)
    box: NDArrayFloat | Sequence[float] | None = None


Edit = Add | Drop | Change


@dataclass(frozen=True, eq=False)
class Hit:
    """One thing that is wrong in the frame being judged."""

    severity: float = 1.0
    rows: Sequence[int] = ()  # the outputs at fault
    reason: str = ""
    edits: Sequence[Edit] = ()  # what would mend it
    neighbours: Sequence[Sighting] = ()  # outputs in other frames that show it
    assertion: str = ""  # set by the checker
    absent: Add | None = None  # the output that is missing, to be drawn even where no edit adds it


@dataclass(frozen=True)
class Assertion:
    """A function of a `Window`, and how much of the stream it needs to see."""

    function: Callable[[Window], Any]
    name: str
    before_s: float = 0.0
    after_s: float = 0.0
    attributes: tuple[str, ...] = ()  # of the labels, to be read for it
    gap_s: float = 0.0  # how long an absence its tracks must survive
    needs_camera: bool = False
    arguments: Mapping[str, Any] = field(default_factory=dict, compare=False)  # JSON, stored for the forms

    def __post_init__(self) -> None:
        if not self.name.isidentifier():
            raise FixyError(
                f"{self.name!r} cannot name an assertion: give it a name of letters, digits and "
                "underscores, as in assertion(function, name='too_long')"
            )
        for span_s in (self.before_s, self.after_s, self.gap_s):
            if not (isinstance(span_s, Real) and 0 <= span_s < math.inf):
                raise FixyError(
                    f"the times of assertion {self.name!r} must be seconds from 0, not {span_s!r}"
                )

    def __call__(self, window: Window) -> list[Hit]:
        """The function's answer as hits, whichever form it took."""
        hits = [replace(hit, assertion=self.name) for hit in _as_hits(self.function(window), window.now)]
        for hit in hits:
            _check(hit, window.now.output)
        return [hit for hit in hits if hit.severity > 0]


def assertion(
    function: Callable[[Window], Any] | None = None,
    *,
    name: str | None = None,
    before_s: float = 0.0,
    after_s: float = 0.0,
    attributes: Iterable[str] = (),
) -> Any:
    """Makes a function an assertion, directly or as a decorator.

    Its window reaches `before_s` into the past and `after_s` into the future, and its outputs hold
    the labels' named `attributes`. It returns a severity for the frame, an array with one for each
    output, or any number of `Hit`s or edits. 0 and None abstain.
    """
    names = (attributes,) if isinstance(attributes, str) else tuple(attributes)

    def make(function: Callable[[Window], Any]) -> Assertion:
        return Assertion(function, name or getattr(function, "__name__", ""), before_s, after_s, names)

    return make if function is None else make(function)


def _as_hits(answer: Any, frame: Frame) -> list[Hit]:
    if answer is None:
        return []
    if isinstance(answer, Hit | Edit):
        answer = [answer]
    elif np.isscalar(answer) or getattr(answer, "ndim", None) == 0:
        return [Hit(float(answer))]
    items = list(answer)
    if all(isinstance(item, Hit | Edit) for item in items):
        return [
            item
            if isinstance(item, Hit)
            else Hit(rows=() if isinstance(item, Add) else [item.row], edits=[item])
            for item in items
        ]
    if len(items) != len(frame.output):
        raise ValueError(f"it returned {len(items)} severities for {len(frame.output)} outputs")
    return [Hit(float(severity), [row]) for row, severity in enumerate(items) if severity]


def _check(hit: Hit, output: Outputs) -> None:
    if not 0 <= hit.severity < math.inf:
        raise ValueError(f"a severity must be a finite number from 0, not {hit.severity!r}")
    for row in [*hit.rows, *(edit.row for edit in hit.edits if not isinstance(edit, Add))]:
        if not (isinstance(row, int | np.integer) and 0 <= row < len(output)):
            raise ValueError(f"row {row!r} is not one of the frame's {len(output)} outputs")
    if output.box is None:
        return
    for edit in hit.edits:
        if isinstance(edit, Add) or (isinstance(edit, Change) and edit.box is not None):
            box = np.array([edit.box], float)
            if box.shape[1:] != output.box.shape[1:] or not usable_boxes(box).all():
                raise ValueError(f"a box needs {output.box.shape[1]} finite numbers and a size: {edit.box!r}")
