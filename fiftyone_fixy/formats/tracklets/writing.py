"""tracklet_labels.xml, as its writer would have it. A tracklet has one class and one size, and no gaps."""

import copy
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import pandas as pd

from ...dataset.cuboids import Cuboid
from ...dataset.source_copy import SUSPECT
from ..axes import Axes
from ..cvat_attributes import (
    LABEL_SPECS,
    OCCLUDED,
    TRACK,
    label_specs,
    to_text,
    travelling_attributes,
    travelling_label,
)
from ..edits import SceneEdits
from ..folder_writing import Put, delivered_file, delivered_folder, files_in, pcd_of, track_names
from ..frame_names import frame_stems
from ..output import Output
from .files import CLOUDS, FRAME_LIST, LABELS, POSE, SIZES_BY_WRITER, TIMES, load_tracklets
from .reading import EULER_ORDER, STATES, read_poses

_HEAD = '<?xml version="1.0" encoding="UTF-8" standalone="yes" ?>\n<!DOCTYPE boost_serialization>\n'
_LABELLED = 2
_NEW_POSE = dict.fromkeys(POSE, 0) | {"state": _LABELLED, "occlusion": 0, "occlusion_kf": 0, "truncation": 0}
_NEW_POSE |= dict.fromkeys(
    ["amt_occlusion", "amt_occlusion_kf", "amt_border_l", "amt_border_r", "amt_border_kf"], -1
)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")


class _Step(NamedTuple):
    frame: int  # as tracklets count them
    box: Cuboid
    delivered: Element | None
    reshaped: bool


def write_tracklets(scenes: Iterable[SceneEdits], output: Output, writer: str) -> None:
    """`writer` is whose way new scenes follow."""
    classes: set[str] = set()
    attributes: set[str] = set()
    for edits in scenes:
        zipped = edits.source is None or edits.source.notes["zipped"] or output.suffix == ".zip"
        folder = output.name_for(edits.scene.name) if zipped else delivered_folder(edits, output)
        with files_in(output, folder, zipped) as put:
            put(LABELS, _labels(edits, writer))
            if edits.source is None:
                _put_frames(edits, put, output.with_clouds)
                classes |= {label for _, box in edits.boxes for label in (box.label, travelling_label(box))}
                attributes |= {name for _, box in edits.boxes for name in travelling_attributes(box)}
            elif frame_list := delivered_file(edits, FRAME_LIST):
                put(FRAME_LIST, frame_list.read_bytes())
    if classes and output.suffix != ".zip":
        output.path(LABEL_SPECS).write_bytes(label_specs(classes, [SUSPECT, *attributes]))


def _put_frames(edits: SceneEdits, put: Put, with_clouds: bool) -> None:
    frames, stems = edits.scene.frames, frame_stems(edits.scene.frames)
    put(FRAME_LIST, "".join(f"{index} {stem}\n" for index, stem in enumerate(stems)).encode())
    times = pd.to_datetime([round(frame.time_s * 1e6) for frame in frames], unit="us")
    put(TIMES, "".join(times.strftime("%Y-%m-%d %H:%M:%S.%f000\n")).encode())
    for frame, stem in zip(frames, stems, strict=True) if with_clouds else ():
        put(f"{CLOUDS}/{stem}.pcd", pcd_of(frame))


def _labels(edits: SceneEdits, writer: str) -> bytes:
    root = Element("boost_serialization", signature="serialization::archive", version="9")
    axes, delivered = Axes(EULER_ORDER), {}
    if edits.source and (path := delivered_file(edits, LABELS)):
        if (
            not edits.added
            and len(edits.after) == len(edits.before)
            and not any(map(edits.is_changed, edits.after))
        ):
            return path.read_bytes()
        writer, axes = edits.source.notes["writer"], Axes(EULER_ORDER, edits.source.notes["y_forward"])
        index_of = {int(number): index for number, index in edits.source.notes["frames"].items()}
        delivered = {pose.source_id: pose.element for pose in read_poses(load_tracklets(path), path)}
    else:
        index_of = {frame.number: index for index, frame in enumerate(edits.scene.frames)}
    if writer != "kitti" and not axes.y_forward:
        root.set("writer", writer)

    names, tracks = track_names(edits, one_class=False), defaultdict(list)
    steps = [
        _Step(index_of[at[0]], box, delivered[at[1]], edits.is_reshaped(at))
        for at, box in edits.after.items()
    ]
    for step in steps + [_Step(index_of[frame.number], box, None, True) for frame, box in edits.added]:
        tracks[names[step.box] or step.box].append(step)
    runs = [run for track in tracks.values() for run in _runs(track)]
    # KITTI's own parser stops at attributes, so tracks are named only where they had to be split.
    named = writer != "kitti" or len(runs) > len(tracks)

    tracklets = _list(root, "tracklets", len(runs), item_version=1)
    for run in runs:
        first, item = run[0], SubElement(tracklets, "item")
        size = dict(zip(SIZES_BY_WRITER[writer], axes.size_of(first.box), strict=True))
        _set(
            item,
            {
                "objectType": travelling_label(first.box),
                **{key: size[key] for key in "hwl"},
                "first_frame": first.frame,
            },
        )
        poses = _list(item, "poses", len(run), item_version=2)
        poses.extend(_pose(step, names[step.box] if named else None, writer, axes) for step in run)
        _set(item, {"finished": 1})
    # Boost describes each class where it first occurs.
    for number, (at, version) in enumerate(
        [(".", 0), ("item", 1), ("item/poses", 0), ("item/poses/item", 2)]
    ):
        if (element := tracklets.find(at)) is not None:
            element.attrib = {"class_id": str(number), "tracking_level": "0", "version": str(version)}
    ElementTree.indent(root)
    return f"{_HEAD}{ElementTree.tostring(root, 'unicode')}\n".encode()


def _runs(track: list[_Step]) -> Iterator[list[_Step]]:
    run: list[_Step] = []
    for step in sorted(track, key=lambda step: step.frame):
        last = run[-1] if run else step._replace(frame=step.frame - 1)
        if (step.frame - 1, step.box.label, step.box.size) != (last.frame, last.box.label, last.box.size):
            yield run
            run = []
        run.append(step)
    yield run


def _pose(step: _Step, track: str | None, writer: str, axes: Axes) -> Element:
    box, attributes = step.box, travelling_attributes(step.box)
    pose = Element("item")
    if step.delivered is None:
        _set(pose, _NEW_POSE)
    else:
        pose.extend(copy.copy(child) for child in step.delivered if child.tag != "attributes")
    if step.reshaped:
        place = np.array(box.centre)
        if writer == "kitti":
            place -= box.turn.apply([0, 0, box.size[2] / 2])
        _set(pose, dict(zip(POSE, [*place.tolist(), *axes.angles_of(box)], strict=True), state=_LABELLED))
    if writer == "kitti":
        states = {tag: attributes.pop(name, attributes.pop(f"{name}_", None)) for name, tag in STATES.items()}
        _set(pose, {tag: int(state) for tag, state in states.items() if isinstance(state, int)})
    elif (occluded := attributes.pop(OCCLUDED, False)) != (pose.findtext("occlusion") in ("1", "2")):
        _set(pose, {"occlusion": int(occluded)})
    texts = {name: to_text(value) for name, value in attributes.items()} | ({TRACK: track} if track else {})
    if texts:
        listed = SubElement(pose, "attributes")
        for name, text in texts.items():
            _set(SubElement(listed, "attribute"), {"name": name, "value": text})
    return pose


def _list(parent: Element, name: str, count: int, item_version: int) -> Element:
    _set(listed := SubElement(parent, name), {"count": count, "item_version": item_version})
    return listed


def _set(parent: Element, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        child = parent.find(name)
        (SubElement(parent, name) if child is None else child).text = _NOT_XML.sub(" ", str(value))
