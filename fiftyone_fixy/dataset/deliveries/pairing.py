"""Which of a dataset's frames and boxes a redelivery's stand for."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from pathlib import PurePath

import fiftyone as fo
import numpy as np
from bson import ObjectId
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ...errors import FixyError
from ..reading import Layout, read_shapes
from ..reading.identities import Identities
from ..reading.schema import MEDIA_3D
from ..reading.values import Document, dig
from ..review.rewriting import labels_in, read_samples

SAME_OBJECT_M = 2.0  # a box that moved further counts as another
OTHER_ID_M = 0.5  # what a different track id adds to the distance, which tells twins apart
SAME_TIME_STEPS = 0.25


def pair_frames(
    dataset: fo.Dataset, layout: Layout, source: fo.Dataset, field: str, scene_map: Mapping[str, str]
) -> dict[ObjectId, ObjectId]:
    """For each labelled sample of the source, the dataset's: by scene and frame number, time or file."""
    keys = [(layout.scene_field, "frame"), (layout.scene_field, layout.time_field), (None, "filepath")]
    paths = {path for key in keys for path in key if path} | {"source_file"}
    ours = _frames(dataset, layout.group_slice, {}, paths)
    theirs = _frames(source, layout.group_slice, {field: {"$ne": None}}, paths | {"scene"})
    if not theirs:
        raise FixyError(f"The redelivery has no 3D frames with labels in {field!r}")
    problems = []
    for scene, moment in keys:
        known = _by_key(ours, scene, moment, {})
        wanted = _by_key(theirs, scene, moment, scene_map)
        if len(known) < len(ours) or len(wanted) < len(theirs):
            continue  # this key does not tell the frames apart
        if problem := _mismatch(known, wanted, moment) or _mistimed(known, wanted, layout.time_field):
            problems.append(problem)
        else:
            return {sample["_id"]: known[key]["_id"] for key, sample in wanted.items()}
    problems.append(
        "Frames are matched by scene and `frame`, by time or by filepath, and none tells them apart"
    )
    raise FixyError(problems[0])


def take_over_ids(boxes: list[Document], earlier: list[Document], id_attr: str | None) -> None:
    """Gives each box the id of its earlier self, so that verdicts and findings still name it."""
    (shapes, usable), (old_shapes, old_usable) = read_shapes(boxes), read_shapes(earlier)
    # A clone's boxes have those ids already.
    taken = {box.get("_id") for box in boxes} & {box.get("_id") for box in earlier}
    new = [row for row in np.flatnonzero(usable) if boxes[row].get("_id") not in taken]
    old = [row for row in np.flatnonzero(old_usable) if earlier[row].get("_id") not in taken]
    names = ["original_id", *(name for name in Identities.attributes(id_attr) if name != "instance")]
    ids, old_ids = (
        np.array([str([listed[row].get(name) for name in names]) for row in rows], object)
        for listed, rows in ((boxes, new), (earlier, old))
    )
    apart = cdist(shapes[new, :2], old_shapes[old, :2]) + OTHER_ID_M * (ids[:, None] != old_ids)
    for i, j in zip(*linear_sum_assignment(apart.clip(max=SAME_OBJECT_M)), strict=True):
        if apart[i, j] < SAME_OBJECT_M:
            boxes[new[i]]["_id"] = earlier[old[j]]["_id"]


def kept_tracks(
    dataset: fo.Dataset, layout: Layout, replaced: Collection[ObjectId]
) -> dict[ObjectId, dict[str, int]]:
    """For each sample of a partly redelivered scene, the `index` of each track in the frames that stay."""
    labels, scene_field = layout.sources[0].field, layout.scene_field or "scene"
    samples = _frames(dataset, layout.group_slice, {}, {scene_field})
    scene_of = {sample["_id"]: str(dig(sample, scene_field)) for sample in samples}
    touched = {scene_of[sample_id] for sample_id in replaced}
    kept = [str(own) for own, scene in scene_of.items() if scene in touched and own not in replaced]
    tracks: dict[str, dict[str, int]] = defaultdict(dict)
    paths = [f"{labels}.detections.{name}" for name in ("_id", "index", "original_id")]
    for sample in read_samples(dataset, kept, paths).values():
        boxes = (box for box in labels_in(sample, labels) if box.get("index") is not None)
        tracks[scene_of[sample["_id"]]] |= {_track_name(box): box["index"] for box in boxes}
    return {own: tracks[scene_of[own]] for own in replaced if scene_of[own] in tracks}


def continue_tracks(boxes: list[Document], tracks: dict[str, int]) -> None:
    """Each import numbers ids that are text afresh, so those numbers do not fit the frames that stay."""
    for box in (box for box in boxes if box.get("index") is not None):
        if (name := _track_name(box)) not in tracks:
            tracks[name] = max(tracks.values()) + 1 if box["index"] in tracks.values() else box["index"]
        if tracks[name] != box["index"]:
            box |= {"index": tracks[name], "original_id": name}


def _track_name(box: Document) -> str:
    return str(box.get("original_id") or box["index"])


def _frames(dataset: fo.Dataset, group_slice: str | None, query: Document, paths: set[str]) -> list[Document]:
    if group_slice in (dataset.group_slices or ()):
        query = query | {f"{dataset.group_field}.name": group_slice}
    elif dataset.group_field:
        query = query | {"_media_type": {"$in": list(MEDIA_3D)}}
    return list(dataset._sample_collection.find(query, list(paths)))


def _by_key(
    samples: list[Document], scene: str | None, moment: str | None, scene_map: Mapping[str, str]
) -> dict[tuple[str, Hashable], Document]:
    """By the values of these two fields. Samples without a `moment` are left out."""
    keyed = {}
    for sample in samples:
        name = dig(sample, scene) if scene else ""
        name = str(sample.get("scene") if name is None else name)
        if moment and (at := dig(sample, moment)) is not None:
            keyed[scene_map.get(name, name), at] = sample
    return keyed


def _mismatch(
    known: Mapping[tuple[str, Hashable], Document],
    wanted: Mapping[tuple[str, Hashable], Document],
    moment: str | None,
) -> str | None:
    scenes = sorted({scene for scene, _ in known})
    for (scene, at), sample in wanted.items():
        if (own := known.get((scene, at))) is None:
            if scene in scenes:
                return f"The redelivery has {moment} {at!r} of the scene {scene!r}, which the dataset lacks"
            return (
                f"The dataset has no scene {scene!r}, which the redelivery has. If it was renamed, "
                f"pass scene_map (--scene THEIRS=OURS). The dataset's scenes start with {scenes[:5]}"
            )
        files = [frame["source_file"] for frame in (own, sample) if frame.get("source_file")]
        if len({PurePath(file).stem for file in files}) > 1:
            return (
                f"In {scene!r}, {moment} {at!r} is the file {files[0]!r}, but {files[1]!r} in the redelivery"
            )
    return None


def _mistimed(
    known: Mapping[tuple[str, Hashable], Document],
    wanted: Mapping[tuple[str, Hashable], Document],
    time_field: str | None,
) -> str | None:
    """A source without frame numbers counts its own frames, so one that lacks some counts differently."""
    listed = defaultdict(set)
    for (scene, _), sample in known.items():
        if isinstance(time := dig(sample, time_field or ""), int | float):
            listed[scene].add(time)
    times = {scene: np.array(sorted(own)) for scene, own in listed.items() if len(own) > 1}
    slack = {scene: SAME_TIME_STEPS * np.diff(own).min() for scene, own in times.items()}
    for (scene, at), sample in wanted.items():
        own = known[scene, at]
        if scene not in times or (own.get("source_file") and sample.get("source_file")):
            continue
        was, now = (dig(frame, time_field or "") for frame in (own, sample))
        timed = isinstance(was, int | float) and isinstance(now, int | float)
        if timed and abs(now - was) > slack[scene] > np.abs(times[scene] - now).min():
            return (
                f"In {scene!r}, frame {at!r} is at {was}, but the redelivery has it at {now}, the time of "
                "another frame. Give both the same frame numbers, or the same timestamps"
            )
    return None
