"""Findings as the plain, versioned records that are stored on their key frames."""

from collections.abc import Mapping
from dataclasses import fields, replace
from math import isfinite
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from ..errors import FixyError
from ..scene import Evidence, Finding, Proposal

RECORD_VERSION = 2  # version 1 has no basis

# All of a record but its fix and its boxes, which are most of its size.
LIGHT_FIELDS = (
    "version",
    *(f.name for f in fields(Finding) if f.name not in ("boxes", "proposals", "basis")),
)

_FINDING, _PROPOSAL = TypeAdapter(Finding), TypeAdapter(Proposal)

Stored = TypeVar("Stored")
Record = dict[str, Any]


def to_record(finding: Finding) -> Record:
    """Plain JSON values only: BSON refuses NumPy's, and the App cannot show NaN."""
    plain = _FINDING.dump_python(finding, mode="json", fallback=lambda value: value.tolist(), warnings=False)
    evidence = [[e.name, _finite(e.value), e.unit, _finite(e.contribution)] for e in finding.evidence]
    return {"version": RECORD_VERSION, **plain, "evidence": evidence}


def from_record(record: Mapping[str, Any]) -> Finding:
    """The long lists (boxes, proposals, evidence) may have been projected away."""
    finding = read_record(_FINDING, {"boxes": (), **record, "evidence": ()}, "finding", RECORD_VERSION)
    return replace(finding, evidence=tuple(Evidence(*row) for row in record.get("evidence", ())))


def proposal_from_row(*row: Any) -> Proposal:
    return _PROPOSAL.validate_python(row)


def read_record(adapter: TypeAdapter[Stored], values: Mapping[str, Any], what: str, known: int) -> Stored:
    """`what` names it in a refusal, and `known` is the newest version that this release reads."""
    check_version(what, values.get("version"), known)
    try:
        return adapter.validate_python(values)
    except ValidationError as error:
        part = ".".join(map(str, error.errors()[0]["loc"]))
        raise FixyError(f"A stored {what} is damaged, in its {part}. Run again to replace it") from error


def check_version(what: str, version: Any, known: int) -> None:
    if not isinstance(version, int):
        raise FixyError(f"A stored {what} is damaged: it has no version. Delete the results and run again")
    if version > known:
        raise FixyError(
            f"A newer fiftyone-fixy stored this {what} (format {version}; this release reads up to {known}). "
            "Upgrade fiftyone-fixy"
        )


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and isfinite(value) else None
