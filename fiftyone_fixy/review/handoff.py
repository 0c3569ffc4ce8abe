"""Writes findings as CSV or JSON, for a vendor or a spreadsheet."""

import csv
import json
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from io import StringIO
from pathlib import Path
from typing import Any, TextIO
from uuid import uuid4

from ..errors import FixyError
from ..scene import BoxRef, Finding, Proposal

FORMATS = ("csv", "json")
EXPORT_VERSION = 1

_COLUMNS = (
    *("scene", "first_frame", "last_frame", "kind", "class", "reason", "score"),
    *("x", "y", "z", "length", "width", "height", "yaw", "time_s", "sample_id", "field", "label_id", "id"),
)
REVIEW_COLUMNS = ("filepath", "auditor", "still_found", "fixed", "corrected_class", "note")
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


def check_replaceable(path: Path, own_samples: Callable[[set[str]], Set[str]]) -> None:
    """Refuses a file that is not an export of this dataset, or that somebody has added columns to.

    `own_samples` tells which of some sample ids are the dataset's.
    """
    if not path.exists() or not path.stat().st_size:
        return
    try:
        columns, rows = _read_export(path.read_text(encoding="utf-8"), path.suffix.lower())
        known = {*_COLUMNS, *REVIEW_COLUMNS, "boxes", "proposals"}
        ids = {row["sample_id"] for row in rows}
        ours = {"sample_id", "auditor"} <= columns <= known and (not ids or own_samples(ids))
    except (OSError, ValueError, LookupError, TypeError, csv.Error):
        ours = False
    if not ours:
        raise FixyError(
            f"{path} exists, and is no export of this dataset. Choose another name, or pass overwrite=True"
        )


def write_file(path: Path, text: str) -> None:
    """An earlier file stays whole if this fails."""
    draft = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, encoding="utf-8", newline="")
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise FixyError(f"Cannot write {path}: {error.strerror}") from error


def _read_export(text: str, suffix: str) -> tuple[set[str], list[dict[str, Any]]]:
    if suffix == ".csv":
        reader = csv.DictReader(StringIO(text))
        return set(reader.fieldnames or ()), list(reader)
    rows = json.loads(text)["findings"]
    return set().union(*rows or [REVIEW_COLUMNS, _COLUMNS]), rows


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
