"""Writes findings as CSV or JSON, for a vendor or a spreadsheet."""

import csv
import json
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

from ..errors import FixyError
from ..scene import BoxRef, Finding, Proposal

FORMATS = ("csv", "json")
EXPORT_VERSION = 1

_COLUMNS = (
    *("scene", "first_frame", "last_frame", "kind", "class", "reason", "score"),
    *("x", "y", "z", "length", "width", "height", "yaw", "time_s", "sample_id", "field", "label_id", "id"),
)
_FORMULA_STARTS = ("=", "+", "-", "@")


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise FixyError(f"Findings are exported as .csv or .json, not as {format!r}")


def write_findings(
    findings: Iterable[Finding],
    file: TextIO,
    format: str,
    extras: Mapping[str, Iterable[Any]] | None = None,
    paths: Mapping[str, str] | None = None,
) -> None:
    """`extras` are further columns, with a value for each finding. `paths` names samples' files by id."""
    check_format(format)
    extras = extras or {}
    rows = (
        (finding, dict(zip([*_COLUMNS, *extras], [*_values(finding), *more], strict=True)))
        for finding, *more in zip(findings, *extras.values(), strict=True)
    )
    if format == "csv":
        writer = csv.writer(file)
        writer.writerow([*_COLUMNS, *extras])
        writer.writerows(map(_inert, row.values()) for _, row in rows)
    else:
        records = [row | _details(finding, paths or {}) for finding, row in rows]
        json.dump({"version": EXPORT_VERSION, "findings": records}, file, indent=1, ensure_ascii=False)
        file.write("\n")


def _values(finding: Finding) -> list[Any]:
    here = [box for box in finding.boxes if box.sample_id == finding.sample_id]
    numbers = [
        round(float(n), 4) for n in (finding.score, *finding.location, *finding.dimensions, finding.yaw)
    ]
    return [
        *(finding.scene, *map(int, finding.frames), finding.kind, finding.label, finding.reason, *numbers),
        *(finding.time_s, finding.sample_id, *(here[0][1:] if here else (None, None)), finding.id),
    ]


def _details(finding: Finding, paths: Mapping[str, str]) -> dict[str, Any]:
    def plain(item: BoxRef | Proposal) -> dict[str, Any]:
        values = {name: plain(v) if isinstance(v, BoxRef) else v for name, v in item._asdict().items()}
        return values | ({"filepath": paths[item.sample_id]} if item.sample_id in paths else {})

    return {"boxes": list(map(plain, finding.boxes)), "proposals": list(map(plain, finding.proposals))}


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula. The apostrophe keeps it text."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value
