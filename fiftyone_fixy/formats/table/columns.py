"""The columns of a table of boxes: what they are called, and how their cells are read."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from ...errors import FixyError
from ..arguments import some, unused_name
from ..recording import SIZE, attribute_name

_OTHER_NAMES = {
    "scene": "scene_id scene_name sequence sequence_id seq drive log log_id",
    "timestamp": "time stamp",
    "frame": "frame_id frame_number frame_index",
    "label": "class class_name category type",
    "x": "center_x centre_x cx",
    "y": "center_y centre_y cy",
    "z": "center_z centre_z cz",
    "length": "l",
    "width": "w",
    "height": "h",
    "yaw": "heading",
    "track": "track_id tracking_id object_id instance instance_id",
    "confidence": "score",
    "source": "",
    "ignore": "",
    "labelled": "",
    "lidar": "point_cloud filepath",
    "source_file": "",
}
QUATERNION = ["qx", "qy", "qz", "qw"]
POSE_PLACE, POSE_QUATERNION = ["pose_x", "pose_y", "pose_z"], [f"pose_{name}" for name in QUATERNION]
POSE = [*POSE_PLACE, "pose_yaw", *POSE_QUATERNION]
_OTHER_NAMES |= {name: name.replace("pose", "ego") for name in POSE + QUATERNION}
_LENGTHS = ["x", "y", "z", *SIZE, *POSE_PLACE]
_TEXTS = ["scene", "label", "track", "source", "lidar", "source_file"]

_UNITS = {name: {"m": 1.0, "cm": 0.01, "mm": 0.001} for name in _LENGTHS}
_UNITS |= {name: {"rad": 1.0, "deg": np.pi / 180} for name in ("yaw", "pose_yaw")}
_UNITS["timestamp"] = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_MEANINGS = {
    spelling + suffix: (name, scale)
    for name, others in _OTHER_NAMES.items()
    for spelling in (name, *others.split())
    for suffix, scale in [("", 1.0), *((f"_{unit}", scale) for unit, scale in _UNITS.get(name, {}).items())]
}
# Argoverse's names. They are known only with their unit, since "tx" alone may mean anything.
_MEANINGS |= {f"t{axis}_m": (axis, 1.0) for axis in "xyz"} | {"track_uuid": ("track", 1.0)}
_TAKEN = {*_OTHER_NAMES, "moment"}
_FLAGS = dict.fromkeys(["true", "yes", "y", "1", "1.0"], True)
_FLAGS |= dict.fromkeys(["false", "no", "n", "0", "0.0"], False)
_BLANKS = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "#N/A"]
_SPREADSHEET_DAYS = (36526, 73051)  # the years 2000 to 2100

Meanings = dict[int, tuple[str, float]]  # by position: the column's name here, and the factor to our units


def recognised(header: Sequence[Any], columns: Mapping[str, str]) -> int:
    known = {*_MEANINGS, *map(plain_name, columns.values())}
    return len({plain_name(cell) for cell in header} & known)


def match_columns(header: Sequence[Any], columns: Mapping[str, str], where: str) -> Meanings:
    """The user's `columns` first, then our own names, then other usual ones; the rest are attributes."""
    plain = [plain_name(cell) for cell in header]
    if unknown := sorted(set(columns) - set(_MEANINGS)):
        raise FixyError(
            f"columns maps our names to yours, and {unknown[0]!r} is not one of: {', '.join(_OTHER_NAMES)}"
        )
    chosen = {
        plain_name(theirs): _MEANINGS[ours] for ours, theirs in columns.items() if plain_name(theirs) in plain
    }
    meanings: Meanings = {}
    for name in _OTHER_NAMES:
        for meaning_of in (chosen, {name: (name, 1.0)}, _MEANINGS):
            free = [at for at, cell in enumerate(plain) if meaning_of is chosen or cell not in chosen]
            found = [at for at in free if meaning_of.get(plain[at], ("",))[0] == name]
            if len(found) > 1:
                raise FixyError(
                    f"{where}: the columns {some(repr(header[at]) for at in found)} may each be the {name}. "
                    f"Choose one with columns={{{name!r}: ...}} (--column)."
                )
            if found:
                meanings[found[0]] = meaning_of[plain[found[0]]]
                break
    _check_complete({name for name, _ in meanings.values()}, header, where)
    for at, cell in enumerate(plain):
        if at not in meanings and cell and not cell.startswith("unnamed"):
            name = f"table_{cell}" if cell in _TAKEN else attribute_name(cell, "table")
            name = cell if cell in ("source_id", "instance_token") else name
            meanings[at] = unused_name(name, [name for name, _ in meanings.values()]), 1.0
    return meanings


def _check_complete(names: set[str], header: Sequence[Any], where: str) -> None:
    needed = ["label", "x", "y", "z", *SIZE, *(QUATERNION if names & {*QUATERNION} else ["yaw"])]
    needed += [] if names & {"frame", "source_file"} else ["timestamp"]
    if names & {*POSE}:
        needed += [*POSE_PLACE[:2], *(POSE_QUATERNION if names & {*POSE_QUATERNION} else ["pose_yaw"])]
    if missing := [name for name in needed if name not in names]:
        raise FixyError(
            f"{where} has no column for {some(missing)}. It has: {some(header)}. "
            f"Say which is which with columns={{{missing[0]!r}: <yours>}} (--column)."
        )


def plain_name(cell: Any) -> str:
    """'Yaw (deg)' and 'trackId' as yaw_deg and track_id."""
    return unused_name(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(cell)), ())


def heading_for(attribute: str) -> str:
    """A heading under which an attribute is not taken for one of our columns."""
    plain = plain_name(attribute)
    ours = plain in _MEANINGS and plain != "ignore"
    overruled = ours and plain != _MEANINGS[plain][0] and _MEANINGS[plain][0] in ("label", "track", "scene")
    return f"table_{plain}" if ours and not overruled else re.sub(r"^\W+", "", attribute)


def refuse(wrong: pd.Series, where: str, problem: str, cells: pd.Series | None = None) -> None:
    """Reports the first wrong row. `where` ends in "line" or "row", and the index holds its number."""
    if wrong.any():
        at = int(wrong.to_numpy(bool).argmax())
        value = "" if cells is None else f"{cells.name} {str(cells.iloc[at])!r} "
        raise FixyError(f"{where} {wrong.index[at]}: {value}{problem}")


def read_cells(raw: pd.DataFrame, meanings: Meanings, where: str) -> pd.DataFrame:
    """Typed columns under our names and in our units, from a file's text or a user's own columns."""
    cells = {name: tidy(raw.iloc[:, at].rename(name), name in _TEXTS) for at, (name, _) in meanings.items()}
    # No size reaches a thousand, so a comma in one is a decimal mark.
    comma = any(_is_text(cells[name]) and cells[name].str.contains(",", na=False).any() for name in SIZE)
    for name, scale in meanings.values():
        if name in ("ignore", "labelled"):
            flags = cells[name].astype("string").str.casefold().map(_FLAGS)
            refuse(flags.isna() & cells[name].notna(), where, "is neither true nor false", cells[name])
            cells[name] = flags
        elif name == "timestamp":
            cells[name] = _times(cells[name], comma, scale, where)
        elif name in _OTHER_NAMES and name not in _TEXTS:
            cells[name] = read_numbers(cells[name], comma, where) * scale
    table = pd.DataFrame(cells).dropna(how="all")
    for name in {"yaw", "pose_yaw"} & {*table}:
        degrees = f"is too large for radians. For degrees, use columns={{'{name}_deg': <yours>}} (--column)."
        refuse(table[name].abs() > 4 * np.pi, where, degrees, table[name])
    for names in (QUATERNION, POSE_QUATERNION):
        if names[0] in table:
            refuse((table[names] == 0).all(axis=1), where, f"{some(names)} are all zero")
    if "qw" in table:
        whole = table[QUATERNION].notna().all(axis=1).to_numpy()
        angles = Rotation.from_quat(np.where(whole[:, None], table[QUATERNION], [0, 0, 0, 1])).as_euler("XYZ")
        table = table.drop(columns=QUATERNION).assign(
            yaw=np.where(whole, angles[:, 2], np.nan), rotation=angles.tolist()
        )
    return table


def _is_text(cells: pd.Series) -> bool:
    return isinstance(cells.dtype, pd.StringDtype)


def tidy(cells: pd.Series, is_name: bool) -> pd.Series:
    """Text stripped, with blanks as missing. A name such as "None" or "007" stays as it is."""
    if not is_name and (pd.api.types.is_numeric_dtype(cells) or pd.api.types.is_datetime64_any_dtype(cells)):
        return cells
    text = cells.convert_dtypes().astype("string").str.strip().str.normalize("NFC")
    return text.mask(text.isin([""] if is_name and cells.name != "track" else _BLANKS))


def read_numbers(cells: pd.Series, comma: bool, where: str) -> pd.Series:
    text = cells
    if _is_text(cells):
        decimal, thousands = ",." if comma else ".,"
        text = cells.str.replace("\N{MINUS SIGN}", "-")
        if text.str.contains(rf"[{thousands}\s']", na=False).any():
            group = rf"[{thousands}\s\xa0\u202f']"
            grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal}]\d*)?", na=False)
            unsure = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}[{thousands}]\d{{3}}", na=False)
            problem = f"is ambiguous, as the decimal mark of the sizes is {decimal!r}. Use that mark alone."
            refuse(unsure, where, problem, cells)
            text = text.mask(grouped, text.str.replace(group, "", regex=True))
        text = text.str.replace(",", ".")
    numbers = pd.to_numeric(text, errors="coerce").astype(float)
    refuse(~np.isfinite(numbers) & cells.notna(), where, "is not a number", cells)
    return numbers


def _times(cells: pd.Series, comma: bool, scale: float, where: str) -> pd.Series:
    """Dates as seconds since 1970. Numbers without a stated unit stay as they are, for the audit to infer."""
    if _is_text(cells):
        rounded = cells.str.fullmatch(r"\d([.,]\d{1,5})?E\+(09|1\d)", na=False)
        refuse(rounded, where, "has lost its digits in a spreadsheet. Export it again in full.", cells)
    if pd.api.types.is_numeric_dtype(cells) or (
        _is_text(cells) and not cells.str.contains(":", na=False).any()
    ):
        times = read_numbers(cells, comma, where) * scale
        if len(steps := np.diff(np.unique(times.dropna()))) and np.median(steps) < 1e-3:
            problem = (
                "looks like a spreadsheet's count of days. Export it as a time like 2024-01-31 08:00:00.1"
            )
            refuse(times.between(*_SPREADSHEET_DAYS), where, problem, cells)
        return times
    dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    problem = "is neither a number nor a time like 2024-01-31T08:00:00.1"
    refuse(dates.isna() & cells.notna(), where, problem, cells)
    return (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)
