"""One drive as a reader gives it: tables of frames and boxes, with its sensors."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from ..dataset.reading.identities import USUAL_ID_ATTRIBUTES
from ..dataset.source_copy import LABEL_FIELD, SourceFiles
from ..errors import FixyError
from ..geometry import SE3, NDArrayBool, NDArrayFloat, NDArrayObject
from ..scene import NO_IDENTITY, Boxes, CameraStream, Frames, Scene, Source
from ..sensors import Cloud, read_cloud
from .arguments import members_of
from .derived import point_count_among

logger = logging.getLogger(__name__)

MAX_FRAMES = 200_000  # of one drive: over five hours at 10 a second
CENTRE, SIZE = ["x", "y", "z"], ["length", "width", "height"]
SHAPE = [*CENTRE, *SIZE, "yaw"]
_CORE = ["frame", "field", "label", *SHAPE, "confidence", "identity", "ignore"]
_TAKEN = {*_CORE, "location", "dimensions", "rotation", "quaternion", "instance", "original_id", "source_id"}
_TAKEN |= {*USUAL_ID_ATTRIBUTES}  # an audit would prefer these to the source's tracks


class BoxField(NamedTuple):
    """`rows` has a `frame` (a row of the frames), `label` and SHAPE, and perhaps `confidence`, `ignore`,
    and a track's `identity` or `original_id`. Other columns become attributes of the boxes."""

    rows: pd.DataFrame
    known: NDArrayBool  # (f,) which frames it covers


@dataclass(frozen=True)
class Recording:
    name: str
    frames: pd.DataFrame  # in order of time: `timestamp` in seconds, `frame`, and other fields for samples
    fields: Mapping[str, BoxField]
    world_from_frame: SE3 | None = None  # NaN where a frame has none
    clouds: Sequence[Path | None] = ()
    read_cloud: Callable[[Path], Cloud | None] = read_cloud
    sensor_origin: Sequence[float] | None = None
    cameras: Sequence[CameraStream] = ()
    source: SourceFiles | None = None
    frame_from_cloud: SE3 | None = None  # where the clouds are not in the boxes' frame

    @property
    def kept(self) -> SourceFiles | None:
        """Without files to keep, labels that count their points still need a copy to tell edits by."""
        if self.source is None and LABEL_FIELD in self.fields:
            return SourceFiles("counted", {}) if point_count_among(self.fields[LABEL_FIELD].rows) else None
        return self.source

    @property
    def sample_fields(self) -> dict[str, list[Any]]:
        return {name: _values(column).tolist() for name, column in self.frames.items()}

    @property
    def clouds_in_place(self) -> list[Path | None]:
        """The App shows .pcd files as they are. Others are converted."""
        if self.frame_from_cloud is not None:
            return []
        return [
            path if path and path.suffix.lower() == ".pcd" and path.is_file() else None
            for path in self.clouds
        ]

    @cached_property
    def scene(self) -> Scene:
        parts = [_part(name, field.rows) for name, field in self.fields.items() if len(field.rows)]
        rows = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
        extra = [column for column in rows if column not in _CORE]
        rows = rows.reindex(columns=_CORE + extra).sort_values("frame", kind="stable")
        class_code, classes = pd.factorize(rows["label"])
        boxes = Boxes(
            frame=rows["frame"].to_numpy(int),
            source=pd.Index(list(self.fields)).get_indexer(rows["field"]),
            shape=rows[SHAPE].to_numpy(float),
            class_code=class_code,
            confidence=rows["confidence"].to_numpy(float, na_value=np.nan),
            identity=rows["identity"].astype("Int64").to_numpy(int, na_value=NO_IDENTITY),
            label_id=_names(f"{self.name}/box", len(rows)),
            ignored=rows["ignore"].astype("boolean").to_numpy(bool, na_value=False),
            in_view=np.ones(len(rows), bool),
            attributes={column: _values(rows[column]) for column in extra},
        )
        frames = Frames(
            _names(f"{self.name}/frame", len(self.frames)),
            self.frames["timestamp"].to_numpy(float),
            np.column_stack([field.known for field in self.fields.values()]),
            np.ones(len(self.frames), bool),
            None if self.world_from_frame is None else self.world_from_frame.matrix,
        )
        return Scene(
            self.name,
            tuple(Source(name, name == LABEL_FIELD) for name in self.fields),
            tuple(classes),
            frames,
            boxes,
            load_points=self._points if any(self.clouds) else None,
            sensor_origin=None if self.sensor_origin is None else np.array(self.sensor_origin, float),
            cameras=tuple(self.cameras),
        )

    def _points(self, frame: int) -> NDArrayFloat | None:
        path = self.clouds[frame]
        try:
            cloud = self.read_cloud(path) if path and path.is_file() else None
        except FixyError as error:
            # Lyft's own download has such a file. Part of a cloud would be evidence against good labels.
            logger.warning("%s. Its frame is imported without points.", error)
            return None
        if cloud and (mount := self.frame_from_cloud):
            cloud = cloud.placed(mount.rotation, mount.translation)
        return cloud.with_intensity() if cloud else None


def uncovered(frames: int) -> BoxField:
    return BoxField(pd.DataFrame(), np.zeros(frames, bool))


def covered_by(listed: Any, frames: int) -> NDArrayBool:
    """The frames for which a field has rows, and the gaps among them unless it keeps to key frames."""
    present, covered = np.unique(np.asarray(listed, int)), np.zeros(frames, bool)
    covered[present] = True
    if len(present) > 1 and np.median(np.diff(present)) == 1:
        covered[present[0] : present[-1]] = True
    return covered


def cuboid_columns(centre: NDArrayFloat, size: NDArrayFloat, turn: Rotation) -> dict[str, Any]:
    """SHAPE and the whole `rotation`, from (n, 3) centres and (n, 3) extents along the boxes' own axes."""
    angles = turn.as_euler("XYZ") + 0.0  # without negative zeros
    return dict(zip(SHAPE, [*centre.T, *size.T, angles[:, 2]], strict=True), rotation=angles.tolist())


@lru_cache(maxsize=4096)
def attribute_name(name: str, prefix: str) -> str:
    """The source's name for an attribute where FiftyOne can store that, and else one near it."""
    name = re.sub(r"\W+", "_", unicodedata.normalize("NFC", name)).strip("_")
    taken = not name or name[0].isdigit() or name in _TAKEN or name in members_of("Detection")
    return f"{prefix}_{name}" if taken else name


def stored_attributes(attributes: Mapping[str, Any], human: bool, prefix: str) -> dict[str, Any]:
    """A box's attributes under the names that they are stored by. A detector's `score` is its confidence."""
    scores = ("confidence",) if human else ("confidence", "score")
    stored = {}
    for name, value in attributes.items():
        if name.casefold() in scores and type(value) in (int, float):
            stored["confidence"] = value
        elif name == "ignore" and type(value) is bool:
            stored[name] = value
        else:
            too_long = type(value) is int and abs(value) >= 2**63  # for the database
            stored[attribute_name(name, prefix)] = str(value) if too_long else value
    return stored


def distinct(ids: Iterable[str]) -> Iterator[str]:
    """With a count after each repeat, since vendors' tools copy a box together with its id."""
    seen: Counter[str] = Counter()
    for name in ids:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}#{seen[name]}"


def _part(field: str, rows: pd.DataFrame) -> pd.DataFrame:
    if field != LABEL_FIELD:
        rows = rows.drop(columns="source_id", errors="ignore")
    if "original_id" in rows:
        rows = _with_identities(rows)
    # As objects, so that whole numbers stay whole beside another field's gaps.
    return rows.astype({name: object for name in rows if name not in _CORE}).assign(field=field)


def _with_identities(rows: pd.DataFrame) -> pd.DataFrame:
    """Whole numbers serve as FiftyOne's index. Other ids are numbered, and kept beside it."""
    track = rows["original_id"].astype("string")
    if track.str.fullmatch(r"0|[1-9]\d{0,14}", na=True).all():
        return rows.drop(columns="original_id").assign(identity=track.astype("Int64"))
    return rows.assign(identity=pd.factorize(track)[0], original_id=track)


def _values(column: pd.Series) -> NDArrayObject:
    return np.asarray(column.to_numpy(object, na_value=None))


def _names(prefix: str, count: int) -> NDArrayObject:
    return np.array([f"{prefix} {number}" for number in range(count)], object)
