"""What the importers share: naming fields, choosing scenes, and turning rows of boxes into a drive."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from ..dataset.ingest import RESERVED_FIELDS, Drive
from ..errors import FixyError
from ..geometry import Array
from ..scene import NO_IDENTITY, Boxes, Frames, PointLoader, Scene, Source
from ..sensors import read_cloud

logger = logging.getLogger(__name__)

LABEL_FIELD, PRED_FIELD = "ground_truth", "predictions"
SHAPE = ["x", "y", "z", "length", "width", "height", "yaw"]
_CORE = ["frame", "field", "label", *SHAPE, "confidence", "identity", "ignore"]

PathLike = str | Path
ResultPaths = PathLike | Sequence[PathLike] | Mapping[str, PathLike] | None


def result_fields(results: Any, first: str = PRED_FIELD, taken: Iterable[str] = ()) -> dict[str, Any]:
    """A field for each set of results: as the user names them, or `first` and then `first_<file name>`."""
    taken = {*RESERVED_FIELDS, LABEL_FIELD, *taken}
    if isinstance(results, Mapping):
        for name in results:
            if not re.fullmatch(r"[^\W\d_]\w*", name) or name in taken:
                raise FixyError(f"{name!r} cannot name a field of results: use an unused name like {first!r}")
        return dict(results)
    if results is None or isinstance(results, str | Path | pd.DataFrame):
        results = [] if results is None else [results]
    fields: dict[str, Any] = {}
    for number, result in enumerate(results, 1):
        path = Path(str(number) if isinstance(result, pd.DataFrame) else result)
        stem = path.name if path.is_dir() else path.stem
        fields[unused_name(f"{first}_{stem}" if fields else first, {*taken, *fields})] = result
    return fields


def unused_name(text: str, taken: Iterable[str]) -> str:
    """The text as a name for a field."""
    name = re.sub(r"[\W_]+", "_", text.casefold()).strip("_")
    return unused_name(f"{name}_2", taken) if name in taken else name


def choose(wanted: str | Iterable[str] | None, available: Sequence[str], what: str) -> list[str]:
    chosen = {wanted} if isinstance(wanted, str) else set(wanted or available)
    if unknown := sorted(chosen - set(available)):
        raise FixyError(f"There is no {what} {unknown[0]!r}. There are: {some(available)}")
    return [name for name in available if name in chosen]


def some(names: Iterable[Any], most: int = 25) -> str:
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


def folder_at(path: PathLike) -> Path:
    folder = Path(path).expanduser()
    if not folder.is_dir():
        raise FixyError(f"{folder} is not a folder")
    return folder.absolute()


def rigid_transforms(rotation: Rotation, translation: Array) -> Array:
    """(n, 4, 4)"""
    matrices = np.tile(np.eye(4), (len(translation), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = rotation.as_matrix(), translation
    return matrices


def binary_clouds(paths: Sequence[Path], floats_per_point: int) -> PointLoader:
    """Loads x, y, z and intensity from any cloud file. `floats_per_point` is for .bin sweeps."""

    def load(frame: int) -> Array | None:
        try:
            cloud = read_cloud(paths[frame], floats_per_point)
        except FixyError as error:
            # Lyft's own download has such a file. Part of a cloud would be evidence against good labels.
            logger.warning("%s. Its frame is imported without points.", error)
            return None
        return cloud.with_intensity() if cloud else None

    return load


def assemble(
    name: str,
    time_s: Array,
    known: Mapping[str, Array],
    parts: Sequence[pd.DataFrame],
    poses: Array | None = None,
    load_points: PointLoader | None = None,
    **beyond_scene: Any,
) -> Drive:
    """A drive from rows with a frame, field, label and SHAPE, and perhaps confidence, identity and ignore.

    `known` says for each field which frames it covers. Other columns become attributes of the boxes.
    """
    rows = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    extra = [column for column in rows if column not in _CORE]
    rows = rows.reindex(columns=_CORE + extra).sort_values("frame", kind="stable")
    class_code, classes = pd.factorize(rows["label"])
    boxes = Boxes(
        frame=rows["frame"].to_numpy(int),
        source=pd.Index(list(known)).get_indexer(rows["field"]),
        shape=rows[SHAPE].to_numpy(float),
        class_code=class_code,
        confidence=rows["confidence"].to_numpy(float, na_value=np.nan),
        identity=rows["identity"].astype("Int64").to_numpy(int, na_value=NO_IDENTITY),
        label_id=_names(f"{name}/box", len(rows)),
        ignored=rows["ignore"].astype("boolean").to_numpy(bool, na_value=False),
        in_view=np.ones(len(rows), bool),
    )
    covered = np.array(list(known.values()), bool).reshape(len(known), len(time_s)).T
    frames = Frames(_names(f"{name}/frame", len(time_s)), time_s, covered, np.ones(len(time_s), bool), poses)
    sources = tuple(Source(field, field == LABEL_FIELD) for field in known)
    scene = Scene(name, sources, tuple(classes), frames, boxes, load_points=load_points)
    attributes = {column: rows[column].to_numpy(object, na_value=None).tolist() for column in extra}
    return Drive(scene, box_attributes=attributes, **beyond_scene)


def _names(prefix: str, count: int) -> Array:
    return np.array([f"{prefix} {number}" for number in range(count)], object)
