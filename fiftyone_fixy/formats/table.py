"""Tables with a row for each box, for in-house formats."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import fiftyone as fo
import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from ..dataset.ingest import Drive, check_name, ingest_scenes
from ..dataset.reading.timeline import SAME_STAMP_STEPS
from ..errors import FixyError
from ..geometry import Array
from ..scene import NO_IDENTITY
from .assembly import (
    LABEL_FIELD,
    PRED_FIELD,
    PathLike,
    assemble,
    logger,
    result_fields,
    rigid_transforms,
    some,
    unused_name,
)
from .table_columns import POSE, POSE_PLACE, POSE_QUATERNION, plain_name, refuse
from .table_files import read_table

Table: TypeAlias = PathLike | pd.DataFrame

_HUMAN_SOURCES = {
    LABEL_FIELD,
    "groundtruth",
    "gt",
    "truth",
    "label",
    "labels",
    "human",
    "annotation",
    "manual",
    "interpolated",
}
_DETECTOR_WORDS = ("pred", "detect", "model", "result")
_OF_FRAMES = ["scene", "timestamp", "moment", "lidar", *POSE]


def import_table(
    table: Table | None,
    name: str,
    *,
    results: Table | Sequence[Table] | Mapping[str, Table] | None = (),
    columns: Mapping[str, str] | None = None,
    fps: float | None = None,
    encoding: str = "utf-8-sig",
    overwrite: bool = False,
    media_dir: PathLike | None = None,
    progress: Any = None,
) -> fo.Dataset:
    """Makes a dataset from CSV files or DataFrames with a row for each box.

    Each needs `timestamp` or `frame`, `label`, the centre `x`, `y`, `z`, then `length`, `width`,
    `height` and `yaw`. docs/importing.md lists the other columns and their usual names.

    Args:
        table: the labels, or None if there are none. With a `source` column it may hold results too.
        name: of the new dataset
        results: tables of predictions, for `predictions` and then `predictions_<file>`; or a dict
            from field to table
        columns: from our names to yours, such as `{"label": "kind", "yaw_deg": "angle"}`
        fps: frames a second, where there are frame numbers and no timestamps
        encoding: of the files
        overwrite: whether to replace a dataset of this name, once the import has succeeded
        media_dir: where to make the folder of media files; by default FiftyOne's dataset folder
        progress: True, False or a callback, as in FiftyOne
    """
    check_name(name, overwrite)
    drives = BoxTables(table, results=results, columns=columns, fps=fps, encoding=encoding)
    return ingest_scenes(
        drives, name, overwrite=overwrite, media_dir=media_dir, progress=progress, count=len(drives.names)
    )


class BoxTables:
    """The tables, joined by scene and by frame number or time. Yields a drive for each scene."""

    def __init__(
        self,
        table: Table | None,
        *,
        results: Any = (),
        columns: Mapping[str, str] | None = None,
        fps: float | None = None,
        encoding: str = "utf-8-sig",
    ) -> None:
        if fps is not None and not 0 < fps < np.inf:
            raise FixyError(f"fps must be a positive number, not {fps!r}")
        sources = ({} if table is None else {LABEL_FIELD: table}) | result_fields(results)
        if not sources:
            raise FixyError("There is nothing to import: give a table of labels, of results, or both")
        read = {field: read_table(source, columns or {}, encoding) for field, source in sources.items()}
        tables = [table.rows for table in read.values()]
        headings = {plain_name(heading) for table in read.values() for heading in table.header}
        if absent := [theirs for theirs in (columns or {}).values() if plain_name(theirs) not in headings]:
            raise FixyError(f"columns names {absent[0]!r}, but there are only: {some(sorted(headings))}")

        key = _shared_key(tables, fps)
        for field, (rows, _, where) in read.items():
            rows["moment"] = rows[key].round(6)
            rows["field"] = _fields_by_source(rows, where, set(sources)) if field == LABEL_FIELD else field
            if "scene" not in rows:
                logger.warning("%s has no scene column, so it is read as one drive", where.rpartition(",")[0])
                rows["scene"] = "drive"
            _check_frames_agree(rows, where)
        rows = pd.concat(tables, ignore_index=True).drop(columns=["source"], errors="ignore")
        if rows.empty:
            raise FixyError("The table has no rows")
        if key == "timestamp":
            rows["moment"] = _joined_moments(rows)
        self._fields, self._fps, self._rows = list(rows["field"].unique()), fps, _with_typed_attributes(rows)
        self.names = sorted(rows["scene"].unique())
        _check_spelling(self.names)
        _check_fields_meet(rows, key)

    def __iter__(self) -> Iterator[Drive]:
        return (self._drive(name, rows) for name, rows in self._rows.groupby("scene"))

    def _drive(self, name: str, rows: pd.DataFrame) -> Drive:
        frames = rows.reindex(columns=[*_OF_FRAMES, "frame"]).groupby("moment").first()
        time = frames["timestamp"]
        if self._fps is not None and time.isna().all():
            time = frames["frame"] / self._fps
        elif time.isna().any():
            raise FixyError(
                f"Frame {time.index[time.isna()][0]:.0f} of scene {name!r} has no timestamp in any table"
            )
        rows = rows.assign(frame=frames.index.get_indexer(rows["moment"]))
        known = {
            field: _covered(rows["frame"][rows["field"] == field], len(frames)) for field in self._fields
        }

        boxes = rows[rows["label"].notna()].drop(columns=_OF_FRAMES, errors="ignore")
        numbered = frames["frame"].notna().all()
        return assemble(
            name,
            time.to_numpy(float),
            known,
            [_with_identities(boxes) if "track" in boxes else boxes],
            _poses(frames, name),
            sample_fields={"frame": frames["frame"].astype(int).tolist()} if numbered else {},
            cloud_paths=[path if isinstance(path, Path) else None for path in frames["lidar"]],
        )


def _shared_key(tables: list[pd.DataFrame], fps: float | None) -> str:
    if len({"scene" in rows for rows in tables}) > 1:
        raise FixyError("Only some of the tables have a scene column. Name theirs with columns (--column).")
    if fps is None and not any("timestamp" in rows for rows in tables):
        raise FixyError("There are frame numbers but no timestamps. Give the frame rate with fps (--fps).")
    for key in ("frame", "timestamp"):
        if all(key in rows for rows in tables):
            return key
    raise FixyError("The tables cannot be joined: all need a frame column, or all a timestamp column")


def _fields_by_source(rows: pd.DataFrame, where: str, taken: set[str]) -> Any:
    """Names decide, and then confidences."""
    scored = rows["confidence"].notna() if "confidence" in rows else pd.Series(False, rows.index)
    if "source" not in rows:
        if scored.any() and (~scored & rows["label"].notna()).any():
            problem = "only some boxes have a confidence. Tell labels from predictions with a source column."
            refuse(scored, where, problem)
        return LABEL_FIELD
    refuse(rows["source"].isna(), where, "source is empty")
    names = {source: unused_name(source, ()) for source in rows["source"].unique()}
    named_human = not _HUMAN_SOURCES.isdisjoint(names.values())
    fields = {}
    for source, name in names.items():
        own = rows["source"] == source
        if name in _HUMAN_SOURCES or not (scored[own].any() or any(word in name for word in _DETECTOR_WORDS)):
            problem = f"source {source!r} may be labels or predictions. Rename it 'labels' or 'predictions'."
            refuse(own & (named_human and name not in _HUMAN_SOURCES), where, problem)
            fields[name] = LABEL_FIELD
        elif name not in fields:
            field = f"{PRED_FIELD}_{name.removeprefix(PRED_FIELD)}" if PRED_FIELD in taken else PRED_FIELD
            fields[name] = unused_name(field, taken)
            taken.add(fields[name])
    return rows["source"].map(names).map(fields)


def _joined_moments(rows: pd.DataFrame) -> Array:
    """One tool may round a timestamp that another keeps, so times far closer than a step are one frame."""
    stamps = rows[["scene", "moment", "field"]].drop_duplicates().sort_values(["scene", "moment"])
    step = stamps.groupby(["scene", "field"])["moment"].diff().groupby(stamps["field"]).median().min()
    near = stamps.groupby("scene")["moment"].diff() < SAME_STAMP_STEPS * step
    joined = stamps["moment"].mask(near & (stamps["field"] != stamps["field"].shift())).ffill()
    return rows[list(stamps)].merge(stamps.assign(joined=joined), how="left")["joined"].to_numpy()


def _check_frames_agree(rows: pd.DataFrame, where: str) -> None:
    """Frames that differ in time under one number are most likely of different drives."""
    frames = rows.groupby(["scene", "moment"])
    for name in (name for name in ("timestamp", *POSE_PLACE) if name in rows):
        differs = (rows[name] - frames[name].transform("first")).abs() > 1e-3
        refuse(differs, where, "differs from an earlier row of the same scene and frame", rows[name])


def _check_spelling(scenes: list[str]) -> None:
    first_spelling: dict[str, str] = {}
    for name in scenes:
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (first := first_spelling.setdefault(plain, name)) != name:
            raise FixyError(f"The scenes {first!r} and {name!r} may be one. Spell them alike, or apart.")


def _check_fields_meet(rows: pd.DataFrame, key: str) -> None:
    frames = rows[["field", "scene", "moment"]].drop_duplicates()
    shared = frames.duplicated(["scene", "moment"], keep=False).groupby(frames["field"]).any()
    if LABEL_FIELD in shared and len(alone := shared.index[~shared].drop(LABEL_FIELD, errors="ignore")):
        raise FixyError(
            f"{some(alone)} and the labels have no frame in common. Their scene and {key} must match."
        )


def _covered(listed: pd.Series, frames: int) -> Array:
    """The frames for which a field has rows, and the gaps among them unless it keeps to key frames."""
    present, covered = np.unique(listed), np.zeros(frames, bool)
    covered[present] = True
    if len(present) > 1 and np.median(np.diff(present)) == 1:
        covered[present[0] : present[-1]] = True
    return covered


def _with_identities(boxes: pd.DataFrame) -> pd.DataFrame:
    """Whole numbers serve as FiftyOne's index. Other ids are numbered, and kept beside it."""
    track = boxes["track"].astype("string").str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    track = track.mask(track.isin([str(NO_IDENTITY)]))
    boxes = boxes.drop(columns="track")
    if track.str.fullmatch(r"0|[1-9]\d{0,14}", na=True).all():
        return boxes.assign(identity=track.astype("Int64"))
    return boxes.assign(identity=pd.factorize(track)[0], original_id=track)


def _with_typed_attributes(rows: pd.DataFrame) -> pd.DataFrame:
    """The user's other columns, each of one type: numbers where all of it reads so, else text."""
    ours = {*_OF_FRAMES, "label", "track", "field", "ignore", "rotation"}
    for name in rows.columns.difference(list(ours)):
        if not pd.api.types.is_numeric_dtype(rows[name]):
            text = rows[name].astype("string")
            numeric = text.str.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", na=True).all()
            rows[name] = pd.to_numeric(text) if numeric else text
    return rows


def _poses(frames: pd.DataFrame, scene: str) -> Array | None:
    if frames[POSE].isna().all(axis=None):
        return None
    frames = frames.fillna({"pose_z": 0.0})
    turn = POSE_QUATERNION if frames["pose_qw"].notna().any() else ["pose_yaw"]
    if (lacking := frames[POSE_PLACE + turn].isna().any(axis=1)).any():
        raise FixyError(
            f"Scene {scene!r} has poses, but none at frame or time {frames.index[lacking][0]:.16g}"
        )
    angles = frames[turn].to_numpy(float, copy=True)
    rotation = Rotation.from_quat(angles) if len(turn) == 4 else Rotation.from_rotvec(angles * [0, 0, 1])
    return rigid_transforms(rotation, frames[POSE_PLACE].to_numpy(float))
