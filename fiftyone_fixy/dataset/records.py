"""Findings as the plain, versioned records that are stored on their key frames."""

from collections.abc import Iterable, Mapping
from math import isfinite
from typing import Any

from ..errors import FixyError
from ..scene import BoxRef, Evidence, Finding, FixBasis, Proposal

RECORD_VERSION = 2  # version 1 has no basis

_TEXTS = ("id", "kind", "reason", "scene", "track", "label", "sample_id")
_NUMBERS = ("score", "priority", "yaw", "time_s")
_VECTORS = ("location", "dimensions", "span_s")
# All of a record but its fix and its boxes, which are most of its size.
LIGHT_FIELDS = ("version", *_TEXTS, *_NUMBERS, *_VECTORS, "frames", "evidence")

Record = dict[str, Any]


def to_record(finding: Finding) -> Record:
    """Plain JSON values only: BSON refuses NumPy's, and the App cannot show NaN."""
    return {
        "version": RECORD_VERSION,
        **{name: getattr(finding, name) for name in _TEXTS},
        **{name: float(getattr(finding, name)) for name in _NUMBERS},
        **{name: _floats(getattr(finding, name)) for name in _VECTORS},
        "frames": [int(frame) for frame in finding.frames],
        "evidence": [[e.name, _finite(e.value), e.unit, _finite(e.contribution)] for e in finding.evidence],
        "boxes": [list(box) for box in finding.boxes],
        "proposals": [_proposal_row(proposal) for proposal in finding.proposals],
        "basis": finding.basis and list(finding.basis),
    }


def from_record(record: Mapping[str, Any]) -> Finding:
    """The long lists (boxes, proposals, evidence) may have been projected away."""
    check_version("finding", record.get("version"), RECORD_VERSION)
    values: Record = {name: record[name] for name in _TEXTS + _NUMBERS}
    values |= {name: tuple(record[name]) for name in (*_VECTORS, "frames")}
    return Finding(
        **values,
        evidence=tuple(Evidence(*row) for row in record.get("evidence", ())),
        boxes=tuple(BoxRef(*row) for row in record.get("boxes", ())),
        proposals=tuple(proposal_from_row(*row) for row in record.get("proposals", ())),
        basis=FixBasis(*record["basis"]) if record.get("basis") else None,
    )


def check_version(what: str, version: Any, known: int) -> None:
    if not isinstance(version, int):
        raise FixyError(f"A stored {what} is damaged: it has no version. Delete the results and run again")
    if version > known:
        raise FixyError(
            f"A newer fiftyone-fixy stored this {what} (format {version}; this release reads up to {known}). "
            "Upgrade fiftyone-fixy"
        )


def _proposal_row(proposal: Proposal) -> list[Any]:
    action, sample_id, label, location, dimensions, yaw, target, identity_from = proposal
    boxes = [box and list(box) for box in (target, identity_from)]
    return [action, sample_id, label, _floats(location), _floats(dimensions), float(yaw), *boxes]


def proposal_from_row(
    action: Any, sample_id: str, label: str, location: Any, size: Any, yaw: float, *boxes: Any
) -> Proposal:
    return Proposal(
        action, sample_id, label, tuple(location), tuple(size), yaw, *(b and BoxRef(*b) for b in boxes)
    )


def _floats(values: Iterable[float]) -> list[float]:
    return list(map(float, values))


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and isfinite(value) else None
