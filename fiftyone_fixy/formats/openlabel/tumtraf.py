"""TUMTraf's files, to and from the standard's form.

Each holds one frame. An object's class is in its data, its cuboid is no list, and the frame names its
sensors' files in properties of its own.
"""

import copy
from pathlib import PurePath

import numpy as np

from ...errors import FixyError
from ..json_files import Json, finite

_CLOUD, _IMAGES = "point_cloud_file_name", "image_file_names"
_OF_THE_OBJECT = ("name", "type")


def is_tumtraf(content: Json) -> bool:
    frames = list((content["openlabel"].get("frames") or {}).values())
    if len(frames) != 1 or content["openlabel"].get("objects"):
        return False
    typed = ("type" in entry.get("object_data", ()) for entry in (frames[0].get("objects") or {}).values())
    return any(typed) or _CLOUD in (frames[0].get("frame_properties") or {})


def to_standard(content: Json, number: int | None) -> Json:
    root = copy.deepcopy(content["openlabel"])
    ((own_number, frame),) = root["frames"].items()
    root |= {"frames": {own_number if number is None else str(number): frame}, "objects": {}}
    for uid, entry in (frame.get("objects") or {}).items():
        data = entry["object_data"]
        root["objects"][uid] = {"name": data.pop("name", uid), "type": data.pop("type")}
        for kind in [kind for kind in data if isinstance(data[kind], dict)]:
            data[kind] = [data[kind]]

    systems, streams = root.get("coordinate_systems") or {}, root.setdefault("streams", {})
    properties = frame.setdefault("frame_properties", {})
    cloud = properties.get(_CLOUD) or next(iter(properties.get(f"{_CLOUD}s") or ()), "")
    lidar = max((name for name in systems if name in cloud), key=len, default="lidar")
    streams.setdefault(lidar, {"type": "lidar"})
    properties["streams"] = {lidar: {"uri": cloud}}
    for name in (name for name in streams if streams[name].get("type") == "camera"):
        images = (file for file in properties.get(_IMAGES) or () if PurePath(file).stem.endswith(name))
        properties["streams"][name] = {"uri": next(images, None)}
        if "matrix4x4" in (mount := systems.get(name, {}).get("pose_wrt_parent") or {}):
            mount["matrix4x4"] = _upright(mount["matrix4x4"])
    # The frame's transforms are the mounts again, but written from the parent to the child.
    properties["transforms"] = {
        name: {"src": name, "dst": system["parent"], "transform_src_to_dst": system["pose_wrt_parent"]}
        for name, system in systems.items()
        if system.get("pose_wrt_parent") and systems.get(system.get("parent"), {}).get("type") == "scene_cs"
    }
    return content | {"openlabel": root}


def from_standard(content: Json, delivered: Json) -> Json:
    """The delivered file with the edited objects."""
    ((number, frame),), (edited,) = (
        delivered["openlabel"]["frames"].items(),
        content["openlabel"]["frames"].values(),
    )
    before, objects = frame.get("objects") or {}, {}
    for uid, entry in (edited.get("objects") or {}).items():
        data = {key: content["openlabel"]["objects"][uid][key] for key in _OF_THE_OBJECT} | entry[
            "object_data"
        ]
        was = before.get(uid, {}).get("object_data", {})
        data |= {
            kind: data[kind][0]
            for kind in was
            if isinstance(was[kind], dict) and len(data.get(kind, ())) == 1
        }
        if isinstance(cuboids := data.get("cuboid"), list) and not isinstance(was.get("cuboid"), list):
            if len(cuboids) > 1:
                raise FixyError(
                    f"Frame {number} has the id {uid} twice, and TUMTraf's files cannot hold that"
                )
            lists = {"text": [], "num": []} | cuboids[0].get("attributes", {})
            data["cuboid"] = {"name": "shape3D", "val": cuboids[0]["val"], "attributes": lists}
        objects[uid] = entry | {"object_data": data}
    frames = {number: frame | {"objects": objects} if objects or before else frame}
    return delivered | {"openlabel": delivered["openlabel"] | {"frames": frames}}


def _upright(values: list[float]) -> list[float]:
    """A camera's pose is written either way round. The right way has its image's y pointing down."""
    matrix = finite(values, 16).reshape(4, 4)
    return values if matrix[2, 1] <= matrix[1, 2] else np.linalg.inv(matrix).ravel().tolist()
