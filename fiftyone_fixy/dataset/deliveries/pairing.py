"""Which of a dataset's frames and boxes a redelivery's stand for."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from pathlib import PurePath

import fiftyone as fo
import numpy as np
from bson import ObjectId
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ...errors import FixyError, Message, pass_option
from ...sensors import cloud_files
from ..reading import Layout
from ..reading.identities import Identities
from ..reading.schema import MEDIA_3D
from ..reading.values import Document, column, dig, vectors
from ..review.rewriting import labels_in, read_samples

SAME_OBJECT_M = 2.0  # a box that moved further counts as another
OTHER_ID_M = 0.5  # what a different track id adds to the distance, which tells twins apart
SAME_TIME_STEPS = 0.25
_MOST_FRAMES = 1_000_000  # a file with a higher number is named for its time
_FILE = "file"  # in place of a field: the stem of the frame's cloud


def pair_frames(
    dataset: fo.Dataset, layout: Layout, source: fo.Dataset, field: str, scene_map: Mapping[str, str]
) -> dict[ObjectId, ObjectId]:
    """For each labelled sample of the source, the dataset's: by scene and file, frame number or time."""
    keys = [(layout.scene_field, "frame"), (layout.scene_field, layout.time_field), (None, "filepath")]
    paths = {path for key in keys for path in key if path} | {"source_file"}
    ours = _frames(dataset, layout.group_slice, {}, paths)
    theirs = _frames(source, layout.group_slice, {field: {"$ne": None}}, paths | {"scene"})
    if not theirs:
        raise FixyError(f"The redelivery has no 3D frames with labels in {field!r}")
    if paired := _by_file(ours, theirs, layout.scene_field, scene_map):
        return paired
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


def take_over_ids(
    boxes: list[Document], earlier: list[Document], id_attr: str | None, tracks_too: bool
) -> None:
    """Gives each box the id of its earlier self, so that verdicts and findings still name it."""
    # A clone's boxes have those ids already.
    taken = {box.get("_id") for box in boxes} & {box.get("_id") for box in earlier}
    new, old = ([box for box in listed if box.get("_id") not in taken] for listed in (boxes, earlier))
    if not (new and old):
        return
    names = ["original_id", *(name for name in Identities.attributes(id_attr) if name != "instance")]
    places, old_places = (vectors(column(listed, "location"), 3)[:, :2] for listed in (new, old))
    ids, old_ids = (np.array([str([*map(box.get, names)]) for box in listed]) for listed in (new, old))
    apart = cdist(places, old_places) + OTHER_ID_M * (ids[:, None] != old_ids)
    for i, j in zip(*linear_sum_assignment(np.fmin(apart, SAME_OBJECT_M)), strict=True):
        if apart[i, j] < SAME_OBJECT_M:
            inherited = old[j].keys() & {"_id", *(("instance", *names) if tracks_too else ())}
            new[i] |= {name: old[j][name] for name in inherited}


def untracked_frames(source: fo.Dataset, field: str, layout: Layout) -> set[ObjectId]:
    """The samples of scenes without a single track id, as some tools' formats leave them."""
    names = [name for name in Identities.attributes(layout.id_attr) if name != "instance"]
    has_id = [{f"{field}.detections": {"$elemMatch": {name: {"$nin": [None, -1, ""]}}}} for name in names]
    scene_field = (
        layout.scene_field if layout.scene_field and source.has_field(layout.scene_field) else "scene"
    )
    tracked = source._sample_collection.distinct(scene_field, {"$or": has_id})
    query = {scene_field: {"$nin": [*tracked, None]}}
    return {sample["_id"] for sample in source._sample_collection.find(query, ["_id"])}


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


def file_stem(name: str) -> str:
    """A cloud's name as any tool keeps it. A spreadsheet saves 0007 as 7, and macOS respells accents."""
    name = PurePath(name.replace("\\", "/")).name
    for suffix in (".bin", ".pcd", ".ply", ".feather", ".npy"):
        name = name.removesuffix(suffix)
    return str(int(name)) if name.isdecimal() else unicodedata.normalize("NFC", name)


def _track_name(box: Document) -> str:
    return str(box.get("original_id") or box["index"])


def _frames(dataset: fo.Dataset, group_slice: str | None, query: Document, paths: set[str]) -> list[Document]:
    if group_slice in (dataset.group_slices or ()):
        query = query | {f"{dataset.group_field}.name": group_slice}
    elif dataset.group_field:
        query = query | {"_media_type": {"$in": list(MEDIA_3D)}}
    return list(dataset._sample_collection.find(query, list(paths)))


def _by_file(
    ours: list[Document], theirs: list[Document], scene: str | None, scene_map: Mapping[str, str]
) -> dict[ObjectId, ObjectId] | None:
    """Labelling tools number frames anew and name scenes after their tasks, but keep the clouds' names."""
    if not all(sample.get("source_file") for sample in theirs):
        return None
    for sample in (*ours, *theirs):
        names = [sample["source_file"]] if sample.get("source_file") else cloud_files(sample["filepath"])
        sample[_FILE] = file_stem(str(names[0])) if len(names) == 1 else None
    known, wanted = _by_key(ours, scene, _FILE, {}), _by_key(theirs, scene, _FILE, scene_map)
    if len(known) < sum(sample[_FILE] is not None for sample in ours) or len(wanted) < len(theirs):
        return None
    holders, stems = defaultdict(set), defaultdict(list)
    for name, stem in known:
        holders[stem].add(name)
    for name, stem in wanted:
        stems[name].append(stem)
    scenes, paired = {name for name, _ in known}, dict[ObjectId, ObjectId]()
    for name, own in stems.items():
        candidates = set.intersection(*(holders[stem] for stem in own))
        counters = all(
            stem.isdecimal() and int(stem) < _MOST_FRAMES for stem in map(str, own)
        )  # any drive has those
        if name in scenes or (counters and len(scenes) > 1):
            candidates &= {name}
        if len(candidates) != 1:
            return None
        (meant,) = candidates
        paired |= {wanted[name, stem]["_id"]: known[meant, stem]["_id"] for stem in own}
    return paired if len(set(paired.values())) == len(paired) else None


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
            return Message(
                f"The dataset has no scene {scene!r}, which the redelivery has. If it was renamed, ",
                pass_option("scene_map"),
                f". The dataset's scenes start with {scenes[:5]}",
            )
        files = [frame["source_file"] for frame in (own, sample) if frame.get("source_file")]
        if len(set(map(file_stem, files))) > 1:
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
