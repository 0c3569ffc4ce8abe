"""A reader's `results`: those in its own format, and tables, which are matched to its frames here."""

import logging
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import FixyError
from ..geometry import NDArrayInt
from ..phrases import some_of
from .arguments import ResultPaths, Table, result_fields
from .paths import cloud_stem, path_at
from .recording import BoxField, uncovered
from .table.files import TABLE_SUFFIXES, read_table
from .table.reading import box_field, with_typed_attributes

logger = logging.getLogger(__name__)

_SAME_TIME_STEPS = 0.25  # a detector may stamp a sweep's start where the labels stamp its middle
_SAME_TIME_ALONE_S = 0.025  # that share of a usual step, for a scene of one frame


class ResultSets:
    def __init__(self, results: ResultPaths, scenes: Sequence[str]) -> None:
        """`scenes` are all that the delivery has, chosen or not."""
        given = result_fields(results)
        self.fields = list(given)
        self._tables = {field: _ResultTable(one, scenes) for field, one in given.items() if _is_table(one)}
        self.paths = {field: path_at(one) for field, one in given.items() if field not in self._tables}

    def of_scene(
        self, scene: str, frames: pd.DataFrame, read: Callable[[str], BoxField | None]
    ) -> dict[str, BoxField]:
        """`read` gives the boxes of a field in `paths`, or None if it leaves the scene out."""
        return {
            field: (self._tables[field].of_scene(scene, frames) if field in self._tables else read(field))
            or uncovered(len(frames))
            for field in self.fields
        }


def _is_table(results: Table) -> bool:
    if isinstance(results, pd.DataFrame):
        return True
    path = Path(results).expanduser()
    return not path.is_dir() and path.suffix.lower() in (*TABLE_SUFFIXES, ".pkl", ".pickle")


class _ResultTable:
    def __init__(self, table: Table, scenes: Sequence[str]) -> None:
        rows, _, where = read_table(table, {})
        self._name = where.rpartition(",")[0]
        self._rows = with_typed_attributes(rows).assign(**rows.filter(["source_file"]))
        self._by_scene = None
        self._scene_of = np.full(len(rows), None)  # where only the files' names tell
        if "scene" in rows:
            self._by_scene = rows.groupby(rows["scene"].map(_comparable)).indices
            if self._by_scene.keys().isdisjoint(map(_comparable, scenes)):
                raise FixyError(
                    f"{self._name} has results for {some_of(rows['scene'].unique())}, "
                    f"but the scenes are {some_of(scenes)}"
                )
            if foreign := self._by_scene.keys() - set(map(_comparable, scenes)):
                logger.warning(
                    "%s: left out the results of unknown scenes: %s", self._name, some_of(sorted(foreign))
                )
        elif len(scenes) > 1 and "source_file" not in rows:
            raise FixyError(f"{self._name} needs a scene column, as there are several: {some_of(scenes)}")

    def of_scene(self, scene: str, frames: pd.DataFrame) -> BoxField | None:
        rows = self._rows
        if self._by_scene is not None:
            rows = rows.iloc[self._by_scene.get(_comparable(scene), [])]
        frame, key = _frames_of(rows, frames)
        if self._by_scene is not None or key != "source_file":  # else the rest are other scenes' rows
            if len(rows) and (frame < 0).all():
                raise FixyError(f"{self._name} and scene {scene!r} have no frame in common: {key} must match")
            if lost := int((frame < 0).sum()):
                logger.warning("%s: left out %d rows whose %s is not in %r", self._name, lost, key, scene)
        else:
            others = (name for name in self._scene_of[frame >= 0] if name not in (None, scene))
            if other := next(others, None):
                raise FixyError(
                    f"{self._name} needs a scene column: {other!r} and {scene!r} share file names"
                )
            self._scene_of[frame >= 0] = scene
        return box_field(rows.assign(frame=frame)[frame >= 0], len(frames))


def _comparable(name: str) -> str:
    """A spreadsheet saves 0007 as 7, and macOS spells a file's accents in another way."""
    return name.lstrip("0") if name.isdecimal() else unicodedata.normalize("NFC", name)


def _frames_of(rows: pd.DataFrame, frames: pd.DataFrame) -> tuple[NDArrayInt, str]:
    """Each row's frame or -1, by the surest key that the table has, and that key."""
    if "source_file" in rows:
        frame_of = {
            _stem(name): frame
            for key in frames.filter(["source_file", "sample_token"])
            for frame, name in enumerate(frames[key])
            if isinstance(name, str)
        }
        stems = {name: frame_of.get(_stem(name), -1) for name in rows["source_file"].dropna().unique()}
        return rows["source_file"].map(stems).to_numpy(int, na_value=-1), "source_file"
    if "frame" in rows:
        return pd.Index(frames["frame"]).get_indexer(rows["frame"].astype(int)), "frame"
    time_s = pd.Index(frames["timestamp"])
    slack_s = _SAME_TIME_STEPS * np.median(np.diff(time_s)) if len(time_s) > 1 else _SAME_TIME_ALONE_S
    by_unit = [
        time_s.get_indexer(rows["timestamp"] / ticks, "nearest", tolerance=slack_s)
        for ticks in (1, 1e3, 1e6, 1e9)
    ]
    return max(by_unit, key=lambda frame: len(np.unique(frame[frame >= 0]))), "timestamp"


def _stem(name: str) -> str:
    return _comparable(cloud_stem(name))
