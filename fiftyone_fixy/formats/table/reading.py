"""Tables of labels and results, joined by scene and by frame number or time."""

import logging
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from ...dataset.reading.timeline import SAME_STAMP_STEPS
from ...dataset.source_copy import IMPORTED_TABLE
from ...errors import FixyError, Mention, pass_option
from ...geometry import SE3, NDArrayFloat
from ...scene import NO_IDENTITY
from ...sensors import read_cloud
from ..arguments import LABEL_FIELD, PRED_FIELD, Fps, Help, Results, Table, result_fields, some, unused_name
from ..clock import check_fps
from ..recording import BoxField, Recording, covered_by
from .columns import POSE, POSE_PLACE, POSE_QUATERNION, plain_name, refuse
from .files import read_table
from .sensors import LIDAR, Sensors

logger = logging.getLogger(__name__)

_HUMAN_SOURCES = {LABEL_FIELD, "groundtruth", "gt", "truth", "label", "labels", "human", "annotation"}
_HUMAN_SOURCES |= {"manual", "interpolated"}
_DETECTOR_WORDS = ("pred", "detect", "model", "result")
_OF_FRAMES = ["scene", "timestamp", "moment", "lidar", "source_file", *POSE]


class BoxTables:
    """A table with a row for each box, for formats of your own."""

    def __init__(
        self,
        table: Annotated[Table | None, Help("The labels, as CSV or Parquet; a DataFrame or None in Python.")],
        *,
        results: Results = (),
        columns: Annotated[
            Mapping[str, str] | None, Help("Your names for columns, by ours.", dict, "--column")
        ] = None,
        fps: Fps = None,
        encoding: Annotated[str, Help("The files' text encoding.")] = "utf-8-sig",
        floats_per_point: Annotated[
            int | None, Help("Of .bin clouds: 4 unless given, or 5 for .pcd.bin.", int)
        ] = None,
        sensors: Annotated[Table | None, Help("A table with a row for the lidar and each camera.")] = None,
        clouds_in: Annotated[
            str | None, Help("With a mount for the lidar: 'lidar' or 'boxes', the frame of the points.")
        ] = None,
    ) -> None:
        check_fps(fps)
        if clouds_in not in (None, LIDAR, "boxes"):
            raise FixyError(f"clouds_in is 'lidar' or 'boxes', not {clouds_in!r}")
        if floats_per_point is not None and floats_per_point < 3:
            raise FixyError(f"floats_per_point must be 3 or more, not {floats_per_point!r}")
        self._floats_per_point = floats_per_point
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
        self._fields, self._fps, self._rows = list(rows["field"].unique()), fps, with_typed_attributes(rows)
        self.names = sorted(rows["scene"].unique())
        _check_spelling(self.names)
        _check_fields_meet(rows, key)
        self._sensors = None if sensors is None else Sensors(sensors, encoding, self.names)
        self._clouds_in, self.info = clouds_in, {}
        if isinstance(table, str | Path):
            with_results = bool((read[LABEL_FIELD].rows["field"] != LABEL_FIELD).any())
            path = str(Path(table).expanduser().resolve())
            self.info[IMPORTED_TABLE] = {"path": path, "with_results": with_results}

    def __iter__(self) -> Iterator[Recording]:
        return (self._recording(name, rows) for name, rows in self._rows.groupby("scene"))

    def _recording(self, name: str, rows: pd.DataFrame) -> Recording:
        frames = rows.reindex(columns=[*_OF_FRAMES, "frame"]).groupby("moment").first()
        time = frames["timestamp"]
        if self._fps is not None and time.isna().all():
            time = frames["frame"] / self._fps
        elif time.isna().any():
            raise FixyError(
                f"Frame {time.index[time.isna()][0]:.0f} of scene {name!r} has no timestamp in any table"
            )
        rows = rows.assign(frame=frames.index.get_indexer(rows["moment"]))
        listed = {field: rows[rows["field"] == field] for field in self._fields}
        clouds = [path if isinstance(path, Path) else None for path in frames["lidar"]]
        _check_clouds(name, clouds, self._floats_per_point)
        numbers = frames["frame"].to_numpy(int) if frames["frame"].notna().all() else range(len(frames))
        files = frames["source_file"].astype(object).fillna(frames["lidar"].map(attrgetter("name"), "ignore"))
        listing = pd.DataFrame({"frame": numbers, "timestamp": time.astype(float), "source_file": files})
        mount = self._mount(name, any(clouds))
        if self._clouds_in == LIDAR:  # an export names these, or its import would move the points again
            listing["source_cloud"] = [path and str(path) for path in clouds]
        return Recording(
            name,
            listing,
            {field: box_field(own, len(frames)) for field, own in listed.items()},
            _poses(frames, name),
            clouds,
            partial(read_cloud, floats_per_point=self._floats_per_point),
            sensor_origin=None if mount is None else mount.translation.tolist(),
            cameras=list(self._sensors.cameras(name, listing)) if self._sensors else (),
            frame_from_cloud=mount if self._clouds_in == LIDAR else None,
        )

    def _mount(self, scene: str, has_clouds: bool) -> SE3 | None:
        mount = self._sensors.mount(scene) if self._sensors else None
        if mount is None and self._clouds_in == LIDAR:
            raise FixyError(f"clouds_in='lidar' needs a row for the lidar of scene {scene!r} in sensors")
        if mount and has_clouds and self._clouds_in is None and not np.allclose(mount.matrix, np.eye(4)):
            raise FixyError(
                "The lidar is not at the boxes' origin, so the points may be in either frame. ",
                pass_option("clouds_in", LIDAR),
                " or ",
                pass_option("clouds_in", "boxes"),
                ".",
            )
        return mount


def box_field(rows: pd.DataFrame, frames: int) -> BoxField:
    """From a table's rows, whose `frame` counts from 0."""
    boxes = rows[rows["label"].notna()].drop(columns=[*_OF_FRAMES, "source", "labelled"], errors="ignore")
    if "track" in boxes:
        track = boxes["track"].astype("string").str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
        boxes = boxes.drop(columns="track").assign(original_id=track.mask(track.isin([str(NO_IDENTITY)])))
    covered = covered_by(rows["frame"], frames)
    if "labelled" in rows:
        covered[rows["frame"][rows["labelled"].eq(False)].to_numpy(int)] = False
    return BoxField(boxes, covered)


def _check_clouds(scene: str, clouds: Sequence[Path | None], floats_per_point: int | None) -> None:
    named = {path for path in clouds if path}
    if absent := {path for path in named if not path.is_file()}:
        logger.warning("Scene %r lacks %d point clouds, such as %s", scene, len(absent), min(absent))
    bare = [path for path in named - absent if path.suffix.lower() == ".bin" and ".pcd" not in path.suffixes]
    floats = np.array([path.stat().st_size // 4 for path in bare], int)
    # Of clouds with five floats a point, one in four would pass for having four, and be read as noise.
    if floats_per_point is None and (floats % 4).any() and any(not (floats % n).any() for n in (3, 5)):
        raise FixyError(
            f"The .bin clouds of scene {scene!r}, such as {min(bare)}, do not have 4 floats a point. ",
            pass_option("floats_per_point"),
            " to give their number.",
        )


def _shared_key(tables: list[pd.DataFrame], fps: float | None) -> str:
    if len({"scene" in rows for rows in tables}) > 1:
        raise FixyError("Only some of the tables have a scene column. Name theirs with columns (--column).")
    if fps is None and not any("timestamp" in rows for rows in tables):
        raise FixyError(
            "There are frame numbers but no timestamps. Give the frame rate with ", Mention("fps"), "."
        )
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


def _joined_moments(rows: pd.DataFrame) -> NDArrayFloat:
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


def with_typed_attributes(rows: pd.DataFrame) -> pd.DataFrame:
    """The user's other columns, each of one type: numbers or flags where all of it reads so, else text."""
    ours = {*_OF_FRAMES, "label", "track", "field", "ignore", "labelled", "rotation", "source_id"}
    for name in rows.columns.difference(list(ours)):
        if not pd.api.types.is_numeric_dtype(rows[name]):
            text = rows[name].astype("string")
            numeric = text.str.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?(e[-+]\d\d)?", na=True).all()
            flags = text.str.casefold().map({"true": True, "false": False}).astype("boolean")
            rows[name] = pd.to_numeric(text) if numeric else flags if flags.count() == text.count() else text
    return rows


def _poses(frames: pd.DataFrame, scene: str) -> SE3 | None:
    if frames[POSE].isna().all(axis=None):
        return None
    # A frame that only a table without poses lists has none, and an audit interpolates it.
    placed = frames[POSE].notna().any(axis=1).to_numpy()
    frames, matrices = frames[placed].fillna({"pose_z": 0.0}), np.full((len(frames), 4, 4), np.nan)
    turn = POSE_QUATERNION if frames["pose_qw"].notna().any() else ["pose_yaw"]
    if (lacking := frames[POSE_PLACE + turn].isna().any(axis=1)).any():
        raise FixyError(
            f"Scene {scene!r} has poses, but none at frame or time {frames.index[lacking][0]:.16g}"
        )
    angles = frames[turn].to_numpy(float, copy=True)
    rotation = Rotation.from_quat(angles) if len(turn) == 4 else Rotation.from_rotvec(angles * [0, 0, 1])
    matrices[placed] = SE3.from_rotation(rotation.as_matrix(), frames[POSE_PLACE].to_numpy(float)).matrix
    return SE3(matrices)
