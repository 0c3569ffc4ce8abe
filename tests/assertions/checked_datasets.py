"""Small datasets with one known flicker and one known blip."""

import fiftyone as fo
import numpy as np

FRAMES = 12
GAP, BLIP = 4, 8
ORDER = {"scene_field": "scene", "time_field": "timestamp", "progress": False}
# FiftyOne's KITTI importer adds these, in the camera's axes, to its image boxes.
KITTI_PLACE = {"location": [1.0, 1.6, 20.0], "dimensions": [1.5, 1.8, 4.2], "rotation_y": 0.3}


def cuboid(x, y=0.0, **attributes):
    return fo.Detection(
        **{"label": "car", "confidence": 0.9, **attributes},
        location=[x, y, -1.0],
        dimensions=[4.2, 1.8, 1.5],
        rotation=[0.0, 0.0, 0.0],
    )


def rectangle(x, y=0.0, **attributes):
    return fo.Detection(
        **{"label": "car", "confidence": 0.9, **attributes}, bounding_box=[x / 50, 0.2 + y / 20, 0.1, 0.1]
    )


def output(frame, make):
    steady = [make(10 + 0.5 * frame, index=7, colour="blue" if frame == 2 else "red")] * (frame != GAP)
    return fo.Detections(detections=steady + [make(30, 8, confidence=0.4)] * (frame == BLIP))


def sequences(name, make=cuboid, scenes=("a",)):
    dataset = fo.Dataset(name)
    suffix = "pcd" if make is cuboid else "jpg"
    dataset.add_samples(
        [
            fo.Sample(
                f"/data/{scene}{n}.{suffix}", scene=scene, timestamp=n / 10, predictions=output(n, make)
            )
            for scene in scenes
            for n in range(FRAMES)
        ],
        progress=False,
    )
    return dataset


def videos(name, frame_rate=10):
    dataset = fo.Dataset(name)
    for path in ("/data/one.mp4", "/data/two.mp4"):
        sample = fo.Sample(path, metadata=fo.VideoMetadata(frame_rate=frame_rate))
        for n in range(FRAMES):
            sample.frames[n + 1]["predictions"] = output(n, rectangle)
        dataset.add_sample(sample)
    return dataset


CAMERA_AXES = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]], float)


def rig(name, calibration):
    """The lidar sees a car ahead and one to the left. The camera sees only the first."""
    dataset = fo.Dataset(name)
    dataset.add_group_field("group", default="front")
    intrinsics = fo.PinholeCameraIntrinsics(fx=500, fy=500, cx=500, cy=250)
    for n in range(3):
        group = fo.Group()
        lidar = fo.Sample(f"/data/{n}.pcd", group=group.element("top"), scene="a", timestamp=n / 10)
        lidar["predictions"] = fo.Detections(detections=[cuboid(20), cuboid(20, 10), cuboid(-20)])
        image = fo.Sample(
            f"/data/{n}.jpg", group=group.element("front"), metadata=fo.ImageMetadata(width=1000, height=500)
        )
        image["seen"] = (
            fo.Detections(detections=[fo.Detection(bounding_box=[0.475, 0.51, 0.05, 0.09])]) if n else None
        )
        if calibration == "samples":
            image["lens"] = intrinsics
            image["mount"] = fo.StaticTransform.from_matrix(CAMERA_AXES, "front", "top")
        elif calibration == "world":
            moved = fo.StaticTransform(source_frame="top", target_frame="world", translation=[50.0 * n, 9, 0])
            lidar["mount"] = moved
            image["mount"] = fo.StaticTransform.from_matrix(
                moved.transform_matrix @ CAMERA_AXES, "front", "world"
            )
        dataset.add_samples([lidar, image], progress=False)
    if calibration != "samples":
        dataset.camera_intrinsics = {"front": intrinsics}
    if calibration == "ego":
        mount = fo.StaticTransform(source_frame="top", target_frame="ego", translation=[1, 5, 2])
        dataset.add_static_transform(mount)
        dataset.add_static_transform(
            fo.StaticTransform.from_matrix(mount.transform_matrix @ CAMERA_AXES, "front", "ego")
        )
    return dataset


def where(values):
    return [n for n, value in enumerate(values) if value]
