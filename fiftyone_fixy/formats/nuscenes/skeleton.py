"""The records that a scene needs in nuScenes tables before it can have annotations."""

import uuid

import numpy as np

from ...dataset.files import file_name
from ...geometry import SE3
from ..edits import SceneEdits
from ..json_files import Json
from ..output import Output, write_sweep
from ..paths import cloud_stem
from .reading import FLOATS_PER_POINT

TABLES = ["attribute", "calibrated_sensor", "category", "ego_pose", "instance", "log", "map", "sample"]
TABLES += ["sample_annotation", "sample_data", "scene", "sensor", "visibility"]
_CHANNEL = "LIDAR_TOP"

Tables = dict[str, list[Json]]


def named_token(table: str, name: str) -> str:
    return uuid.uuid5(uuid.NAMESPACE_OID, repr((table, name))).hex


def pose_records(poses: SE3) -> list[Json]:
    pairs = zip(poses.translation.tolist(), np.roll(poses.quaternion, 1, axis=1).tolist(), strict=True)
    return [{"translation": translation, "rotation": rotation} for translation, rotation in pairs]


def link(records: list[Json]) -> tuple[str, str]:
    """Chains them in this order, and returns the first and the last token."""
    tokens = ["", *(record["token"] for record in records), ""]
    for record, before, after in zip(records, tokens, tokens[2:], strict=False):
        record |= {"prev": before, "next": after}
    return tokens[1], tokens[-2]


def new_scene(edits: SceneEdits, tables: Tables, poses: SE3, output: Output) -> dict[int, str]:
    """Adds a scene whose vehicle is its lidar. Returns the samples' tokens by frame number."""
    sensor, mount, log = (named_token(table, _CHANNEL) for table in ("sensor", "calibrated_sensor", "log"))
    if not tables["sensor"]:
        tables["sensor"].append({"token": sensor, "channel": _CHANNEL, "modality": "lidar"})
        placed = {"sensor_token": sensor, **pose_records(SE3(np.eye(4)[None]))[0], "camera_intrinsic": []}
        tables["calibrated_sensor"].append({"token": mount, **placed})
        tables["log"].append(
            {"token": log} | dict.fromkeys(["logfile", "vehicle", "date_captured", "location"], "")
        )
        unmapped = {"log_tokens": [log], "category": "semantic_prior", "filename": ""}
        tables["map"].append({"token": named_token("map", _CHANNEL), **unmapped})

    samples: dict[int, Json] = {}
    scene, sweeps = edits.new_id("scene").hex, []
    folder, stems = f"samples/{_CHANNEL}/{output.name_for(edits.scene.name)}", set()
    for frame, pose in zip(edits.scene.frames, pose_records(poses), strict=True):
        sample, sweep = (edits.new_id(table, frame.number).hex for table in ("sample", "sample_data"))
        time = {"timestamp": round(frame.time_s * 1e6)}
        samples[frame.number] = {"token": sample, **time, "scene_token": scene}
        tables["ego_pose"].append({"token": sweep, **time, **pose})
        tokens = {"sample_token": sample, "ego_pose_token": sweep, "calibrated_sensor_token": mount}
        stem = file_name(cloud_stem(frame.file_name or sweep))
        stems.add(stem := sweep if stem in stems else stem)
        file = f"{folder}/{stem}.pcd.bin"  # the devkit opens no other kind
        write_sweep(frame, output, file, FLOATS_PER_POINT)
        kind = {"fileformat": "pcd", "is_key_frame": True, "height": 0, "width": 0}
        sweeps.append({"token": sweep, **tokens, **time, **kind, "filename": file})
    link(sweeps)
    first, last = link(list(samples.values()))
    ends = {"nbr_samples": len(samples), "first_sample_token": first, "last_sample_token": last}
    tables["scene"].append(
        {"token": scene, "log_token": log, **ends, "name": edits.scene.name, "description": ""}
    )
    tables["sample"] += samples.values()
    tables["sample_data"] += sweeps
    return {number: record["token"] for number, record in samples.items()}
