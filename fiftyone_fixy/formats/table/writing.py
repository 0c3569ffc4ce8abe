"""One table with a row for each box, and one for each empty frame."""

import csv
import json
from collections.abc import Iterable
from functools import cache
from itertools import chain, repeat
from typing import Any

import numpy as np
import pandas as pd

from ...dataset.files import as_spreadsheet_text
from ...dataset.labels_out import LabelledFrame, LabelledScene
from ...geometry import SE3
from ..edits import SceneEdits
from ..output import Output
from ..recording import CENTRE, SIZE, covered_by
from .columns import POSE_PLACE, POSE_QUATERNION, QUATERNION, heading_for

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq", "")
_ALWAYS = ["scene", "frame", "timestamp", "track", "label", *CENTRE, *SIZE, "yaw"]

Columns = dict[str, list[Any]]


def write_table(scenes: Iterable[SceneEdits], output: Output) -> None:
    as_text = output.suffix not in (".parquet", ".pq")
    parts = [_columns(edits, as_text) for edits in scenes]
    names = list(dict.fromkeys([*_ALWAYS, *chain.from_iterable(parts)]))
    table = {
        name: list(chain.from_iterable(part.get(name) or repeat(None, len(part["scene"])) for part in parts))
        for name in names
    }
    if "confidence" in table and None in table["confidence"]:  # or those with one might be a detector's
        table["source"] = ["labels"] * len(table["scene"])
    if "qw" in table:  # scenes without tilted boxes have only their yaw so far
        for row, (w, yaw) in enumerate(zip(table["qw"], table["yaw"], strict=True)):
            if w is None and yaw is not None:
                for name, value in zip(QUATERNION, (0.0, 0.0, np.sin(yaw / 2), np.cos(yaw / 2)), strict=True):
                    table[name][row] = float(value)
    if as_text:
        # The byte-order mark tells a spreadsheet that this is UTF-8.
        with output.path("labels.csv").open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file, delimiter="\t" if output.suffix == ".tsv" else ",")
            writer.writerow(table)
            writer.writerows(zip(*table.values(), strict=True))
    else:
        typed = pd.DataFrame(table, dtype=object).convert_dtypes()
        mixed = [name for name in typed if typed[name].dtype == object]
        typed.astype(dict.fromkeys(mixed, "string")).to_parquet(output.path("labels.parquet"), index=False)


def _columns(edits: SceneEdits, as_text: bool) -> Columns:
    """Those that have a value in this scene."""
    frames = _listed_frames(edits.scene)
    text = cache(as_spreadsheet_text) if as_text else str
    of_frames: Columns = {
        "scene": [edits.scene.name] * len(frames),
        "frame": [frame.number for frame in frames],
        "timestamp": [frame.stamp for frame in frames],
        "source_file": [frame.file for frame in frames],
        "lidar": [frame.source_cloud or (frame.cloud and str(frame.cloud)) for frame in frames],
    }
    if matrices := [frame.world_from_frame.matrix for frame in frames if frame.world_from_frame]:
        poses = SE3(np.array(matrices))
        values = np.hstack([poses.translation, poses.quaternion]).T.tolist()
        of_frames |= zip(POSE_PLACE + POSE_QUATERNION, values, strict=True)
    if len(frames) > len(edits.scene.frames):
        of_frames["labelled"] = [frame.boxes is not None for frame in frames]

    boxes, tracks = [box for _, box in edits.boxes], edits.object_ids(str, str, one_class=False)
    of_boxes: Columns = {
        "track": [None if box.track is None else tracks[box] for box in boxes],
        "label": [box.label for box in boxes],
    }
    numbers = zip(*((*box.centre, *box.size, box.angles[2]) for box in boxes), strict=True)
    of_boxes |= zip([*CENTRE, *SIZE, "yaw"], map(list, numbers), strict=False)
    if any(box.is_tilted for box in boxes):
        of_boxes |= zip(QUATERNION, map(list, zip(*(b.quaternion for b in boxes), strict=True)), strict=True)
    of_boxes["confidence"] = [box.confidence for box in boxes]
    of_boxes["source_id"] = [box.source_id for box in boxes]
    for name in dict.fromkeys(chain.from_iterable(box.attributes for box in boxes)):
        cells = [box.attributes.get(name) for box in boxes]
        of_boxes[heading_for(name)] = [json.dumps(cell) if type(cell) is list else cell for cell in cells]

    sizes = np.array([len(frame.boxes or ()) for frame in frames])
    frame_of_row = np.repeat(np.arange(len(frames)), sizes.clip(1))
    has_box = sizes[frame_of_row] > 0
    box_of_row = np.where(has_box, np.cumsum(has_box) - 1, len(boxes))  # past the end is a blank
    columns = {}
    for own, rows in ((of_frames, frame_of_row), (of_boxes, box_of_row)):
        for name, cells in own.items():
            if kinds := set(map(type, cells)) - {type(None)}:
                cells = (
                    [text(cell) if type(cell) is str else cell for cell in cells] if str in kinds else cells
                )
                if as_text and own is of_frames and kinds == {float}:  # once, and not again for each box
                    cells = list(map(repr, cells))
                columns[name] = np.fromiter([*cells, None], object)[rows].tolist()
    return columns


def _listed_frames(scene: LabelledScene) -> list[LabelledFrame]:
    """The labelled ones, and the others that would be read as empty if they had no row."""
    frames = sorted([*scene.frames, *scene.unlabelled], key=lambda frame: frame.number)
    labelled = [row for row, frame in enumerate(frames) if frame.boxes is not None]
    return [frame for frame, listed in zip(frames, covered_by(labelled, len(frames)), strict=True) if listed]
