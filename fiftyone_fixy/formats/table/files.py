"""One table of boxes, from a CSV, Parquet or Feather file, or a DataFrame."""

import csv
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd

from ...dataset.files import from_spreadsheet_text
from ...errors import FixyError, Mention
from ...sensors import CLOUD_SUFFIXES
from ..arguments import Table
from ..recording import SHAPE
from .columns import match_columns, read_cells, recognised, refuse

_TYPED_READERS = {".parquet": pd.read_parquet, ".pq": pd.read_parquet, ".feather": pd.read_feather}
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *_TYPED_READERS)
_DELIMITERS = ",;\t| "
_LINES_TO_HEADER = 50
_ROWS_AT_ONCE = 100_000


class BoxTable(NamedTuple):
    rows: pd.DataFrame  # typed, and indexed by line or row number
    header: list[str]  # as the user wrote it
    where: str  # with a number after it, points at a row


def read_table(table: Table, columns: Mapping[str, str], encoding: str = "utf-8-sig") -> BoxTable:
    path = Path("The DataFrame") if isinstance(table, pd.DataFrame) else Path(table).expanduser()
    if path.suffix.lower() in (".pkl", ".pickle"):
        raise FixyError(f"{path} is a pickle, and loading one can run any code. Save its boxes as a table.")
    if isinstance(table, pd.DataFrame) or path.suffix.lower() in _TYPED_READERS:
        raw = table if isinstance(table, pd.DataFrame) else read_typed(path)
        raw, where = raw.reset_index(drop=not any(raw.index.names)), f"{path}, row"
        header = [str(name) for name in raw]
        rows = read_cells(raw, match_columns(header, columns, str(path)), where)
    else:
        where = f"{path}, line"
        try:
            with path.open(encoding=encoding, newline="") as file:
                header, rows = _read_csv(file, str(path), columns)
        except (UnicodeError, LookupError) as error:
            raise FixyError(
                f"{path} cannot be read as text ({error}). Save it as CSV in UTF-8, or give its ",
                Mention("encoding"),
                ", such as 'cp1252' or 'utf-16'.",
            ) from error
        except OSError as error:
            raise FixyError(f"Cannot read {path}: {error.strerror}") from error

    _check_rows(rows, where)
    if "lidar" in rows:
        folder = path.absolute().parent
        rows["lidar"] = rows["lidar"].map({name: folder / name for name in rows["lidar"].dropna().unique()})
    return BoxTable(rows, header, where)


def read_typed(path: Path) -> pd.DataFrame:
    try:
        table = _TYPED_READERS[path.suffix.lower()](path)
    except (OSError, ValueError) as error:
        raise FixyError(f"Cannot read {path}: {error}") from error
    # Lists come as arrays, which the database cannot store and whose text is rounded.
    for name in table.columns[table.dtypes == np.dtype(object)]:
        table[name] = table[name].map(lambda cell: cell.tolist() if isinstance(cell, np.ndarray) else cell)
    return table


def _check_rows(rows: pd.DataFrame, where: str) -> None:
    # A row with no box at all stands for a frame in which there is nothing.
    has_box = rows[["label", *SHAPE]].notna().any(axis=1)
    for name in ("label", *SHAPE):
        refuse(has_box & rows[name].isna(), where, f"{name} is empty")
    if "labelled" in rows:
        refuse(has_box & rows["labelled"].eq(False), where, "it has a box, but labelled is false")
    for name in sorted({"scene", "timestamp", "frame"} & {*rows}):
        refuse(rows[name].isna(), where, f"{name} is empty")
    if "frame" in rows:
        frame = rows["frame"]
        refuse((frame % 1 != 0) | (frame.abs() > 2**53), where, "is not a whole number", frame)
    if "lidar" in rows:
        other = ~rows["lidar"].str.casefold().str.endswith(CLOUD_SUFFIXES, na=True)
        problem = f"ends in none of {', '.join(CLOUD_SUFFIXES)}. Convert it, or leave this column out."
        refuse(other, where, problem, rows["lidar"])


def _read_csv(file: TextIO, path: str, columns: Mapping[str, str]) -> tuple[list[str], pd.DataFrame]:
    lines = _lines_from_header(file, path, columns)
    _, header = next(lines)
    meanings = match_columns(header, columns, path)
    width, parts = max(meanings) + 1, []
    while batch := dict(islice(lines, _ROWS_AT_ONCE)):
        for line, cells in batch.items():
            if len(cells) < width or "".join(cells[len(header) :]).strip():
                raise FixyError(
                    f"{path}, line {line}: expected {len(header)} values but found {len(cells)}. "
                    "The file is cut short, or a value holds the delimiter and is not in quotes."
                )
        raw = pd.DataFrame([cells[:width] for cells in batch.values()], list(batch))
        if any("'" in "".join(cells) for cells in batch.values()):
            raw = raw.map(from_spreadsheet_text)
        parts.append(read_cells(raw, meanings, f"{path}, line"))
    if not parts:
        raise FixyError(f"{path} has no rows below its header")
    return header, pd.concat(parts)


def _lines_from_header(
    file: TextIO, path: str, columns: Mapping[str, str]
) -> Iterator[tuple[int, list[str]]]:
    """The number and cells of the header and of each row. Blank lines, comments and repeated headers go."""
    # The header is the line, and the delimiter the character, that give the most names we know.
    candidates = [
        (recognised(next(csv.reader([line[:10_000]], delimiter=delimiter), []), columns), -number, -order)
        for number, line in enumerate(islice(file, _LINES_TO_HEADER))
        for order, delimiter in enumerate(_DELIMITERS)
        if line.strip()
    ]
    if not candidates:
        raise FixyError(f"{path} is empty")
    _, above, order = (abs(number) for number in max(candidates))
    file.seek(0)
    lines = islice(file, above, None)
    reader = csv.reader(lines, delimiter=_DELIMITERS[order], skipinitialspace=True, strict=True)
    try:
        header = next(reader)
        yield above + 1, header
        for cells in reader:
            text = "".join(cells).strip()
            comment = text.startswith("#") and len(cells) < len(header) / 2
            if text and not comment and cells != header:
                yield above + reader.line_num, cells
    except csv.Error as error:
        raise FixyError(f"{path}, line {above + reader.line_num}: {error}") from error
