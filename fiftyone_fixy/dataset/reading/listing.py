"""One light pass over the samples, which sorts them into scenes and batches."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice
from typing import Any

import fiftyone as fo
import numpy as np
from bson import ObjectId, json_util
from pymongo.collection import Collection

from ...collector import collector_paused
from ...errors import FixyError, Mention, pass_option
from ...geometry import NDArrayFloat
from . import limits
from .layout import TICKS_PER_SECOND, Contents, Layout
from .plan import BATCH_FRAMES, Pipeline, ScenePlan, ViewStages
from .schema import LEGACY_SETTING, camera_fields, rig_of, slice_query, stored_path, viewer_settings
from .timeline import as_ticks, in_order, infer_unit, is_stamp, mostly_repeats
from .values import Document
from .views import IDS_A_QUERY

PAUSE_BETWEEN_DRIVES_S = 10.0
PAUSE_BETWEEN_DRIVES_STEPS = 20

NO_SCENE = "samples with no scene, checked frame by frame"
NO_TIME = "samples with no time, checked frame by frame"
MOVED_STAMPS = "repeated timestamps moved to a free step"
REPEATED_FRAMES = "samples skipped because they repeat another's timestamp"
_ROWS_A_BATCH = 2_000  # the server's usual 16 MB of them take over 100 MB once decoded


@dataclass
class Listing:
    """Lists the scenes that hold any of the `chosen` samples, or all scenes for None."""

    dataset: fo.Dataset
    layout: Layout
    contents: Contents
    stages: ViewStages
    chosen: set[ObjectId] | None
    strict: bool = True  # False carries on past scenes that are too long or cannot be put in order
    notes: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    _example_stamp: Any = None

    def __post_init__(self) -> None:
        self.rig = rig_of(self.dataset, self.layout)
        self.contents = replace(self.contents, legacy=bool(viewer_settings(self.dataset).get(LEGACY_SETTING)))
        if self.contents.cameras is None:
            self.contents = replace(self.contents, cameras=camera_fields(self.dataset))

    def scenes(self, keys: list[Any] | None = None) -> list[ScenePlan]:
        """The scenes with these keys, by default those of the chosen samples. Settles `layout.time_unit`."""
        pieces: list[ScenePlan] = []
        with collector_paused():
            for _, group in groupby(self._rows(keys or self._chosen_keys()), key=lambda row: row["scene"]):
                pieces += self._pieces(group)
        pieces = [piece for piece in self._in_seconds(pieces) if piece.in_view.any()]
        return _named_apart(sorted(pieces, key=lambda piece: piece.name))

    def keys_named(self, name: str) -> list[Any]:
        return [key for key in self._keys({}) if scene_name(key) == name]

    def _key_expression(self) -> Any:
        if self.layout.scene_field:
            key = f"${stored_path(self.dataset, self.layout.scene_field)}"
        else:
            key = json_util.loads(self.layout.scene_expression or "null")
        return {"$cond": [{"$eq": [key, math.nan]}, None, {"$ifNull": [key, None]}]}

    def _aggregate(self, query: Document, pipeline: Pipeline) -> Iterator[Document]:
        match = {"$match": slice_query(self.dataset, self.layout.group_slice) | query}
        return self.dataset._sample_collection.aggregate(
            [match, *self.stages.edits, *pipeline], allowDiskUse=True, batchSize=_ROWS_A_BATCH
        )

    def _keys(self, query: Document) -> list[Any]:
        return [row["_id"] for row in self._aggregate(query, [{"$group": {"_id": self._key_expression()}}])]

    def _chosen_keys(self) -> list[Any] | None:
        if self.chosen is None or len(self.chosen) > IDS_A_QUERY or not self.layout.has_scenes:
            return None
        return self._keys({"_id": {"$in": list(self.chosen)}})

    def _rows(self, keys: list[Any] | None) -> Iterator[Document]:
        """A few values for each sample. The server sorts them, so only one scene's are in memory here."""
        layout, pipeline = self.layout, []
        if keys is not None and layout.scene_field:  # a plain match can use the user's index
            values = [*keys, math.nan] if None in keys else keys
            pipeline.append({"$match": {stored_path(self.dataset, layout.scene_field): {"$in": values}}})
        elif keys is not None:
            pipeline.append({"$match": {"$expr": {"$in": [self._key_expression(), {"$literal": keys}]}}})
        # The key is wrapped, or one that is a list would sort by its least item.
        columns = frame_columns(layout, self.contents)
        columns |= {"scene": {"key": self._key_expression()}, "filepath": True}
        if layout.time_field:
            columns["stamp"] = f"${stored_path(self.dataset, layout.time_field)}"
        return self._aggregate(
            {}, [*pipeline, {"$project": columns}, {"$sort": {"scene": 1, "filepath": 1, "_id": 1}}]
        )

    def _pieces(self, group: Iterator[Document]) -> Iterator[ScenePlan]:
        """One key's samples: a scene in ticks, and batches of whatever cannot be put in order."""
        layout = self.layout
        rows = list(islice(group, BATCH_FRAMES))
        key = rows[0]["scene"]["key"]
        if key is None and (layout.has_scenes or not layout.time_field):
            batches = chain([rows], iter(lambda: list(islice(group, BATCH_FRAMES)), []))
            for number, batch in enumerate(batches, 1):
                yield self._batch(f"frames {number}", batch, NO_SCENE if layout.has_scenes else None)
            return
        name, longest = scene_name(key), limits.MAX_SCENE_FRAMES
        rows += islice(group, longest if layout.has_scenes else None)
        if layout.has_scenes and len(rows) > longest:  # refused here, before the rest of it fills the memory
            if self.strict and any(map(self._is_chosen, chain(rows, group))):
                raise FixyError(limits.too_long(name, longest, "frames"))
            return
        if not any(map(self._is_chosen, rows)):
            return
        if not layout.time_field:
            yield self._batch(name, rows)
            return
        if untimed := [row for row in rows if not is_stamp(row.get("stamp"))]:
            yield self._batch(f"{name} (no time)", untimed, NO_TIME)
        if timed := [row for row in rows if is_stamp(row.get("stamp"))]:
            yield from self._sequence(name, timed)

    def _sequence(self, name: str, rows: list[Document]) -> Iterator[ScenePlan]:
        ticks = as_ticks([row["stamp"] for row in rows])
        filepaths = [row["filepath"] for row in rows]
        distinct_files = set(zip(filepaths, ticks.tolist(), strict=True))
        if mostly_repeats([tick for _, tick in distinct_files]):
            if self.layout.has_scenes and self.strict:
                raise FixyError(
                    f"In scene {name!r}, {len(rows)} samples share {len(set(ticks))} values of "
                    f"{self.layout.time_field!r}. ",
                    pass_option("scene_field"),
                    " to tell the drives apart, or a finer ",
                    Mention("time_field"),
                    ", such as frame numbers with ",
                    Mention("fps"),
                    ".",
                )
            for number, start in enumerate(range(0, len(rows), BATCH_FRAMES), 1):
                yield self._batch(f"frames {number}", rows[start : start + BATCH_FRAMES])
            return
        piece = self._piece(name, rows, ticks, sequential=True)
        kept, placed = in_order(ticks, filepaths, [row["_id"] for row in rows], piece.box_counts.sum(axis=1))
        self.counts[REPEATED_FRAMES] += int(piece.in_view.sum() - piece.in_view[kept].sum())
        self.counts[MOVED_STAMPS] += int(((placed != ticks[kept]) & piece.in_view[kept]).sum())
        self._example_stamp = rows[kept[len(kept) // 2]]["stamp"]
        yield replace(piece.take(kept), time_s=placed)

    def _batch(self, name: str, rows: list[Document], counted_as: str | None = None) -> ScenePlan:
        """Unrelated frames give each other no context, so only those in view are read."""
        piece = self._piece(name, rows, np.arange(len(rows), dtype=float), sequential=False)
        if counted_as:
            self.counts[counted_as] += int(piece.in_view.sum())
        return piece.take(piece.in_view)

    def _piece(self, name: str, rows: list[Document], times: NDArrayFloat, sequential: bool) -> ScenePlan:
        columns = plan_columns(self.dataset._sample_collection, rows, self.chosen)
        return ScenePlan(
            name, self.layout, self.contents, sequential, self.stages, self.rig, times, **columns
        )

    def _is_chosen(self, row: Document) -> bool:
        return self.chosen is None or row["_id"] in self.chosen

    def _in_seconds(self, pieces: list[ScenePlan]) -> Iterator[ScenePlan]:
        if ticks := [piece.time_s for piece in pieces if piece.sequential]:
            unit, notes = infer_unit(self.layout, self._example_stamp, ticks)
            self.layout = replace(self.layout, time_unit=unit)
            self.notes += notes
        per_second = self.layout.fps or TICKS_PER_SECOND[self.layout.time_unit or "s"]
        for piece in pieces:
            piece = replace(
                piece, layout=self.layout, time_s=piece.time_s / (per_second if piece.sequential else 1)
            )
            yield from _drives(piece) if piece.sequential and not self.layout.has_scenes else [piece]


def frame_columns(layout: Layout, contents: Contents) -> Document:
    """A projection to what planning needs of each frame."""
    lists = [f"${contents.labels_path(source.field)}" for source in layout.sources]
    sizes = [{"$cond": [{"$isArray": path}, {"$size": path}, 0]} for path in lists]
    return {"sizes": sizes or {"$literal": []}}


def plan_columns(collection: Collection, rows: list[Document], chosen: set[ObjectId] | None) -> Document:
    """Those rows as arguments of a ScenePlan."""
    return {
        "database_name": collection.database.name,
        "collection_name": collection.name,
        "binary_ids": np.frombuffer(b"".join(row["_id"].binary for row in rows), "V12"),
        "in_view": np.array([chosen is None or row["_id"] in chosen for row in rows], bool),
        "box_counts": np.array([row["sizes"] for row in rows], np.int32),
    }


def scene_name(key: Any) -> str:
    if isinstance(key, list):
        return "/".join(map(str, key))
    return "drive" if key is None else str(key)


def _drives(piece: ScenePlan) -> list[ScenePlan]:
    """Without a scene field, a long pause starts the next drive."""
    steps = np.diff(piece.time_s)
    usual = float(np.median(steps)) if len(steps) else 0.0
    pause = max(PAUSE_BETWEEN_DRIVES_S, PAUSE_BETWEEN_DRIVES_STEPS * usual)
    drives = map(piece.take, np.split(np.arange(len(piece)), np.flatnonzero(steps > pause) + 1))
    return [replace(drive, name=f"drive at {drive.time_s[0]:.0f} s") for drive in drives]


def _named_apart(pieces: list[ScenePlan]) -> list[ScenePlan]:
    """Track ids are built from scene names, and a user's scene may be called "frames 1"."""
    taken = set()
    for n, piece in sorted(enumerate(pieces), key=lambda item: not item[1].sequential):
        while piece.name in taken:
            piece = pieces[n] = replace(piece, name=f"{piece.name}'")
        taken.add(piece.name)
    return pieces
