"""Writes findings as CSV or JSON, for a vendor or a spreadsheet."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import fiftyone as fo

from ..dataset.files import as_spreadsheet_text
from ..dataset.reading import Layout
from ..dataset.review.origins import Origin, SourceFrame, origins_of, source_frames
from ..errors import FixyError, pass_option
from ..scene import BoxRef, Finding, Proposal
from .verdicts import Entry

FORMATS = ("csv", "json")
EXPORT_VERSION = 2  # version 1 counted frames from each scene's first
BATCH_FINDINGS = 500

_COLUMNS = (
    *("scene", "first_frame", "last_frame", "kind", "class", "reason", "score"),
    *("x", "y", "z", "length", "width", "height", "yaw", "time_s", "sample_id", "field", "label_id", "id"),
    *("frame", "file", "first_file", "last_file", "track_id", "labeller", "filepath"),
)
_REVIEW_COLUMNS = ("auditor", "still_found", "fixed", "corrected_class", "note")
_LISTS = ("boxes", "proposals")  # in JSON only

Row = dict[str, Any]


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise FixyError(f"Findings are exported as .csv or .json, not as {format!r}")


def write_findings(
    dataset: fo.Dataset, layout: Layout, findings: Iterable[Finding], file: TextIO, format: str
) -> None:
    def rows(remaining: Iterator[Finding]) -> Iterator[Row]:
        while batch := list(islice(remaining, BATCH_FINDINGS)):
            yield from map(_row, batch, origins_of(dataset, layout, batch))

    _write(rows(iter(findings)), _COLUMNS, file, format)


def entry_rows(dataset: fo.Dataset, layout: Layout, entries: Sequence[Entry]) -> list[Row]:
    """A fix may have changed the ids that the vendor knows, so those are taken from before it."""
    seen = [s for e in entries if e.fixed or not e.still_found for v in e.confirmations for s in v.seen]
    origins, rows = origins_of(dataset, layout, [entry.finding for entry in entries], seen), []
    for entry, origin in zip(entries, origins, strict=True):
        auditors = ", ".join(sorted({verdict.auditor for verdict in entry.confirmations}))
        said = auditors, entry.still_found, entry.fixed, entry.corrected_class, entry.note
        rows.append(_row(entry.finding, origin) | dict(zip(_REVIEW_COLUMNS, said, strict=True)))
    return rows


def export_text(rows: Iterable[Row], format: str) -> str:
    text = StringIO(newline="")
    _write(rows, (*_COLUMNS, *_REVIEW_COLUMNS), text, format)
    return text.getvalue()


def is_export_of(dataset: fo.Dataset, text: str) -> bool:
    """Not if somebody has added a column to it."""
    try:
        if text.startswith("{"):
            rows = json.loads(text)["findings"]
            columns = set().union(*rows or [_REVIEW_COLUMNS])
        else:
            reader = csv.DictReader(StringIO(text))
            columns, rows = set(reader.fieldnames or ()), list(reader)
        ids = {row["sample_id"] for row in rows}
    except (ValueError, LookupError, TypeError, csv.Error):
        return False
    known = {*_COLUMNS, *_REVIEW_COLUMNS, *_LISTS}
    return {"auditor"} <= columns <= known and bool(not ids or source_frames(dataset, ids))


def check_replaceable(path: Path, is_ours: Callable[[str], bool], what: str) -> None:
    if path.is_file() and path.stat().st_size and not is_ours(path.read_text("utf-8", errors="replace")):
        raise FixyError(
            f"{path} exists, and is no {what} of this dataset. Choose another name, or ",
            pass_option("overwrite", True),
        )


def _write(rows: Iterable[Row], columns: Sequence[str], file: TextIO, format: str) -> None:
    check_format(format)
    if format == "csv":
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([as_spreadsheet_text(row[name]) for name in columns] for row in rows)
    else:
        json.dump({"version": EXPORT_VERSION, "findings": list(rows)}, file, indent=1, ensure_ascii=False)
        file.write("\n")


def _row(finding: Finding, origin: Origin) -> Row:
    def plain(item: BoxRef | Proposal) -> Row:
        values = {name: plain(v) if isinstance(v, BoxRef) else v for name, v in item._asdict().items()}
        return values | origin.frames.get(item.sample_id, SourceFrame())._asdict()

    here = [box for box in finding.boxes if box.sample_id == finding.sample_id]
    numbers = [round(float(n), 4) for n in (finding.score, *finding.shape)]
    key = origin.frames.get(finding.sample_id, SourceFrame())
    files = [origin.frames[sample_id].file for sample_id in origin.span] or [None]
    values = [
        *(finding.scene, *map(int, finding.frames), finding.kind, finding.label, finding.reason, *numbers),
        *(finding.time_s, finding.sample_id, *(here[0][1:] if here else (None, None)), finding.id),
        *(key.frame, key.file, files[0], files[-1]),
        *(", ".join(origin.track_ids), origin.labeller, key.filepath),
        *(list(map(plain, getattr(finding, name))) for name in _LISTS),
    ]
    return dict(zip((*_COLUMNS, *_LISTS), values, strict=True))
