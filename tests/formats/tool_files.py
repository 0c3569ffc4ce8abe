"""Small scenes as labelling tools save them, with invented boxes: two cars and a walker."""

import uuid
import zipfile

import numpy as np
from deliveries import AHEAD, LENS, save_cloud, save_image, save_json, xyz

from fiftyone_fixy.sensors import write_pcd

CAR_SIZE, FRAMES = (4.4, 1.8, 1.5), 3


def boxes_in(frame):
    """Each as its track, class, centre, angles and size."""
    cars = [(4 + n, "car", (10.0 + frame, 4.0 + 6 * n, -1.0), (0.0, 0.0, 0.5), CAR_SIZE) for n in range(2)]
    return cars + [(9, "walker", (8.0, -3.0, -0.8), (0.1, -0.05, 1.0), (0.6, 0.7, 1.7))] * (frame == 0)


def psr(centre, angles, size, size_key):
    return {"position": xyz(*centre), "rotation": xyz(*angles), size_key: xyz(*size)}


def sustech_scene(root):
    """Frames 10, 15 and 20 are labelled, and 25 is not."""
    for frame in range(FRAMES + 1):
        stem = f"{10 + 5 * frame:06}"
        save_cloud(root / "lidar" / f"{stem}.pcd")
        save_image(root / "camera/front" / f"{stem}.jpg")
        records = [
            {"psr": psr(*shape, "scale"), "obj_type": label, "obj_id": str(track), "obj_attr": "parked"}
            | {"annotator": "i"}
            for track, label, *shape in boxes_in(frame)
        ]
        if frame < FRAMES:
            save_json(root / "label" / f"{stem}.json", {"objs": records} if frame else records)
    save_json(root / "calib/camera/front.json", {"extrinsic": [*AHEAD, 0, 0, 0, 1], "intrinsic": LENS})
    return root


def pcdet_folder(root, frames=FRAMES):
    for name in ("labels", "points"):
        (root / name).mkdir(parents=True)
    for frame in range(frames):
        rows = [[*centre, *size, angles[2], label] for _, label, centre, angles, size in boxes_in(frame)]
        (root / f"labels/{frame:06}.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
        np.save(root / f"points/{frame:06}.npy", np.ones((5, 4), "f4"))
    return root


def cloud_project(root, by_cvat=True, tracks=True):
    """As CVAT's server writes it, which keys a lone shape by its place in the frame, or as Supervisely."""

    def key(*parts):
        made = uuid.uuid5(uuid.NAMESPACE_OID, repr(parts))
        return str(made) if by_cvat else made.hex

    ids = {"tags": {}, "objects": {}, "figures": {}, "videos": {}}
    for frame in range(FRAMES):
        listed = [{"name": "labels", "value": []}] * by_cvat
        content = {"key": key(frame), "tags": listed, "objects": [], "figures": []}
        for place, (track, label, centre, angles, size) in enumerate(boxes_in(frame)):
            number, tags = track if tracks else place, {"colour": "red"}
            if by_cvat:
                tags |= {"occluded": "false"} | ({"keyframe": str(frame != 1).lower()} if tracks else {})
            else:
                angles, size = (0, 0, angles[2] - np.pi / 2), (size[1], size[0], size[2])
            owner = {"key": key("object", number), "classTitle": label}
            content["objects"].append(owner | {"tags": [{"name": k, "value": v} for k, v in tags.items()]})
            figure = {"key": key(frame, place), "objectKey": owner["key"], "geometryType": "cuboid_3d"}
            content["figures"].append(figure | {"geometry": psr(centre, angles, size, "dimensions")})
            ids["objects"][owner["key"]], ids["figures"][figure["key"]] = number, len(ids["figures"])
        ids["videos"][content["key"]] = frame
        save_json(root / f"ds0/ann/{frame:06}.pcd.json", content)
        save_cloud(root / f"ds0/pointcloud/{frame:06}.pcd")
    classes = [{"title": title, "shape": "cuboid_3d", "color": "#102030"} for title in ("car", "walker")]
    tags = [{"name": name, "value_type": "any_string"} for name in ("colour", "occluded", "keyframe")]
    save_json(root / "meta.json", {"classes": classes, "tags": tags, "projectType": "point_clouds"})
    save_json(root / "key_id_map.json", ids)
    return root


def xml(**children):
    return "".join(f"<{name}>{value}</{name}>\n" for name, value in children.items())


def tracklet_folder(root, writer, points=False, tracks=True):
    """The cars alone. With `points`, each has some near its front and its back."""
    letters, items = {"kitti": "lwh", "cvat": "whl", "datumaro": "hwl"}[writer], []
    for car in range(2):
        poses = []
        for frame in range(FRAMES):
            x, y, z = boxes_in(frame)[car][2]
            place = {"tx": x, "ty": y, "tz": z - 0.75 * (writer == "kitti"), "rx": 0, "ry": 0, "rz": 0.5}
            poses.append(xml(item=xml(**place, state=1, occlusion=frame % 2, truncation=0)))
        size = dict(sorted(zip(letters, CAR_SIZE, strict=True)))
        for first, run in [(0, poses)] if tracks else enumerate([pose] for pose in poses):
            listed = xml(count=len(run)) + "".join(run)
            items.append(xml(item=xml(objectType="car", **size, first_frame=first, poses=listed)))
    (root / "velodyne_points/data").mkdir(parents=True)
    head = '<?xml version="1.0" standalone="true"?>\n<!DOCTYPE boost_serialization>\n'
    body = xml(boost_serialization=xml(tracklets=xml(count=len(items)) + "".join(items)))
    (root / "tracklet_labels.xml").write_text(head + body)
    along = np.linspace(-2, 2, 40 * points)[:, None] * [np.cos(0.5), np.sin(0.5), 0]
    for frame in range(FRAMES):
        cloud = np.vstack([along + box[2] for box in boxes_in(frame)[:2]] + [np.zeros((1, 3))])
        write_pcd(root / f"velodyne_points/data/{frame:010}.pcd", cloud)
    return root


def tumtraf_folder(root):
    """A lidar on a mast, and a camera whose pose is written the wrong way round. All files say frame 0."""
    mast, base = np.eye(4), np.eye(4)
    mast[2, 3], base[0, 3] = 7, 400
    systems = {
        "map": {"type": "scene_cs", "parent": ""},
        "base": {
            "type": "local_cs",
            "parent": "map",
            "pose_wrt_parent": {"matrix4x4": base.ravel().tolist()},
        },
        "south": {
            "type": "sensor_cs",
            "parent": "base",
            "pose_wrt_parent": {"matrix4x4": mast.ravel().tolist()},
        },
        "cam": {
            "type": "sensor_cs",
            "parent": "south",
            "pose_wrt_parent": {"matrix4x4": [*AHEAD, 0, 0, 0, 1]},
        },
    }
    lens = {
        "width_px": 1000,
        "height_px": 800,
        "camera_matrix_3x4": [[300, 0, 500, 0], [0, 300, 400, 0], [0, 0, 1, 0]],
    }
    streams = {"cam": {"type": "camera", "uri": "", "stream_properties": {"intrinsics_pinhole": lens}}}
    for frame in range(FRAMES):
        stem, objects = f"1600000000_{frame}00000000", {}
        for track, label, centre, angles, size in boxes_in(frame):
            turn = [0, 0, np.sin(angles[2] / 2), np.cos(angles[2] / 2)]
            attributes = {"text": [{"name": "sensor_id", "val": "south"}], "num": []}
            cuboid = {"name": "shape3D", "val": [*centre, *turn, *size], "attributes": attributes}
            data = {"name": f"{label}_{track}", "type": label, "cuboid": cuboid, "bbox": []}
            objects[str(uuid.UUID(int=track))] = {"object_data": data}
        properties = {"timestamp": 1.6e9 + frame / 10, "point_cloud_file_name": f"{stem}_south.pcd"}
        properties["image_file_names"] = [f"{stem}_cam.jpg"]
        content = {"metadata": {"schema_version": "1.0.0"}, "coordinate_systems": systems, "streams": streams}
        content["frames"] = {"0": {"objects": objects, "frame_properties": properties}}
        save_json(root / f"labels/{stem}_south.json", {"openlabel": content})
        save_cloud(root / f"point_clouds/south/{stem}_south.pcd")
        save_image(root / f"images/cam/{stem}_cam.jpg")
    return root


def zipped(folder, archive):
    with zipfile.ZipFile(archive, "w") as packed:
        for path in folder.rglob("*.*"):
            packed.write(path, path.relative_to(folder))
    return archive


def unzipped(archive, folder):
    with zipfile.ZipFile(archive) as packed:
        packed.extractall(folder)
    return folder
