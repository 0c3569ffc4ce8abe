"""Small deliveries in the vendors' formats, with invented boxes."""

import json

import numpy as np
import pandas as pd
from PIL import Image

from fiftyone_fixy.sensors import write_pcd

POINTS = np.array([[20, -2, -1, 0.5], [5, 5, -1.7, 0.25]], np.float32)
LENS = [500.0, 0, 32, 0, 500.0, 24, 0, 0, 1]
AHEAD = [0, -1, 0, 0, 0, 0, -1, 0, 1, 0, 0, 0]  # a camera at the lidar that looks along its x
START_NS = 1_600_000_000_000_000_000
CAR, WALKER = "a" * 32, "b" * 32


def save_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    save_json(path, content)


def save_image(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (64, 48)).save(path)


def save_cloud(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_pcd(path, POINTS)


def xyz(*values):
    return dict(zip("xyz", values, strict=True))


def episode(project, name="drive", images=True):
    """Three frames at 5 Hz. A car heads along x in all of them, and a tilted walker is in the first."""

    def figure(key, owner, position, rotation, dimensions):
        geometry = {"position": xyz(*position), "rotation": xyz(*rotation), "dimensions": xyz(*dimensions)}
        kind = {"geometryType": "cuboid_3d", "labelerLogin": "vendor-1"}
        return {"key": key * 32, "objectKey": owner, "geometry": geometry, **kind}

    frames = [
        {"index": n, "figures": [figure(str(n), CAR, (20 + n, 0, 0), (0, 0, -np.pi / 2), (1.8, 4.4, 1.5))]}
        for n in range(3)
    ]
    frames[0]["figures"].append(figure("7", WALKER, (8, 3, 0), (0.1, -0.05, 1), (0.6, 0.7, 1.7)))
    frames[1]["figures"].append(
        {"key": "8" * 32, "objectKey": WALKER, "geometryType": "point_cloud", "geometry": {"indices": [1]}}
    )
    tags = [{"name": "paint colour", "value": "red"}, {"name": "occluded", "frameRange": [1, 2]}]
    objects = [
        {"key": CAR, "classTitle": "car", "tags": tags},
        {"key": WALKER, "classTitle": "pedestrian", "tags": [{"name": "label", "value": 3}]},
    ]
    folder, clouds = project / name, [f"top_{START_NS + n * 200_000_000}" for n in range(3)]
    whole = {"description": "", "key": "e" * 32, "tags": [], "framesCount": 3}
    save_json(folder / "annotation.json", whole | {"objects": objects, "frames": frames})
    save_json(folder / "frame_pointcloud_map.json", {n: f"{cloud}.pcd" for n, cloud in enumerate(clouds)})
    classes = [{"title": title, "shape": "any", "color": "#102030"} for title in ("car", "pedestrian")]
    kinds = {"paint colour": "any_string", "occluded": "none", "label": "any_number"}
    tags = [{"name": tag, "value_type": kind, "color": "#102030"} for tag, kind in kinds.items()]
    save_json(
        project / "meta.json", {"classes": classes, "tags": tags, "projectType": "point_cloud_episodes"}
    )
    for cloud in clouds:
        save_cloud(folder / "pointcloud" / f"{cloud}.pcd")
        if images:
            save_image(image := folder / "related_images" / f"{cloud}_pcd" / "front.png")
            meta = {"deviceId": "FRONT", "sensorsData": {"extrinsicMatrix": AHEAD, "intrinsicMatrix": LENS}}
            save_json(image.with_suffix(".png.json"), {"name": image.name, "meta": meta})
    return project


def named(**values):
    return [{"name": name, "val": value} for name, value in values.items()]


def openlabel(path):
    """Frames 5 to 7. The vehicle drives along x with a lidar 2 m up, past a parked car and a sign."""
    camera = np.linalg.inv(np.vstack([np.reshape(AHEAD, (3, 4)), [0, 0, 0, 1]])).ravel().tolist()
    systems = {
        "odom": {"type": "scene_cs", "parent": ""},
        "ego": {"type": "local_cs", "parent": "odom"},
        "top": {"type": "sensor_cs", "parent": "ego", "pose_wrt_parent": shifted(0, 0, 2)},
        "front": {"type": "sensor_cs", "parent": "top", "pose_wrt_parent": {"matrix4x4": camera}},
    }
    lens = {"camera_matrix": [500, 0, 32, 0, 0, 500, 24, 0, 0, 0, 1, 0], "width_px": 64, "height_px": 48}
    lens["distortion_coeffs"] = [0.1, 0, 0, 0, 0]
    streams = {
        "top": {"type": "lidar"},
        "front": {"type": "camera", "stream_properties": {"intrinsics_pinhole": lens}},
    }
    sign = {"name": "box", "val": [30, 5, 1, 0, 0, 0.5, 0.2, 1, 2], "coordinate_system": "odom"}
    objects = {
        "4": {"name": "car4", "type": "car", "object_data": {"text": named(colour="red")}},
        "9": {"name": "sign9", "type": "sign", "object_data": {"cuboid": [sign]}},
    }
    objects["9"]["frame_intervals"] = [{"frame_start": 5, "frame_end": 6}]
    frames = {}
    for step, number in enumerate((5, 6, 7)):
        cuboid = {
            "name": "box",
            "val": [20 - step, 0, -1, 0, 0, 0, 1, 4.4, 1.8, 1.5],
            "coordinate_system": "top",
        }
        cuboid["attributes"] = {"num": named(occlusion=step / 2)}
        data = {"cuboid": [cuboid], "boolean": named(parked=True)}
        data["bbox"] = [{"name": "seen", "val": [32, 24, 16, 12], "coordinate_system": "front"}]
        moved = {"src": "ego", "dst": "odom", "transform_src_to_dst": shifted(step, 0, 0)}
        files = {"top": {"uri": f"/top/{number}.pcd"}, "front": {"uri": f"front/{number}.png"}}
        properties = {"timestamp": START_NS // 1000 + step * 100_000, "streams": files}
        properties["transforms"] = {"ego_to_odom": moved}
        frames[str(number)] = {"frame_properties": properties, "objects": {"4": {"object_data": data}}}
        save_cloud(path.parent / "top" / f"{number}.pcd")
        save_image(path.parent / "front" / f"{number}.png")
    metadata = {"schema_version": "1.0.0", "annotator": "vendor-2"}
    content = {"metadata": metadata, "coordinate_systems": systems, "streams": streams, "objects": objects}
    return save_json(path, {"openlabel": content | {"frames": frames}})


def shifted(*translation):
    return {"quaternion": [0, 0, 0, 1], "translation": list(translation)}


def argoverse_log(log):
    """Two sweeps at 10 m/s along x. The camera fires 20 ms after the first."""

    def save(name, **columns):
        (log / name).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(columns).to_feather(log / name)

    stamps, still = [START_NS + 1, START_NS + 100_000_001], {"qw": 1.0, "qx": 0.0, "qy": 0.0, "qz": 0.0}
    size = {"length_m": 4.4, "width_m": 1.8, "height_m": 1.5, "num_interior_pts": 7}
    car = {"track_uuid": "u-1", "category": "BUS", "tx_m": [20.0, 19.0], "ty_m": 0.0, "tz_m": 1.0}
    save("annotations.feather", timestamp_ns=stamps, **car, **size, **still)
    save("city_SE3_egovehicle.feather", timestamp_ns=stamps, tx_m=[100.0, 101.0], ty_m=0.0, tz_m=0.0, **still)
    save(
        f"sensors/lidar/{stamps[0]}.feather", **dict(zip(["x", "y", "z", "intensity"], POINTS.T, strict=True))
    )
    turns = {"qw": [1, 0.5], "qx": [0, -0.5], "qy": [0, 0.5], "qz": [0, -0.5]}
    places = {"tx_m": [1.5, 0], "ty_m": 0.0, "tz_m": [1.75, 1]}
    save("calibration/egovehicle_SE3_sensor.feather", sensor_name=["up_lidar", "ring"], **turns, **places)
    lens = {"fx_px": 500.0, "fy_px": 500.0, "cx_px": 32.0, "cy_px": 24.0, "width_px": 64, "height_px": 48}
    save("calibration/intrinsics.feather", sensor_name=["ring"], **lens)
    save_image(log / f"sensors/cameras/ring/{stamps[0] + 20_000_000}.jpg")
    return log


# The camera is 0.3 m ahead of the lidar, and P2's own centre 0.06 m to the left of that.
CALIBRATION = """P2: 700 0 600 42 0 700 180 0 0 0 1 0
R_rect 1 0 0 0 1 0 0 0 1
Tr_velo_cam 0 -1 0 0 0 0 -1 0 1 0 0 -0.3
Tr_imu_velo 1 0 0 -0.8 0 1 0 0 0 0 1 -0.5
"""
LABELS = """0 -1 DontCare -1 -1 -10 100 100 400 300 -1000 -1000 -1000 -10 -1 -1 -1
0 4 Car 0 1 0 600 170 720 240 1.5 1.8 4.4 2 1.7 20 0
2 4 Car 0 0 0 600 170 720 240 1.5 1.8 4.4 2 1.7 18 -1.5707963
"""
# Heading north, at 1e-5 degrees (1.113 m) a frame.
OXTS = "".join(f"{49 + 1e-5 * frame:.5f} 8.4 110 0 0 1.5707963{' 0' * 24}\n" for frame in range(4))


def kitti_sequence(root):
    for folder, text in {"calib": CALIBRATION, "label_02": LABELS, "oxts": OXTS}.items():
        (root / "training" / folder).mkdir(parents=True)
        (root / "training" / folder / "0003.txt").write_text(text)
    (root / "training/velodyne/0003").mkdir(parents=True)
    POINTS.tofile(root / "training/velodyne/0003/000001.bin")
    return root


def turned(degrees):
    return [np.cos(np.radians(degrees / 2)), 0, 0, np.sin(np.radians(degrees / 2))]


# The ego faces north, and its lidar's x points to the right: east. The car heads north.
BOX = {"translation": [103, 220, 1], "size": [1.8, 4.4, 1.5], "rotation": turned(90)}


def sweep(sample, mount="top", key=True, name="a"):
    tokens = {"sample_token": sample, "ego_pose_token": sample, "calibrated_sensor_token": mount}
    return {"token": f"{sample}{mount}{key}", "is_key_frame": key, "filename": f"lidar/{name}.bin", **tokens}


def nuscenes_tables(root):
    mount = {"translation": [1, 0, 2], "rotation": turned(-90)}
    tables = {
        "scene": [{"token": "A", "name": "scene-1"}, {"token": "B", "name": "scene-2"}],
        "sample": [
            {"token": "s2", "scene_token": "A", "timestamp": 1532402928000000},
            {"token": "s1", "scene_token": "A", "timestamp": 1532402927500000},
            {"token": "s3", "scene_token": "B", "timestamp": 1532403000000000},
        ],
        "sensor": [{"token": "L", "channel": "LIDAR_TOP"}, {"token": "C", "channel": "CAM_FRONT"}],
        "calibrated_sensor": [
            {"token": "top", "sensor_token": "L", **mount},
            {"token": "cam", "sensor_token": "C", **mount},
        ],
        "sample_data": [
            *(sweep(sample, name=sample) for sample in ("s1", "s2", "s3")),
            sweep("s1", mount="cam"),
            sweep("s1", key=False),
        ],
        "ego_pose": [
            {"token": sample, "translation": [100, north, 0], "rotation": turned(90)}
            for sample, north in [("s1", 200), ("s2", 205), ("s3", 0)]
        ],
        "category": [{"token": "c", "name": "vehicle.car"}],
        "instance": [{"token": "i", "category_token": "c"}],
        "sample_annotation": [
            {"token": f"a{sample}", "sample_token": sample, "instance_token": "i", "num_lidar_pts": 9, **BOX}
            for sample in ("s1", "s2")
        ],
    }
    (root / "train_data").mkdir(parents=True)
    for name, records in tables.items():
        (root / "train_data" / f"{name}.json").write_text(json.dumps(records, indent=1))
    return root


def kitti_objects(root):
    """The object benchmark's layout: a frame with a DontCare region and a car, and an empty one."""
    rows = "".join(line.split(" ", 2)[2] + "\n" for line in LABELS.splitlines()[:2])
    for name, labels in {"000007": rows, "000008": ""}.items():
        for folder, text in {"calib": CALIBRATION, "label_2": labels}.items():
            (root / folder).mkdir(parents=True, exist_ok=True)
            (root / folder / f"{name}.txt").write_text(text)
    save_image(root / "image_2/000007.png")
    return root
