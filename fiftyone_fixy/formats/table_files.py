"""One table of boxes, from a CSV file or a DataFrame."""

import csv
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TextIO

import pandas as pd

from ..errors import FixyError
from .assembly import SHAPE, PathLike
from .table_columns import match_columns, read_cells, recognised, refuse

_DELIMITERS = ",;\t| "
_LINES_TO_HEADER = 50
_ROWS_AT_ONCE = 100_000


def read_table(
    table: PathLike | pd.DataFrame, columns: Mapping[str, str], encoding: str
) -> tuple[pd.DataFrame, str]:
    """The typed rows, indexed by line or row number, and the words with which to point at one."""
    if isinstance(table, pd.DataFrame):
        where, folder = "The DataFrame, row", Path.cwd()
        raw = table.reset_index(drop=not any(table.index.names))
        rows = read_cells(raw, match_columns(list(raw), columns, "The DataFrame"), where)
    else:
        path = Path(table).expanduser()
        where, folder = f"{path}, line", path.absolute().parent
        try:
            with path.open(encoding=encoding, newline="") as file:
                rows = pd.concat(_read_csv(file, str(path), columns))
        except (UnicodeError, LookupError) as error:
            raise FixyError(
                f"{path} cannot be read as text ({error}). Save it as CSV in UTF-8, or give its encoding "
                "(--encoding), such as 'cp1252' or 'utf-16'."
            ) from error
        except OSError as error:
            raise FixyError(f"Cannot read {path}: {error.strerror}") from error

    # A row with no box at all stands for a frame in which there is nothing.
    has_box = rows[["label", *SHAPE]].notna().any(axis=1)
    for name in ("label", *SHAPE):
        refuse(has_box & rows[name].isna(), where, f"{name} is empty")
    for name in sorted({"scene", "timestamp", "frame"} & {*rows}):
        refuse(rows[name].isna(), where, f"{name} is empty")
    if "frame" in rows:
        refuse(
            (rows["frame"] % 1 != 0) | (rows["frame"].abs() > 2**53),
            where,
            "is not a frame number",
            rows["frame"],
        )
    if "lidar" in rows:
        other = ~rows["lidar"].str.casefold().str.endswith(".pcd", na=True)
        refuse(other, where, "is not a .pcd file. Convert it, or leave this column out.", rows["lidar"])
        rows["lidar"] = rows["lidar"].map({name: folder / name for name in rows["lidar"].dropna().unique()})
    return rows, where


def _read_csv(file: TextIO, path: str, columns: Mapping[str, str]) -> Iterator[pd.DataFrame]:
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
    reader = csv.reader(islice(file, above, None), delimiter=_DELIMITERS[order], skipinitialspace=True)
    try:
        header = next(reader)
        meanings = match_columns(header, columns, path)
        width, rows = max(meanings) + 1, {}
        for cells in reader:
            line = above + reader.line_num
            if (
                cells == header
                or not "".join(cells).strip()
                or (cells[0].startswith("#") and len(cells) < width)
            ):
                continue
            if len(cells) < width or "".join(cells[len(header) :]).strip():
                raise FixyError(
                    f"{path}, line {line}: expected {len(header)} values but found {len(cells)}. "
                    "The file is cut short, or a value holds the delimiter and is not in quotes."
                )
            if len(rows) == _ROWS_AT_ONCE:
                yield read_cells(pd.DataFrame(rows.values(), list(rows)), meanings, f"{path}, line")
                rows = {}
            rows[line] = cells[:width]
    except csv.Error as error:
        raise FixyError(f"{path}, line {above + reader.line_num}: {error}") from error
    if not rows:
        raise FixyError(f"{path} has no rows below its header")
    yield read_cells(pd.DataFrame(rows.values(), list(rows)), meanings, f"{path}, line")
