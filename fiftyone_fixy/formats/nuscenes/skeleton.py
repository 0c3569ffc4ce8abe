"""The records that a scene needs in nuScenes tables before it can have annotations."""

import uuid

import numpy as np

from ...geometry import SE3
from ..edits import SceneEdits
from ..json_files import Json

TABLES = ["attribute", "calibrated_sensor", "category", "ego_pose", "instance", "log", "map", "sample"]
TABLES += ["sample_annotation", "sample_data", "scene", "sensor", "visibility"]
_CHANNEL = "LIDAR_TOP"

Tables = dict[str, list[Json]]


def named_token(table: str, name: str) -> str:
    return uuid.uuid5(uuid.NAMESPACE_OID, repr((table, name))).hex


def pose_record(pose: SE3) -> Json:
    return {"translation": pose.translation.tolist(), "rotation": np.roll(pose.quaternion, 1).tolist()}


def link(records: list[Json]) -> tuple[str, str]:
    """Chains them in this order, and returns the first and the last token."""
    tokens = ["", *(record["token"] for record in records), ""]
    for record, before, after in zip(records, tokens, tokens[2:], strict=False):
        record |= {"prev": before, "next": after}
    return tokens[1], tokens[-2]


def new_scene(edits: SceneEdits, tables: Tables) -> dict[int, str]:
    """Adds a scene whose vehicle is its lidar. Returns the samples' tokens by frame number."""
    sensor, mount, log = (named_token(table, _CHANNEL) for table in ("sensor", "calibrated_sensor", "log"))
    if not tables["sensor"]:
        tables["sensor"].append({"token": sensor, "channel": _CHANNEL, "modality": "lidar"})
        placed = {"sensor_token": sensor, **pose_record(SE3.identity()), "camera_intrinsic": []}
        tables["calibrated_sensor"].append({"token": mount, **placed})
        tables["log"].append(
            {"token": log} | dict.fromkeys(["logfile", "vehicle", "date_captured", "location"], "")
        )
        unmapped = {"log_tokens": [log], "category": "semantic_prior", "filename": ""}
        tables["map"].append({"token": named_token("map", _CHANNEL), **unmapped})

    samples: dict[int, Json] = {}
    scene, sweeps = edits.new_id("scene").hex, []
    for frame in edits.scene.frames:
        sample, sweep = (edits.new_id(table, frame.number).hex for table in ("sample", "sample_data"))
        time = {"timestamp": round(frame.time_s * 1e6)}
        samples[frame.number] = {"token": sample, **time, "scene_token": scene}
        tables["ego_pose"].append(
            {"token": sweep, **time, **pose_record(frame.world_from_frame or SE3.identity())}
        )
        tokens = {"sample_token": sample, "ego_pose_token": sweep, "calibrated_sensor_token": mount}
        file = f"samples/{_CHANNEL}/{frame.file_name or f'{sweep}.pcd.bin'}"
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
