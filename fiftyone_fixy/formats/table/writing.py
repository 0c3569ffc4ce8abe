"""One table with a row for each box, and one for each empty frame."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from ...dataset.files import as_spreadsheet_text
from ..edits import SceneEdits
from ..output import Output
from ..recording import CENTRE, SIZE
from .columns import POSE_PLACE, POSE_QUATERNION, QUATERNION, heading_for

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq", "")
_ALWAYS = ["scene", "frame", "timestamp", "track", "label", *CENTRE, *SIZE, "yaw"]


def write_table(scenes: Iterable[SceneEdits], output: Output) -> None:
    table = pd.concat([pd.DataFrame(list(_rows(edits)), dtype=object) for edits in scenes], ignore_index=True)
    filled = [name for name in table if name not in _ALWAYS and table[name].notna().any()]
    table = table.reindex(columns=_ALWAYS + filled)
    if "qw" in table and not table[QUATERNION[:2]].fillna(0).any(axis=None):  # the yaw says it all
        table = table.drop(columns=QUATERNION)
    if output.suffix in (".parquet", ".pq"):
        typed = table.convert_dtypes()
        mixed = [name for name in typed if typed[name].dtype == object]
        typed.astype(dict.fromkeys(mixed, "string")).to_parquet(output.path("labels.parquet"), index=False)
    else:
        table = table.astype(object).apply(
            lambda cells: pd.Series(map(as_spreadsheet_text, cells), dtype=object)
        )
        # The byte-order mark tells a spreadsheet that this is UTF-8.
        options = {"sep": "\t" if output.suffix == ".tsv" else ",", "encoding": "utf-8-sig", "index": False}
        table.to_csv(output.path("labels.csv"), lineterminator="\r\n", **options)


def _rows(edits: SceneEdits) -> Iterator[dict[str, Any]]:
    tracks = edits.object_ids(str, str, one_class=False)
    for frame in edits.scene.frames:
        shared: dict[str, Any] = {"scene": edits.scene.name, "frame": frame.number, "timestamp": frame.stamp}
        shared |= {"source_file": frame.file, "lidar": frame.cloud and str(frame.cloud)}
        if pose := frame.world_from_frame:
            values = [*pose.translation.tolist(), *pose.quaternion.tolist()]
            shared |= dict(zip(POSE_PLACE + POSE_QUATERNION, values, strict=True))
        if not frame.boxes:
            yield shared
        for box in frame.boxes or ():
            track = None if box.track is None else tracks[box]
            row = {"track": track, "label": box.label, "yaw": box.angles[2]}
            row |= zip([*CENTRE, *SIZE], [*box.centre, *box.size], strict=True)
            row |= zip(QUATERNION, box.turn.as_quat().tolist(), strict=True)
            row |= {"confidence": box.confidence, "source_id": box.source_id}
            for name, value in box.attributes.items():
                row[heading_for(name)] = json.dumps(value) if isinstance(value, list) else value
            yield shared | row
