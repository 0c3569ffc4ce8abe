"""Findings: one for each suspected mistake."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..errors import FixyError
from ..geometry import NDArrayFloat, NDArrayInt, NDArrayObject

Vector = tuple[float, float, float]


def check_order(order: str) -> None:
    if order not in ("priority", "score"):
        raise FixyError(f'order is "priority" or "score", not {order!r}')


class BoxRef(NamedTuple):
    """Where a box is stored."""

    sample_id: str
    field: str
    label_id: str


class Evidence(NamedTuple):
    """One feature's part in a score."""

    name: str
    value: float | None  # what was measured; None where it could not be, or is not one number
    unit: str
    contribution: float  # added to the total before the link; positive speaks for a mistake


class Proposal(NamedTuple):
    """One edit to the labels that would mend a finding, as the box should be afterwards."""

    action: Literal["add", "change", "delete"]
    sample_id: str
    label: str
    location: Vector
    dimensions: Vector
    yaw: float
    target: BoxRef | None = None  # the label to change or delete
    identity_from: BoxRef | None = None  # the label whose track id the box takes; None keeps or starts one

    @property
    def shape(self) -> tuple[float, ...]:
        return (*self.location, *self.dimensions, self.yaw)


class FixBasis(NamedTuple):
    """What the audit saw when it worked a fix out."""

    digest: str  # of the boxes and poses that the fix rests on
    proposals: int  # how many make the whole fix; a long one lists only the first


@dataclass(frozen=True)
class Finding:
    """One suspected mistake, however many frames it spans."""

    id: str
    kind: str
    score: float  # 0 to 1: about the chance that an auditor confirms it
    reason: str
    scene: str
    track: str
    label: str  # the object's class, in the labels' words where they have one
    boxes: tuple[BoxRef, ...]  # the key box first
    sample_id: str  # the key frame
    location: Vector  # of the object in the key frame
    dimensions: Vector
    yaw: float
    time_s: float  # of the key frame
    span_s: tuple[float, float]  # times of the first and last frame concerned
    frames: tuple[int, int]  # the same two, by the source's numbers, or else counted from 0
    priority: float  # orders the queue; the score, weighed by how long, how wrong and how near
    evidence: tuple[Evidence, ...] = ()  # strongest first
    proposals: tuple[Proposal, ...] = ()
    basis: FixBasis | None = field(default=None, compare=False)  # set when a finding with a fix is stored

    @property
    def shape(self) -> tuple[float, ...]:
        return (*self.location, *self.dimensions, self.yaw)


@dataclass(frozen=True)
class SceneResult:
    """What scoring gives for one scene. The arrays have a row for each of its boxes."""

    findings: list[Finding]  # highest score first
    box_score: NDArrayFloat  # float, 0 to 1
    box_track: NDArrayObject  # str objects, unique across scenes
    box_finding: NDArrayInt  # int: position of the box's highest finding, or -1
    counts: Counter[str] = field(default_factory=Counter)  # what was inferred or lacking, by description
    severities: Mapping[str, NDArrayFloat] = field(default_factory=dict)  # by assertion: (f,), NaN for none
    failures: Counter[tuple[str, str]] = field(default_factory=Counter)  # frames, by assertion and its error
